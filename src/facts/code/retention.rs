//! What outlives an iteration, and whether that is a fault.

use std::collections::HashSet;

use super::Reader;
use super::sites::Site;
use crate::fact::Value;
use crate::source::Origin;
use crate::source::record::{Bulk, Grad, Held, Keeping, Kept, Sign, Split};

/// The facts about kept things, gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    State,
    UnvisitedGraph,
    /// One of those two, if the code that is not shown is as it seems.
    LikelyGraph,
    Models,
    Tensors,
    Predictions,
    FreedGraph,
}

impl Reader<'_> {
    pub(super) fn retention(&mut self) {
        let mut faults: Vec<(Fault, &Kept)> =
            self.record.kept.iter().filter_map(|kept| Some((self.fault(kept)?, kept))).collect();
        for (fault, kept) in faults.iter_mut().filter(|(fault, _)| *fault <= Fault::UnvisitedGraph) {
            if self.is_doubtful(kept) {
                *fault = Fault::LikelyGraph;
            }
        }
        // A tensor that is kept with its activations is one fault, not two.
        let graphs: HashSet<_> = faults
            .iter()
            .filter(|(fault, _)| *fault <= Fault::LikelyGraph)
            .map(|(_, kept)| kept.span)
            .collect();
        faults.retain(|(fault, kept)| *fault <= Fault::Models || !graphs.contains(&kept.span));
        faults.sort_by_key(|(fault, kept)| (*fault, std::cmp::Reverse(kept.bulk == Bulk::Large)));
        let sites = |this: &Self, wanted: &dyn Fn(Fault, &Kept) -> bool| -> Vec<Site> {
            faults
                .iter()
                .filter(|(fault, kept)| wanted(*fault, kept))
                .map(|(_, kept)| this.kept_site(kept))
                .collect()
        };
        for (name, wanted) in [
            ("code.carries_state", Fault::State),
            ("code.keeps_unvisited_graph", Fault::UnvisitedGraph),
            ("code.keeps_models", Fault::Models),
            ("code.keeps_loss_after_backward", Fault::FreedGraph),
        ] {
            self.flag(name, sites(self, &|fault, _| fault == wanted));
        }
        let likely = sites(self, &|fault, _| fault == Fault::LikelyGraph);
        self.flag("code.may_keep_graph", [likely, self.sighted(Sign::MayKeepGraph)].concat());
        let piles = sites(self, &|fault, kept| {
            fault == Fault::Tensors
                || fault == Fault::Predictions && kept.bulk == Bulk::Large && !self.hints.trains
        });
        self.flag("code.keeps_tensors", [piles, self.sighted(Sign::KeepsTensors)].concat());
        let maps = sites(self, &|fault, kept| fault == Fault::Tensors && kept.bulk == Bulk::Large);
        self.flag("code.keeps_large_tensors", maps);
        let predictions = sites(self, &|fault, _| fault == Fault::Predictions);
        self.flag("code.collects_predictions", [predictions, self.sighted(Sign::FrameworkCollects)].concat());
        let large = sites(self, &|fault, kept| {
            let is_per_batch = self.record.loops[kept.in_loop].over_data;
            // After a crash in evaluation, a feature map is as likely to be large as not.
            let has_failed = self.facts.holds("code.failed_in_evaluation");
            fault == Fault::Predictions
                && (kept.is_plainly_large || kept.bulk == Bulk::Large && has_failed)
                && (is_per_batch || self.program.origin(kept.span) != Origin::File)
        });
        self.flag(
            "code.collects_large_outputs",
            [large, self.sighted(Sign::FrameworkCollectsLarge)].concat(),
        );
        if let Some((fault, kept)) = faults.first() {
            self.set("code.kept_name", Value::text(&kept.holder), vec![self.kept_site(kept)]);
            if *fault <= Fault::UnvisitedGraph {
                let in_evaluation = self.kept_work(kept) == Some(Split::Evaluation);
                self.set("code.kept_in_evaluation", Value::Flag(in_evaluation), vec![self.kept_site(kept)]);
            }
        }
    }

    /// Whether a kept graph may well be harmless.
    fn is_doubtful(&self, kept: &Kept) -> bool {
        let (within, pass) =
            (&self.record.loops[kept.in_loop], kept.pass.map(|pass| &self.record.passes[pass]));
        let is_carried = kept.how == Keeping::Carried
            && self.program.origin(kept.span) == Origin::File
            && !within.over_data;
        // A decoder's state lasts for one sequence, and a caller that is not shown may reset a module's.
        let may_end = match within.is_implied {
            true => self.hints.listings[kept.span.listing].offers_reset,
            false => !within.trains && !within.is_endless && !self.facts.holds("code.failed_in_evaluation"),
        };
        // A model that was not followed may detach its state before it returns it.
        let is_cut_inside = kept.how == Keeping::Carried
            && pass.is_some_and(|pass| pass.is_opaque)
            && self.hints.detached_by_imports.contains(&kept.holder);
        kept.is_guessed
            || is_carried && may_end
            || is_cut_inside
            || pass.is_some_and(|pass| pass.is_inferred && !pass.is_visited && pass.mode.is_none())
    }

    fn kept_work(&self, kept: &Kept) -> Option<Split> {
        self.work(&self.record.passes[kept.pass?])
    }

    fn fault(&self, kept: &Kept) -> Option<Fault> {
        let record = self.record;
        let within = &record.loops[kept.in_loop];
        let pass = kept.pass.map(|pass| &record.passes[pass]);
        let is_shown = self.program.origin(kept.span) == Origin::Paste;
        let in_step = self.around(within.parent).any(|outer| outer.steps);
        let is_evaluation = self.kept_work(kept) == Some(Split::Evaluation);
        // Without a backward pass, a loop over time steps or layers is only a part of one forward pass.
        let is_main = within.trains || within.over_data && (!in_step || is_evaluation);
        match kept.what {
            _ if self.is_excerpt => None,
            Held::Model => (within.trains && !within.is_implied).then_some(Fault::Models),
            Held::Tensor if is_evaluation => (is_main
                || !in_step && !within.is_in_model && !pass?.is_uncalled)
                .then_some(Fault::Predictions),
            Held::Tensor => {
                (within.steps && kept.bulk > Bulk::Small && !within.is_endless).then_some(Fault::Tensors)
            }
            _ if !within.trains && pass.is_some_and(|pass| pass.grad == Grad::Unsure) => None,
            // A model's loop over its layers or time steps is a part of one pass.
            _ if within.is_in_model
                && !(within.trains || within.over_data || within.is_endless || is_shown)
                && !self.facts.holds("code.failed_in_evaluation") =>
            {
                None
            }
            // Generation runs such modules without autograd.
            _ if within.is_implied
                && !within.over_data
                && ["cache", "past", "kv"].iter().any(|sign| kept.holder.contains(sign)) =>
            {
                None
            }
            Held::FreedGraph if kept.bulk == Bulk::Scalar => within.steps.then_some(Fault::FreedGraph),
            _ if kept.how == Keeping::Carried && within.steps => Some(Fault::State),
            Held::FreedGraph => within.steps.then_some(Fault::FreedGraph),
            Held::GraphUntilLater => {
                let is_whole_epoch = within.over_data
                    && kept.how == Keeping::Summed
                    && !self.around(within.parent).any(|outer| outer.over_data);
                is_whole_epoch.then_some(Fault::UnvisitedGraph)
            }
            Held::Activations => {
                let pass = pass.filter(|pass| {
                    if pass.is_uncalled && !is_shown {
                        self.records_needlessly(pass)
                    } else {
                        !pass.escapes || within.over_data && is_evaluation
                    }
                });
                let stands_alone =
                    !in_step && pass.is_some_and(|pass| !pass.is_visited && (is_shown || !pass.is_uncalled));
                let is_fault = within.trains
                    || pass.is_some() && is_main
                    || stands_alone && (is_shown || is_evaluation || within.is_endless);
                is_fault.then_some(if kept.how == Keeping::Carried {
                    Fault::State
                } else {
                    Fault::UnvisitedGraph
                })
            }
        }
    }
}
