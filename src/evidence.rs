//! The library's entry points: read logs into evidence, add to it, and ask for a diagnosis.

use crate::diagnose::Job;
use crate::error::InputError;
use crate::fact::{FactError, Supplied};
use crate::incident;
use crate::parse::failure;
use crate::report::Report;
use crate::rules::Rules;
use crate::scan::{self, Scanner};
use crate::text::{self, Document};

/// Reads one log from chunks of any size, in bounded memory.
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
        Ok(Evidence { documents: vec![text::clean(self.0.finish()?)], ..Evidence::default() })
    }
}

/// What is known about one job: its logs, its code, and facts that the user supplied.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub(crate) documents: Vec<Document>,
    pub(crate) sources: Vec<(String, String)>,
    pub(crate) supplied: Vec<Supplied>,
}

impl Evidence {
    /// Adds more evidence of the same job.
    pub fn merge(&mut self, other: Evidence) {
        self.documents.extend(other.documents);
        self.sources.extend(other.sources);
        self.supplied.extend(other.supplied);
    }

    /// The paths of the user's own files in the failures' tracebacks, as printed, innermost first.
    pub fn named_files(&self) -> Vec<String> {
        let mut files = Vec::new();
        for incident in incident::find(&self.documents).incidents {
            for frame in incident.occurrences[incident.primary].frames.iter().rev() {
                if frame.is_users && !frame.file.is_empty() && !files.contains(&frame.file) {
                    files.push(frame.file.clone());
                }
            }
        }
        files
    }

    /// Adds a Python file or a notebook. It is parsed, never run.
    pub fn add_source(&mut self, path: &str, bytes: &[u8]) {
        self.sources.push((path.to_owned(), scan::decode(bytes)));
    }

    /// Supplies a fact that the logs lack, such as `batch` = `8`. It overrides what they state.
    pub fn add_fact(&mut self, name: &str, value: &str) -> Result<(), FactError> {
        self.supplied.push(Supplied::read(name, value)?);
        Ok(())
    }

    /// Finds the failures and their causes, and any risks.
    pub fn diagnose(&self, rules: &Rules) -> Report {
        Job::read(&self.documents, &self.sources, &self.supplied).report(rules)
    }
}
