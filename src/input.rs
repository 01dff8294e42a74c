//! What a job's evidence consists of. Each kind of input has one reader.

use crate::fact::Supplied;
use crate::parse::ParsedLog;
use crate::text::Document;

#[derive(Debug, Clone)]
pub enum Input {
    /// What programs printed, with any code and prose that was pasted around it.
    Log(Box<ParsedLog>),
    /// A Python file or a notebook.
    Code {
        path: String,
        text: String,
    },
    Fact(Supplied),
    /// Evidence of a run that worked.
    Good(Vec<Input>),
}

impl Input {
    pub fn log(document: Document) -> Self {
        Self::Log(Box::new(ParsedLog::new(document)))
    }
}

/// A job's inputs by kind, each kind in the order given.
#[derive(Default)]
pub struct Inputs<'a> {
    pub logs: Vec<&'a ParsedLog>,
    /// As (path, text).
    pub code: Vec<(&'a str, &'a str)>,
    pub facts: Vec<&'a Supplied>,
    pub good: Vec<&'a Input>,
}

impl<'a> Inputs<'a> {
    pub fn sort(inputs: impl IntoIterator<Item = &'a Input>) -> Self {
        let mut sorted = Self::default();
        for input in inputs {
            match input {
                Input::Log(log) => sorted.logs.push(log),
                Input::Code { path, text } => sorted.code.push((path, text)),
                Input::Fact(fact) => sorted.facts.push(fact),
                Input::Good(inputs) => sorted.good.extend(inputs),
            }
        }
        sorted
    }
}
