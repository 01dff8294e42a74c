//! A failure message with its process and its stack.

use std::sync::Arc;

use super::Occurrence;
use super::log::Log;
use crate::parse::failure::Found;
use crate::parse::signature::Role;
use crate::place::SEPARATORS;
use crate::text::Writer;

pub type Process = (Arc<Writer>, Option<u32>, Option<u32>);
pub type Sizes = [Option<u64>; 3];

/// An occurrence, and where it stands among the logs.
pub struct Sighting<'a> {
    pub occurrence: Occurrence<'a>,
    pub log: usize,
    pub at: usize,
    pub role: Role,
    pub traceback: Option<usize>,
}

impl Sighting<'_> {
    /// Greater for one that says more.
    pub fn worth(&self) -> (bool, usize, bool, usize) {
        let failure = &self.occurrence.failure;
        let is_sure = !failure.uncertain && matches!(self.role, Role::Error | Role::Kill);
        (
            is_sure,
            failure.figures() + failure.extras.len(),
            self.has_frames(),
            usize::from(self.occurrence.location().is_some()),
        )
    }

    pub fn has_frames(&self) -> bool {
        !self.occurrence.frames.is_empty()
    }

    /// What tells this process from the job's others.
    pub fn process(&self) -> Process {
        let occurrence = &self.occurrence;
        let named = occurrence.rank.or(occurrence.local_rank);
        (occurrence.line.writer.clone(), named, occurrence.failure.device.filter(|_| named.is_none()))
    }

    /// The figures that a re-raise repeats, if there are enough of them to be no coincidence.
    pub fn sizes(&self) -> Option<Sizes> {
        let failure = &self.occurrence.failure;
        (failure.figures() >= 2).then_some([failure.tried, failure.allocated, failure.free])
    }
}

pub fn sight<'a>(log: &Log<'a>, number: usize, found: &Found) -> Sighting<'a> {
    let line = &log.lines[found.at];
    let traceback = log.traceback_of(found.at).filter(|_| matches!(found.role, Role::Error | Role::StandIn));
    let spawned = traceback.and_then(|index| log.tracebacks[index].spawned);
    let mut occurrence = Occurrence {
        failure: found.failure.clone(),
        line,
        host: line.writer.host.clone(),
        rank: line.writer.rank,
        local_rank: line.writer.local_rank.or(spawned).or_else(|| local_rank_in_path(&log.document.name)),
        frames: traceback.map(|index| log.whole_stack(index)).unwrap_or_default(),
    };
    if found.role == Role::Kill {
        name_victim(log, found.at, &mut occurrence);
    }
    Sighting { occurrence, log: number, at: found.at, role: found.role, traceback }
}

/// torchrun writes each worker's output to `attempt_0/LOCAL_RANK/stderr.log`.
fn local_rank_in_path(path: &str) -> Option<u32> {
    let mut parts = path.split(SEPARATORS).skip_while(|part| !part.starts_with("attempt_"));
    parts.nth(1)?.parse().ok()
}

/// A kill is reported by the launcher, which names the victim in the line itself or in the block that holds it.
fn name_victim(log: &Log<'_>, at: usize, occurrence: &mut Occurrence<'_>) {
    let number = |text: &str| Some(crate::text::number(text.trim_start())?.0);
    let texts = || log.lines[at.saturating_sub(4)..=at].iter().rev().map(|line| line.text.trim_start());
    let field = |name: &str| texts().find_map(|text| text.strip_prefix(name)?.trim_start().strip_prefix(':'));
    let text = occurrence.line.text.as_str();
    let after = |text: &str, words: &str| number(text.split_once(words)?.1);
    let rank = field("rank");
    occurrence.rank = rank.and_then(number).or_else(|| after(text, "process rank ")).or(occurrence.rank);
    let local_rank =
        after(rank.unwrap_or(text), "local_rank:").or_else(|| after(text, "Exception: process "));
    occurrence.local_rank = local_rank.or(occurrence.local_rank);
    occurrence.host = field("host").map(|host| host.trim().to_owned()).or(occurrence.host.take());
}
