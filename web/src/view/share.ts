import { button, type Child, download } from "../dom.ts";
import { copyButton } from "./parts.ts";

export function share({ json, markdown }: { json: string; markdown: string }): Child {
  const title = "For a forum post or an issue. Home folders and host names are masked.";
  return [
    copyButton({ class: "quiet", title }, "Copy as Markdown", markdown),
    button("quiet", "Download JSON", () => download("whyoom.json", new Blob([json], { type: "application/json" }))),
  ];
}
