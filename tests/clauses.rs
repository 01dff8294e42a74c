//! Every evidence and risk clause of the built-in rules fires on some example, fixture or post.

mod corpus;

use std::collections::BTreeSet;
use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use serde_json::json;
use toml::{Table, Value};
use whyoom::Rules;
use whyoom::report::Confidence;

/// The rules' examples come back beside their clauses. Each risk gets its name in front of what it says.
fn mark_clauses(folder: &std::path::Path) -> (Vec<String>, Vec<serde_json::Value>) {
    let (mut clauses, mut examples) = (Vec::new(), Vec::new());
    for path in corpus::toml_files("rules") {
        let mut rule: Table = fs::read_to_string(&path).unwrap().parse().unwrap();
        let id = rule["id"].as_str().unwrap().to_owned();
        clauses
            .extend((0..rule["evidence"].as_array().unwrap().len()).map(|at| format!("{id}:evidence[{at}]")));
        for (at, risk) in rule.get_mut("risk").and_then(Value::as_array_mut).into_iter().flatten().enumerate()
        {
            risk["say"] = format!("{id}:risk[{at}] {}", risk["say"].as_str().unwrap()).into();
            clauses.push(format!("{id}:risk[{at}]"));
        }
        examples.extend(rule["example"].as_array().unwrap().iter().map(|example| json!(example)));
        fs::write(folder.join(path.file_name().unwrap()), rule.to_string()).unwrap();
    }
    (clauses, examples)
}

#[test]
fn every_clause_fires_on_some_input() {
    let folder = tempfile::tempdir().unwrap();
    let (clauses, examples) = mark_clauses(folder.path());
    let fixtures = corpus::fixtures().into_iter();
    let fixtures = fixtures.map(
        |it| json!({"log": String::from_utf8_lossy(&it.log), "source": it.code, "facts": it.answer.facts}),
    );
    let posts = corpus::posts("fixtures/posts").into_iter().map(|post| json!({"log": post.text}));
    let mut inputs = tempfile::tempfile().unwrap();
    examples.into_iter().chain(fixtures).chain(posts).for_each(|input| writeln!(inputs, "{input}").unwrap());
    inputs.rewind().unwrap();

    let mut whyoom = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    let output =
        whyoom.args(["rules", "clauses", "--rules"]).arg(folder.path()).stdin(inputs).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut fired = BTreeSet::new();
    for found in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>() {
        let found = found.unwrap();
        for (id, positions) in found["all"].as_object().unwrap() {
            fired.extend(positions.as_array().unwrap().iter().map(|at| format!("{id}:evidence[{at}]")));
        }
        let claims = found["report"]["risks"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["evidence"].as_array().unwrap());
        fired.extend(
            claims.map(|claim| claim["text"].as_str().unwrap().split(' ').next().unwrap().to_owned()),
        );
    }
    let idle: Vec<_> = clauses.iter().filter(|clause| !fired.contains(*clause)).collect();
    assert!(idle.is_empty(), "Add an [[example]] on which each of these applies, or delete it: {idle:#?}");
}

#[test]
fn every_recognised_message_has_a_cause() {
    let rules = Rules::builtin();
    let table: Table = include_str!("../rules/tables/signatures.toml").parse().unwrap();
    for signature in table["signature"].as_array().unwrap() {
        for example in signature["examples"].as_array().unwrap().iter().filter_map(Value::as_str) {
            let report = corpus::diagnose_text(example, &rules);
            let first =
                report.incidents[0].causes.first().unwrap_or_else(|| panic!("no cause for {example}"));
            // A server says what it lacks, so its message needs no guess.
            let is_servers = ["vllm-", "sglang-", "tgi-"]
                .iter()
                .any(|it| report.incidents[0].events[0].kind.starts_with(it));
            assert!(!is_servers || first.confidence > Confidence::Low, "{example}");
        }
    }
}
