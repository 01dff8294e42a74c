//! The model, the batch and the other settings, as the probe found them in the running job.

use super::Probe;
use crate::fact::{Facts, Value};
use crate::place::file_name;
use crate::settings::{self, Origin, Setting, Settings, names};

impl Probe<'_> {
    pub(super) fn record_model(&self, facts: &mut Facts) {
        let (census, model) = (self.census(), &self.census().model);
        let bits = model.bytes.zip(model.parameters.filter(|&count| count > 0));
        let bits = bits.map(|(bytes, count)| (8.0 * bytes as f64 / count as f64).round());
        let version = census.versions.get("torch").and_then(|version| {
            let mut numbers = version.split('.').map(|part| part.parse::<u8>().ok().map(u32::from));
            Some(100 * numbers.next()?? + numbers.next()??)
        });
        let script = census.arguments.first().filter(|word| word.ends_with(".py"));
        for (name, value) in [
            ("model.parameters", model.parameters.map(Value::count)),
            ("model.trainable", model.trainable.filter(|_| self.has_optimizer()).map(Value::count)),
            ("model.weights", model.bytes.map(Value::size)),
            ("model.bits", bits.map(Value::Number)),
            ("model.vocabulary", model.vocabulary.map(Value::count)),
            ("layer.parameters", model.largest.as_ref().map(|layer| Value::count(layer.parameters))),
            (
                "layer.name",
                model.largest.as_ref().filter(|it| !it.name.is_empty()).map(|it| Value::text(&it.name)),
            ),
            ("torch.version", version.map(Value::count)),
            ("script", script.map(|path| Value::text(file_name(path)))),
        ] {
            self.set(facts, name, value);
        }
    }

    /// Needs to know whether the run was evaluating, so it follows the readers that can tell.
    pub fn add_settings(&self, settings: &mut Settings, facts: &Facts) {
        let (census, place) = (self.census(), &self.0.line.place);
        let command = self.0.line.sibling(&format!("$ python {}", census.arguments.join(" ")));
        settings::Reader::default().read(&command).into_iter().for_each(|setting| settings.add(setting));

        let mut measure = |key, value: Option<String>| {
            value
                .into_iter()
                .for_each(|value| settings.add(Setting::new(key, value, Origin::Measured, place)));
        };
        let number = |number: Option<u64>| number.map(|number| number.to_string());
        let evaluates = facts.holds("run.evaluating");
        let current = self.current_loader();
        let training = census.loaders.iter().find(|loader| loader.trains);
        let main = current.filter(|loader| loader.trains || !evaluates).or(training);
        measure("batch", number(main.and_then(|loader| loader.batch)));
        measure("workers", number(main.or(current).and_then(|loader| loader.workers)));
        measure("eval_batch", number(current.filter(|_| evaluates).and_then(|loader| loader.batch)));
        measure("precision", census.step.precision.clone());
        if census.model.replicas > 1 {
            measure("dataparallel", Some(true.to_string()));
            measure("gpus", number(Some(census.model.replicas)));
        }
        let mut optimizers = census.optimizers.iter().flatten();
        if let Some(optimizer) = optimizers.find(|it| names::optimizer(&it.class).is_some()) {
            measure("optimizer", Some(optimizer.class.clone()));
            measure("momentum", number(Some(optimizer.momentum.into())));
        }

        // Images, volumes and tokens come batch first. Other inputs may not, and a model may get several crops.
        let input = census.step.inputs.first();
        let is_tokens = census.step.takes_tokens || input.is_some_and(|it| it.dtype == "int64");
        let batch = input.and_then(|input| match input.shape[..] {
            [batch, length]
                if is_tokens
                    && (census.step.takes_tokens || current.is_some_and(|it| it.batch == Some(batch))) =>
            {
                measure("length", number(Some(length)));
                Some(batch)
            }
            [batch, ref sample @ ..] if matches!(sample, [..=16, _, _] | [..=16, _, _, _]) => {
                measure("input", Some(format!("{sample:?}")));
                Some(batch)
            }
            [batch, _, _, _, ..] => Some(batch),
            _ => None,
        });
        if let Some(batch) = batch {
            let key = if evaluates { "eval_batch" } else { "batch" };
            // Evaluation that has no loader takes what it is given, whatever an option says.
            let origin = if evaluates && current.is_none() { Origin::Measured } else { Origin::Log };
            settings.add(Setting { is_applied: false, ..Setting::new(key, batch, origin, place).implied() });
        }
    }
}
