//! Strips prefixes of any kind by learning them from the log itself.
//!
//! Whatever stands again and again before text that Python starts at the margin is a prefix. Its
//! shape, with the numbers and the level left open, is then stripped from every line that has it.

use std::collections::HashMap;

use super::prefix::{self, Writers};
use super::{Line, TRACEBACK, Writer, after_digits, before, logger};
use crate::literal;
use crate::shape::by_shape;

const MAX_SHAPES: usize = 256;
const MAX_LENGTH: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Token {
    Number,
    Level,
    Spaces,
    Char(char),
}

/// A prefix without its padding on either side.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Shape(Vec<Token>);

impl Shape {
    fn of(prefix: &str) -> Self {
        let (mut tokens, mut rest) = (Vec::new(), prefix.trim());
        while let Some((token, after)) = next_token(rest) {
            tokens.push(token);
            rest = after;
        }
        Self(tokens)
    }

    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.iter().try_fold(text.trim_start(), |rest, expected| {
            next_token(rest).filter(|(token, _)| token == expected).map(|(_, after)| after)
        })
    }

    /// A mark such as `#` or `|` means something else away from the traceback.
    fn is_local(&self) -> bool {
        let is_word = |token: &Token| {
            !matches!(token, Token::Char(c) if !c.is_alphanumeric()) && *token != Token::Spaces
        };
        self.0.len() == 1 || !self.0.iter().any(is_word)
    }
}

fn next_token(text: &str) -> Option<(Token, &str)> {
    let first = text.chars().next()?;
    Some(match first {
        '0'..='9' => (Token::Number, after_digits(text)?),
        ' ' | '\t' => (Token::Spaces, text.trim_start_matches([' ', '\t'])),
        'A'..='Z' if let Some(rest) = logger::after_level(text) => (Token::Level, rest),
        _ => (Token::Char(first), &text[first.len_utf8()..]),
    })
}

struct Prefix {
    shape: Shape,
    /// The spaces between it and the margin.
    padding: usize,
}

pub fn strip(lines: &mut [Line], writers: &mut Writers) {
    let mut prefixes = from_anchors(lines);
    prefixes.extend(from_frequency(lines));
    if prefixes.is_empty() {
        return;
    }
    // srun numbers tasks, which are ranks only if no line names a rank of its own.
    let names_ranks = lines.iter().any(|line| line.writer.rank.is_some() || line.text.contains("[rank"));
    let mut apply = |line: &mut Line, prefix: &Prefix| {
        let Some(rest) = prefix.shape.after(&line.text) else { return false };
        let padding = rest.bytes().take(prefix.padding).take_while(u8::is_ascii_whitespace).count();
        if padding == 0 && prefix.padding > 0 && !rest.is_empty() {
            return false;
        }
        let writer = writer_of(before(&line.text, rest).trim(), names_ranks);
        line.strip(line.text.len() - rest.len() + padding);
        prefix::name_writer(line, writer, writers);
        prefix::strip(line, writers);
        true
    };
    let (local, global): (Vec<_>, Vec<_>) = prefixes.iter().partition(|prefix| prefix.shape.is_local());
    for line in lines.iter_mut() {
        global.iter().any(|prefix| apply(line, prefix));
    }
    for prefix in local.into_iter().take(4) {
        let has_it = |line: &Line| prefix.shape.after(&line.text).is_some();
        for run in lines.chunk_by_mut(|one, next| has_it(one) && has_it(next)) {
            if run.len() > 1 && run.iter().any(|line| anchor(line).is_some()) {
                run.iter_mut().for_each(|line| _ = apply(line, prefix));
            }
        }
    }
}

/// What stands before the margin, on a line whose margin is known, and whether the line proves it.
///
/// A traceback's header proves nothing, since it often follows a progress bar or a logger's message.
fn anchor(line: &Line) -> Option<(&str, bool)> {
    let measure = |shape: &str| find_anchor(shape).map(|(lead, proves)| (lead.len(), proves));
    by_shape!(line, measure => Option<(usize, bool)>).map(|(length, proves)| (&line.text[..length], proves))
}

fn find_anchor(text: &str) -> Option<(&str, bool)> {
    let head = &text[..text.floor_char_boundary(MAX_LENGTH + TRACEBACK.len())];
    let rank = || {
        literal::find!(head, "[rank")
            .filter(|&at| prefix::rank_tag(&text[at..]).is_some())
            .map(|at| (&text[..at], true))
    };
    let frame = || {
        let lead = &text[..literal::find!(head, "File \"").filter(|&at| text[at..].contains("\", line "))?];
        Some((lead.strip_suffix("  ").unwrap_or(lead), true))
    };
    let table = || {
        literal::find!(head, "|=====")
            .or_else(|| literal::find!(head, "+-----"))
            .map(|at| (&text[..at], true))
    };
    let cell = || {
        literal::find!(head, "Cell In[")
            .or_else(|| literal::find!(head, "<ipython-input-"))
            .map(|at| (&text[..at], true))
    };
    let header = || literal::find!(head, TRACEBACK).map(|at| (&text[..at], false));
    let is_prefix = |lead: &str| {
        !lead.trim().is_empty()
            && !["%|", "it/s", "call last", "|--", "|==", "File "].iter().any(|sign| lead.contains(sign))
    };
    rank().or_else(frame).or_else(table).or_else(cell).or_else(header).filter(|(lead, _)| is_prefix(lead))
}

fn from_anchors(lines: &[Line]) -> Vec<Prefix> {
    #[derive(Default)]
    struct Seen {
        is_proved: bool,
        has_neighbour: bool,
        padding: Option<usize>,
    }
    let mut shapes: HashMap<Shape, Seen> = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        let Some((lead, proves)) = anchor(line) else { continue };
        let shape = Shape::of(lead);
        if shapes.len() >= MAX_SHAPES && !shapes.contains_key(&shape) {
            continue;
        }
        // Interleaved output can put a line's fellow a few lines away.
        let mut near = lines[index + 1..].iter().take(8).chain(lines[..index].last());
        let has_neighbour =
            near.any(|other| shape.after(&other.text).is_some_and(|rest| !rest.trim().is_empty()));
        let padding = lead.len() - lead.trim_end().len();
        let seen = shapes.entry(shape).or_default();
        seen.is_proved |= proves && !is_source_line(lead);
        seen.has_neighbour |= has_neighbour;
        seen.padding = Some(seen.padding.map_or(padding, |least| least.min(padding)));
    }
    let proved = shapes.into_iter().filter(|(_, seen)| seen.is_proved && seen.has_neighbour);
    let mut prefixes: Vec<Prefix> =
        proved.map(|(shape, seen)| Prefix { shape, padding: seen.padding.unwrap_or_default() }).collect();
    prefixes.sort_by(|one, other| (other.shape.0.len(), &other.shape).cmp(&(one.shape.0.len(), &one.shape)));
    prefixes
}

/// Two processes that write at once put one's frame at the end of the other's source line.
fn is_source_line(lead: &str) -> bool {
    let has_separator = lead.trim_end().ends_with(['|', ':', '>', '#']);
    !has_separator && (lead.starts_with("    ") || !lead.ends_with([' ', '\t', ']']))
}

/// A mark that nearly every line starts with, for logs without a traceback.
fn from_frequency(lines: &[Line]) -> Option<Prefix> {
    let filled = || lines.iter().map(|line| line.text.trim_start()).filter(|text| !text.is_empty());
    let count = filled().count();
    let sample = filled().nth(count / 2).filter(|_| count >= 2)?;
    let word = sample.split(' ').next().filter(|word| word.len() <= MAX_LENGTH)?;
    let is_service = sample[word.len()..].trim_start().starts_with("| ") && prefix::is_name(word);
    let is_task_or_host = (word.strip_suffix(':').or_else(|| word.strip_prefix('[')?.strip_suffix(']')))
        .is_some_and(|name| prefix::is_name(name) && name.ends_with(|c: char| c.is_ascii_digit()));
    let is_stamp = word.contains(|c: char| c.is_ascii_digit()) && !word.ends_with(char::is_alphanumeric);
    if !(is_service || is_task_or_host || is_stamp) {
        return None;
    }
    let shape = Shape::of(if is_service { &sample[..=sample.find('|')?] } else { word });
    let carries =
        |text: &&str| shape.after(text).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    // A counter such as `[3/90]` starts most lines of some logs too, but not a failure's.
    let is_on_failure =
        || filled().filter(carries).any(|text| crate::scan::mentions_failure(text.as_bytes()));
    let is_prefix = filled().filter(carries).count() * 5 >= count * 4
        && (is_service || is_task_or_host || is_on_failure());
    is_prefix.then_some(Prefix { shape, padding: 1 })
}

/// The process that an unknown prefix names, as far as its form tells.
fn writer_of(prefix: &str, names_ranks: bool) -> Writer {
    let mut writer = Writer::default();
    let bare = prefix.trim_matches(['[', ']', ':', '|', ' ']);
    if let Ok(task) = bare.parse::<u32>() {
        match prefix.ends_with([':', ']']) {
            true if names_ranks => writer.label = Some(format!("task {task}")),
            true => writer.rank = Some(task),
            // A bare number that differs on every line is a viewer's line number.
            false => {}
        }
    } else if prefix::is_name(bare) && logger::after_level(bare).is_none() && bare.len() > 1 {
        *(if prefix.ends_with(':') { &mut writer.host } else { &mut writer.label }) = Some(bare.to_owned());
    } else {
        let lower = prefix.to_ascii_lowercase();
        let figure = |name: &str| {
            let (lead, rest) =
                lower.split_once(name).filter(|(lead, _)| !lead.ends_with(char::is_alphabetic))?;
            Some((
                super::number(rest.trim_start_matches([' ', '=', ':', '_', '-']))?.0,
                lead.ends_with("local_"),
            ))
        };
        match figure("rank") {
            Some((rank, true)) => writer.local_rank = Some(rank),
            Some((rank, false)) => writer.rank = Some(rank),
            None => {}
        }
        writer.pid = figure("pid").map(|(pid, _)| pid);
        // Numbered names tell processes apart; times and source lines change within one.
        let is_numbered_name = |word: &&str| {
            word.starts_with(char::is_alphabetic)
                && word.contains(|c: char| c.is_ascii_digit())
                && !word.contains(".py")
        };
        let words = prefix.split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c)));
        writer.label = words
            .into_iter()
            .find(is_numbered_name)
            .filter(|_| writer == Writer::default())
            .map(str::to_owned);
    }
    writer
}
