//! The small typed language of conditions and figures in rule files.

mod eval;
mod parse;
mod types;

use std::sync::OnceLock;

use serde::Deserialize;

pub use types::kind_name;

use self::eval::Evaluation;
use crate::fact::{Cite, Fact, Facts, Kind, Value};
use crate::pattern::Pattern;

#[derive(Debug)]
enum Expr {
    Literal(Value),
    /// With its slot, unless there is no such fact.
    Name(String, Option<usize>),
    Not(Box<Expr>),
    Binary(Box<Expr>, Operator, Box<Expr>),
    /// Operands that are all joined by `and`, or all by `or`.
    Joined(Operator, Vec<Expr>),
    Matches(Box<Expr>, Box<Pattern>),
    Call(Function, Vec<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `??`: the left side if it is known, else the right.
    Otherwise,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Function {
    Known,
    Seen,
    If,
    Min,
    Max,
    Abs,
    Round,
    Ceil,
    Sqrt,
    Pow2,
    Percent,
    About,
    Place,
    Changed,
}

const FUNCTIONS: &[(&str, Function)] = &[
    ("known", Function::Known),
    ("seen", Function::Seen),
    ("if", Function::If),
    ("min", Function::Min),
    ("max", Function::Max),
    ("abs", Function::Abs),
    ("round", Function::Round),
    ("ceil", Function::Ceil),
    ("sqrt", Function::Sqrt),
    ("pow2", Function::Pow2),
    ("percent", Function::Percent),
    ("about", Function::About),
    ("place", Function::Place),
    ("changed", Function::Changed),
];

/// An expression, parsed on first use: most of the built-in ones are never needed in one run.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Expression {
    source: String,
    parsed: OnceLock<Result<Expr, String>>,
}

impl From<String> for Expression {
    fn from(source: String) -> Self {
        Self { source, parsed: OnceLock::new() }
    }
}

impl Expression {
    fn parsed(&self) -> Result<&Expr, &String> {
        self.parsed.get_or_init(|| parse::expression(&self.source)).as_ref()
    }

    /// The expression's type, or a sentence that says what is wrong with it. Call it first on one from a user.
    pub fn check(&self) -> Result<Kind, String> {
        parse::check_size(&self.source)?;
        types::check(self.parsed()?)
    }

    /// The value and the lines that decided it, or `None` if it is unknown.
    pub fn evaluate(&self, facts: &Facts) -> Option<Fact> {
        let mut evaluation = Evaluation::new(facts);
        let value = evaluation.value(self.parsed().ok()?)?.into_owned();
        Some(Fact { value, cites: evaluation.cites() })
    }

    /// The lines that make it true, if it is.
    pub fn proof(&self, facts: &Facts) -> Option<Vec<Cite>> {
        let mut evaluation = Evaluation::new(facts);
        evaluation.truth(self.parsed().ok()?)?.then(|| evaluation.cites())
    }

    /// Whether it is known to be true.
    pub fn holds(&self, facts: &Facts) -> bool {
        self.parsed().is_ok_and(|expr| Evaluation::new(facts).truth(expr) == Some(true))
    }

    /// The facts that it mentions.
    pub fn names(&self) -> Vec<&str> {
        self.parts()
            .filter_map(|part| if let Expr::Name(name, _) = part { Some(&**name) } else { None })
            .collect()
    }

    /// Parses it and its patterns now.
    #[cfg(feature = "cli")]
    pub fn prepare(&self) {
        self.parts().for_each(|part| {
            if let Expr::Matches(_, pattern) = part {
                pattern.prepare()
            }
        });
    }

    fn parts(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = Vec::from_iter(self.parsed());
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            match expr {
                Expr::Literal(_) | Expr::Name(..) => {}
                Expr::Not(inner) | Expr::Matches(inner, _) => pending.push(inner),
                Expr::Binary(left, _, right) => pending.extend([&**left, &**right]),
                Expr::Joined(_, operands) | Expr::Call(_, operands) => pending.extend(operands),
            }
            Some(expr)
        })
    }
}

#[cfg(test)]
mod tests;
