/** What the page and its worker say to each other. */

import type { Conflict, Edit, Excerpt, Report, RuleInfo, Wording } from "whyoom";

/** The names of what stands in the boxes. */
export const PASTED_LOG = "pasted.log";
export const PASTED_CODE = "pasted.py";

/** A file, with its path within a folder. */
export type Entry = [path: string, content: Blob];

export type Input = {
  /** Rises whenever the content changes, so that the worker reads each input once. */
  key: number;
  name: string;
  /** It is evidence of a run that worked. */
  good?: boolean;
} & ({ kind: "log" | "code"; content: Blob } | { kind: "folder"; files: Entry[] });

export interface Job {
  inputs: Input[];
  facts: [name: string, value: string][];
  /** A log of the job to diagnose, if the inputs are several. */
  chosen?: string;
}

export interface Diagnosis {
  report: Report;
  wording: Wording;
  json: string;
  markdown: string;
  /** What the report calls the pasted code: its path in the traceback, if it is there. */
  codeName: string;
  /** Why facts were left out, by name. */
  refusedFacts: Record<string, string>;
  conflicts: Conflict[];
}

/** The logs, where they are of different jobs. */
export interface Choice {
  jobs: { names: string[]; hasFailed: boolean; isChosen: boolean }[];
  /** Those that could be of several. */
  unplaced: string[];
}

export interface Answer {
  /** Absent if no input could be read. */
  diagnosis?: Diagnosis;
  /** Why inputs were left out. */
  problems: string[];
  copies: [name: string, original: string][];
  choice?: Choice;
  hasCrashAsCode?: boolean;
}

export interface Progress {
  text: string;
  /** From 0 to 1. */
  done: number;
}

export interface Span {
  first: number;
  last: number;
  cell: number | null;
  /** The line among them that is cited, and what is said of it. */
  cited?: { line: number; statement: string };
}

/** The worker's methods. */
export interface Service {
  /** Takes the wasm module, gzipped and in base64. */
  start(engine: string): Promise<void>;
  /** Gives nothing if a later job replaced this one. */
  diagnose(job: Job): Promise<Answer | undefined>;
  showsFailure(log: Blob): Promise<boolean>;
  excerpt(content: Blob, span: Span): Promise<Excerpt[]>;
  /** One file's part of a unified diff. */
  patch(file: Entry, edits: Edit[]): Promise<Blob>;
  size(bytes: number): Promise<string>;
  rules(): Promise<RuleInfo[]>;
}

export interface Call {
  id: number;
  method: keyof Service;
  parameters: unknown[];
}

export type Reply = { id: number; value: unknown } | { id: number; failure: string } | { progress: Progress };
