//! Finds the failures in a job's logs and groups those that are the same failure.
//!
//! Each document is indexed (`log`, `runs`); its messages are gathered into bursts, each with an outcome
//! (`occurrence`, `burst`, `outcome`); bursts that are the same failure are merged (`group`) and given their
//! `surroundings`.

mod burst;
pub mod fingerprint;
mod group;
mod jobs;
mod log;
mod occurrence;
mod outcome;
mod runs;
mod surroundings;
#[cfg(test)]
mod tests;
mod ticks;
pub mod traced;
pub mod unconfirmed;

use std::ops::Range;
use std::rc::Rc;

#[cfg(feature = "cli")]
pub use self::jobs::job_id;
use self::log::Log;
use self::ticks::Ticks;
use crate::parse::ParsedLog;
use crate::parse::failure::Failure;
use crate::parse::probe::Probed;
use crate::parse::signature::Role;
use crate::parse::summary::Table;
use crate::parse::traceback::Frame;
use crate::report::{Event, Exception, Outcome, Process, Quote};
use crate::size::show_count;
use crate::text::Line;

const MAX_INCIDENTS: usize = 20;
/// For how many of a job's lines the progress is remembered, at about 100 bytes each.
const MAX_TICKS: usize = 20_000;
/// The longest message and the longest quoted line in a report, in bytes.
const MAX_MESSAGE: usize = 2000;
const MAX_QUOTE: usize = 240;

/// One printing of a failure by one process.
#[derive(Debug, Clone)]
pub struct Occurrence<'a> {
    pub failure: Failure,
    pub line: &'a Line,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub local_rank: Option<u32>,
    /// Outermost first, with a re-raise's original frames appended. Empty without a traceback.
    pub frames: Vec<Frame>,
}

impl Occurrence<'_> {
    /// The innermost frame in the user's own code.
    pub fn location(&self) -> Option<&Frame> {
        self.frames.iter().rfind(|frame| frame.is_users)
    }

    pub fn event(&self) -> Event {
        let (failure, place) = (&self.failure, &self.line.place);
        Event {
            file: place.file.to_string(),
            line: place.line,
            cell: place.cell,
            kind: failure.kind.clone(),
            message: shorten(&failure.message, MAX_MESSAGE),
            backend: failure.backend,
            host: self.host.clone(),
            rank: self.rank,
            local_rank: self.local_rank,
            device: failure.device,
            tried: failure.tried,
            capacity: failure.capacity,
            allocated: failure.allocated,
            reserved: failure.reserved,
            free: failure.free,
            allowed: failure.allowed,
            private_pools: failure.private_pools,
            this_process: failure.this_process,
            processes: failure.processes.iter().map(|&(pid, used)| Process { pid, used }).collect(),
        }
    }
}

/// The occurrences that are the same failure.
#[derive(Debug, Clone, Default)]
pub struct Incident<'a> {
    /// A bounded sample in input order, with the first and the last. Never empty.
    pub occurrences: Vec<Occurrence<'a>>,
    /// The index of the occurrence to diagnose: the earliest, in the latest run, of those that say most.
    pub primary: usize,
    pub count: u64,
    pub outcome: Outcome,
    /// Every rank that failed, in ascending order.
    pub ranks: Vec<u32>,
    pub first_rank: Option<u32>,
    /// Ranks whose figures or place tell another story than the rest.
    pub differing_ranks: Vec<u32>,
    pub fingerprint: String,
    /// Later errors that only follow from this failure; one of each kind.
    pub fallout: Vec<Quote>,
    pub scene: Scene<'a>,
}

impl<'a> Incident<'a> {
    /// What the rules are asked about where no message reports a failure.
    fn stand_in(failure: Failure, line: &'a Line, scene: Scene<'a>) -> Self {
        let frames = scene.frames.clone();
        let occurrence = Occurrence { failure, line, host: None, rank: None, local_rank: None, frames };
        Self { occurrences: vec![occurrence], count: 1, outcome: Outcome::Unknown, scene, ..Self::default() }
    }
}

/// The lines that may speak about a failure: those of its own run, and of the job's other files.
#[derive(Debug, Clone, Default)]
pub struct Scene<'a> {
    pub lines: Vec<&'a Line>,
    /// How many of them lead up to the failure, its own line included. Companion files come first.
    pub failure_at: usize,
    /// The `memory_summary()` tables, each with the index of its first line.
    pub tables: Vec<(usize, &'a Table)>,
    /// The probe's censuses, likewise.
    pub probed: Vec<(usize, &'a Probed)>,
    pub ticks: Rc<Ticks<'a>>,
    /// The failure's traceback or, without a failure, one that was cut off before its last line. Outermost first.
    pub frames: Vec<Frame>,
}

impl<'a> Scene<'a> {
    /// Everything, for input without a failure.
    pub fn whole(logs: &[&'a ParsedLog]) -> Self {
        let mut scene = Self::default();
        logs.iter().for_each(|log| scene.add(log, 0..log.document.lines.len()));
        let cut = logs.iter().rev().find_map(|log| log.cut_traceback(0..log.document.lines.len()));
        Self { failure_at: scene.lines.len(), frames: cut.unwrap_or_default(), ..scene }
    }

    fn add(&mut self, log: &'a ParsedLog, range: Range<usize>) {
        let tables = log.tables.iter().filter(|table| range.contains(&table.at));
        self.tables.extend(tables.map(|table| (self.lines.len() + table.at - range.start, table)));
        let probed = log.probed.iter().filter(|probed| range.contains(&probed.at));
        self.probed.extend(probed.map(|probed| (self.lines.len() + probed.at - range.start, probed)));
        self.lines.extend(&log.document.lines[range]);
    }

    pub fn before(&self) -> &[&'a Line] {
        &self.lines[..self.failure_at]
    }
}

/// What went wrong in one job.
#[derive(Debug, Default)]
pub struct Findings<'a> {
    /// The one that ended the job comes first.
    pub incidents: Vec<Incident<'a>>,
    /// The exception that the logs end with, if it is no memory failure.
    pub last_exception: Option<Exception>,
    /// Sentences for the user: incidents left out, files that seem to be different jobs.
    pub notes: Vec<String>,
}

fn index<'a>(parsed: &[&'a ParsedLog]) -> (Vec<Log<'a>>, Vec<Vec<burst::Burst<'a>>>) {
    let logs: Vec<Log<'_>> = parsed.iter().map(|log| Log::new(log, MAX_TICKS / parsed.len())).collect();
    let mut bursts: Vec<_> =
        logs.iter().enumerate().map(|(number, log)| burst::bursts(log, number)).collect();
    // A table counts the failures whose messages are in the job's other files.
    let is_message = |burst: &burst::Burst<'_>| burst.best().role != Role::Counted;
    if bursts.iter().flatten().any(is_message) {
        bursts.iter_mut().for_each(|bursts| bursts.retain(is_message));
    }
    (logs, bursts)
}

pub fn is_one_job(parsed: &[&ParsedLog]) -> bool {
    let (logs, bursts) = index(parsed);
    jobs::different(&logs, &bursts).or_else(|| jobs::rerun(&logs, &bursts)).is_none()
}

pub fn find<'a>(parsed: &[&'a ParsedLog]) -> Findings<'a> {
    let (logs, bursts) = index(parsed);
    let mut notes = Vec::new();
    let strangers = jobs::different(&logs, &bursts);
    if let Some((one, other)) = strangers {
        let (one, other) = (&logs[one].document.name, &logs[other].document.name);
        notes.push(format!("{one} and {other} look like different jobs, so each file is read by itself. To compare many jobs, use `whyoom triage`."));
    }
    let rerun = strangers.is_none().then(|| jobs::rerun(&logs, &bursts)).flatten();
    if let Some((quiet, failed)) = rerun {
        let (quiet, failed) = (&logs[quiet].document.name, &logs[failed].document.name);
        notes.push(format!("{quiet} looks like another run than {failed}, so each file is read by itself. If it is a run that worked, give it with `--good`."));
    }
    let is_one_job = strangers.or(rerun).is_none();
    let last_exception = surroundings::last_exception(&logs, &bursts);

    let mut groups = group::merge(&logs, bursts, is_one_job);
    if groups.len() > MAX_INCIDENTS {
        let total = show_count(groups.len() as u64);
        notes.push(format!("There are {total} different failures; only {MAX_INCIDENTS} are shown, the fatal and the latest first."));
        groups.truncate(MAX_INCIDENTS);
    }
    let incidents = groups.into_iter().map(|group| group::incident(group, &logs, is_one_job)).collect();
    Findings { incidents, last_exception, notes }
}

fn quote(line: &Line) -> Quote {
    Quote {
        text: shorten(line.text.trim(), MAX_QUOTE),
        file: line.place.file.to_string(),
        line: line.place.line,
    }
}

fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit)])
    }
}
