//! Evaluates with three values: true, false and unknown (`None`).

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Expr, Function, Operator};
use crate::fact::{Cite, Fact, Facts, Value};
use crate::size;

pub(super) fn evaluate(expr: &Expr, facts: &Facts) -> Option<Fact> {
    let eval = |expr| evaluate(expr, facts);
    // Most conditions test a named text, which need not be copied for that.
    let tested = |expr: &Expr| match expr {
        Expr::Name(name) => facts.get(name).map(Cow::Borrowed),
        _ => evaluate(expr, facts).map(Cow::Owned),
    };
    match expr {
        Expr::Literal(value) => Some(uncited(value.clone())),
        Expr::Name(name) => facts.get(name).cloned(),
        Expr::Not(inner) => eval(inner).map(|fact| Fact { value: Value::Flag(!fact.holds()), ..fact }),
        Expr::Matches(subject, pattern) => {
            let fact = tested(subject)?;
            match &fact.value {
                Value::Text(text) => Some(following(Value::Flag(pattern.is_match(text)), fact)),
                Value::Lines(lines) => {
                    let found = lines.find(pattern);
                    Some(Fact {
                        value: Value::Flag(found.is_some()),
                        cites: Vec::from_iter(found.map(Cite::from)),
                    })
                }
                _ => None,
            }
        }
        Expr::Binary(left, Operator::Otherwise, right) => eval(left).or_else(|| eval(right)),
        Expr::Binary(left, operator @ (Operator::And | Operator::Or), right) => {
            // One false side settles `and`, and one true side `or`, even if the other is unknown.
            let settles =
                |side: &Option<Fact>| side.as_ref().is_some_and(|f| f.holds() == (*operator == Operator::Or));
            let left = eval(left);
            if settles(&left) {
                return left;
            }
            let right = eval(right);
            if settles(&right) {
                return right;
            }
            let (left, right) = (left?, right?);
            Some(citing(left.value.clone(), [left, right]))
        }
        Expr::Binary(left, operator, right) if let Expr::Literal(right) = &**right => {
            let left = tested(left)?;
            Some(following(binary(&left.value, *operator, right)?, left))
        }
        Expr::Binary(left, operator, right) => {
            let (left, right) = (eval(left)?, eval(right)?);
            Some(citing(binary(&left.value, *operator, &right.value)?, [left, right]))
        }
        Expr::Call(function, arguments) => call(*function, arguments, facts),
    }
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

fn call(function: Function, arguments: &[Expr], facts: &Facts) -> Option<Fact> {
    let argument = |index: usize| evaluate(arguments.get(index)?, facts);
    let first = argument(0);
    let no = || uncited(Value::Flag(false));
    let first = match function {
        Function::Known => {
            return Some(first.map_or_else(no, |fact| Fact { value: Value::Flag(true), ..fact }));
        }
        Function::Seen => return Some(first.unwrap_or_else(no)),
        Function::If => return argument(if first.is_some_and(|fact| fact.holds()) { 1 } else { 2 }),
        _ => first?,
    };
    let amount = first.value.amount();
    let value = match (function, &first.value) {
        (Function::Min | Function::Max, _) => {
            let second = argument(1)?;
            let second_wins = (second.value.amount()? < amount?) == (function == Function::Min);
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
        (Function::Place, _) => Value::Text(first.cites.first()?.place()?.to_string()),
        (Function::Changed, _) => Value::text(first.cites.first()?.code.as_ref()?.changed.as_deref()?),
        (Function::Known | Function::Seen | Function::If, _) => return None,
    };
    Some(Fact { value, ..first })
}

fn uncited(value: Value) -> Fact {
    Fact { value, cites: Vec::new() }
}

fn following(value: Value, from: Cow<'_, Fact>) -> Fact {
    match from {
        Cow::Borrowed(from) => Fact { value, cites: from.cites.clone() },
        Cow::Owned(from) => Fact { value, ..from },
    }
}

fn citing(value: Value, [mut left, right]: [Fact; 2]) -> Fact {
    left.cites.extend(right.cites);
    Fact { value, cites: left.cites }
}
