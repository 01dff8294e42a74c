//! Observations about Python code. Knows no causes, and runs nothing.
//!
//! `tree` chooses a project's files. `files` and `paste` gather the code into listings, with `repair` for what
//! is damaged. `trace` then follows values through it as an interpreter would, and leaves a `record` of what it saw.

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
pub mod tree;

use std::collections::HashSet;

use files::Parsed;
pub use files::joined as code_of;
pub use listing::{Listing, Origin, Span};
pub use locate::agrees;
pub use names::{in_text as names_in, resets_state, whole_set as set_named, work as work_named};
pub use python::fold;
use record::Record;
#[cfg(feature = "cli")]
pub use torch::does_work;

use crate::parse::traceback::Frame;
use crate::place::Place;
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
        // An empty `__init__.py` still makes its folder a package.
        parsed.retain(|parsed| !parsed.listing.rows.is_empty() || parsed.listing.is_imported);
        let mut record = trace::run(&parsed);
        if record.is_none() && parsed.iter().any(|parsed| parsed.listing.is_imported) {
            parsed.retain(|parsed| !parsed.listing.is_imported);
            notes.push(format!(
                "What {} imports takes too long to follow, and was left out.",
                script(&parsed)
            ));
            record = trace::run(&parsed);
        }
        if record.as_ref().is_some_and(|record| record.is_cut_short) {
            notes.push(format!("{} takes long to follow, so its later calls were skipped.", script(&parsed)));
        }
        let record = record.unwrap_or_else(|| {
            let largest =
                parsed.iter().map(|parsed| &parsed.listing).max_by_key(|listing| listing.text.len());
            let name = largest.map_or("", |listing| &listing.name);
            notes.push(format!("{name} takes too long to follow, so only the code's text was searched."));
            Record::default()
        });
        Self { notes, listings: parsed.into_iter().map(|parsed| parsed.listing).collect(), record }
    }

    /// The lines of code, without comments. Of an imported file, only those that the job may run.
    pub fn code(&self) -> impl Iterator<Item = (&str, &Place)> {
        let mut reached: HashSet<Span> = self.record.visits.iter().map(|visit| visit.span).collect();
        reached.retain(|span| self.listings[span.listing].is_imported);
        let reached: HashSet<&Place> = reached.into_iter().flat_map(|span| self.places(span)).collect();
        let lines = self.listings.iter().flat_map(|it| it.code().map(|line| (it.is_imported, line)));
        lines.filter(move |(is_imported, (_, at))| !is_imported || reached.contains(at)).map(|(_, line)| line)
    }

    pub fn text(&self, span: Span) -> &str {
        &self.listings[span.listing].text[span.range]
    }

    /// The lines of imported files at which a model runs, and never with autograd plainly on.
    #[cfg(feature = "cli")]
    pub fn shielded_imports(&self) -> Vec<Place> {
        let passes =
            || self.record.passes.iter().filter(|pass| self.listings[pass.statement.listing].is_imported);
        let recording: HashSet<Span> =
            passes().filter(|it| it.grad == record::Grad::On).map(|it| it.statement).collect();
        let statements: HashSet<Span> = passes().map(|pass| pass.statement).collect();
        statements.difference(&recording).flat_map(|span| self.places(*span)).cloned().collect()
    }

    fn places(&self, span: Span) -> impl Iterator<Item = &Place> {
        let listing = &self.listings[span.listing];
        listing.rows[listing.rows_of(span.range)].iter().map(|row| &row.place)
    }

    pub fn is_stale(&self, span: Span) -> bool {
        self.listings[span.listing].is_stale
    }

    pub fn origin(&self, span: Span) -> Origin {
        self.listings[span.listing].origin
    }
}

fn script(parsed: &[Parsed]) -> &str {
    parsed.iter().rfind(|parsed| !parsed.listing.is_imported).map_or("", |parsed| &parsed.listing.name)
}

/// Reads `files`, as (path, text), together with any code inside `documents` and the modules that they import.
pub fn read(files: &[(&str, &str)], imported: &[(&str, &str)], documents: &[&Document]) -> Program {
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
    for mut module in imported.iter().filter_map(|(path, text)| files::file(path, text, &mut notes)) {
        module.listing.is_imported = true;
        parsed.push(module);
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
