//! The names of the facts about a run that worked. Each is known only where it can be compared.

use crate::fact::Kind::{Flag, Number, Size, Text};
use crate::fact::Spec;

#[rustfmt::skip]
pub static SPECS: &[Spec] = &[
    Spec::new("good.batch", Number, "The batch size of the run that worked."),
    Spec::new("good.batch_per_gpu", Number, "Its samples per GPU."),
    Spec::new("good.eval_batch", Number, "Its evaluation batch size."),
    Spec::new("good.length", Number, "Its sequence length."),
    Spec::new("good.input.pixels", Number, "The product of the spatial sizes of one of its inputs."),
    Spec::new("good.workers", Number, "Its DataLoader workers."),
    Spec::new("good.model.parameters", Number, "Its model's parameters."),
    Spec::new("good.precision", Text, "Its number format."),
    Spec::new("good.optimizer", Text, "Its kind of optimizer."),
    Spec::new("good.uses.lora", Flag, "It trained only adapters."),
    Spec::new("good.uses.checkpointing", Flag, "It used activation checkpointing."),
    Spec::new("good.uses.mixed_precision", Flag, "It computed in 16 bits."),
    Spec::new("good.capacity", Size, "The total memory of its device."),
    Spec::new("good.gpus", Number, "How many GPUs it used."),
    Spec::new("good.others", Size, "What other processes held on its device."),
    Spec::new("good.peak", Size, "The most GPU memory that it is seen to use."),
    Spec::new("good.host.limit", Size, "The RAM that it was allowed."),
];
