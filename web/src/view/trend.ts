/** Memory over time, as a line. */

import type { Trend } from "whyoom";
import { type Child, h } from "../dom.ts";
import { sentence } from "../format.ts";
import { withoutCell } from "./citations.ts";
import { type Context, card, prose } from "./parts.ts";
import { type Point, plot } from "./plot.ts";

export function trend({ text, quantity, file, points }: Trend, capacity: number | null, context: Context): Child {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) return null;
  const { count, size } = context.words;
  // Steps start again with each epoch in some logs; the readings are then spaced evenly.
  const byStep = points.every(({ step }, index) => step !== null && step > (points[index - 1]?.step ?? -1));
  const positions = points.map(({ step }, index) => (byStep ? (step ?? 0) - (first.step ?? 0) : index));
  const width = positions.at(-1) || 1;
  const peak = Math.max(...points.map(({ bytes }) => bytes));
  const top = Math.max(peak, capacity ?? 0);
  const line = points.map(({ bytes }, index): Point => [(positions[index] ?? 0) / width, bytes / (top || 1)]);
  const end = ({ step, line, bytes }: typeof first) =>
    h("span", "", h("strong", "", size(bytes)), step === null ? ` at line ${count(line)}` : ` at step ${count(step)}`);

  const description = `${sentence(quantity)} memory goes from ${size(first.bytes)} to ${size(last.bytes)}`;
  const ends = [last, first].flatMap(({ line, bytes }) => withoutCell(file, line, size(bytes)));
  return card(
    "Memory over time",
    context.citations.cite(prose(text), ends),
    h("p", "hint ceiling", top === capacity ? `${size(top)}, the whole device` : size(top)),
    plot(line, [1, last.bytes / (top || 1)], description),
    h("div", "scale", end(first), end(last)),
  );
}
