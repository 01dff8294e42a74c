//! What the model's weights, gradients, optimizer state and KV cache should take.

use crate::fact::{Facts, Value};
use crate::facts::settings::optimizer_kind;
use crate::incident::Occurrence;
use crate::parse::traceback::Frame;
use crate::parse::words::contains_any;

/// Models from this size up are seldom kept in 32 bits by a job that computes in 16.
const LARGE_MODEL: f64 = 2e9;

pub fn record(failure: Option<&Occurrence<'_>>, facts: &mut Facts) {
    let frames = failure.map_or(&[][..], |failure| &failure.frames);
    optimizer_from_frames(frames, facts);
    key_value_cache(facts);
    // Without adapters, the trainable parameters are most of the model.
    if let Some(trainable) = facts.number("model.trainable").filter(|_| !facts.holds("uses.lora")) {
        facts.derive("model.parameters", Value::Number(trainable), &["model.trainable"]);
    }
    let Some(parameters) = facts.number("model.parameters") else { return };
    let width = weight_bits(parameters, facts) / 8.0;
    facts.derive("model.weights", Value::Size((parameters * width).round()), &["model.parameters"]);

    let within =
        |parts: &[&str]| frames.iter().any(|frame| contains_any(&frame.file.replace('\\', "/"), parts));
    let in_trainer = frames.iter().any(|frame| frame.function == "_inner_training_loop");
    let trains = in_trainer
        || facts.get("optimizer").is_some()
        || facts.get("model.trainable").is_some()
        || facts.holds("code.trains")
        || facts.text("progress.stage") == Some("training")
        || matches!(facts.text("phase"), Some("backward" | "optimizer_step"));
    // Quantized weights are frozen.
    let adapts = facts.holds("uses.lora") || width < 2.0;
    let trainable = facts.number("model.trainable").or((!adapts).then_some(parameters));
    let Some(trainable) = trainable.filter(|_| trains) else { return };
    let width = if adapts { 4.0 } else { width };
    let from = ["model.trainable", "model.parameters", "optimizer"];
    facts.derive("model.gradients", Value::Size(trainable * width), &from[..2]);

    // Plain PyTorch keeps state in the weights' format; these keep it in 32 bits, with a master copy.
    let has_master_copy = width < 4.0 && within(&["deepspeed/", "megatron/"]);
    let (state_width, master) = if has_master_copy { (4.0, 4.0) } else { (width, 0.0) };
    let state = match facts.text("optimizer").or(in_trainer.then_some("adam")) {
        Some("adam" | "lamb" | "adadelta") => 2.0 * state_width,
        Some("adam8bit") => 2.0,
        Some("sgd-momentum" | "rmsprop" | "adagrad" | "lion" | "muon") => state_width,
        Some("prodigy") => 4.0 * state_width,

        _ => return,
    };
    facts.derive("model.optimizer_state", Value::Size(trainable * (state + master)), &from);
}

fn optimizer_from_frames(frames: &[Frame], facts: &mut Facts) {
    let found = frames.iter().rev().find_map(|frame| {
        let (folder, file) = frame.file.rsplit_once(['/', '\\'])?;
        let kind = optimizer_kind(file).filter(|_| folder.ends_with("optim") || folder.ends_with("adam"))?;
        Some((if kind == "sgd" && frame.code.contains("buf") { "sgd-momentum" } else { kind }, frame))
    });
    let by_state =
        || frames.iter().rev().find(|frame| frame.code.contains("exp_avg")).map(|frame| ("adam", frame));
    if let Some((kind, frame)) = found.or_else(by_state) {
        facts.set("optimizer", Value::text(kind), [&frame.place]);
    }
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
