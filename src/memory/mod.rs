//! The arithmetic of memory: who holds the card, and what a model should take.

mod account;
pub mod backbones;
pub mod card;
pub mod estimates;
pub mod held;
pub mod known_models;
pub mod model_name;
pub mod reading;
pub mod set_up;
pub mod siblings;
pub mod tape;
#[cfg(test)]
pub mod tests;
pub mod transformer;
pub mod window;

pub use account::account;
