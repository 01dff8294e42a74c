//! The threads that share a list of tasks.

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Each thread may hold a large input's evidence, so this bounds memory on a machine with many cores.
const MAX_THREADS: usize = 16;
/// As much as the main thread has, where the depth limits of the code reader are known to fit.
const STACK_BYTES: usize = 8 << 20;

/// Where no thread can start, as under a login node's limit on processes, this one does the work.
pub fn pool(tasks: usize) -> ThreadPool {
    let threads =
        std::thread::available_parallelism().map_or(1, usize::from).min(tasks).clamp(1, MAX_THREADS);
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    let alone = |_| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
    pool.or_else(alone).expect("a pool of only this thread starts none")
}
