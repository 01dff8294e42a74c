/** A line of memory, from left to right. */

import { h, styled, svg } from "../dom.ts";

/** Both are shares of the plot, from its bottom left. */
export type Point = [x: number, y: number];

/** A dot marks one point. If that is a failure, a line and a word do too. */
export function plot(points: Point[], [x, y]: Point, description: string, failure = false): HTMLElement {
  const line = points.map(([x, y]) => `${100 * x},${100 - 100 * y}`).join(" ");
  const marks = [failure && h("span", x > 0.5 ? "moment late" : "moment", "out of memory"), h("span", "dot")];
  const picture = h(
    "div",
    { class: failure ? "plot failed" : "plot", role: "img", "aria-label": description },
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("polygon", { points: `0,100 ${line} 100,100` }),
      svg("polyline", { points: line }),
    ),
    marks,
  );
  return styled(styled(picture, "--x", x), "--y", y);
}
