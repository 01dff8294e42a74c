//! Configurations as trees whose every value knows its place, and the settings that a tree holds.
//!
//! One parser for each format builds the `tree`, and `extract` reads it by the `layout` table. What needs more than
//! one file is the business of `setup`.

pub mod extract;
mod file;
mod interpolate;
mod json;
pub mod layout;
pub mod pasted;
pub mod pickled;
mod project;
mod python;
pub mod runs;
mod toml;
mod tree;
mod yaml;

pub use file::{File, Format, MAX_BYTES};
pub use interpolate::interpolated;
pub use project::Project;
pub use tree::{MAX_NODES, Map, Node, UNKNOWN, Value};
