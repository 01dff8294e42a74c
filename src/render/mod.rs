//! Writes a [`Report`] for people and for programs.
//!
//! In every format, text from a log stays text: control codes are dropped, tokens and passwords are
//! masked, and whatever the format would read as markup is escaped.
//!
//! ```
//! use whyoom::render::{Format, Options, render};
//!
//! let text = render(&whyoom::Report::default(), Format::Text, &Options::default());
//! assert_eq!(text, "No out-of-memory failure found.\n");
//! ```

pub(crate) mod edits;
mod finding;
mod github;
pub(crate) mod json;
mod junit;
pub(crate) mod markdown;
mod sarif;
pub(crate) mod scrub;
pub(crate) mod text;
pub(crate) mod words;

use crate::report::Report;

/// A way to write a report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// The whole report, for programs
    Json,
    /// For a job summary, a pull request or a forum post
    Markdown,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for GitLab and Jenkins
    Junit,
}

/// How to write a report. Start from [`Options::default`] and set what differs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The number of columns that text is wrapped to.
    pub width: usize,
    /// Whether text is coloured. The global switch of the `colored` crate must be on too.
    pub color: bool,
    /// Whether text and Markdown hold everything, not only what fits a screen.
    pub verbose: bool,
    /// Whether home folders, host names and addresses are masked, for posting in public.
    pub anonymize: bool,
    /// Only code was read, so "no failure found" would say nothing.
    pub(crate) code_only: bool,
    /// The text names the flags that apply a fix.
    pub(crate) offers_fix: bool,
    /// The reader has the command line, so Markdown shows a question's flag.
    pub(crate) has_flags: bool,
    /// A path as the repository names it, if it lies there.
    pub(crate) in_repository: fn(&str) -> Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            width: 100,
            color: false,
            verbose: false,
            anonymize: false,
            code_only: false,
            offers_fix: false,
            has_flags: true,
            in_repository: |_| None,
        }
    }
}

/// Writes `report` in `format`.
// Inlined, so that the page links only the formats that it names.
#[inline(always)]
pub fn render(report: &Report, format: Format, options: &Options) -> String {
    write_scrubbed(&scrub::report(report, options.anonymize), format, options)
}

#[inline(always)]
pub(crate) fn write_scrubbed(report: &Report, format: Format, options: &Options) -> String {
    match format {
        Format::Text => text::write(report, options),
        Format::Json => json::write(report),
        Format::Markdown => markdown::write(report, options),
        Format::Github => github::write(report, options),
        Format::Sarif => sarif::write(report, options),
        Format::Junit => junit::write(report, options),
    }
}
