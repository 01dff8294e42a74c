//! The report's account of each device in a snapshot.

use crate::memory::held::Census;
use crate::report::{Location, Snapshot, SnapshotFailure};
use crate::snapshot::{self, Device, Oom};

pub fn describe(device: &Device) -> Snapshot {
    let moment = device.oom.as_ref().map_or(&device.dump, |oom| &oom.moment);
    Snapshot {
        file: device.place.file.to_string(),
        device: device.index,
        reserved: device.dump.reserved,
        allocated: device.dump.allocated,
        holders: Census::new(moment.holders.clone(), &device.place).holders().to_vec(),
        failure: device.oom.as_ref().map(failure),
        timeline: device.trace.as_ref().map(|trace| trace.timeline.clone()).unwrap_or_default(),
        reading: snapshot::reading(device),
    }
}

fn failure(&Oom { ref moment, tried, free, survived, position, ref frames, .. }: &Oom) -> SnapshotFailure {
    let location = frames.iter().rfind(|frame| frame.is_users).map(|frame| Location {
        file: frame.file.clone(),
        line: frame.line,
        function: Some(frame.function.clone()),
        code: None,
    });
    SnapshotFailure {
        tried,
        free,
        allocated: moment.allocated,
        reserved: moment.reserved,
        survived,
        position,
        location,
    }
}
