//! Cuts the kept bytes into lines and redraws, each with its place in the user's file.

use std::borrow::Cow;
use std::sync::Arc;

use super::prefix::Writers;
use super::{Line, Writer, escaped, margin, markup, record, terminal};
use crate::literal::Stems;
use crate::place::Place;
use crate::scan::{self, CellStart, Piece};

/// Scanning bounds the lines of the file; this bounds what escaped newlines and the like add.
pub const MAX_LINES: usize = 120_000;
/// How many lines about failures are still taken past that.
const RESERVE: usize = 2_000;

/// The lines, and whether some were left out.
pub fn lines(
    name: &Arc<str>,
    pieces: Vec<Piece>,
    cell_starts: &[CellStart],
    writers: &mut Writers,
) -> (Vec<Line>, bool) {
    // Counting one byte is done a vector at a time, and counting two is not.
    let count = |piece: &Piece, byte| memchr::memchr_iter(byte, &piece.bytes).count();
    let breaks = |piece: &Piece| count(piece, b'\n') + count(piece, b'\r') + 1;
    let mut out = Output {
        lines: Vec::with_capacity(pieces.iter().map(breaks).sum::<usize>().min(MAX_LINES)),
        place: Place { file: name.clone(), cell: None, line: 0 },
        writer: writers.intern(Writer::default()),
        after_gap: false,
        overflowed: false,
    };
    let nobody = out.writer.clone();
    // A carriage return redraws a line, unless the file has no other line ends.
    let has_newline = pieces.iter().any(|piece| piece.bytes.contains(&b'\n'));
    let line_end = if has_newline || pieces.len() > 1 { b'\n' } else { b'\r' };
    for piece in pieces {
        out.after_gap = piece.after_gap;
        let mut records = record::Reader::default();
        let mut repeats = piece.repeats.iter().peekable();
        let mut margins = margin::widths(&piece.bytes, line_end).into_iter();
        let text = str::from_utf8(&piece.bytes).ok();
        let (mut start, mut number) = (0, piece.first_line);
        while start < piece.bytes.len() {
            let end =
                memchr::memchr(line_end, &piece.bytes[start..]).map_or(piece.bytes.len(), |at| start + at);
            let range = start + margins.next().unwrap_or(0)..end;
            let valid = text.and_then(|text| text.get(range.clone()));
            let raw = valid.map_or_else(|| scan::decode_line(&piece.bytes[range]), Cow::Borrowed);
            let first = out.lines.len();
            if !records.is_open() {
                out.move_to(number, cell_starts);
            }
            match records.read(&raw, end + 1 >= piece.bytes.len()) {
                record::Read::Unfinished => {}
                record::Read::Message(text, writer) => {
                    out.writer = writers.intern(writer);
                    text.split('\n').for_each(|text| out.add(text));
                    out.writer = nobody.clone();
                }
                record::Read::Plain => out.add(&raw),
            }
            while let Some(&(_, count)) = repeats.next_if(|&&(offset, _)| offset <= end) {
                out.credit(first, count);
            }
            (start, number) = (end + 1, number + 1);
        }
    }
    (out.lines, out.overflowed)
}

/// Whether nothing is spelled out, marked up or redrawn in it. One search tells, where each step would make several.
fn is_ordinary(raw: &str) -> bool {
    static SIGNS: Stems = Stems::new(&["](", "0m", "9m"]);
    terminal::consists_of(raw, |byte| {
        br"\#^<&*`".iter().fold(terminal::is_plain(byte), |is, mark| is & (byte != *mark))
    }) && !SIGNS.occur_in(raw)
}

struct Output {
    lines: Vec<Line>,
    place: Place,
    writer: Arc<Writer>,
    after_gap: bool,
    overflowed: bool,
}

impl Output {
    fn move_to(&mut self, number: u64, cell_starts: &[CellStart]) {
        let cell = cell_starts[..cell_starts.partition_point(|start| start.line <= number)].last();
        self.place.cell = cell.map(|start| start.cell);
        self.place.line = cell.map_or(number, |start| number - start.line + 1);
    }

    fn add(&mut self, raw: &str) {
        if is_ordinary(raw) { self.push(raw) } else { self.restore(raw) }
    }

    fn restore(&mut self, raw: &str) {
        let unescaped = escaped::restore(raw);
        let (whole, mut start) = (markup::restore(&unescaped), 0);
        for end in memchr::memchr_iter(b'\n', whole.as_bytes()).chain([whole.len()]) {
            let text = &whole[std::mem::replace(&mut start, end + 1)..end];
            terminal::redraws(text, &mut |redraw| markup::split_fences(redraw, &mut |text| self.push(text)));
        }
    }

    fn push(&mut self, text: &str) {
        if self.lines.len() >= MAX_LINES {
            self.overflowed = true;
            if self.lines.len() >= MAX_LINES + RESERVE || !scan::mentions_failure(text.as_bytes()) {
                self.after_gap = true;
                return;
            }
            self.lines.reserve_exact(MAX_LINES + RESERVE - self.lines.len());
        }
        let line = Line::new(text, self.place.clone(), self.writer.clone());
        self.lines.push(Line { after_gap: std::mem::take(&mut self.after_gap), ..line });
    }

    /// Gives uncounted repeats to the last line about a failure among those from `first` on.
    fn credit(&mut self, first: usize, count: u64) {
        let mut lines = self.lines[first..].iter_mut().rev();
        if let Some(line) = lines.find(|line| scan::mentions_failure(line.text.as_bytes())) {
            line.omitted_repeats += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_step_changes_an_ordinary_line(
            raw in r"([ -~]|\[0m|\[39;49m|\[a\]\(http://b\)|#012|<b>|&lt;|\^M|\*\*|Error|```){0,5}",
        ) {
            let place = Place { file: "log".into(), cell: None, line: 1 };
            let mut out = Output { lines: Vec::new(), place, writer: Arc::default(), after_gap: false, overflowed: false };
            out.restore(&raw);
            prop_assert!(!is_ordinary(&raw) || out.lines.iter().map(|line| &line.text).eq([&raw]));
        }
    }
}
