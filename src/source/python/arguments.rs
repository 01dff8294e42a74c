//! A call as the rest of the trace sees it: a name, and the values of its arguments.

use std::rc::Rc;

use super::value::Value;
use crate::source::{Span, names};

#[derive(Debug, Clone)]
pub struct Argument {
    pub keyword: Option<Rc<str>>,
    pub value: Value,
    pub span: Span,
}

/// A call whose arguments have been followed.
pub struct Call {
    pub span: Span,
    /// The dotted name of what is called, with imports resolved.
    pub path: Rc<str>,
    /// The expression before the last dot.
    pub owner: Span,
    pub arguments: Vec<Argument>,
}

impl Call {
    pub fn name(&self) -> &str {
        names::last(&self.path)
    }

    pub fn keyword(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.keyword.as_deref() == Some(name))
    }

    pub fn positional(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.keyword.is_none())
    }

    pub fn argument(&self, position: usize, name: &str) -> Option<&Argument> {
        self.keyword(name).or_else(|| self.positional().nth(position))
    }

    pub fn value(&self, position: usize, name: &str) -> Value {
        self.argument(position, name).map(|argument| argument.value.clone()).unwrap_or_default()
    }

    pub fn values(&self) -> Vec<Value> {
        self.arguments.iter().map(|argument| argument.value.clone()).collect()
    }

    /// Whether a keyword argument is given and is not, by default, false or `None`.
    pub fn enables(&self, name: &str) -> bool {
        self.keyword(name).is_some_and(|argument| argument.value.usual_truth() != Some(false))
    }
}
