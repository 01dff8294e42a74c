//! A failure and its surroundings as a bag of terms, by which it is compared with other reports.

use std::sync::LazyLock;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Gathered;
use crate::fact::Expression;
use crate::incident::{Incident, Scene};
use crate::place::{Place, file_name};
use crate::said::is_unspaced;
use crate::shape::Shaped;
use crate::table::table;
use crate::text::Line;

/// The lines that are read: the first, and those around the failure. So much of each.
const OPENING_LINES: usize = 6;
const LINES_BEFORE: usize = 30;
const LINES_AFTER: usize = 20;
const LINE_BYTES: usize = 600;
const INNER_FRAMES: usize = 2;
/// A word's first letters stand for all its forms.
const STEM_BYTES: usize = 6;
/// More terms of one kind than this count for less each, so that length alone proves nothing.
const USUAL_COUNT: f64 = 15.0;

static SITUATIONS: LazyLock<IndexMap<&str, Expression>> = LazyLock::new(|| table!("situations"));

pub struct Term {
    /// A word as it is, `@word` in an inner frame, `[concept]`, or `:name` for a situation or a statement.
    pub name: String,
    pub worth: f64,
    /// The first line that has it.
    pub place: Option<Place>,
}

pub fn of(incident: &Incident<'_>, Gathered { heard, facts, .. }: &Gathered) -> Vec<Term> {
    let (scene, failure) = (&incident.scene, &incident.occurrences[incident.primary]);
    let (mut words, mut framed, mut shapes) = (Bag::default(), Bag::default(), FxHashSet::default());
    let is_new = |line: &&Line| Shaped::from(*line).shape.is_none_or(|shape| shapes.insert(shape));
    for line in telling_lines(scene).filter(|line| !heard.struck.contains(&line.place)).filter(is_new) {
        // The rest of an allocator's message tells only its version; its figures are in the situations.
        let text = line.text.split("ried to allocate").next().unwrap_or_default();
        let text = &text[..text.floor_char_boundary(LINE_BYTES)];
        // A folder's name says nothing of what runs in it.
        text.split_ascii_whitespace().for_each(|token| words.add_words("", file_name(token), &line.place));
    }
    for frame in failure.frames.iter().rev().take(INNER_FRAMES) {
        for text in [file_name(&frame.file), &frame.function, &frame.code] {
            framed.add_words("@", &text[..text.floor_char_boundary(LINE_BYTES)], &frame.place);
        }
    }
    let concepts = heard.concepts.iter().map(|(concept, place)| (concept.clone(), Some(place.clone())));
    let holding = SITUATIONS.iter().filter(|(_, when)| when.holds(facts)).map(|(name, _)| *name);
    let named =
        holding.chain(heard.statements.iter().map(|it| &*it.fact)).map(|name| (format!(":{name}"), None));
    let terms = |Bag(bag)| {
        let worth = (USUAL_COUNT / bag.len() as f64).min(1.0).sqrt();
        bag.into_iter().map(move |(name, place)| Term { name, worth, place })
    };
    let whole = named.map(|(name, place)| Term { name, worth: 1.0, place });
    [words, framed, Bag(concepts.collect())].into_iter().flat_map(terms).chain(whole).collect()
}

/// Other ranks' lines are passed over, or how they happen to interleave would decide what is near.
fn telling_lines<'s>(scene: &'s Scene<'_>) -> impl Iterator<Item = &'s Line> {
    let (before, after) = scene.lines.split_at(scene.failure_at);
    let rank = before.last().and_then(|line| line.writer.rank);
    let is_own = move |line: &&&Line| line.writer.rank.zip(rank).is_none_or(|(its, own)| its == own);
    let leading = Vec::from_iter(before.iter().rev().filter(is_own).take(LINES_BEFORE));
    let opening = scene.lines.iter().filter(is_own).take(OPENING_LINES);
    opening.chain(leading.into_iter().rev()).chain(after.iter().filter(is_own).take(LINES_AFTER)).copied()
}

#[derive(Default)]
struct Bag(IndexMap<String, Option<Place>, FxBuildHasher>);

impl Bag {
    /// Names come apart at capitals too. Where no spaces tell the words, each pair of characters is one.
    fn add_words(&mut self, mark: &str, text: &str, place: &Place) {
        let mut add = |word: &str| {
            let mut term = [mark, word].concat();
            term.make_ascii_lowercase();
            self.0.entry(term).or_insert_with(|| Some(place.clone()));
        };
        let is_one_word = |a: &u8, b: &u8| {
            a.is_ascii_alphabetic()
                && (b.is_ascii_lowercase() || a.is_ascii_uppercase() && b.is_ascii_uppercase())
        };
        for word in text.as_bytes().chunk_by(is_one_word).filter(|word| word.len() > 1) {
            add(str::from_utf8(&word[..word.len().min(STEM_BYTES)]).unwrap_or_default());
        }
        for (at, first) in if text.is_ascii() { "" } else { text }.match_indices(is_unspaced) {
            let next = text[at + first.len()..].chars().next().filter(|&next| is_unspaced(next));
            next.into_iter().for_each(|next| add(&text[at..at + first.len() + next.len_utf8()]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fact::Kind;

    #[test]
    fn situations_are_conditions() {
        SITUATIONS.iter().for_each(|(name, when)| assert_eq!(when.check(), Ok(Kind::Flag), "{name}"));
    }

    #[test]
    fn names_come_apart_into_stems() {
        let mut bag = Bag::default();
        bag.add_words(
            "@",
            "self.valLoader2(GPU_validation) x 显存不够",
            &Place { file: "log".into(), cell: None, line: 1 },
        );
        assert_eq!(
            Vec::from_iter(bag.0.into_keys()).join(" "),
            "@self @val @loader @gpu @valida @显存 @存不 @不够"
        );
    }
}
