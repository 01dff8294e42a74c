/** Sorts logs into jobs, so that one is diagnosed at a time. */

import { hasFailure, isSameJob } from "whyoom";
import type { Choice } from "../protocol.ts";
import { merged, type Part, release } from "./reading.ts";

/** `logs` come oldest first. Unless a log is `wanted`, the newest failure is. One job leaves nothing to choose. */
export function choose(logs: Part[], wanted: string | undefined): Choice | undefined {
  const [first, ...others] = logs;
  if (!first || others.length === 0 || belongs(first, others)) return undefined;
  const failed = logs.filter(({ evidence }) => hasFailure(evidence));
  const jobs: Part[][] = [];
  const unplaced: string[] = [];
  for (const log of [...failed, ...logs.filter((log) => !failed.includes(log))]) {
    const [home, another] = jobs.filter((job) => belongs(log, job));
    if (!home) jobs.push([log]);
    // What it says of one job would be taken for the others too.
    else if (another && !failed.includes(log)) unplaced.push(log.name);
    else home.push(log);
  }
  const main = logs.find(({ name }) => name === wanted) ?? failed.at(-1) ?? first;
  const described = jobs.map((job) => ({
    names: job.map(({ name }) => name),
    hasFailed: job.some((log) => failed.includes(log)),
    isChosen: job.includes(main),
  }));
  return jobs.length > 1 ? { jobs: described, unplaced } : undefined;
}

function belongs({ evidence }: Part, job: Part[]): boolean {
  const rest = merged(job);
  try {
    return isSameJob(rest, evidence);
  } finally {
    release(rest);
  }
}
