//! Counters that start again: steps within epochs, and the numbering of epochs and folds.

use crate::parse::progress::Count;
use crate::text::Line;

/// A step counter, followed over all its passes.
pub struct Loop<'a> {
    pub line: &'a Line,
    /// Its lines come at the end of a step, with the step's results.
    pub reports_results: bool,
    first: u64,
    count: Count,
    epoch: Option<u64>,
    /// The steps of the passes that were seen to end.
    banked: u64,
    /// It was seen to run on across the end of an epoch.
    spans_epochs: bool,
    /// Its first value above zero.
    first_positive: Option<u64>,
}

impl<'a> Loop<'a> {
    pub fn new(count: Count, line: &'a Line) -> Self {
        Self {
            line,
            reports_results: false,
            first: count.value,
            count,
            epoch: None,
            banked: 0,
            spans_epochs: false,
            first_positive: None,
        }
    }

    /// Takes the next reading, and tells whether the counter rose.
    pub fn see(&mut self, count: Count, epoch: Option<u64>, line: &'a Line) -> bool {
        let (last, total) = (self.count.value, self.count.total);
        let new_epoch = epoch.is_some() && self.epoch.is_some() && epoch > self.epoch;
        let near_end = total.map_or(last >= 5, |total| last.saturating_mul(10) >= total.saturating_mul(8));
        // Ranks that share a file lag each other by a step or two; a new pass starts from the bottom.
        if count.value < last && (new_epoch || near_end && count.value <= last / 2) {
            self.banked = self.banked.saturating_add(total.unwrap_or(last));
        } else if new_epoch && count.value > last {
            self.spans_epochs = true;
        }
        self.first_positive = self.first_positive.or(Some(count.value).filter(|&value| value > 0));
        (self.count, self.epoch, self.line) = (count, epoch.or(self.epoch), line);
        count.value > last
    }

    pub fn count(&self) -> Count {
        self.count
    }

    pub fn is_finished(&self) -> bool {
        Some(self.count.value) == self.count.total
    }

    /// How many earlier passes were seen to end.
    pub fn passes(&self) -> u64 {
        self.count.total.and_then(|total| self.banked.checked_div(total)).unwrap_or(1)
    }

    pub fn has_repeated(&self) -> bool {
        self.banked > 0
    }

    /// The steps completed, including those of `earlier_epochs` that the log does not show.
    pub fn steps(&self, is_bar: bool, earlier_epochs: u64) -> u64 {
        let per_epoch = self.count.total.filter(|_| self.epoch.is_some() && !self.spans_epochs).unwrap_or(0);
        let from_zero = !is_bar && self.first == 0 && self.reports_results;
        let current = self.count.value.saturating_add(u64::from(from_zero));
        self.banked.max(per_epoch.saturating_mul(earlier_epochs)).saturating_add(current)
    }

    /// The steps of this process alone: a resumed run's counter starts where the last one stopped.
    pub fn steps_seen(&self) -> u64 {
        let start = self.first_positive.unwrap_or(0).saturating_sub(1);
        self.banked.saturating_add(self.count.value).saturating_sub(start)
    }
}

/// Epochs or folds, which some programs number from 0 and others from 1.
#[derive(Default)]
pub struct Numbering<'a> {
    first: Option<u64>,
    current: Option<(u64, &'a Line)>,
    from_zero: bool,
    /// The current one's lines that give results without a step.
    summaries: u64,
    has_ended: bool,
}

impl<'a> Numbering<'a> {
    pub fn is_new(&self, number: u64) -> bool {
        self.current.is_some_and(|(current, _)| current != number)
    }

    pub fn see(&mut self, number: u64, counts_finished: bool, line: &'a Line) {
        if self.is_new(number) {
            (self.summaries, self.has_ended) = (0, false);
        }
        self.first.get_or_insert(number);
        self.from_zero |= counts_finished || number == 0;
        self.current = Some((number, line));
    }

    /// Takes whether the latest line looks like the end of the current epoch.
    pub fn note_end(&mut self, ends: bool, has_step: bool) {
        self.summaries += u64::from(ends && !has_step);
        // Many such lines in one epoch are its steps, not its summary.
        self.has_ended = ends && self.summaries <= 3;
    }

    pub fn before_current(&self) -> u64 {
        self.current.map_or(0, |(number, _)| number.saturating_sub(u64::from(!self.from_zero)))
    }

    pub fn finished(&self, resumed: bool) -> Option<(u64, &'a Line)> {
        let (number, line) = self.current?;
        let earlier = if resumed { number.saturating_sub(self.first?) } else { self.before_current() };
        Some((earlier.saturating_add(u64::from(self.has_ended)), line))
    }
}
