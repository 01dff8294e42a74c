/** Joins the form, the worker and the views. */

import { byId, h, show } from "./dom.ts";
import { Engine } from "./engine.ts";
import { type Change, Form } from "./form.ts";
import { messageOf } from "./format.ts";
import { fileNamed } from "./inputs.ts";
import type { Answer, Diagnosis, Input, Progress } from "./protocol.ts";
import { Citations } from "./view/citations.ts";
import { cardQuestion } from "./view/estimate.ts";
import { exampleList } from "./view/examples.ts";
import type { Context } from "./view/parts.ts";
import { Questions } from "./view/questions.ts";
import { findings, verdict } from "./view/report.ts";
import { RuleBrowser } from "./view/rules.ts";
import { share } from "./view/share.ts";
import { Statements } from "./view/statements.ts";
import { wordsOf } from "./view/words.ts";

const TYPING_PAUSE = 250;

const part = (id: string) => byId(id, HTMLElement);
const engine = new Engine(showProgress);
const form = new Form(changed, (bytes) => engine.call("size", bytes));
const questions = new Questions(() => changed("typed"));
const statements = new Statements(() => changed("typed"));
const rules = new RuleBrowser(() => engine.call("rules"));
let timer: ReturnType<typeof setTimeout> | undefined;
let runs = 0;

function changed(change: Change): void {
  if (change === "replaced") questions.clear();
  if (change === "replaced" || change === "removed") statements.clear();
  const run = ++runs;
  part("result").ariaBusy = "true";
  clearTimeout(timer);
  if (change === "typed") timer = setTimeout(() => diagnose(run, false), TYPING_PAUSE);
  else diagnose(run, change !== "removed");
}

async function diagnose(run: number, reveal: boolean): Promise<void> {
  const inputs = form.inputs();
  const facts = [...questions.answers(), ...statements.denials()];
  const answer = await engine.call("diagnose", { inputs, facts }).catch(failure);
  if (!answer || run !== runs) return;
  showAnswer(answer, inputs);
  // On a narrow screen the answer is below the form, and on a wide one the page may be scrolled past it.
  const { top } = part("result").getBoundingClientRect();
  if (reveal && inputs.length > 0 && (top < 0 || top > innerHeight / 3)) part("result").scrollIntoView();
}

function failure(error: unknown): Answer {
  return { problems: [`whyoom stopped: ${messageOf(error)}. Your input is untouched.`], refusedFacts: {} };
}

function contextOf({ report, wording }: Diagnosis, inputs: Input[]): Context {
  const words = wordsOf(report, wording);
  return {
    words,
    citations: new Citations(inputs, engine, form, words),
    explain: (id) => rules.open(id),
    askForCode: () => form.focusCode(),
    async patch(edits) {
      const ofFile = (name: string) => {
        const own = edits.filter(({ file }) => file === name);
        return engine.call("patch", fileNamed(name, inputs) ?? [name, new Blob()], own);
      };
      return new Blob(await Promise.all([...new Set(edits.map(({ file }) => file))].map(ofFile)));
    },
  };
}

function showAnswer({ diagnosis, problems, refusedFacts }: Answer, inputs: Input[]): void {
  show(
    part("problems"),
    problems.map((problem) => h("p", "problem", problem)),
  );
  form.mark(undefined);
  part("progress").hidden = true;
  part("welcome").hidden = diagnosis !== undefined;
  part("report").hidden = diagnosis === undefined;
  if (diagnosis) {
    const { report } = diagnosis;
    const context = contextOf(diagnosis, inputs);
    show(part("verdict"), verdict(report, context));
    show(part("findings"), findings(report, context));
    show(part("share"), share(diagnosis));
    statements.show(report.statements, context.citations);
    questions.show((report.incidents[0] ?? report.unconfirmed)?.questions ?? cardQuestion(report), refusedFacts);
  }
  const heading = diagnosis && part("verdict").querySelector("h2")?.textContent;
  part("status").textContent = heading ?? "";
  part("result").ariaBusy = "false";
}

function showProgress({ text, done }: Progress): void {
  // The warm-up is no business of the user's.
  if (runs === 0) return;
  part("progress").hidden = false;
  part("welcome").hidden = true;
  part("progress-text").textContent = text;
  byId("progress-bar", HTMLProgressElement).value = done;
}

/** Wasm, patterns and fonts are all prepared on first use. The examples take that wait for the user, unseen. */
async function warmUp(): Promise<void> {
  for (const [index, { log }] of EXAMPLES.entries()) {
    await engine.ready();
    if (runs > 0) return;
    const input: Input = { key: -1 - index, name: "example", kind: "log", content: new Blob([log]) };
    const diagnosis = (await engine.call("diagnose", { inputs: [input], facts: [] }))?.diagnosis;
    if (!diagnosis || runs > 0) return;
    const { report } = diagnosis;
    const context = contextOf(diagnosis, [input]);
    const rehearsal = document.body.appendChild(h("div", "", verdict(report, context), findings(report, context)));
    // Measuring it lays it out. It is gone before anything is painted.
    rehearsal.getBoundingClientRect();
    rehearsal.remove();
  }
}

show(
  part("examples"),
  exampleList(EXAMPLES, ({ log, code }) => {
    form.fill(log, code);
    part("result").focus({ preventScroll: true });
  }),
);
// Text may have been pasted before this script arrived.
if (form.inputs().length > 0) changed("added");
warmUp()
  .catch((error) => showAnswer(failure(error), []))
  .finally(() => document.documentElement.classList.add("ready"));
