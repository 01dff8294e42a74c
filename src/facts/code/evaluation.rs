//! Tells evaluation from training, and looks at how it runs and on which devices.

use std::collections::HashSet;

use super::Reader;
use super::sites::Site;
use crate::fact::Value;
use crate::parse::words::contains_any;
use crate::source::record::{Bulk, Change, Grad, Loop, Pass, Sign, Split};
use crate::source::{Listing, Origin, Span};

const MAX_WHOLE_PASSES: usize = 200;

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
        let on_evaluation_data = pass.whole == Some(Split::Evaluation);
        // A frozen teacher or a target network works for the training step, whatever its mode.
        let is_trained = || {
            self.record
                .passes
                .iter()
                .take(2000)
                .any(|other| other.model == pass.model && other.is_visited && other.mode != pass.mode)
        };
        let is_paused = pass.mode == Some(Split::Evaluation) && (!in_step || is_trained());
        // So does a model's own `evaluate`, which in reinforcement learning scores actions.
        let is_named = pass.scope == Some(Split::Evaluation)
            && !(in_step && pass.visit.is_some_and(|visit| self.record.visits[visit].is_in_model));
        if pass.is_visited {
            Some(Split::Training)
        } else if on_evaluation_data
            || is_paused
            || is_named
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
        pass.whole == Some(Split::Evaluation) && !self.hints.trains_on_whole_set
    }

    pub(super) fn evaluation(&mut self) {
        let passes: Vec<&Pass> =
            self.record.passes.iter().filter(|pass| self.work(pass) == Some(Split::Evaluation)).collect();
        self.whole_sets();

        let pasted =
            || self.record.passes.iter().filter(|pass| self.program.origin(pass.span) == Origin::Paste);
        let is_bare = |pass: &&Pass| pass.records && pass.grad == Grad::On && self.work(pass).is_none();
        let bare = pasted().filter(is_bare).filter(|pass| self.hints.listings[pass.span.listing].only_infers);
        let is_unshielded = |span: Span| !self.hints.listings[span.listing].no_grad;
        // A caller that is not shown may hold the `no_grad`. One that is shown was followed.
        let is_alone = |pass: &Pass| self.hints.listings[pass.span.listing].has_one_function;
        let bare = bare.filter(|pass| is_unshielded(pass.span) || !pass.is_uncalled || is_alone(pass));
        let sighted = self.sighted(Sign::MayRecordGraph).into_iter().filter(|site| is_unshielded(site.span));
        self.flag("code.may_record_graph", bare.map(|pass| pass.span.into()).chain(sighted).collect());

        let (acting, mut recording): (Vec<&&Pass>, Vec<&&Pass>) =
            passes.iter().filter(|pass| self.records_needlessly(pass)).partition(|pass| self.is_acting(pass));
        self.flag("code.acts_without_no_grad", acting.iter().map(|pass| pass.span.into()).collect());
        recording.sort_by_key(|pass| !self.around(pass.in_loop).any(|outer| outer.over_data));
        // Autograd must stay on in a statement that training runs too, so it is the caller's to turn off.
        let trained = self.record.passes.iter().filter(|pass| pass.is_visited && !recording.is_empty());
        let shared: HashSet<Span> = trained.flat_map(|pass| self.stack(pass)).map(|(span, _)| span).collect();
        // A model's method runs several layers, which `forward` may share: it is wrapped as a whole.
        let outside = |pass: &Pass| {
            let own = self.stack(pass).filter(|(statement, _)| !shared.contains(statement));
            own.min_by_key(|(_, is_in_model)| *is_in_model).map(|(statement, _)| statement)
        };
        let wrapped = |pass: &Pass| match outside(pass) {
            Some(statement) => Site {
                span: if statement == pass.statement { pass.span } else { statement },
                change: Some(Change::Wrap(
                    statement,
                    format!("with {}.no_grad():", self.program.listings[statement.listing].torch_name()),
                )),
            },
            None => pass.span.into(),
        };
        let sites: Vec<Site> = recording.iter().map(|pass| wrapped(pass)).collect();
        if !sites.is_empty() {
            self.set("code.eval_under_no_grad", Value::Flag(false), sites.clone());
            self.flag("code.eval_without_no_grad", sites);
        } else if passes.iter().all(|pass| pass.grad == Grad::Off) {
            let sites =
                passes.iter().map(|pass| pass.span.into()).chain(self.sighted(Sign::FrameworkEvaluates));
            self.clear("code.eval_under_no_grad", true, sites.collect());
        }
    }

    /// Whether a pass chooses an agent's next action, which takes one observation and not a batch.
    fn is_acting(&self, pass: &Pass) -> bool {
        self.hints.steps_environment
            && self.program.origin(pass.span) == Origin::File
            && pass.whole.is_none()
            && !self.around(pass.in_loop).next().is_some_and(|inner| inner.over_data)
            && !self.facts.holds("code.failed_in_evaluation")
    }

    fn whole_sets(&mut self) {
        let is_pasted = |span: Span| self.program.origin(span) != Origin::File;
        // A script that only predicts calls any one input `x_test`.
        let is_sure = |pass: &Pass| {
            self.takes_whole_set(pass)
                && (is_pasted(pass.span) || self.hints.trains || self.hints.names_training_set(self.program))
        };
        let (mut sure, mut likely, mut training) = (Vec::new(), Vec::new(), Vec::new());
        let whole = self.record.passes.iter().filter(|pass| pass.whole.is_some()).take(MAX_WHOLE_PASSES);
        for pass in whole {
            let is_shown = self.program.origin(pass.span) == Origin::Paste;
            match pass.is_visited {
                true if is_shown => training.push(pass.span.into()),
                false if is_sure(pass) => sure.push(pass.span.into()),
                false
                    if is_shown && self.work(pass) != Some(Split::Training) || self.takes_whole_set(pass) =>
                {
                    likely.push(pass.span.into())
                }
                _ => {}
            }
        }
        // A script that only converts a data set loads it in one batch too.
        let runs_model = !self.record.passes.is_empty() || self.hints.trains;
        let mut loaders = self.sighted(Sign::WholeSetLoader);
        loaders.retain(|site| runs_model && !self.hints.trains_on_whole_set || is_pasted(site.span));
        if self.record.passes.iter().all(|pass| pass.whole.is_none()) {
            self.flag("code.set_on_gpu", self.sighted(Sign::SetOnGpu));
        }
        if !self.hints.trains_on_whole_set {
            self.flag("code.may_pass_whole_set", likely);
        }
        self.flag("code.eval_whole_set", [loaders, sure].concat());
        self.flag("code.trains_on_whole_set", training);
    }

    /// A pass's statement and those that led to it, innermost first, and whether each is in a model's method.
    fn stack(&self, pass: &Pass) -> impl Iterator<Item = (Span, bool)> {
        let visit = pass.visit.map(|visit| &self.record.visits[visit]);
        let callers = visit.into_iter().flat_map(|visit| self.callers(visit));
        std::iter::once((pass.statement, visit.is_some_and(|visit| visit.is_in_model)))
            .chain(callers.map(|caller| &self.record.visits[caller]).map(|it| (it.span, it.is_in_model)))
    }

    pub(super) fn records_needlessly(&self, pass: &Pass) -> bool {
        let in_data_loop = self.around(pass.in_loop).any(|outer| outer.over_data);
        let is_explicit = pass.mode == Some(Split::Evaluation);
        // Meta-learning and test-time adaptation train on each batch that they then score.
        let adapts =
            self.around(pass.in_loop).find(|it| it.over_data).is_some_and(|it| it.trains && !it.steps);
        let is_sure = match self.program.origin(pass.span) {
            Origin::Traceback => false,
            Origin::File
                if adapts
                    || pass.differentiates && !self.facts.holds("code.failed_in_evaluation")
                    || pass.is_inferred && !is_explicit && !self.facts.holds("code.failed_in_evaluation") =>
            {
                false
            }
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

        // A module may select the device in a function that was not followed.
        let selects = |listing: &Listing| listing.is_imported && listing.text.contains("set_device(");
        if !self.is_excerpt
            && !self.program.listings.iter().any(selects)
            && self.sighted(Sign::SelectsDevice).is_empty()
            && !self.sighted(Sign::DefaultDevice).is_empty()
        {
            let mut groups = self.sighted(Sign::ProcessGroup);
            groups.retain(|site| !self.has_unseen_caller(site.span));
            self.flag("code.no_set_device", groups);
        }
    }

    /// Whether only a program that is not shown runs `span`, so that nothing follows from what the code lacks.
    fn has_unseen_caller(&self, span: Span) -> bool {
        let is_library = |listing: &Listing| {
            listing.is_imported
                || listing.origin == Origin::File && !contains_any(&listing.text, &["__main__", "spawn("])
        };
        let visits = self.record.visits.iter().filter(|visit| visit.span.listing == span.listing);
        self.program.listings.iter().all(is_library)
            && visits
                .filter(|visit| visit.span.range.contains_range(span.range))
                .all(|visit| visit.is_uncalled)
    }
}
