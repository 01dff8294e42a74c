//! Folders, for the page. It may change.

use wasm_bindgen::prelude::*;
use whyoom::page;

use crate::{Evidence, parse_json};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** Which of a folder's files are what. For the page; it may change. */
export interface SortedFolder {
    /** The files of the run that wrote it. */
    run: string[];
    /** If it is a project: the logs at its top, and the files for a `Folder`. */
    logs: string[];
    sources: string[];
}
"#;

/// Takes the paths within a folder, and the size of each. For the page; it may change.
#[wasm_bindgen(js_name = sortFolder, unchecked_return_type = "SortedFolder")]
pub fn sort_folder(paths: Vec<String>, sizes: &[f64]) -> Result<JsValue, JsError> {
    let files: Vec<_> = paths.iter().zip(sizes).map(|(path, size)| (path.as_str(), *size as u64)).collect();
    Ok(parse_json(&serde_json::to_string(&page::sort_folder(&files))?))
}

/// A project's files. For the page; it may change.
#[wasm_bindgen]
pub struct Folder(page::Folder);

#[wasm_bindgen]
impl Folder {
    /// Starts on a folder that reports will call `name`.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str) -> Self {
        Self(page::Folder::new(name))
    }

    /// Adds the file at a path within it.
    pub fn add(&mut self, path: &str, bytes: &[u8]) {
        self.0.add(path, bytes);
    }

    /// Adds it to a job whose logs have been added, as that job's or as the project of a run that worked.
    pub fn attach(&self, evidence: &mut Evidence, is_good: bool) {
        self.0.attach(&mut evidence.0, is_good);
    }
}
