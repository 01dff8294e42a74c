//! Facts from the one device, among all the snapshots', that speaks about the failure.

use crate::fact::{Facts, Value};
use crate::memory::held::Census;
use crate::parse::failure::Failure;
use crate::progress::{Position, Timeline};
use crate::report::{Holder, HolderKind, Resource};
use crate::size::MIB;
use crate::snapshot::{Device, Moment, Oom, Snapshot};

/// A message rounds a request up by as much as this.
const ROUNDING: u64 = 20 * MIB;
/// A trace with so many steps is of no job that failed at once, however late the recording began.
const SEVERAL_STEPS: usize = 3;

pub struct Witness<'a> {
    device: &'a Device,
    /// The failure's moment or, without a failure, the fullest. `None` if the snapshot is of another time.
    moment: Option<&'a Moment>,
    oom: Option<&'a Oom>,
}

impl<'a> Witness<'a> {
    pub fn find(snapshots: &[&'a Snapshot], failure: Option<&Failure>) -> Option<Self> {
        let devices = snapshots.iter().flat_map(|snapshot| &snapshot.devices);
        let concern =
            |device: &&Device| (device.dump.holders.iter().any(Holder::is_kept), device.fullest().allocated);
        let Some(failure) = failure else {
            let device = devices.max_by_key(concern)?;
            return Some(Self { device, moment: Some(device.fullest()), oom: None });
        };
        let is_same = |device: &&Device| failure.device.is_none_or(|index| index == device.index);
        let devices = devices.filter(|_| failure.resource == Resource::Device).filter(is_same);
        let distance =
            |moment: &Moment| failure.allocated.map(|allocated| allocated.abs_diff(moment.allocated));
        let at_failure = |device: &'a Device| {
            // A trace leaves out the rounding of each block.
            let oom = device.oom.as_ref().filter(|oom| {
                failure.tried.is_none_or(|tried| tried.abs_diff(oom.tried) <= ROUNDING)
                    && distance(&oom.moment)
                        .map_or(!oom.survived, |off| off <= ROUNDING + oom.moment.allocated / 20)
            });
            let dump = Some(&device.dump).filter(|dump| distance(dump).is_some_and(|off| off <= ROUNDING));
            Some(Self { device, moment: Some(oom.map(|oom| &oom.moment).or(dump)?), oom })
        };
        let earlier = || devices.clone().filter(|device| device.last_failure().is_none()).max_by_key(concern);
        let nearest = devices.clone().filter_map(at_failure).min_by_key(|it| it.moment.and_then(distance));
        nearest.or_else(|| Some(Self { device: earlier()?, moment: None, oom: None }))
    }

    /// Every line's holders, where the report has only the largest.
    pub fn lines(&self) -> &'a [Holder] {
        self.moment.map_or(&[], |moment| &moment.holders)
    }

    pub fn timeline(&self) -> Option<Timeline<'a>> {
        let reading = |(step, &bytes)| (Position { step: Some(step), ..Position::default() }, bytes);
        let readings = (1..).zip(&self.device.trace.as_ref()?.floors).map(reading).collect();
        Some(Timeline { file: &self.device.place.file, line: None, host: false, readings })
    }

    /// Gives the holders at the failure. It comes after the log's own account of where and when, and fills its gaps.
    pub fn record(&self, facts: &mut Facts) -> Vec<Holder> {
        let Self { device, moment, oom } = *self;
        let mut set = |name, value: Option<Value>| {
            value.into_iter().for_each(|it| facts.set(name, it, [&device.place]))
        };
        let shown = moment.unwrap_or(&device.dump);
        set("snapshot.present", Some(Value::Flag(true)));
        if let Some(repeats) = &shown.repeats {
            let is_graph = shown.holders.iter().any(|holder| holder.kind == HolderKind::Graph);
            set("held.graphs.passes", is_graph.then(|| Value::count(repeats.passes)));
            set("held.passes", Some(Value::count(repeats.passes)));
            set("held.passes.name", Some(Value::text(&repeats.place)));
            set("held.passes.size", Some(Value::size(repeats.bytes)));
        }
        let Some(moment) = moment else {
            Census::new(device.dump.holders.clone(), &device.place).record_largest(facts);
            return Vec::new();
        };
        set("gaps", Some(Value::size(moment.gaps.total)));
        set("gaps.count", Some(Value::count(moment.gaps.count)));
        set("gaps.largest", Some(Value::size(moment.gaps.largest)));
        set("peak", Some(Value::size(device.fullest().allocated)));
        if let Some(oom) = oom {
            set("phase", oom.phase.map(|phase| Value::text(phase.to_string())));
            set("pass", oom.pass.map(|pass| Value::text(pass.to_string())));
            let is_whole = device.trace.as_ref().is_some_and(|trace| trace.is_whole);
            set(
                "step",
                (is_whole || moment.steps >= SEVERAL_STEPS).then(|| Value::Number(moment.steps as f64)),
            );
        }
        let census = Census::new(moment.holders.clone(), &device.place);
        census.record(facts);
        census.holders().to_vec()
    }
}
