//! Finds Python among prose and logs.

use std::ops::Range;

use super::listing::{Listing, Origin};
use super::logical::indent_width;
use super::repair::{self, BLOCK_WORDS, Piece, Raw, first_word};
use crate::parse::label::{MAX_LINE_BYTES, PRINTED, is_surely_code, unwrapped};
use crate::text::{Document, Label, Line};

/// Lines this far from any that is surely code are not looked at, which keeps large logs cheap.
const REACH: usize = 150;
const SHORT_POST: usize = 60;
const STATEMENT_WORDS: &[&str] =
    &["import", "from", "return", "del", "pass", "break", "continue", "raise", "yield", "assert", "global"];

/// The code in `document`'s lines, if there is any.
pub fn find(document: &Document, max_bytes: usize) -> Option<Listing> {
    let lines = &document.lines;
    let anchors: Vec<usize> = (0..lines.len())
        .filter(|&at| lines[at].label == Label::Code && is_surely_code(unwrapped(&lines[at].text)))
        .collect();
    let (mut pieces, mut budget) = (Vec::new(), max_bytes);
    for group in anchors.chunk_by(|earlier, later| later - earlier <= 2 * REACH) {
        let window = group[0].saturating_sub(REACH)..lines.len().min(group[group.len() - 1] + REACH);
        gather(lines, window, &mut pieces, &mut budget);
    }
    let runs = || pieces.chunk_by(|_, next| !next.starts_afresh);
    let is_sure = |run: &[Piece]| run.iter().any(|piece| is_surely_code(&piece.code));
    let is_settings =
        |run: &[Piece]| run.iter().all(|piece| piece.code.is_empty() || piece.code.contains(" = "));
    // A long log echoes a line of code here and there; someone's paste has a few in a row.
    let is_paste = |run: &[Piece]| {
        let varies =
            || run.windows(3).any(|three| three[0].code != three[1].code && three[0].code != three[2].code);
        is_sure(run) && (lines.len() <= SHORT_POST || varies())
    };
    runs().any(is_paste).then(|| {
        let mut listing = Listing::new(document.name.clone(), Origin::Paste);
        runs()
            .filter(|run| is_sure(run) || is_settings(run))
            .for_each(|run| repair::assemble(run, &mut listing));
        listing
    })
}

fn gather(lines: &[Line], window: Range<usize>, pieces: &mut Vec<Piece>, budget: &mut usize) {
    let raw: Vec<Raw<'_>> = lines[window.clone()]
        .iter()
        .map(|line| Raw { text: unwrapped(&line.text), place: line.place.clone() })
        .collect();
    let (mut at, mut starts_afresh, mut after_blank) = (window.start, true, false);
    while at < window.end && *budget > 0 {
        let rest = &raw[at - window.start..];
        let text = rest[0].text;
        let is_fence = lines[at].text.trim_start().starts_with('`') || text.starts_with("~~~");
        let is_candidate = may_be_code(text.trim()) && lines[at].label != Label::Frame;
        let piece = is_candidate.then(|| Piece::read(rest).ok()).flatten();
        let piece = piece.or_else(|| Piece::placeholder(&rest[0]).filter(|_| indent_width(text) > 0));
        at += piece.as_ref().map_or(1, |piece| piece.lines.len());
        match piece {
            Some(piece) => {
                *budget = budget.saturating_sub(piece.lines.iter().map(|(text, _)| text.len()).sum());
                repair::push(pieces, Piece { starts_afresh, after_blank, ..piece });
                (starts_afresh, after_blank) = (false, false);
            }
            None if text.trim().is_empty() && !is_fence => after_blank = true,
            // A line that is indented, or looks like code, is damage within the code and not its end.
            None => starts_afresh |= is_fence || indent_width(text) == 0 && !is_damaged_code(text),
        }
    }
}

/// Leaves out what would parse by chance, such as a single word or `Epoch: 1`.
fn may_be_code(line: &str) -> bool {
    let word = first_word(line);
    let is_expression = !word.starts_with(|c: char| c.is_ascii_digit()) && line.contains(['(', '=']);
    let is_expression = is_expression && !PRINTED.iter().any(|name| line.split('(').next() == Some(name));
    let is_labelled = line[word.len()..].starts_with(':') && !line.contains(" = ");
    let is_keyword = BLOCK_WORDS.contains(&word) || STATEMENT_WORDS.contains(&word);
    let is_marked = ["#", "@", "\"\"\"", "'''"].iter().any(|mark| line.starts_with(mark));
    line.len() <= MAX_LINE_BYTES && (is_marked || is_keyword || is_expression && !is_labelled)
}

fn is_damaged_code(line: &str) -> bool {
    line.chars().all(|c| matches!(c, '.' | '…' | ' ')) || first_word(line) == "print" || line.contains(" = ")
}
