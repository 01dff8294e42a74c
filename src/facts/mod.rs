//! Turns what was read into named facts for the rules. Knows no causes.

mod code;
mod failure;
mod inputs;
mod launch;
mod model;
pub mod settings;
mod smi;
pub mod summary;
#[cfg(test)]
mod tests;

use crate::fact::{Facts, Supplied};
use crate::incident::{Incident, Scene};
use crate::memory::{estimates, known_models};
use crate::progress::{Survey, trend};
use crate::report::{Gpu, TensorMatch, Trend};
use crate::source::Program;
use crate::tensor;

/// All that is known about one failure, or about input without one.
pub struct Gathered {
    pub facts: Facts,
    pub trend: Option<Trend>,
    pub gpus: Vec<Gpu>,
    pub tensor: Option<TensorMatch>,
}

pub fn gather(
    supplied: &[Supplied],
    scene: &Scene<'_>,
    incident: Option<&Incident<'_>>,
    program: &Program,
) -> Gathered {
    let mut known = Facts::default();
    let facts = &mut known;
    supplied.iter().rev().for_each(|fact| fact.record(facts));
    let failure = incident.map(|incident| &incident.occurrences[incident.primary]);
    failure::describe_scene(scene, facts);
    if let Some((incident, occurrence)) = incident.zip(failure) {
        failure::describe(incident, occurrence, facts);
    }
    let survey = Survey::of(scene, failure, facts);
    launch::record(&survey, failure, facts);
    settings::record(&survey.settings, facts);
    inputs::record(&survey, facts);
    model::record(&survey, facts);
    survey.history.record(facts);
    summary::record(&survey, failure, facts);
    let gpus = smi::record(&survey, failure, facts);
    let trend = trend::record(&survey, failure, facts);
    failure::bound_version(failure, facts);
    code::derive(program, failure.map_or(&[], |occurrence| &occurrence.frames), facts);
    settings::split_batch(facts);
    inputs::complete(facts);
    known_models::record(facts);
    estimates::record(failure, facts);
    let tensor = failure.and_then(|failure| tensor::record(scene, failure, facts));
    Gathered { facts: known, trend, gpus, tensor }
}
