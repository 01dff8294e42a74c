//! How much a triage, or its baseline, may hold in memory.

use crate::report::Incident;
use crate::size;

const MAX_FAILURES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

/// An example's size as JSON without spaces, which its size in memory follows.
pub fn weight(example: &Incident) -> usize {
    serde_json::to_vec(example).map_or(0, |json| json.len())
}

/// What there is too much of, if `failures` whose examples weigh `bytes` are too much.
pub fn excess(failures: usize, bytes: usize) -> Option<String> {
    if failures > MAX_FAILURES {
        return Some(format!("more than {} different failures", size::show_count(MAX_FAILURES as u64)));
    }
    (bytes > MAX_BYTES)
        .then(|| format!("failures whose diagnoses take over {}", size::show(MAX_BYTES as u64)))
}
