/** Small helpers for text. Figures and the report's own phrases come from the library. */

/** Capitalises a phrase, unless it starts with a name from code, such as `nn.DataParallel` or `batch_size`. */
export function sentence(phrase: string): string {
  return phrase.replace(/^(?!torch|nvidia|cuda|tqdm)[a-z](?=[a-z'-]*(?:[ ,:;]|$))/, (first) => first.toUpperCase());
}

export function placeName(file: string, line: number | null): string {
  return line === null ? file : `${file}:${line}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
