/** The built page, in Chromium. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { after, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import axe from "axe-core";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { analyze, Rules, showSize } from "../pkg/node.js";
import { answered, drop, paste, serve } from "../scripts/browser.ts";
import { examples } from "../scripts/examples.ts";
import { chatter, fixture, temporary, temporaryFolder } from "../scripts/logs.ts";
import { at } from "../scripts/paths.ts";
import { sentence } from "../src/format.ts";

const site = await serve();
after(() => site.close());

const CRASH = fixture("composed/single_sample_painter.log").replaceAll("\r", "\n");
const ERROR_LINE = CRASH.match(/^.*CUDA out of memory.*$/m)?.[0] ?? "";
const LONE_ERROR = examples().at(-1)?.log ?? "";
const SINGLE_FILE = pathToFileURL(at("web/dist/whyoom.html")).href;
const rules = new Rules().list();

/** A test with a page of its own. It fails if the page logs an error or makes a request once it has loaded. */
function pageTest(name: string, body: (page: Page) => Promise<void>, options?: BrowserContextOptions, url?: string) {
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

async function assertCause(page: Page, id: string): Promise<void> {
  await answered(page);
  const title = rules.find((rule) => rule.id === id)?.title ?? id;
  assert.equal(await page.locator("#verdict h2").textContent(), sentence(title).replaceAll("`", ""));
}

/** Opens a citation and gives the line that it marks. */
async function marked(page: Page, chip: Locator = page.locator("#verdict .chip")): Promise<string> {
  await chip.click();
  return (await page.locator(".excerpt mark").textContent()) ?? "";
}

/** The text of the line that a box marks, if it is within view. */
function markedInBox(page: Page, box: string): Promise<string | undefined> {
  return page.locator(`${box}.marked`).evaluate((element: HTMLTextAreaElement) => {
    const style = getComputedStyle(element);
    const top = Number.parseFloat(style.backgroundPositionY);
    const index = (top - Number.parseFloat(style.paddingTop)) / Number.parseFloat(style.lineHeight);
    const inView = top >= element.scrollTop && top < element.scrollTop + element.clientHeight;
    return inView ? element.value.split("\n")[index] : undefined;
  });
}

const clipboard = (page: Page) => page.evaluate(() => navigator.clipboard.readText());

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

  pageTest("a configuration gets an estimate, and a named card gets an answer", async (page) => {
    await paste(page, "model_name_or_path: Qwen/Qwen2.5-1.5B\nmax_length: 1024\nper_device_train_batch_size: 16\n");
    await page.getByText("Estimate for one GPU").waitFor();
    await page.locator("#fact-capacity").fill("RTX 4090");
    await page.getByText("does not fit a card of 24 GiB").waitFor();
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

describe("a project", () => {
  const crash = `Traceback (most recent call last):
  File "/srv/birds/train.py", line 2, in <module>
    loss.backward()
RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.77 GiB total capacity; 14.60 GiB already allocated; 10.00 MiB free; 14.72 GiB reserved in total by PyTorch)
`;
  const project = {
    "train.py": "import torch\nloss.backward()\n",
    "run.sh": "python train.py --config configs/big.yaml\n",
    "configs/base.yaml": "seed: 1\nbatch_size: 96\n",
    "configs/big.yaml": "_base_: base.yaml\n",
    "configs/unused.yaml": "batch_size: 1\n",
    "venv/site-packages/x/run.sh": "python train.py --batch_size 2\n",
  };
  const run = (batch: number, log: string) => ({
    "files/output.log": log,
    "files/wandb-metadata.json": `{"program": "train.py", "args": ["--batch_size", "${batch}"]}`,
  });
  const findings = (page: Page) => page.locator("#findings").innerText();

  pageTest("dropped as a folder gives the setting that the run used, and shows its line", async (page) => {
    await paste(page, crash);
    await drop(page, temporaryFolder("birds", { ...project, "old.log": "batch_size: 3\n" }));
    await assertCause(page, "batch-too-large");
    const chip = page.getByRole("button", { name: "birds/configs/base.yaml, line 2" }).first();
    assert.equal(await marked(page, chip), "batch_size: 96");
  });

  pageTest("shows the fix as a diff, and gives a patch that git applies", async (page) => {
    const folder = temporaryFolder("birds", { ...project, "configs/base.yaml": "seed: 1\r\nbatch_size: 96 # max\r\n" });
    await paste(page, crash);
    await drop(page, folder);
    assert.equal(await page.locator(".diff del").first().textContent(), "- batch_size: 96");
    const added = (await page.locator(".diff ins").first().textContent()) ?? "";
    const offer = page.getByRole("button", { name: "Download the patch" }).first();
    const [download] = await Promise.all([page.waitForEvent("download"), offer.click()]);
    execFileSync("git", ["apply", await download.path()], { cwd: folder });
    assert.equal(readFileSync(`${folder}/configs/base.yaml`, "utf8"), `seed: 1\r\n${added.slice(2)} # max\r\n`);
  });

  pageTest(
    "chosen as a folder works from the disk too, with the log that it holds",
    async (page) => {
      await page.locator("#folder").setInputFiles(temporaryFolder("birds", { ...project, "crash.log": crash }));
      await page.locator("#file-list li").waitFor();
      await assertCause(page, "batch-too-large");
      assert.match(await findings(page), /96 samples at once/);
    },
    undefined,
    SINGLE_FILE,
  );

  pageTest("takes its configuration as a file or in the code box, and its script too", async (page) => {
    await paste(page, crash);
    for (const [text, batch] of [
      ["data:\n  batch_size: 40\n", 40],
      ["#!/bin/bash\nB=56\npython train.py --batch_size $B\n", 56],
    ] as const) {
      await paste(page, text, "#code");
      await page.getByText(`${batch} samples at once`).waitFor();
    }
    await paste(page, "import torch", "#code");
    await drop(page, temporary("sft.toml", "[train]\nbatch_size = 72\n"));
    await page.getByText("72 samples at once").waitFor();
  });

  pageTest("is compared with a run that worked, ticked or pasted", async (page) => {
    await drop(page, temporaryFolder("run-2", run(48, crash)), temporaryFolder("run-1", run(12, "step 9 loss 0.1\n")));
    await page.getByRole("checkbox", { name: "Worked: run-1" }).check();
    await page.getByText("Batch 12 → 48 (× 4)").waitFor();
    await page.getByRole("button", { name: "Remove run-1" }).click();
    await page.getByText("A run that worked").click();
    await page.locator("#good").fill("python train.py --batch_size 16");
    await page.getByText("Batch 16 → 48 (× 3)").waitFor();
    await page.getByRole("button", { name: "Remove run-2" }).click();
    await page.getByText("Add the run that failed").waitFor();
  });
});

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

pageTest("the user's own log, pasted or dropped, takes the place of a whole example", async (page) => {
  const example = page.getByRole("button", { name: "dies in validation" });
  await example.click();
  await paste(page, CRASH);
  assert.equal(await page.locator("#code").inputValue(), "");
  await page.getByRole("button", { name: "Clear" }).click();
  await example.click();
  await drop(page, temporary("job.log", CRASH));
  await assertCause(page, "input-too-large");
  assert.equal(await page.locator("#log").inputValue(), "");
});

pageTest("memory over time and each GPU are drawn, and a request for code leads to its box", async (page) => {
  const growing = fixture("composed/growing_memory_column.log");
  await paste(page, growing);
  const points = await page.locator(".plot polyline").getAttribute("points");
  assert.equal(points?.split(" ").length, analyze(growing).incidents[0]?.trend?.points.length);
  await page.getByText("whyoom run --probe -- python forecast.py").waitFor();
  // The probe needs PyTorch 2.
  await paste(page, `PyTorch version: 1.13.1\n${growing}`);
  await page.getByRole("button", { name: "Add the code" }).click();
  await page.locator("#code:focus").waitFor();
  await paste(page, fixture("composed/lopsided_smi.log"));
  assert.match(await page.locator(".gpus").innerText(), /GPU 0.*GiB of .*GPU 1.*GPU 2/s);
});

pageTest("a fix, the Markdown and the JSON can be taken away", async (page) => {
  await paste(page, CRASH.replaceAll(/File "[^"]*painter/g, 'File "/home/someone/painter'));
  const fix = page.locator(".fixes .copyable").first();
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

async function assertAccessible(page: Page, state: string): Promise<void> {
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
  const faults = violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`));
  assert.deepEqual(faults, [], state);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${state} scrolls sideways`);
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
