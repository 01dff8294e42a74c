//! The names of the facts that are measured inside the job.

use crate::fact::Kind::{Flag, Number, Size, Text};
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
    Spec::new("held.graphs.passes", Number, "From how many passes through the model the largest holder's graphs are; a lower bound."),
    Spec::new("held.stale", Size, "What only an old exception, a cell's result or an uncollected cycle keeps alive."),
    Spec::new("held.stale.name", Text, "The largest of those."),
    Spec::new("held.copies", Size, "Tensors outside the model that have the shapes of its parameters."),
    Spec::new("held.copies.name", Text, "Their largest holder."),
    Spec::new("held.unrolled", Size, "The part of the step under way that is graphs of three or more passes through the model."),
    Spec::new("held.unrolled.name", Text, "Their largest holder."),
    Spec::new("held.attention", Size, "The part of the step under way that is attention scores."),
    Spec::new("held.attention.shape", Text, "Their shape."),
    Spec::new("held.logits", Size, "The part of the step under way that is as wide as the vocabulary."),
    Spec::new("held.logits.shape", Text, "Its shape."),

    Spec::new("probe.requested", Flag, "The job ran under `whyoom run --probe`."),
    Spec::new("probe.present", Flag, "The probe took a census of this failure."),
    Spec::new("probe.complete", Flag, "That census ended within its time."),
    Spec::new("probe.updates", Number, "The optimizer steps that the probe counted in this script, cell or test."),
    Spec::new("probe.earlier_updates", Number, "Those that it counted in the process's earlier cells or tests."),
    Spec::new("probe.evaluating", Flag, "The model's mode, autograd's and the loader in use show that it was being evaluated."),
    Spec::new("probe.training_mode", Flag, "The model that was running was in training mode."),
    Spec::new("probe.batch_ratio", Number, "The values in the failing batch, over those in a usual one of the same loader."),
    Spec::new("probe.batch_shape", Text, "The shape of the largest tensor in the loader's latest batch."),
    Spec::new("probe.module", Text, "The class of the innermost module that was being called."),
    Spec::new("probe.depth", Number, "How far through the model's layers that module is, from 0 to 1."),
    Spec::new("probe.elsewhere", Size, "The median of this process's live tensors on the other GPUs that it uses."),
    Spec::new("probe.versions", Text, "The libraries that were loaded, as in \"torch 2.5.1, transformers 4.46.0\"."),
];
