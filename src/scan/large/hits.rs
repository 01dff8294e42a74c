//! The pass over every byte of a large input: it finds the triggers and counts the lines of one block.
//!
//! The result depends on the block alone, so a caller with threads can search several at once.

use super::excerpt::PAGE;
use super::repeats;
use crate::scan::search::Searcher;
use crate::scan::triggers::TRIGGERS;

/// The new bytes in each block but the first and the last.
pub const BLOCK: usize = 1 << 20;
/// Every block but the first starts with this much of the previous one.
pub const HISTORY: usize = 192 << 10;
/// The search stops this far from a block's end, so that it sees whole lines.
pub const SEARCH_MARGIN: usize = 2 * repeats::LINE.after;
/// A trigger of context that is found more often than this in a block is not sought in the rest of it.
pub const FREQUENT: u32 = 12;

pub struct Hits {
    pub(super) found: Vec<Hit>,
    /// For each page that was searched.
    pub(super) newlines: Vec<u32>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub at: u32,
    /// Its index among the triggers of context, or among those of failures.
    pub trigger: u32,
    pub is_context: bool,
}

#[derive(Clone)]
pub struct HitFinder(Searcher);

impl HitFinder {
    pub(super) fn new(first_block: &[u8], extra_triggers: &[String]) -> Self {
        let triggers = TRIGGERS.failures.iter().chain(&TRIGGERS.context).chain(extra_triggers);
        let sample = &first_block[first_block.len().saturating_sub(128 << 10)..];
        Self(Searcher::new(triggers.map(String::as_str), sample))
    }

    pub(super) fn context_triggers(&self) -> usize {
        self.0.len() - TRIGGERS.failures.len()
    }

    /// Searches a block that is neither the first nor the last.
    #[cfg(feature = "cli")]
    pub fn find(&mut self, block: &[u8]) -> Hits {
        self.find_in_any(block, false, false)
    }

    pub(super) fn find_in_any(&mut self, block: &[u8], is_first: bool, is_last: bool) -> Hits {
        let from = if is_first { 0 } else { HISTORY - SEARCH_MARGIN };
        let to = if is_last { block.len() } else { block.len() - SEARCH_MARGIN };
        let failures = TRIGGERS.failures.len();
        let (mut found, mut newlines) = (Vec::new(), Vec::new());
        let mut counts = vec![0; self.context_triggers()];
        for start in (from..to).step_by(PAGE) {
            let (end, known) = (to.min(start + PAGE), found.len());
            self.0.search(block, start, end, &mut |at, trigger| {
                // A trigger may begin with the break before its line.
                let at = at as u32 + u32::from(matches!(block[at], b'\n' | b'\r'));
                let context = trigger.checked_sub(failures);
                found.push(Hit {
                    at,
                    trigger: context.unwrap_or(trigger) as u32,
                    is_context: context.is_some(),
                });
            });
            newlines.push(count_newlines(&block[start..end]));
            found[known..].sort_unstable();
            for context in found[known..].iter().filter(|hit| hit.is_context).map(|hit| hit.trigger as usize)
            {
                counts[context] += 1;
                if counts[context] == FREQUENT + 1 {
                    self.0.mute(failures + context);
                }
            }
        }
        self.0.unmute_all();
        Hits { found, newlines }
    }
}

/// Sums that fit a byte stay in vector registers, where `memchr` moves each vector's result out to count it.
fn count_newlines(page: &[u8]) -> u32 {
    // The page's build is made for size, and vectorises no loops.
    if cfg!(target_family = "wasm") {
        return memchr::memchr_iter(b'\n', page).count() as u32;
    }
    let count = |part: &[u8]| u32::from(part.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>());
    let (parts, rest) = page.as_chunks::<224>();
    parts.iter().map(|part| count(part)).sum::<u32>() + count(rest)
}
