//! Gathers the failure messages that were printed together.

use std::collections::HashSet;

use super::log::Log;
use super::occurrence::{Process, Sighting, Sizes, sight};
use super::outcome;
use crate::parse::failure::Found;
use crate::parse::signature::{Role, TABLE};
use crate::parse::traceback::Style;
use crate::report::{Outcome, Quote};

/// How many lines after a crash the kills that follow from it are expected.
const CLEANUP_LINES: usize = 200;

/// The messages of one moment: one error logged and re-raised, or many ranks failing at once.
pub struct Burst<'a> {
    /// Never empty.
    pub sightings: Vec<Sighting<'a>>,
    pub outcome: Outcome,
    /// Kills that only followed from it.
    pub fallout: Vec<Quote>,
}

impl<'a> Burst<'a> {
    /// The earliest of the sightings that say most.
    pub fn best(&self) -> &Sighting<'a> {
        self.sightings.iter().rev().max_by_key(|sighting| sighting.worth()).unwrap_or(&self.sightings[0])
    }

    fn last(&self) -> &Sighting<'a> {
        &self.sightings[self.sightings.len() - 1]
    }
}

/// A log's bursts, in order.
pub fn bursts<'a>(log: &Log<'a>, number: usize) -> Vec<Burst<'a>> {
    let mut bursts: Vec<Burst<'a>> = Vec::new();
    let (mut processes, mut sizes) = (HashSet::new(), HashSet::new());
    for found in log.found.iter().filter(|found| !is_redundant(log, found)) {
        let sighting = sight(log, number, found);
        let failure = &sighting.occurrence.failure;
        let open = bursts.last_mut().filter(|burst| is_same_moment(log, burst.last().at, found.at));
        match open {
            Some(burst) if burst.last().occurrence.failure.resource == failure.resource => {
                let is_repeat = sighting.sizes().is_some_and(|own| sizes.contains(&own));
                let is_new_attempt = processes.contains(&sighting.process())
                    && (sighting.sizes().is_some() || sighting.has_frames())
                    && !is_wrapper(log, &sighting);
                if is_repeat || !is_new_attempt || sighting.role == Role::Kill {
                    note(&sighting, &mut processes, &mut sizes);
                    burst.sightings.push(sighting);
                    continue;
                }
            }
            // Launchers kill what is left of a job that has failed.
            Some(burst)
                if failure.uncertain && sighting.role == Role::Kill && burst.last().role != Role::Caught =>
            {
                if burst.fallout.is_empty() {
                    burst.fallout.push(super::quote(sighting.occurrence.line));
                }
                continue;
            }
            _ if failure.uncertain && sighting.role == Role::Kill && follows_other_error(log, found.at) => {
                continue;
            }
            _ => {}
        }
        processes.clear();
        sizes.clear();
        note(&sighting, &mut processes, &mut sizes);
        bursts.push(Burst { sightings: vec![sighting], outcome: Outcome::Unknown, fallout: Vec::new() });
    }

    let mut next = log.lines.len();
    for burst in bursts.iter_mut().rev() {
        let at = burst.last().at;
        burst.outcome = if burst.fallout.is_empty() {
            outcome::of(log, &burst.sightings, next.min(log.run(at).end))
        } else {
            Outcome::Fatal
        };
        next = burst.sightings[0].at;
    }
    bursts
}

fn note(sighting: &Sighting<'_>, processes: &mut HashSet<Process>, sizes: &mut HashSet<Sizes>) {
    if sighting.sizes().is_some() || sighting.has_frames() {
        processes.insert(sighting.process());
    }
    sizes.extend(sighting.sizes());
}

fn is_same_moment(log: &Log<'_>, earlier: usize, later: usize) -> bool {
    let is_same_cell = log.lines[earlier].place.cell == log.lines[later].place.cell;
    is_same_cell && log.run(earlier).end > later && !log.advances_in(earlier..later)
}

/// Whether it is an exception without figures that was raised while an earlier one was handled.
fn is_wrapper(log: &Log<'_>, sighting: &Sighting<'_>) -> bool {
    sighting.sizes().is_none()
        && sighting.traceback.is_some_and(|index| log.tracebacks[index].cause.is_some())
}

/// Whether the message only accompanies another, or is torchrun's copy of a worker's traceback.
fn is_redundant(log: &Log<'_>, found: &Found) -> bool {
    let position = log.found.partition_point(|other| other.at < found.at);
    let mut near = log.found[position.saturating_sub(8)..].iter().take(16);
    if found.role == Role::StandIn {
        return near
            .any(|other| other.role != Role::StandIn && other.failure.resource == found.failure.resource);
    }
    let is_copy = || {
        let start = log.traceback_of(found.at).map_or(found.at, |index| log.tracebacks[index].start);
        log.lines[start.saturating_sub(1)..=start]
            .iter()
            .any(|line| line.text.trim_start().starts_with("traceback :"))
    };
    position > 0 && found.role == Role::Error && is_copy()
}

/// Whether the job had already died of something else, so that a kill is only the launcher tidying up.
fn follows_other_error(log: &Log<'_>, at: usize) -> bool {
    let earlier = log.tracebacks.partition_point(|traceback| traceback.end < at);
    let near = log.tracebacks[..earlier]
        .iter()
        .rev()
        .take(16)
        .filter(|traceback| traceback.end + CLEANUP_LINES > at && traceback.end < at);
    near.filter(|traceback| {
        traceback.exception.is_some() && !traceback.frames.is_empty() && traceback.style != Style::Notebook
    })
    .any(|traceback| {
        let text = &log.lines[traceback.end].text;
        let is_consequence = TABLE.is_fallout(text) || log.is_failure(traceback.end);
        !is_consequence && is_same_moment(log, traceback.end, at)
    })
}
