//! Merges the bursts that are the same failure, and sums each group up as an incident.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::burst::Burst;
use super::log::Log;
use super::occurrence::Sighting;
use super::{Incident, Scene, fingerprint, surroundings};
use crate::parse::failure::Failure;
use crate::parse::signature::Role;
use crate::report::Outcome;

const MAX_OCCURRENCES: usize = 32;

/// Bursts in input order. Never empty.
pub struct Group<'a> {
    bursts: Vec<Burst<'a>>,
    outcome: Outcome,
}

/// What the figures say at a glance. Repeats of one failure agree on it, however much their sizes vary.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Story {
    pub is_larger_than_device: bool,
    pub is_held_by_others: bool,
}

pub(super) fn story(failure: &Failure) -> Story {
    let outside = || {
        Some(
            failure.capacity?.saturating_sub(failure.free?).saturating_sub(failure.reserved?) as f64
                / failure.capacity? as f64,
        )
    };
    Story {
        is_larger_than_device: failure.capacity.is_some_and(|capacity| failure.tried > Some(capacity)),
        is_held_by_others: outside().is_some_and(|share| share > 0.3),
    }
}

/// The groups, with the one that ended the job first.
pub fn merge<'a>(logs: &[Log<'a>], bursts: Vec<Vec<Burst<'a>>>, is_one_job: bool) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    let (mut by_place, mut by_sizes, mut endings, mut latest) =
        (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
    // A message without figures or frames can only be placed once the fuller ones are known.
    let mut bare = Vec::new();
    let mut fingerprints = fingerprint::Memo::default();
    let mut by_kind = HashMap::new();
    // Most logs have one failure, which needs no telling apart.
    let is_alone = bursts.iter().flatten().count() == 1;
    for (number, bursts) in bursts.into_iter().enumerate() {
        let count = bursts.len();
        for (position, burst) in bursts.into_iter().enumerate() {
            let best = burst.best();
            let (failure, job) = (&best.occurrence.failure, if is_one_job { 0 } else { number });
            let (resource, age) = (failure.resource, logs[number].age(best.at));
            if !best.has_frames()
                && best.sizes().is_none()
                && best.role == Role::Error
                && burst.outcome != Outcome::Survived
            {
                bare.push((job, age, burst));
                continue;
            }
            let fingerprint = if is_alone { String::new() } else { fingerprints.of(&best.occurrence) };
            let place = (job, fingerprint, story(failure));
            let echoed =
                best.sizes().filter(|_| !best.has_frames()).and_then(|sizes| by_sizes.get(&(job, sizes)));
            // Each rank's own file ends with that rank's share of one failure.
            let ending =
                (position + 1 == count && burst.outcome != Outcome::Survived).then_some((job, resource));
            // Of a large input's many repeats, some are kept without their tracebacks.
            let is_clipped = !best.has_frames() && burst.sightings[0].occurrence.line.after_gap;
            let like = (job, failure.kind.clone(), story(failure));
            let clipped = by_kind.get(&like).filter(|_| is_clipped);
            let known =
                echoed.or_else(|| endings.get(&ending?)).or(clipped).or(by_place.get(&place)).copied();
            let is_echo = echoed.is_some() && burst.outcome == Outcome::Unknown;
            let index = known.unwrap_or(groups.len());
            by_place.entry(place).or_insert(index);
            by_kind.insert(like, index);
            by_sizes.extend(
                burst.sightings.iter().filter_map(|sighting| Some(((job, sighting.sizes()?), index))),
            );
            endings.extend(ending.map(|ending| (ending, index)));
            if burst.outcome != Outcome::Survived {
                latest.insert((job, age, resource), index);
            }
            add(&mut groups, index, burst, is_echo || ending.is_some());
        }
    }
    for (job, age, burst) in bare {
        let occurrence = &burst.best().occurrence;
        let fuller = latest.get(&(job, age, occurrence.failure.resource)).copied();
        let place = (job, fingerprints.of(occurrence), story(&occurrence.failure));
        let index = fuller.unwrap_or_else(|| *by_place.entry(place).or_insert(groups.len()));
        add(&mut groups, index, burst, true);
    }
    for group in &mut groups {
        group.bursts.sort_by_key(|burst| (burst.sightings[0].log, burst.sightings[0].at));
    }
    groups.sort_by_cached_key(|group| {
        let last = group.bursts[group.bursts.len() - 1].best();
        (
            group.outcome,
            logs[last.log].age(last.at),
            last.occurrence.failure.uncertain,
            last.log,
            Reverse(last.at),
        )
    });
    groups
}

/// A group takes its last burst's outcome, but one that merely shows nothing does not undo what is known.
fn add<'a>(groups: &mut Vec<Group<'a>>, index: usize, burst: Burst<'a>, keeps_fatal: bool) {
    match groups.get_mut(index) {
        Some(group) => {
            if !(keeps_fatal && group.outcome == Outcome::Fatal) {
                group.outcome = burst.outcome;
            }
            group.bursts.push(burst);
        }
        None => groups.push(Group { outcome: burst.outcome, bursts: vec![burst] }),
    }
}

pub fn incident<'a>(group: Group<'a>, logs: &[Log<'a>], is_one_job: bool) -> Incident<'a> {
    let all: Vec<&Sighting<'a>> = group.bursts.iter().flat_map(|burst| &burst.sightings).collect();
    let age = |sighting: &Sighting<'_>| logs[sighting.log].age(sighting.at);
    let blamed = surroundings::blamed_rank(logs, &all);
    // A retry that fails only beside the first attempt's tensors is the failure that ended the job.
    let censuses = logs.iter().flat_map(|log| &log.parsed.probed).map(|probed| &probed.census);
    let burdened: Vec<_> = censuses.filter(|census| census.tried.is_some() && census.is_burdened()).collect();
    let rating = |&index: &usize| {
        (
            all[index].worth(),
            Reverse(age(all[index])),
            blamed.is_some() && all[index].occurrence.rank == blamed,
            burdened.iter().any(|census| census.may_explain(&all[index].occurrence.failure)),
            Reverse(index),
        )
    };
    let primary_index = (0..all.len()).max_by_key(rating).unwrap_or_default();
    let primary = all[primary_index];
    let same_run = || all.iter().copied().filter(|&sighting| age(sighting) == age(primary));

    let (typical, differing_ranks) = compare_ranks(same_run());
    // Interleaving can leave the figures with one printing and the frames with another.
    let framed = same_run()
        .find(|sighting| sighting.has_frames())
        .filter(|_| !primary.has_frames())
        .unwrap_or(primary);

    let sample = sample(&all, primary_index, &differing_ranks);
    let mut occurrences: Vec<_> = sample.iter().map(|&index| all[index].occurrence.clone()).collect();
    let primary_position = sample.range(..primary_index).count();
    occurrences[primary_position].frames.clone_from(&framed.occurrence.frames);

    let first = same_run().find(|sighting| sighting.log == primary.log).unwrap_or(primary);
    let mut fallout = if group.outcome == Outcome::Survived {
        Vec::new()
    } else {
        surroundings::fallout(logs, first, is_one_job)
    };
    let kills = group.bursts.iter().flat_map(|burst| &burst.fallout).take(1);
    fallout.extend(kills.filter(|kill| !fallout.contains(kill)).cloned().collect::<Vec<_>>());
    let mut lines = HashSet::new();
    let omitted = all
        .iter()
        .filter(|sighting| lines.insert((sighting.log, sighting.at)))
        .map(|sighting| sighting.occurrence.line.omitted_repeats);
    let diagnosed = &mut occurrences[primary_position];
    let scene = surroundings::around(logs, primary, is_one_job);
    let fingerprint = typical.unwrap_or_else(|| fingerprint::in_scene(diagnosed, &scene));
    // A post has the message in its title, and the traceback without its end further down.
    if diagnosed.frames.is_empty() && matches!(primary.role, Role::Error | Role::StandIn) {
        let log = &logs[primary.log];
        diagnosed.frames = log.cut_traceback(log.run(primary.at)).unwrap_or_default();
    }
    let scene = Scene { frames: diagnosed.frames.clone(), ..scene };
    Incident {
        fingerprint,
        primary: primary_position,
        occurrences,
        count: omitted.fold(all.len() as u64, u64::saturating_add),
        outcome: group.outcome,
        ranks: all
            .iter()
            .filter_map(|sighting| sighting.occurrence.rank)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        first_rank: blamed.or_else(|| same_run().find_map(|sighting| sighting.occurrence.rank)),
        differing_ranks,
        fallout,
        scene,
    }
}

/// The fingerprint that most ranks share, and the ranks that differ from the most. Which rank is first is
/// a race, so a tie between fingerprints is settled by their order.
fn compare_ranks<'s, 'a: 's>(
    sightings: impl Iterator<Item = &'s Sighting<'a>>,
) -> (Option<String>, Vec<u32>) {
    let mut best: BTreeMap<u32, &Sighting<'_>> = BTreeMap::new();
    for sighting in sightings {
        if let Some(rank) = sighting.occurrence.rank {
            let known = best.entry(rank).or_insert(sighting);
            if sighting.worth() > known.worth() {
                *known = sighting;
            }
        }
    }
    let mut fingerprints = fingerprint::Memo::default();
    let places: Vec<_> = best
        .iter()
        .filter(|(_, best)| best.has_frames())
        .map(|(&rank, best)| (rank, fingerprints.of(&best.occurrence)))
        .collect();
    let with_figures = best.iter().filter(|(_, best)| best.occurrence.failure.reserved.is_some());
    let stories: Vec<_> = with_figures.map(|(&rank, best)| (rank, story(&best.occurrence.failure))).collect();
    let (place, story) = (commonest(&places), commonest(&stories));
    let elsewhere = places.iter().filter(|(_, own)| Some(own) != place).map(|&(rank, _)| rank);
    let otherwise = stories.iter().filter(|(_, own)| Some(own) != story).map(|&(rank, _)| rank);
    (place.cloned(), elsewhere.chain(otherwise).collect::<BTreeSet<_>>().into_iter().collect())
}

fn commonest<T: Ord>(values: &[(u32, T)]) -> Option<&T> {
    let mut counts = BTreeMap::new();
    values.iter().for_each(|(_, value)| *counts.entry(value).or_insert(0usize) += 1);
    counts.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(value, _)| value)
}

/// The indices to show: the first, the last and the primary, then differing ranks, then new figures, then any.
fn sample(all: &[&Sighting<'_>], primary: usize, differing: &[u32]) -> BTreeSet<usize> {
    let mut chosen = BTreeSet::from([0, all.len() - 1, primary]);
    let (mut ranks, mut sizes) = (HashSet::new(), HashSet::new());
    let rank_differs = |rank: u32| differing.binary_search(&rank).is_ok();
    let of_differing = (0..all.len()).filter(|&index| {
        all[index].occurrence.rank.is_some_and(|rank| rank_differs(rank) && ranks.insert(rank))
    });
    let with_new_figures = (0..all.len())
        .filter(|&index| sizes.insert((all[index].sizes(), all[index].occurrence.failure.device)));
    for index in of_differing.take(MAX_OCCURRENCES / 2).chain(with_new_figures).chain(0..all.len()) {
        if chosen.len() == MAX_OCCURRENCES {
            break;
        }
        chosen.insert(index);
    }
    chosen
}
