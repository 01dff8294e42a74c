//! The phrases and figures that the page shares with the other formats.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasm_bindgen::prelude::*;
use whyoom::page;

use crate::{Diagnosis, parse_json};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** How the other formats put a report into words. For the page; it may change. */
export interface Wording {
    /** For a report without an incident. It leaves out the last exception. */
    noFailure: string;
    /** The heading for an unconfirmed crash, if the input cannot decide its cause. */
    undecided: string | null;
    /** In the report's order. */
    incidents: IncidentWording[];
    /** The one that matters most comes first. */
    snapshots: SnapshotWording[];
    /** What each holder holds: those of the incidents and then those of the snapshots, in the report's order. */
    holdings: string[];
    /** Those of the incidents' causes and then those of the risks, in the report's order. */
    fixes: FixWording[];
    /** Each whole number in the report, written both ways. */
    figures: [number, { size: string; count: string }][];
}

export interface FixWording {
    /** For each edit, the lines that go and come, each after its sign. */
    changes: { place: string; lines: string[] }[];
    /** What is left to do by hand, and the code for that. */
    remainder: string | null;
    code: string | null;
}

export interface SnapshotWording {
    /** Its place in the report. */
    index: number;
    title: string;
    figures: string;
    course: string | null;
    /** The incident has the same holders. */
    isShownAbove: boolean;
}

export interface IncidentWording {
    /** The heading, if the input cannot decide the cause. */
    undecided: string | null;
    request: string | null;
    extent: string | null;
    fallout: string;
}
"#;

#[wasm_bindgen]
impl Diagnosis {
    /// The report's phrases. For the page; it may change.
    #[wasm_bindgen(unchecked_return_type = "Wording")]
    pub fn wording(&self, code_only: bool) -> Result<JsValue, JsError> {
        let mut report = page::scrubbed(&self.0, false);
        let mut numbers = BTreeSet::new();
        gather(&serde_json::to_value(&report)?, &mut numbers);
        let figures = numbers
            .into_iter()
            .map(|number| json!([number, { "size": page::show(number), "count": page::show_count(number) }]));
        // The page shows it apart, with a button for its line.
        report.last_exception = None;
        let incidents = report.incidents.iter().map(|incident| {
            json!({
                "undecided": page::undecided(&incident.causes),
                "request": page::request(incident),
                "extent": page::extent(incident),
                "fallout": page::fallout(incident.fallout.len()),
            })
        });
        let snapshots = page::ranked_snapshots(&report).into_iter().map(|snapshot| {
            json!({
                "index": report.snapshots.element_offset(snapshot),
                "title": page::snapshot_title(snapshot),
                "figures": page::snapshot_figures(snapshot),
                "course": page::snapshot_course(snapshot),
                "isShownAbove": page::is_shown_above(snapshot, &report),
            })
        });
        let holders = report.incidents.iter().flat_map(|incident| &incident.holders);
        let holders = holders.chain(report.snapshots.iter().flat_map(|snapshot| &snapshot.holders));
        let causes = report.incidents.iter().flat_map(|incident| &incident.causes).chain(&report.risks);
        let fixes = causes.flat_map(|cause| &cause.fixes).map(|fix| {
            let change = |edit| json!({ "place": page::edit_place(edit), "lines": page::signed_lines(edit) });
            json!({
                "changes": fix.edits.iter().map(change).collect::<Value>(),
                "remainder": page::remainder(fix),
                "code": page::code_beside_edits(fix),
            })
        });
        let wording = json!({
            "fixes": fixes.collect::<Value>(),
            "noFailure": page::no_failure(&report, code_only),
            "undecided": page::undecided(&report.risks),
            "incidents": incidents.collect::<Value>(),
            "snapshots": snapshots.collect::<Value>(),
            "holdings": holders.map(page::holding).collect::<Value>(),
            "figures": figures.collect::<Value>(),
        });
        Ok(parse_json(&wording.to_string()))
    }
}

/// Writes a size as reports do. For the page; it may change.
#[wasm_bindgen(js_name = showSize)]
pub fn show_size(bytes: f64) -> String {
    page::show(bytes as u64)
}

fn gather(tree: &Value, numbers: &mut BTreeSet<u64>) {
    match tree {
        Value::Array(items) => items.iter().for_each(|item| gather(item, numbers)),
        Value::Object(fields) => fields.values().for_each(|field| gather(field, numbers)),
        _ => numbers.extend(tree.as_u64()),
    }
}
