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
    /** Each whole number in the report, written both ways. */
    figures: [number, { size: string; count: string }][];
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
        let wording = json!({
            "noFailure": page::no_failure(&report, code_only),
            "undecided": page::undecided(&report.risks),
            "incidents": incidents.collect::<Value>(),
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
