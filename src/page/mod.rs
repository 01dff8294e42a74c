//! What the web page needs besides the public API: the reports' wording, an input's text, and folders. It may change.

mod form;
mod redraws;
mod share;

pub use self::form::{Conflict, conflicts, has_failure, is_same_job, is_set_up, printed_path};
pub use self::redraws::Subject;
pub use self::share::markdown_for_visitor;
pub use crate::edit::apply::{edited, patch};
pub use crate::folder::{Folder, Sorted, sort_folder};
pub use crate::render::edits::{code as code_beside_edits, place as edit_place, remainder, signed_lines};
pub use crate::render::scrub::report as scrubbed;
use crate::render::words;
pub use crate::render::words::{extent, fallout, no_failure, request};
pub use crate::render::words::{
    holding, is_shown_above, ranked_snapshots, snapshot_course, snapshot_figures, snapshot_title,
};
use crate::report::Cause;
pub use crate::scan::decode_line;
use crate::scan::{Scanner, Sink};
pub use crate::size::{show, show_count};
pub use crate::text::redraws;

/// The heading for these causes, if none of them is the answer.
pub fn undecided(causes: &[Cause]) -> Option<&'static str> {
    words::answer(causes).is_none().then(|| words::undecided(causes))
}

/// Passes on the text of an input in any form that a log may have, or what one cell of a notebook printed.
pub struct TextReader(Scanner<Tap>);

struct Tap(Option<u32>, Take);
type Take = Box<dyn FnMut(&[u8])>;

impl Sink for Tap {
    fn feed(&mut self, text: &[u8]) {
        (self.1)(text);
    }

    fn cell(&self) -> Option<u32> {
        self.0
    }
}

impl TextReader {
    pub fn new(cell: Option<u32>, take: Take) -> Self {
        Self(Scanner::new("", Tap(cell, take), 0))
    }

    /// False if the input is no text.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        self.0.feed(bytes).is_ok()
    }

    /// Gives the cell's code, if there is any.
    pub fn finish(self) -> Option<String> {
        Some(self.0.finish().ok()?.cells.pop()?.source)
    }
}
