//! The arithmetic of memory: who holds the card, and what a model should take.

mod account;
pub mod card;
pub mod estimates;
pub mod held;
pub mod known_models;
pub mod model_name;
pub mod siblings;

pub use account::account;
