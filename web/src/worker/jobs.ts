/** Runs the latest job, and remembers the inputs that it read for the next. */

import { conflicts, type Evidence, printedPath, type Rules } from "whyoom";
import { type Answer, type Diagnosis, type Input, type Job, PASTED_CODE } from "../protocol.ts";
import { commandForVisitor, forVisitor } from "../visitor.ts";
import { choose } from "./choice.ts";
import { haveSameBytes } from "./chunks.ts";
import { forget, merged, type Part, type Reader, type Reading, refusal, release } from "./reading.ts";

type Read = Reading & { input: Input };

/** The probe needs whyoom where the job runs, so the advice is to do what a visitor can. */
const NO_PROBE = ["advice.probe", "false"] as const;

export class Jobs {
  #latest: Job = { inputs: [], facts: [] };
  readonly #readings = new Map<number, Promise<Reading>>();
  readonly #comparisons = new Map<string, Promise<boolean>>();
  readonly #rules: Rules;
  readonly #reader: Reader;

  constructor(rules: Rules, reader: Reader) {
    this.#rules = rules;
    this.#reader = reader;
  }

  async diagnose(job: Job): Promise<Answer | undefined> {
    this.#latest = job;
    this.#forgetRemoved();
    const read: Read[] = [];
    const copies: Answer["copies"] = [];
    for (const input of job.inputs) {
      const original = await this.#originalOf(input, read);
      // A later job may have freed what was read meanwhile.
      if (this.#latest !== job) return undefined;
      if (original) copies.push([input.name, original.name]);
      else read.push({ ...(await this.#read(input)), input });
      if (this.#latest !== job) return undefined;
    }
    const problems = read.flatMap(({ problems }) => problems);
    const [failed, good] = [read.filter(({ input }) => !input.good), read.filter(({ input }) => input.good)];
    if (!failed.some(({ own, folder, pastedCode }) => own || folder || pastedCode)) {
      return { problems: good.length > 0 ? [...problems, "Add the run that failed, too."] : problems, copies };
    }
    const logs = partsOf(failed.toSorted((one, other) => one.input.key - other.input.key)).filter(({ isLog }) => isLog);
    const choice = choose(logs, job.chosen);
    const chosen = choice?.jobs.find(({ isChosen }) => isChosen)?.names;
    const evidence = merged(partsOf(failed).filter(({ name, isLog }) => !isLog || !chosen || chosen.includes(name)));
    try {
      const code = failed.find(({ pastedCode }) => pastedCode)?.pastedCode;
      const codeName = code ? nameOf(code.text, evidence, job.inputs) : PASTED_CODE;
      if (code) evidence.addSource(codeName, new TextEncoder().encode(code.text));
      if (good.length > 0) {
        const worked = merged(partsOf(good));
        evidence.addGoodRun(worked);
        worked.free();
      }
      for (const { folder, input } of [...good, ...failed]) folder?.attach(evidence, input.good === true);
      const diagnosis = { ...this.#judge(evidence, job), codeName };
      return { problems, copies, choice, hasCrashAsCode: code?.hasFailure, diagnosis };
    } finally {
      release(evidence);
    }
  }

  #judge(evidence: Evidence, { facts, inputs }: Job): Omit<Diagnosis, "codeName"> {
    const refusedFacts: Record<string, string> = {};
    for (const [name, value] of facts) {
      try {
        evidence.addFact(name, value);
      } catch (error) {
        refusedFacts[name] = refusal(error, name);
      }
    }
    const overridden = facts.length > 0 ? conflicts(evidence) : [];
    evidence.addFact(...NO_PROBE);
    const diagnosis = evidence.diagnose(this.#rules);
    const wording = diagnosis.wording(inputs.every(({ kind }) => kind === "code"));
    const json = diagnosis.json();
    const markdown = diagnosis.markdownForVisitor({ message: forVisitor, command: commandForVisitor });
    diagnosis.free();
    return { report: JSON.parse(json), json, markdown, wording, refusedFacts, conflicts: overridden };
  }

  #read(input: Input): Promise<Reading> {
    const pending = this.#readings.get(input.key) ?? this.#reader.read(input, () => this.#readings.has(input.key));
    this.#readings.set(input.key, pending);
    return pending;
  }

  /** The same log again would count its failures twice. */
  async #originalOf(input: Input, read: Read[]): Promise<Input | undefined> {
    if (input.kind !== "log") return undefined;
    for (const { input: other, own } of read) {
      if (other.kind !== "log" || !own || !other.good !== !input.good || other.content.size !== input.content.size) {
        continue;
      }
      const pair = `${other.key} ${input.key}`;
      if (!this.#comparisons.has(pair)) this.#comparisons.set(pair, haveSameBytes(other.content, input.content));
      if (await this.#comparisons.get(pair)) return other;
    }
    return undefined;
  }

  #forgetRemoved(): void {
    for (const [key, reading] of this.#readings) {
      if (this.#latest.inputs.some((input) => input.key === key)) continue;
      this.#readings.delete(key);
      reading.then(forget);
    }
  }
}

/** A project's own logs stand in only where no other was given. */
function partsOf(read: Read[]): Part[] {
  const hasLog = read.some(({ own }) => own?.isLog);
  return read.flatMap(({ own, looseLogs }) => own ?? (hasLog ? [] : looseLogs));
}

function nameOf(code: string, evidence: Evidence, inputs: Input[]): string {
  const path = printedPath(evidence, code);
  return path === undefined || inputs.some(({ name }) => name === path) ? PASTED_CODE : path;
}
