/** The package, from Node, beside the command line. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { parse } from "smol-toml";
import { analyze, Evidence, LogReader, Rules } from "../pkg/node.js";
import { fixture, temporary } from "../scripts/logs.ts";
import { at } from "../scripts/paths.ts";
import { commandForVisitor, forVisitor } from "../src/visitor.ts";

const program = resolve(process.env.WHYOOM ?? at("target/debug/whyoom"));
const rules = new Rules();

function read(name: string, bytes: Uint8Array, chunk = 4093): Evidence {
  const reader = new LogReader(name, rules);
  for (let start = 0; start < bytes.length; start += chunk) reader.feed(bytes.subarray(start, start + chunk));
  return reader.finish();
}

const logs = readdirSync(at("fixtures"), { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".log"));
assert.ok(logs.length > 0, "there are no fixtures");

for (const log of logs) {
  test(`${log} gives the same JSON as on the command line, and Markdown without flags`, () => {
    const [folder, name] = [at("fixtures", dirname(log)), basename(log)];
    const { source, facts = {} } = parse(readFileSync(at("fixtures", log.replace(/log$/, "toml")), "utf8")) as {
      source?: string;
      facts?: Record<string, string>;
    };
    const evidence = read(name, readFileSync(resolve(folder, name)));
    const options = ["--format=json"];
    if (source) {
      evidence.addSource(source, readFileSync(resolve(folder, source)));
      options.push(`--source=${source}`);
    }
    for (const [fact, value] of Object.entries(facts)) {
      evidence.addFact(fact, value);
      options.push(`--fact=${fact}=${value}`);
    }
    const native = spawnSync(program, [...options, name], { cwd: folder, encoding: "utf8" });
    assert.ifError(native.error);
    assert.equal(evidence.diagnose(rules).json(), native.stdout);

    evidence.addFact("advice.probe", "false");
    const posted = evidence.diagnose(rules).markdownForVisitor({ message: forVisitor, command: commandForVisitor });
    assert.doesNotMatch(posted, /(^|`|\| )whyoom |--(fact|source|good)\b/m);
  });
}

test("analyze gives a typed report", () => {
  assert.equal(analyze(fixture("composed/single_sample_painter.log")).incidents[0]?.causes[0]?.id, "input-too-large");
});

test("merging leaves the other evidence usable", () => {
  const log = read("log", Buffer.from(fixture("composed/single_sample_painter.log")));
  const job = new Evidence();
  job.merge(log);
  assert.equal(job.diagnose(rules).json(), log.diagnose(rules).json());
  assert.match(job.namedFiles()[0] ?? "", /painter\.py$/);
});

test("bad input throws an Error that names it, and the module goes on working", () => {
  assert.throws(() => analyze(" \n"), /^Error: log is empty/);
  assert.throws(() => read("web.png", readFileSync(at("docs/web.png"))), /^Error: web\.png is not a text log/);
  assert.throws(() => new Evidence().addFact("batch", "plenty"), /^Error: .*plenty/);
  assert.throws(() => new Rules().add("mine.toml", Buffer.from("id =")), /^Error: .*mine\.toml/);
  assert.equal(analyze(fixture("composed/single_sample_painter.log")).incidents.length, 1);
});

test("every rule file is listed, and an added rule replaces its namesake", () => {
  const files = readdirSync(at("rules")).filter((name) => name.endsWith(".toml"));
  assert.deepEqual(
    rules
      .list()
      .map(({ id }) => `${id}.toml`)
      .sort(),
    files.sort(),
  );
  const mine = new Rules();
  const text = readFileSync(at("rules/host-ram.toml"), "utf8").replace(/^title = .*$/m, 'title = "ours"');
  mine.add("ours.toml", Buffer.from(text));
  assert.equal(mine.list().find(({ id }) => id === "host-ram")?.title, "ours");
});

test("code that is nested without end does not overflow the module's stack", () => {
  const nests = (depth: number) => [
    `x = ${"(".repeat(depth)}1${")".repeat(depth)}`,
    `x = ${"[f(".repeat(depth)}1${")]".repeat(depth)}`,
    `x = ${"-".repeat(depth)}1`,
    `x = 1${" + 1".repeat(depth)}`,
    `x = a${".b()".repeat(depth)}`,
    `x = ${"lambda: ".repeat(depth)}1`,
    `x = ${"1 if a else ".repeat(depth)}1`,
    Array.from({ length: Math.min(depth, 1000) }, (_, level) => `${" ".repeat(level)}for i in x:`).join("\n"),
  ];
  for (const code of [30, 90, 190, 450, 900, 20_000].flatMap(nests)) {
    const evidence = read("log", Buffer.from(fixture("composed/single_sample_painter.log")));
    evidence.addSource("painter.py", Buffer.from(`import torch\n${code}\n`));
    assert.equal(evidence.diagnose(rules).report().incidents.length, 1, code.slice(0, 40));
  }
});

test("the module is at most 2 MB gzipped", () => {
  assert.ok(gzipSync(readFileSync(at("web/pkg/whyoom_bg.wasm"))).length <= 2_000_000);
});

test("a snapshot gives the same JSON as on the command line", () => {
  const [folder, name] = [at("fixtures/snapshots"), "kept_graphs.pickle"];
  const native = spawnSync(program, ["--format=json", name], { cwd: folder, encoding: "utf8" });
  assert.equal(
    read(name, readFileSync(resolve(folder, name)))
      .diagnose(rules)
      .json(),
    native.stdout,
  );
});

test("each marked encoding, whole or damaged, gives the same JSON as on the command line", () => {
  const text = "\ufeffRuntimeError: CUDA out of memory. é 训 😀 \ud83d \ude00 end\n";
  // Long enough to come in chunks, which then cut characters in two.
  const long = text + "é 训 😀\n".repeat(2000) + text.slice(1);
  const forms = {
    "utf8.log": Buffer.concat([Buffer.from(long.trimEnd()), Buffer.from([0xf0, 0x9f, 0x20, 0xff, 0x0a])]),
    "le.log": Buffer.from(long, "utf16le"),
    "be.log": Buffer.from(long, "utf16le").swap16(),
    "cut.log": Buffer.from(`${long.trimEnd()}😀`, "utf16le").subarray(0, -1),
  };
  for (const [name, bytes] of Object.entries(forms)) {
    const cwd = dirname(temporary(name, bytes));
    const { stdout } = spawnSync(program, ["--format=json", name], { cwd, encoding: "utf8" });
    assert.match(stdout, /é 训 😀 \ufffd \ufffd end/);
    for (const chunk of [1, 7, 1 << 20]) assert.equal(read(name, bytes, chunk).diagnose(rules).json(), stdout, name);
  }
});
