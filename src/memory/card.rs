//! Who holds the device, worked out from one allocator message.

use crate::parse::failure::Failure;
use crate::report::Backend;
use crate::size::{GIB, MIB};

/// Each printed GiB figure is off by up to 5 MiB, and a difference has up to three of them.
const ROUNDING: u64 = 16 * MIB;

#[derive(Debug, Default, PartialEq)]
pub struct Card {
    /// The capacity or, on Apple GPUs, the limit.
    pub total: Option<u64>,
    pub free: Option<u64>,
    /// Live tensors, without private pools.
    pub live: Option<u64>,
    /// Reserved but idle.
    pub cached: Option<u64>,
    /// In use, but not by this process's allocator. Unknown when the figures exceed the capacity.
    pub outside: Option<u64>,
    /// This process's id, when the message lists it among the others.
    pub own_pid: Option<u32>,
    /// What this process holds outside the allocator.
    pub own_outside: Option<u64>,
    /// The other processes, largest first.
    pub others: Vec<(u32, u64)>,
    pub overcommitted: bool,
}

impl Card {
    pub fn of(failure: &Failure) -> Self {
        let unified = failure.backend == Backend::Mps;
        let held = failure.reserved.or(failure.allocated);
        let total = failure.capacity.or(failure.allowed.filter(|_| unified));
        // Some XPU builds print the capacity again as the free figure.
        let free = failure.free.filter(|&free| Some(free) != total || held.is_none_or(|held| held < GIB));
        let overcommitted =
            total.zip(held).is_some_and(|(total, held)| held > total.saturating_add(ROUNDING));
        let outside = match (total, free, held) {
            (Some(total), Some(free), Some(held)) if !overcommitted => {
                Some(total.saturating_sub(free).saturating_sub(held))
            }
            _ => None,
        };

        let mut others = failure.processes.clone();
        others.sort_by_key(|&(_, used)| std::cmp::Reverse(used));
        let listed_self = match failure.this_process {
            None => position_of_self(&others, held, outside).map(|position| others.remove(position)),
            Some(_) => None,
        };
        let own = failure.this_process.or(listed_self.map(|(_, used)| used));
        // A driver that cannot tell prints 0, or less than the allocator holds.
        let own_outside =
            own.zip(held).filter(|(own, held)| own.saturating_add(ROUNDING) >= *held && *own > 0);

        Self {
            total,
            free,
            live: failure
                .allocated
                .map(|allocated| allocated.saturating_sub(failure.private_pools.unwrap_or(0))),
            cached: failure
                .reserved
                .zip(failure.allocated)
                .map(|(reserved, live)| reserved.saturating_sub(live)),
            outside,
            own_pid: listed_self.map(|(pid, _)| pid),
            own_outside: own_outside.map(|(own, held)| own.saturating_sub(held)),
            others,
            overcommitted,
        }
    }

    pub fn held_by_others(&self) -> u64 {
        sum(&self.others)
    }

    /// By how much the request exceeded the room that was left.
    pub fn short_by(&self, failure: &Failure) -> Option<u64> {
        let held = failure.this_process.filter(|_| failure.backend == Backend::Mps).or(failure.reserved);
        let under_cap = failure.allowed.zip(held).map(|(allowed, held)| allowed.saturating_sub(held));
        let room = [self.free, under_cap].into_iter().flatten().min()?;
        failure.tried?.checked_sub(room).filter(|&short| short > 0)
    }
}

/// In a container the driver lists this process as a stranger: the smallest one that could be it.
fn position_of_self(largest_first: &[(u32, u64)], held: Option<u64>, outside: Option<u64>) -> Option<usize> {
    let held = held?;
    let all_fit_beside_us = held > GIB && outside.is_some_and(|outside| sum(largest_first) <= outside);
    largest_first
        .iter()
        .rposition(|&(_, used)| used.saturating_add(ROUNDING) >= held)
        .filter(|_| !all_fit_beside_us)
}

pub fn sum(processes: &[(u32, u64)]) -> u64 {
    processes.iter().fold(0, |sum, &(_, used)| sum.saturating_add(used))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(capacity: u64, free: u64, allocated: u64, reserved: u64) -> Failure {
        Failure {
            tried: Some(2 * GIB),
            capacity: Some(capacity * GIB),
            free: Some(free * GIB),
            allocated: Some(allocated * GIB),
            reserved: Some(reserved * GIB),
            ..Failure::default()
        }
    }

    #[test]
    fn a_containers_own_process_is_no_stranger() {
        let processes = vec![(70, 12 * GIB), (900, 9 * GIB), (33, 2 * GIB)];
        let card = Card::of(&Failure { processes, ..failure(24, 1, 7, 8) });
        assert_eq!((card.own_pid, card.own_outside), (Some(900), Some(GIB)));
        assert_eq!(card.others, [(70, 12 * GIB), (33, 2 * GIB)]);
    }

    #[test]
    fn a_list_that_leaves_this_process_out_is_all_strangers() {
        let card = Card::of(&Failure { processes: vec![(70, 14 * GIB)], ..failure(24, 1, 7, 8) });
        assert_eq!((card.own_pid, card.held_by_others()), (None, 14 * GIB));
    }

    #[test]
    fn spilling_past_the_capacity_implies_no_other_holder() {
        let card = Card::of(&failure(8, 0, 13, 14));
        assert_eq!((card.overcommitted, card.outside), (true, None));
    }

    #[test]
    fn private_pools_are_counted_once_and_a_useless_process_figure_is_dropped() {
        let card =
            Card::of(&Failure { private_pools: Some(GIB), this_process: Some(0), ..failure(24, 1, 20, 22) });
        assert_eq!((card.live, card.cached, card.own_outside), (Some(19 * GIB), Some(2 * GIB), None));
    }

    #[test]
    fn the_shortfall_is_against_the_tighter_of_card_and_cap() {
        let capped = Failure { allowed: Some(12 * GIB), ..failure(24, 11, 11, 12) };
        assert_eq!(Card::of(&capped).short_by(&capped), Some(2 * GIB));
        let full = failure(24, 1, 21, 22);
        assert_eq!(Card::of(&full).short_by(&full), Some(GIB));
    }
}
