/** Who held the memory, as a stacked bar with the failed request beside it. */

import type { MemoryAccount, MemoryPart } from "whyoom";
import { type Child, h, styled } from "../dom.ts";
import { sentence } from "../format.ts";
import { card, prose } from "./parts.ts";
import type { Words } from "./words.ts";

/** A request of thousands of cards would leave no room for the card, so its bar is broken off at this many. */
const LONGEST_REQUEST = 1.5;

export function memory(account: MemoryAccount, request: string | null, words: Words): HTMLElement {
  const { size } = words;
  const { total, parts, tensors, requested, overcommitted } = account;
  const held = Math.max(total, sum(parts), 1);
  const share = (requested ?? 0) / held;
  const requestBar = h("div", share > LONGEST_REQUEST ? "request broken" : "request");
  return card(
    "Where the memory went",
    h(
      "div",
      "scale",
      h("span", "", h("strong", "", size(total)), " in all"),
      requested !== null && h("span", "asked", h("strong", "", size(requested)), " more asked for"),
    ),
    h(
      "div",
      { class: "memory", role: "img", "aria-label": described(parts, words) },
      bar(parts, words),
      requested !== null && styled(requestBar, "--share", Math.min(share, LONGEST_REQUEST)),
    ),
    legend(
      parts,
      words,
      requested !== null && entry("request", "Failed request", size(requested), prose(`Asked for ${request}.`)),
    ),
    overcommitted && h("p", "hint", "More is held than the device has, so some of it has spilled into system RAM."),
    tensors.length > 0 && [
      h("p", "label", "Inside the tensors"),
      h("div", { class: "memory thin", role: "img", "aria-label": described(tensors, words) }, bar(tensors, words)),
      legend(tensors, words),
    ],
  );
}

function sum(parts: MemoryPart[]): number {
  return parts.reduce((total, { bytes }) => total + bytes, 0);
}

function amount({ bytes, estimate }: MemoryPart, { size }: Words): string {
  return estimate ? `about ${size(bytes)}` : size(bytes);
}

function described(parts: MemoryPart[], words: Words): string {
  return parts.map((part) => `${part.label}: ${amount(part, words)}`).join(", ");
}

function bar(parts: MemoryPart[], words: Words): HTMLElement {
  const whole = sum(parts);
  const segments = parts
    .filter(({ bytes }) => bytes > 0)
    .map((part) => {
      const segment = h("div", { class: `fill ${part.kind}`, title: described([part], words) });
      return styled(segment, "--share", part.bytes / whole);
    });
  return h("div", "bar", segments);
}

function legend(parts: MemoryPart[], words: Words, last?: Child): HTMLElement {
  const rows = parts.map((part) => entry(`fill ${part.kind}`, part.label, amount(part, words), prose(part.about)));
  return h("ul", "legend", rows, last);
}

function entry(swatch: string, label: string, figure: string, about: Child): HTMLElement {
  return h(
    "li",
    "",
    h("span", `swatch ${swatch}`),
    h("span", "name", sentence(label)),
    h("span", "figure", figure),
    h("span", "hint", about),
  );
}
