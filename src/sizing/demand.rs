//! What a step needs, at any batch and any size of input.

use std::rc::Rc;

use crate::memory::set_up::{SetUp, Work};
use crate::memory::tape::{Block, Part, Trace};
use crate::memory::transformer;

/// The allocator's cache has gaps. They are allowed the largest tensor's size, or this share of all that grows.
const GAPS: f64 = 0.1;
/// This share of the room is left for the workspaces of kernels.
const WORKSPACES: f64 = 0.03;
/// By what share the model may miss what follows from the parameters, what a step makes, and what a guessed one does.
const STATE_ERROR: f64 = 0.03;
const STEP_ERROR: f64 = 0.1;
const ROUGH_ERROR: f64 = 0.3;

/// So many times the batch, and so many times one sample's pixels or tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
    pub batch: f64,
    pub sample: f64,
}

impl Scale {
    pub const SAME: Self = Self { batch: 1.0, sample: 1.0 };

    pub fn of_batch(batch: f64) -> Self {
        Self { batch, ..Self::SAME }
    }

    pub fn of_sample(sample: f64) -> Self {
        Self { sample, ..Self::SAME }
    }
}

#[derive(Debug, Clone)]
pub enum Network {
    Transformer(SetUp),
    /// Of so many layers with weights, which shrink an image's side by so much.
    Rehearsed {
        layers: usize,
        stride: f64,
    },
    /// Only the crash's own figures are known.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Demand {
    pub trace: Rc<Trace>,
    pub network: Network,
    /// Which of the trace's batches it is about, and whether that one is trained on.
    pub batch: f64,
    pub trains: bool,
    /// The run's step, as a multiple of the trace's.
    pub stretch: Scale,
    /// What the run held beyond what the trace explains; negative if it held less.
    pub extra: f64,
    /// It is known well enough to promise a fit.
    pub is_sure: bool,
}

impl Demand {
    pub fn new(trace: Trace, network: Network, batch: f64, trains: bool) -> Self {
        Self { trace: trace.into(), network, batch, trains, stretch: Scale::SAME, extra: 0.0, is_sure: true }
    }

    pub fn of_transformer(set_up: SetUp) -> Option<Self> {
        Some(Self::new(
            transformer::trace(&set_up)?,
            Network::Transformer(set_up),
            set_up.batch,
            set_up.work == Work::Train,
        ))
    }

    /// It comes from following the step, and can be relied on.
    pub fn is_traced(&self) -> bool {
        self.is_sure && !matches!(self.network, Network::Unknown)
    }

    pub fn is_served(&self) -> bool {
        matches!(self.network, Network::Transformer(it) if it.is_served())
    }

    pub fn size(&self, block: &Block, scale: Scale) -> f64 {
        match block.growth.batch == self.batch {
            true => block.scaled(scale.batch * self.stretch.batch, scale.sample * self.stretch.sample),
            false => block.bytes,
        }
    }

    /// The peak, if each block took so many times its size.
    pub fn weighed(&self, scale: Scale, factor: impl Fn(&Block) -> f64) -> f64 {
        let counts = |block: &Block| block.growth.batch == self.batch || self.trains && !block.grows();
        self.extra.max(0.0) + self.trace.peak_among(counts, |block| factor(block) * self.size(block, scale))
    }

    pub fn peak(&self, scale: Scale) -> f64 {
        self.weighed(scale, |_| 1.0)
    }

    /// A peak that the truth is unlikely to be below, or above.
    pub fn least(&self, scale: Scale) -> f64 {
        self.weighed(scale, |block| 1.0 - self.error(block))
    }

    pub fn most(&self, scale: Scale) -> f64 {
        self.weighed(scale, |block| 1.0 + self.error(block))
    }

    fn error(&self, block: &Block) -> f64 {
        match block.part {
            Part::Weights | Part::Gradients | Part::Optimizer | Part::Cache => STATE_ERROR,
            _ if self.is_sure => STEP_ERROR,
            _ => ROUGH_ERROR,
        }
    }

    /// The most that one part takes at any time.
    pub fn part(&self, part: Part) -> f64 {
        self.weighed(Scale::SAME, |block| (block.part == part).into()) - self.extra.max(0.0)
    }

    /// Whether it fits with a margin.
    pub fn fits(&self, scale: Scale, room: f64) -> bool {
        let own = self.trace.blocks.iter().filter(|block| block.growth.batch == self.batch);
        let largest = own.map(|block| self.size(block, scale)).fold(0.0, f64::max);
        // A server takes its cache in one piece, and counts its own workspaces.
        if self.is_served() {
            return self.peak(scale) <= room;
        }
        // A smaller batch comes with accumulation, under which the gradients stay throughout.
        let stays = |block: &Block| self.trains && scale.batch < 1.0 && block.part == Part::Gradients;
        let peak =
            |gaps: f64| self.weighed(scale, |it| if it.grows() { 1.0 + gaps } else { (!stays(it)).into() });
        let kept = self.trace.peak_among(|_| true, |block| if stays(block) { block.bytes } else { 0.0 });
        kept + peak(GAPS).max(peak(0.0) + largest) <= (1.0 - WORKSPACES) * room
    }

    /// The largest whole number up to `most` whose `scale` fits, or 0.
    pub fn largest(&self, most: f64, room: f64, scale: impl Fn(f64) -> Scale) -> f64 {
        let (mut fitting, mut failing) = (0.0, most.floor().min(1e9) + 1.0);
        while failing - fitting > 1.0 {
            let middle = f64::midpoint(fitting, failing).floor();
            *(if self.fits(scale(middle), room) { &mut fitting } else { &mut failing }) = middle;
        }
        fitting
    }
}
