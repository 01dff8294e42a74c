//! The text of a configuration or a script, and places within it.

use std::ops::Range;
use std::sync::Arc;

use crate::fact::{Basis, Cite, CodeSite};
use crate::place::Place;
use crate::text::Line;

/// A longer line is cited, but not shown.
const MAX_SHOWN: usize = 2000;

#[derive(Debug)]
pub struct Text {
    pub name: Arc<str>,
    pub content: String,
    starts: Vec<usize>,
    /// Each line's place in the log that it was pasted into; empty for a file.
    pasted_at: Vec<Place>,
}

impl Text {
    pub fn new(name: Arc<str>, content: String) -> Arc<Self> {
        Self::placed(name, content, Vec::new())
    }

    /// What was read out of a binary file. All of it is cited as that file's first line.
    pub fn lineless(name: Arc<str>, content: String) -> Arc<Self> {
        let places = vec![Place { file: name.clone(), cell: None, line: 1 }; content.lines().count() + 1];
        Self::placed(name, content, places)
    }

    /// Lines of a log, each with the part of it that counts.
    pub fn pasted<'a>(lines: impl IntoIterator<Item = (&'a Line, &'a str)>) -> Arc<Self> {
        let (mut content, mut places) = (String::new(), Vec::new());
        for (line, text) in lines {
            content.extend([text, "\n"]);
            places.push(line.place.clone());
        }
        Self::placed(places.first().map(|place| place.file.clone()).unwrap_or_default(), content, places)
    }

    pub fn placed(name: Arc<str>, content: String, pasted_at: Vec<Place>) -> Arc<Self> {
        let ends = memchr::memchr_iter(b'\n', content.as_bytes()).map(|at| at + 1);
        let starts = [0].into_iter().chain(ends.filter(|&start| start < content.len())).collect();
        Arc::new(Self { name, content, starts, pasted_at })
    }

    pub fn site(self: &Arc<Self>, range: Range<usize>) -> Site {
        Site { text: self.clone(), range, is_guess: false }
    }

    /// The lines, each with its offset.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.starts.iter().copied().zip(self.content.lines())
    }

    pub fn place(&self, offset: usize) -> Place {
        let row = self.row(offset);
        let own = || Place { file: self.name.clone(), cell: None, line: row as u64 + 1 };
        self.pasted_at.get(row).cloned().unwrap_or_else(own)
    }

    /// Whether it is a file as it stands.
    pub fn is_file(&self) -> bool {
        self.pasted_at.is_empty()
    }

    /// The line that holds an offset, without its end.
    pub fn line_at(&self, offset: usize) -> Range<usize> {
        let row = self.row(offset);
        let last_end = self.content.strip_suffix('\n').unwrap_or(&self.content).len();
        self.starts[row]..self.starts.get(row + 1).map_or(last_end, |next| next - 1)
    }

    /// What precedes an offset in its line, if that is only white space.
    pub fn indent_at(&self, offset: usize) -> Option<&str> {
        Some(&self.content[self.line_at(offset).start..offset]).filter(|before| before.trim().is_empty())
    }

    fn row(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset) - 1
    }
}

/// Where a value is written.
#[derive(Debug, Clone)]
pub struct Site {
    pub text: Arc<Text>,
    pub range: Range<usize>,
    /// It is a default, as in `${BATCH:-8}`, and the run may have had another value.
    pub is_guess: bool,
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text) && self.range == other.range
    }
}

impl Site {
    pub fn written(&self) -> &str {
        self.text.content.get(self.range.clone()).unwrap_or_default()
    }

    pub fn place(&self) -> Place {
        self.text.place(self.range.start)
    }

    /// In a file, the cite marks the value itself.
    pub fn cite(&self) -> Cite {
        let start = self.text.starts[self.text.row(self.range.start)];
        let rest = &self.text.content[start..];
        let line = rest[..rest.floor_char_boundary(MAX_SHOWN)].lines().next().unwrap_or_default();
        let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
        let code = (self.text.is_file() && line.len() + 4 < MAX_SHOWN).then(|| CodeSite {
            text: line.to_owned(),
            marked: within(self.range.start)..within(self.range.end.max(self.range.start)),
            changed: None,
            ignores: Vec::new(),
        });
        let basis = if self.is_guess { Basis::Default } else { Basis::Firm };
        Cite { code: code.map(Arc::new), basis, ..Cite::from(&self.place()) }
    }
}
