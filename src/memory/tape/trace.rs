//! What a tape leaves: every block of memory, in the order in which it was taken and given back.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Part {
    Weights,
    Gradients,
    Optimizer,
    #[default]
    Activations,
    Logits,
    /// Keys and values that generation keeps.
    Cache,
    /// Buffers of the optimizer's step, and of the exchange between GPUs.
    Temporary,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Forward,
    Backward,
    Update,
}

/// How a tensor grows with the input.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Growth {
    /// The batch that it is proportional to; 0 if it does not depend on one.
    pub batch: f64,
    /// It has a value for each pair of a sample's positions, as attention scores do.
    pub is_pairwise: bool,
}

impl Growth {
    pub fn with_batch(batch: f64) -> Self {
        Self { batch, is_pairwise: false }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Block {
    pub bytes: f64,
    /// The bytes of one value.
    pub width: f64,
    pub part: Part,
    pub growth: Growth,
    pub stage: Stage,
    /// The statement that took it is the one that the tape's user is looking for.
    pub is_marked: bool,
}

impl Block {
    pub fn grows(&self) -> bool {
        self.growth.batch > 0.0
    }

    /// Its size with so many times the batch, and so many times a sample's pixels or tokens.
    pub fn scaled(&self, batch: f64, sample: f64) -> f64 {
        match (self.grows(), self.growth.is_pairwise) {
            (false, _) => self.bytes,
            (true, false) => self.bytes * batch * sample,
            (true, true) => self.bytes * batch * sample * sample,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Event {
    Take(usize),
    Free(usize),
}

#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub blocks: Vec<Block>,
    pub(super) events: Vec<Event>,
}

impl Trace {
    /// Blocks that are all live at once.
    pub fn of(blocks: Vec<Block>) -> Self {
        Self { events: (0..blocks.len()).map(Event::Take).collect(), blocks }
    }

    /// Each block as it is taken, with all that is live just before, if blocks have the given `size`.
    pub fn requests(&self, size: impl Fn(&Block) -> f64) -> impl Iterator<Item = (&Block, f64)> {
        let mut live = 0.0;
        self.events.iter().filter_map(move |event| match *event {
            Event::Take(index) => {
                let before = live;
                live += size(&self.blocks[index]);
                Some((&self.blocks[index], before))
            }
            Event::Free(index) => {
                live -= size(&self.blocks[index]);
                None
            }
        })
    }

    /// The most that is live when a block that `counts` has been taken.
    pub fn peak_among(&self, counts: impl Fn(&Block) -> bool, size: impl Fn(&Block) -> f64) -> f64 {
        let counted = self.requests(&size).filter(|(block, _)| counts(block));
        counted.map(|(block, before)| before + size(block)).fold(0.0, f64::max)
    }

    #[cfg(test)]
    pub fn peak(&self) -> f64 {
        self.peak_among(|_| true, |block| block.bytes)
    }
}
