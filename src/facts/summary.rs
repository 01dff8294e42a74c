//! What `memory_summary()` tables say: facts for the rules, and sentences for the reader.

use crate::fact::{Facts, Value};
use crate::incident::Occurrence;
use crate::parse::summary::Table;
use crate::progress::Survey;
use crate::report::Summary;
use crate::size::{MIB, show, show_count};

/// Less idle memory than this is ordinary, whatever share of the whole it is.
const ORDINARY_SLACK: u64 = 512 * MIB;

fn allocations(table: &Table<'_>) -> Option<u64> {
    table.row("Allocations")?.current
}

fn same_series(one: &Table<'_>, other: &Table<'_>) -> bool {
    one.summary.device == other.summary.device && one.line.writer == other.line.writer
}

pub fn record(survey: &Survey<'_>, failure: Option<&Occurrence<'_>>, facts: &mut Facts) {
    let device = failure.and_then(|failure| failure.failure.device);
    let may_be_it =
        |table: &&Table<'_>| device.is_none() || table.summary.device.is_none_or(|own| Some(own) == device);
    let rank = |table: &&Table<'_>| {
        let is_others = failure.is_some_and(|failure| failure.line.writer != table.line.writer);
        (table.summary.peak_allocated == Some(0), is_others, table.at.abs_diff(survey.failure_at))
    };
    let Some(table) = survey.tables.iter().filter(may_be_it).min_by_key(rank) else { return };
    let Summary { allocated, peak_allocated, reserved, non_releasable, ooms, retries, .. } = table.summary;
    for (name, value) in [
        ("summary.allocated", allocated.map(Value::size)),
        ("summary.peak_allocated", peak_allocated.map(Value::size)),
        ("summary.reserved", reserved.map(Value::size)),
        ("summary.non_releasable", non_releasable.map(Value::size)),
        ("summary.ooms", ooms.map(Value::count)),
        ("summary.retries", retries.map(Value::count)),
    ] {
        value.into_iter().for_each(|value| facts.set(name, value, [&table.line.place]));
    }
    let series =
        survey.tables.iter().filter(|other| same_series(table, other) && other.at < survey.failure_at);
    let counts: Vec<_> = series.filter_map(|table| Some((allocations(table)?, &table.line.place))).collect();
    // The first rise is the optimizer's state being made, so it takes three tables.
    if let [(_, first), _, .., (_, last)] = counts[..] {
        facts.set(
            "summary.allocations_grow",
            Value::Flag(counts.is_sorted_by(|a, b| a.0 < b.0)),
            [last, first],
        );
    }
}

pub fn with_readings(tables: &[Table<'_>]) -> Vec<Summary> {
    let read = |(at, table): (usize, &Table<'_>)| {
        let earlier = tables[..at].iter().rev().take(64).find(|earlier| same_series(table, earlier));
        let mut reading = reading(&table.summary);
        reading.extend(earlier.and_then(|earlier| change(earlier, table)));
        Summary { reading, ..table.summary.clone() }
    };
    tables.iter().enumerate().map(read).collect()
}

fn reading(summary: &Summary) -> Vec<String> {
    let (Some(allocated), Some(peak)) = (summary.allocated, summary.peak_allocated) else {
        return Vec::new();
    };
    if peak == 0 && summary.reserved.unwrap_or(0) == 0 {
        return vec![
            "PyTorch has put nothing on this device in this process. If the card is full, another process \
                     holds it, or the table was printed before the work or for the wrong device."
                .to_owned(),
        ];
    }
    let mut sentences = vec![match peak.saturating_sub(allocated) {
        swing if swing > peak / 4 => format!(
            "Live tensors take {}, and took {} at their peak. The {} between them is short-lived, such as a step's \
             activations, which grow with the batch and the input.",
            show(allocated),
            show(peak),
            show(swing)
        ),
        _ if allocated == peak => format!("Live tensors take {}, the most so far.", show(allocated)),
        _ => format!("Live tensors take {}, close to their peak of {}.", show(allocated), show(peak)),
    }];
    if let Some(reserved) = summary.reserved {
        let idle = reserved.saturating_sub(allocated);
        sentences.push(match summary.non_releasable {
            Some(gaps) if gaps > ORDINARY_SLACK.max(reserved / 5) => format!(
                "Of the {} reserved, {} lies in gaps between live tensors, which empty_cache() cannot release: \
                 the cache is fragmented.",
                show(reserved), show(gaps)
            ),
            _ if idle > ORDINARY_SLACK.max(reserved / 10) => format!(
                "Of the {} reserved, {} is idle cache. PyTorch reuses or releases it before failing, so it is no \
                 leak, though nvidia-smi counts it as used.",
                show(reserved), show(idle)
            ),
            _ => format!("Only {} of the {} reserved is idle, so the cache is not fragmented.", show(idle), show(reserved)),
        });
    }
    let times = |count| if count == 1 { "once".to_owned() } else { format!("{} times", show_count(count)) };
    sentences.extend(match (summary.ooms, summary.retries) {
        (Some(ooms @ 1..), _) => {
            Some(format!("This process has run out of memory {}, caught or not.", times(ooms)))
        }
        (_, Some(retries @ 1..)) => Some(format!(
            "The allocator had to empty its cache {} to go on: the card is nearly full.",
            times(retries)
        )),
        (Some(0), Some(0)) => Some("The allocator has counted no failure so far.".to_owned()),
        _ => None,
    });
    if summary.rows.first().and_then(|row| row.total_allocated).is_some_and(|traffic| traffic / 10 > peak) {
        sentences.push(
            "Tot Alloc and Tot Freed add up all traffic since the start; their size is no leak.".to_owned(),
        );
    }
    sentences
}

fn change(earlier: &Table<'_>, table: &Table<'_>) -> Option<String> {
    let (before, now) = (earlier.summary.allocated?, table.summary.allocated?);
    let since = format!("Since the table at line {}", earlier.summary.line);
    let more = allocations(table).zip(allocations(earlier)).and_then(|(now, before)| now.checked_sub(before));
    Some(match more.filter(|&more| more > 0) {
        _ if now.abs_diff(before) <= before / 100 => format!("{since}, live tensors have stayed level."),
        _ if now < before => format!("{since}, live tensors have shrunk by {}.", show(before - now)),
        Some(more) => format!(
            "{since}, live tensors have grown by {}, in {} more allocations.",
            show(now - before),
            show_count(more)
        ),
        None => format!("{since}, live tensors have grown by {}.", show(now - before)),
    })
}
