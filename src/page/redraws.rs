//! A report cites a line, and a line that was redrawn has many states. This finds the one that a statement is about.

use std::collections::HashSet;

use crate::parse::readings::readings;
use crate::size::{GIB, MIB, as_decimal, show, size};

/// A size tells a bar's states apart best, then its counter, and any other word least.
const SIZE: usize = 10_000;
const COUNTER: usize = 1_000;

#[derive(Clone, Default)]
pub struct Subject {
    sizes: HashSet<String>,
    counts: HashSet<String>,
    words: HashSet<String>,
}

impl Subject {
    pub fn of(statement: &str) -> Self {
        let mut subject = Self::default();
        let text = statement.replace(',', "");
        for word in words(&text) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            match size(&text[start..]) {
                Ok((_, bytes)) => subject.sizes.insert(show(bytes)),
                Err(_) if word.parse::<f64>().is_ok() => subject.counts.insert(word.to_owned()),
                Err(_) => subject.words.insert(word.to_owned()),
            };
        }
        subject
    }

    /// How much of the statement a state shows.
    pub fn likeness(&self, state: &str) -> usize {
        let sizes = readings(state.into()).filter(|reading| {
            let units = reading.unit.map_or(vec![1.0, MIB as f64, GIB as f64], |unit| vec![unit]);
            let mut units = units.into_iter().flat_map(|unit| [unit, as_decimal(unit)]);
            units.any(|unit| self.sizes.contains(&show((reading.amount * unit) as u64)))
        });
        let counter = state.split_once('/').and_then(|(front, _)| words(front).next_back());
        SIZE * sizes.count()
            + COUNTER * usize::from(counter.is_some_and(|counter| self.counts.contains(counter)))
            + words(state).filter(|word| self.words.contains(*word)).count()
    }
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    words.filter(|word| !word.is_empty())
}
