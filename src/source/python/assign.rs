//! Assignments, and what they keep.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Expr, Operator};

use super::heap::MAX_ITEMS;
use super::value::{Kind, ObjectId, Role, Slot, Value, Write};
use crate::source::record::{Bulk, Keeping, Sign};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

/// A set with fewer rows is no burden in one call.
const MIN_SET_ROWS: f64 = 256.0;
/// What a model or a loss returns beside its tensors.
const METRICS: &str = "acc accuracy correct n num count size metrics stats log logs dict items info";

/// How an assignment relates to its target's earlier value, and the expression that it stores.
type Source = Option<(Keeping, Span)>;

impl<'a> Tracer<'a> {
    pub fn assign(&mut self, targets: &'a [Expr], expression: &'a Expr) {
        self.frame.target = targets.first().map(|target| self.name_of(target).into());
        let value = self.eval(expression);
        self.frame.target = None;
        for target in targets {
            let (how, kept) = self.form(target, expression);
            if how == Keeping::Collected && value.graph.is_none() {
                let write = Write {
                    how,
                    target: self.span(target),
                    value: self.span(kept),
                    statement: self.frame.statement,
                };
                self.note_collection(None, &value, write);
            }
            self.bind(target, value.clone(), Some((how, self.span(kept))));
        }
    }

    /// Whether an assignment adds to its own target, and the part that it adds.
    fn form(&self, target: &Expr, value: &'a Expr) -> (Keeping, &'a Expr) {
        let is_target = |expression: &Expr| self.source(expression) == self.source(target);
        match value {
            Expr::BinOp(sum) if sum.op == Operator::Add && is_target(&sum.left) => {
                (Keeping::Summed, &sum.right)
            }
            Expr::BinOp(sum) if sum.op == Operator::Add && is_target(&sum.right) => {
                (Keeping::Summed, &sum.left)
            }
            Expr::Call(call)
                if matches!(self.name_of(&call.func), "cat" | "concat" | "vstack" | "hstack") =>
            {
                match call.arguments.args.first() {
                    Some(
                        Expr::List(ast::ExprList { elts, .. }) | Expr::Tuple(ast::ExprTuple { elts, .. }),
                    ) if elts.iter().any(is_target) => {
                        (Keeping::Collected, elts.iter().find(|part| !is_target(part)).unwrap_or(value))
                    }
                    _ => (Keeping::Carried, value),
                }
            }
            _ => (Keeping::Carried, value),
        }
    }

    /// The last name in an expression: an attribute, a variable or a key.
    pub fn name_of(&self, expression: &'a Expr) -> &'a str {
        match expression {
            Expr::Name(name) => &name.id,
            Expr::Attribute(attribute) => &attribute.attr,
            Expr::Subscript(item) => match &*item.slice {
                Expr::StringLiteral(key) => key.value.to_str(),
                _ => self.name_of(&item.value),
            },
            _ => "",
        }
    }

    pub fn augment(&mut self, assign: &'a ast::StmtAugAssign) {
        let (old, new) = (self.eval(&assign.target), self.eval(&assign.value));
        let span = self.span(&*assign.value);
        let is_list = |value: &Value| self.role(value) == Some(&Role::List);
        if assign.op == Operator::Add && (is_list(&old) || is_list(&new)) {
            return self.extend(&old, &new, self.span(&*assign.target), span);
        }
        let mut value = self.arithmetic(assign.op, &old, &new);
        // A counter is not its first value.
        if value.is_constant() && self.loops.is_cut_short_since(old.born) {
            value = Kind::Plain.into();
            value.traits.varies = true;
        }
        let how = if matches!(assign.op, Operator::Add | Operator::Sub) {
            Keeping::Summed
        } else {
            Keeping::Carried
        };
        self.bind(&assign.target, value, Some((how, span)));
    }

    pub fn bind(&mut self, target: &'a Expr, value: Value, source: Source) {
        match target {
            Expr::Name(name) => {
                let scope = match self.objects[self.frame.scope].outer {
                    Some(outer) if self.frame.globals.iter().any(|global| **global == *name.id) => outer,
                    _ => self.frame.scope,
                };
                self.write(scope, &name.id, target, value, source);
            }
            Expr::Attribute(attribute) => {
                let owner = self.eval(&attribute.value);
                self.set_attribute(&owner, &attribute.attr, target, value, source);
            }
            Expr::Subscript(item) => self.set_item(item, target, value, source),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                self.unpack(elts, &value, source)
            }
            Expr::Starred(rest) => self.bind(&rest.value, value, source),
            _ => {}
        }
    }

    fn unpack(&mut self, targets: &'a [Expr], value: &Value, source: Source) {
        let known = self.items(value).filter(|items| items.len() == targets.len()).map(<[Value]>::to_vec);
        let any = Value { label: None, shape: None, ..self.element(value) };
        for (index, target) in targets.iter().enumerate() {
            let mut item = match &known {
                Some(items) => items[index].clone(),
                None if index > 0 && names::has_word(self.name_of(target), METRICS) => Kind::Plain.into(),
                None => any.clone(),
            };
            item.traits.varies |= value.traits.varies;
            self.nested(|this| this.bind(target, item, source));
        }
    }

    fn set_attribute(&mut self, owner: &Value, name: &str, target: &'a Expr, value: Value, source: Source) {
        if let Kind::Parameters(model) = owner.kind {
            if name == "requires_grad" {
                self.change_parts(model, |part| part.is_frozen = value.truth() != Some(true));
            }
        } else if let Some(object) = self.object_for(owner) {
            let is_part =
                self.objects[object].role == Role::Model && !names::has_word(name, "model net module");
            if is_part && self.role(&value) == Some(&Role::Parallel) {
                self.see(Sign::PartWrapped, self.frame.statement);
            }
            self.write(object, name, target, value, source);
        }
    }

    fn set_item(&mut self, item: &'a ast::ExprSubscript, target: &'a Expr, value: Value, source: Source) {
        let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));
        if key.text() == Some("CUDA_VISIBLE_DEVICES") && !value.is_constant() {
            self.see(Sign::SelectsDevice, self.frame.statement);
        }
        let (how, span) = source.unwrap_or((Keeping::Carried, self.frame.statement));
        if owner.kind == Kind::Tensor {
            // Writing into a tensor ties the whole of it to the value's graph.
            if self.has_graph(&value) {
                let mut tensor = self.operate(&[owner, value.clone()], false);
                tensor.traits.bulk = value.traits.bulk;
                self.bind(&item.value, tensor, Some((Keeping::Summed, span)));
            }
        } else if owner.kind == Kind::Plain {
            // A NumPy array takes only the numbers.
        } else if key.traits.varies && how != Keeping::Summed && !self.loops.is_index_of_inner(&key) {
            self.collect(&owner, value, self.span(&*item.value), span);
        } else if let Some(object) = self.object_for(&owner) {
            let name = key.text().unwrap_or(self.source(&*item.slice));
            self.write(object, name, target, value, source);
        }
    }

    fn write(&mut self, object: ObjectId, name: &str, target: &Expr, mut value: Value, source: Source) {
        self.christen(&mut value, name);
        let mut write = None;
        if let Some((how, span)) = source {
            self.note_setting(name, &value, self.frame.statement, false);
            if let Some(checkpoint) = value.traits.checkpoint {
                self.checkpoints[checkpoint].holder.get_or_insert((object, name.into()));
            }
            let graphs = self.graphs(&value);
            if !graphs.is_empty() {
                // A node of its own tells this variable's history from that of others with the same value.
                if value.graph.is_some() {
                    value.graph = self.graph.combine(graphs, false);
                }
                let (value, statement) = self.frame.blame.unwrap_or((span, self.frame.statement));
                write = Some(Write { how, target: self.span(target), value, statement });
            }
        }
        self.store(object, Rc::from(name), Slot { value, write });
    }

    /// Lets a name say what the code has not shown about its value.
    pub fn christen(&mut self, value: &mut Value, name: &str) {
        if matches!(value.kind, Kind::Unknown | Kind::Tensor | Kind::Plain) {
            let is_few =
                value.shape.as_ref().and_then(|shape| shape.first()).is_some_and(|rows| *rows < MIN_SET_ROWS);
            // A tensor that a loop computes is a probe or a batch, unless it comes from a whole set.
            let is_computed = value.kind == Kind::Tensor && self.loops.current().is_some();
            if !value.traits.varies && value.traits.pass.is_none() && !is_few && !is_computed {
                value.traits.whole = names::whole_set(name).or(value.traits.whole);
            }
            if value.traits.bulk == Bulk::Unknown && value.traits.pass.is_some() {
                if names::is_loss(name) {
                    value.traits.bulk = Bulk::Scalar;
                } else if names::is_bulky(name) {
                    value.traits.bulk = Bulk::Large;
                }
            }
        }
        if value.label.is_none() {
            (value.label, value.born) = (Some(name.into()), self.tick());
        }
    }

    pub fn delete(&mut self, target: &'a Expr) {
        match target {
            Expr::Subscript(item) => {
                let owner = self.eval(&item.value);
                self.trim(&owner);
            }
            _ => self.bind(target, Value::default(), None),
        }
    }

    pub fn trim(&mut self, container: &Value) {
        if let Some(object) = self.object_for(container) {
            self.objects[object].trimmed = self.objects[object].trimmed.max(self.clock);
            self.objects[object].is_open = true;
        }
    }

    /// Adds `item` to a container, which `holder` names.
    pub fn collect(&mut self, container: &Value, item: Value, holder: Span, span: Span) {
        let Some(object) = self.object_for(container) else { return };
        self.spend(1);
        let (value, statement) = self.frame.blame.unwrap_or((span, self.frame.statement));
        self.note_collection(
            Some(object),
            &item,
            Write { how: Keeping::Collected, target: holder, value, statement },
        );
        let list = &mut self.objects[object];
        if list.role == Role::Plain && list.class.is_none() {
            list.role = Role::List;
        }
        list.is_open |= list.items.len() >= MAX_ITEMS || self.loops.is_cut_short_since(list.born);
        list.items.truncate(MAX_ITEMS - 1);
        list.items.push(item);
    }

    pub fn extend(&mut self, container: &Value, more: &Value, holder: Span, span: Span) {
        let items = self.items(more).map(<[Value]>::to_vec).unwrap_or_else(|| {
            if let Some(object) = self.object_for(container) {
                self.objects[object].is_open = true;
            }
            vec![self.element(more)]
        });
        items.into_iter().for_each(|item| self.collect(container, item, holder, span));
    }
}
