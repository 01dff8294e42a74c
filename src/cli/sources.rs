//! Finds the job's code under the paths that the user gave. Nothing outside them is opened.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use walkdir::{DirEntry, WalkDir};

use super::input::{read_whole, unreadable};
use super::project;
use crate::config::Project;
use crate::input::Input;
use crate::{Evidence, InputError};

/// Notebooks carry their images, so they may be far larger than their code.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// A search for a traceback's files gives up on a tree with more entries, such as a data set.
const MAX_ENTRIES_SEARCHED: usize = 200_000;
const FOREIGN_FOLDERS: &[&str] = &["site-packages", "dist-packages", "node_modules", "__pycache__"];
/// A folder that holds one of these is a virtual or conda environment.
const ENVIRONMENT_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta"];

/// The files under the folders that the user gave.
#[derive(Debug)]
pub struct Listing {
    /// By the names that reports show.
    code: IndexMap<String, PathBuf>,
    project: Arc<Project>,
    notes: Vec<String>,
}

impl Listing {
    fn of(folders: &[&PathBuf]) -> Self {
        let (mut code, mut others, mut notes) = (IndexMap::new(), Vec::new(), Vec::new());
        for folder in folders {
            let mut entries = walk(folder);
            for entry in entries.by_ref().take(MAX_ENTRIES_SEARCHED).flatten() {
                others.extend(project::file(&entry));
                code.extend(is_code(&entry).then(|| (display(entry.path()), entry.into_path())));
            }
            if entries.next().is_some() {
                let folder = folder.display();
                notes.push(format!(
                    "Only the first {MAX_ENTRIES_SEARCHED} entries of {folder} were searched."
                ));
            }
        }
        Self { code, project: Arc::new(others.into_iter().collect()), notes }
    }
}

/// Adds each file in `paths` to `evidence`, and from the folders the files that the job runs.
///
/// `listing` is kept so that many jobs cost one search.
pub fn attach(
    evidence: &mut Evidence,
    paths: &[PathBuf],
    listing: &OnceLock<Listing>,
) -> Result<(), InputError> {
    let mut folders = Vec::new();
    for path in paths {
        if is_folder(path)? { folders.push(path) } else { evidence.add_source(&display(path), &read(path)?) }
    }
    if !folders.is_empty() {
        let listing = listing.get_or_init(|| Listing::of(&folders));
        evidence.inputs.push(Input::Project(listing.project.clone()));
        evidence.inputs.extend(listing.notes.iter().cloned().map(Input::Note));
        evidence.add_modules(listing.code.keys().cloned(), |name| read(listing.code.get(name)?).ok());
    }
    Ok(())
}

/// Everything under `folder` that is the user's own, in name order. Links are not followed.
pub(super) fn walk(folder: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry))
}

fn is_foreign(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_environment = || ENVIRONMENT_MARKERS.iter().any(|marker| entry.path().join(marker).exists());
    entry.file_type().is_dir()
        && (name.starts_with('.') || FOREIGN_FOLDERS.contains(&&*name) || is_environment())
}

pub(super) fn is_code(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file() && (extension == "py" || extension == "ipynb")
}

pub(super) fn is_folder(path: &Path) -> Result<bool, InputError> {
    Ok(path.metadata().map_err(|error| unreadable(&display(path), &error))?.is_dir())
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, InputError> {
    read_whole(path, MAX_FILE_BYTES).map_err(|error| unreadable(&display(path), &error))
}

/// The path as reports show it.
pub(super) fn display(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}
