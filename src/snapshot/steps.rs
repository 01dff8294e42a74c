//! Where in a trace each step of the job begins.

use rustc_hash::FxHashSet;

use super::stacks::Meaning;
use crate::report::Phase;
use crate::scan::pickle::dump::{Action, Event};

/// Reads the work behind each of a trace's allocations.
pub struct Work<'a> {
    meanings: &'a [Meaning],
    /// The backward pass runs on a thread without Python frames, so where only those are recorded it has no stack.
    bare_is_backward: bool,
}

impl<'a> Work<'a> {
    pub fn new(trace: &[Event], meanings: &'a [Meaning], has_native_frames: bool) -> Self {
        let has_python = allocations(trace).any(|(_, event)| meanings[event.stack as usize].has_python);
        Self { meanings, bare_is_backward: has_python && !has_native_frames }
    }

    pub fn of(&self, stack: u32, is_in_trace: bool) -> Meaning {
        let meaning = self.meanings[stack as usize];
        if is_in_trace && self.bare_is_backward && !meaning.has_python {
            meaning.in_backward()
        } else {
            meaning
        }
    }

    /// The first event of each step but the trace's first.
    ///
    /// A step begins with the first work after a backward pass and its optimizer. Without a backward pass, it begins
    /// when the model is entered again at the same place. That does not count in a training loop, which may unroll
    /// a model over time, nor in generation, whose cache is meant to grow.
    pub fn starts(&self, trace: &[Event]) -> Vec<usize> {
        let (mut starts, mut entries) = (Vec::new(), FxHashSet::default());
        let (mut went_backward, mut in_model) = (false, false);
        for (event, &Event { stack, .. }) in allocations(trace) {
            let Meaning { phase, pass, trains, has_python, .. } = self.of(stack, true);
            let was_in_model = std::mem::replace(&mut in_model, pass == Some(Phase::Forward));
            went_backward |= pass == Some(Phase::Backward);
            let is_step = in_model || has_python && pass.is_none();
            let infers = phase == Some(Phase::Evaluation) || !trains && phase != Some(Phase::Generation);
            let is_entry = in_model && !was_in_model && infers;
            if is_step && went_backward || is_entry && entries.contains(&stack) {
                starts.push(event);
                went_backward = false;
                entries = FxHashSet::default();
            }
            entries.extend(is_entry.then_some(stack));
        }
        starts
    }
}

fn allocations(trace: &[Event]) -> impl Iterator<Item = (usize, &Event)> {
    trace.iter().enumerate().filter(|(_, event)| event.action == Action::Alloc)
}

/// The step in which an event lies, counted from 0.
pub fn step_of(starts: &[usize], event: usize) -> usize {
    starts.partition_point(|&start| start <= event)
}

/// The least that was live in each step. A leak lifts it, and a step's own work does not.
pub fn floors(starts: &[usize], levels: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut floors = vec![u64::MAX; starts.len() + 1];
    for (event, level) in levels.enumerate() {
        // The level that a step starts from is the one after the event before it.
        let floor = &mut floors[step_of(starts, event + 1)];
        *floor = level.min(*floor);
    }
    floors
}
