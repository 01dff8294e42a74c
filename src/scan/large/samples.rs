//! Samples that stay evenly spread over an input whose length is not known in advance.

use super::excerpt::Excerpt;

const FIRST_SPACING: u64 = 32 << 10;

/// At most one excerpt from each stretch of the input. The stretches double as the series fills.
#[derive(Default)]
pub struct Samples {
    doublings: u32,
    /// Each with the offset at which it was taken.
    taken: Vec<(u64, Excerpt)>,
    /// The latest that was seen, sampled or not.
    pub latest: Option<Excerpt>,
    pub weight: usize,
}

impl Samples {
    fn spacing(&self) -> u64 {
        FIRST_SPACING << self.doublings
    }

    /// The least offset at which the next sample is wanted.
    pub fn due(&self) -> u64 {
        self.taken.last().map_or(0, |(offset, _)| (offset / self.spacing() + 1) * self.spacing())
    }

    pub fn add(&mut self, offset: u64, excerpt: Excerpt, limit: usize) {
        // Even an empty sample costs something, or a series of them would grow without bound.
        self.weight += excerpt.weight + size_of::<Excerpt>();
        self.taken.push((offset, excerpt));
        while self.weight > limit && self.thin() {}
    }

    /// Drops about every other sample. False if only one is left.
    pub fn thin(&mut self) -> bool {
        if self.taken.len() < 2 {
            return false;
        }
        self.doublings += 1;
        let spacing = self.spacing();
        self.taken.dedup_by_key(|(offset, _)| *offset / spacing);
        self.weight = self.taken.iter().map(|(_, excerpt)| excerpt.weight + size_of::<Excerpt>()).sum();
        true
    }

    pub fn excerpts(&self) -> impl Iterator<Item = &Excerpt> {
        self.taken.iter().map(|(_, excerpt)| excerpt)
    }
}
