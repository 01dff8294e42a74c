//! Advice fits the job that it is given to, and invents no number.

#[path = "../corpus/mod.rs"]
mod corpus;

use std::collections::BTreeMap;
use std::fs;

use regex::Regex;
use serde::Deserialize;
use toml::{Table, Value};
use whyoom::render::{Format, Options, render};
use whyoom::report::{Cause, Fix};
use whyoom::{Report, Rules};

/// The header of `situations.toml` explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Situation {
    log: String,
    source: Option<String>,
    #[serde(default)]
    facts: BTreeMap<String, String>,
    cause: String,
    first: Option<String>,
    has: Option<String>,
    lacks: Option<String>,
    asks: Option<String>,
}

#[derive(Deserialize)]
struct Situations {
    pieces: BTreeMap<String, String>,
    situation: BTreeMap<String, Situation>,
}

fn causes(report: &Report) -> impl Iterator<Item = &Cause> {
    report.incidents.iter().flat_map(|incident| &incident.causes).chain(&report.risks)
}

fn shown(fix: &Fix) -> String {
    let saves = fix.saves.map(|bytes| format!("saves {} GiB\n", bytes >> 30)).unwrap_or_default();
    format!("{}\n{}\n{saves}", fix.text, fix.code.as_deref().unwrap_or_default())
}

/// The next step, and then the questions.
fn asked(report: &Report) -> String {
    let of_incidents = report.incidents.iter().map(|it| (&it.next_step, &it.questions));
    let mut text = String::new();
    for (step, questions) in
        of_incidents.chain(report.unconfirmed.iter().map(|it| (&it.next_step, &it.questions)))
    {
        text.extend(
            step.iter().map(|it| format!("{}\n{}\n", it.text, it.code.as_deref().unwrap_or_default())),
        );
        text.extend(questions.iter().map(|it| format!("{} {}={}\n", it.text, it.fact, it.example)));
    }
    text
}

#[test]
fn each_situation_gets_its_advice() {
    let Situations { pieces, situation } = toml::from_str(include_str!("situations.toml")).unwrap();
    let (rules, mut complaints) = (Rules::builtin(), Vec::new());
    for (name, it) in situation {
        let log =
            pieces.iter().fold(it.log, |log, (name, text)| log.replace(&format!("${name}"), text.trim_end()));
        let code = it.source.as_deref().map(|code| ("job.py", code));
        let report = corpus::diagnose(Some(("job.log", log.as_bytes())), code, &it.facts, &rules);
        let Some(cause) = causes(&report).find(|cause| cause.id == it.cause) else {
            complaints.push(format!("{name}: only {:?}", Vec::from_iter(causes(&report).map(|it| &it.id))));
            continue;
        };
        let first = cause.fixes.first().map(shown).unwrap_or_default();
        let (all, asked) = (String::from_iter(cause.fixes.iter().map(shown)), asked(&report));
        let everything = all.clone() + &asked;
        assert!(it.first.is_some() || it.has.is_some() || it.asks.is_some(), "{name} expects nothing");
        for (pattern, text, wanted) in [
            (it.first, &first, true),
            (it.has, &all, true),
            (it.asks, &asked, true),
            (it.lacks, &everything, false),
        ] {
            if let Some(pattern) = pattern.filter(|it| Regex::new(it).unwrap().is_match(text) != wanted) {
                complaints.push(format!("{name}: `{pattern}` should match: {wanted}\n{text}"));
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// Kinds of job, as the facts that make them, and what no fix or question may say to them.
const MISFITS: [(&str, &str); 7] = [
    (
        "work=inference data=images driver=own-code",
        r"backward\(|(?i)accumulat|checkpoint\(|Adam|LoRA|token|steps finished",
    ),
    (
        "work=training data=graphs driver=own-code loader=no-dataloader",
        r"(?i)token|\bimages?\b|num_workers|fewer DataLoader",
    ),
    (
        "work=generation data=text driver=own-code",
        r"backward\(|(?i)accumulat|checkpoint\(|Adam|LoRA|crop|\bimages?\b",
    ),
    ("work=training data=text driver=config", HAND_WRITTEN),
    ("work=web-ui data=images driver=ui", HAND_WRITTEN),
    ("work=serving data=text driver=server", HAND_WRITTEN),
    ("work=serving data=text driver=server", r"(?i)\btrain|accumulat|DataLoader|--probe"),
];
const HAND_WRITTEN: &str = r"(?m)backward\(\)|DataLoader\(|^with torch|^(model|optimizer|out|x) = |^from \w+|^print\(|tokenizer\(|from_pretrained\(";

/// Whatever the log shows, the kind of job decides. Each pattern must occur without that kind, or it tests nothing.
#[test]
fn no_fixture_gets_the_advice_of_another_kind_of_job() {
    let (rules, fixtures, mut complaints) = (Rules::builtin(), corpus::fixtures(), Vec::new());
    let advice = |report: &Report| {
        // A fix at one of the user's own lines suits any job.
        let fixes =
            causes(report).flat_map(|cause| &cause.fixes).filter(|fix| !fix.text.contains(" at job.log:"));
        String::from_iter(fixes.map(shown)) + &asked(report)
    };
    let unchanged = String::from_iter(fixtures.iter().map(|fixture| advice(&fixture.diagnose(&rules))));
    for (kind, misfit) in MISFITS {
        let misfit = Regex::new(misfit).unwrap();
        assert!(misfit.is_match(&unchanged), "{misfit}");
        let pairs = kind.split(' ').filter_map(|pair| pair.split_once('='));
        let kind_facts = Vec::from_iter(pairs.map(|(name, value)| (format!("job.{name}"), value.to_owned())));
        for fixture in &fixtures {
            let facts = fixture.answer.facts.clone().into_iter().chain(kind_facts.clone()).collect();
            let report = corpus::diagnose(Some(("job.log", &fixture.log)), None, &facts, &rules);
            let advice = advice(&report);
            let lines = advice.lines().filter(|line| misfit.is_match(line));
            complaints.extend(lines.map(|line| format!("{} as {kind}: {line}", fixture.name)));
            let text = render(&report, Format::Markdown, &Options::default());
            if text.contains("changes training") && !kind.contains("training") {
                complaints.push(format!("{} as {kind}: changes training", fixture.name));
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// Every built-in fix and ask that has a wording of its own.
fn wordings() -> Vec<Value> {
    let files = ["rules", "rules/remedies"].into_iter().flat_map(corpus::toml_files);
    let files = files.chain([corpus::root().join("rules/tables/general.toml")]);
    let tables = files.map(|path| fs::read_to_string(path).unwrap().parse::<Table>().unwrap());
    let lists = tables.flat_map(|mut table| [table.remove("fix"), table.remove("ask")]).flatten();
    let clauses = lists.flat_map(|list| list.as_array().unwrap().clone());
    clauses.filter(|clause| clause.get("use").is_none()).collect()
}

#[test]
fn every_wording_names_its_jobs() {
    let unnamed = Vec::from_iter(wordings().into_iter().filter(|clause| clause.get("job").is_none()));
    assert!(unnamed.is_empty(), "{unnamed:#?}");
}

#[test]
fn no_size_is_written_into_a_fix_or_an_example() {
    let placeholder = Regex::new(r"\{[^{}]+\}").unwrap();
    // 0, 1 and -1 are modes and not sizes; nor is a release one.
    let size = Regex::new(r"(=|: ?|--[\w-]+ |split\(|/ |% ) ?([2-9]|\d\d|0\.\d)").unwrap();
    let is_name = |code: &str| code.contains(r#""stage": 3"#) || code.starts_with("pip install");
    let wordings = wordings();
    let sets = wordings.iter().filter_map(|it| it.get("sets")?.as_array()).flatten();
    let code = wordings.iter().filter_map(|it| it.get("code")).chain(sets).filter_map(Value::as_str);
    let sized = code.filter(|code| !is_name(code) && size.is_match(&placeholder.replace_all(code, "N")));
    assert_eq!(Vec::from_iter(sized), [""; 0]);

    let questions: Table = include_str!("../../rules/tables/questions.toml").parse().unwrap();
    let examples = questions.values().filter_map(|it| it.get("example")?.as_str());
    assert_eq!(Vec::from_iter(examples.filter(|it| it.contains(char::is_numeric))), [""; 0]);
}
