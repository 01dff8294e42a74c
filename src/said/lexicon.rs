//! From a line of any language to its words' concepts, by `rules/words/`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::tokens::{Token, tokens};
use crate::table::table;

/// The most words in an entry.
const LONGEST: usize = 6;
/// In a shorter word, one slip of the finger too often gives another real word.
const SHORTEST_SWAPPED: usize = 4;
const SHORTEST_CLIPPED: usize = 5;
const SHORTEST_PADDED: usize = 6;
const SHORTEST_MISSPELT: usize = 9;

/// A concept that some words of a sentence express.
#[derive(Debug, Clone)]
pub struct Tag {
    pub concept: &'static str,
    /// Indexes of tokens.
    pub words: Range<usize>,
    /// The figures that it states, such as the two sides of an image.
    pub numbers: Vec<f64>,
    pub is_denied: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
pub struct Language {
    /// `build.rs` reads it.
    #[serde(default, rename = "stemmer")]
    _stemmer: IgnoredAny,
    #[serde(default)]
    unstemmed: String,
    numbers: BTreeMap<&'static str, f64>,
    scales: BTreeMap<&'static str, f64>,
    pub concepts: BTreeMap<&'static str, String>,
}

pub static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(|| table!("words"));
pub static LEXICON: LazyLock<Lexicon> = LazyLock::new(Lexicon::new);

#[derive(Default)]
pub struct Lexicon {
    stemmers: Vec<Stemmer>,
    /// The stem of each word that an entry has.
    stems: BTreeMap<String, String>,
    known_stems: FxHashSet<String>,
    /// By stems between spaces: each concept, with any number that the entry stands for.
    entries: FxHashMap<String, Vec<(&'static str, Option<f64>)>>,
}

impl Lexicon {
    fn new() -> Self {
        let mut lexicon = Self::default();
        for (language, stemmer) in LANGUAGES.iter().zip(include!(concat!(env!("OUT_DIR"), "/stemmers.rs"))) {
            lexicon
                .stems
                .extend(language.unstemmed.split_whitespace().map(|word| (word.into(), format!("={word}"))));
            let mut add = |entry, concept, number| lexicon.add(entry, stemmer.as_ref(), (concept, number));
            for (concept, entries) in &language.concepts {
                entries.split(',').for_each(|entry| add(entry, concept, None));
            }
            language.numbers.iter().for_each(|(entry, &number)| add(entry, "number", Some(number)));
            language.scales.iter().for_each(|(entry, &scale)| add(entry, "scale", Some(scale)));
            lexicon.stemmers.extend(stemmer);
        }
        for (memory, names) in crate::fact::cards::table() {
            names.split(',').for_each(|name| lexicon.add(name, None, ("card", Some(memory.into()))));
        }
        Self { known_stems: lexicon.stems.values().cloned().collect(), ..lexicon }
    }

    fn add(&mut self, entry: &str, stemmer: Option<&Stemmer>, meaning: (&'static str, Option<f64>)) {
        let stem = |word: &String| stemmer.map_or_else(|| word.clone(), |it| it.stem(word).into_owned());
        let words = tokens(entry)
            .into_iter()
            .map(|token| self.stems.entry(token.text).or_insert_with_key(stem).clone());
        let meanings = self.entries.entry(words.collect::<Vec<_>>().join(" ")).or_default();
        if !meanings.contains(&meaning) {
            meanings.push(meaning);
        }
    }

    /// The stem of the word, or of the known word that it is a slip for.
    pub fn stem(&self, word: &str) -> String {
        if let Some(stem) = self.stems.get(word) {
            return stem.clone();
        }
        let stems: Vec<_> = self.stemmers.iter().map(|it| it.stem(word)).collect();
        let inflected = stems.iter().find_map(|stem| self.known_stems.get(&**stem));
        let mistyped = || {
            let slips = |(known, stem): &(&String, &String)| {
                is_slip(word, known)
                    || stems.iter().any(|typed| typed.len() >= SHORTEST_PADDED && is_slip(typed, stem))
            };
            let initial = word.get(..1).filter(|it| it.starts_with(char::is_alphabetic))?;
            let mut alike =
                self.stems.range(initial.to_owned()..).take_while(|(known, _)| known.starts_with(initial));
            alike.find(slips).map(|(_, stem)| stem)
        };
        inflected
            .or_else(mistyped)
            .map_or_else(|| stems.first().map_or(word, |it| it).to_owned(), String::clone)
    }

    /// The concepts of the longest entries that the words hold, from left to right.
    pub fn tags(&self, words: &[Token]) -> Vec<Tag> {
        let stems: Vec<String> = words.iter().map(|word| self.stem(&word.text)).collect();
        let (mut tags, mut at) = (Vec::<Tag>::new(), 0);
        while at < words.len() {
            let entry = (at + 1..=words.len().min(at + LONGEST))
                .rev()
                .find_map(|end| Some((end, self.entries.get(&stems[at..end].join(" "))?.clone())));
            let number = || (at + 1, Vec::from_iter(words[at].number().map(|it| ("number", Some(it)))));
            let (end, meanings) = entry.unwrap_or_else(number);
            for (concept, number) in meanings {
                match tags.last_mut().filter(|last| last.concept == "number" && last.words.end == at) {
                    Some(last) if concept == "scale" => {
                        last.numbers[0] *= number.unwrap_or(1.0);
                        last.words.end = end;
                    }
                    _ => tags.push(Tag {
                        concept,
                        words: at..end,
                        numbers: Vec::from_iter(number),
                        is_denied: false,
                    }),
                }
            }
            at = end;
        }
        tags
    }
}

/// Whether `typed` is `word` with two letters swapped; in a longer word also with one lost or added, and in a long
/// one with one changed.
fn is_slip(typed: &str, word: &str) -> bool {
    let is_near = typed.len().abs_diff(word.len()) <= 1 && typed.bytes().next() == word.bytes().next();
    if !is_near || word.len() < SHORTEST_SWAPPED || strsim::osa_distance(typed, word) != 1 {
        return false;
    }
    match strsim::hamming(typed, word) {
        Ok(2) => true,
        Ok(_) => word.len() >= SHORTEST_MISSPELT,
        Err(_) if typed.len() < word.len() => word.len() >= SHORTEST_CLIPPED,
        Err(_) => word.len() >= SHORTEST_PADDED,
    }
}
