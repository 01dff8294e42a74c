//! All that decides how much memory a transformer's job takes.

use serde::Deserialize;

use super::tape::{FULL, HALF, Optimizer, Shares};

/// What a weight of under 8 bits takes of its group's scale: from 16 bits for 128 weights to 32 for 64.
const SCALE_BITS: f64 = 0.25;

/// The bytes of one weight in a block.
pub fn stored_width(bits: f64) -> f64 {
    (bits + if bits < 8.0 { SCALE_BITS } else { 0.0 }) / 8.0
}

/// Those of one in an embedding, a head or a norm, which are never quantized.
pub fn unquantized_width(bits: f64) -> f64 {
    if bits > 16.0 { FULL } else { HALF }
}

/// How a block is built. `rules/tables/models.toml` says which models have which.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// RMS norms, rotary positions and a gated feed-forward part, as in Llama.
    Gated,
    /// The same with a norm on queries and keys, as in Qwen3.
    NormedHeads,
    /// The same with a norm behind each part too, and capped scores and logits, as in Gemma 2.
    Capped,
    /// Layer norms and two feed-forward matrices, as in GPT-NeoX.
    Classic,
    /// The same with dropout and a GELU that is written out, as in GPT-2.
    Gpt2,
    /// Classic blocks with dropout, as in BERT.
    Encoder,
    /// Such an encoder, and a decoder that attends to it, as in T5.
    EncoderDecoder,
}

impl Style {
    pub fn is_gated(self) -> bool {
        matches!(self, Self::Gated | Self::NormedHeads | Self::Capped)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Transformer {
    pub style: Style,
    pub hidden: f64,
    pub layers: f64,
    pub heads: f64,
    pub kv_heads: f64,
    pub head_size: f64,
    /// The feed-forward width that one token goes through.
    pub mlp: f64,
    pub vocabulary: f64,
    /// What the dimensions leave unexplained of this, such as idle experts, is weighed but takes no activations.
    pub parameters: f64,
    /// The head's weights are the embedding's.
    pub is_tied: bool,
    /// It scores the vocabulary at each position, and not a few classes for each sample.
    pub predicts_tokens: bool,
}

impl Transformer {
    /// The parameters of all blocks.
    pub fn in_blocks(&self) -> f64 {
        let attention = 2.0 * self.hidden * self.head_size * (self.heads + self.kv_heads);
        let block = attention + self.hidden * self.mlp * if self.style.is_gated() { 3.0 } else { 2.0 };
        self.layers * if self.style == Style::EncoderDecoder { 2.0 * block + attention } else { block }
    }

    pub fn in_embedding(&self) -> f64 {
        self.vocabulary * self.hidden
    }

    /// The parameters that its dimensions account for.
    pub fn explained(&self) -> f64 {
        self.in_blocks() + self.in_embedding() * if self.is_tied { 1.0 } else { 2.0 }
    }

    pub fn weights(&self, bits: f64) -> f64 {
        let at_ends = (self.explained() - self.in_blocks()).min(self.parameters);
        (self.parameters - at_ends) * stored_width(bits) + at_ends * unquantized_width(bits)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Train,
    /// One pass over the whole length, which leaves a decoder's cache full.
    Infer,
    /// A server that samples for so many requests at once. The batch is the requests of full length in its cache.
    Serve(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attention {
    /// The scores are a tensor.
    Eager,
    /// A fused kernel with a mask for padding.
    Masked,
    Fused,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Adapters {
    pub rank: f64,
    /// On every linear layer of a block, and not only on queries and values.
    pub is_everywhere: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sharding {
    pub gpus: f64,
    /// As in ZeRO: 1 splits the optimizer's state, 2 the gradients too, and 3 the weights too, as FSDP does.
    pub stage: u8,
    /// The optimizer runs on the host.
    pub offloads: bool,
}

impl Sharding {
    pub const NONE: Self = Self { gpus: 1.0, stage: 0, offloads: false };

    pub fn shares(self) -> Shares {
        let from = |stage| if self.stage >= stage { 1.0 / self.gpus } else { 1.0 };
        let kept = |stage| if self.offloads && self.stage >= stage { 0.0 } else { from(stage) };
        Shares { weights: from(3), gradients: kept(2), optimizer: kept(1) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SetUp {
    pub model: Transformer,
    pub work: Work,
    /// For one GPU.
    pub batch: f64,
    pub length: f64,
    /// In which the blocks' weights are stored.
    pub bits: f64,
    pub autocast: bool,
    pub attention: Attention,
    pub checkpointing: bool,
    pub adapters: Option<Adapters>,
    /// The loss is computed a few tokens at a time, so that the logits never exist in full.
    pub chunks_loss: bool,
    pub optimizer: Optimizer,
    /// Gradients are kept from one batch to the next.
    pub accumulates: bool,
    pub sharding: Sharding,
}

impl SetUp {
    pub fn is_served(&self) -> bool {
        matches!(self.work, Work::Serve(_))
    }
}
