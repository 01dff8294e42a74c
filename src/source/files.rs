//! Turns Python files, notebooks and a traceback's excerpts into listings.

use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::{PySourceType, Suite};

use super::listing::{Listing, Origin};
use super::repair::{self, Damage, Raw};
use crate::parse::traceback::Frame;
use crate::place::Place;
use crate::text::Cell;
use crate::{literal, scan, size};

/// Python written by people stays far below this.
pub const MAX_CODE_BYTES: usize = 2 << 20;

/// A listing with its syntax tree.
pub struct Parsed {
    pub listing: Listing,
    pub body: Rc<Suite>,
}

impl Parsed {
    /// Parses a listing that was repaired, and so is known to be shallow.
    pub fn repaired(listing: Listing) -> Self {
        let body =
            ruff_python_parser::parse_unchecked_source(&listing.text, PySourceType::Python).into_suite();
        Self { listing, body: body.into() }
    }
}

pub fn file(path: &str, text: &str, notes: &mut Vec<String>) -> Option<Parsed> {
    if path.ends_with(".ipynb") || scan::is_notebook(text.as_bytes()) {
        return notebook(path.into(), &scan::code_cells(path, text, notes), notes);
    }
    if memchr::memchr(0, text.as_bytes()).is_some() {
        notes.push(format!("{path} was not read: it is not text."));
        return None;
    }
    if !fits(path, text.len(), notes) {
        return None;
    }
    let (mut listing, mut damage) = (Listing::new(path.into(), Origin::File), Damage::default());
    let body = append(text, None, &mut listing, &mut damage);
    describe(path, &damage, notes);
    Some(match body.map(Rc::new) {
        Some(body) => Parsed { listing: Listing { intact: Some(body.clone()), ..listing }, body },
        None => Parsed::repaired(listing),
    })
}

/// The Python in a file's text, which may be a notebook.
pub fn python_of(text: &str) -> String {
    match scan::is_notebook(text.as_bytes()) {
        true => joined(&scan::code_cells("", text, &mut Vec::new())),
        false => text.to_owned(),
    }
}

pub fn joined(cells: &[Cell]) -> String {
    cells.iter().flat_map(|cell| [&cell.source, "\n"]).collect()
}

pub fn notebook(name: Arc<str>, cells: &[Cell], notes: &mut Vec<String>) -> Option<Parsed> {
    if !fits(&name, cells.iter().map(|cell| cell.source.len()).sum(), notes) {
        return None;
    }
    let (mut listing, mut damage) = (Listing::new(name.clone(), Origin::File), Damage::default());
    for cell in cells.iter().filter(|cell| is_python(&cell.source)) {
        listing.executions.extend(cell.execution_count.map(|count| (cell.number, count)));
        append(&cell.source, Some(cell.number), &mut listing, &mut damage);
    }
    // Cells hold shell commands and abandoned attempts, so an invalid line there is no news.
    describe(&name, &Damage { invalid: Vec::new(), ..damage }, notes);
    Some(Parsed::repaired(listing))
}

/// Appends `text` as it is and returns its tree or, if it is damaged, appends what can be saved.
fn append(text: &str, cell: Option<u32>, listing: &mut Listing, damage: &mut Damage) -> Option<Suite> {
    let (text, file) = (scan::with_newlines(text), listing.name.clone());
    let lines = (1..)
        .zip(literal::lines(&text))
        .map(|(line, text)| Raw { text, place: Place { file: file.clone(), cell, line } });
    let module = super::parse(&text).ok();
    match module {
        Some(_) => {
            listing.text.reserve(text.len() + 1);
            listing.rows.reserve(memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1);
            lines.for_each(|raw| listing.push(raw.text, raw.place));
        }
        None => repair::salvage(&lines.collect::<Vec<_>>(), listing, damage),
    }
    module
}

/// The lines that a traceback prints of one frame. They are cited at the frame's place in the log.
pub fn excerpt(frame: &Frame) -> Parsed {
    let texts: Vec<&str> = match frame.context.as_slice() {
        [] => vec![&frame.code],
        context => context.iter().map(|(_, text)| text.as_str()).collect(),
    };
    let lines: Vec<Raw<'_>> =
        texts.into_iter().map(|text| Raw { text, place: frame.place.clone() }).collect();
    let mut listing = Listing::new(frame.place.file.clone(), Origin::Traceback);
    repair::salvage(&lines, &mut listing, &mut Damage::default());
    Parsed::repaired(listing)
}

fn is_python(cell: &str) -> bool {
    let magic = cell.trim_start().strip_prefix("%%").map(repair::first_word);
    magic.is_none_or(|name| matches!(name, "time" | "timeit" | "capture" | "prun" | "writefile" | "file"))
}

fn fits(name: &str, bytes: usize, notes: &mut Vec<String>) -> bool {
    if bytes > MAX_CODE_BYTES {
        notes.push(format!(
            "{name} was not read: it holds more than {} of code.",
            size::show(MAX_CODE_BYTES as u64)
        ));
    }
    bytes <= MAX_CODE_BYTES
}

fn describe(name: &str, damage: &Damage, notes: &mut Vec<String>) {
    for (places, reason) in [(&damage.too_deep, "nested too deeply"), (&damage.invalid, "not valid Python")] {
        let Some(first) = places.first() else { continue };
        let cell = first.cell.map(|cell| format!(" of cell {cell}")).unwrap_or_default();
        let others = match places.len() - 1 {
            0 => "was".to_owned(),
            others => format!("and {others} more were"),
        };
        notes.push(format!("{name}: line {}{cell} {others} skipped as {reason}.", first.line));
    }
}
