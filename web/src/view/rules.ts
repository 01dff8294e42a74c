/** The dialog that lists every rule. */

import type { RuleInfo } from "whyoom";
import { byId, h, show } from "../dom.ts";
import { messageOf } from "../format.ts";
import { markdown } from "./markdown.ts";
import { folded, prose } from "./parts.ts";

export class RuleBrowser {
  #entries: { rule: RuleInfo; element: HTMLDetailsElement }[] = [];
  readonly #dialog = byId("rules", HTMLDialogElement);
  readonly #search = byId("rule-search", HTMLInputElement);
  readonly #message = byId("no-rules", HTMLElement);
  readonly #load: () => Promise<RuleInfo[]>;

  constructor(load: () => Promise<RuleInfo[]>) {
    this.#load = load;
    byId("open-rules", HTMLElement).addEventListener("click", () => this.open());
    byId("close-rules", HTMLElement).addEventListener("click", () => this.#dialog.close());
    // The dialog has no padding, so only a click on the backdrop has it as its target.
    this.#dialog.addEventListener("click", ({ target }) => target === this.#dialog && this.#dialog.close());
    this.#search.addEventListener("input", () => this.#filter());
  }

  /** Opens the list, at the rule with this id if one is given. */
  async open(id?: string): Promise<void> {
    this.#dialog.showModal();
    this.#search.value = "";
    try {
      if (this.#entries.length === 0) this.#list(await this.#load());
    } catch (error) {
      this.#message.textContent = `The rules could not be loaded: ${messageOf(error)}.`;
      return;
    }
    this.#filter();
    for (const { rule, element } of this.#entries) element.open = rule.id === id;
    const chosen = this.#entries.find(({ rule }) => rule.id === id)?.element;
    (chosen?.querySelector("summary") ?? this.#search).focus();
    // Its text is added when it has opened, and there may be no room to scroll before that.
    requestAnimationFrame(() => chosen?.scrollIntoView());
  }

  #list(rules: RuleInfo[]): void {
    this.#entries = rules.map((rule) => {
      const summary = [h("span", "grow", prose(rule.title)), h("code", "hint", rule.id)];
      return { rule, element: folded(summary, () => markdown(rule.explain)) };
    });
  }

  #filter(): void {
    // "leaks" and "leaking" find "leak".
    const words = this.#search.value
      .toLowerCase()
      .split(/\s+/)
      .map((word) => word.replace(/(?<=\w{4})(s|ed|ing)$/, ""));
    const isIn = (...texts: string[]) => words.every((word) => texts.some((text) => text.toLowerCase().includes(word)));
    const isNamed = ({ id, title, keywords }: RuleInfo) => isIn(id, title, ...keywords);
    for (const { rule, element } of this.#entries)
      element.hidden = !isIn(rule.id, rule.title, ...rule.keywords, rule.explain);
    const ranked = this.#entries.toSorted((one, other) => Number(isNamed(other.rule)) - Number(isNamed(one.rule)));
    show(byId("rule-list", HTMLElement), ...ranked.map(({ element }) => element));
    this.#message.textContent = this.#entries.every(({ element }) => element.hidden) ? "No rule mentions that." : "";
  }
}
