/** Turns one input into evidence. */

import { Evidence, Folder, hasFailure, isSetUp, LogReader, type Rules, showSize, sortFolder } from "whyoom";
import { type Entry, type Input, PASTED_CODE, type Progress } from "../protocol.ts";
import { chunks } from "./chunks.ts";

export interface Part {
  name: string;
  evidence: Evidence;
  /** It shows what a run printed. */
  isLog: boolean;
}

export interface Reading {
  own?: Part;
  /** For a project: its files, and the logs at its top. */
  folder?: Folder;
  looseLogs: Part[];
  /** Pasted code gets its name from the job's traceback, so it waits for that. */
  pastedCode?: { text: string; hasFailure: boolean };
  problems: string[];
}

/** More logs than this in a project are those of many runs. */
const MOST_LOOSE_LOGS = 4;
/** Packed input can take a hundred times longer to read than its size suggests, so it is fed in small steps. */
const STEP = 256 << 10;

export class Reader {
  readonly #rules: Rules;
  readonly #onProgress: (progress: Progress) => void;

  constructor(rules: Rules, onProgress: (progress: Progress) => void) {
    this.#rules = rules;
    this.#onProgress = onProgress;
  }

  async read(input: Input, isWanted: () => boolean): Promise<Reading> {
    if (input.kind === "folder") return this.#readFolder(input.name, input.files, isWanted);
    const { name, content, kind } = input;
    const nothing = { looseLogs: [], problems: [] };
    if (name === PASTED_CODE) {
      return { ...nothing, pastedCode: { text: await content.text(), hasFailure: await this.showsFailure(content) } };
    }
    const evidence = await (kind === "code" ? readWhole(name, content) : this.#readFile(name, content, isWanted));
    if (typeof evidence === "string") return { ...nothing, problems: [evidence] };
    const isLog = kind === "log" && (!isSetUp(name) || hasFailure(evidence));
    return { ...nothing, own: { name, evidence, isLog } };
  }

  async showsFailure(content: Blob): Promise<boolean> {
    const evidence = await this.#readFile("the text", content, () => true);
    if (typeof evidence === "string") return false;
    const shows = hasFailure(evidence);
    evidence.free();
    return shows;
  }

  async #readFolder(name: string, files: Entry[], isWanted: () => boolean): Promise<Reading> {
    const problems: string[] = [];
    const contents = new Map(files);
    const chosen = (paths: string[]) => paths.map((path): Entry => [path, contents.get(path) ?? new Blob()]);
    const readLogs = async (paths: string[]) => {
      const parts: Part[] = [];
      for (const [path, content] of chosen(paths)) {
        const evidence = await this.#readFile(`${name}/${path}`, content, isWanted);
        if (typeof evidence !== "string") parts.push({ name: `${name}/${path}`, evidence, isLog: true });
        else if (content.size > 0) problems.push(evidence);
      }
      return parts;
    };
    const sizes = Float64Array.from(contents.values(), ({ size }) => size);
    const { run, logs, sources } = sortFolder([...contents.keys()], sizes);
    if (run.length > 0) {
      const parts = await readLogs(run);
      const own = parts.length > 0 ? { name, evidence: merged(parts), isLog: true } : undefined;
      for (const { evidence } of parts) evidence.free();
      return { own, looseLogs: [], problems };
    }
    const looseLogs = await readLogs(logs.length <= MOST_LOOSE_LOGS ? logs : []);
    if (sources.length + looseLogs.length === 0) {
      problems.push(`${name} holds no run, code or configuration that could be read. Try “Choose folder”.`);
      return { looseLogs, problems };
    }
    const folder = new Folder(name);
    const load = async ([path, content]: Entry) => {
      // One file that has gone since costs the others nothing.
      const bytes = await content.arrayBuffer().catch(() => undefined);
      return [path, bytes] as const;
    };
    for (const [path, bytes] of await Promise.all(chosen(sources).map(load))) {
      if (bytes) folder.add(path, new Uint8Array(bytes));
    }
    return { folder, looseLogs, problems };
  }

  /** A file's evidence, or why there is none. */
  async #readFile(name: string, content: Blob, isWanted: () => boolean): Promise<Evidence | string> {
    if (name.endsWith("training_args.bin") && content.size <= STEP) return readWhole(name, content);
    const reader = new LogReader(name, this.#rules);
    let read = 0;
    let reported = performance.now();
    try {
      for await (const chunk of chunks(content)) {
        if (!isWanted()) throw new Error(`${name} was removed`);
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

export function merged(parts: Part[]): Evidence {
  const all = new Evidence();
  for (const { evidence } of parts) all.merge(evidence);
  return all;
}

export function forget({ own, looseLogs, folder }: Reading): void {
  for (const object of [own?.evidence, ...looseLogs.map(({ evidence }) => evidence), folder]) object?.free();
}

/** After a trap the object is still borrowed, and the complaint about that would hide the trap itself. */
export function release(object: Evidence | LogReader): void {
  try {
    object.free();
  } catch {}
}

/** Words an error that the input caused. Any other is a defect, and is thrown on. */
export function refusal(error: unknown, name: string): string {
  if (error instanceof DOMException) {
    return `${name} could not be read: it changed after it was chosen. Add the file again.`;
  }
  if (error instanceof Error && error.constructor === Error) return error.message;
  throw error;
}
