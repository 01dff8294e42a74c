/** Runs the latest job, and remembers the logs that it read for the next. */

import { Evidence, LogReader, type Rules, showSize } from "whyoom";
import type { Answer, Input, Job, Progress } from "../protocol.ts";
import { chunks } from "./chunks.ts";

/** A log's evidence, or why there is none. */
type Reading = Evidence | string;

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
    const evidence = new Evidence();
    try {
      for (const input of job.inputs) {
        const problem = await (input.kind === "log" ? this.#addLog(evidence, input, job) : addCode(evidence, input));
        if (this.#latest !== job) return undefined;
        if (problem) answer.problems.push(problem);
      }
      if (answer.problems.length === job.inputs.length) return answer;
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
    }
  }

  #forgetRemoved(): void {
    for (const [key, reading] of this.#readings) {
      if (this.#latest.inputs.some((input) => input.key === key)) continue;
      this.#readings.delete(key);
      reading.then((evidence) => evidence instanceof Evidence && evidence.free());
    }
  }

  async #addLog(evidence: Evidence, input: Input, job: Job): Promise<string | undefined> {
    const pending = this.#readings.get(input.key) ?? this.#read(input);
    this.#readings.set(input.key, pending);
    const reading = await pending;
    if (typeof reading === "string") return reading;
    // A later job may have freed it meanwhile.
    if (this.#latest === job) evidence.merge(reading);
    return undefined;
  }

  async #read({ key, name, content }: Input): Promise<Reading> {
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

async function addCode(evidence: Evidence, { name, content }: Input): Promise<string | undefined> {
  try {
    evidence.addSource(name, new Uint8Array(await content.arrayBuffer()));
    return undefined;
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
    return `${name} could not be read: it is a folder, or it changed after it was chosen. Add the file again.`;
  }
  if (error instanceof Error && error.constructor === Error) return error.message;
  throw error;
}
