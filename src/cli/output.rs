//! Writes reports to the terminal, a pipe and files.

use std::io::{self, IsTerminal};
use std::{env, fs};

use super::args::ColorChoice;
use super::error::CliError;
use super::pipe::write_now;
use super::settings::Settings;
use super::{replace, repository};
use crate::Report;
use crate::render::{self, Format, Options};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Writes `report` to `stream` as `--format` says, and to each `--output` file.
pub fn emit(report: &Report, settings: &Settings, stream: Stream) -> Result<(), CliError> {
    emit_with(settings, stream, |format, options| render::render(report, format, options))
}

/// As [`emit`], for anything else that can be written in every format.
///
/// One destination that fails does not keep the result from the others.
pub fn emit_with(
    settings: &Settings,
    stream: Stream,
    write: impl Fn(Format, &Options) -> String,
) -> Result<(), CliError> {
    // A patch takes the report's place.
    let report = || write(settings.format, &options(settings, stream));
    let printed = if settings.diff { Ok(()) } else { print(stream, report()) };
    printed.and(save_with(settings, write))
}

/// Writes only the `--output` files, and the folders that they need.
pub fn save_with(settings: &Settings, write: impl Fn(Format, &Options) -> String) -> Result<(), CliError> {
    let mut outcome = Ok(());
    for output in &settings.outputs {
        let text = write(output.format, &file_options(settings));
        let folder = output.path.parent().map_or(Ok(()), fs::create_dir_all);
        let saved = folder.and_then(|()| replace::write(&output.path, text.as_bytes()));
        outcome = outcome.and(saved.map_err(CliError::io("write", &output.path)));
    }
    outcome
}

/// Writes `text` as it is. A reader that has gone away, as `head` does, is no error.
pub fn print(stream: Stream, text: impl AsRef<[u8]>) -> Result<(), CliError> {
    replace::survive_size_limit();
    let sent = match stream {
        Stream::Stdout => write_now(&mut io::stdout().lock(), text.as_ref()),
        Stream::Stderr => write_now(&mut io::stderr().lock(), text.as_ref()),
    };
    match sent {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(CliError::Io { action: "write the output".to_owned(), source })
        }
        _ => Ok(()),
    }
}

/// How to write for `stream`: in colour and to its width if it is a terminal.
pub fn options(settings: &Settings, stream: Stream) -> Options {
    let (is_terminal, size) = match stream {
        Stream::Stdout => (io::stdout().is_terminal(), terminal_size::terminal_size_of(io::stdout())),
        Stream::Stderr => (io::stderr().is_terminal(), terminal_size::terminal_size_of(io::stderr())),
    };
    let mut options = Options { offers_fix: !settings.fix, ..file_options(settings) };
    let columns = || env::var("COLUMNS").ok()?.parse().ok().filter(|columns| *columns > 0);
    options.width = size.map(|(width, _)| usize::from(width.0)).or_else(columns).unwrap_or(options.width);
    options.color = match settings.color {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        ColorChoice::Auto => {
            let is_declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            is_terminal && !is_declined && env::var_os("TERM").is_none_or(|term| term != "dumb")
        }
    };
    // On its own, `colored` would judge by standard output alone.
    colored::control::set_override(options.color);
    options
}

fn file_options(settings: &Settings) -> Options {
    let (verbose, anonymize) = (settings.verbose, settings.anonymize);
    Options { verbose, anonymize, in_repository: repository::relative, ..Options::default() }
}
