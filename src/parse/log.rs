//! One log, parsed once: its failure messages, tracebacks and tables, and what each line is.

use std::collections::HashMap;
use std::ops::Range;

use super::failure::{self, Found};
use super::signature::Role;
use super::traceback::{self, Frame, Style, Traceback};
use super::{label, probe, progress, summary};
use crate::said::{self, Account};
use crate::text::Document;

/// How far below its exception's first line a message may stand, and how far above its frames.
const MESSAGE_LINES: usize = 6;
const FRAMES_BELOW: usize = 14;

#[derive(Debug, Clone)]
pub struct ParsedLog {
    pub document: Document,
    pub found: Vec<Found>,
    pub tracebacks: Vec<Traceback>,
    pub account: Account,
    pub tables: Vec<summary::Table>,
    pub probed: Vec<probe::Probed>,
    /// For each traceback, the last one of its chain.
    chain_ends: Vec<usize>,
    by_end: HashMap<usize, usize>,
    by_start: HashMap<usize, usize>,
}

impl ParsedLog {
    pub fn new(mut document: Document) -> Self {
        let probed = probe::read(&mut document);
        let lines = document.lines.as_mut_slice();
        let mut found = failure::find(lines);
        let mut is_error = vec![false; lines.len()];
        // C++ prints `what():` as it aborts, in the middle of whatever Python was printing.
        let is_raised =
            |found: &&Found| found.role == Role::Error && !lines[found.at].text.contains("what():");
        found.iter().filter(is_raised).for_each(|found| is_error[found.at] = true);
        let (tracebacks, in_frame) = traceback::read(lines, |at| is_error[at]);
        label::label(lines, &in_frame);
        let is_failure = |at| found.binary_search_by_key(&at, |found| found.at).is_ok();
        let account =
            said::read(lines, is_failure, |line| progress::tick(line).is_some_and(|tick| tick.result));
        let mut chain_ends: Vec<usize> = (0..tracebacks.len()).collect();
        for (index, traceback) in tracebacks.iter().enumerate().rev() {
            if let Some(cause) = traceback.cause {
                chain_ends[cause] = chain_ends[index];
            }
        }
        let index = |key: fn(&Traceback) -> usize| tracebacks.iter().map(key).zip(0..).collect();
        let (by_end, by_start) = (index(|traceback| traceback.end), index(|traceback| traceback.start));
        let tables = summary::tables(lines);
        if found.is_empty() {
            found.extend(probe::caught(&probed).or_else(|| failure::counted(&tables)));
        }
        Self { tables, probed, document, found, tracebacks, account, chain_ends, by_end, by_start }
    }

    /// The frames of the failures, the latest failure's first and innermost first.
    pub fn failing_frames(&self) -> impl Iterator<Item = Frame> {
        let tracebacks = self.found.iter().rev().filter_map(|found| self.traceback_of(found.at));
        tracebacks.flat_map(|index| self.whole_stack(index).into_iter().rev())
    }

    /// The traceback that belongs to the message at `at`.
    pub fn traceback_of(&self, at: usize) -> Option<usize> {
        let lines = &self.document.lines;
        if lines[at].text.contains("what():") {
            return None;
        }
        let own = self.by_end.get(&at).copied();
        let has_frames = |index: &usize| !self.tracebacks[*index].frames.is_empty();
        let is_near = |line: &usize| {
            lines
                .get(*line)
                .is_some_and(|line| line.writer == lines[at].writer || *line.writer == Default::default())
        };
        // The message is a later line of an exception's text.
        let above = || {
            let ends = (at.saturating_sub(MESSAGE_LINES)..at).rev().filter(is_near);
            let index = ends.filter_map(|end| self.by_end.get(&end).copied()).find(has_frames)?;
            let starts_anew = own.is_some_and(|own| self.tracebacks[own].exception.is_some());
            (!starts_anew && !self.is_failure(self.tracebacks[index].end)).then_some(index)
        };
        // Debuggers, ComfyUI and some pastes put the frames under the message.
        let below = || {
            let starts = (at..at + FRAMES_BELOW).filter(is_near);
            let index = starts
                .filter_map(|start| self.by_start.get(&start).copied())
                .find(|&index| Some(index) != own)?;
            Some(index).filter(|index| {
                has_frames(index)
                    && self.tracebacks[*index].exception.is_none()
                    && !self.is_failure(self.tracebacks[*index].end)
            })
        };
        own.filter(has_frames).or_else(above).or_else(below).or(own)
    }

    /// The last traceback with frames in `range`, if it was cut off before its exception.
    pub fn cut_traceback(&self, range: Range<usize>) -> Option<Vec<Frame>> {
        let index =
            self.tracebacks.iter().rposition(|it| range.contains(&it.start) && !it.frames.is_empty())?;
        let last = &self.tracebacks[index];
        (last.exception.is_none() && !self.is_failure(last.end)).then(|| self.whole_stack(index))
    }

    pub fn is_failure(&self, at: usize) -> bool {
        self.found.binary_search_by_key(&at, |found| found.at).is_ok()
    }

    /// The exception that finally left the chain to which this traceback belongs.
    pub fn chain_end(&self, index: usize) -> &Traceback {
        &self.tracebacks[self.chain_ends[index]]
    }

    /// A traceback's frames. One that was caught starts at its `try`; the rest of the chain shows the way there.
    pub fn whole_stack(&self, index: usize) -> Vec<Frame> {
        let (frames, outer) = (&self.tracebacks[index].frames, &self.chain_end(index).frames);
        let caught_in = frames.first().and_then(|first| {
            outer.iter().position(|frame| frame.file == first.file && frame.function == first.function)
        });
        outer[..caught_in.unwrap_or_default()].iter().chain(frames).cloned().collect()
    }

    /// Whether the traceback reaches the bottom of a script's stack, as one that was not caught does.
    pub fn is_rooted(&self, traceback: &Traceback) -> bool {
        matches!(traceback.style, Style::Classic | Style::Rich)
            && traceback.frames.first().is_some_and(traceback::is_entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl ParsedLog {
        /// Reads a small log, as the library would.
        pub fn plain(name: &str, text: &str) -> Self {
            Self::new(crate::text::clean(crate::scan::Scanned::whole(name, text.into())))
        }
    }

    impl Document {
        pub fn plain(name: &str, text: &str) -> Self {
            ParsedLog::plain(name, text).document
        }
    }
}
