//! Loops and comprehensions: what they go through.

use ruff_python_ast::{self as ast, Expr};
use ruff_text_size::Ranged;

use super::statements::Flow;
use super::value::{Kind, Role, Value};
use crate::source::trace::Tracer;

/// One iteration of a loop, given its item.
pub type Body<'b, 'a> = &'b mut dyn FnMut(&mut Tracer<'a>, Value) -> Flow;

/// A loop as it is written.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    For(&'a ast::StmtFor),
    While(&'a ast::StmtWhile),
    /// Its first clause, and its element.
    Comprehension(&'a ast::Comprehension, &'a Expr),
}

impl<'a> Tracer<'a> {
    pub fn for_loop(&mut self, each: &'a ast::StmtFor) {
        let source = self.visiting(each.iter.range(), |this| this.eval(&each.iter));
        self.around_loop(Form::For(each), &source, &mut |this, item| {
            this.bind(&each.target, item, None);
            this.block(&each.body)
        });
        self.block(&each.orelse);
    }

    pub fn while_loop(&mut self, repeat: &'a ast::StmtWhile) {
        self.visiting(repeat.test.range(), |this| this.eval(&repeat.test));
        self.around_loop(Form::While(repeat), &Value::default(), &mut |this, _| this.block(&repeat.body));
    }

    pub fn comprehension(
        &mut self,
        element: &'a Expr,
        generators: &'a [ast::Comprehension],
        role: Role,
    ) -> Value {
        let Some((first, inner)) = generators.split_first() else { return Value::default() };
        let source = self.eval(&first.iter);
        let is_exact = inner.is_empty() && first.ifs.is_empty() && self.items(&source).is_some();
        let (outer, result, span) =
            (self.frame.scope, self.container(role, Vec::new(), !is_exact), self.span(element));
        self.frame.scope = self.new_scope(Some(outer));
        self.around_loop(Form::Comprehension(first, element), &source, &mut |this, item| {
            this.bind(&first.target, item, None);
            for generator in inner {
                let source = this.eval(&generator.iter);
                let item = this.element(&source).into_varying();
                this.bind(&generator.target, item, None);
            }
            let value = this.eval(element);
            this.collect(&result, value, span, span);
            Flow::Next
        });
        self.frame.scope = outer;
        result
    }

    /// Any one item of an iterable.
    pub fn element(&self, iterable: &Value) -> Value {
        let Some(object) = iterable.object().map(|object| &self.objects[object]) else {
            return self.element_of(iterable, None);
        };
        match object.role {
            Role::Stream => object.items.first().cloned().unwrap_or_default().into_varying(),
            Role::Dict | Role::Scope => Value::default(),
            _ => match object.items.iter().rfind(|item| item.is_tracked()).or(object.items.last()) {
                Some(item) if item.is_constant() => Kind::Plain.into(),
                item => self.element_of(iterable, Some(item.cloned().unwrap_or_default())),
            },
        }
    }
}
