//! Facts that a log states about the model: its name, its dimensions and its parameters.

use super::settings::{best, positive};
use crate::fact::{Facts, Value};
use crate::memory::known_models;
use crate::parse::model::Module;
use crate::parse::options::{Setting, boolean};
use crate::parse::words::contains_any;
use crate::progress::Survey;
use crate::size::size;
use crate::text::Line;

pub fn record(survey: &Survey<'_>, facts: &mut Facts) {
    name(survey, facts);
    counts(survey, facts);
    loaded_weights(survey, facts);
    printed(&survey.modules, facts);
    for (key, name) in [
        ("vocabulary", "model.vocabulary"),
        ("hidden", "model.hidden"),
        ("layers", "model.layers"),
        ("heads", "model.heads"),
        ("kv_heads", "model.kv_heads"),
        ("head_size", "model.head_size"),
        ("mlp", "model.mlp"),
    ] {
        if let Some((size, setting)) = best(&survey.settings, key, positive) {
            facts.set(name, Value::count(size), [&setting.line.place]);
        }
    }
}

/// What stands in front of a model's name in libraries' messages.
const ANNOUNCEMENTS: [&str; 6] = [
    "from the model checkpoint at ",
    "weights of the model checkpoint at ",
    "Starting to load model ",
    "loading configuration file ",
    "loading weights file ",
    "vllm serve ",
];

fn name<'a>(survey: &Survey<'a>, facts: &mut Facts) {
    let known = |value: &str| Some(value.to_owned()).filter(|value| known_models::is_known(value));
    let announced = || {
        let lines =
            survey.remarks.iter().filter(|(_, line)| contains_any(&line.text, &["model", "file", "vllm"]));
        lines.into_iter().find_map(|&(_, line)| {
            let rest = ANNOUNCEMENTS.iter().find_map(|words| line.text.split_once(words))?.1;
            let path = rest.split_whitespace().find(|token| known_models::is_known(token))?;
            Some((path.trim_end_matches('.').to_owned(), line))
        })
    };
    let stated = |(name, setting): (String, &Setting<'a>)| (name, setting.line);
    // A bare `model=net` may well be code, so a name that nothing knows needs a clearer label.
    let unknown = || {
        let is_name = |value: &str| value.contains(char::is_alphabetic) && boolean(value).is_none();
        let found = best(&survey.settings, "model", |value| is_name(value).then(|| value.to_owned()));
        found.filter(|(_, setting)| !setting.name.eq_ignore_ascii_case("model")).map(stated)
    };
    if let Some((path, line)) =
        best(&survey.settings, "model", known).map(stated).or_else(announced).or_else(unknown)
    {
        facts.set("model", Value::text(known_models::short_name(&path)), [&line.place]);
    }
}

/// vLLM prints what the weights took on each GPU.
fn loaded_weights(survey: &Survey<'_>, facts: &mut Facts) {
    let found = survey.remarks.iter().rev().find_map(|&(_, line)| {
        let announcements = ["Model loading took ", "Loading model weights took "];
        let (_, rest) = announcements.iter().find_map(|words| line.text.split_once(words))?;
        Some((size(rest).ok()?.1, line))
    });
    if let Some((bytes, line)) = found {
        let whole = bytes as f64 * facts.number("gpus").unwrap_or(1.0);
        facts.set("model.weights", Value::Size(whole), [&line.place]);
    }
}

fn counts(survey: &Survey<'_>, facts: &mut Facts) {
    // A GAN prints a count for each network, under a label of its own. Ranks repeat the same label.
    let mut networks: Vec<(String, f64, &Line)> = Vec::new();
    let mut largest: Option<(f64, &Line)> = None;
    for &(at, parameters) in &survey.parameters {
        let (line, Some(all)) = (survey.lines[at], parameters.all) else { continue };
        let label = format!("{}{}", line.prefix, line.text);
        let label = label.find("Network ").map(|start| label[start..].to_owned());
        match label {
            Some(label) if networks.len() < 16 && networks.iter().all(|(known, ..)| *known != label) => {
                networks.push((label, all, line));
            }
            None if largest.is_none_or(|(most, _)| all > most) => largest = Some((all, line)),
            _ => {}
        }
    }
    if !networks.is_empty() {
        let all: f64 = networks.iter().map(|(_, all, _)| all).sum();
        facts.set(
            "model.parameters",
            Value::Number(all.round()),
            networks.iter().map(|(.., line)| &line.place),
        );
    }
    if let Some((all, line)) = largest {
        facts.set("model.parameters", Value::Number(all.round()), [&line.place]);
    }
    let trainable =
        survey.parameters.iter().rev().find_map(|(at, found)| Some((found.trainable?, survey.lines[*at])));
    if let Some((trainable, line)) = trainable {
        facts.set("model.trainable", Value::Number(trainable.round()), [&line.place]);
        if line.text.contains("trainable%") {
            facts.set(
                "uses.lora",
                Value::Flag(largest.is_some_and(|(all, _)| trainable < all / 4.0)),
                [&line.place],
            );
        }
    }
}

fn printed(modules: &[Module<'_>], facts: &mut Facts) {
    let size = |module: &Module<'_>| Some(module.weight()?.iter().map(|&side| side as f64).product::<f64>());
    let mut set = |name, value, module: &Module<'_>| facts.set(name, value, [&module.line.place]);
    if let Some((parameters, layer)) =
        modules.iter().rev().filter_map(|m| Some((size(m)?, m))).max_by(|a, b| a.0.total_cmp(&b.0))
    {
        let is_index = layer.name.bytes().all(|byte| byte.is_ascii_digit()) && !layer.parent.is_empty();
        set("layer.parameters", Value::Number(parameters), layer);
        set(
            "layer.name",
            Value::text(if is_index {
                format!("{}.{}", layer.parent, layer.name)
            } else {
                layer.name.to_owned()
            }),
            layer,
        );
    }
    let side = |names: &[&str], index: usize| {
        modules.iter().filter(|m| names.contains(&m.name)).find_map(|m| Some((*m.weight()?.get(index)?, m)))
    };
    let embeddings = ["embed_tokens", "word_embeddings", "wte", "tok_embeddings", "embed_in", "shared"];
    let repeated =
        modules.iter().filter(|module| module.repeated > 1).map(|module| (module.repeated, module));
    for (name, found) in [
        ("model.vocabulary", side(&["lm_head", "embed_out"], 0).or_else(|| side(&embeddings, 0))),
        ("model.hidden", side(&embeddings, 1)),
        ("model.mlp", side(&["down_proj"], 1)),
        ("model.layers", side(&embeddings, 0).and(repeated.max_by_key(|&(count, _)| count))),
    ] {
        found.into_iter().for_each(|(size, module)| set(name, Value::count(size), module));
    }
    if let Some(adapter) = modules.iter().find(|module| module.name == "lora_A") {
        set("uses.lora", Value::Flag(true), adapter);
    }
    for (class, bits) in [("Linear4bit", 4.0), ("Linear8bitLt", 8.0)] {
        modules
            .iter()
            .find(|module| module.class == class)
            .into_iter()
            .for_each(|m| set("model.bits", Value::Number(bits), m));
    }
    // Only a whole print gives the total, and each rank prints its own.
    if let Some(start) = modules.iter().position(|module| module.name.is_empty()) {
        let members = modules[start + 1..].iter().take_while(|module| !module.name.is_empty());
        let weighed = |module: &Module<'_>| size(module).map(|size| size * module.copies as f64);
        let is_opaque = |module: &&Module<'_>| {
            contains_any(module.class, &["Conv1D", "LSTM", "GRU", "MultiheadAttention", "Experts"])
        };
        let total: f64 = members.clone().filter_map(weighed).sum();
        // Language models in which the head is a large share tie it to the embedding; a print shows both.
        let head = members.clone().find(|module| module.name == "lm_head").and_then(weighed);
        let total = total - head.filter(|&head| head > 0.12 * total && head < total / 2.0).unwrap_or(0.0);
        if total > 0.0 && !members.clone().any(|module| is_opaque(&module)) {
            set("model.parameters", Value::Number(total), &modules[start]);
        }
    }
}
