//! The sizes and choices that the code states.

use super::Reader;
use super::sites::Site;
use crate::fact::Value;
use crate::size::GIB;
use crate::source::record::{Change, Layer, Quantity, Setting, Split, Topic};

/// A `Linear` with this many inputs follows a flattened image or volume.
const FLATTENED_INPUTS: f64 = 50_000.0;
const FLOAT32_BYTES: f64 = 4.0;

const QUANTITIES: &[(&str, Quantity)] = &[
    ("batch", Quantity::Batch),
    ("eval_batch", Quantity::EvalBatch),
    ("length", Quantity::Length),
    ("accumulation", Quantity::Accumulation),
    ("workers", Quantity::Workers),
    ("gpus", Quantity::Gpus),
    ("model.vocabulary", Quantity::Vocabulary),
    ("model.heads", Quantity::Heads),
    ("model.hidden", Quantity::Hidden),
    ("model.layers", Quantity::Layers),
    ("model.mlp", Quantity::Mlp),
];

impl<'r> Reader<'r> {
    pub(super) fn settings(&mut self) {
        self.batch_ratio();
        for (name, quantity) in QUANTITIES {
            if let Some((number, site)) =
                self.number(*quantity).filter(|(number, _)| *number >= 1.0 || *quantity == Quantity::Workers)
            {
                self.set(name, Value::Number(number), vec![site]);
            }
        }
        for (name, topic) in
            [("model", Topic::Model), ("optimizer", Topic::Optimizer), ("precision", Topic::Precision)]
        {
            if let Some(choice) = self.record.choices.iter().find(|choice| choice.topic == topic) {
                self.set(name, Value::text(&choice.word), vec![choice.span.into()]);
            }
        }
        self.input();
        self.layers();
    }

    /// The setting that the job most likely runs with: the first that is used, or else the first that is named.
    fn setting(&self, quantity: Quantity) -> Option<&'r Setting> {
        let all = || self.record.settings.iter().filter(move |setting| setting.quantity == quantity);
        all().find(|setting| setting.is_used).or_else(|| all().next())
    }

    fn number(&self, quantity: Quantity) -> Option<(f64, Site)> {
        let known = |setting: &&Setting| setting.quantity == quantity && setting.amount.unknown.is_none();
        let setting =
            self.setting(quantity).filter(known).or_else(|| self.record.settings.iter().find(known))?;
        // The line to change is the one that holds the number.
        Some((
            setting.amount.factor,
            setting.amount.origin.filter(|_| quantity != Quantity::EvalBatch).unwrap_or(setting.span).into(),
        ))
    }

    fn batch_ratio(&mut self) {
        let (Some(training), Some(evaluation)) =
            (self.setting(Quantity::Batch), self.setting(Quantity::EvalBatch))
        else {
            return;
        };
        let (small, large) = (&training.amount, &evaluation.amount);
        let is_derived = small.unknown == large.unknown
            && (small.unknown.is_some() || small.origin.is_some() && small.origin == large.origin);
        // What the log prints is what the job ran with, whatever the defaults are.
        let stated = |name: &str, setting: &Setting| {
            self.facts.number(name).or(setting.amount.unknown.is_none().then_some(setting.amount.factor))
        };
        let ratio = match (stated("batch", training), stated("eval_batch", evaluation)) {
            _ if is_derived => large.factor / small.factor,
            (Some(batch), Some(eval_batch)) => eval_batch / batch,
            _ => return,
        };
        if !ratio.is_finite() || ratio <= 0.0 {
            return;
        }
        let (written, wanted) = (self.program.text(evaluation.span), self.program.text(training.span));
        let is_value = |text: &str| !text.contains(['=', '(']);
        let change = (ratio > 1.0 && is_value(written) && is_value(wanted) && written != wanted)
            .then(|| Change::Replace(evaluation.span, wanted.to_owned()));
        let site = Site { span: evaluation.span, change };
        if let Some(batch) = self.facts.number("batch").filter(|_| is_derived) {
            self.set("eval_batch", Value::Number(batch * ratio), vec![site.clone()]);
        }
        self.set("code.eval_batch_ratio", Value::Number(ratio), vec![site, training.span.into()]);
    }

    fn input(&mut self) {
        let passes = self
            .record
            .passes
            .iter()
            .filter(|pass| pass.in_loop.is_some() && self.work(pass) != Some(Split::Evaluation));
        let fed = passes.filter_map(|pass| Some((pass.input.as_deref()?, pass.span))).next();
        if let Some(([batch, ..], span)) = fed {
            self.set("batch", Value::Number(*batch), vec![span.into()]);
        }
        if self.facts.get("input.height").is_some() {
            return;
        }
        let (sizes, site): (Vec<(&str, f64)>, Site) = match (fed, self.number(Quantity::ImageSide)) {
            (Some((&[_, channels, height, width], span)), _) => (
                vec![("input.channels", channels), ("input.height", height), ("input.width", width)],
                span.into(),
            ),
            (Some((&[_, channels, depth, height, width], span)), _) => (
                vec![
                    ("input.channels", channels),
                    ("input.depth", depth),
                    ("input.height", height),
                    ("input.width", width),
                ],
                span.into(),
            ),
            (_, Some((side, site))) => (vec![("input.height", side), ("input.width", side)], site),
            _ => return,
        };
        for (name, size) in &sizes {
            self.set(name, Value::Number(*size), vec![site.clone()]);
        }
        let pixels =
            sizes.iter().filter(|(name, _)| *name != "input.channels").map(|(_, size)| size).product();
        self.set("input.pixels", Value::Number(pixels), vec![site.clone()]);
        let shape: Vec<String> = sizes.iter().map(|(_, size)| size.to_string()).collect();
        self.set("input.shape", Value::text(shape.join(" × ")), vec![site]);
    }

    fn layers(&mut self) {
        let mut layers: Vec<&Layer> = self.record.layers.iter().collect();
        layers.sort_by(|a, b| b.parameters.total_cmp(&a.parameters));
        let Some(largest) = layers.first() else { return };
        let mut equals: Vec<_> = layers
            .iter()
            .take_while(|layer| layer.parameters == largest.parameters)
            .map(|layer| layer.span)
            .collect();
        equals.dedup();
        let site = || equals.iter().copied().map(Site::from).collect::<Vec<_>>();
        let large = layers.iter().filter(|layer| layer.parameters * FLOAT32_BYTES >= GIB as f64);
        let mut spans: Vec<_> = large.map(|layer| layer.span).collect();
        let mut seen = std::collections::HashSet::new();
        spans.retain(|span| seen.insert(*span));
        // Beside a model whose layers are not shown, a small head is not the largest layer.
        if self.record.parameters.is_some() || largest.parameters * FLOAT32_BYTES >= GIB as f64 / 8.0 {
            self.set("layer.parameters", Value::Number(largest.parameters), site());
            self.set("code.largest_layers", Value::Number(equals.len() as f64), site());
            self.set("layer.name", Value::text(&largest.name), site());
        }
        if let Some(parameters) = self.record.parameters {
            self.set("model.parameters", Value::Number(parameters), site());
        }
        if largest.inputs.is_some_and(|inputs| inputs >= FLATTENED_INPUTS) {
            self.flag("code.flatten_linear", site());
        }
        if !spans.is_empty() {
            self.set(
                "code.large_layers",
                Value::Number(spans.len() as f64),
                spans.into_iter().map(Site::from).collect(),
            );
        }
    }
}
