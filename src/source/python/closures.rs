//! Lambdas and partial functions, and calls that Python or a library makes on the code's behalf.

use std::rc::Rc;

use ruff_python_ast::ExprLambda;

use super::arguments::{Argument, Call};
use super::value::{Kind, ObjectId, Value};
use crate::source::trace::{Frame, Tracer};

/// Partial functions may be made of each other.
const MAX_ARGUMENTS: usize = 64;

#[derive(Clone)]
pub enum Closure<'a> {
    Lambda { definition: &'a ExprLambda, listing: usize, scope: ObjectId },
    Partial(Value, Rc<[Argument]>),
}

impl<'a> Tracer<'a> {
    fn enclose(&mut self, closure: Closure<'a>) -> Value {
        self.closures.push(closure);
        Kind::Closure(self.closures.len() - 1).into()
    }

    pub fn define_lambda(&mut self, definition: &'a ExprLambda) -> Value {
        self.enclose(Closure::Lambda { definition, listing: self.frame.listing, scope: self.frame.scope })
    }

    pub fn partial(&mut self, call: &Call) -> Option<Value> {
        let (function, given) = call.arguments.split_first().filter(|(_, it)| it.len() < MAX_ARGUMENTS)?;
        Some(self.enclose(Closure::Partial(function.value.clone(), given.into())))
    }

    pub fn call_closure(&mut self, closure: usize, call: &Call) -> Value {
        if self.fuel == 0 {
            return self.unfollowed(&call.arguments);
        }
        match self.closures[closure].clone() {
            Closure::Partial(function, given) => {
                let arguments =
                    given.iter().chain(&call.arguments).take(2 * MAX_ARGUMENTS).cloned().collect();
                let path = function.label.clone().unwrap_or_else(|| call.path.clone());
                self.call_value(&function, None, &Call { path, arguments, ..*call })
            }
            Closure::Lambda { definition, listing, scope } => {
                let scope = self.new_scope(Some(scope));
                let Frame { statement, visit, .. } = self.frame;
                let frame = Frame { listing, scope, statement, visit, ..Frame::default() };
                let caller = std::mem::replace(&mut self.frame, frame);
                let mut given = call.positional();
                for parameter in definition.parameters.iter().flat_map(|it| it.iter_non_variadic_params()) {
                    let value = match (
                        call.keyword(parameter.name()).or_else(|| given.next()),
                        parameter.default(),
                    ) {
                        (Some(argument), _) => argument.value.clone(),
                        (None, default) => default.map(|default| self.eval(default)).unwrap_or_default(),
                    };
                    self.set(scope, parameter.name(), value);
                }
                self.frame.statement = self.span(&*definition.body);
                let result = self.eval(&definition.body);
                self.frame = caller;
                result
            }
        }
    }

    /// Calls `callee` as if from the statement under way.
    pub fn call_with(&mut self, callee: &Value, values: Vec<Value>) -> Value {
        let span = self.frame.statement;
        let arguments = values.into_iter().map(|value| Argument { keyword: None, value, span }).collect();
        let call = Call { span, path: callee.label().into(), owner: span, arguments };
        self.nested(|this| this.call_value(callee, None, &call))
    }

    /// Calls a method of `owner`, if the code defines it.
    pub fn call_special(&mut self, owner: &Value, name: &str, values: Vec<Value>) -> Option<Value> {
        let method = Kind::Function(self.own_method(owner.object()?, name)?, owner.object());
        Some(self.call_with(&method.into(), values))
    }
}
