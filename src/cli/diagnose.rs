//! The commands that give one report: `whyoom FILE...` and `whyoom check`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;

use super::args::{Cli, CommonArgs, LogArgs};
use super::error::CliError;
use super::input::{self, ReadOptions};
use super::output::{self, Stream};
use super::settings::Settings;
use super::{check, fix, gate};
use crate::error::suggestion;
use crate::render::{Options, render};

/// Diagnoses one job from its logs.
pub fn logs(args: &LogArgs, settings: &Settings) -> Result<ExitCode, CliError> {
    settings.without_baseline()?;
    args.files.first().map_or(Ok(()), |first| refuse_misspelt_command(first))?;
    let tee = args.tee || settings.tee;
    let options = ReadOptions { tee, progress: io::stderr().is_terminal(), replaced: &settings.replaced };
    let evidence = input::read_job(&args.files, &settings.rules, &options)?;
    let report = settings.diagnose(evidence)?;
    output::emit(&report, settings, if tee { Stream::Stderr } else { Stream::Stdout })?;
    fix::first_cause(&report, &args.files, settings)?;
    Ok(gate::status(settings.gate.fails_on_logs(&report)))
}

/// Looks for memory faults in code, and says whether a job will fit.
pub fn code(paths: &[PathBuf], args: &CommonArgs, settings: &Settings) -> Result<ExitCode, CliError> {
    let (set_ups, code): (Vec<PathBuf>, Vec<PathBuf>) =
        paths.iter().cloned().partition(|path| check::is_set_up(path));
    let is_one_job = !set_ups.is_empty() || !args.fact.is_empty();
    if !args.good.is_empty() || !args.source.is_empty() && !is_one_job {
        return Err(CliError::Usage(
            "check reads only its PATHs; --good goes with a log, and --source with a configuration or --fact"
                .to_owned(),
        ));
    }
    settings.without_baseline()?;
    settings.replaced.spare(paths).and_then(|()| settings.replaced.spare_projects(paths))?;
    let mut report =
        if is_one_job { check::job(paths, &code, settings)? } else { check::check(paths, &settings.rules)? };
    settings.gate.drop_ignored_risks(&mut report);
    output::emit_with(settings, Stream::Stdout, |format, options| {
        render(&report, format, &Options { code_only: true, ..options.clone() })
    })?;
    fix::every_risk(&report, paths, settings)?;
    Ok(gate::status(settings.gate.fails_on_code(&report, &settings.rules)))
}

/// A misspelt command reaches us as the first file.
fn refuse_misspelt_command(first: &Path) -> Result<(), CliError> {
    let name = first.to_string_lossy();
    if first.exists() || !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return Ok(());
    }
    match suggestion(&name, Cli::command().get_subcommands().map(|command| command.get_name())) {
        hint if hint.is_empty() => Ok(()),
        hint => Err(CliError::Usage(format!("{name}: no such file or command{hint}"))),
    }
}
