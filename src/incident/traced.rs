//! A failure that only a snapshot's trace shows. No message says what became of it, so it is never reported as an incident.

use super::{Incident, Occurrence, Scene};
use crate::parse::ParsedLog;
use crate::parse::failure::Failure;
use crate::report::Outcome;
use crate::snapshot::Snapshot;

pub const TRACED: &str = "snapshot";

/// What the rules are asked about in place of a failure.
pub fn find<'a>(snapshots: &[&'a Snapshot], logs: &[&'a ParsedLog]) -> Option<Incident<'a>> {
    let mut devices = snapshots.iter().flat_map(|snapshot| &snapshot.devices);
    let (device, oom) = devices.find_map(|device| Some((device, device.last_failure()?)))?;
    let failure = Failure {
        kind: TRACED.to_owned(),
        device: Some(device.index),
        tried: Some(oom.tried),
        tried_is_exact: true,
        allocated: Some(oom.moment.allocated),
        reserved: Some(oom.moment.reserved),
        free: Some(oom.free),
        ..Failure::default()
    };
    let frames = oom.frames.clone();
    Some(Incident {
        scene: Scene { frames: frames.clone(), ..Scene::whole(logs) },
        occurrences: vec![Occurrence {
            failure,
            line: &oom.line,
            host: None,
            rank: None,
            local_rank: None,
            frames,
        }],
        count: 1,
        outcome: Outcome::Unknown,
        ..Incident::default()
    })
}
