//! Cuts an input whose line breaks all became spaces, where its lines most likely began.
//!
//! `joined` then cuts at frames and exceptions, as it does in any input.

use super::split::MAX_LINES;
use super::{Line, logger, prefix};

/// A shorter line may well be one line.
const LEAST_BYTES: usize = 300;
/// A logger's header with a date is at least so long; a duration is not.
const LEAST_HEADER: usize = 14;
const COUNTERS: [&str; 7] = ["epoch", "step", "iter", "iteration", "fold", "trial", "episode"];
const MESSAGE_ENDS: [&str; 5] =
    [" PYTORCH_CUDA_ALLOC_CONF", "-variables)", "-alloc-conf)", " cached)", " by PyTorch)"];
/// Sentences that go on with the message, although they may seem to follow it.
const MESSAGE_SEQUELS: [&str; 2] = ["If reserved", "See documentation"];

pub fn unfold(lines: Vec<Line>) -> Vec<Line> {
    if lines.first().zip(lines.last()).is_none_or(|(first, last)| first.place != last.place) {
        return lines;
    }
    let mut room = MAX_LINES.saturating_sub(lines.len());
    let mut unfolded = Vec::new();
    for mut line in lines {
        let starts = if line.text.len() < LEAST_BYTES || line.omitted_repeats > 0 {
            Vec::new()
        } else {
            starts(&line.text, room)
        };
        room -= starts.len();
        let ends = starts.iter().skip(1).copied().chain([line.text.len()]);
        let later =
            Vec::from_iter(starts.iter().zip(ends).map(|(&start, end)| line.sibling(&line.text[start..end])));
        line.text.truncate(starts.first().copied().unwrap_or(line.text.len()));
        unfolded.push(line);
        unfolded.extend(later);
    }
    unfolded
}

fn starts(text: &str, most: usize) -> Vec<usize> {
    let (mut starts, mut previous, mut header_end, mut counter) = (Vec::new(), "", 0, None);
    let offsets = [0].into_iter().chain(memchr::memchr_iter(b' ', text.as_bytes()).map(|at| at + 1));
    for (at, word) in offsets.zip(text.split(' ')).filter(|(_, word)| !word.is_empty()) {
        let gap = Gap {
            lead: &text[..at],
            previous,
            word,
            rest: &text[at..text.floor_char_boundary(at + LEAST_BYTES)],
        };
        previous = word;
        let is_in_header = at > 0 && at <= header_end;
        let header = if is_in_header { 0 } else { gap.header_length() };
        header_end = header_end.max(if header > 0 { at + header } else { 0 });
        // Of the counters in a line of progress, the one that comes first in the input opens it.
        let opens_progress =
            !is_in_header && gap.counter().is_some_and(|name| name == *counter.get_or_insert(name));
        let is_start =
            header > 0 || opens_progress || gap.opens_record() && !is_in_header || gap.parts_blocks();
        if is_start
            && at > 0
            && !MESSAGE_SEQUELS.iter().any(|it| gap.rest.starts_with(it))
            && starts.len() < most
        {
            starts.push(at);
        }
    }
    starts
}

/// The spaces between two words, with all that stands before them and a line's length of what follows.
struct Gap<'t> {
    lead: &'t str,
    previous: &'t str,
    word: &'t str,
    rest: &'t str,
}

impl<'t> Gap<'t> {
    fn header_length(&self) -> usize {
        let is_value = self.previous.ends_with(':') && !self.lead.ends_with("  ");
        Some(prefix::header_length(self.rest))
            .filter(|length| *length >= LEAST_HEADER && !is_value)
            .unwrap_or(0)
    }

    /// As it is spelled in `Epoch 3`, `step=40` or `[iter 7]`. In a sentence it opens nothing.
    fn counter(&self) -> Option<&'t str> {
        let text = self.rest.trim_start_matches('[');
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
        let is_counted =
            rest.trim_start_matches([' ', ':', '=', '[']).starts_with(|c: char| c.is_ascii_digit());
        let is_in_sentence =
            self.previous.ends_with(char::is_alphabetic) && self.word.starts_with(char::is_lowercase);
        (is_counted && !is_in_sentence && COUNTERS.iter().any(|it| name.eq_ignore_ascii_case(it)))
            .then_some(name)
    }

    /// A level, a library's tag or a printed dictionary.
    fn opens_record(&self) -> bool {
        let tag = self.word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        !self.previous.ends_with([':', ',', '='])
            && (logger::after_level(self.word).is_some()
                || tag.is_some_and(|tag| tag.len() > 3 && tag.chars().all(char::is_alphabetic))
                || self.word.starts_with("{'"))
    }

    /// A fence, a table's row, a paragraph, or the end of an allocator's message.
    fn parts_blocks(&self) -> bool {
        let Self { lead, previous, word, .. } = *self;
        let is_rule = |word: &str| ["+--", "|==", "|--"].iter().any(|edge| word.starts_with(edge));
        [word, previous].iter().any(|word| word.starts_with("```") || is_rule(word))
            || lead.ends_with("| ") && word == "|"
            || lead.ends_with("  ")
                && !lead.ends_with("   ")
                && previous.ends_with(['.', '?', '!', '。', '`'])
            || lead.ends_with("  ")
                && previous.ends_with(char::is_lowercase)
                && word.starts_with(char::is_uppercase)
            || MESSAGE_ENDS.iter().any(|end| lead.trim_end().ends_with(end))
    }
}
