/** One bar for each GPU of an `nvidia-smi` table. */

import type { Gpu } from "whyoom";
import { type Child, h, styled } from "../dom.ts";
import { card } from "./parts.ts";
import type { Words } from "./words.ts";

export function gpus(table: Gpu[], words: Words): Child {
  const largest = Math.max(1, ...table.map(({ used, total }) => total ?? used ?? 0));
  return (
    table.length > 0 &&
    card("Each GPU, from nvidia-smi", h("ul", "gpus", ...table.map((gpu) => row(gpu, largest, words))))
  );
}

function row({ index, name, used, total, processes }: Gpu, largest: number, { size }: Words): HTMLElement {
  const whole = total ?? used ?? 0;
  const part = (kind: string, bytes: number) => bytes > 0 && styled(h("div", `fill ${kind}`), "--share", bytes / whole);
  const holders = processes.map((process) => `PID ${process.pid}: ${size(process.used)}`);
  return h(
    "li",
    "",
    h(
      "div",
      "scale",
      h("span", "", h("strong", "", `GPU ${index}`), name && ` ${name}`),
      h("span", "", h("strong", "", used === null ? "unknown" : size(used)), total !== null && ` of ${size(total)}`),
    ),
    used !== null &&
      styled(
        h("div", "memory thin", h("div", "bar", part("tensors", used), part("free", whole - used))),
        "--width",
        whole / largest,
      ),
    holders.length > 0 && h("p", "hint", holders.join(" · ")),
  );
}
