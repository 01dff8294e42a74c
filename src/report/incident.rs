//! What failed, and where.

use super::{Advice, Cause, Gpu, Holder, MemoryAccount, NextStep, Question, TensorMatch, Trend};

report_types! {
    /// The events that are the same failure: other ranks, re-raises and repeats.
    pub struct Incident {
        /// What ran out, where and when, as one line.
        pub headline: String,
        /// Which kind of memory ran out.
        pub resource: Resource,
        /// Whether the process went on.
        pub outcome: Outcome,
        /// How many events there were, including those not listed in `events`.
        pub count: u64,
        /// The global ranks that failed, in ascending order.
        pub ranks: Vec<u32>,
        /// The rank that failed first.
        pub first_rank: Option<u32>,
        /// Ranks whose figures or place tell another story than the rest.
        pub differing_ranks: Vec<u32>,
        /// What the program was doing.
        pub phase: Option<Phase>,
        /// The operation that asked for the memory.
        pub operation: Option<String>,
        /// The innermost frame in the user's own code.
        pub location: Option<Location>,
        /// The innermost module that was being called, if the probe saw it.
        pub module: Option<ModuleCall>,
        /// Stable across reruns of the same failure, and independent of the cause.
        pub fingerprint: String,
        /// What a pipeline should do about it.
        pub verdict: Verdict,
        /// The one thing to collect when the input cannot decide.
        pub next_step: Option<NextStep>,
        /// Facts that the user could supply to settle it, most useful first.
        pub questions: Vec<Question>,
        /// A bounded sample of the failure messages, with the first and the last.
        pub events: Vec<Event>,
        /// The index in `events` of the one that was diagnosed.
        pub primary_event: usize,
        /// Who held the memory when it failed.
        pub memory: Option<MemoryAccount>,
        /// Who held the live tensors, largest first, if that was measured.
        pub holders: Vec<Holder>,
        /// The tensor that the failed request fits.
        pub tensor: Option<TensorMatch>,
        /// Memory over time, up to the failure.
        pub trend: Option<Trend>,
        /// The nearest `nvidia-smi` table.
        pub gpus: Vec<Gpu>,
        /// Candidates, likeliest first. If the first has low confidence, the input cannot decide.
        pub causes: Vec<Cause>,
        /// Popular advice that the figures rule out.
        pub wont_help: Vec<Advice>,
        /// Later errors that only follow from this failure.
        pub fallout: Vec<Quote>,
    }

    /// One failure message.
    pub struct Event {
        /// The input that holds it.
        pub file: String,
        /// Its line in that input, counted by newlines.
        pub line: u64,
        /// Its notebook cell, counted from 1.
        pub cell: Option<u32>,
        /// The form of the message, or the id of the signature that it matches.
        pub kind: String,
        /// The message, shortened if it is long.
        pub message: String,
        /// Whose memory it is about.
        pub backend: Backend,
        /// The machine that printed it.
        pub host: Option<String>,
        /// The global rank that printed it.
        pub rank: Option<u32>,
        /// That rank's index on its machine.
        pub local_rank: Option<u32>,
        /// The index among the visible devices.
        pub device: Option<u32>,
        /// The failed request.
        pub tried: Option<u64>,
        /// The device's total memory.
        pub capacity: Option<u64>,
        /// Held by live tensors, and by private pools.
        pub allocated: Option<u64>,
        /// Held by PyTorch's allocator, `allocated` included.
        pub reserved: Option<u64>,
        /// Free on the whole device.
        pub free: Option<u64>,
        /// The configured limit.
        pub allowed: Option<u64>,
        /// Idle in CUDA-graph and other private pools; part of `allocated`.
        pub private_pools: Option<u64>,
        /// What the driver counts for this process.
        pub this_process: Option<u64>,
        /// The processes listed by PID. In a container, this process is among them.
        pub processes: Vec<Process>,
    }

    /// A process that holds device memory.
    pub struct Process {
        /// Its id, as the driver sees it.
        pub pid: u32,
        /// What it holds.
        pub used: u64,
    }

    /// A place in the user's code.
    pub struct Location {
        /// The path as the traceback prints it, or that of the source file that it was matched to.
        pub file: String,
        /// The line in that file.
        pub line: Option<u32>,
        /// The function that was running.
        pub function: Option<String>,
        /// The statement that was running.
        pub code: Option<String>,
    }

    /// A call of one of the model's modules.
    pub struct ModuleCall {
        /// Its dotted name within the model.
        pub name: Option<String>,
        /// Its class.
        pub class: String,
        /// The position of its first layer among the model's, counted from 1 in the order of their definition.
        pub layer: Option<u32>,
        /// How many layers the model has.
        pub layers: Option<u32>,
        /// The first few tensors that it was given.
        pub inputs: Vec<TensorShape>,
    }

    /// A tensor without its values.
    pub struct TensorShape {
        /// Its dimensions.
        pub shape: Vec<u64>,
        /// Its element type.
        pub dtype: String,
    }

    /// A line of the input.
    pub struct Quote {
        /// The line, shortened if it is long.
        pub text: String,
        /// The input that holds it.
        pub file: String,
        /// Its line in that input.
        pub line: u64,
    }

    /// The allocator that failed.
    pub enum Backend {
        /// NVIDIA GPUs.
        #[default]
        Cuda,
        /// AMD GPUs under ROCm.
        Hip,
        /// Apple GPUs.
        Mps,
        /// Intel GPUs.
        Xpu,
        /// Ascend accelerators.
        Npu,
        /// The machine's own RAM.
        Host,
        /// Any GPU under `torch-directml`.
        Directml,
    }

    /// A kind of memory.
    pub enum Resource {
        /// An accelerator's memory.
        #[default]
        Device,
        /// The RAM of the machine, container or job.
        Host,
        /// `/dev/shm`.
        Shared,
    }

    /// What became of the process.
    pub enum Outcome {
        /// The error was not caught, or the process was killed.
        Fatal,
        /// The input does not show.
        #[default]
        Unknown,
        /// The error was caught, and the same process went on.
        Survived,
    }

    /// What the program was doing when it failed.
    pub enum Phase {
        /// Building a model or moving it to the device.
        Load,
        /// A forward pass.
        #[default]
        Forward,
        /// A backward pass.
        Backward,
        /// The optimizer's step or set-up.
        OptimizerStep,
        /// Validation, testing or prediction.
        Evaluation,
        /// Generating tokens or samples.
        Generation,
        /// Loading or saving a checkpoint.
        Checkpoint,
    }

    /// What a pipeline should do about a failure.
    pub enum Verdict {
        /// Someone else had the memory; the same job may pass.
        Retry,
        /// The code or its settings must change.
        Fix,
        /// The job needs more memory than this machine has.
        Hardware,
        /// The input cannot decide.
        #[default]
        Unknown,
    }
}

impl Incident {
    /// Whether it ended the job, or may have.
    pub(crate) fn ended_job(&self) -> bool {
        self.outcome != Outcome::Survived
    }
}
