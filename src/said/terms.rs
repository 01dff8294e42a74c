//! A post as a bag of terms, for `rules/tables/terms.toml`.

use std::collections::BTreeMap;

use super::lexicon::LEXICON;
use super::statements::Part;
use super::tokens::{Class, is_unspaced, tokens};
use crate::place::Place;
use crate::text::Line;

/// Each term, with the first line that has it.
pub type Terms = BTreeMap<String, Place>;

/// The stems of the words, pairs of characters where no spaces tell the words, and each concept in brackets,
/// alone and behind its outcome.
pub fn of<'a>(lines: impl Iterator<Item = &'a Line>, parts: &[Part]) -> Terms {
    let mut terms = Terms::new();
    let mut add = |term: String, place: &Place| _ = terms.entry(term).or_insert_with(|| place.clone());
    for (place, tags) in parts {
        let outcome = tags.iter().map(|tag| tag.concept).find(|it| ["fails", "works"].contains(it));
        for tag in tags {
            let concept = format!("[{}{}]", if tag.is_denied { "not:" } else { "" }, tag.concept);
            outcome.iter().for_each(|outcome| add(format!("{outcome} {concept}"), place));
            add(concept, place);
        }
    }
    for line in lines {
        let words = tokens(&line.text);
        for (at, word) in words.iter().enumerate().filter(|(_, word)| word.class == Class::Word) {
            let next = words.get(at + 1).filter(|next| next.text.starts_with(is_unspaced));
            match (word.text.starts_with(is_unspaced), next) {
                (true, Some(next)) => add(format!("{}{}", word.text, next.text), &line.place),
                _ => add(LEXICON.stem(&word.text).trim_start_matches('=').to_owned(), &line.place),
            }
        }
    }
    terms
}
