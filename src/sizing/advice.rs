//! The `advice.` facts: the batch, the length and the size of input to try next.

use super::demand::{Demand, Network, Scale};
use super::draft::Draft;
use crate::fact::Value;

/// A round value is taken over the largest if it is this much of it, or still uses this much of the card.
const NEAR: f64 = 0.75;
const WELL_USED: f64 = 0.43;
/// Shallower volumes are clips or slabs, whose depth is part of the task.
const LEAST_DEPTH: f64 = 32.0;
const MAX_TRIED: usize = 256;

/// A demand against the room for it. Without either, all that can be said is to halve.
pub struct Advisor<'d> {
    pub demand: Option<(&'d Demand, f64)>,
    /// The demand is that of the evaluation batch.
    pub is_evaluation: bool,
}

impl Advisor<'_> {
    pub fn record(&self, facts: &mut Draft<'_>) {
        let is_evaluation = self.is_evaluation;
        let halving = Self { demand: None, ..*self };
        let (of_training, of_evaluation) = if is_evaluation { (&halving, self) } else { (self, &halving) };
        let fitted = [of_training.batch(facts), of_evaluation.eval_batch(facts)][usize::from(is_evaluation)];
        let smaller = [self.length(facts), self.sides(facts)].into_iter().flatten().reduce(|a, b| a && b);
        // Where no batch is small enough, the size of the input is what is left to lower.
        let fits = if fitted == Some(true) { fitted } else { smaller.or(fitted) };
        facts.derive("advice.sized", Value::Flag(self.sure().is_some() && fits == Some(true)), &[]);
        facts.derive("advice.divisor", Value::Number(self.divisor()), &[]);
    }

    fn sure(&self) -> Option<(&Demand, f64)> {
        self.demand.filter(|(demand, _)| demand.is_sure)
    }

    /// The power of two that a batch should be divided by.
    fn divisor(&self) -> f64 {
        let Some((demand, room)) = self.demand else { return 2.0 };
        let fixed = demand.peak(Scale::of_batch(0.0));
        let fits = |divisor: &f64| match demand.is_sure || !matches!(demand.network, Network::Unknown) {
            true => demand.fits(Scale::of_batch(1.0 / divisor), room),
            // A guess already errs on the safe side.
            false => demand.peak(Scale::of_batch(1.0 / divisor)) <= room,
        };
        (1..24).map(|power| f64::from(power).exp2()).find(|it| fixed < room && fits(it)).unwrap_or(2.0)
    }

    /// The most of so many units, but fewer than now, that should fit; 0 if none does.
    fn limit(&self, units: f64, scale: impl Fn(f64) -> Scale) -> f64 {
        match self.sure() {
            Some((demand, room)) => demand.largest(units - 1.0, room, scale),
            None => (units / self.divisor()).ceil().min(units - 1.0),
        }
    }

    fn is_near(&self, value: f64, limit: f64, units: f64) -> bool {
        let uses_card =
            |(demand, room): (&Demand, f64)| demand.peak(Scale::of_batch(value / units)) >= WELL_USED * room;
        value >= NEAR * limit || value >= limit / 2.0 && self.sure().is_none_or(uses_card)
    }

    /// Says whether the advised value should fit, as do those below.
    fn batch(&self, facts: &mut Draft<'_>) -> Option<bool> {
        let batch = facts.number("batch")?;
        // DataParallel gives each GPU an equal share.
        let unit = facts.number("batch_per_gpu").map_or(1.0, |share| (batch / share).round().max(1.0));
        let (units, effective) = (batch / unit, batch / unit * facts.number("accumulation").unwrap_or(1.0));
        let limit = self.limit(units.ceil(), |count| Scale::of_batch(count / units));
        let steps = |count: f64| (effective / count).round().max(1.0);
        let miss = |count: &f64| (count * steps(*count) - effective).abs();
        let fewest = (effective / limit.max(1.0)).ceil();
        let counts = (0..MAX_TRIED).map(|more| (effective / (fewest + more as f64)).round().max(1.0));
        // DeepSpeed refuses a batch that does not divide the effective one.
        let is_taken = |count: &f64| self.is_near(*count, limit, units) || facts.holds("uses.deepspeed");
        let exact = counts.clone().find(|count| miss(count) == 0.0).filter(is_taken);
        let nearest = || counts.filter(|it| *it >= NEAR * limit).min_by(|a, b| miss(a).total_cmp(&miss(b)));
        let count = exact.or_else(nearest).unwrap_or(limit).min(limit).max(1.0);
        let advised = facts.number("advice.batch").unwrap_or((count * unit).min(batch));
        facts.derive("advice.batch", Value::Number(advised), &["batch"]);
        facts.derive("advice.accumulation", Value::Number(steps(advised / unit)), &["accumulation", "batch"]);
        Some(limit >= 1.0)
    }

    fn eval_batch(&self, facts: &mut Draft<'_>) -> Option<bool> {
        let batch = facts.number("eval_batch")?;
        let limit = self.limit(batch, |count| Scale::of_batch(count / batch));
        let mut advised = round_down(limit, 8.0).max(1.0);
        // Training's batch is known to fit. Only a request that fills much of the card says that more would.
        if let Some(training) =
            facts.number("run.eval_ratio").filter(|ratio| *ratio > 1.0).map(|it| (batch / it).round())
            && self.sure().is_none()
        {
            advised = if facts.holds("request.large") { advised.max(training) } else { training.max(1.0) };
        }
        facts.derive("advice.eval_batch", Value::Number(advised), &["eval_batch"]);
        Some(limit >= 1.0)
    }

    fn length(&self, facts: &mut Draft<'_>) -> Option<bool> {
        let length = facts.number("length")?;
        let limit = self.limit(length, |tokens| Scale::of_sample(tokens / length));
        let advised = if limit >= 16.0_f64.min(length / 2.0) {
            round_down(limit, 128.0)
        } else {
            (length / 2.0).ceil()
        };
        facts.derive("advice.length", Value::Number(advised.max(1.0)), &["length"]);
        Some(advised <= limit)
    }

    fn sides(&self, facts: &mut Draft<'_>) -> Option<bool> {
        let (height, width) = (facts.number("input.height")?, facts.number("input.width")?);
        let (depth, longest) = (facts.number("input.depth"), height.max(width));
        let sides = [depth.filter(|depth| *depth >= LEAST_DEPTH), Some(height), Some(width)];
        let shrunk = |to: f64| sides.map(|side| side.map(|side| self.divisible(side * to / longest, side)));
        let product = |sides: [Option<f64>; 3]| sides.into_iter().flatten().product::<f64>();
        let scale = |to: f64| Scale::of_sample(product(shrunk(to)) / product(sides));
        let limit = if self.sure().is_some() { self.limit(longest, scale) } else { 0.0 };
        let guess = || longest * self.divisor().powf(-1.0 / sides.iter().flatten().count() as f64).min(0.5);
        let [new_depth, new_height, new_width] = shrunk(if limit >= 1.0 { limit } else { guess() });
        for (name, side) in [
            ("advice.depth", new_depth.or(depth)),
            ("advice.height", new_height),
            ("advice.width", new_width),
        ] {
            side.into_iter().for_each(|side| facts.derive(name, Value::Number(side), &["input.height"]));
        }
        Some(limit >= 1.0)
    }

    /// A side of at most `wanted` that the network can halve as often as the `old` one.
    fn divisible(&self, wanted: f64, old: f64) -> f64 {
        let divides = |step: &f64| *step > 1.0 && old % step == 0.0 && *step < old;
        let usual =
            [64.0, 32.0, 16.0, 14.0, 8.0, 4.0, 2.0].into_iter().filter(|step| *step < 64.0 || old > 512.0);
        let stride = self.demand.and_then(|(demand, _)| match demand.network {
            Network::Rehearsed { stride, .. } => Some(stride),
            _ => None,
        });
        let step =
            stride.filter(|stride| *stride >= 14.0).into_iter().chain(usual).find(divides).unwrap_or(1.0);
        (wanted / step).floor().max(1.0) * step
    }
}

/// A value with its first two or three binary digits, in multiples of at most `step`.
fn round_down(value: f64, step: f64) -> f64 {
    let step =
        (value.max(1.0).log2().floor() - 2.0).exp2().clamp(1.0, step.max(value / 16.0).log2().floor().exp2());
    (value / step).floor() * step
}
