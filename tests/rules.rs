//! The rule engine, as people who write rules meet it.

use std::fs;
use std::process::Command;

use whyoom::report::{Confidence, Verdict};
use whyoom::{LogReader, Report, Rules};

const CRASH: &str = "spooling frame 7\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 MiB (GPU 0; 8.00 GiB total \
                     capacity; 7.00 GiB already allocated; 1.00 MiB free; 7.10 GiB reserved in total by PyTorch)\n";
const RULE: &str = r#"format = 1
id = "spool"
title = "the spool is full"
verdict = "retry"

[[evidence]]
when = "log ~ 'spooling frame' and allocated > 50% * capacity"
weight = 9
say = "{allocated} is spooled"
"#;

fn diagnose(rule: &str, log: &str, facts: &[(&str, &str)]) -> Report {
    let mut rules = Rules::builtin();
    rules.add("spool.toml", rule.as_bytes()).unwrap();
    let mut reader = LogReader::new("log", &rules);
    reader.feed(log.as_bytes()).unwrap();
    let mut evidence = reader.finish().unwrap();
    facts.iter().for_each(|(name, value)| evidence.add_fact(name, value).unwrap());
    evidence.diagnose(&rules)
}

fn error(rule: &str) -> String {
    Rules::builtin().add("spool.toml", rule.as_bytes()).unwrap_err().to_string()
}

/// The exit status and standard output.
fn whyoom(args: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_whyoom")).arg("--no-config").args(args).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn every_builtin_example_passes() {
    let (status, output) = whyoom(&["rules", "test"]);
    assert_eq!(status, 0, "{output}");
}

#[test]
fn an_added_rule_is_ranked_and_cites_its_lines() {
    let incident = &diagnose(RULE, CRASH, &[]).incidents[0];
    let (cause, claim) = (&incident.causes[0], &incident.causes[0].evidence[0]);
    assert_eq!(
        (cause.id.as_str(), cause.confidence, incident.verdict),
        ("spool", Confidence::High, Verdict::Retry)
    );
    assert_eq!((claim.text.as_str(), claim.line, claim.related[0].line), ("7 GiB is spooled", Some(1), 2));
}

#[test]
fn a_rule_replaces_the_builtin_one_with_its_id() {
    let report = diagnose(&RULE.replace("\"spool\"", "\"batch-too-large\""), CRASH, &[]);
    let titles = report.incidents[0].causes.iter().filter(|cause| cause.id == "batch-too-large");
    assert_eq!(Vec::from_iter(titles.map(|cause| &cause.title)), ["the spool is full"]);
}

#[test]
fn a_file_as_windows_saves_it_is_the_same_rule() {
    let saved = format!("\u{feff}{}", RULE.replace('\n', "\r\n"));
    assert_eq!(diagnose(&saved, CRASH, &[]), diagnose(RULE, CRASH, &[]));
}

#[test]
fn a_slip_stops_the_load_with_its_line_and_a_suggestion() {
    for (right, wrong, line, hint) in [
        ("and allocated", "and alocated", 7, "did you mean `allocated`?"),
        ("50% * capacity", "512", 7, "`512 MiB`"),
        ("'spooling frame'", "'spooling (frame'", 7, "bad pattern"),
        ("{allocated}", "{alloc}", 9, "did you mean"),
        ("weight", "wieght", 8, "did you mean `weight`?"),
        ("\"retry\"", "\"rerty\"", 4, "did you mean `retry`?"),
        ("format = 1", "format = 2\nlater = true", 1, "needs a newer whyoom"),
        ("weight = 9", "weight = -9", 2, "can never fire"),
        ("spooled\"", "spooled\"\n[[fix]]\nuse = 'shard'\nedit_when = 'batch > 1'", 11, "takes only"),
    ] {
        let error = error(&RULE.replace(right, wrong));
        assert!(
            error.starts_with(&format!("spool.toml:{line}: ")) && error.contains(hint),
            "{wrong}: {error}"
        );
    }
}

#[test]
fn what_wont_help_is_advised_by_no_candidate() {
    let has_remedy = |report: Report| {
        let mut fixes = report.incidents[0].causes.iter().flat_map(|cause| &cause.fixes);
        fixes.any(|fix| fix.remedy.as_deref() == Some("smaller-batch"))
    };
    assert!(has_remedy(diagnose(RULE, CRASH, &[("batch", "64"), ("step", "0")])));
    assert!(!has_remedy(diagnose(
        &format!("{RULE}[[wont_help]]\nremedy = 'smaller-batch'\nsay = 'no'"),
        CRASH,
        &[]
    )));
}

#[test]
fn an_undecided_report_asks_and_the_answers_decide_it() {
    let log = CRASH.replace("spooling", "loading");
    let undecided = &diagnose(RULE, &log, &[]).incidents[0];
    assert_eq!((undecided.causes[0].confidence, undecided.verdict), (Confidence::Low, Verdict::Unknown));
    assert!(undecided.next_step.as_ref().unwrap().text.contains("traceback"));
    assert_eq!(Vec::from_iter(undecided.questions.iter().map(|it| &it.fact)), ["phase", "step", "batch"]);

    let decided = &diagnose(RULE, &log, &[("step", "0"), ("batch", "64"), ("phase", "forward")]).incidents[0];
    assert_eq!(
        (decided.causes[0].id.as_str(), decided.causes[0].confidence),
        ("batch-too-large", Confidence::High)
    );
    assert!(decided.causes[0].fixes[0].text.contains("64 → 16"));
    assert_eq!(decided.next_step, None);
}

#[test]
fn a_users_failing_example_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let example = format!("[[example]]\nfires = false\nlog = '''\n{CRASH}'''");
    fs::write(folder.path().join("spool.toml"), format!("{RULE}{example}")).unwrap();
    let path = folder.path().to_str().unwrap();
    let (status, output) = whyoom(&["rules", "test", path]);
    assert_eq!(status, 1);
    assert!(
        output.contains("spool.toml: example 1: noisy") && output.ends_with("0 passed, 1 failed\n"),
        "{output}"
    );
    assert!(whyoom(&["rules", "list", "--rules", path]).1.contains("the spool is full"));
    assert_eq!(whyoom(&["rules", "show", "spool"]).0, 2);
}

/// An id of one word is also a word of PyTorch's own message, so it proves nothing.
#[test]
fn no_cause_id_appears_in_the_engine() {
    let rules = Rules::builtin();
    let mut pending = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let source = fs::read_to_string(&path).unwrap();
                assert_eq!(
                    rules
                        .ids()
                        .filter(|id| id.contains('-'))
                        .find(|id| source.contains(&format!("\"{id}\""))),
                    None,
                    "{path:?}"
                );
            }
        }
    }
}
