/** The page can be read and used, on any screen. */

import assert from "node:assert/strict";
import axe from "axe-core";
import type { Page } from "playwright-core";
import { answered, drop, paste } from "../../scripts/browser.ts";
import { examples } from "../../scripts/examples.ts";
import { temporary } from "../../scripts/logs.ts";
import { at } from "../../scripts/paths.ts";
import { BIRDS_CRASH, CRASH, marked, OTHER_CRASH, pageTest } from "./harness.ts";

pageTest("the keyboard alone reaches an example and its cited line", async (page) => {
  const tabTo = async (selector: string) => {
    for (let presses = 0; presses < 10 && (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await tabTo(".example");
  await answered(page);
  await tabTo(".chip");
  assert.match(await page.locator(".excerpt mark").innerText(), /out of memory/);
});

const PHONE = { width: 390, height: 750 };

async function assertAccessible(page: Page, state: string): Promise<void> {
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
  const faults = violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`));
  assert.deepEqual(faults, [], state);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${state} scrolls sideways`);
  if ((page.viewportSize()?.width ?? 0) > PHONE.width) return;
  const small = await page
    .locator(":is(button, select, summary, .worked, .notice label):visible")
    .evaluateAll((all) =>
      all
        .filter((one) => Math.min(one.getBoundingClientRect().width, one.getBoundingClientRect().height) < 43.9)
        .map((one) => one.textContent),
    );
  assert.deepEqual(small, [], `${state} has buttons that are too small for a finger`);
}

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
] as const) {
  pageTest(
    `every state passes axe and fits, ${colorScheme} at ${width} px`,
    async (page) => {
      await page.evaluate(axe.source);
      await assertAccessible(page, "empty");
      for (const { title } of examples()) {
        await page.getByRole("button", { name: title }).click();
        await answered(page);
        await marked(page);
        await assertAccessible(page, title);
        await page.getByRole("button", { name: "Clear" }).click();
      }
      await drop(page, temporary("one.log", OTHER_CRASH), temporary("two.log", CRASH));
      await page.getByRole("radio").first().waitFor();
      await assertAccessible(page, "different jobs");
      await page.getByRole("button", { name: "Clear" }).click();
      await paste(page, "all is well");
      await drop(page, at("docs/web.png"));
      await answered(page);
      await assertAccessible(page, "no failure, and a bad file");
      await page.getByRole("button", { name: "Browse the rules" }).click();
      await page.locator("#rule-list summary").first().click();
      await assertAccessible(page, "rules");
    },
    { colorScheme, viewport: { width, height: 800 } },
  );
}

/** Whether nothing clips or covers either end of it. */
function isInSight(element: Element): boolean {
  const boxes = [...element.getClientRects()];
  return (
    boxes.length > 0 &&
    boxes.every(({ left, right, top, bottom }) =>
      [left + 2, right - 2].every((x) => element.contains(document.elementFromPoint(x, (top + bottom) / 2))),
    )
  );
}

for (const viewport of [PHONE, { width: 1280, height: 720 }, { width: 1920, height: 1080 }]) {
  pageTest(
    `the fix is on the first screen, and the change in a long line is in sight, at ${viewport.width} px`,
    async (page) => {
      await page.getByRole("button", { name: "dies in validation" }).click();
      await answered(page);
      assert.ok(await page.getByRole("button", { name: "Download the patch" }).first().evaluate(isInSight));

      const options = Array.from({ length: 40 }, (_, index) => `--option_${index} ${index}`).join(" ");
      await paste(page, BIRDS_CRASH);
      await drop(page, temporary("run.sh", `python train.py ${options} --batch_size 96 ${options}\n`));
      const old = page.locator(".first-fix del mark").first();
      assert.equal(await old.innerText(), "96");
      for (const mark of [old, page.locator(".first-fix ins mark").first()]) assert.ok(await mark.evaluate(isInSight));
      const cited = page.locator(".snippet mark").first();
      await cited.evaluate((mark) => scrollBy(0, mark.getBoundingClientRect().top - 100));
      assert.ok(await cited.evaluate(isInSight));
    },
    { viewport },
  );
}
