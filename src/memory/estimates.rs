//! What the model's weights, gradients, optimizer state and KV cache should take.

use crate::fact::{Facts, Value};
use crate::settings::{Settings, names};
use crate::size::size;

/// Models from this size up are seldom kept in 32 bits by a job that computes in 16.
const LARGE_MODEL: f64 = 2e9;

pub fn record(settings: &Settings, facts: &mut Facts) {
    // A server prints what the weights took on each GPU.
    if let Some((bytes, setting)) = settings.best("loaded_weights", |text| Some(size(text).ok()?.1)) {
        let whole = bytes as f64 * facts.number("gpus").unwrap_or(1.0);
        facts.set("model.weights", Value::Size(whole), setting.cites.clone());
    }
    key_value_cache(facts);
    // Without adapters, the trainable parameters are most of the model.
    if let Some(trainable) = facts.number("model.trainable").filter(|_| !facts.holds("uses.lora")) {
        facts.derive("model.parameters", Value::Number(trainable), &["model.trainable"]);
    }
    if let Some(parameters) = parameters_by_dimensions(facts) {
        facts.derive("model.parameters", Value::Number(parameters), &["model.hidden", "model.layers"]);
    }
    let Some(parameters) = facts.number("model.parameters") else { return };
    let width = weight_bits(parameters, facts) / 8.0;
    let stored = parameters + facts.number("model.encoders").unwrap_or(0.0);
    facts.derive("model.weights", Value::Size((stored * width).round()), &["model.parameters"]);

    // Quantized weights are frozen.
    let adapts = facts.holds("uses.lora") || width < 2.0;
    let trainable = facts.number("model.trainable").or((!adapts).then_some(parameters));
    let Some(trainable) = trainable.filter(|_| facts.holds("run.learns")) else { return };
    let width = if adapts { 4.0 } else { width };
    let from = ["model.trainable", "model.parameters", "optimizer"];
    facts.derive("model.gradients", Value::Size(trainable * width), &from[..2]);

    let has_master_copy = width < 4.0 && facts.holds("run.master_weights");
    let (state_width, master) = if has_master_copy { (4.0, 4.0) } else { (width, 0.0) };
    let optimizer = facts.text("run.optimizer").and_then(names::optimizer);
    if let Some(state) = optimizer.and_then(|it| it.values.map(|values| values * state_width).or(it.bytes)) {
        facts.derive("model.optimizer_state", Value::Size(trainable * (state + master)), &from);
    }
}

/// One stack of transformer layers and one embedding, as a printed configuration describes them.
fn parameters_by_dimensions(facts: &Facts) -> Option<f64> {
    let of = |name: &str| facts.number(name);
    let (hidden, mlp, heads) = (of("model.hidden")?, of("model.mlp")?, of("model.heads")?);
    let attention = 2.0 * hidden * of("model.head_size")? * (heads + of("model.kv_heads").unwrap_or(heads));
    // The classic block has two matrices and is four times as wide; a gated one has three.
    let matrices = if mlp == 4.0 * hidden { 2.0 } else { 3.0 };
    let width = of("model.experts").map_or(mlp, |experts| experts * of("model.expert_mlp").unwrap_or(mlp));
    Some(of("model.layers")? * (attention + matrices * hidden * width) + of("model.vocabulary")? * hidden)
}

fn weight_bits(parameters: f64, facts: &Facts) -> f64 {
    // Weights that are in use cannot take more than all live tensors do.
    let is_loaded = facts.text("phase").is_some_and(|phase| !matches!(phase, "load" | "checkpoint"));
    let too_large =
        is_loaded && facts.number("allocated").is_some_and(|allocated| parameters * 4.0 > allocated * 1.02);
    facts.number("model.bits").unwrap_or(match facts.text("precision") {
        Some("int4") => 4.0,
        Some("int8") => 8.0,
        Some("fp32") => 32.0,
        Some("fp16" | "bf16") if parameters >= LARGE_MODEL => 16.0,
        _ if too_large => 16.0,
        _ => 32.0,
    })
}

fn key_value_cache(facts: &mut Facts) {
    let Some(heads) = facts.number("model.heads").filter(|&heads| heads >= 1.0) else { return };
    if let Some(hidden) = facts.number("model.hidden") {
        facts.derive(
            "model.head_size",
            Value::Number((hidden / heads).floor()),
            &["model.hidden", "model.heads"],
        );
    }
    let (Some(layers), Some(head_size)) = (facts.number("model.layers"), facts.number("model.head_size"))
    else {
        return;
    };
    let width = if facts.text("precision") == Some("fp32") { 4.0 } else { 2.0 };
    let bytes = 2.0 * layers * facts.number("model.kv_heads").unwrap_or(heads) * head_size * width;
    facts.derive("model.kv_per_token", Value::Size(bytes), &["model.layers"]);
}
