/** Folders, configurations, patches and estimates. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { describe } from "node:test";
import type { Page } from "playwright-core";
import { answered, drop, paste } from "../../scripts/browser.ts";
import { fixture, temporary, temporaryFolder } from "../../scripts/logs.ts";
import { assertCause, BIRDS_CRASH, LONE_ERROR, marked, OTHER_CRASH, pageTest, SINGLE_FILE } from "./harness.ts";

describe("a project", () => {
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
    await paste(page, BIRDS_CRASH);
    await drop(page, temporaryFolder("birds", { ...project, "old.log": "batch_size: 3\n" }));
    await assertCause(page, "batch-too-large");
    const chip = page.getByRole("button", { name: "birds/configs/base.yaml, line 2" }).first();
    assert.equal(await marked(page, chip), "batch_size: 96");
  });

  pageTest("shows the fix as a diff, and gives a patch that git applies", async (page) => {
    const folder = temporaryFolder("birds", { ...project, "configs/base.yaml": "seed: 1\r\nbatch_size: 96 # max\r\n" });
    await paste(page, BIRDS_CRASH);
    await drop(page, folder);
    assert.equal(await page.locator(".diff del").first().textContent(), "- batch_size: 96");
    const added = (await page.locator(".diff ins").first().textContent()) ?? "";
    await applyPatch(page, folder);
    assert.equal(readFileSync(`${folder}/configs/base.yaml`, "utf8"), `seed: 1\r\n${added.slice(2)} # max\r\n`);
  });

  pageTest(
    "chosen as a folder works from the disk too, with the log that it holds",
    async (page) => {
      await page.locator("#folder").setInputFiles(temporaryFolder("birds", { ...project, "crash.log": BIRDS_CRASH }));
      await page.locator("#file-list li").waitFor();
      await assertCause(page, "batch-too-large");
      assert.match(await findings(page), /96 samples at once/);
    },
    undefined,
    SINGLE_FILE,
  );

  pageTest("takes its configuration as a file or in the code box, and its script too", async (page) => {
    await paste(page, BIRDS_CRASH);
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
    await drop(
      page,
      temporaryFolder("run-2", run(48, BIRDS_CRASH)),
      temporaryFolder("run-1", run(12, "step 9 loss 0.1\n")),
    );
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

pageTest("pasted code keeps the traceback's file name, in the report and in the patch", async (page) => {
  const script = fixture("captured/land_cover.py");
  await paste(page, OTHER_CRASH);
  const where = () => page.locator(".particulars dd").nth(1).innerText();
  const printed = await where();
  await paste(page, script, "#code");
  assert.equal(await where(), printed);
  const folder = temporaryFolder("maps", { "land_cover.py": script });
  await applyPatch(page, folder);
  assert.match(readFileSync(`${folder}/land_cover.py`, "utf8"), /no_grad/);
});

pageTest(
  "pasted code that no traceback names shows its change, and no patch for a file that does not exist",
  async (page) => {
    await paste(page, `Validating: 35/40\n${LONE_ERROR}`);
    await paste(page, fixture("captured/land_cover.py"), "#code");
    assert.match(await page.locator(".diff .place").first().innerText(), /^code:\d+$/);
    assert.equal(await page.getByRole("button", { name: "Download the patch" }).count(), 0);
  },
);

describe("without a crash", () => {
  const model = "model_name_or_path: meta-llama/Llama-3.1-8B\n";
  const rest = "per_device_train_batch_size: 2\nbf16: true\ngradient_checkpointing: true\n";
  const answer = async (page: Page, fact: string, value: string) => {
    await page.locator(`[name="${fact}"]`).fill(value);
    await answered(page);
    return page.locator("#verdict").innerText();
  };

  for (const box of ["#log", "#code"] as const) {
    pageTest(`a configuration in ${box} and a card give the estimate and the largest batch`, async (page) => {
      await paste(page, `${model}max_seq_length: 2048\n${rest}`, box);
      assert.match(await answer(page, "capacity", "141GiB"), /It should fit.*largest batch that should fit is \d/s);
      assert.match(await answer(page, "capacity", "RTX 3080"), /It does not fit/);
      assert.match(await page.locator("#findings").innerText(), /Weights\s+\d.*GiB/);
    });
  }

  pageTest("what the estimate lacks is asked for", async (page) => {
    await paste(page, rest, "#code");
    assert.match(await answer(page, "capacity", "141GiB"), /model is not known.*name it below/);
    assert.match(await answer(page, "model", "Llama-3.1-8B"), /length is not known/);
    assert.match(await answer(page, "length", "2048"), /It should fit/);
  });
});

async function applyPatch(page: Page, folder: string): Promise<void> {
  const offer = page.getByRole("button", { name: "Download the patch" }).first();
  const [download] = await Promise.all([page.waitForEvent("download"), offer.click()]);
  execFileSync("git", ["apply", await download.path()], { cwd: folder });
}
