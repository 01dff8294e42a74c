/** The library's wording of one report. The library runs in the worker, so it is all sent along with the report. */

import type { Fix, FixWording, Holder, Incident, IncidentWording, Report, SnapshotWording, Wording } from "whyoom";

export interface Words {
  noFailure: string;
  undecided: string | null;
  of(incident: Incident): IncidentWording;
  snapshots: SnapshotWording[];
  holding(holder: Holder): string;
  ofFix(fix: Fix): FixWording;
  /** These two take any number that stands in the report. */
  size(bytes: number): string;
  count(number: number): string;
}

export function wordsOf(report: Report, wording: Wording): Words {
  const { noFailure, undecided, incidents, snapshots, holdings, figures } = wording;
  const written = new Map(figures);
  const holders = [...report.incidents, ...report.snapshots].flatMap((owner) => owner.holders);
  const fixes = [...report.incidents.flatMap(({ causes }) => causes), ...report.risks].flatMap((cause) => cause.fixes);
  return {
    noFailure,
    undecided,
    of: (incident) => present(incidents[report.incidents.indexOf(incident)]),
    snapshots,
    holding: (holder) => present(holdings[holders.indexOf(holder)]),
    ofFix: (fix) => present(wording.fixes[fixes.indexOf(fix)]),
    size: (bytes) => present(written.get(bytes)).size,
    count: (number) => present(written.get(number)).count,
  };
}

function present<T>(wording: T | undefined): T {
  if (wording === undefined) throw new RangeError("the page asked for the wording of something outside the report");
  return wording;
}
