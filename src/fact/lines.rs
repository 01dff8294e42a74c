//! A fact that is many lines, for rules to match patterns against.

use crate::pattern::{Haystack, Pattern};
use crate::place::Place;

#[derive(Debug, Default)]
pub struct Lines {
    haystack: Haystack,
    starts: Vec<usize>,
    places: Vec<Place>,
}

impl Lines {
    pub fn new<'a>(lines: impl IntoIterator<Item = (impl AsRef<str>, &'a Place)>) -> Self {
        let (lines, places): (Vec<_>, Vec<_>) =
            lines.into_iter().map(|(line, place)| (line, place.clone())).unzip();
        let mut text = String::with_capacity(lines.iter().map(|line| line.as_ref().len() + 1).sum());
        let mut starts = Vec::with_capacity(lines.len());
        for line in lines {
            if !starts.is_empty() {
                text.push('\n');
            }
            starts.push(text.len());
            text.push_str(line.as_ref());
        }
        Self { haystack: Haystack::new(text), starts, places }
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// The place of the first line that matches.
    pub fn find(&self, pattern: &Pattern) -> Option<&Place> {
        self.places.get(self.index(pattern.first_line(&self.haystack)?)?)
    }

    /// The indexes of all lines that match.
    pub fn matching(&self, pattern: &Pattern) -> impl Iterator<Item = usize> {
        pattern.lines(&self.haystack).into_iter().filter_map(|offset| self.index(offset))
    }

    fn index(&self, offset: usize) -> Option<usize> {
        self.starts.partition_point(|&start| start <= offset).checked_sub(1)
    }
}
