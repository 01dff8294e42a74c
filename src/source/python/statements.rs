//! Statements and branches.

use std::collections::BTreeMap;
use std::rc::Rc;

use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::value::{Kind, ObjectId, Slot, Value};
use crate::place::file_name;
use crate::source::record::{Grad, Sign, Visit};
use crate::source::trace::{BYTES_PER_COPY, Tracer};
use crate::source::{Span, names};

/// Whether the statements after this one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    Continue,
    /// Leaves the loop or the function.
    Leave,
}

impl<'a> Tracer<'a> {
    pub fn block(&mut self, body: &'a [Stmt]) -> Flow {
        let mut flows = body.iter().map(|statement| self.nested(|this| this.statement(statement)));
        flows.find(|flow| *flow != Flow::Next).unwrap_or_default()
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

    pub fn statement(&mut self, statement: &'a Stmt) -> Flow {
        match statement {
            Stmt::If(branch) => return self.branch(branch),
            Stmt::With(with) => return self.with(with),
            Stmt::Try(attempt) => return self.attempt(attempt),
            Stmt::For(each) => self.for_loop(each),
            Stmt::While(repeat) => self.while_loop(repeat),
            Stmt::Match(choice) => {
                let arms = choice.cases.iter().map(|case| (None, &case.body[..])).collect();
                return self.alternatives(arms, false);
            }
            Stmt::FunctionDef(definition) => self.define_function(definition, None),
            Stmt::ClassDef(definition) => self.define_class(definition),
            Stmt::Import(import) => self.import(import),
            Stmt::ImportFrom(import) => self.import_from(import),
            Stmt::Global(ast::StmtGlobal { names, .. }) | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                self.frame.globals.extend(names.iter().map(|name| Rc::from(name.as_str())));
            }
            Stmt::Continue(_) => return Flow::Continue,
            Stmt::Break(_) | Stmt::Raise(_) => return Flow::Leave,
            Stmt::Pass(_) => {}
            _ => self.visiting(statement.range(), |this| this.simple(statement)),
        }
        // A stray `return` in pasted code must not hide what follows it.
        if statement.is_return_stmt() && self.frame.function.is_some() { Flow::Leave } else { Flow::Next }
    }

    fn simple(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Expr(expression) => drop(self.eval(&expression.value)),
            Stmt::Assign(assign) => self.assign(&assign.targets, &assign.value),
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                self.assign(std::slice::from_ref(target), value);
            }
            Stmt::AugAssign(assign) => self.augment(assign),
            Stmt::Delete(delete) => delete.targets.iter().for_each(|target| self.delete(target)),
            Stmt::Return(ast::StmtReturn { value: Some(value), .. }) => {
                let value = self.eval(value);
                self.give_back(value);
            }
            _ => {}
        }
    }

    pub fn give_back(&mut self, value: Value) {
        self.frame.returned = Some(match self.frame.returned.take() {
            // Early returns are the special cases.
            Some(earlier) => self.join(value, earlier),
            None => value,
        });
    }

    fn branch(&mut self, branch: &'a ast::StmtIf) -> Flow {
        let later = branch.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body[..]));
        let (mut arms, mut is_exhaustive, mut is_preempted) = (Vec::new(), false, false);
        for (test, body) in std::iter::once((Some(&*branch.test), &branch.body[..])).chain(later) {
            let test = match test {
                Some(test) => self.visiting(test.range(), |this| this.eval(test)),
                None => Kind::Bool(true).into(),
            };
            if test.truth() != Some(false) {
                arms.push((if is_preempted { Some(false) } else { test.usual_truth() }, body));
            }
            is_preempted |= test.usual_truth() == Some(true);
            is_exhaustive = test.truth() == Some(true);
            if is_exhaustive {
                break;
            }
        }
        match arms[..] {
            [(_, body)] if is_exhaustive => self.block(body),
            _ => self.alternatives(arms, is_exhaustive),
        }
    }

    /// Follows each arm from the same state, and merges what they wrote. An arm comes with whether it usually runs.
    fn alternatives(&mut self, mut arms: Vec<(Option<bool>, &'a [Stmt])>, is_exhaustive: bool) -> Flow {
        arms.sort_by_key(|(usual, _)| *usual == Some(false));
        let (start, before) = (self.tick(), self.state);
        let mut merged: BTreeMap<(ObjectId, Rc<str>), Slot> = BTreeMap::new();
        let (mut flow, mut grad) = (if is_exhaustive { Flow::Leave } else { Flow::Next }, before.grad);
        for (usual, body) in arms {
            let mark = self.journal.len();
            self.state.is_optional = before.is_optional || usual == Some(false);
            let arm_flow = self.block(body);
            for ((object, name), mut slot) in self.undo(mark, start) {
                if arm_flow == Flow::Leave && object == self.frame.scope {
                    continue;
                }
                let old = self
                    .field(object, &name)
                    .filter(|old| old.is_constant() && usual != Some(true) && !is_exhaustive);
                if let Some(earlier) = merged.remove(&(object, name.clone())) {
                    slot = Slot {
                        value: self.join(earlier.value, slot.value),
                        write: earlier.write.or(slot.write),
                    };
                } else if let Some(old) = old.filter(|_| slot.value.is_constant()).cloned() {
                    slot.value = self.join(old, slot.value);
                }
                slot.value.traits.is_default |= slot.value.is_constant();
                merged.insert((object, name), slot);
            }
            if arm_flow == Flow::Next || flow == Flow::Leave {
                flow = arm_flow;
            }
            if std::mem::replace(&mut self.state.grad, before.grad) != before.grad {
                grad = Grad::Unsure;
            }
        }
        (self.state.is_optional, self.state.grad) = (before.is_optional, grad);
        merged.into_iter().for_each(|((object, name), slot)| self.store(object, name, slot));
        flow
    }

    /// Takes back the writes since `mark` to objects older than `start`, and returns what they left.
    fn undo(&mut self, mark: usize, start: usize) -> BTreeMap<(ObjectId, Rc<str>), Slot> {
        let mut written = BTreeMap::new();
        for (object, name, old) in self.journal.split_off(mark).into_iter().rev() {
            if self.objects[object].born < start {
                let fields = &mut self.objects[object].fields;
                let new = match old {
                    Some(old) => fields.insert(name.clone(), old),
                    None => fields.remove(&name),
                };
                written.entry((object, name)).or_insert(new.unwrap_or_default());
            }
        }
        written
    }

    fn with(&mut self, with: &'a ast::StmtWith) -> Flow {
        let (before, mut chosen) = (self.state.grad, None);
        for item in &with.items {
            let manager = self.visiting(item.range(), |this| this.eval(&item.context_expr));
            self.state.grad = before;
            chosen = self.grad_mode(&manager, &item.context_expr).or(chosen);
            if let Some(target) = &item.optional_vars {
                self.bind(target, Value::default(), None);
            }
        }
        self.state.grad = chosen.unwrap_or(before);
        let flow = self.block(&with.body);
        self.state.grad = before;
        flow
    }

    /// What a context manager or a decorator does to autograd.
    pub fn grad_mode(&self, manager: &Value, expression: &Expr) -> Option<Grad> {
        let name = self.source(expression).split('(').next().unwrap_or_default();
        match manager.kind {
            Kind::GradMode(grad) => Some(grad),
            _ if names::among(names::last(manager.label()), "no_grad inference_mode") => Some(Grad::Off),
            _ if name.contains("no_grad") => Some(Grad::Off),
            _ if name.contains("autocast") || name.contains("nullcontext") || self.state.grad != Grad::On => {
                None
            }
            _ => names::has_word(name, "grad inference eval evaluating ctx context stack")
                .then_some(Grad::Unsure),
        }
    }

    fn attempt(&mut self, attempt: &'a ast::StmtTry) -> Flow {
        let first_pass = self.record.passes.len();
        let mut flow = self.block(&attempt.body);
        let has_passes = self.record.passes.len() > first_pass;
        if flow == Flow::Next {
            flow = self.block(&attempt.orelse);
        }
        for ast::ExceptHandler::ExceptHandler(handler) in &attempt.handlers {
            let (mark, start, before) = (self.journal.len(), self.tick(), self.state);
            let first_pass = self.record.passes.len();
            self.state.is_optional = true;
            self.block(&handler.body);
            self.state = before;
            self.undo(mark, start);
            let text = self.source(handler);
            let is_about_memory =
                ["OutOfMemory", "out of memory", "empty_cache"].iter().any(|sign| text.contains(sign));
            let rerun = self.record.passes.get(first_pass).filter(|_| has_passes).map(|pass| pass.span);
            let retry =
                handler.body.iter().find_map(|statement| self.repeated_call(statement, &attempt.body));
            if let Some(span) = retry.or(rerun).filter(|_| is_about_memory) {
                self.see(Sign::RetriesInExcept, span);
            }
        }
        if self.block(&attempt.finalbody) == Flow::Next && attempt.handlers.is_empty() {
            flow
        } else {
            Flow::Next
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

    fn import(&mut self, import: &'a ast::StmtImport) {
        for alias in &import.names {
            let root = alias.name.split('.').next().unwrap_or_default();
            let (name, path) =
                alias.asname.as_ref().map_or((root, root), |name| (name.as_str(), alias.name.as_str()));
            let value = self.imported(path);
            self.set(self.frame.scope, name, value);
        }
    }

    fn import_from(&mut self, import: &'a ast::StmtImportFrom) {
        let module = import.module.as_ref().map_or("", |module| module.as_str());
        let source = self.imported(module);
        for alias in &import.names {
            let name = alias.asname.as_ref().unwrap_or(&alias.name);
            // A paste often holds several files, one of which imports from another.
            let own = self.field(source.object().unwrap_or(self.frame.scope), &alias.name).cloned();
            let value = own.unwrap_or_else(|| self.imported(&format!("{module}.{}", alias.name)));
            self.set(self.frame.scope, name, value);
        }
    }

    /// One of the given files as a module, or else only the name.
    fn imported(&mut self, path: &str) -> Value {
        let file = format!("{}.py", names::last(path));
        let is_file = |index: &usize| {
            *index != self.frame.listing && file_name(&self.parsed[*index].listing.name) == file
        };
        match (0..self.parsed.len()).find(is_file).filter(|_| !path.starts_with("torch")) {
            Some(listing) => Kind::Object(self.run_module(listing)).into(),
            None => Value { kind: Kind::Import, ..Value::named(path, 0) },
        }
    }
}
