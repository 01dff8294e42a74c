//! What surrounds a failure: the lines that may speak about it, its fallout, and how the logs end.

use super::burst::Burst;
use super::log::Log;
use super::occurrence::Sighting;
use super::{MAX_QUOTE, Scene, quote, shorten};
use crate::parse::signature::TABLE;
use crate::parse::traceback::Traceback;
use crate::report::{Exception, Outcome, Quote};
use crate::text::Line;

/// Other ranks' files repeat each other, but only the first few print the options and the progress.
const OTHER_RANKS: usize = 2;
/// How many lines after a failure, and at the end of each companion file, are searched for fallout.
const FALLOUT_LINES: usize = 5000;

fn companions<'l, 'a>(
    logs: &'l [Log<'a>],
    own: usize,
    is_one_job: bool,
) -> impl Iterator<Item = &'l Log<'a>> {
    logs.iter().enumerate().filter(move |&(number, _)| is_one_job && number != own).map(|(_, log)| log)
}

pub fn around<'a>(logs: &[Log<'a>], failure: &Sighting<'a>, is_one_job: bool) -> Scene<'a> {
    let own = &logs[failure.log];
    let (run, age) = (own.run(failure.at), own.age(failure.at));
    let (mut scene, mut later) = (Scene { ticks: own.ticks.clone(), ..Scene::default() }, Vec::new());
    let mut other_ranks = 0;
    for log in companions(logs, failure.log, is_one_job) {
        let run = log.run_of_age(age);
        let failed_at = log.found.iter().map(|found| found.at).rfind(|at| run.contains(at));
        other_ranks += usize::from(failed_at.is_some());
        if failed_at.is_none() || other_ranks <= OTHER_RANKS {
            let split = failed_at.unwrap_or(run.end);
            scene.add(log.parsed, run.start..split);
            later.push((log.parsed, split..run.end));
        }
    }
    scene.add(own.parsed, run.start..failure.at + 1);
    scene.failure_at = scene.lines.len();
    scene.add(own.parsed, failure.at + 1..run.end);
    later.into_iter().for_each(|(log, range)| scene.add(log, range));
    scene
}

/// The first line of each kind of fallout.
pub fn fallout(logs: &[Log<'_>], failure: &Sighting<'_>, is_one_job: bool) -> Vec<Quote> {
    let own = &logs[failure.log];
    let later =
        (failure.at + 1..own.run(failure.at).end).filter(|&at| !own.is_failure(at)).take(FALLOUT_LINES);
    let elsewhere = companions(logs, failure.log, is_one_job).flat_map(|log| {
        let ending = log.run_of_age(own.age(failure.at));
        let last_work = log.progress_in(ending.clone()).last().map_or(ending.start, |&at| at);
        (last_work..ending.end).filter(|&at| !log.is_failure(at)).take(FALLOUT_LINES).map(|at| &log.lines[at])
    });
    let lines: Vec<_> = later
        .map(|at| &own.lines[at])
        .chain(elsewhere)
        .filter(|line| !line.text.trim_start().starts_with("raise "))
        .collect();
    let searchable = Line::searchable(lines.iter().copied());
    let mut firsts: Vec<usize> =
        TABLE.fallout.iter().filter_map(|kind| searchable.matching(&kind.pattern).next()).collect();
    firsts.sort_unstable();
    firsts.dedup();
    firsts.into_iter().map(|position| quote(lines[position])).collect()
}

/// The rank that torchrun saw fail first. Within one file the order of the lines says more.
pub fn blamed_rank(logs: &[Log<'_>], sightings: &[&Sighting<'_>]) -> Option<u32> {
    sightings
        .iter()
        .any(|sighting| sighting.log != sightings[0].log && sighting.occurrence.rank.is_some())
        .then_some(())?;
    let rank = logs.iter().find_map(|log| {
        let heading =
            log.lines.iter().rposition(|line| line.text.starts_with("Root Cause (first observed"))?;
        let mut block = log.lines[heading..].iter().take(6);
        let value = block
            .find_map(|line| line.text.trim_start().strip_prefix("rank")?.trim_start().strip_prefix(':'))?;
        value.split_whitespace().next()?.parse().ok()
    });
    rank.filter(|_| sightings.iter().any(|sighting| sighting.occurrence.rank == rank))
}

/// The exception that the logs end with, unless it is a memory failure or follows from one.
pub fn last_exception(logs: &[Log<'_>], bursts: &[Vec<Burst<'_>>]) -> Option<Exception> {
    let ends_with_failure = |(log, bursts): (&Log<'_>, &Vec<Burst<'_>>)| {
        bursts.last().filter(|burst| burst.outcome != Outcome::Survived).is_some_and(|burst| {
            let at = burst.best().at;
            let is_in_last_cell = log
                .tracebacks
                .last()
                .is_none_or(|last| log.lines[last.end].place.cell <= log.lines[at].place.cell);
            log.age(at) == 0 && is_in_last_cell && !log.advances_in(at..log.lines.len())
        })
    };
    if logs.iter().zip(bursts).any(ends_with_failure) {
        return None;
    }
    let candidates = logs.iter().flat_map(|log| {
        let last = log.tracebacks.iter().rev().filter(|traceback| traceback.exception.is_some()).take(256);
        let at_end = last.take_while(|traceback| {
            !log.is_failure(traceback.end)
                && log.age(traceback.end) == 0
                && !log.advances_in(traceback.end..log.lines.len())
        });
        at_end.map(move |traceback| (log, traceback))
    });
    // A launcher's own exception never holds the cause.
    let is_consequence =
        |log: &Log<'_>, traceback: &Traceback| TABLE.is_fallout(&log.lines[traceback.end].text);
    let (log, traceback) = candidates
        .min_by_key(|&(log, traceback)| (is_consequence(log, traceback), traceback.frames.is_empty()))?;
    let ((name, message), place) = (traceback.exception.as_ref()?, &log.lines[traceback.end].place);
    Some(Exception {
        name: name.clone(),
        message: shorten(message, MAX_QUOTE),
        file: place.file.to_string(),
        line: place.line,
        cell: place.cell,
    })
}
