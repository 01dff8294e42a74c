/** The ways in which files arrive. */

import { byId } from "./dom.ts";
import { droppedFolder, isFolder, type Picked } from "./folders.ts";

export function watchPicker(buttonId: string, id: string, take: (files: File[]) => void): void {
  const picker = byId(id, HTMLInputElement);
  byId(buttonId, HTMLElement).addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    take([...(picker.files ?? [])]);
    picker.value = "";
  });
}

export function watchDrops(take: (files: File[], folders: Picked[]) => void): void {
  const cover = byId("drop-cover", HTMLElement);
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
  for (const type of ["dragenter", "dragover"] as const) {
    addEventListener(type, (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      cover.hidden = false;
    });
  }
  cover.addEventListener("dragleave", () => {
    cover.hidden = true;
  });
  addEventListener("drop", async (event) => {
    cover.hidden = true;
    if (!hasFiles(event)) return;
    event.preventDefault();
    // The items are gone once the event has been handled, so they are taken before any waiting.
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    const dropped = items.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
    const files = dropped.flatMap(({ entry, file }) => (file && !isFolder(entry) ? [file] : []));
    const folders = dropped.map(({ entry }) => entry).filter(isFolder);
    take(files, await Promise.all(folders.map(droppedFolder)));
  });
}
