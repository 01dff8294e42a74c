/** Each kind of input gets its report. */

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe } from "node:test";
import { gzipSync } from "node:zlib";
import { analyze, showSize } from "../../pkg/node.js";
import { answered, drop, paste } from "../../scripts/browser.ts";
import { chatter, fixture, temporary, temporaryFolder } from "../../scripts/logs.ts";
import { at } from "../../scripts/paths.ts";
import { assertCause, CRASH, ERROR_LINE, marked, markedInBox, pageTest } from "./harness.ts";

describe("pasting", () => {
  pageTest("gives the cause and the memory bar, and marks the cited line", async (page) => {
    await paste(page, CRASH);
    await assertCause(page, "input-too-large");
    const parts = analyze(CRASH).incidents[0]?.memory?.parts.filter(({ bytes }) => bytes > 0);
    assert.equal(await page.locator(".memory").first().locator(".fill").count(), parts?.length);
    assert.equal(await marked(page), ERROR_LINE);
    assert.equal(await markedInBox(page, "#log"), ERROR_LINE);
  });

  pageTest("code too marks the faulty line of the code", async (page) => {
    await paste(page, fixture("captured/land_cover.log"));
    await paste(page, fixture("captured/land_cover.py"), "#code");
    await assertCause(page, "eval-without-no-grad");
    const line = await marked(page, page.getByRole("button", { name: /^code, line/ }).first());
    assert.match(line, /total \+= F\.cross_entropy/);
    assert.equal(await markedInBox(page, "#code"), line);
  });

  pageTest("a description gets a cause, and a wrong reading can be struck out and taken back", async (page) => {
    await paste(page, "I run out of memory.\n\n\nIt fails only when I resume.\n");
    await assertCause(page, "checkpoint-load");
    assert.match(await page.locator("#verdict").innerText(), /holds only if memory ran out/);
    const reading = page.getByLabel("It fails on resuming from a checkpoint.");
    await reading.uncheck();
    await answered(page);
    assert.match(await page.locator("#verdict h2").innerText(), /tell yet/);
    await reading.check();
    await assertCause(page, "checkpoint-load");
  });

  pageTest("a log with another error says what it ends with", async (page) => {
    await paste(page, "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nKeyError: 'label'\n");
    assert.match(await page.locator("#verdict").innerText(), /No out-of-memory failure found.*KeyError: 'label'/s);
  });

  pageTest("any fixture is drawn, in the words of the other formats", async (page) => {
    const paths = readdirSync(at("fixtures"), { recursive: true, encoding: "utf8" });
    for (const path of paths.filter((path) => path.endsWith(".log"))) {
      await paste(page, fixture(path));
      await answered(page);
      // A folded section is drawn only when it opens.
      await page.$$eval("#findings details", (all) => all.map((one) => one.setAttribute("open", "")));
      assert.notEqual(await page.locator("#verdict h2").textContent(), "", path);
      assert.doesNotMatch(
        await page.locator("#result").innerText(),
        /whyoom (run|--|\S+ --)|--(fact|source|good)\b/,
        path,
      );
    }
    await paste(page, CRASH);
    await answered(page);
    assert.match(await page.locator("#findings").innerText(), /Asked for 260 MiB \(118 MiB short\), which fits 1 × 64/);
  });

  pageTest("more than a box can hold keeps it as a file", async (page) => {
    await paste(page, chatter(600_000) + CRASH);
    assert.equal(await page.locator("#log").inputValue(), "");
    assert.equal(await marked(page), ERROR_LINE);
  });
});

describe("dropping", () => {
  const notebook = JSON.stringify({
    cells: [
      { cell_type: "markdown", source: ["# Train"] },
      { cell_type: "code", source: ["train()"], outputs: [{ output_type: "error", traceback: CRASH.split("\n") }] },
    ],
    nbformat: 4,
  });
  const files = {
    "job.log": CRASH,
    "job.log.gz": gzipSync(CRASH),
    "powershell.txt": Buffer.from(`\ufeff${CRASH.replaceAll("\n", "\r\n")}`, "utf16le"),
    "returns.log": CRASH.replaceAll("\n", "\r"),
    "returns, then a newline.log": `${CRASH.replaceAll("\n", "\r")}\n`,
    "unmarked.txt": Buffer.from(CRASH, "utf16le"),
    "latin.log": Buffer.concat([Buffer.from("café\n", "latin1"), Buffer.from(CRASH)]),
    "train.ipynb": notebook,
    "large.log": chatter(12 << 20) + CRASH + chatter(12 << 20),
  };
  pageTest("each form of file finds the failure and shows its line", async (page) => {
    for (const [name, content] of Object.entries(files)) {
      await drop(page, temporary(name, content));
      await answered(page);
      assert.equal(await marked(page), ERROR_LINE, name);
      assert.equal(await page.locator("#file-list .hint").textContent(), showSize(Buffer.byteLength(content)));
      await page.getByRole("button", { name: `Remove ${name}` }).click();
      await page.locator("#welcome").waitFor();
    }
  });

  pageTest("a snapshot has its holders and its trace drawn, alone or beside the log", async (page) => {
    await drop(page, at("fixtures/snapshots/kept_graphs.pickle"));
    await assertCause(page, "retained-graph");
    const largest = page.locator(".holders li").first();
    assert.match(await largest.innerText(), /teacher\.py:14 graphs of earlier steps, in 16 tensors\s+1\.88 GiB/);
    assert.equal(await page.locator(".plot.failed .moment").count(), 1);
    assert.equal(await page.locator(".chip").count(), 0, "a snapshot has no lines to cite");

    await paste(page, fixture("snapshots/kept_graphs.txt"));
    await assertCause(page, "retained-graph");
    assert.equal(await page.getByText("teacher.py:14", { exact: true }).count(), 1);
    await page.getByRole("heading", { name: "Who holds the tensors" }).waitFor();
  });

  pageTest("a chosen checkpoint is refused", async (page) => {
    await page.locator("#files").setInputFiles(temporary("model.pkl", Buffer.from("\x80\x02ctorch\nSize\n", "latin1")));
    await page.getByText("never unpickles").waitFor();
  });

  pageTest("a log with its script reads the script as code", async (page) => {
    await drop(page, at("fixtures/captured/land_cover.log"), at("fixtures/captured/land_cover.py"));
    await assertCause(page, "eval-without-no-grad");
    assert.match(await marked(page, page.getByRole("button", { name: /^land_cover\.py, line/ }).first()), /total \+=/);
  });

  pageTest("or choosing two files of one name keeps them apart", async (page) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), page.getByText("Choose files").click()]);
    await chooser.setFiles([temporary("stderr.log", "all is well\n"), temporary("stderr.log", CRASH)]);
    await answered(page);
    assert.match(await page.locator("#verdict .chip").innerText(), /^stderr \(2\)\.log, line/);
    assert.equal(await marked(page), ERROR_LINE);
  });

  pageTest("bad files names each, and keeps the paste and its answer", async (page) => {
    await paste(page, CRASH);
    await drop(page, at("docs/web.png"), temporary("empty.log", ""), temporaryFolder("pictures", { "a.png": "" }));
    await assertCause(page, "input-too-large");
    const problems = await page.getByRole("alert").innerText();
    assert.match(problems, /web\.png is not a text log.*empty\.log is empty.*pictures holds no run/s);
    assert.equal(await page.locator("#log").inputValue(), CRASH);
  });
});
