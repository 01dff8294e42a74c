//! Where each kind of fix is made, and when it is not.

use std::fs;

use super::folder::{CRASH, Folder};

const LOOP: &str = "for x, y in train_loader:\n    optimizer.zero_grad()\n    loss = criterion(model(x), y)\n    \
                    loss.backward()\n    optimizer.step()\n";
const BATCH: &str = r#""batch = 8""#;
const ACCUMULATED: &str = r#""batch = 8", "accumulation = 4""#;
const PARSED: &str = "from transformers import HfArgumentParser, TrainingArguments\n\
                      args = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\n";

/// A project whose first cause has one fix, with these edits. Its log names `train.py`, but none of its lines.
pub fn project(edits: &str, files: &[(&str, &str)]) -> Folder {
    let rule = format!(
        "format = 1\nid = 'wanted'\ntitle = 'wanted'\nverdict = 'fix'\n\
         evidence = [{{ when = 'known(tried)', weight = 90, say = 'it failed' }}]\nfix = [{{ say = 'Edit', edit = [{edits}] }}]\n"
    );
    let log = CRASH.replace("line 40", "line 1").replace("    loss.backward()\n", "");
    let own = [("crash.log", &*log), (".rules/wanted.toml", &rule), ("whyoom.toml", "rules = ['.rules']\n")];
    Folder::of(&[&own, files].concat())
}

pub fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.0.path().join(name)).unwrap()
}

/// Applies the fix. Each of `expected` is a file with the text that goes and the text that comes; no other changes.
#[track_caller]
fn fixes(edits: &str, files: &[(&str, &str)], expected: &[(&str, &str, &str)]) -> String {
    let folder = project(edits, files);
    let said = String::from_utf8(folder.run("crash.log --source . --fix").stderr).unwrap();
    for (name, text) in files {
        let changes = expected.iter().filter(|(file, ..)| file == name);
        let wanted = changes.fold(text.to_string(), |text, (_, old, new)| {
            assert!(text.contains(old), "{name} lacks {old}");
            text.replacen(old, new, 1)
        });
        assert_eq!(read(&folder, name), wanted, "{name}: {said}");
    }
    said
}

#[track_caller]
fn refuses(edits: &str, files: &[(&str, &str)], reason: &str) {
    let said = fixes(edits, files, &[]);
    assert!(said.contains("nothing to apply") && said.contains(reason), "{said}");
}

#[test]
fn the_batch_changes_where_the_run_got_it() {
    for (script, old, new) in [
        ("python train.py \\\n  --batch-size 32 \\\n  --lr 32\n", "size 32", "size 8"),
        ("python train.py --lr 32 -b=32\n", "-b=32", "-b=8"),
        ("B=\"32\" # was 32\npython train.py --batch-size $B\n", "\"32\"", "\"8\""),
        ("python train.py --batch-size ${1:-32}\n", ":-32", ":-8"),
    ] {
        fixes(BATCH, &[("run.sh", script)], &[("run.sh", old, new)]);
    }
    for (name, config, old, new) in [
        (
            "a.yaml",
            "# 32 is best\nval: {batch_size: 32}\ntrain:\n  batch_size: 32  # per GPU\n",
            "32  #",
            "8  #",
        ),
        ("a.yaml", "b: &b 32\nbatch_size: *b\n", "&b 32", "&b 8"),
        ("a.yaml", "b: 32\nbatch_size: ${b}\n", "b: 32", "b: 8"),
        ("a.json", r#"{"eval_batch_size": 32, "batch_size": 32}"#, "32}", "8}"),
        ("a.toml", "[train]\nbatch_size = 32\n", "32", "8"),
    ] {
        let script = format!("python train.py --config {name}\n");
        let files = [("run.sh", &*script), (name, config), ("unused.yaml", "batch_size: 32\n")];
        fixes(BATCH, &files, &[(name, old, new)]);
    }
    let code = "SIZE = 32\ntrain_loader = DataLoader(data, batch_size=SIZE)\n";
    fixes(BATCH, &[("train.py", code)], &[("train.py", "32", "8")]);
}

#[test]
fn a_default_changes_only_if_the_run_is_known_to_have_had_it() {
    let code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--batch-size', default=32)\n\
                args = p.parse_args()\ntrain_loader = DataLoader(data, batch_size=args.batch_size)\n";
    refuses(BATCH, &[("train.py", code)], "only the default");
    fixes(BATCH, &[("train.py", code), ("run.sh", "python train.py --lr 1\n")], &[("train.py", "32", "8")]);
    let script = "python train.py --batch-size 64\n";
    fixes(BATCH, &[("train.py", code), ("run.sh", script)], &[("run.sh", "64", "8")]);
    refuses(
        BATCH,
        &[("train.py", code), ("a.sh", script), ("b.sh", "python train.py --batch-size 16\n")],
        "unknown",
    );
    refuses(BATCH, &[("train.py", code), ("a.sh", script), ("b.sh", script)], "more than one place");
    refuses(
        BATCH,
        &[("train.py", code), ("run.sh", "N=2\npython train.py --batch-size $((64 / N))\n")],
        "computed",
    );
    let printed = format!("Namespace(batch_size=16)\n{}", read(&project(BATCH, &[]), "crash.log"));
    refuses(BATCH, &[("train.py", code), ("run.sh", script), ("crash.log", &printed)], "another batch");
}

#[test]
fn the_evaluation_batch_leaves_the_training_batch_alone() {
    let edit = r#""eval_batch = 8""#;
    let code = "SIZE = 32\ntrain_loader = DataLoader(a, batch_size=SIZE)\nval_loader = DataLoader(b, batch_size=SIZE * 4)\n";
    fixes(edit, &[("train.py", code)], &[("train.py", "SIZE * 4", "8")]);
    fixes(r#""eval_batch = 32""#, &[("train.py", code)], &[("train.py", "SIZE * 4", "SIZE")]);
    let script = "B=32\npython train.py --per_device_train_batch_size $B --per_device_eval_batch_size $B\n";
    refuses(edit, &[("train.py", PARSED), ("run.sh", script)], "the training batch too");
}

#[test]
fn a_typed_command_is_corrected_and_no_file_is_touched() {
    let log = read(&project(BATCH, &[]), "crash.log");
    let log = format!("$ python train.py --per_device_train_batch_size 32 --note 'a b'\n{log}");
    let command =
        "python train.py --gradient_accumulation_steps 4 --per_device_train_batch_size 8 --note 'a b'";
    refuses(ACCUMULATED, &[("train.py", PARSED), ("crash.log", &log)], command);
}

#[test]
fn a_library_gets_its_option_in_the_style_of_the_neighbour() {
    let name = "per_device_train_batch_size";
    for (file, text, new) in [
        ("a.yaml", "NAME: 32 # c\nlr: 1\n", "NAME: 8 # c\nADDED: 4\nlr: 1\n"),
        ("a.yaml", "{NAME: 32}", "{NAME: 8, ADDED: 4}"),
        ("a.json", "{\n  \"NAME\": 32\n}", "{\n  \"NAME\": 8,\n  \"ADDED\": 4\n}"),
        ("a.json", "{\"NAME\": 32, \"lr\": 1}", "{\"NAME\": 8, \"ADDED\": 4, \"lr\": 1}"),
        ("a.yaml", "ADDED: 2\nNAME: 32\n", "ADDED: 4\nNAME: 8\n"),
        ("run.sh", "python train.py \\\n  --NAME=32\n", "python train.py \\\n  --ADDED=4 \\\n  --NAME=8\n"),
        (
            "train.py",
            "args = TrainingArguments('out', NAME=32)\n",
            "args = TrainingArguments('out', NAME=8, ADDED=4)\n",
        ),
        (
            "train.py",
            "TrainingArguments(\n    NAME=32,  # c\n)\n",
            "TrainingArguments(\n    NAME=8,  # c\n    ADDED=4,\n)\n",
        ),
    ] {
        let [text, new] =
            [text, new].map(|it| it.replace("NAME", name).replace("ADDED", "gradient_accumulation_steps"));
        let script = format!("python train.py {}\n", if file.starts_with("a.") { file } else { "" });
        let mut files = vec![("train.py", PARSED), ("run.sh", &*script)];
        files.retain(|(other, _)| *other != file);
        files.push((file, &text));
        fixes(ACCUMULATED, &files, &[(file, &text, &new)]);
    }
}

#[test]
fn deepspeeds_own_file_keeps_agreeing() {
    let script = "python train.py --per_device_train_batch_size 32 --gradient_accumulation_steps 1 --deepspeed ds.json\n";
    let own = r#"{"train_micro_batch_size_per_gpu": 32, "gradient_accumulation_steps": "auto", "zero_optimization": {}}"#;
    let expected = [("run.sh", "32", "8"), ("run.sh", "steps 1", "steps 4"), ("ds.json", "32", "8")];
    fixes(ACCUMULATED, &[("train.py", PARSED), ("run.sh", script), ("ds.json", own)], &expected);
}

#[test]
fn lightning_accumulates_in_the_section_that_its_trainer_takes() {
    let code = "import lightning as L, sys, yaml\ncfg = yaml.safe_load(open(sys.argv[1]))\nL.Trainer(**cfg['trainer'])\n";
    let files = [
        ("train.py", code),
        ("run.sh", "python train.py a.yaml\n"),
        ("a.yaml", "data:\n  batch_size: 32\ntrainer:\n  max_epochs: 1\n"),
    ];
    let expected =
        [("a.yaml", "32", "8"), ("a.yaml", "epochs: 1\n", "epochs: 1\n  accumulate_grad_batches: 4\n")];
    fixes(ACCUMULATED, &files, &expected);
}

#[test]
fn a_switch_is_turned_on_where_it_stands_or_else_added() {
    let edit = r#""checkpointing""#;
    let call =
        "from transformers import TrainingArguments\nTrainingArguments(gradient_checkpointing=False)\n";
    fixes(edit, &[("train.py", call)], &[("train.py", "False", "True")]);
    let config = "per_device_train_batch_size: 1\ngradient_checkpointing: false\n";
    let files = [("train.py", PARSED), ("run.sh", "python train.py a.yaml\n"), ("a.yaml", config)];
    fixes(edit, &files, &[("a.yaml", "false", "true")]);
    let files = [("train.py", PARSED), ("run.sh", "python train.py --per_device_train_batch_size 1\n")];
    fixes(edit, &files, &[("run.sh", "--per", "--gradient_checkpointing True --per")]);
}

#[test]
fn a_loop_accumulates_only_if_it_makes_one_plain_update() {
    let code = format!("import torch\ntrain_loader = DataLoader(data, batch_size=32)\n{LOOP}");
    let accumulating = "accumulation_steps = 4\naccumulated = 0\nfor x, y in train_loader:\n    if accumulated == 0:\n        \
        optimizer.zero_grad()\n    loss = criterion(model(x), y)\n    (loss / accumulation_steps).backward()\n    \
        accumulated = (accumulated + 1) % accumulation_steps\n    if accumulated == 0:\n        optimizer.step()\n\
        if accumulated:\n    optimizer.step()\n";
    fixes(ACCUMULATED, &[("train.py", &code)], &[("train.py", "32", "8"), ("train.py", LOOP, accumulating)]);
    let again = code.replace(LOOP, accumulating);
    let expected = [("train.py", "32", "8"), ("train.py", "steps = 4", "steps = 16")];
    fixes(r#""batch = 8", "accumulation = 16""#, &[("train.py", &again)], &expected);
    for other in [
        format!("{code}    scheduler.step()\n"),
        format!("{code}    update_ema(model)\n"),
        code.replace("x, y in train_loader", "step in range(900)"),
        format!("criterion = torch.nn.MSELoss(reduction='sum')\n{code}"),
    ] {
        let said = fixes(ACCUMULATED, &[("train.py", &other)], &[("train.py", "32", "8")]);
        assert!(said.contains("shrinks the effective batch") && said.contains("changes"), "{said}");
    }
}

#[test]
fn an_update_under_a_test_accumulates_there() {
    let code = "import torch\ntrain_loader = DataLoader(data, batch_size=32)\ndef run(training):\n  for x, y in train_loader:\n    \
                CLEARS\n    with torch.set_grad_enabled(training):\n      loss = criterion(model(x), y)\n      if training:\n        \
                loss.backward()\n        optimizer.step()\n    print(loss.item())\nrun(True)\nrun(False)\n";
    for (clears, indent) in
        [("optimizer.zero_grad()", "      "), ("if training:\n      optimizer.zero_grad()", "        ")]
    {
        let cleared = format!("if accumulated == 0:\n{indent}optimizer.zero");
        let due = "accumulated = (accumulated + 1) % accumulation_steps\n        if accumulated == 0:\n          optimizer.step";
        let expected = [
            ("train.py", "32", "8"),
            ("train.py", "  for", "  accumulation_steps = 4\n  accumulated = 0\n  for"),
            ("train.py", "optimizer.zero", &cleared),
            ("train.py", "loss.back", "(loss / accumulation_steps).back"),
            ("train.py", "optimizer.step", due),
            ("train.py", "run(True)", "  if accumulated:\n    optimizer.step()\nrun(True)"),
        ];
        fixes(ACCUMULATED, &[("train.py", &code.replace("CLEARS", clears))], &expected);
    }
    let plain = code.replace("CLEARS", "optimizer.zero_grad()");
    for other in [
        code.replace("CLEARS", "if is_due():\n      optimizer.zero_grad()"),
        plain.replace("optimizer.step", "if is_due():\n          optimizer.step"),
    ] {
        let said = fixes(ACCUMULATED, &[("train.py", &other)], &[("train.py", "32", "8")]);
        assert!(said.contains("more than one plain update"), "{said}");
    }
}

#[test]
fn a_batch_for_all_gpus_changes_in_one_gpus_share() {
    let code = "import torch\nPER_GPU = 16\nGPUS = [0, 1]\nmodel = torch.nn.DataParallel(Net(), device_ids=GPUS)\n\
                train_loader = DataLoader(data, batch_size=PER_GPU * len(GPUS))\n";
    let script = ("run.sh", "python train.py\n");
    fixes(BATCH, &[("train.py", code), script], &[("train.py", "16", "4")]);
    refuses(r#""batch = 7""#, &[("train.py", code), script], "not safe");
    refuses(BATCH, &[("train.py", &code.replace("16", "8 + 8")), script], "not safe");
}

#[test]
fn a_flag_of_the_evaluation_is_not_taken_for_the_trainings() {
    let code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--batch-size')\n\
                p.add_argument('--val-seq-len')\np.add_argument('--seq-len')\n";
    let files = [("train.py", code), ("run.sh", "python train.py --batch-size 1\n")];
    fixes(r#""length = 64""#, &files, &[("run.sh", "--batch", "--seq-len 64 --batch")]);
}

#[test]
fn an_empty_word_gets_its_value_between_the_quotes() {
    let config = "per_device_train_batch_size: 1\noptim: ''\n";
    let files = [("train.py", PARSED), ("run.sh", "python train.py a.yaml\n"), ("a.yaml", config)];
    fixes(r#""adafactor""#, &files, &[("a.yaml", "''", "'adafactor'")]);
}

#[test]
fn a_loop_that_counts_updates_draws_several_batches_in_each() {
    let code = "import torch\nBATCH_SIZE = 32\nfor step in range(9):\n    set_lr(step)\n    x, y = get_batch(BATCH_SIZE)\n    \
                loss = criterion(model(x), y)\n    optimizer.zero_grad()\n    loss.backward()\n    optimizer.step()\n    \
                scheduler.step()\n";
    let expected = [
        ("train.py", "32\n", "8\naccumulation_steps = 4\n"),
        ("train.py", "    x, y", "    for accumulated in range(accumulation_steps):\n        x, y"),
        ("train.py", "    loss =", "        loss ="),
        ("train.py", "    optimizer.zero", "        if accumulated == 0: optimizer.zero"),
        ("train.py", "    loss.back", "        (loss / accumulation_steps).back"),
    ];
    fixes(ACCUMULATED, &[("train.py", code)], &expected);
    for same_batch in [code.replace("(BATCH_SIZE)", "(step, BATCH_SIZE)"), code.replace("get_batch", "load")]
    {
        let said = fixes(ACCUMULATED, &[("train.py", &same_batch)], &[("train.py", "32", "8")]);
        assert!(said.contains("draw its own batches"), "{said}");
    }
}

#[test]
fn code_gets_the_import_that_it_needs() {
    let code = "\"\"\"Scores.\"\"\"\nfrom torch import nn\nmodel = Net().eval()\nfor x in val_loader:\n\tout = model(\n\t\tx)\n";
    let expected = [
        ("train.py", "from torch", "import torch\nfrom torch"),
        ("train.py", "\tout = model(\n\t\tx)", "\twith torch.no_grad():\n\t\tout = model(\n\t\t\tx)"),
    ];
    fixes(r#""code.eval_without_no_grad""#, &[("train.py", code)], &expected);
}

#[test]
fn new_code_calls_pytorch_as_the_file_does() {
    let code = "import torch as th\nmodel = Net().eval()\nfor x in val_loader:\n\tout = model(x)\n";
    let expected = [("train.py", "\tout", "\twith th.no_grad():\n\t\tout")];
    fixes(r#""code.eval_without_no_grad""#, &[("train.py", code)], &expected);
}

#[test]
fn what_may_be_no_tensor_is_not_detached() {
    let code = "import torch\nmodel = Net()\nkept = []\nfor x in val_loader:\n    kept.append(compute_loss(model(x)))\n";
    refuses(r#""code.may_keep_graph""#, &[("train.py", code)], "no mechanical change");
}

#[test]
fn outputs_stay_with_what_is_not_moved() {
    let code = "import torch\nmodel = Net().cuda().eval()\nouts = START\nwith torch.no_grad():\n  for x in val_loader:\n    \
                outs.append(model(x))\n";
    for (start, end) in [
        ("[first]", "torch.cat(outs)"),
        ("[]\nif more: outs.append(first)", "torch.cat(outs)"),
        ("[]", "outs.append(last)\ntorch.cat(outs)"),
        ("[]", "torch.cat(outs)\ntorch.cat([first] + outs)"),
        ("[]", "dist.all_reduce(torch.cat(outs))"),
    ] {
        let code = format!("{}{end}\n", code.replace("START", start));
        refuses(r#""code.collects_predictions""#, &[("train.py", &code)], "stay on the GPU");
    }
}

#[test]
fn outputs_move_to_ram_with_their_labels_or_not_at_all() {
    let edit = r#""code.collects_predictions""#;
    let code = "import torch\nmodel = Net().cuda().eval()\nouts, ys = [], []\nwith torch.no_grad():\n  for x, y in val_loader:\n    \
                outs.append(model(x))\n    ys.append(y.cuda())\n";
    let compared = format!("{code}right = torch.cat(outs) == torch.cat(ys)\n");
    let expected =
        [("train.py", "model(x))", "model(x).cpu())"), ("train.py", "y.cuda())", "y.cuda().cpu())")];
    fixes(edit, &[("train.py", &compared)], &expected);
    refuses(
        edit,
        &[("train.py", &format!("{code}near = torch.cat(outs) @ bank.cuda()\n"))],
        "stay on the GPU",
    );
    refuses(edit, &[("train.py", code)], "may be a tuple");
}

#[test]
fn state_that_the_step_learns_through_loses_only_its_past() {
    let code = "import torch\nmodel = Net().cuda()\nh = None\nfor x, y in train_loader:\n    out, h = model(x, h)\n    \
                criterion(out, y).backward(retain_graph=True)\n";
    let cut = "    if h is not None: h = h.detach()\n    out, h";
    fixes(r#""code.carries_state""#, &[("train.py", code)], &[("train.py", "    out, h", cut)]);
}

#[test]
fn a_variable_is_exported_in_the_script_or_before_the_imports() {
    let edit = r#""$ALLOC = a:1""#;
    let files = [("run.sh", "if true; then\n  srun python train.py\nfi\n")];
    fixes(edit, &files, &[("run.sh", "  srun", "  export ALLOC=a:1\n  srun")]);
    let files = [("train.py", "import torch\nmain()\n")];
    fixes(
        edit,
        &files,
        &[("train.py", "import torch", "import os\nos.environ[\"ALLOC\"] = \"a:1\"\nimport torch")],
    );
    refuses(edit, &[("run.sh", "ALLOC=b:2 python train.py\n")], "sets ALLOC already");
}

#[test]
fn each_side_of_an_input_changes_in_its_list() {
    let edit = r#""input.height = 128", "input.width = 256""#;
    let files = [("run.sh", "python train.py --config a.yaml\n"), ("a.yaml", "crop_size:\n- 512\n- 1024\n")];
    fixes(edit, &files, &[("a.yaml", "512", "128"), ("a.yaml", "1024", "256")]);
}

#[test]
fn a_list_of_the_inputs_sides_is_found_under_any_name() {
    let edit = r#""input.height = 128", "input.width = 256""#;
    let log = format!("image_size: [512, 1024]\n{}", read(&project(edit, &[]), "crash.log"));
    let files =
        |config| [("run.sh", "python train.py --config a.yaml\n"), ("crash.log", &*log), ("a.yaml", config)];
    fixes(edit, &files("slab: [512, 1024]\nwidths: [512]\n"), &[("a.yaml", "512, 1024", "128, 256")]);
    refuses(edit, &files("slab: [512, 1024]\nwidths: [512, 1024]\n"), "no file that was given");
}

#[test]
fn a_keyword_is_passed_unless_it_may_be_there_already() {
    let edit = r#""Adam AdamW: foreach = False""#;
    let code = "import torch\nopt = torch.optim.AdamW(net.parameters(), lr=1)\n";
    fixes(edit, &[("train.py", code)], &[("train.py", "lr=1", "lr=1, foreach=False")]);
    refuses(edit, &[("train.py", &code.replace("lr=1", "**cfg"))], "not safe");
}

#[test]
fn a_whole_set_is_split_only_if_the_outputs_can_be_joined() {
    let edit = r#""eval_batch = 8""#;
    let loader = "import torch\nval_loader = DataLoader(val_set, batch_size=len(val_set))\nmodel = Net().eval()\n\
                  for x in val_loader: model(x)\n";
    fixes(edit, &[("train.py", loader)], &[("train.py", "len(val_set)", "8")]);
    let padding = loader.replace("len(val_set)", "len(val_set), collate_fn=pad");
    refuses(edit, &[("train.py", &padding)], "may pad each batch");
    let call = format!(
        "import torch\nmodel = Net()\n{LOOP}model.eval()\nwith torch.no_grad():\n    out = model(X_test.cuda())\nout.argmax(1)\n"
    );
    let split = "torch.cat([model(part.cuda()) for part in X_test.split(8)])";
    fixes(edit, &[("train.py", &call)], &[("train.py", "model(X_test.cuda())", split)]);
    for (old, new) in [("out.argmax", "out.logits.argmax"), (".cuda())", ", edges)"), ("model.eval()", "")] {
        refuses(edit, &[("train.py", &call.replace(old, new))], "not plainly");
    }
}

#[test]
fn a_number_that_is_collected_beside_a_tensor_is_left_alone() {
    let code = "import torch\nmodel = torch.nn.Linear(2, 2).cuda()\nlosses, scores = [], []\n".to_owned()
        + &LOOP.replace("model(x)", "model(x.cuda())")
        + "    losses.append(loss.item())\n    scores.append(model(x.cuda()).mean())\n";
    let expected = [("train.py", ".mean())", ".mean().detach().cpu())")];
    fixes(r#""code.keeps_unvisited_graph""#, &[("train.py", &code)], &expected);
}

#[test]
fn state_that_is_stored_apart_from_its_use_is_cut_as_it_is_stored() {
    let code = "import torch\nmodel = Net().cuda()\nlast = None\nfor x, y in train_loader:\n    out, new = model(x, last)\n    \
                last = new\n    criterion(out, y).backward(retain_graph=True)\n";
    fixes(r#""code.carries_state""#, &[("train.py", code)], &[("train.py", "= new", "= new.detach()")]);
}

#[test]
fn an_option_that_the_library_presumes_is_added() {
    let call = "from transformers import TrainingArguments\nTrainingArguments('out')\n";
    fixes(r#""adafactor""#, &[("train.py", call)], &[("train.py", "'out'", "'out', optim=\"adafactor\"")]);
}

#[test]
fn another_jobs_script_is_left_alone() {
    let code = "train_loader = DataLoader(data, batch_size=32)\n";
    let folder = project(BATCH, &[("train.py", code), ("other.py", code)]);
    folder.run("crash.log --source train.py --source other.py --fix");
    assert_eq!(
        [read(&folder, "train.py"), read(&folder, "other.py")],
        [code.replace("32", "8"), code.into()]
    );
}
