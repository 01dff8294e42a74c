/** One failure: the verdict, and then everything behind it. */

import type { Cause, Incident, NextStep, Outcome, Verdict } from "whyoom";
import { button, type Child, h } from "../dom.ts";
import { sentence } from "../format.ts";
import { confidence, evidence, fixes, foldedCause } from "./cause.ts";
import { gpus } from "./gpus.ts";
import { memory } from "./memory.ts";
import { type Context, card, copyable, folded, prose } from "./parts.ts";
import { trend } from "./trend.ts";

const VERDICTS: Record<Verdict, string | null> = {
  fix: "Needs a change to code or settings",
  retry: "The same job may pass on a retry",
  hardware: "Needs more memory than this machine has",
  unknown: null,
};

export const OUTCOMES: Record<Outcome, string | null> = {
  fatal: "Ended the job",
  survived: "Caught; the job went on",
  unknown: null,
};

function decidedCause(incident: Incident, { words }: Context): Cause | undefined {
  return words.of(incident).undecided === null ? incident.causes[0] : undefined;
}

export function incidentVerdict(incident: Incident, context: Context): HTMLElement {
  const cause = decidedCause(incident, context);
  const { undecided, request, extent } = context.words.of(incident);
  const event = incident.events[incident.primary_event];
  const { next_step: next } = incident;
  // The extent tells of an error that was caught.
  const badges = [incident.outcome === "fatal" && OUTCOMES.fatal, cause && VERDICTS[incident.verdict]];
  return h(
    "div",
    `card verdict ${cause ? "decided" : "undecided"}`,
    h("p", "label", cause ? "Likely cause" : "Undecided"),
    h("h2", "", cause ? prose(cause.title) : undecided),
    h(
      "p",
      "badges",
      cause && confidence(cause.confidence),
      badges.map((badge) => badge && h("span", "badge", badge)),
    ),
    h(
      "dl",
      "particulars",
      particular("What", context.citations.cite(incident.headline, event ? [{ ...event, part: "output" }] : [])),
      particular("Where", place(incident)),
      particular("Request", !incident.memory && request),
      particular("Perhaps", !cause && incident.causes.slice(0, 3).map(({ title }) => h("p", "", prose(title)))),
      particular("Extent", extent && sentence(extent)),
    ),
    !cause && next && h("div", "next-step", h("p", "label", "Collect this next"), nextStep(next, context)),
  );
}

export function incidentFindings(incident: Incident, context: Context): Child {
  const cause = decidedCause(incident, context);
  const { words } = context;
  const others = incident.causes.slice(cause ? 1 : 0);
  const advice = incident.wont_help.map(({ text }) => h("li", "", prose(text)));
  return [
    incident.memory && memory(incident.memory, words.of(incident).request, words),
    cause && card("The evidence", evidence(cause, context)),
    cause && cause.fixes.length > 0 && card("What to try", fixes(cause, context)),
    !cause &&
      others.length > 0 &&
      card("Candidates", ...others.map((one, index) => foldedCause(one, context, index === 0))),
    advice.length > 0 && card("What won’t help", h("ul", "claims useless", advice)),
    cause && incident.next_step && card("To be sure", nextStep(incident.next_step, context)),
    incident.trend && trend(incident.trend, incident.memory?.total ?? null, context),
    gpus(incident.gpus, words),
    cause && others.length > 0 && card("Less likely", ...others.map((one) => foldedCause(one, context, false))),
    messages(incident, context),
  ];
}

function nextStep({ text, code }: NextStep, context: Context): Child {
  const advice = h("p", "", prose(text));
  if (!code) return advice;
  if (!/(^|\| )whyoom /.test(code)) return [advice, copyable(code)];
  // A command for whyoom's own command line is of no use here: the page has boxes for the same.
  return [advice, code.includes("--source") && h("div", "", button("", "Add the code", context.askForCode))];
}

function particular(name: string, value: Child): Child {
  return value && h("div", "", h("dt", "", name), h("dd", "", value));
}

function place({ location }: Incident): Child {
  if (!location) return null;
  const { file, line, code } = location;
  return [
    h(
      "p",
      "",
      line === null ? file : `${file}:${line}`,
      location.function && [" in ", h("code", "", location.function)],
    ),
    code && h("code", "statement", code),
  ];
}

function messages(incident: Incident, { citations, words }: Context): Child {
  const { events, fallout, count: total } = incident;
  if (events.length < 2 && fallout.length === 0) return null;
  const quotes = (items: HTMLElement[]) => h("ul", "claims", ...items.map((item) => h("li", "", item)));
  const failures = () =>
    events.map((event) => {
      const { host, rank, device, tried, kind } = event;
      const parts = [
        host,
        rank !== null && `rank ${rank}`,
        device !== null && `GPU ${device}`,
        tried !== null && `asked for ${words.size(tried)}`,
      ];
      return citations.cite(parts.filter(Boolean).join(", ") || kind, [{ ...event, part: "output" }]);
    });
  const consequences = () =>
    fallout.map(({ text, file, line }) =>
      citations.cite(h("code", "", text), file.endsWith(".ipynb") ? [] : [{ file, line, cell: null }]),
    );
  const shown = events.length < total ? `${events.length} of ${words.count(total)}` : events.length;
  return card(
    "In the log",
    events.length > 1 && folded(`Failure messages (${shown})`, () => quotes(failures())),
    fallout.length > 0 && folded(sentence(words.of(incident).fallout), () => quotes(consequences())),
  );
}
