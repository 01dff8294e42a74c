//! Names a failure by what failed and where, in a way that reruns keep.
//!
//! People store fingerprints in baselines and ignore lists. Any change to what goes in needs a new version.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::group::story;
use super::{Occurrence, Scene};
use crate::parse::traceback::{self, Frame};
use crate::place::{SEPARATORS, file_name};
use crate::report::{Phase, Resource};
use crate::{libraries, script};

const VERSION: &str = "v1";
/// Stands before the ending that tells failures without a traceback apart.
pub const JOINT: char = '-';
/// Words that differ between reruns, or between releases of PyTorch.
const PASSING_WORDS: &str =
    "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun torch cuda";
const MOST_WORDS: usize = 3;

/// What a baseline or an ignore list may call a failure. A fingerprint without an ending covers all endings.
#[cfg(feature = "cli")]
pub fn names(fingerprint: &str) -> [&str; 2] {
    [fingerprint, fingerprint.split_once(JOINT).map_or(fingerprint, |(start, _)| start)]
}

/// Remembers fingerprints, since a storm or a large job prints one deep stack thousands of times.
#[derive(Default)]
pub(super) struct Memo(HashMap<u64, String>);

impl Memo {
    pub fn of(&mut self, occurrence: &Occurrence<'_>) -> String {
        let mut hasher = DefaultHasher::new();
        (&occurrence.failure.kind, occurrence.failure.backend).hash(&mut hasher);
        occurrence
            .frames
            .iter()
            .for_each(|frame| (&frame.file, &frame.function, &frame.code).hash(&mut hasher));
        self.0.entry(hasher.finish()).or_insert_with(|| of(occurrence)).clone()
    }
}

/// A failure without a traceback has no place, so what its log shows of the job stands in for one.
pub(super) fn in_scene(occurrence: &Occurrence<'_>, scene: &Scene<'_>) -> String {
    if !occurrence.frames.is_empty() {
        return of(occurrence);
    }
    let failure = &occurrence.failure;
    // Which process a kill hits, and so which words hint at it, is a matter of chance.
    let killer = if failure.resource == Resource::Host && !failure.uncertain { &*failure.kind } else { "" };
    let story = story(failure);
    let is_idle = || Some(failure.reserved?.saturating_sub(failure.allocated?) > failure.capacity? / 5);
    let figures = [story.is_larger_than_device, story.is_held_by_others, is_idle() == Some(true)];
    let script = scene.before().iter().find_map(|line| script::started_by(&line.text));
    let ticks = || {
        let others = scene.before().iter().filter(|line| !std::ptr::eq(**line, occurrence.line));
        others.filter_map(|line| Some((line, scene.ticks.of(line)?)))
    };
    // A job that dies while it prepares has only the bar of that chore to show.
    let progress = ticks()
        .find(|(line, tick)| tick.shows_progress() && !libraries::is_chatter(&line.text))
        .or_else(|| ticks().rfind(|(_, tick)| tick.bar.is_some()));
    let opening: String = failure.message.chars().take(12).collect();
    let lead = occurrence.line.text.split_once(&opening).map_or("", |(lead, _)| lead);
    let parts = [
        killer.to_owned(),
        figures.iter().map(|&holds| if holds { '1' } else { '0' }).collect(),
        without_numbers(script.unwrap_or_default()),
        progress.map(|(line, _)| first_words(&line.text)).unwrap_or_default(),
        first_words(lead),
    ];
    format!("{}{JOINT}{}", of(occurrence), &digest(&parts.join("\n"))[..6])
}

/// How a line begins, without figures, units, dates, paths and the class of an error.
fn first_words(text: &str) -> String {
    let label = text.split("%|").next().unwrap_or_default().to_lowercase();
    let tokens = label.split_whitespace().filter(|token| !token.contains(SEPARATORS));
    let words = tokens.flat_map(|token| token.split(|c: char| !c.is_alphanumeric())).filter(|word| {
        word.len() > 2
            && word.chars().all(char::is_alphabetic)
            && !word.ends_with("error")
            && !PASSING_WORDS.split(' ').any(|passing| passing == *word)
    });
    words.take(MOST_WORDS).collect::<Vec<_>>().join(" ")
}

fn of(occurrence: &Occurrence<'_>) -> String {
    let (failure, activity) = (&occurrence.failure, traceback::activity(&occurrence.frames));
    let name = |phase: Option<_>| phase.map_or_else(String::new, |phase: Phase| phase.to_string());
    // Who reports a full host or a full /dev/shm first is a matter of chance.
    let kind =
        if failure.resource != Resource::Device && occurrence.frames.is_empty() { "" } else { &failure.kind };
    let frame = occurrence.location().or(occurrence.frames.last());
    let parts = [
        failure.resource.to_string(),
        failure.backend.to_string(),
        kind.to_owned(),
        name(activity.phase),
        name(activity.pass),
        activity.operation.unwrap_or_default(),
        frame.map(place).unwrap_or_default(),
    ];
    format!("{VERSION}:{}", digest(&parts.join("\n")))
}

/// A frame without what changes between runs: folders, line and cell numbers, and the statement's literals.
fn place(frame: &Frame) -> String {
    let file = file_name(&frame.file);
    let is_generated = file.starts_with("In[") || !frame.is_users && frame.file.contains("inductor");
    let file = if is_generated { "" } else { file };
    format!("{} {} {}", without_numbers(file), frame.function, without_numbers(&frame.code))
}

/// Drops spaces and numbers, but not the digits in a name such as `conv2`.
fn without_numbers(text: &str) -> String {
    let mut in_name = false;
    let kept = text.chars().filter(|&c| {
        in_name = c.is_alphabetic() || c == '_' || (in_name && c.is_ascii_digit());
        in_name || !(c.is_ascii_digit() || c.is_whitespace())
    });
    kept.collect()
}

/// Twelve hex digits, by FNV-1a, since the standard library's hashers may change between Rust releases.
pub fn digest(text: &str) -> String {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:012x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, mix) >> 16)
}
