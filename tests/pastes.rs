//! Code as people paste it: fragments with any names, among prose.

use serde_json::json;
use whyoom::report::Confidence;
use whyoom::{LogReader, Report, Rules};

fn diagnose(name: &str, text: &str) -> Report {
    let rules = Rules::builtin();
    let mut reader = LogReader::new(name, &rules);
    reader.feed(text.as_bytes()).unwrap();
    reader.finish().unwrap().diagnose(&rules)
}

/// The posts whose first risk is not among the causes in their heading.
fn misread(posts: &str) -> Vec<String> {
    let posts: Vec<_> = posts.split("\n=== ").skip(1).map(|post| post.split_once('\n').unwrap()).collect();
    assert!(posts.len() > 40);
    let check = |(heading, post): (&str, &str)| {
        let causes: Vec<&str> = heading.split('|').next().unwrap().split_whitespace().collect();
        let first = diagnose("post", post).risks.first().map(|risk| risk.id.to_string());
        let is_right = first.as_deref().map_or(causes.is_empty(), |id| causes.contains(&id));
        (!is_right).then(|| format!("{heading}: {first:?}"))
    };
    posts.into_iter().filter_map(check).collect()
}

#[test]
fn each_fault_comes_first() {
    assert_eq!(misread(include_str!("pastes/faults.txt")), [""; 0]);
}

#[test]
fn healthy_code_gives_no_finding() {
    assert_eq!(misread(include_str!("pastes/healthy.txt")), [""; 0]);
}

#[test]
fn a_line_above_a_quoted_message_is_code_and_no_frame() {
    let post = "I do this:\n`kept = torch.cat((kept, preds.cpu()))`\n\nand it ends in `RuntimeError: CUDA out of memory` soon.\n";
    assert_eq!(diagnose("post", post).incidents[0].causes[0].id, "retained-graph");
}

#[test]
fn a_model_that_a_notebook_let_go_of_says_nothing_of_the_next() {
    let error = "CUDA out of memory. Tried to allocate 144.00 MiB (GPU 0; 15.77 GiB total capacity; 15.11 GiB \
                 already allocated; 52.00 MiB free; 15.35 GiB reserved in total by PyTorch)";
    let traceback =
        ["Cell In[2], line 2\n----> 2 train(big)\n", &format!("RuntimeError: {error}")].map(str::to_owned);
    for (ending, next, still_counts) in [
        ("del tiny", "load_segmenter()", false),
        ("tiny = None", "load_segmenter()", false),
        ("", "tiny", true),
        ("other = tiny\ndel tiny", "other", true),
        ("tiny = wrap(tiny)", "tiny", true),
    ] {
        let first = format!("from ultralytics import YOLO\ntiny = YOLO('toy.pt')\n{ending}\n");
        let printed = "Model summary: 140 layers, 2400512 parameters, 0 gradients\n";
        let notebook = json!({"nbformat": 4, "cells": [
            {"cell_type": "code", "execution_count": 1, "source": first,
             "outputs": [{"output_type": "stream", "name": "stdout", "text": printed}]},
            {"cell_type": "code", "execution_count": 2, "source": format!("big = {next}\ntrain(big)\n"),
             "outputs": [{"output_type": "error", "ename": "RuntimeError", "evalue": error, "traceback": traceback}]},
        ]});
        let report = json!(diagnose("slides.ipynb", &notebook.to_string())).to_string();
        assert_eq!(report.contains("9602048"), still_counts, "the weights, after `{ending}`");
        assert_eq!(report.contains("model.train(..., batch="), still_counts, "the advice, after `{ending}`");
    }
}

#[test]
fn a_pipelines_weights_count_unless_they_come_layer_by_layer() {
    let counts_weights = |line: &str| {
        let code = format!(
            "pipe = FluxPipeline.from_pretrained('black-forest-labs/FLUX.1-dev')\n{line}\npipe(prompt)"
        );
        let post = format!("I get CUDA out of memory on my 16 GB card with this:\n```\n{code}\n```\n");
        let first = diagnose("post", &post).risks.remove(0);
        first.id == "model-too-large" && first.confidence > Confidence::Low
    };
    assert!(counts_weights("pipe.to('cuda')") && !counts_weights("pipe.enable_sequential_cpu_offload()"));
}
