//! The command line: the only place that touches files, processes and terminals.

mod args;
mod check;
mod config;
mod diagnose;
mod error;
mod fix;
mod gate;
mod input;
mod manual;
mod notice;
mod output;
mod pipe;
mod project;
mod replace;
mod repository;
mod rules;
mod run;
mod settings;
mod sources;
mod spare;
mod triage;
mod workers;

use std::process::ExitCode;

use clap::CommandFactory;

use args::{Cli, Command};
use error::CliError;
use settings::Settings;

/// The exit status when whyoom could not do its job.
const TROUBLE: u8 = 2;

/// Runs the command line.
pub fn main() -> ExitCode {
    let cli =
        Cli::from_words(&std::env::args_os().collect::<Vec<_>>()).unwrap_or_else(|error| refuse(&error));
    dispatch(cli).unwrap_or_else(|error| {
        error.print();
        ExitCode::from(TROUBLE)
    })
}

/// Prints help or a usage error, and exits. Under `whyoom run`, status 2 would pass for the job's.
fn refuse(error: &clap::Error) -> ! {
    let typed = Cli::command().ignore_errors(true).try_get_matches();
    if error.use_stderr() && typed.is_ok_and(|typed| typed.subcommand_name() == Some("run")) {
        _ = error.print();
        std::process::exit(run::TROUBLE.into());
    }
    error.exit()
}

fn dispatch(cli: Cli) -> Result<ExitCode, CliError> {
    if matches!(cli.command, None | Some(Command::Check { .. } | Command::Triage(_))) {
        // A spare core does this while the input is found and read. If no thread starts, it is done on demand.
        _ = std::thread::Builder::new().spawn(crate::fact::vocabulary::prepare);
    }
    let settings = || Settings::resolve(&cli.common);
    match &cli.command {
        None => diagnose::logs(&cli.logs, &settings()?),
        Some(Command::Check { paths }) => diagnose::code(paths, &cli.common, &settings()?),
        Some(Command::Run(args)) => Ok(run::run(args, &cli.common)),
        Some(Command::Triage(_) | Command::Rules { .. }) if cli.common.diff || cli.common.fix => {
            Err(CliError::Usage("--diff and --fix go with one job's logs, `check` or `run`".to_owned()))
        }
        Some(Command::Triage(args)) => triage::triage(args, &settings()?),
        Some(Command::Rules { command }) => rules::run(command, settings()?),
        Some(Command::Completions { shell }) => manual::completions(*shell),
        Some(Command::Man) => manual::man_page(),
    }
}
