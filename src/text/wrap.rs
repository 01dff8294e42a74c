//! Rejoins lines that a terminal, a logger or a person wrapped.
//!
//! An allocator's message uses few words, so they tell whether a line continues it and whether the
//! break fell inside a word. A break inside a word or a path gives away the terminal's width, and
//! other lines of just that width are then rejoined too.

use super::{Line, TRACEBACK, after_digits, starts_with_exception};
use crate::shape::by_shape;

/// The words of allocators' messages, in lower case and in order.
const WORDS: &[&str] = &[
    "a",
    "active",
    "all",
    "alloc",
    "allocate",
    "allocated",
    "allocations",
    "allocator",
    "allowed",
    "already",
    "and",
    "avoid",
    "b",
    "backend",
    "but",
    "by",
    "bytes",
    "cache",
    "cached",
    "can",
    "cannot",
    "capacity",
    "capacty",
    "cause",
    "code",
    "conf",
    "cuda",
    "current",
    "defaultcpuallocator",
    "disable",
    "docs",
    "documentation",
    "e",
    "eb",
    "empty",
    "enough",
    "environment",
    "error",
    "expandable",
    "failure",
    "for",
    "fragmentation",
    "free",
    "g",
    "gb",
    "gib",
    "gpu",
    "graphs",
    "has",
    "high",
    "hip",
    "html",
    "https",
    "if",
    "in",
    "including",
    "is",
    "kb",
    "kib",
    "large",
    "limit",
    "management",
    "max",
    "may",
    "mb",
    "memory",
    "mib",
    "more",
    "mps",
    "non",
    "not",
    "notes",
    "npu",
    "of",
    "on",
    "optimizing",
    "org",
    "other",
    "out",
    "please",
    "pool",
    "pools",
    "private",
    "process",
    "pytorch",
    "ratio",
    "release",
    "reserved",
    "see",
    "segments",
    "setting",
    "shared",
    "size",
    "split",
    "stable",
    "system",
    "t",
    "than",
    "the",
    "this",
    "to",
    "total",
    "tried",
    "true",
    "try",
    "unallocated",
    "unoccupied",
    "upper",
    "usage",
    "use",
    "variables",
    "watermark",
    "which",
    "with",
    "xpu",
    "you",
];
/// How a message starts, or a message whose start was not pasted; without spaces.
const OPENINGS: [&str; 10] = [
    "CUDAoutofmemory",
    "HIPoutofmemory",
    "XPUoutofmemory",
    "NPUoutofmemory",
    "MPSbackendoutofmemory",
    "CUDAerror:outofmemory",
    "DefaultCPUAllocator",
    "Triedtoallocate",
    "hasatotalcapac",
    "totalcapacity;",
];
const ENDINGS: [&str; 6] =
    ["_ALLOC_CONF", "variables)", "alloc-conf)", "cached)", "failure).", "allocate memory)"];
const MAX_PARTS: usize = 200;
const MIN_WIDTH: usize = 40;
const USUAL_WIDTHS: [usize; 4] = [80, 100, 120, 132];

pub fn rejoin(lines: &mut Vec<Line>) {
    let mut widths = cut_widths(lines);
    join_each(lines, |lines| join_message(lines, &mut widths));
    // A line one short of the width only lost its trailing space.
    let widths: Vec<usize> = widths.iter().copied().filter(|width| !widths.contains(&(width + 1))).collect();
    if !widths.is_empty() {
        join_each(lines, |lines| join_full_lines(lines, &widths));
    }
}

/// `join` adds to the first of the lines that it is given, and says how many of the others it took.
fn join_each(lines: &mut Vec<Line>, mut join: impl FnMut(&mut [Line]) -> usize) {
    let (mut merged, mut index) = (Vec::new(), 0);
    while index + 1 < lines.len() {
        let taken = join(&mut lines[index..]);
        merged.extend(index + 1..=index + taken);
        index += taken + 1;
    }
    super::remove(lines, &merged);
}

fn width(line: &Line) -> usize {
    line.prefix.chars().count() + line.text.chars().count()
}

fn may_continue(first: &Line, next: &Line) -> bool {
    !next.after_gap && next.place != first.place && (next.prefix.is_empty() || next.writer == first.writer)
}

/// The widths at which frames or messages were cut.
fn cut_widths(lines: &[Line]) -> Vec<usize> {
    let mut widths = Vec::new();
    let longest = std::cell::LazyCell::new(|| lines.iter().map(width).max());
    for [line, next] in lines.array_windows().filter(|[line, next]| may_continue(line, next)) {
        let is_cut_message = || {
            let is_message = || {
                starts_with_exception(&line.text) && next.text.trim_start().starts_with(char::is_lowercase)
                    || crate::scan::mentions_failure(format!("{}{}", line.text, next.text).as_bytes())
                        && (width(next) == width(line) || line.text.ends_with(char::is_alphanumeric))
            };
            USUAL_WIDTHS.contains(&width(line))
                && *longest == Some(width(line))
                && !starts_afresh(&next.text)
                && is_message()
        };
        if is_cut_frame(line, next) || is_cut_message() {
            note_width(&mut widths, width(line));
        }
    }
    widths
}

fn is_cut_frame(line: &Line, next: &Line) -> bool {
    let (text, rest) = (line.text.trim_start(), next.text.as_str());
    let Some(path) = text.strip_prefix("File \"").filter(|_| !starts_afresh(rest)) else { return false };
    let is_frame = |text: &str| {
        let name =
            text.split_once("\", line ").and_then(|(_, rest)| after_digits(rest)?.strip_prefix(", in "));
        name.is_some_and(|name| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_<>".contains(c))
        })
    };
    // Where indentation is lost, a source line of one word would pass for the rest of a function's name.
    let may_be_cut = !is_frame(text) || line.text.starts_with(' ') && !rest.starts_with(char::is_uppercase);
    let is_long_path = !path.contains('"') && width(next) == width(line);
    may_be_cut && (is_frame(&format!("{text}{rest}")) || is_frame(&format!("{text} {rest}")) || is_long_path)
}

fn note_width(widths: &mut Vec<usize>, width: usize) {
    if width >= MIN_WIDTH && widths.len() < 4 && !widths.contains(&width) {
        widths.push(width);
    }
}

fn starts_afresh(text: &str) -> bool {
    let trimmed = text.trim_start();
    trimmed.is_empty()
        || text.starts_with("  ")
        || trimmed.starts_with("File \"")
        || trimmed.starts_with(TRACEBACK)
        || trimmed.starts_with(['|', '`'])
        || starts_with_exception(trimmed)
        || text.contains("%|")
}

/// Joins the lines after one that fills the terminal. Gives the number of lines taken.
fn join_full_lines(lines: &mut [Line], widths: &[usize]) -> usize {
    let [first, rest @ ..] = lines else { return 0 };
    let (mut used, mut taken) = (width(first), 0);
    let is_drawn = first.text.contains("%|")
        || first.text.ends_with(['|', '+', '=', '-', '^', '─'])
            && first.text.starts_with(['|', '+', '=', '-', '─']);
    for next in rest.iter().take(MAX_PARTS) {
        // One column short may be a space that was trimmed, but only an unfinished frame proves it.
        let lost_space = widths.contains(&(used + 1))
            && ["\",", " line", ", in"].iter().any(|end| first.text.ends_with(end))
            || widths.contains(&(used + 1)) && next.text.starts_with("in ");
        let repeats_start = first.text.get(..6).is_some_and(|start| next.text.starts_with(start));
        let is_fresh = starts_afresh(&next.text)
            || repeats_start
            || !next.prefix.is_empty() && next.prefix.len() != first.prefix.len();
        if is_drawn || !(widths.contains(&used) || lost_space) || is_fresh || !may_continue(first, next) {
            break;
        }
        first.absorb(if widths.contains(&used) { "" } else { " " }, &next.text, next.omitted_repeats);
        (used, taken) = (width(next), taken + 1);
    }
    taken
}

/// Joins the rest of an allocator's message to its first line. Gives the number of lines taken.
fn join_message(lines: &mut [Line], widths: &mut Vec<usize>) -> usize {
    let [first, rest @ ..] = lines else { return 0 };
    if !by_shape!(&*first, may_open_message => bool) {
        return 0;
    }
    let (mut used, mut taken) = (None, 0);
    for (index, next) in rest.iter().enumerate().take(MAX_PARTS) {
        // Some pastes have a blank line after every line.
        if next.text.trim().is_empty() && index == taken {
            continue;
        }
        let text = without_source(first.text.trim_end());
        let Some(glue) = glue(text, next.text.trim()).filter(|_| may_continue(first, next)) else { break };
        if taken == 0 && !opens_message(text, &next.text) || repeats_message(text, &next.text) {
            break;
        }
        if glue.is_empty() && next.text.starts_with(char::is_alphanumeric) {
            note_width(widths, used.unwrap_or_else(|| width(first)));
        }
        first.text.truncate(text.len());
        first.absorb(glue, next.text.trim(), next.omitted_repeats);
        (used, taken) = (Some(width(next)), index + 1);
    }
    taken
}

/// Drops the `train.py:41` that rich's logger puts at the right edge of a message's first line.
fn without_source(text: &str) -> &str {
    let rest = text.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(".py:");
    rest.and_then(|rest| rest.rsplit_once(' ')).map_or(text, |(message, _)| message.trim_end())
}

fn squeezed(text: &str) -> String {
    text.replace(' ', "")
}

/// Whether a message starts in `text`, though its first words may run on into `next`.
fn opens_message(text: &str, next: &str) -> bool {
    let own = squeezed(text);
    let both = own.clone() + &squeezed(&next[..next.floor_char_boundary(40)]);
    OPENINGS.iter().any(|opening| both.find(opening).is_some_and(|at| at < own.len()))
}

fn may_open_message(text: &str) -> bool {
    let own = squeezed(without_source(text.trim_end()));
    OPENINGS.iter().any(|it| own.contains(it) || (1..it.len()).any(|cut| own.ends_with(&it[..cut])))
}

fn repeats_message(text: &str, next: &str) -> bool {
    ["out of memory", "ried to allocate", "total capac"]
        .iter()
        .any(|part| next.contains(part) && text.contains(part))
}

fn is_word(letters: impl Iterator<Item = u8> + Clone) -> bool {
    let lower = letters.map(|byte| byte.to_ascii_lowercase());
    WORDS.binary_search_by(|known| known.bytes().cmp(lower.clone())).is_ok()
}

fn starts_word(start: &str) -> bool {
    WORDS.iter().any(|word| word.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)))
}

/// What belongs between the two if `next` reads as more of the message: a space, or nothing.
fn glue(text: &str, next: &str) -> Option<&'static str> {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let tail = &text[text.trim_end_matches(is_letter).len()..];
    let head = &next[..next.len() - next.trim_start_matches(is_letter).len()];
    let is_split = !tail.is_empty() && !head.is_empty() && is_word(tail.bytes().chain(head.bytes()));
    let unread = if is_split { &next[head.len()..] } else { next };
    let mut count = usize::from(is_split);
    for word in unread.split(|c: char| !is_letter(c)).filter(|word| !word.is_empty()).take(4) {
        if !(is_word(word.bytes()) || unread.ends_with(word) && count > 0 && starts_word(word)) {
            return None;
        }
        count += 1;
    }
    let (last, first) = (text.chars().next_back()?, next.chars().next()?);
    let is_ended = ENDINGS.iter().any(|ending| text.ends_with(ending)) && first != '=';
    let is_only_punctuation = count == 0 && next.len() <= 2 && next.starts_with([')', '.']);
    if count == 0 && !is_only_punctuation
        || is_ended
        || !(first.is_ascii_alphanumeric() || "().,;:=_-/#>'`".contains(first))
    {
        return None;
    }
    let ends_in_figure = text.strip_suffix('.').unwrap_or(text).ends_with(|c: char| c.is_ascii_digit());
    let is_tight = is_split
        || ends_in_figure && first.is_ascii_digit()
        || ").,;:=_-/#'".contains(first)
        || "(=_-/#'".contains(last);
    Some(if is_tight { "" } else { " " })
}
