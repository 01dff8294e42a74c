import assert from "node:assert/strict";
import { test } from "node:test";
import { sentence } from "../src/format.ts";

test("a phrase is capitalised, but a name from code is not", () => {
  assert.equal(sentence("one sample is too large"), "One sample is too large");
  for (const phrase of [
    "nn.DataParallel is used",
    "batch_size is 4",
    "nvidia-smi lists it",
    "backward() is not called",
  ]) {
    assert.equal(sentence(phrase), phrase);
  }
});
