//! A setting means the same wherever it stands, and the most trusted value wins.

use std::process::Command;

use serde_json::Value;

const CRASH: &str = r#"Traceback (most recent call last):
  File "/home/me/proj/train.py", line 40, in <module>
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 392.00 MiB. GPU 0 has a total capacity of 15.77 GiB of which 120.00 MiB is free. Including non-PyTorch memory, this process has 15.65 GiB memory in use. Of the allocated memory 15.02 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated.
"#;
const DEFAULT_OF_ONE: &str = "import argparse, torch\nparser = argparse.ArgumentParser()\n\
    parser.add_argument('--batch_size', type=int, default=1)\nargs = parser.parse_args()\n\
    train_loader = DataLoader(data, batch_size=args.batch_size)\n";

fn run(command: &[&str], log: &str, code: &str, supplied: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.log"), log).unwrap();
    std::fs::write(folder.path().join("job.py"), code).unwrap();
    let mut whyoom = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    whyoom.current_dir(&folder).args(command).args(["job.log", "--source", "job.py", "--format", "json"]);
    whyoom.args(supplied.iter().flat_map(|fact| ["--fact", fact]));
    serde_json::from_slice(&whyoom.output().unwrap().stdout).unwrap()
}

fn fact(name: &str, log: &str, code: &str, supplied: &[&str]) -> String {
    let facts = run(&["rules", "facts"], log, code, supplied);
    let found = facts.as_array().unwrap().iter().find(|fact| fact["name"] == name);
    found.map_or("unknown", |fact| fact["value"].as_str().unwrap()).to_owned()
}

fn incident(log: &str, code: &str, supplied: &[&str]) -> Value {
    run(&[], log, code, supplied)["incidents"][0].take()
}

#[test]
fn a_name_gives_the_same_fact_in_a_log_and_in_code() {
    for (option, name, value) in [
        ("samples_per_gpu=16", "batch_per_gpu", "16"),
        ("num_layers=12", "model.layers", "12"),
        ("d_ff=2048", "model.mlp", "2048"),
        ("num_key_value_heads=4", "model.kv_heads", "4"),
        ("valBatchSize=64", "eval_batch", "64"),
        ("cutoff_len=4096", "length", "4096"),
        ("optim='paged_adamw_8bit'", "optimizer", "adam8bit"),
        ("use_lora=True", "uses.lora", "true"),
        ("load_in_4bit=True", "model.bits", "4"),
        ("model_name='gpt2-xl'", "model.layers", "48"),
    ] {
        assert_eq!(fact(name, &format!("Namespace({option}, seed=1)\n{CRASH}"), "", &[]), value, "{option}");
        for code in [option.to_owned(), format!("setup({option})")] {
            assert_eq!(fact(name, CRASH, &format!("import torch\n{code}\n"), &[]), value, "{code}");
        }
    }
    assert_eq!(fact("optimizer", CRASH, "opt = Prodigy(model.parameters())", &[]), "prodigy");
}

#[test]
fn a_format_in_the_code_sizes_the_weights() {
    let load = "import torch\nmodel = AutoModelForCausalLM.from_pretrained('gpt2-xl'";
    for rest in [", torch_dtype=torch.bfloat16)", ", dtype='float16')", ")\nmodel.half()"] {
        assert_eq!(fact("model.weights", CRASH, &format!("{load}{rest}"), &[]), "2.90 GiB", "{rest}");
    }
    let mask = format!("{load})\nmask = torch.zeros(8, dtype=torch.float16)");
    assert_eq!(fact("model.weights", CRASH, &mask, &[]), "5.80 GiB");
}

#[test]
fn the_user_outranks_the_log_which_outranks_the_code() {
    let log = format!("| batch_size | int | 48 |\n{CRASH}");
    for code in [DEFAULT_OF_ONE, "args = TrainingArguments(per_device_train_batch_size=1)"] {
        assert_eq!(fact("batch_per_gpu", CRASH, code, &[]), "1");
        assert_eq!(fact("batch_per_gpu", &log, code, &[]), "48");
        assert_eq!(fact("batch_per_gpu", &log, code, &["batch=6"]), "6");
    }
}

#[test]
fn a_default_is_owned_up_to_and_rules_nothing_out() {
    let code = format!("{DEFAULT_OF_ONE}image_size = 2048\n");
    let guessed = incident(CRASH, &code, &[]);
    assert!(guessed["causes"].to_string().contains("a default in the code"));
    assert_ne!(guessed["causes"][0]["confidence"], "high");
    assert!(!guessed["wont_help"].to_string().contains("smaller-batch"));
    assert!(guessed["causes"].to_string().contains("smaller-batch"));

    let stated = incident(&format!("batch_size: 1\n{CRASH}"), &code, &[]);
    assert_eq!(stated["causes"][0]["confidence"], "high");
    assert!(stated["wont_help"].to_string().contains("smaller-batch"));
}

#[test]
fn a_supplied_fact_reaches_all_that_depends_on_it() {
    let larger = incident(CRASH, "", &["capacity=80GiB"]);
    assert_eq!(larger["memory"]["total"], 80u64 << 30);
    assert!(!larger["causes"].to_string().contains("15.77 GiB"));
    assert!(run(&[], CRASH, "", &["capacity=80GiB"])["notes"].to_string().contains("15.77 GiB"));
    assert_eq!(incident(CRASH, "", &["tried=1GiB"])["memory"]["short_by"], (1024 - 120) << 20);
    let log = format!("Namespace(model_name='gpt2-xl', torch_dtype='float32', image_size=64)\n{CRASH}");
    assert_eq!(fact("model.weights", &log, "", &["precision=int8"]), "1.53 GiB");
    assert_eq!(fact("input.pixels", &log, "", &["input.height=128"]), "8192");
    assert_eq!(fact("model.gradients", &log, "", &["run.learns=false"]), "unknown");
}

#[test]
fn a_count_of_parameters_from_the_code_says_nothing_of_the_runs_progress() {
    let code = "import torch\nnet = nn.Sequential(nn.Linear(64, 64))\nnet(x).sum().backward()\n";
    assert_eq!(fact("model.parameters", CRASH, code, &[]), "4096");
    assert_eq!(fact("progress.silent", CRASH, code, &[]), "unknown");
}

#[test]
fn a_library_is_known_by_a_frames_package() {
    let within = |path: &str, name: &str| fact(name, &CRASH.replace("/home/me/proj/train.py", path), "", &[]);
    for (path, name) in [
        ("/home/me/srt/train.py", "uses.sglang"),
        ("/home/me/vllm/train.py", "uses.vllm"),
        ("/home/me/deepspeed/train.py", "uses.distributed"),
        ("/home/me/my_folder/train.py", "frame.repetition"),
        ("/home/me/optuna/train.py", "frame.repetition"),
        ("/v/site-packages/diffusers/models/transformers/flux.py", "uses.transformers"),
    ] {
        assert_ne!(within(path, name), "true", "{path}");
    }
    for (path, name) in [
        ("/v/site-packages/sglang/srt/layers.py", "uses.sglang"),
        ("/src/vllm/vllm/worker/worker.py", "uses.vllm"),
        ("/home/me/kfold_train.py", "frame.repetition"),
    ] {
        assert_eq!(within(path, name), "true", "{path}");
    }
}
