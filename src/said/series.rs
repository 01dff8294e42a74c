//! Values that someone went through, as in "64, 32 and 16" or "from 4 to 32".

use super::lexicon::Tag;
use super::tokens::{Class, Token};

/// What may stand between two values, beside commas.
const JOINERS: [&str; 6] = ["onto", "or", "joint", "then", "reduce", "still"];
/// In front of one of these, a number is a count of its own.
const UNITS: &str = "gigabytes megabytes billion percent by every counter layer workers process gpu card step epoch \
    duration repetition input frames tokens pixels";

/// Adds a `descent` or an `ascent` from the first value of each series to its last, which is the tag's number.
pub fn with_series(tags: Vec<Tag>, words: &[Token]) -> Vec<Tag> {
    let joins = |at: usize| {
        words[at].class == Class::Pause
            || tags.iter().any(|tag| tag.words.contains(&at) && JOINERS.contains(&tag.concept))
    };
    let follows = |one: &&Tag, next: &&Tag| {
        let is_unit =
            |tag: &Tag| tag.words.start == next.words.end && UNITS.split(' ').any(|it| it == tag.concept);
        let (a, b) = (one.numbers[0], next.numbers[0]);
        // People halve and double a size, so a number that is no multiple is about something else.
        a != b
            && a.max(b) % a.min(b) == 0.0
            && (one.words.end..next.words.start).all(joins)
            && !tags.iter().any(is_unit)
    };
    let numbers = Vec::from_iter(tags.iter().filter(|tag| tag.concept == "number"));
    let spanned = |series: &[&Tag]| {
        let [first, .., last] = *series else { return None };
        let concept = if last.numbers < first.numbers { "descent" } else { "ascent" };
        Some(Tag { concept, words: first.words.start..last.words.end, ..last.clone() })
    };
    let mut all = Vec::from_iter(numbers.chunk_by(follows).filter_map(spanned));
    // "To" is too common to count as a concept anywhere else.
    all.extend(tags.into_iter().filter(|tag| tag.concept != "onto"));
    all.sort_by_key(|tag| tag.words.start);
    all
}
