//! What PyTorch and its libraries do: tensors, graphs, models, layers and frameworks.

pub mod frameworks;
pub mod graph;
pub mod keeping;
pub mod layers;
pub mod library;
pub mod methods;
pub mod models;
pub mod settings;
pub mod shaping;
pub mod tensors;
