//! Who holds the device, worked out from one allocator message.

use crate::fact::Facts;
use crate::parse::failure::Failure;
use crate::report::Backend;
use crate::size::{GIB, MIB, show};

/// Each printed GiB figure is off by up to 5 MiB, and a difference has up to three of them.
const ROUNDING: u64 = 16 * MIB;

#[derive(Debug, Default, PartialEq)]
pub struct Card {
    /// The GPU shares the machine's RAM.
    pub unified: bool,
    pub tried: Option<u64>,
    pub allowed: Option<u64>,
    pub allocated: Option<u64>,
    pub reserved: Option<u64>,
    pub private_pools: Option<u64>,
    /// All that this process holds, where the message says.
    pub this_process: Option<u64>,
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

/// A note for a supplied capacity that is not the message's.
pub fn contradiction(failure: &Failure, card: &Card) -> Option<String> {
    let (printed, supplied) = failure.capacity.zip(card.total)?;
    (printed.abs_diff(supplied) > printed / 10).then(|| {
        let (printed, supplied) = (show(printed), show(supplied));
        format!("The message gives the capacity as {printed}; this report goes by the supplied {supplied}.")
    })
}

impl Card {
    /// A figure in `supplied` replaces the message's, in all that is worked out from it.
    pub fn of(failure: &Failure, supplied: &Facts) -> Self {
        let figure = |name, printed: Option<u64>| supplied.number(name).map(|bytes| bytes as u64).or(printed);
        let unified = failure.backend == Backend::Mps;
        let (allocated, allowed) =
            (figure("allocated", failure.allocated), figure("allowed", failure.allowed));
        let with_cache =
            supplied.number("cached").zip(allocated).map(|(cached, live)| live.saturating_add(cached as u64));
        let reserved = figure("reserved", with_cache.or(failure.reserved));
        let private_pools = figure("private_pools", failure.private_pools);
        let held = reserved.or(allocated);
        let total = figure("capacity", failure.capacity.or(allowed.filter(|_| unified)));
        // Some XPU builds print the capacity again as the free figure.
        let free = figure(
            "free",
            failure.free.filter(|&free| Some(free) != total || held.is_none_or(|held| held < GIB)),
        );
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
            unified,
            tried: figure("tried", failure.tried),
            allowed,
            allocated,
            reserved,
            private_pools,
            this_process: failure.this_process,
            total,
            free,
            live: allocated.map(|allocated| allocated.saturating_sub(private_pools.unwrap_or(0))),
            cached: reserved.zip(allocated).map(|(reserved, live)| reserved.saturating_sub(live)),
            outside: figure("outside", outside),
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
    pub fn short_by(&self) -> Option<u64> {
        let held = self.this_process.filter(|_| self.unified).or(self.reserved);
        let under_cap = self.allowed.zip(held).map(|(allowed, held)| allowed.saturating_sub(held));
        let room = [self.free, under_cap].into_iter().flatten().min()?;
        self.tried?.checked_sub(room).filter(|&short| short > 0)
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

    fn card_of(failure: &Failure) -> Card {
        Card::of(failure, &Facts::default())
    }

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
        let card = card_of(&Failure { processes, ..failure(24, 1, 7, 8) });
        assert_eq!((card.own_pid, card.own_outside), (Some(900), Some(GIB)));
        assert_eq!(card.others, [(70, 12 * GIB), (33, 2 * GIB)]);
    }

    #[test]
    fn a_list_that_leaves_this_process_out_is_all_strangers() {
        let card = card_of(&Failure { processes: vec![(70, 14 * GIB)], ..failure(24, 1, 7, 8) });
        assert_eq!((card.own_pid, card.held_by_others()), (None, 14 * GIB));
    }

    #[test]
    fn spilling_past_the_capacity_implies_no_other_holder() {
        let card = card_of(&failure(8, 0, 13, 14));
        assert_eq!((card.overcommitted, card.outside), (true, None));
    }

    #[test]
    fn private_pools_are_counted_once_and_a_useless_process_figure_is_dropped() {
        let card =
            card_of(&Failure { private_pools: Some(GIB), this_process: Some(0), ..failure(24, 1, 20, 22) });
        assert_eq!((card.live, card.cached, card.own_outside), (Some(19 * GIB), Some(2 * GIB), None));
    }

    #[test]
    fn the_shortfall_is_against_the_tighter_of_card_and_cap() {
        let capped = Failure { allowed: Some(12 * GIB), ..failure(24, 11, 11, 12) };
        assert_eq!(card_of(&capped).short_by(), Some(2 * GIB));
        let full = failure(24, 1, 21, 22);
        assert_eq!(card_of(&full).short_by(), Some(GIB));
    }
}
