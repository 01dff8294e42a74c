//! Reads a PyTorch out-of-memory crash and says why it happened and what to change.
//!
//! Feed a log to a [`LogReader`], add code and facts to the [`Evidence`] that it gives, and ask for a
//! [`Report`], which [`render`] can write out. Nothing here does I/O.
//!
//! ```
//! use whyoom::{LogReader, Rules};
//!
//! let rules = Rules::builtin();
//! let mut reader = LogReader::new("crash.log", &rules);
//! reader.feed(b"RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity)")?;
//! let mut evidence = reader.finish()?;
//! evidence.add_fact("batch", "64")?;
//! let report = evidence.diagnose(&rules);
//! assert_eq!(report.incidents[0].events[0].tried, Some(2 << 30));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
mod diagnose;
mod edit;
mod error;
mod evidence;
mod fact;
mod facts;
mod folder;
mod haystack;
mod incident;
mod input;
mod libraries;
mod literal;
mod memory;
#[doc(hidden)]
pub mod page;
mod parse;
mod pattern;
mod place;
mod progress;
pub mod render;
pub mod report;
mod rules;
mod said;
mod scan;
mod script;
mod settings;
mod setup;
mod shape;
mod site;
mod size;
mod sizing;
mod snapshot;
mod source;
mod table;
mod tensor;
mod text;
mod toml_hint;

pub use error::InputError;
pub use evidence::{Evidence, LogReader};
pub use fact::FactError;
pub use report::Report;
pub use rules::{RuleError, RuleInfo, Rules};
