/** Small pieces that several views share. */

import type { Edit } from "whyoom";
import { button, type Child, h } from "../dom.ts";
import { sentence } from "../format.ts";
import type { NamedInputs } from "../inputs.ts";
import { forVisitor } from "../visitor.ts";
import type { Citations } from "./citations.ts";
import type { Words } from "./words.ts";

/** What the views need from the rest of the page. */
export interface Context {
  inputs: NamedInputs;
  citations: Citations;
  words: Words;
  /** Opens a rule's documentation. */
  explain(id: string): void;
  /** Takes the user to the box for code. */
  askForCode(): void;
  /** The edits as a unified diff of the files that were given. */
  patch(edits: Edit[]): Promise<Blob>;
}

export function card(title: string, ...content: Child[]): HTMLElement {
  return h("section", "card", h("h3", "", title), content);
}

/** A closed section whose content is built when it is first opened. */
export function folded(summary: Child, content: () => Child): HTMLDetailsElement {
  const details = h("details", "fold", h("summary", "", summary));
  details.addEventListener("toggle", () => details.append(h("div", "unfolded", content())), { once: true });
  return details;
}

/** A message of the library's, with `quoted` names set as code. */
export function ticked(text: string): Child {
  return forVisitor(text)
    .split(/`([^`]*)`/)
    .map((piece, index) => (index % 2 === 0 ? piece : h("code", "", piece)));
}

/** The same as a sentence. `subject` is any code that it is about. */
export function prose(text: string, subject = ""): Child {
  const startsWithName = subject.split(/\W+/).includes(text.split(" ")[0] ?? "");
  return ticked(startsWithName ? text : sentence(text));
}

export function sentences(texts: string[]): Child {
  return texts.length > 0 && h("ul", "claims", ...texts.map((text) => h("li", "", prose(text))));
}

/** Wrapping would falsify Python's indentation, so it scrolls sideways, and must take the keyboard's focus. */
export function codeBlock(...content: Child[]): HTMLElement {
  return h("pre", { tabindex: 0 }, h("code", "", content));
}

export function wrappedCode(content: Child): HTMLElement {
  return h("pre", "wrapped", h("code", "", content));
}

/** Lines without their common indentation. */
export function dedented(code: string): string[] {
  const indents = code.match(/^[ \t]*(?=\S)/gm) ?? [""];
  const common = Math.min(...indents.map((indent) => indent.length));
  return code.split("\n").map((line) => line.slice(common));
}

/** It is copied with its indentation, to fit where it goes. A single line, or what is `shown` for it, wraps. */
export function copyable(code: string, shown?: Child): HTMLElement {
  const lines = dedented(code);
  const block = shown || lines.length === 1 ? wrappedCode(shown ?? lines) : codeBlock(lines.join("\n"));
  return h("div", "copyable", block, copyButton({}, "Copy", code));
}

export function copyButton(attributes: Record<string, string>, label: string, text: string): HTMLButtonElement {
  const element = button({ ...attributes, "aria-live": "polite" }, label, async () => {
    element.textContent = (await copy(text)) ? "Copied" : "Not copied";
    element.focus();
    setTimeout(() => element.replaceChildren(label), 1500);
  });
  return element;
}

async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain HTTP, as within a cluster, has no clipboard API.
    const holder = document.body.appendChild(h("textarea", "unseen", text));
    holder.select();
    const copied = document.execCommand("copy");
    holder.remove();
    return copied;
  }
}
