//! Finds one job's files in a run's folder, or in one that `torchrun --log-dir` wrote.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::InputError;
use crate::config::runs::{self, Runs};

/// How far below its folder a run's files lie, and how many entries are looked at.
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 200_000;

/// What a folder holds.
pub struct Contents<'p> {
    folder: &'p Path,
    /// Within the folder, with `/` between their parts.
    files: Vec<String>,
    workers: Vec<Worker>,
}

impl<'p> Contents<'p> {
    pub fn of(folder: &'p Path) -> Result<Self, InputError> {
        let mut contents = Self { folder, files: Vec::new(), workers: Vec::new() };
        for entry in
            WalkDir::new(folder).max_depth(MAX_DEPTH).sort_by_file_name().into_iter().take(MAX_ENTRIES)
        {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path());
                    contents.files.push(inner.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
                }
                Ok(entry) => {
                    contents.workers.extend(Worker::at(entry.path()).filter(|_| entry.depth() < MAX_DEPTH))
                }
                Err(error) if error.depth() == 0 => {
                    return Err(super::unreadable(&folder.display().to_string(), &error.into()));
                }
                Err(_) => {}
            }
        }
        contents.workers.sort();
        Ok(contents)
    }

    /// The files of the run that wrote the folder; torchrun's by attempt and rank.
    pub fn run(&self) -> Result<Vec<PathBuf>, InputError> {
        let name = self.folder.display().to_string();
        let refuse = |what: &str, instead: &str| {
            let reason = format!("it {what}; name {instead}, or run `whyoom triage {name}` for many jobs");
            Err(InputError::Unreadable { name: name.clone(), reason })
        };
        let paths: Vec<&str> = self.files.iter().map(String::as_str).collect();
        let mut files: Vec<PathBuf> =
            runs::members(&paths).into_iter().map(|path| self.folder.join(path)).collect();
        match self.workers.first().zip(self.workers.last()) {
            Some((first, last)) if first.run == last.run => {
                files.extend(self.workers.iter().flat_map(Worker::files))
            }
            Some(_) if files.is_empty() => return refuse("holds several torchrun runs", "one job's folders"),
            _ => {}
        }
        match Runs::among(paths.iter().copied()).folders().last() {
            _ if !files.is_empty() => Ok(files),
            Some(inner) if !inner.is_empty() => {
                refuse("is a folder", &format!("one run's, such as {}", self.folder.join(inner).display()))
            }
            _ => refuse("is a folder", "one job's files"),
        }
    }

    /// The logs at the top of a folder that is no run's.
    pub fn loose_logs(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().filter(|path| runs::is_loose_log(path)).map(|path| self.folder.join(path))
    }
}

/// `RUN/attempt_N/LOCAL_RANK/`
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worker {
    run: Option<PathBuf>,
    attempt: Option<u32>,
    local_rank: u32,
    folder: PathBuf,
}

impl Worker {
    fn at(folder: &Path) -> Option<Self> {
        let local_rank = folder.file_name()?.to_str()?.parse().ok()?;
        let attempt = || folder.parent()?.file_name()?.to_str()?.strip_prefix("attempt_")?.parse().ok();
        let run = folder.ancestors().nth(2).map(Path::to_owned);
        let worker = Self { run, attempt: attempt(), local_rank, folder: folder.to_owned() };
        (!worker.files().is_empty()).then_some(worker)
    }

    fn files(&self) -> Vec<PathBuf> {
        let file = |name: &str| Some(self.folder.join(name)).filter(|path| path.is_file());
        // error.json repeats the traceback, and is all there is when the streams were not redirected.
        file("stdout.log").into_iter().chain(file("stderr.log").or_else(|| file("error.json"))).collect()
    }
}
