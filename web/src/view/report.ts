/** The whole report, in the two pieces that stand before and after the questions. */

import type { Change, Incident, Report, Unconfirmed } from "whyoom";
import { type Child, h } from "../dom.ts";
import { foldedCause } from "./cause.ts";
import { particular, type Ranking, reasons, verdictCard } from "./diagnosis.ts";
import { estimateParts, estimateVerdict, foldedEstimate, isAboutEstimate } from "./estimate.ts";
import { gpus } from "./gpus.ts";
import { incidentFindings, incidentVerdict, OUTCOMES } from "./incident.ts";
import { type Context, card, folded, prose, ticked } from "./parts.ts";
import { snapshots } from "./snapshots.ts";
import { summaries } from "./summaries.ts";
import { trend } from "./trend.ts";

export function verdict(report: Report, context: Context): HTMLElement {
  const { incidents, unconfirmed: crash } = report;
  if (incidents[0]) return incidentVerdict(incidents[0], context);
  if (!crash)
    return report.estimate && !report.last_exception ? estimateVerdict(report.estimate) : noFailure(report, context);
  const basis = context.citations.cite(
    ticked(context.words.noFailure),
    crash.line > 0 ? [{ ...crash, cell: null }] : [],
  );
  return verdictCard(rankingOf(crash, report, context), ["Not confirmed"], [particular("What", basis)], context);
}

function rankingOf(crash: Unconfirmed, { risks }: Report, { words }: Context): Ranking {
  return { ...crash, causes: risks, undecided: words.undecided };
}

export function findings(report: Report, context: Context): Child {
  const {
    incidents: [first, ...others],
    risks,
    unconfirmed,
    estimate,
  } = report;
  const notes = report.notes.filter((note) => !isAboutEstimate(note));
  const isDetail = first || unconfirmed || report.last_exception;
  return [
    report.changes.length > 0 &&
      card(
        "Changed since the run that worked",
        h("ul", "claims", ...report.changes.map((one) => change(one, context))),
      ),
    first && incidentFindings(first, context),
    snapshots(report, context.words),
    others.length > 0 && card("Other memory failures", ...others.map((other) => foldedIncident(other, context))),
    unconfirmed && reasons(rankingOf(unconfirmed, report, context), null, context),
    !unconfirmed &&
      risks.length > 0 &&
      card(
        first ? "Other risks" : "Risks",
        ...risks.map((risk, index) => foldedCause(risk, context, !first && index === 0)),
      ),
    estimate && (isDetail ? foldedEstimate : estimateParts)(estimate, context.words),
    report.trend && trend(report.trend, null, context),
    gpus(report.gpus, context.words),
    summaries(report.summaries, context),
    notes.length > 0 &&
      card("Notes on the input", h("ul", "claims", ...notes.map((note) => h("li", "", ticked(note))))),
  ];
}

function change({ text, file, line }: Change, { citations }: Context): HTMLElement {
  return h("li", "", citations.cite(prose(text), file !== null && line !== null ? [{ file, line, cell: null }] : []));
}

function foldedIncident(incident: Incident, context: Context): HTMLElement {
  const outcome = OUTCOMES[incident.outcome];
  const summary = [h("span", "grow", prose(incident.headline)), outcome && h("span", "badge", outcome)];
  return folded(summary, () => [incidentVerdict(incident, context), incidentFindings(incident, context)]);
}

function noFailure(
  { risks, summaries, snapshots, notes, last_exception: exception }: Report,
  { citations, words }: Context,
): HTMLElement {
  const ending =
    exception &&
    citations.cite(
      ["It ends with another error: ", h("code", "", [exception.name, exception.message].filter(Boolean).join(": "))],
      [{ ...exception, part: "output" }],
    );
  const lack = notes.find(isAboutEstimate);
  const nothingToShow = !exception && !lack && risks.length === 0 && summaries.length + snapshots.length === 0;
  return h(
    "div",
    "card verdict",
    h("p", "label", "No crash to explain"),
    h("h2", "", ticked(words.noFailure)),
    ending,
    lack && h("p", "", ticked(lack)),
    nothingToShow &&
      h(
        "p",
        "",
        "If the job died without a word, the system may have killed it for using too much RAM. Add its standard error, ",
        "the scheduler’s log, or the output of ",
        h("code", "", "dmesg"),
        ".",
      ),
  );
}
