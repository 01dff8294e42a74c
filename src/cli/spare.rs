//! Keeps `--output` from overwriting what a command reads.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use same_file::{Handle, is_same_file};

use super::args::OutputArg;
use super::error::CliError;
use crate::config::Format;

/// How much of a file's start tells what it is.
pub const OPENING_BYTES: usize = 4096;

/// The files that outputs will replace, each with its length. A new file, a pipe or a device has nothing to lose.
#[derive(Debug, Default)]
pub struct Replaced(Vec<(PathBuf, u64)>);

impl Replaced {
    pub fn by<'a>(outputs: impl IntoIterator<Item = &'a OutputArg>) -> Self {
        let existing = |output: &OutputArg| Some((output.path.clone(), length(&output.path)?));
        Self(outputs.into_iter().filter_map(existing).collect())
    }

    /// Refuses if one of `inputs` is among them, under any name.
    pub fn spare(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), CliError> {
        let mut inputs = inputs.into_iter().take_while(|_| !self.0.is_empty());
        inputs.find(|input| self.holds(input.as_ref())).map_or(Ok(()), |input| refuse(input.as_ref()))
    }

    /// As `spare`, for the files of a folder, where the last run may have left its report.
    pub fn spare_found(&self, inputs: &[PathBuf]) -> Result<(), CliError> {
        self.spare(inputs.iter().filter(|input| self.holds(input) && !is_report(input)))
    }

    /// Spares the code, configurations and scripts below `folders`.
    pub fn spare_projects(&self, folders: &[PathBuf]) -> Result<(), CliError> {
        let is_source = |path: &&Path| {
            let name = path.to_string_lossy();
            let is_below = |path: PathBuf| {
                folders.iter().any(|folder| folder.canonicalize().is_ok_and(|it| path.starts_with(it)))
            };
            (Format::of_name(&name).is_some() || name.ends_with(".ipynb"))
                && path.canonicalize().is_ok_and(is_below)
                && !is_report(path)
        };
        self.paths().find(is_source).map_or(Ok(()), refuse)
    }

    /// Spares the file that standard input is redirected from.
    pub fn spare_stdin(&self) -> Result<(), CliError> {
        let is_it = |path: &&Path| Handle::stdin().is_ok_and(|it| Handle::from_path(path).ok() == Some(it));
        self.paths().find(is_it).map_or(Ok(()), refuse)
    }

    /// A pipe does not tell which file feeds it, so the file is known by how it starts.
    pub fn spare_piped(&self, start: &[u8]) -> Result<(), CliError> {
        self.paths().find(|path| !start.is_empty() && opening(path) == start).map_or(Ok(()), refuse)
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// Lengths come first, since comparing opens both files, and opening a pipe would wait for its writer.
    fn holds(&self, input: &Path) -> bool {
        let own = length(input);
        self.0.iter().any(|(path, length)| own == Some(*length) && is_same_file(path, input).unwrap_or(false))
    }
}

/// Whether a regular file is empty, or opens as whyoom's reports do.
pub fn is_report(path: &Path) -> bool {
    if length(path).is_none() {
        return false;
    }
    let text = crate::scan::decode(&opening(path));
    let first = text.lines().next().unwrap_or_default();
    let is_json = text.strip_prefix("{\n  ").is_some_and(|fields| {
        fields.starts_with("\"schema_version\": 1,\n")
            && ["\n  \"totals\": {", "\n  \"incidents\": ["].iter().any(|field| fields.contains(field))
            || fields.starts_with("\"$schema\": \"https://json.schemastore.org/sarif")
    });
    let is_junit = first.starts_with("<?xml") && text.contains("<testsuites name=\"whyoom\"");
    let is_github = first.starts_with("::") && first.contains("title=whyoom")
        || first.starts_with("whyoom: No ") && text.lines().all(|line| line.starts_with("whyoom: "));
    text.is_empty() || is_json || is_junit || is_github || is_headline(first.trim_start_matches("## "))
}

/// A triage's first line, without a baseline or with one.
fn is_headline(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    (rest.starts_with(" job: ") || rest.starts_with(" jobs: ")) && rest.contains(" ran out of memory")
        || line.starts_with("Failures: ") && line.contains(" new")
}

fn length(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}

fn opening(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    // What cannot be read must not pass for empty.
    File::open(path)
        .and_then(|file| file.take(OPENING_BYTES as u64).read_to_end(&mut bytes))
        .map_or(vec![0], |_| bytes)
}

fn refuse(input: &Path) -> Result<(), CliError> {
    Err(CliError::Usage(format!("--output would overwrite the input {}", input.display())))
}
