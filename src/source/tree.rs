//! Chooses, among all the files of a project, those that one job runs.

use std::collections::{HashMap, HashSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::python::{Importer, Project, Request};
use super::{files, locate, names};
use crate::parse::traceback::Frame;
use crate::place::{SEPARATORS, file_name, shared_suffix};
use crate::size;

/// Imports are followed until this many files were opened, nearest first.
const MAX_FILES: usize = 100;
/// A syntax tree takes some forty times the memory of its text.
const MAX_BYTES: usize = 1 << 20;
/// Where every file is taken as a program, they share this much, but each gets `MIN_BYTES`.
#[cfg(feature = "cli")]
const SHARED_BYTES: usize = 256 << 20;
#[cfg(feature = "cli")]
const MIN_BYTES: usize = 256 << 10;
/// Of the files that a printed path fits equally well, this many are compared with the traceback.
const MAX_NAMESAKES: usize = 16;
const MAX_LISTED: usize = 3;

/// Gives a file's text, or nothing if it cannot be read.
pub type Read<'r> = &'r mut dyn FnMut(&str) -> Option<String>;

pub struct Tree<'p> {
    paths: &'p [String],
    project: Project<'p>,
    /// The bytes that one program may import.
    room: usize,
}

/// What following the imports gave.
#[derive(Default)]
pub struct Reached {
    /// As (path, text).
    pub files: Vec<(String, String)>,
    /// Imported, but unreadable or beyond the limits.
    pub skipped: Vec<String>,
}

impl<'p> Tree<'p> {
    pub fn new(paths: &'p [String]) -> Self {
        Self { paths, project: Project::new(paths.iter().map(String::as_str)), room: MAX_BYTES }
    }

    /// A tree whose every file will be followed in turn, so that a library is read many times over.
    #[cfg(feature = "cli")]
    pub fn of_programs(paths: &'p [String]) -> Self {
        Self { room: (SHARED_BYTES / paths.len().max(1)).clamp(MIN_BYTES, MAX_BYTES), ..Self::new(paths) }
    }

    /// The note on imported files that were not read.
    pub fn describe_skipped(&self, paths: &[String]) -> Option<String> {
        let listed = paths[..paths.len().min(MAX_LISTED)].join(", ");
        let others = paths.get(MAX_LISTED).map(|_| format!(" and {} more", paths.len() - MAX_LISTED));
        (!paths.is_empty()).then(|| {
            format!(
                "Imports were not followed into {listed}{}. A program gets up to {MAX_FILES} readable files and {} of code, nearest first.",
                others.unwrap_or_default(),
                size::show(self.room as u64)
            )
        })
    }

    /// The file that `frames` are in. Of those that share the longest end of their path it is one that has their
    /// lines, and then the least deep.
    pub fn named(&self, frames: &[Frame], read: Read<'_>) -> Option<usize> {
        let shared = |file: &usize| shared_suffix(&frames[0].file, &self.paths[*file]);
        let best = (0..self.paths.len()).map(|file| shared(&file)).max().filter(|best| *best > 0)?;
        let mut namesakes: Vec<usize> = (0..self.paths.len()).filter(|file| shared(file) == best).collect();
        namesakes.sort_by_key(|file| self.paths[*file].matches(SEPARATORS).count());
        let has_lines = |file: &&usize| {
            read(&self.paths[**file]).is_some_and(|text| {
                let line = |frame: &Frame| text.lines().nth(frame.line?.checked_sub(1)? as usize);
                frames.iter().all(|frame| line(frame).is_some_and(|line| locate::agrees(line, frame)))
            })
        };
        let compared = if namesakes.len() > 1 { MAX_NAMESAKES } else { 0 };
        namesakes.iter().take(compared).find(has_lines).or(namesakes.first()).copied()
    }

    /// The files that `starts` import, directly or not. The last start is the script that was run.
    pub fn imported(&self, starts: &[(usize, &str)], read: Read<'_>) -> Reached {
        let Some(&(script, script_text)) = starts.last() else { return Reached::default() };
        let mut given: HashMap<usize, &str> = starts.iter().copied().collect();
        let mut pending: VecDeque<usize> = starts.iter().rev().map(|(file, _)| *file).collect();
        let (mut seen, mut offers) = (HashSet::new(), Offers::default());
        let (mut reached, mut opened, mut room) = (Reached::default(), 0, self.room);
        while let Some(file) = pending.pop_front() {
            if !seen.insert(file) {
                continue;
            }
            let (path, start) = (&self.paths[file], given.remove(&file));
            let text = start.map(files::python_of).or_else(|| {
                opened += 1;
                let text = (opened <= MAX_FILES).then(|| read(path))?.filter(|text| text.len() <= room)?;
                room -= text.len();
                reached.files.push((path.clone(), text.clone()));
                Some(text)
            });
            let Some(text) = text else {
                reached.skipped.push(path.clone());
                continue;
            };
            let searches_everywhere = [script_text, &text].iter().any(|text| text.contains("sys.path"));
            let (importer, requests) = (Importer { file, script, searches_everywhere }, Request::all(&text));
            let is_package = start.is_none() && file_name(path) == "__init__.py";
            // What a package hands on is as near as the package.
            let mut handed_on = Vec::new();
            for request in &requests {
                let files = request.files(&self.project, importer);
                if !is_package {
                    pending.extend(files);
                } else if request.binds == "*" || offers.is_used(&request.binds, &text) {
                    handed_on.extend(files);
                } else {
                    offers
                        .unused
                        .entry(request.binds.clone())
                        .or_default()
                        .push((request.name.clone(), files));
                    continue;
                }
                request.name.iter().for_each(|name| offers.take(name, &mut handed_on));
            }
            if pending.is_empty() && handed_on.is_empty() && offers.unused.is_empty() {
                break;
            }
            let takes_all = requests.iter().any(|request| request.binds == "*");
            let lines = text.lines().filter(|line| !line.trim_start().starts_with("from "));
            let attributes =
                lines.flat_map(|line| line.split('.').skip(1)).filter_map(|it| names::in_text(it).next());
            for name in attributes.chain(names::in_text(&text).take_while(|_| takes_all && !is_package)) {
                offers.take(name, &mut handed_on);
            }
            handed_on.into_iter().rev().for_each(|file| pending.push_front(file));
        }
        reached
    }
}

/// A package may offer hundreds of modules, of which a job takes a few.
#[derive(Default)]
struct Offers {
    taken: FxHashSet<String>,
    unused: FxHashMap<String, Vec<Offer>>,
}

/// A name's spelling in the module that it comes from, and the files that it needs.
type Offer = (Option<String>, Vec<usize>);

impl Offers {
    fn is_used(&self, name: &str, package: &str) -> bool {
        self.taken.contains(name) || package.contains(&format!("{name}("))
    }

    /// Notes that some file uses `name`, and adds the files that were waiting for that.
    fn take(&mut self, name: &str, files: &mut Vec<usize>) {
        let mut names = Vec::from_iter((!self.taken.contains(name)).then(|| name.to_owned()));
        while let Some(name) = names.pop() {
            for (original, needed) in self.unused.remove(&name).unwrap_or_default() {
                names.extend(original);
                files.extend(needed);
            }
            self.taken.insert(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATHS: [&str; 6] = ["run.py", "a.py", "b/__init__.py", "b/a.py", "b/c/a.py", "src/c.py"];
    const IMPORT: &str =
        r"(import |from \.{0,4}([abc](\.[abc]){0,2})? import )([abc*(](\.[abc])?( as [abc])?)";

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// Circles, stars and broken statements included.
        #[test]
        fn any_imports_open_each_listed_file_at_most_once(
            files in prop::collection::vec(prop::collection::vec(IMPORT, 0..5), PATHS.len()),
        ) {
            let (paths, texts) = (PATHS.map(str::to_owned), Vec::from_iter(files.iter().map(|it| it.join("\n"))));
            let mut opened = HashSet::from([0]);
            let reached = Tree::new(&paths).imported(&[(0, &texts[0])], &mut |path| {
                let file = PATHS.iter().position(|listed| *listed == path).unwrap();
                assert!(opened.insert(file));
                Some(texts[file].clone())
            });
            prop_assert_eq!((reached.files.len(), reached.skipped.len()), (opened.len() - 1, 0));
            let imported: Vec<_> = reached.files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
            prop_assert!(!crate::source::read(&[(PATHS[0], &texts[0])], &imported, &[]).record.is_cut_short);
        }
    }
}
