//! Groups the live allocations by the line that made them, and by what they are.

use std::collections::{BTreeMap, BTreeSet};

use super::replay::Allocation;
use super::stacks::{Call, Site};
use super::steps::{Work, step_of};
use super::total;
use crate::report::{Holder, HolderKind, Phase};

/// Tensors of this many earlier steps are more than a variable that has yet to be assigned again.
const FEWEST_STEPS: usize = 3;
/// Outputs come from a line or two. What is kept from this many places inside a model is its graph.
const GRAPH_STACKS: usize = 4;

/// A call of the model whose tensors are alive several times over.
#[derive(Debug, Clone)]
pub struct Repeats {
    pub place: String,
    pub passes: u64,
    pub bytes: u64,
}

/// Live allocations of earlier steps: how many steps old they are, and their bytes.
#[derive(Default)]
struct Span {
    ages: BTreeSet<usize>,
    bytes: u64,
}

impl Span {
    fn add(&mut self, age: usize, allocation: &Allocation) {
        self.ages.insert(age);
        self.bytes = self.bytes.saturating_add(allocation.requested);
    }
}

pub struct Grouping<'a> {
    pub work: &'a Work<'a>,
    /// Those up to the moment.
    pub starts: &'a [usize],
    pub floors: &'a [u64],
    pub texts: &'a [String],
}

impl Grouping<'_> {
    /// `bytes` chooses between an allocation's request and its block.
    pub fn holders(
        &self,
        live: &[Allocation],
        bytes: fn(&Allocation) -> u64,
    ) -> (Vec<Holder>, Option<Repeats>) {
        let kept = self.kept_stacks(live);
        let in_model = kept.iter().filter(|&&stack| self.work.of(stack, true).pass == Some(Phase::Forward));
        let kept_kind =
            if in_model.count() >= GRAPH_STACKS { HolderKind::Graph } else { HolderKind::Tensors };
        let repeated = self.repeated_call(live);

        let mut groups: BTreeMap<(Option<Site>, HolderKind), (u64, u64)> = BTreeMap::new();
        for allocation in live {
            let meaning = self.work.of(allocation.stack, allocation.born.is_some());
            let age = self.age(allocation);
            let kind = match meaning.pass {
                _ if age > 0 && kept.contains(&allocation.stack) => kept_kind,
                Some(Phase::Load) => HolderKind::Weights,
                Some(Phase::OptimizerStep) => HolderKind::OptimizerState,
                Some(Phase::Backward) if meaning.in_model => HolderKind::Activations,
                Some(Phase::Backward) => HolderKind::Gradients,
                _ if repeated
                    .is_some_and(|(call, ..)| meaning.call.is_some_and(|it| it.site == call.site)) =>
                {
                    HolderKind::Unknown
                }
                Some(Phase::Forward) if age <= 1 => HolderKind::Activations,
                // In the trace's first step, such a line may as well be setting the job up.
                None if meaning.has_python && age <= 1 && age < self.starts.len() => HolderKind::Activations,
                _ => HolderKind::Unknown,
            };
            let (sum, count) = groups.entry((meaning.site, kind)).or_default();
            (*sum, *count) = (sum.saturating_add(bytes(allocation)), *count + 1);
        }
        let holder = |((site, kind), (bytes, count)): ((Option<Site>, _), _)| Holder {
            name: None,
            kind,
            bytes,
            count: Some(count),
            file: site.map(|(file, _)| self.texts[file as usize].clone()),
            line: site.map(|(_, line)| line),
        };
        let repeats =
            self.kept_call(live, &kept).filter(|_| kept_kind == HolderKind::Graph).or(repeated).map(
                |(Call { site: (file, line), .. }, passes, bytes)| Repeats {
                    place: format!("{}:{line}", self.texts[file as usize]),
                    passes,
                    bytes,
                },
            );
        (groups.into_iter().map(holder).collect(), repeats)
    }

    /// How many steps have begun since it was made; at least, if it is older than the trace.
    fn age(&self, allocation: &Allocation) -> usize {
        self.starts.len() - allocation.born.map_or(0, |event| step_of(self.starts, event))
    }

    /// The stacks whose allocations outlive step after step, and lift the floor as they do.
    ///
    /// A pipeline's stage also has several steps in flight, but frees the oldest as it begins the next.
    fn kept_stacks(&self, live: &[Allocation]) -> BTreeSet<u32> {
        let mut stacks: BTreeMap<u32, Span> = BTreeMap::new();
        for allocation in
            live.iter().filter(|allocation| allocation.born.is_some() && self.age(allocation) > 0)
        {
            stacks.entry(allocation.stack).or_default().add(self.age(allocation), allocation);
        }
        let now = self.starts.len();
        let is_kept = |(stack, Span { ages, bytes }): &(u32, Span)| {
            let rise =
                ages.last().map_or(0, |oldest| self.floors[now].saturating_sub(self.floors[now - oldest]));
            // An optimizer makes a parameter's state in whichever step first gives it a gradient.
            let is_state = self.work.of(*stack, true).pass == Some(Phase::OptimizerStep);
            ages.len() >= FEWEST_STEPS && rise >= bytes / 2 && !is_state
        };
        stacks.into_iter().filter(is_kept).map(|(stack, _)| stack).collect()
    }

    /// The call that made most of what is kept, with the steps that it was kept from and its bytes.
    fn kept_call(&self, live: &[Allocation], kept: &BTreeSet<u32>) -> Option<(Call, u64, u64)> {
        let mut calls: BTreeMap<Call, Span> = BTreeMap::new();
        for allocation in live.iter().filter(|it| self.age(it) > 0 && kept.contains(&it.stack)) {
            if let Some(call) = self.work.of(allocation.stack, true).call {
                calls.entry(call).or_default().add(self.age(allocation), allocation);
            }
        }
        let (call, span) = calls.into_iter().max_by_key(|(_, span)| span.bytes)?;
        Some((call, span.ages.len() as u64, span.bytes))
    }

    /// The same where no trace shows the steps, from how often each tensor is alive.
    fn repeated_call(&self, live: &[Allocation]) -> Option<(Call, u64, u64)> {
        let mut counts: BTreeMap<(Call, u32, u64), u64> = BTreeMap::new();
        for allocation in live.iter().filter(|allocation| allocation.born.is_none()) {
            let meaning = self.work.of(allocation.stack, false);
            if let Some(call) = meaning.call.filter(|_| meaning.pass == Some(Phase::Forward)) {
                *counts.entry((call, allocation.stack, allocation.requested)).or_default() += 1;
            }
        }
        let counts = Vec::from_iter(counts);
        let repeated = counts.chunk_by(|a, b| a.0.0 == b.0.0).filter_map(|kinds| {
            let bytes = total(kinds.iter().map(|&((.., size), count)| size.saturating_mul(count)));
            Some((kinds[0].0.0, passes(kinds.iter().map(|&(_, count)| count).collect())?, bytes))
        });
        repeated.max_by_key(|&(.., bytes)| bytes)
    }
}

/// How many passes made these counts, one for each stack and size, if several did.
///
/// One pass makes a few tensors once and its layers' tensors many times, and more passes multiply both. A stack of
/// equal layers alone gives one count, which proves nothing. The rarest twentieth is left out: workspaces are made once.
fn passes(mut counts: Vec<u64>) -> Option<u64> {
    counts.sort_unstable();
    let passes = *counts.get(counts.len() / 20).filter(|&&count| count >= FEWEST_STEPS as u64)?;
    let once = counts.iter().filter(|&&count| count == passes).count();
    let multiples = counts.iter().filter(|count| count.is_multiple_of(passes)).count();
    let has_layers = counts[counts.len() / 2] >= 2 * passes;
    (once >= 3 && has_layers && multiples * 100 >= counts.len() * 85).then_some(passes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_alone_are_not_taken_for_passes() {
        let counts = |groups: &[(u64, usize)]| {
            passes(groups.iter().flat_map(|&(count, kinds)| vec![count; kinds]).collect())
        };
        assert_eq!(counts(&[(1, 4), (24, 30)]), None, "one whole pass");
        assert_eq!(counts(&[(1, 1), (12, 20), (13, 15)]), None, "a pass that failed in its thirteenth layer");
        assert_eq!(counts(&[(3, 9), (4, 9), (6, 9)]), None, "stages of different depths");
        assert_eq!(counts(&[(1, 1), (7, 4), (7 * 24, 30)]), Some(7));
    }
}
