/** The worker: everything that reads input happens here, off the page's thread. */

import init, { patch, Rules, showSize } from "whyoom";
import { messageOf } from "../format.ts";
import type { Call, Reply, Service } from "../protocol.ts";
import { excerpt } from "./excerpt.ts";
import { Jobs } from "./jobs.ts";
import { Reader } from "./reading.ts";

const reply = (message: Reply) => postMessage(message);
let rules: Rules;
let reader: Reader;
let jobs: Jobs;

const service: Service = {
  async start(engine) {
    const text = atob(engine);
    const packed = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) packed[index] = text.charCodeAt(index);
    const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    await init({ module_or_path: await new Response(unpacked).arrayBuffer() });
    rules = new Rules();
    reader = new Reader(rules, (progress) => reply({ progress }));
    jobs = new Jobs(rules, reader);
  },
  diagnose: (job) => jobs.diagnose(job),
  showsFailure: (log) => reader.showsFailure(log),
  excerpt,
  async patch([path, content], edits) {
    const bytes = new Uint8Array(await content.arrayBuffer());
    return new Blob([patch(path, bytes, JSON.stringify(edits)).slice()]);
  },
  size: async (bytes) => showSize(bytes),
  rules: async () => rules.list(),
};

self.onmessage = async ({ data: { id, method, parameters } }: MessageEvent<Call>) => {
  try {
    reply({ id, value: await Reflect.apply(service[method], service, parameters) });
  } catch (error) {
    reply({ id, failure: messageOf(error) });
  }
};
