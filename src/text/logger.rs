//! Recognises what a logger puts before a message: a time, a level and a source, in any order.

use super::{after_digits, before, split_within};
use crate::literal;

const LEVELS: [&str; 10] =
    ["INFO", "WARNING", "WARN", "ERROR", "DEBUG", "CRITICAL", "FATAL", "TRACE", "SUCCESS", "NOTICE"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// The text after a logger's header. A level alone is no header: `ERROR: …` is often the message itself.
pub fn after_header(text: &str) -> Option<&str> {
    if let Some(rest) = after_default_format(text) {
        return Some(rest);
    }
    let mut rest = after_opening(text)?;
    let mut has_level = LEVELS.iter().any(|level| literal::contains(before(text, rest), level));
    // Names count as part of the header only if a level or a source follows them.
    let mut tentative = rest;
    for _ in 0..8 {
        let field = after_separator(tentative).trim_start_matches(' ');
        // Behind a name, a time is a duration: `eta: 0:32:01`.
        let second_time = || after_time(field).filter(|_| tentative.len() == rest.len());
        if let Some(after) = after_level(field).filter(|_| !has_level) {
            has_level = true;
            (rest, tentative) = (after, after);
        } else if let Some(after) = after_source(field, has_level).or_else(second_time) {
            (rest, tentative) = (after, after);
        } else if let Some((inside, after)) = bracketed(field) {
            tentative = after;
            if is_header_field(inside) {
                has_level |= after_level(inside).is_some();
                rest = after;
            }
        } else if let Some(after) = after_name(field).filter(|_| !has_level) {
            tentative = after;
        } else {
            break;
        }
    }
    let rest = if has_level { after_separator(rest) } else { rest.strip_prefix(':').unwrap_or(rest) };
    Some(rest.strip_prefix([' ', '\t']).unwrap_or(rest))
}

/// Python's default, `INFO:root:text`.
fn after_default_format(text: &str) -> Option<&str> {
    let named = after_level(text)?.strip_prefix(':')?;
    let rest = after_name(named)?;
    rest.strip_prefix(':').filter(|_| !is_class(before(named, rest)))
}

fn after_opening(text: &str) -> Option<&str> {
    if let Some((inside, rest)) = bracketed(text) {
        let has_time =
            inside.split([' ', '|']).any(|word| after_time(word).is_some()) && !inside.contains('<');
        let is_uptime = inside.trim_start().split_once('.').is_some_and(|(seconds, fraction)| {
            after_digits(seconds) == Some("") && after_digits(fraction) == Some("") && fraction.len() == 6
        });
        return (has_time || is_uptime || after_level(inside).is_some_and(|rest| rest.starts_with('|')))
            .then_some(rest);
    }
    let glog = || {
        let rest = after_time(after_digits(text.strip_prefix(['I', 'W', 'E', 'F'])?)?.strip_prefix(' ')?)?;
        Some(split_within(rest, b']', 200)?.1)
    };
    let level_first = || after_time(after_separator(after_level(text)?).trim_start_matches(' '));
    after_time(text).or_else(level_first).or_else(glog)
}

/// The text after a time of day, with or without a date and a zone.
pub fn after_time(text: &str) -> Option<&str> {
    let date = || {
        let day = after_digits(after_digits(text)?.strip_prefix(['-', '/', '.'])?)?;
        let rest = day.strip_prefix(['-', '/', '.']).and_then(after_digits).unwrap_or(day);
        rest.strip_prefix([' ', 'T', '_', '-', ':'])
    };
    let named_date = || {
        let day = literal::after_any(text, &MONTHS)?.strip_prefix(' ')?;
        after_digits(day.trim_start_matches(' '))?.strip_prefix(' ')
    };
    let east_asian_date = || {
        let day =
            ['年', '月', '日'].iter().try_fold(text, |rest, unit| after_digits(rest)?.strip_prefix(*unit))?;
        Some(day.trim_start_matches(' '))
    };
    let clock = date().or_else(named_date).or_else(east_asian_date).unwrap_or(text);
    let mut rest = after_digits(after_digits(after_digits(clock)?.strip_prefix(':')?)?.strip_prefix(':')?)?;
    if !(7..=8).contains(&before(clock, rest).len()) {
        return None;
    }
    rest = rest.strip_prefix(['.', ',', ':', '-']).and_then(after_digits).unwrap_or(rest);
    if let Some(hours) = rest.strip_prefix(" +").or(rest.strip_prefix(['+', '-'])).and_then(after_digits) {
        rest = hours.strip_prefix(':').and_then(after_digits).unwrap_or(hours);
    }
    rest = literal::after_any(rest, &["Z", " UTC", " AM", " PM"]).unwrap_or(rest);
    (rest.is_empty() || rest.starts_with([' ', '\t', ':', '|', '[', '-'])).then_some(rest)
}

pub fn after_level(text: &str) -> Option<&str> {
    let rest = literal::after_any(text, &LEVELS)?;
    (!rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')).then_some(rest)
}

/// The text after ` -`, ` |` or `:` where they only part fields. A table's `|---` does not.
fn after_separator(text: &str) -> &str {
    let rest = text
        .trim_start_matches(' ')
        .strip_prefix(">>")
        .or(text.trim_start_matches(' ').strip_prefix(['-', '|', ':']));
    match rest {
        Some(rest) if text.starts_with(':') => rest,
        Some(rest) if text.trim_start().starts_with('|') && is_table_row(rest) => text,
        Some(rest) if rest.is_empty() || rest.starts_with(' ') || after_level(rest).is_some() => rest,
        _ => text,
    }
}

fn is_table_row(cells: &str) -> bool {
    let first = cells.split('|').next().unwrap_or_default().trim();
    let is_field = after_level(first).is_some() || first.contains(['.', ':']) && !first.contains(' ');
    cells.trim_end().ends_with('|') && !is_field && !cells.starts_with(" |")
}

fn bracketed(text: &str) -> Option<(&str, &str)> {
    split_within(text.strip_prefix('[')?, b']', 120)
}

fn is_header_field(inside: &str) -> bool {
    after_level(inside.trim_start()).is_some() || inside.contains(".py:") || after_time(inside).is_some()
}

fn after_name(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    (rest.len() < text.len()).then_some(rest)
}

fn is_class(name: &str) -> bool {
    ["Error", "Exception", "Warning"].iter().any(|end| name.ends_with(end))
}

/// The text after `worker.py:231]`, or after a module's name that a dash follows.
fn after_source(text: &str, has_level: bool) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.:<>".contains(c));
    let name = before(text, rest);
    if name.contains(".py:") && (rest.starts_with(']') || has_level && name.ends_with(':')) {
        return Some(rest.strip_prefix(']').unwrap_or(rest));
    }
    let is_module =
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.contains(['.', ':', '_']);
    (has_level
        && is_module
        && !name.ends_with(':')
        && !is_class(name)
        && (rest.starts_with(" - ") || rest.starts_with(" | ") && name.contains('.')))
    .then_some(rest)
}
