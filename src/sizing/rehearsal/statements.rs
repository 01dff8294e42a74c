//! Statements. A loop over data runs twice, and a branch that cannot be decided is taken unless it leaves.

use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::value::{Arguments, Kind, Value, position};
use super::{Interpreter, MAX_ITEMS};

/// Outside a model, a loop that runs none is cut off here: it only prepares data.
const MAX_IDLE_ROUNDS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Flow {
    Next,
    Continue,
    Break,
    #[default]
    Return,
}

impl<'a> Interpreter<'a> {
    pub(super) fn block(&mut self, body: &'a [Stmt]) -> Flow {
        let mut flows = body.iter().map(|statement| self.nested(|this| this.statement(statement)));
        flows.find(|flow| *flow != Flow::Next).unwrap_or(Flow::Next)
    }

    /// Marks what is taken from here on, if the failing line is among these.
    fn mark(&mut self, range: TextRange) {
        if let Some(listing) = self.listings.get(self.frame.file) {
            let mut rows = self.run.failed_at.iter().filter(|(file, _)| *file == self.frame.file);
            self.tape.is_marking = rows.any(|(_, row)| listing.rows_of(range).contains(row));
        }
    }

    fn statement(&mut self, statement: &'a Stmt) -> Flow {
        self.mark(statement.range());
        match statement {
            Stmt::Expr(line) => {
                self.eval(&line.value);
                if self.frame.returned.is_some() {
                    return Flow::Return;
                }
            }
            Stmt::Assign(assign) => {
                let value = self.eval(&assign.value);
                assign.targets.iter().for_each(|target| self.bind(target, value.clone()));
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                let value = self.eval(value);
                self.bind(target, value);
            }
            Stmt::AugAssign(assign) => {
                let operands = [self.eval(&assign.target), self.eval(&assign.value)];
                let value = self.operate(assign.op, operands, true);
                self.bind(&assign.target, value);
            }
            Stmt::Delete(delete) => {
                delete.targets.iter().for_each(|target| self.bind(target, Value::Unknown))
            }
            Stmt::Return(exit) => {
                self.frame.returned = Some(exit.value.as_ref().map_or(Value::None, |value| self.eval(value)));
                return Flow::Return;
            }
            Stmt::Break(_) => return Flow::Break,
            Stmt::Continue(_) => return Flow::Continue,
            Stmt::If(choice) => return self.choose(choice),
            Stmt::For(each) => {
                let source = self.eval(&each.iter);
                return self.each(&source, &mut |this, item| {
                    this.bind(&each.target, item);
                    this.block(&each.body)
                });
            }
            Stmt::While(repeat) => return self.repeat_while(repeat),
            Stmt::With(with) => return self.with(with),
            Stmt::Try(attempt) => {
                let flow = self.block(&attempt.body);
                return if flow == Flow::Next { self.block(&attempt.orelse) } else { flow };
            }
            Stmt::FunctionDef(definition) => self.define_function(definition),
            Stmt::ClassDef(definition) => self.define_class(definition),
            Stmt::Import(import) => self.import(import),
            Stmt::ImportFrom(import) => self.import_from(import),
            Stmt::Match(_) => self.is_lost |= self.is_in_model(),
            _ => {}
        }
        Flow::Next
    }

    pub(super) fn define(&mut self, name: &str, value: Value<'a>) {
        self.frame.scope.object().into_iter().for_each(|scope| scope.set(name, value.clone()));
    }

    pub(super) fn bind(&mut self, target: &'a Expr, value: Value<'a>) {
        match target {
            Expr::Name(name) => self.define(&name.id, value),
            Expr::Attribute(attribute) => match self.eval(&attribute.value) {
                Value::Object(owner) => owner.set(&attribute.attr, value),
                Value::Tensor(weight) if attribute.attr.as_str() == "requires_grad" => {
                    weight.set_trains(value.truth() != Some(false));
                }
                _ => {}
            },
            Expr::Subscript(item) => {
                let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));
                let owner = self.contents(&owner).unwrap_or(owner);
                let Some(owner) = owner.object() else { return };
                let count = owner.items.borrow().len();
                match (owner.kind, key.number().and_then(|index| position(index, count)), key.key()) {
                    (Kind::List, Some(index), _) => {
                        drop(std::mem::replace(&mut owner.items.borrow_mut()[index], value))
                    }
                    (Kind::Dict | Kind::Instance, _, Some(key)) => owner.set(&key, value),
                    _ => {}
                }
            }
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let mut items = self.items(&value).unwrap_or_default();
                if let Some(star) = elts.iter().position(Expr::is_starred_expr)
                    && items.len() + 1 >= elts.len()
                {
                    let rest = self.list(items.drain(star..star + items.len() + 1 - elts.len()));
                    items.insert(star, rest);
                }
                items.resize(elts.len(), Value::Unknown);
                elts.iter().zip(items).for_each(|(target, item)| self.bind(target, item));
            }
            Expr::Starred(rest) => self.bind(&rest.value, value),
            _ => {}
        }
    }

    /// A test's truth. What a job does every so many steps is taken to be due.
    pub(super) fn test(&mut self, test: &'a Expr) -> Option<bool> {
        let truth = self.eval(test).truth();
        self.seen.is_rough |= truth.is_none() && self.is_in_model();
        truth.filter(|_| self.is_in_model() || !self.source(test).contains('%'))
    }

    fn choose(&mut self, choice: &'a ast::StmtIf) -> Flow {
        let others = choice.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body[..]));
        for (test, body) in [(Some(&*choice.test), &choice.body[..])].into_iter().chain(others) {
            let leaves = matches!(body.last(), Some(Stmt::Break(_) | Stmt::Continue(_) | Stmt::Raise(_)))
                || matches!(body.last(), Some(Stmt::Return(exit)) if exit.value.is_none());
            if test.is_none_or(|test| self.test(test).unwrap_or(!leaves)) {
                return self.block(body);
            }
        }
        Flow::Next
    }

    fn with(&mut self, with: &'a ast::StmtWith) -> Flow {
        let before = (self.tape.no_grad, self.tape.autocast);
        for item in &with.items {
            let manager = self.eval(&item.context_expr);
            self.enter(&manager);
            item.optional_vars.iter().for_each(|name| self.bind(name, manager.clone()));
        }
        let flow = self.block(&with.body);
        (self.tape.no_grad, self.tape.autocast) = before;
        flow
    }

    /// The items of something finite.
    pub(super) fn items(&mut self, source: &Value<'a>) -> Option<Vec<Value<'a>>> {
        let source = self.contents(source).unwrap_or_else(|| source.clone());
        let items = match &source {
            Value::Object(dict) if matches!(dict.kind, Kind::Dict) => {
                dict.named().into_iter().map(|(key, _)| Value::Text(key)).collect()
            }
            Value::Tensor(tensor) => self.unbind(tensor, 0)?,
            _ => source.list()?,
        };
        self.steps += items.len() / 4;
        Some(items)
    }

    /// Any one item of something that is not known to be finite.
    pub(super) fn any_item(&mut self, source: &Value<'a>) -> Value<'a> {
        match self.call_method(source, "__iter__", Arguments::default()).unwrap_or_else(|| source.clone()) {
            Value::Object(stream) if matches!(stream.kind, Kind::Stream | Kind::List) => stream.item(0),
            _ => Value::Unknown,
        }
    }

    pub(super) fn each(
        &mut self,
        source: &Value<'a>,
        body: &mut dyn FnMut(&mut Self, Value<'a>) -> Flow,
    ) -> Flow {
        if let Some(items) = self.items(source) {
            let mut items = items.into_iter();
            return self
                .repeat(&mut |this| (items.next().map_or(Flow::Break, |item| body(this, item)), true));
        }
        // How often it goes round decides the size of a model.
        self.is_lost |= self.running > 0;
        let (item, drawn) = (self.any_item(source), self.drawn);
        self.repeat(&mut |this| {
            this.drawn = drawn;
            (body(this, item.clone()), false)
        })
    }

    fn repeat_while(&mut self, repeat: &'a ast::StmtWhile) -> Flow {
        self.repeat(&mut |this| match this.test(&repeat.test) {
            Some(false) => (Flow::Break, true),
            truth => (this.block(&repeat.body), truth.is_some() && !repeat.test.is_literal_expr()),
        })
    }

    /// Goes round until more rounds would show nothing new. A round says whether their number is known.
    fn repeat(&mut self, round: &mut dyn FnMut(&mut Self) -> (Flow, bool)) -> Flow {
        let (passes, backward_passes) = (self.passes, self.backward_passes);
        for done in 1..=MAX_ITEMS + 1 {
            let (flow, is_counted) = round(self);
            let is_settled = match self.passes > passes {
                _ if self.is_in_model() && is_counted => false,
                true => {
                    self.backward_passes >= backward_passes + 2
                        || done >= 2 && (self.tape.no_grad || !is_counted)
                }
                false => !is_counted || done >= MAX_IDLE_ROUNDS,
            };
            match flow {
                Flow::Return => return flow,
                _ if flow == Flow::Break || is_settled || self.is_over() => break,
                _ => {}
            }
        }
        Flow::Next
    }
}
