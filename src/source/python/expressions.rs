//! Names, literals, attributes, items and displays.

use ruff_python_ast::{self as ast, Expr};

use super::heap::MAX_ITEMS;
use super::value::{Kind, Role, Value};
use crate::source::Origin;
use crate::source::trace::{BYTES_PER_COPY, Tracer};

/// Labels grow with each attribute, and in a loop they would never stop.
pub const MAX_LABEL_BYTES: usize = 120;
/// No option, key or name is longer.
pub const MAX_TEXT_BYTES: usize = 200;

impl<'a> Tracer<'a> {
    pub fn eval(&mut self, expression: &'a Expr) -> Value {
        let value = self.nested(|this| this.expression(expression));
        self.spend(value.label().len() / BYTES_PER_COPY);
        value
    }

    fn expression(&mut self, expression: &'a Expr) -> Value {
        match expression {
            Expr::Lambda(lambda) => self.define_lambda(lambda),
            Expr::Name(name) => self.lookup(&name.id),
            Expr::Call(call) => self.call(call),
            Expr::Attribute(attribute) => {
                let owner = self.eval(&attribute.value);
                self.attribute(&owner, &attribute.attr)
            }
            Expr::Subscript(item) => self.subscript(item),
            Expr::BinOp(operation) => self.binary(operation),
            Expr::UnaryOp(operation) => self.unary(operation),
            Expr::Compare(comparison) => self.compare(comparison),
            Expr::BoolOp(operation) => self.boolean(operation),
            Expr::If(choice) => self.conditional(choice),
            Expr::Tuple(tuple) => self.sequence(Role::Tuple, &tuple.elts),
            Expr::List(ast::ExprList { elts, .. }) | Expr::Set(ast::ExprSet { elts, .. }) => {
                self.sequence(Role::List, elts)
            }
            Expr::Dict(dict) => self.dict(dict),
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::SetComp(ast::ExprSetComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                self.comprehension(elt, generators, Role::List)
            }
            Expr::DictComp(dict) => self.comprehension(&dict.value, &dict.generators, Role::Dict),
            Expr::Named(named) => {
                let value = self.eval(&named.value);
                self.bind(&named.target, value.clone(), None);
                value
            }
            Expr::Await(ast::ExprAwait { value, .. }) | Expr::Starred(ast::ExprStarred { value, .. }) => {
                self.eval(value)
            }
            Expr::Yield(ast::ExprYield { value: Some(value), .. }) => {
                let item = self.eval(value);
                let stream = self.container(Role::Stream, vec![item], true);
                self.give_back(stream);
                Value::default()
            }
            Expr::Slice(slice) => {
                let mut bounds = Value::from(Kind::Plain);
                for bound in [&slice.lower, &slice.upper].into_iter().flatten() {
                    bounds.traits.varies |= self.eval(bound).traits.varies;
                }
                bounds
            }

            _ => self.literal(expression),
        }
    }

    fn literal(&mut self, expression: &'a Expr) -> Value {
        let kind = match expression {
            Expr::NoneLiteral(_) => Kind::None,
            Expr::BooleanLiteral(flag) => Kind::Bool(flag.value),
            Expr::StringLiteral(text) if text.value.len() > MAX_TEXT_BYTES => Kind::Plain,
            Expr::StringLiteral(text) => Kind::Text(text.value.to_str().into()),
            Expr::NumberLiteral(number) => match &number.value {
                ast::Number::Int(whole) => {
                    whole.as_u64().map_or(Kind::Plain, |whole| Kind::Number(whole as f64))
                }
                ast::Number::Float(number) => Kind::Number(*number),
                ast::Number::Complex { .. } => Kind::Plain,
            },
            Expr::FString(text) => self.formatted(text),
            _ => Kind::Unknown,
        };
        self.on_literal(expression);
        Value { origin: Some(self.span(expression)), ..kind.into() }
    }

    /// An f-string's text, if all of its fields are sure to be texts.
    fn formatted(&mut self, text: &'a ast::ExprFString) -> Kind {
        let mut whole = Some(String::new()).filter(|_| !text.value.is_implicit_concatenated());
        for element in text.value.elements() {
            let field = element.as_interpolation().map(|field| self.eval(&field.expression));
            let part = match &field {
                Some(field) => field.text().filter(|_| field.truth().is_some()),
                None => element.as_literal().map(|literal| &*literal.value),
            };
            whole = whole.zip(part).map(|(start, part)| start + part).filter(|it| it.len() <= MAX_TEXT_BYTES);
        }
        whole.map_or(Kind::Plain, |whole| Kind::Text(whole.into()))
    }

    pub fn attribute(&mut self, owner: &Value, name: &str) -> Value {
        if let Some(member) = self.member(owner, name) {
            return member;
        }

        // A paste leaves out the constructor that set it, so it is as old as its object.
        let is_pasted = self.origin() == Origin::Paste;
        let born =
            owner.object().filter(|_| is_pasted).map_or(owner.born, |object| self.objects[object].born);
        let mut value = Value { born, ..Value::default() };
        if owner.label().len() < MAX_LABEL_BYTES {
            value.label = Some(format!("{}.{name}", owner.label()).into());
        }
        if owner.kind == Kind::Import {
            value.kind = Kind::Import;
        } else {
            value.traits = owner.traits;
        }
        self.attribute_of(owner, name, value)
    }

    /// A field or method that the code itself has given to `owner`.
    pub fn member(&mut self, owner: &Value, name: &str) -> Option<Value> {
        if let Kind::Class(class) = owner.kind {
            return self.class_member(class, name);
        }
        let object = self.known_object(owner)?;
        if let Some(value) = self.field(object, name) {
            return Some(value.clone());
        }
        let mut member = self.class_member(self.objects[object].class?, name)?;
        if let Kind::Function(function, _) = member.kind {
            member.kind = Kind::Function(function, Some(object));
            if self.is_decorated(function, "property") {
                return Some(self.invoke(function, Some(object), &[]));
            }
        }
        Some(member)
    }

    fn subscript(&mut self, item: &'a ast::ExprSubscript) -> Value {
        let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));
        let key_text = self.source(&*item.slice);
        if let Some(value) =
            self.known_object(&owner).and_then(|object| self.field(object, key.text().unwrap_or(key_text)))
        {
            return value.clone();
        }
        if let Some(dict) = owner.object()
            && let Some(factory) = self.objects[dict].factory.clone()
        {
            let entry = self.call_with(&factory, Vec::new());
            self.set(dict, key.text().unwrap_or(key_text), entry.clone());
            return entry;
        }
        if let Some(value) = self.call_special(&owner, "__getitem__", vec![key.clone()]) {
            return value;
        }
        if let (Some(items), Some(index)) = (self.items(&owner), key.number()) {
            let index = if index < 0.0 { items.len() as f64 + index } else { index };
            return items.get(index as usize).cloned().unwrap_or_default();
        }
        if let Some(role @ (Role::List | Role::Tuple)) = self.role(&owner).cloned()
            && let Some(part) = self.items(&owner).and_then(|items| sliced(items, key_text))
        {
            return self.container(role, part.to_vec(), false);
        }
        if let Some(name) = key.text() {
            return self.attribute(&owner, name);
        }
        if let Some(object) = owner.object().map(|object| &self.objects[object]) {
            let entry = object.fields.values().map(|slot| &slot.value).chain(&object.items).next();
            let mut any = match entry.filter(|entry| object.role == Role::Dict && !entry.is_constant()) {
                Some(entry) => entry.clone(),
                None => self.element(&owner),
            };
            any.traits.varies |= key.traits.varies;
            return if item.slice.is_slice_expr() { self.open_list(any) } else { any };
        }
        self.item_of(owner, &key, key_text)
    }

    fn sequence(&mut self, role: Role, elements: &'a [Expr]) -> Value {
        let (mut items, mut is_open) = (Vec::new(), false);
        for element in elements {
            let value = self.eval(element);
            match self.items(&value) {
                _ if items.len() > MAX_ITEMS => {}
                _ if !element.is_starred_expr() => items.push(value),
                Some(inner) => items.extend_from_slice(inner),
                None => {
                    items.push(self.element(&value));
                    is_open = true;
                }
            }
        }
        self.container(role, items, is_open)
    }

    fn dict(&mut self, dict: &'a ast::ExprDict) -> Value {
        let (object, target) = (self.create(Role::Dict), self.frame.target.clone());
        for item in &dict.items {
            let key = item.key.as_ref().map(|key| self.eval(key)).unwrap_or_default();
            self.frame.target = key.text().map(Into::into);
            let mut value = self.eval(&item.value);
            match key.text() {
                Some(name) => {
                    self.christen(&mut value, name);
                    self.on_setting(name, &value, self.span(&item.value), false);
                    self.set(object, name, value);
                }
                None => self.objects[object].items.push(value),
            }
        }
        self.frame.target = target;
        Kind::Object(object).into()
    }
}

/// The items that a slice such as `1:` or `:-1` takes, if its bounds are written out.
fn sliced<'v>(items: &'v [Value], slice: &str) -> Option<&'v [Value]> {
    let bound = |text: &str, default: usize| match text.trim() {
        "" => Some(default),
        text => match text.strip_prefix('-') {
            Some(back) => Some(items.len().saturating_sub(back.parse().ok()?)),
            None => Some(items.len().min(text.parse().ok()?)),
        },
    };
    let (start, end) = slice.split_once(':')?;
    Some(items.get(bound(start, 0)?..bound(end, items.len())?).unwrap_or_default())
}
