/** Who held the live tensors, as one bar each. */

import type { Holder } from "whyoom";
import { type Child, h, styled } from "../dom.ts";
import { placeName, sentence } from "../format.ts";
import { folded } from "./parts.ts";
import type { Words } from "./words.ts";

const SHOWN = 6;
/** A smaller holder's bar would be a hairline. */
const SMALLEST_SHARE = 0.01;

export function holders(all: Holder[], words: Words): Child {
  const total = all.reduce((sum, { bytes }) => sum + bytes, 0);
  const list = (some: Holder[]) => h("ul", "holders", ...some.map((holder) => row(holder, total, words)));
  const large = Math.min(SHOWN, all.filter(({ bytes }) => bytes >= SMALLEST_SHARE * total).length);
  const rest = all.length > large + 1 ? all.slice(large) : [];
  return [
    all.length > 0 && list(all.slice(0, all.length - rest.length)),
    rest.length > 0 && folded(`Smaller holders (${rest.length})`, () => list(rest)),
  ];
}

function row(holder: Holder, total: number, words: Words): HTMLElement {
  const { name, kind, bytes, file, line } = holder;
  const place = file && placeName(file, line);
  const label = name ?? place?.split(/[/\\]/).at(-1);
  const what = words.holding(holder);
  return h(
    "li",
    "",
    h(
      "span",
      "name",
      label ? [h("code", { title: place ?? undefined }, label), " ", h("span", "hint", what)] : sentence(what),
    ),
    h("span", "figure", words.size(bytes)),
    h("div", { class: "track", "aria-hidden": "true" }, styled(h("div", `fill ${kind}`), "--share", bytes / total)),
    name && place && h("span", "hint", place),
  );
}
