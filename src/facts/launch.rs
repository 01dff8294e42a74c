//! What a log and its traceback show of how the job was started, and with which PyTorch.

use nom::Parser;
use nom::character::complete::{char, u32 as whole};

use crate::fact::{Facts, Value};
use crate::libraries;
use crate::parse::traceback::Frame;
use crate::parse::words::{contains_any, words};
use crate::place::file_name;
use crate::progress::Survey;
use crate::settings::{Origin, Setting, Settings, names};

pub fn record(survey: &Survey<'_, '_>, frames: &[Frame], settings: &mut Settings, facts: &mut Facts) {
    let is_entry = |frame: &&Frame| frame.function == "<module>" && frame.file.ends_with(".py");
    if let Some(frame) = frames.iter().find(|frame| frame.is_users).filter(is_entry) {
        facts.set("script", Value::text(file_name(&frame.file)), [&frame.place]);
    }
    for &(_, line) in &survey.remarks {
        if let Some(version) = torch_version(&line.text) {
            facts.set("torch.version", Value::count(version), [&line.place]);
        }
        if let Some(script) = script(&line.text) {
            facts.set("script", Value::text(script), [&line.place]);
        }
    }
    if let Some(line) = survey.history.resumed {
        settings.add(Setting::new("resume", true, Origin::Log, &line.place).implied());
    }
    let within = |module: &str| frames.iter().find(|frame| frame.is_in(module));
    for (module, replicates) in
        [("torch.nn.parallel.distributed", false), ("torch.nn.parallel.data_parallel", true)]
    {
        if let Some(frame) = within(module) {
            settings.add(Setting::new("dataparallel", replicates, Origin::Log, &frame.place));
        }
    }
    if let Some((kind, frame)) = optimizer(frames) {
        settings.add(Setting::new("optimizer", kind, Origin::Log, &frame.place).implied());
    }
}

fn optimizer(frames: &[Frame]) -> Option<(&'static str, &Frame)> {
    let by_file = frames.iter().rev().find_map(|frame| {
        let (folder, file) = frame.file.rsplit_once(['/', '\\'])?;
        let kind =
            names::optimizer(file).filter(|_| folder.ends_with("optim") || folder.ends_with("adam"))?.kind;
        Some((if kind == "sgd" && frame.code.contains("buf") { "sgd-momentum" } else { kind }, frame))
    });
    by_file
        .or_else(|| frames.iter().rfind(|frame| frame.code.contains("exp_avg")).map(|frame| ("adam", frame)))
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
    (!contains_any(text, &["arning", "requires", "deprecated", "since", "Uninstall", "ocumentation"]))
        .then_some(version)
}

/// The script of a command line.
fn script(text: &str) -> Option<&str> {
    if !text.contains(".py") {
        return None;
    }
    let mut tokens = text.split_whitespace().map(|token| token.trim_matches(['*', '`', '!', '$']));
    tokens.find(|token| {
        // Windows puts no space after its prompt.
        let program = file_name(token).rsplit('>').next().unwrap_or_default();
        program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
            || program == "python.exe"
            || libraries::commands().any(|command| command.split(' ').next() == Some(program))
    })?;
    tokens.find(|token| token.ends_with(".py")).map(file_name)
}
