//! The names of the facts that are measured inside the job.

use crate::fact::Kind::{Number, Size, Text};
use crate::fact::Spec;

#[rustfmt::skip]
pub static SPECS: &[Spec] = &[
    Spec::new("held.total", Size, "All the live tensors that a census counted on the device that failed."),
    Spec::new("held.weights", Size, "The part of them that is parameters and buffers."),
    Spec::new("held.gradients", Size, "The part that is gradients."),
    Spec::new("held.optimizer_state", Size, "The part that is the optimizer's state."),
    Spec::new("held.activations", Size, "The part that belongs to the step under way."),
    Spec::new("held.graphs", Size, "The part that autograd graphs of earlier steps keep alive."),
    Spec::new("held.tensors", Size, "The part that is other tensors, kept without a graph."),
    Spec::new("held.unknown", Size, "The part that the census could not account for."),
    Spec::new("held.graphs.name", Text, "The largest holder of earlier steps' graphs: a variable, or the line that allocated."),
    Spec::new("held.graphs.largest", Size, "What that holder keeps alive."),
    Spec::new("held.graphs.count", Number, "In how many tensors."),
    Spec::new("held.tensors.name", Text, "The largest holder of other tensors: a variable, or the line that allocated."),
    Spec::new("held.tensors.largest", Size, "What that holder keeps alive."),
    Spec::new("held.tensors.count", Number, "In how many tensors."),
];
