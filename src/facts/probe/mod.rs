//! Facts from the probe's census. They are recorded before what the log prints, and so outrank it.

mod holders;
mod set_up;

use crate::fact::{Facts, Value};
use crate::incident::{Occurrence, Scene};
use crate::parse::probe::{Census, Loader, Probed};
use crate::progress::{Position, Timeline};
use crate::report::{ModuleCall, TensorShape};
use crate::size::show_shape;

/// More batches than this without an update are no longer one step.
const MOST_ACCUMULATED: u64 = 64;
const PASSES: [&str; 3] = ["load", "forward", "backward"];

/// The census of one failure.
pub struct Probe<'a>(&'a Probed);

impl<'a> Probe<'a> {
    /// The probe writes just before the error is printed, so of those that fit, that is the nearest above.
    pub fn of(scene: &Scene<'a>, failure: &Occurrence<'_>) -> Option<Self> {
        let fits = |probed: &Probed| {
            probed.census.may_explain(&failure.failure)
                && probed.census.rank.zip(failure.rank).is_none_or(|(own, other)| own == other)
        };
        let distance = |&&(at, probed): &&(usize, &Probed)| {
            let is_elsewhere = probed.line.place.file != failure.line.place.file;
            (is_elsewhere, at >= scene.failure_at, at.abs_diff(scene.failure_at))
        };
        scene.probed.iter().filter(|(_, probed)| fits(probed)).min_by_key(distance).map(|(_, it)| Self(it))
    }

    fn census(&self) -> &'a Census {
        &self.0.census
    }

    fn set(&self, facts: &mut Facts, name: &'static str, value: Option<Value>) {
        value.into_iter().for_each(|value| facts.set(name, value, [&self.0.line.place]));
    }

    fn has_optimizer(&self) -> bool {
        let census = self.census();
        census.steps > Some(0) || census.optimizers.as_ref().is_some_and(|all| !all.is_empty())
    }

    fn current_loader(&self) -> Option<&'a Loader> {
        self.census().loaders.iter().find(|loader| loader.current)
    }

    /// Whether the model is plainly being evaluated. A frozen teacher within a training step is not.
    fn is_evaluating(&self) -> bool {
        let (census, step) = (self.census(), &self.census().step);
        let (in_eval_mode, is_recording) = (step.training == Some(false), step.grad == Some(true));
        if step.pass.as_deref() == Some("backward") || step.input_needs_grad {
            return false;
        }
        if !self.has_optimizer() {
            return in_eval_mode && is_recording;
        }
        let is_trained = step.optimized || census.optimizers.as_ref().is_some_and(Vec::is_empty);
        match self.current_loader() {
            Some(loader) if loader.trains => is_trained && in_eval_mode && !is_recording,
            Some(loader) if census.loaders.iter().any(|other| other.trains) => {
                in_eval_mode || step.grad == Some(false) || loader.drawn >= 3
            }
            // A pretrained model starts in evaluation mode, and is often trained in it.
            _ => is_trained && in_eval_mode && (!is_recording || census.steps > Some(0)),
        }
    }

    /// What the run was doing, and how far it had got.
    pub fn record(&self, facts: &mut Facts) {
        let (census, step) = (self.census(), &self.census().step);
        let is_evaluating = self.is_evaluating();
        let loader = self.current_loader();
        let batches = loader.map(|loader| loader.drawn.saturating_sub(1));
        let is_first_batch = census.steps == Some(0) && batches == Some(0) && !is_evaluating;
        let is_first_batch = is_first_batch && loader.is_some_and(|loader| loader.usual_values.is_none());
        let updates = census.steps.filter(|&steps| steps > 0 || is_first_batch);
        let steps = if self.has_optimizer() { updates } else { batches };
        let none_yet = (is_first_batch && self.has_optimizer()).then_some(Value::Number(0.0));
        let ratio =
            loader.and_then(|it| Some(it.values? as f64 / it.usual_values.filter(|&n| n > 0)? as f64));
        let versions = census.versions.iter().map(|(name, version)| format!("{name} {version}"));
        let depth =
            step.module.as_ref().and_then(|it| Some(f64::from(it.layer?) / f64::from(it.layers?.max(1))));
        let in_forward = step.pass.as_deref() != Some("backward");
        for (name, value) in [
            ("probe.present", Some(Value::Flag(true))),
            ("probe.complete", Some(Value::Flag(census.complete))),
            ("probe.updates", census.steps.map(Value::count)),
            ("probe.earlier_updates", Some(Value::count(census.earlier_steps))),
            ("probe.evaluating", is_evaluating.then_some(Value::Flag(true))),
            ("probe.training_mode", step.training.map(Value::Flag)),
            ("probe.batch_ratio", ratio.map(Value::Number)),
            (
                "probe.batch_shape",
                loader.filter(|it| !it.shape.is_empty()).map(|it| Value::Text(show_shape(&it.shape))),
            ),
            ("probe.module", step.module.as_ref().map(|module| Value::text(&module.class))),
            ("probe.depth", depth.map(Value::Number)),
            ("probe.elsewhere", self.elsewhere().map(Value::size)),
            ("probe.versions", Some(Value::Text(versions.collect::<Vec<_>>().join(", ")))),
            ("code.failed_with_grad", step.grad.filter(|_| in_forward).map(Value::Flag)),
            ("pass", step.pass.as_ref().filter(|it| PASSES.contains(&it.as_str())).map(Value::text)),
            ("step", steps.map(Value::count)),
            ("epoch", none_yet.clone()),
            ("evaluations", none_yet),
            ("progress.exact", steps.map(|_| Value::Flag(true))),
            ("eval_step", batches.filter(|_| is_evaluating).map(Value::count)),
        ] {
            self.set(facts, name, value);
        }
        self.record_model(facts);
    }

    /// No update was counted. That means the first step, unless the log shows steps that go without one.
    pub fn record_first_step(&self, facts: &mut Facts) {
        let is_early = self.current_loader().is_none_or(|loader| loader.drawn <= MOST_ACCUMULATED);
        let is_first = self.has_optimizer() && self.census().steps == Some(0) && is_early;
        self.set(facts, "step", is_first.then_some(Value::Number(0.0)));
    }

    /// The median of what the process holds on its other GPUs.
    fn elsewhere(&self) -> Option<u64> {
        let census = self.census();
        let others =
            (0..).zip(&census.gpus).filter(|&(index, &used)| Some(index) != census.index() && used > 0);
        let mut others: Vec<u64> = others.map(|(_, &used)| used).collect();
        others.sort_unstable();
        others.get(others.len() / 2).copied()
    }

    /// Memory after each update or, in a loop that makes none, after each batch.
    pub fn timeline(&self, facts: &Facts) -> Timeline<'a> {
        let census = self.census();
        let evaluating = facts.holds("run.evaluating") && self.has_optimizer();
        // A trainer may fetch all the batches of a step at once, and level readings then say nothing.
        let rises = matches!(census.by_batch[..], [(_, first), _, .., (_, last)] if last / 11 > first / 10);
        let by_batch = rises || !self.has_optimizer();
        let position = |count| match by_batch && evaluating {
            true => Position { eval_step: Some(count), evaluating, ..Position::default() },
            false => Position { step: Some(count), ..Position::default() },
        };
        let readings = if by_batch { &census.by_batch } else { &census.by_step };
        let readings = readings.iter().map(|&(count, bytes)| (position(count), bytes)).collect();
        let line = &self.0.line;
        Timeline { file: &line.place.file, line: Some(line), host: census.is_host(), readings }
    }

    pub fn module(&self) -> Option<ModuleCall> {
        let module = self.census().step.module.clone()?;
        let inputs = module.inputs.into_iter().map(|it| TensorShape { shape: it.shape, dtype: it.dtype });
        let (name, class, layer, layers) = (module.name, module.class, module.layer, module.layers);
        Some(ModuleCall { name, class, layer, layers, inputs: inputs.collect() })
    }
}
