//! Lays text out for a terminal: wrapping, a right margin for citations, and colour.

use colored::Colorize;
use textwrap::core::display_width;
use textwrap::{WordSeparator, WordSplitter, WrapAlgorithm};

use crate::place::SEPARATORS;
use crate::render::{Options, scrub};

const NARROWEST: usize = 40;
/// On a wider page the eye loses its way from a claim to its citation.
const WIDEST: usize = 110;
/// Stands for a space at which a line must not break.
const GLUE: char = '\u{2007}';
const UNITS: [&str; 5] = ["KiB", "MiB", "GiB", "TiB", "bytes"];

/// What a piece of text is for. No meaning rests on colour alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Failure,
    Caution,
    Answer,
    Code,
    Added,
    Tint(colored::Color),
}

pub struct Page {
    text: String,
    pub width: usize,
    color: bool,
    pub verbose: bool,
    pub offers_fix: bool,
    /// Whether anything was left out that `--verbose` would show.
    pub abridged: bool,
}

impl Page {
    pub fn new(options: &Options) -> Self {
        let width = options.width.clamp(NARROWEST, WIDEST);
        let Options { color, verbose, offers_fix, .. } = *options;
        Self { text: String::new(), width, color, verbose, offers_fix, abridged: false }
    }

    pub fn finish(self) -> String {
        scrub::disarm(&self.text)
    }

    /// The first `limit` items, or all on a verbose page.
    pub fn some<'a, T>(&mut self, items: &'a [T], limit: usize) -> &'a [T] {
        let shown = if self.verbose { items } else { &items[..items.len().min(limit)] };
        self.abridged |= shown.len() < items.len();
        shown
    }

    pub fn paint(&self, tone: Tone, text: &str) -> String {
        let painted = match tone {
            _ if !self.color || text.is_empty() => return text.to_owned(),
            Tone::Plain => return text.to_owned(),
            Tone::Heading => text.bold(),
            Tone::Faint => text.dimmed(),
            Tone::Failure => text.red().bold(),
            Tone::Caution => text.yellow().bold(),
            Tone::Answer => text.green().bold(),
            Tone::Code => text.cyan(),
            Tone::Added => text.green(),
            Tone::Tint(color) => text.color(color),
        };
        painted.to_string()
    }

    /// Paints text that will be wrapped as part of a paragraph: no colour then crosses a line's end.
    pub fn paint_words(&self, tone: Tone, text: &str) -> String {
        text.split(' ').map(|word| self.paint(tone, word)).collect::<Vec<_>>().join(" ")
    }

    /// Starts a line about the failure. The labels are of one length, so what follows lines up.
    pub fn label(&self, label: &str) -> String {
        format!("  {} ", self.paint(Tone::Faint, label))
    }

    /// An empty line, unless there is one already or the page is empty.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// A line as it is, however long.
    pub fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    /// Code to paste. It is never wrapped, since it would no longer run.
    pub fn code(&mut self, indent: usize, code: &str) {
        for line in textwrap::dedent(code).trim_matches('\n').lines() {
            self.line(&format!("{:indent$}{}", "", self.paint(Tone::Code, line.trim_end())));
        }
    }

    /// Wrapped text. `lead` starts the first line, and the others are indented as far.
    pub fn paragraph(&mut self, lead: &str, tone: Tone, text: &str) {
        self.cited(lead, tone, text, "");
    }

    /// A paragraph with a faint note at the right margin, after its last word.
    pub fn cited(&mut self, lead: &str, tone: Tone, text: &str, note: &str) {
        let indent = display_width(lead);
        let room = self.width.saturating_sub(indent).max(1);
        let note = cut_start(&note.replace(['\n', '\t'], " "), room);
        let mut lines = wrap(text, room);
        if let Some(last) = lines.last_mut().filter(|last| !note.is_empty() && !self.fits(lead, last, &note))
        {
            // Two words go down with the note, so that it does not dangle. A heading stays whole.
            let split = last.rmatch_indices(' ').nth(1).map(|(at, _)| at);
            let split = split.filter(|at| tone == Tone::Plain && self.fits(lead, &last[*at..], &note));
            let carried = last.split_off(split.unwrap_or(last.len()));
            lines.push(carried.trim_start().to_owned());
        }
        for (index, line) in lines.iter().enumerate() {
            let lead = if index == 0 { lead.to_owned() } else { " ".repeat(indent) };
            let mut row = lead + &self.paint(tone, &line.replace(GLUE, " "));
            if index == lines.len() - 1 {
                row += &" ".repeat(room.saturating_sub(display_width(line) + display_width(&note)));
                row += &self.paint(Tone::Faint, &note);
            }
            self.line(&row);
        }
    }

    /// As [`Self::cited`], for a place in a log. The user knows its folder, so that goes if room is short.
    pub fn placed(&mut self, lead: &str, tone: Tone, text: &str, place: &str) {
        let name = place.rfind(SEPARATORS).filter(|_| !self.verbose && !self.fits(lead, text, place));
        self.cited(
            lead,
            tone,
            text,
            &name.map_or_else(|| place.to_owned(), |at| format!("…{}", &place[at..])),
        );
    }

    fn fits(&self, lead: &str, line: &str, note: &str) -> bool {
        display_width(lead) + display_width(line) + 2 + display_width(note) <= self.width
    }

    /// Items side by side, as many to a line as fit.
    pub fn flow(&mut self, lead: &str, items: &[String]) {
        let indent = display_width(lead);
        let (mut row, mut is_empty) = (lead.to_owned(), true);
        for item in items {
            if !is_empty && display_width(&row) + 3 + display_width(item) > self.width {
                self.line(&row);
                (row, is_empty) = (" ".repeat(indent), true);
            }
            row += if is_empty { "" } else { "   " };
            row += item;
            is_empty = false;
        }
        self.line(&row);
    }
}

/// At least one line. A size stays with its unit, and a shape in one piece.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut glued = String::new();
    for word in text.split_ascii_whitespace() {
        let is_unit =
            glued.ends_with(|c: char| c.is_ascii_digit()) && UNITS.iter().any(|u| word.starts_with(u));
        let is_shape =
            word == "×" || (glued.ends_with('×') && word.starts_with(|c: char| c.is_ascii_digit()));
        glued.extend((!glued.is_empty()).then_some(if is_unit || is_shape { GLUE } else { ' ' }));
        glued += word;
    }
    let options = textwrap::Options::new(width)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    textwrap::wrap(&glued, options).into_iter().map(String::from).collect()
}

/// Keeps the words of a short phrase on one line.
pub fn unbroken(phrase: &str) -> String {
    phrase.replace(' ', GLUE.encode_utf8(&mut [0; 4]))
}

fn columns(character: char) -> usize {
    display_width(character.encode_utf8(&mut [0; 4]))
}

/// The start of `text` within `width` columns.
pub fn cut_end(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        text.to_owned()
    } else {
        fitting(text.chars(), width).chain(['…']).collect()
    }
}

/// The end of `text` within `width` columns: the telling part of a path.
pub fn cut_start(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    let kept: usize = fitting(text.chars().rev(), width).map(char::len_utf8).sum();
    let tail = &text[text.len() - kept..];
    format!("…{}", &tail[tail.find(SEPARATORS).unwrap_or_default()..])
}

/// As many characters as leave a column for an ellipsis.
fn fitting(characters: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 1;
    characters.take_while(move |character| {
        used += columns(*character);
        used <= width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cited(text: &str, note: &str) -> String {
        let mut page = Page::new(&Options { width: 40, ..Options::default() });
        page.cited("- ", Tone::Plain, text, note);
        page.finish()
    }

    #[test]
    fn a_note_stands_at_the_right_margin() {
        assert_eq!(cited("short", "line 4"), "- short                           line 4\n");
        assert_eq!(
            cited("the live tensors of this job hold 14.02 GiB", "line 4"),
            "- the live tensors of this job hold\n  14.02 GiB                       line 4\n"
        );
    }

    #[test]
    fn a_note_that_does_not_fit_takes_two_words_with_it() {
        assert_eq!(
            cited("the other process holds 21.42 GiB", "line 4"),
            "- the other process\n  holds 21.42 GiB                 line 4\n"
        );
    }

    #[test]
    fn a_long_note_gets_its_own_line_and_keeps_its_end() {
        assert_eq!(
            cited("short", "experiments/segmentation/models/decoder.py:141"),
            "- short\n    …/segmentation/models/decoder.py:141\n"
        );
    }

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(cut_end("训练模型", 5), "训练…");
    }
}
