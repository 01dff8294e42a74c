//! The sizes and choices that the code states.

use super::Reader;
use super::sites::{Site, cites};
use crate::fact::{Cite, Facts, Value};
use crate::settings::{self, Origin, Settings};
use crate::size::GIB;
use crate::source::Program;
use crate::source::record::{Amount, Change, Layer, Setting, Split, Stated};

/// A `Linear` with this many inputs follows a flattened image or volume.
const FLATTENED_INPUTS: f64 = 50_000.0;
const FLOAT32_BYTES: f64 = 4.0;

/// The training and the evaluation batch that the job most likely runs with.
struct Batches<'r> {
    training: &'r Amount,
    evaluation: &'r Amount,
    /// The evaluation batch with the change that makes it the training batch, and then that.
    sites: [Site; 2],
}

impl<'r> Batches<'r> {
    fn of(program: &'r Program) -> Option<Self> {
        let first = |keys: &[&str]| {
            let all = program
                .record
                .settings
                .iter()
                .filter(|it| keys.contains(&it.key) && !program.is_stale(it.span));
            let amounts = all.filter_map(|setting| match &setting.value {
                Stated::Amount(amount) => Some((setting, amount)),
                Stated::Text(_) => None,
            });
            amounts
                .min_by_key(|(it, _)| (!it.is_used, program.listings[it.span.listing].is_imported))
                .map(|(setting, amount)| (setting.span, amount))
        };
        let ((small, training), (large, evaluation)) =
            (first(&["batch", "batch_per_gpu"])?, first(&["eval_batch"])?);
        let (written, wanted) = (program.text(large), program.text(small));
        let is_value = |text: &str| !text.contains(['=', '(']);
        let change = (is_value(written) && is_value(wanted) && written != wanted)
            .then(|| Change::Replace(large, wanted.to_owned()));
        Some(Self { training, evaluation, sites: [Site { span: large, change }, small.into()] })
    }

    /// Their ratio, if the code computes one from the other.
    fn fixed_ratio(&self) -> Option<f64> {
        let (small, large) = (self.training, self.evaluation);
        let is_derived = small.unknown == large.unknown
            && (small.unknown.is_some() || small.origin.is_some() && small.origin == large.origin);
        Some(large.factor / small.factor).filter(|ratio| is_derived && ratio.is_finite() && *ratio > 0.0)
    }
}

/// Two batches that the code states apart are compared as the run had them.
pub fn compare_batches(program: &Program, facts: &mut Facts) {
    let Some(batches) = Batches::of(program) else { return };
    let fixed = batches.fixed_ratio();
    let Some(ratio) = fixed.or_else(|| Some(facts.number("eval_batch")? / facts.number("batch")?)) else {
        return;
    };
    let [mut evaluation, training] = batches.sites;
    evaluation.change.take_if(|_| ratio <= 1.0);
    let mut cites = cites(program, vec![evaluation, training]);
    let sizes =
        ["eval_batch", "batch"].into_iter().filter(|_| fixed.is_none()).filter_map(|name| facts.get(name));
    cites.extend(sizes.filter(|size| !size.is_firm()).flat_map(|size| size.cites.clone()));
    facts.set("code.eval_batch_ratio", Value::Number(ratio), cites);
}

impl Reader<'_> {
    pub(super) fn settings(&mut self, settings: &mut Settings) {
        let stale: Vec<_> =
            self.program.listings.iter().filter(|it| it.is_stale).map(|it| &it.name).collect();
        let mut add = |mut setting: settings::Setting| {
            // Whoever edited one file may have edited the others, which no traceback shows.
            if !stale.is_empty() {
                setting.origin = Origin::Default;
            }
            if !setting.cites.iter().filter_map(Cite::place).any(|place| stale.contains(&&place.file)) {
                settings.add(setting);
            }
        };
        let passes = self
            .record
            .passes
            .iter()
            .filter(|pass| pass.in_loop.is_some() && self.work(pass) != Some(Split::Evaluation));
        if let Some(([batch, sample @ ..], span)) =
            passes.filter_map(|pass| Some((pass.input.as_deref()?, pass.span))).next()
        {
            add(settings::Setting { is_applied: false, ..self.setting("batch", batch, span.into()) }
                .implied());
            if sample.len() >= 3 {
                add(self.setting(
                    "input",
                    format!("{:?}", Vec::from_iter(sample.iter().map(|&side| side as u64))),
                    span.into(),
                ));
            }
        }
        // Of two values in code the first wins, as in a log the last does.
        let mut stated: Vec<&Setting> = self.record.settings.iter().rev().collect();
        stated.sort_by_key(|setting| !self.program.listings[setting.span.listing].is_imported);
        stated.into_iter().filter_map(|setting| self.stated(setting)).for_each(&mut add);
        if let Some(batches) = Batches::of(self.program)
            && let Some(ratio) = batches.fixed_ratio()
        {
            add(self.setting("eval_ratio", ratio, batches.sites[0].span.into()));
        }
        self.layers(settings);
    }

    fn setting(&self, key: &'static str, value: impl ToString, site: Site) -> settings::Setting {
        settings::Setting::new(key, value, Origin::Code, super::sites::cite(self.program, &site))
    }

    fn stated(&self, setting: &Setting) -> Option<settings::Setting> {
        let (value, span) = match &setting.value {
            Stated::Text(text) => (text.clone(), setting.span),
            Stated::Amount(Amount { unknown: Some(_), .. }) => return None,
            // The line to change is the one that holds the number.
            Stated::Amount(Amount { factor, origin, .. }) => {
                (factor.to_string(), origin.filter(|_| setting.key != "eval_batch").unwrap_or(setting.span))
            }
        };
        // A variable that only has the name must not outrank the default that the job is seen to use.
        let is_bypassed = || {
            self.record
                .settings
                .iter()
                .any(|other| other.key == setting.key && other.is_used && other.is_default)
        };
        let origin = if setting.is_default || !setting.is_used && is_bypassed() {
            Origin::Default
        } else {
            Origin::Code
        };
        let (spelling, is_applied) = (setting.spelling.clone(), setting.is_used);
        Some(settings::Setting {
            origin,
            spelling,
            is_applied,
            ..self.setting(setting.key, value, span.into())
        })
    }

    fn layers(&mut self, settings: &mut Settings) {
        let mut layers: Vec<&Layer> = self.record.layers.iter().collect();
        if layers.iter().any(|layer| self.program.is_stale(layer.span)) {
            return;
        }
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
            let origin =
                if layers.iter().any(|layer| layer.is_default) { Origin::Default } else { Origin::Code };
            settings.add(settings::Setting {
                origin,
                ..self.setting("parameters", parameters, largest.span.into())
            });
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
