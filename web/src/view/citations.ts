/** Buttons that show the line behind a statement. */

import type { Excerpt, Reference } from "whyoom";
import { button, type Child, h, show } from "../dom.ts";
import type { Engine } from "../engine.ts";
import type { Form } from "../form.ts";
import { fileNamed } from "../inputs.ts";
import type { Input } from "../protocol.ts";
import type { Words } from "./words.ts";

/** A cited line. In a notebook, `part` says which half of the cell it is in, where the report tells. */
export type Citation = Reference & Partial<Pick<Excerpt, "part">>;

/** How many of a statement's lines have a button before the user asks for the rest. */
const CHIPS = 3;
const CONTEXT = 3;
const MORE_CONTEXT = 15;

export class Citations {
  #open: { chip: HTMLElement; panel: HTMLElement } | undefined;
  readonly #inputs: Input[];
  readonly #engine: Engine;
  readonly #form: Form;
  readonly #words: Words;

  constructor(inputs: Input[], engine: Engine, form: Form, words: Words) {
    this.#inputs = inputs;
    this.#engine = engine;
    this.#form = form;
    this.#words = words;
  }

  /** A statement followed by a button for each line. The chosen line opens beneath it. */
  cite(statement: Child, citations: Citation[]): HTMLElement {
    const block = h("div", "cited");
    const distinct = citations.filter((one, index) => citations.findIndex((other) => isSame(one, other)) === index);
    const chips = distinct.map((citation) => {
      const chip = button({ class: "chip", "aria-expanded": "false" }, this.#label(citation), () =>
        this.#toggle(chip, block, citation),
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
        statement,
        chips.map((chip) => [" ", chip]),
        rest.length > 0 && [" ", more],
      ),
    );
    return block;
  }

  #label({ file, line, cell }: Citation): string {
    const place = `${cell === null ? "" : `cell ${cell}, `}line ${this.#words.count(line)}`;
    const logs = this.#inputs.filter((input) => input.kind === "log" && !input.good);
    if (logs.length === 1 && logs[0]?.name === file) return place;
    return `${file.replace(/^pasted\.py$/, "code").replace(/^pasted\.log$/, "log")}, ${place}`;
  }

  #toggle(chip: HTMLElement, block: HTMLElement, citation: Citation): void {
    const previous = this.#open;
    previous?.chip.setAttribute("aria-expanded", "false");
    previous?.panel.remove();
    this.#open = undefined;
    this.#form.mark(previous?.chip === chip ? undefined : citation);
    if (previous?.chip === chip) return;
    const panel = block.appendChild(h("div", "excerpt", h("p", "hint", "Finding the line…")));
    chip.setAttribute("aria-expanded", "true");
    this.#open = { chip, panel };
    this.#load(panel, citation, CONTEXT);
  }

  async #load(panel: HTMLElement, citation: Citation, context: number): Promise<void> {
    const { file, line, cell, part } = citation;
    const content = fileNamed(file, this.#inputs)?.[1];
    const span = { first: Math.max(1, line - context), last: line + context, cell };
    const found = content ? await this.#engine.call("excerpt", content, span).catch(() => []) : [];
    const holding = found.filter(({ lines }) => lines.some(({ number }) => number === line));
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
  const rows = lines.map(({ number, text }) =>
    h(
      "div",
      { class: "line", "aria-current": number === line && "true" },
      h("span", "number", String(number)),
      h(number === line ? "mark" : "span", "", text),
    ),
  );
  return [
    part && h("p", "hint", `The ${part} of cell ${cell}`),
    h("div", { class: "lines", tabindex: 0, role: "group", "aria-label": `Around line ${line} of ${file}` }, rows),
  ];
}
