//! One parser per thing that programs print. None of them knows a cause.

mod allocator;
mod bar;
mod counters;
pub mod failure;
pub mod label;
mod log;
mod message;
pub mod model;
pub mod probe;
pub mod progress;
pub mod readings;
pub mod signature;
pub mod smi;
pub mod summary;
mod tick;
pub mod traceback;
pub mod words;

pub use log::ParsedLog;
