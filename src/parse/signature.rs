//! Failures that print no allocator figures, recognised by `rules/tables/signatures.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde::Deserialize;

use super::message::Failure;
use crate::fact::Lines;
use crate::pattern::Pattern;
use crate::report::{Backend, Resource};
use crate::shape::{Shaped, by_shape};
use crate::size;
use crate::table::table;
use crate::text::Line;

/// How far before and after a match its `unless_near` pattern is sought.
const NEAR: (usize, usize) = (300, 30);
/// How many lines below a match may hold its figures.
const FIGURE_LINES: usize = 4;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| table!("signatures"));

/// The stems that are words, which a line's shape shows, and those with a digit.
static STEMS: LazyLock<[AhoCorasick; 2]> = LazyLock::new(|| {
    let mut builder = AhoCorasick::builder();
    // A DFA would take longer to build than most logs take to search.
    builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::NoncontiguousNFA));
    let stems = |wanted: bool| TABLE.stems.iter().filter(move |stem| stem.contains(is_digit) == wanted);
    [false, true].map(|has_digit| builder.build(stems(has_digit)).expect("the stems are few"))
});

/// The file's header explains each key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    stems: Vec<String>,
    pub handled: Pattern,
    pub went_on: Pattern,
    pub finished: Pattern,
    pub lacking: Pattern,
    pub signature: Vec<Signature>,
    pub fallout: Vec<Fallout>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub id: String,
    title: String,
    #[serde(rename = "match")]
    pattern: Pattern,
    #[serde(default)]
    backend: Backend,
    resource: Option<Resource>,
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    uncertain: bool,
    #[serde(default)]
    pub everyday: bool,
    #[serde(default)]
    wraps: bool,
    unless: Option<Pattern>,
    unless_near: Option<Pattern>,
    #[serde(default)]
    figures: Vec<Figures>,
    #[cfg(test)]
    pub examples: Vec<String>,
    #[cfg(not(test))]
    #[serde(rename = "examples")]
    _examples: serde::de::IgnoredAny,
}

/// What a message says about the process that it concerns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// An error, which the program may or may not catch.
    #[default]
    Error,
    /// The process was killed from outside, so any frames are arbitrary.
    Kill,
    /// The program says that it caught the error and will try something else.
    Caught,
    /// The process lived to print a count of its failures.
    Counted,
    /// It accompanies a fuller message, and counts only where that is missing.
    StandIn,
}

/// An error that follows from an earlier failure.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallout {
    #[serde(rename = "match")]
    pub pattern: Pattern,
    #[serde(default)]
    pub ends_job: bool,
}

/// A pattern whose named groups are figures.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct Figures {
    pattern: Pattern,
    names: Vec<String>,
}

impl From<String> for Figures {
    fn from(source: String) -> Self {
        let names = source.split("(?P<").skip(1).filter_map(|rest| rest.split('>').next());
        let names = names.filter(|&name| name != "unit").map(str::to_owned).collect();
        Self { names, pattern: source.into() }
    }
}

impl Table {
    pub fn is_fallout(&self, text: &str) -> bool {
        self.fallout.iter().any(|kind| kind.pattern.is_match(text))
    }
}

impl Signature {
    /// Where in the line it matches.
    pub fn start(&self, line: &str) -> Option<usize> {
        if self.unless.as_ref().is_some_and(|unless| unless.is_match(line)) {
            return None;
        }
        self.pattern.find(line).map(|start| line.floor_char_boundary(start))
    }

    /// The failure, and how many of the following lines its figures took up.
    pub fn read<'a>(&self, line: &'a str, following: impl Iterator<Item = &'a str>) -> (Failure, usize) {
        let default_resource = if self.backend == Backend::Host { Resource::Host } else { Resource::Device };
        let mut failure = Failure {
            kind: self.id.clone(),
            title: self.title.clone(),
            message: line.trim().to_owned(),
            backend: self.backend,
            resource: self.resource.unwrap_or(default_resource),
            uncertain: self.uncertain,
            ..Failure::default()
        };
        let below = following
            .take(FIGURE_LINES)
            .take_while(|next| !self.pattern.is_match(next) || self.joins(line, next));
        let lines: Vec<&str> = std::iter::once(line).chain(below).collect();
        let mut continued = 0;
        for figures in &self.figures {
            if let Some(offset) = lines.iter().position(|line| figures.record(line, &mut failure)) {
                continued = continued.max(offset);
            }
        }
        (failure, continued)
    }

    /// Whether `next`, which matches too, only adds figures that `line` lacks.
    fn joins(&self, line: &str, next: &str) -> bool {
        self.figures.iter().any(|figures| figures.pattern.is_match(next) && !figures.pattern.is_match(line))
    }
}

impl Figures {
    fn record(&self, line: &str, failure: &mut Failure) -> bool {
        let Some(captures) = self.pattern.captures(line) else { return false };
        let text = |name: &str| line.get(captures.get_group_by_name(name)?.range());
        let unit = text("unit").and_then(|unit| size::unit(unit).ok()).map_or(1.0, |(_, bytes)| bytes);
        for name in &self.names {
            let Some((rest, number)) = text(name).and_then(|text| size::decimal(text).ok()) else { continue };
            let own_unit = size::unit(rest.trim_start()).ok().map(|(_, bytes)| bytes);
            let value = number * own_unit.unwrap_or(unit);
            let bytes = Some(value.round() as u64);
            match name.split_once('[').map_or((name.as_str(), false), |(name, _)| (name, true)) {
                ("tried", _) => (failure.tried, failure.tried_is_exact) = (bytes, true),
                ("capacity", _) => failure.capacity = bytes,
                ("free", _) => failure.free = bytes,
                ("device", _) => failure.device = Some(number as u32),
                (name, adds) => match failure.extras.iter_mut().find(|(known, _)| known == name) {
                    Some((_, total)) if adds => *total += value,
                    Some(_) => {}
                    None => failure.extras.push((name.to_owned(), value)),
                },
            }
        }
        true
    }
}

/// Whether the line deserves a closer look. Memory columns and the digits of a loss, which are on
/// every line of some logs, do not count.
pub fn has_stem(line: Shaped<'_>) -> bool {
    by_shape!(line, |shape| has_any(&STEMS[0], shape) => bool) || has_any(&STEMS[1], line.text)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

fn has_any(stems: &AhoCorasick, text: &str) -> bool {
    stems.find_iter(text).any(|stem| {
        let (before, after) = (&text[..stem.start()], &text[stem.end()..]);
        match &text[stem.range()] {
            "emory" => !after.trim_start_matches([':', '=', ' ']).starts_with(is_digit),
            stem if stem.ends_with(is_digit) => {
                !before.ends_with(|c| is_digit(c) || c == '.') && !after.starts_with(is_digit)
            }
            _ => true,
        }
    })
}

/// The signature that encloses an allocator message in this line.
pub fn wrapper(line: &str) -> Option<&'static Signature> {
    TABLE.signature.iter().find(|signature| signature.wraps && signature.pattern.is_match(line))
}

/// Applies the signatures to one document.
pub struct Matcher<'a> {
    lines: &'a [Line],
    /// For each line that any match, the signatures in the table's order.
    matches: HashMap<usize, Vec<&'static Signature>>,
    whole: Option<Lines>,
    excuses: HashMap<*const Signature, Vec<usize>>,
}

impl<'a> Matcher<'a> {
    /// Matches texts, each of which starts at the line with that index.
    pub fn new(lines: &'a [Line], texts: impl Iterator<Item = (usize, impl AsRef<str>)>) -> Self {
        let (candidates, texts): (Vec<usize>, Vec<_>) = texts.unzip();
        let mut matches: HashMap<_, Vec<_>> = HashMap::new();
        if !candidates.is_empty() {
            let searchable = Lines::new(texts.iter().zip(candidates.iter().map(|&at| &lines[at].place)));
            for signature in &TABLE.signature {
                for position in searchable.matching(&signature.pattern) {
                    matches.entry(candidates[position]).or_default().push(signature);
                }
            }
        }
        Self { lines, matches, whole: None, excuses: HashMap::new() }
    }

    /// The first signature that matches the line at `at`, is accepted, and has no excuse near it.
    pub fn first(&mut self, at: usize, accepts: impl Fn(&Signature) -> bool) -> Option<&'static Signature> {
        let mut matches = self.matches.remove(&at)?.into_iter();
        matches.find(|signature| accepts(signature) && !self.is_excused(signature, at))
    }

    /// Whether a line near the one at `at` gives the match another explanation.
    fn is_excused(&mut self, signature: &'static Signature, at: usize) -> bool {
        let Some(pattern) = &signature.unless_near else { return false };
        let whole = self.whole.get_or_insert_with(|| Line::searchable(self.lines));
        let excuses = self.excuses.entry(signature).or_insert_with(|| whole.matching(pattern).collect());
        let first = excuses.partition_point(|&excuse| excuse + NEAR.0 < at);
        excuses.get(first).is_some_and(|&excuse| excuse <= at + NEAR.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::failure;
    use crate::text::Document;

    #[test]
    fn every_pattern_compiles() {
        let of_signatures = TABLE.signature.iter().flat_map(|signature| {
            let figures = signature.figures.iter().map(|figures| &figures.pattern);
            figures.chain([&signature.pattern]).chain(&signature.unless).chain(&signature.unless_near)
        });
        let fallout = TABLE.fallout.iter().map(|fallout| &fallout.pattern);
        for pattern in of_signatures.chain(fallout).chain([
            &TABLE.handled,
            &TABLE.went_on,
            &TABLE.finished,
            &TABLE.lacking,
        ]) {
            assert_eq!(pattern.check(), Ok(()), "{pattern:?}");
        }
    }

    #[test]
    fn every_example_is_one_failure_of_its_own_kind() {
        for signature in &TABLE.signature {
            assert!(!signature.examples.is_empty(), "{} has no example", signature.id);
            for example in &signature.examples {
                let found = failure::find(&Document::plain("log", example).lines);
                let kinds: Vec<_> = found
                    .iter()
                    .map(|found| (found.failure.kind.as_str(), found.failure.uncertain))
                    .collect();
                assert_eq!(kinds, [(signature.id.as_str(), signature.uncertain)], "{example}");
            }
        }
    }
}
