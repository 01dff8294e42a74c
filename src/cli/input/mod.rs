//! Reads files, folders and standard input into evidence.

mod file;
mod folder;
mod live;
mod whole;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use self::folder::Contents;
use self::live::Tee;
pub use self::whole::read_whole;
use super::error::CliError;
use super::pipe::read_some;
use super::spare::Replaced;
use crate::config::pickled;
use crate::input::Input;
use crate::scan::FULL_BYTES;
use crate::{Evidence, InputError, LogReader, Rules};

const STDIN: &str = "<stdin>";
const CHUNK: usize = 256 << 10;

pub struct ReadOptions<'a> {
    /// Copy the input to standard output as it arrives.
    pub tee: bool,
    /// Standard error is a terminal: show progress and hints there.
    pub progress: bool,
    /// What must not be among the input.
    pub replaced: &'a Replaced,
}

/// Reads one job's files, runs' folders, and `-`. No paths mean standard input.
///
/// An empty file beside others is no error, since a job's `.err` often is.
pub fn read_job(paths: &[PathBuf], rules: &Rules, options: &ReadOptions) -> Result<Evidence, CliError> {
    options.replaced.spare(paths)?;
    let (mut logs, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        if path.is_dir() {
            let run = Contents::of(path)?.run()?;
            seen.extend(run.iter().cloned());
            logs.extend(run);
        } else if seen.insert(path.clone()) {
            logs.push(path.clone());
        }
    }
    options.replaced.spare_found(&logs)?;
    if logs.is_empty() {
        return read_stdin(rules, options);
    }
    let size = |path| fs::metadata(path).map_or(0, |metadata| metadata.len());
    let files = large_files(&logs.iter().map(size).collect::<Vec<_>>());
    let (mut evidence, mut empty) = (Evidence::default(), Vec::new());
    for path in &logs {
        let read = if path == Path::new("-") {
            read_stdin(rules, options)
        } else {
            read_file(path, files, rules, options).map_err(CliError::from)
        };
        match read {
            Ok(more) => evidence.merge(more),
            Err(error @ CliError::Input(InputError::Empty { .. })) => empty.push(error),
            Err(error) => return Err(error),
        }
    }
    match empty.into_iter().next() {
        Some(error) if evidence.inputs.is_empty() => Err(error),
        _ => Ok(evidence),
    }
}

/// Reads what `--good` names. Also gives the folders that are no run's, but the project as it then was.
pub fn read_good(
    paths: &[PathBuf],
    rules: &Rules,
    replaced: &Replaced,
) -> Result<(Evidence, Vec<PathBuf>), CliError> {
    if paths.iter().any(|path| path == Path::new("-")) {
        let reason = "--good takes a file or a folder, since standard input is the failed run's".to_owned();
        return Err(InputError::Unreadable { name: "-".to_owned(), reason }.into());
    }
    let (mut files, mut projects) = (Vec::new(), Vec::new());
    for path in paths {
        match path.is_dir().then(|| Contents::of(path)).transpose()? {
            Some(contents) if contents.run().is_err() => {
                files.extend(contents.loose_logs());
                projects.push(path.clone());
            }
            _ => files.push(path.clone()),
        }
    }
    let options = ReadOptions { tee: false, progress: false, replaced };
    let evidence = if files.is_empty() { Evidence::default() } else { read_job(&files, rules, &options)? };
    Ok((evidence, projects))
}

/// Among how many files the budget of memory must be shared.
pub fn large_files(sizes: &[u64]) -> usize {
    // An archive may claim any size for its entries.
    let fits = sizes.iter().copied().fold(0, u64::saturating_add) <= FULL_BYTES as u64;
    if fits { 1 } else { sizes.iter().filter(|&&size| size > (FULL_BYTES / sizes.len() / 4) as u64).count() }
}

fn read_file(
    path: &Path,
    files: usize,
    rules: &Rules,
    options: &ReadOptions,
) -> Result<Evidence, InputError> {
    let name = path.display().to_string();
    if path.ends_with(pickled::NAME) {
        return Ok(Evidence { inputs: vec![Input::source(&name, &super::sources::read(path)?)] });
    }
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    let reader = LogReader::one_of(files, &name, &rules.triggers());
    match file.metadata() {
        Ok(metadata) if metadata.is_file() && !options.tee => {
            file::read(&name, file, metadata.len(), reader, options)
        }
        _ => pump(&name, file, reader, options),
    }
}

fn read_stdin(rules: &Rules, options: &ReadOptions) -> Result<Evidence, CliError> {
    options.replaced.spare_stdin()?;
    let reader = LogReader::new(STDIN, rules);
    match file::redirected_stdin() {
        Some((file, size)) if !options.tee => Ok(file::read(STDIN, file, size, reader, options)?),
        _ => live::read_stdin(reader, options),
    }
}

fn pump(
    name: &str,
    mut stream: impl Read,

    mut reader: LogReader,
    options: &ReadOptions,
) -> Result<Evidence, InputError> {
    let (mut buffer, mut tee) = (vec![0; CHUNK], Tee::new(options.tee));
    loop {
        let count = read_some(&mut stream, &mut buffer).map_err(|error| unreadable(name, &error))?;
        let is_wanted = tee.pass(&buffer[..count]);
        // Input that is no log is still passed through; `finish` repeats the error.
        let is_refused = reader.feed(&buffer[..count]).is_err() && !options.tee;
        if count == 0 || !is_wanted || is_refused {
            return reader.finish();
        }
    }
}

pub fn unreadable(name: &str, error: &io::Error) -> InputError {
    InputError::Unreadable { name: name.to_owned(), reason: super::error::reason(error) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_whose_sum_overflows_are_large() {
        assert_eq!(super::large_files(&[1 << 63, 1 << 63]), 2);
    }
}
