//! A fact that is many lines, for rules to match patterns against.

use crate::haystack::Haystack;
use crate::pattern::Pattern;
use crate::place::Place;
use crate::shape::Shaped;

#[derive(Debug)]
pub struct Lines {
    haystack: Haystack,
    places: Vec<Place>,
}

impl Lines {
    pub fn new<'a>(lines: impl IntoIterator<Item = (impl AsRef<str>, &'a Place)>) -> Self {
        let lines = Vec::from_iter(lines);
        Self::shaped(lines.iter().map(|(text, place)| (Shaped { text: text.as_ref(), shape: None }, *place)))
    }

    pub fn shaped<'a>(lines: impl IntoIterator<Item = (Shaped<'a>, &'a Place)>) -> Self {
        let (lines, places): (Vec<_>, _) =
            lines.into_iter().map(|(line, place)| (line, place.clone())).unzip();
        Self { haystack: Haystack::of(lines), places }
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// The place of the first line that matches.
    pub fn find(&self, pattern: &Pattern) -> Option<&Place> {
        // Without lines, the pattern need not even be parsed.
        self.places.first()?;
        self.places.get(self.haystack.line_at(pattern.first_line(&self.haystack)?)?)
    }

    /// The indexes of all lines that match.
    pub fn matching(&self, pattern: &Pattern) -> impl Iterator<Item = usize> {
        let starts = if self.places.is_empty() { Vec::new() } else { pattern.lines(&self.haystack) };
        starts.into_iter().filter_map(|offset| self.haystack.line_at(offset))
    }
}
