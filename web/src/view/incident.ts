/** One failure: the verdict, and then everything behind it. */

import type { Incident, Outcome, Verdict } from "whyoom";
import { type Child, h } from "../dom.ts";
import { placeName, sentence } from "../format.ts";
import { withoutCell } from "./citations.ts";
import { decidedCause, particular, type Ranking, reasons, verdictCard } from "./diagnosis.ts";
import { gpus } from "./gpus.ts";
import { holders } from "./holders.ts";
import { memory } from "./memory.ts";
import { type Context, card, folded, ticked } from "./parts.ts";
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

function rankingOf(incident: Incident, { words }: Context): Ranking {
  return { ...incident, undecided: words.of(incident).undecided };
}

export function incidentVerdict(incident: Incident, context: Context): HTMLElement {
  const ranking = rankingOf(incident, context);
  const { request, extent } = context.words.of(incident);
  const event = incident.events[incident.primary_event];
  // The extent tells of an error that was caught.
  const badges = [incident.outcome === "fatal" && OUTCOMES.fatal, decidedCause(ranking) && VERDICTS[incident.verdict]];
  const particulars = [
    particular("What", context.citations.cite(ticked(incident.headline), event ? [{ ...event, part: "output" }] : [])),
    particular("Where", place(incident)),
    particular("Request", !incident.memory && request && ticked(request)),
    particular("Extent", extent && sentence(extent)),
  ];
  return verdictCard(ranking, badges, particulars, context);
}

export function incidentFindings(incident: Incident, context: Context): Child {
  const { words } = context;
  const charts = [
    incident.trend && trend(incident.trend, incident.memory?.total ?? null, context),
    gpus(incident.gpus, words),
  ];
  return [
    incident.memory && memory(incident.memory, words.of(incident).request, words),
    incident.holders.length > 0 && card("Who holds the tensors", holders(incident.holders, words)),
    reasons(rankingOf(incident, context), charts, context),
    messages(incident, context),
  ];
}

function place({ location }: Incident): Child {
  if (!location) return null;
  const { file, line, code } = location;
  return [
    h("p", "", placeName(file, line), location.function && [" in ", h("code", "", location.function)]),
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
    fallout.map(({ text, file, line }) => citations.cite(h("code", "", text), withoutCell(file, line)));
  const shown = events.length < total ? `${events.length} of ${words.count(total)}` : events.length;
  return card(
    "In the log",
    events.length > 1 && folded(`Failure messages (${shown})`, () => quotes(failures())),
    fallout.length > 0 && folded(sentence(words.of(incident).fallout), () => quotes(consequences())),
  );
}
