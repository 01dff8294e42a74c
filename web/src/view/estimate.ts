/** What a job should need, and whether that fits its card. */

import type { Estimate, Question, Report } from "whyoom";
import { type Child, h } from "../dom.ts";
import { card, folded, prose } from "./parts.ts";
import type { Words } from "./words.ts";

const PARTS = {
  weights: "Weights",
  gradients: "Gradients",
  optimizer: "Optimizer state",
  activations: "Activations",
  logits: "Logits",
  kv_cache: "KV cache",
  buffers: "Buffers",
} as const;

const CARD: Question = {
  fact: "capacity",
  text: "which card is it for, or how much memory does that have?",
  example: "RTX 4090 or 24GiB",
  choices: [],
};

/** Without a crash, only the user can name the card. */
export function cardQuestion({ estimate }: Report): Question[] {
  return estimate ? [CARD] : [];
}

/** Beside a crash, it is a detail. */
export function estimate({ estimate, incidents, unconfirmed }: Report, words: Words): Child {
  if (!estimate) return null;
  const title = `Estimate for one GPU: ${estimate.subject}`;
  const isDetail = incidents.length > 0 || unconfirmed !== null;
  return isDetail
    ? card(
        "What the step should need",
        folded(title, () => figures(estimate, words)),
      )
    : card(title, figures(estimate, words));
}

function figures(estimate: Estimate, { size }: Words): Child {
  const parts = (Object.keys(PARTS) as (keyof typeof PARTS)[]).filter((part) => estimate[part] > 0);
  return [
    h("ul", "claims", ...estimate.reading.map((text) => h("li", "", prose(text)))),
    h("p", "label", "The most that each part takes"),
    h("ul", "claims", ...parts.map((part) => h("li", "", `${PARTS[part]}: ${size(estimate[part])}`))),
  ];
}
