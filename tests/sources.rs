//! `--source` and `whyoom check`, as a user runs them.
#![cfg(feature = "cli")]

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const SCRIPT: &str = include_str!("../fixtures/composed/doubled_validation.py");
const CRASH: &str = include_str!("../fixtures/composed/doubled_validation.log");
const LEAK: &str = "import torch\nmodel.eval()\nfor x in test_loader:\n    kept.append(model(x))";

fn project(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn run(project: &TempDir, arguments: &str) -> (i32, Value) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    let output =
        command.current_dir(project).args(arguments.split(' ')).args(["--format", "json"]).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or_default())
}

#[test]
fn a_folder_gives_the_files_that_the_traceback_names() {
    let project = project(&[
        ("crash.log", CRASH.as_bytes()),
        ("code/jobs/doubled_validation.py", SCRIPT.as_bytes()),
        ("code/unrelated.py", LEAK.as_bytes()),
    ]);
    let (status, report) = run(&project, "crash.log --source code");
    assert_eq!((status, &report["incidents"][0]["causes"][0]["id"]), (1, &"eval-batch-too-large".into()));
    assert!(report.to_string().contains("DataLoader(val_set, batch_size=args.batch_size)"), "{report:#}");
    assert!(!report.to_string().contains("unrelated.py"));
}

fn crash(file: &str, line: u32, code: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/job/{file}\", line {line}, in <module>\n    {code}\n\
         RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.77 GiB total capacity; 14.60 GiB \
         already allocated; 9.00 MiB free; 14.70 GiB reserved in total by PyTorch)\n"
    )
}

/// The value that `whyoom rules facts` gives a fact, after its place.
fn fact(project: &TempDir, sources: &str, name: &str) -> Option<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    let output =
        command.current_dir(project).args(["rules", "facts"]).args(sources.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let row = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    Some(row.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// One of the projects in `projects/leaks.txt`, with its leak or with its cure.
fn composed(text: &str, is_cured: bool) -> TempDir {
    let pieces = text.split(['«', '¦', '»']).enumerate();
    let text: String =
        pieces.filter(|(at, _)| at % 3 != if is_cured { 1 } else { 2 }).map(|(_, it)| it).collect();
    let text = text
        .replace("LOOP", "for x, y in train_loader:\n    loss = criterion(model(x.cuda()), y)")
        .replace("STEP", "    loss.backward()\n    optimizer.step()")
        .replace("--- train.py\n", "--- train.py\nimport torch\nmodel = Net().cuda()\n");
    let files = text.split("--- ").skip(1).map(|file| file.split_once('\n').unwrap());
    project(&files.map(|(name, code)| (name, code.as_bytes())).collect::<Vec<_>>())
}

#[test]
fn a_leak_is_followed_through_helpers_callbacks_and_hooks() {
    let projects: Vec<_> = include_str!("projects/leaks.txt").split("\n=== ").skip(1).collect();
    assert!(projects.len() > 10);
    let mut wrong = Vec::new();
    for (heading, text) in projects.iter().map(|project| project.split_once('\n').unwrap()) {
        let (cause, file) = heading.split(" | ").next().unwrap().split_once(' ').unwrap();
        let found = |is_cured: bool| -> Vec<String> {
            let risks = run(&composed(text, is_cured), "check .").1["risks"].take();
            let show =
                |risk: &Value| format!("{} {}", risk["id"], risk["evidence"][0]["file"]).replace('"', "");
            risks.as_array().unwrap().iter().map(show).collect()
        };
        let (leaking, cured) = (found(false), found(true));
        if leaking.first() != Some(&format!("{cause} {file}")) || !cured.is_empty() {
            wrong.push(format!("{heading}: {leaking:?}, and cured {cured:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_crash_is_explained_by_a_module_that_the_traceback_does_not_name() {
    let text = include_str!("projects/leaks.txt")
        .split("\n=== ")
        .find(|it| it.contains("a moving average"))
        .unwrap();
    let project = composed(text, false);
    fs::write(project.path().join("crash.log"), crash("train.py", 7, "loss.backward()")).unwrap();
    let report = run(&project, "crash.log --source .").1;
    let cause = &report["incidents"][0]["causes"][0];
    assert_eq!((&cause["id"], &report["notes"]), (&"retained-graph".into(), &Value::Array(Vec::new())));
    assert_eq!(cause["evidence"][0]["file"], "losses/centre.py");
    // Its neighbours lie under no path that was given.
    assert!(!run(&project, "crash.log --source train.py").1.to_string().contains("centre"));
    assert!(!run(&project, "check train.py").1.to_string().contains("centre"));
}

#[test]
fn what_the_job_does_not_use_of_a_module_counts_for_nothing() {
    let unused = format!(
        "import tensorflow\nsize = 8\ndef validate(model):\n    {}\nif __name__ == '__main__':\n    \
         DataLoader(train_set, batch_size=1)\n    validate(Net())\n",
        LEAK.replace('\n', "\n    ")
    );
    let project = project(&[
        ("crash.log", crash("train.py", 3, "fit(train_loader)").as_bytes()),
        (
            "train.py",
            b"import torch, tools\ntrain_loader = DataLoader(rows, batch_size=tools.size)\nfit(train_loader)",
        ),
        ("tools.py", unused.as_bytes()),
    ]);
    assert_eq!(fact(&project, "crash.log --source .", "batch").unwrap(), "tools.py:2 8");
    assert_eq!(fact(&project, "crash.log --source .", "code.keeps_unvisited_graph"), None);
    assert_eq!(fact(&project, "crash.log --source .", "uses.other_runtime").as_deref(), Some("false"));
    assert_eq!(run(&project, "check .").1["risks"][0]["evidence"][0]["file"], "tools.py");
}

#[test]
fn each_import_finds_the_module_that_python_would() {
    let script = "import torch\nfrom pack import N\ntrain_loader = DataLoader(rows, batch_size=N)";
    let notebook =
        serde_json::json!({"nbformat": 4, "cells": [{"cell_type": "code", "source": script, "outputs": []}]});
    let project = project(&[
        ("crash.log", crash("train.py", 3, "train_loader = DataLoader(rows, batch_size=N)").as_bytes()),
        ("a/train.py", b"import torch\nfrom sizes import N\nother = DataLoader(rows, batch_size=N)"),
        ("a/sizes.py", b"N = 4"),
        ("b/train.py", script.as_bytes()),
        ("b/train.ipynb", notebook.to_string().as_bytes()),
        ("b/sizes.py", b"N = 512"),
        ("b/pack/__init__.py", b"from .inner import (\n    N,\n)\nfrom .broken import other"),
        ("b/pack/inner.py", b"from sizes import N"),
        ("b/pack/sizes.py", b"N = 6"),
        ("b/pack/broken.py", b"\0"),
    ]);
    for input in ["crash.log", "b/train.ipynb"] {
        assert_eq!(
            fact(&project, &format!("{input} --source ."), "batch").unwrap(),
            "b/sizes.py:1 512",
            "{input}"
        );
    }
    assert_eq!(run(&project, "crash.log --source .").1["notes"], Value::Array(Vec::new()));
}

#[cfg(unix)]
#[test]
fn no_import_or_link_leads_out_of_the_folder() {
    let script = "from ..sizes import A\nfrom link import B\nDataLoader(rows, batch_size=A)\nDataLoader(rows, batch_size=B)";
    let project = project(&[
        ("crash.log", crash("train.py", 3, "DataLoader(rows, batch_size=A)").as_bytes()),
        ("job/train.py", script.as_bytes()),
        ("sizes.py", b"A = B = 48"),
    ]);
    std::os::unix::fs::symlink("../sizes.py", project.path().join("job/link.py")).unwrap();
    assert_eq!(fact(&project, "crash.log --source job", "batch"), None);
    assert_eq!(fact(&project, "crash.log --source .", "batch").unwrap(), "sizes.py:1 48");
}

#[test]
fn the_report_names_the_imports_beyond_the_limits() {
    let chain: Vec<_> = (0..120).map(|at| (format!("m{at}.py"), format!("import m{}, m0", at + 1))).collect();
    let (log, huge) = (crash("train.py", 2, "loss.backward()"), "x = 1\n".repeat(200_000));
    let mut files: Vec<_> = chain.iter().map(|(name, code)| (name.as_str(), code.as_bytes())).collect();
    files.extend([("crash.log", log.as_bytes()), ("train.py", b"import huge, m0\nloss.backward()")]);
    files.push(("huge.py", huge.as_bytes()));
    let project = project(&files);
    let notes = run(&project, "crash.log --source .").1["notes"].to_string();
    assert!(notes.contains("Imports were not followed into huge.py, m99.py."), "{notes}");
}

#[test]
fn a_file_that_was_edited_after_the_crash_is_not_trusted() {
    let script = "import torch\nsettings = TrainingArguments(per_device_train_batch_size=1)\nTrainer(args=settings).train()\n";
    for (line, code, is_edited) in [
        (3, "Trainer(args=settings).train()", false),
        (3, "Trainer(args = settings).tr…", false),
        (3, "", false),
        (2, "Trainer(args=settings).train()", true),
        (3, "coach.train()", true),
        (20, "Trainer(args=settings).train()", true),
        (20, "", true),
    ] {
        let project = project(&[
            ("crash.log", crash("tune.py", line, code).as_bytes()),
            ("tune.py", script.as_bytes()),
        ]);
        let report = run(&project, "crash.log --source tune.py").1.to_string();
        assert_eq!(report.contains("tune.py differs from the code that ran"), is_edited, "{line}: {code}");
        assert_eq!(report.contains("already 1"), !is_edited, "{line}: {code}");
        assert_eq!(fact(&project, "crash.log --source .", "batch").is_none(), is_edited, "{line}: {code}");
    }
}

#[test]
fn a_file_that_only_the_log_names_is_not_opened() {
    let project = project(&[("doubled_validation.py", SCRIPT.as_bytes())]);
    fs::write(project.path().join("crash.log"), CRASH.replace("/srv/jobs", project.path().to_str().unwrap()))
        .unwrap();
    let (status, report) = run(&project, "crash.log");
    assert_eq!(status, 1);
    assert!(!report.to_string().contains("val_set"));
}

#[test]
fn check_reads_a_file_however_it_was_saved() {
    let utf16: Vec<u8> =
        format!("\u{feff}{}", LEAK.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (status, report) = run(&project(&[("a.py", LEAK.as_bytes())]), "check a.py");
    assert_eq!((status, &report["risks"][0]["evidence"][0]["line"]), (1, &4.into()));
    assert_eq!(run(&project(&[("a.py", &utf16)]), "check a.py"), (status, report));
}

#[test]
fn check_passes_what_is_silenced_or_foreign_and_notes_what_is_unreadable() {
    let project = project(&[
        ("silenced.py", format!("{LEAK}  # whyoom: ignore").as_bytes()),
        ("env/pyvenv.cfg", b""),
        ("env/leak.py", LEAK.as_bytes()),
        ("deep.py", format!("x = {}", "(".repeat(100_000)).as_bytes()),
        ("broken.ipynb", b"{"),
        ("tests/test_net.py", format!("{LEAK}\ndef test_shape():\n    assert kept").as_bytes()),
    ]);
    let (status, report) = run(&project, "check .");
    assert_eq!((status, report["risks"].as_array().unwrap().len()), (0, 0), "{report:#}");
    let notes = report["notes"].to_string();
    assert!(notes.contains("Unit tests were skipped (1 in all)"), "{notes}");
    assert_eq!(run(&project, "check tests/test_net.py").0, 1);
    assert!(
        notes.contains("deep.py: line 1 was skipped") && notes.contains("not a valid notebook"),
        "{notes}"
    );
}
