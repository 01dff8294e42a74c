//! Clean lines that remember where they came from.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::fact::Lines;
use crate::place::Place;
use crate::scan::Cell;
use crate::shape::{Shape, Shaped};

/// One input, cleaned.
#[derive(Debug, Clone, Default)]
pub struct Document {
    pub name: Arc<str>,
    /// In input order. For a notebook, the cells' outputs.
    pub lines: Vec<Line>,
    /// The probe's lines from their version on, until they are parsed. A damaged one has no text.
    pub probe_lines: Vec<Line>,
    /// A notebook's code cells.
    pub cells: Vec<Cell>,
    /// What was left out or damaged, as sentences for the user.
    pub notes: Vec<String>,
}

/// What a program printed as one line, or as one redraw of a line.
///
/// Escapes, prefixes, paste damage and trailing spaces are gone, wrapped messages are rejoined, and
/// indentation is kept. The only control character left is the tab. Markdown fences stay as lines.
#[derive(Debug, Clone)]
pub struct Line {
    pub text: String,
    pub place: Place,
    /// Shared by all of its lines in a document.
    pub writer: Arc<Writer>,
    /// `Output` until the log is parsed.
    pub label: Label,
    /// What was stripped from the front. It may name a logger, a level or a time.
    pub prefix: String,
    /// The input before this line was skipped, so the previous line is not its neighbour.
    pub after_gap: bool,
    /// For a failure's line in a large input: how many more like it were counted but not kept.
    pub omitted_repeats: u64,
    /// Known once the prefixes are gone. From then on, whatever changes `text` must call `edit`.
    pub(super) shape: Option<Shape>,
}

/// What a line of a log is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// Figures, settings and anything else that a program prints.
    Output,
    /// A traceback's heading, or the code that it or a warning echoes.
    Frame,
    /// Python that someone pasted.
    Code,
    /// A sentence, whoever wrote it.
    Prose,
    /// A sentence that only the asker can have written.
    Said,
}

/// The process that wrote a line, as far as its prefixes tell. Lines of one process compare equal.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Writer {
    pub host: Option<String>,
    /// The global rank.
    pub rank: Option<u32>,
    pub local_rank: Option<u32>,
    pub pid: Option<u32>,
    /// Any other name that tells processes apart: a pod, a compose service, a Ray actor.
    pub label: Option<String>,
}

/// Several stages look up each line's writer, and a derived hash would feed the hasher many small parts.
impl Hash for Writer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { host, rank, local_rank, pid, label } = self;
        let part = |number: &Option<u32>| number.map_or(0, |number| u64::from(number) + 1);
        state.write_u64(part(rank) ^ part(local_rank) << 20 ^ part(pid) << 32);
        host.iter().chain(label).for_each(|name| name.hash(state));
    }
}

impl Line {
    /// Lines joined for searching, so that each literal is sought once and not once a line.
    pub fn searchable<'a>(lines: impl IntoIterator<Item = &'a Self>) -> Lines {
        Lines::shaped(lines.into_iter().map(|line| (line.into(), &line.place)))
    }

    pub fn new(text: &str, place: Place, writer: Arc<Writer>) -> Self {
        Self {
            text: text.to_owned(),
            place,
            writer,
            prefix: String::new(),
            label: Label::Output,
            after_gap: false,
            omitted_repeats: 0,
            shape: None,
        }
    }

    /// Tells the writers of one document apart without comparing their names.
    pub fn writer_id(&self) -> *const Writer {
        Arc::as_ptr(&self.writer)
    }

    /// Another line from the same place and writer.
    pub fn sibling(&self, text: &str) -> Self {
        Self::new(text, self.place.clone(), self.writer.clone())
    }

    pub(super) fn edit(&mut self) -> &mut String {
        self.shape = None;
        &mut self.text
    }

    /// Moves the first `length` bytes of the text to the prefix.
    pub(super) fn strip(&mut self, length: usize) {
        if length > 0 {
            self.prefix.push_str(&self.text[..length]);
            self.edit().drain(..length);
        }
    }

    /// Appends the text of a line that continues this one.
    pub(super) fn absorb(&mut self, glue: &str, text: &str, omitted_repeats: u64) {
        // Each part of a wrapped message may have been counted; the first part's count stands.
        if omitted_repeats > 0 && !crate::scan::mentions_failure(self.text.as_bytes()) {
            self.omitted_repeats = omitted_repeats;
        }
        self.edit().extend([glue, text]);
    }
}

impl<'t> From<&'t Line> for Shaped<'t> {
    #[inline]
    fn from(line: &'t Line) -> Self {
        Self { text: &line.text, shape: line.shape.or_else(|| Shape::of(&line.text)) }
    }
}
