/** The text boxes and the files: what the user gave, as the worker's inputs. */

import { button, byId, h, show, styled } from "./dom.ts";
import { chosenFolder, droppedFolder, isFolder, type Picked } from "./folders.ts";
import type { Input } from "./protocol.ts";

/** `typed` is one of many small edits. `replaced` means another job, to which earlier answers do not apply. */
export type Change = "typed" | "added" | "removed" | "replaced";

/** A text box takes seconds to lay out more than this, so a larger paste is kept as a file. */
const PASTE_LIMIT = 500_000;
/** Code is read whole. A larger file is no script, whatever its name. */
const CODE_LIMIT = 16 << 20;

let keys = 0;

class TextBox {
  readonly element: HTMLTextAreaElement;
  name: string;
  #input: Input | undefined;
  readonly #role: "log" | "code" | "good";
  readonly #defaultName: string;

  constructor(role: "log" | "code" | "good", name: string) {
    this.element = byId(role, HTMLTextAreaElement);
    this.#role = role;
    this.name = this.#defaultName = name;
  }

  set(text: string, name = this.#defaultName): void {
    this.element.value = text;
    this.name = name;
    this.edited();
  }

  edited(): void {
    this.#input = undefined;
    this.mark(undefined);
  }

  forgetName(): void {
    this.name = this.#defaultName;
  }

  input(): Input[] {
    const text = this.element.value;
    if (text.trim() === "") return [];
    const kind = this.#role === "code" ? "code" : "log";
    this.#input ??= { key: ++keys, name: this.name, kind, good: this.#role === "good", content: new Blob([text]) };
    return [this.#input];
  }

  /** Lines do not wrap, so a band in the background at a multiple of the line height marks one. */
  mark(line: number | undefined): void {
    const { element } = this;
    element.classList.toggle("marked", line !== undefined);
    if (line === undefined) return;
    element.closest("details")?.setAttribute("open", "");
    const height = Number.parseFloat(getComputedStyle(element).lineHeight);
    styled(element, "--line", line).scrollTo(0, line * height - element.clientHeight / 2);
  }
}

function watchPicker(buttonId: string, id: string, take: (files: File[]) => void): void {
  const picker = byId(id, HTMLInputElement);
  byId(buttonId, HTMLElement).addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    take([...(picker.files ?? [])]);
    picker.value = "";
  });
}

export class Form {
  readonly #log = new TextBox("log", "pasted.log");
  readonly #code = new TextBox("code", "pasted.py");
  readonly #good = new TextBox("good", "worked.log");
  #files: Input[] = [];
  #exampleLog = "";
  #exampleCode: string | undefined;
  readonly #sizeLabels = new WeakMap<Input, HTMLElement>();
  readonly #showSize: (bytes: number) => Promise<string>;
  readonly #onChange: (change: Change) => void;

  constructor(onChange: (change: Change) => void, showSize: (bytes: number) => Promise<string>) {
    this.#showSize = showSize;
    this.#onChange = onChange;
    this.#watchBox(this.#log);
    this.#watchBox(this.#code);
    this.#watchBox(this.#good);
    this.#watchDrops();
    watchPicker("pick", "files", (files) => this.#add(files));
    watchPicker("pick-folder", "folder", (files) => this.#add([], chosenFolder(files)));
    byId("clear", HTMLElement).addEventListener("click", () => {
      this.fill("");
      this.#log.element.focus();
    });
  }

  inputs(): Input[] {
    return [...this.#log.input(), ...this.#files, ...this.#code.input(), ...this.#good.input()];
  }

  /** Replaces everything. */
  fill(log: string, code?: { name: string; text: string }): void {
    this.#files = [];
    this.#exampleLog = log;
    this.#exampleCode = code?.text;
    this.#log.set(log);
    this.#code.set(code?.text ?? "", code?.name);
    this.#good.set("");
    byId("code-box", HTMLDetailsElement).open = code !== undefined;
    this.#changed("replaced");
  }

  focusCode(): void {
    byId("code-box", HTMLDetailsElement).open = true;
    this.#code.element.focus();
  }

  /** Marks a line in the box that holds it, if one does, and unmarks any other. */
  mark(place?: { file: string; line: number; cell: number | null }): void {
    for (const box of [this.#log, this.#code, this.#good]) {
      box.mark(place?.file === box.name && place.cell === null ? place.line : undefined);
    }
  }

  #watchBox(box: TextBox): void {
    const { element } = box;
    let replacesAll = false;
    element.addEventListener("paste", (event) => {
      const text = event.clipboardData?.getData("text/plain") ?? "";
      const files = [...(event.clipboardData?.files ?? [])];
      if (text.length > PASTE_LIMIT) files.splice(0, files.length, new File([text], `long-${box.name}`));
      // Office programs put a picture of the copied text beside it.
      else if (files.length === 0 || (text !== "" && files[0]?.type.startsWith("image/"))) return;
      event.preventDefault();
      this.#add(files, [], box === this.#good);
    });
    element.addEventListener("beforeinput", () => {
      replacesAll = element.textLength > 0 && element.selectionEnd - element.selectionStart === element.textLength;
    });
    element.addEventListener("input", (event) => {
      box.edited();
      const replaced = replacesAll || element.value === "";
      if (replaced) box.forgetName();
      const pasted = event instanceof InputEvent && event.inputType.startsWith("insertFrom");
      // A paste leaves the box scrolled to the end of its last and longest line.
      if (pasted) requestAnimationFrame(() => element.scrollTo({ left: 0 }));
      if (!replaced || box !== this.#log) return this.#changed(pasted ? "added" : "typed");
      // An example's code is no evidence about the user's own log.
      if (this.#code.element.value === this.#exampleCode) this.#code.set("");
      this.#changed("replaced");
    });
  }

  #watchDrops(): void {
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
      this.#add(files, await Promise.all(folders.map(droppedFolder)));
    });
  }

  #add(files: File[], folders: Picked[] = [], good = false): void {
    if (files.length + folders.length === 0) return;
    // The user's own files take the place of an example, which is another job.
    if (this.#log.element.value === this.#exampleLog && this.#exampleLog !== "") this.fill("");
    for (const file of files) {
      const kind = /\.pyw?$/i.test(file.name) && file.size <= CODE_LIMIT ? "code" : "log";
      // The same log again would count its failures twice, and a script of the same name is its newer version.
      this.#files = this.#files.filter((other) => {
        const content = other.kind !== "folder" && !other.good === !good && other.content;
        if (!(content instanceof File) || content.name !== file.name) return true;
        return kind === "log" && (content.size !== file.size || content.lastModified !== file.lastModified);
      });
      this.#files.push({ key: ++keys, name: this.#unusedName(file.name), kind, good, content: file });
    }
    for (const { name, files } of folders) {
      this.#files.push({ key: ++keys, name: this.#unusedName(name), kind: "folder", good, files });
    }
    this.#changed("added");
  }

  /** Each rank's folder has its own `stderr.log`, and reports cite files by name. */
  #unusedName(name: string): string {
    const taken = new Set([this.#log, this.#code, this.#good, ...this.#files].map((input) => input.name));
    let candidate = name;
    for (let copy = 2; taken.has(candidate); copy++) candidate = name.replace(/(\.[^.]*)?$/, ` (${copy})$1`);
    return candidate;
  }

  #removeFile(file: Input): void {
    this.#files = this.#files.filter((other) => other !== file);
    byId("pick", HTMLElement).focus();
    this.#changed(this.inputs().length === 0 ? "replaced" : "removed");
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

  #changed(change: Change): void {
    const rows = this.#files.map((file) =>
      h(
        "li",
        "",
        h("span", "file-name", file.name),
        this.#sizeLabel(file),
        this.#goodSwitch(file),
        button({ class: "quiet", "aria-label": `Remove ${file.name}` }, "Remove", () => this.#removeFile(file)),
      ),
    );
    show(byId("file-list", HTMLElement), rows);
    byId("clear", HTMLElement).hidden = this.inputs().length === 0;
    this.#onChange(change);
  }
}
