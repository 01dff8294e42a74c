//! The report: one model behind every output format. Its JSON form is a stable interface.
//!
//! Sizes are whole bytes. What the input does not state is `None`, never zero or a guess.

/// Declares report types. They may gain fields and variants, and older reports must still load.
macro_rules! report_types {
    () => {};
    ($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* } $($rest:tt)*) => {
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default)]
        #[non_exhaustive]
        $(#[$meta])*
        pub struct $name { $($body)* }
        report_types! { $($rest)* }
    };
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* } $($rest:tt)*) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        $(#[$meta])*
        pub enum $name { $($body)* }

        /// Writes the name that the JSON report uses.
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
        report_types! { $($rest)* }
    };
}

mod cause;
mod change;
mod edit;
mod estimate;
mod incident;
mod memory;
mod snapshot;

pub use cause::*;
pub use change::*;
pub use edit::*;
pub use estimate::*;
pub use incident::*;
pub use memory::*;
pub use snapshot::*;

/// The version of the JSON report's layout. Added fields do not change it.
pub const SCHEMA_VERSION: u32 = 1;

report_types! {
    /// Everything that whyoom found in one job's evidence.
    pub struct Report {
        /// The version of this layout.
        pub schema_version: u32,
        /// The memory failures. The one that ended the job comes first.
        pub incidents: Vec<Incident>,
        /// The `memory_summary()` tables, in order.
        pub summaries: Vec<Summary>,
        /// The memory snapshots, one for each device that has segments or failed.
        pub snapshots: Vec<Snapshot>,
        /// Ranked findings that explain no incident: in code or tables, or the causes of an `unconfirmed` crash.
        pub risks: Vec<Cause>,
        /// What differs from the run that worked and bears on memory, weightiest first.
        pub changes: Vec<Change>,
        /// What the job should need on one GPU, if its settings or its code say enough.
        pub estimate: Option<Estimate>,
        /// A crash that the input suggests, without a message that proves it. `risks` holds its causes.
        pub unconfirmed: Option<Unconfirmed>,
        /// What was understood of the asker's own words.
        pub statements: Vec<Statement>,
        /// Memory over time, when there is no incident to carry it.
        pub trend: Option<Trend>,
        /// The last `nvidia-smi` table, when there is no incident to carry it.
        pub gpus: Vec<Gpu>,
        /// The exception that the input ends with, if it is no memory failure.
        pub last_exception: Option<Exception>,
        /// What was left out or could not be read.
        pub notes: Vec<String>,
    }

    /// A crash that is only described, whose traceback ends before its error line, or that only a snapshot shows.
    pub struct Unconfirmed {
        /// What the input shows, and what it does not.
        pub headline: String,
        /// The input that suggests it.
        pub file: String,
        /// The line that does; 0 in a snapshot.
        pub line: u64,
        /// Popular advice that will not help.
        pub wont_help: Vec<Advice>,
        /// The one thing to collect next.
        pub next_step: Option<NextStep>,
        /// What the user could supply instead, most useful first.
        pub questions: Vec<Question>,
    }

    /// Something that the asker says.
    pub struct Statement {
        /// Its fact. Supplying that as `false` strikes out a wrong reading.
        pub fact: String,
        /// What it was taken to mean.
        pub text: String,
        /// The input that holds it.
        pub file: String,
        /// Its line in that input.
        pub line: u64,
    }

    /// An exception that is not about memory.
    pub struct Exception {
        /// Its class, such as `KeyError`.
        pub name: String,
        /// The first line of its message.
        pub message: String,
        /// The input that holds it.
        pub file: String,
        /// Its line in that input.
        pub line: u64,
        /// Its notebook cell, counted from 1.
        pub cell: Option<u32>,
    }
}

impl Report {
    /// Whether memory ended the job, or may have: an incident is `fatal` or `unknown`.
    pub fn failed(&self) -> bool {
        self.incidents.iter().any(Incident::ended_job)
    }

    /// The causes of the first failure or, without one, the risks.
    #[cfg(feature = "cli")]
    pub(crate) fn leading_causes(&self) -> &[Cause] {
        self.incidents.first().map_or(&self.risks, |incident| &incident.causes)
    }
}
