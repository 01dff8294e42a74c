//! Reads cited lines back from an input, for the page.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde_json::{Value, json};
use wasm_bindgen::prelude::*;
use whyoom::page::{TextReader, decode_line, redraws};

use crate::parse_json;

/// Of a longer line only the end is kept: that is where a progress bar's last redraw and an error stand.
const LINE_BYTES: usize = 4000;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** Some lines of an input, as a terminal or a notebook would show them. For the page; it may change. */
export interface Excerpt {
    /** Which half of a notebook's cell they are from. */
    part: "code" | "output" | null;
    lines: { number: number; text: string }[];
    /** The input goes on after them. */
    more: boolean;
}
"#;

/// Reads lines back from an input in any form that a log may have. For the page; it may change.
#[wasm_bindgen]
pub struct ExcerptReader {
    reader: TextReader,
    window: Rc<RefCell<Window>>,
    is_cell: bool,
}

#[wasm_bindgen]
impl ExcerptReader {
    /// For the lines `first` to `last` of a file, or of a notebook's `cell`.
    #[wasm_bindgen(constructor)]
    pub fn new(first: f64, last: f64, cell: Option<u32>) -> Self {
        let window = Rc::new(RefCell::new(Window::new(first as u64..=last as u64)));
        let filled = window.clone();
        let reader = TextReader::new(cell, Box::new(move |text| filled.borrow_mut().feed(text)));
        Self { reader, window, is_cell: cell.is_some() }
    }

    /// Takes the next bytes, and says whether more are wanted. A cell's code may come after its output.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        self.reader.feed(bytes) && (self.is_cell || !self.window.borrow().more)
    }

    /// Frees the reader. A cell's line may be in its code or in its output, so both come back.
    #[wasm_bindgen(unchecked_return_type = "Excerpt[]")]
    pub fn finish(self) -> JsValue {
        let source = self.reader.finish().unwrap_or_default();
        let printed = self.window.borrow();
        let excerpts = if self.is_cell {
            let mut code = Window::new(printed.wanted.clone());
            code.feed(source.as_bytes());
            json!([code.excerpt(Some("code")), printed.excerpt(Some("output"))])
        } else {
            json!([printed.excerpt(None)])
        };
        parse_json(&excerpts.to_string())
    }
}

/// Keeps a range of lines from a stream of text.
struct Window {
    wanted: RangeInclusive<u64>,
    /// The line of the next byte.
    number: u64,
    lines: Vec<Line>,
    more: bool,
}

#[derive(Default)]
struct Line {
    number: u64,
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Window {
    fn new(wanted: RangeInclusive<u64>) -> Self {
        Self { wanted, number: 1, lines: Vec::new(), more: false }
    }

    fn feed(&mut self, mut text: &[u8]) {
        while !text.is_empty() && self.number <= *self.wanted.end() {
            let (number, newline) = (self.number, memchr::memchr(b'\n', text));
            if self.wanted.contains(&number) {
                let begun = self.lines.pop_if(|line| line.number == number);
                let mut line = begun.unwrap_or(Line { number, ..Line::default() });
                line.extend(&text[..newline.unwrap_or(text.len())]);
                self.lines.push(line);
            }
            let Some(newline) = newline else { return };
            (text, self.number) = (&text[newline + 1..], number + 1);
        }
        self.more |= !text.is_empty();
    }

    fn excerpt(&self, part: Option<&str>) -> Value {
        let lines = self.lines.iter().map(|line| json!({ "number": line.number, "text": line.as_shown() }));
        json!({ "part": part, "lines": lines.collect::<Value>(), "more": self.more })
    }
}

impl Line {
    fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if let Some(excess @ 1..) = self.bytes.len().checked_sub(LINE_BYTES) {
            // The cut must not fall within a character.
            let split = self.bytes[excess..].iter().take(3).take_while(|&byte| byte >> 6 == 0b10).count();
            (self.bytes, self.is_cut) = (self.bytes[excess + split..].to_vec(), true);
        }
    }

    /// Of a line that was redrawn, its last state.
    fn as_shown(&self) -> String {
        let (mut text, mut lead) = (String::new(), if self.is_cut { "…" } else { "" });
        redraws(&decode_line(&self.bytes), &mut |redraw| {
            text = std::mem::take(&mut lead).to_owned() + redraw
        });
        text
    }
}
