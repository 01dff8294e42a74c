/** Fields for what the input lacks. They outlive each report: an answered question is no longer asked. */

import type { Question } from "whyoom";
import { byId, h, show } from "../dom.ts";
import { prose } from "./parts.ts";

interface Field {
  element: HTMLElement;
  control: HTMLInputElement | HTMLSelectElement;
  refusal: HTMLElement;
}

export class Questions {
  readonly #fields = new Map<string, Field>();
  readonly #onAnswer: () => void;

  constructor(onAnswer: () => void) {
    this.#onAnswer = onAnswer;
  }

  answers(): [string, string][] {
    const all = [...this.#fields].map(([fact, { control }]): [string, string] => [fact, control.value.trim()]);
    return all.filter(([, value]) => value !== "");
  }

  withdraw(fact: string): void {
    const control = this.#fields.get(fact)?.control;
    if (control) control.value = "";
    this.#onAnswer();
  }

  clear(): void {
    this.#fields.clear();
    byId("fields", HTMLElement).replaceChildren();
  }

  show(questions: Question[], refusals: Record<string, string>): void {
    for (const [fact, { element, control, refusal }] of this.#fields) {
      show(refusal, prose(refusals[fact] ?? ""));
      control.ariaInvalid = String(fact in refusals);
      const inUse = control.value !== "" || control === document.activeElement;
      if (inUse || questions.some((question) => question.fact === fact)) continue;
      element.remove();
      this.#fields.delete(fact);
    }
    for (const question of questions) {
      if (!this.#fields.has(question.fact)) this.#add(question);
    }
    byId("questions", HTMLElement).hidden = this.#fields.size === 0;
  }

  #add({ fact, text, example, choices }: Question): void {
    const id = `fact-${fact}`;
    const shared = { id, name: fact, "aria-describedby": `${id}-refusal` };
    const options = choices.map((choice) => h("option", { value: choice }, choice.replaceAll("_", " ")));
    const control =
      options.length > 0
        ? h("select", shared, new Option("Not sure", ""), options)
        : h("input", {
            ...shared,
            placeholder: example === "N" ? "a number" : `such as ${example}`,
            autocomplete: "off",
            spellcheck: "false",
          });
    control.addEventListener("input", this.#onAnswer);
    const refusal = h("p", { id: `${id}-refusal`, class: "refusal", "aria-live": "polite" });
    const element = h("div", "field", h("label", { for: id }, prose(text)), control, refusal);
    byId("fields", HTMLElement).append(element);
    this.#fields.set(fact, { element, control, refusal });
  }
}
