/** Reading cited lines back from every form of input. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import "../pkg/node.js";
import { chatter } from "../scripts/logs.ts";
import { excerpt } from "../src/worker/excerpt.ts";

async function lines(content: string | Buffer, first: number, last: number, cell: number | null = null) {
  const found = await excerpt(new Blob([typeof content === "string" ? content : new Uint8Array(content)]), {
    first,
    last,
    cell,
  });
  return found.map((part) => part.lines.map(({ number, text }) => `${number} ${text}`));
}

const TEXT = "one\ntwö\nthree\nfour";
const FORMS = {
  "UTF-8": TEXT,
  "a BOM and CRLF": `\ufeff${TEXT.replaceAll("\n", "\r\n")}\r\n`,
  redraws: TEXT.replaceAll("\n", "\n0%\r"),
  "UTF-16": Buffer.from(`\ufeff${TEXT}`, "utf16le"),
  "big-endian UTF-16": Buffer.from(`\ufeff${TEXT}`, "utf16le").swap16(),
  "carriage returns alone": TEXT.replaceAll("\n", "\r"),
  colours: TEXT.replace("three", "\x1b[1;31mthree\x1b[0m"),
  gzip: gzipSync(TEXT),
  "concatenated gzip": Buffer.concat([gzipSync(TEXT.slice(0, 9)), gzipSync(TEXT.slice(9))]),
};

for (const [form, content] of Object.entries(FORMS)) {
  test(`finds lines in ${form}`, async () => {
    assert.deepEqual(await lines(content, 2, 9), [["2 twö", "3 three", "4 four"]]);
  });
}

test("guesses no encoding: an invalid byte is replaced, and NULs are dropped", async () => {
  assert.deepEqual(await lines(Buffer.from(TEXT, "latin1"), 2, 3), [["2 tw\ufffd", "3 three"]]);
  assert.deepEqual(await lines(Buffer.from(TEXT, "utf16le"), 3, 4), [["3 three", "4 four"]]);
});

test("says whether the input goes on", async () => {
  const more = async (last: number) =>
    (await excerpt(new Blob([`${TEXT}\n`]), { first: 1, last, cell: null }))[0]?.more;
  assert.deepEqual([await more(3), await more(4)], [true, false]);
});

test("counts lines across chunks", async () => {
  const text = chatter(9 << 20);
  const all = text.split("\n");
  const line = all.length - 5;
  assert.deepEqual(await lines(text, line, line), [[`${line} ${all[line - 1]}`]]);
});

test("reads what there is of a truncated archive", async () => {
  const text = chatter(100_000);
  assert.deepEqual(await lines(gzipSync(text).subarray(0, 2000), 3, 3), [[`3 ${text.split("\n")[2]}`]]);
});

test("shows the end of a very long line, and says so", async () => {
  const [[line = ""] = []] = await lines(`${"x".repeat(1e6)} out of memory`, 1, 1);
  assert.match(line, /^1 …x{1,4000} out of memory$/);
});

test("gives a notebook cell's code and its output", async () => {
  const outputs = [{ text: ["a\n", "b"] }, { text: "b" }, { traceback: ["\x1b[31mc\x1b[0m", "d"] }];
  const notebook = JSON.stringify({
    cells: [
      { cell_type: "code", source: "a\nb", outputs: [{ text: "other\n" }] },
      { cell_type: "code", outputs, source: ["x = 1\n", "y = 2"] },
    ],
  });
  assert.deepEqual(await lines(notebook, 2, 3, 2), [["2 y = 2"], ["2 bb", "3 c"]]);
  assert.deepEqual(await lines(notebook.slice(0, 50), 2, 3, 2), [[], []]);
});

test("of a redrawn line, marks the state that the statement is about", async () => {
  const bar = Array.from({ length: 500 }, (_, step) => `\r${step}/500 mem=${1000 + step}MB`).join("");
  const states = async (statement: string, end = "\n") => {
    const [found] = await excerpt(new Blob([bar + end]), {
      first: 1,
      last: 1,
      cell: null,
      cited: { line: 1, statement },
    });
    return found?.lines.map(({ text, isCited }) => (isCited ? `[${text}]` : text)).join(", ");
  };
  assert.equal(await states("memory starts at 1000 MiB"), "[0/500 mem=1000MB], 499/500 mem=1499MB");
  assert.equal(await states("it jumps to 1010 MiB"), "0/500 mem=1000MB, [10/500 mem=1010MB], 499/500 mem=1499MB");
  assert.equal(await states("7 MiB more at step 40"), "0/500 mem=1000MB, [40/500 mem=1040MB], 499/500 mem=1499MB");
  assert.equal(await states("it grows"), "0/500 mem=1000MB, [499/500 mem=1499MB]");
});
