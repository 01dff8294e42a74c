//! Facts from options: the batch, the GPUs, the precision and the remedies in use.

use std::cmp::Reverse;

use crate::fact::{Facts, Value};
use crate::parse::options::{Setting, boolean, integers};
use crate::parse::words::contains_any;

/// The setting to believe among those with a usable value. What a program prints beats what it was
/// started with, then the more specific name wins, then the later line.
pub fn best<'s, 'a, T>(
    settings: &'s [Setting<'a>],
    key: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Option<(T, &'s Setting<'a>)> {
    choose(settings.iter().filter(|setting| setting.key == key && !setting.for_evaluation), read)
}

fn choose<'s, 'a, T>(
    settings: impl Iterator<Item = &'s Setting<'a>>,
    read: impl Fn(&str) -> Option<T>,
) -> Option<(T, &'s Setting<'a>)> {
    let usable = settings.filter_map(|setting| Some((read(setting.value)?, setting)));
    usable.max_by_key(|(_, setting)| (!setting.name.starts_with("--"), Reverse(setting.rank)))
}

pub fn positive(value: &str) -> Option<u64> {
    whole(value).filter(|&number| number > 0)
}

fn whole(value: &str) -> Option<u64> {
    match integers(value)[..] {
        // Tokenizers stand for "no limit" with an absurd one.
        [number] if number < 1 << 31 => Some(number),
        _ => None,
    }
}

fn set(facts: &mut Facts, name: &'static str, value: Value, setting: &Setting<'_>) {
    facts.set(name, value, [&setting.line.place]);
}

fn set_number(facts: &mut Facts, name: &'static str, found: Option<(u64, &Setting<'_>)>) {
    if let Some((number, setting)) = found {
        set(facts, name, Value::count(number), setting);
    }
}

pub fn record(settings: &[Setting<'_>], facts: &mut Facts) {
    batches(settings, facts);
    gpus(settings, facts);
    precision(settings, facts);
    optimizer(settings, facts);
    remedies(settings, facts);
    set_number(facts, "accumulation", best(settings, "accumulation", positive));
    set_number(facts, "workers", best(settings, "workers", whole));
}

fn batches(settings: &[Setting<'_>], facts: &mut Facts) {
    let per_gpu = best(settings, "batch_per_gpu", positive);
    // A batch that the user supplies replaces the log's, its share per GPU included.
    if facts.get("batch").is_none() {
        set_number(facts, "batch_per_gpu", per_gpu);
    }
    let of_evaluation = |setting: &&Setting<'_>| setting.for_evaluation && setting.key.starts_with("batch");
    // Of a validation and a test batch, the larger is the one that can fail.
    let evaluation = best(settings, "eval_batch", positive).or_else(|| {
        let sizes = settings.iter().filter(of_evaluation).filter_map(|s| Some((positive(s.value)?, s)));
        sizes.max_by_key(|&(size, _)| size)
    });
    for (name, option, found) in [
        ("batch", "option.batch", per_gpu.or_else(|| best(settings, "batch", positive))),
        ("eval_batch", "option.eval_batch", evaluation),
        ("length", "option.length", length(settings)),
    ] {
        set_number(facts, name, found);
        let Some((_, stated)) = found else { continue };
        // A flag is what the user can change; a banner's phrase is no option.
        let spellings = settings.iter().filter(|setting| {
            (setting.key, setting.for_evaluation) == (stated.key, stated.for_evaluation)
                && !setting.name.contains(' ')
        });
        if let Some(setting) =
            spellings.min_by_key(|s| (s.value != stated.value, !s.name.starts_with("--"), s.rank))
        {
            set(facts, option, Value::text(setting.name), setting);
        }
    }
}

fn length<'s, 'a>(settings: &'s [Setting<'a>]) -> Option<(u64, &'s Setting<'a>)> {
    // Beside `num_beams`, a length limits the generated text.
    let of_input = best(settings, "length", positive)
        .filter(|(_, setting)| setting.name != "max_length" || !setting.line.text.contains("num_beams"));
    // Caches, quantizers and disks have blocks too.
    of_input.or_else(|| {
        best(settings, "block", |value| positive(value).filter(|size| (256..=32_768).contains(size)))
    })
}

/// The ids in `0,1` or `[0, 1]`.
pub fn ids(value: &str) -> Option<Vec<u64>> {
    Some(integers(value)).filter(|ids| !ids.is_empty() && ids.iter().all(|&id| id < 64))
}

fn gpus(settings: &[Setting<'_>], facts: &mut Facts) {
    let listed = |value: &str| ids(value).map(|ids| ids.len() as u64);
    let counted = |value: &str| if value.contains([',', '[', ' ']) { listed(value) } else { positive(value) };
    let visible =
        best(settings, "visible_gpus", listed).or_else(|| best(settings, "visible_count", positive));
    // DataParallel takes every visible GPU, within a world of one process.
    let spreads = facts.holds("uses.dataparallel");
    let counts = settings.iter().filter(|setting| setting.key == "gpus");
    let stated = choose(counts, |value| counted(value).filter(|&count| count > 1 || !spreads));
    let stated = best(settings, "gpu_ids", listed).or(stated);
    set_number(facts, "gpus", stated.or(visible.filter(|&(count, _)| spreads || count == 1)));
}

fn format_of(value: &str) -> Option<&'static str> {
    let value = value.to_ascii_lowercase();
    let is = |names: &[&str]| {
        names.contains(
            &value.trim_start_matches("torch.").trim_end_matches("-mixed").trim_end_matches("-true"),
        )
    };
    match () {
        () if is(&["bf16", "bfloat16", "amp_bf16"]) => Some("bf16"),
        () if is(&["fp16", "float16", "half", "16", "amp", "amp_fp16", "autocast"]) => Some("fp16"),
        () if is(&["fp32", "float32", "float", "32", "no", "full"]) => Some("fp32"),
        _ => None,
    }
}

fn quantized_bits(value: &str) -> Option<u64> {
    let value = value.to_ascii_lowercase();
    match () {
        () if value == "4" || contains_any(&value, &["awq", "gptq", "int4", "nf4", "fp4", "4bit"]) => Some(4),
        () if value == "8" || contains_any(&value, &["int8", "fp8", "8bit", "w8a8"]) => Some(8),
        _ => None,
    }
}

fn precision(settings: &[Setting<'_>], facts: &mut Facts) {
    let switch = |key| best(settings, key, boolean);
    let when_on = |key| switch(key).filter(|&(on, _)| on).map(|(_, setting)| setting);
    let stored = best(settings, "dtype", format_of);
    let asked = [("bf16", "bf16"), ("fp16", "fp16")]
        .into_iter()
        .find_map(|(key, format)| Some((format, when_on(key)?)));
    let asked =
        asked.or_else(|| best(settings, "precision", format_of)).or_else(|| Some(("fp16", when_on("amp")?)));
    // A model's configuration names the format of its file, which need not be the one that it is loaded in.
    let stored = stored.filter(|(_, setting)| !setting.line.text.trim_start().starts_with('"'));
    let computed = [asked, stored].into_iter().flatten().min_by_key(|&(format, _)| format == "fp32");
    let quantized =
        [("int4", 4), ("int8", 8)].into_iter().find_map(|(key, bits)| Some((bits, when_on(key)?)));
    let quantized = quantized.or_else(|| best(settings, "quantization", quantized_bits));
    if let Some((bits, setting)) = quantized {
        set(facts, "precision", Value::text(format!("int{bits}")), setting);
    }
    set_number(facts, "model.bits", quantized);
    set_number(
        facts,
        "model.bits",
        stored.map(|(format, setting)| (if format == "fp32" { 32 } else { 16 }, setting)),
    );
    if let Some((format, setting)) = computed {
        set(facts, "precision", Value::text(format), setting);
        set(facts, "uses.mixed_precision", Value::Flag(format != "fp32"), setting);
    } else if let Some((_, setting)) = switch("amp").or(switch("fp16")) {
        set(facts, "uses.mixed_precision", Value::Flag(false), setting);
    }
}

/// The kind of optimizer that a name such as `paged_adamw_8bit` stands for.
pub fn optimizer_kind(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    if name.contains("adam") && contains_any(&name, &["8bit", "bnb"]) {
        return Some("adam8bit");
    }
    let kinds = [
        "adafactor",
        "adam",
        "sgd",
        "rmsprop",
        "adagrad",
        "adadelta",
        "lion",
        "lamb",
        "lbfgs",
        "prodigy",
        "muon",
    ];
    kinds.into_iter().find(|kind| name.contains(kind) && !name.contains("lambda"))
}

fn optimizer(settings: &[Setting<'_>], facts: &mut Facts) {
    let eight_bit =
        best(settings, "adam8bit", boolean).filter(|&(on, _)| on).map(|(_, setting)| ("adam8bit", setting));
    let Some((kind, setting)) = eight_bit.or_else(|| best(settings, "optimizer", optimizer_kind)) else {
        return;
    };
    let momentum =
        best(settings, "momentum", |value| value.parse::<f64>().ok()).is_some_and(|(value, _)| value > 0.0);
    set(
        facts,
        "optimizer",
        Value::text(if kind == "sgd" && momentum { "sgd-momentum" } else { kind }),
        setting,
    );
}

fn remedies(settings: &[Setting<'_>], facts: &mut Facts) {
    let adapts = |value: &str| match value.to_ascii_lowercase().as_str() {
        "full" | "freeze" => Some(false),
        name if name.contains("lora") || name.contains("lycoris") => Some(true),
        name => boolean(name).filter(|&on| on || name != "none" && name != "null"),
    };
    // Dumps list a rank even when no adapter is used; a command line does not.
    let ranked = settings.iter().find(|setting| setting.key == "lora_rank" && setting.name.starts_with("--"));
    let lora = best(settings, "lora", adapts)
        .or(ranked.and_then(|setting| Some((whole(setting.value)? > 0, setting))));
    let resumes = |value: &str| {
        boolean(value).or(Some(!value.is_empty()).filter(|_| !matches!(value, "auto" | "allow")))
    };
    for (name, found) in [
        (
            "uses.checkpointing",
            best(settings, "checkpointing", |value| boolean(value).or((value == "unsloth").then_some(true))),
        ),
        ("uses.lora", lora),
        ("uses.resume", best(settings, "resume", resumes)),
    ] {
        found.into_iter().for_each(|(on, setting)| set(facts, name, Value::Flag(on), setting));
    }
}

/// Works out one GPU's share of the batch. Only DataParallel splits it; other ways give each process its own.
pub fn split_batch(facts: &mut Facts) {
    let Some(batch) = facts.number("batch") else { return };
    match (facts.holds("uses.dataparallel"), facts.number("gpus")) {
        (true, Some(gpus)) if gpus >= 1.0 => {
            facts.derive("batch_per_gpu", Value::Number((batch / gpus).ceil()), &["batch", "gpus"]);
        }
        (true, _) if batch > 1.0 => {}
        _ => facts.derive("batch_per_gpu", Value::Number(batch), &["batch"]),
    }
}
