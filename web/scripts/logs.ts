/** Inputs for the tests and the benchmark. */

import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { at } from "./paths.ts";

export function fixture(path: string): string {
  return readFileSync(at("fixtures", path), "utf8");
}

/** About this many bytes of a training loop's ordinary output. */
export function chatter(bytes: number): string {
  const line = (step: number) =>
    `03/14 09:26:53 INFO epoch 1 step ${String(step).padStart(7)} lr 3.0e-04 time 0.41 loss ${(4 / Math.log(step + 3)).toFixed(4)}\n`;
  return Array.from({ length: Math.ceil(bytes / line(0).length) }, (_, step) => line(step)).join("");
}

let scratch: string | undefined;

/** Writes a file that lasts until the process ends, and gives its path. */
export function temporary(name: string, content: string | Uint8Array): string {
  if (!scratch) {
    const folder = mkdtempSync(join(tmpdir(), "whyoom-web-"));
    process.on("exit", () => rmSync(folder, { recursive: true }));
    scratch = folder;
  }
  const path = join(mkdtempSync(join(scratch, "file-")), name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** The same for a folder, whose files are given by their paths within it. */
export function temporaryFolder(name: string, files: Record<string, string>): string {
  const folder = dirname(temporary(`${name}/.keep`, ""));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}
