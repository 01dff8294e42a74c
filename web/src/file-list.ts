/** The files and folders that were added. */

import { button, byId, h, show } from "./dom.ts";
import type { Picked } from "./folders.ts";
import { newKey } from "./inputs.ts";
import type { Entry, Input } from "./protocol.ts";

/** Code is read whole. A larger file is no script, whatever its name. */
const CODE_LIMIT = 16 << 20;

export class FileList {
  inputs: Input[] = [];
  readonly #sizeLabels = new WeakMap<Input, HTMLElement>();
  readonly #reserved: string[];
  readonly #onChange: (change: "added" | "removed") => void;
  readonly #showSize: (bytes: number) => Promise<string>;

  constructor(
    reserved: string[],
    onChange: (change: "added" | "removed") => void,
    showSize: (bytes: number) => Promise<string>,
  ) {
    this.#reserved = reserved;
    this.#onChange = onChange;
    this.#showSize = showSize;
  }

  addFile(file: File, good: boolean): void {
    const kind = /\.pyw?$/i.test(file.name) && file.size <= CODE_LIMIT ? "code" : "log";
    // A script of the same name is its newer version.
    this.inputs = this.inputs.filter((other) => {
      const content = other.kind !== "folder" && !other.good === !good && other.content;
      if (!(content instanceof File) || content.name !== file.name) return true;
      return kind === "log" && (content.size !== file.size || content.lastModified !== file.lastModified);
    });
    this.inputs.push({ key: newKey(), name: this.#unusedName(file.name), kind, good, content: file });
  }

  addFolder({ name, files }: Picked): void {
    const stamp = (entries: Entry[]) =>
      String(entries.map(([path, file]) => [path, file.size, file instanceof File && file.lastModified]).sort());
    this.inputs = this.inputs.filter(
      (other) => other.kind !== "folder" || other.name !== name || stamp(other.files) !== stamp(files),
    );
    this.inputs.push({ key: newKey(), name: this.#unusedName(name), kind: "folder", good: false, files });
  }

  draw(): void {
    const rows = this.inputs.map((file) =>
      h(
        "li",
        "",
        h("span", "file-name", file.name),
        this.#sizeLabel(file),
        this.#goodSwitch(file),
        button({ class: "quiet", "aria-label": `Remove ${file.name}` }, "Remove", () => this.#remove(file)),
      ),
    );
    show(byId("file-list", HTMLElement), rows);
  }

  /** Each rank's folder has its own `stderr.log`, and reports cite files by name. */
  #unusedName(name: string): string {
    const taken = new Set([...this.#reserved, ...this.inputs.map((input) => input.name)]);
    let candidate = name;
    for (let copy = 2; taken.has(candidate); copy++) candidate = name.replace(/(\.[^.]*)?$/, ` (${copy})$1`);
    return candidate;
  }

  #remove(file: Input): void {
    this.inputs = this.inputs.filter((other) => other !== file);
    this.draw();
    byId("pick", HTMLElement).focus();
    this.#onChange("removed");
  }

  #sizeLabel(file: Input): HTMLElement {
    const known = this.#sizeLabels.get(file);
    if (known) return known;
    const label = h("span", "hint");
    this.#sizeLabels.set(file, label);
    if (file.kind === "folder") {
      label.append(`${file.files.length.toLocaleString("en")} file${file.files.length === 1 ? "" : "s"}`);
      return label;
    }
    // If the worker has failed, the answer says so.
    this.#showSize(file.content.size).then(
      (text) => label.append(text),
      () => {},
    );
    return label;
  }

  #goodSwitch(file: Input): HTMLElement {
    const box = h("input", { type: "checkbox", checked: file.good, "aria-label": `Worked: ${file.name}` });
    box.addEventListener("change", () => {
      file.good = box.checked;
      this.#onChange("added");
    });
    return h("label", { class: "worked", title: "It is from a run that worked" }, box, "Worked");
  }
}
