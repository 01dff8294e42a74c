import type { Entry, Input } from "./protocol.ts";

/** The file that a report calls `name`, with its path within any folder. */
export function fileNamed(name: string, inputs: Input[]): Entry | undefined {
  for (const input of inputs) {
    if (input.kind !== "folder" && input.name === name) return [name, input.content];
    const entry = input.kind === "folder" && input.files.find(([path]) => `${input.name}/${path}` === name);
    if (entry) return entry;
  }
  return undefined;
}
