/** What the reader must know before trusting the report below. */

import type { Conflict } from "whyoom";
import { button, type Child, h } from "../dom.ts";
import { type Choice, PASTED_LOG } from "../protocol.ts";
import type { Context } from "./parts.ts";
import type { Questions } from "./questions.ts";

const MOST_NAMED = 3;

function notice(kind: "calm" | "warning", text: Child, action?: Child): HTMLElement {
  return h("div", `notice ${kind}`, h("div", "", text), action);
}

function listed(names: string[]): string {
  const shown = names.slice(0, MOST_NAMED).map((name) => (name === PASTED_LOG ? "the text in the box" : name));
  return shown.join(", ") + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");
}

export function example(title: string, clear: () => void): HTMLElement {
  return notice("calm", [h("strong", "", "Example:"), ` “${title}”`], button("quiet", "Use my own log", clear));
}

export function jobs({ jobs, unplaced }: Choice, choose: (log: string) => void): HTMLElement {
  const options = jobs.map(({ names, hasFailed, isChosen }) => {
    const radio = h("input", { type: "radio", name: "job", checked: isChosen });
    radio.addEventListener("change", () => choose(names[0] ?? ""));
    const remark = !hasFailed && h("span", "hint", " has no failure; to compare with it, tick “Worked”");
    return h("label", "", radio, h("span", "", listed(names), remark));
  });
  return notice(
    "warning",
    h(
      "fieldset",
      "",
      h("legend", "", h("strong", "", "These look like different jobs."), " The report is about this one:"),
      options,
      unplaced.length > 0 && h("p", "hint", `Left out, since it could be of any of them: ${listed(unplaced)}.`),
    ),
  );
}

export function crashAsCode(move: () => void): HTMLElement {
  return notice(
    "warning",
    "The code box holds a crash, which is not read there.",
    button("", "Move it to the log", move),
  );
}

export function copy([name, original]: [string, string]): HTMLElement {
  return notice("calm", `${name} is the same as ${listed([original])}, so it counts once.`);
}

export function answersCleared(): HTMLElement {
  return notice("calm", "Your answers were about the earlier input, so they were cleared.");
}

export function conflict(found: Conflict, questions: Questions, { citations }: Context): Child {
  const answer = questions.answers().find(([fact]) => fact === found.fact)?.[1];
  if (answer === undefined) return null;
  const text = [
    `The report goes by your answer, “${answer}”, but the input gives `,
    h("code", "", found.fact),
    ` as “${found.stated}”.`,
  ];
  const withdraw = button("", "Go by the input", () => questions.withdraw(found.fact));
  return notice("warning", citations.cite(text, [found]), withdraw);
}
