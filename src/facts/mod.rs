//! Turns what was read into named facts for the rules. Knows no causes.

pub mod changes;
mod code;
mod failure;
mod launch;
mod model;
mod probe;
mod said;
mod smi;
mod snapshot;
pub mod summary;
pub mod terms;
#[cfg(test)]
mod tests;

pub use self::code::Sites;
use self::probe::Probe;
use self::said::Heard;
use self::snapshot::Witness;
use crate::fact::Facts;
use crate::incident::{Incident, Scene};
use crate::input::Inputs;
use crate::memory::card::Card;
use crate::memory::{estimates, known_models, model_name};
use crate::place::Place;
use crate::progress::{Survey, trend};
use crate::report::{Estimate, Gpu, Holder, ModuleCall, TensorMatch, Trend};
use crate::settings::{self, Settings};
use crate::setup;
use crate::sizing;
use crate::source::Program;
use crate::tensor;

/// All that is known about one failure, or about input without one.
pub struct Gathered {
    pub facts: Facts,
    pub settings: Settings,
    pub used: setup::Used,
    pub sites: Sites,
    /// The listings that the traceback goes through.
    pub traced_listings: Vec<usize>,
    pub notes: Vec<String>,
    pub heard: Heard,
    pub card: Option<Card>,
    pub holders: Vec<Holder>,
    pub module: Option<ModuleCall>,
    /// What each line holds, in a snapshot.
    pub lines: Vec<Holder>,
    pub trend: Option<Trend>,
    pub gpus: Vec<Gpu>,
    pub tensor: Option<TensorMatch>,
    pub estimate: Option<Estimate>,
    pub outlook: Option<sizing::Outlook>,
}

/// A fact keeps its first value, so what the user supplies replaces what would be read or worked out.
pub fn gather<'a>(
    inputs: &Inputs<'a>,
    scene: &Scene<'a>,
    incident: Option<&Incident<'_>>,
    program: &Program,
) -> Gathered {
    let (mut facts, mut settings) = (Facts::default(), Settings::default());
    inputs.facts.iter().rev().for_each(|fact| fact.record(&mut facts));
    let failure = incident.map(|incident| &incident.occurrences[incident.primary]);
    let frames = &scene.frames;

    // Each reader records what only it can know, and adds the settings that it sees.
    failure::describe_scene(scene, &mut facts);
    let card =
        incident.zip(failure).map(|(incident, failure)| failure::describe(incident, failure, &mut facts));
    let probe = failure.and_then(|failure| Probe::of(scene, failure));
    probe.iter().for_each(|probe| probe.record(&mut facts));
    let holders = probe.as_ref().map(|probe| probe.record_holders(&mut facts)).unwrap_or_default();
    let heard = said::record(&inputs.logs, scene, &mut settings, &mut facts);
    let mut survey = Survey::of(scene, failure, &facts, &mut settings);
    // What a notebook printed of a model that is gone says nothing of the one that failed.
    let abandoned = failure.map(|failure| program.abandoned_cells(&failure.line.place)).unwrap_or_default();
    let is_current = |place: &Place| place.cell.is_none_or(|cell| !abandoned.contains(&cell));
    survey.modules.retain(|module| is_current(&module.line.place));
    launch::record(&survey, frames, &mut settings, &mut facts);
    model::record(&survey, &is_current, &mut settings, &mut facts);
    let (used, mut notes) = setup::record(inputs, scene, program, &mut settings);
    summary::record(scene, failure, &mut facts);
    code::record_text(program, &is_current, &mut facts);
    let sites = code::derive(program, frames, &mut settings, &mut facts);
    probe.iter().for_each(|probe| probe.add_settings(&mut settings, &facts));

    // The rest follows from all of them together.
    model_name::record(&mut settings, &mut facts);
    settings::resolve(&settings, &mut facts);
    code::compare_batches(program, &mut facts);
    failure::bound_version(failure, &mut facts);
    survey.history.record(&mut facts);
    probe.iter().for_each(|probe| probe.record_first_step(&mut facts));
    // The probe knows more than a snapshot, and its facts came first.
    let witness = Witness::find(&inputs.snapshots, failure.map(|failure| &failure.failure));
    let traced = witness.as_ref().map(|witness| witness.record(&mut facts)).unwrap_or_default();
    let gpus = smi::record(&survey, failure, &settings, &mut facts);
    let timeline =
        probe.as_ref().map(|probe| probe.timeline(&facts)).or_else(|| witness.as_ref()?.timeline());
    let trend = trend::record(timeline.as_ref(), &survey, failure, &mut facts);
    said::fill_gaps(&settings, &mut facts);
    known_models::record(&mut facts);
    estimates::record(&settings, &mut facts);
    let seen = probe.as_ref().map(Probe::seen).unwrap_or_default();
    let tensor =
        failure.and_then(|failure| tensor::record(scene, &survey.modules, &seen, failure, &mut facts));
    let job = sizing::Job {
        program,
        frames,
        modules: &survey.modules,
        settings: &settings,
        tree: used.likely().tree.as_ref(),
    };
    let sizing::Sizing { estimate, outlook } = match failure {
        Some(_) => sizing::after_failure(&job, &mut facts),
        None if inputs.drops_estimate => sizing::without_forecast(&mut facts),
        None => sizing::before_run(&job, &mut facts).map_err(|note| notes.push(note)).unwrap_or_default(),
    };
    Gathered {
        facts,
        settings,
        used,
        sites,
        traced_listings: frames
            .iter()
            .flat_map(|frame| program.positions(frame))
            .map(|(listing, _)| listing)
            .collect(),
        notes,
        heard,
        card,
        holders: if holders.is_empty() { traced } else { holders },
        lines: witness.map(|witness| witness.lines().to_vec()).unwrap_or_default(),
        module: probe.and_then(|probe| probe.module()),
        trend,
        gpus,
        tensor,
        estimate,
        outlook,
    }
}
