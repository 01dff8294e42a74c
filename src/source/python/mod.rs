//! What Python means: names, scopes, calls, classes, loops, containers, imports and the standard library.
//!
//! Whatever the language cannot say about a value is asked of the libraries' `hooks`.

mod arguments;
mod assign;
mod calls;
mod closures;
mod expressions;
mod heap;
mod imports;
mod loops;
mod operators;
mod project;
mod requests;
mod roots;
mod standard;
mod statements;
#[cfg(test)]
mod tests;
mod value;

pub use self::arguments::{Argument, Call};
pub use self::closures::Closure;
pub use self::loops::{Body, Form};
pub use self::operators::fold;
pub use self::project::{Importer, Project};
pub use self::requests::Request;
pub use self::statements::Flow;
pub use self::value::{Kind, Object, ObjectId, Role, Slot, Value};
