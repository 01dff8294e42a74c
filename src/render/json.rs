//! The JSON format.

use serde::Serialize;

use super::scrub;

/// Writes `value` indented, with a final newline.
pub fn write(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("reports have only text keys");
    scrub::disarm_markers(json, "\\u0023") + "\n"
}
