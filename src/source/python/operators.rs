//! Arithmetic, comparisons and conditions.

use ruff_python_ast::{self as ast, CmpOp, Operator, UnaryOp};

use super::expressions::MAX_TEXT_BYTES;
use super::value::{Kind, Role, Value};
use crate::source::Span;
use crate::source::trace::Tracer;

impl<'a> Tracer<'a> {
    pub fn binary(&mut self, operation: &'a ast::ExprBinOp) -> Value {
        let (left, right) = (self.eval(&operation.left), self.eval(&operation.right));
        self.arithmetic(operation.op, &left, &right, self.span(operation))
    }

    pub fn arithmetic(&mut self, operator: Operator, left: &Value, right: &Value, span: Span) -> Value {
        let varies = left.traits.varies || right.traits.varies;
        if let (Some(a), Some(b)) = (left.number(), right.number()) {
            let number = fold(operator, a, b);
            let mut result = Value::from(number.map_or(Kind::Plain, Kind::Number));
            result.origin =
                if left.label.is_none() && right.label.is_some() { right.origin } else { left.origin };
            result.traits.is_default = left.traits.is_default || right.traits.is_default;
            result.traits.varies = varies;
            return result;
        }
        if let (Operator::Add, Some(start), Some(end)) = (operator, left.text(), right.text())
            && left.truth().and(right.truth()).is_some()
            && start.len() + end.len() <= MAX_TEXT_BYTES
        {
            return Kind::Text([start, end].concat().into()).into();
        }
        self.on_operands([left, right]);
        if let Some(list) = self.list_arithmetic(operator, left, right) {
            return list;
        }

        let (scaled, factor) = match (operator, left.number(), right.number()) {
            (Operator::Mult, Some(factor), _) => (right, Some(factor)),
            (Operator::Mult, _, factor) => (left, factor),
            (Operator::Div | Operator::FloorDiv, _, Some(divisor)) if divisor != 0.0 => {
                (left, Some(1.0 / divisor))
            }
            _ => (left, None),
        };
        let mut result = match (scaled.amount(), factor) {
            (Some(amount), Some(factor)) => {
                Value { kind: Kind::Multiple(amount.factor * factor), ..scaled.clone() }
            }
            _ => Value::default(),
        };
        result.traits.varies = varies;
        self.operated(operator, [left, right], span, result)
    }

    fn list_arithmetic(&mut self, operator: Operator, left: &Value, right: &Value) -> Option<Value> {
        let role = self.role(left).filter(|role| matches!(role, Role::List | Role::Tuple))?.clone();
        if let (Operator::Add, Some(first), Some(second)) = (operator, self.items(left), self.items(right)) {
            return Some(self.container(role, [first, second].concat(), false));
        }
        let any = self.element(if self.leaves(right).iter().any(Value::is_tracked) { right } else { left });
        Some(self.open_list(any))
    }

    pub fn unary(&mut self, operation: &'a ast::ExprUnaryOp) -> Value {
        let operand = self.eval(&operation.operand);
        let kind = match (operation.op, operand.number()) {
            (UnaryOp::Not, _) => operand.usual_truth().map_or(Kind::Plain, |truth| Kind::Bool(!truth)),
            (UnaryOp::USub, Some(number)) => Kind::Number(-number),
            _ => return Value { label: None, ..operand },
        };
        Value { traits: operand.traits, ..kind.into() }
    }

    pub fn compare(&mut self, comparison: &'a ast::ExprCompare) -> Value {
        let left = self.eval(&comparison.left);
        let others: Vec<Value> = comparison.comparators.iter().map(|other| self.eval(other)).collect();
        let ([operator], [right]) = (&comparison.ops[..], &others[..]) else { return Kind::Plain.into() };
        // An entry is made once, under a test that it is missing.
        if matches!(operator, CmpOp::In | CmpOp::NotIn)
            && self.role(right) == Some(&Role::Dict)
            && self.member(right, left.text().unwrap_or(self.source(&*comparison.left))).is_some()
        {
            return Kind::Bool(*operator == CmpOp::In).into();
        }
        let is_identity = matches!(operator, CmpOp::Is | CmpOp::IsNot);
        if !is_identity && let Some(result) = self.compared(&left, right) {
            return result;
        }
        let is_decided = |value: &Value| {
            value.is_constant() || is_identity && matches!(value.kind, Kind::Library(_) | Kind::Object(_))
        };
        let order = left.number().zip(right.number()).map(|(a, b)| a.total_cmp(&b));
        let truth = match operator {
            _ if !is_decided(&left) || !is_decided(right) => None,
            CmpOp::Eq | CmpOp::Is => Some(left.kind == right.kind),
            CmpOp::NotEq | CmpOp::IsNot => Some(left.kind != right.kind),
            CmpOp::Lt => order.map(|order| order.is_lt()),
            CmpOp::LtE => order.map(|order| order.is_le()),
            CmpOp::Gt => order.map(|order| order.is_gt()),
            CmpOp::GtE => order.map(|order| order.is_ge()),
            CmpOp::In | CmpOp::NotIn => None,
        };
        let mut result = Value::from(truth.map_or(Kind::Plain, Kind::Bool));
        result.traits.is_default = left.traits.is_default || right.traits.is_default;
        result.traits.varies = !is_identity && (left.traits.varies || right.traits.varies);
        result
    }

    pub fn boolean(&mut self, operation: &'a ast::ExprBoolOp) -> Value {
        let deciding = operation.op == ast::BoolOp::Or;
        let values: Vec<Value> = operation.values.iter().map(|value| self.eval(value)).collect();
        let chosen = values.iter().find(|value| value.truth() == Some(deciding));
        let chosen = chosen.or_else(|| values.iter().find(|value| value.usual_truth() != Some(!deciding)));
        let mut result = chosen.or(values.last()).cloned().unwrap_or_default();
        if result.truth() != Some(deciding) {
            result.traits.is_default |= values.iter().any(|value| value.truth().is_none());
        }
        result
    }

    pub fn conditional(&mut self, choice: &'a ast::ExprIf) -> Value {
        let test = self.eval(&choice.test);
        let is_usual = test.usual_truth() != Some(false);
        let (likelier, other) =
            if is_usual { (&choice.body, &choice.orelse) } else { (&choice.orelse, &choice.body) };
        let likelier = self.eval(likelier);
        if test.truth().is_some() {
            return likelier;
        }
        let was_optional = self.state.is_optional;
        self.state.is_optional |= test.usual_truth().is_some();
        let other = self.eval(other);
        self.state.is_optional = was_optional;
        // A conversion in one arm shows that the other already is a plain value.
        if other.kind == Kind::Plain && likelier.is_tracked() {
            return other;
        }
        self.join(likelier, other)
    }
}

/// What Python makes of two numbers, if that is a finite number.
pub fn fold(operator: Operator, a: f64, b: f64) -> Option<f64> {
    let result = match operator {
        Operator::Add => a + b,
        Operator::Sub => a - b,
        Operator::Mult => a * b,
        Operator::Div => a / b,
        Operator::FloorDiv => (a / b).floor(),
        Operator::Mod => a - b * (a / b).floor(),
        Operator::Pow => a.powf(b),
        Operator::LShift => a * b.exp2(),
        Operator::RShift => (a / b.exp2()).floor(),
        _ => return None,
    };
    result.is_finite().then_some(result)
}
