//! Keeps all of a small text, and of a large one its start, its end, samples and what is near triggers.
//!
//! The text is looked at only when a block of fixed size is full, so nothing depends on the chunks.

use super::Large;
#[cfg(feature = "cli")]
use super::hits::Hits;
use super::hits::{BLOCK, HISTORY, HitFinder};
use crate::scan::limits::{Budget, FULL_BYTES};
use crate::scan::{FailureTest, Scanned, Sink};

const SAMPLED: &str = "All of it was searched for failures; besides the lines around them, only its start, its end and \
                       samples were read.";

/// Says once what holds for many of a job's files.
pub fn merge_notes(notes: impl Iterator<Item = String>) -> Vec<String> {
    let (mut sampled, others): (Vec<_>, Vec<_>) = notes.partition(|note| note.ends_with(SAMPLED));
    if let [first, more @ ..] = &mut sampled[..]
        && !more.is_empty()
    {
        *first += &format!(" The same holds for {} more of the job's files.", more.len());
    }
    sampled.into_iter().take(1).chain(others).collect()
}

pub struct Selector {
    budget: Budget,
    extra_triggers: Vec<String>,
    is_failure: FailureTest,
    block: Vec<u8>,
    large: Option<Box<(HitFinder, Large)>>,
}

impl Selector {
    pub fn new(extra_triggers: Vec<String>, budget: Budget, is_failure: FailureTest) -> Self {
        Self { budget, extra_triggers, is_failure, block: Vec::new(), large: None }
    }

    fn take_state(&mut self) -> Box<(HitFinder, Large)> {
        self.large.take().unwrap_or_else(|| {
            let finder = HitFinder::new(&self.block, &self.extra_triggers);
            let large = Large::new(&finder, self.budget, self.is_failure);
            Box::new((finder, large))
        })
    }
}

impl Sink for Selector {
    fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let is_first = self.large.is_none();
            let room = if is_first { FULL_BYTES } else { HISTORY + BLOCK } - self.block.len();
            if room == 0 {
                let mut state = self.take_state();
                let (finder, large) = &mut *state;
                large.take(&self.block, &finder.find_in_any(&self.block, is_first, false));
                self.block.drain(..self.block.len() - HISTORY);
                self.large = Some(state);
            }
            let (now, later) = bytes.split_at(bytes.len().min(room));
            self.block.reserve(now.len());
            // Longer copies use an instruction that is several times slower on AMD processors at some alignments.
            now.chunks(2 << 10).for_each(|part| self.block.extend_from_slice(part));
            bytes = later;
        }
    }

    fn finish(mut self, name: &str) -> Scanned {
        let (bytes, is_first) = (&self.block, self.large.is_none());
        let breaks =
            memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        let has_few_lines =
            || bytes.len() <= self.budget.full_lines || breaks.count() <= self.budget.full_lines;
        if is_first
            && bytes.len() <= self.budget.full_bytes
            && has_few_lines()
            && !crate::scan::triggers::is_storm(bytes)
        {
            return Scanned::whole(name, self.block);
        }
        // Only a file that shrank while its blocks were read can end inside the history.
        if !is_first && self.block.len() < HISTORY {
            self.block.resize(HISTORY, b' ');
        }
        let (mut finder, large) = *self.take_state();
        let size = crate::size::show(large.start() + self.block.len() as u64);
        let (pieces, lost) = large.finish(&self.block, &finder.find_in_any(&self.block, is_first, true));
        let mut notes = vec![format!("{name} has {size} of text. {SAMPLED}")];
        if lost > 0 {
            notes.push(format!("{name} has too many different failures: {lost} of them were left out."));
        }
        Scanned { name: name.to_owned(), pieces, notes, ..Scanned::default() }
    }
}

/// A way in for a caller that can read a large text at any offset, and search its blocks on other threads.
///
/// The result is that of feeding the same bytes, provided that the last block is not taken this way.
#[cfg(feature = "cli")]
pub struct Blocks<'a> {
    finder: &'a HitFinder,
    large: &'a mut Large,
    held: &'a mut Vec<u8>,
}

#[cfg(feature = "cli")]
impl<'a> Blocks<'a> {
    /// The length of each block, and the distance between their starts.
    pub const LENGTH: usize = HISTORY + BLOCK;
    pub const STRIDE: usize = BLOCK;

    pub(in crate::scan) fn of(selector: &'a mut Selector) -> Option<Self> {
        let (finder, large) = &mut **selector.large.as_mut()?;
        Some(Self { finder, large, held: &mut selector.block })
    }

    pub fn finder(&self) -> HitFinder {
        self.finder.clone()
    }

    /// How far before the next byte to be fed the next block starts.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Takes the next block. Feeding may then go on from where the block after it starts.
    pub fn take(&mut self, block: &[u8], hits: &Hits) {
        self.large.take(block, hits);
        self.held.clear();
    }
}
