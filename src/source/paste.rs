//! Finds Python among prose and logs.

use std::ops::Range;

use super::listing::{Listing, Origin};
use super::logical::indent_width;
use super::names::mentions;
use super::repair::{self, BLOCK_WORDS, Piece, Raw, first_word};
use crate::parse::label::{MAX_LINE_BYTES, PRINTED, is_surely_code, unwrapped};
use crate::text::{Document, Label, Line};

/// Lines this far from any that is surely code are not looked at, which keeps large logs cheap.
const REACH: usize = 150;
const SHORT_POST: usize = 60;
/// In a short post, a line or a quotation with one of these is worth reading on its own.
const TELLING: &str = "+= .cuda() .to(device .to('cuda .to(\"cuda .eval() .backward( .append( .unsqueeze( torch.cat( \
    nn.Linear( init_process_group( DataParallel(";
const STATEMENT_WORDS: &[&str] =
    &["import", "from", "return", "del", "pass", "break", "continue", "raise", "yield", "assert", "global"];

/// The code in `document`'s lines, if there is any.
pub fn find(document: &Document, max_bytes: usize) -> Option<Listing> {
    let lines = &document.lines;
    let is_short = lines.len() <= SHORT_POST;
    let is_telling = |code: &str| is_short && mentions(code, TELLING);
    let is_anchor = |at: &usize| match lines[*at].label {
        Label::Frame => false,
        Label::Code if is_surely_code(bare(lines, *at)) => true,
        _ => is_telling(&lines[*at].text) || is_short && quoted(&lines[*at]).any(is_surely_code),
    };
    let anchors: Vec<usize> = (0..lines.len()).filter(is_anchor).collect();
    let (mut pieces, mut budget) = (Vec::new(), max_bytes);
    for group in anchors.chunk_by(|earlier, later| later - earlier <= 2 * REACH) {
        let window = group[0].saturating_sub(REACH)..lines.len().min(group[group.len() - 1] + REACH);
        gather(lines, window, &mut pieces, &mut budget);
    }
    let runs = || pieces.chunk_by(|_, next| !next.starts_afresh);
    let is_sure =
        |run: &[Piece]| run.iter().any(|piece| is_surely_code(&piece.code) || is_telling(&piece.code));
    let is_settings =
        |run: &[Piece]| run.iter().all(|piece| piece.code.is_empty() || piece.code.contains(" = "));
    // A long log echoes a line of code here and there; someone's paste has a few in a row.
    let is_paste = |run: &[Piece]| {
        let varies =
            || run.windows(3).any(|three| three[0].code != three[1].code && three[0].code != three[2].code);
        is_sure(run) && (is_short || varies())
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
    let raw: Vec<Raw<'_>> =
        window.clone().map(|at| Raw { text: bare(lines, at), place: lines[at].place.clone() }).collect();
    let (mut at, mut starts_afresh, mut after_blank) = (window.start, true, false);
    while at < window.end && *budget > 0 {
        let rest = &raw[at - window.start..];
        let text = rest[0].text;
        let is_fence = lines[at].text.trim_start().starts_with('`') || text.starts_with("~~~");
        let is_candidate = may_be_code(text.trim()) && lines[at].label != Label::Frame;
        let piece = is_candidate.then(|| Piece::read(rest).ok().or_else(|| closed(&rest[0]))).flatten();
        let piece = piece.or_else(|| Piece::placeholder(&rest[0]).filter(|_| indent_width(text) > 0));
        for text in quoted(&lines[at]).filter(|_| piece.is_none() && lines.len() <= SHORT_POST) {
            let quotation = Piece::read(&[Raw { text, ..rest[0].clone() }]).ok();
            pieces.extend(quotation.map(|piece| Piece { starts_afresh: true, ..piece }));
        }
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

/// A line's code, without a notebook's prompt, a diff's plus or the number that a listing gives it.
fn bare(lines: &[Line], at: usize) -> &str {
    let numbered = |at: usize| {
        let text = lines.get(at)?.text.trim_start();
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((text[..text.len() - rest.len()].parse::<usize>().ok()?, rest))
            .filter(|_| rest.starts_with([' ', '\t']))
    };
    let follows = |at: usize| {
        numbered(at).zip(numbered(at.wrapping_add(1))).is_some_and(|(a, b)| a.0.abs_diff(b.0) == 1)
    };
    let text = &*lines[at].text;
    match (numbered(at), text.split_once(": ")) {
        (Some((_, rest)), _) if follows(at) || follows(at.wrapping_sub(1)) => rest,
        (_, Some((prompt, rest))) if prompt.starts_with("In [") || prompt.trim_start() == "..." => rest,
        _ => unwrapped(text.strip_prefix('+').filter(|added| added.starts_with("  ")).unwrap_or(text)),
    }
}

/// The statements that a sentence holds between backticks. A library's warnings quote code that nobody ran.
fn quoted(line: &Line) -> impl Iterator<Item = &str> {
    let is_own = line.label != Label::Frame && !mentions(&line.text, "Warning WARNING Error:");
    let quotations = line.text.split('`').skip(1).step_by(2).filter(move |_| is_own).map(str::trim);
    // A layer's sizes speak for themselves, even without backticks.
    let layer = line.text.find("nn.Linear(").filter(|_| is_own && !line.text.contains('`'));
    let layer = layer.and_then(|start| line.text[start..].split_inclusive(')').next());
    quotations
        .chain(layer)
        .filter(|code| may_be_code(code) && (is_surely_code(code) || mentions(code, TELLING)))
}

/// The first line of a call that breaks off, with its brackets closed.
fn closed(raw: &Raw<'_>) -> Option<Piece> {
    let open = raw.text.matches('(').count().saturating_sub(raw.text.matches(')').count());
    let text = &format!("{}{}", raw.text, ")".repeat(open));
    (open > 0 && is_surely_code(text)).then(|| Piece::read(&[Raw { text, ..raw.clone() }]).ok())?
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
