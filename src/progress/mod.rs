//! How the run went before it failed: how far it got, and how its memory moved.

mod history;
mod passes;
mod series;
mod survey;
pub mod trend;

pub use survey::Survey;
pub use {history::Position, series::Timeline};
