//! Statements, branches, blocks and loops.

use ruff_python_ast::{ExceptHandlerExceptHandler, Expr, Stmt};
use ruff_text_size::TextRange;

use crate::source::python::{Body, Flow, Form, Value};
use crate::source::record::{Grad, Sign, Split, Visit};
use crate::source::torch::State;
use crate::source::torch::loops::{Course, Loops};
use crate::source::trace::{BYTES_PER_COPY, Tracer};
use crate::source::{Span, names};

impl Loops {
    /// Whether a loop that began after `time` is under way, and will not be followed for each of its items.
    pub fn is_cut_short_since(&self, time: usize) -> bool {
        self.open.iter().any(|open| !open.is_unrolled && open.start > time)
    }
}

impl<'a> Tracer<'a> {
    /// Whether `key` takes the same values for every batch: it comes from an inner loop, or a hook was made with it.
    pub fn comes_again(&self, key: &Value) -> bool {
        let open = &self.loops.open;
        open.len() > 1 && open.last().is_some_and(|inner| !inner.over_data && inner.start < key.born)
            || self.state.in_module && open.last().is_some_and(|inner| (1..inner.start).contains(&key.born))
    }

    /// Records a visit of the statement or header at `range` while `work` follows it.
    pub fn visiting<T>(&mut self, range: TextRange, work: impl FnOnce(&mut Self) -> T) -> T {
        let (span, first_pass, index) =
            (self.span(&range), self.record.passes.len(), self.record.visits.len());
        self.spend(usize::from(range.len()) / BYTES_PER_COPY);
        self.record.visits.push(Visit {
            span,
            caller: self.callers.last().and_then(|caller| caller.visit),
            in_loop: self.loops.current(),
            scope: self.state.scope,
            grad: self.state.grad,
            is_in_model: self.is_in_model()
                && !self.loops.open.iter().any(|it| it.over_data && self.record.loops[it.index].is_in_model),
            after_training: self.state.has_trained,
            is_uncalled: self.state.is_uncalled,
            ..Visit::default()
        });
        (self.frame.statement, self.frame.visit) = (span, Some(index));
        let result = work(self);
        self.record.visits[index].passes = match self.state.pass {
            Some(pass) => pass..pass + 1,
            None => first_pass..self.record.passes.len(),
        };
        result
    }

    /// Folds what one arm of a branch left into `after`, and makes ready for the next arm.
    pub fn after_arm(&mut self, before: State, after: &mut State) {
        after.has_trained = self.state.has_trained;
        if std::mem::replace(&mut self.state.grad, before.grad) != before.grad {
            after.grad = Grad::Unsure;
        }
    }

    /// The body of a `with` statement. `before` held before its managers were made.
    pub fn around_block(&mut self, before: State, managers: &[(Value, &Expr)], body: &'a [Stmt]) -> Flow {
        self.state.grad = before.grad;
        let chosen =
            managers.iter().rev().find_map(|(manager, expression)| self.grad_mode(manager, expression));
        self.state.grad = chosen.unwrap_or(before.grad);
        let flow = self.block(body);
        self.state.grad = before.grad;
        flow
    }

    pub fn around_loop(&mut self, form: Form<'a>, source: &Value, body: Body<'_, 'a>) {
        let course = match form {
            Form::For(each) => {
                let text = self.source(each);
                let builds = text.len() < 1000 && text.contains("nn.") && !text.contains("backward");
                let course = self.course(source, &each.iter, &each.target);
                // What a loop moves to the GPU item by item is data, whatever it is called.
                let is_moved = |name: &str| {
                    !name.is_empty()
                        && names::mentions(
                            text,
                            &format!("({name}.cuda( ({name}.to( {name}.cuda(), {name}.to(device),"),
                        )
                };
                let moves = course.items.is_none()
                    && self.paste().is_some()
                    && names::in_text(self.source(&*each.target)).take(8).any(is_moved);
                Course { builds, over_data: course.over_data || moves, ..course }
            }
            Form::While(repeat) => {
                let is_endless =
                    repeat.test.is_boolean_literal_expr() || repeat.test.is_number_literal_expr();
                // Decoding ends by a `break`, after one sequence.
                let breaks = names::in_text(self.source(repeat)).any(|name| name == "break");
                Course { is_endless: is_endless && !breaks, ..Course::default() }
            }
            Form::Comprehension(clause, element) => {
                let builds = self
                    .source(element)
                    .split(['(', '.'])
                    .take(4)
                    .any(|name| name.starts_with(char::is_uppercase));
                Course { builds, ..self.course(source, &clause.iter, &clause.target) }
            }
        };
        let (evaluates, passes) = (course.split == Some(Split::Evaluation), self.progress());
        self.repeat(course, body);
        // The paste breaks off before the model is called.
        if let Form::For(each) = form
            && evaluates
            && passes == self.progress()
            && self.paste().is_some_and(|it| it.contains(".eval()"))
        {
            self.see(Sign::MayRecordGraph, self.span(&*each.iter));
        }
    }

    /// A number that grows with the work done.
    pub fn progress(&self) -> usize {
        self.record.passes.len()
    }

    /// `since` is the progress before the handler, if the `tried` block made any.
    pub fn after_handler(
        &mut self,
        tried: &'a [Stmt],
        handler: &'a ExceptHandlerExceptHandler,
        since: Option<usize>,
    ) {
        let text = self.source(handler);
        let is_about_memory =
            ["OutOfMemory", "out of memory", "empty_cache"].iter().any(|sign| text.contains(sign));
        let rerun = since.and_then(|first| self.record.passes.get(first)).map(|pass| pass.span);
        let retry = handler.body.iter().find_map(|statement| self.repeated_call(statement, tried));
        if let Some(span) = retry.or(rerun).filter(|_| is_about_memory) {
            self.see(Sign::RetriesInExcept, span);
        }
    }

    /// A call in `statement` of a function that `body` calls too.
    fn repeated_call(&self, statement: &'a Stmt, body: &'a [Stmt]) -> Option<Span> {
        if let Stmt::If(branch) = statement {
            return branch.body.iter().find_map(|inner| self.repeated_call(inner, body));
        }
        let callee = |statement: &'a Stmt| {
            let value: &Expr = match statement {
                Stmt::Expr(expression) => &expression.value,
                Stmt::Assign(assign) => &assign.value,
                Stmt::Return(result) => result.value.as_ref()?,
                _ => return None,
            };
            let name = self.source(&*value.as_call_expr()?.func);
            let is_chore =
                names::has_word(name, "print cache collect zero info warning debug append synchronize log");
            (!is_chore).then_some((name, self.span(value)))
        };
        let (name, span) = callee(statement)?;
        body.iter().filter_map(callee).any(|(tried, _)| tried == name).then_some(span)
    }
}
