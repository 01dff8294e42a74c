//! What a command works with: the flags laid over the project's configuration.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::args::{ColorChoice, CommonArgs, FactArg, OutputArg};
use super::config::Config;
use super::error::CliError;
use super::gate::Gate;
use super::input::{self, read_whole};
use super::sources;
use super::spare::Replaced;
use crate::page::has_failure;
use crate::render::Format;
use crate::rules::MAX_RULE_BYTES;
use crate::{Evidence, Report, Rules};

#[derive(Debug)]
pub struct Settings {
    /// The built-in rules, with those of `--rules`.
    pub rules: Rules,
    pub sources: Vec<PathBuf>,
    /// The user named no source, so a job without a failure is not worth a search of the folder.
    pub is_source_assumed: bool,
    source_listing: OnceLock<sources::Listing>,
    /// What `--good` names, read once for all jobs.
    good: Option<(Evidence, Vec<PathBuf>)>,
    good_listing: OnceLock<sources::Listing>,
    /// Each name once. All are known to be valid.
    pub facts: Vec<FactArg>,
    pub format: Format,
    pub outputs: Vec<OutputArg>,
    pub replaced: Replaced,
    pub color: ColorChoice,
    pub verbose: bool,
    pub anonymize: bool,
    pub diff: bool,
    pub fix: bool,
    /// No file that a fix may edit was read before this.
    pub started: SystemTime,
    pub gate: Gate,
    is_gate_from_flags: bool,
    /// From the configuration only, like the next two: the flag belongs to one command.
    pub tee: bool,
    pub baseline: Option<PathBuf>,
    pub job_pattern: Option<String>,
}

impl Settings {
    /// Finds every mistake that it can now, so that none surfaces after a job of many hours.
    pub fn resolve(args: &CommonArgs) -> Result<Self, CliError> {
        let config = match &args.config {
            Some(path) => Config::named(path)?,
            None if args.no_config => Config::default(),
            None => Config::discover()?,
        };
        let outputs = last_of_each([&config.output[..], &args.output].concat(), |a, b| a.path == b.path);
        let replaced = Replaced::by(&outputs);
        replaced.spare([&config.path])?;
        let mut rules = Rules::builtin();
        for folder in config.rules.iter().chain(&args.rules) {
            replaced.spare(add_rules(&mut rules, folder)?)?;
        }
        check(&config, &rules).map_err(|error| config.blame(error))?;
        let fail_on = if args.fail_on.is_empty() { &config.fail_on } else { &args.fail_on };
        let gate = Gate::new(fail_on, &[config.ignore, args.ignore.clone()].concat(), &rules)?;
        let facts = last_of_each([config.fact, args.fact.clone()].concat(), |a, b| a.name == b.name);
        add_facts(&mut Evidence::default(), &facts)?;
        let sources = last_of_each([config.source, args.source.clone()].concat(), PathBuf::eq);
        find_sources(&sources)?;
        let read = [&sources[..], &args.good].concat();
        replaced.spare(&read).and_then(|()| replaced.spare_projects(&read))?;
        let good = (!args.good.is_empty()).then(|| input::read_good(&args.good, &rules, &replaced));
        Ok(Self {
            rules,
            good: good.transpose()?,
            good_listing: OnceLock::new(),
            sources,
            is_source_assumed: false,
            source_listing: OnceLock::new(),
            facts,
            format: args.format.or(config.format).unwrap_or_default(),
            outputs,
            replaced,
            color: args.color.or(config.color).unwrap_or_default(),
            verbose: args.verbose || config.verbose,
            anonymize: args.anonymize || config.anonymize,
            diff: args.diff,
            fix: args.fix,
            started: SystemTime::now(),
            gate,
            is_gate_from_flags: !args.fail_on.is_empty(),
            tee: config.tee,
            baseline: config.baseline,
            job_pattern: config.job_pattern,
        })
    }

    /// For a command that has no baseline: `new` is a mistake as a flag, but not in the configuration.
    pub fn without_baseline(&self) -> Result<(), CliError> {
        if self.is_gate_from_flags { self.gate.without_baseline() } else { Ok(()) }
    }

    /// Adds the user's sources and facts to one job's logs.
    pub fn complete(&self, mut evidence: Evidence) -> Result<Evidence, CliError> {
        if let Some((good, projects)) = &self.good {
            let own = evidence.inputs.len();
            sources::attach(&mut evidence, projects, &self.good_listing)?;
            evidence.merge(good.clone());
            evidence.make_good(own);
        }
        if !self.is_source_assumed || has_failure(&evidence) {
            sources::attach(&mut evidence, &self.sources, &self.source_listing)?;
        }
        add_facts(&mut evidence, &self.facts)?;
        Ok(evidence)
    }

    /// Diagnoses the completed evidence, without the ignored risks.
    pub fn diagnose(&self, evidence: Evidence) -> Result<Report, CliError> {
        let mut report = self.complete(evidence)?.diagnose(&self.rules);
        self.gate.drop_ignored_risks(&mut report);
        Ok(report)
    }
}

/// Tries the configuration's values alone, so that a mistake can be traced to it.
fn check(config: &Config, rules: &Rules) -> Result<(), CliError> {
    Gate::new(&config.fail_on, &config.ignore, rules)?;
    add_facts(&mut Evidence::default(), &config.fact)?;
    find_sources(&config.source)
}

fn add_facts(evidence: &mut Evidence, facts: &[FactArg]) -> Result<(), CliError> {
    facts.iter().try_for_each(|fact| Ok(evidence.add_fact(&fact.name, &fact.value)?))
}

fn find_sources(paths: &[PathBuf]) -> Result<(), CliError> {
    paths.iter().try_for_each(|path| path.metadata().map(drop).map_err(CliError::io("read the source", path)))
}

/// Adds the rule files in a folder, in name order, or one rule file. Returns their paths.
pub fn add_rules(rules: &mut Rules, path: &Path) -> Result<Vec<PathBuf>, CliError> {
    let mut files = Vec::new();
    if path.is_file() {
        files.push(path.to_owned());
    } else {
        for entry in fs::read_dir(path).map_err(CliError::io("read the rules in", path))? {
            files.push(entry.map_err(CliError::io("read the rules in", path))?.path());
        }
        files.retain(|file| is_rule_file(file));
        files.sort();
    }
    if files.is_empty() {
        return Err(CliError::Usage(format!("--rules: {} holds no .toml file", path.display())));
    }
    for file in &files {
        rules.add(
            &file.display().to_string(),
            &read_whole(file, MAX_RULE_BYTES).map_err(CliError::io("read", file))?,
        )?;
    }
    Ok(files)
}

/// Hidden files are editors' locks and macOS's resource forks.
fn is_rule_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".toml") && !name.starts_with('.') && !["whyoom.toml", "pyproject.toml"].contains(&&*name)
}

fn last_of_each<T>(items: Vec<T>, same: impl Fn(&T, &T) -> bool) -> Vec<T> {
    let mut kept: Vec<T> = Vec::new();
    for item in items {
        kept.retain(|earlier| !same(earlier, &item));
        kept.push(item);
    }
    kept
}
