/** What was understood of the user's own words. A reading that is struck out stays in the list, to be taken back. */

import type { Statement } from "whyoom";
import { byId, h } from "../dom.ts";
import type { Citations } from "./citations.ts";

export class Statements {
  #shown: Statement[] = [];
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
    const statements = [...read];
    for (const [index, statement] of this.#shown.entries()) {
      if (this.#struck.has(statement.fact)) statements.splice(index, 0, statement);
    }
    this.#shown = statements;
    const focused = document.activeElement?.id;
    byId("readings", HTMLElement).replaceChildren(...statements.map((one) => this.#item(one, citations)));
    if (focused?.startsWith("said.")) document.getElementById(focused)?.focus();
    byId("statements", HTMLElement).hidden = statements.length === 0;
  }

  #item({ fact, text, file, line }: Statement, citations: Citations): HTMLElement {
    const box = h("input", { type: "checkbox", id: fact });
    box.checked = !this.#struck.has(fact);
    box.addEventListener("change", () => {
      if (box.checked) this.#struck.delete(fact);
      else this.#struck.add(fact);
      this.#onChange();
    });
    return h("li", "", box, citations.cite(h("label", { for: fact }, text), [{ file, line, cell: null }]));
  }
}
