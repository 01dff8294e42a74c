/** What the tests of the built page share. Each test file gets a Chromium of its own. */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { Rules } from "../../pkg/node.js";
import { answered, serve } from "../../scripts/browser.ts";
import { examples } from "../../scripts/examples.ts";
import { fixture } from "../../scripts/logs.ts";
import { at } from "../../scripts/paths.ts";
import { sentence } from "../../src/format.ts";

export const site = await serve();
after(() => site.close());

export const CRASH = fixture("composed/single_sample_painter.log").replaceAll("\r", "\n");
export const OTHER_CRASH = fixture("captured/land_cover.log").replaceAll("\r", "\n");
export const BIRDS_CRASH = `Traceback (most recent call last):
  File "/srv/birds/train.py", line 2, in <module>
    loss.backward()
RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.77 GiB total capacity; 14.60 GiB already allocated; 10.00 MiB free; 14.72 GiB reserved in total by PyTorch)
`;
export const ERROR_LINE = CRASH.match(/^.*CUDA out of memory.*$/m)?.[0] ?? "";
export const LONE_ERROR = examples().at(-1)?.log ?? "";
export const SINGLE_FILE = pathToFileURL(at("web/dist/whyoom.html")).href;
export const rules = new Rules().list();

/** A test with a page of its own. It fails if the page logs an error or makes a request once it has loaded. */
export function pageTest(
  name: string,
  body: (page: Page) => Promise<void>,
  options?: BrowserContextOptions,
  url?: string,
) {
  test(name, async () => {
    const page = await site.open(options, url);
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.context().on("request", (request) => request.url().startsWith("blob:") || faults.push(request.url()));
    try {
      await body(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

export async function assertCause(page: Page, id: string): Promise<void> {
  await answered(page);
  const title = rules.find((rule) => rule.id === id)?.title ?? id;
  assert.equal(await page.locator("#verdict h2").textContent(), sentence(title).replaceAll("`", ""));
}

/** Opens a citation and gives the line that it marks. */
export async function marked(page: Page, chip: Locator = page.locator("#verdict .chip")): Promise<string> {
  await chip.click();
  return (await page.locator(".excerpt mark").textContent()) ?? "";
}

/** The text of the line that a box marks, if it is within view. */
export function markedInBox(page: Page, box: string): Promise<string | undefined> {
  return page.locator(`${box}.marked`).evaluate((element: HTMLTextAreaElement) => {
    const style = getComputedStyle(element);
    const top = Number.parseFloat(style.backgroundPositionY);
    const index = (top - Number.parseFloat(style.paddingTop)) / Number.parseFloat(style.lineHeight);
    const inView = top >= element.scrollTop && top < element.scrollTop + element.clientHeight;
    return inView ? element.value.split("\n")[index] : undefined;
  });
}

export const notices = (page: Page) => page.locator("#notices").innerText();
