/** A text box, which tells typing from pasting. */

import { byId, styled } from "./dom.ts";
import { newKey } from "./inputs.ts";
import type { Input } from "./protocol.ts";

/** What an edit put in, if it was more than typing, and what it left of the earlier text. */
export interface Edit {
  pasted: string;
  kept: string;
  replacesAll: boolean;
}

/** A text box takes seconds to lay out more than this, so a larger paste is kept as a file. */
const PASTE_LIMIT = 500_000;

export class TextBox {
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

  get text(): string {
    return this.element.value;
  }

  set(text: string, name = this.#defaultName): void {
    this.element.value = text;
    this.name = name;
    this.#edited();
  }

  watch(onEdit: (edit: Edit) => void, onFiles: (files: File[], replacesAll: boolean) => void): void {
    const { element } = this;
    let [keptLength, hadText] = [0, false];
    element.addEventListener("paste", (event) => {
      const text = event.clipboardData?.getData("text/plain") ?? "";
      const files = [...(event.clipboardData?.files ?? [])];
      if (text.length > PASTE_LIMIT) files.splice(0, files.length, new File([text], `long-${this.#defaultName}`));
      // Office programs put a picture of the copied text beside it.
      else if (files.length === 0 || (text !== "" && files[0]?.type.startsWith("image/"))) return;
      event.preventDefault();
      hadText = this.text !== "";
      element.setRangeText("");
      this.#edited();
      onFiles(files, hadText && this.text === "");
    });
    element.addEventListener("beforeinput", ({ inputType }) => {
      const selected = inputType === "insertFromDrop" ? 0 : element.selectionEnd - element.selectionStart;
      [keptLength, hadText] = [this.text.length - selected, this.text !== ""];
    });
    element.addEventListener("input", (event) => {
      const { text } = this;
      const [end, type] = [element.selectionEnd, event instanceof InputEvent ? event.inputType : ""];
      const start = type.startsWith("insert") ? Math.max(0, end - (text.length - keptLength)) : end;
      const inserted = text.slice(start, end);
      // A phone's keyboard pastes as if it typed.
      const isPaste = type.startsWith("insertFrom") || inserted.trim().includes("\n");
      const kept = text.slice(0, start) + text.slice(end);
      if (kept === "") this.name = this.#defaultName;
      // A paste leaves the box scrolled to the end of its last and longest line.
      if (isPaste) requestAnimationFrame(() => element.scrollTo({ left: 0 }));
      this.#edited();
      onEdit({ pasted: isPaste ? inserted : "", kept, replacesAll: hadText && kept === "" });
    });
  }

  input(): Input[] {
    if (this.text.trim() === "") return [];
    const [kind, good] = [this.#role === "code" ? "code" : "log", this.#role === "good"] as const;
    this.#input ??= { key: newKey(), name: this.name, kind, good, content: new Blob([this.text]) };
    return [this.#input];
  }

  /** Lines do not wrap, so a band in the background at a multiple of the line height marks one. */
  mark(place: { key: number; line: number } | undefined): void {
    const { element } = this;
    const line = place && place.key === this.#input?.key ? place.line : undefined;
    element.classList.toggle("marked", line !== undefined);
    if (line === undefined) return;
    element.closest("details")?.setAttribute("open", "");
    const height = Number.parseFloat(getComputedStyle(element).lineHeight);
    styled(element, "--line", line).scrollTo(0, line * height - element.clientHeight / 2);
  }

  #edited(): void {
    this.#input = undefined;
    this.mark(undefined);
  }
}
