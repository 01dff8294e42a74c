//! What supports a fact, and how far that can be trusted.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::place::Place;

#[derive(Debug, Clone, PartialEq)]
pub struct Cite {
    pub spot: Spot,
    /// Present when the line is source code worth showing.
    pub code: Option<Arc<CodeSite>>,
    pub basis: Basis,
}

/// A place in an input of any kind.
#[derive(Debug, Clone, PartialEq)]
pub enum Spot {
    Line(Place),
    /// An entry of an input that has no lines, such as a supplied fact.
    Entry(Arc<str>),
}

/// How a value is known, firmest first. Whatever is worked out from it cites it, and so is no firmer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// A program printed it, the code fixes it, or the user supplied it.
    Firm,
    /// The asker's words seem to say so.
    Said,
    /// The code falls back on it, and the run may have had another.
    Default,
}

/// A line of code with the part that matters marked.
#[derive(Debug, Clone, PartialEq)]
pub struct CodeSite {
    pub text: String,
    /// Byte offsets into `text`.
    pub marked: Range<usize>,
    /// The line or lines to put in its place, where there is a mechanical change.
    pub changed: Option<String>,
    /// The ids in a `# whyoom: ignore[...]` comment that covers it; `*` stands for a bare `ignore`.
    pub ignores: Vec<String>,
}

impl Cite {
    pub fn place(&self) -> Option<&Place> {
        match &self.spot {
            Spot::Line(place) => Some(place),
            Spot::Entry(_) => None,
        }
    }
}

/// A sentence that owns up to what it rests on.
pub fn qualified(text: String, cites: &[Cite]) -> String {
    match cites.iter().map(|cite| cite.basis).max() {
        Some(Basis::Default) => {
            text + " (going by a default in the code; the run may have used another value)"
        }
        Some(Basis::Said) if !text.starts_with("you ") => text + " (going by your words)",
        _ => text,
    }
}

impl From<Spot> for Cite {
    fn from(spot: Spot) -> Self {
        Self { spot, code: None, basis: Basis::Firm }
    }
}

impl From<&Place> for Cite {
    fn from(place: &Place) -> Self {
        if place.line == 0 { Spot::Entry(place.file.clone()) } else { Spot::Line(place.clone()) }.into()
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(place) => place.fmt(formatter),
            Self::Entry(name) => name.fmt(formatter),
        }
    }
}
