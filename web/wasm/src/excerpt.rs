//! Reads cited lines back from an input, for the page.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::json;
use wasm_bindgen::prelude::*;
use whyoom::page::{Subject, TextReader};

use crate::parse_json;
use crate::window::{Wanted, Window};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** Some lines of an input, as a terminal or a notebook would show them. For the page; it may change. */
export interface Excerpt {
    /** Which half of a notebook's cell they are from. */
    part: "code" | "output" | null;
    /** A cited line that was redrawn has a row for each of a few states. */
    lines: { number: number; text: string; isCited: boolean }[];
    /** The input goes on after them. */
    more: boolean;
}
"#;

/// Reads lines back from an input in any form that a log may have. For the page; it may change.
#[wasm_bindgen]
pub struct ExcerptReader {
    reader: TextReader,
    wanted: Wanted,
    /// By newlines, and by carriage returns for a file that has no other line ends.
    windows: Rc<RefCell<[Window; 2]>>,
    is_cell: bool,
}

#[wasm_bindgen]
impl ExcerptReader {
    /// For the lines `first` to `last` of a file, or of a notebook's `cell`. A `statement` cites one of them.
    #[wasm_bindgen(constructor)]
    pub fn new(first: f64, last: f64, cell: Option<u32>, cited: f64, statement: &str) -> Self {
        let wanted = Wanted {
            lines: first as u64..=last as u64,
            cited: cited as u64,
            subject: Subject::of(statement),
        };
        let windows = Rc::new(RefCell::new([b'\n', b'\r'].map(|end| Window::new(wanted.clone(), end))));
        let filled = windows.clone();
        let take = move |text: &[u8]| {
            let [by_newlines, by_returns] = &mut *filled.borrow_mut();
            by_newlines.feed(text);
            if by_newlines.number == 1 {
                by_returns.feed(text);
            }
        };
        Self { reader: TextReader::new(cell, Box::new(take)), wanted, windows, is_cell: cell.is_some() }
    }

    /// Takes the next bytes, and says whether more are wanted. A cell's code may come after its output.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        self.reader.feed(bytes) && (self.is_cell || !self.windows.borrow()[0].more)
    }

    /// Frees the reader. A cell's line may be in its code or in its output, so both come back.
    #[wasm_bindgen(unchecked_return_type = "Excerpt[]")]
    pub fn finish(self) -> JsValue {
        let source = self.reader.finish().unwrap_or_default();
        let [by_newlines, by_returns] = &mut *self.windows.borrow_mut();
        by_newlines.end_line();
        by_returns.end_line();
        // A large file with no newline counts as one line, and only the statement can tell that it did.
        let has_returns = by_newlines.number == 1 && by_returns.likeness >= by_newlines.likeness;
        let printed = if has_returns { by_returns } else { by_newlines };
        let excerpts = if self.is_cell {
            let mut code = Window::new(self.wanted, b'\n');
            code.feed(source.as_bytes());
            code.end_line();
            json!([code.excerpt(Some("code")), printed.excerpt(Some("output"))])
        } else {
            json!([printed.excerpt(None)])
        };
        parse_json(&excerpts.to_string())
    }
}
