//! What a memory snapshot shows.

use super::Holder;

report_types! {
    /// One device in a memory snapshot.
    pub struct Snapshot {
        /// The input that holds it.
        pub file: String,
        /// The device's index.
        pub device: u32,
        /// What the allocator held at the dump.
        pub reserved: u64,
        /// The live tensors at the dump.
        pub allocated: u64,
        /// Who held the live tensors at the `failure` if there is one, or else at the dump; largest first.
        pub holders: Vec<Holder>,
        /// The last allocation in the trace that failed.
        pub failure: Option<SnapshotFailure>,
        /// The most that was live in each of up to 160 equal stretches of the trace's events; empty without a trace.
        pub timeline: Vec<u64>,
        /// What the snapshot shows or lacks, in sentences.
        pub reading: Vec<String>,
    }

    /// An `oom` event, and the device as it then was.
    pub struct SnapshotFailure {
        /// The request, which a message rounds up further.
        pub tried: u64,
        /// What was free on the device.
        pub free: u64,
        /// The live tensors, by the sizes that were asked for.
        pub allocated: u64,
        /// What the allocator held.
        pub reserved: u64,
        /// The job caught it and went on.
        pub survived: bool,
        /// Its index in the `timeline`.
        pub position: usize,
        /// The innermost frame in the user's own code.
        pub location: Option<super::Location>,
    }
}

impl Snapshot {
    /// Whether its trace holds a failure that the job is not seen to survive.
    pub(crate) fn failed(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| !failure.survived)
    }
}
