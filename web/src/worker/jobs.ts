/** Runs the latest job, and remembers the inputs that it read for the next. */

import { Evidence, Folder, LogReader, type Rules, showSize, sortFolder } from "whyoom";
import type { Answer, Entry, Input, Job, Progress } from "../protocol.ts";
import { chunks } from "./chunks.ts";

/** What one input gave. */
interface Reading {
  files: Evidence[];
  /** It shows what a run printed. */
  isLog: boolean;
  /** For a project: its files, and the logs at its top. */
  folder?: Folder;
  logs: Evidence[];
  problems: string[];
}

/** More logs than this in a project are those of many runs. */
const MOST_LOOSE_LOGS = 4;

/** Packed input can take a hundred times longer to read than its size suggests, so it is fed in small steps. */
const STEP = 256 << 10;

export class Jobs {
  #latest: Job = { inputs: [], facts: [] };
  readonly #readings = new Map<number, Promise<Reading>>();
  readonly #rules: Rules;
  readonly #onProgress: (progress: Progress) => void;

  constructor(rules: Rules, onProgress: (progress: Progress) => void) {
    this.#rules = rules;
    this.#onProgress = onProgress;
  }

  async diagnose(job: Job): Promise<Answer | undefined> {
    this.#latest = job;
    this.#forgetRemoved();
    const answer: Answer = { problems: [], refusedFacts: {} };
    const [evidence, good] = [new Evidence(), new Evidence()];
    try {
      const read: [Input, Reading][] = [];
      for (const input of job.inputs) {
        const pending = this.#readings.get(input.key) ?? this.#read(input);
        this.#readings.set(input.key, pending);
        read.push([input, await pending]);
        // A later job may have freed it meanwhile.
        if (this.#latest !== job) return undefined;
      }
      const ofFailed = read.filter(([input]) => !input.good);
      answer.problems = read.flatMap(([, { problems }]) => problems);
      if (!ofFailed.some(([, { files, folder }]) => files.length > 0 || folder)) {
        if (ofFailed.length < read.length) answer.problems.push("Add the run that failed, too.");
        return answer;
      }
      const hasLog = (side: boolean) => read.some(([input, { isLog }]) => isLog && !input.good === !side);
      for (const [input, { files, logs }] of read) {
        // A project's own logs stand in only where no other was given.
        const looseLogs = hasLog(input.good === true) ? [] : logs;
        for (const file of [...files, ...looseLogs]) (input.good ? good : evidence).merge(file);
      }
      if (ofFailed.length < read.length) evidence.addGoodRun(good);
      for (const isGood of [true, false]) {
        for (const [input, { folder }] of read) if (!input.good === !isGood) folder?.attach(evidence, isGood);
      }
      for (const [name, value] of job.facts) {
        try {
          evidence.addFact(name, value);
        } catch (error) {
          answer.refusedFacts[name] = refusal(error, name);
        }
      }
      const diagnosis = evidence.diagnose(this.#rules);
      answer.diagnosis = {
        report: diagnosis.report(),
        wording: diagnosis.wording(job.inputs.every(({ kind }) => kind === "code")),
        json: diagnosis.json(),
        markdown: diagnosis.markdown(),
      };
      diagnosis.free();
      return answer;
    } finally {
      release(evidence);
      release(good);
    }
  }

  #forgetRemoved(): void {
    for (const [key, reading] of this.#readings) {
      if (this.#latest.inputs.some((input) => input.key === key)) continue;
      this.#readings.delete(key);
      reading.then(({ files, logs, folder }) => [...files, ...logs, folder].map((object) => object?.free()));
    }
  }

  async #read(input: Input): Promise<Reading> {
    const reading: Reading = { files: [], logs: [], problems: [], isLog: false };
    const add = async (list: Evidence[], name: string, content: Blob, isSource = false) => {
      const isWhole = isSource || (name.endsWith("training_args.bin") && content.size <= STEP);
      const result = await (isWhole ? readWhole(name, content) : this.#readLog(input.key, name, content));
      if (result instanceof Evidence) list.push(result);
      else if (input.kind !== "folder" || content.size > 0) reading.problems.push(result);
    };
    if (input.kind !== "folder") {
      await add(reading.files, input.name, input.content, input.kind === "code");
      return { ...reading, isLog: input.kind === "log" && !/\.(ya?ml|json|toml|sh|sbatch|slurm)$/i.test(input.name) };
    }
    const contents = new Map(input.files);
    const chosen = (paths: string[]) => paths.map((path): Entry => [path, contents.get(path) ?? new Blob()]);
    const sizes = Float64Array.from(contents.values(), ({ size }) => size);
    const { run, logs, sources } = sortFolder([...contents.keys()], sizes);
    for (const [path, content] of chosen(run)) await add(reading.files, `${input.name}/${path}`, content);
    for (const [path, content] of chosen(logs.length <= MOST_LOOSE_LOGS ? logs : [])) {
      await add(reading.logs, `${input.name}/${path}`, content);
    }
    if (run.length > 0) return { ...reading, isLog: true };
    if (sources.length + reading.logs.length === 0) {
      reading.problems.push(
        `${input.name} holds no run, code or configuration that could be read. Try “Choose folder”.`,
      );
      return reading;
    }
    const folder = new Folder(input.name);
    const load = async ([path, content]: Entry) => {
      // One file that has gone since costs the others nothing.
      const bytes = await content.arrayBuffer().catch(() => undefined);
      return [path, bytes] as const;
    };
    for (const [path, bytes] of await Promise.all(chosen(sources).map(load))) {
      if (bytes) folder.add(path, new Uint8Array(bytes));
    }
    return { ...reading, folder };
  }

  /** A log's evidence, or why there is none. */
  async #readLog(key: number, name: string, content: Blob): Promise<Evidence | string> {
    const reader = new LogReader(name, this.#rules);
    let read = 0;
    let reported = performance.now();
    try {
      for await (const chunk of chunks(content)) {
        if (!this.#readings.has(key)) throw new Error(`${name} was removed`);
        for (let start = 0; start < chunk.length; start += STEP) {
          reader.feed(chunk.subarray(start, start + STEP));
          if (performance.now() - reported < 50) continue;
          reported = performance.now();
          const text = `Reading ${name}: ${showSize(read + start)} of ${showSize(content.size)}`;
          this.#onProgress({ text, done: (read + start) / content.size });
        }
        read += chunk.length;
      }
    } catch (error) {
      release(reader);
      return refusal(error, name);
    }
    try {
      return reader.finish();
    } catch (error) {
      return refusal(error, name);
    }
  }
}

async function readWhole(name: string, content: Blob): Promise<Evidence | string> {
  try {
    const bytes = new Uint8Array(await content.arrayBuffer());
    const evidence = new Evidence();
    evidence.addSource(name, bytes);
    return evidence;
  } catch (error) {
    return refusal(error, name);
  }
}

/** After a trap the object is still borrowed, and the complaint about that would hide the trap itself. */
function release(object: Evidence | LogReader): void {
  try {
    object.free();
  } catch {}
}

/** Words an error that the input caused. Any other is a defect, and is thrown on. */
function refusal(error: unknown, name: string): string {
  if (error instanceof DOMException) {
    return `${name} could not be read: it changed after it was chosen. Add the file again.`;
  }
  if (error instanceof Error && error.constructor === Error) return error.message;
  throw error;
}
