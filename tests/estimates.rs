//! Sized advice after a crash, and the estimate before a run.
#![cfg(feature = "cli")]

use std::process::Command;

use serde_json::{Value, json};

const GIB: f64 = (1u64 << 30) as f64;
const SFT: &str = "model_name_or_path: Qwen/Qwen2.5-1.5B\nmax_length: 1024\nper_device_train_batch_size: 16\n\
    torch_dtype: bfloat16\noptim: adamw_torch\n";
const SEGMENTER: &str = r#"import torch, torch.nn as nn, torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset
from reader import read
class Scenes(Dataset):
    def __getitem__(self, i): return read(i)
def stage(a, b, stride=1): return nn.Sequential(nn.Conv2d(a, b, 3, stride, 1), nn.BatchNorm2d(b), nn.ReLU(True))
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(stage(3, 32, 2), stage(32, 64, 2), stage(64, 128, 2), stage(128, 256))
        self.head = nn.Conv2d(256, 150, 1)
    def forward(self, x):
        return F.interpolate(self.head(self.body(x)), size=x.shape[-2:], mode="bilinear")
model = Net().cuda()
optimizer = torch.optim.Adam(model.parameters())
train_loader = DataLoader(Scenes(), batch_size=4)
val_loader = DataLoader(Scenes(), batch_size=64)
def validate():
    with torch.no_grad():
        for x, y in val_loader:
            out = model(x.cuda())
            print(F.cross_entropy(out, y.cuda()).item())
for x, y in train_loader:
    optimizer.zero_grad()
    F.cross_entropy(model(x.cuda()), y.cuda()).backward()
    optimizer.step()
validate()
"#;
const ENCODER: &str = r#"import json, sys, torch
from torch import nn
cfg = json.load(open(sys.argv[1]))
layer = nn.TransformerEncoderLayer(384, 6, 1536, batch_first=True)
net = nn.Sequential(nn.Embedding(30, 384), nn.TransformerEncoder(layer, 6), nn.Linear(384, 8)).cuda()
optimizer = torch.optim.AdamW(net.parameters())
for step in range(1000):
    x = torch.randint(30, (cfg["batch_size"], cfg["seq_len"])).cuda()
    loss = nn.functional.cross_entropy(net(x).transpose(1, 2), x)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"#;
const ENCODER_FILES: [(&str, &str); 3] = [
    ("train.py", ENCODER),
    ("conf.json", r#"{"batch_size": 384, "seq_len": 512}"#),
    ("run.sh", "python train.py conf.json\n"),
];

/// The exit status and the output.
fn whyoom(files: &[(&str, &str)], arguments: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    let output = command
        .current_dir(&folder)
        .args(arguments.split_whitespace())
        .env("COLUMNS", "200")
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn report(files: &[(&str, &str)], arguments: &str) -> Value {
    serde_json::from_str(&whyoom(files, &format!("{arguments} --format json")).1).unwrap()
}

/// The values of the `advice.` facts with these names.
fn advice(files: &[(&str, &str)], log: &str, arguments: &str, names: &str) -> String {
    let facts =
        report(&[files, &[("crash.log", log)]].concat(), &format!("rules facts crash.log {arguments}"));
    let value = |name: &str| {
        let found = facts.as_array().unwrap().iter().find(|fact| fact["name"] == format!("advice.{name}"));
        found.map_or("unknown", |fact| fact["value"].as_str().unwrap())
    };
    names.split(' ').map(value).collect::<Vec<_>>().join(" ")
}

/// A crash in the lines of `code` that hold these texts, each with its function.
fn crash(code: &str, frames: &[(&str, &str)], [tried, capacity, free, allocated]: [&str; 4]) -> String {
    let frame = |(function, text): &(&str, &str)| {
        let (row, line) = code.lines().enumerate().filter(|(_, line)| line.contains(text)).last().unwrap();
        format!("  File \"train.py\", line {}, in {function}\n    {}\n", row + 1, line.trim())
    };
    format!(
        "Traceback (most recent call last):\n{}RuntimeError: CUDA out of memory. Tried to allocate {tried} (GPU 0; {capacity} \
         total capacity; {allocated} already allocated; {free} free; {allocated} reserved in total by PyTorch)\n",
        frames.iter().map(frame).collect::<String>()
    )
}

/// The figures are those of a simulated card of 8 GiB, on which a batch of 64 then peaked at 75%.
#[test]
fn a_batch_is_sized_by_the_code_that_crashed() {
    let log = crash(ENCODER, &[("<module>", "loss =")], ["864.00 MiB", "7.67 GiB", "494.38 MiB", "6.94 GiB"]);
    assert_eq!(
        advice(&ENCODER_FILES, &log, "--source .", "batch accumulation length sized no_batch_fits"),
        "64 6 96 true false"
    );
    assert_eq!(advice(&[], &log, "--fact batch=384", "sized no_batch_fits"), "false unknown");
}

/// On the same card, with images of 512 × 512, a batch of 16 then peaked at 64%.
#[test]
fn an_input_that_the_code_does_not_show_is_solved_for() {
    let frames = [("<module>", "validate()"), ("validate", "out ="), ("forward", "interpolate")];
    let log = crash(SEGMENTER, &frames, ["9.38 GiB", "7.67 GiB", "7.05 GiB", "349.08 MiB"]);
    assert_eq!(
        advice(&[("train.py", SEGMENTER)], &log, "--source .", "eval_batch sized height"),
        "16 true unknown"
    );
}

#[test]
fn figures_alone_give_a_first_try() {
    let (forward, backward) = ("out = model(x)", "loss.backward()");
    for (line, tried, facts, expected) in [
        (forward, "100.00 MiB", "batch=64 step=0", "16 4 false"),
        // A step has fitted, so little is lacking.
        (forward, "100.00 MiB", "batch=64 step=1", "32 2 false"),
        (forward, "12.00 GiB", "batch=64 step=1", "4 16 false"),
        (forward, "100.00 MiB", "batch=1", "1 1 false"),
        // With the weights known, a backward pass shows nearly the whole step.
        (
            backward,
            "100.00 MiB",
            "batch=48 accumulation=2 step=0 model.parameters=100M optimizer=adam",
            "32 3 true",
        ),
        (
            forward,
            "100.00 MiB",
            "batch=64 step=0 model.parameters=100M optimizer=adam probe.depth=0.1",
            "4 16 true",
        ),
        // Only DeepSpeed is worth a far smaller batch that divides the effective one.
        (forward, "100.00 MiB", "batch=13 step=1", "7 2 false"),
        (forward, "100.00 MiB", "batch=13 step=1 uses.deepspeed=true", "1 13 false"),
    ] {
        let log = crash(line, &[("train", line)], [tried, "16.00 GiB", "20.00 MiB", "15.50 GiB"]);
        let arguments: String = facts.split(' ').map(|fact| format!("--fact {fact} ")).collect();
        assert_eq!(
            advice(&[], &log, &arguments, "batch accumulation sized"),
            expected,
            "{line} {tried} {facts}"
        );
    }
}

#[test]
fn a_setting_that_cannot_fit_is_a_risk() {
    let check = |card: &str, batch: u64| {
        let config = SFT.replace("size: 16", &format!("size: {batch}"));
        let (status, text) =
            whyoom(&[("sft.yaml", &config)], &format!("check sft.yaml {card} --format json"));
        let report: Value = serde_json::from_str(&text).unwrap();
        (status, report["estimate"].clone(), report["risks"][0]["id"].clone())
    };
    let (status, estimate, risk) = check("--fact capacity=40GiB", 16);
    assert_eq!((status, &estimate["fits"], risk), (1, &json!(false), json!("batch-too-large")));
    assert!((estimate["weights"].as_f64().unwrap() / 1544e6 - 2.0).abs() < 0.01);
    assert_eq!(check("--fact card=A100-40GB", 16).1, estimate);
    assert_eq!(check("--fact card.name=A100-40GB", 16).1, estimate);

    let largest = estimate["largest_batch"].as_u64().unwrap();
    let (status, fitting, risk) = check("--fact capacity=40GiB", largest);
    assert_eq!((status, &fitting["fits"], risk), (0, &json!(true), Value::Null));
    assert!(fitting["peak"].as_f64().unwrap() > 0.6 * 40.0 * GIB);

    // A range that straddles the card decides nothing, and nor does a range without a card.
    let straddled = format!("--fact capacity={}MiB", (estimate["peak"].as_u64().unwrap() >> 20) + 1000);
    for card in [&straddled, ""] {
        let (status, estimate, _) = check(card, 16);
        assert_eq!((status, &estimate["fits"]), (0, &Value::Null), "{card}");
    }
}

#[test]
fn each_way_to_save_lowers_its_part() {
    let estimate = |more: &str| {
        let files =
            [("sft.yaml", &*format!("{SFT}{more}")), ("ds.json", r#"{"zero_optimization": {"stage": 3}}"#)];
        report(&files, "check sft.yaml --source .")["estimate"].take()
    };
    let plain = estimate("");
    for (more, part, shares) in [
        ("gradient_checkpointing: true", "activations", 0.02..0.2),
        ("attn_implementation: eager", "activations", 1.3..3.0),
        ("use_liger_kernel: true", "logits", 0.0..0.2),
        ("use_peft: true", "optimizer", 0.001..0.02),
        ("use_peft: true\nload_in_4bit: true", "weights", 0.3..0.45),
        ("num_processes: 4\ndeepspeed: ds.json", "weights", 0.24..0.26),
        ("num_processes: 4\nfsdp: full_shard", "gradients", 0.24..0.26),
    ] {
        let share = estimate(more)[part].as_f64().unwrap() / plain[part].as_f64().unwrap();
        assert!(shares.contains(&share), "{more}: {share}");
    }
}

#[test]
fn a_projects_own_network_is_estimated_from_its_command() {
    for paths in ["run.sh --source .", ".", "train.py conf.json"] {
        let report = report(&ENCODER_FILES, &format!("check {paths} --fact capacity=8GiB"));
        assert_eq!(report["estimate"]["subject"], "training at batch 384", "{paths}");
        assert!((64..86).contains(&report["estimate"]["largest_batch"].as_u64().unwrap()), "{paths}");
    }
}

#[test]
fn the_answer_or_what_it_lacks_is_shown() {
    for format in ["text", "markdown"] {
        let text =
            whyoom(&[("sft.yaml", SFT)], &format!("check sft.yaml --fact card=4090 --format {format}")).1;
        for phrase in ["16 × 1024 tokens", "weights 2.9 GiB", "does not fit a card of 24 GiB", "It assumes"]
        {
            assert!(text.contains(phrase), "{phrase}: {text}");
        }
    }
    for (config, lack) in
        [(SFT.replace("max_length", "seed"), "length=TOKENS"), (SFT.replace("Qwen", "own"), "model=NAME")]
    {
        let report = report(&[("sft.yaml", &config)], "check sft.yaml --fact card=4090");
        assert!(report["estimate"].is_null() && report["notes"].to_string().contains(lack), "{report}");
    }
}

/// The peaks are those of PyTorch's MemTracker on fake tensors, at the models' full depth.
#[test]
fn whole_models_are_estimated_by_their_names() {
    for (model, attention, checkpointing, measured) in [
        ("Llama-3.2-1B", "sdpa", false, 20.10),
        ("Llama-3.2-1B", "eager", false, 43.84),
        ("Llama-3.2-1B", "sdpa", true, 13.10),
        ("Llama-3.1-8B", "sdpa", true, 74.79),
    ] {
        let config = format!(
            "model_name: {model}\nbatch_size: 2\nmax_length: 2048\ndtype: bf16\noptim: adamw\n\
             attn_implementation: {attention}\ngradient_checkpointing: {checkpointing}\n"
        );
        let peak = report(&[("sft.yaml", &config)], "check sft.yaml")["estimate"]["peak"].as_f64().unwrap();
        assert!((peak / GIB / measured - 1.0).abs() < 0.01, "{config}: {peak}");
    }
}

/// `--nocapture` shows the figures that the manual has.
#[test]
fn published_measurements_are_met() {
    for row in include_str!("oracle/published.tsv").lines().filter(|row| !row.starts_with('#')).skip(1) {
        let [source, field, measured, command] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let estimate = report(&[("run.sh", command)], "check run.sh --fact card=H100")["estimate"].take();
        let of = |field: &str| estimate[field].as_f64().unwrap_or_default();
        let bytes = if field == "pool" { of("largest_batch") * of("kv_cache") } else { of(field) };
        let error = bytes / GIB / measured.parse::<f64>().unwrap() - 1.0;
        println!("{:+6.1}%  {row}", 100.0 * error);
        // Compiling frees tensors that the model counts.
        assert!(error.abs() <= if source.ends_with("compiled") { 0.25 } else { 0.12 }, "{row}");
    }
}
