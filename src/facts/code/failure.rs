//! What the code says about the line that failed.

use super::sites::Site;
use super::{MAX_FRAMES, Reader};
use crate::fact::Value;
use crate::parse::traceback::Frame;
use crate::source::record::{Grad, Pass, Split, Visit};
use crate::source::work_named;

impl<'r> Reader<'r> {
    pub(super) fn failure(&mut self, frames: &[Frame]) {
        // Each frame's visits, innermost first. A frame in a model's own code is often the same for every caller.
        let located = frames.iter().rev().filter(|frame| frame.is_users).take(MAX_FRAMES);
        let chain: Vec<Vec<usize>> =
            located.map(|frame| self.visits_at(frame)).filter(|visits| !visits.is_empty()).collect();
        let named =
            frames.iter().rev().filter(|frame| frame.is_users).find_map(|frame| work_named(&frame.function));
        if let (Some(Split::Evaluation), Some(visits)) = (named, chain.first()) {
            let passes = visits.iter().flat_map(|index| self.own_passes(&self.record.visits[*index]));
            self.failed_evaluating =
                passes.filter(|pass| !pass.is_visited).map(|pass| pass.span).take(MAX_FRAMES).collect();
        }
        for (level, visits) in chain.iter().enumerate() {
            let agreement = |index: &usize| {
                self.callers(&self.record.visits[*index])
                    .filter(|caller| {
                        chain[level + 1..].iter().any(|outer| outer.binary_search(caller).is_ok())
                    })
                    .count()
            };
            let best = visits.iter().map(agreement).max().unwrap_or_default();
            // A function that was followed only on its own says less than its callers in the traceback do.
            let is_detached = best == 0 && level + 1 < chain.len();
            let visits: Vec<&Visit> = visits
                .iter()
                .filter(|index| agreement(index) == best)
                .map(|index| &self.record.visits[*index])
                .collect();
            let is_decided = visits.iter().all(|visit| self.visit_work(visit).is_some());
            if level == 0 {
                self.gathered(&visits, frames);
            }
            // The same function was followed, but from another call than the one in the traceback.
            let outermost = &chain[chain.len() - 1];
            let is_other_call = level + 1 < chain.len()
                && outermost.iter().any(|index| self.visit_work(&self.record.visits[*index]).is_some())
                && visits.iter().all(|visit| {
                    visit.caller.is_some()
                        && !self.callers(visit).any(|caller| outermost.binary_search(&caller).is_ok())
                });
            if is_decided && !is_other_call || !is_detached && level + 1 == chain.len() {
                return self.describe(&visits, is_detached || level > 0);
            }
        }
    }

    /// The visits that led to this one, innermost first.
    pub(super) fn callers(&self, visit: &Visit) -> impl Iterator<Item = usize> {
        std::iter::successors(visit.caller, |at| self.record.visits[*at].caller)
    }

    fn visits_at(&self, frame: &Frame) -> Vec<usize> {
        let positions = self.program.positions(frame);
        let covers = |visit: &Visit| {
            let rows = || self.program.listings[visit.span.listing].rows_of(visit.span.range);
            positions.iter().any(|(listing, row)| *listing == visit.span.listing && rows().contains(row))
        };
        (0..self.record.visits.len())
            .filter(|index| !positions.is_empty() && covers(&self.record.visits[*index]))
            .collect()
    }

    fn own_passes(&self, visit: &Visit) -> &'r [Pass] {
        &self.record.passes[visit.passes.clone()]
    }

    fn visit_work(&self, visit: &Visit) -> Option<Split> {
        if visit.steps {
            return Some(Split::Training);
        }
        // A statement without a pass of its own belongs with the latest one in its loop.
        let in_loop = visit
            .in_loop
            .map_or(&[][..], |index| &self.record.passes[self.record.loops[index].passes.clone()]);
        let earlier = self.record.passes[..visit.passes.start]
            .last()
            .filter(|pass| pass.in_loop == visit.in_loop && visit.in_loop.is_some());
        let passes = match self.own_passes(visit) {
            [] => earlier.map_or(in_loop, std::slice::from_ref),
            own => own,
        };
        let mut kinds = passes.iter().map(|pass| self.work(pass));
        match kinds.next() {
            Some(first) => first.filter(|_| kinds.all(|kind| kind == first)),
            None => visit.scope.filter(|scope| *scope == Split::Evaluation),
        }
    }

    /// `is_outer` says that the failing line itself lies deeper, in code that was not followed from here.
    fn describe(&mut self, visits: &[&Visit], is_outer: bool) {
        let Some(first) = visits.first() else { return };
        let passes: Vec<&Pass> = visits.iter().flat_map(|visit| self.own_passes(visit)).collect();
        let sites = vec![Site::from(
            passes
                .first()
                .filter(|pass| passes.iter().all(|other| other.span == pass.span))
                .map_or(first.span, |pass| pass.span),
        )];
        let work = self
            .visit_work(first)
            .filter(|work| visits.iter().all(|visit| self.visit_work(visit) == Some(*work)));
        if let Some(work) = work {
            self.set("code.failed_in_evaluation", Value::Flag(work == Split::Evaluation), sites.clone());
            self.set("code.failed_in_training", Value::Flag(work == Split::Training), sites.clone());
        }
        let grads: Vec<Grad> = match passes[..] {
            [] => visits.iter().map(|visit| visit.grad).collect(),
            _ => passes
                .iter()
                .map(|pass| if pass.grad == Grad::On && !pass.records { Grad::Unsure } else { pass.grad })
                .collect(),
        };
        let is_shown = !self.is_excerpt
            && work.is_some()
            && (!passes.is_empty() || !is_outer && first.in_loop.is_some());
        if grads.iter().all(|grad| *grad == Grad::Off) {
            self.clear("code.failed_with_grad", false, sites.clone());
        } else if is_shown && grads.iter().all(|grad| *grad == Grad::On) {
            self.set("code.failed_with_grad", Value::Flag(true), sites.clone());
        }
        if !passes.is_empty() && passes.iter().all(|pass| pass.whole.is_some()) {
            self.flag("code.failed_on_whole_set", sites.clone());
        }
        if work != Some(Split::Training) && visits.iter().all(|visit| visit.after_training) {
            self.flag("code.trained_before_failure", sites);
        } else if work.is_some()
            && !self.is_excerpt
            && visits.iter().all(|visit| !visit.is_uncalled && !visit.after_training)
        {
            self.set("code.trained_before_failure", Value::Flag(false), sites);
        }
    }

    fn gathered(&mut self, visits: &[&Visit], frames: &[Frame]) {
        let in_replica = frames
            .iter()
            .any(|frame| frame.file.ends_with("parallel_apply.py") || frame.function == "parallel_apply");
        let runs_model = visits.iter().any(|visit| !visit.passes.is_empty());
        let is_past_model = !runs_model
            || frames.len() > 1 && frames.iter().all(|frame| !frame.file.ends_with("data_parallel.py"));
        if !in_replica && is_past_model && visits.iter().all(|visit| visit.uses_gathered) {
            self.flag("code.failed_on_gathered", visits.iter().map(|visit| visit.span.into()).collect());
        }
    }
}
