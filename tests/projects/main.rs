//! Configurations, launch scripts and runs' folders: which of them a run used, and what they set.
//!
//! Every file here is composed, in the layout of the library that it names.
#![cfg(feature = "cli")]

mod applying;
mod edits;
mod enough;
mod folder;
mod runs;

use std::fs;

use serde_json::Value;

use self::folder::{CRASH, Folder, MODEL, PROJECT};

#[test]
fn neither_format_nor_layout_nor_way_in_changes_the_meaning() {
    let expected = "batch=16, eval_batch=64, length=2048, precision=bf16, optimizer=adam";
    for (name, text) in [
        (
            "a.yaml",
            "# é\nseq_len: 2_048\nval:\n  batch_size: 64\ntrain:\n  batch_size: 16.0\nbf16: {enabled: yes}\noptimizer:\n  name: AdamW\n",
        ),
        (
            "c.yaml",
            "x:\n  files: [\n    \"a\",\n  ]\nseq_len: 2048\nval_batch_size: 64\nbatch_size: 16\nbf16: true\noptim: adamw\n",
        ),
        (
            "a.yml",
            "common: &c\n  batch_size: 64\nval: *c\ntrain:\n  <<: *c\n  batch_size: 16\nn: 2048\nseq_len: ${n}\nbf16: true\noptim: adamw\n",
        ),
        (
            "a.json",
            r#"{"seq_len": 2048, "val": {"batch_size": 64}, "train": {"batch_size": "16"}, "bf16": true, "optim": "adamw"}"#,
        ),
        (
            "b.json",
            "{\n\"val\": {\n\"batch_size\":\n64\n},\n\"seq_len\": 2048,\n\"batch_size\": 16,\n\"bf16\": {\n\"enabled\": true\n},\n\"optim\": \"adamw\",\n\"x\": NaN,\n}\n",
        ),
        (
            "a.toml",
            "seq_len = 2_048\nbf16 = true\n\n[val]\nbatch_size = 64\n\n[train]\nbatch_size = 16\noptimizer.type = \"AdamW\"\n",
        ),
    ] {
        let folder =
            Folder::of(&[(name, text), ("post.txt", &format!("My settings:\n```\n{text}\n```\n{CRASH}"))]);
        for arguments in
            [format!("crash.log {name}"), format!("crash.log --source {name}"), "post.txt".to_owned()]
        {
            folder.has(&arguments, expected);
        }
        folder.write(name, format!("```\n{}\n```\n", text.replace("  ", "\u{a0}\u{a0}")));
        folder.has(&format!("crash.log {name}"), expected);
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        folder.write(name, windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        folder.has(&format!("crash.log {name}"), expected);
        folder.has(&format!("crash.log --source {name}"), expected);
    }
}

#[test]
fn a_models_configuration_gives_its_dimensions_however_it_is_indented() {
    let value: Value = serde_json::from_str(MODEL).unwrap();
    for text in [value.to_string(), format!("{value:#}")] {
        let folder = Folder::of(&[
            ("config.json", &text),
            ("job.log", &format!("Model config ToyConfig {text}\n{CRASH}")),
        ]);
        for arguments in ["crash.log config.json", "job.log"] {
            folder.has(
                arguments,
                "model.hidden=640, model.layers=10, model.vocabulary=9000, precision=-, length=-",
            );
        }
    }
}

#[test]
fn each_librarys_layout_is_known() {
    for (name, text, expected) in [
        (
            "trl.yaml",
            "model_name_or_path: gpt2\nper_device_train_batch_size: 4\nper_device_eval_batch_size: 8\nmax_prompt_length: 256\nmax_completion_length: 768\nuse_peft: true\nattn_implementation: eager\n",
            "batch_per_gpu=4, eval_batch=8, length=1024, uses.lora=true, attention=eager, uses.hf_trainer=true",
        ),
        (
            "ds.json",
            r#"{"train_batch_size": 512, "train_micro_batch_size_per_gpu": "auto", "fp16": {"enabled": "auto"}, "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}}"#,
            "batch=-, precision=-, zero_stage=3, uses.offload=true, uses.deepspeed=true",
        ),
        (
            "accelerate.yaml",
            "compute_environment: LOCAL_MACHINE\ndistributed_type: FSDP\nfsdp_config:\n  fsdp_offload_params: false\nmixed_precision: bf16\nnum_processes: 4\n",
            "gpus=4, precision=bf16, uses.fsdp=true, uses.offload=false",
        ),
        (
            "lightning.yaml",
            "seed_everything: 1\ntrainer:\n  devices: [0, 1]\n  precision: 16-mixed\n  strategy: deepspeed_stage_2\n  callbacks:\n    - class_path: Finder\n      init_args: {batch_size: 2}\ndata:\n  class_path: Birds\n  init_args:\n    batch_size: 24\n",
            "batch=24, gpus=2, precision=fp16, zero_stage=2, uses.lightning=true",
        ),
        (
            "saved.yaml",
            "seed_everything: 1\ntrainer:\n  precision: bf16-mixed\n  strategy:\n    class_path: lightning.pytorch.strategies.DeepSpeedStrategy\n    init_args:\n      stage: 3\n      offload_optimizer: false\n      offload_optimizer_device: cpu\n      block_size: 1048576\nckpt_path: last.ckpt\n",
            "zero_stage=3, uses.deepspeed=true, uses.offload=false, length=-, model.bits=-, uses.resume=true",
        ),
        (
            "fit.yaml",
            "fit:\n  trainer:\n    precision: bf16-true\n    strategy:\n      class_path: FSDPStrategy\n      init_args:\n        cpu_offload: true\n        activation_checkpointing_policy: [zoo.Block]\n  model:\n    class_path: zoo.Tagger\n  ckpt_path: null\n",
            "precision=bf16, model.bits=16, uses.fsdp=true, uses.offload=true, uses.checkpointing=true, uses.resume=-",
        ),
        (
            "factory.yaml",
            "stage: sft\nfinetuning_type: lora\ntemplate: qwen\nquantization_bit: 4\ncutoff_len: 4096\nper_device_train_batch_size: 2\nflash_attn: disabled\n",
            "batch=2, length=4096, model.bits=4, uses.lora=true, uses.llamafactory=true",
        ),
        (
            "axolotl.yml",
            "base_model: gpt2-xl\nsequence_len: 512\nmicro_batch_size: 2\nbatch_size: 64\nadapter: qlora\nload_in_4bit: true\nbf16: auto\nfsdp:\n  - full_shard\n",
            "batch=2, length=512, model.layers=48, model.bits=4, uses.fsdp=true, uses.axolotl=true",
        ),
        (
            "tune.yaml",
            "model:\n  _component_: torchtune.models.qwen2.qlora_qwen2_7b\ncheckpointer:\n  checkpoint_dir: /tmp/Qwen2-7B/\ntokenizer:\n  max_seq_len: 900\nbatch_size: 3\noptimizer:\n  _component_: bitsandbytes.optim.PagedAdamW8bit\nenable_activation_checkpointing: True\n",
            "batch=3, length=900, model=Qwen2-7B, model.bits=4, optimizer=adam8bit, uses.checkpointing=true, uses.torchtune=true",
        ),
        (
            "verl.sh",
            "python3 -m verl.trainer.main_ppo data.train_batch_size=1024 data.max_prompt_length=500 data.max_response_length=100 \\\n actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=5 critic.ppo_micro_batch_size_per_gpu=9 trainer.n_gpus_per_node=8",
            "batch=5, length=600, gpus=8, uses.verl=true",
        ),
        (
            "yolo.yaml",
            "task: detect\nbatch: 32\nimgsz: 1280\ndevice: 0,1\nhalf: false\namp: true\noptimizer: auto\n",
            "batch=32, input.height=1280, gpus=2, uses.mixed_precision=true, uses.ultralytics=true",
        ),
        (
            "mm.py",
            "n = 2\nsteps = [dict(type='Load'), dict(type='Resize', scale=(1200, 800))]\ntrain_dataloader = dict(batch_size=n * 3, dataset=dict(pipeline=steps))\nval_dataloader = dict(batch_size=1)\ntest_dataloader = val_dataloader\noptim_wrapper = dict(type='AmpOptimWrapper', optimizer=dict(type='SGD', momentum=0.9))\nauto_scale_lr = dict(base_batch_size=16)\n",
            "batch_per_gpu=6, eval_batch=1, input.pixels=960000, optimizer=sgd-momentum, uses.mixed_precision=true",
        ),
    ] {
        Folder::of(&[(name, text)]).has(&format!("crash.log {name}"), expected);
    }
}

#[test]
fn a_rank_means_adapters_unless_a_switch_says_otherwise() {
    for (text, expected) in
        [("lora_rank: 8\n", "uses.lora=true"), ("lora_r: 8\nuse_peft: false\n", "uses.lora=false")]
    {
        Folder::of(&[("a.yaml", text)]).has("crash.log a.yaml", expected);
    }
}

#[test]
fn what_cannot_be_read_gets_a_note_and_the_rest_a_diagnosis() {
    let bomb: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    for (name, text, note) in [
        ("a.yaml", "batch_size: 8\nmodel: [1,\nlr: }\n".to_owned(), "a.yaml:2 could not be parsed"),
        ("a.json", "{\n\"batch_size\": 8\n\"lr\": 1}".to_owned(), "a.json:2 could not be parsed"),
        ("a.toml", "batch_size = 8\nlr = \n".to_owned(), "a.toml:2 could not be parsed"),
        ("a.yaml", format!("batch_size: 8\na0: &a0 [x]\n{bomb}"), "more than 200,000 values"),
        (
            "a.yaml",
            format!("batch_size: 8\na: {}{}", "[".repeat(100), "]".repeat(100)),
            "nested more than 64",
        ),
        ("a.json", "{\"a\":".repeat(100_000), "a.json:1 could not be parsed"),
        ("a.toml", format!("a = {}", "[".repeat(100_000)), "a.toml:1 could not be parsed"),
        ("a.yaml", format!("batch_size: 8\n#{}", "x".repeat(3 << 20)), "larger than 2 MiB"),
        ("a.yaml", "_base_: a.yaml\n".to_owned(), "inherits from itself"),
        (
            "a.yaml",
            "lr: 1\n_base_: ../gone.yaml\n".to_owned(),
            "a.yaml:2 names ../gone.yaml, which is under no path",
        ),
    ] {
        let folder = Folder::of(&[(name, &text)]);
        let report = folder.json(&format!("crash.log {name}"));
        assert!(report["notes"].to_string().contains(note), "{note}: {}", report["notes"]);
        assert_eq!(report["incidents"][0]["causes"][0]["id"], "batch-too-large");
        folder.has(&format!("crash.log {name}"), "batch=-");
    }
}

#[test]
fn a_failure_in_yaml_is_a_log_and_one_in_a_comment_or_a_script_is_not() {
    let message = CRASH.lines().last().unwrap();
    let folder = Folder::of(&[
        ("pod.yaml", "status:\n  terminated:\n    exitCode: 137\n    reason: OOMKilled\n"),
        ("a.yaml", &format!("batch_size: 8  # 16 gives {message}\n")),
        ("retry.sh", &format!("python train.py -b 4 2> err\ngrep -q '{message}' err\n")),
    ]);
    for (name, status) in [("pod.yaml", 1), ("a.yaml", 0), ("retry.sh", 0)] {
        assert_eq!(folder.run(name).status.code(), Some(status), "{name}");
    }
}

#[test]
fn a_value_is_cited_at_the_place_that_sets_it() {
    let folder = Folder::of(&[
        (
            "cfg/base.yaml",
            "size: 512\ndata:\n  seq_len: ${size}\n  num_workers: 2\n  batch_size: 8\nval:\n  batch_size: 32\n",
        ),
        (
            "cfg/exp/big.yaml",
            "inherit: ../base.yaml\ndata:\n  num_workers: 6\nmodel_dir: weights/toy\ndeepspeed: cfg/ds.json\n",
        ),
        ("cfg/unused.yaml", "image_size: 64\nbatch_size: 1\n"),
        ("cfg/ds.json", r#"{"train_batch_size": 999, "zero_optimization": {"stage": 2}}"#),
        ("weights/toy/config.json", MODEL),
        ("weights/other/config.json", &MODEL.replace("640", "111")),
        ("eval.sh", "python eval.py --config cfg/unused.yaml"),
        (
            "run.sh",
            "#!/bin/bash\nN=48\ntorchrun --nproc_per_node=2 train.py \\\n  --config cfg/exp/big.yaml -b $N \\\n  val.batch_size=4\n",
        ),
    ]);
    folder.has(
        PROJECT,
        "batch=48@run.sh:2, option.batch=-b, eval_batch=4@run.sh:5, length=512@cfg/base.yaml:1, workers=6@cfg/exp/big.yaml:3, \
         gpus=2@run.sh:3, zero_stage=2@cfg/ds.json:1, model.hidden=640@weights/toy/config.json:1, input.height=-",
    );
    let report = folder.json(PROJECT);
    let mut claims = report["incidents"][0]["causes"][0]["evidence"].as_array().unwrap().iter();
    let snippet = &claims.find(|claim| claim["file"] == "run.sh").unwrap()["snippet"];
    assert_eq!(
        (snippet["text"].as_str(), &snippet["start"], &snippet["end"]),
        (Some("N=48"), &2.into(), &4.into())
    );
    assert!(report["notes"].to_string().contains("taken from run.sh:3"));
    // Only files under a path that was given are opened.
    folder.has("crash.log run.sh --source train.py", "batch=48, length=-, zero_stage=-");
}

#[test]
fn python_configurations_inherit_as_openmmlabs_do() {
    let folder = Folder::of(&[
        ("configs/_base_/data.py", "train_dataloader = dict(batch_size=2, num_workers=2)\n"),
        ("configs/_base_/plan.py", "optim_wrapper = dict(optimizer=dict(type='SGD', momentum=0.9))\n"),
        (
            "configs/net/a.py",
            "_base_ = ['../_base_/data.py', '../_base_/plan.py']\ntrain_dataloader = dict(batch_size=8)\noptim_wrapper = dict(_delete_=True, optimizer=dict(type='SGD'))\n",
        ),
        (
            "tools/dist_train.sh",
            "python -m torch.distributed.launch --nproc_per_node=$2 $(dirname \"$0\")/train.py $1 ${@:3}",
        ),
        (
            "job.log",
            &format!(
                "$ bash tools/dist_train.sh configs/net/a.py 4 --cfg-options train_dataloader.num_workers=9\n{CRASH}"
            ),
        ),
    ]);
    folder
        .has("job.log --source .", "batch=8@configs/net/a.py:2, workers=9@job.log:1, gpus=4, optimizer=sgd");
}

#[test]
fn hydra_composes_groups_experiments_and_overrides() {
    let code = "import hydra\n@hydra.main(version_base=None, config_path='conf',\n  config_name='main')\ndef main(cfg): pass\n";
    let folder = Folder::of(&[
        ("train.py", &format!("{code}{}loss.backward()\n", "\n".repeat(35))),
        (
            "conf/main.yaml",
            "defaults:\n  - _self_\n  - data: small\n  - data@val: huge\n  - optional local: mine\n  - experiment: null\nside: 96\n",
        ),
        ("conf/data/common.yaml", "num_workers: 3\nimage_size: ${side}\n"),
        ("conf/data/small.yaml", "defaults:\n  - common\nbatch_size: 8\n"),
        ("conf/data/large.yaml", "defaults:\n  - common\n  - _self_\nbatch_size: 64\n"),
        ("conf/data/huge.yaml", "batch_size: 500\n"),
        (
            "conf/experiment/wide.yaml",
            "# @package _global_\ndefaults:\n  - override /data: large\ndata:\n  num_workers: 7\n",
        ),
        ("conf/extra/long.yaml", "seq_len: 77\n"),
    ]);
    for (arguments, expected) in [
        (
            "",
            "batch=8@conf/data/small.yaml:3, workers=3, input.height=96@conf/main.yaml:7, eval_batch=500, length=-",
        ),
        ("config_name=bert data=large", "batch=64"),
        ("data=large side=128 +extra=long", "batch=64, input.height=128@job.log:1, length=77"),
        ("experiment=wide", "batch=64@conf/data/large.yaml:4, workers=7"),
        ("experiment=wide data=small data.num_workers=1", "batch=8, workers=1"),
    ] {
        folder.write("job.log", format!("me@box:~/proj$ python train.py {arguments}\n{CRASH}"));
        folder.has("job.log --source .", expected);
        assert_eq!(folder.notes("job.log --source ."), "[]");
    }
    // Without a command, an override may have changed any of it.
    assert!(
        folder.json(PROJECT)["incidents"][0]["causes"]
            .to_string()
            .contains("8 samples at once (going by a default")
    );
}

#[test]
fn a_schedulers_resources_are_facts() {
    for (directives, expected) in [
        (
            "#SBATCH --mem=64G # enough\n#SBATCH --gres=gpu:a100:1\n##SBATCH --mem=1G",
            "host.limit=64 GiB@job.sh:2, gpus=1, platform.slurm=true",
        ),
        ("#SBATCH --mem-per-cpu 4096\n#SBATCH -c 4\n#SBATCH -N 2 -n 4", "host.limit=32 GiB"),
        ("#SBATCH --mem-per-gpu=10G\n#SBATCH --gpus=4", "host.limit=40 GiB, gpus=-"),
        (
            "#BSUB -R \"rusage[mem=12GB]\"\n#BSUB -gpu \"num=1:mode=shared\"",
            "host.limit=12 GiB, gpus=1, scheduler=lsf",
        ),
        ("#BSUB -M 8000", "host.limit=-"),
        ("#PBS -l select=1:ncpus=8:mem=48gb:ngpus=1", "host.limit=48 GiB, gpus=1, scheduler=pbs"),
        (
            "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\nCUDA_VISIBLE_DEVICES=3",
            "uses.expandable_segments=true, gpus=-",
        ),
    ] {
        Folder::of(&[("job.sh", &format!("#!/bin/bash\n{directives}\npython train.py"))])
            .has(PROJECT, expected);
    }
    for (command, expected) in [
        ("srun --mem=20G python train.py", "host.limit=20 GiB, scheduler=slurm"),
        ("deepspeed --include localhost:2,3,5 train.py", "gpus=3, uses.deepspeed=true"),
        ("accelerate launch --config_file two.yaml train.py", "gpus=2, uses.distributed=true"),
        ("accelerate launch --config_file two.yaml --num_processes 6 train.py", "gpus=6"),
    ] {
        let two = "compute_environment: LOCAL_MACHINE\nnum_processes: 2\n";
        Folder::of(&[("job.sh", command), ("two.yaml", two)]).has(PROJECT, expected);
    }
}

#[test]
fn where_candidates_disagree_the_value_is_unknown_until_something_decides() {
    let folder = Folder::of(&[
        ("small.yaml", "batch_size: 2\nseq_len: 128\n"),
        ("large.yaml", "batch_size: 64\nseq_len: 128\nnum_workers: 5\n"),
        ("a.sh", "python train.py --config small.yaml"),
        ("b.sh", "#SBATCH --mem=9G\npython train.py --config large.yaml"),
        ("typed.log", &format!("+ python train.py --config large.yaml\n{CRASH}")),
        ("printed.log", &format!("Namespace(batch_size=64, seed=1)\n{CRASH}")),
    ]);
    folder.has(PROJECT, "batch=-, length=128, workers=-");
    let notes = folder.notes(PROJECT);
    assert!(
        notes.contains("a.sh:1 or b.sh:2") && notes.contains("2 at small.yaml:1, 64 at large.yaml:1"),
        "{notes}"
    );
    for decided in ["typed.log", "printed.log", "crash.log b.sh", "crash.log large.yaml"] {
        folder.has(&format!("{decided} --source ."), "batch=64, workers=5, host.limit=9 GiB");
    }
    folder.has("typed.log small.yaml --source .", "batch=64");
    assert!(folder.notes("typed.log small.yaml --source .").contains("small.yaml was left out"));

    fs::remove_file(folder.0.path().join("a.sh")).and(fs::remove_file(folder.0.path().join("b.sh"))).unwrap();
    folder.has(PROJECT, "batch=-");
    assert!(folder.notes(PROJECT).contains("large.yaml or small.yaml"));

    (0..40).for_each(|number| {
        folder.write(&format!("examples/{number}.sh"), "python train.py --config small.yaml")
    });
    folder.has(PROJECT, "batch=-");
    assert!(folder.notes(PROJECT).contains("or 38 more"));
}

#[test]
fn a_guess_rules_nothing_out() {
    let rules_out = |files: &[(&str, &str)]| {
        let folder = Folder::of(&[files, &[("one.yaml", "batch_size: 1\nseq_len: 64\n")]].concat());
        folder.has(PROJECT, "batch=1@one.yaml:1");
        folder.json(PROJECT)["incidents"][0]["wont_help"].to_string().contains("smaller-batch")
    };
    assert!(rules_out(&[("run.sh", "python train.py --config one.yaml")]));
    assert!(!rules_out(&[("run.sh", "python train.py --config ${1:-one.yaml}")]));
    assert!(!rules_out(&[]));
    let printed = format!("seq_len: 999\n{CRASH}");
    assert!(!rules_out(&[("run.sh", "python train.py --config one.yaml"), ("crash.log", &printed)]));
}

#[test]
fn the_code_may_name_the_configuration() {
    let code = |line: &str| {
        format!(
            "import json\n{line}\njson.dump(out, open('results.json', 'w'))\n{}loss.backward()\n",
            "\n".repeat(36)
        )
    };
    let files = [
        ("base.json", r#"{"data": {"batch": 12, "crop": 64}}"#),
        ("results.json", r#"{"seq_len": 5}"#),
        ("other.yaml", "batch_size: 3"),
    ];
    let project = |line: &str, script: &str| {
        Folder::of(&[&files[..], &[("train.py", &code(line)), ("run.sh", script)]].concat())
    };
    let (fixed, default) =
        ("cfg = json.load(open(HERE / 'base.json'))", "p.add_argument('--config', default='base.json')");
    project(fixed, "python train.py --set data.crop=96").has(PROJECT, "batch=12, input.height=96, length=-");
    project(default, "python train.py").has(PROJECT, "batch=12");
    project(default, "python train.py --config other.yaml").has(PROJECT, "batch=3, input.height=-");
    project("x = 1", "python train.py").has(PROJECT, "batch=-");
}

#[test]
fn a_pasted_script_is_read_with_its_variables() {
    let post = "```bash\n#SBATCH --mem=30G\nBS=12\npython train.py \\\n  --batch_size $BS \\\n  --model_name_or_path $ROOT/gpt2-xl\n```\n";
    Folder::of(&[("post.txt", &format!("{post}{CRASH}"))])
        .has("post.txt", "batch=12@post.txt:3, host.limit=30 GiB, model=gpt2-xl");
}

#[cfg(unix)]
#[test]
fn the_command_of_whyoom_run_selects_the_script_and_its_configuration() {
    let script = "python() { cat crash.log >&2; }\ncat crash.log >&2; exit 1\npython3 train.py --config \"${1:-a.yaml}\"";
    let folder = Folder::of(&[("go.sh", script), ("a.yaml", "batch_size: 1"), ("b.yaml", "batch_size: 96")]);
    folder.run("run --output json=out.json -- sh go.sh b.yaml");
    let report = fs::read_to_string(folder.0.path().join("out.json")).unwrap();
    assert!(report.contains("\"each GPU takes 96 samples at once\""), "{report}");
}
