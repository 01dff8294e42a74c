/** The main path, in Firefox. Playwright needs a build of its own, so Puppeteer drives it, by WebDriver BiDi. */

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { type ElementHandle, launch, type Page } from "puppeteer-core";
import { findBrowser, host } from "../../scripts/browser.ts";
import { fixture, temporary, temporaryFolder } from "../../scripts/logs.ts";
import { at } from "../../scripts/paths.ts";

const downloads = temporaryFolder("downloads", {});
const browser = await launch({
  browser: "firefox",
  executablePath: findBrowser("FIREFOX", ["firefox", "firefox-esr"]),
  defaultViewport: { width: 1280, height: 800 },
  extraPrefsFirefox: { "browser.download.folderList": 2, "browser.download.dir": downloads },
  timeout: 120_000,
});
const site = await host();
after(async () => {
  await browser.close();
  site.close();
});

async function open(url: string): Promise<Page> {
  const page = await browser.newPage();
  await page.goto(url);
  await page.waitForSelector("html.ready");
  return page;
}

async function textOf(page: Page, selector: string): Promise<string> {
  await page.waitForSelector(`#result[aria-busy="false"] ${selector}`);
  return page.$eval(selector, (element) => element.textContent);
}

/** Clicks in a box, and pastes there through the real clipboard. */
async function paste(page: Page, box: string, text: string): Promise<void> {
  await page.click(box);
  await page.evaluate((text) => navigator.clipboard.writeText(text), text);
  const modifier = process.platform === "darwin" ? "Meta" : "Control";
  await page.keyboard.down(modifier);
  await page.keyboard.press("v");
  await page.keyboard.up(modifier);
}

test("an example gives way to a pasted log, whose code gives the cause, its line and the patch", async () => {
  const page = await open(site.url);
  const faults: unknown[] = [];
  page.on("pageerror", (error) => faults.push(error));
  await page.click(".example");
  assert.match(await textOf(page, ".notice"), /^Example/);
  const log = fixture("captured/land_cover.log").replaceAll("\r", "\n");
  await paste(page, "#log", log);
  assert.equal(await page.$eval("textarea#log", (box) => box.value), log);
  await page.click("#code-box summary");
  await paste(page, "#code", fixture("captured/land_cover.py"));
  assert.match(await textOf(page, ".first-fix ins"), /no_grad/);
  assert.equal(await textOf(page, "#verdict h2"), "Evaluation records an autograd graph");
  await page.click("#verdict .chip");
  assert.match(await textOf(page, ".excerpt mark"), /CUDA out of memory/);

  await page.click(".first-fix .offer button");
  const path = `${downloads}/whyoom.patch`;
  const saved = () => (existsSync(path) ? readFileSync(path, "utf8") : "");
  for (let waits = 0; waits < 300 && saved() === ""; waits++) await setTimeout(100);
  assert.match(saved(), /^\+\+\+ b\/land_cover\.py$.*^\+.*no_grad/ms);
  assert.deepEqual(faults, []);
});

test("the single file reads a chosen archive", async () => {
  const page = await open(pathToFileURL(at("web/dist/whyoom.html")).href);
  const picker = (await page.$("#files")) as ElementHandle<HTMLInputElement>;
  await picker.uploadFile(temporary("job.log.gz", gzipSync(fixture("composed/single_sample_painter.log"))));
  assert.equal(await textOf(page, "#verdict h2"), "One sample is too large for this card");
});
