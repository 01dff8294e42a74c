//! A failure that only a snapshot's trace shows. No message says what became of it, so it is never reported as an incident.

use super::{Incident, Scene};
use crate::parse::ParsedLog;
use crate::parse::failure::Failure;
use crate::snapshot::Snapshot;

pub const TRACED: &str = "snapshot";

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
    let scene = Scene { frames: oom.frames.clone(), ..Scene::whole(logs) };
    Some(Incident::stand_in(failure, &oom.line, scene))
}
