/** The library's wording of one report. The library runs in the worker, so it is all sent along with the report. */

import type { Incident, IncidentWording, Report, Wording } from "whyoom";

export interface Words {
  noFailure: string;
  undecided: string | null;
  of(incident: Incident): IncidentWording;
  /** These two take any number that stands in the report. */
  size(bytes: number): string;
  count(number: number): string;
}

export function wordsOf(report: Report, { noFailure, undecided, incidents, figures }: Wording): Words {
  const written = new Map(figures);
  return {
    noFailure,
    undecided,
    of: (incident) => present(incidents[report.incidents.indexOf(incident)]),
    size: (bytes) => present(written.get(bytes)).size,
    count: (number) => present(written.get(number)).count,
  };
}

function present<T>(wording: T | undefined): T {
  if (wording === undefined) throw new RangeError("the page asked for the wording of something outside the report");
  return wording;
}
