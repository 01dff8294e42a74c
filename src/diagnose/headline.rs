//! What ran out, where and when, as one line.

use crate::fact::Facts;
use crate::incident::traced::TRACED;
use crate::incident::unconfirmed::DESCRIBED;
use crate::parse::failure::Failure;
use crate::report::{Backend, Phase, Resource};
use crate::size;

pub fn headline(failure: &Failure, phase: Option<Phase>, facts: &Facts) -> String {
    let mut line = failure.title.clone();
    if let Some(device) = failure.device.filter(|_| failure.resource == Resource::Device) {
        line += &format!(" on {} {device}", if failure.backend == Backend::Npu { "NPU" } else { "GPU" });
    }
    let steps = facts.number("step").map(|steps| steps as u64);
    let at_start = facts.holds("run.in_first_step");
    let article = |other| if at_start { "the first" } else { other };
    line += &match phase {
        Some(Phase::Load) => ", while loading the model".to_owned(),
        Some(Phase::Forward) => format!(", in {} forward pass", article("a")),
        Some(Phase::Backward) => format!(", in {} backward pass", article("a")),
        Some(Phase::OptimizerStep) => format!(", in {} optimizer step", article("an")),
        Some(Phase::Evaluation) => ", during evaluation".to_owned(),
        Some(Phase::Generation) => ", during generation".to_owned(),
        Some(Phase::Checkpoint) => ", while loading or saving a checkpoint".to_owned(),
        None if at_start => ", in the first step".to_owned(),
        None => String::new(),
    };
    let in_step = matches!(phase, Some(Phase::Forward | Phase::Backward | Phase::OptimizerStep));
    match steps {
        Some(steps @ 2..) if in_step || phase.is_none() => {
            let bound = if facts.holds("progress.exact") { "" } else { "at least " };
            line += &format!(", after {bound}{} steps", size::show_count(steps));
        }
        None if in_step && facts.holds("progress.silent") => line += ", probably the first",
        _ => {}
    }
    line
}

pub fn unconfirmed(failure: &Failure) -> &'static str {
    match failure.kind.as_str() {
        TRACED => "There is no error line, but the snapshot holds an allocation that failed",
        DESCRIBED => {
            "There is no error line, so this goes by your description and holds only if memory ran out"
        }
        _ => "The traceback ends before its error line; this holds only if memory ran out",
    }
}
