//! What users stored with an earlier release still opens whole, and works.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A copy of `tests/released`, since its configuration writes a report beside itself.
fn project() -> TempDir {
    let (stored, copy) = (Path::new(ROOT).join("tests/released"), tempfile::tempdir().unwrap());
    fs::create_dir(copy.path().join("rules")).unwrap();
    for file in ["whyoom.toml", "baseline.json", "rules/replay-buffer.toml", "replay.log", "replay.py"] {
        fs::copy(stored.join(file), copy.path().join(file)).unwrap();
    }
    copy
}

/// The exit status, and the JSON that the configuration asks for.
fn whyoom(project: &TempDir, args: &[&str]) -> (i32, Value) {
    let output = Command::new(env!("CARGO_BIN_EXE_whyoom")).current_dir(project).args(args).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

/// Fields may be added, but none may go or change.
fn holds(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| found.get(key).is_some_and(|found| holds(found, wanted)))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(found, wanted)| holds(found, wanted))
        }
        _ => found == wanted,
    }
}

fn baseline() -> Value {
    serde_json::from_str(include_str!("released/baseline.json")).unwrap()
}

#[test]
fn the_configuration_and_its_rule_give_the_same_diagnosis() {
    let project = project();
    let (status, report) = whyoom(&project, &["replay.log"]);
    let incident = &report["incidents"][0];
    let cause = json!({
        "id": "replay-buffer",
        "title": "the replay buffer has filled the GPU",
        "confidence": "high",
        "evidence": [{"text": "6.90 GiB is held, 89% of the card, at a batch of 64", "line": 3}],
        "against": [{"text": "the request is only 2 MiB"}],
        "fixes": [
            {
                "text": "Keep the buffer in RAM",
                "code": r#"ReplayBuffer(**{"device": "cpu", "size": 512})"#,
                "changes_training": true,
                "saves": 3_704_409_293_u64,
                "remedy": "buffer-in-ram",
            },
            {"remedy": "smaller-batch"},
        ],
    });
    assert!(holds(&incident["causes"][0], &cause), "{incident:#}");
    assert_eq!(incident["wont_help"][0]["text"], "more GPUs: the buffer is on one");
    assert_eq!((status, &incident["verdict"]), (1, &json!("fix")));
    assert_eq!(incident["location"]["file"], "replay.py");
    assert!(fs::read_to_string(project.path().join("report.md")).unwrap().contains("replay buffer"));
}

#[test]
fn the_rules_examples_pass() {
    let (status, result) = whyoom(&project(), &["rules", "test", "rules"]);
    assert_eq!((status, &result["passed"]), (0, &json!(2)), "{result}");
}

#[test]
fn the_baseline_knows_its_failures_again() {
    let jobs = baseline()["jobs"].as_array().unwrap().clone();
    let logs = jobs.iter().map(|job| format!("{ROOT}/fixtures/{}", job["files"][0].as_str().unwrap()));
    let logs: Vec<_> = logs.collect();
    let args: Vec<_> =
        ["triage", "--fail-on", "new"].into_iter().chain(logs.iter().map(String::as_str)).collect();
    let (status, triage) = whyoom(&project(), &args);
    let statuses: Vec<_> = triage["groups"].as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!((status, statuses), (0, vec![&json!("known"); jobs.len()]));
}

/// A failure without a traceback was stored without the ending that now tells such failures apart.
#[test]
fn an_ignore_list_exempts_its_failures_still() {
    let project = project();
    for job in baseline()["jobs"].as_array().unwrap() {
        let log = format!("{ROOT}/fixtures/{}", job["files"][0].as_str().unwrap());
        let status = |more: &[&str]| whyoom(&project, &[&[&*log, "--fail-on", "any"], more].concat()).0;
        assert_eq!(
            (status(&[]), status(&["--ignore", job["fingerprint"].as_str().unwrap()])),
            (1, 0),
            "{log}"
        );
    }
}

/// A failure that is gone is shown from the baseline alone.
#[test]
fn nothing_of_a_stored_failure_is_lost() {
    let project = project();
    fs::write(project.path().join("fine.log"), "done\n").unwrap();
    let (_, triage) = whyoom(&project, &["triage", "fine.log"]);
    for stored in baseline()["groups"].as_array().unwrap() {
        let gone =
            json!({"status": "gone", "fingerprint": stored["fingerprint"], "example": stored["example"]});
        assert!(triage["groups"].as_array().unwrap().iter().any(|group| holds(group, &gone)), "{gone:#}");
    }
}
