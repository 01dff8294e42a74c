//! Every evidence and risk clause of the built-in rules shows in the report of some example or fixture.

mod corpus;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::Deserialize;
use toml::{Table, Value};
use whyoom::report::Confidence;
use whyoom::{Report, Rules};

#[derive(Deserialize)]
struct Example {
    log: Option<String>,
    source: Option<String>,
    #[serde(default)]
    facts: BTreeMap<String, String>,
}

impl Example {
    fn diagnose(&self, rules: &Rules) -> Report {
        let log = self.log.as_ref().map(|log| ("example.log", log.as_bytes()));
        corpus::diagnose(log, self.source.as_deref().map(|code| ("train.py", code)), &self.facts, rules)
    }
}

/// Puts each clause's number in front of what it says, since several clauses may say the same.
fn number_clauses(name: &str, rule: &mut Table, clauses: &mut Vec<String>) {
    for section in ["evidence", "risk"] {
        let found = rule.get_mut(section).and_then(Value::as_array_mut).into_iter().flatten();
        for (position, clause) in (1..).zip(found) {
            clause["say"] = format!("{} {}", clauses.len(), clause["say"].as_str().unwrap()).into();
            clauses.push(format!("{name}: [[{section}]] {position}, when = {}", clause["when"]));
        }
    }
}

fn numbers_shown(report: &Report) -> Vec<usize> {
    let causes = report.incidents.iter().flat_map(|incident| &incident.causes).chain(&report.risks);
    let claims = causes.flat_map(|cause| cause.evidence.iter().chain(&cause.against));
    claims.map(|claim| claim.text.split_once(' ').unwrap().0.parse().unwrap()).collect()
}

#[test]
fn every_clause_shows_in_some_report() {
    let (mut rules, mut clauses, mut examples) = (Rules::builtin(), Vec::new(), Vec::<Example>::new());
    for path in corpus::toml_files("rules") {
        let name = format!("rules/{}", path.file_name().unwrap().display());
        let mut rule: Table = fs::read_to_string(&path).unwrap().parse().unwrap();
        number_clauses(&name, &mut rule, &mut clauses);
        rules.add(&name, rule.to_string().as_bytes()).unwrap();
        examples.extend(rule["example"].clone().try_into::<Vec<_>>().unwrap());
    }
    let fixtures = corpus::fixtures();
    let reports = (examples.iter().map(|example| example.diagnose(&rules)))
        .chain(fixtures.iter().map(|fixture| fixture.diagnose(&rules)));
    let shown: BTreeSet<usize> = reports.flat_map(|report| numbers_shown(&report)).collect();
    let unseen: Vec<_> =
        (0..).zip(clauses).filter(|(number, _)| !shown.contains(number)).map(|(_, clause)| clause).collect();
    assert!(
        unseen.is_empty(),
        "No report shows these clauses. Add an [[example]] on which each applies and its rule is among the \
         candidates, or delete it:\n{}",
        unseen.join("\n")
    );
}

#[test]
fn every_recognised_message_has_a_cause() {
    let rules = Rules::builtin();
    let table: Table = include_str!("../rules/tables/signatures.toml").parse().unwrap();
    for signature in table["signature"].as_array().unwrap() {
        for example in signature["examples"].as_array().unwrap().iter().filter_map(Value::as_str) {
            let report = corpus::diagnose(Some(("log", example.as_bytes())), None, &BTreeMap::new(), &rules);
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
