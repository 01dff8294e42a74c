//! A fix that cannot close the gap is left out, or joined with those that together can.

use super::folder::Folder;

const RULE: &str = r#"format = 1
id = "wanted"
title = "wanted"
verdict = "fix"
risk = [{ when = "known(capacity)", confidence = "high", weight = 100, say = "there is a card" }]
fix = [
    { say = "Optimizer", measure = "smaller-optimizer" },
    { say = "Adapters", measure = "adapters", edit = ["length = 4097"], changes_training = true },
    { say = "Checkpointing", measure = "checkpointing", edit = ["checkpointing"] },
    { say = "Other" },
]
"#;
/// In 16 bits: 13 GiB of weights, 38 of gradients and state, and over 20 of activations.
const CONFIG: &str = "model_name_or_path: meta-llama/Llama-2-7b-hf\ntorch_dtype: bfloat16\nper_device_train_batch_size: 1\n\
                      max_seq_length: 4096\ngradient_checkpointing: false\noptim: adamw_torch_fused\n";

fn job() -> Folder {
    Folder::of(&[("sft.yaml", CONFIG), ("wanted.toml", RULE)])
}

fn fixes(folder: &Folder, arguments: &str) -> Vec<serde_json::Value> {
    let report = folder.json(&format!("sft.yaml --rules wanted.toml {arguments}"));
    report["risks"][0]["fixes"].as_array().unwrap().clone()
}

fn texts(arguments: &str) -> Vec<String> {
    fixes(&job(), arguments).iter().map(|fix| fix["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_card_decides_which_fixes_are_enough() {
    assert_eq!(texts("--fact capacity=80GiB"), ["Optimizer", "Adapters", "Checkpointing", "Other"]);
    let joined = "Only together are these enough: (1) Optimizer. (2) Checkpointing";
    assert_eq!(texts("--fact capacity=46GiB"), [joined, "Adapters", "Other"]);
    let joined = "Only together are these enough: (1) Adapters. (2) Checkpointing";
    assert_eq!(texts("--fact capacity=24GiB"), [joined, "Other"]);
    assert_eq!(texts("--fact capacity=8GiB"), ["Other"]);
}

#[test]
fn a_joined_fix_has_the_edits_and_the_cost_of_its_parts() {
    let fix = &fixes(&job(), "--fact capacity=24GiB")[0];
    assert_eq!((fix["edits"].as_array().unwrap().len(), &fix["changes_training"]), (2, &true.into()));

    let folder = job();
    folder.write("wanted.toml", RULE.replace(r#", edit = ["checkpointing"]"#, ""));
    assert_eq!(fixes(&folder, "--fact capacity=24GiB")[0]["edits"], serde_json::json!([]));
}

#[test]
fn any_number_of_fixes_may_fall_short() {
    let (folder, other) = (job(), r#"{ say = "Other" },"#);
    let more = r#"{ say = "Again", measure = "checkpointing" },"#.repeat(40);
    folder.write("wanted.toml", RULE.replace(other, &(more + other)));
    assert_eq!(fixes(&folder, "--fact capacity=24GiB"), fixes(&job(), "--fact capacity=24GiB"));
}

#[test]
fn without_a_model_of_the_step_nothing_is_left_out() {
    let folder = job();
    folder.write("sft.yaml", CONFIG.replace("meta-llama/Llama-2-7b-hf", "./mine"));
    assert_eq!(fixes(&folder, "--fact capacity=8GiB").len(), 4);
}

#[test]
fn a_model_that_cannot_be_trained_whole_gets_adapters_and_a_batch_that_suits_them() {
    let config = "model_name_or_path: meta-llama/Meta-Llama-3-8B\nstage: sft\nfinetuning_type: full\ncutoff_len: 4096\n\
                  per_device_train_batch_size: 8\nbf16: true\n";
    let report = Folder::of(&[("sft.yaml", config)]).json("check sft.yaml --fact capacity=24GiB");
    let first = report["risks"][0]["fixes"][0]["text"].as_str().unwrap();
    assert!(
        first.starts_with("Only together") && first.contains("4 bits") && first.contains("8 → 1"),
        "{first}"
    );
}
