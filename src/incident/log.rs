//! One log's progress and runs, worked out on demand.

use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use super::ticks::Ticks;
use crate::libraries;
use crate::parse::ParsedLog;
use crate::text::Line;

pub struct Log<'a> {
    pub parsed: &'a ParsedLog,
    pub lines: &'a [Line],
    pub ticks: Rc<Ticks<'a>>,
    progress: OnceCell<Vec<usize>>,
    /// Filled by `runs`.
    pub run_starts: OnceCell<Vec<usize>>,
}

impl Deref for Log<'_> {
    type Target = ParsedLog;

    fn deref(&self) -> &ParsedLog {
        self.parsed
    }
}

impl<'a> Log<'a> {
    pub fn new(parsed: &'a ParsedLog, most_ticks: usize) -> Self {
        let lines = parsed.document.lines.as_slice();
        let ticks = Rc::new(Ticks::new(lines, most_ticks));
        Self { parsed, lines, ticks, progress: OnceCell::new(), run_starts: OnceCell::new() }
    }

    /// The lines that show work getting done.
    pub fn progress(&self) -> &[usize] {
        self.progress.get_or_init(|| {
            let mut is_quoted = vec![false; self.lines.len()];
            self.found.iter().for_each(|found| is_quoted[found.at] = true);
            let shows = |line: &'a Line| {
                !libraries::is_chatter(&line.text)
                    && self.ticks.of(line).is_some_and(|tick| tick.shows_progress())
            };
            (0..self.lines.len()).filter(|&at| !is_quoted[at] && shows(&self.lines[at])).collect()
        })
    }

    pub fn progress_in(&self, range: Range<usize>) -> &[usize] {
        let progress = self.progress();
        let start = progress.partition_point(|&at| at < range.start);
        &progress[start..progress.partition_point(|&at| at < range.end).max(start)]
    }

    /// Whether work went on in `range`. A bar is drawn once more as it closes, so bars must be seen to move.
    pub fn advances_in(&self, range: Range<usize>) -> bool {
        let mut last_bar = None;
        self.progress_in(range).iter().take(64).any(|&at| {
            match self.ticks.of(&self.lines[at]).and_then(|tick| tick.bar) {
                Some((label, count)) => last_bar.replace((label, count)).is_some_and(|(last_label, last)| {
                    last_label == label && last.total == count.total && last.value != count.value
                }),
                None => true,
            }
        })
    }
}
