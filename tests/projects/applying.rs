//! `--diff` and `--fix`: what they print, what they write, and what they leave alone.

use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::edits::{project, read};
use super::folder::Folder;

const EDIT: &str = r#""batch = 8", "accumulation = 4""#;
const SCRIPT: (&str, &str) = ("run.sh", "llamafactory-cli train 'my é.yaml'\n");
const CONFIG: &str = "# Größe\nper_device_train_batch_size: 32\ncutoff_len: 32";
const FIXED: &str = "# Größe\nper_device_train_batch_size: 8\ngradient_accumulation_steps: 4\ncutoff_len: 32";
const NAME: &str = "my é.yaml";

fn job() -> Folder {
    project(EDIT, &[SCRIPT, (NAME, CONFIG)])
}

fn command(folder: &Folder, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    command.args(["run.sh", NAME]).args(flags).current_dir(&folder.0);
    command
}

fn whyoom(folder: &Folder, flags: &[&str]) -> Output {
    let output = command(folder, flags).arg("crash.log").output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", said(&output));
    output
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_file_keeps_its_encoding_and_line_ends_by_either_way() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}\n").into(),
        |text| text.chars().map(|latin| latin as u8).collect(),
        utf16,
    ];
    for (index, saved) in forms.into_iter().enumerate() {
        let folder = job();
        let path = folder.0.path().join(NAME);
        folder.write(NAME, saved(CONFIG));
        let patch = whyoom(&folder, &["--diff"]);
        assert_eq!(fs::read(&path).unwrap(), saved(CONFIG));
        if index < 5 {
            folder.write(".patch", &patch.stdout);
            let git = Command::new("git").args(["apply", ".patch"]).current_dir(&folder.0).output().unwrap();
            assert_eq!(fs::read(&path).unwrap(), saved(FIXED), "{}", said(&git));
            folder.write(NAME, saved(CONFIG));
        } else {
            assert!(patch.stdout.is_empty() && said(&patch).contains("UTF-16"), "{}", said(&patch));
        }
        let fixed = whyoom(&folder, &["--fix"]);
        assert_eq!(fs::read(&path).unwrap(), saved(FIXED), "{}", said(&fixed));
        assert!(String::from_utf8_lossy(&fixed.stdout).contains("Likely cause"));
    }
}

#[test]
fn json_and_sarif_carry_the_edits() {
    let folder = job();
    let parsed = |format: &str| {
        serde_json::from_slice::<Value>(&whyoom(&folder, &["--format", format]).stdout).unwrap()
    };
    let (old, new) =
        ("per_device_train_batch_size: 32", "per_device_train_batch_size: 8\ngradient_accumulation_steps: 4");
    let edit = json!({ "file": NAME, "line": 2, "cell": null, "column": 1, "old": old, "new": new });
    assert_eq!(parsed("json")["incidents"][0]["causes"][0]["fixes"][0]["edits"], json!([edit]));
    let replacement = json!({
        "deletedRegion": { "startLine": 2, "startColumn": 1, "endColumn": 32 },
        "insertedContent": { "text": new },
    });
    let changes =
        json!([{ "artifactLocation": { "uri": "my%20%C3%A9.yaml" }, "replacements": [replacement] }]);
    assert_eq!(parsed("sarif")["runs"][0]["results"][0]["fixes"][0]["artifactChanges"], changes);
}

#[test]
fn a_report_never_holds_an_edit_with_a_secret_or_its_mask() {
    let token = format!("hf_{}", "aB3".repeat(12));
    let code = format!("train_loader = DataLoader(load(token='{token}'), batch_size=32)\n");
    let folder = project(r#""batch = 8""#, &[("train.py", &code)]);
    let report = folder.json("crash.log --source . --fix");
    assert_eq!(report["incidents"][0]["causes"][0]["fixes"][0]["edits"], json!([]));
    assert_eq!(read(&folder, "train.py"), code.replace("=32", "=8"));
}

#[test]
fn low_confidence_gives_a_patch_but_no_change() {
    let folder = job();
    let rule = read(&folder, ".rules/wanted.toml");
    folder.write(".rules/rival.toml", rule.replace("wanted", "x-rival"));
    assert!(said(&whyoom(&folder, &["--fix"])).contains("only low confidence"));
    assert_eq!(read(&folder, NAME), CONFIG);
    assert!(whyoom(&folder, &["--diff"]).stdout.starts_with(b"--- "));
}

#[test]
fn a_file_that_changed_meanwhile_is_left_alone() {
    let folder = job();
    let mut running = command(&folder, &["--fix", "-"]);
    let mut running =
        running.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = running.stdin.take().unwrap();
    // More than a pipe holds, so the files before it have been read.
    let chatter = "loading\n".repeat(1 << 16);
    input.write_all(chatter.as_bytes()).unwrap();
    let changed = format!("{CONFIG}\nlr: 1\n");
    folder.write(NAME, &changed);
    input.write_all(read(&folder, "crash.log").as_bytes()).unwrap();
    drop(input);
    assert!(said(&running.wait_with_output().unwrap()).contains("has changed since it was read"));
    assert_eq!(read(&folder, NAME), changed);
}

#[test]
fn a_file_that_is_newer_than_the_log_gets_a_warning() {
    let folder = job();
    assert!(!said(&whyoom(&folder, &["--diff"])).contains("newer"));
    let log = fs::File::options().append(true).open(folder.0.path().join("crash.log")).unwrap();
    log.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(said(&whyoom(&folder, &["--diff"])).contains("is newer than the log"));
}

#[cfg(unix)]
#[test]
fn permissions_and_links_stay_and_nothing_outside_is_written() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let outside = Folder::of(&[("a.yaml", "batch_size: 32\n")]);
    let folder = project(r#""batch = 8""#, &[("run.sh", "python train.py --config a.yaml\n")]);
    let [link, script] = ["a.yaml", "run.sh"].map(|name| folder.0.path().join(name));
    symlink(outside.0.path().join("a.yaml"), &link).unwrap();
    folder.run("crash.log --source . --fix");
    assert_eq!(read(&outside, "a.yaml"), "batch_size: 32\n");
    folder.run("crash.log a.yaml --fix");
    assert!(link.is_symlink() && read(&outside, "a.yaml") == "batch_size: 8\n");

    folder.write("run.sh", "python train.py -b 32\n");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    let files = || fs::read_dir(&folder.0).unwrap().count();
    let before = files();
    let limited = format!(
        "ulimit -f 0; trap '' XFSZ; exec '{}' crash.log --source . --fix",
        env!("CARGO_BIN_EXE_whyoom")
    );
    let failed = Command::new("sh").args(["-c", &limited]).current_dir(&folder.0).output().unwrap();
    assert!(
        failed.status.code() == Some(2) && said(&failed).contains("cannot write run.sh"),
        "{}",
        said(&failed)
    );
    assert_eq!((read(&folder, "run.sh").as_str(), files()), ("python train.py -b 32\n", before));
    folder.run("crash.log --source . --fix");
    assert_eq!(read(&folder, "run.sh"), "python train.py -b 8\n");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

#[test]
fn check_mends_each_finding_in_a_notebook_and_keeps_its_layout() {
    let lines = ["model.eval()\n", "for x in val_loader:\n", "    out = model(x)"];
    let notebook = |last: &[&str]| {
        let cells =
            [&["# Título"][..], &["import torch\n", "model = Net().cuda()"], &[&lines[..2], last].concat()];
        let kinds = ["markdown", "code", "code"];
        let cell = |(kind, source)| json!({ "cell_type": kind, "outputs": [], "source": source });
        format!(
            "{:#}",
            json!({ "cells": kinds.iter().zip(cells).map(cell).collect::<Value>(), "nbformat": 4 })
        )
    };
    let folder = Folder::of(&[("a.ipynb", &notebook(&lines[2..]))]);
    let output = folder.run("check a.ipynb --fix");
    let wrapped = notebook(&["    with torch.no_grad():\n", "        out = model(x)"]);
    assert_eq!(read(&folder, "a.ipynb"), wrapped, "{}", said(&output));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    /// However often the old text stands around the value, only the value changes.
    #[test]
    fn only_the_value_changes(around in proptest::collection::vec("(--(lr|seed|é)[ =]32|--x-b 32|'-b 32'|\\\\\n)", 0..6), at in 0..6usize) {
        let script = |value: u8| {
            let (before, after) = around.split_at(at.min(around.len()));
            format!("python train.py {} -b {value} {} \n", before.join(" "), after.join(" "))
        };
        let folder = project(r#""batch = 8""#, &[("run.sh", &script(32))]);
        folder.run("crash.log --source . --fix");
        prop_assert_eq!(read(&folder, "run.sh"), script(8));
    }
}
