/** Input stays text, nothing is sent, and a fault loses nothing. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { drop, paste } from "../../scripts/browser.ts";
import { fixture, temporary } from "../../scripts/logs.ts";
import { assertCause, CRASH, ERROR_LINE, marked, pageTest, SINGLE_FILE, site } from "./harness.ts";

pageTest("markup in a log, a file name or a source line shows as typed", async (page) => {
  const markup = "<script>alert(1)</script><img src=x onerror=alert(2)>";
  const name = "<img src=x onerror=alert(3)>.log";
  const elements = () => page.locator("script, img").count();
  const before = await elements();
  await drop(page, temporary(name, fixture("captured/land_cover.log").replace(/(OutOfMemoryError.*)/, `$1 ${markup}`)));
  await paste(page, fixture("captured/land_cover.py").replaceAll(/(total \+= .*)/g, `$1  # ${markup}`), "#code");
  assert.equal(await page.locator(".file-name").textContent(), name);
  assert.ok((await marked(page)).includes(markup));
  assert.ok((await page.locator(".snippet").first().innerText()).includes(markup));
  assert.equal(await elements(), before);
});

for (const [form, url] of Object.entries({ site: site.url, "single file": SINGLE_FILE })) {
  test(`the ${form}'s policy stops requests from the page and its worker`, async () => {
    const page = await site.open({}, url);
    const [worker] = page.workers();
    assert.ok(worker);
    const attempt = (address: string) =>
      fetch(address, { mode: "no-cors" }).then(
        () => "sent",
        () => "stopped",
      );
    assert.equal(await page.evaluate(attempt, site.url), "stopped");
    assert.equal(await worker.evaluate(attempt, site.url), "stopped");
    await page.close();
  });
}

pageTest(
  "the single file works from file:// with no network",
  async (page) => {
    await drop(page, temporary("job.log.gz", gzipSync(CRASH)));
    await assertCause(page, "input-too-large");
    assert.equal(await marked(page), ERROR_LINE);
  },
  { offline: true },
  SINGLE_FILE,
);

test("a page whose module did not load says so, and keeps the paste", async () => {
  const page = await site.open();
  await page.route(/engine-/, (route) => route.abort());
  await page.reload();
  await paste(page, CRASH);
  assert.match(await page.getByRole("alert").innerText(), /did not load/);
  assert.equal(await page.locator("#log").inputValue(), CRASH);
  await page.close();
});

pageTest("after the worker fails, the next change starts another", async (page) => {
  await page.workers()[0]?.evaluate("Blob.prototype.slice = () => { throw new WebAssembly.RuntimeError('a trap') }; 0");
  await paste(page, CRASH);
  assert.match(await page.getByRole("alert").innerText(), /a trap/);
  await page.keyboard.press("Enter");
  await assertCause(page, "input-too-large");
});

test("a slow warm-up leaves the examples in place", async () => {
  const page = await site.browser.newPage();
  await page.addInitScript(`Worker = class extends Worker {
    postMessage(call) {
      if (call.method === "diagnose") this.onmessage({ data: { progress: { text: "Reading example", done: 0 } } });
      super.postMessage(call);
    }
  }`);
  await page.goto(site.url);
  await page.locator("html.ready").waitFor();
  assert.ok(await page.locator("#examples").isVisible());
  await page.close();
});
