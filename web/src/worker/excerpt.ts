/** Reads cited lines back from an input. */

import { type Excerpt, ExcerptReader } from "whyoom";
import type { Span } from "../protocol.ts";
import { chunks } from "./chunks.ts";

export async function excerpt(content: Blob, { first, last, cell, cited }: Span): Promise<Excerpt[]> {
  const reader = new ExcerptReader(first, last, cell, cited?.line ?? 0, cited?.statement ?? "");
  try {
    for await (const chunk of chunks(content)) if (!reader.feed(chunk)) break;
  } catch (error) {
    // The file changed since it was read. The page says so if the line is missing.
    if (!(error instanceof DOMException)) throw error;
  }
  return reader.finish();
}
