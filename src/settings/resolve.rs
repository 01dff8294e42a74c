//! From the winning settings to facts: the batch, the GPUs, the precision and the remedies in use.

use super::{Found, Origin, Setting, Settings, inputs, names, platform, strongest};
use crate::fact::{Facts, Value, spec};
use crate::libraries;
use crate::parse::words::{boolean, contains_any, integers};

/// The keys that are a fact as they stand.
const COUNTS: [(&str, &str); 10] = [
    ("accumulation", "accumulation"),
    ("vocabulary", "model.vocabulary"),
    ("hidden", "model.hidden"),
    ("layers", "model.layers"),
    ("heads", "model.heads"),
    ("kv_heads", "model.kv_heads"),
    ("head_size", "model.head_size"),
    ("mlp", "model.mlp"),
    ("experts", "model.experts"),
    ("expert_mlp", "model.expert_mlp"),
];

pub fn resolve(settings: &Settings, facts: &mut Facts) {
    platform::resolve(settings, facts);
    remedies(settings, facts);
    gpus(settings, facts);
    batches(settings, facts);
    precision(settings, facts);
    optimizer(settings, facts);
    for (key, name) in COUNTS {
        set(facts, name, settings.best(key, positive), Value::count);
    }
    set(facts, "workers", settings.best("workers", whole), Value::count);
    set(facts, "model.parameters", settings.best("parameters", |count| count.parse().ok()), Value::Number);
    inputs::resolve(settings, facts);
    spell_options(facts);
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

pub fn set<T>(facts: &mut Facts, name: &'static str, found: Found<'_, T>, value: impl Fn(T) -> Value) {
    if let Some((found, setting)) = found {
        facts.set(name, value(found), setting.cites.clone());
    }
}

fn batches(settings: &Settings, facts: &mut Facts) {
    let batch = strongest([settings.best("batch_per_gpu", positive), settings.best("batch", positive)]);
    // A batch that the user supplies replaces the input's, its share per GPU included.
    if facts.get("batch").is_none() {
        set(
            facts,
            "batch_per_gpu",
            batch.filter(|(_, setting)| setting.key == "batch_per_gpu"),
            Value::count,
        );
    }
    option(settings, facts, ["batch", "option.batch"], batch);
    split_batch(facts);

    // Of a validation and a test batch, the larger is the one that can fail.
    let of_evaluation = ["batch_per_gpu", "batch"].into_iter().flat_map(|key| settings.candidates(key));
    let sizes =
        of_evaluation.filter(|it| it.for_evaluation).filter_map(|it| Some((positive(&it.value)?, it)));
    let largest =
        sizes.max_by_key(|&(size, it)| (it.origin, it.is_applied || it.origin > Origin::Code, size));
    let evaluation = strongest([settings.best("eval_batch", positive), largest]);
    // Code that computes one batch from the other does so whatever the run's batch was.
    if let Some((ratio, setting)) = settings.best("eval_ratio", |ratio| ratio.parse::<f64>().ok())
        && evaluation.is_none_or(|(_, stated)| stated.origin <= setting.origin)
        && let Some(batch) = facts.get("batch").cloned()
    {
        let size = batch.value.amount().unwrap_or_default() * ratio;
        facts.set("eval_batch", Value::Number(size), [setting.cites.clone(), batch.cites].concat());
    }
    option(settings, facts, ["eval_batch", "option.eval_batch"], evaluation);

    // Caches, quantizers and disks have blocks too.
    let block = settings.best("block", |value| positive(value).filter(|size| (256..=32_768).contains(size)));
    option(
        settings,
        facts,
        ["length", "option.length"],
        strongest([settings.best("length", positive), block]),
    );
}

/// Records a number, and how the option that sets it is spelled.
fn option(settings: &Settings, facts: &mut Facts, [name, option]: [&'static str; 2], found: Found<'_, u64>) {
    set(facts, name, found, Value::count);
    let Some((_, winner)) = found else { return };
    // A flag is what the user can change; a banner's phrase is no option.
    let is_option = |it: &&Setting| {
        it.for_evaluation == winner.for_evaluation && !it.spelling.is_empty() && !it.spelling.contains(' ')
    };
    let spellings = settings.candidates(winner.key).into_iter().filter(is_option);
    let spelled =
        spellings.min_by_key(|it| (it.value != winner.value, !it.spelling.starts_with("--"), it.rank));
    set(facts, option, spelled.map(|it| (&it.spelling, it)), Value::text);
}

/// An option that no input spells has the name that the job's library gives it.
fn spell_options(facts: &mut Facts) {
    for (uses, library) in libraries::drivers(|name| facts.holds(name)) {
        for (key, spelling) in library.lineage().flat_map(|it| &it.options) {
            if let Some(option) = spec(&format!("option.{key}")) {
                facts.derive(option.name, Value::text(*spelling), &[&uses]);
            }
        }
    }
}

/// Works out one GPU's share of the batch. Only DataParallel splits it; other ways give each process its own.
fn split_batch(facts: &mut Facts) {
    let Some(batch) = facts.number("batch") else { return };
    match (facts.holds("uses.dataparallel"), facts.number("gpus")) {
        (true, Some(gpus)) if gpus >= 1.0 => {
            facts.derive("batch_per_gpu", Value::Number((batch / gpus).ceil()), &["batch", "gpus"]);
        }
        (true, _) if batch > 1.0 => {}
        _ => facts.derive("batch_per_gpu", Value::Number(batch), &["batch"]),
    }
}

/// The ids in `0,1` or `[0, 1]`.
pub fn ids(value: &str) -> Option<Vec<u64>> {
    Some(integers(value)).filter(|ids| !ids.is_empty() && ids.iter().all(|&id| id < 64))
}

fn gpus(settings: &Settings, facts: &mut Facts) {
    let listed = |value: &str| ids(value).map(|ids| ids.len() as u64);
    let counted = |value: &str| if value.contains([',', '[', ' ']) { listed(value) } else { positive(value) };
    let visible =
        strongest([settings.best("visible_gpus", listed), settings.best("visible_count", positive)]);
    // DataParallel takes every visible GPU, within a world of one process.
    let spreads = facts.holds("uses.dataparallel");
    let stated = settings.best("gpus", |value| counted(value).filter(|&count| count > 1 || !spreads));
    let ways =
        [settings.best("gpu_ids", listed), stated, visible.filter(|&(count, _)| spreads || count == 1)];
    set(facts, "gpus", strongest(ways), Value::count);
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
    let says = |bits: u64| {
        let forms = ["int#", "fp#", "nf#", "#bit", "w#a", "q#_"];
        value == bits.to_string()
            || forms.iter().any(|form| value.contains(&form.replace('#', &bits.to_string())))
    };
    // These methods give 4 bits unless the name says otherwise.
    [4, 8]
        .into_iter()
        .find(|&bits| says(bits))
        .or(contains_any(&value, &["awq", "gptq", "exl2"]).then_some(4))
}

fn when_on<'s, T>(settings: &'s Settings, key: &str, meaning: T) -> Found<'s, T> {
    settings.best(key, boolean).filter(|&(on, _)| on).map(|(_, setting)| (meaning, setting))
}

fn precision(settings: &Settings, facts: &mut Facts) {
    let stored = settings.best("dtype", format_of);
    let asked = strongest([
        when_on(settings, "bf16", "bf16"),
        when_on(settings, "fp16", "fp16"),
        settings.best("precision", format_of),
        when_on(settings, "amp", "fp16"),
    ]);
    let is_half = |&(format, _): &(&str, _)| format != "fp32";
    let computed = strongest([asked.filter(is_half), stored.filter(is_half), asked, stored]);
    let quantized = strongest([
        when_on(settings, "int4", 4),
        when_on(settings, "int8", 8),
        settings.best("quantization", quantized_bits),
    ]);
    // A format that the user supplies is that of the weights too.
    if let Some(is_mixed) = facts.text("precision").map(|supplied| supplied != "fp32") {
        return facts.derive("uses.mixed_precision", Value::Flag(is_mixed), &["precision"]);
    }
    set(facts, "precision", quantized, |bits| Value::text(format!("int{bits}")));
    set(facts, "precision", computed, Value::text);
    let stored_bits = stored.map(|(format, setting)| (if format == "fp32" { 32 } else { 16 }, setting));
    set(facts, "model.bits", quantized.or(stored_bits), Value::count);
    let ways = [
        when_on(settings, "autocast", true),
        computed.map(|found| (is_half(&found), found.1)),
        settings.best("amp", boolean),
        settings.best("fp16", boolean),
    ];
    set(facts, "uses.mixed_precision", strongest(ways), Value::Flag);
}

fn optimizer(settings: &Settings, facts: &mut Facts) {
    let named = settings.best("optimizer", |name| Some(names::optimizer(name)?.kind));
    let momentum =
        settings.best("momentum", |value| value.parse::<f64>().ok()).is_some_and(|(value, _)| value > 0.0);
    let found = strongest([when_on(settings, "adam8bit", "adam8bit"), named]);
    set(facts, "optimizer", found, |kind| {
        Value::text(if kind == "sgd" && momentum { "sgd-momentum" } else { kind })
    });
}

fn remedies(settings: &Settings, facts: &mut Facts) {
    let adapts = |value: &str| match value.to_ascii_lowercase().as_str() {
        "full" | "freeze" => Some(false),
        name if name.contains("lora") || name.contains("lycoris") => Some(true),
        name => boolean(name).filter(|&on| on || name != "none" && name != "null"),
    };
    // Dumps list a rank even when no adapter is used. A command line does not, nor a configuration that has no switch.
    let is_meant = |it: &&Setting| {
        it.spelling.starts_with("--")
            || it.origin == Origin::Configured && settings.candidates("lora").is_empty()
    };
    let ranked = settings.candidates("lora_rank").into_iter().find(is_meant);
    let ranked = ranked.and_then(|setting| Some((whole(&setting.value)? > 0, setting)));
    let resumes = |value: &str| {
        boolean(value).or(Some(!value.is_empty()).filter(|_| !matches!(value, "auto" | "allow")))
    };
    let checkpoints = |value: &str| boolean(value).or((value == "unsloth").then_some(true));
    let offloads = |value: &str| boolean(value).or(matches!(value, "cpu" | "nvme").then_some(true));
    set(
        facts,
        "zero_stage",
        settings.best("zero_stage", |value| whole(value).filter(|&stage| stage <= 3)),
        Value::count,
    );
    let implementation =
        |value: &str| (boolean(value).is_none() && !value.is_empty()).then(|| value.to_lowercase());
    set(facts, "attention", settings.best("attention", implementation), Value::Text);
    for (name, found) in [
        ("uses.offload", settings.best("offload", offloads)),
        ("uses.dataparallel", settings.best("dataparallel", boolean)),
        ("uses.checkpointing", settings.best("checkpointing", checkpoints)),
        ("uses.lora", strongest([settings.best("lora", adapts), ranked])),
        ("uses.resume", settings.best("resume", resumes)),
    ] {
        set(facts, name, found, Value::Flag);
    }
}
