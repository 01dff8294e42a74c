/** Reads a blob piece by piece. Each read is a task of its own, so the worker hears new messages in between. */
export async function* chunks(content: Blob, size = 4 << 20): AsyncGenerator<Uint8Array> {
  const read = (start: number) => content.slice(start, start + size).arrayBuffer();
  let next = read(0);
  for (let start = 0; start < content.size; start += size) {
    const chunk = await next;
    // The browser fetches the next piece while the caller works on this one. A caller that stops never awaits it.
    next = read(start + size);
    next.catch(() => {});
    yield new Uint8Array(chunk);
  }
}

/** For two blobs of one size. One that cannot be read is like no other. */
export async function haveSameBytes(one: Blob, other: Blob): Promise<boolean> {
  const theirs = chunks(other);
  try {
    for await (const ours of chunks(one)) {
      const { value } = await theirs.next();
      if (ours.some((byte, index) => byte !== value[index])) return false;
    }
    return true;
  } catch {
    return false;
  }
}
