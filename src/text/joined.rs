//! Separates lines that ran together: text after a progress bar, two ranks at once, a paste on one line.

use memchr::memmem;

use super::prefix::{self, Writers};
use super::split::MAX_LINES;
use super::{Line, TRACEBACK, after_digits, starts_with_exception};
use crate::literal;
use crate::shape::by_shape;

/// Sentences that Python and PyTorch start a line with.
const OPENINGS: [&str; 5] = [
    "KeyboardInterrupt",
    "During handling of the above exception",
    "The above exception was the direct cause",
    "CUDA kernel errors might be",
    "Exception raised from ",
];

const LONG_LINE: usize = 16 << 10;

pub fn separate(mut lines: Vec<Line>, writers: &mut Writers) -> Vec<Line> {
    let mut room = MAX_LINES.saturating_sub(lines.len());
    let mut added: Vec<(usize, Vec<Line>)> = Vec::new();
    for (index, line) in lines.iter_mut().enumerate() {
        if by_shape!(&*line, |shape| cuts(shape).is_empty() => bool) {
            continue;
        }
        let mut cuts = cuts(&line.text);
        cuts.truncate(room);
        let Some(&(first, _)) = cuts.first() else { continue };
        room -= cuts.len();
        let ends = cuts.iter().skip(1).map(|&(at, _)| at).chain([line.text.len()]);
        let (mut parts, mut writer) = (Vec::new(), line.writer.clone());
        for (&(start, indent), end) in cuts.iter().zip(ends) {
            let mut part = line.sibling(&format!("{:indent$}{}", "", &line.text[start..end]));
            part.writer = writer;
            prefix::strip(&mut part, writers);
            writer = part.writer.clone();
            parts.push(part);
        }
        parts.retain(|part| !part.text.trim().is_empty());
        line.edit().truncate(first);
        if line.omitted_repeats > 0
            && let Some(part) =
                parts.iter_mut().rev().find(|part| crate::scan::mentions_failure(part.text.as_bytes()))
        {
            part.omitted_repeats = std::mem::take(&mut line.omitted_repeats);
        }
        added.push((index, parts));
    }
    if added.is_empty() {
        return lines;
    }
    let mut out = Vec::with_capacity(lines.len() + added.iter().map(|(_, parts)| parts.len()).sum::<usize>());
    let mut added = added.into_iter().peekable();
    for (index, line) in lines.into_iter().enumerate() {
        out.push(line);
        out.extend(added.next_if(|(after, _)| *after == index).into_iter().flat_map(|(_, parts)| parts));
    }
    out
}

/// Where new lines start, in order, each with the indentation that it has lost.
fn cuts(text: &str) -> Vec<(usize, usize)> {
    let bytes = text.as_bytes();
    let mut cuts = Vec::new();
    cuts.extend(
        literal::finder!("[rank")
            .find_iter(bytes)
            .filter(|&at| prefix::rank_tag(&text[at..]).is_some())
            .map(|at| (at, 0)),
    );
    cuts.extend(
        literal::finder!("%|").find_iter(bytes).filter_map(|at| end_of_bar(text, at)).map(|at| (at, 0)),
    );
    // Parsers look at all that stands before a message, which on one endless line is quadratic.
    if text.len() > LONG_LINE {
        let word_before = |at: usize| memchr::memrchr(b' ', &bytes[..at]).map(|space| (space + 1, 0));
        cuts.extend(memmem::find_iter(bytes, " out of memory").skip(1).filter_map(word_before));
    }
    let mut has_traceback = false;
    for at in literal::finder!("Traceback (most recent call last):").find_iter(bytes) {
        let lead = &text[..at];
        if !lead.ends_with("Exception Group ") {
            cuts.push((lead.strip_suffix("Original ").unwrap_or(lead).len(), 0));
        }
        has_traceback |= text.len() > at + TRACEBACK.len() + 2;
    }
    for at in literal::finder!("File \"").find_iter(bytes) {
        let Some(rest) = after_frame(&text[at..]) else { continue };
        cuts.push((at, 2));
        if rest.starts_with(' ')
            && !rest.trim_start().starts_with("[repeated ")
            && !rest.trim_start().is_empty()
        {
            has_traceback = true;
            cuts.push((text.len() - rest.trim_start().len(), 4));
        }
    }
    if literal::find!(text, "-> ").is_some_and(|at| at > "----".len()) {
        let frames = notebook_cuts(text);
        has_traceback |= !frames.is_empty();
        cuts.extend(frames);
    }
    if has_traceback {
        let words = memchr::memchr_iter(b' ', bytes).map(|at| at + 1);
        let is_start = |&at: &usize| {
            let rest = &text[at..];
            let is_nested = text[..at].ends_with(": ") && !text[..at].ends_with("call last): ");
            starts_with_exception(rest) && !is_nested
                || OPENINGS.iter().any(|opening| rest.starts_with(opening))
        };
        cuts.extend(words.filter(is_start).map(|at| (at, 0)));
    }
    if literal::find!(text, "CUDA memory summary").is_some() && text.contains("Allocated memory") {
        cuts.extend(text.find("|=====").map(|at| (at, 0)));
        cuts.extend(memmem::find_iter(bytes, "| |").map(|at| (at + 2, 0)));
    }
    if !cuts.is_empty() {
        let margin = text.len() - text.trim_start().len();
        cuts.retain(|&(at, _)| at > margin);
        // Of two cuts at one place the lesser indentation wins: an exception is no source line.
        cuts.sort_by_key(|&(at, indent)| (at, indent));
        cuts.dedup_by_key(|&mut (at, _)| at);
    }
    cuts
}

/// The frames and the marked lines of an IPython traceback that stands on one line.
fn notebook_cuts(text: &str) -> Vec<(usize, usize)> {
    if !text.contains(TRACEBACK) && !text.contains(".py in ") && !text.contains(", in ") {
        return Vec::new();
    }
    let (mut cuts, mut next_number, mut has_arrow) = (Vec::new(), None, false);
    let starts = memchr::memchr_iter(b' ', text.as_bytes()).map(|at| at + 1);
    for (at, word) in [0].into_iter().chain(starts).zip(text.split(' ')).filter(|(_, word)| !word.is_empty())
    {
        let rest = &text[at + word.len()..];
        let marked = word.strip_suffix("->").filter(|dashes| dashes.bytes().all(|byte| byte == b'-'));
        if let Some((number, _)) = marked.and_then(|_| super::number(rest.trim_start_matches(' '))) {
            (next_number, has_arrow) = (number.checked_add(1), true);
            cuts.push((at, 0));
        } else if next_number.is_some() && word.parse().ok() == next_number {
            next_number = None;
            cuts.push((at, 4));
        } else if (word.ends_with(".py") || word.starts_with("<ipython-input-")) && rest.starts_with(" in ")
            || word == "Cell" && rest.starts_with(" In")
        {
            next_number = None;
            cuts.push((at, 0));
        } else if word.contains(".py:") && text[..at].ends_with("File ") {
            next_number = None;
            cuts.push((at - "File ".len(), 0));
        }
    }
    cuts.retain(|_| has_arrow);
    cuts
}

/// The text after `File "train.py", line 41, in step`.
fn after_frame(text: &str) -> Option<&str> {
    let (_, rest) = super::split_within(&text["File \"".len()..], b'"', 1000)?;
    let rest = after_digits(rest.strip_prefix(", line ")?)?;
    let Some(function) = rest.strip_prefix(", in ") else { return Some("") };
    let end = if function.starts_with('<') {
        super::split_within(function, b'>', 80).map(|(name, _)| name.len() + 1)
    } else {
        function.find(|c: char| !(c.is_alphanumeric() || "_.<>".contains(c)))
    };
    Some(end.map_or("", |end| &function[end..]))
}

/// Where other text starts after the tqdm bar whose `%|` is at `at`.
fn end_of_bar(text: &str, at: usize) -> Option<usize> {
    let (_, counts) = super::split_within(&text[at + 2..], b'|', 2000)?;
    let (_, times) = super::split_within(counts, b'[', 40)?;
    let (inside, rest) = super::split_within(times, b']', 600)?;
    let rest = rest.trim_start();
    // Some trainers append their figures after a comma or a bar, and those belong to the redraw.
    let is_other = inside.contains('<')
        && !inside.contains('[')
        && !rest.is_empty()
        && !rest.starts_with([',', '|', ':']);
    is_other.then_some(text.len() - rest.len())
}
