/** No message sends a visitor to the command line. */

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { at } from "../scripts/paths.ts";
import { commandForVisitor, forVisitor } from "../src/visitor.ts";

const COMMAND_LINE = /`whyoom |[ `]--(fact|source|good|fix|diff|verbose|rules)\b/;
/** Their texts never reach the page. */
const UNSEEN = /^(cli|render|fact\/catalogue)\/|tests/;

test("each of the library's messages that names a command or a flag is reworded", () => {
  const paths = readdirSync(at("src"), { recursive: true, encoding: "utf8" });
  const messages = paths
    .filter((path) => path.endsWith(".rs") && !UNSEEN.test(path))
    .flatMap((path) => readFileSync(at("src", path), "utf8").split("\n"))
    .filter((line) => !line.trim().startsWith("//") && COMMAND_LINE.test(line));
  assert.ok(messages.length > 0);
  assert.deepEqual(
    messages.map(forVisitor).filter((message) => COMMAND_LINE.test(message)),
    [],
  );
});

test("a command that needs whyoom is done without it, or left to the page", () => {
  assert.equal(commandForVisitor("python a.py 2>&1 | whyoom --tee"), "python a.py 2>&1 | tee crash.log");
  assert.equal(commandForVisitor("whyoom a.log --source a.py"), undefined);
  assert.equal(commandForVisitor("nvidia-smi"), "nvidia-smi");
});
