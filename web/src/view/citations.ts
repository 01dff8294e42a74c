/** Buttons that show the line behind a statement. */

import type { Excerpt, Reference } from "whyoom";
import { button, type Child, h, show } from "../dom.ts";
import type { Engine } from "../engine.ts";
import type { Form } from "../form.ts";
import type { NamedInputs } from "../inputs.ts";

/** A cited line. In a notebook, `part` says which half of the cell it is in, where the report tells. */
export interface Citation extends Reference, Partial<Pick<Excerpt, "part">> {
  /** What the line should show, where the statement does not say. It picks the state of a redrawn line. */
  message?: string;
}

/** How many of a statement's lines have a button before the user asks for the rest. */
const CHIPS = 3;
const CONTEXT = 3;
const MORE_CONTEXT = 15;

/** For a line whose cell the report does not tell. In a notebook it cannot be found, and a snapshot has no lines. */
export function withoutCell(file: string, line: number, message?: string): Citation[] {
  return line > 0 && !file.endsWith(".ipynb") ? [{ file, line, cell: null, message }] : [];
}

export class Citations {
  #open: { chip: HTMLElement; panel: HTMLElement } | undefined;
  readonly #inputs: NamedInputs;
  readonly #engine: Engine;
  readonly #form: Form;

  constructor(inputs: NamedInputs, engine: Engine, form: Form) {
    this.#inputs = inputs;
    this.#engine = engine;
    this.#form = form;
  }

  /** A statement followed by a button for each line. The chosen line opens beneath it. */
  cite(statement: Child, citations: Citation[]): HTMLElement {
    const said = h("span", "", statement);
    const block = h("div", "cited");
    const distinct = citations.filter((one, index) => citations.findIndex((other) => isSame(one, other)) === index);
    const chips = distinct.map((citation) => {
      const chip = button({ class: "chip", "aria-expanded": "false" }, this.#label(citation), () =>
        this.#toggle(chip, block, { ...citation, message: citation.message ?? said.textContent }),
      );
      return chip;
    });
    const rest = chips.length > CHIPS + 1 ? chips.splice(CHIPS) : [];
    const more = button("chip", `${rest.length} more`, () => {
      more.replaceWith(...rest.flatMap((chip) => [chip, " "]));
      rest[0]?.focus();
    });
    show(
      block,
      h(
        "p",
        "",
        said,
        chips.map((chip) => [" ", chip]),
        rest.length > 0 && [" ", more],
      ),
    );
    return block;
  }

  #label({ file, line, cell }: Citation): string {
    const place = `${cell === null ? "" : `cell ${cell}, `}line ${line}`;
    return this.#inputs.isOnlyLog(file) ? place : `${this.#inputs.label(file)}, ${place}`;
  }

  #toggle(chip: HTMLElement, block: HTMLElement, citation: Citation): void {
    const previous = this.#open;
    previous?.chip.setAttribute("aria-expanded", "false");
    previous?.panel.remove();
    this.#open = undefined;
    const input = previous?.chip !== chip && citation.cell === null && this.#inputs.input(citation.file);
    this.#form.mark(input ? { key: input.key, line: citation.line } : undefined);
    if (previous?.chip === chip) return;
    const panel = block.appendChild(h("div", "excerpt", h("p", "hint", "Finding the line…")));
    chip.setAttribute("aria-expanded", "true");
    this.#open = { chip, panel };
    this.#load(panel, citation, CONTEXT);
  }

  async #load(panel: HTMLElement, citation: Citation, context: number): Promise<void> {
    const { file, line, cell, part, message = "" } = citation;
    const content = this.#inputs.file(file)?.[1];
    const span = {
      first: Math.max(1, line - context),
      last: line + context,
      cell,
      cited: { line, statement: message },
    };
    const found = content ? await this.#engine.call("excerpt", content, span).catch(() => []) : [];
    const holding = found.filter(({ lines }) => lines.some(({ isCited }) => isCited));
    const excerpts = holding.some((excerpt) => excerpt.part === part)
      ? holding.filter((excerpt) => excerpt.part === part)
      : holding;
    if (excerpts.length === 0) return show(panel, h("p", "hint", `That line could not be read back from ${file}.`));

    const widen = button("quiet", "Show more lines", () => this.#load(panel, citation, context + MORE_CONTEXT));
    const hasMore = span.first > 1 || excerpts.some(({ more }) => more);
    show(
      panel,
      excerpts.map((excerpt) => listing(excerpt, citation)),
      hasMore && widen,
    );
    for (const lines of panel.querySelectorAll<HTMLElement>(".lines")) {
      const marked = lines.querySelector<HTMLElement>("[aria-current]");
      if (marked) lines.scrollTop = marked.offsetTop - Math.max(0, lines.clientHeight - marked.offsetHeight) / 2;
    }
    if (context > CONTEXT) (hasMore ? widen : panel.querySelector<HTMLElement>(".lines"))?.focus();
    panel.scrollIntoView({ block: "nearest" });
  }
}

function isSame(one: Citation, other: Citation): boolean {
  return one.file === other.file && one.cell === other.cell && one.line === other.line;
}

function listing({ part, lines }: Excerpt, { file, line, cell }: Citation): Child {
  const rows = lines.map(({ number, text, isCited }) =>
    h(
      "div",
      { class: "line", "aria-current": isCited && "true" },
      h("span", "number", String(number)),
      h(isCited ? "mark" : "span", "", text),
    ),
  );
  return [
    part && h("p", "hint", `The ${part} of cell ${cell}`),
    lines.filter(({ number }) => number === line).length > 1 &&
      h("p", "hint", `Line ${line} was redrawn. These are some of its states.`),
    h("div", { class: "lines", tabindex: 0, role: "group", "aria-label": `Around line ${line} of ${file}` }, rows),
  ];
}
