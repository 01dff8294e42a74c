//! Finds the file that a command or another file names, among those that the user gave.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::config::{File, Format, Node, Project, UNKNOWN};
use crate::input::Inputs;
use crate::place::{SEPARATORS, file_name, path_parts};
use crate::site::Text;

const MAX_NOTES: usize = 8;

pub struct Files<'a> {
    /// What the user named, and so vouches for.
    pub configs: &'a [&'a File],
    pub scripts: &'a [&'a File],
    projects: &'a [&'a Project],
    /// The failed run's folders, in which a run that worked may look up what its own command names.
    lent: &'a [&'a Project],
    notes: RefCell<IndexSet<String>>,
}

impl<'a> Files<'a> {
    pub fn of(inputs: &'a Inputs<'a>) -> Self {
        let lent = inputs.failed.as_ref().map_or(&[][..], |failed| &failed.projects);
        Self {
            configs: &inputs.configs,
            scripts: &inputs.scripts,
            projects: &inputs.projects,
            lent,
            notes: RefCell::default(),
        }
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().insert(note.into());
    }

    /// Runs `work`, and forgets what it had to say.
    pub fn quietly<T>(&self, work: impl FnOnce() -> T) -> T {
        let count = self.notes.borrow().len();
        let result = work();
        self.notes.borrow_mut().truncate(count);
        result
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_inner().into_iter().take(MAX_NOTES).collect()
    }

    pub fn text(&self, file: &'a File) -> Option<&'a Arc<Text>> {
        file.text().map_err(|note| self.note(note)).ok()
    }

    pub fn tree(&self, file: &'a File) -> Option<&'a Node> {
        file.tree().map_err(|note| self.note(note)).ok()
    }

    /// The files of these formats in the folders that the user gave.
    pub fn found(&self, formats: &[Format]) -> impl Iterator<Item = &'a File> {
        self.projects.iter().flat_map(|project| &project.files).filter(|file| formats.contains(&file.format))
    }

    /// The file at `name`, taken from each of `folders` in turn, or else the one whose path ends as `name` does.
    pub fn find(&self, name: &str, folders: &[&str]) -> Option<&'a File> {
        self.find_sharing(name, folders, 1)
    }

    /// The same, where a match by the ending needs `least` parts.
    pub fn find_sharing(&self, name: &str, folders: &[&str], least: usize) -> Option<&'a File> {
        let last = file_name(name);
        let named =
            self.configs.iter().chain(self.scripts).copied().filter(|file| file_name(&file.path) == last);
        let found = self.projects.iter().chain(self.lent).flat_map(|project| project.called(last));
        let namesakes: Vec<(&File, Vec<&str>)> =
            named.chain(found).map(|file| (file, parts(&file.path))).collect();
        let exact = folders.iter().find_map(|folder| {
            let path = format!("{folder}/{name}");
            let wanted = parts(&path);
            namesakes.iter().find(|(_, own)| *own == wanted)
        });
        if let Some((file, _)) = exact {
            return Some(file);
        }
        // The folder that the job ran in is seldom the one that the user has now.
        let known =
            name.rsplit_once(UNKNOWN).map_or(Some(name), |(_, rest)| Some(rest.split_once('/')?.1))?;
        let wanted: Vec<&str> = parts(known).into_iter().filter(|part| *part != "..").collect();
        let near = parts(folders.first().unwrap_or(&""));
        let scored = namesakes.iter().filter_map(|(file, own)| {
            let shared =
                own.iter().rev().zip(wanted.iter().rev()).take_while(|(one, other)| one == other).count();
            let nearness = own.iter().zip(&near).take_while(|(one, other)| one == other).count();
            (shared >= wanted.len().min(file.depth).max(least) && !file.is_record()).then_some((
                (shared, nearness, Reverse(file.depth)),
                *file,
                own,
            ))
        });
        let scored: Vec<_> = scored.collect();
        let (best, file, path) = scored.iter().rev().max_by_key(|(score, ..)| *score)?;
        scored.iter().all(|(score, _, other)| score < best || other == path).then_some(file)
    }
}

/// The folder that holds a file.
pub fn folder(path: &str) -> &str {
    path[..path.len() - file_name(path).len()].trim_end_matches(SEPARATORS)
}

/// A path's parts, with `.` and `..` worked out.
pub fn parts(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path_parts(path) {
        if parts.pop_if(|last| part == ".." && *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts
}

/// Whether a value is the path of a configuration.
pub fn names_configuration(value: &str) -> bool {
    matches!(Format::of_name(value), Some(Format::Yaml | Format::Json | Format::Toml | Format::Python))
        && !value.contains(['\n', '{', '*'])
}

/// A path as a note shows it.
pub fn shown(name: &str) -> String {
    name.replace(UNKNOWN, "…").chars().take(200).collect()
}
