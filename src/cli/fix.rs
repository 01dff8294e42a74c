//! `--diff` and `--fix`: the first fix that has edits, as a patch or made in the files.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::error::{CliError, reason};
use super::output::{self, Stream};
use super::replace::Replacement;
use super::settings::Settings;
use super::{notice, sources};
use crate::edit::apply;
use crate::render::{edits, words};
use crate::report::{Cause, Edit, Fix, Report};

/// Files that were written within this time of each other may have been copied together.
const SAME_COPY: Duration = Duration::from_secs(2);

/// A file with its edits made.
struct Edited {
    name: PathBuf,
    path: PathBuf,
    before: Vec<u8>,
    after: Vec<u8>,
}

/// Mends the cause of a job's failure or, without one, its gravest risk. `files` are the command's own paths.
pub fn first_cause(report: &Report, files: &[PathBuf], settings: &Settings) -> Result<(), CliError> {
    let causes = report.leading_causes();
    let log = report.incidents.first().and_then(words::primary).map(|event| Path::new(&event.file));
    offer(&causes[..causes.len().min(1)], log, files, settings)
}

pub fn every_risk(report: &Report, files: &[PathBuf], settings: &Settings) -> Result<(), CliError> {
    offer(&report.risks, None, files, settings)
}

fn offer(
    causes: &[Cause],
    log: Option<&Path>,
    files: &[PathBuf],
    settings: &Settings,
) -> Result<(), CliError> {
    if !settings.diff && !settings.fix {
        return Ok(());
    }
    let given = files.iter().chain(&settings.sources).filter_map(|path| path.canonicalize().ok());
    let given: Vec<PathBuf> = given.collect();
    let chosen = choose(causes, settings.fix);
    let prepared = chosen.and_then(|fixes| Ok((prepare(&fixes, &given, settings.started)?, fixes)));
    let (edited, fixes) = match prepared {
        Ok(prepared) => prepared,
        Err(why) => {
            notice::tell(&format!("nothing to apply: {why}"));
            return Ok(());
        }
    };
    log.inspect(|log| warn_of_later_changes(&edited, log));
    if settings.diff {
        print_patch(&edited, &given)?;
    }
    if settings.fix {
        write(&edited)?;
    }
    fixes.iter().for_each(|(cause, fix)| tell(cause, fix, settings.fix));
    Ok(())
}

/// Each cause's first fix that has edits, but for any that would touch a line again.
fn choose(causes: &[Cause], must_be_likely: bool) -> Result<Vec<(&Cause, &Fix)>, String> {
    let (mut chosen, mut first_reason) = (Vec::<(&Cause, &Fix)>::new(), None);
    for cause in causes {
        let is_taken = |edit: &Edit| {
            let mut earlier = chosen.iter().flat_map(|(_, fix)| &fix.edits);
            earlier.any(|it| (&it.file, it.cell, it.line) == (&edit.file, edit.cell, edit.line))
        };
        let why = match cause.fixes.iter().find(|fix| fix.is_ready()) {
            Some(_) if must_be_likely && !cause.is_likely() => {
                format!("{} has only low confidence. --diff shows its edits all the same", cause.id)
            }
            Some(Fix { command: Some(command), .. }) => {
                format!("the value came from the command, so run this in its place:\n{command}")
            }
            Some(fix) => {
                chosen.extend((!fix.edits.iter().any(is_taken)).then_some((cause, fix)));
                continue;
            }
            None => match cause.fixes.iter().find_map(|fix| fix.obstacle.as_ref()) {
                Some(obstacle) => obstacle.clone(),
                None => format!("the fixes for {} have to be made by hand", cause.id),
            },
        };
        first_reason.get_or_insert(why);
    }
    match chosen.is_empty() {
        true => Err(first_reason.unwrap_or_else(|| "no cause was found".to_owned())),
        false => Ok(chosen),
    }
}

fn prepare(fixes: &[(&Cause, &Fix)], given: &[PathBuf], started: SystemTime) -> Result<Vec<Edited>, String> {
    let edit = |(name, edits): (&str, Vec<&Edit>)| {
        let unread = |error| format!("{name} cannot be read again: {}", reason(&error));
        let path = fs::canonicalize(name).map_err(unread)?;
        let metadata = path.metadata().map_err(unread)?;
        if !metadata.is_file() || !given.iter().any(|given| path.starts_with(given)) {
            return Err(format!("{name} is not a file under the paths that were given"));
        }
        let before = sources::read(&path).map_err(|error| error.to_string())?;
        let is_newer = last_change(&metadata).is_some_and(|time| started < time && time <= SystemTime::now());
        let after = apply::edited(&before, &edits).filter(|_| !is_newer);
        let after = after.ok_or_else(|| format!("{name} has changed since it was read"))?;
        Ok(Edited { name: name.into(), path, before, after })
    };
    edits::by_file(fixes.iter().flat_map(|(_, fix)| &fix.edits)).into_iter().map(edit).collect()
}

/// Unlike the time of the last write, that of the last change cannot be set back.
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let (seconds, rest) = (metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, rest))
    }
    #[cfg(not(unix))]
    metadata.modified().ok()
}

/// Times are no proof, since copying and checking out set them too.
fn warn_of_later_changes(edited: &[Edited], log: &Path) {
    let written = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let Some(crashed) = written(log) else { return };
    for file in edited.iter().filter(|file| written(&file.path) > Some(crashed + SAME_COPY)) {
        notice::tell(&format!(
            "{} is newer than the log; if it was changed after the crash, this edit is one too many",
            file.name.display()
        ));
    }
}

/// Git takes no path that leads out of the folder it runs in, so a patch for other files names their own.
fn print_patch(edited: &[Edited], given: &[PathBuf]) -> Result<(), CliError> {
    if let Some(file) = edited.iter().find(|file| file.before.contains(&0)) {
        notice::tell(&format!(
            "a patch cannot change {}, which is in UTF-16; --fix can",
            file.name.display()
        ));
        return Ok(());
    }
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let others = given.iter().flat_map(|path| path.ancestors()).filter(|path| path.is_dir());
    let holds_all = |folder: &&Path| edited.iter().all(|file| file.path.starts_with(folder));
    let closest = || others.filter(holds_all).max_by_key(|folder| folder.components().count());
    let base = Some(&*here).filter(holds_all).or_else(closest).unwrap_or(&here);
    if base != here {
        notice::tell(&format!("apply this patch in {}", base.display()));
    }
    let patch = |file: &Edited| {
        let relative = file.path.strip_prefix(base).unwrap_or(&file.path);
        apply::patch(
            &relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
            &file.before,
            &file.after,
        )
    };
    output::print(Stream::Stdout, edited.iter().flat_map(patch).collect::<Vec<u8>>())
}

/// No file is replaced before all are ready.
fn write(edited: &[Edited]) -> Result<(), CliError> {
    let drafts = edited
        .iter()
        .map(|file| Replacement::prepare(&file.path, &file.after).map_err(CliError::io("write", &file.name)));
    let drafts = drafts.collect::<Result<Vec<_>, _>>()?;
    if let Some(file) =
        edited.iter().find(|file| sources::read(&file.path).ok().as_ref() != Some(&file.before))
    {
        return Err(CliError::Usage(format!(
            "{} changed while it was being edited, and was left alone",
            file.name.display()
        )));
    }
    drafts
        .into_iter()
        .zip(edited)
        .try_for_each(|(draft, file)| draft.commit().map_err(CliError::io("write", &file.name)))
}

fn tell(cause: &Cause, fix: &Fix, is_made: bool) {
    let verb = if is_made { "edited" } else { "the patch edits" };
    notice::tell(&format!("{verb} {}: {}", edits::places(&fix.edits), words::plain_fix(fix)));
    edits::remainder(fix).iter().for_each(|text| notice::tell(text));
    if !cause.is_likely() {
        notice::tell(&format!("{} has only low confidence, so read the patch first", cause.id));
    }
}
