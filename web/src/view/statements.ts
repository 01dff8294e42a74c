/** What was understood of the user's own words. A reading that is struck out stays in the list, to be taken back. */

import type { Statement } from "whyoom";
import { byId, h } from "../dom.ts";
import type { Citations } from "./citations.ts";
import { ticked } from "./parts.ts";

export class Statements {
  #shown: { fact: string; item: HTMLElement }[] = [];
  readonly #struck = new Set<string>();
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  denials(): [string, string][] {
    return [...this.#struck].map((fact) => [fact, "false"]);
  }

  clear(): void {
    this.#struck.clear();
    this.#shown = [];
  }

  show(read: Statement[], citations: Citations): void {
    const shown = read.map((statement) => ({ fact: statement.fact, item: this.#item(statement, citations) }));
    // The report no longer has a struck reading, so its item is kept as it is.
    for (const [index, earlier] of this.#shown.entries()) {
      if (this.#struck.has(earlier.fact)) shown.splice(index, 0, earlier);
    }
    this.#shown = shown;
    const focused = document.activeElement?.id;
    byId("readings", HTMLElement).replaceChildren(...shown.map(({ item }) => item));
    if (focused?.startsWith("said.")) document.getElementById(focused)?.focus();
    byId("statements", HTMLElement).hidden = shown.length === 0;
  }

  #item({ fact, text, file, line }: Statement, citations: Citations): HTMLElement {
    const box = h("input", { type: "checkbox", id: fact });
    box.checked = !this.#struck.has(fact);
    box.addEventListener("change", () => {
      if (box.checked) this.#struck.delete(fact);
      else this.#struck.add(fact);
      this.#onChange();
    });
    return h("li", "", box, citations.cite(h("label", { for: fact }, ticked(text)), [{ file, line, cell: null }]));
  }
}
