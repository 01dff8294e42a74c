//! `whyoom run`: runs a job, passes its output through, and explains it if memory ends it.

mod cgroup;
mod job;
mod probe;
mod signals;
mod smi;
mod wiring;
mod witness;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::{self, ExitCode};

use super::args::{CommonArgs, RunArgs};
use super::error::CliError;
use super::output::{self, Stream};
use super::settings::Settings;
use super::{fix, notice};
use crate::render::{self, Format};
use job::Job;
use probe::Probe;
use witness::Witness;

/// The exit status when whyoom itself fails. Lower ones belong to the job.
pub const TROUBLE: u8 = 125;

pub fn run(args: &RunArgs, common: &CommonArgs) -> ExitCode {
    let settings = match prepare(common) {
        Ok(settings) => settings,
        Err(error) => {
            error.print();
            return ExitCode::from(TROUBLE);
        }
    };
    if !common.fail_on.is_empty() {
        notice::tell("--fail-on has no effect on `whyoom run`, which exits with the job's own status");
    }
    match supervise(args, &settings) {
        // An exit code on Windows does not fit an `ExitCode`.
        Ok(status) => process::exit(status),
        Err(error) => {
            notice::tell(&error.to_string());
            ExitCode::from(error.status())
        }
    }
}

fn prepare(common: &CommonArgs) -> Result<Settings, CliError> {
    let mut settings = Settings::resolve(common)?;
    if settings.sources.is_empty() {
        settings.sources.push(PathBuf::from("."));
        settings.is_source_assumed = true;
        settings.replaced.spare_projects(&settings.sources)?;
    }
    settings.replaced.spare_stdin()?;
    Ok(settings)
}

fn supervise(args: &RunArgs, settings: &Settings) -> Result<i32, job::JobError> {
    let probe = args.probe.then(Probe::unpack).transpose().map_err(job::JobError::NoProbe)?;
    let mut witness = Some(Witness::before(args, &settings.rules));
    let mut job = Job::start(&args.command[0], &args.command[1..], probe.as_ref())?;
    // A fault of ours must cost neither the job its output nor the caller its status.
    let status = job.relay(|stream, bytes| {
        if panic::catch_unwind(AssertUnwindSafe(|| witness.as_mut().map(|it| it.watch(stream, bytes))))
            .is_err()
        {
            witness = None;
        }
    })?;
    // Finishing may end us with the job's own signal, after which nothing is dropped.
    drop(probe);
    if let Some(source) = job.lost_output.take() {
        CliError::Io { action: "pass on all of the job's output".to_owned(), source }.print();
    }
    let explain = || witness.map_or(Ok(()), |witness| explain(witness, job::shell_status(status), settings));
    if let Ok(Err(error)) = panic::catch_unwind(AssertUnwindSafe(explain)) {
        error.print();
    }
    Ok(job.finish(status))
}

fn explain(witness: Witness, status: i32, settings: &Settings) -> Result<(), CliError> {
    let (report, remark) = witness.testify(status, settings)?;
    if let Some(remark) = remark {
        notice::tell(&remark);
    }
    if report.incidents.is_empty() && settings.format == Format::Text {
        return output::save_with(settings, |format, options| render::render(&report, format, options));
    }
    // The job may have died in the middle of a line.
    let spaced = output::print(Stream::Stderr, "\n");
    output::emit(&report, settings, Stream::Stderr).and(spaced)?;
    fix::first_cause(&report, &[], settings)
}
