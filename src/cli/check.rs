//! `whyoom check`: looks for memory faults in code and settings, before any crash.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::error::CliError;
use super::settings::Settings;
use super::{sources, workers};
use crate::config::Format;
use crate::diagnose::Job;
use crate::input::Input;
use crate::place::Place;
use crate::report::{Cause, SCHEMA_VERSION};
use crate::script::Program;
use crate::source::tree::{Reached, Tree};
use crate::{Evidence, InputError, Report, Rules, scan, source};

/// What one file shows when it is taken as the program.
struct Checked {
    report: Report,
    skipped: Vec<String>,
    /// The lines of other files that it runs with autograd off.
    shielded: Vec<Place>,
}

/// Checks each Python file and notebook under `paths` with those of them that it imports, and ranks all their risks.
pub fn check(paths: &[PathBuf], rules: &Rules) -> Result<Report, InputError> {
    let mut notes = Vec::new();
    let files = collect(paths, &mut notes)?;
    let names: Vec<String> = files.iter().map(|path| sources::display(path)).collect();
    let (tree, by_name) =
        (Tree::of_programs(&names), names.iter().map(String::as_str).zip(&files).collect::<HashMap<_, _>>());
    let named: HashSet<&PathBuf> = paths.iter().collect();
    let check_one = |file: usize| {
        let text = scan::decode(&sources::read(&files[file])?);
        if !named.contains(&files[file]) && is_unit_test(&files[file], &text) {
            return Ok(None);
        }
        let mut read = |name: &str| Some(scan::decode(&sources::read(by_name.get(name)?).ok()?));
        let reached = if source::does_work(&text) {
            tree.imported(&[(file, &text)], &mut read)
        } else {
            Reached::default()
        };
        let imported = reached.files.into_iter().map(|(path, text)| Input::Imported { path, text });
        let inputs: Vec<Input> = imported.chain([Input::Code { path: names[file].clone(), text }]).collect();
        let job = Job::read(&inputs).without_estimate();
        Ok(Some(Checked {
            shielded: job.program.shielded_imports(),
            report: job.report(rules),
            skipped: reached.skipped,
        }))
    };
    let check_all =
        || (0..files.len()).into_par_iter().map(check_one).collect::<Vec<Result<_, InputError>>>();
    let (mut risks, mut skipped, mut shielded) = (Vec::new(), IndexSet::new(), HashSet::new());
    let mut tests = 0;
    for (outcome, name) in workers::pool(files.len()).install(check_all).into_iter().zip(&names) {
        match outcome {
            Ok(None) => tests += 1,
            Ok(Some(checked)) => {
                risks.extend(checked.report.risks.into_iter().map(|risk| (name, risk)));
                notes.extend(checked.report.notes);
                skipped.extend(checked.skipped);
                shielded.extend(checked.shielded);
            }
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => notes.push(format!("{error}.")),
        }
    }
    notes.extend(
        (tests > 0)
            .then(|| format!("Unit tests were skipped ({tests} in all); name a file to have it checked.")),
    );
    notes.extend(tree.describe_skipped(&Vec::from_iter(skipped)));
    // What a file's callers see of a line beats what the file seems to do on its own.
    risks.retain(|(name, risk)| place(risk).is_none_or(|at| *at.file != ***name || !shielded.contains(&at)));
    let mut risks: Vec<Cause> = risks.into_iter().map(|(_, risk)| risk).collect();
    risks.sort_by_cached_key(|risk| (Reverse(risk.confidence), place(risk).map(|at| at.file)));
    let mut seen = HashSet::new();
    risks.retain(|risk| place(risk).is_none_or(|at| seen.insert((risk.id.clone(), at))));
    let notes = IndexSet::<String>::from_iter(notes).into_iter().collect();
    Ok(Report { schema_version: SCHEMA_VERSION, risks, notes, ..Report::default() })
}

/// Whether a path is a configuration or a launch script.
pub fn is_set_up(path: &Path) -> bool {
    Format::of_name(&sources::display(path)).is_some_and(|format| format != Format::Python) && !path.is_dir()
}

/// Takes all `paths` together as one job, to see whether it will fit. Those that are `code` are checked as usual too.
pub fn job(paths: &[PathBuf], code: &[PathBuf], settings: &Settings) -> Result<Report, CliError> {
    let read = |paths: &[PathBuf]| {
        let mut evidence = Evidence::default();
        sources::attach(&mut evidence, paths, &OnceLock::new()).map(|()| evidence)
    };
    let started = started(&settings.complete(read(paths)?)?, &[paths, &settings.sources].concat());
    let job = settings.diagnose(read(&[paths, started.as_slice()].concat())?)?;
    let mut report = if code.is_empty() { Report::default() } else { check(code, &settings.rules)? };
    let is_over = job.estimate.as_ref().is_some_and(|estimate| estimate.fits == Some(false));
    let mut risks = job.risks;
    // Each file was checked with all that it imports, which shows more of it.
    risks.retain(|risk| code.is_empty() || is_over && report.risks.iter().all(|known| known.id != risk.id));
    risks.append(&mut report.risks);
    let notes =
        IndexSet::<String>::from_iter(job.notes.into_iter().chain(report.notes)).into_iter().collect();
    Ok(Report { schema_version: SCHEMA_VERSION, risks, notes, estimate: job.estimate, ..Report::default() })
}

/// The script in one of the `folders` that the job's command starts, unless code was named.
fn started(evidence: &Evidence, folders: &[PathBuf]) -> Option<PathBuf> {
    let job = Some(Job::read(&evidence.inputs)).filter(|job| job.program.listings.is_empty())?;
    let Program::Python(script) = job.main_facts().used.likely().launch.clone()?.program else { return None };
    let within = |folder: &PathBuf| {
        let path = folder.join(&*script);
        (path.is_file() && path.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?)).then_some(path)
    };
    folders.iter().filter(|folder| folder.is_dir()).find_map(within)
}

/// These run models on toy inputs, and leave autograd on without harm.
fn is_unit_test(path: &Path, text: &str) -> bool {
    path.iter().any(|part| part == "test" || part == "tests")
        && text.contains("def test_")
        && text.contains("assert")
}

fn place(risk: &Cause) -> Option<Place> {
    let claim = risk.evidence.first()?;
    Some(Place { file: claim.file.as_deref()?.into(), cell: claim.cell, line: claim.line? })
}

fn collect(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        if !sources::is_folder(path)? {
            files.push(path.clone());
            continue;
        }
        for entry in sources::walk(path) {
            match entry {
                Ok(entry) if sources::is_code(&entry) => files.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => notes.push(format!("{error}.")),
            }
        }
    }
    files.sort_by_cached_key(|path| sources::display(path));
    files.dedup_by_key(|path| sources::display(path));
    if files.is_empty() {
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        let reason = "no .py or .ipynb file was found there".to_owned();
        return Err(InputError::Unreadable { name: names.join(", "), reason });
    }
    Ok(files)
}
