//! Statements and branches.

use std::collections::BTreeMap;
use std::rc::Rc;

use ruff_python_ast::{self as ast, Stmt};
use ruff_text_size::Ranged;

use super::value::{Kind, ObjectId, Slot, Value};
use crate::source::torch::Write;
use crate::source::trace::Tracer;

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
        let (mut flow, mut after) = (if is_exhaustive { Flow::Leave } else { Flow::Next }, before);
        for (usual, body) in arms {
            let mark = self.journal.len();
            self.state.is_optional = before.is_optional || usual == Some(false);
            self.state.is_undecided = true;
            let arm_flow = self.block(body);
            for ((object, name), mut slot) in self.undo(mark, start) {
                if arm_flow == Flow::Leave && object == self.frame.scope {
                    continue;
                }
                let may_stay = usual != Some(true) && !is_exhaustive;
                let old = self.field(object, &name).filter(|old| old.is_constant() && may_stay);
                if let Some(earlier) = merged.remove(&(object, name.clone())) {
                    slot.write =
                        [earlier.write, slot.write].into_iter().flatten().min_by_key(Write::replaces);
                    slot.value = self.join(earlier.value, slot.value);
                } else if let Some(old) = old.filter(|_| slot.value.is_constant()).cloned() {
                    slot.value = self.join(old, slot.value);
                }
                slot.value.traits.is_default |= slot.value.is_constant();
                merged.insert((object, name), slot);
            }
            if arm_flow == Flow::Next || flow == Flow::Leave {
                flow = arm_flow;
            }
            self.after_arm(before, &mut after);
        }
        self.state = after;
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
        let (before, mut managers) = (self.state, Vec::new());
        for item in &with.items {
            let manager = self.visiting(item.range(), |this| this.eval(&item.context_expr));
            let entered = self.call_special(&manager, "__enter__", Vec::new());
            if let Some(target) = &item.optional_vars {
                self.bind(target, entered.unwrap_or_default(), None);
            }
            managers.push((manager, &item.context_expr));
        }
        let flow = self.around_block(before, &managers, &with.body);
        let after = self.state;
        managers.iter().for_each(|(manager, _)| _ = self.call_special(manager, "__exit__", Vec::new()));
        self.state = after;
        flow
    }

    fn attempt(&mut self, attempt: &'a ast::StmtTry) -> Flow {
        let (first, mut flow, last) = (self.progress(), self.block(&attempt.body), self.progress());
        if flow == Flow::Next {
            flow = self.block(&attempt.orelse);
        }
        for ast::ExceptHandler::ExceptHandler(handler) in &attempt.handlers {
            let (mark, start, before) = (self.journal.len(), self.tick(), self.state);
            let progress = self.progress();
            self.state.is_optional = true;
            self.block(&handler.body);
            self.state = before;
            self.undo(mark, start);
            self.after_handler(&attempt.body, handler, (last > first).then_some(progress));
        }
        let is_certain = self.block(&attempt.finalbody) == Flow::Next && attempt.handlers.is_empty();
        if is_certain { flow } else { Flow::Next }
    }
}
