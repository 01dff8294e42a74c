//! What the page asks about its inputs. It may change.

use wasm_bindgen::prelude::*;
use whyoom::page;

use crate::{Evidence, parse_json};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** A fact that was supplied, and what the input states instead. For the page; it may change. */
export interface Conflict {
    fact: string;
    stated: string;
    file: string;
    line: number;
    cell: number | null;
}
"#;

/// Whether a log has a message that memory ran out. For the page; it may change.
#[wasm_bindgen(js_name = hasFailure)]
pub fn has_failure(evidence: &Evidence) -> bool {
    page::has_failure(&evidence.0)
}

/// Whether the name is that of a configuration or a launch script. For the page; it may change.
#[wasm_bindgen(js_name = isSetUp)]
pub fn is_set_up(name: &str) -> bool {
    page::is_set_up(name)
}

/// Whether the logs of both can be those of one run of one job. For the page; it may change.
#[wasm_bindgen(js_name = isSameJob)]
pub fn is_same_job(one: &Evidence, other: &Evidence) -> bool {
    page::is_same_job(&one.0, &other.0)
}

/// The path under which a traceback prints this code. For the page; it may change.
#[wasm_bindgen(js_name = printedPath)]
pub fn printed_path(evidence: &Evidence, code: &str) -> Option<String> {
    page::printed_path(&evidence.0, code)
}

/// The supplied facts that the input states otherwise. For the page; it may change.
#[wasm_bindgen(unchecked_return_type = "Conflict[]")]
pub fn conflicts(evidence: &Evidence) -> Result<JsValue, JsError> {
    Ok(parse_json(&serde_json::to_string(&page::conflicts(&evidence.0))?))
}
