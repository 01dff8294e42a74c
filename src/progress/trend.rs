//! The shape of memory over time: flat, a step, growth or a spike.

use super::history::Position;
use super::series::{self, Point, Series, Timeline};
use super::survey::Survey;
use crate::fact::{Cite, Facts, Spot, Value};
use crate::incident::Occurrence;
use crate::parse::readings::Quantity;
use crate::report::{Trend, TrendKind, TrendPoint};
use crate::size::{MIB, show, show_count};

/// How many readings a report keeps.
const SAMPLE: usize = 48;

/// One of the counters of a position.
type Counter = fn(&Position) -> Option<u64>;

/// What readings may be counted in, finest first.
const COUNTERS: [(&str, Counter); 4] = [
    ("a step", |position| position.step),
    ("an evaluation batch", |position| position.eval_step),
    ("a repeat", |position| position.repeats),
    ("an epoch", |position| position.epoch),
];

/// The highest of all figures of GPU memory in use, however few there are.
fn record_peak(printed: &[Series<'_>], facts: &mut Facts) {
    let read = series::highest(printed)
        .map(|point| (point.bytes, Vec::from_iter(point.line.map(|line| (&line.place).into()))));
    let stated =
        ["allocated", "summary.peak_allocated", "held.total"].into_iter().filter_map(|name| facts.get(name));
    let stated = stated.filter_map(|fact| Some((fact.value.amount()?, fact.cites.clone())));
    if let Some((bytes, cites)) = stated.chain(read).max_by(|a, b| a.0.total_cmp(&b.0)) {
        facts.set("peak", Value::Size(bytes.round()), cites);
    }
}

/// Reads the `measured` timeline if it is long enough, or else the best series that the log prints.
pub fn record<'a>(
    measured: Option<&Timeline<'a>>,
    survey: &Survey<'_, 'a>,
    failure: Option<&Occurrence<'_>>,
    facts: &mut Facts,
) -> Option<Trend> {
    let printed = series::collect(survey);
    record_peak(&printed, facts);
    let series = measured.and_then(Timeline::series).or_else(|| series::best(printed, failure))?;
    let mut points = &series.points[..];
    let mut kind = classify(&series, points)?;
    // Growth that begins with an evaluation hides behind a long, flat training run.
    let in_evaluation = points.iter().rev().take_while(|point| point.position.evaluating).count();
    let evaluation = &points[points.len() - in_evaluation..];
    if in_evaluation >= 3 && classify(&series, evaluation) == Some(TrendKind::Growth) {
        (points, kind) = (evaluation, TrendKind::Growth);
    }
    let (first, last) = (points.first()?, points.last()?);
    let values = usage(&series, points);
    let rise = values.last()? - values.first()?;
    let cites: [Cite; 2] = [last, first].map(|point| match point.line {
        Some(line) => (&line.place).into(),
        None => Spot::Entry(series.file.into()).into(),
    });
    let size = |bytes: f64| show(bytes.abs() as u64);
    let (quantity, subject) = names(&series);
    let (grows, rises) =
        if series.quantity == Quantity::Free { ("falls", "drops") } else { ("grows", "rises") };
    let (from, to) = (size(first.bytes), size(last.bytes));
    let text = match kind {
        TrendKind::Flat if rise < -tolerance(&values) => {
            format!("{subject} goes from {from} to {to}, with no growth")
        }
        TrendKind::Flat => {
            format!("{subject} stays at about {}", size(median(points.iter().map(|point| point.bytes))))
        }
        TrendKind::Spike => {
            let highest = points.iter().zip(&values).max_by(|a, b| a.1.total_cmp(b.1))?.0;
            let usual = median(points.iter().map(|point| point.bytes));
            format!("{subject} jumps from about {} to {}", size(usual), size(highest.bytes))
        }
        TrendKind::Step => {
            let after = step_after(points, &values);
            after
                .into_iter()
                .for_each(|after| facts.set("trend.step_after", Value::text(after), cites.clone()));
            let when = after.map_or("", |after| {
                if after == "evaluation" { " with an evaluation" } else { " after the first step" }
            });
            format!("{subject} {rises} from {from} to {to}{when}, then stays level")
        }
        TrendKind::Growth => match rate(points, &values) {
            Some((unit, rate)) => {
                let per_step = Some(rate).filter(|_| unit == COUNTERS[0].0);
                per_step
                    .into_iter()
                    .for_each(|rate| facts.set("trend.per_step", Value::Size(rate.round()), cites.clone()));
                let full = per_step
                    .filter(|_| failure.is_some())
                    .and_then(|rate| full_at(&series, last, rate, facts));
                format!("{subject} {grows} by {} {unit}{}", size(rate), full.unwrap_or_default())
            }
            None => format!(
                "{subject} {grows} from {from} to {to} over {} readings",
                show_count(points.len() as u64)
            ),
        },
    };
    for (name, value) in [
        ("trend.kind", Value::text(kind.to_string())),
        ("trend.text", Value::text(&text)),
        ("trend.rise", Value::Size(rise.round())),
        ("trend.first", Value::Size(first.bytes.round())),
        ("trend.last", Value::Size(last.bytes.round())),
        ("trend.readings", Value::Number(points.len() as f64)),
        ("trend.host", Value::Flag(series.host)),
    ] {
        facts.set(name, value, cites.clone());
    }
    if series.quantity != Quantity::Used || series.host {
        facts.set("trend.live", Value::Flag(series.quantity <= Quantity::Used), cites.clone());
    }
    Some(Trend {
        kind,
        text,
        quantity: quantity.to_owned(),
        file: series.file.to_owned(),
        points: sample(points),
    })
}

fn names(series: &Series<'_>) -> (&'static str, &'static str) {
    match (series.quantity, series.host) {
        (Quantity::Free, true) => ("free RAM", "free RAM"),
        (_, true) => ("RAM", "RAM in use"),
        (Quantity::Allocated, _) => ("allocated", "allocated memory"),
        (Quantity::Free, _) => ("free", "free memory"),
        (Quantity::Used, _) => ("used", "memory in use"),
        (Quantity::Peak, _) => ("peak", "peak memory"),
        (Quantity::Reserved, _) => ("reserved", "reserved memory"),
    }
}

/// The readings, turned so that more means fuller.
fn usage(series: &Series<'_>, points: &[Point<'_>]) -> Vec<f64> {
    let most = points.iter().map(|point| point.bytes).fold(0.0, f64::max);
    points
        .iter()
        .map(|point| if series.quantity == Quantity::Free { most - point.bytes } else { point.bytes })
        .collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

/// A change below this is noise.
fn tolerance(values: &[f64]) -> f64 {
    (0.02 * values.iter().copied().fold(0.0, f64::max)).max((32 * MIB) as f64)
}

fn classify(series: &Series<'_>, points: &[Point<'_>]) -> Option<TrendKind> {
    let values = usage(series, points);
    let (count, tolerance) = (values.len(), tolerance(&values));
    // Medians of a few stretches see through the ups and downs within a step.
    let stretches = count.min(6);
    let stretch =
        |at: usize| median(values[at * count / stretches..(at + 1) * count / stretches].iter().copied());
    let levels: Vec<f64> = (0..stretches).map(stretch).collect();
    let rise = levels.last()? - levels.first()?;
    let is_repeated_work = COUNTERS.iter().any(|(_, counter)| span(points, *counter).is_some());
    // A peak or a cache can only rise, so it must do so for longer to mean anything.
    let least = if series.quantity >= Quantity::Peak { 5 } else { 3 };
    if rise > tolerance && count >= least && keeps_rising(&levels) {
        let is_even = values.windows(2).all(|pair| {
            ((pair[1] - pair[0]) * (count - 1) as f64 / (values[count - 1] - values[0]) - 1.0).abs() < 0.3
        });
        return (is_repeated_work || count >= 10 || count >= 4 && is_even).then_some(TrendKind::Growth);
    }
    let usual = median(values.iter().copied());
    let is_high = |value: f64| value - usual > (4.0 * tolerance).max(usual / 4.0);
    let high = values.iter().filter(|&&value| is_high(value)).count();
    let ends_with_jump = is_high(values[count - 1]) && high == 1;
    let spread = values.iter().fold(0.0, |most: f64, value| most.max((value - usual).abs()));
    match () {
        () if !is_repeated_work && count < 6 && spread > tolerance => None,
        () if ends_with_jump
            || high > 0 && high <= count / 10 && rise <= tolerance && !is_high(values[count - 1]) =>
        {
            Some(TrendKind::Spike)
        }
        () if rise.max(levels[1] - values[0]) > tolerance.max(noise(&values)) => Some(TrendKind::Step),
        () => Some(TrendKind::Flat),
    }
}

/// How far neighbouring readings commonly differ, as when batches vary in size.
fn noise(values: &[f64]) -> f64 {
    3.0 * median(values.windows(2).map(|pair| (pair[1] - pair[0]).abs()))
}

/// Whether the rise is spread over the whole series, its end included.
fn keeps_rising(levels: &[f64]) -> bool {
    // The first change is left out where it can be: it holds the optimizer's state.
    let levels = if levels.len() > 3 { &levels[1..] } else { levels };
    let changes: Vec<f64> = levels.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let total: f64 = changes.iter().sum();
    let is_rise = |change: &&f64| **change > 0.3 * total / changes.len() as f64;
    total > tolerance(levels)
        && changes.iter().filter(is_rise).count() * 4 >= changes.len() * 3
        && changes.last().filter(is_rise).is_some()
        && changes.iter().all(|&change| change < 0.7 * total && change > -0.1 * total)
}

/// The first and last readings that have a counter, if it advances between them.
fn span(points: &[Point<'_>], counter: Counter) -> Option<[(usize, u64); 2]> {
    let mut counted =
        points.iter().enumerate().filter_map(|(at, point)| Some((at, counter(&point.position)?)));
    let (first, last) = (counted.next()?, counted.next_back()?);
    (last.1 > first.1 && (last.0 - first.0) * 2 >= points.len() - 1).then_some([first, last])
}

fn rate(points: &[Point<'_>], values: &[f64]) -> Option<(&'static str, f64)> {
    let skipped = usize::from(points.len() > 3);
    COUNTERS.iter().find_map(|&(unit, counter)| {
        let [first, last] = span(&points[skipped..], counter)?;
        Some((unit, (values[skipped + last.0] - values[skipped + first.0]) / (last.1 - first.1) as f64))
    })
}

/// Says when the card was full, if the growth is enough to have filled it.
fn full_at(series: &Series<'_>, last: &Point<'_>, rate: f64, facts: &Facts) -> Option<String> {
    let (step, capacity) = (facts.number("step")?, facts.number("capacity").filter(|_| !series.host)?);
    let used = if series.quantity == Quantity::Free { capacity - last.bytes } else { last.bytes };
    let expected = used + rate * (step - last.position.step? as f64);
    let when = if facts.holds("progress.exact") { "at" } else { "soon after" };
    (expected > capacity / 2.0)
        .then(|| format!("; the card was full {when} step {}", show_count(step as u64)))
}

fn step_after(points: &[Point<'_>], values: &[f64]) -> Option<&'static str> {
    let jump = |at: &usize| values[*at] - values[at - 1];
    let at = (1..values.len()).max_by(|a, b| jump(a).total_cmp(&jump(b)))?;
    let (before, after) = (points[at - 1].position, points[at].position);
    match () {
        () if jump(&at) < 0.6 * (values.last()? - values[0]) => None,
        () if after.evaluations > before.evaluations && before.evaluations == 0 => Some("evaluation"),
        () => before.step.is_some_and(|step| step <= 1).then_some("first-step"),
    }
}

fn sample(points: &[Point<'_>]) -> Vec<TrendPoint> {
    let kept = points.len().min(SAMPLE);
    let pick = |at: usize| &points[at * (points.len() - 1) / (kept - 1)];
    let point = |point: &Point<'_>| TrendPoint {
        line: point.line.map_or(0, |line| line.place.line),
        step: point.position.step,
        bytes: point.bytes as u64,
    };
    (0..kept).map(pick).map(point).collect()
}
