//! One device's allocator at any event of its trace.
//!
//! The trace is a ring buffer that may have lost its start, so it is undone from the dump backwards.

use std::collections::BTreeMap;

use super::total;
use crate::scan::pickle::dump::{Action, Block, Event, Segment};
use crate::size::MIB;

/// The allocator's constants: every block is a multiple of the first, and requests up to the second have their own
/// pool, with segments of the third.
const BLOCK_UNIT: u64 = 512;
const SMALL_REQUEST: u64 = MIB;
const SMALL_SEGMENT: u64 = 2 * MIB;

#[derive(Debug, Clone, Copy)]
pub struct Allocation {
    pub requested: u64,
    /// The block that it takes.
    pub size: u64,
    pub stack: u32,
    /// The event that made it, unless it is older than the trace.
    pub born: Option<usize>,
}

#[derive(Clone, Copy)]
struct Stretch {
    end: u64,
    stream: u16,
    is_small: bool,
    is_private: bool,
    is_expandable: bool,
}

/// The free blocks between live ones. A wholly free segment is only cache, and a private pool serves no one else.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gaps {
    pub total: u64,
    pub count: u64,
    /// Among those that the request could have used.
    pub largest: u64,
}

#[derive(Clone)]
pub struct State {
    /// Both by address.
    live: BTreeMap<u64, Allocation>,
    reserved: BTreeMap<u64, Stretch>,
}

impl State {
    pub fn dumped(segments: &[&Segment], blocks: &[Block]) -> Self {
        let mut state = Self { live: BTreeMap::new(), reserved: BTreeMap::new() };
        for &&Segment {
            address, size, stream, is_small, is_private, is_expandable, blocks: ref own, ..
        } in segments
        {
            let end = address.saturating_add(size);
            state.reserved.insert(address, Stretch { end, stream, is_small, is_private, is_expandable });
            let mut address = address;
            for &Block { size, requested, stack, is_live } in &blocks[own.clone()] {
                state
                    .live
                    .extend(is_live.then_some((address, Allocation { requested, size, stack, born: None })));
                address = address.saturating_add(size);
            }
        }
        state
    }

    /// The state once the first `count` events of the trace had happened.
    pub fn after(&self, trace: &[Event], count: usize) -> Self {
        let mut state = self.clone();
        trace[count..].iter().rev().for_each(|event| state.undo(event));
        // The latest allocation at an address is the one that is live.
        for (at, event) in
            trace[..count].iter().enumerate().rev().filter(|(_, it)| it.action == Action::Alloc)
        {
            if let Some(allocation) = state.live.get_mut(&event.address).filter(|it| it.born.is_none()) {
                allocation.born = Some(at);
                allocation.stack = if event.stack == 0 { allocation.stack } else { event.stack };
            }
        }
        state
    }

    fn undo(&mut self, &Event { address, size, stream, action, .. }: &Event) {
        let end = address.saturating_add(size);
        match action {
            Action::Alloc => drop(self.live.remove(&address)),
            // This event's stack may be the one that freed it.
            Action::Free => {
                let block = size.next_multiple_of(BLOCK_UNIT);
                self.live.insert(address, Allocation { requested: size, size: block, stack: 0, born: None });
            }
            Action::Reserve { .. } => self.unreserve(address, end),
            Action::Release { expands } => {
                let is_small = size == SMALL_SEGMENT;
                self.reserved.insert(
                    address,
                    Stretch { end, stream, is_small, is_private: false, is_expandable: expands },
                );
            }
            Action::Oom | Action::Other => {}
        }
    }

    /// An expandable segment grows at either end of a stretch, or joins two.
    fn unreserve(&mut self, start: u64, end: u64) {
        while let Some((&from, &stretch)) =
            self.reserved.range(..end).next_back().filter(|(_, it)| it.end > start)
        {
            self.reserved.remove(&from);
            self.reserved.extend((from < start).then_some((from, Stretch { end: start, ..stretch })));
            self.reserved.extend((end < stretch.end).then_some((end, stretch)));
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.live.values()
    }

    pub fn requested(&self) -> u64 {
        total(self.live().map(|allocation| allocation.requested))
    }

    pub fn reserved(&self) -> u64 {
        total(self.reserved.iter().map(|(start, stretch)| stretch.end - start))
    }

    /// Without the `request`, it is taken to be a large one on any stream.
    pub fn gaps(&self, request: Option<&Event>) -> Gaps {
        let mut gaps = Gaps::default();
        for (start, stretch) in self.joined().into_iter().filter(|(_, stretch)| !stretch.is_private) {
            let is_usable = request.map_or(!stretch.is_small, |request| {
                request.stream == stretch.stream && (request.size <= SMALL_REQUEST) == stretch.is_small
            });
            let blocks =
                self.live.range(start..stretch.end).map(|(&at, block)| (at, at.saturating_add(block.size)));
            let mut free_from = start;
            for (taken, taken_to) in blocks.chain([(stretch.end, stretch.end)]) {
                let gap = taken.saturating_sub(free_from);
                if gap > 0 && gap < stretch.end - start {
                    (gaps.total, gaps.count) = (gaps.total.saturating_add(gap), gaps.count + 1);
                    gaps.largest = gaps.largest.max(if is_usable { gap } else { 0 });
                }
                free_from = taken_to;
            }
        }
        gaps
    }

    /// The stretches, with the touching parts of an expandable segment as one, and none overlapping the next.
    fn joined(&self) -> Vec<(u64, Stretch)> {
        let mut joined: Vec<(u64, Stretch)> = Vec::new();
        for (&start, &stretch) in &self.reserved {
            match joined.last_mut() {
                Some((_, last))
                    if start < last.end
                        || start == last.end && last.is_expandable && stretch.is_expandable =>
                {
                    last.end = last.end.max(stretch.end);
                }
                _ => joined.push((start, stretch)),
            }
        }
        joined
    }
}

/// The bytes that are live after each event, given those at the dump.
pub fn levels(trace: &[Event], at_dump: u64) -> impl Iterator<Item = u64> {
    let change = |event: &Event| match event.action {
        Action::Alloc => i128::from(event.size),
        Action::Free => -i128::from(event.size),
        _ => 0,
    };
    let at_start = i128::from(at_dump) - trace.iter().map(change).sum::<i128>();
    trace.iter().scan(at_start, move |level, event| {
        *level += change(event);
        Some((*level).clamp(0, u64::MAX.into()) as u64)
    })
}
