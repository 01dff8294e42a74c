//! What a job should need, worked out from its settings and its code.

report_types! {
    /// One GPU's allocated memory. Each part is the most that it ever takes, so the parts need not add up to the peak.
    pub struct Estimate {
        /// The work that it is for, as in "training Qwen2.5-7B with LoRA, 4 × 2048 tokens at a time".
        pub subject: String,
        /// The model's weights.
        pub weights: u64,
        /// Their gradients.
        pub gradients: u64,
        /// The optimizer's state, with any 32-bit copy of the weights.
        pub optimizer: u64,
        /// What the layers make and keep for one batch.
        pub activations: u64,
        /// The scores over the vocabulary, and the loss's copies of them.
        pub logits: u64,
        /// The keys and values that generation keeps.
        pub kv_cache: u64,
        /// What the optimizer's step, casts of weights and the exchange between GPUs take for a moment.
        pub buffers: u64,
        /// The likeliest peak.
        pub peak: u64,
        /// The peak is unlikely to be lower.
        pub peak_low: u64,
        /// The peak is unlikely to be higher.
        pub peak_high: u64,
        /// The card's total memory.
        pub capacity: Option<u64>,
        /// Whether it fits beside the allocator's cache and the context; unknown if the range straddles the card.
        pub fits: Option<bool>,
        /// The largest batch that should fit with a margin, which may be 0.
        pub largest_batch: Option<u64>,
        /// The answer and its assumptions, in sentences.
        pub reading: Vec<String>,
    }
}
