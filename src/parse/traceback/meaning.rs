//! What frames mean, by `rules/tables/frames.toml`: whose code, what kind of work, which operation.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Frame;
use crate::literal;
use crate::report::Phase;
use crate::table::table;

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("frames"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    library: Globs,
    entry: Globs,
    training: Globs,
    operations: Vec<String>,
    copies: Vec<String>,
    aliases: HashMap<String, String>,
    work: Vec<Work>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Work {
    phase: Phase,
    #[serde(default)]
    guess: bool,
    #[serde(default)]
    functions: Globs,
    #[serde(default)]
    files: Globs,
    #[serde(default)]
    code: Globs,
}

#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
struct Globs {
    whole: Vec<String>,
    starts: Vec<String>,
    ends: Vec<String>,
    parts: Vec<String>,
}

impl From<Vec<String>> for Globs {
    fn from(globs: Vec<String>) -> Self {
        let mut sorted = Self::default();
        for glob in globs {
            let kind = match (glob.starts_with('*'), glob.ends_with('*')) {
                (true, true) => &mut sorted.parts,
                (true, false) => &mut sorted.ends,
                (false, true) => &mut sorted.starts,
                (false, false) => &mut sorted.whole,
            };
            kind.push(glob.trim_matches('*').to_ascii_lowercase());
        }
        sorted
    }
}

impl Globs {
    fn matches(&self, lower: &str) -> bool {
        self.whole.iter().any(|whole| whole == lower)
            || self.starts.iter().any(|start| literal::starts_with(lower, start))
            || self.ends.iter().any(|end| lower.ends_with(end))
            || self.parts.iter().any(|part| literal::contains(lower, part))
    }
}

fn normal_path(file: &str) -> String {
    format!("/{}", file.trim_start_matches(['.', '…', '/', '\\'])).replace('\\', "/").to_ascii_lowercase()
}

pub fn is_users(file: &str) -> bool {
    !file.is_empty() && !TABLE.library.matches(&normal_path(file))
}

/// Whether the frame is the bottom of a process's or a thread's stack.
pub fn is_entry(frame: &Frame) -> bool {
    TABLE.entry.matches(&frame.function)
}

pub fn is_training(frame: &Frame) -> bool {
    TABLE.training.matches(&frame.function.to_ascii_lowercase())
}

/// What a stack was doing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Activity {
    /// The outermost kind of work.
    pub phase: Option<Phase>,
    /// The innermost kind: never evaluation or generation.
    pub pass: Option<Phase>,
    pub operation: Option<String>,
}

pub fn activity(frames: &[Frame]) -> Activity {
    let (mut purpose, mut pass): (Option<&Work>, Option<&Work>) = (None, None);
    let mut trains = false;
    for frame in frames {
        let (function, path, code) =
            (frame.function.to_ascii_lowercase(), normal_path(&frame.file), frame.code.to_ascii_lowercase());
        if TABLE.training.matches(&function) {
            (purpose, trains) = (None, true);
        }
        // A model that is being trained may call its own methods `predict` or `inference`.
        let is_inside_model = trains && pass.is_some_and(|work| work.phase == Phase::Forward && !work.guess);
        // A statement such as `fit(train_loader, val_loader)` is no evaluation.
        let by_code = |work: &Work| {
            work.code.matches(&code) && !(work.guess && is_purpose(work) && code.contains("train_"))
        };
        // A user's own folder may be called `optim`, too.
        let by_file = |work: &Work| work.files.matches(&path) && !(frame.is_users && function == "forward");
        let matches = |work: &&Work| work.functions.matches(&function) || by_file(work) || by_code(work);
        if let Some(work) = TABLE.work.iter().filter(|work| is_purpose(work)).find(matches)
            && purpose.is_none_or(|outer| outer.guess && !work.guess)
            && !(work.guess && is_inside_model)
            // The compiler has functions called `generate` and `evaluate_expr`.
            && !path.contains("/torch/")
        {
            purpose = Some(work);
        }
        if let Some(work) = TABLE.work.iter().filter(|work| !is_purpose(work)).find(matches)
            && pass.is_none_or(|outer| replaces(work, outer))
        {
            pass = Some(work);
        }
    }
    let is_forward = pass.is_none_or(|work| work.phase == Phase::Forward);
    let phase = purpose.filter(|_| is_forward).or(pass).map(|work| work.phase);
    Activity { phase, pass: pass.map(|work| work.phase), operation: operation(frames) }
}

fn is_purpose(work: &Work) -> bool {
    matches!(work.phase, Phase::Evaluation | Phase::Generation)
}

/// Whether an inner frame's work says more than that of the frames around it.
fn replaces(inner: &Work, outer: &Work) -> bool {
    use Phase::{Backward, Checkpoint, Forward, Load, OptimizerStep};
    match (outer.phase, inner.phase) {
        _ if outer.guess => true,
        // Lightning and LBFGS run the whole step as the optimizer's closure.
        (OptimizerStep, Forward) => true,
        _ if inner.guess => false,
        // Activation checkpointing runs forward code during the backward pass.
        (Backward, Forward | Load | Checkpoint) | (Checkpoint, OptimizerStep) => false,
        // Offloading moves weights during a forward pass, and loading a model reads a checkpoint.
        (Forward | Load | Checkpoint, Load | Checkpoint) => false,
        _ => true,
    }
}

fn operation(frames: &[Frame]) -> Option<String> {
    let only_passes_on = |frame: &&Frame| frame.code.starts_with("raise") || frame.code.contains("*args");
    let wrappers = frames.iter().rev().take(3).take_while(only_passes_on).count();
    frames.iter().rev().take(wrappers + 1).find_map(operation_of)
}

fn operation_of(frame: &Frame) -> Option<String> {
    let calls = calls(&frame.code);
    let known = |names: &[String], name: &str| {
        let name = TABLE.aliases.get(name).map_or(name, String::as_str);
        names.iter().find(|known| *known == name.trim_end_matches('_')).cloned()
    };
    // `self.linear(x)` calls a module, whose own frames are missing.
    let direct = || calls.iter().filter(|(owner, _)| !matches!(*owner, "self" | "math"));
    let of_torch = |(owner, name): &(&str, &str)| {
        matches!(*owner, "torch" | "F" | "_nn" | "_VF").then(|| name.trim_matches('_').to_owned())
    };
    direct()
        .find_map(|(_, name)| known(&TABLE.operations, name))
        .or_else(|| frame.code.contains(" @ ").then(|| "matmul".to_owned()))
        .or_else(|| known(&TABLE.operations, &frame.function).filter(|_| !frame.is_users))
        .or_else(|| direct().find_map(|(_, name)| known(&TABLE.copies, name)))
        .or_else(|| calls.iter().find_map(of_torch).filter(|name| name.starts_with(char::is_lowercase)))
}

/// Each call in a statement, as (the name before the last dot, the name called).
fn calls(code: &str) -> Vec<(&str, &str)> {
    fn last_name(text: &str) -> (&str, &str) {
        text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len())
    }
    let call = |(at, _)| {
        let (before, name) = last_name(&code[..at]);
        (before.strip_suffix('.').map_or("", |before| last_name(before).1), name)
    };
    code.match_indices('(').map(call).filter(|(_, name)| !name.is_empty()).collect()
}
