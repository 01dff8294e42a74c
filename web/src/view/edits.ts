/** A fix as changes to the user's files or command, and whatever is left to do by hand. */

import type { Fix, FixWording } from "whyoom";
import { button, type Child, download, h } from "../dom.ts";
import { messageOf } from "../format.ts";
import { type Context, copyable, prose } from "./parts.ts";

export function changes(fix: Fix, context: Context): Child {
  const { changes, remainder, code } = context.words.ofFix(fix);
  return [
    changes.length > 0 && [h("pre", { class: "diff", tabindex: 0 }, changes.map(change)), offer(fix, context)],
    fix.command && copyable(fix.command),
    remainder && h("p", "hint", prose(remainder)),
    code && copyable(code),
  ];
}

function change({ place, lines }: FixWording["changes"][number]): Child {
  const row = (line: string) => h(line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span", "", line);
  return [h("span", "place", place), lines.map(row)];
}

function offer({ edits }: Fix, { patch }: Context): HTMLElement {
  const hint = h("span", { class: "hint", "aria-live": "polite" }, prose("then run `git apply whyoom.patch`", "then"));
  const save = () =>
    patch(edits).then(
      (content) => download("whyoom.patch", content),
      (error) => hint.replaceChildren(`No patch: ${messageOf(error)}.`),
    );
  return h("p", "offer", button("", "Download the patch", save), hint);
}
