/** A cause: its evidence and its fixes. */

import type { Cause, Claim, Confidence, Fix, Snippet } from "whyoom";
import { button, type Child, h, styled } from "../dom.ts";
import { sentence } from "../format.ts";
import { against, stretches } from "./changed.ts";
import type { Citation } from "./citations.ts";
import { changes } from "./edits.ts";
import { type Context, copyable, dedented, folded, prose, wrappedCode } from "./parts.ts";

const PIPS: Record<Confidence, number> = { low: 1, medium: 2, high: 3 };

export function confidence(level: Confidence): HTMLElement {
  const pips = [1, 2, 3].map((pip) => h("i", pip <= PIPS[level] ? "lit" : ""));
  return h("span", `badge confidence ${level}`, h("span", "pips", pips), `${sentence(level)} confidence`);
}

export function evidence(cause: Cause, context: Context): Child {
  const list = (kind: string, claims: Claim[]) =>
    h("ul", `claims ${kind}`, ...claims.map((one) => claim(one, context)));
  return [
    cause.evidence.length > 0 && list("for", cause.evidence),
    cause.against.length > 0 && [h("p", "label", "Against it"), list("against", cause.against)],
    button("quiet about", ["About ", h("code", "", cause.id)], () => context.explain(cause.id)),
  ];
}

/** The first `skipped` are shown elsewhere. */
export function fixes(cause: Cause, context: Context, skipped = 0): HTMLElement {
  const items = cause.fixes.slice(skipped).map((one) => h("li", "", fix(one, context)));
  return styled(h("ol", { class: "fixes", start: skipped + 1 }, items), "--skipped", skipped);
}

/** A cause in one line, which opens to all of it. */
export function foldedCause(cause: Cause, context: Context, open: boolean): HTMLElement {
  const element = folded([h("span", "grow", prose(cause.title)), confidence(cause.confidence)], () => [
    evidence(cause, context),
    cause.fixes.length > 0 && [h("p", "label", "What to try"), fixes(cause, context)],
  ]);
  element.open = open;
  return element;
}

function claim({ text, file, line, cell, related, snippet }: Claim, { citations }: Context): HTMLElement {
  const first: Citation[] =
    file === null || line === null ? [] : [{ file, line, cell, part: snippet ? "code" : "output" }];
  return h("li", "", citations.cite(prose(text, snippet?.text), [...first, ...related]), snippet && code(snippet));
}

function code({ text, start, end, changed }: Snippet): Child {
  // The offsets count characters, and JavaScript's string indices do not.
  const characters = [...text];
  const piece = (from: number, to?: number) => characters.slice(from, to).join("");
  return h(
    "div",
    "snippet",
    h("span", "label", "Now"),
    wrappedCode(
      stretches([
        [piece(0, start).trimStart(), false],
        [piece(start, end), true],
        [piece(end), false],
      ]),
    ),
    changed && [
      h("span", "label", "Change to"),
      copyable(
        changed,
        dedented(changed).map((line, index) => [index > 0 && "\n", against(line, [text.trim()])]),
      ),
    ],
  );
}

export function fix(one: Fix, context: Context): Child {
  const [{ text, saves, changes_training, for_training }, { size }] = [one, context.words];
  return [
    h(
      "p",
      "",
      prose(text),
      saves !== null && saves > 0 && [" ", h("span", "badge saves", `saves about ${size(saves)}`)],
      changes_training && [" ", h("span", "badge changes", for_training ? "changes training" : "changes results")],
    ),
    changes(one, context),
  ];
}
