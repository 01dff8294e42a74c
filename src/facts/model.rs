//! What a log prints of the model and its inputs: parameter counts, modules and shapes.

use crate::fact::{Cite, Facts, Value};
use crate::parse::model::{Module, parameters, shapes};
use crate::parse::words::contains_any;
use crate::place::Place;
use crate::progress::Survey;
use crate::settings::{Origin, Setting, Settings};
use crate::text::Line;

pub fn record(
    survey: &Survey<'_, '_>,
    is_current: &dyn Fn(&Place) -> bool,
    settings: &mut Settings,
    facts: &mut Facts,
) {
    printed(&survey.modules, settings, facts);
    counts(survey, is_current, settings, facts);
    inputs(survey, settings);
}

fn printed_at(key: &'static str, value: impl ToString, line: &Line) -> Setting {
    Setting::new(key, value, Origin::Log, &line.place)
}

fn inputs(survey: &Survey<'_, '_>, settings: &mut Settings) {
    let before = survey.remarks.iter().filter(|(at, _)| *at < survey.scene.failure_at);
    let printed = before.flat_map(|&(_, line)| shapes(&line.text).map(move |shape| (shape, line)));
    let batches: Vec<_> = printed.filter(|(shape, _)| shape.len() >= 4).collect();
    // Images or volumes that are all printed with a first dimension of 1 show the batch, whatever their labels.
    if let [.., _, (_, line)] = batches[..]
        && batches.iter().all(|(shape, _)| shape[0] == 1)
    {
        settings.add(printed_at("batch", 1, line).implied());
    }
    let is_input = |(shape, line): &&(Vec<u64>, &Line)| {
        let label = line.text.split("torch.Size([").next().unwrap_or_default().to_ascii_lowercase();
        shape.len() <= 5
            && shape[1] <= 4
            && contains_any(&label, &["input", "image", "img", "volume", "clip", "video", "batch"])
    };
    if let Some((shape, line)) = batches.iter().rfind(is_input) {
        settings.add(printed_at("input", format!("{:?}", &shape[1..]), line));
    }
}

fn counts(
    survey: &Survey<'_, '_>,
    is_current: &dyn Fn(&Place) -> bool,
    settings: &mut Settings,
    facts: &mut Facts,
) {
    let current = survey.remarks.iter().filter(|(_, line)| is_current(&line.place));
    let counted: Vec<_> = current.filter_map(|&(_, line)| Some((parameters(&line.text)?, line))).collect();
    // A GAN prints a count for each network, under a label of its own. Ranks repeat the same label.
    let mut networks: Vec<(String, f64, &Line)> = Vec::new();
    let mut largest: Option<(f64, &Line)> = None;
    for &(parameters, line) in &counted {
        let Some(all) = parameters.all else { continue };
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
    if let Some((all, line)) = largest {
        settings.add(printed_at("parameters", all.round(), line));
    }
    if let Some((.., first)) = networks.first() {
        let all: f64 = networks.iter().map(|(_, all, _)| all).sum();
        let cites = networks.iter().map(|(.., line)| Cite::from(&line.place)).collect();
        settings.add(Setting { cites, ..printed_at("parameters", all.round(), first) });
    }
    if let Some((trainable, line)) =
        counted.iter().rev().find_map(|&(found, line)| Some((found.trainable?, line)))
    {
        facts.set("model.trainable", Value::Number(trainable.round()), [&line.place]);
        if line.text.contains("trainable%") {
            settings.add(printed_at("lora", largest.is_some_and(|(all, _)| trainable < all / 4.0), line));
        }
    }
}

fn printed(modules: &[Module<'_>], settings: &mut Settings, facts: &mut Facts) {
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
    for (key, found) in [
        ("vocabulary", side(&["lm_head", "embed_out"], 0).or_else(|| side(&embeddings, 0))),
        ("hidden", side(&embeddings, 1)),
        ("mlp", side(&["down_proj"], 1)),
        ("layers", side(&embeddings, 0).and(repeated.max_by_key(|&(count, _)| count))),
    ] {
        found.into_iter().for_each(|(size, module)| settings.add(printed_at(key, size, module.line)));
    }
    for module in modules {
        let key = match (module.name, module.class) {
            ("lora_A", _) => "lora",
            (_, "Linear4bit") => "int4",
            (_, "Linear8bitLt") => "int8",
            (_, "DataParallel") => "dataparallel",
            _ => continue,
        };
        settings.add(printed_at(key, true, module.line));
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
            settings.add(printed_at("parameters", total, modules[start].line));
        }
    }
}
