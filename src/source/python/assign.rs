//! Assignments, and what they keep.

use ruff_python_ast::{self as ast, Expr, Operator};

use super::heap::MAX_ITEMS;
use super::value::{Kind, ObjectId, Role, Slot, Value};
use crate::source::Span;
use crate::source::record::Keeping;
use crate::source::trace::Tracer;

/// How an assignment relates to its target's earlier value, and the expression that it stores.
pub type Source = Option<(Keeping, Span)>;

impl<'a> Tracer<'a> {
    pub fn assign(&mut self, targets: &'a [Expr], expression: &'a Expr) {
        self.frame.target = targets.first().map(|target| self.name_of(target).into());
        let value = self.eval(expression);
        self.frame.target = None;
        for target in targets {
            let source =
                self.grown(target, expression, &value).unwrap_or_else(|| self.form(target, expression));
            self.bind(target, value.clone(), Some(source));
        }
    }

    /// Whether an assignment adds to its own target, and the part that it adds.
    fn form(&self, target: &Expr, value: &'a Expr) -> (Keeping, Span) {
        // `totals.get(key, 0)` is `totals[key]`.
        let getter = target.as_subscript_expr().map(|item| format!("{}.get(", self.source(&*item.value)));
        let is_target = |expression: &Expr| {
            let text = self.source(expression);
            text == self.source(target) || getter.as_ref().is_some_and(|getter| text.starts_with(getter))
        };
        match value.as_bin_op_expr().filter(|sum| sum.op == Operator::Add) {
            Some(sum) if is_target(&sum.left) => (Keeping::Summed, self.span(&*sum.right)),
            Some(sum) if is_target(&sum.right) => (Keeping::Summed, self.span(&*sum.left)),
            _ => (Keeping::Carried, self.span(value)),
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
        let mut value = self.arithmetic(assign.op, &old, &new, span);
        // A counter is not its first value.
        if value.is_constant() && self.loops.is_cut_short_since(old.born) {
            value = Value::from(Kind::Plain).into_varying();
        }
        let adds = matches!(assign.op, Operator::Add | Operator::Sub);
        let how = if adds { Keeping::Summed } else { Keeping::Carried };
        self.bind(&assign.target, value, Some((how, span)));
    }

    pub fn bind(&mut self, target: &'a Expr, value: Value, source: Source) {
        match target {
            Expr::Name(name) => {
                let scope = match self.objects[self.frame.scope].outer {
                    Some(outer) if self.frame.globals.contains(name.id.as_str()) => outer,
                    _ => self.frame.scope,
                };
                self.write(scope, &name.id, target, value, source);
            }
            Expr::Attribute(attribute) => {
                let owner = self.eval(&attribute.value);
                self.on_set_attribute(&owner, &attribute.attr, &value);
                if let Some(object) = self.object_for(&owner) {
                    self.write(object, &attribute.attr, target, value, source);
                }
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
        let any = Value { label: None, ..self.element(value) };
        for (index, target) in targets.iter().enumerate() {
            let mut item = match &known {
                Some(items) => items[index].clone(),
                None => self.unpacked(&any, index, self.name_of(target)),
            };
            item.traits.varies |= value.traits.varies;
            self.nested(|this| this.bind(target, item, source));
        }
    }

    fn set_item(&mut self, item: &'a ast::ExprSubscript, target: &'a Expr, value: Value, source: Source) {
        let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));

        let (how, span) = source.unwrap_or((Keeping::Carried, self.frame.statement));
        let is_updated = how == Keeping::Summed
            || span != self.frame.statement && self.text(span).contains(self.source(target));
        // An entry that is only started here is filled under the same key.
        let is_started = self.object_of(&value).is_some_and(|new| match new.role {
            Role::Plain => new.class.is_some() && new.fields.values().all(|slot| !slot.value.is_tracked()),
            _ => new.role.is_container() && new.items.is_empty() && new.fields.is_empty(),
        });
        if self.takes_item(item, &owner, &key, &value, span) || owner.kind == Kind::Plain {
            // Such an array takes only the numbers.
        } else if self.call_special(&owner, "__setitem__", vec![key.clone(), value.clone()]).is_some() {
            // Its class has seen to it.
        } else if key.traits.varies && !is_updated && !is_started && !self.comes_again(&key) {
            self.collect(&owner, value, self.span(&*item.value), span);
        } else if let Some(object) = self.object_for(&owner) {
            let name = key.text().unwrap_or(self.source(&*item.slice));
            self.write(object, name, target, value, source);
        }
    }

    fn write(&mut self, object: ObjectId, name: &str, target: &Expr, mut value: Value, source: Source) {
        self.christen(&mut value, name);
        let write =
            source.and_then(|source| self.on_write(object, name, self.span(target), &mut value, source));
        self.store(object, name.into(), Slot { value, write });
    }

    /// Gives a value its first name.
    pub fn christen(&mut self, value: &mut Value, name: &str) {
        *value = self.on_name(std::mem::take(value), name);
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
            _ => {
                self.on_delete(self.source(target));
                self.bind(target, Value::default(), None);
            }
        }
    }

    pub fn trim(&mut self, container: &Value) {
        if let Some(object) = self.object_for(container) {
            self.objects[object].trimmed = self.objects[object].trimmed.max(self.clock);
            self.objects[object].is_open = true;
        }
    }

    /// Adds `item` to a container, which `holder` names.
    pub fn collect(&mut self, container: &Value, mut item: Value, holder: Span, span: Span) {
        let Some(object) = self.object_for(container) else { return };
        self.spend(1);
        self.on_collect(object, &mut item, holder, span);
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
