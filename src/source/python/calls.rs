//! Calls, and the code's own functions and classes.

use ruff_python_ast::{self as ast, Expr, Stmt};

use super::arguments::{Argument, Call};
use super::expressions::MAX_LABEL_BYTES;
use super::value::{Kind, ObjectId, Role, Value};
use crate::source::torch::is_package;
use crate::source::trace::{Class, Frame, Function, SCANNED_PER_COPY, Tracer};
use crate::source::{Origin, Span};

const MAX_CALL_DEPTH: usize = 14;
/// An imported function is no longer entered once it has taken this many steps in calls that made no `progress`.
const MAX_CHORE_STEPS: usize = 4000;
const MAX_ANCESTORS: usize = 16;
/// This many of a call's positional arguments are kept, and at least as many named ones.
const MAX_ARGUMENTS: usize = 256;

impl<'a> Tracer<'a> {
    pub fn call(&mut self, expression: &'a ast::ExprCall) -> Value {
        let (receiver, callee) = match &*expression.func {
            Expr::Attribute(method) if self.source(&*method.value).starts_with("super(") => {
                (None, self.inherited(&method.attr))
            }
            Expr::Attribute(method) => {
                let receiver = self.eval(&method.value);
                match self.member(&receiver, &method.attr) {
                    Some(callee) => (None, callee),
                    None => {
                        let label = receiver
                            .label()
                            .get(..receiver.label().len().min(MAX_LABEL_BYTES))
                            .unwrap_or_default();
                        let callee = Value::named(&format!("{label}.{}", method.attr), receiver.born);
                        (Some(receiver), callee)
                    }
                }
            }
            other => (None, self.eval(other)),
        };
        let owner = expression.func.as_attribute_expr().map_or(&*expression.func, |method| &method.value);
        let written = self.name_of(&expression.func);
        let path = callee.label.clone().unwrap_or_else(|| written.into());
        let (span, owner) = (self.span(expression), self.span(owner));
        let mut call = Call { span, path, owner, arguments: self.arguments(&expression.arguments) };
        self.on_call(&mut call, (receiver.is_none() && callee.kind != Kind::Import).then_some(written));
        self.call_value(&callee, receiver.as_ref(), &call)
    }

    pub fn call_value(&mut self, callee: &Value, receiver: Option<&Value>, call: &Call) -> Value {
        match callee.kind {
            Kind::Function(function, Some(object)) if self.stands_for_object(function, object, call) => {
                self.call_object(object, call)
            }
            Kind::Function(function, receiver) => self.invoke(function, receiver, &call.arguments),
            Kind::Closure(closure) => self.nested(|this| this.call_closure(closure, call)),
            Kind::Class(class) => self.instantiate(class, &call.arguments),
            Kind::Object(object) => self.call_object(object, call),
            _ => self.call_foreign(callee, receiver, call),
        }
    }

    /// A call of something that the code does not define.
    fn call_foreign(&mut self, callee: &Value, receiver: Option<&Value>, call: &Call) -> Value {
        let owner = receiver.filter(|owner| !is_package(owner, call));
        let method = owner
            .and_then(|owner| self.library_method(owner, call).or_else(|| self.standard_method(owner, call)));
        let known = method.or_else(|| self.standard_function(call));
        known.unwrap_or_else(|| self.library_function(callee, receiver, call))
    }

    fn arguments(&mut self, arguments: &'a ast::Arguments) -> Vec<Argument> {
        let mut list = Vec::new();
        for expression in &arguments.args {
            let (value, span) = (self.eval(expression), self.span(expression));
            let values = match self.items(&value) {
                _ if !expression.is_starred_expr() => vec![value],
                Some(items) => items.to_vec(),
                _ => {
                    let first = value.object().and_then(|list| self.objects[list].items.first()).cloned();
                    vec![first.unwrap_or_else(|| self.element(&value)), Value::default()]
                }
            };
            list.extend(values.into_iter().map(|value| Argument { keyword: None, value, span }));
            list.truncate(MAX_ARGUMENTS);
        }
        for keyword in &arguments.keywords {
            let (value, span) = (self.eval(&keyword.value), self.span(&keyword.value));
            match (&keyword.arg, value.object().map(|object| &self.objects[object].fields)) {
                (Some(name), _) => list.push(Argument { keyword: Some(name.as_str().into()), value, span }),
                (None, Some(fields)) if !fields.is_empty() => {
                    list.extend(fields.iter().take(MAX_ARGUMENTS).map(|(name, slot)| Argument {
                        keyword: Some(name.clone()),
                        value: slot.value.clone(),
                        span,
                    }))
                }
                (None, _) => list.push(Argument { keyword: Some("**".into()), value, span }),
            }
            list.truncate(2 * MAX_ARGUMENTS);
        }
        list
    }

    /// What `super().name` is.
    fn inherited(&self, name: &str) -> Value {
        let class = self.frame.function.and_then(|function| self.functions[function].class);
        let bases = class.map_or(&[][..], |class| &self.classes[class].bases);
        match bases.iter().find_map(|base| self.class_member(*base, name)).map(|member| member.kind) {
            Some(Kind::Function(function, _)) => Kind::Function(function, self.frame.receiver).into(),
            _ => Value::named("super", 0),
        }
    }

    pub fn current_function(&self) -> Option<&'a ast::StmtFunctionDef> {
        self.frame.function.map(|function| self.functions[function].definition)
    }

    /// A class and its bases, in the order in which they are searched.
    pub fn ancestors(&self, class: usize) -> impl Iterator<Item = usize> {
        let mut pending = vec![class];
        let next =
            move || pending.pop().inspect(|class| pending.extend(self.classes[*class].bases.iter().rev()));
        std::iter::from_fn(next).take(MAX_ANCESTORS)
    }

    pub fn class_member(&self, class: usize, name: &str) -> Option<Value> {
        self.ancestors(class).find_map(|class| self.field(self.classes[class].members, name)).cloned()
    }

    pub fn own_method(&self, object: ObjectId, name: &str) -> Option<usize> {
        match self.class_member(self.objects[object].class?, name)?.kind {
            Kind::Function(function, _) => Some(function),
            _ => None,
        }
    }

    pub fn define_function(&mut self, definition: &'a ast::StmtFunctionDef, class: Option<usize>) {
        let Frame { listing, scope, .. } = self.frame;
        let kind = Kind::Function(self.functions.len(), None);
        self.functions.push(Function { definition, listing, scope, class });
        let owner = class.map_or(scope, |class| self.classes[class].members);
        self.set(owner, &definition.name, Value { kind, ..Value::named(&definition.name, 0) });
    }

    pub fn define_class(&mut self, definition: &'a ast::StmtClassDef) {
        let (index, outer) = (self.classes.len(), self.frame.scope);
        let members = self.new_scope(Some(outer));
        let bases: Vec<Value> = definition.bases().iter().map(|base| self.eval(base)).collect();
        if self.classes.len() != index {
            return;
        }
        let lineage = self.lineage(definition, &bases);
        let bases =
            bases.iter().filter_map(|base| if let Kind::Class(base) = base.kind { Some(base) } else { None });
        let bases = bases.collect();
        self.classes.push(Class { definition, members, bases, lineage, instance: None });
        for statement in &definition.body {
            match statement {
                Stmt::FunctionDef(method) => self.define_function(method, Some(index)),
                _ => {
                    self.frame.scope = members;
                    self.nested(|this| this.statement(statement));
                    self.frame.scope = outer;
                }
            }
        }
        self.objects[members].fields.values_mut().for_each(|slot| slot.value.traits.is_default = true);
        let class = Value { kind: Kind::Class(index), ..Value::named(&definition.name, 0) };
        self.set(outer, &definition.name, class);
    }

    pub fn is_decorated(&self, function: usize, name: &str) -> bool {
        let decorators = &self.functions[function].definition.decorator_list;
        decorators.iter().any(|decorator| self.name_of(&decorator.expression) == name)
    }

    pub fn instantiate(&mut self, class: usize, arguments: &[Argument]) -> Value {
        let (definition, object) = (self.classes[class].definition, self.create(Role::Plain));
        self.objects[object].class = Some(class);
        self.classes[class].instance = Some(object);
        for base in self.ancestors(class).collect::<Vec<_>>() {
            self.classes[base].instance.get_or_insert(object);
        }
        self.on_instance(object, class);
        if let Some(constructor) = self.own_method(object, "__init__") {
            self.invoke(constructor, Some(object), arguments);
        } else {
            self.spend(definition.body.len() / SCANNED_PER_COPY);
            // A dataclass takes its fields in the order of their annotations.
            let fields = definition.body.iter().filter_map(Stmt::as_ann_assign_stmt);
            let mut fields = fields.map(|field| self.name_of(&field.target)).collect::<Vec<_>>().into_iter();
            for argument in arguments {
                if let Some(name) = argument.keyword.as_deref().or_else(|| fields.next()) {
                    self.on_setting(name, &argument.value, argument.span, true);
                    self.set(object, name, argument.value.clone());
                }
            }
        }
        Kind::Object(object).into()
    }

    /// Follows a call of one of the code's own functions.
    pub fn invoke(&mut self, function: usize, receiver: Option<ObjectId>, arguments: &[Argument]) -> Value {
        let Function { definition, listing, scope, .. } = self.functions[function];
        let is_same = |frame: &Frame| frame.function == Some(function) && frame.receiver == receiver;
        if self.callers.iter().chain([&self.frame]).any(is_same)
            || self.callers.len() >= MAX_CALL_DEPTH
            || self.fuel == 0 && !(self.state.is_uncalled && self.callers.is_empty())
        {
            self.record.is_cut_short |= self.fuel == 0 && !self.state.is_uncalled;
            return self.unfollowed(arguments);
        }
        let name = Span { listing, range: definition.name.range };
        if self.is_imported(listing) && self.entered.get(&name).is_some_and(|steps| *steps > MAX_CHORE_STEPS)
        {
            return self.unfollowed(arguments);
        }

        let (fuel, progress) = (self.fuel, self.progress());
        let scope = self.new_scope(Some(scope));
        let frame = Frame { listing, scope, function: Some(function), receiver, ..Frame::default() };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        self.frame.statement = name;
        self.around_function(definition, arguments, |this| {
            this.take_arguments(function, receiver, arguments);
            this.block(&definition.body);
        });
        let steps = if self.progress() == progress { fuel.saturating_sub(self.fuel) } else { 0 };
        *self.entered.entry(name).or_default() += steps;
        let caller = self.callers.pop().unwrap_or_default();
        std::mem::replace(&mut self.frame, caller).returned.unwrap_or_else(|| Kind::Plain.into())
    }

    fn take_arguments(&mut self, function: usize, receiver: Option<ObjectId>, arguments: &[Argument]) {
        let parameters = &self.functions[function].definition.parameters;
        let receiver = match self.functions[function].class {
            Some(class) if self.is_decorated(function, "classmethod") => Some(Kind::Class(class)),
            _ => receiver.filter(|_| !self.is_decorated(function, "staticmethod")).map(Kind::Object),
        };
        let unnamed = arguments.iter().filter(|argument| argument.keyword.is_none());
        let mut positional = receiver.map(Value::from).into_iter().chain(unnamed.map(|it| it.value.clone()));
        let (mut taken, is_root) = (Vec::new(), self.state.is_uncalled && self.callers.len() == 1);
        let is_spread =
            |it: &Argument| it.keyword.as_deref() == Some("**") || self.text(it.span).starts_with('*');
        let is_plain_call = !is_root && !arguments.iter().any(is_spread);
        for parameter in parameters.iter_non_variadic_params().take(2 * MAX_ARGUMENTS) {
            let name = parameter.name().as_str();
            let is_keyword_only = parameters.kwonlyargs.iter().any(|other| other.name() == parameter.name());
            let named = arguments.iter().find(|argument| argument.keyword.as_deref() == Some(name));
            let named = named.map(|argument| argument.value.clone());
            let given = named.or_else(|| if is_keyword_only { None } else { positional.next() });
            let default = parameter.default().filter(|_| given.is_none());
            let default = default.map(|default| (self.eval(default), self.span(default)));
            if let Some((value, span)) = &default {
                self.on_setting(name, &value.clone().into_default(), *span, false);
            }
            // A switch that the caller is seen to leave alone stays as it is.
            let fallback = default.map(|(value, _)| match value.kind {
                Kind::Bool(_) | Kind::None if is_plain_call => value,
                _ => value.into_default(),
            });
            let mut value = given.or(fallback).unwrap_or_default();
            // An unseen caller may pass something else each time.
            value.traits.varies |= is_root && value.kind == Kind::Unknown && self.origin() == Origin::File;
            self.christen(&mut value, name);
            self.set(self.frame.scope, name, value);
            taken.push(name);
        }
        if let Some(rest) = &parameters.vararg {
            let rest_value = self.container(Role::Tuple, positional.collect(), is_root);
            self.set(self.frame.scope, &rest.name, rest_value);
        }
        if let Some(rest) = &parameters.kwarg {
            let is_free = |it: &&Argument| !it.keyword.as_deref().is_some_and(|name| taken.contains(&name));
            let dict = self.dict_of(arguments.iter().filter(is_free));
            self.set(self.frame.scope, &rest.name, dict);
        }
    }

    pub fn dict_of<'g>(&mut self, arguments: impl IntoIterator<Item = &'g Argument>) -> Value {
        let dict = self.create(Role::Dict);
        for argument in arguments {
            if let Some(name) = &argument.keyword {
                let mut value = argument.value.clone();
                self.christen(&mut value, name);
                self.set(dict, name, value);
            }
        }
        Kind::Object(dict).into()
    }
}
