//! Finds what a tool has put in front of every line, whatever the line holds: its number, or a time stamp.
//!
//! Such a margin says nothing about a line. It goes before all else, so that what is left is the log as it was.

use super::{after_digits, before, indentation, logger, number, prefix};
use crate::literal;
use crate::scan::mentions_failure;

/// A margin is looked for in so much of a line.
const HEAD_BYTES: usize = 300;
/// In a longer text, only a margin that begins with the first line is looked for.
const SEARCHED_BYTES: usize = 64 << 10;
const MAX_LAYERS: usize = 3;
const MIN_LINES: usize = 3;
/// A collector's own words behind its stamp, such as a host and a stream.
const MAX_WORDS: usize = 4;

struct Row<'t> {
    whole: &'t [u8],
    head: &'t str,
    /// What is left of the head.
    rest: &'t str,
}

impl<'t> Row<'t> {
    fn of(whole: &'t [u8]) -> Self {
        let head = &whole[..whole.len().min(HEAD_BYTES)];
        let valid = str::from_utf8(head).or_else(|error| str::from_utf8(&head[..error.valid_up_to()]));
        let head = valid.unwrap_or_default().trim_end_matches('\r');
        Self { whole, head, rest: head }
    }
}

/// The width of each line's margin; empty if there is none.
pub fn widths(text: &[u8], line_end: u8) -> Vec<usize> {
    let lines = || {
        let (ends, mut start) = (memchr::memchr_iter(line_end, text).chain([text.len()]), 0);
        ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
    };
    let has_margin = |row: Row<'_>| numbering(row.head).is_some() || after_stamp(row.head).is_some();
    let tried = lines().filter(|line| !line.trim_ascii().is_empty()).step_by(MIN_LINES);
    if !tried.take(if text.len() > SEARCHED_BYTES { 1 } else { usize::MAX }).map(Row::of).any(has_margin) {
        return Vec::new();
    }
    let mut rows = Vec::from_iter(lines().map(Row::of));
    for _ in 0..MAX_LAYERS {
        if !(strip_stamps(&mut rows) || strip_numbers(&mut rows)) {
            break;
        }
    }
    rows.iter().map(|row| row.head.len() - row.rest.len()).collect()
}

/// The number and the text of `cat -n`, of a viewer, or of `grep -n` with or without the file's name.
fn numbering(text: &str) -> Option<(u32, &str)> {
    let bare = || {
        let (number, rest) = number(text.trim_start_matches(' '))?;
        let text = literal::after_any(rest, &["\t", ":", "-", " │", " |", "  "]);
        Some((number, text.or(rest.is_empty().then_some(rest))?))
    };
    let named = || {
        let word = &text[..text.bytes().take_while(|&byte| byte != b' ').count()];
        let extension = word
            .bytes()
            .position(|byte| byte == b'.')
            .filter(|&at| word[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '/'))?;
        word[extension..].match_indices([':', '-']).find_map(|(at, mark)| {
            let (number, rest) = number(&text[extension + at + 1..])?;
            Some((number, rest.strip_prefix(mark)?))
        })
    };
    bare().or_else(named)
}

/// From each run of rising numbers that has a failure or a traceback in it.
fn strip_numbers(rows: &mut [Row<'_>]) -> bool {
    let is_continued = |one: &Row<'_>, next: &Row<'_>| {
        numbering(one.rest).zip(numbering(next.rest)).is_some_and(|(one, next)| one.0 < next.0)
    };
    let mut is_stripped = false;
    for run in rows.chunk_by_mut(is_continued).filter(|run| run.len() >= MIN_LINES) {
        let texts = Vec::from_iter(run.iter().filter_map(|row| Some(numbering(row.rest)?.1)));
        let padding = padding(texts.iter().copied());
        let has_traceback = texts.iter().any(|text| text.contains(super::TRACEBACK));
        let failures = run.iter().filter(|row| mentions_failure(row.whole)).count();
        // srun numbers its tasks in the same way, each of which then reports the failure.
        let are_tasks = padding > 0 && 2 * failures > run.len();
        // A listing of code numbers its lines too, and may speak of a failure.
        let is_listing =
            run.iter().all(|row| after_digits(row.rest.trim_start()).is_some_and(|it| it.starts_with("  ")));
        let has_message = || texts.iter().any(|text| super::starts_with_exception(text.trim_start()));
        if (failures > 0 || has_traceback) && !are_tasks && (!is_listing || has_message()) {
            run.iter_mut().zip(texts).for_each(|(row, text)| row.rest = unpadded(text, padding));
            is_stripped = true;
        }
    }
    is_stripped
}

/// The text after a time, or after the seconds since 1970 in any unit.
fn after_stamp(text: &str) -> Option<&str> {
    let epoch = || {
        let rest = after_digits(text).filter(|rest| [10, 13, 16, 19].contains(&before(text, rest).len()))?;
        Some(rest.strip_prefix('.').and_then(after_digits).unwrap_or(rest))
    };
    let rest = logger::after_time(text).or_else(epoch)?;
    rest.strip_prefix([' ', '\t']).or(Some(rest).filter(|rest| rest.is_empty()))
}

/// If every line has one. A stamp that opens a longer header stays, since that is known by it.
fn strip_stamps(rows: &mut [Row<'_>]) -> bool {
    let Some(stamps) = rows
        .iter()
        .map(|row| after_stamp(row.rest).or(row.rest.is_empty().then_some("")))
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let is_header = |(row, rest): (&Row<'_>, &&str)| {
        after_stamp(rest).is_none()
            && prefix::header_length(row.rest) > row.rest.len() - rest.trim_start().len()
    };
    let filled = || stamps.iter().filter(|rest| !rest.is_empty());
    let headers = rows.iter().zip(&stamps).filter(|it| is_header(*it)).count();
    let count = filled().count();
    if count == 0 || headers == count {
        return false;
    }
    let mut width = 0;
    for word in filled().next().into_iter().flat_map(|rest| rest.split(' ')).take(MAX_WORDS) {
        let has_it = |rest: &&str| rest.get(width..).is_some_and(|rest| rest.split(' ').next() == Some(word));
        // Compose's `trainer-1  |` names the writer.
        let is_service = || filled().all(|rest| rest[width + word.len()..].trim_start().starts_with('|'));
        if count < MIN_LINES || !prefix::is_name(word) || !filled().all(has_it) || is_service() {
            break;
        }
        width += word.len() + 1;
    }
    let padding = padding(stamps.iter().map(|rest| &rest[width.min(rest.len())..]));
    for (row, rest) in rows.iter_mut().zip(&stamps) {
        if width > 0 || !is_header((row, rest)) {
            row.rest = unpadded(&rest[width.min(rest.len())..], padding);
        }
    }
    true
}

/// The spaces that all the texts start with.
fn padding<'t>(texts: impl Iterator<Item = &'t str>) -> usize {
    texts.filter(|text| !text.trim().is_empty()).map(indentation).min().unwrap_or(0)
}

fn unpadded(text: &str, padding: usize) -> &str {
    &text[padding.min(indentation(text))..]
}
