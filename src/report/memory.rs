//! Where the memory went.

use super::Process;

report_types! {
    /// Who held the device's memory at the failure.
    pub struct MemoryAccount {
        /// The device's capacity, or on Apple GPUs the limit.
        pub total: u64,
        /// The parts that the message lets one tell apart. They add up to `total` unless `overcommitted`.
        pub parts: Vec<MemoryPart>,
        /// An estimated split of the live tensors; empty if the model's size is unknown, or if `holders` measure it.
        pub tensors: Vec<MemoryPart>,
        /// More is held than the device has, as when Windows spills into system RAM.
        pub overcommitted: bool,
        /// The failed request.
        pub requested: Option<u64>,
        /// By how much the request missed.
        pub short_by: Option<u64>,
    }

    /// One share of the memory.
    pub struct MemoryPart {
        /// What it is.
        pub kind: PartKind,
        /// Its name in a legend.
        pub label: String,
        /// Its size.
        pub bytes: u64,
        /// A sentence that explains it to a newcomer.
        pub about: String,
        /// Whether the size is computed from assumptions and not from printed figures.
        pub estimate: bool,
    }

    /// What a share of the memory is.
    pub enum PartKind {
        /// This process's live tensors.
        #[default]
        Tensors,
        /// Idle blocks kept for CUDA graphs and other pools.
        PrivatePools,
        /// Reserved by PyTorch but idle.
        Cached,
        /// Held by this process outside PyTorch's allocator.
        ThisProcess,
        /// Held by another process.
        OtherProcess,
        /// Outside PyTorch's allocator, by a holder that the message does not name.
        Outside,
        /// Free.
        Free,
        /// The model's weights.
        Weights,
        /// Their gradients.
        Gradients,
        /// The optimizer's state.
        OptimizerState,
        /// Activations and every other tensor.
        Rest,
    }

    /// Someone who keeps live tensors on the device, as a census found.
    pub struct Holder {
        /// The path to it in the program, such as `store.chunks[*]`. The probe knows it.
        pub name: Option<String>,
        /// What it holds.
        pub kind: HolderKind,
        /// What it keeps alive. A tensor that several refer to counts for one of them.
        pub bytes: u64,
        /// In how many separate allocations.
        pub count: Option<u64>,
        /// The file that made the allocations, or that has the variable.
        pub file: Option<String>,
        /// The line in that file.
        pub line: Option<u32>,
    }

    /// What a holder holds.
    pub enum HolderKind {
        /// Parameters and buffers.
        Weights,
        /// The parameters' gradients.
        Gradients,
        /// The optimizer's state.
        OptimizerState,
        /// The step under way: its inputs, and what it has computed and saved so far.
        Activations,
        /// Autograd graphs of earlier steps, with all that they saved.
        Graph,
        /// Other tensors, kept without a graph.
        Tensors,
        /// What could not be accounted for.
        #[default]
        Unknown,
    }

    /// A tensor whose size fits the failed request.
    pub struct TensorMatch {
        /// A phrase that follows "fits", such as "8 × 256 × 50265 float32 logits".
        pub text: String,
        /// `logits`, `attention`, `feature_map`, `weight`, `all_weights`, `kv_cache`, `pairs` or `stated`.
        pub kind: String,
        /// Its dimensions.
        pub shape: Vec<u64>,
        /// Its element type.
        pub dtype: String,
        /// One dimension was solved for, so the fit informs but proves nothing.
        pub solved: bool,
    }

    /// Memory over time.
    pub struct Trend {
        /// The shape of the curve.
        pub kind: TrendKind,
        /// The reading, such as "grows by 38 MiB a step".
        pub text: String,
        /// What was measured, such as "allocated" or "reserved".
        pub quantity: String,
        /// The input that holds the readings.
        pub file: String,
        /// A bounded sample of the readings, with the first and the last.
        pub points: Vec<TrendPoint>,
    }

    /// One reading of memory.
    pub struct TrendPoint {
        /// The line that prints it; 0 in an input that has no lines.
        pub line: u64,
        /// The step at which it was taken.
        pub step: Option<u64>,
        /// The reading.
        pub bytes: u64,
    }

    /// The shape of memory over time.
    pub enum TrendKind {
        /// It stays level.
        #[default]
        Flat,
        /// It rises once and then stays level.
        Step,
        /// It keeps rising.
        Growth,
        /// It jumps at the end, or jumps and falls back.
        Spike,
    }

    /// One GPU in an `nvidia-smi` table.
    pub struct Gpu {
        /// Its index on the machine.
        pub index: u32,
        /// Its model.
        pub name: Option<String>,
        /// In use by all processes.
        pub used: Option<u64>,
        /// Its capacity.
        pub total: Option<u64>,
        /// The processes on it.
        pub processes: Vec<Process>,
    }

    /// One `torch.cuda.memory_summary()` table.
    pub struct Summary {
        /// The input that holds it.
        pub file: String,
        /// Its first line.
        pub line: u64,
        /// The device that it describes.
        pub device: Option<u32>,
        /// Out-of-memory errors raised so far, caught or not.
        pub ooms: Option<u64>,
        /// Times that the allocator emptied its cache and asked the driver again.
        pub retries: Option<u64>,
        /// Held by live tensors.
        pub allocated: Option<u64>,
        /// The most that live tensors have held.
        pub peak_allocated: Option<u64>,
        /// Held by the allocator, `allocated` included.
        pub reserved: Option<u64>,
        /// The most that the allocator has held.
        pub peak_reserved: Option<u64>,
        /// Gaps inside partly used segments.
        pub non_releasable: Option<u64>,
        /// What the table shows, in sentences.
        pub reading: Vec<String>,
        /// Every row.
        pub rows: Vec<SummaryRow>,
    }

    /// A row of a `memory_summary()` table. Values are bytes, or counts where the row counts things.
    pub struct SummaryRow {
        /// The main row's label, as printed.
        pub metric: String,
        /// `large` or `small` in a sub-row.
        pub pool: Option<String>,
        /// "Cur Usage".
        pub current: Option<u64>,
        /// "Peak Usage".
        pub peak: Option<u64>,
        /// "Tot Alloc": lifetime traffic.
        pub total_allocated: Option<u64>,
        /// "Tot Freed": lifetime traffic.
        pub total_freed: Option<u64>,
    }
}

impl Holder {
    /// What a sentence calls it: its variable, or else its line.
    pub(crate) fn label(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("`{name}`")).or_else(|| self.place())
    }

    /// Whether it outlives the steps that made it.
    pub(crate) fn is_kept(&self) -> bool {
        matches!(self.kind, HolderKind::Graph | HolderKind::Tensors)
    }

    pub(crate) fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}
