/** What the report shows, and what can be done with it. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { analyze } from "../../pkg/node.js";
import { drop, paste } from "../../scripts/browser.ts";
import { fixture, temporary, temporaryFolder } from "../../scripts/logs.ts";
import { BIRDS_CRASH, CRASH, LONE_ERROR, marked, pageTest, rules } from "./harness.ts";

const clipboard = (page: Page) => page.evaluate(() => navigator.clipboard.readText());

pageTest("memory over time and each GPU are drawn, and a request for code leads to its box", async (page) => {
  const growing = fixture("composed/growing_memory_column.log");
  await paste(page, growing);
  const points = await page.locator(".plot polyline").getAttribute("points");
  assert.equal(points?.split(" ").length, analyze(growing).incidents[0]?.trend?.points.length);
  await page.getByRole("button", { name: "Add the code" }).click();
  await page.locator("#code:focus").waitFor();
  await paste(page, fixture("composed/lopsided_smi.log"));
  assert.match(await page.locator(".gpus").innerText(), /GPU 0.*GiB of .*GPU 1.*GPU 2/s);
});

pageTest("a fix, the Markdown and the JSON can be taken away", async (page) => {
  await paste(page, CRASH.replaceAll(/File "[^"]*painter/g, 'File "/home/someone/painter'));
  const fix = page.locator(".first-fix .copyable, .fixes .copyable").first();
  await fix.getByRole("button").click();
  await fix.getByText("Copied").waitFor();
  assert.equal(await clipboard(page), await fix.locator("pre").textContent());

  await page.getByRole("button", { name: "Copy as Markdown" }).click();
  await page.locator("#share").getByText("Copied").waitFor();
  assert.match(await clipboard(page), /painter\.py/);
  assert.doesNotMatch(await clipboard(page), /someone/);

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download JSON").click()]);
  const report = JSON.parse(readFileSync(await download.path(), "utf8"));
  assert.equal(report.incidents[0].location.file, "/home/someone/painter.py");
});

pageTest("the rules can be searched, and a cause opens its own", async (page) => {
  await page.getByRole("button", { name: "Browse the rules" }).click();
  await page
    .locator("#rule-list details")
    .nth(rules.length - 1)
    .waitFor();
  await page.getByRole("searchbox").fill("no such words anywhere xyzzy");
  await page.getByText("No rule mentions that.").waitFor();
  await page.getByRole("button", { name: "Close" }).click();
  await paste(page, CRASH);
  await page.getByRole("button", { name: "About input-too-large" }).click();
  await page.locator("#rule-list [open]", { hasText: "input-too-large" }).locator(".unfolded p").first().waitFor();
});

pageTest("the rules are found by the words that people use", async (page) => {
  await page.getByRole("button", { name: "Browse the rules" }).click();
  await page.locator("#rule-list details").first().waitFor();
  for (const [words, id] of Object.entries({
    leak: "retained-graph",
    "Memory leaks": "accumulating-tensors",
    ddp: "ranks-on-one-gpu",
    inference: "eval-without-no-grad",
    colab: "stale-notebook-state",
  })) {
    await page.getByRole("searchbox").fill(words);
    const found = await page.locator("#rule-list summary > .hint:visible").allInnerTexts();
    assert.ok(found.slice(0, 6).includes(id), `${words} finds ${found}`);
  }
});

pageTest("a reading in decimal gigabytes stays below the card, and its own state of the bar is shown", async (page) => {
  const state = (step: number) =>
    `${step}/90 [00:${10 + step}<01:00, 1.00it/s, allocated=${(step * 0.8 + 7.93).toFixed(2)}GB]`;
  const bar = Array.from({ length: 20 }, (_, index) => `\rEpoch 1:  10%|█   | ${state(index + 1)}`).join("");
  const error = "23.68 GiB total capacity; 22.29 GiB already allocated; 10.00 MiB free; 22.50 GiB reserved";
  await drop(page, temporary("bar.log", `start\n${bar}\n${BIRDS_CRASH.replace(/15\.77.*reserved/, error)}`));
  const chart = page.locator(".card", { hasText: "Memory over time" });
  assert.match(await chart.innerText(), /23\.68 GiB, the whole device.*22\.29 GiB/s);
  assert.match(await marked(page, chart.locator(".chip")), /23\.93GB/);
  assert.match(await page.locator(".excerpt").innerText(), /was redrawn.*8\.73GB/s);
});

pageTest("a message sets its names as code, without backticks", async (page) => {
  await paste(page, LONE_ERROR);
  await page.locator('[name="batch"]').fill("plenty");
  await drop(page, temporary("logs.zip", "PK\x03\x04"), temporary("log.zst", Buffer.from("28b52ffd00", "hex")));
  await page.getByRole("alert").locator("code", { hasText: "zstd -d" }).waitFor();
  await page.locator(".refusal code", { hasText: "plenty" }).waitFor();
  assert.doesNotMatch(await page.locator("#result").innerText(), /`|whyoom triage/);
});

pageTest("the Markdown asks its questions without flags", async (page) => {
  await paste(page, LONE_ERROR);
  await page.getByRole("button", { name: "Copy as Markdown" }).click();
  await page.locator("#share").getByText("Copied").waitFor();
  assert.match(await clipboard(page), /supply what you know\*\*\n\n- .*\?/);
  assert.doesNotMatch(await clipboard(page), /--fact|whyoom --tee/);
});

pageTest("a launch script of any kind does not take the place of a project's log", async (page) => {
  const project = temporaryFolder("birds", { "train.py": "import torch\nloss.backward()\n", "crash.log": BIRDS_CRASH });
  await drop(page, project, temporary("job.pbs", "#!/bin/bash\npython train.py\n"));
  await page.locator("#verdict").getByText("CUDA out of memory").waitFor();
});
