//! Which lines of an input a person wrote.

use super::clauses::{self, Clause};
use super::tokens::is_unspaced;
use crate::text::{Label, Line};

/// A post opens or closes with its writer's words, within so many lines.
const EDGE: usize = 12;
const TERSE_POST: usize = 4 * EDGE;
/// Of the lines that may be a person's, no more than so many are read, and none that is longer.
pub const MOST_LINES: usize = 200;
pub const MOST_BYTES: usize = 2000;
/// In words.
const SHORTEST_SENTENCE: usize = 5;
/// What a title is about, if it is a post's.
const TROUBLES: [&str; 4] = ["ran_out", "leak", "killed", "shm"];
/// What a first line tells of, if it is a post's and a whole sentence.
const COMPLAINTS: [&str; 5] = ["ran_out", "memory", "error", "cannot", "killed"];
/// In bytes, as "Hello everyone,".
const LONGEST_GREETING: usize = 16;
/// When a title says that it happens.
const LINKS: [&str; 3] = ["when", "around", "after"];
const OCCASIONS: [&str; 6] = ["stage", "late", "second_epoch", "second_step", "nth_time", "many_gpus"];
/// The words of "RuntimeError: CUDA error: out of memory".
const BARE_MESSAGE: usize = 6;
/// So many plain words in a row make a sentence of a line that names a call.
const PHRASE: usize = 3;

/// The indexes of the lines to read; none if the input is only what programs printed.
pub fn lines_of_asker(lines: &[Line], is_failure: impl Fn(usize) -> bool) -> Vec<usize> {
    let written: Vec<usize> = (0..lines.len()).filter(|&at| !lines[at].text.trim().is_empty()).collect();
    let own = || {
        let mut is_fenced = false;
        let is_outside_fences = move |&at: &usize| {
            is_fenced ^= is_fence(&lines[at]);
            !is_fenced && !is_fence(&lines[at])
        };
        let is_written = |&at: &usize| match written[0] == at {
            true => is_title(&lines[at]) || is_sentence(&lines[at]),
            false => may_be_written(&lines[at]) && !is_raised(&lines[at]),
        };
        written.iter().copied().filter(is_outside_fences).filter(is_written).take(MOST_LINES)
    };
    // An issue form may put its writer's words between a list of versions and a log.
    let is_form = written.iter().take(EDGE).any(|&at| is_fence(&lines[at]) || is_form_heading(&lines[at]));
    let is_filled_in = || own().any(|at| is_sentence(&lines[at]) && says(&lines[at], &["person"]));
    // Few words may stand around a fenced block. Only a model's long output has fences too.
    let is_terse = || {
        let tells = |at: usize| !is_failure(at) && says(&lines[at], &TROUBLES);
        written.len() <= TERSE_POST && is_title(&lines[written[0]]) && own().any(tells)
    };
    match is_post(&written, lines, &is_failure) || is_form && (is_filled_in() || is_terse()) {
        true => own().collect(),
        false => Vec::new(),
    }
}

fn is_post(written: &[usize], lines: &[Line], is_failure: impl Fn(usize) -> bool) -> bool {
    let edges = written.iter().take(EDGE).chain(written.iter().skip(EDGE).rev().take(EDGE));
    // The test for a sentence spares most logs the loading of the vocabulary.
    let sentences: Vec<usize> = edges.copied().filter(|&at| is_sentence(&lines[at])).collect();
    let is_told = |&at: &usize| !is_failure(at) && !clauses::seen(&lines[at].text).is_empty();
    let opens_post = |&at: &usize| {
        let (title, is_short) = (&lines[at], written.len() <= 2 * EDGE);
        let has_sentence = sentences.iter().any(is_told);
        let is_greeting = || title.text.len() <= LONGEST_GREETING && says(title, &["person"]);
        let is_plain = !title.text.contains(':');
        is_short && (has_sentence || is_greeting())
            || (is_short || has_sentence) && !is_failure(at) && says(title, &TROUBLES)
            || is_plain && sentences.contains(&at) && says(title, &COMPLAINTS)
            || is_plain && is_short && !title.text.contains(char::is_numeric) && is_about_memory(title)
            || tells_when(title) && (!is_failure(at) || title.text.contains("of memory"))
    };
    let is_asked = |at: usize| lines[at].text.ends_with(['?', '？']) && is_told(&at);
    sentences.iter().any(|&at| is_asked(at) || says(&lines[at], &["person"]))
        || written.first().filter(|&&at| is_title(&lines[at])).is_some_and(opens_post)
}

fn says(line: &Line, concepts: &[&str]) -> bool {
    clauses::seen(&line.text).iter().any(|clause| clause.has_any(concepts))
}

/// As in "High memory use in validation".
fn is_about_memory(title: &Line) -> bool {
    says(title, &["memory"]) && says(title, &OCCASIONS)
}

/// Whether it says when memory runs out, which no allocator knows.
fn tells_when(title: &Line) -> bool {
    let opening = title.text.split(". ").next().unwrap_or_default().to_lowercase();
    // Spares a bare message the loading of the vocabulary.
    let says_more =
        !is_raised(title) || !opening.contains(['(', '=']) && opening.split(' ').count() > BARE_MESSAGE;
    let tells = |it: &Clause| it.has_any(&TROUBLES) && it.has_any(&LINKS) && it.has_any(&OCCASIONS);
    says_more
        && (opening.contains("memory") || opening.contains("oom"))
        && clauses::seen(&opening).iter().any(tells)
}

fn is_fence(line: &Line) -> bool {
    line.text.matches("```").count() % 2 == 1
}

/// Logs of language models are full of "### Instruction:".
fn is_form_heading(line: &Line) -> bool {
    ["## ", "### ", "**"].iter().any(|mark| line.text.starts_with(mark)) && !line.text.contains(':')
}

fn is_sentence(line: &Line) -> bool {
    let is_at_margin = !line.text.starts_with(' ') || is_first_person(line);
    !has_signature(line) && has_words(line) && is_at_margin && !is_raised(line) && may_be_written(line)
}

/// Such a line is a person's, even if it is indented or shaped like a logger's line or a statement.
fn is_first_person(line: &Line) -> bool {
    !line.text.contains(['#', '=', '"'])
        && line.text.split(' ').any(|word| ["I", "I'm", "I've", "my"].contains(&word))
        && (has_words(line) || has_phrase(&line.text))
}

fn has_words(line: &Line) -> bool {
    let is_word = |word: &&str| word.trim_end_matches([',', '.', '!', '?']).chars().all(char::is_lowercase);
    let pieces = line.text.split_whitespace();
    let (all, words) = (pieces.clone().count(), pieces.filter(is_word).count());
    line.label == Label::Prose
        || words >= SHORTEST_SENTENCE && words * 2 > all
        || line.text.contains(is_unspaced)
}

fn has_phrase(text: &str) -> bool {
    let words: Vec<_> = text.trim_end_matches(['.', ':']).split(' ').collect();
    let is_plain = |word: &&str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    !text.contains(['#', '"']) && words.windows(PHRASE).any(|run| run.iter().all(is_plain))
}

fn is_title(line: &Line) -> bool {
    !["Traceback", "FAILED "].iter().any(|start| line.text.starts_with(start))
        && !line.text.contains('|')
        && may_be_written(line)
        && (!is_raised(line) || tells_when(line))
}

/// Whether it begins with the name of an exception, or is a runtime's or a test runner's verdict.
fn is_raised(line: &Line) -> bool {
    let first = line.text.split_whitespace().next().unwrap_or_default();
    ["Error:", "ERROR:", "Exception", "Exception:"].iter().any(|end| first.ends_with(end))
        || first == "FAILED"
        || line.text.contains("FATAL ERROR:")
}

/// A quotation mark, or the number of `cat -n`, is no program's signature, as `wandb:` is.
fn has_signature(line: &Line) -> bool {
    line.prefix.contains(char::is_alphabetic) || line.prefix.matches(char::is_numeric).count() > 4
}

fn may_be_written(line: &Line) -> bool {
    if has_signature(line) {
        return false;
    }
    let text = line.text.trim();
    // "with batch 8 I get:" has the shape of a Python statement.
    let is_lead_in = text.ends_with(':')
        && (!text.contains(['(', '[']) || is_first_person(line))
        && !line.text.starts_with(' ');
    let is_logged = text.split_once(": ").is_some_and(|(name, _)| {
        name.len() > 3 && name.chars().all(|c| c.is_ascii_lowercase()) && !is_first_person(line)
    });
    // Code that was pasted without a fence may be too plain to be labelled. An item of a list may name a call.
    let is_item = text.starts_with("- ") || text.starts_with("* ");
    let is_call = text.split_once('(').is_some_and(|(name, _)| name.ends_with(char::is_alphanumeric));
    let is_codelike = line.text.starts_with(' ')
        || text.contains(" = ")
        || is_call && !has_phrase(text)
        || text.starts_with("--");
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
