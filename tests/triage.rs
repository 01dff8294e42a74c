//! `whyoom triage`, on trees of logs.
#![cfg(feature = "cli")]

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const QUIET: &str = "epoch 1: loss 0.31\nepoch 2: loss 0.27\n";
const KEY_ERROR: &str =
    "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nKeyError: 'label'\n";

/// A crash in `script` because the process `pid` holds the card.
fn crash(script: &str, pid: u32) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/{script}\", line {}, in step\n    loss = model(batch)\n\
         torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 394.00 MiB. GPU 0 has a total capacity of \
         23.64 GiB of which 212.69 MiB is free. Process {pid} has 20.90 GiB memory in use. Including non-PyTorch \
         memory, this process has 2.52 GiB memory in use. Of the allocated memory 2.01 GiB is allocated by \
         PyTorch, and 55.12 MiB is reserved by PyTorch but unallocated.\n",
        pid % 100
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn zip(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Three jobs that fail alike, one that fails elsewhere, one with a `KeyError` and one that passes.
    fn night() -> Self {
        let tree = Self::new();
        tree.add("logs/a.out", QUIET).add("logs/a.err", crash("train.py", 101));
        tree.add("logs/b.log", QUIET).add("logs/b.log.1.gz", gzip(&crash("train.py", 202)));
        tree.add("logs/c/rank0.log", "").add("logs/c/rank1.log", utf16(&crash("train.py", 303)));
        tree.add("logs/d.log", crash("evaluate.py", 404))
            .add("logs/e.log", KEY_ERROR)
            .add("logs/f.log", QUIET);
        tree.add("logs/c/model.pt", zip(&[("data.pkl", "x")]));
        tree
    }

    fn add(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn whyoom(&self, arguments: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_whyoom")).args(arguments).current_dir(&self.0).output().unwrap()
    }

    fn triage(&self, arguments: &str) -> Output {
        self.whyoom(&["triage"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
    }

    fn text(&self, arguments: &str) -> String {
        let done = self.triage(arguments);
        assert_eq!(done.status.code(), Some(0), "{done:?}");
        String::from_utf8(done.stdout).unwrap()
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("--format=json {arguments}"))).unwrap()
    }
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_short_log_in_unmarked_utf16_is_not_passed_over() {
    let tree = Tree::new();
    tree.add("logs/a.log", &utf16(&crash("train.py", 101))[2..]);
    let cause = &tree.json("logs")["groups"][0]["example"]["causes"][0];
    assert_eq!(cause["id"], "other-process");
    assert!(cause["fixes"][0]["text"].is_string());
}

#[test]
fn files_become_jobs_and_jobs_become_groups() {
    let triage = Tree::night().json("logs logs/a.err");
    assert_eq!(column(&triage["groups"], "jobs"), json!([["logs/a", "logs/b", "logs/c"], ["logs/d"]]));
    let group = &triage["groups"][0];
    assert_eq!(
        [&group["count"], &group["cause"], &group["verdict"]],
        [&json!(3), &json!("other-process"), &json!("retry")]
    );
    assert_eq!(group["location"]["file"], "/srv/train.py");
    assert_eq!(triage["jobs"][0]["files"], json!(["logs/a.err", "logs/a.out"]));
    assert_eq!(triage["jobs"][1]["files"], json!(["logs/b.log.1.gz", "logs/b.log"]));
    assert_eq!(triage["jobs"][4]["last_exception"]["name"], "KeyError");
    let totals = json!({"jobs": 6, "memory_failure": 4, "other_failure": 1, "survived": 0, "no_failure": 1, "unreadable": 0});
    assert_eq!((&triage["totals"], &triage["errors"]), (&totals, &json!([])));
}

#[test]
fn every_fixture_gets_the_diagnosis_that_it_gets_alone() {
    let (tree, fixtures) = (Tree::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"));
    let logs = walkdir::WalkDir::new(fixtures).into_iter().map(|entry| entry.unwrap().into_path());
    for (index, path) in logs.filter(|path| path.extension().is_some_and(|it| it == "log")).enumerate() {
        tree.add(&format!("logs/job{index}.log"), fs::read(path).unwrap());
    }
    let triage = tree.json("logs");
    assert!(triage["totals"]["memory_failure"].as_u64().unwrap() > 10);
    for job in triage["jobs"].as_array().unwrap() {
        let alone = tree.whyoom(&["--format=json", job["files"][0].as_str().unwrap()]);
        let alone: Value = serde_json::from_slice(&alone.stdout).unwrap();
        assert_eq!(job["fingerprint"], alone["incidents"][0]["fingerprint"], "{job}");
        assert_eq!(job["cause"], alone["incidents"][0]["causes"][0]["id"], "{job}");
        assert_eq!(job["last_exception"], alone["last_exception"], "{job}");
    }
}

#[test]
fn an_exception_of_any_name_is_another_failure_even_without_its_header() {
    let tree = Tree::new();
    tree.add("a.log", "  File \"/srv/a.py\", line 3, in load\n    raise Stuck(step)\nlib.errors.Stuck: 7\n");
    assert_eq!(tree.json("a.log")["jobs"][0]["status"], "other_failure");
}

#[test]
fn a_pattern_says_which_files_are_one_job() {
    let tree = Tree::new();
    tree.add("runs/x/train.log", crash("train.py", 1))
        .add("runs/x/gpu.txt", QUIET)
        .add("runs/loose.log", QUIET);
    assert_eq!(
        column(&tree.json("runs --job-pattern runs/([^/]+)/")["jobs"], "name"),
        json!(["runs/loose", "x"])
    );
    assert_eq!(column(&tree.json("runs --job-pattern ^[a-z]+")["jobs"], "name"), json!(["runs"]));
}

#[test]
fn a_github_archive_counts_each_job_once_whatever_its_name() {
    let log = crash("train.py", 1);
    let entries = [
        ("0_gpu (3.12).txt", &*log),
        ("gpu (3.12)/1_Set up job.txt", QUIET),
        ("gpu (3.12)/4_Train.txt", &log),
        ("lint/1_Set up job.txt", QUIET),
        ("lint/2_Run ruff.txt", QUIET),
    ];
    let triage = Tree::new().add("download", zip(&entries)).json("download");
    assert_eq!(column(&triage["jobs"], "name"), json!(["download/0_gpu (3.12)", "download/lint"]));
    assert_eq!(column(&triage["groups"], "count"), json!([1]));
}

#[test]
fn each_failed_test_is_a_job_with_its_lines_in_the_report() {
    let xml = format!(
        "<testsuite>\n<testcase classname='t' name='fits'/>\n\
         <testcase classname='t' name='large'><failure>{}</failure></testcase>\n\
         <testcase classname='t' name='wrong'><failure message='assert 1 == 2'/></testcase></testsuite>",
        crash("train.py", 1)
    );
    let tree = Tree::new();
    tree.add("plain/junit.xml", &xml).add("windows/junit.xml", utf16(&xml));
    tree.add("packed/reports.zip", zip(&[("junit.xml", &xml)]));
    for folder in ["plain", "windows", "packed"] {
        let triage = tree.json(folder);
        assert_eq!(column(&triage["jobs"], "name"), json!(["t::large", "t::wrong"]));
        assert_eq!(column(&triage["jobs"], "status"), json!(["memory_failure", "other_failure"]));
        assert_eq!(triage["groups"][0]["example"]["events"][0]["line"], 6);
    }
    assert_eq!(tree.add("green.xml", "<testsuite/>").json("green.xml")["totals"]["jobs"], 0);
}

#[test]
fn bad_files_are_listed_and_do_not_stop_the_rest() {
    let tree = Tree::night();
    tree.add("logs/cut.xml", "<testsuite><testcase").add("logs/cut.zip", &zip(&[("a.log", QUIET)])[..40]);
    tree.add("logs/picture.log", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01");
    let triage = tree.json("logs missing.log");
    let expected = json!(["logs/cut.xml", "logs/cut.zip", "logs/picture.log", "missing.log"]);
    assert_eq!(
        (column(&triage["errors"], "file"), &triage["totals"]["memory_failure"]),
        (expected, &json!(4))
    );
    assert!(tree.text("logs").contains("logs/picture.log"));
    // Formats that have no place for it say it on standard error.
    assert!(String::from_utf8_lossy(&tree.triage("logs --format=sarif").stderr).contains("logs/picture.log"));
}

#[test]
fn what_it_cannot_work_with_is_status_2_and_a_message() {
    let tree = Tree::night();
    tree.add("empty/model.pt", "")
        .add("list.json", "[1]")
        .add("later.json", r#"{"schema_version": 99, "groups": []}"#);
    for (arguments, message) in [
        ("missing", "missing"),
        ("empty", "no logs"),
        ("logs --job-pattern (", "--job-pattern"),
        ("logs --fail-on new", "--baseline"),
        ("logs --baseline missing.json", "missing.json"),
        ("logs --baseline list.json", "list.json"),
        ("logs --baseline later.json", "99"),
    ] {
        let done = tree.triage(arguments);
        assert_eq!(done.status.code(), Some(2), "{arguments}");
        assert!(String::from_utf8_lossy(&done.stderr).contains(message), "{done:?}");
    }
}

#[test]
fn a_baseline_marks_groups_new_known_or_gone() {
    let tree = Tree::night();
    let arguments = "logs --baseline logs/last.json --output json=logs/last.json";
    tree.add("logs/last.json", utf16(&tree.text("logs --format=json")));
    assert_eq!(
        column(&tree.json(&format!("{arguments} --fail-on new"))["groups"], "status"),
        json!(["known", "known"])
    );

    tree.add("logs/d.log", crash("export.py", 5));
    let groups = &tree.json(arguments)["groups"];
    assert_eq!(
        (column(groups, "status"), column(groups, "count")),
        (json!(["new", "known", "gone"]), json!([1, 3, 0]))
    );

    tree.add("logs/g.log", crash("evaluate.py", 6));
    assert_eq!(tree.triage(&format!("{arguments} --fail-on new")).status.code(), Some(1));
}

#[test]
fn fail_on_and_ignore_decide_the_status() {
    let tree = Tree::night();
    for (options, status) in
        [("fatal", 1), ("retry", 1), ("fix,hardware", 0), ("any --ignore other-process", 0)]
    {
        assert_eq!(
            tree.triage(&format!("logs --fail-on {options}")).status.code(),
            Some(status),
            "{options}"
        );
    }
}

#[test]
fn text_and_markdown() {
    let tree = Tree::night();
    tree.text("logs --output json=last.json");
    tree.add("logs/d.log", crash("export.py", 5)).add("logs/cut.xml", "<testsuite>");
    // A rule of the test's own keeps the built-in one's wording out of the snapshots.
    let rule = "format = 1\nid = 'other-process'\ntitle = 'the card is shared'\nverdict = 'retry'\nexplain = 'A test.'\n\
                [[evidence]]\nwhen = 'free < tried'\nweight = 10\nsay = 'little is free'\n[[fix]]\nsay = 'Wait'\n";
    tree.add("rules/shared.toml", rule).add("whyoom.toml", "rules = ['rules']");
    insta::with_settings!({omit_expression => true}, {
        insta::assert_snapshot!("text", tree.text("logs --baseline last.json"));
        insta::assert_snapshot!("markdown", tree.text("logs --baseline last.json --format markdown"));
    });
}

#[test]
fn other_formats_have_one_entry_a_group() {
    let tree = Tree::night();
    tree.text("logs --output github=g --output sarif=s --output junit=j");
    let read = |name| fs::read_to_string(tree.0.path().join(name)).unwrap();
    assert_eq!(read("g").lines().filter(|line| line.starts_with("::error")).count(), 2);
    assert_eq!(
        serde_json::from_str::<Value>(&read("s")).unwrap()["runs"][0]["results"].as_array().unwrap().len(),
        2
    );
    assert_eq!(read("j").matches("<testcase").count(), 2);
    assert!(["g", "s", "j"].into_iter().all(|name| read(name).contains("3 jobs")));
}

#[test]
fn names_from_logs_stay_text() {
    let name =
        "\n::error::x ##[error]y \u{1b}[2J <img src=x> | @someone hf_abcdefghijklmnopqrstuvwxyzABCDEFGH";
    let tree = Tree::new();
    tree.add("run.zip", zip(&[(name, &crash("train.py", 1)), (&format!("{name}.xml"), "<testsuite>")]));
    for format in ["text", "markdown", "github"] {
        let printed = tree.text(&format!("run.zip --format {format}"));
        assert!(printed.contains("someone") || format == "github", "{printed}");
        assert!(!printed.lines().any(|line| line.trim_start().starts_with("::error::x")), "{printed}");
        assert!(
            ["##[", "\u{1b}", "hf_abcdefghijk"].iter().all(|danger| !printed.contains(danger)),
            "{printed}"
        );
    }
    assert!(!tree.text("run.zip --format json").contains("hf_abcdefghijk"));
}

#[test]
fn new_failures_come_first_and_the_headline_counts_them() {
    let tree = Tree::new();
    let add = |name: String, script: &str| _ = tree.add(&name, crash(&format!("{script}.py"), 1));
    for script in ('a'..='s').map(String::from) {
        ["x", "y"].into_iter().for_each(|job| add(format!("logs/{script}{job}.log"), &script));
    }
    tree.text("logs --output json=last.json");
    assert!(tree.text("logs --baseline last.json").contains("Failures: none new, 19 known\n"));
    ('a'..='v').for_each(|letter| add(format!("logs/new_{letter}.log"), &format!("new_{letter}")));
    let text = tree.text("logs --baseline last.json");
    assert!(text.starts_with("Failures: 22 new, 19 known\n60 jobs: 60 ran out of memory\n"), "{text}");
    assert_eq!((text.matches("(new)").count(), text.matches("(known)").count()), (22, 0));
    assert!(text.contains("And 19 more groups: 19 known."), "{text}");
}

#[test]
fn failures_without_a_traceback_are_told_apart_and_known_again() {
    let message = |tried: u32, allocated: u32, reserved: u32| {
        format!(
            "CUDA out of memory. Tried to allocate {tried} MiB (GPU 0; 23.70 GiB total capacity; {allocated} GiB \
             already allocated; 10.00 MiB free; {reserved} GiB reserved in total by PyTorch)\n"
        )
    };
    let night = |n: u32, month: &str| {
        [
            "Killed\n".to_owned(),
            format!("slurmstepd: error: Detected 1 oom_kill event in StepId=88{n}.batch.\n"),
            format!("+ python train.py --seed {n}\nKilled\n"),
            format!("+ python /tmp/{month}/index.py\nrun.sh: line 3: 41{n} Killed   python index.py\n"),
            format!("{month} {n} epoch 1 step {n}/100 loss 0.{n}\nKilled\n"),
            format!("Tokenizing: {n}0%|##   | {n}0/100 [00:0{n}<00:09, 9.10it/s]\nKilled\n"),
            format!("RuntimeError: {}", message(20 * n, 21, 22)),
            format!("RuntimeError: {}", message(90_000 * n, 21, 22)),
            format!("RuntimeError: {}", message(20 * n, n, n)),
            format!("RuntimeError: {}", message(900 * n, 10 + n, 22)),
            format!("request {n} failed: {}", message(20 * n, 21, 22)),
        ]
    };
    let tree = Tree::new();
    for (folder, logs) in [("then", night(1, "Mar")), ("now", night(2, "Apr"))] {
        logs.iter().zip('a'..).for_each(|(log, name)| _ = tree.add(&format!("{folder}/{name}.log"), log));
    }
    assert_eq!(column(&tree.json("then --output json=all.json")["groups"], "count"), json!(vec![1; 11]));
    assert_eq!(column(&tree.json("now --baseline all.json")["groups"], "status"), json!(vec!["known"; 11]));

    let slurm = tree.json("then/b.log --output json=slurm.json")["groups"][0]["fingerprint"].clone();
    let status = |arguments: &str| tree.triage(arguments).status.code().unwrap();
    assert_eq!(status("now/a.log --baseline slurm.json --fail-on new"), 1);
    let ignoring = |log| status(&format!("{log} --fail-on any --ignore {}", slurm.as_str().unwrap()));
    assert_eq!((ignoring("now/a.log"), ignoring("now/b.log")), (1, 0));
}

#[test]
fn an_output_in_the_folder_replaces_the_last_report_but_no_log() {
    for tree in [Tree::night(), Tree::new()] {
        tree.add("logs/f.log", QUIET);
        let formats = ["text", "json", "markdown", "github", "sarif", "junit"];
        let outputs = formats.map(|format| format!("--output {format}=logs/{format}.out")).join(" ");
        let first = tree.json(&format!("logs {outputs}"));
        assert_eq!(tree.json(&format!("logs {outputs}")), first);
        for _ in 0..2 {
            assert_eq!(tree.json(&format!("logs {outputs} --baseline logs/json.out"))["jobs"], first["jobs"]);
        }

        fs::hard_link(tree.0.path().join("logs/f.log"), tree.0.path().join("link")).unwrap();
        for (options, input) in [
            ("json=logs/f.log", "logs/f.log"),
            ("json=link", "logs/f.log"),
            ("text=logs/json.out --baseline logs/json.out", "logs/json.out"),
        ] {
            let done = tree.triage(&format!("logs --output {options}"));
            assert_eq!(done.status.code(), Some(2), "{options}");
            assert!(
                String::from_utf8_lossy(&done.stderr).contains(&format!("the input {input}")),
                "{done:?}"
            );
        }
        assert_eq!(fs::read_to_string(tree.0.path().join("logs/f.log")).unwrap(), QUIET);
    }
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_baseline_whole() {
    let tree = Tree::night();
    tree.text("logs --output json=last.json");
    let read = || fs::read(tree.0.path().join("last.json")).unwrap();
    let before = read();
    let script =
        r#"ulimit -f 2; "$0" triage logs --baseline last.json --output json=last.json --output sarif=new"#;
    let mut shell = Command::new("sh");
    let done =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_whyoom")]).current_dir(&tree.0).output().unwrap();
    assert_eq!(done.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&done.stderr).contains("cannot write last.json: file too large"),
        "{done:?}"
    );
    assert!(read() == before);
    assert_eq!(fs::read_dir(&tree.0).unwrap().count(), 2, "a draft is left");
}

#[test]
fn a_baseline_is_read_up_to_its_limit_and_refused_past_it() {
    let tree = Tree::night();
    let with = |count: usize| {
        let groups: Vec<_> =
            (0..count).map(|index| json!({"fingerprint": format!("v1:{index:x}")})).collect();
        tree.add("last.json", json!({"schema_version": 1, "groups": groups}).to_string());
        tree.triage("logs --baseline last.json")
    };
    assert!(String::from_utf8_lossy(&with(10_000).stdout).contains("10,000 gone"));
    let refused = with(10_001);
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("more than 10,000 different failures"));
}
