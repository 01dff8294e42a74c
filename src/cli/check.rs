//! `whyoom check`: looks for memory faults in code, before any crash.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{sources, workers};
use crate::report::SCHEMA_VERSION;
use crate::{Evidence, InputError, Report, Rules};

/// Checks each Python file and notebook under `paths` on its own, and ranks all their risks.
pub fn check(paths: &[PathBuf], rules: &Rules) -> Result<Report, InputError> {
    let mut merged = Report { schema_version: SCHEMA_VERSION, ..Report::default() };
    let files = collect(paths, &mut merged.notes)?;
    let check_all = || files.par_iter().map(|path| check_one(path, rules)).collect::<Vec<_>>();
    for outcome in workers::pool(files.len()).install(check_all) {
        match outcome {
            Ok(report) => {
                merged.risks.extend(report.risks);
                merged.notes.extend(report.notes);
            }
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => merged.notes.push(format!("{error}.")),
        }
    }
    // The sort is stable, so risks of equal confidence stay in the order of their files.
    merged.risks.sort_by_key(|risk| Reverse(risk.confidence));
    Ok(merged)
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

fn check_one(path: &Path, rules: &Rules) -> Result<Report, InputError> {
    let mut evidence = Evidence::default();
    evidence.add_source(&sources::display(path), &sources::read(path)?);
    Ok(evidence.diagnose(rules))
}
