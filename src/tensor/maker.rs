//! Which kind of tensor the failing operation makes.

use serde::Deserialize;

use crate::fact::Facts;

/// The values of the fact `frame.maker`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    pub fn of(facts: &Facts) -> Self {
        match facts.choice("frame.maker") {
            Some(Self::Other) if facts.get("frames").is_none() => Self::Unknown,
            maker => maker.unwrap_or(Self::Unknown),
        }
    }
}
