//! Sorts a log's memory figures into series, and picks the one that says most.

use rustc_hash::FxHashMap;

use super::history::Position;
use super::survey::Survey;
use crate::incident::Occurrence;
use crate::parse::readings::{Quantity, Reading};
use crate::report::Resource;
use crate::size::{GIB, MIB, as_decimal};
use crate::text::Line;

const FEWEST_POINTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Point<'a> {
    /// `None` in an input that has no lines.
    pub line: Option<&'a Line>,
    pub position: Position,
    pub bytes: f64,
    /// How many gaps in the input come before it.
    stretch: usize,
}

pub struct Series<'a> {
    pub quantity: Quantity,
    pub host: bool,
    device: Option<u32>,
    /// The input that holds it.
    pub file: &'a str,
    pub points: Vec<Point<'a>>,
}

/// Live memory over time, as measured inside the job.
pub struct Timeline<'a> {
    /// The input that holds it.
    pub file: &'a str,
    /// Its line, if that input has lines.
    pub line: Option<&'a Line>,
    /// It is of the machine's RAM, not of a GPU.
    pub host: bool,
    /// Where the run was, and the bytes in use.
    pub readings: Vec<(Position, u64)>,
}

impl<'a> Timeline<'a> {
    pub(super) fn series(&self) -> Option<Series<'a>> {
        let point = |&(position, bytes): &(Position, u64)| Point {
            line: self.line,
            position,
            bytes: bytes as f64,
            stretch: 0,
        };
        let points: Vec<_> = self.readings.iter().map(point).collect();
        let (quantity, host, file) = (Quantity::Allocated, self.host, self.file);
        (points.len() >= FEWEST_POINTS).then_some(Series { quantity, host, device: None, file, points })
    }
}

pub fn best<'a>(mut all: Vec<Series<'a>>, failure: Option<&Occurrence<'_>>) -> Option<Series<'a>> {
    let on_host = failure.is_some_and(|failure| failure.failure.resource != Resource::Device);
    let device = failure.and_then(|failure| failure.failure.device);
    for series in &mut all {
        // Memory rises while a job loads, and that is no trend.
        if series.points.iter().filter(|point| point.position.working).count() >= FEWEST_POINTS {
            series.points.retain(|point| point.position.working);
        }
        spread_evenly(&mut series.points);
    }
    all.retain(|series| {
        series.points.len() >= FEWEST_POINTS && (series.host == on_host || failure.is_none())
    });
    all.into_iter().min_by_key(|series| {
        let is_elsewhere = device.is_some() && series.device.is_some() && series.device != device;
        let is_others = failure
            .zip(series.points[0].line)
            .is_some_and(|(failure, line)| failure.line.writer != line.writer);
        let is_idle = series.points.iter().all(|point| point.bytes == 0.0);
        (
            series.host,
            is_idle,
            is_elsewhere,
            series.quantity,
            is_others,
            std::cmp::Reverse(series.points.len()),
        )
    })
}

/// The highest reading of a GPU's memory that is the job's own and not its cache.
pub fn highest<'a>(all: &[Series<'a>]) -> Option<Point<'a>> {
    let is_in_use = |series: &&Series<'_>| {
        !series.host && !matches!(series.quantity, Quantity::Free | Quantity::Reserved)
    };
    let points = all.iter().filter(is_in_use).flat_map(|series| &series.points);
    points.max_by(|a, b| a.bytes.total_cmp(&b.bytes)).copied()
}

/// A large log's start and end are read in full and the rest is sampled, so its ends would outweigh the rest.
fn spread_evenly(points: &mut Vec<Point<'_>>) {
    const ENOUGH_SAMPLES: usize = 12;
    if points.chunk_by(|one, next| one.stretch == next.stretch).count() >= ENOUGH_SAMPLES {
        let last = points.pop();
        points.dedup_by_key(|point| point.stretch);
        points.extend(last);
    }
}

pub fn collect<'s, 'a>(survey: &'s Survey<'_, 'a>) -> Vec<Series<'a>> {
    let (mut all, mut index): (Vec<Series<'a>>, _) = (Vec::new(), FxHashMap::default());
    let gaps: Vec<usize> =
        (0..survey.scene.lines.len()).filter(|&at| survey.scene.lines[at].after_gap).collect();
    let mut add =
        |at: usize, label: &'s str, (quantity, host, device): (Quantity, bool, Option<u32>), bytes: f64| {
            let line = survey.scene.lines[at];
            let slot =
                *index.entry((label, quantity, device, &line.writer, &line.place.file)).or_insert(all.len());
            if slot == all.len() {
                all.push(Series { quantity, host, device, file: &line.place.file, points: Vec::new() });
            }
            let point = Point {
                line: Some(line),
                position: survey.position(at),
                bytes,
                stretch: gaps.partition_point(|&gap| gap <= at),
            };
            // A bar's redraws repeat one reading.
            all[slot].points.pop_if(|last| {
                last.line.is_some_and(|last| last.place == line.place) && last.position == point.position
            });
            all[slot].points.push(point);
        };
    let unit = guess_unit(&survey.readings);
    let decimal = decimal_unit(survey, unit);
    for (at, reading) in &survey.readings {
        let is_live =
            &*reading.label == "memory" && survey.stated_at(*at).any(|it| it.key == "reading_is_live");
        let quantity = if is_live { Quantity::Allocated } else { reading.quantity };
        // The words further in front may name the stage, which varies within a series.
        let label =
            &reading.label[reading.label.bytes().rposition(|byte| byte == b' ').map_or(0, |at| at + 1)..];
        let unit = reading.unit.unwrap_or(unit);
        let unit = if !reading.host && decimal == Some(unit) { as_decimal(unit) } else { unit };
        add(*at, label, (quantity, reading.host, reading.device), reading.amount * unit);
    }
    for &(at, table) in survey.scene.tables.iter().filter(|(at, _)| *at < survey.scene.failure_at) {
        if let Some(bytes) = table.summary.allocated {
            add(at, "summary", (Quantity::Allocated, false, table.summary.device), bytes as f64);
        }
    }
    for snapshot in survey.snapshots.iter().filter(|snapshot| snapshot.at < survey.scene.failure_at) {
        for card in &snapshot.cards {
            if let Some(bytes) = card.used {
                add(snapshot.at, "smi", (Quantity::Reserved, false, Some(card.index)), bytes as f64);
            }
        }
    }
    all
}

/// A unit that the job means as a power of 1000, since its highest reading fits the card only so.
fn decimal_unit(survey: &Survey<'_, '_>, bare: f64) -> Option<f64> {
    let ceiling = survey.ceiling?;
    let of_gpu = survey.readings.iter().filter(|(_, reading)| !reading.host);
    let figures = of_gpu.map(|(_, reading)| (reading.amount, reading.unit.unwrap_or(bare)));
    let (amount, unit) = figures.max_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)))?;
    // A reading of a full card may have been rounded up.
    let slack = if unit < GIB as f64 {
        10.0 * MIB as f64
    } else if amount.fract() == 0.0 {
        unit / 2.0
    } else {
        unit / 20.0
    };
    (amount * unit > ceiling + slack && amount * as_decimal(unit) <= ceiling + slack).then_some(unit)
}

/// The unit of figures printed without one: the only one that makes them a plausible amount of memory.
fn guess_unit(readings: &[(usize, Reading)]) -> f64 {
    let bare =
        || readings.iter().filter(|(_, reading)| reading.unit.is_none()).map(|(_, reading)| reading.amount);
    match bare().fold(0.0, f64::max) {
        1e6.. => 1.0,
        ..200.0 if bare().any(|amount| amount.fract() != 0.0) => GIB as f64,
        _ => MIB as f64,
    }
}
