/** Lists the files of folders that were dropped or chosen. None is opened here. */

import type { Entry } from "./protocol.ts";

export interface Picked {
  name: string;
  files: Entry[];
}

/** A data set may have millions of files, and what matters lies near the top. */
const MOST_ENTRIES = 20_000;
/** Hydra keeps a run's configuration in a hidden folder. */
const FOREIGN = /^(\.(?!hydra$).*|site-packages|dist-packages|node_modules|__pycache__)$/;

/** From a folder picker, which gives every file below the folder. */
export function chosenFolder(chosen: File[]): Picked[] {
  const name = chosen[0]?.webkitRelativePath.split("/")[0];
  if (name === undefined) return [];
  const split = chosen.map((file) => ({ parts: file.webkitRelativePath.split("/").slice(1), file }));
  const own = split.filter(({ parts }) => !parts.slice(0, -1).some((part) => FOREIGN.test(part)));
  own.sort((one, other) => one.parts.length - other.parts.length);
  return [{ name, files: own.slice(0, MOST_ENTRIES).map(({ parts, file }) => [parts.join("/"), file]) }];
}

/** A browser lists a dropped folder only on a page that is served; from the disk, it comes out empty. */
export async function droppedFolder(root: FileSystemDirectoryEntry): Promise<Picked> {
  const folders = [root];
  const files: Promise<Entry[]>[] = [];
  for (const folder of folders) {
    const reader = folder.createReader();
    while (files.length + folders.length < MOST_ENTRIES) {
      const entries = await new Promise<FileSystemEntry[]>((done) => reader.readEntries(done, () => done([])));
      if (entries.length === 0) break;
      for (const entry of entries) {
        if (isFolder(entry)) folders.push(...(FOREIGN.test(entry.name) ? [] : [entry]));
        else files.push(fileOf(entry as FileSystemFileEntry, entry.fullPath.slice(root.fullPath.length + 1)));
      }
    }
  }
  return { name: root.name, files: (await Promise.all(files)).flat() };
}

export function isFolder(entry: FileSystemEntry | null): entry is FileSystemDirectoryEntry {
  return entry?.isDirectory === true;
}

function fileOf(entry: FileSystemFileEntry, path: string): Promise<Entry[]> {
  return new Promise((done) =>
    entry.file(
      (file) => done([[path, file]]),
      () => done([]),
    ),
  );
}
