//! `whyoom triage`: diagnoses many jobs, and groups them by failure.

mod baseline;
mod discover;
mod examine;
mod formats;
mod groups;
mod junit;
mod load;
mod naming;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use regex::Regex;

use super::args::TriageArgs;
use super::error::CliError;
use super::output::{self, Stream};
use super::settings::Settings;
use super::spare::{self, Replaced};
use super::{gate, notice, workers};
use crate::render::Format;
use crate::report::Incident;
use baseline::Baseline;
use discover::{Discovery, Task};
use examine::{Examiner, Finding};
use groups::Groups;
use report::{FileError, Job, JobStatus, SCHEMA_VERSION, Totals, Triage};

pub fn triage(args: &TriageArgs, settings: &Settings) -> Result<ExitCode, CliError> {
    settings.replaced.spare(&args.paths)?;
    let baseline_path = args.baseline.as_ref().or(settings.baseline.as_ref());
    // Only JSON can be the next baseline.
    Replaced::by(settings.outputs.iter().filter(|output| output.format != Format::Json))
        .spare(baseline_path)?;
    let baseline = baseline_path.map(|path| Baseline::read(path)).transpose()?;
    if baseline.is_none() {
        settings.gate.without_baseline()?;
    }
    let pattern =
        args.job_pattern.as_ref().or(settings.job_pattern.as_ref()).map(|pattern| Regex::new(pattern));
    let pattern = pattern.transpose().map_err(|error| CliError::Usage(format!("--job-pattern: {error}")))?;

    let outputs = settings.outputs.iter().map(|output| &output.path);
    let own_files = outputs.filter(|path| spare::is_report(path)).chain(baseline_path);
    let mut discovery = Discovery::new(pattern.as_ref(), own_files);
    args.paths.iter().for_each(|path| discovery.add(path));
    let (tasks, errors) = discovery.finish();
    settings.replaced.spare(tasks.iter().flat_map(Task::parts).map(|part| &part.path))?;

    let tally = Mutex::new(Tally { errors, ..Tally::default() });
    let locked = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    let found = |finding: Finding| locked().add(finding, settings, baseline.as_ref());
    let is_shown = |job: &str, incident: &Incident| locked().groups.would_show(job, incident);
    let has_room = || locked().groups.excess().is_none();
    examine_all(&tasks, has_room, || Examiner::new(settings, &found, &is_shown));
    let Tally { mut jobs, groups, mut errors, fails } =
        tally.into_inner().unwrap_or_else(PoisonError::into_inner);
    if let Some(excess) = groups.excess() {
        return Err(CliError::Usage(format!(
            "the logs hold {excess}, the most for one triage; take them in parts"
        )));
    }
    errors.sort();
    if jobs.iter().all(|job| job.status == JobStatus::Unreadable) && (tasks.is_empty() || !errors.is_empty())
    {
        return Err(nothing_read(&args.paths, &errors));
    }

    if matches!(settings.format, Format::Github | Format::Sarif | Format::Junit) {
        // What shows these formats shows only their findings.
        errors.iter().for_each(|error| notice::tell(&error.message));
    }
    let (totals, groups) = (Totals::of(&jobs), groups.finish(baseline));
    // Only JSON lists every job, and sorting and scrubbing thousands takes a while. Anonymizing learns names from all of them.
    let mut formats = settings.outputs.iter().map(|output| output.format).chain([settings.format]);
    if !settings.anonymize && !formats.any(|format| format == Format::Json) {
        jobs.retain(formats::mentions);
    }
    jobs.sort_by(|a, b| (&a.name, &a.files).cmp(&(&b.name, &b.files)));
    let mut triage = Triage { schema_version: SCHEMA_VERSION, totals, groups, jobs, errors };
    triage.scrub(settings.anonymize);
    output::emit_with(settings, Stream::Stdout, |format, options| formats::write(&triage, format, options))?;
    Ok(gate::status(fails))
}

fn nothing_read(paths: &[PathBuf], errors: &[FileError]) -> CliError {
    let message = match errors {
        [] => {
            let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
            format!("no logs were found in {}", names.join(", "))
        }
        [only] => only.message.clone(),
        [first, ..] => format!("none of {} files could be read; the first: {}", errors.len(), first.message),
    };
    CliError::Usage(message)
}

#[derive(Default)]
struct Tally {
    jobs: Vec<Job>,
    groups: Groups,
    errors: Vec<FileError>,
    /// `--fail-on` has matched. Every job counts for that, not only a group's example.
    fails: bool,
}

impl Tally {
    fn add(&mut self, finding: Finding, settings: &Settings, baseline: Option<&Baseline>) {
        let (job, incidents) = match finding {
            Finding::Error(error) => return self.errors.push(error),
            Finding::Job(job, incidents) => (job, incidents),
        };
        // One test report may hold any number of jobs.
        if self.groups.excess().is_some() {
            return;
        }
        let is_new = |incident: &Incident| baseline.is_some_and(|known| !known.knows(&incident.fingerprint));
        let mut counted = Vec::new();
        for incident in incidents {
            self.fails |= settings.gate.matches(&incident, is_new(&incident));
            if !counted.contains(&incident.fingerprint) {
                counted.push(incident.fingerprint.clone());
                self.groups.add(&job.name, incident);
            }
        }
        self.jobs.push(*job);
    }
}

fn examine_all<'a>(
    tasks: &[Task],
    has_room: impl Fn() -> bool + Sync,
    examiner: impl Fn() -> Examiner<'a> + Sync,
) {
    // The bar draws only if standard error is a terminal.
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left");
    let bar = ProgressBar::new(tasks.len() as u64).with_style(style.expect("the template is valid"));
    let examine = |examiner: &mut Examiner, task| {
        examiner.examine(task);
        bar.inc(1);
    };
    // The bridge hands out tasks in order, so that an examiner opens each archive once.
    let queue = tasks.iter().take_while(|_| has_room()).par_bridge();
    workers::pool(tasks.len()).install(|| queue.for_each_init(&examiner, examine));
    bar.finish_and_clear();
}
