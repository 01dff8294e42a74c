//! Finds the logs under the given paths, and sorts them into jobs.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;
use rustc_hash::FxHashSet;
use walkdir::WalkDir;
use zip::ZipArchive;
use zip::result::ZipResult;

use super::naming::{self, Age, has_extension};
use super::report::FileError;
use crate::cli::error::CliError;
use crate::config::Format;
use crate::config::runs::{self, Role, Runs};
use crate::incident::job_id;

/// What runs leave beside their logs. Such files are passed over inside folders and archives.
const NOT_LOGS: &[&str] = &[
    "a",
    "arrow",
    "bin",
    "ckpt",
    "css",
    "csv",
    "db",
    "distcp",
    "gguf",
    "gif",
    "h5",
    "jpeg",
    "jpg",
    "js",
    "lock",
    "model",
    "mp4",
    "npy",
    "npz",
    "o",
    "onnx",
    "parquet",
    "pb",
    "pdf",
    "pickle",
    "pkl",
    "png",
    "pt",
    "pth",
    "py",
    "pyc",
    "safetensors",
    "sbatch",
    "sh",
    "so",
    "sqlite",
    "svg",
    "toml",
    "wandb",
    "wav",
    "webp",
    "whl",
    "yaml",
    "yml",
];
const NOT_LOG_FOLDERS: &[&str] =
    &[".git", ".ipynb_checkpoints", ".venv", "__MACOSX", "__pycache__", "site-packages"];

pub type Archive = ZipArchive<BufReader<File>>;

/// A file, on disk or in an archive.
#[derive(Debug)]
pub struct Part {
    /// What reports call it, with `/` between folders on every system.
    pub name: String,
    pub path: Arc<Path>,
    /// Its place in the zip archive at `path`.
    pub entry: Option<Entry>,
}

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub index: usize,
    size: u64,
}

impl Part {
    pub fn size(&self) -> u64 {
        let on_disk = || fs::metadata(&self.path).map_or(0, |metadata| metadata.len());
        self.entry.map_or_else(on_disk, |entry| entry.size)
    }
}

#[derive(Debug)]
pub enum Task {
    Job {
        name: String,
        parts: Vec<Part>,
    },
    /// It holds any number of jobs if it is a JUnit report.
    Xml(Part),
}

impl Task {
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Job { parts, .. } => parts,
            Self::Xml(part) => std::slice::from_ref(part),
        }
    }
}

pub struct Discovery<'a> {
    job_pattern: Option<&'a Regex>,
    /// whyoom's own reports, which quote the failures that they describe.
    own_files: Vec<PathBuf>,
    seen: FxHashSet<String>,
    /// Each with its job, if its place in an archive tells that.
    logs: Vec<(Part, Option<String>)>,
    /// What counts only in a run's folder.
    records: Vec<Part>,
    xml: Vec<Part>,
    errors: Vec<FileError>,
}

impl<'a> Discovery<'a> {
    pub fn new<'p>(job_pattern: Option<&'a Regex>, own_files: impl Iterator<Item = &'p PathBuf>) -> Self {
        let own_files = own_files.filter_map(|path| path.canonicalize().ok()).collect();
        Self {
            job_pattern,
            own_files,
            seen: FxHashSet::default(),
            logs: Vec::new(),
            records: Vec::new(),
            xml: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub fn add(&mut self, path: &Path) {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.add_folder(path),
            // A CI service's download may have any name.
            Ok(metadata) if metadata.is_file() && starts_like_zip(path) => self.add_archive(path),
            Ok(_) => self.add_file(path),
            Err(error) => self.errors.push(unreadable(&display(path), error)),
        }
    }

    pub fn finish(mut self) -> (Vec<Task>, Vec<FileError>) {
        let jobs = self.jobs().into_iter().map(|(name, mut parts)| {
            parts.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
            Task::Job { name, parts: parts.into_iter().map(|(_, part)| part).collect() }
        });
        // Reports go first, since one may be as much work as a thousand logs.
        (self.xml.into_iter().map(Task::Xml).chain(jobs).collect(), self.errors)
    }

    fn jobs(&mut self) -> BTreeMap<String, Vec<(Age, Part)>> {
        let (logs, mut records) = (std::mem::take(&mut self.logs), std::mem::take(&mut self.records));
        let runs =
            Runs::among(logs.iter().map(|(part, _)| part).chain(&records).map(|part| part.name.as_str()));
        let run_of = |part: &Part, role: &Role<'_>| match role {
            // A scheduler's logs are those of one attempt each.
            Role::Member(folder) if job_id(&part.name).is_none() => {
                Some(if folder.is_empty() { "." } else { folder.trim_end_matches('/') }.to_owned())
            }
            _ => None,
        };
        let mut jobs: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (part, job) in logs {
            let (role, by_name) = (runs.role(&part.name), naming::membership(&part.name));
            let run = run_of(&part, &role);
            if run.is_some() && Format::of_name(&part.name).is_some() {
                records.push(part);
            } else if role != Role::Litter {
                let job = self.job_by_pattern(&part.name).or(job).or(run).unwrap_or(by_name.job);
                jobs.entry(job).or_insert_with(|| Vec::with_capacity(1)).push((by_name.age, part));
            }
        }
        runs::drop_superseded(&mut records, |part| &part.name);
        for part in records {
            let job = run_of(&part, &runs.role(&part.name))
                .map(|run| self.job_by_pattern(&part.name).unwrap_or(run));
            if let Some(parts) = job.and_then(|job| jobs.get_mut(&job)) {
                parts.push((Age::Current, part));
            }
        }
        jobs
    }

    fn add_record(&mut self, part: impl FnOnce() -> Part, file: &str) {
        if Format::of_name(file).is_some() || has_extension(file, &["bin", "wandb"]) {
            self.records.extend(Some(part()).filter(|part| self.seen.insert(part.name.clone())));
        }
    }

    fn add_folder(&mut self, folder: &Path) {
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !NOT_LOG_FOLDERS.iter().any(|name| entry.file_name() == *name)
        };
        for entry in WalkDir::new(folder).into_iter().filter_entry(is_wanted) {
            match entry {
                Err(error) => {
                    let path = display(error.path().unwrap_or(folder));
                    self.errors.push(unreadable(
                        &path,
                        error.into_io_error().unwrap_or(std::io::ErrorKind::Other.into()),
                    ));
                }
                Ok(entry) => {
                    let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
                    // A link to a folder is not followed; one that leads nowhere is reported when it is read.
                    let is_link_to_file = entry.path_is_symlink() && (path.is_file() || !path.exists());
                    if !(entry.file_type().is_file() || is_link_to_file) || self.is_own(path) {
                        continue;
                    }
                    if !may_be_log(&name) {
                        self.add_record(
                            || Part { name: display(path), path: path.into(), entry: None },
                            &name,
                        );
                        continue;
                    }
                    if has_extension(&name, &["zip"]) { self.add_archive(path) } else { self.add_file(path) }
                }
            }
        }
    }

    fn is_own(&self, path: &Path) -> bool {
        let mut namesakes = self.own_files.iter().filter(|own| own.file_name() == path.file_name());
        namesakes.any(|own| path.canonicalize().is_ok_and(|path| path == *own))
    }

    fn add_file(&mut self, path: &Path) {
        self.add_part(Part { name: display(path), path: path.into(), entry: None }, None);
    }

    fn add_archive(&mut self, path: &Path) {
        let (archive_name, path): (_, Arc<Path>) = (display(path), path.into());
        let entries = match entries(&path) {
            Ok(entries) => entries,
            Err(error) => return self.errors.push(FileError::new(&archive_name, error)),
        };
        let github_jobs: HashSet<&str> = entries.iter().filter_map(|(name, _)| github_title(name)).collect();
        let has_steps = entries.iter().any(|(name, _)| name.ends_with("/1_Set up job.txt"));
        for (name, entry) in &entries {
            let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
            let is_foreign = folder.split('/').any(|part| NOT_LOG_FOLDERS.contains(&part));
            // GitHub Actions has each job's log as `N_JOB.txt`, and again step by step as `JOB/N_STEP.txt`.
            if file.is_empty() || is_foreign || github_jobs.contains(folder) {
                continue;
            }
            let part =
                Part { name: format!("{archive_name}/{name}"), path: Arc::clone(&path), entry: Some(*entry) };
            if !may_be_log(file) {
                self.add_record(|| part, file);
                continue;
            }
            let is_step = !folder.is_empty() && github_title(file).is_some() && has_steps;
            self.add_part(part, is_step.then(|| format!("{archive_name}/{folder}")));
        }
    }

    fn add_part(&mut self, part: Part, job: Option<String>) {
        if !self.seen.insert(part.name.clone()) {
            return;
        }
        if has_extension(&part.name, &["xml"]) {
            return self.xml.push(part);
        }
        self.logs.push((part, job));
    }

    /// What the pattern's groups match, or all that it matches if it has none.
    fn job_by_pattern(&self, name: &str) -> Option<String> {
        let captures = self.job_pattern?.captures(name)?;
        let groups: Vec<&str> = captures.iter().skip(1).flatten().map(|group| group.as_str()).collect();
        Some(if groups.is_empty() { captures[0].to_owned() } else { groups.join("/") })
            .filter(|job| !job.is_empty())
    }
}

pub fn open_archive(path: &Path) -> ZipResult<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?))
}

fn entries(path: &Path) -> Result<Vec<(String, Entry)>, String> {
    let damaged = |error| format!("it cannot be read as a zip archive ({error})");
    let mut archive = open_archive(path).map_err(damaged)?;
    // Entries that share their data let a few megabytes unpack to terabytes.
    if archive.has_overlapping_entries().map_err(damaged)? {
        return Err("its entries overlap, as in a zip bomb".to_owned());
    }
    let entry = |index| {
        let data = archive.by_index_data(index).map_err(damaged)?;
        Ok((String::from_utf8_lossy(data.name_raw()).replace('\\', "/"), Entry { index, size: data.size() }))
    };
    (0..archive.len()).map(entry).collect()
}

/// The `TITLE` of `3_TITLE.txt`.
fn github_title(name: &str) -> Option<&str> {
    let (number, title) = name.strip_suffix(".txt")?.split_once('_')?;
    number.parse::<i32>().is_ok().then_some(title)
}

fn starts_like_zip(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PK\x03\x04"
}

fn may_be_log(name: &str) -> bool {
    let is_litter = name == ".DS_Store" || name.starts_with("._") || name.contains(".tfevents.");
    !is_litter && !has_extension(name, NOT_LOGS)
}

fn display(path: &Path) -> String {
    let may_be_dotted = path.as_os_str().as_encoded_bytes().starts_with(b".");
    let path = if may_be_dotted { path.strip_prefix(".").unwrap_or(path) } else { path };
    let name = path.to_str().map_or_else(|| path.to_string_lossy(), Into::into);
    if cfg!(windows) { name.replace('\\', "/") } else { name.into_owned() }
}

pub fn unreadable(name: &str, error: std::io::Error) -> FileError {
    FileError { file: name.to_owned(), message: CliError::io("read", Path::new(name))(error).to_string() }
}
