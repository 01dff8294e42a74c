//! Memory snapshots: the device that matters in full, and the others in a line each.

use colored::Color;

use super::memory;
use super::page::{Page, Tone};
use crate::render::words;
use crate::report::{Report, Snapshot};

const MOST_OTHERS: usize = 3;

pub fn all(page: &mut Page, report: &Report) {
    let snapshots = words::ranked_snapshots(report);
    let (in_full, others) =
        snapshots.split_at(snapshots.len().min(if page.verbose { usize::MAX } else { 1 }));
    for snapshot in in_full {
        page.gap();
        page.paragraph("", Tone::Heading, &words::snapshot_title(snapshot));
        // The failure above has its figures already.
        if !words::is_shown_above(snapshot, report) {
            figures(page, snapshot);
        }
        snapshot.reading.iter().for_each(|sentence| page.paragraph("  - ", Tone::Plain, sentence));
    }
    for snapshot in page.some(others, MOST_OTHERS) {
        let text = format!("{}: {}", words::snapshot_title(snapshot), words::snapshot_figures(snapshot));
        page.paragraph(&page.label("also     "), Tone::Plain, &text);
        page.abridged = true;
    }
}

pub fn figures(page: &mut Page, snapshot: &Snapshot) {
    page.paragraph("  ", Tone::Plain, &words::snapshot_figures(snapshot));
    memory::holders(page, &snapshot.holders);
    if let Some(course) = words::snapshot_course(snapshot) {
        let line = page.paint(Tone::Tint(Color::Blue), &memory::sparkline(&snapshot.timeline, page.width));
        page.paragraph(&page.label("its trace"), Tone::Plain, &format!("{line} {course}"));
    }
    snapshot
        .failure
        .iter()
        .flat_map(|failure| &failure.location)
        .for_each(|location| super::location(page, location));
}
