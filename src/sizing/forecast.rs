//! Whether a demand fits a card: the report's estimate, and the `estimate.` facts.

use super::demand::{Demand, Network, Scale};
use super::draft::Draft;
use crate::fact::{Facts, Value};
use crate::memory::reading::Reading;
use crate::memory::set_up::{SetUp, Work};
use crate::memory::tape::Part;
use crate::report::Estimate;
use crate::size::{MIB, show, show_count, show_roughly};

/// What the driver keeps of a card's nominal size, and what a CUDA context takes.
const USABLE: f64 = 0.985;
const CONTEXT: f64 = 500.0 * MIB as f64;
const MAX_BATCH: f64 = 65_536.0;

/// What decides the estimate, and so what its facts cite.
const FROM: &[&str] = &["batch", "length", "model"];

/// Where the input leaves a choice open, `light` and `heavy` take the two ends of it.
pub struct Forecast {
    pub likely: Demand,
    light: Demand,
    heavy: Demand,
    share: f64,
    /// It is about the evaluation batch.
    pub is_evaluation: bool,
    /// Phrases that follow "It assumes".
    pub assumed: Vec<String>,
}

impl Forecast {
    pub fn exact(likely: Demand, is_evaluation: bool) -> Self {
        Self {
            light: likely.clone(),
            heavy: likely.clone(),
            likely,
            share: 1.0,
            is_evaluation,
            assumed: Vec::new(),
        }
    }

    pub fn of(reading: Reading) -> Option<Self> {
        let likely = Demand::of_transformer(reading.likely)?;
        let end = |set_up| {
            if set_up == reading.likely { Some(likely.clone()) } else { Demand::of_transformer(set_up) }
        };
        let (light, heavy) = (end(reading.light)?, end(reading.heavy)?);
        Some(Self {
            likely,
            light,
            heavy,
            share: reading.share,
            is_evaluation: false,
            assumed: reading.assumed,
        })
    }

    /// What the allocator can have of an idle card.
    pub fn room(&self, facts: &Facts) -> Option<f64> {
        Some((facts.number("capacity")? * USABLE * self.share - CONTEXT).max(0.0))
    }

    fn batch(&self) -> f64 {
        (self.likely.batch * self.likely.stretch.batch).round()
    }

    fn least(&self, scale: Scale) -> f64 {
        self.light.least(scale).min(self.likely.least(scale))
    }

    fn fits(&self, room: f64) -> Option<bool> {
        let fits = |demand: &Demand| demand.fits(Scale::SAME, room) && demand.most(Scale::SAME) <= room;
        match self.least(Scale::SAME) > room {
            true => Some(false),
            false => (fits(&self.likely) && fits(&self.heavy)).then_some(true),
        }
    }

    pub fn record(&self, room: f64, facts: &mut Draft<'_>) {
        facts.derive("estimate.peak", Value::Size(self.likely.peak(Scale::SAME).round()), FROM);
        facts.derive("estimate.logits", Value::Size(self.likely.part(Part::Logits).round()), FROM);
        let overflows = |batch: f64| self.least(Scale::of_batch(batch)) > room;
        // A run that got past its first steps has fitted, whatever the arithmetic says.
        if !overflows(1.0) || facts.number("step") >= Some(2.0) || facts.number("epoch") >= Some(1.0) {
            return;
        }
        let excess = match () {
            () if self.light.part(Part::Weights) > room => "weights",
            () if self.likely.is_served() => "cache",
            () if overflows(0.0) && self.likely.trains => "state",
            () if overflows(0.0) => "weights",
            () if overflows(1.0 / self.batch()) => "sample",
            () if self.is_evaluation => "eval_batch",
            () => "batch",
        };
        facts.derive("estimate.excess", Value::text(excess), FROM);
    }

    /// A job that `has_failed` is never said to fit.
    pub fn estimate(&self, room: Option<f64>, has_failed: bool, facts: &Facts) -> Estimate {
        let (likely, part) = (&self.likely, |part| self.likely.part(part) as u64);
        let fits = room.and_then(|room| self.fits(room));
        let largest =
            |room| likely.largest(MAX_BATCH, room, |batch| Scale::of_batch(batch / self.batch())) as u64;
        let mut estimate = Estimate {
            subject: self.subject(facts),
            weights: part(Part::Weights),
            gradients: part(Part::Gradients),
            optimizer: part(Part::Optimizer),
            activations: part(Part::Activations),
            logits: part(Part::Logits),
            kv_cache: part(Part::Cache),
            buffers: part(Part::Temporary),
            peak: likely.peak(Scale::SAME) as u64,
            peak_low: self.least(Scale::SAME) as u64,
            peak_high: self.heavy.most(Scale::SAME).max(likely.most(Scale::SAME)) as u64,
            capacity: facts.number("capacity").map(|bytes| bytes as u64),
            fits: fits.filter(|fits| !(*fits && has_failed)),
            largest_batch: room
                .map(largest)
                .filter(|largest| !has_failed || (*largest as f64) < self.batch()),
            reading: Vec::new(),
        };
        estimate.reading = self.reading(&estimate, has_failed);
        estimate
    }

    fn subject(&self, facts: &Facts) -> String {
        let batch = show_count(self.batch() as u64);
        let Network::Transformer(SetUp { work, length, adapters, bits, sharding, .. }) = self.likely.network
        else {
            return format!("{} at batch {batch}", if self.likely.trains { "training" } else { "inference" });
        };
        let (name, length) = (facts.text("model").unwrap_or("the model"), show_count(length as u64));
        let method = match adapters {
            Some(_) if bits < 16.0 => " with QLoRA",
            Some(_) => " with LoRA",
            None => "",
        };
        let shared = if sharding.gpus > 1.0 { format!(" on {} GPUs", sharding.gpus) } else { String::new() };
        let verb = match work {
            Work::Train => "training",
            Work::Infer => "running",
            Work::Serve(_) => "serving",
        };
        format!("{verb} {name}{method}{shared}, {batch} × {length} tokens at a time")
    }

    fn reading(&self, estimate: &Estimate, has_failed: bool) -> Vec<String> {
        let [peak, low, high] = [estimate.peak, estimate.peak_low, estimate.peak_high].map(show_roughly);
        let card = estimate.capacity.map(show).unwrap_or_default();
        let verdict = match estimate.fits {
            Some(true) => format!(", which should fit a card of {card}"),
            Some(false) => format!(", which does not fit a card of {card}"),
            None if has_failed => String::new(),
            None if card.is_empty() => "; name a card to see whether that fits".to_owned(),
            None => format!(", which may or may not fit a card of {card}"),
        };
        let single = self.likely.peak(Scale::of_batch(1.0 / self.batch())) as u64;
        let mut reading = vec![format!("It needs about {peak} at its peak ({low} to {high}){verdict}.")];
        reading.extend(estimate.largest_batch.map(|largest| match (largest, self.likely.is_served()) {
            (0, true) => "The cache has no room for one request of full length.".to_owned(),
            (_, true) => {
                format!("Requests of full length that the cache has room for: {}.", show_count(largest))
            }
            (0, false) => {
                format!("No batch fits with a margin: a batch of 1 needs about {}.", show_roughly(single))
            }
            (_, false) => format!("The largest batch that should fit is {}.", show_count(largest)),
        }));
        reading
            .extend((!self.assumed.is_empty()).then(|| format!("It assumes {}.", self.assumed.join("; "))));
        reading
    }
}
