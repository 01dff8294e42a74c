//! Progress bars: tqdm's, rich's and their imitators'.

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{char, digit1, space0, u64 as whole};
use nom::combinator::value;
use nom::{IResult, Parser};

use crate::literal::Stems;
use crate::shape::{Shaped, by_shape};

/// One drawing of a bar.
#[derive(Debug, Clone, PartialEq)]
pub struct Bar<'a> {
    /// What stands in front of it.
    pub label: &'a str,
    pub done: u64,
    pub total: Option<u64>,
    /// The times, the rate and any postfix.
    pub details: &'a str,
}

const STROKES: [char; 5] = ['━', '─', '╸', '╺', '|'];

impl Bar<'_> {
    /// Whether it counts bytes, files or a data set's rows.
    pub fn counts_data(&self) -> bool {
        static UNITS: Stems =
            Stems::new(&["B/s", "examples", "ba/s", "s/ba]", "ex/s", "file", "shard", "rows/s"]);
        UNITS.occur_in(self.details)
    }
}

/// The last bar on a line.
pub fn bar(line: Shaped<'_>) -> Option<Bar<'_>> {
    bar_at(line.text, by_shape!(line, locate => Option<usize>)?)
}

/// The slash in a bar's count, or the bracket behind a count without a total.
fn locate(line: &str) -> Option<usize> {
    memchr::memrchr2_iter(b'/', b'[', line.as_bytes()).take(64).find(|&at| bar_at(line, at).is_some())
}

fn bar_at(line: &str, at: usize) -> Option<Bar<'_>> {
    if line.as_bytes()[at] == b'/' { with_total(line, at) } else { without_total(line, at) }
}

/// `37%|███▋      | 370/1000 [02:11<03:43,  2.82it/s]`
fn with_total(line: &str, slash: usize) -> Option<Bar<'_>> {
    let (front, done) = trailing_number(&line[..slash])?;
    let (rest, total) = total(&line[slash + 1..]).ok()?;
    let front = front.trim_end();
    let drawn = front.ends_with(&STROKES[..4]) || front.ends_with('|') && front.contains("%|");
    // Without colour, rich draws only the finished part, and so nothing at the start.
    let is_rich = || {
        rest.trim_start()
            .trim_start_matches(|c: char| c == ':' || c.is_ascii_digit())
            .starts_with(" • -:--:--")
    };
    (clock(rest).is_ok() || drawn || is_rich()).then(|| Bar {
        label: label(front),
        done,
        total,
        details: details(rest),
    })
}

/// `370it [02:11,  2.82it/s]`
fn without_total(line: &str, bracket: usize) -> Option<Bar<'_>> {
    clock(&line[bracket..]).ok().filter(|(rest, _)| rest.starts_with(", "))?;
    let counted = line[..bracket].strip_suffix(' ')?;
    let (front, done) = trailing_number(counted.trim_end_matches(|c: char| c.is_ascii_alphabetic()))?;
    let details = details(&line[bracket..]);
    (!front.ends_with(['/', '.', '-'])).then(|| Bar { label: label(front), done, total: None, details })
}

fn total(input: &str) -> IResult<&str, Option<u64>> {
    alt((whole.map(Some), value(None, alt((tag("?"), tag("--")))))).parse(input)
}

fn clock(input: &str) -> IResult<&str, ()> {
    let (rest, _) = (space0, char('['), digit1, char(':'), digit1).parse(input)?;
    Ok((rest.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit()), ()))
}

fn trailing_number(text: &str) -> Option<(&str, u64)> {
    let digits = text.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (front, number) = text.split_at(text.len() - digits);
    Some((front, number.parse().ok()?))
}

fn label(front: &str) -> &str {
    let front = match front.rfind('%') {
        Some(at) if !front[at..].starts_with("%)") => {
            front[..at].trim_end_matches(|c: char| c.is_ascii_digit())
        }
        _ => front,
    };
    // Where carriage returns were lost, earlier drawings precede this one.
    let ends_drawing = |&at: &usize| front[..at].ends_with("/s") || front[..at].ends_with("it");
    let start = memchr::memrchr_iter(b']', front.as_bytes()).find(ends_drawing).map_or(0, |at| at + 1);
    front[start..].trim_end_matches(|c| STROKES.contains(&c) || c == ' ' || c == ':').trim_start()
}

/// Other output may follow a bar on its line.
fn details(rest: &str) -> &str {
    rest.find(']').map_or(rest, |end| &rest[..=end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_style() {
        for (line, label, done, total) in [
            (" 37%|███▋      | 370/1000 [02:11<03:43,  2.82it/s, loss=1.93]", "", 370, Some(1000)),
            ("Epoch 1/40:   7%|▋   | 32/465 [00:22<05:08,  1.40img/s]Traceback", "Epoch 1/40", 32, Some(465)),
            ("Sanity Checking: |          | 0/? [00:00<?, ?it/s]", "Sanity Checking", 0, None),
            ("Train [659/661 (100%)]: : 659it [09:54,  1.11it/s]", "Train [659/661 (100%)]", 659, None),
            ("  0% 0/25 [00:00<?, ?it/s]", "", 0, Some(25)),
            ("Epoch 2/9 ━━━╸━━━ 12/563 0:00:05 • 0:03:10 2.91it/s", "Epoch 2/9", 12, Some(563)),
            ("Epoch 0/9        0/563 0:00:00 • -:--:-- 0.00it/s val_loss: 0.6", "Epoch 0/9", 0, Some(563)),
            ("a: 0%| | 0/2 [00:00<?, ?it/s]b: 50%|█ | 1/2 [00:01<00:01, 1.0it/s]", "b", 1, Some(2)),
        ] {
            let bar = bar(line.into()).expect(line);
            assert_eq!((bar.label, bar.done, bar.total), (label, done, total), "{line}");
        }
    }

    #[test]
    fn dates_tables_and_downloads_are_no_counted_bars() {
        for line in [
            "09/12 08:07:53 - INFO - ready",
            "| 33%   34C    P2   67W / 260W |  609MiB / 24576MiB |",
            "model.bin:  12%|█▏   | 1.2G/9.9G [00:10<01:10, 120MB/s]",
        ] {
            assert_eq!(bar(line.into()), None, "{line}");
        }
    }
}
