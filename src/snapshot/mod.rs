//! What a memory snapshot shows: who held each device when it failed, how memory moved, and where the gaps were.

mod holders;
mod reading;
mod replay;
mod stacks;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::holders::Grouping;
pub use self::holders::Repeats;
pub use self::reading::reading;
pub use self::replay::Gaps;
use self::replay::{Allocation, State};
use self::stacks::Meaning;
use self::steps::Work;
use crate::parse::traceback::Frame;
use crate::place::Place;
use crate::report::{Holder, Phase};
use crate::scan::pickle::dump::{Action, Dump, Event, Segment};
use crate::text::Line;

/// How many readings of a trace are kept, to be drawn.
const TIMELINE_POINTS: usize = 160;
/// Unwinding frees, and a handler may save a few tensors. A job that allocates this often has gone on.
const GOES_ON: usize = 50;
/// PyTorch numbers devices with a signed byte.
const MOST_DEVICES: usize = 128;

#[derive(Debug, Clone)]
pub struct Snapshot {
    /// Those with segments or a failure, in order.
    pub devices: Vec<Device>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Device {
    /// The snapshot's file, which has no lines.
    pub place: Place,
    pub index: u32,
    pub dump: Moment,
    pub trace: Option<Trace>,
    /// The last one.
    pub oom: Option<Oom>,
}

/// The device at one event, or at the dump.
#[derive(Debug, Clone)]
pub struct Moment {
    pub allocated: u64,
    pub reserved: u64,
    /// One for each line and kind.
    pub holders: Vec<Holder>,
    pub repeats: Option<Repeats>,
    pub gaps: Gaps,
    /// How many steps of the trace had ended.
    pub steps: usize,
}

#[derive(Debug, Clone)]
pub struct Trace {
    pub peak: Moment,
    /// The most that was live in each stretch of events.
    pub timeline: Vec<u64>,
    /// The least that was live in each step but the first, up to any failure that ended the job.
    pub floors: Vec<u64>,
    /// Nothing was live when it began, so its first step is the job's.
    pub is_whole: bool,
}

#[derive(Debug, Clone)]
pub struct Oom {
    pub moment: Moment,
    pub tried: u64,
    pub free: u64,
    /// The job caught it and went on, as cuDNN does when it tries algorithms.
    pub survived: bool,
    /// Its index in the timeline.
    pub position: usize,
    /// Outermost first.
    pub frames: Vec<Frame>,
    pub phase: Option<Phase>,
    pub pass: Option<Phase>,
    /// An empty one, which stands where a message would.
    pub line: Line,
}

impl Snapshot {
    pub fn read(name: &str, dump: &Dump) -> Self {
        let place = Place { file: name.into(), cell: None, line: 0 };
        let meanings = stacks::meanings(dump, &place);
        let trace =
            |device: u32| dump.traces.get(device as usize).map_or(&[][..], |it| &dump.events[it.clone()]);
        let failed = (0..dump.traces.len() as u32).filter(|&device| trace(device).iter().any(is_oom));
        let mut segments: BTreeMap<u32, Vec<&Segment>> = failed.map(|device| (device, Vec::new())).collect();
        dump.segments.iter().for_each(|segment| segments.entry(segment.device).or_default().push(segment));
        let device = |(index, segments): (u32, Vec<&Segment>)| {
            Replay::new(dump, &meanings, &segments, trace(index)).device(&place, index)
        };
        let devices: Vec<_> = segments.into_iter().take(MOST_DEVICES).map(device).collect();
        let cut = format!("{name} is cut short, so its trace is lost; only the state at the dump was read.");
        let empty =
            format!("{name} holds no GPU memory: it was dumped before any was used, or by another process.");
        let notes = [dump.is_cut.then_some(cut), devices.is_empty().then_some(empty)];
        Self { devices, notes: notes.into_iter().flatten().collect() }
    }
}

impl Device {
    /// Its failure, unless the job went on.
    pub fn last_failure(&self) -> Option<&Oom> {
        self.oom.as_ref().filter(|oom| !oom.survived)
    }

    /// The moment at which most was live.
    pub fn fullest(&self) -> &Moment {
        self.trace.as_ref().map_or(&self.dump, |trace| &trace.peak)
    }
}

struct Replay<'a> {
    dump: &'a Dump,
    trace: &'a [Event],
    dumped: State,
    work: Work<'a>,
    starts: Vec<usize>,
}

impl<'a> Replay<'a> {
    fn new(dump: &'a Dump, meanings: &'a [Meaning], segments: &[&Segment], trace: &'a [Event]) -> Self {
        let work = Work::new(trace, meanings, dump.has_native_frames);
        Self { dump, trace, dumped: State::dumped(segments, &dump.blocks), starts: work.starts(trace), work }
    }

    fn device(&self, place: &Place, index: u32) -> Device {
        let oom = self.trace.iter().rposition(is_oom).map(|at| (at, self.oom(at, place)));
        let end = oom.as_ref().filter(|(_, oom)| !oom.survived).map_or(self.trace.len(), |&(at, _)| at);
        Device {
            place: place.clone(),
            index,
            dump: self.moment(self.trace.len(), None, |allocation| allocation.size),
            trace: self.trace(end),
            oom: oom.map(|(_, oom)| oom),
        }
    }

    /// A trace has only the sizes that were asked for, so only the dump can count whole blocks.
    fn moment(&self, events: usize, request: Option<&Event>, bytes: fn(&Allocation) -> u64) -> Moment {
        let state = self.dumped.after(self.trace, events);
        let live: Vec<_> = state.live().copied().collect();
        let (starts, floors) = self.steps(events);
        let (holders, repeats) =
            Grouping { work: &self.work, starts, floors: &floors, texts: &self.dump.texts }
                .holders(&live, bytes);
        let allocated = total(live.iter().map(bytes));
        Moment {
            allocated,
            reserved: state.reserved(),
            holders,
            repeats,
            gaps: state.gaps(request),
            steps: starts.len(),
        }
    }

    /// The starts and the floors of the steps among the first `events`.
    fn steps(&self, events: usize) -> (&[usize], Vec<u64>) {
        let starts = &self.starts[..self.starts.partition_point(|&start| start < events)];
        (starts, steps::floors(starts, replay::levels(self.trace, self.dumped.requested()).take(events)))
    }

    fn oom(&self, at: usize, place: &Place) -> Oom {
        let event = &self.trace[at];
        let Meaning { phase, pass, .. } = self.work.of(event.stack, true);
        Oom {
            moment: self.moment(at, Some(event), |allocation| allocation.requested),
            tried: event.size,
            free: event.address,
            survived: self.trace[at..].iter().filter(|event| event.action == Action::Alloc).count()
                >= GOES_ON,
            position: at / self.events_per_point(),
            frames: stacks::frames(self.dump, &self.dump.stacks[event.stack as usize], place),
            phase,
            pass,
            line: Line::new("", place.clone(), Arc::default()),
        }
    }

    fn events_per_point(&self) -> usize {
        self.trace.len().div_ceil(TIMELINE_POINTS)
    }

    /// What happens after `end` is unwinding.
    fn trace(&self, end: usize) -> Option<Trace> {
        let first = self.trace.iter().position(|event| event.action == Action::Alloc)?;
        let levels = || replay::levels(self.trace, self.dumped.requested());
        let mut timeline = vec![0; self.trace.len().div_ceil(self.events_per_point())];
        for (at, level) in levels().enumerate() {
            let point = &mut timeline[at / self.events_per_point()];
            *point = level.max(*point);
        }
        let (peak_at, _) = levels().enumerate().max_by_key(|&(_, level)| level)?;
        Some(Trace {
            peak: self.moment(peak_at + 1, None, |allocation| allocation.requested),
            timeline,
            // The first step may have begun before the trace did, or with loading the model.
            floors: self.steps(end).1.split_off(1),
            is_whole: levels().nth(first) == Some(self.trace[first].size),
        })
    }
}

fn is_oom(event: &Event) -> bool {
    event.action == Action::Oom
}

fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
