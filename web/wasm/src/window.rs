//! Keeps a range of lines from a stream of text, as a terminal showed them.

use std::mem::take;
use std::ops::RangeInclusive;

use serde_json::{Value, json};
use whyoom::page::{Subject, decode_line, redraws};

/// Of a longer stretch only the end is kept: that is where an error stands.
const LINE_BYTES: usize = 4000;

#[derive(Clone)]
pub struct Wanted {
    pub lines: RangeInclusive<u64>,
    pub cited: u64,
    pub subject: Subject,
}

pub struct Window {
    wanted: Wanted,
    line_end: u8,
    /// The line of the next byte.
    pub number: u64,
    /// The text goes on after the wanted lines.
    pub more: bool,
    rows: Vec<Value>,
    line: Line,
    /// How well the cited line shows its subject, once it has been read.
    pub likeness: Option<usize>,
}

/// The line being read, which carriage returns may redraw.
#[derive(Default)]
struct Line {
    is_begun: bool,
    /// Those since the last carriage return.
    bytes: Vec<u8>,
    is_cut: bool,
    first: Option<String>,
    /// The first of the states that show most of the subject. Each comes with how much that is.
    best: (usize, String),
    last: (usize, String),
}

impl Window {
    pub fn new(wanted: Wanted, line_end: u8) -> Self {
        let (rows, line) = Default::default();
        Self { wanted, line_end, number: 1, more: false, rows, line, likeness: None }
    }

    pub fn feed(&mut self, mut text: &[u8]) {
        while !text.is_empty() && self.number <= *self.wanted.lines.end() {
            let end = memchr::memchr(self.line_end, text);
            if self.wanted.lines.contains(&self.number) {
                let subject = (self.number == self.wanted.cited).then_some(&self.wanted.subject);
                self.line.extend(&text[..end.unwrap_or(text.len())], subject);
            }
            let Some(end) = end else { return };
            self.end_line();
            (text, self.number) = (&text[end + 1..], self.number + 1);
        }
        self.more |= !text.is_empty();
    }

    /// A line shows its last state. The cited one shows the state that is meant, between its first and its last.
    pub fn end_line(&mut self) {
        let (mut line, is_cited) = (take(&mut self.line), self.number == self.wanted.cited);
        if !line.is_begun {
            return;
        }
        line.redraw(is_cited.then_some(&self.wanted.subject));
        // Statements are mostly about where a series starts or ends.
        let (likeness, best) = if line.last.0 == line.best.0 { &line.last } else { &line.best };
        let mut states = vec![&line.last.1];
        if is_cited {
            self.likeness = Some(*likeness);
            states.splice(..0, line.first.iter().chain([best]));
            states.dedup();
        }
        let row = |text| json!({ "number": self.number, "text": text, "isCited": is_cited && text == best });
        self.rows.extend(states.into_iter().map(row));
    }

    pub fn excerpt(&self, part: Option<&str>) -> Value {
        json!({ "part": part, "lines": self.rows, "more": self.more })
    }
}

impl Line {
    fn extend(&mut self, bytes: &[u8], subject: Option<&Subject>) {
        self.is_begun = true;
        for (index, stretch) in bytes.split(|&byte| byte == b'\r').enumerate() {
            if index > 0 {
                self.redraw(subject);
            }
            self.bytes.extend_from_slice(stretch);
            if let Some(excess @ 1..) = self.bytes.len().checked_sub(LINE_BYTES) {
                // The cut must not fall within a character.
                let split = self.bytes[excess..].iter().take(3).take_while(|&byte| byte >> 6 == 0b10).count();
                (self.bytes, self.is_cut) = (self.bytes[excess + split..].to_vec(), true);
            }
        }
    }

    fn redraw(&mut self, subject: Option<&Subject>) {
        let mut lead = if take(&mut self.is_cut) { "…" } else { "" };
        redraws(&decode_line(&take(&mut self.bytes)), &mut |state| {
            if state.trim().is_empty() {
                return;
            }
            self.last = (subject.map_or(0, |it| it.likeness(state)), take(&mut lead).to_owned() + state);
            self.first.get_or_insert_with(|| self.last.1.clone());
            if self.last.0 > self.best.0 {
                self.best = self.last.clone();
            }
        });
    }
}
