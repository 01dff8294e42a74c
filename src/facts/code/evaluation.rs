//! Tells evaluation from training, and looks at how it runs and on which devices.

use super::Reader;
use super::sites::Site;
use crate::fact::Value;
use crate::source::Origin;
use crate::source::record::{Bulk, Change, Grad, Loop, Pass, Sign, Split};

impl<'r> Reader<'r> {
    /// A loop and those around it, innermost first.
    pub(super) fn around(&self, innermost: Option<usize>) -> impl Iterator<Item = &'r Loop> + use<'r> {
        let loops = &self.record.loops;
        std::iter::successors(innermost.map(|index| &loops[index]), move |inner| Some(&loops[inner.parent?]))
    }

    /// The kind of work that a pass belongs to.
    pub(super) fn work(&self, pass: &Pass) -> Option<Split> {
        let main = self.around(pass.in_loop).find(|outer| outer.over_data || outer.steps);
        let in_step = main.is_some_and(|main| main.steps);
        let on_evaluation_data = pass.whole.is_some_and(|(split, _)| split == Split::Evaluation);
        // A frozen teacher or a target network works for the training step, whatever its mode.
        let is_trained = || {
            self.record.passes.iter().take(2000).any(|other| other.model == pass.model && other.is_visited)
        };
        let is_paused = pass.mode == Some(Split::Evaluation) && (!in_step || is_trained());
        if pass.is_visited {
            Some(Split::Training)
        } else if on_evaluation_data
            || is_paused
            || pass.scope == Some(Split::Evaluation)
            || !in_step && self.failed_evaluating.contains(&pass.span)
        {
            Some(Split::Evaluation)
        } else if in_step || pass.grad == Grad::On && pass.mode.or(pass.scope) == Some(Split::Training) {
            Some(Split::Training)
        } else if pass.grad == Grad::Off {
            Some(Split::Evaluation)
        } else {
            // A paste that breaks off before its backward pass would look the same, unless it reads the result.
            let is_complete = self.program.origin(pass.span) == Origin::File && !pass.is_uncalled
                || self.never_trains(pass);
            (main.is_some()
                && is_complete
                && !pass.escapes
                && !self.around(pass.in_loop).any(|outer| outer.steps))
            .then_some(Split::Evaluation)
        }
    }

    fn never_trains(&self, pass: &Pass) -> bool {
        let words = &self.hints.listings[pass.span.listing];
        let reads_result = words.last_reading >= Some(pass.span.range.end().into());
        self.program.origin(pass.span) == Origin::Paste && reads_result && !words.training
    }

    /// Whether a pass takes a whole set although training goes by batches.
    pub(super) fn takes_whole_set(&self, pass: &Pass) -> bool {
        pass.whole.is_some_and(|(split, _)| split == Split::Evaluation) && !self.hints.trains_on_whole_set
    }

    pub(super) fn evaluation(&mut self) {
        let passes: Vec<&Pass> =
            self.record.passes.iter().filter(|pass| self.work(pass) == Some(Split::Evaluation)).collect();
        let whole = passes.iter().filter(|pass| self.takes_whole_set(pass)).map(|pass| pass.span.into());
        self.flag(
            "code.eval_whole_set",
            self.sighted(Sign::WholeSetLoader).into_iter().chain(whole).collect(),
        );

        let is_pasted = |pass: &&Pass| self.program.origin(pass.span) == Origin::Paste;
        let pasted = || self.record.passes.iter().filter(is_pasted);
        let is_unbatched = |pass: &&Pass| {
            pass.is_visited && pass.whole.is_some() && !self.around(pass.in_loop).any(|it| it.over_data)
        };
        self.flag(
            "code.trains_on_whole_set",
            pasted().filter(is_unbatched).map(|pass| pass.span.into()).collect(),
        );
        let is_bare = |pass: &&Pass| pass.records && pass.grad == Grad::On && self.work(pass).is_none();
        let bare = pasted().filter(is_bare).filter(|pass| self.hints.listings[pass.span.listing].only_infers);
        let mut bare: Vec<Site> =
            bare.map(|pass| pass.span.into()).chain(self.sighted(Sign::MayRecordGraph)).collect();
        bare.retain(|site| !self.hints.listings[site.span.listing].no_grad);
        self.flag("code.may_record_graph", bare);

        let mut recording: Vec<&&Pass> = passes.iter().filter(|pass| self.records_needlessly(pass)).collect();
        recording.sort_by_key(|pass| !self.around(pass.in_loop).any(|outer| outer.over_data));
        let wrapped = |pass: &Pass| Site {
            span: pass.span,
            change: Some(Change::Wrap(pass.statement, "with torch.no_grad():".to_owned())),
        };
        let sites: Vec<Site> = recording.iter().map(|pass| wrapped(pass)).collect();
        if !sites.is_empty() {
            self.set("code.eval_under_no_grad", Value::Flag(false), sites.clone());
            self.flag("code.eval_without_no_grad", sites);
        } else if passes.iter().all(|pass| pass.grad == Grad::Off) {
            let sites =
                passes.iter().map(|pass| pass.span.into()).chain(self.sighted(Sign::FrameworkEvaluates));
            self.flag("code.eval_under_no_grad", sites.collect());
        }
    }

    pub(super) fn records_needlessly(&self, pass: &Pass) -> bool {
        let in_data_loop = self.around(pass.in_loop).any(|outer| outer.over_data);
        let is_explicit = pass.mode == Some(Split::Evaluation);
        let is_sure = match self.program.origin(pass.span) {
            Origin::Traceback => false,
            Origin::Paste => !pass.escapes || is_explicit || pass.scope == Some(Split::Evaluation),
            // One call on its own is harmless unless it fails, and a library's caller may wrap it.
            Origin::File if pass.is_uncalled => {
                let may_be_wrapped = pass.escapes || self.hints.listings[pass.span.listing].no_grad;
                in_data_loop && (is_explicit || !may_be_wrapped && pass.scope == Some(Split::Evaluation))
            }
            Origin::File => {
                self.around(pass.in_loop).any(|outer| outer.over_data || outer.trains)
                    || self.takes_whole_set(pass)
                    || self.facts.holds("code.failed_in_evaluation")
            }
        };
        pass.grad == Grad::On && pass.records && is_sure
    }

    pub(super) fn devices(&mut self) {
        let passes = &self.record.passes;
        let parallel: Vec<&Pass> = passes.iter().filter(|pass| pass.is_parallel).collect();
        if let Some(largest) =
            parallel.iter().max_by_key(|pass| pass.output).filter(|pass| pass.output != Bulk::Unknown)
        {
            // Scores for each of a few classes at every position of a sequence are not small.
            let is_small = largest.output <= Bulk::Small;
            self.set("code.gathered_output_small", Value::Flag(is_small), vec![largest.span.into()]);
        }
        let shares_step = |pass: &&Pass| {
            parallel.iter().take(50).any(|other| other.in_loop == pass.in_loop && other.is_visited)
        };
        let outside = passes.iter().filter(|pass| !pass.is_parallel && pass.is_visited).filter(shares_step);
        let sites = outside.map(|pass| pass.span.into()).chain(self.sighted(Sign::PartWrapped)).collect();
        self.flag("code.partly_parallel", sites);

        if !self.is_excerpt
            && self.sighted(Sign::SelectsDevice).is_empty()
            && !self.sighted(Sign::DefaultDevice).is_empty()
        {
            let select = "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))";
            let before =
                |site: Site| Site { change: Some(Change::Before(site.span, select.to_owned())), ..site };
            self.flag(
                "code.no_set_device",
                self.sighted(Sign::ProcessGroup).into_iter().map(before).collect(),
            );
        }
    }
}
