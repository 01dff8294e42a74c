/** What `memory_summary()` tables show. */

import type { Summary } from "whyoom";
import { type Child, h } from "../dom.ts";
import { withoutCell } from "./citations.ts";
import { type Context, card, folded, sentences } from "./parts.ts";

export function summaries(tables: Summary[], context: Context): Child {
  const last = tables.at(-1);
  if (!last) return null;
  const earlier = tables.slice(0, -1);
  return card(
    "Memory summary",
    summary(last, context),
    earlier.length > 0 &&
      folded(`Earlier tables (${earlier.length})`, () => earlier.map((table) => summary(table, context))),
  );
}

function summary(table: Summary, { citations, words: { count, size } }: Context): Child {
  const figures: [string, number | null, (value: number) => string][] = [
    ["Allocated", table.allocated, size],
    ["Peak allocated", table.peak_allocated, size],
    ["Reserved", table.reserved, size],
    ["Peak reserved", table.peak_reserved, size],
    ["Errors so far", table.ooms, count],
    ["Retries", table.retries, count],
  ];
  const tiles = figures.map(
    ([name, value, write]) => value !== null && h("div", "", h("dt", "hint", name), h("dd", "", write(value))),
  );
  const { file, line, device, reading } = table;
  return [
    citations.cite(device === null ? "The table" : `GPU ${device}`, withoutCell(file, line)),
    h("dl", "figures", tiles),
    sentences(reading),
  ];
}
