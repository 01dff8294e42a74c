//! Holds a job against a run that worked.

use super::Job;
use crate::facts::{Gathered, changes};
use crate::input::Failed;
use crate::report::{Change, Outcome};

/// The changes and any notes. `main` gains the `good.` facts.
pub fn compare(job: &Job<'_>, main: &mut Gathered) -> (Vec<Change>, Vec<String>) {
    let inputs = &job.inputs;
    if inputs.good.is_empty() {
        return Default::default();
    }
    let mut good = Job::read(inputs.good.iter().copied());
    let frames = job.findings.incidents.first().map(|incident| incident.scene.frames.clone());
    good.inputs.failed =
        Some(Failed { frames: frames.unwrap_or_default(), projects: inputs.projects.clone() });
    let logged = good.findings.incidents.iter().find(|it| it.outcome != Outcome::Survived);
    let traced =
        good.inputs.snapshots.iter().flat_map(|it| &it.devices).find(|it| it.last_failure().is_some());
    let logged = logged.map(|failure| failure.occurrences[failure.primary].line.place.to_string());
    if let Some(place) = logged.or(traced.map(|device| device.place.file.to_string())) {
        let note = format!("The run given as good ran out of memory too ({place}), so it was not compared.");
        return (Vec::new(), vec![note]);
    }
    let gathered = good.own_facts();
    let changes = changes::record(&gathered, main);
    let mut notes =
        crate::scan::merge_notes(good.inputs.logs.iter().flat_map(|log| log.document.notes.clone()));
    notes.extend(gathered.notes.into_iter().map(|note| format!("Of the run that worked: {note}")));
    notes.extend(good.inputs.snapshots.iter().flat_map(|snapshot| snapshot.notes.clone()));
    if changes.is_empty() {
        let note = "Nothing that bears on memory is seen to differ from the run that worked. Only what both runs \
                    state is compared, so the data, the code or another process may have changed.";
        notes.push(note.to_owned());
    }
    (changes, notes)
}
