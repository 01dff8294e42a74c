//! Matches a traceback's frames to lines of the code.

use indexmap::IndexMap;

use super::record::Model;
use super::{Listing, Origin, Program, Span};
use crate::parse::traceback::Frame;
use crate::place::{Place, shared_suffix};

/// A listing's index, and a row in it.
pub type Position = (usize, usize);

/// A statement that stands in more places than this identifies none of them.
const MAX_CANDIDATES: usize = 200;
const MAX_FUNCTION_ROWS: usize = 1000;

impl Program {
    /// The line of code that a traceback's frame refers to.
    pub fn locate(&self, frame: &Frame) -> Option<Place> {
        match self.positions(frame)[..] {
            [(listing, row)] => Some(self.listings[listing].rows[row].place.clone()),
            _ => None,
        }
    }

    /// The statement at a place that `locate` gave, trimmed.
    pub fn statement_at(&self, place: &Place) -> Option<&str> {
        self.listings.iter().find_map(|listing| {
            let row = listing.rows.iter().position(|row| row.place == *place && !row.is_filler)?;
            Some(listing.line(row).trim())
        })
    }

    /// Marks each file whose lines are not those that `frames` print of it, and says so.
    pub fn compare_with(&mut self, frames: &[Frame]) {
        let mut by_path: IndexMap<&str, Vec<&Frame>> = IndexMap::new();
        for frame in frames.iter().filter(|frame| frame.is_users) {
            by_path.entry(&frame.file).or_default().push(frame);
        }
        let is_script =
            |it: &Listing| it.origin == Origin::File && it.rows.iter().all(|row| row.place.cell.is_none());
        // A file that fits one of two printed paths with its name is that one.
        let mut verdicts: IndexMap<usize, Option<&Frame>> = IndexMap::new();
        for (path, frames) in by_path {
            let shared = |listing: &Listing| shared_suffix(path, &listing.name);
            let best = self.listings.iter().map(shared).max().filter(|best| *best > 0);
            let namesakes =
                self.listings.iter().enumerate().filter(|(_, it)| Some(shared(it)) == best && is_script(it));
            let found: Vec<_> = namesakes
                .map(|(at, it)| (at, frames.iter().copied().find(|frame| contradicts(it, frame))))
                .collect();
            let is_among_them = found.iter().any(|(_, odd)| odd.is_none());
            for (index, odd) in found.into_iter().filter(|(_, odd)| odd.is_none() || !is_among_them) {
                verdicts.entry(index).and_modify(|known| *known = odd.and(*known)).or_insert(odd);
            }
        }
        for (index, frame) in verdicts.into_iter().filter_map(|(index, frame)| Some((index, frame?))) {
            let listing = &mut self.listings[index];
            listing.is_stale = true;
            self.notes.push(format!(
                "{} differs from the code that ran: its line {} is not the traceback's. Its settings are not trusted.",
                listing.name,
                frame.line.unwrap_or_default()
            ));
        }
    }

    /// The notebook cells before the `failure`'s whose models had all been let go of by then.
    pub fn abandoned_cells(&self, failure: &Place) -> Vec<u32> {
        let cell = |span: Span| {
            let listing = &self.listings[span.listing];
            listing.rows[*listing.rows_of(span.range).start()]
                .place
                .cell
                .filter(|_| listing.name == failure.file)
        };
        let is_gone = |model: &Model| model.dropped.and_then(cell).is_some_and(|at| Some(at) <= failure.cell);
        let (gone, kept): (Vec<&Model>, Vec<&Model>) =
            self.record.models.iter().partition(|model| is_gone(model));
        let cells = gone.iter().filter_map(|model| cell(model.made)).filter(|at| Some(*at) < failure.cell);
        cells.filter(|at| kept.iter().all(|model| cell(model.made) != Some(*at))).collect()
    }

    /// The rows that fit a frame best. There are several when the same statement stands in several places.
    pub fn positions(&self, frame: &Frame) -> Vec<Position> {
        let wanted: String = squeeze(&frame.code).collect();
        let mut scored = Vec::new();
        for (index, listing) in self.listings.iter().enumerate() {
            let is_file = listing.origin == Origin::File;
            let shared = if is_file { shared_suffix(&frame.file, &listing.name) } else { 0 };
            if !frame.is_users && shared < 2 {
                continue;
            }
            let execution = listing.executions.iter().find(|(_, count)| frame.file == format!("In[{count}]"));
            for (row, entry) in listing.rows.iter().enumerate().filter(|(_, row)| !row.is_filler) {
                let same_number = frame.line.map(u64::from) == Some(entry.place.line);
                let in_cell = execution.is_some_and(|(cell, _)| entry.place.cell == Some(*cell));
                let exact = same_number && (shared > 0 || in_cell);
                let fits =
                    if wanted.is_empty() { exact } else { squeeze(listing.line(row)).eq(wanted.chars()) };
                if !fits || !exact && scored.len() > MAX_CANDIDATES {
                    continue;
                }
                let function = enclosing_function(listing, row);
                let is_named = !frame.function.is_empty() && !frame.function.starts_with('<');
                let same_function = function == Some(&*frame.function) || function.is_none() && !is_named;
                let elsewhere = !same_function && function.is_some() && !frame.function.is_empty();
                // A script that was renamed or run from a copy is still known by its text and line.
                let other_file = is_file && entry.place.cell.is_none() && shared == 0;
                if exact || !elsewhere && (!other_file || same_number) {
                    let score = (exact, shared, same_function, neighbours(listing, row, frame), same_number);
                    scored.push((score, (index, row)));
                }
            }
        }
        let best = scored.iter().map(|(score, _)| *score).max();
        scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, position)| position).collect()
    }
}

/// Whether `line` can be what a frame prints. Either may be cut short.
pub fn agrees(line: &str, frame: &Frame) -> bool {
    let printed = frame.code.split('…').next().unwrap_or_default().trim_end_matches("...");
    let is_blank = |text: &str| squeeze(text).next().is_none();
    is_blank(printed)
        || !is_blank(line) && squeeze(line).zip(squeeze(printed)).all(|(own, other)| own == other)
}

fn contradicts(listing: &Listing, frame: &Frame) -> bool {
    let Some(number) = frame.line.map(u64::from) else { return false };
    match listing.rows.iter().position(|row| row.place.line == number && !row.is_filler) {
        Some(row) => !agrees(listing.line(row), frame),
        // A line in between was skipped as invalid.
        None => listing.rows.last().is_some_and(|last| last.place.line < number),
    }
}

/// The characters of a line that survive reformatting and pasting.
fn squeeze(line: &str) -> impl Iterator<Item = char> {
    line.chars()
        .take_while(|c| *c != '#')
        .filter(|c| !c.is_whitespace() && !matches!(c, '\'' | '"' | '‘' | '’' | '“' | '”'))
}

fn enclosing_function(listing: &Listing, row: usize) -> Option<&str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut width = indent(listing.line(row));
    for line in (row.saturating_sub(MAX_FUNCTION_ROWS)..row).rev().map(|row| listing.line(row)) {
        let code = line.trim_start();
        if indent(line) < width && code.starts_with(char::is_alphabetic) {
            width = indent(line);
            if let Some(rest) = code.trim_start_matches("async ").strip_prefix("def ") {
                return Some(super::repair::first_word(rest.trim_start()));
            }
        }
    }
    None
}

/// How many of the lines that the traceback prints around the frame also stand around `row`.
fn neighbours(listing: &Listing, row: usize, frame: &Frame) -> usize {
    let near = row.saturating_sub(6)..listing.rows.len().min(row + 7);
    let is_near = |text: &str| near.clone().any(|row| squeeze(listing.line(row)).eq(squeeze(text)));
    frame.context.iter().filter(|(_, text)| !text.trim().is_empty() && is_near(text)).count()
}
