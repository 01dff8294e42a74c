//! The result of a triage. Its JSON form is a stable interface, described by `schema/triage.schema.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::render::scrub::{self, Piece};
use crate::report::{Confidence, Exception, Incident, Location, Verdict};

/// The version of this layout. Added fields do not change it.
pub const SCHEMA_VERSION: u32 = 1;

/// Many jobs, grouped by their memory failures.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Triage {
    /// The version of this layout.
    pub schema_version: u32,
    /// How many jobs have each status.
    pub totals: Totals,
    /// New failures, then known ones, then those that are gone. Within each, those that ended jobs come
    /// before survived ones, and then the most frequent first.
    pub groups: Vec<Group>,
    /// Every job, by name.
    pub jobs: Vec<Job>,
    /// The files that could not be read, or not to their end.
    pub errors: Vec<FileError>,
}

/// How many jobs have each status.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// All jobs.
    pub jobs: usize,
    /// Jobs that memory ended, or may have.
    pub memory_failure: usize,
    /// Jobs that failed for another reason.
    pub other_failure: usize,
    /// Jobs that ran out of memory and went on.
    pub survived: usize,
    /// Jobs whose logs show no failure.
    pub no_failure: usize,
    /// Jobs with a file in `errors` and no failure in their other files.
    pub unreadable: usize,
}

/// The jobs that had the same failure.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// What the jobs have in common.
    pub fingerprint: String,
    /// How many jobs had it.
    pub count: usize,
    /// How it compares with the baseline, if there is one.
    pub status: Option<Novelty>,
    /// The id of the first cause of `example`.
    pub cause: Option<String>,
    /// How sure that cause is. At `low`, the logs cannot decide.
    pub confidence: Option<Confidence>,
    /// The verdict of `example`.
    pub verdict: Verdict,
    /// The place in the user's code.
    pub location: Option<Location>,
    /// The jobs whose first cause is another one, most frequent first.
    pub other_causes: Vec<CauseCount>,
    /// The jobs' names, starting with the job of `example`.
    pub jobs: Vec<String>,
    /// The whole diagnosis of one job with the commonest cause. For a group that is gone, the baseline's.
    pub example: Incident,
}

/// How many of a group's jobs have a first cause.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CauseCount {
    /// The cause's id.
    pub cause: Option<String>,
    /// How many jobs.
    pub count: usize,
}

/// How a group compares with the baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Novelty {
    /// The baseline lacks it.
    New,
    /// The baseline has it too.
    Known,
    /// Only the baseline has it.
    Gone,
}

/// One job's files, or one failed test.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// What its files' paths have in common, or what `--job-pattern` took from them, or the test's name.
    pub name: String,
    /// Its files. One inside an archive is named `ARCHIVE/PATH`.
    pub files: Vec<String>,
    /// What became of it.
    pub status: JobStatus,
    /// The fingerprint of its first incident: the one that ended it, if any did.
    pub fingerprint: Option<String>,
    /// The id of that incident's first cause.
    pub cause: Option<String>,
    /// How sure that cause is.
    pub confidence: Option<Confidence>,
    /// That incident's verdict.
    pub verdict: Option<Verdict>,
    /// The exception that it ends with, if that is no memory failure.
    pub last_exception: Option<Exception>,
    /// What was left out of its logs, or damaged.
    pub notes: Vec<String>,
}

/// What became of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    /// Memory ended it, or may have.
    MemoryFailure,
    /// It ends with another exception, or is a test that failed otherwise.
    OtherFailure,
    /// It ran out of memory and went on.
    Survived,
    /// Its logs show no failure.
    NoFailure,
    /// One of its files could not be read, and the others show no failure.
    Unreadable,
}

/// A file that could not be read.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FileError {
    /// The file.
    pub file: String,
    /// What is wrong, as a message that names the file.
    pub message: String,
}

impl Triage {
    pub fn scrub(&mut self, anonymize: bool) {
        let groups = self.groups.iter_mut().map(|group| group as &mut dyn Piece);
        let jobs = self.jobs.iter_mut().map(|job| job as &mut dyn Piece);
        let errors = self.errors.iter_mut().map(|error| error as &mut dyn Piece);
        scrub::in_place(&mut groups.chain(jobs).chain(errors).collect::<Vec<_>>(), anonymize);
    }
}

impl FileError {
    pub fn new(file: &str, reason: impl std::fmt::Display) -> Self {
        Self { file: file.to_owned(), message: format!("{file}: {reason}") }
    }
}

impl Totals {
    pub fn of(jobs: &[Job]) -> Self {
        let count = |status| jobs.iter().filter(|job| job.status == status).count();
        Self {
            jobs: jobs.len(),
            memory_failure: count(JobStatus::MemoryFailure),
            other_failure: count(JobStatus::OtherFailure),
            survived: count(JobStatus::Survived),
            no_failure: count(JobStatus::NoFailure),
            unreadable: count(JobStatus::Unreadable),
        }
    }
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;
    use schemars::transform::RecursiveTransform;

    #[test]
    fn the_published_schema_is_current() {
        let no_defaults = RecursiveTransform(|schema: &mut schemars::Schema| drop(schema.remove("default")));
        let settings = SchemaSettings::draft2020_12().for_serialize().with_transform(no_defaults);
        let current =
            crate::render::json::write(&settings.into_generator().into_root_schema_for::<super::Triage>());
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schema/triage.schema.json");
        if std::env::var_os("WHYOOM_UPDATE").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        let published = std::fs::read_to_string(path).unwrap_or_default();
        assert!(published == current, "the schema is stale: run `WHYOOM_UPDATE=1 cargo test schema`");
    }
}
