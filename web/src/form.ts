/** What the user gave, as the worker's inputs. It knows when one crash takes the place of another. */

import { type Edit, TextBox } from "./box.ts";
import { byId } from "./dom.ts";
import type { Engine } from "./engine.ts";
import { FileList } from "./file-list.ts";
import { chosenFolder, type Picked } from "./folders.ts";
import { watchDrops, watchPicker } from "./pickers.ts";
import { type Input, PASTED_CODE, PASTED_LOG } from "./protocol.ts";
import type { Example } from "./view/examples.ts";

/**
 * `typed` is one of many small edits, and `pending` is soon followed by another change.
 * `replaced` means another job, to which earlier answers do not apply.
 */
export type Change = "typed" | "pending" | "added" | "removed" | "replaced";

/** A paste of no more lines into an example's code is someone trying a fix. */
const FIX_LINES = 5;

export class Form {
  /** The title of the example that the boxes hold. */
  example: string | undefined;
  readonly #log = new TextBox("log", PASTED_LOG);
  readonly #code = new TextBox("code", PASTED_CODE);
  readonly #good = new TextBox("good", "worked.log");
  readonly #boxes = [this.#log, this.#code, this.#good];
  readonly #files: FileList;
  readonly #engine: Engine;
  readonly #onChange: (change: Change) => void;

  constructor(onChange: (change: Change) => void, engine: Engine) {
    this.#engine = engine;
    this.#onChange = (change) => {
      byId("clear", HTMLElement).hidden = this.inputs().length === 0;
      byId("example-tag", HTMLElement).hidden = this.example === undefined;
      onChange(change);
    };
    const names = this.#boxes.map(({ name }) => name);
    this.#files = new FileList(names, this.#onChange, (bytes) => engine.call("size", bytes));
    for (const box of this.#boxes) {
      box.watch(
        (edit) => this.#edited(box, edit),
        (files, replacesAll) => this.#add(files, [], box === this.#good, replacesAll && box === this.#log),
      );
    }
    watchDrops((files, folders) => this.#add(files, folders));
    watchPicker("pick", "files", (files) => this.#add(files));
    watchPicker("pick-folder", "folder", (files) => this.#add([], chosenFolder(files)));
    byId("clear", HTMLElement).addEventListener("click", () => this.clear());
  }

  inputs(): Input[] {
    return [...this.#log.input(), ...this.#files.inputs, ...this.#code.input(), ...this.#good.input()];
  }

  clear(): void {
    this.#empty();
    this.#log.element.focus();
    this.#onChange("replaced");
  }

  showExample({ title, log, code }: Example): void {
    this.#empty();
    this.example = title;
    this.#log.set(log);
    this.#code.set(code?.text ?? "", code?.name);
    byId("code-box", HTMLDetailsElement).open = code !== undefined;
    this.#onChange("replaced");
  }

  focusCode(): void {
    byId("code-box", HTMLDetailsElement).open = true;
    this.#code.element.focus();
  }

  moveCodeToLog(): void {
    const { text } = this.#code;
    this.#code.set("");
    this.#beginLog(text, this.#log.text);
    this.#log.element.focus();
  }

  /** Marks a line in the box that holds it, if one does, and unmarks any other. */
  mark(place?: { key: number; line: number }): void {
    for (const box of this.#boxes) box.mark(place);
  }

  #empty(): void {
    this.example = undefined;
    for (const box of this.#boxes) box.set("");
    this.#files.inputs = [];
    this.#files.draw();
  }

  #edited(box: TextBox, { pasted, kept, replacesAll }: Edit): void {
    const isLog = box === this.#log;
    const isTrial = box === this.#code && kept !== "" && pasted.split("\n").length <= FIX_LINES;
    if (this.example !== undefined && ((pasted !== "" && !isTrial) || (isLog && replacesAll))) {
      const own = pasted || box.text;
      this.#empty();
      box.set(own);
      this.#onChange("replaced");
    } else if (isLog && replacesAll) this.#onChange("replaced");
    else if (isLog && pasted !== "" && kept !== "") this.#pastedBeside(pasted, kept);
    else this.#onChange(pasted === "" ? "typed" : "added");
  }

  /** Within one text, the crash that stands last would get the headline, wherever the new one was put. */
  async #pastedBeside(pasted: string, kept: string): Promise<void> {
    const { text } = this.#log;
    this.#onChange("pending");
    const showsFailure = (part: string) => this.#engine.call("showsFailure", new Blob([part])).catch(() => false);
    const areCrashes = (await showsFailure(pasted)) && (await showsFailure(kept));
    if (this.#log.text !== text) return;
    if (areCrashes) this.#beginLog(pasted, kept);
    else this.#onChange("added");
  }

  /** The earlier text becomes a file, unless one of the two is part of the other. */
  #beginLog(text: string, earlier: string): void {
    const isRepeat = earlier.includes(text.trim());
    if (!isRepeat && !text.includes(earlier.trim())) this.#files.addFile(new File([earlier], "earlier.log"), false);
    this.#files.draw();
    this.#log.set(isRepeat ? earlier : text);
    this.#onChange("added");
  }

  #add(files: File[], folders: Picked[] = [], good = false, replacesLog = false): void {
    if (files.length + folders.length === 0) return;
    const isNew = replacesLog || this.example !== undefined;
    if (this.example !== undefined) this.#empty();
    for (const file of files) this.#files.addFile(file, good);
    for (const folder of folders) this.#files.addFolder(folder);
    this.#files.draw();
    this.#onChange(isNew ? "replaced" : "added");
  }
}
