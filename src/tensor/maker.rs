//! Which kind of tensor the failing operation makes.

use crate::fact::Facts;
use crate::parse::traceback::Frame;
use crate::parse::words::contains_any;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    /// No traceback says.
    Unknown,
    Logits,
    Attention,
    KvCache,
    Padding,
    FeatureMap,
    Weights,
    Pairs,
    /// An element-wise loss, which makes all pairs only if its arguments' shapes differ.
    Broadcast,
    /// A gradient, which has the shape of anything that the forward pass made.
    Gradient,
    Other,
}

impl Maker {
    pub fn of(frames: &[Frame], facts: &Facts) -> Self {
        // The operation is named by the innermost statement outside PyTorch, and by all below it.
        let in_torch = |frame: &&Frame| contains_any(&frame.file, &["/torch/", "\\torch\\"]);
        let inner = frames.iter().rev().take_while(in_torch).count();
        let tail = &frames[frames.len().saturating_sub(inner + 1)..];
        let text: String = tail.iter().flat_map(|frame| [&frame.function, " ", &frame.code, " "]).collect();
        let text = format!("{text} {}", facts.text("operation").unwrap_or_default()).to_ascii_lowercase();
        let has = |parts: &[&str]| contains_any(&text, parts);
        let in_attention = || {
            let places = frames.iter().rev().filter(|frame| !in_torch(frame)).take(2);
            let named = |text: &str| {
                contains_any(&text.to_ascii_lowercase(), &["attn", "attention", "query", "q @", "scores"])
            };
            named(&text)
                || places
                    .into_iter()
                    .any(|frame| named(&frame.function) || named(&frame.code) || named(&frame.file))
        };
        match facts.text("phase") {
            Some("load" | "optimizer_step" | "checkpoint") => Self::Weights,
            _ if frames.is_empty() => Self::Unknown,
            Some("backward") if has(&["backward"]) => Self::Gradient,
            _ if has(&[
                "lm_head",
                "logits",
                "cross_entropy",
                "log_softmax",
                "prediction_scores",
                "gather",
            ]) =>
            {
                Self::Logits
            }
            _ if has(&["cat(", "cat "])
                && has(&["cache", "past_key", "layer_past", "key_states", "value_states"]) =>
            {
                Self::KvCache
            }
            _ if has(&[
                "softmax",
                "matmul",
                "bmm",
                "einsum",
                " @ ",
                "scaled_dot_product",
                "masked_fill",
                "attn_weights",
                "scores",
            ]) && in_attention() =>
            {
                Self::Attention
            }
            _ if has(&["cdist", "pairwise", "cosine_similarity"]) => Self::Pairs,
            _ if has(&["mse_loss", "l1_loss", "huber_loss"]) => Self::Broadcast,
            _ if has(&["pad(", "_pad"]) => Self::Padding,
            _ if has(&[
                "conv",
                "batch_norm",
                "instance_norm",
                "group_norm",
                "relu",
                "pool",
                "interpolate",
                "upsample",
            ]) =>
            {
                Self::FeatureMap
            }
            _ => Self::Other,
        }
    }
}
