//! Splits a line into sentences and clauses, and works out what each clause denies and how it says the job ended.

use std::sync::LazyLock;

use serde::Deserialize;

use super::lexicon::{LEXICON, Tag};
use super::pattern::Sequence;
use super::series;
use super::tokens::{Class, Token, tokens};
use crate::table::table;

const FAILURES: [&str; 5] = ["ran_out", "error", "killed", "cannot", "futile"];
/// They tell of a failure only when denied: "it does not run", "that did not help".
const FAILURES_IF_DENIED: [&str; 4] = ["fine", "enough", "runs", "helps"];
const WORRIES: [&str; 3] = ["ran_out", "memory", "leak"];
/// A denial passes over these to the next concept, as in "not using any GPU".
const SEE_THROUGH: [&str; 13] = [
    "uses",
    "asks",
    "person",
    "still",
    "or",
    "memory",
    "vram",
    "host",
    "main_memory",
    "gpu",
    "around",
    "counter",
    "runs",
];
/// How many words of no concept a denial passes over.
const DENIAL_REACH: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
pub struct Table {
    pub phrases: Vec<Phrase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phrase {
    pub is: &'static str,
    pub any: Vec<Sequence>,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| table!("phrases"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fails,
    Works,
}

/// How a clause follows the one before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    #[default]
    Comma,
    Then,
    Contrast,
    Sentence,
}

#[derive(Debug, Clone, Default)]
pub struct Clause {
    pub tags: Vec<Tag>,
    pub link: Link,
    pub outcome: Option<Outcome>,
}

impl Clause {
    pub fn has(&self, concept: &str) -> bool {
        self.tags.iter().any(|tag| tag.concept == concept && !tag.is_denied)
    }

    pub fn has_any(&self, concepts: &[&str]) -> bool {
        concepts.iter().any(|concept| self.has(concept))
    }
}

/// The clauses of a line, without what its writer only guesses or asks and what a program or a form says.
pub fn seen(line: &str) -> Vec<Clause> {
    let words = tokens(&with_short_quotes(line));
    let tags = series::with_series(LEXICON.tags(&words), &words);
    let (mut clauses, mut start, mut is_quoting) = (Vec::new(), 0, false);
    for sentence in words.split_inclusive(|word| matches!(word.class, Class::Stop | Class::Question)) {
        let range = start..start + sentence.len();
        let mut own: Vec<Tag> = tags.iter().filter(|tag| range.contains(&tag.words.start)).cloned().collect();
        let message = own.iter().position(|tag| tag.concept == "machine");
        own.truncate(message.unwrap_or(own.len()));
        let has = |concept| own.iter().any(|tag| tag.concept == concept);
        let opens_with = |concept| own.iter().any(|tag| tag.concept == concept && tag.words.start == start);
        let is_advice = (has("advice") || opens_with("imperative")) && !has("person");
        // A program's message goes on until the asker speaks again, and may begin within their sentence.
        let is_own = has("person") || !is_quoting && (message.is_none() || has("ran_out"));
        is_quoting = message.is_some() || !is_own;
        if is_own && !is_advice {
            let is_asked = words[range.end - 1].class == Class::Question;
            clauses.extend(without_guesses(split(own, &words), is_asked).into_iter().flat_map(understand));
        }
        start = range.end;
    }
    clauses
}

/// Cuts each quotation to its first sentence, so that the asker's own sentence goes on behind it.
fn with_short_quotes(line: &str) -> String {
    let pieces: Vec<&str> = line.split(['"', '`', '“', '”']).collect();
    let shortened =
        pieces.iter().enumerate().map(|(at, &piece)| match at % 2 == 1 && at + 1 < pieces.len() {
            true => piece.split(". ").next().unwrap_or(piece),
            false => piece,
        });
    shortened.collect::<Vec<_>>().join("`")
}

fn split(tags: Vec<Tag>, words: &[Token]) -> Vec<Clause> {
    let mut clauses = vec![Clause { link: Link::Sentence, ..Clause::default() }];
    let mut read = tags.first().map_or(0, |tag| tag.words.start);
    for tag in tags {
        // The commas of "16, 8 and 4" and the bracket of "batch (8)" end nothing.
        let is_listed = |at: usize| {
            words[at + 1].class == Class::Number
                && (words[at - 1].class == Class::Number || words[at].text == "(")
        };
        let has_paused = (read..tag.words.start).any(|at| words[at].class == Class::Pause && !is_listed(at));
        read = tag.words.end;
        let link = match tag.concept {
            "contrast" => Some(Link::Contrast),
            "then" => Some(Link::Then),
            concept => (concept == "joint" || has_paused).then_some(Link::Comma),
        };
        clauses.extend(link.map(|link| Clause { link, ..Clause::default() }));
        clauses.last_mut().into_iter().for_each(|clause| clause.tags.push(tag.clone()));
    }
    clauses
}

/// A guess runs from the word that marks it to the next contrast, or to "and I". So does a question that "yes" would
/// answer. Of either, only that it is about memory is kept, as `worry`.
fn without_guesses(mut clauses: Vec<Clause>, is_asked: bool) -> Vec<Clause> {
    let mut is_guessing = false;
    for clause in &mut clauses {
        let opening = clause
            .tags
            .iter()
            .find(|tag| !["joint", "contrast", "or"].contains(&tag.concept))
            .map(|tag| tag.words.start);
        let asks = is_asked
            && clause.tags.iter().any(|tag| tag.concept == "asks" && Some(tag.words.start) == opening);
        let goes_on_telling = matches!(&clause.tags[..], [joint, person, ..]
            if joint.concept == "joint" && person.concept == "person" && person.words.start == joint.words.end);
        is_guessing &= clause.link != Link::Contrast && !goes_on_telling;
        is_guessing |= asks || clause.has("asked");
        clause.tags.retain_mut(|tag| {
            is_guessing |= tag.concept == "guess";
            if is_guessing && WORRIES.contains(&tag.concept) {
                tag.concept = "worry";
            }
            !is_guessing || ["person", "worry"].contains(&tag.concept)
        });
    }
    clauses
}

/// Usually one clause; two if it tells of both outcomes, as in "one GPU fine two GPUs crash".
fn understand(mut clause: Clause) -> Vec<Clause> {
    deny(&mut clause.tags);
    for phrase in &TABLE.phrases {
        let found: Vec<Tag> = phrase.any.iter().flat_map(|any| any.find(phrase.is, &clause.tags)).collect();
        clause.tags.extend(found);
    }
    if clause.tags.iter().any(|tag| ["helps", "vanishes"].contains(&tag.concept) && tag.is_denied) {
        clause.tags.push(Tag { concept: "futile", is_denied: false, ..clause.tags[0].clone() });
        return vec![Clause { outcome: Some(Outcome::Fails), ..clause }];
    }
    if clause.has_any(&["vanishes", "stays_away"]) {
        return vec![Clause { outcome: Some(Outcome::Works), ..clause }];
    }
    let mut told: Vec<_> =
        clause.tags.iter().filter_map(|tag| Some((tag.words.clone(), outcome(tag)?))).collect();
    told.sort_by_key(|(words, _)| words.start);
    let Some((first, one)) = told.first().cloned() else { return vec![clause] };
    // "Cannot run normally" is one outcome.
    let differs =
        |(words, other): &&(std::ops::Range<usize>, Outcome)| *other != one && words.start >= first.end;
    let Some((second, other)) = told.iter().find(differs).filter(|_| !clause.has("cannot")) else {
        return vec![Clause { outcome: Some(one), ..clause }];
    };
    let has_subject =
        clause.tags.iter().any(|tag| tag.words.end <= first.start && !SEE_THROUGH.contains(&tag.concept));
    let cut = if has_subject { first.end } else { second.start };
    let (front, back) = clause.tags.into_iter().partition(|tag| tag.words.start < cut);
    vec![
        Clause { tags: front, link: clause.link, outcome: Some(one) },
        Clause { tags: back, link: Link::Comma, outcome: Some(*other) },
    ]
}

fn outcome(tag: &Tag) -> Option<Outcome> {
    match (FAILURES.contains(&tag.concept), tag.is_denied) {
        (true, false) => Some(Outcome::Fails),
        (true, true) => Some(Outcome::Works),
        (false, true) => FAILURES_IF_DENIED.contains(&tag.concept).then_some(Outcome::Fails),
        (false, false) => ["fine", "enough"].contains(&tag.concept).then_some(Outcome::Works),
    }
}

/// A denial covers the next thing that is named, and goes on through "or" and through words for a failure.
fn deny(tags: &mut [Tag]) {
    let (mut reach, mut is_spent) = (None, false);
    for group in tags.chunk_by_mut(|one, next| one.words == next.words) {
        let any = |concepts: &[&str]| group.iter().any(|tag| concepts.contains(&tag.concept));
        let words = group[0].words.clone();
        let goes_on = !is_spent || any(&["or"]);
        if any(&["negation"]) {
            (reach, is_spent) = (Some(words.end + DENIAL_REACH), false);
        } else if reach.is_some_and(|reach| words.start <= reach) && goes_on && !any(&["when"]) {
            is_spent = any(&["loading", "training", "fine"]) || !any(&SEE_THROUGH) && !any(&FAILURES);
            reach = Some(words.end + DENIAL_REACH);
            group.iter_mut().for_each(|tag| tag.is_denied = true);
        } else {
            reach = None;
        }
    }
}
