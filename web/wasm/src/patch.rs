//! Patches, for the page. It may change.

use wasm_bindgen::prelude::*;
use whyoom::page;
use whyoom::report::Edit;

/// One file's `edits`, given in JSON, as a unified diff that calls it `path`. For the page; it may change.
#[wasm_bindgen]
pub fn patch(path: &str, bytes: &[u8], edits: &str) -> Result<Vec<u8>, JsError> {
    let edits: Vec<Edit> = serde_json::from_str(edits)?;
    let edited = page::edited(bytes, &Vec::from_iter(&edits));
    let edited = edited.ok_or_else(|| JsError::new(&format!("{path} has changed since it was read")))?;
    Ok(page::patch(path, bytes, &edited))
}
