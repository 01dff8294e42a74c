//! Facts from `memory_summary()` tables.

use crate::fact::{Cite, Facts, Value};
use crate::incident::{Occurrence, Scene};
use crate::parse::summary::Table;

/// How far back the same device's previous table is sought.
const REACH: usize = 64;

fn allocations(table: &Table) -> Option<u64> {
    table.row("Allocations")?.current
}

fn same_series(one: &Table, other: &Table) -> bool {
    one.summary.device == other.summary.device && one.writer == other.writer
}

/// Records the table that is nearest to the failure.
pub fn record(scene: &Scene<'_>, failure: Option<&Occurrence<'_>>, facts: &mut Facts) {
    let device = failure.and_then(|failure| failure.failure.device);
    let may_be_it =
        |table: &Table| device.is_none() || table.summary.device.is_none_or(|own| Some(own) == device);
    let rank = |&&(at, table): &&(usize, &Table)| {
        let is_others = failure.is_some_and(|failure| failure.line.writer != table.writer);
        (table.summary.peak_allocated == Some(0), is_others, at.abs_diff(scene.failure_at))
    };
    let Some(&(at, table)) = scene.tables.iter().filter(|(_, table)| may_be_it(table)).min_by_key(rank)
    else {
        return;
    };
    let series = || scene.tables.iter().filter(|(_, other)| same_series(table, other));
    let earlier = series().rfind(|(other_at, _)| *other_at < at).map(|&(_, earlier)| earlier);
    describe(table, earlier, Some((&scene.lines[at].place).into()), facts);

    let before = series().filter(|(at, _)| *at < scene.failure_at);
    let counts: Vec<_> =
        before.filter_map(|&(at, table)| Some((allocations(table)?, &scene.lines[at].place))).collect();
    // The first rise is the optimizer's state being made, so it takes three tables.
    if let [(_, first), _, .., (_, last)] = counts[..] {
        facts.set(
            "summary.allocations_grow",
            Value::Flag(counts.is_sorted_by(|a, b| a.0 < b.0)),
            [last, first],
        );
    }
}

/// The facts of the last of `tables`, and no others.
pub fn of_last(tables: &[&Table]) -> Facts {
    let mut facts = Facts::default();
    if let Some((table, above)) = tables.split_last() {
        let earlier = above.iter().rev().take(REACH).find(|earlier| same_series(table, earlier));
        describe(table, earlier.copied(), None, &mut facts);
    }
    facts
}

fn describe(table: &Table, earlier: Option<&Table>, cite: Option<Cite>, facts: &mut Facts) {
    let summary = &table.summary;
    for (name, value) in [
        ("summary.allocated", summary.allocated.map(Value::size)),
        ("summary.peak_allocated", summary.peak_allocated.map(Value::size)),
        ("summary.reserved", summary.reserved.map(Value::size)),
        ("summary.non_releasable", summary.non_releasable.map(Value::size)),
        (
            "summary.total_allocated",
            summary.rows.first().and_then(|row| row.total_allocated).map(Value::size),
        ),
        ("summary.allocations", allocations(table).map(Value::count)),
        ("summary.ooms", summary.ooms.map(Value::count)),
        ("summary.retries", summary.retries.map(Value::count)),
        ("summary.earlier.line", earlier.map(|earlier| Value::Text(earlier.summary.line.to_string()))),
        ("summary.earlier.allocated", earlier.and_then(|earlier| earlier.summary.allocated).map(Value::size)),
        ("summary.earlier.allocations", earlier.and_then(allocations).map(Value::count)),
    ] {
        value.into_iter().for_each(|value| facts.set(name, value, cite.clone()));
    }
}
