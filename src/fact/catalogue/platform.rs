//! The names of the facts about what the job runs on.

use crate::fact::Kind::{Flag, Lines, Number, Size, Text};
use crate::fact::Spec;

#[rustfmt::skip]
pub static SPECS: &[Spec] = &[
    Spec::new("tools", Lines, "The launchers and libraries that the job's command and configurations show, one a line."),
    Spec::new("scheduler", Text, "The scheduler that the job's script is written for: slurm, lsf or pbs."),
    Spec::new("allocator.settings", Text, "What the job's script sets PYTORCH_CUDA_ALLOC_CONF to."),
    Spec::new("card.name", Text, "The GPU's model, as a banner or a tracker names it."),
    Spec::new("card.memory", Size, "Its total memory, by the same account."),
    Spec::new("attention", Text, "The implementation of attention that was asked for, such as eager or sdpa."),
    Spec::new("zero_stage", Number, "The stage of DeepSpeed's ZeRO."),
    Spec::new("uses.offload", Flag, "Options say that the optimizer's state is kept off the GPU, or that it is not."),

    Spec::new("transformers.version", Number, "The release of transformers, as 100 × major + minor."),
    Spec::new("accelerate.version", Number, "The release of Accelerate, as 100 × major + minor."),
    Spec::new("deepspeed.version", Number, "The release of DeepSpeed, as 100 × major + minor."),
    Spec::new("lightning.version", Number, "The release of Lightning, as 100 × major + minor."),
    Spec::new("peft.version", Number, "The release of PEFT, as 100 × major + minor."),
    Spec::new("trl.version", Number, "The release of TRL, as 100 × major + minor."),
    Spec::new("bitsandbytes.version", Number, "The release of bitsandbytes, as 100 × major + minor."),
    Spec::new("flash_attn.version", Number, "The release of flash-attn, as 100 × major + minor."),
    Spec::new("xformers.version", Number, "The release of xFormers, as 100 × major + minor."),
    Spec::new("diffusers.version", Number, "The release of diffusers, as 100 × major + minor."),
    Spec::new("vllm.version", Number, "The release of vLLM, as 100 × major + minor."),
    Spec::new("ultralytics.version", Number, "The release of Ultralytics, as 100 × major + minor."),
];
