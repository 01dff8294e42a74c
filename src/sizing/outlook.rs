//! What a step would need with one or several ways to save, against the room for it.

use serde::Deserialize;

use super::demand::{Demand, Network, Scale};
use crate::fact::Facts;
use crate::memory::set_up::{SetUp, stored_width};
use crate::memory::tape::{Block, FULL, HALF, Part};

/// A way to save whose effect the memory model knows. A fix names it in its `measure`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Down to `advice.batch`.
    SmallerBatch,
    Checkpointing,
    MixedPrecision,
    FusedAttention,
    ChunkedLoss,
    Adapters,
    /// Its state in 8 bits.
    SmallerOptimizer,
    StatelessOptimizer,
    Sharding,
    HalfWeights,
    /// In 4 bits, of which only adapters are trained.
    QuantizedWeights,
}

/// How likely a step is to fit, from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chance {
    None,
    Open,
    Good,
}

pub struct Outlook {
    demand: Demand,
    room: f64,
}

impl Outlook {
    /// A guess at the step rules nothing out.
    pub(super) fn of(demand: &Demand, room: f64) -> Option<Self> {
        demand.is_traced().then(|| Self { demand: demand.clone(), room })
    }

    /// What a measure takes off the peak.
    pub fn saving(&self, measure: Measure, facts: &Facts) -> Option<f64> {
        Some(self.demand.peak(Scale::SAME) - self.with(&[measure], facts)?.peak(Scale::SAME))
    }

    pub fn chance(&self, measures: &[Measure], facts: &Facts) -> Chance {
        match self.with(measures, facts) {
            Some(demand) if demand.least(Scale::SAME) > self.room => Chance::None,
            Some(demand) if demand.fits(Scale::SAME, self.room) => Chance::Good,
            _ => Chance::Open,
        }
    }

    /// `None` if the step does not show what one of them acts on.
    fn with(&self, measures: &[Measure], facts: &Facts) -> Option<Demand> {
        let mut demand = self.demand.clone();
        let mut others = measures.to_vec();
        if let Network::Transformer(set_up) = demand.network
            && measures.contains(&Measure::Checkpointing)
        {
            demand.trace = Demand::of_transformer(SetUp { checkpointing: true, ..set_up })?.trace;
            others.retain(|it| *it != Measure::Checkpointing);
        }
        let blocks = &mut std::rc::Rc::make_mut(&mut demand.trace).blocks;
        for measure in others {
            let resized = self.resizing(measure, facts)?;
            let smaller = Vec::from_iter(blocks.iter().map(resized));
            smaller.iter().zip(&*blocks).any(|(new, old)| new.bytes < old.bytes).then_some(())?;
            *blocks = smaller;
        }
        Some(demand)
    }

    fn resizing(&self, measure: Measure, facts: &Facts) -> Option<impl Fn(&Block) -> Block> {
        let share = match (measure, &self.demand.network) {
            (Measure::SmallerBatch, _) if self.demand.trains => {
                facts.number("advice.batch")? / facts.number("batch")?
            }
            (Measure::SmallerBatch, _) => return None,
            (Measure::Sharding, _) => 1.0 / facts.number("gpus")?,
            // With √n stretches, their inputs and one of them are live.
            (Measure::Checkpointing, Network::Rehearsed { layers, .. }) => {
                (2.0 / (*layers as f64).sqrt()).min(1.0)
            }
            _ => 1.0,
        };
        Some(move |block: &Block| {
            let scaled = |share: f64| Block { bytes: share * block.bytes, ..*block };
            let narrowed = |width: f64| match width < block.width {
                true => Block { width, ..scaled(width / block.width) },
                false => *block,
            };
            let is_state = matches!(block.part, Part::Gradients | Part::Optimizer | Part::Temporary);
            match (measure, block.part) {
                (Measure::SmallerBatch, _) if block.grows() => scaled(share),
                (Measure::Checkpointing, Part::Activations) => scaled(share),
                (Measure::Sharding, part) if is_state || part == Part::Weights => scaled(share),
                (Measure::MixedPrecision, Part::Activations) if block.width == FULL => narrowed(HALF),
                (Measure::FusedAttention, _) if block.growth.is_pairwise => scaled(0.0),
                (Measure::Adapters | Measure::QuantizedWeights, _) if is_state => scaled(0.0),
                (Measure::ChunkedLoss, Part::Logits)
                | (Measure::StatelessOptimizer, Part::Optimizer | Part::Temporary)
                | (Measure::SmallerOptimizer, Part::Temporary) => scaled(0.0),
                (Measure::SmallerOptimizer, Part::Optimizer) => narrowed(stored_width(8.0)),
                (Measure::QuantizedWeights, Part::Weights) => narrowed(stored_width(4.0)),
                (Measure::HalfWeights | Measure::QuantizedWeights, _) => narrowed(HALF),
                _ => *block,
            }
        })
    }
}
