//! The dimensions of well-known models, found by name in `rules/tables/models.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::set_up::Style;
use crate::fact::{Facts, Value};
use crate::literal;
use crate::parse::traceback::Frame;
use crate::place::{SEPARATORS, file_name};
use crate::settings::names::plain;
use crate::table::table;

#[derive(Deserialize)]
struct Table {
    styles: Vec<(Style, String)>,
    family: Vec<Family>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    names: Vec<String>,
    /// The `X` of transformers' `modeling_X.py`.
    module: Option<String>,
    vocabulary: Option<u64>,
    head_size: Option<u64>,
    /// The format of its released weights.
    published: Option<String>,
    /// The size that the bare name stands for.
    default: Option<String>,
    #[serde(default)]
    sizes: BTreeMap<String, Size>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Size {
    millions: f64,
    encoders: Option<u64>,
    hidden: Option<u64>,
    layers: Option<u64>,
    heads: Option<u64>,
    kv_heads: Option<u64>,
    mlp: Option<u64>,
    vocabulary: Option<u64>,
    head_size: Option<u64>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("models"));

const SIZE_WORDS: [&str; 9] = ["tiny", "mini", "small", "base", "medium", "large", "xl", "xlarge", "xxl"];

/// A name such as `Meta-Llama-3.1-8B-Instruct`, taken apart.
struct Name {
    /// Its runs of letters and of digits, without the sizes, between spaces: ` meta llama 3.1 instruct `.
    words: String,
    sizes: Vec<String>,
}

impl Name {
    fn new(text: &str) -> Self {
        let (mut words, mut sizes) = (String::from(" "), Vec::new());
        for part in text.to_ascii_lowercase().split(|c: char| !c.is_ascii_alphanumeric() && c != '.') {
            // `a3b` and `e4b` count only the active or the effective parameters.
            let count = part.strip_prefix(['a', 'e']).unwrap_or(part);
            if SIZE_WORDS.contains(&part)
                || count.starts_with(|c: char| c.is_ascii_digit()) && part.ends_with(['b', 'm'])
            {
                sizes.push(part.to_owned());
                continue;
            }
            for run in part.as_bytes().chunk_by(|a, b| a.is_ascii_alphabetic() == b.is_ascii_alphabetic()) {
                let run = String::from_utf8_lossy(run);
                words.extend([run.trim_matches('.'), " "]);
            }
        }
        Self { words, sizes }
    }

    fn family(&self) -> Option<&'static Family> {
        let is_named = |name: &String| {
            literal::contains(&self.words, name)
                && self.words.match_indices(name.as_str()).any(|(at, _)| {
                    self.words[..at].ends_with(' ') && self.words[at + name.len()..].starts_with(' ')
                })
        };
        TABLE.family.iter().find(|family| family.names.iter().any(is_named))
    }

    fn size(&self, family: &'static Family) -> Option<&'static Size> {
        match self.sizes.is_empty() {
            true => family.sizes.get(family.default.as_ref()?),
            false => self.sizes.iter().find_map(|size| family.sizes.get(size)),
        }
    }

    /// The count that the name itself states, as in `13b`.
    fn parameters(&self) -> Option<f64> {
        let billions = self.sizes.iter().find_map(|size| size.strip_suffix('b')?.parse::<f64>().ok())?;
        Some(billions * 1e9).filter(|_| billions < 3000.0)
    }
}

/// The part of a path that names a known model, innermost first.
fn known_part(path: &str) -> Option<&str> {
    let parts = path.rsplit(SEPARATORS).take(6).filter(|part| part.len() < 100);
    parts.map(|part| part.rsplit("--").next().unwrap_or(part)).find(|part| {
        let name = Name::new(part);
        let is_known = |family| name.size(family).is_some() || family.vocabulary.is_some();
        // A long run of digits and letters is a hash that happens to end in "b".
        name.family().is_some_and(is_known) || name.parameters().is_some() && name.words.len() > 3
    })
}

pub fn is_known(path: &str) -> bool {
    known_part(path).is_some()
}

/// The first model that a sentence names, as in "Llama 3 70B".
pub fn named_in(sentence: &str) -> Option<String> {
    let words = sentence.split(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c));
    let words: Vec<&str> =
        words.map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty()).collect();
    let is_size = |word: &str| {
        let word = word.to_ascii_lowercase();
        SIZE_WORDS.contains(&&*word)
            || word.starts_with(|c: char| c.is_ascii_digit()) && !word.ends_with("gb")
    };
    let names = words.chunk_by(|_, next| is_size(next)).map(|name| name[..name.len().min(3)].join("-"));
    let has_size =
        |name: Name| name.family().is_some_and(|it| name.size(it).is_some() || name.parameters().is_some());
    names.into_iter().find(|name| known_part(name).map(Name::new).is_some_and(has_size))
}

pub fn short_name(path: &str) -> &str {
    known_part(path).or_else(|| path.rsplit(SEPARATORS).find(|part| !part.is_empty())).unwrap_or(path)
}

/// The format of the model's released weights, unless the name is that of a 16-bit conversion.
pub fn published_format(name: &str) -> Option<&'static str> {
    let name = Name::new(name);
    name.family()?.published.as_deref().filter(|_| !name.words.contains(" 16 "))
}

/// How the blocks of a model with this name, or of this `model_type`, are built.
pub fn style(name: &str) -> Option<Style> {
    let name = plain(name);
    let is_named = |words: &str| words.split_whitespace().any(|word| name.contains(word));
    TABLE.styles.iter().find(|(_, words)| is_named(words)).map(|(style, _)| *style)
}

/// The `X` of each `modeling_X.py` that the frames lie in, innermost first.
pub fn modules(frames: &[Frame]) -> impl Iterator<Item = &str> {
    frames
        .iter()
        .rev()
        .filter_map(|frame| file_name(&frame.file).rsplit_once("modeling_")?.1.strip_suffix(".py"))
}

/// The vocabularies of the families that a `modeling_X.py` of transformers serves.
pub fn vocabularies(module: &str) -> Vec<u64> {
    let families = TABLE.family.iter().filter(|family| family.module.as_deref() == Some(module));
    let of_family = |family: &'static Family| {
        family.sizes.values().filter_map(|size| size.vocabulary).chain(family.vocabulary)
    };
    let mut vocabularies: Vec<u64> = families.flat_map(of_family).collect();
    vocabularies.sort_unstable();
    vocabularies.dedup();
    vocabularies
}

/// Fills in what the model's name implies and nothing else has stated.
pub fn record(facts: &mut Facts) {
    let Some(name) = facts.text("model").and_then(known_part).map(Name::new) else { return };
    let family = name.family();
    let size = family.and_then(|family| name.size(family));
    if let Some(parameters) = size.map(|size| size.millions * 1e6).or(name.parameters()) {
        facts.derive("model.parameters", Value::Number(parameters.round()), &["model"]);
    }
    let of_size = |field: fn(&Size) -> Option<u64>| size.and_then(field);
    for (fact, value) in [
        ("model.vocabulary", of_size(|size| size.vocabulary).or(family.and_then(|family| family.vocabulary))),
        ("model.head_size", of_size(|size| size.head_size).or(family.and_then(|family| family.head_size))),
        ("model.encoders", of_size(|size| size.encoders).map(|millions| millions * 1_000_000)),
        ("model.hidden", of_size(|size| size.hidden)),
        ("model.layers", of_size(|size| size.layers)),
        ("model.heads", of_size(|size| size.heads)),
        ("model.kv_heads", of_size(|size| size.kv_heads.or(size.heads))),
        ("model.mlp", of_size(|size| size.mlp)),
    ] {
        value.into_iter().for_each(|value| facts.derive(fact, Value::count(value), &["model"]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts_of(model: &str) -> Facts {
        let mut facts = Facts::default();
        facts.derive("model", Value::text(model), &[]);
        record(&mut facts);
        facts
    }

    fn dimensions(model: &str) -> [Option<f64>; 2] {
        ["model.vocabulary", "model.hidden"].map(|name| facts_of(model).number(name))
    }

    #[test]
    fn finds_models_however_they_are_spelled() {
        for (model, vocabulary, hidden) in [
            ("meta-llama/Meta-Llama-3.1-8B-Instruct", 128_256, 4096),
            ("/hub/models--meta-llama--Llama-2-13b-hf/snapshots/0a1b/config.json", 32_000, 5120),
            ("llama3_70b", 128_256, 8192),
            ("Qwen/Qwen2.5-Coder-7B", 152_064, 3584),
            ("DeepSeek-R1-Distill-Qwen-14B", 152_064, 5120),
            ("gpt2", 50_257, 768),
            ("gpt2-xl", 50_257, 1600),
            ("bert-large-uncased", 30_522, 1024),
            ("xlm-roberta-base", 250_002, 768),
        ] {
            assert_eq!(dimensions(model), [vocabulary, hidden].map(|size| Some(f64::from(size))), "{model}");
        }
    }

    #[test]
    fn counts_every_expert_and_tells_relatives_apart() {
        for (model, billions) in [
            ("Llama-4-Scout-17B-16E-Instruct", 107.8),
            ("Llama-4-Maverick-17B-128E", 400.7),
            ("Qwen3-30B-A3B", 30.5),
            ("Qwen3-Next-80B-A3B-Instruct", 79.7),
            ("Qwen1.5-MoE-A2.7B", 14.3),
            ("DeepSeek-R1-0528-BF16", 671.0),
            ("DeepSeek-R1-0528-Qwen3-8B", 8.2),
            ("DeepSeek-R1-Distill-Llama-8B", 8.0),
            ("Kimi-K2-Instruct", 1000.0),
            ("Phi-4-multimodal-instruct", 5.3),
            ("gemma-3n-E4B-it", 7.9),
            ("whisper-large-v3-turbo", 0.8),
            ("falcon-mamba-7b", 7.0),
            ("black-forest-labs/FLUX.1-dev", 11.9),
            ("stable-diffusion-xl-base-1.0", 2.6),
            ("stable-diffusion-v1-5", 0.9),
            ("Wan2.2-T2V-A14B-Diffusers", 28.6),
        ] {
            let found = facts_of(model).number("model.parameters").map(|count| (count / 1e8).round() / 10.0);
            assert_eq!(found, Some(billions), "{model}");
        }
    }

    #[test]
    fn look_alikes_get_no_dimensions() {
        for model in [
            "camembert-base",
            "meta-llama/my-adapter",
            "adopt-net",
            "falcon-mamba-7b",
            "Falcon-H1-7B",
            "cycle_gan",
        ] {
            assert_eq!(dimensions(model), [None, None], "{model}");
        }
    }

    /// A decoder's parameters follow from its dimensions, so a mistyped figure shows.
    #[test]
    fn each_entry_is_consistent() {
        for family in &TABLE.family {
            assert!(family.default.as_ref().is_none_or(|size| family.sizes.contains_key(size)));
            for name in &family.names {
                assert!(
                    Name::new(name).family().is_some_and(|found| std::ptr::eq(found, family)),
                    "{name} is shadowed"
                );
            }
            for (label, size) in family.sizes.iter().filter(|(label, _)| !label.contains('x')) {
                let (Some(hidden), Some(layers), Some(mlp)) = (size.hidden, size.layers, size.mlp) else {
                    continue;
                };
                let embeddings = size.vocabulary.or(family.vocabulary).unwrap_or(0) * hidden;
                let least = (layers * hidden * (2 * hidden + 2 * mlp) + embeddings) as f64 / 1e6;
                assert!(
                    (least..least * 3.6).contains(&size.millions),
                    "{} {label}: {least}",
                    family.names[0]
                );
            }
        }
    }
}
