/** Lines in which one part matters. They wrap, and what lies far from that part is left out, so it is always in sight. */

import { diffWordsWithSpace } from "diff";
import { type Child, h } from "../dom.ts";

type Stretch = [text: string, isMarked: boolean];

/** How many characters are kept on each side of a marked part. */
const CONTEXT = 48;
/** Lines that differ in more words than this have nothing in common to show. */
const MOST_CHANGES = 200;

export function stretches(line: Stretch[]): Child {
  return line.map(([text, isMarked], index) => {
    if (isMarked) return text.trim() ? h("mark", "", text) : text;
    const characters = [...text];
    const [front, back] = [index > 0 ? CONTEXT : 0, index < line.length - 1 ? CONTEXT : 0];
    if (line.length === 1 || characters.length <= front + back + CONTEXT / 2) return text;
    const piece = (from: number, to?: number) => characters.slice(from, to).join("");
    return [piece(0, front), h("span", "omitted", "…"), piece(characters.length - back)];
  });
}

/** A line, with the words marked that the likest of `others` lacks. */
export function against(line: string, others: string[]): Child {
  const versions = others.map((other) => {
    const parts = diffWordsWithSpace(other, line, { maxEditLength: MOST_CHANGES }) ?? [];
    const shared = parts.reduce((sum, part) => sum + (part.added || part.removed ? 0 : part.value.trim().length), 0);
    return { parts, shared: shared / Math.max(1, Math.min(line.trim().length, other.trim().length)) };
  });
  const [likest] = versions.filter(({ shared }) => shared >= 0.5).sort((one, other) => other.shared - one.shared);
  if (!likest) return line;
  // A word that only the other line has leaves an empty mark, which keeps its neighbours in sight.
  return stretches(likest.parts.map(({ value, added, removed }) => [removed ? "" : value, added || removed]));
}
