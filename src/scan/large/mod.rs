//! Gathers what is kept of a large input, block by block.
//!
//! `select` cuts the blocks, `hits` finds the triggers in each, `repeats` counts the failures among them,
//! and `samples` spreads the rest over the input. What is kept is an `excerpt`.

mod excerpt;
mod hits;
mod repeats;
mod samples;
pub mod select;

use self::excerpt::{Excerpt, Kept, PAGE, View};
use self::hits::{FREQUENT, HISTORY, HitFinder, Hits, SEARCH_MARGIN};
use self::repeats::Repeats;
use self::samples::Samples;
use super::limits::{self, Budget, Reach};
use super::{FailureTest, Piece};

/// Excerpts are taken this far from a block's end, behind the search, so that the failures in them are known.
const EXCERPT_MARGIN: usize = SEARCH_MARGIN + limits::FAILURE.after + PAGE;

struct Large {
    budget: Budget,
    /// Between blocks it has no bytes.
    view: View<'static>,
    /// The position in the view up to which excerpts have been taken.
    excerpted: usize,
    /// Triggers that are in no failure, by offset, for which no excerpt has been taken yet.
    mentions: Vec<(u64, usize)>,
    repeats: Repeats,
    /// One for mere mentions of failures, then one for each trigger of context.
    series: Vec<Samples>,
    /// Plain samples, for progress and for columns of figures.
    progress: Samples,
    kept: Kept,
}

impl Large {
    fn new(finder: &HitFinder, budget: Budget, is_failure: FailureTest) -> Self {
        Self {
            budget,
            view: View::default(),
            excerpted: 0,
            mentions: Vec::new(),
            repeats: Repeats::new(budget, is_failure),
            series: (0..=finder.context_triggers()).map(|_| Samples::default()).collect(),
            progress: Samples::default(),
            kept: Kept::default(),
        }
    }

    /// The offset at which the next block starts, its history included.
    fn start(&self) -> u64 {
        self.view.start
    }

    fn take(&mut self, block: &[u8], hits: &Hits) {
        let view = self.read(block, hits, block.len() - EXCERPT_MARGIN);
        self.view = view.drop_pages((block.len() - HISTORY) / PAGE);
        self.excerpted = HISTORY - EXCERPT_MARGIN;
    }

    fn read<'a>(&mut self, block: &'a [u8], hits: &Hits, end: usize) -> View<'a> {
        let mut view = std::mem::take(&mut self.view).showing(block, &hits.newlines);
        self.repeats.pass_pages(hits.newlines.len());
        let mut counts = vec![0; self.series.len()];
        for hit in &hits.found {
            let (at, trigger) = (hit.at as usize, hit.trigger as usize);
            if hit.is_context || !self.repeats.consider(&mut view, at, trigger) {
                let series = if hit.is_context { trigger + 1 } else { 0 };
                counts[series] += 1;
                if counts[series] <= FREQUENT {
                    self.mentions.push((view.offset(at), series));
                }
            }
        }
        if view.start == 0 {
            self.kept.add(&view.excerpt(view.around(0, Reach { before: 0, after: self.budget.edge })));
        }
        let is_frequent: Vec<bool> = counts.into_iter().map(|count| count > FREQUENT).collect();
        self.take_excerpts(&view, end, &is_frequent);
        view
    }

    fn take_excerpts(&mut self, view: &View<'_>, end: usize, is_frequent: &[bool]) {
        let range = self.excerpted..end;
        // What is on every other line is a reading; what is rare may head a table or a list.
        let context = |at: u64, series: usize| {
            let reach = if is_frequent[series] || series == 0 { limits::SAMPLE } else { limits::TABLE };
            sample(view, view.position(at), reach)
        };
        self.mentions.sort_unstable();
        let due = self.mentions.partition_point(|&(at, _)| at < view.offset(end));
        let mentions: Vec<_> = self.mentions.drain(..due).collect();
        let latest_before = |limit: u64| {
            let mut latest = vec![None; is_frequent.len()];
            mentions
                .iter()
                .take_while(|&&(at, _)| at < limit)
                .for_each(|&(at, series)| latest[series] = Some(at));
            latest.into_iter().enumerate().map(|(series, at)| at.map(|at| context(at, series)))
        };
        for &failure in view.failures_in(&range) {
            if self.repeats.count(view, failure, &mut self.kept) {
                // The options of a run that was appended to others are the last before its failure.
                for (latest, series) in latest_before(failure.at).zip(&self.series) {
                    if let Some(excerpt) = latest.as_ref().or(series.latest.as_ref()) {
                        self.repeats.keep_context(excerpt, &mut self.kept);
                    }
                }
            }
        }
        self.repeats.copy_lasts(view);
        for (latest, series) in latest_before(u64::MAX).zip(&mut self.series) {
            series.latest = latest.or(series.latest.take());
        }
        for &(at, series) in &mentions {
            if at >= self.series[series].due() {
                self.series[series].add(at, context(at, series), self.budget.series);
            }
        }
        while self.series.iter().map(|series| series.weight).sum::<usize>() > self.budget.samples
            && self.series.iter_mut().max_by_key(|series| series.weight).is_some_and(Samples::thin)
        {}
        while self.progress.due() < view.offset(end) {
            let at = self.progress.due();
            self.progress.add(at, sample(view, view.position(at), limits::SAMPLE), self.budget.series);
        }
    }

    /// Takes the last block. Gives what is kept, and the number of failures that nothing kept stands for.
    fn finish(mut self, block: &[u8], hits: &Hits) -> (Vec<Piece>, u64) {
        let end = block.len();
        let view = self.read(block, hits, end);
        let tail = view.around(end, Reach { before: self.budget.edge.min(HISTORY), after: 0 });
        self.kept.add(&view.excerpt(view.without_cut_failures(tail, end)));
        let mut room = self.budget.series;
        for latest in self.series.iter().flat_map(|series| &series.latest) {
            if room > 0 {
                room = room.saturating_sub(self.kept.add(latest));
            }
        }
        let mut room = self.budget.samples + self.budget.series;
        for excerpt in [&self.progress].into_iter().chain(&self.series).flat_map(Samples::excerpts) {
            if room > 0 {
                room = room.saturating_sub(self.kept.add(excerpt));
            }
        }
        let (repeats, lost) = self.repeats.finish(&mut self.kept);
        (self.kept.into_pieces(&repeats), lost)
    }
}

/// Failures are left out of samples, where they would stand without their tracebacks.
fn sample(view: &View<'_>, position: usize, reach: Reach) -> Excerpt {
    view.excerpt(view.between_failures(view.around(position, reach), position))
}
