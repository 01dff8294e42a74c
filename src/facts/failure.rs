//! Facts from the failure itself: its message, its traceback and its ranks.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::fact::{self, Facts, Kind, Lines, Value};
use crate::incident::{Incident, Occurrence, Scene};
use crate::memory::card::{self, Card};
use crate::memory::siblings;
use crate::parse::traceback::{self, Frame};
use crate::place::path_parts;
use crate::shape::by_shape;
use crate::text::Label;

/// Enough of a path to tell `torch/nn/parallel/data_parallel.py`, without most of the user's folders.
const PATH_PARTS: usize = 4;
const INNER_FRAMES: usize = 3;
/// Frames that only pass a call on.
const PLUMBING: [&str; 12] = [
    "__call__",
    "_call_impl",
    "_wrapped_call_impl",
    "inner",
    "wrapper",
    "wrapped",
    "wrapped_func",
    "new_forward",
    "decorate_context",
    "decorate_autocast",
    "__torch_function__",
    "reraise",
];

pub fn describe_scene(scene: &Scene<'_>, facts: &mut Facts) {
    for (name, lines) in [("log", scene.before()), ("log.after", &scene.lines[scene.failure_at..])] {
        // "I am not using torchrun" is no banner.
        let printed = lines
            .iter()
            .map(|&line| (if line.label == Label::Said { "".into() } else { line.into() }, &line.place));
        set_lines(facts, name, Lines::shaped(printed));
    }
    describe_traceback(&scene.frames, facts);
}

pub fn describe(incident: &Incident<'_>, occurrence: &Occurrence<'_>, facts: &mut Facts) -> Card {
    let failure = &occurrence.failure;
    let card = Card::of(failure, facts);
    let siblings = siblings::siblings(&card, &incident.scene);
    let devices: BTreeSet<u32> =
        incident.occurrences.iter().filter_map(|other| other.failure.device).collect();
    let lists_processes = card.own_outside.is_some() || !card.others.is_empty();
    let listed = |value| lists_processes.then_some(value);
    let count = |count: usize| Value::Number(count as f64);
    let size = |bytes: Option<u64>| bytes.map(Value::size);
    let text = |text: &dyn ToString| Some(Value::Text(text.to_string()));
    let values = [
        ("resource", text(&failure.resource)),
        ("backend", text(&failure.backend)),
        ("device", failure.device.map(Value::count)),
        ("rank", occurrence.rank.map(Value::count)),
        ("local_rank", occurrence.local_rank.map(Value::count)),
        ("failure.kind", text(&failure.kind)),
        ("failure.file", text(&occurrence.line.place.file)),
        ("failure.message", text(&failure.message)),
        ("failure.uncertain", Some(Value::Flag(failure.uncertain))),
        ("failure.outcome", text(&incident.outcome)),
        ("failure.count", Some(Value::count(incident.count))),
        ("failure.ranks", Some(count(incident.ranks.len()))),
        ("failure.devices", Some(count(devices.len()))),
        ("failure.earlier_tracebacks", Some(count(earlier_tracebacks(&incident.scene)))),
        ("tried", size(card.tried)),
        ("capacity", size(card.total)),
        ("allocated", size(card.allocated.or(card.reserved))),
        ("reserved", size(card.reserved)),
        ("cached", size(card.cached)),
        ("free", size(card.free)),
        ("allowed", size(card.allowed)),
        ("private_pools", size(card.private_pools)),
        ("short_by", size(card.short_by())),
        ("overcommitted", card.total.map(|_| Value::Flag(card.overcommitted))),
        ("outside", size(card.outside)),
        ("outside.own", size(card.own_outside)),
        ("others", listed(Value::size(card.held_by_others()))),
        ("others.count", listed(count(card.others.len()))),
        ("others.largest", size(card.others.first().map(|&(_, used)| used))),
        ("others.largest_pid", card.others.first().and_then(|(pid, _)| text(pid))),
        ("siblings", listed(Value::size(card::sum(&siblings)))),
        ("siblings.count", listed(count(siblings.len()))),
    ];
    let extras = failure.extras.iter().filter_map(|(name, amount)| {
        let spec = fact::spec(name)?;
        Some((
            spec.name,
            Some(if spec.kind == Kind::Size { Value::Size(*amount) } else { Value::Number(*amount) }),
        ))
    });
    for (name, value) in values.into_iter().chain(extras) {
        if let Some(value) = value {
            facts.set(name, value, [&occurrence.line.place]);
        }
    }
    card
}

/// A version that the log states is better than the range that the message's wording implies.
pub fn bound_version(occurrence: Option<&Occurrence<'_>>, facts: &mut Facts) {
    let stated = facts.number("torch.version");
    let wording = occurrence.map(|occurrence| (occurrence.failure.torch_from, occurrence.failure.torch_to));
    let (from, to) = wording.unwrap_or_default();
    for (name, bound) in [("torch.at_least", from), ("torch.at_most", to)] {
        if let Some(version) = stated {
            facts.derive(name, Value::Number(version), &["torch.version"]);
        } else if let Some((major, minor)) = bound {
            facts.derive(name, Value::count(100 * major + minor), &["failure.kind"]);
        }
    }
}

fn describe_traceback(frames: &[Frame], facts: &mut Facts) {
    let Some(last) = frames.last() else { return };
    let activity = traceback::activity(frames);
    let all = Vec::from_iter(frames.iter().rev().map(|frame| (frame_line(frame), frame)));
    let working =
        || all.iter().filter(|(_, frame)| frame.is_users || !PLUMBING.contains(&frame.function.as_str()));
    let innermost = &working().next().map_or(last, |(_, frame)| frame).place;
    let words = [
        ("phase", activity.phase.map(|phase| phase.to_string())),
        ("pass", activity.pass.map(|pass| pass.to_string())),
        ("operation", activity.operation),
    ];
    for (name, word) in words {
        if let Some(word) = word {
            facts.set(name, Value::Text(word), [innermost]);
        }
    }
    set_lines(facts, "frames", frame_lines(all.iter()));
    set_lines(facts, "frames.inner", frame_lines(working().take(INNER_FRAMES)));
    let site = working().take_while(|(_, frame)| frame.is_in("torch")).count() + 1;
    let modules = frames.iter().rev().filter(|frame| !frame.module.is_empty());
    set_lines(facts, "frames.modules", Lines::new(modules.map(|frame| (&frame.module, &frame.place))));
    set_lines(facts, "frames.site", frame_lines(working().take(site)));
    set_lines(facts, "frames.last", frame_lines(working().take(1)));
    set_lines(facts, "frames.user", frame_lines(all.iter().filter(|(_, frame)| frame.is_users)));
}

/// Chained and re-raised tracebacks are parts of one, and the last is the failure's own.
fn earlier_tracebacks(scene: &Scene<'_>) -> usize {
    let is_marked = |shape: &str| shape.contains("Traceback") || shape.contains("above exception");
    let marked = scene.before().iter().filter(|line| by_shape!(**line, is_marked => bool));
    let marked = Vec::from_iter(marked.map(|line| &line.text));
    let count = |marker: &str| marked.iter().filter(|text| text.contains(marker)).count();
    let parts = count("the above exception") + count("The above exception") + count("Original Traceback");
    count("Traceback (most recent call last)").saturating_sub(parts + 1)
}

fn frame_lines<'a>(frames: impl Iterator<Item = &'a (String, &'a Frame)>) -> Lines {
    Lines::new(frames.map(|(text, frame)| (text, &frame.place)))
}

fn frame_line(frame: &Frame) -> String {
    format!("{} in {}: {}", short_path(frame), frame.function, frame.code.replace('\n', " "))
}

fn short_path(frame: &Frame) -> String {
    let installed = frame.file.rsplit_once("-packages").map_or(frame.file.as_str(), |(_, inside)| inside);
    let parts: Vec<&str> = path_parts(installed).collect();
    parts[parts.len().saturating_sub(PATH_PARTS)..].join("/")
}

fn set_lines(facts: &mut Facts, name: &'static str, lines: Lines) {
    facts.set(name, Value::Lines(Arc::new(lines)), None::<&crate::place::Place>);
}
