//! Turns scanned bytes into clean lines.
//!
//! Each step undoes one thing that happens to a log on its way here, outermost first: a margin, containers
//! and pasting, the terminal, prefixes, lines run together, boxes, and wrapping.

mod document;
mod escaped;
mod flattened;
mod joined;
mod learned;
mod logger;
mod margin;
mod markup;
mod prefix;
mod probe;
mod record;
mod rich;
mod split;
mod terminal;
#[cfg(test)]
mod tests;
mod wrap;

pub use document::{Document, Label, Line, Writer};
pub use terminal::redraws;

pub use crate::scan::Cell;
use crate::scan::Scanned;
use crate::shape::Shape;

pub fn clean(scanned: Scanned) -> Document {
    let Scanned { name, pieces, cells, cell_starts, mut notes, .. } = scanned;
    let name = name.into();
    let mut writers = prefix::Writers::default();
    let (mut lines, overflowed) = split::lines(&name, pieces, &cell_starts, &mut writers);
    if overflowed {
        notes.push(format!(
            "{name} unfolds into more than {} lines; past that, only lines about failures were read.",
            split::MAX_LINES
        ));
    }
    let probe_lines = probe::take(&mut lines);
    let mut lines = flattened::unfold(lines);
    markup::unquote(&mut lines);
    prefix::strip_known(&mut lines, &mut writers);
    learned::strip(&mut lines, &mut writers);
    let mut lines = joined::separate(lines, &mut writers);
    prefix::remove_padding(&mut lines);
    rich::unbox(&mut lines);
    wrap::rejoin(&mut lines);
    prefix::forget_common(&mut lines);
    for line in &mut lines {
        let length = line.text.trim_end().len();
        if length < line.text.len() {
            line.edit().truncate(length);
        }
        line.shape = line.shape.or_else(|| Shape::of(&line.text));
    }
    lines.shrink_to_fit();
    Document { name, lines, probe_lines, cells, notes }
}

/// The header of a Python traceback, without the colon that IPython and rich leave out.
const TRACEBACK: &str = "Traceback (most recent call last)";

/// Whether the text starts as an exception's last line does: `torch.OutOfMemoryError: …`.
fn starts_with_exception(text: &str) -> bool {
    let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '.' || c == '_')).unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    (name.ends_with("Error") || name.ends_with("Exception")) && (rest.is_empty() || rest.starts_with(':'))
}

/// The text after one or more digits.
fn after_digits(text: &str) -> Option<&str> {
    let digits = crate::size::digits(text);
    (digits > 0).then(|| &text[digits..])
}

/// The number that the text starts with, and what follows it.
pub fn number(text: &str) -> Option<(u32, &str)> {
    let rest = after_digits(text)?;
    Some((before(text, rest).parse().ok()?, rest))
}

/// The part of `text` in front of its tail `rest`.
fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    &text[..text.len() - rest.len()]
}

fn indentation(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b' ').count()
}

/// Splits at a closing character that comes soon, so that a line of openers costs linear time.
fn split_within(text: &str, closer: u8, reach: usize) -> Option<(&str, &str)> {
    let at = memchr::memchr(closer, &text.as_bytes()[..text.len().min(reach)])?;
    Some((&text[..at], &text[at + 1..]))
}

/// Drops the lines that a step has merged into others. `merged` is in ascending order.
fn remove(lines: &mut Vec<Line>, merged: &[usize]) {
    let (mut merged, mut index) = (merged.iter().peekable(), 0..);
    lines.retain(|_| merged.next_if_eq(&&index.next().unwrap_or_default()).is_none());
}
