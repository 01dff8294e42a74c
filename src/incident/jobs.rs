//! Notices files that cannot belong to one job.

use std::collections::HashMap;

use super::burst::Burst;
use super::log::Log;
use super::runs::{is_distinctive, shape};
use crate::parse::progress::position;
use crate::parse::signature::TABLE;
use crate::place::file_name;
use crate::report::Outcome;
use crate::text::Line;

/// How much of a log's start and end tells one run from another.
const OPENING_LINES: usize = 8;
const WORDING: usize = 16;
const ENDING_LINES: usize = 12;
const STEPS_APART: u64 = 2;

/// Two logs that are plainly different jobs, if there are any.
pub fn different(logs: &[Log<'_>], bursts: &[Vec<Burst<'_>>]) -> Option<(usize, usize)> {
    if logs.len() < 2 {
        return None;
    }
    let endings = || {
        bursts
            .iter()
            .filter_map(|bursts| bursts.last())
            .filter(|burst| burst.outcome != Outcome::Survived)
            .map(Burst::best)
    };
    let job_ids =
        logs.iter().enumerate().filter_map(|(number, log)| Some((number, (), job_id(&log.document.name)?)));
    let scripts = endings().filter_map(|sighting| {
        let script = sighting
            .occurrence
            .frames
            .iter()
            .find(|frame| frame.is_users)
            .filter(|frame| frame.function == "<module>")?;
        Some((sighting.log, (), file_name(&script.file)))
    });
    // One process dies once. Files named after their rank or node hold different processes.
    let deaths = endings().filter_map(|sighting| {
        let (occurrence, name) = (&sighting.occurrence, &logs[sighting.log].document.name);
        let is_per_process = occurrence.rank.is_none() && names_a_process(name);
        let process =
            (occurrence.rank, occurrence.local_rank, occurrence.host.as_deref(), occurrence.failure.device);
        (!is_per_process).then_some((sighting.log, process, sighting.sizes()?))
    });
    disagreement(job_ids).or_else(|| disagreement(scripts)).or_else(|| disagreement(deaths))
}

/// Of a failed log and a quiet one that are two runs of one program, the quiet one and then the other.
pub fn rerun(logs: &[Log<'_>], bursts: &[Vec<Burst<'_>>]) -> Option<(usize, usize)> {
    let has_failed = |number: &usize| bursts[*number].iter().any(|burst| burst.outcome != Outcome::Survived);
    let failed = (0..logs.len()).find(has_failed)?;
    let mut quiet = (0..logs.len()).filter(|number| !has_failed(number));
    Some((quiet.find(|&number| is_another_run(&logs[number], &logs[failed]))?, failed))
}

fn is_another_run(quiet: &Log<'_>, failed: &Log<'_>) -> bool {
    let (one, other) = (&*quiet.document.name, &*failed.document.name);
    let rank = |log: &Log<'_>| log.lines.iter().find_map(|line| line.writer.rank);
    let are_processes = names_a_process(one) && names_a_process(other)
        || rank(quiet).zip(rank(failed)).is_some_and(|(one, other)| one != other);
    let are_rotated = one.starts_with(other) || other.starts_with(one);
    if are_processes || are_rotated {
        return false;
    }
    // One stream may announce the end of a stage that another stage follows.
    let are_streams = file_name(one).contains("out") || file_name(other).contains("err");
    let mut ending = quiet.lines.iter().rev().take(ENDING_LINES);
    if !are_streams && ending.any(|line| TABLE.finished.is_match(&line.text)) {
        return true;
    }
    let (ours, theirs) = (Course::of(failed), Course::of(quiet));
    let Some((their_end, their_counter)) = theirs.furthest else { return false };
    // Processes of one job keep in step, so neither gets far beyond the other.
    let keeps_up =
        |((epoch, step), _): ((u64, u64), _)| their_end <= (epoch, step.saturating_add(STEPS_APART));
    // The streams of one process share neither their opening nor their counters.
    let counter = wording(their_counter);
    let counts_alike = |line: &Line| wording(line) == counter && position(line).is_some();
    !ours.furthest.is_some_and(keeps_up)
        && (ours.opening.iter().any(|line| theirs.opening.contains(line))
            || failed.lines[failed.run_of_age(0)].iter().any(counts_alike))
}

/// How a log's last run began, and how far it got.
struct Course<'a> {
    opening: Vec<String>,
    /// An epoch and a step, with their line.
    furthest: Option<((u64, u64), &'a Line)>,
}

impl<'a> Course<'a> {
    fn of(log: &Log<'a>) -> Self {
        let run = log.run_of_age(0);
        let progress = log.progress_in(run.clone());
        let opening = log.lines[run.start..progress.first().map_or(run.end, |&at| at)].iter();
        let opening = opening.filter(|line| is_distinctive(&line.text)).take(OPENING_LINES);
        let steps = progress.iter().filter_map(|&at| Some((position(&log.lines[at])?, &log.lines[at])));
        Self {
            opening: opening.map(wording).collect(),
            furthest: steps.max_by_key(|(position, _)| *position),
        }
    }
}

/// How a line begins, without its figures.
fn wording(line: &Line) -> String {
    shape(line.text.split('|').next().unwrap_or_default()).trim().chars().take(WORDING).collect()
}

fn names_a_process(path: &str) -> bool {
    ["rank", "node", "worker", "attempt_"].iter().any(|word| path.contains(word))
}

/// The first two logs that state different values for the same subject.
fn disagreement<K: std::hash::Hash + Eq, V: PartialEq + Copy>(
    mut claims: impl Iterator<Item = (usize, K, V)>,
) -> Option<(usize, usize)> {
    let mut first = HashMap::new();
    claims.find_map(|(log, subject, value)| {
        let &mut (first_log, first_value) = first.entry(subject).or_insert((log, value));
        (first_value != value).then_some((first_log, log))
    })
}

/// The number in `slurm-8812345.out`, `train_8812345.err` or PBS's `train.o8812345`.
pub fn job_id(path: &str) -> Option<&str> {
    let name = file_name(path);
    let (stem, extension) = name.rsplit_once('.')?;
    let is_number = |text: &&str| text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_digit());
    match extension {
        "out" | "err" => stem.split(['-', '_', '.']).find(is_number),
        _ => extension.strip_prefix(['o', 'e']).filter(is_number),
    }
}
