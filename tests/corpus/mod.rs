//! The fixtures: logs, each with its right answer.
#![allow(dead_code, reason = "each test crate reads a part of it")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use whyoom::report::Outcome;
use whyoom::{Evidence, LogReader, Report, Rules};

/// The `.toml` beside a log.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub origin: String,
    pub about: String,
    pub setup: Option<String>,
    pub command: Option<String>,
    pub source: Option<String>,
    pub cause: Option<String>,
    pub outcome: Option<Outcome>,
    /// Remedies that cannot help in this situation, whatever the cause.
    #[serde(default)]
    pub rules_out: Vec<String>,
    #[serde(default)]
    pub figures: BTreeMap<String, toml::Value>,
    #[serde(default)]
    pub facts: BTreeMap<String, String>,
    pub fix: Option<AppliedFix>,
}

/// The change with which a captured script finished on the same GPU.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AppliedFix {
    pub remedy: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub command: Option<String>,
}

pub struct Fixture {
    pub name: String,
    /// Of the answer.
    pub path: PathBuf,
    pub log: Vec<u8>,
    pub code: Option<String>,
    pub answer: Answer,
}

/// An imaginary bug report.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Post {
    pub cause: String,
    /// Other first answers that are right.
    #[serde(default)]
    pub also: Vec<String>,
    #[serde(default)]
    pub wrong: Vec<String>,
    /// What decides it: `log`, `prose` or `code`, or `none` if an expert could only guess.
    pub from: Option<String>,
    pub text: String,
}

pub fn posts(folder: &str) -> Vec<Post> {
    let read =
        |path| toml::from_str::<BTreeMap<String, Vec<Post>>>(&fs::read_to_string(path).unwrap()).unwrap();
    toml_files(folder).into_iter().flat_map(read).flat_map(|(_, posts)| posts).collect()
}

pub fn diagnose_text(text: &str, rules: &Rules) -> Report {
    diagnose(Some(("post", text.as_bytes())), None, &BTreeMap::new(), rules)
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn toml_files(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "toml")).collect();
    assert!(!paths.is_empty(), "{folder} is empty");
    paths.sort();
    paths
}

pub fn fixtures() -> Vec<Fixture> {
    ["fixtures/captured", "fixtures/composed", "fixtures/simulated"]
        .into_iter()
        .flat_map(toml_files)
        .map(Fixture::read)
        .collect()
}

impl Fixture {
    fn read(path: PathBuf) -> Self {
        let answer: Answer = toml::from_str(&fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{path:?}: {error}"));
        Self {
            name: path.file_stem().unwrap().to_str().unwrap().to_owned(),
            log: fs::read(path.with_extension("log")).unwrap_or_else(|error| panic!("{path:?}: {error}")),
            code: answer
                .source
                .as_ref()
                .map(|source| fs::read_to_string(path.with_file_name(source)).unwrap()),
            answer,
            path,
        }
    }

    pub fn diagnose(&self, rules: &Rules) -> Report {
        let log = (format!("{}.log", self.name), &self.log[..]);
        let code = self.answer.source.as_deref().zip(self.code.as_deref());
        diagnose(Some((&log.0, log.1)), code, &self.answer.facts, rules)
    }
}

/// The log and the code each come with their name.
pub fn diagnose(
    log: Option<(&str, &[u8])>,
    code: Option<(&str, &str)>,
    facts: &BTreeMap<String, String>,
    rules: &Rules,
) -> Report {
    let mut evidence = log.map_or_else(Evidence::default, |(name, bytes)| {
        let mut reader = LogReader::new(name, rules);
        reader.feed(bytes).unwrap();
        reader.finish().unwrap()
    });
    if let Some((name, code)) = code {
        evidence.add_source(name, code.as_bytes());
    }
    for (name, value) in facts {
        evidence.add_fact(name, value).unwrap();
    }
    evidence.diagnose(rules)
}
