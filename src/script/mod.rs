//! The commands that a shell script would run, and the job that each starts. Nothing is run.
//!
//! `lex` cuts a script into statements, `expand` fills in their variables, and `shell` follows them in order. A
//! `word` remembers where each of its parts was written.

mod arithmetic;
mod expand;
mod launch;
mod lex;
mod shell;
#[cfg(test)]
mod tests;
mod word;

pub use launch::{Launch, Program, runs_python, started_by, starts_job};
pub use shell::{Caller, launches};
pub use word::Word;
