//! Expressions.

use std::rc::Rc;

use ruff_python_ast::{self as ast, BoolOp, CmpOp, Expr, Operator, UnaryOp};
use ruff_text_size::Ranged;

use super::statements::Flow;
use super::value::{Arguments, Kind, Value, position};
use super::{Interpreter, MAX_ITEMS, STAND_INS};

/// No option, key or name is longer.
const MAX_TEXT: usize = 200;
/// No tensor of PyTorch's has more axes, and a few lines could double them without end.
const MAX_AXES: usize = 64;

impl<'a> Interpreter<'a> {
    pub(super) fn source(&self, node: &impl Ranged) -> &'a str {
        &self.listings.get(self.frame.file).map_or(STAND_INS, |listing| &listing.text)[node.range()]
    }

    pub(super) fn eval(&mut self, expression: &'a Expr) -> Value<'a> {
        let is_possible = |value: &Value<'a>| value.tensor().is_none_or(|it| it.shape.len() <= MAX_AXES);
        self.nested(|this| this.expression(expression).filter(is_possible).unwrap_or_default())
    }

    fn expression(&mut self, expression: &'a Expr) -> Option<Value<'a>> {
        Some(match expression {
            Expr::NoneLiteral(_) => Value::None,
            Expr::BooleanLiteral(flag) => Value::Bool(flag.value),
            Expr::NumberLiteral(number) => Value::Number(self.source(number).replace('_', "").parse().ok()?),
            Expr::StringLiteral(string) => text(string.value.to_str())?,
            Expr::EllipsisLiteral(_) => Value::Foreign("...".into()),
            Expr::FString(string) => self.formatted(string)?,
            Expr::Name(name) => self.look_up(&name.id),
            Expr::Call(call) => self.call(call),
            Expr::Attribute(attribute) => {
                let owner = self.eval(&attribute.value);
                self.attribute(&owner, &attribute.attr)
                    .or_else(|| self.option(&attribute.value, &attribute.attr))?
            }
            Expr::Subscript(item) => {
                let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));
                self.item(&owner, key.clone()).or_else(|| self.option(&item.value, key.text()?))?
            }
            Expr::Slice(slice) => {
                let bounds = [&slice.lower, &slice.upper, &slice.step];
                let bounds = bounds.map(|bound| bound.as_ref().map_or(Value::None, |bound| self.eval(bound)));
                self.make(Kind::Slice, bounds.into(), Vec::new())
            }
            Expr::BinOp(operation) => {
                let operands = [self.eval(&operation.left), self.eval(&operation.right)];
                self.operate(operation.op, operands, false)
            }
            Expr::UnaryOp(operation) => match (operation.op, self.eval(&operation.operand)) {
                (UnaryOp::Not, operand) => Value::Bool(!operand.truth()?),
                (UnaryOp::UAdd, operand) => operand,
                (_, operand) => self.operate(Operator::Mult, [operand, Value::Number(-1.0)], false),
            },
            Expr::BoolOp(operation) => self.boolean(operation)?,
            Expr::Compare(comparison) => self.compare(comparison)?,
            Expr::If(choice) => {
                let is_first = self.test(&choice.test).unwrap_or(true);
                self.eval(if is_first { &choice.body } else { &choice.orelse })
            }
            Expr::Tuple(ast::ExprTuple { elts, .. })
            | Expr::List(ast::ExprList { elts, .. })
            | Expr::Set(ast::ExprSet { elts, .. }) => {
                let items = self.spread(elts)?;
                self.list(items)
            }
            Expr::Dict(dict) => self.dict(dict),
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::SetComp(ast::ExprSetComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                self.comprehension(None, elt, generators)
            }
            Expr::DictComp(dict) => self.comprehension(dict.key.as_deref(), &dict.value, &dict.generators),
            Expr::Lambda(lambda) => {
                self.make(Kind::Lambda(lambda, self.frame.file), vec![self.frame.scope.clone()], Vec::new())
            }
            Expr::Named(named) => {
                let value = self.eval(&named.value);
                self.bind(&named.target, value.clone());
                value
            }
            // A generator's first item stands for all.
            Expr::Yield(ast::ExprYield { value: Some(value), .. }) => {
                let item = self.eval(value);
                self.frame.returned = Some(self.stream(item));
                Value::None
            }
            _ => return None,
        })
    }

    pub(super) fn look_up(&mut self, name: &str) -> Value<'a> {
        let scopes =
            std::iter::successors(self.frame.scope.object().cloned(), |it| it.item(0).object().cloned());
        scopes.take(32).find_map(|scope| scope.field(name)).unwrap_or_else(|| Value::Foreign(name.into()))
    }

    fn formatted(&mut self, string: &'a ast::ExprFString) -> Option<Value<'a>> {
        let parts = string.value.elements().map(|element| match element {
            ast::InterpolatedStringElement::Literal(literal) => Some(Rc::from(&*literal.value)),
            ast::InterpolatedStringElement::Interpolation(field) => self.eval(&field.expression).key(),
        });
        // Each field is evaluated, since one may run the model.
        text(&parts.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>()?.concat())
    }

    /// `None` if a starred one is of unknown length.
    pub(super) fn spread(&mut self, elements: &'a [Expr]) -> Option<Vec<Value<'a>>> {
        let mut items = Vec::new();
        for element in elements {
            match element {
                Expr::Starred(starred) => {
                    let list = self.eval(&starred.value);
                    items.extend(self.items(&list)?);
                }
                _ => items.push(self.eval(element)),
            }
        }
        Some(items)
    }

    fn dict(&mut self, dict: &'a ast::ExprDict) -> Value<'a> {
        let mut entries = Vec::new();
        for item in &dict.items {
            let (key, value) = (item.key.as_ref().map(|key| self.eval(key)), self.eval(&item.value));
            match key {
                Some(key) => entries.extend(key.key().map(|key| (key, value))),
                None => entries.extend(value.object().into_iter().flat_map(|other| other.named())),
            }
        }
        self.make(Kind::Dict, Vec::new(), entries)
    }

    fn comprehension(
        &mut self,
        key: Option<&'a Expr>,
        element: &'a Expr,
        clauses: &'a [ast::Comprehension],
    ) -> Value<'a> {
        let scope = self.make(Kind::Scope, vec![self.frame.scope.clone()], Vec::new());
        let outer = std::mem::replace(&mut self.frame.scope, scope);
        let (mut items, mut entries) = (Vec::new(), Vec::new());
        let is_finite = self.clauses(clauses, &mut |this| match key.and_then(|key| this.eval(key).key()) {
            Some(key) => entries.push((key, this.eval(element))),
            None => items.push(this.eval(element)),
        });
        self.frame.scope = outer;
        match key {
            _ if is_finite => self.make(if key.is_some() { Kind::Dict } else { Kind::List }, items, entries),
            Some(_) => Value::Unknown,
            None => self.make(Kind::Stream, items, Vec::new()),
        }
    }

    /// Says whether all items were gone through.
    fn clauses(&mut self, clauses: &'a [ast::Comprehension], body: &mut dyn FnMut(&mut Self)) -> bool {
        let Some((clause, inner)) = clauses.split_first() else {
            body(self);
            return true;
        };
        let source = self.eval(&clause.iter);
        let (mut is_finite, mut left) = (true, self.items(&source).map(|items| items.len()));
        self.each(&source, &mut |this, item| {
            this.bind(&clause.target, item);
            left = left.map(|left| left.saturating_sub(1));
            if clause.ifs.iter().all(|test| this.eval(test).truth().unwrap_or(true)) {
                is_finite &= this.nested(|this| this.clauses(inner, body));
            }
            Flow::Next
        });
        is_finite && left == Some(0)
    }

    fn boolean(&mut self, operation: &'a ast::ExprBoolOp) -> Option<Value<'a>> {
        let (mut last, mut is_open) = (Value::Unknown, false);
        for operand in &operation.values {
            last = self.eval(operand);
            match last.truth() {
                Some(truth) if truth == (operation.op == BoolOp::Or) => return Some(last),
                truth => is_open |= truth.is_none() && !std::ptr::eq(operand, operation.values.last()?),
            }
        }
        (!is_open).then_some(last)
    }

    fn compare(&mut self, comparison: &'a ast::ExprCompare) -> Option<Value<'a>> {
        let mut left = self.eval(&comparison.left);
        for (operator, right) in comparison.ops.iter().zip(&comparison.comparators) {
            let right = self.eval(right);
            let order = || left.number()?.partial_cmp(&right.number()?);
            let holds = match operator {
                CmpOp::Is | CmpOp::IsNot => left.equals(&right)? == (*operator == CmpOp::Is),
                CmpOp::In | CmpOp::NotIn => self.contains(&right, &left)? == (*operator == CmpOp::In),
                _ if left.tensor().or(right.tensor()).is_some() => {
                    return self.function("eq", &Arguments::of([left, right]));
                }
                CmpOp::Eq | CmpOp::NotEq => left.equals(&right)? == (*operator == CmpOp::Eq),
                CmpOp::Lt => order()?.is_lt(),
                CmpOp::LtE => order()?.is_le(),
                CmpOp::Gt => order()?.is_gt(),
                CmpOp::GtE => order()?.is_ge(),
            };
            if !holds {
                return Some(Value::Bool(false));
            }
            left = right;
        }
        Some(Value::Bool(true))
    }

    fn contains(&mut self, whole: &Value<'a>, part: &Value<'a>) -> Option<bool> {
        match whole {
            Value::Text(text) => Some(text.contains(part.text()?)),
            _ => self.items(whole)?.iter().try_fold(false, |found, item| Some(found || item.equals(part)?)),
        }
    }

    pub(super) fn operate(
        &mut self,
        operator: Operator,
        operands: [Value<'a>; 2],
        is_in_place: bool,
    ) -> Value<'a> {
        if operands.iter().all(|operand| operand.tensor().is_none()) {
            return self.arithmetic(operator, &operands).unwrap_or_default();
        }
        let is_in_place = is_in_place && operands[0].tensor().is_some();
        let name = match operator {
            Operator::MatMult => "matmul",
            Operator::Pow => "pow",
            Operator::Add | Operator::Sub => ["add", "add_"][usize::from(is_in_place)],
            _ => ["mul", "mul_"][usize::from(is_in_place)],
        };
        self.function(name, &Arguments::of(operands)).unwrap_or_default()
    }

    fn arithmetic(&mut self, operator: Operator, [left, right]: &[Value<'a>; 2]) -> Option<Value<'a>> {
        if let Some((a, b)) = left.number().zip(right.number()) {
            return crate::source::fold(operator, a, b).map(Value::Number);
        }
        let items = match operator {
            Operator::Add if left.text().is_some() => return text(&[left.text()?, right.text()?].concat()),
            Operator::Add => [left.list()?, right.list()?].concat(),
            Operator::Mult => {
                let (items, times) =
                    left.list().zip(right.number()).or_else(|| right.list().zip(left.number()))?;
                let count = items.len().saturating_mul(times as usize).min(MAX_ITEMS + 1);
                items.into_iter().cycle().take(count).collect()
            }
            _ => return None,
        };
        Some(self.list(items))
    }

    pub(super) fn item(&mut self, owner: &Value<'a>, key: Value<'a>) -> Option<Value<'a>> {
        if let Value::Tensor(tensor) = owner {
            return self.index(tensor, &key).map(Value::Tensor);
        }
        if let Some(item) = self.call_method(owner, "__getitem__", Arguments::of([key.clone()])) {
            return Some(item);
        }
        if matches!(owner, Value::Foreign(path) if path.starts_with("torch")) {
            return self.attribute(owner, key.text()?);
        }
        let object = owner.object()?;
        let Some(items) = owner.list() else { return object.field(&key.key()?) };
        self.steps += items.len() / 16;
        if let Some(index) = key.number() {
            return items.get(position(index, items.len())?).cloned();
        }
        let chosen = Span::of(&key, items.len() as f64)?;
        let indices =
            (0..chosen.count as usize).map(|nth| (chosen.start + chosen.step * nth as f64) as usize);
        Some(self.list(indices.filter_map(|index| items.get(index).cloned())))
    }
}

fn text<'a>(text: &str) -> Option<Value<'a>> {
    (text.len() <= MAX_TEXT).then(|| Value::Text(text.into()))
}

/// What a slice takes of so many things.
pub struct Span {
    start: f64,
    step: f64,
    pub count: f64,
}

impl Span {
    pub fn of(slice: &Value<'_>, length: f64) -> Option<Self> {
        let slice = slice.object().filter(|it| matches!(it.kind, Kind::Slice))?;
        let or = |index, default| {
            if let Value::None = slice.item(index) { Some(default) } else { slice.item(index).number() }
        };
        let step = or(2, 1.0).filter(|step| step.abs() >= 1.0)?;
        let (least, most) = if step > 0.0 { (0.0, length) } else { (-1.0, length - 1.0) };
        let bound = |index, default: f64| {
            or(index, default).map(|at| if at < 0.0 { at + length } else { at }.max(least).min(most))
        };
        let (start, end) = (bound(0, -step * length)?, bound(1, step * (length + 1.0))?);
        Some(Self { start, step, count: ((end - start) / step).ceil().max(0.0) })
    }
}
