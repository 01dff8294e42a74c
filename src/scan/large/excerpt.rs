//! The part of the input that is in memory, the excerpts copied from it, and their union.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::{memchr_iter, memchr2, memchr2_iter, memrchr2};

use crate::scan::Piece;
use crate::scan::limits::{LINE_WEIGHT, Reach};

/// Newlines are counted by the page, so that any line's number is quick to find.
pub const PAGE: usize = 16 << 10;

/// A failure message: where in the whole input it is, and the index of its kind.
#[derive(Debug, Clone, Copy)]
pub struct Failure {
    pub at: u64,
    pub kind: usize,
}

/// The latest stretch of the input. Positions are indexes into `bytes`.
#[derive(Default)]
pub struct View<'a> {
    pub bytes: &'a [u8],
    /// How much came before it.
    pub start: u64,
    /// The newlines in the whole input before the end of each page counted so far.
    page_newlines: Vec<u64>,
    dropped_newlines: u64,
    /// The failures in it, in order.
    pub failures: Vec<Failure>,
}

impl View<'_> {
    /// Shows the block that follows what was dropped, with the newlines of each further page.
    pub fn showing<'b>(mut self, bytes: &'b [u8], newlines: &[u32]) -> View<'b> {
        let before = self.page_newlines.last().copied().unwrap_or(self.dropped_newlines);
        self.page_newlines.extend(newlines.iter().scan(before, |sum, &count| {
            *sum += u64::from(count);
            Some(*sum)
        }));
        let Self { start, page_newlines, dropped_newlines, failures, .. } = self;
        View { bytes, start, page_newlines, dropped_newlines, failures }
    }

    pub fn offset(&self, position: usize) -> u64 {
        self.start + position as u64
    }

    pub fn position(&self, offset: u64) -> usize {
        (offset - self.start) as usize
    }

    fn newlines_before(&self, position: usize) -> u64 {
        let pages = (position / PAGE).min(self.page_newlines.len());
        let counted = self.page_newlines[..pages].last().copied().unwrap_or(self.dropped_newlines);
        counted + memchr_iter(b'\n', &self.bytes[pages * PAGE..position]).count() as u64
    }

    /// Moves on, and forgets the bytes.
    pub fn drop_pages(mut self, pages: usize) -> View<'static> {
        self.dropped_newlines = self.newlines_before(pages * PAGE);
        self.page_newlines.drain(..pages);

        self.start += (pages * PAGE) as u64;
        self.failures.retain(|failure| failure.at >= self.start);
        self.showing(&[], &[])
    }

    /// The line or redraw at `position` with its ending, cut where it runs on beyond `reach`.
    pub fn line(&self, position: usize, reach: Reach) -> Range<usize> {
        let (least, most) =
            (position.saturating_sub(reach.before), self.bytes.len().min(position + reach.after));
        let start = memrchr2(b'\n', b'\r', &self.bytes[least..position]).map_or(least, |at| least + at + 1);
        let end = memchr2(b'\n', b'\r', &self.bytes[position..most]).map_or(most, |at| position + at + 1);
        start..end + usize::from(self.bytes[..end].ends_with(b"\r") && self.bytes.get(end) == Some(&b'\n'))
    }

    /// The whole lines around `position` that `reach` pays for.
    pub fn around(&self, position: usize, reach: Reach) -> Range<usize> {
        let mut range = self.line(position, reach);
        let fits =
            |(lines, length): (usize, usize), limit: usize| length + (lines + 1) * LINE_WEIGHT <= limit;
        let least = position.saturating_sub(reach.before);
        let starts =
            memchr2_iter(b'\n', b'\r', &self.bytes[least..range.start]).rev().map(|at| least + at + 1);
        let starts = starts.chain((least == 0 && self.start == 0).then_some(0)).enumerate();
        let starts = starts.take_while(|&(lines, start)| fits((lines, position - start), reach.before));
        range.start = starts.last().map_or(range.start, |(_, start)| start);

        let (from, most) = (range.end, self.bytes.len().min(position + reach.after).max(range.end));
        let ends = memchr2_iter(b'\n', b'\r', &self.bytes[from..most]).map(|at| from + at + 1);
        let ends = ends.chain((most == self.bytes.len()).then_some(most)).enumerate();
        let ends = ends.take_while(|&(lines, end)| fits((lines, end - position), reach.after));
        range.end = ends.last().map_or(range.end, |(_, end)| end);
        range
    }

    pub fn failures_in(&self, range: &Range<usize>) -> &[Failure] {
        let index = |position| self.failures.partition_point(|failure| failure.at < self.offset(position));
        &self.failures[index(range.start)..index(range.end)]
    }

    /// Moves the start past any failure that is near it, since its traceback would be cut.
    pub fn without_cut_failures(&self, range: Range<usize>, position: usize) -> Range<usize> {
        let near = range.start..range.start + (position - range.start) / 3;
        let after = |failure: &Failure| {
            self.line(self.position(failure.at), Reach { before: 0, after: near.len() }).end
        };
        self.failures_in(&near).last().map_or(range.start, after)..range.end
    }

    /// The part of the range around `position` that holds no failure.
    pub fn between_failures(&self, range: Range<usize>, position: usize) -> Range<usize> {
        let line = |failure: &Failure| {
            self.line(self.position(failure.at), Reach { before: range.len(), after: range.len() })
        };
        let start = self
            .failures_in(&(range.start..position))
            .last()
            .map_or(range.start, |failure| line(failure).end);
        let end =
            self.failures_in(&(position..range.end)).first().map_or(range.end, |failure| line(failure).start);
        start.min(range.end)..end.max(start).min(range.end)
    }

    pub fn excerpt(&self, range: Range<usize>) -> Excerpt {
        Excerpt {
            start: self.offset(range.start),
            first_line: self.newlines_before(range.start) + 1,
            failures: self.failures_in(&range).to_vec(),
            weight: weight(&self.bytes[range.clone()]),
            bytes: self.bytes[range].to_vec(),
        }
    }
}

fn weight(bytes: &[u8]) -> usize {
    bytes.len() + LINE_WEIGHT * (memchr_iter(b'\n', bytes).count() + memchr_iter(b'\r', bytes).count())
}

#[derive(Clone)]
pub struct Excerpt {
    pub start: u64,
    first_line: u64,
    bytes: Vec<u8>,
    failures: Vec<Failure>,
    pub weight: usize,
}

/// Excerpts with their overlaps removed.
#[derive(Default)]
pub struct Kept {
    /// By start: the first line's number and the bytes.
    stretches: BTreeMap<u64, (u64, Vec<u8>)>,
    /// The kind of each failure in them.
    pub failures: BTreeMap<u64, usize>,
}

impl Kept {
    /// Adds what is not kept yet, and gives its weight.
    pub fn add(&mut self, excerpt: &Excerpt) -> usize {
        let end = excerpt.start + excerpt.bytes.len() as u64;
        let covered =
            self.stretches.range(..end).rev().map(|(&start, (_, bytes))| start..start + bytes.len() as u64);
        let mut covered: Vec<_> = covered.take_while(|range| range.end > excerpt.start).collect();
        covered.insert(0, end..end);
        let index = |offset: u64| (offset.clamp(excerpt.start, end) - excerpt.start) as usize;
        let (mut from, mut line, mut added) = (0, excerpt.first_line, 0);
        for range in covered.iter().rev() {
            let new = &excerpt.bytes[from..index(range.start)];
            if !new.is_empty() {
                self.stretches.insert(excerpt.start + from as u64, (line, new.to_vec()));
                added += weight(new);
            }
            line += memchr_iter(b'\n', &excerpt.bytes[from..index(range.end)]).count() as u64;
            from = index(range.end);
        }
        self.failures.extend(excerpt.failures.iter().map(|failure| (failure.at, failure.kind)));
        added
    }

    /// `repeats` says how many failures each of some kept ones stands for besides itself.
    pub fn into_pieces(self, repeats: &BTreeMap<u64, u64>) -> Vec<Piece> {
        let (mut pieces, mut end) = (Vec::<Piece>::new(), 0);
        for (start, (first_line, bytes)) in self.stretches {
            if start > end || pieces.is_empty() {
                pieces.push(Piece { first_line, after_gap: start > 0, ..Piece::default() });
            }
            end = start + bytes.len() as u64;
            if let Some(piece) = pieces.last_mut() {
                let within = repeats.range(start..end);
                piece
                    .repeats
                    .extend(within.map(|(at, &count)| (piece.bytes.len() + (at - start) as usize, count)));
                piece.bytes.extend(bytes);
            }
        }
        pieces
    }
}
