//! What the page asks about its inputs, apart from their diagnosis.

use serde::Serialize;

use crate::config::Format;
use crate::diagnose::Job;
use crate::fact::template;
use crate::input::{Input, Inputs};
use crate::parse::ParsedLog;
use crate::size::show_count;
use crate::{Evidence, incident, source};

/// Whether a log has a message that memory ran out.
pub fn has_failure(evidence: &Evidence) -> bool {
    Inputs::sort(&evidence.inputs).logs.iter().any(|log| !log.found.is_empty())
}

/// Whether the name is that of a configuration or a launch script.
pub fn is_set_up(name: &str) -> bool {
    Format::of_name(name).is_some_and(|format| format != Format::Python)
}

/// Whether the logs of both can be those of one run of one job.
pub fn is_same_job(one: &Evidence, other: &Evidence) -> bool {
    let logs: Vec<&ParsedLog> = Inputs::sort(one.inputs.iter().chain(&other.inputs)).logs;
    incident::is_one_job(&logs)
}

/// The path under which a traceback prints this code.
pub fn printed_path(evidence: &Evidence, code: &str) -> Option<String> {
    let lines: Vec<&str> = code.lines().collect();
    let (path, _) = evidence.own_frames().into_iter().find(|(_, frames)| {
        frames.iter().filter(|frame| !frame.code.trim().is_empty()).any(|frame| {
            let line = frame.line.and_then(|number| lines.get((number as usize).checked_sub(1)?));
            line.is_some_and(|line| source::agrees(line, frame))
        })
    })?;
    Some(path).filter(|path| !path.is_empty())
}

/// A fact that was supplied, and that the input states otherwise.
#[derive(Serialize)]
pub struct Conflict {
    fact: &'static str,
    stated: String,
    file: String,
    line: u64,
    cell: Option<u32>,
}

pub fn conflicts(evidence: &Evidence) -> Vec<Conflict> {
    let own = evidence.inputs.iter().filter(|input| !matches!(input, Input::Fact(_)));
    let facts = Job::read(own).main_facts().facts;
    let conflicts = Inputs::sort(&evidence.inputs).facts.into_iter().filter_map(|supplied| {
        let (name, fact) = supplied.overrides(&facts)?;
        let place = fact.cites.iter().find_map(|cite| cite.place())?;
        Some(Conflict {
            fact: name,
            stated: template::show(&fact.value, show_count),
            file: place.file.to_string(),
            line: place.line,
            cell: place.cell,
        })
    });
    conflicts.collect()
}
