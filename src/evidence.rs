//! The library's entry points: read logs into evidence, add to it, and ask for a diagnosis.

use indexmap::IndexSet;

use crate::diagnose::Job;
use crate::error::InputError;
use crate::fact::{FactError, Supplied};
use crate::input::{Input, Inputs};
use crate::parse::{ParsedLog, failure};
use crate::report::Report;
use crate::rules::Rules;
use crate::scan::{self, Scanner};

/// Reads one log from chunks of any size, in bounded memory. A configuration or a launch script is known by its name.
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
        let frames = Inputs::sort(&self.inputs).logs.into_iter().flat_map(ParsedLog::failing_frames);
        let files = frames.filter(|frame| frame.is_users).map(|frame| frame.file);
        files.collect::<IndexSet<_>>().into_iter().collect()
    }

    /// Adds a Python file, a notebook, a configuration or a launch script. It is parsed, never run.
    pub fn add_source(&mut self, path: &str, bytes: &[u8]) {
        self.inputs.push(Input::source(path, scan::decode(bytes)));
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

    /// Finds the failures and their causes, and any risks.
    pub fn diagnose(&self, rules: &Rules) -> Report {
        Job::read(&self.inputs).report(rules)
    }
}
