//! What the model's weights, gradients, optimizer state and KV cache should take, whatever the batch.

use super::reading;
use super::set_up::stored_width;
use super::tape::{FULL, HALF};
use super::transformer::cached_per_token;
use crate::fact::{Facts, Value};
use crate::settings::Settings;
use crate::size::size;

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
    let model = reading::transformer(None, settings, facts);
    if let Some(model) = model.filter(|_| facts.get("model.mlp").is_some()) {
        facts.derive("model.parameters", Value::Number(model.parameters), &["model.hidden", "model.layers"]);
    }
    let Some(parameters) = facts.number("model.parameters") else { return };
    let bits = reading::bits(parameters, facts);
    let stored = parameters + facts.number("model.encoders").unwrap_or(0.0);
    let weights = model.map_or(stored * stored_width(bits), |model| model.weights(bits));
    facts.derive("model.weights", Value::Size(weights.round()), &["model.parameters"]);

    // Quantized weights are frozen.
    let adapts = facts.holds("uses.lora") || bits < 16.0;
    let trainable = facts.number("model.trainable").or((!adapts).then_some(parameters));
    let Some(trainable) = trainable.filter(|_| facts.holds("run.learns")) else { return };
    let width = if adapts { FULL } else { bits / 8.0 };
    let from = ["model.trainable", "model.parameters", "optimizer"];
    facts.derive("model.gradients", Value::Size(trainable * width), &from[..2]);
    if let Some(optimizer) = reading::optimizer(settings, facts).filter(|it| it.values + it.bytes > 0.0) {
        facts.derive("model.optimizer_state", Value::Size(trainable * optimizer.state(width)), &from);
    }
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
    let width = if facts.text("precision") == Some("fp32") { FULL } else { HALF };
    let bytes = cached_per_token(layers, facts.number("model.kv_heads").unwrap_or(heads), head_size, width);
    facts.derive("model.kv_per_token", Value::Size(bytes), &["model.layers"]);
}
