//! What a log and its traceback show of how the job was started, and with which PyTorch.

use crate::fact::{Facts, Value};
use crate::parse::traceback::Frame;
use crate::place::{SEPARATORS, file_name};
use crate::progress::Survey;
use crate::script::{runs_python, started_by};
use crate::settings::{Origin, Setting, Settings, names, versions};

const LONGEST_COMMAND: usize = 600;

pub fn record(survey: &Survey<'_, '_>, frames: &[Frame], settings: &mut Settings, facts: &mut Facts) {
    let is_entry = |frame: &&Frame| frame.function == "<module>" && frame.file.ends_with(".py");
    if let Some(frame) = frames.iter().find(|frame| frame.is_users).filter(is_entry) {
        facts.set("script", Value::text(file_name(&frame.file)), [&frame.place]);
    }
    for &(_, line) in &survey.remarks {
        if let Some(script) = started_by(&line.text) {
            facts.set("script", Value::text(script), [&line.place]);
            command(&line.text)
                .into_iter()
                .for_each(|it| facts.set("command", Value::Text(it), [&line.place]));
        }
    }
    // Of two releases in a log, the first is the one that the job announced.
    for &(_, line) in survey.remarks.iter().rev() {
        versions::stated(&line.text)
            .for_each(|(key, release)| settings.add(Setting::new(key, release, Origin::Log, &line.place)));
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
        let (folder, file) = frame.file.rsplit_once(SEPARATORS)?;
        let kind =
            names::optimizer(file).filter(|_| folder.ends_with("optim") || folder.ends_with("adam"))?.kind;
        Some((if kind == "sgd" && frame.code.contains("buf") { "sgd-momentum" } else { kind }, frame))
    });
    by_file
        .or_else(|| frames.iter().rfind(|frame| frame.code.contains("exp_avg")).map(|frame| ("adam", frame)))
}

/// A line that is all one command, behind any prompt, and has nothing that a shell would interpret.
fn command(text: &str) -> Option<String> {
    let text = text.split_once("$ ").map_or(text, |(_, typed)| typed).trim_start_matches(['+', '!', ' ']);
    let words: Vec<&str> = text.split_whitespace().collect();
    let variables = words.iter().take_while(|word| word.contains('=')).count();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || " _-+=:,./".contains(c));
    (is_plain && text.len() <= LONGEST_COMMAND && runs_python(words.get(variables)?))
        .then(|| format!("{}{}", if variables > 0 { "env " } else { "" }, words.join(" ")))
}
