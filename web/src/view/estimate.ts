/** What a job should need, and whether that fits its card. */

import type { Estimate, Question, Report } from "whyoom";
import { h, styled } from "../dom.ts";
import { sentence } from "../format.ts";
import { factsWanted } from "../visitor.ts";
import { card, folded, sentences } from "./parts.ts";
import type { Words } from "./words.ts";

/** Each with the kind of memory whose pattern it takes. */
const PARTS = [
  ["weights", "Weights", "weights"],
  ["gradients", "Gradients", "gradients"],
  ["optimizer", "Optimizer state", "optimizer_state"],
  ["activations", "Activations", "activations"],
  ["logits", "Logits", "graph"],
  ["kv_cache", "KV cache", "graph"],
  ["buffers", "Buffers", "unknown"],
] as const;

const QUESTIONS: Question[] = [
  { fact: "capacity", text: "Which card is it for, or how much memory does that have?", example: "RTX 4090 or 24GiB" },
  { fact: "model", text: "Which model is it?", example: "Llama-3.1-8B" },
  { fact: "length", text: "How many tokens long is a sequence?", example: "2048" },
].map((question) => ({ ...question, choices: [] }));

/** Without a crash, only the user can name the card, and whatever else the estimate lacks. */
export function fitQuestions({ estimate, last_exception, snapshots, notes }: Report): Question[] {
  if (!estimate && (last_exception || snapshots.length > 0)) return [];
  const wanted = ["capacity", ...notes.flatMap(factsWanted)];
  return QUESTIONS.filter(({ fact }) => wanted.includes(fact));
}

/** Why a user who named a card gets no estimate. */
export function isAboutEstimate(note: string): boolean {
  return note.startsWith("There is no estimate");
}

export function estimateVerdict({ fits, capacity, subject, reading }: Estimate): HTMLElement {
  const unsure = capacity === null ? "Name a card to see whether it fits" : "It may or may not fit";
  return h(
    "div",
    `card verdict ${fits === null ? "undecided" : "decided"}`,
    h("p", "label", "Estimate"),
    h("h2", "", fits === null ? unsure : fits ? "It should fit" : "It does not fit"),
    h("p", "hint", `${sentence(subject)}.`),
    sentences(reading),
  );
}

export function estimateParts(estimate: Estimate, words: Words): HTMLElement {
  return card("The most that each part takes on one GPU", parts(estimate, words));
}

/** Beside a crash, it is a detail. */
export function foldedEstimate(estimate: Estimate, words: Words): HTMLElement {
  const body = () => [
    sentences(estimate.reading),
    h("p", "label", "The most that each part takes"),
    parts(estimate, words),
  ];
  return card("What the step should need", folded(`Estimate for one GPU: ${estimate.subject}`, body));
}

function parts(estimate: Estimate, { size }: Words): HTMLElement {
  const largest = Math.max(...PARTS.map(([part]) => estimate[part]));
  const rows = PARTS.filter(([part]) => estimate[part] > 0).map(([part, name, kind]) =>
    h(
      "li",
      "",
      h("span", "name", name),
      h("span", "figure", size(estimate[part])),
      h("div", "track", styled(h("div", `fill ${kind}`), "--share", estimate[part] / largest)),
    ),
  );
  return h("ul", "holders", rows);
}
