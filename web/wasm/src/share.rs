//! What a visitor takes away from the page. It may change.

use wasm_bindgen::prelude::*;
use whyoom::page;

use crate::Diagnosis;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(
        typescript_type = "{ message(text: string): string; command(line: string): string | undefined }"
    )]
    pub type Rewording;

    #[wasm_bindgen(method)]
    fn message(this: &Rewording, text: &str) -> String;

    #[wasm_bindgen(method)]
    fn command(this: &Rewording, line: &str) -> Option<String>;
}

#[wasm_bindgen]
impl Diagnosis {
    /// As `markdown`, with what names a flag or a command reworded. For the page; it may change.
    #[wasm_bindgen(js_name = markdownForVisitor)]
    pub fn markdown_for_visitor(&self, reword: &Rewording) -> String {
        page::markdown_for_visitor(self.0.clone(), &|text| reword.message(text), &|line| reword.command(line))
    }
}
