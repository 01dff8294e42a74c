//! `whyoom rules`: list, show and test the rules, and list the facts that they may use.

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::args::RulesCommand;
use super::error::CliError;
use super::settings::{Settings, add_rules};
use super::{gate, input, output};
use crate::diagnose::Job;
use crate::error::suggestion;
use crate::fact::template::show;
use crate::fact::{Basis, kind_name, vocabulary};
use crate::facts::{Gathered, terms};
use crate::input::Input;
use crate::render::{self, Format, scrub};
use crate::rules::Example;
use crate::{Evidence, LogReader, Report, Rules};

pub fn run(command: &RulesCommand, mut settings: Settings) -> Result<ExitCode, CliError> {
    let (text, json, passed) = match command {
        RulesCommand::List => list(&settings.rules),
        RulesCommand::Show { id } => explain(id, &settings)?,
        RulesCommand::Facts { files } if files.is_empty() && settings.sources.is_empty() => catalogue(),
        RulesCommand::Facts { files } => values(files, &settings)?,
        RulesCommand::Clauses => return clauses(&settings.rules),
        RulesCommand::Test { folder } => {
            let files = folder.as_ref().map(|folder| add_rules(&mut settings.rules, folder)).transpose()?;
            test(&settings.rules, files.as_deref())?
        }
    };
    output::print(
        output::Stream::Stdout,
        &match settings.format {
            Format::Json => render::json::write(&json),
            _ => scrub::disarm(&scrub::text(&text)),
        },
    )?;
    Ok(gate::status(!passed))
}

/// As text, as JSON, and whether all is well.
type Answer = (String, Value, bool);

fn list(rules: &Rules) -> Answer {
    let rules: Vec<_> = rules.ids().filter_map(|id| rules.describe(id)).collect();
    let rows = rules.iter().map(|rule| [rule.id.clone(), rule.verdict.to_string(), rule.title.clone()]);
    (table(rows.collect()), json!(rules), true)
}

fn explain(id: &str, settings: &Settings) -> Result<Answer, CliError> {
    let rules = &settings.rules;
    let (Some(rule), Some(info)) = (rules.get(id), rules.describe(id)) else {
        let hint = suggestion(id, rules.ids());
        return Err(CliError::Usage(format!(
            "there is no rule `{id}` (`whyoom rules list` names them){hint}"
        )));
    };
    let text = if settings.verbose {
        rule.source.to_string()
    } else {
        format!("# {id}: {}\n\n{}\n\nVerdict: `{}`.\n", info.title, info.explain.trim(), info.verdict)
    };
    Ok((text, json!(info), true))
}

fn catalogue() -> Answer {
    let kind = |name| vocabulary::kind(name).map(kind_name).unwrap_or_default();
    let rows: Vec<_> =
        vocabulary::list().map(|(name, about)| [name, kind(name), about].map(str::to_owned)).collect();
    let json =
        rows.iter().map(|[name, kind, about]| json!({"name": name, "type": kind, "about": about})).collect();
    (table(rows), json, true)
}

fn values(files: &[PathBuf], settings: &Settings) -> Result<Answer, CliError> {
    let evidence = settings.complete(match files {
        [] => Evidence::default(),
        _ => input::read_job(
            files,
            &settings.rules,
            &input::ReadOptions {
                tee: false,
                progress: std::io::stderr().is_terminal(),
                replaced: &Default::default(),
            },
        )?,
    })?;
    let facts = Job::read(&evidence.inputs).main_facts().facts;
    let rows: Vec<_> = vocabulary::list()
        .filter_map(|(name, _)| {
            let fact = facts.get(name)?;
            let place = fact.cites.first().map(|cite| cite.spot.to_string()).unwrap_or_default();
            Some([name.to_owned(), place, scrub::text(&show(&fact.value, |count| count.to_string()))])
        })
        .collect();
    let json = rows
        .iter()
        .map(|[name, place, value]| json!({"name": name, "value": value, "place": place}))
        .collect();
    Ok((table(rows) + &settings.rules.scores(&facts), json, true))
}

fn test(rules: &Rules, only: Option<&[PathBuf]>) -> Result<Answer, CliError> {
    let chosen =
        |name: &str| only.is_none_or(|files| files.iter().any(|file| file.display().to_string() == name));
    let (mut passed, mut failures) = (0, Vec::new());
    for rule in rules.ids().filter_map(|id| rules.get(id)).filter(|rule| chosen(&rule.name)) {
        let examples = &rule.details().example;
        if examples.is_empty() {
            failures.push(format!("{}: has no [[example]] to test", rule.name));
        }
        for (number, example) in (1..).zip(examples) {
            match fault(&rule.id, example, &evidence(example, rules)?.diagnose(rules)) {
                Some(fault) => failures.push(format!("{}: example {number}: {fault}", rule.name)),
                None => passed += 1,
            }
        }
    }
    let mut text: String = failures.iter().flat_map(|failure| [failure, "\n"]).collect();
    text += &format!("{passed} passed, {} failed\n", failures.len());
    Ok((text, json!({"passed": passed, "failures": failures}), failures.is_empty()))
}

/// For each example on standard input, a line of JSON with the clauses that count and the ranking that they give.
fn clauses(rules: &Rules) -> Result<ExitCode, CliError> {
    for example in serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter() {
        let evidence =
            evidence(&example.map_err(|error| CliError::Usage(format!("standard input: {error}")))?, rules)?;
        let job = Job::read(&evidence.inputs);
        let gathered = job.main_facts();
        let terms = job.main_incident().map(|it| terms::of(it, &gathered)).unwrap_or_default();
        let Gathered { facts, heard, .. } = gathered;
        let line = json!({
            "possible": rules.possible(&facts),
            "all": rules.clauses(&facts),
            "firm": facts.down_to(Basis::Firm).map(|firm| rules.clauses(&firm)),
            "is_post": heard.says_something(),
            "terms": Vec::from_iter(terms.iter().map(|term| (&term.name, term.worth))),
            "report": job.report(rules),
        });
        output::print(output::Stream::Stdout, format!("{line}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn evidence(example: &Example, rules: &Rules) -> Result<Evidence, CliError> {
    let mut evidence = Evidence::default();
    if let Some(log) = &example.log {
        let mut reader = LogReader::new("example.log", rules);
        reader.feed(log.as_bytes())?;
        evidence = reader.finish()?;
    }
    if let Some(source) = &example.source {
        evidence.add_source("train.py", source.as_bytes());
        evidence.inputs.push(Input::Sketch);
    }
    for (name, value) in &example.facts {
        evidence.add_fact(name, value)?;
    }
    Ok(evidence)
}

fn fault(id: &str, example: &Example, report: &Report) -> Option<String> {
    let ranked = report.leading_causes();
    let first = ranked.first().is_some_and(|cause| cause.id == id);
    let fires = ranked.iter().chain(&report.risks).any(|cause| cause.id == id && !cause.is_only_usual());
    let fault = match (example.first, example.fires) {
        (Some(true), _) | (_, Some(true)) if !fires => "missing: it must fire",
        (Some(true), _) if !first => "outranked: it must come first",
        (_, Some(false)) if fires => "noisy: it must not fire",
        (Some(false), _) if first => "wrong: it must not come first",
        _ => return None,
    };
    let found: Vec<_> = ranked.iter().map(|cause| format!("{} ({})", cause.id, cause.confidence)).collect();
    Some(format!("{fault}; found {}", if found.is_empty() { "nothing".to_owned() } else { found.join(", ") }))
}

fn table(rows: Vec<[String; 3]>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let (first_width, second_width) = (width(0), width(1));
    rows.iter().fold(String::new(), |mut text, [first, second, third]| {
        let _ = writeln!(text, "{first:first_width$}  {second:second_width$}  {third}");
        text
    })
}
