//! What Python means: names, scopes, calls, classes, loops, containers and imports.

pub mod arguments;
pub mod assign;
pub mod calls;
pub mod expressions;
pub mod heap;
pub mod loops;
pub mod operators;
pub mod roots;
pub mod statements;
pub mod value;
