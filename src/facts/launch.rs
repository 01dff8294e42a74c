//! Facts from banners and the traceback's outline: what was started, and with which PyTorch.

use nom::Parser;
use nom::character::complete::{char, u32 as whole};

use crate::fact::{Facts, Value};
use crate::incident::Occurrence;
use crate::parse::traceback::Frame;
use crate::parse::words::{contains_any, is_code, is_prose, words};
use crate::place::file_name;
use crate::progress::Survey;

pub fn record(survey: &Survey<'_>, failure: Option<&Occurrence<'_>>, facts: &mut Facts) {
    let frames = failure.map_or(&[][..], |failure| &failure.frames);
    from_frames(frames, facts);
    if let Some(wrapper) = survey.modules.iter().find(|module| module.class == "DataParallel") {
        facts.set("uses.dataparallel", Value::Flag(true), [&wrapper.line.place]);
    }
    for &(_, line) in &survey.remarks {
        let text = line.text.as_str();
        let mut set = |name, value| {
            if !is_code(text) {
                facts.set(name, value, [&line.place]);
            }
        };
        if contains_any(text, &[" in replica ", "Training with DataParallel"]) && !text.contains(" I ") {
            set("uses.dataparallel", Value::Flag(true));
        }
        if let Some(version) = torch_version(text) {
            set("torch.version", Value::count(version));
        }
        if let Some(script) = script(text) {
            set("script", Value::text(script));
        }
        if let Some(gpus) = gpu_count(text) {
            set("gpus", Value::count(gpus));
        }
        if text.starts_with("Using ")
            && contains_any(text, &["Automatic Mixed Precision", "half precision backend"])
        {
            set("uses.mixed_precision", Value::Flag(true));
        }
        if text.contains("incompatible with gradient checkpointing") {
            set("uses.checkpointing", Value::Flag(true));
        }
    }
}

fn from_frames(frames: &[Frame], facts: &mut Facts) {
    let within = |path: &str| frames.iter().find(|frame| frame.file.replace('\\', "/").ends_with(path));
    if let Some(frame) = within("parallel/data_parallel.py") {
        facts.set("uses.dataparallel", Value::Flag(true), [&frame.place]);
    } else if let Some(frame) = within("parallel/distributed.py") {
        facts.set("uses.dataparallel", Value::Flag(false), [&frame.place]);
    }
    let is_entry = |frame: &&Frame| frame.function == "<module>" && frame.file.ends_with(".py");
    if let Some(frame) = frames.iter().find(|frame| frame.is_users).filter(is_entry) {
        facts.set("script", Value::text(file_name(&frame.file)), [&frame.place]);
    }
}

/// The release in `PyTorch: 2.3.1`, `torch==2.1.0` or `torch-1.13.1+cu117`.
fn torch_version(text: &str) -> Option<u32> {
    if !text.contains("orch") || text.len() > 300 {
        return None;
    }
    let names = |word: &str| {
        word.eq_ignore_ascii_case("torch") || word.eq_ignore_ascii_case("pytorch") || word == "torch_version"
    };
    let version = words(text)
        .filter(|word| names(word.text) && !word.before.ends_with(['-', '/']))
        .find_map(|word| {
            let filler = |c| matches!(c, ' ' | ':' | '=' | '-' | '\'' | '"' | '.' | '_' | '*');
            let rest = word.after.trim_start_matches(filler);
            let rest = ["version", "Version", "VERSION"]
                .iter()
                .find_map(|name| rest.strip_prefix(name))
                .unwrap_or(rest);
            let rest = rest.trim_start_matches(filler).trim_start_matches("(GPU?): ");
            // A warning that says "since PyTorch 2.6" has no third number and no sign in front.
            let (after, (major, _, minor)) = (whole::<_, ()>, char('.'), whole).parse(rest).ok()?;
            let is_stated = after.starts_with('.') && after[1..].starts_with(|c: char| c.is_ascii_digit())
                || word.after.contains(':') && after.is_empty();
            (is_stated && major <= 3 && minor < 100).then(|| 100 * major + minor)
        })?;
    (!is_prose(text)
        && !contains_any(text, &["arning", "requires", "deprecated", "since", "Uninstall", "ocumentation"]))
    .then_some(version)
}

/// The script of a command line.
fn script(text: &str) -> Option<&str> {
    if !text.contains(".py") {
        return None;
    }
    let mut tokens = text.split_whitespace().map(|token| token.trim_matches(['*', '`', '!', '$']));
    tokens.find(|token| {
        let program = file_name(token);
        program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
            || matches!(program, "python.exe" | "torchrun" | "deepspeed" | "accelerate")
    })?;
    tokens.find(|token| token.ends_with(".py")).map(file_name).filter(|_| !is_prose(text))
}

/// `Using 4 GPUs`, `training on 4 x A100`, or Lightning's `Starting with 4 processes`.
fn gpu_count(text: &str) -> Option<u32> {
    if text.len() > 120 || !contains_any(text, &[" GPUs", " gpus", " x ", " processes"]) {
        return None;
    }
    let count = words(text).find_map(|word| {
        let (rest, count) = whole::<_, ()>(word.after.strip_prefix(' ')?).ok()?;
        let counts_gpus = match word.text {
            "with" => word.before.ends_with("Starting ") && rest.starts_with(" processes"),
            "Using" | "using" | "use" | "on" => {
                [" GPUs", " gpus", " x NVIDIA", " x Tesla"].iter().any(|name| rest.starts_with(name))
            }
            _ => false,
        };
        (counts_gpus && count > 0).then_some(count)
    })?;
    (!is_prose(text)).then_some(count)
}
