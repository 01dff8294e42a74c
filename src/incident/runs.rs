//! Finds where a new run starts in a file to which several were appended.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::log::Log;
use crate::libraries;
use crate::parse::progress::position;
use crate::parse::signature::{Role, TABLE};

/// How many different start-up lines are remembered, and how often a run may print one of them.
const STARTUP_LINES: usize = 256;
const STARTUP_REPEATS: usize = 16;
/// How many start-up lines must come again: any of them after a crash, or else the file's very first.
const ECHOES_AFTER_CRASH: usize = 3;
const OPENING_LINES: usize = 4;
const LAUNCHERS: [&str; 5] = ["python", "srun ", "mpirun ", "bash ", "sh "];

impl Log<'_> {
    fn run_starts(&self) -> &[usize] {
        self.run_starts.get_or_init(|| starts(self))
    }

    /// The lines of the run to which the line at `at` belongs.
    pub fn run(&self, at: usize) -> Range<usize> {
        let starts = self.run_starts();
        let next = starts.partition_point(|&start| start <= at);
        starts[next - 1]..starts.get(next).copied().unwrap_or(self.lines.len())
    }

    /// How many runs follow the one at `at`. A job's files are appended to together, so this pairs their runs.
    pub fn age(&self, at: usize) -> usize {
        self.run_starts().len() - self.run_starts().partition_point(|&start| start <= at)
    }

    /// The run of that age, or the oldest that there is.
    pub fn run_of_age(&self, age: usize) -> Range<usize> {
        let starts = self.run_starts();
        self.run(starts[(starts.len() - 1).saturating_sub(age)])
    }
}

/// The first line of each run.
fn starts(log: &Log<'_>) -> Vec<usize> {
    let mut starts = vec![0];
    // A notebook's cells share one process, however many of them fail.
    if log.lines.first().is_none_or(|line| line.place.cell.is_some()) {
        return starts;
    }
    let kinds = classify(log);
    // What follows the last sign of life is no run: it may be a poster's notes on how the job was started.
    let last_event = kinds.iter().rposition(|kind| *kind != Kind::Output).unwrap_or_default();
    let (mut run, mut startup, mut opens_with_crash) = (Run::default(), Startup::default(), None);
    for (at, line) in log.lines.iter().enumerate().take(last_event) {
        let restart = match kinds[at] {
            Kind::Output => run.restart_by_text(log, &startup, at),
            Kind::Progress => run
                .crash
                .filter(|&crash| run.counts_anew(log, crash, at))
                .map(|crash| after_fallout(log, crash, at)),
            Kind::Crash | Kind::Error => None,
        };
        if let Some(start) = restart.filter(|start| Some(start) > starts.last()) {
            starts.push(start);
            run = Run::default();
            startup
                .counts
                .values_mut()
                .filter(|count| **count <= STARTUP_REPEATS)
                .for_each(|count| *count = 0);
        }
        match kinds[at] {
            Kind::Crash => {
                // A file that opens with a crash shows its start-up lines only between two of them.
                let is_unseen = *opens_with_crash.get_or_insert(startup.counts.len() < ECHOES_AFTER_CRASH);
                if let Some(earlier) = run.crash.filter(|_| is_unseen && line.writer.rank.is_none()) {
                    let between =
                        (after_fallout(log, earlier, at)..at).filter(|&at| kinds[at] == Kind::Output);
                    between.for_each(|at| startup.remember(&log.lines[at].text, false));
                }
                (run.crash, run.echoes) = (Some(at), HashSet::new());
            }
            Kind::Progress => {
                if !run.has_advanced {
                    let before = run.progress.and_then(|before| position(&log.lines[before]));
                    run.has_advanced = before.is_some() && position(line) > before;
                }
                run.progress = run.progress.filter(|_| run.crash.is_some()).or(Some(at));
                run.crash = run.crash.filter(|&crash| !log.advances_in(crash..at + 1));
            }
            Kind::Output => {
                run.has_command |= is_command(&line.text);
                run.has_options |= line.text.contains("Namespace(");
                if run.crash.is_none() {
                    startup.remember(&line.text, run.progress.is_some());
                }
            }
            Kind::Error => {}
        }
    }
    starts
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Output,
    Progress,
    /// Part of a traceback, or a failure that the process may outlive.
    Error,
    Crash,
}

fn classify(log: &Log<'_>) -> Vec<Kind> {
    let mut kinds = vec![Kind::Output; log.lines.len()];
    let mut spans: Vec<_> =
        log.tracebacks.iter().map(|traceback| (traceback.start, traceback.end + 1)).collect();
    spans.sort_unstable();
    let mut marked = 0;
    for (start, end) in spans {
        kinds[start.max(marked)..end.max(marked)].fill(Kind::Error);
        marked = marked.max(end);
    }
    log.progress().iter().for_each(|&at| kinds[at] = Kind::Progress);
    for found in &log.found {
        kinds[found.at] = if found.role == Role::Kill { Kind::Crash } else { Kind::Error };
    }
    let is_uncaught = |traceback: &&_| log.is_rooted(traceback);
    log.tracebacks.iter().filter(is_uncaught).for_each(|traceback| kinds[traceback.end] = Kind::Crash);
    kinds
}

/// What the file's runs print before they get to work.
#[derive(Default)]
struct Startup<'a> {
    /// Each line without its digits, and how often the current run has printed it.
    counts: HashMap<String, usize>,
    opening: Vec<&'a str>,
}

impl<'a> Startup<'a> {
    fn remember(&mut self, text: &'a str, is_at_work: bool) {
        if !is_distinctive(text) {
            return;
        }
        if is_at_work {
            // A line that is printed all through a run says nothing about its start.
            self.counts.entry(shape(text)).and_modify(|count| *count = usize::MAX);
            return;
        }
        if self.opening.len() < OPENING_LINES
            && self.opening.len() == self.counts.len()
            && !self.opening.contains(&text)
        {
            self.opening.push(text);
        }
        let has_room = self.counts.len() < STARTUP_LINES;
        match self.counts.get_mut(&shape(text)) {
            Some(count) => *count = count.saturating_add(1),
            None if has_room => drop(self.counts.insert(shape(text), 1)),
            None => {}
        }
    }
}

#[derive(Default)]
struct Run {
    has_command: bool,
    has_options: bool,
    /// Its last progress line before any crash.
    progress: Option<usize>,
    has_advanced: bool,
    crash: Option<usize>,
    /// The start-up lines that have come again since the crash.
    echoes: HashSet<String>,
}

impl Run {
    /// Where the next run starts, if the line at `at` shows that one has.
    fn restart_by_text(&mut self, log: &Log<'_>, startup: &Startup<'_>, at: usize) -> Option<usize> {
        let text = log.lines[at].text.as_str();
        let Some(crash) = self.crash else {
            let opens_again = || {
                let from_here = log.lines[at..]
                    .iter()
                    .take(40)
                    .map(|line| line.text.as_str())
                    .filter(|text| is_distinctive(text));
                startup.opening.len() == OPENING_LINES
                    && startup.opening[0] == text
                    && from_here.take(OPENING_LINES).eq(startup.opening.iter().copied())
            };
            // A slow rank may still be starting while the first takes a step.
            self.has_advanced.then_some(())?;
            return (self.has_command && is_command(text)
                || self.has_options && text.contains("Namespace(")
                || opens_again())
            .then_some(at);
        };
        if is_command(text) {
            return Some(at);
        }
        if is_distinctive(text)
            && startup.counts.get(&shape(text)).is_some_and(|&count| count <= STARTUP_REPEATS)
        {
            self.echoes.insert(shape(text));
        }
        (text.contains("Namespace(") || self.echoes.len() >= ECHOES_AFTER_CRASH)
            .then(|| after_fallout(log, crash, at))
    }

    /// Whether the progress at `at` counts from the start again.
    fn counts_anew(&self, log: &Log<'_>, crash: usize, at: usize) -> bool {
        let before = self.progress.and_then(|before| position(&log.lines[before]));
        let is_lower = before.zip(position(&log.lines[at])).is_some_and(|(before, now)| now < before);
        let is_handled =
            || log.lines[crash + 1..at].iter().take(4).any(|line| TABLE.handled.is_match(&line.text));
        is_lower && log.advances_in(at..log.lines.len()) && !is_handled()
    }
}

/// The line after the last one, between a crash and `limit`, that still belongs to the crash.
fn after_fallout(log: &Log<'_>, crash: usize, limit: usize) -> usize {
    let belongs = |&at: &usize| log.is_failure(at) || TABLE.is_fallout(&log.lines[at].text);
    (crash + 1..limit).take(400).filter(belongs).last().unwrap_or(crash) + 1
}

/// A shell prompt or trace that starts a job, or `nohup`'s greeting.
fn is_command(text: &str) -> bool {
    let after_prompt = || {
        let head = &text[..text.floor_char_boundary(160)];
        let (prompt, _) = ["$ ", "# ", "> ", "% "].iter().find_map(|sign| head.split_once(sign))?;
        let is_prompt = prompt.is_empty() && text.starts_with('$')
            || prompt.contains(['@', '~'])
            || prompt.contains(":\\");
        is_prompt.then(|| &text[prompt.len() + 2..])
    };
    let launches = |command: &str| {
        let program =
            command.split(' ').find(|word| !word.contains('=') && *word != "nohup").unwrap_or_default();
        let command = command.find(program).map_or(command, |at| &command[at..]);
        LAUNCHERS.into_iter().chain(libraries::commands()).any(|launcher| command.starts_with(launcher))
            && !command.contains(" -c ")
            && !command.contains("collect_env")
    };
    text.starts_with("nohup: ignoring input")
        || text.strip_prefix("+ ").or_else(after_prompt).is_some_and(launches)
}

pub fn is_distinctive(text: &str) -> bool {
    !text.contains("%|") && text.bytes().filter(u8::is_ascii_alphabetic).nth(7).is_some()
}

pub fn shape(text: &str) -> String {
    text.chars().filter(|c| !c.is_ascii_digit()).take(120).collect()
}
