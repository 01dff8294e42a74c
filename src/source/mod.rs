//! Observations about Python code. Knows no causes, and runs nothing.
//!
//! `files` and `paste` gather the code into listings, with `repair` for what is damaged. `trace` then follows
//! values through it as an interpreter would, and leaves a `record` of what it saw.

mod files;
mod listing;
mod locate;
mod logical;
mod names;
mod paste;
mod python;
pub mod record;
mod repair;
mod torch;
mod trace;

use files::Parsed;
pub use listing::{Listing, Origin, Span};
pub use names::{in_text as names_in, work as work_named};
use record::Record;

use crate::parse::traceback::Frame;
use crate::text::Document;

/// The job's code: files given by the user, notebook cells, and code pasted among the logs.
#[derive(Debug, Default)]
pub struct Program {
    /// Sentences for the user about code that could not be read.
    pub notes: Vec<String>,
    pub listings: Vec<Listing>,
    pub record: Record,
}

impl Program {
    /// What a traceback prints of the user's own code.
    pub fn from_frames<'f>(frames: impl IntoIterator<Item = &'f Frame>) -> Self {
        Self::traced(frames.into_iter().map(files::excerpt).collect(), Vec::new())
    }

    fn traced(mut parsed: Vec<Parsed>, mut notes: Vec<String>) -> Self {
        parsed.retain(|parsed| !parsed.listing.rows.is_empty());
        let record = trace::run(&parsed).unwrap_or_else(|| {
            let largest =
                parsed.iter().map(|parsed| &parsed.listing).max_by_key(|listing| listing.text.len());
            let name = largest.map_or("", |listing| &listing.name);
            notes.push(format!("{name} takes too long to follow, so only the code's text was searched."));
            Record::default()
        });
        Self { notes, listings: parsed.into_iter().map(|parsed| parsed.listing).collect(), record }
    }

    pub fn text(&self, span: Span) -> &str {
        &self.listings[span.listing].text[span.range]
    }

    pub fn origin(&self, span: Span) -> Origin {
        self.listings[span.listing].origin
    }
}

/// Reads `files`, as (path, text), together with any code inside `documents`.
pub fn read(files: &[(&str, &str)], documents: &[&Document]) -> Program {
    let mut notes = Vec::new();
    let mut parsed: Vec<Parsed> =
        files.iter().filter_map(|(path, text)| files::file(path, text, &mut notes)).collect();
    for document in documents.iter().filter(|document| files.iter().all(|(path, _)| **path != *document.name))
    {
        parsed.extend(if document.cells.is_empty() {
            paste::find(document, files::MAX_CODE_BYTES).map(Parsed::repaired)
        } else {
            files::notebook(document.name.clone(), &document.cells, &mut notes)
        });
    }
    Program::traced(parsed, notes)
}

/// A file's statements, or the offset of what is wrong with it and why.
pub fn parse(text: &str) -> Result<ruff_python_ast::Suite, (usize, String)> {
    if !logical::is_safe(text) {
        return Err((0, "a bracket or a quote is left open, or it is nested too deeply".to_owned()));
    }
    let module = ruff_python_parser::parse_module(text);
    module.map(|it| it.into_suite()).map_err(|error| (error.location.start().into(), error.error.to_string()))
}
