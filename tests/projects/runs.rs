//! What a run leaves in its folder, and the comparison with a run that worked.

use serde_json::Value;

use crate::folder::{CRASH, Folder, MODEL, PROJECT};

fn runs() -> Folder {
    let metadata = |batch: u32, bytes: u64| {
        format!(
            r#"{{"program": "/home/me/proj/train.py", "args": ["--batch-size", "{batch}"], "gpu": "Tesla T4", "gpu_count": 1,
            "gpu_nvidia": [{{"name": "Tesla T4", "memoryTotal": "{bytes}"}}]}}"#
        )
    };
    let state = |batch: u32| {
        format!(
            r#"{{"global_step": 5, "log_history": [{{"step": 5, "loss": 1.5}}], "train_batch_size": {batch}}}"#
        )
    };
    Folder::of(&[
        ("runs/wandb/run-2-bad/files/output.log", CRASH),
        ("runs/wandb/run-2-bad/files/wandb-metadata.json", &metadata(48, 16 << 30)),
        (
            "runs/wandb/run-2-bad/files/config.yaml",
            "wandb_version: 1\n\ndata:\n  desc: null\n  value:\n    seq_len: 300\n_wandb:\n  value: {batch_size: 7}\n",
        ),
        ("runs/wandb/run-2-bad/files/requirements.txt", "numpy==2.0.0\ntorch==2.5.1\ntransformers==4.46.3\n"),
        ("runs/wandb/run-2-bad/files/wandb-summary.json", "{}"),
        ("runs/wandb/run-2-bad/logs/debug.log", CRASH),
        ("runs/wandb/run-1-good/files/output.log", "step 1 loss 0.5\nstep 2 loss 0.4\n"),
        ("runs/wandb/run-1-good/files/wandb-metadata.json", &metadata(12, 16 << 30)),
        ("runs/wandb/run-1-good/files/requirements.txt", "torch==2.5.1\ntransformers==4.45.0\n"),
        ("runs/hydra/10-00/.hydra/config.yaml", "n: 20\ndata:\n  batch_size: ${n}\n"),
        ("runs/hydra/10-00/.hydra/hydra.yaml", "hydra:\n  launcher: {gpus_per_node: 9}\n"),
        ("runs/hydra/10-00/train.log", CRASH),
        ("runs/sft/checkpoint-900/trainer_state.json", &state(2)),
        ("runs/sft/checkpoint-1000/trainer_state.json", &state(6)),
        ("runs/sft/checkpoint-1000/config.json", MODEL),
        ("runs/sft/checkpoint-1000/adapter_config.json", r#"{"peft_type": "LORA", "r": 8}"#),
        ("runs/sft/running_log.txt", CRASH),
    ])
}

#[test]
fn a_runs_folder_is_one_job() {
    let folder = runs();
    for path in ["runs/wandb/run-2-bad", "runs/wandb/run-2-bad/files"] {
        folder.has(path, "batch=48, length=300, gpus=1, card.name=Tesla T4, torch.version=205, transformers.version=446, failure.count=1");
        assert!(
            folder.json(path)["incidents"][0]["causes"][0]["fixes"][0]["text"]
                .to_string()
                .contains("48 → 24")
        );
    }
    folder.has("runs/hydra/10-00", "batch=20, gpus=-");
    folder.has("runs/sft", "batch=6, model.hidden=640, uses.lora=true, uses.hf_trainer=true");
    assert!(
        String::from_utf8_lossy(&folder.run("runs/wandb").stderr).contains("such as runs/wandb/run-2-bad")
    );
    // What earlier runs left in a project says nothing of this one.
    folder.has(PROJECT, "length=-, torch.version=-, batch=1@train.py:4");

    let triage = folder.json("triage runs");
    let brief = |job: &Value| {
        format!("{} {} {}", job["name"], job["files"].as_array().unwrap().len(), job["confidence"])
    };
    let jobs: Vec<_> = triage["jobs"].as_array().unwrap().iter().map(brief).collect();
    let expected = [
        r#""runs/hydra/10-00" 2 "high""#,
        r#""runs/sft" 4 "high""#,
        r#""runs/wandb/run-1-good" 3 null"#,
        r#""runs/wandb/run-2-bad" 4 "high""#,
    ];
    assert_eq!(jobs.iter().map(|job| job.replace("medium", "high")).collect::<Vec<_>>(), expected);
    assert!(triage["groups"].to_string().contains("samples at once"));
}

#[test]
fn trainers_saved_arguments_are_read_without_being_unpickled() {
    let string = |text: &str| [&[b'X', text.len() as u8, 0, 0, 0], text.as_bytes(), b"q\x07"].concat();
    let entries: [(&str, &[u8]); 7] = [
        ("output_dir", &string("batch_size")),
        ("per_device_train_batch_size", b"M\x2c\x01"),
        ("resume_from_checkpoint", b"N"),
        ("optim", &[b"cos\nsystem\nq\x08", &*string("adafactor"), b"\x85q\x09R"].concat()),
        ("gradient_checkpointing", b"\x88"),
        ("_n_gpu", b"K\x04"),
        ("per_device_train_batch_size", b"K\x01"),
    ];
    let pickle = entries.iter().flat_map(|(name, value)| [string(name), value.to_vec()].concat());
    let bytes: Vec<u8> = b"PK\x03\x04X\x80\x02}(".iter().copied().chain(pickle).collect();
    let folder = runs();
    folder.write("runs/sft/checkpoint-1000/training_args.bin", &bytes);
    let expected = "batch=300@runs/sft/checkpoint-1000/training_args.bin:1, optimizer=adafactor, uses.checkpointing=true, gpus=-";
    folder.has("runs/sft", expected);
    assert!(folder.json("triage runs/sft")["groups"].to_string().contains("300 samples at once"));
    for length in (0..bytes.len()).step_by(23) {
        folder.write("training_args.bin", &bytes[..length]);
        assert_eq!(folder.run("crash.log training_args.bin").status.code(), Some(1));
    }
}

#[test]
fn a_good_run_may_be_a_runs_folder_a_configuration_or_the_project_as_it_was() {
    let folder = runs();
    let changed = |arguments: &str| {
        let report = folder.json(arguments);
        report["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["text"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let of_runs = changed("runs/wandb/run-2-bad --good runs/wandb/run-1-good");
    assert_eq!(of_runs, ["batch 12 → 48 (× 4)", "transformers 4.45 → 4.46"]);
    for (name, text) in [
        ("now/run.sh", "python train.py --config b.yaml"),
        ("now/a.yaml", "batch_size: 8"),
        ("now/b.yaml", "batch_size: 24"),
        ("then/run.sh", "python train.py --config b.yaml"),
        ("then/other.sh", "python export.py -b 1"),
        ("then/b.yaml", "batch_size: 8"),
        ("good.log", "$ python train.py --config a.yaml\nstep 9 loss 0.1\n"),
    ] {
        folder.write(name, text);
    }
    let code = |batch: u32| {
        format!("train_loader = DataLoader(data, batch_size={batch}){}loss.backward()\n", "\n".repeat(39))
    };
    folder.write("old/train.py", code(8));
    folder.write("new/train.py", code(16));
    assert_eq!(changed("crash.log --source new --good old"), ["batch 8 → 16 (× 2)"]);
    for good in ["then", "then/b.yaml", "good.log"] {
        assert_eq!(
            changed(&format!("crash.log --source now --good {good}")),
            ["batch 8 → 24 (× 3)"],
            "{good}"
        );
    }
}
