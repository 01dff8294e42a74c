//! A folder that the page was given, whose files are held in memory.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use crate::Evidence;
use crate::config::runs;
use crate::config::{File, Format, MAX_BYTES, Project};
use crate::input::Input;

/// `docs/web.md` states this for users.
const MAX_TOTAL_BYTES: u64 = 64 << 20;

/// Which of a folder's files are what, by their paths within it.
#[derive(Debug, Default, serde::Serialize)]
pub struct Sorted<'p> {
    /// The files of the run that wrote it, each to be read as a FILE is.
    pub run: Vec<&'p str>,
    /// If it is a project: the logs at its top.
    pub logs: Vec<&'p str>,
    /// And the files to [`Folder::add`].
    pub sources: Vec<&'p str>,
}

/// Takes each file's path and size.
pub fn sort_folder<'p>(files: &[(&'p str, u64)]) -> Sorted<'p> {
    let paths: Vec<&str> = files.iter().map(|(path, _)| *path).collect();
    let run = runs::members(&paths);
    if !run.is_empty() {
        return Sorted { run, ..Sorted::default() };
    }
    let is_source = |(path, size): &&(&str, u64)| {
        Format::of_name(path).is_some()
            && *size <= MAX_BYTES as u64
            && !path.starts_with('.')
            && !path.contains("/.")
    };
    let mut sources: Vec<_> = files.iter().filter(is_source).collect();
    // A data set's annotations must not crowd out the code.
    sources.sort_by_key(|(path, _)| (Format::of_name(path) == Some(Format::Json), path.matches('/').count()));
    let mut total = 0;
    let fitting = sources.into_iter().take_while(|(_, size)| {
        total += size + 4096;
        total <= MAX_TOTAL_BYTES
    });
    let logs = paths.into_iter().filter(|path| runs::is_loose_log(path)).collect();
    Sorted { run, logs, sources: fitting.map(|(path, _)| *path).collect() }
}

/// A project's files, which count as those of a `--source` folder do.
pub struct Folder {
    name: String,
    /// By the names that reports show.
    files: IndexMap<String, Arc<[u8]>>,
    project: OnceLock<Arc<Project>>,
}

impl Folder {
    /// Starts on a folder that reports will call `name`.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), files: IndexMap::new(), project: OnceLock::new() }
    }

    /// Adds the file at a path within it.
    pub fn add(&mut self, path: &str, bytes: &[u8]) {
        self.files.insert(format!("{}/{path}", self.name), bytes.into());
        self.project.take();
    }

    /// Adds it to a job whose logs have been added, as that job's or as the project of a run that worked.
    pub fn attach(&self, evidence: &mut Evidence, is_good: bool) {
        let file = |(path, bytes): (&String, &Arc<[u8]>)| {
            let bytes = bytes.clone();
            File::unopened(path, path[self.name.len()..].matches('/').count(), move || Ok(bytes.to_vec()))
        };
        let project = self.project.get_or_init(|| Arc::new(self.files.iter().filter_map(file).collect()));
        let before = evidence.inputs.len();
        evidence.inputs.push(Input::Project(project.clone()));
        let modules = self.files.keys().filter(|path| path.ends_with(".py")).cloned();
        evidence.add_modules(modules, |path| Some(self.files.get(path)?.to_vec()));
        if is_good {
            evidence.make_good(before);
        }
    }
}
