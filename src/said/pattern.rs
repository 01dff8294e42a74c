//! Patterns over concepts, as `phrases.toml` and `statements.toml` write them.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::lexicon::Tag;

/// How many words `..` stands for at most.
const GAP: usize = 4;

/// One concept, as in `not:release` or `number[2-]`.
#[derive(Debug)]
struct Choice {
    concept: &'static str,
    is_denied: bool,
    range: Option<RangeInclusive<f64>>,
}

/// One place in a sequence.
#[derive(Debug)]
struct Slot {
    choices: Vec<Choice>,
    /// The words there must not also be this concept.
    except: Option<&'static str>,
    /// How many words may stand in front of it.
    gap: usize,
    /// Its number is the sequence's. If no slot's is, the first number is.
    counts: bool,
}

/// Concepts in order, as in `after .. many step|epoch`.
#[derive(Debug, Deserialize)]
#[serde(from = "&'static str", bound(deserialize = "'de: 'static"))]
pub struct Sequence(Vec<Slot>);

/// Sequences that one part of a sentence holds or, behind `!`, lacks.
#[derive(Debug)]
pub struct Conditions(Vec<(bool, Sequence)>);

/// Conditions that each hold for some part of the text.
#[derive(Debug, Deserialize)]
#[serde(from = "&'static str", bound(deserialize = "'de: 'static"))]
pub struct Pattern(pub Vec<Conditions>);

impl Choice {
    fn new(text: &'static str) -> Self {
        let (name, range) =
            text.trim_end_matches(']').split_once('[').map_or((text, None), |(name, range)| {
                let (least, most) = range.split_once('-').unwrap_or((range, range));
                (name, Some(least.parse().unwrap_or(f64::NAN)..=most.parse().unwrap_or(f64::INFINITY)))
            });
        Self { concept: name.trim_start_matches("not:"), is_denied: name.starts_with("not:"), range }
    }

    fn is_in_range(&self, tag: &Tag) -> bool {
        self.range.as_ref().is_none_or(|range| tag.numbers.first().is_some_and(|it| range.contains(it)))
    }
}

impl From<&'static str> for Sequence {
    fn from(text: &'static str) -> Self {
        let (mut slots, mut gap) = (Vec::new(), 0);
        for word in text.split_whitespace() {
            if word == ".." {
                gap = GAP;
                continue;
            }
            let (choices, except) =
                word.split_once('^').map_or((word, None), |(one, other)| (one, Some(other)));
            let choices = choices.trim_start_matches('#').split('|').map(Choice::new).collect();
            slots.push(Slot {
                choices,
                except,
                gap: std::mem::take(&mut gap),
                counts: word.starts_with('#'),
            });
        }
        Self(slots)
    }
}

impl From<&'static str> for Pattern {
    fn from(text: &'static str) -> Self {
        let condition = |text: &'static str| (!text.starts_with('!'), text.trim_start_matches('!').into());
        Self(text.split(" & ").map(|part| Conditions(part.split(" + ").map(condition).collect())).collect())
    }
}

impl Slot {
    /// Whether the tag fills it, and if so whether against a denial.
    fn takes(&self, tag: &Tag, tags: &[Tag]) -> Option<bool> {
        let fits = |it: &&Choice| {
            it.concept == tag.concept && it.is_in_range(tag) && (tag.is_denied || !it.is_denied)
        };
        let choice = self.choices.iter().filter(fits).max_by_key(|choice| choice.is_denied)?;
        let is_excepted =
            |other: &Tag| Some(other.concept) == self.except && other.words.contains(&(tag.words.end - 1));
        (!tags.iter().any(is_excepted)).then_some(tag.is_denied && !choice.is_denied)
    }
}

impl Sequence {
    /// Each stretch of words that fits, as a tag of `concept`. It is denied if a part of it is.
    pub fn find(&self, concept: &'static str, tags: &[Tag]) -> Vec<Tag> {
        let Some((first, rest)) = self.0.split_first() else { return Vec::new() };
        let is_marked = self.0.iter().any(|slot| slot.counts);
        let numbers =
            |so_far: &[f64], slot: &Slot, tag: &Tag| match slot.counts || !is_marked && so_far.is_empty() {
                true => [so_far, &tag.numbers].concat(),
                false => so_far.to_vec(),
            };
        let extend = |found: Tag, slot: &Slot| {
            let is_near =
                |next: &&Tag| (found.words.end..=found.words.end + slot.gap).contains(&next.words.start);
            let fitting =
                tags.iter().filter(is_near).filter_map(|next| Some((next, slot.takes(next, tags)?)));
            let (next, is_denied) = fitting.min_by_key(|(next, _)| next.words.start)?;
            Some(Tag {
                concept,
                words: found.words.start..next.words.end,
                numbers: numbers(&found.numbers, slot, next),
                is_denied: found.is_denied || is_denied,
            })
        };
        let starts = tags.iter().filter_map(|tag| {
            let is_denied = first.takes(tag, tags)?;
            Some(Tag { concept, words: tag.words.clone(), numbers: numbers(&[], first, tag), is_denied })
        });
        starts.filter_map(|start| rest.iter().try_fold(start, extend)).collect()
    }

    #[cfg(test)]
    pub fn concepts(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|slot| slot.choices.iter().map(|choice| choice.concept).chain(slot.except))
    }
}

impl Conditions {
    /// What the first sequence finds, if all conditions hold.
    pub fn find(&self, tags: &[Tag]) -> Option<Vec<Tag>> {
        let mut first = None;
        for (is_wanted, sequence) in &self.0 {
            let mut found = sequence.find("", tags);
            found.retain(|tag| !tag.is_denied);
            if found.is_empty() == *is_wanted {
                return None;
            }
            first.get_or_insert(found);
        }
        first
    }

    #[cfg(test)]
    pub fn concepts(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|(_, sequence)| sequence.concepts())
    }
}
