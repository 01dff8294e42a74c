//! Evaluates with three values: true, false and unknown (`None`).

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{Expr, Function, Operator};
use crate::fact::{Cite, Facts, Value};
use crate::pattern::Pattern;
use crate::place::Place;
use crate::size;

/// One expression's evaluation. Most conditions do not hold, so nothing is copied until the result is wanted.
pub(super) struct Evaluation<'f> {
    facts: &'f Facts,
    /// What the values so far rest on. An unknown value leaves nothing here.
    support: SmallVec<[Support<'f>; 16]>,
}

enum Support<'f> {
    Cites(&'f [Cite]),
    Line(&'f Place),
}

type Known<'f> = Option<Cow<'f, Value>>;

impl<'f> Evaluation<'f> {
    pub fn new(facts: &'f Facts) -> Self {
        Self { facts, support: SmallVec::new() }
    }

    pub fn cites(&self) -> Vec<Cite> {
        self.cites_from(0)
    }

    fn cites_from(&self, start: usize) -> Vec<Cite> {
        let mut all = Vec::with_capacity(self.support.len() - start);
        for support in &self.support[start..] {
            match *support {
                Support::Cites(cites) => all.extend_from_slice(cites),
                Support::Line(place) => all.push(place.into()),
            }
        }
        all
    }

    /// Most parts are names and literals, which are spared a call.
    #[inline(always)]
    pub fn value(&mut self, expr: &'f Expr) -> Known<'f> {
        match expr {
            Expr::Literal(value) => Some(Cow::Borrowed(value)),
            Expr::Name(_, slot) => self.fact(*slot).map(Cow::Borrowed),
            _ => self.work_out(expr),
        }
    }

    /// The same for a flag.
    #[inline(always)]
    pub fn truth(&mut self, expr: &'f Expr) -> Option<bool> {
        match expr {
            Expr::Name(_, slot) => self.fact(*slot).map(Value::holds),
            Expr::Joined(operator, operands) => self.joined(*operator == Operator::Or, operands),
            _ => self.work_out(expr).map(|it| it.holds()),
        }
    }

    #[inline]
    fn fact(&mut self, slot: Option<usize>) -> Option<&'f Value> {
        let fact = self.facts.get_at(slot?)?;
        if !fact.cites.is_empty() {
            self.support.push(Support::Cites(&fact.cites));
        }
        Some(&fact.value)
    }

    fn work_out(&mut self, expr: &'f Expr) -> Known<'f> {
        let start = self.support.len();
        let value = match expr {
            Expr::Literal(value) => Some(Cow::Borrowed(value)),
            Expr::Name(_, slot) => self.fact(*slot).map(Cow::Borrowed),
            Expr::Not(inner) => flag(!self.truth(inner)?),
            Expr::Joined(operator, operands) => flag(self.joined(*operator == Operator::Or, operands)?),
            Expr::Matches(subject, pattern) => self.matches(subject, pattern, start),
            Expr::Binary(left, Operator::Otherwise, right) => self.value(left).or_else(|| self.value(right)),
            Expr::Binary(left, operator, right) => {
                let left = self.value(left)?;
                self.value(right).and_then(|right| binary(&left, *operator, &right)).map(Cow::Owned)
            }
            Expr::Call(function, arguments) => self.call(*function, arguments, start),
        };
        if value.is_none() {
            self.support.truncate(start);
        }
        value
    }

    /// One false operand settles `and`, and one true operand `or`, even if others are unknown.
    fn joined(&mut self, settling: bool, operands: &'f [Expr]) -> Option<bool> {
        let (start, mut is_known) = (self.support.len(), true);
        for operand in operands {
            let middle = self.support.len();
            match self.truth(operand) {
                Some(holds) if holds == settling => {
                    if start < middle {
                        self.support.drain(start..middle);
                    }
                    return Some(settling);
                }
                holds => is_known &= holds.is_some(),
            }
        }
        if !is_known {
            self.support.truncate(start);
        }
        is_known.then_some(!settling)
    }

    fn matches(&mut self, subject: &'f Expr, pattern: &Pattern, start: usize) -> Known<'f> {
        match self.value(subject)? {
            Cow::Borrowed(Value::Lines(lines)) => {
                self.support.truncate(start);
                let Some(place) = lines.find(pattern) else { return flag(false) };
                self.support.push(Support::Line(place));
                flag(true)
            }
            subject => match &*subject {
                Value::Text(text) => flag(pattern.is_match(text)),
                _ => None,
            },
        }
    }

    fn call(&mut self, function: Function, arguments: &'f [Expr], start: usize) -> Known<'f> {
        let first = self.value(arguments.first()?);
        let first = match function {
            Function::Known => return flag(first.is_some()),
            Function::Seen => return first.or(flag(false)),
            Function::If => {
                self.support.truncate(start);
                return self.value(arguments.get(if first.is_some_and(|it| it.holds()) { 1 } else { 2 })?);
            }
            _ => first?,
        };
        let amount = first.amount();
        Some(Cow::Owned(match (function, &*first) {
            (Function::Min | Function::Max, _) => {
                let middle = self.support.len();
                let second = self.value(arguments.get(1)?)?;
                let second_wins = (second.amount()? < amount?) == (function == Function::Min);
                self.support.drain(if second_wins { start..middle } else { middle..self.support.len() });
                return Some(if second_wins { second } else { first });
            }
            (Function::Abs, Value::Size(bytes)) => Value::Size(bytes.abs()),
            (Function::Abs, _) => Value::Number(amount?.abs()),
            (Function::Round, _) => Value::Number(amount?.round()),
            (Function::Ceil, _) => Value::Number(amount?.ceil()),
            (Function::Sqrt, _) => Value::Number(amount.filter(|&amount| amount >= 0.0)?.sqrt()),
            (Function::Pow2, _) => Value::Number(amount?.max(1.0).log2().floor().exp2()),
            (Function::Percent, _) => Value::Text(format!("{:.0}%", amount? * 100.0)),
            (Function::About, Value::Size(bytes)) => Value::Text(size::show_roughly(*bytes as u64)),
            (Function::About, _) => Value::Text(size::show_count_roughly(amount? as u64)),
            (Function::Place, _) => Value::Text(self.cites_from(start).first()?.place()?.to_string()),
            (Function::Changed, _) => {
                Value::text(self.cites_from(start).first()?.code.as_ref()?.changed.as_deref()?)
            }
            (Function::Known | Function::Seen | Function::If, _) => return None,
        }))
    }
}

fn flag(holds: bool) -> Known<'static> {
    Some(Cow::Borrowed(if holds { &Value::Flag(true) } else { &Value::Flag(false) }))
}

fn binary(left: &Value, operator: Operator, right: &Value) -> Option<Value> {
    let order = || match (left, right) {
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        (Value::Flag(left), Value::Flag(right)) => Some(left.cmp(right)),
        _ => left.amount()?.partial_cmp(&right.amount()?),
    };
    let is_size = |value: &Value| matches!(value, Value::Size(_));
    let arithmetic = |operation: fn(f64, f64) -> f64, gives_size: bool| {
        let amount = Some(operation(left.amount()?, right.amount()?)).filter(|amount| amount.is_finite())?;
        Some(if gives_size { Value::Size(amount) } else { Value::Number(amount) })
    };
    let compare = |test: fn(Ordering) -> bool| order().map(test).map(Value::Flag);
    match operator {
        Operator::Equal => compare(Ordering::is_eq),
        Operator::NotEqual => compare(Ordering::is_ne),
        Operator::Less => compare(Ordering::is_lt),
        Operator::AtMost => compare(Ordering::is_le),
        Operator::Greater => compare(Ordering::is_gt),
        Operator::AtLeast => compare(Ordering::is_ge),
        Operator::Add => arithmetic(|a, b| a + b, is_size(left)),
        Operator::Subtract => arithmetic(|a, b| a - b, is_size(left)),
        Operator::Multiply => arithmetic(|a, b| a * b, is_size(left) || is_size(right)),
        Operator::Divide => arithmetic(|a, b| a / b, is_size(left) && !is_size(right)),
        Operator::And | Operator::Or | Operator::Otherwise => None,
    }
}
