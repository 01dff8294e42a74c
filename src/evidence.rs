//! The library's entry points: read logs into evidence, add to it, and ask for a diagnosis.

use indexmap::{IndexMap, IndexSet};

use crate::diagnose::Job;
use crate::error::InputError;
use crate::fact::{FactError, Supplied};
use crate::input::{Input, Inputs};
use crate::parse::traceback::Frame;
use crate::parse::{ParsedLog, failure};
use crate::report::Report;
use crate::rules::Rules;
use crate::scan::{self, Scanner};
use crate::source;
use crate::source::tree::Tree;

/// Reads one log, or one memory snapshot, from chunks of any size and in bounded memory.
///
/// A configuration or a launch script is known by its name.
pub struct LogReader(pub(crate) Scanner);

impl LogReader {
    /// Starts on a log that reports will call `name`.
    pub fn new(name: &str, rules: &Rules) -> Self {
        Self::one_of(1, name, &rules.triggers())
    }

    /// For one of a job's large `files`, which share one budget of memory.
    pub(crate) fn one_of(files: usize, name: &str, triggers: &[&str]) -> Self {
        Self(Scanner::one_of(files, name, triggers, failure::opens_with_failure))
    }

    /// Takes the next bytes. The result does not depend on where the chunks end.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), InputError> {
        self.0.feed(bytes)
    }

    /// Ends the log.
    pub fn finish(self) -> Result<Evidence, InputError> {
        Ok(Evidence { inputs: vec![Input::scanned(self.0.finish()?)] })
    }

    /// Ends a log that stands in its file below other lines.
    #[cfg(feature = "cli")]
    pub(crate) fn finish_below(self, lines_before: u64) -> Result<Evidence, InputError> {
        let mut document = crate::text::clean(self.0.finish()?);
        document.lines.iter_mut().for_each(|line| line.place.line += lines_before);
        Ok(Evidence { inputs: vec![Input::log(document)] })
    }
}

/// What is known about one job: its logs, its code, and facts that the user supplied.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub(crate) inputs: Vec<Input>,
}

impl Evidence {
    /// Adds more evidence of the same job.
    pub fn merge(&mut self, other: Evidence) {
        self.inputs.extend(other.inputs);
    }

    /// The paths of the user's own files in the failures' tracebacks, as printed, innermost first.
    pub fn named_files(&self) -> Vec<String> {
        self.own_frames().into_keys().collect()
    }

    pub(crate) fn own_frames(&self) -> IndexMap<String, Vec<Frame>> {
        let frames = Inputs::sort(&self.inputs).logs.into_iter().flat_map(ParsedLog::failing_frames);
        let mut by_file: IndexMap<String, Vec<Frame>> = IndexMap::new();
        frames
            .filter(|frame| frame.is_users)
            .for_each(|it| by_file.entry(it.file.clone()).or_default().push(it));
        by_file
    }

    /// Adds the files of a project that the job runs: those that its tracebacks name, and what they and the code
    /// added so far import. `paths` are all its Python files, and `read` is asked only for those.
    pub fn add_modules(
        &mut self,
        paths: impl IntoIterator<Item = String>,
        mut read: impl FnMut(&str) -> Option<Vec<u8>>,
    ) {
        let (inputs, named) = (Inputs::sort(&self.inputs), self.own_frames());
        let documents = inputs.logs.iter().map(|log| &log.document).filter(|it| !it.cells.is_empty());
        let mut code: IndexMap<String, String> =
            documents.map(|it| (it.name.to_string(), source::code_of(&it.cells))).collect();
        code.extend(inputs.code.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())));
        if code.is_empty() && named.is_empty() {
            return;
        }
        let paths: IndexSet<String> = code.keys().cloned().chain(paths).collect();
        let paths: Vec<String> = paths.into_iter().collect();
        let (tree, mut read) = (Tree::new(&paths), |path: &str| read(path).map(|bytes| scan::decode(&bytes)));
        let mut starts: IndexMap<usize, String> = code.values().cloned().enumerate().collect();
        for frames in named.values() {
            let Some(file) = tree.named(frames, &mut |path| code.get(path).cloned().or_else(|| read(path)))
            else {
                continue;
            };
            let path = &paths[file];
            // The outermost frame's file comes last.
            if let Some(text) = starts.shift_remove(&file) {
                starts.insert(file, text);
            } else if let Some(text) = read(path) {
                self.inputs.push(Input::Code { path: path.clone(), text: text.clone() });
                starts.insert(file, text);
            } else {
                self.inputs.push(Input::Note(format!("{path} is in the traceback, but could not be read.")));
            }
        }
        let starts: Vec<(usize, &str)> = starts.iter().map(|(file, text)| (*file, text.as_str())).collect();
        let reached = tree.imported(&starts, &mut read);
        self.inputs.extend(tree.describe_skipped(&reached.skipped).map(Input::Note));
        self.inputs.extend(reached.files.into_iter().map(|(path, text)| Input::Imported { path, text }));
    }

    /// Adds a Python file, a notebook, a configuration or a launch script. It is parsed, never run.
    pub fn add_source(&mut self, path: &str, bytes: &[u8]) {
        self.inputs.push(Input::source(path, bytes));
    }

    /// Supplies a fact that the logs lack, such as `batch` = `8`. It overrides what they state.
    pub fn add_fact(&mut self, name: &str, value: &str) -> Result<(), FactError> {
        self.inputs.push(Input::Fact(Supplied::read(name, value)?));
        Ok(())
    }

    /// Adds evidence of a run that worked. The report says what changed, and that weighs in its causes.
    pub fn add_good_run(&mut self, good: Evidence) {
        self.inputs.push(Input::Good(good.inputs));
    }

    /// Takes all but the first `own` inputs for those of a run that worked. An earlier copy of the project has no
    /// traceback to say which of its modules ran, so it is first added to the job that has one.
    pub(crate) fn make_good(&mut self, own: usize) {
        let good = self.inputs.split_off(own);
        self.inputs.push(Input::Good(good));
    }

    /// Finds the failures and their causes, and any risks.
    pub fn diagnose(&self, rules: &Rules) -> Report {
        Job::read(&self.inputs).report(rules)
    }
}
