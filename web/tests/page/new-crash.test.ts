/** A new crash is never mixed with an example, an earlier crash, or the answers about one. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe } from "node:test";
import type { Page } from "playwright-core";
import { answered, drop, paste, pasteAtCaret } from "../../scripts/browser.ts";
import { chatter, temporary } from "../../scripts/logs.ts";
import { assertCause, BIRDS_CRASH, CRASH, LONE_ERROR, marked, notices, OTHER_CRASH, pageTest } from "./harness.ts";

const headline = (page: Page) => page.locator("#verdict h2").innerText();
async function reported(page: Page): Promise<number[]> {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download JSON").click()]);
  return JSON.parse(readFileSync(await download.path(), "utf8")).incidents.map(({ count }: { count: number }) => count);
}

describe("an example", () => {
  const ways: Record<string, (page: Page) => Promise<void>> = {
    "pasted over it": (page) => paste(page, CRASH),
    "pasted into it": async (page) => {
      await page.locator("#log").click();
      await pasteAtCaret(page, CRASH);
    },
    "put in by a phone's keyboard": async (page) => {
      await page.locator("#log").click();
      await page.keyboard.insertText(CRASH);
    },
    "dropped after the example was edited": async (page) => {
      await page.locator("#log").press("x");
      await drop(page, temporary("job.log", CRASH));
    },
  };
  pageTest("is labelled, and gives way to a log however that arrives", async (page) => {
    for (const [way, give] of Object.entries(ways)) {
      await page.getByRole("button", { name: "dies in validation" }).click();
      await answered(page);
      assert.match(await notices(page), /Example: “It trains/);
      assert.ok(await page.locator("#example-tag").isVisible());
      await give(page);
      await assertCause(page, "input-too-large");
      assert.ok(["", CRASH].includes(await page.locator("#log").inputValue()), way);
      assert.deepEqual([await page.locator("#code").inputValue(), await notices(page)], ["", ""], way);
      await page.getByRole("button", { name: "Clear" }).click();
    }
  });

  pageTest("gives way to the user's code too", async (page) => {
    await page.getByRole("button", { name: "dies on the first step" }).click();
    await paste(page, "import torch\n", "#code");
    assert.equal(await page.locator("#log").inputValue(), "");
  });
});

describe("an answer", () => {
  pageTest("an answer changes the report, and a bad one is refused beside its field", async (page) => {
    await paste(page, LONE_ERROR);
    await page.locator(".verdict.undecided").waitFor();
    const before = await page.locator("#findings").innerText();
    const batch = page.locator('[name="batch"]');
    await batch.fill("plenty");
    await answered(page);
    assert.match(await page.locator(".field", { has: batch }).locator(".refusal").innerText(), /plenty/);
    await batch.fill("1");
    await answered(page);
    assert.notEqual(await page.locator("#findings").innerText(), before);
    assert.equal(await page.locator('[name="batch"]:focus').getAttribute("aria-invalid"), "false");

    await paste(page, `${LONE_ERROR}\n`);
    assert.equal(await batch.inputValue(), "", "another log does not inherit the answer");
  });

  pageTest("is dropped when another crash takes the headline, or a file goes", async (page) => {
    const phase = page.locator('[name="phase"]');
    await drop(page, temporary("first.log", LONE_ERROR));
    await phase.selectOption("evaluation");
    await answered(page);
    await drop(page, temporary("second.log", CRASH));
    await page.getByText("they were cleared").waitFor();
    await page.getByRole("button", { name: "Remove first.log" }).click();
    await assertCause(page, "input-too-large");
    assert.doesNotMatch(await page.locator(".particulars").innerText(), /evaluation/);
  });

  pageTest("that the input contradicts is pointed out, and can be withdrawn", async (page) => {
    await paste(page, LONE_ERROR);
    await page.locator('[name="phase"]').selectOption("evaluation");
    await answered(page);
    assert.equal(await notices(page), "");
    await page.locator("#log").press("ControlOrMeta+Home");
    await pasteAtCaret(page, BIRDS_CRASH.replace(/RuntimeError.*\n/, ""));
    assert.match(await notices(page), /your answer, “evaluation”, but the input gives phase as “backward”/);
    assert.match(await marked(page, page.locator("#notices .chip")), /train\.py/);
    await page.getByRole("button", { name: "Go by the input" }).click();
    await answered(page);
    assert.equal(await notices(page), "");
    assert.match(await page.locator(".particulars").innerText(), /backward/);
  });
});

describe("a second paste", () => {
  const long = chatter(600_000) + CRASH;

  pageTest("that is too long for the box still replaces what was selected, and counts once", async (page) => {
    await paste(page, OTHER_CRASH);
    await paste(page, long);
    await assertCause(page, "input-too-large");
    assert.deepEqual([await page.locator("#log").inputValue(), await notices(page)], ["", ""]);
    await paste(page, long);
    assert.match(await notices(page), /counts once/);
    assert.deepEqual(await reported(page), [1]);
  });

  pageTest("of the same crash counts once, in the box or as a file", async (page) => {
    await paste(page, CRASH);
    await pasteAtCaret(page, CRASH);
    assert.equal(await page.locator("#log").inputValue(), CRASH);
    await drop(page, temporary("job.log", CRASH));
    await page.getByText("job.log is the same as the text in the box").waitFor();
    assert.deepEqual(await reported(page), [1]);
  });

  pageTest("of another crash gets the headline, wherever the caret was", async (page) => {
    await paste(page, OTHER_CRASH);
    await page.locator("#log").press("ControlOrMeta+Home");
    await pasteAtCaret(page, CRASH);
    await assertCause(page, "input-too-large");
    assert.match(await notices(page), /different jobs.*earlier\.log.*the text in the box/s);
  });
});

pageTest("different jobs are named at the top, and the report is about the chosen one alone", async (page) => {
  await paste(page, OTHER_CRASH);
  const alone = await headline(page);
  await drop(page, temporary("job.log", CRASH), temporary("notes.txt", "batch_size: 7\n"));
  await assertCause(page, "input-too-large");
  assert.match(await notices(page), /different jobs.*Left out.*notes\.txt/s);
  assert.deepEqual(await reported(page), [1]);
  await page.getByRole("radio", { name: "the text in the box" }).check();
  await answered(page);
  assert.equal(await headline(page), alone);
});

pageTest("the files of one job are read together", async (page) => {
  await drop(page, temporary("job.err", BIRDS_CRASH), temporary("job.out", "batch_size: 96\n"));
  await page.getByText("96 samples at once").waitFor();
  assert.equal(await notices(page), "");
});

pageTest("a crash in the code box can be moved to the log, and code that speaks of one stays", async (page) => {
  await paste(
    page,
    'try:\n    step()\nexcept RuntimeError as e:\n    if "out of memory" in str(e):\n        pass\n',
    "#code",
  );
  assert.equal(await notices(page), "");
  await paste(page, CRASH, "#code");
  await page.getByRole("button", { name: "Move it to the log" }).click();
  await assertCause(page, "input-too-large");
  assert.equal(await page.locator("#code").inputValue(), "");
});
