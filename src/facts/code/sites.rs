//! Turns places in the code into cited lines, with their mechanical changes.

use std::collections::HashSet;
use std::sync::Arc;

use crate::fact::{Cite, CodeSite};
use crate::source::record::Change;
use crate::source::{Listing, Program, Span};

const MAX_SITES: usize = 40;

#[derive(Debug, Clone)]
pub struct Site {
    pub span: Span,
    pub change: Option<Change>,
}

impl From<Span> for Site {
    fn from(span: Span) -> Self {
        Self { span, change: None }
    }
}

/// One cite for each line among `sites`, in their order but with those that a comment silences last.
pub fn cites(program: &Program, sites: Vec<Site>) -> Vec<Cite> {
    let mut seen = HashSet::new();
    let row = |site: &Site| *program.listings[site.span.listing].rows_of(site.span.range).start();
    let distinct = sites.iter().filter(|site| seen.insert((site.span.listing, row(site)))).take(MAX_SITES);
    let mut cites: Vec<Cite> = distinct.map(|site| cite(program, site)).collect();
    cites.sort_by_key(|cite| cite.code.as_ref().is_some_and(|code| !code.ignores.is_empty()));
    cites
}

pub fn cite(program: &Program, site: &Site) -> Cite {
    let listing = &program.listings[site.span.listing];
    let rows = listing.rows_of(site.span.range);
    let row = *rows.start();
    let (indent, code, start) = listing.split(row);
    let code = code.trim_end();
    let column = |offset: usize| indent.len() + offset.saturating_sub(start).min(code.len());
    // The comment may stand on any line of the statement.
    let visits = program.record.visits.iter().map(|visit| visit.span);
    let statement = visits
        .filter(|span| span.listing == site.span.listing)
        .find(|span| span.range.contains_range(site.span.range));
    let code = CodeSite {
        text: format!("{indent}{code}"),
        marked: column(site.span.range.start().into())..column(site.span.range.end().into()),
        changed: site.change.as_ref().and_then(|change| changed(listing, row, change, site.span.listing)),
        ignores: listing.ignores(statement.map_or(rows, |statement| listing.rows_of(statement.range))),
    };
    Cite { code: Some(Arc::new(code)), ..Cite::from(&listing.rows[row].place) }
}

/// The row after the change, if the change lies within that row.
fn changed(listing: &Listing, row: usize, change: &Change, index: usize) -> Option<String> {
    let (span, text) = match change {
        Change::Replace(span, text) | Change::Before(span, text) | Change::Wrap(span, text) => (span, text),
        Change::All(changes) => return changed(listing, row, changes.first()?, index),
        Change::Unsure(change, _) => return changed(listing, row, change, index),
    };
    if span.listing != index || listing.rows_of(span.range) != (row..=row) {
        return None;
    }
    let (indent, code, start) = listing.split(row);
    let before = code.get(..usize::from(span.range.start()).checked_sub(start)?)?;
    let after = code.get(usize::from(span.range.end()) - start..)?.trim_end();
    let (code, step) = (code.trim_end(), if indent.contains('\t') { "\t" } else { "    " });
    match change {
        Change::Replace(..) if text.contains('\n') => None,
        Change::Replace(..) => Some(format!("{indent}{before}{text}{after}")),
        _ if !before.is_empty() => None,
        Change::Before(..) => Some(format!("{indent}{text}\n{code}").replace('\n', &format!("\n{indent}"))),
        _ => Some(format!("{indent}{text}\n{indent}{step}{code}")),
    }
}
