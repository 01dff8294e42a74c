/** A fix as changes to the user's files or command, and whatever is left to do by hand. */

import type { Fix } from "whyoom";
import { button, type Child, download, h } from "../dom.ts";
import { messageOf } from "../format.ts";
import { against } from "./changed.ts";
import { type Context, copyable, prose, ticked } from "./parts.ts";

export function changes(fix: Fix, context: Context): Child {
  const { changes, remainder, code } = context.words.ofFix(fix);
  const { inputs } = context;
  const diff = changes.map(({ place, lines }, index) => {
    const file = fix.edits[index]?.file ?? "";
    return [
      h("span", "place", (inputs.isOnDisk(file) ? file : inputs.label(file)) + place.slice(file.length)),
      rows(lines),
    ];
  });
  return [
    diff.length > 0 && h("pre", "diff", diff),
    diff.length > 0 && fix.edits.every(({ file }) => inputs.isOnDisk(file)) && offer(fix, context),
    fix.command && copyable(fix.command, fix.command),
    remainder && h("p", "hint", prose(remainder)),
    code && copyable(code),
  ];
}

function rows(lines: string[]): Child {
  const signed = (sign: string) => lines.filter((line) => line.startsWith(sign)).map((line) => line.slice(2));
  return lines.map((line) => {
    const [sign, text] = [line.slice(0, 2), line.slice(2)];
    const tag = sign === "+ " ? "ins" : sign === "- " ? "del" : "span";
    return h(tag, "", sign, tag === "span" ? text : against(text, signed(tag === "ins" ? "-" : "+")));
  });
}

function offer({ edits }: Fix, { patch }: Context): HTMLElement {
  const hint = h("span", { class: "hint", "aria-live": "polite" }, ticked("then run `git apply whyoom.patch`"));
  const save = () =>
    patch(edits).then(
      (content) => download("whyoom.patch", content),
      (error) => hint.replaceChildren(`No patch: ${messageOf(error)}.`),
    );
  return h("p", "offer", button("", "Download the patch", save), hint);
}
