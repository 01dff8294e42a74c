//! Named, typed facts that cite their evidence, and the expressions that read them. Knows no input and no cause.

pub mod cards;
mod catalogue;
mod cite;
mod expr;
mod job;
mod lines;
mod store;
mod supplied;
pub mod template;
pub mod vocabulary;

pub use catalogue::{Spec, spec};
pub use cite::{Basis, Cite, CodeSite, Spot, qualified};
pub use expr::{Expression, kind_name};
pub use job::Jobs;
pub use lines::Lines;
pub use store::{Fact, Facts, Kind, Value};
pub use supplied::{FactError, Supplied};
pub use template::Template;
