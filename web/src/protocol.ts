/** What the page and its worker say to each other. */

import type { Edit, Excerpt, Report, RuleInfo, Wording } from "whyoom";

/** A file, with its path within a folder. */
export type Entry = [path: string, content: Blob];

export type Input = {
  /** Changes whenever the content does, so that the worker reads each input once. */
  key: number;
  name: string;
  /** It is evidence of a run that worked. */
  good?: boolean;
} & ({ kind: "log" | "code"; content: Blob } | { kind: "folder"; files: Entry[] });

export interface Job {
  inputs: Input[];
  facts: [name: string, value: string][];
}

export interface Diagnosis {
  report: Report;
  wording: Wording;
  json: string;
  markdown: string;
}

export interface Answer {
  /** Absent if no input could be read. */
  diagnosis?: Diagnosis;
  /** Why inputs were left out. */
  problems: string[];
  /** Why facts were left out, by name. */
  refusedFacts: Record<string, string>;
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
}

/** The worker's methods. */
export interface Service {
  /** Takes the wasm module, gzipped and in base64. */
  start(engine: string): Promise<void>;
  /** Gives nothing if a later job replaced this one. */
  diagnose(job: Job): Promise<Answer | undefined>;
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
