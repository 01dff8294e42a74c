//! The only ways from the language to the libraries. Each is named for the Python construct that leads to it.
//!
//! `on_` hooks observe, `around_` hooks run the construct themselves, and the others answer what Python cannot.

pub mod calls;
mod flow;
mod roots;
mod values;
