//! Where in the user's input something stands.

use std::sync::Arc;

/// A line of a log or of source code, as the user's editor would number it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: Arc<str>,
    /// The notebook cell, counted from 1; `line` then counts within its source or its output.
    pub cell: Option<u32>,
    /// Counted from 1 by newlines: a carriage-return redraw is not a line. 0 in an input that has no lines.
    pub line: u64,
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.cell {
            Some(cell) => write!(formatter, "{}, cell {cell}, line {}", self.file, self.line),
            None => write!(formatter, "{}:{}", self.file, self.line),
        }
    }
}

/// A path in a log may come from any system.
pub const SEPARATORS: [char; 2] = ['/', '\\'];

/// The names of a path's folders and file.
pub fn path_parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(SEPARATORS).filter(|part| !matches!(*part, "" | "."))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or(path)
}

/// How many of their last parts two such paths have in common.
pub fn shared_suffix(printed: &str, given: &str) -> usize {
    printed.rsplit(SEPARATORS).zip(given.rsplit(SEPARATORS)).take_while(|(left, right)| left == right).count()
}
