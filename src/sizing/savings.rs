//! What a step lacks, and what each way to save would take off its peak.

use super::demand::{Demand, Network, Scale};
use super::draft::Draft;
use crate::fact::Value;
use crate::memory::set_up::SetUp;
use crate::memory::tape::{Block, FULL, HALF, Part};

/// The bytes of an 8-bit optimizer's two moments, over the values that they replace.
const QUANTIZED_STATE: f64 = 1.0;

const FROM: &[&str] = &["tried", "capacity"];

pub fn record_gap(demand: &Demand, room: f64, seen: f64, is_evaluation: bool, facts: &mut Draft<'_>) {
    let is_traced = demand.is_sure && !matches!(demand.network, Network::Unknown);
    let needed = seen.max(if is_traced { demand.least(Scale::SAME) } else { 0.0 });
    facts.derive("advice.gap", Value::Size((needed - room).max(0.0).round()), FROM);

    let names = if is_evaluation { ["eval_batch", "batch_per_gpu"] } else { ["batch_per_gpu", "batch"] };
    let overflows = match names.into_iter().find_map(|name| facts.number(name)) {
        Some(..=1.0) if needed > room => true,
        Some(batch) if is_traced => demand.least(Scale::of_batch(1.0 / batch)) > room,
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

/// A saving stays unknown where the evidence does not show the part that it acts on.
pub fn record(demand: &Demand, facts: &mut Draft<'_>) {
    let (peak, is_traced) = (demand.peak(Scale::SAME), !matches!(demand.network, Network::Unknown));
    if !is_traced && !demand.trace.blocks.iter().any(|it| it.part == Part::Weights && it.bytes > 0.0) {
        return;
    }
    let of_parts = |parts: &[Part], factor: &dyn Fn(&Block) -> f64| {
        let is_there = demand.trace.blocks.iter().any(|it| parts.contains(&it.part) && it.bytes > 0.0);
        (is_traced || is_there).then(|| {
            demand.weighed(Scale::SAME, |it| if parts.contains(&it.part) { factor(it) } else { 1.0 })
        })
    };
    let known = |peak: Option<f64>| peak.filter(|_| demand.is_sure);
    let state = [Part::Gradients, Part::Optimizer, Part::Temporary];
    // Training keeps its weights in 32 bits under autocast.
    let narrowed: &[Part] = if demand.trains {
        &[Part::Activations]
    } else {
        &[Part::Activations, Part::Logits, Part::Cache, Part::Weights]
    };
    let is_wide = |block: &Block| if is_traced { block.width == FULL } else { true } && !facts.holds("uses.half_precision");
    let is_adam = facts.text("run.optimizer").is_none_or(|kind| kind == "adam");
    let gpus = facts.number("gpus").filter(|gpus| *gpus > 1.0);
    let is_sharded = facts.holds("uses.fsdp") || facts.number("zero_stage") == Some(3.0);
    let peaks = [
        ("saving.checkpointing", known(checkpointed(demand))),
        (
            "saving.half_precision",
            known(of_parts(narrowed, &|it| if is_wide(it) { HALF / FULL } else { 1.0 })),
        ),
        (
            "saving.fused_attention",
            known(of_parts(&[Part::Activations], &|it| (!it.growth.is_pairwise).into()))
                .filter(|_| is_traced),
        ),
        ("saving.lora", of_parts(&state, &|_| facts.holds("uses.lora").into())),
        (
            "saving.optimizer_8bit",
            of_parts(&state[1..], &|it| match it.part {
                _ if !is_adam => 1.0,
                Part::Optimizer => QUANTIZED_STATE / if it.width > 0.0 { it.width } else { FULL },
                _ => 0.0,
            }),
        ),
        (
            "saving.sharding",
            gpus.and_then(|gpus| {
                of_parts(&[Part::Weights, Part::Gradients, Part::Optimizer, Part::Temporary], &|_| {
                    if is_sharded { 1.0 } else { 1.0 / gpus }
                })
            }),
        ),
    ];
    for (name, lower) in peaks {
        lower
            .into_iter()
            .for_each(|lower| facts.derive(name, Value::Size((peak - lower).max(0.0).round()), FROM));
    }
}

fn checkpointed(demand: &Demand) -> Option<f64> {
    match demand.network {
        _ if !demand.trains => Some(f64::INFINITY),
        Network::Transformer(set_up) if set_up.checkpointing => Some(f64::INFINITY),
        Network::Transformer(set_up) => {
            let trace = Demand::of_transformer(SetUp { checkpointing: true, ..set_up })?.trace;
            Some(Demand { trace, ..demand.clone() }.peak(Scale::SAME))
        }
        // With √n stretches, their inputs and one of them are live.
        Network::Rehearsed { layers, .. } => {
            let kept = (2.0 / (layers as f64).sqrt()).min(1.0);
            Some(demand.weighed(Scale::SAME, |it| if it.part == Part::Activations { kept } else { 1.0 }))
        }
        Network::Unknown => None,
    }
}
