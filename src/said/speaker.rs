//! Which lines of an input a person wrote.

use super::clauses;
use super::tokens::is_unspaced;
use crate::text::{Label, Line};

/// A post opens or closes with its writer's words, within so many lines.
const EDGE: usize = 12;
/// Of the lines that may be a person's, no more than so many are read, and none that is longer.
pub const MOST_LINES: usize = 200;
pub const MOST_BYTES: usize = 2000;
/// In words.
const SHORTEST_SENTENCE: usize = 5;
/// What a title is about, if it is a post's.
const TROUBLES: [&str; 4] = ["ran_out", "leak", "killed", "shm"];
/// What a first line tells of, if it is a post's and a whole sentence.
const COMPLAINTS: [&str; 5] = ["ran_out", "memory", "error", "cannot", "killed"];

/// The indexes of the lines to read; none if the input is only what programs printed.
pub fn lines_of_asker(lines: &[Line], is_failure: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut is_fenced = false;
    let is_outside_fences = |&at: &usize| {
        let is_fence = lines[at].text.matches("```").count() % 2 == 1;
        is_fenced ^= is_fence;
        !is_fenced && !is_fence
    };
    let written: Vec<usize> = (0..lines.len()).filter(|&at| !lines[at].text.trim().is_empty()).collect();
    if !is_post(&written, lines, is_failure) {
        return Vec::new();
    }
    let is_written = |&at: &usize| match written[0] == at {
        true => is_title(&lines[at]) || is_sentence(&lines[at]),
        false => may_be_written(&lines[at]) && !is_raised(&lines[at]),
    };
    written.iter().copied().filter(is_outside_fences).filter(is_written).take(MOST_LINES).collect()
}

fn is_post(written: &[usize], lines: &[Line], is_failure: impl Fn(usize) -> bool) -> bool {
    let edges = written.iter().take(EDGE).chain(written.iter().skip(EDGE).rev().take(EDGE));
    // The test for a sentence spares most logs the loading of the vocabulary.
    let sentences: Vec<usize> = edges.copied().filter(|&at| is_sentence(&lines[at])).collect();
    let says =
        |at: usize, concepts: &[&str]| clauses::seen(&lines[at].text).iter().any(|it| it.has_any(concepts));
    let is_told = |&at: &usize| !is_failure(at) && !clauses::seen(&lines[at].text).is_empty();
    let opens_post = |&title: &usize| {
        let (is_short, is_sentence) = (written.len() <= 2 * EDGE, sentences.contains(&title));
        let has_sentence = sentences.iter().any(is_told);
        is_short && has_sentence
            || (is_short || has_sentence) && !is_failure(title) && says(title, &TROUBLES)
            || is_sentence && !lines[title].text.contains(':') && says(title, &COMPLAINTS)
    };
    sentences.iter().any(|&at| lines[at].text.ends_with(['?', '？']) && is_told(&at) || says(at, &["person"]))
        || written.first().filter(|&&at| is_title(&lines[at])).is_some_and(opens_post)
}

fn is_sentence(line: &Line) -> bool {
    has_words(line) && !line.text.starts_with(' ') && !is_raised(line) && may_be_written(line)
}

fn has_words(line: &Line) -> bool {
    let is_word = |word: &&str| word.trim_end_matches([',', '.', '!', '?']).chars().all(char::is_lowercase);
    let pieces = line.text.split_whitespace();
    let (all, words) = (pieces.clone().count(), pieces.filter(is_word).count());
    line.label == Label::Prose
        || words >= SHORTEST_SENTENCE && words * 2 > all
        || line.text.contains(is_unspaced)
}

fn is_title(line: &Line) -> bool {
    !line.text.starts_with("Traceback")
        && !line.text.contains('|')
        && !is_raised(line)
        && may_be_written(line)
}

/// Whether it begins with the name of an exception.
fn is_raised(line: &Line) -> bool {
    let first = line.text.split_whitespace().next().unwrap_or_default();
    ["Error:", "ERROR:", "Exception", "Exception:"].iter().any(|end| first.ends_with(end))
}

fn may_be_written(line: &Line) -> bool {
    let text = line.text.trim();
    // "with batch 8 I get:" has the shape of a Python statement.
    let is_lead_in = text.ends_with(':') && !text.contains(['(', '[']) && !line.text.starts_with(' ');
    // A quotation mark, or the number of `cat -n`, is no program's signature, as `wandb:` is.
    let is_logged = line.prefix.contains(char::is_alphabetic)
        || line.prefix.matches(char::is_numeric).count() > 4
        || text
            .split_once(": ")
            .is_some_and(|(name, _)| name.len() > 3 && name.chars().all(|c| c.is_ascii_lowercase()));
    // Code that was pasted without a fence may be too plain to be labelled. An item of a list may name a call.
    let is_item = text.starts_with("- ") || text.starts_with("* ");
    let is_call = text.split_once('(').is_some_and(|(name, _)| name.ends_with(char::is_alphanumeric));
    let is_codelike = line.text.starts_with(' ') || text.contains(" = ") || is_call || text.starts_with("--");
    let is_worded =
        has_words(line) || is_item || !is_codelike && (text.contains(' ') || !text.contains(['=', '/', '_']));
    line.label != Label::Frame
        && (line.label != Label::Code || is_lead_in)
        && is_worded
        && !is_logged
        && line.place.cell.is_none()
        && text.len() <= MOST_BYTES
        && text.matches(char::is_alphabetic).count() * 3 >= text.chars().count()
        && !text.contains("Warning:")
        && !text.contains("%|")
        && !text.starts_with("<img")
}
