/** Ranked causes and their advice, for a failure or for a crash that no message proves. */

import type { Cause, Incident, NextStep } from "whyoom";
import { button, type Child, h } from "../dom.ts";
import { commandForVisitor } from "../visitor.ts";
import { confidence, evidence, fix, fixes, foldedCause } from "./cause.ts";
import { type Context, card, copyable, prose } from "./parts.ts";

export type Ranking = Pick<Incident, "causes" | "wont_help" | "next_step"> & {
  /** The heading, if the input cannot decide the cause. */
  undecided: string | null;
};

export function decidedCause({ causes, undecided }: Ranking): Cause | undefined {
  return undecided === null ? causes[0] : undefined;
}

export function verdictCard(ranking: Ranking, badges: Child[], particulars: Child[], context: Context): HTMLElement {
  const cause = decidedCause(ranking);
  const { causes, undecided, next_step: next } = ranking;
  return h(
    "div",
    `card verdict ${cause ? "decided" : "undecided"}`,
    h("p", "label", cause ? "Likely cause" : "Undecided"),
    h("h2", "", cause ? prose(cause.title) : undecided),
    h(
      "p",
      "badges",
      cause && confidence(cause.confidence),
      badges.map((badge) => badge && h("span", "badge", badge)),
    ),
    cause?.fixes[0] && h("div", "first-fix", h("p", "label", "Try this first"), fix(cause.fixes[0], context)),
    !cause && next && h("div", "next-step", h("p", "label", "Collect this next"), nextStep(next, context)),
    h(
      "dl",
      "particulars",
      particulars,
      !cause &&
        causes.length > 0 &&
        particular(
          "Perhaps",
          causes.slice(0, 3).map(({ title }) => h("p", "", prose(title))),
        ),
    ),
  );
}

/** `charts` stand between the advice and the less likely causes. */
export function reasons(ranking: Ranking, charts: Child, context: Context): Child {
  const cause = decidedCause(ranking);
  const others = ranking.causes.slice(cause ? 1 : 0);
  const advice = ranking.wont_help.map(({ text }) => h("li", "", prose(text)));
  return [
    cause && card("The evidence", evidence(cause, context)),
    cause && cause.fixes.length > 1 && card("What else to try", fixes(cause, context, 1)),
    !cause &&
      others.length > 0 &&
      card("Candidates", ...others.map((one, index) => foldedCause(one, context, index === 0))),
    advice.length > 0 && card("What won’t help", h("ul", "claims useless", advice)),
    cause && ranking.next_step && card("To be sure", nextStep(ranking.next_step, context)),
    charts,
    cause && others.length > 0 && card("Less likely", ...others.map((one) => foldedCause(one, context, false))),
  ];
}

export function particular(name: string, value: Child): Child {
  return value && h("div", "", h("dt", "", name), h("dd", "", value));
}

function nextStep({ text, code }: NextStep, context: Context): Child {
  const advice = h("p", "", prose(text));
  if (!code) return advice;
  const command = commandForVisitor(code);
  if (command) return [advice, copyable(command)];
  return [advice, code.includes("--source") && h("div", "", button("", "Add the code", context.askForCode))];
}
