/** Memory snapshots: the device that matters in full, and the others folded. */

import type { Report, Snapshot, SnapshotWording } from "whyoom";
import { type Child, h } from "../dom.ts";
import { sentence } from "../format.ts";
import { holders } from "./holders.ts";
import { card, folded, sentences } from "./parts.ts";
import { type Point, plot } from "./plot.ts";
import type { Words } from "./words.ts";

export function snapshots(report: Report, words: Words): Child {
  const [first, ...others] = words.snapshots;
  const body = (wording: SnapshotWording) => {
    const snapshot = report.snapshots[wording.index];
    return snapshot && device(snapshot, wording, words);
  };
  return first && card(first.title, body(first), ...others.map((other) => folded(other.title, () => body(other))));
}

function device(snapshot: Snapshot, { figures, course, isShownAbove }: SnapshotWording, words: Words): Child {
  return [
    !isShownAbove && [h("p", "", `${sentence(figures)}.`), holders(snapshot.holders, words)],
    course && timeline(snapshot, course, words),
    sentences(snapshot.reading),
  ];
}

function timeline({ timeline: readings, failure }: Snapshot, course: string, { size }: Words): Child {
  const peak = Math.max(...readings);
  const point = (bytes: number, index: number): Point => [index / (readings.length - 1 || 1), bytes / (peak || 1)];
  const marked = failure ? point(failure.allocated, failure.position) : point(peak, readings.indexOf(peak));
  return [
    h("p", "label", "Live tensors along the trace"),
    h("p", "hint ceiling", size(peak)),
    plot(readings.map(point), marked, sentence(course), failure !== null),
    h("div", "scale", h("span", "", "first event"), h("span", "", "the dump")),
  ];
}
