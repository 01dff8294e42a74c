import { type Entry, type Input, PASTED_CODE, PASTED_LOG } from "./protocol.ts";

let keys = 0;

export function newKey(): number {
  return ++keys;
}

/** The inputs of one diagnosis, by the names that its report gives them. */
export class NamedInputs {
  readonly #inputs: Input[];
  readonly #codeName: string;

  constructor(inputs: Input[], codeName: string) {
    this.#inputs = inputs;
    this.#codeName = codeName;
  }

  /** The input that is this one file. */
  input(name: string): Input | undefined {
    const own = name === this.#codeName ? PASTED_CODE : name;
    return this.#inputs.find((input) => input.kind !== "folder" && input.name === own);
  }

  /** A file, with its path within any folder. */
  file(name: string): Entry | undefined {
    const own = this.input(name);
    if (own && own.kind !== "folder") return [name.replace(/^([/\\]|\.\.|\w:).*[/\\]|^\//, ""), own.content];
    for (const input of this.#inputs) {
      const entry = input.kind === "folder" && input.files.find(([path]) => `${input.name}/${path}` === name);
      if (entry) return entry;
    }
    return undefined;
  }

  /** Whether the user has a file of this name, for a patch to find. */
  isOnDisk(name: string): boolean {
    const isPasted = name === this.#codeName;
    return !/^(long-pasted|pasted|earlier)( \(\d+\))?\.(py|log)$/.test(name) && (!isPasted || name.endsWith(".py"));
  }

  /** What the page calls a file: a box has no name of its own. */
  label(name: string): string {
    return name === this.#codeName ? "code" : name === PASTED_LOG ? "log" : name;
  }

  isOnlyLog(name: string): boolean {
    const logs = this.#inputs.filter((input) => input.kind === "log" && !input.good);
    return logs.length === 1 && logs[0]?.name === name;
  }
}
