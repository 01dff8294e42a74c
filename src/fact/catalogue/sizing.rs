//! The names of the facts about how large the job may be.

use crate::fact::Kind::{Flag, Number, Size, Text};
use crate::fact::Spec;

#[rustfmt::skip]
pub static SPECS: &[Spec] = &[
    Spec::new("advice.divisor", Number, "The power of two by which to divide a batch."),
    Spec::new("advice.batch", Number, "The batch size to try next."),
    Spec::new("advice.accumulation", Number, "The gradient accumulation that keeps the effective batch at that size."),
    Spec::new("advice.eval_batch", Number, "The evaluation batch size to try next."),
    Spec::new("advice.length", Number, "The sequence length to try next, at the same batch."),
    Spec::new("advice.height", Number, "The height of an input to try next, at the same batch."),
    Spec::new("advice.width", Number, "The width that goes with it."),
    Spec::new("advice.depth", Number, "The depth of a volume, or the frames of a clip, that goes with it."),
    Spec::new("advice.sized", Flag, "The advised batch or, if none is small enough, the advised input should fit; else they are a first try."),
    Spec::new("advice.gap", Size, "What the step lacks to reach its peak; a lower bound."),
    Spec::new("advice.no_batch_fits", Flag, "Even one sample at a time needs more than there is room for."),

    Spec::new("step.peak", Size, "What the code's first steps need by themselves, if they make a request of the failed one's size at the failing statement."),
    Spec::new("step.scores", Size, "How much of that peak is attention scores."),

    Spec::new("estimate.peak", Size, "What a job that has not failed should need at its peak, if its card is known."),
    Spec::new("estimate.logits", Size, "The most that its logits should take."),
    Spec::new("estimate.excess", Text, "What keeps it from fitting that card: weights, state, cache, sample, batch or eval_batch."),
];
