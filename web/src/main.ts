/** Joins the form, the worker and the views. */

import type { Report } from "whyoom";
import { byId, h, show } from "./dom.ts";
import { Engine } from "./engine.ts";
import { type Change, Form } from "./form.ts";
import { messageOf } from "./format.ts";
import { NamedInputs } from "./inputs.ts";
import type { Answer, Diagnosis, Input, Progress } from "./protocol.ts";
import { Citations } from "./view/citations.ts";
import { fitQuestions } from "./view/estimate.ts";
import { exampleList } from "./view/examples.ts";
import * as notices from "./view/notices.ts";
import { type Context, ticked } from "./view/parts.ts";
import { Questions } from "./view/questions.ts";
import { findings, verdict } from "./view/report.ts";
import { RuleBrowser } from "./view/rules.ts";
import { share } from "./view/share.ts";
import { Statements } from "./view/statements.ts";
import { wordsOf } from "./view/words.ts";

const TYPING_PAUSE = 250;

const part = (id: string) => byId(id, HTMLElement);
const engine = new Engine(showProgress);
const form = new Form(changed, engine);
const questions = new Questions(() => changed("typed"));
const statements = new Statements(() => changed("typed"));
const rules = new RuleBrowser(() => engine.call("rules"));
let timer: ReturnType<typeof setTimeout> | undefined;
let runs = 0;
/** A log of the job that the user chose among several. */
let chosen: string | undefined;
/** The crash on show, which is the one that any answers are about. */
let shownCrash = "";

function changed(change: Change): void {
  const hadAnswers = change === "removed" && forgetAnswers();
  if (change === "replaced") forgetAnswers();
  if (change === "replaced" || change === "added") chosen = undefined;
  clearTimeout(timer);
  const run = begin();
  if (change === "typed") timer = setTimeout(() => diagnose(run, false), TYPING_PAUSE);
  else if (change !== "pending") diagnose(run, change !== "removed", hadAnswers);
}

function begin(): number {
  part("result").ariaBusy = "true";
  return ++runs;
}

function suppliedFacts(): [string, string][] {
  return [...questions.answers(), ...statements.denials()];
}

/** Says whether there were any. */
function forgetAnswers(): boolean {
  const hadAny = suppliedFacts().length > 0;
  questions.clear();
  statements.clear();
  return hadAny;
}

function crashOf(report: Report | undefined): string {
  const incident = report?.incidents[0];
  const event = incident?.events[incident.primary_event];
  return event ? `${event.file}\n${event.message}` : "";
}

async function diagnose(run: number, reveal: boolean, hadAnswers = false): Promise<void> {
  const inputs = form.inputs();
  const answer = await engine.call("diagnose", { inputs, facts: suppliedFacts(), chosen }).catch(failure);
  if (!answer || run !== runs) return;
  const earlierCrash = shownCrash;
  shownCrash = crashOf(answer.diagnosis?.report);
  if (shownCrash !== earlierCrash && forgetAnswers()) return diagnose(run, reveal, true);
  showAnswer(answer, inputs, hadAnswers);
  // On a narrow screen the answer is below the form, and on a wide one the page may be scrolled past it.
  const { top } = part("result").getBoundingClientRect();
  if (reveal && inputs.length > 0 && (top < 0 || top > innerHeight / 3)) part("result").scrollIntoView();
}

function failure(error: unknown): Answer {
  return { problems: [`whyoom stopped: ${messageOf(error)}. Your input is untouched.`], copies: [] };
}

function contextOf({ report, wording, codeName }: Diagnosis, given: Input[]): Context {
  const inputs = new NamedInputs(given, codeName);
  return {
    inputs,
    words: wordsOf(report, wording),
    citations: new Citations(inputs, engine, form),
    explain: (id) => rules.open(id),
    askForCode: () => form.focusCode(),
    async patch(edits) {
      const ofFile = (name: string) => {
        const own = edits.filter(({ file }) => file === name);
        return engine.call("patch", inputs.file(name) ?? [name, new Blob()], own);
      };
      return new Blob(await Promise.all([...new Set(edits.map(({ file }) => file))].map(ofFile)));
    },
  };
}

async function chooseJob(log: string): Promise<void> {
  chosen = log;
  await diagnose(begin(), false);
  part("notices").querySelector<HTMLElement>("input:checked")?.focus();
}

function showAnswer(answer: Answer, inputs: Input[], hadAnswers = false): void {
  const { diagnosis, problems, choice, copies, hasCrashAsCode } = answer;
  const context = diagnosis && contextOf(diagnosis, inputs);
  show(
    part("problems"),
    problems.map((problem) => h("p", "problem", ticked(problem))),
  );
  show(
    part("notices"),
    form.example && notices.example(form.example, () => form.clear()),
    choice && notices.jobs(choice, chooseJob),
    hasCrashAsCode && notices.crashAsCode(() => form.moveCodeToLog()),
    copies.map(notices.copy),
    context && hadAnswers && notices.answersCleared(),
    context && diagnosis.conflicts.map((conflict) => notices.conflict(conflict, questions, context)),
  );
  form.mark(undefined);
  part("progress").hidden = true;
  part("welcome").hidden = diagnosis !== undefined;
  part("report").hidden = diagnosis === undefined;
  if (context) {
    const { report, refusedFacts } = diagnosis;
    const crash = report.incidents[0] ?? report.unconfirmed;
    show(part("verdict"), verdict(report, context));
    show(part("findings"), findings(report, context));
    show(part("share"), share(diagnosis));
    statements.show(report.statements, context.citations);
    part("questions-title").textContent = crash ? "What the log does not say" : "Will it fit?";
    questions.show(crash?.questions ?? fitQuestions(report), refusedFacts);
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
  exampleList(EXAMPLES, (example) => {
    form.showExample(example);
    part("result").focus({ preventScroll: true });
  }),
);
// Text may have been pasted before this script arrived.
if (form.inputs().length > 0) changed("added");
warmUp()
  .catch((error) => showAnswer(failure(error), []))
  .finally(() => document.documentElement.classList.add("ready"));
