//! What a step lacks.

use super::demand::{Demand, Scale};
use super::draft::Draft;
use crate::fact::Value;

const FROM: &[&str] = &["tried", "capacity"];

pub fn record(demand: &Demand, room: f64, seen: f64, is_evaluation: bool, facts: &mut Draft<'_>) {
    let needed = seen.max(if demand.is_traced() { demand.least(Scale::SAME) } else { 0.0 });
    facts.derive("advice.gap", Value::Size((needed - room).max(0.0).round()), FROM);

    let names = if is_evaluation { ["eval_batch", "batch_per_gpu"] } else { ["batch_per_gpu", "batch"] };
    let overflows = match names.into_iter().find_map(|name| facts.number(name)) {
        Some(..=1.0) if needed > room => true,
        Some(batch) if demand.is_traced() => demand.least(Scale::of_batch(1.0 / batch)) > room,
        _ if facts.number("advice.training_state") > Some(room)
            && demand.trains
            && !facts.holds("run.sharded") =>
        {
            true
        }
        _ => return,
    };
    facts.derive("advice.no_batch_fits", Value::Flag(overflows), FROM);
}
