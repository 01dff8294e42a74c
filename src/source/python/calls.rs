//! Calls, and the code's own functions and classes.

use ruff_python_ast::{self as ast, Expr, Stmt};

use super::arguments::{Argument, Call};
use super::value::{Kind, ObjectId, Role, Value};
use crate::source::record::{Grad, Split};
use crate::source::trace::{Class, Frame, Function, SCANNED_PER_COPY, Tracer};
use crate::source::{Origin, names};

const MAX_CALL_DEPTH: usize = 14;
const MAX_ANCESTORS: usize = 16;
/// This many of a call's positional arguments are kept, and at least as many named ones.
const MAX_ARGUMENTS: usize = 256;
/// Decorators that leave autograd as it is.
const NEUTRAL_DECORATORS: &str = "staticmethod classmethod property abstractmethod override autocast compile main \
    command option route get post record wraps fixture";

impl<'a> Tracer<'a> {
    pub fn call(&mut self, expression: &'a ast::ExprCall) -> Value {
        let (receiver, callee) = match &*expression.func {
            Expr::Attribute(method) if self.source(&*method.value).starts_with("super(") => {
                (None, self.inherited(&method.attr))
            }
            Expr::Attribute(method) => {
                let receiver = self.eval(&method.value);
                let callee = self.member(&receiver, &method.attr);
                match callee {
                    Some(callee) => (None, callee),
                    None => {
                        let path = format!(
                            "{}.{}",
                            receiver.label().get(..receiver.label().len().min(120)).unwrap_or_default(),
                            method.attr
                        );
                        let callee = Value::named(&path, receiver.born);
                        (Some(receiver), callee)
                    }
                }
            }
            other => (None, self.eval(other)),
        };
        let owner = expression.func.as_attribute_expr().map_or(&*expression.func, |method| &method.value);
        let written = self.name_of(&expression.func);
        let is_resolved = receiver.is_some()
            || callee.kind == Kind::Import
            || !names::is_model(written) && !names::is_loss(written);
        let path = callee.label.clone().filter(|_| is_resolved).unwrap_or_else(|| written.into());
        let call = Call {
            span: self.span(expression),
            path,
            owner: self.span(owner),
            arguments: self.arguments(&expression.arguments),
        };
        self.note_call(&call);
        match callee.kind {
            Kind::Function(function, receiver) => self.invoke(function, receiver, &call.arguments),
            Kind::Class(class) => self.instantiate(class, &call.arguments),
            Kind::Object(object) => self.call_object(object, &call),
            _ => receiver
                .as_ref()
                .filter(|receiver| !call.is_library() || receiver.kind != Kind::Import && receiver.born > 0)
                .and_then(|receiver| self.method(receiver, &call))
                .or_else(|| self.library(&call))
                .unwrap_or_else(|| self.guess(&callee, receiver.as_ref(), &call)),
        }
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

    pub fn class_member(&self, class: usize, name: &str) -> Option<Value> {
        let mut pending = vec![class];
        for _ in 0..MAX_ANCESTORS {
            let class = &self.classes[pending.pop()?];
            if let Some(member) = self.field(class.members, name) {
                return Some(member.clone());
            }
            pending.extend(class.bases.iter().rev());
        }
        None
    }

    pub fn own_method(&self, object: ObjectId, name: &str) -> Option<usize> {
        match self.class_member(self.objects[object].class?, name)?.kind {
            Kind::Function(function, _) => Some(function),
            _ => None,
        }
    }

    pub fn define_function(&mut self, definition: &'a ast::StmtFunctionDef, class: Option<usize>) {
        self.functions.push(Function {
            definition,
            listing: self.frame.listing,
            scope: self.frame.scope,
            class,
        });
        let owner = class.map_or(self.frame.scope, |class| self.classes[class].members);
        let value = Value {
            kind: Kind::Function(self.functions.len() - 1, None),
            ..Value::named(&definition.name, 0)
        };
        self.set(owner, &definition.name, value);
    }

    pub fn define_class(&mut self, definition: &'a ast::StmtClassDef) {
        let (index, outer) = (self.classes.len(), self.frame.scope);
        let members = self.new_scope(Some(outer));
        let mut class = Class {
            definition,
            members,
            bases: Vec::new(),
            is_model: false,
            is_foreign: false,
            instance: None,
        };
        for base in definition.bases() {
            let base = self.eval(base);
            if let Kind::Class(base) = base.kind {
                class.bases.push(base);
                class.is_model |= self.classes[base].is_model;
                class.is_foreign |= self.classes[base].is_foreign;
            } else {
                let name = names::last(base.label());
                class.is_model |= name.ends_with("Module") && !name.contains("Data")
                    || name.ends_with("Model") && name != "BaseModel";
                class.is_foreign |= !names::among(name, "Module object ABC");
            }
        }
        let defines = |name: &str| {
            definition
                .body
                .iter()
                .filter_map(Stmt::as_function_def_stmt)
                .any(|method| method.name.as_str() == name)
        };
        class.is_model |= defines("forward") && !defines("backward");
        if self.classes.len() != index {
            return;
        }
        self.classes.push(class);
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
        self.set(
            outer,
            &definition.name,
            Value { kind: Kind::Class(index), ..Value::named(&definition.name, 0) },
        );
    }

    pub fn is_decorated(&self, function: usize, name: &str) -> bool {
        let decorators = &self.functions[function].definition.decorator_list;
        decorators.iter().any(|decorator| self.name_of(&decorator.expression) == name)
    }

    pub fn instantiate(&mut self, class: usize, arguments: &[Argument]) -> Value {
        let Class { definition, is_model, is_foreign, .. } = self.classes[class];
        let is_loss = is_model
            && names::is_loss(&definition.name)
            && !names::has_word(&definition.name, "with model net");
        let object = self.create(if is_loss {
            Role::Loss
        } else if is_model {
            Role::Model
        } else {
            Role::Plain
        });
        self.objects[object].class = Some(class);
        self.classes[class].instance = Some(object);
        self.has_unknown_parts |=
            is_model && is_foreign && self.own_method(object, "training_step").is_none();
        if let Some(constructor) = self.own_method(object, "__init__") {
            self.invoke(constructor, Some(object), arguments);
        } else {
            self.spend(definition.body.len() / SCANNED_PER_COPY);
            // A dataclass takes its fields in the order of their annotations.
            let fields = definition
                .body
                .iter()
                .filter_map(|field| Some(self.name_of(&field.as_ann_assign_stmt()?.target)));
            let mut fields = fields.collect::<Vec<_>>().into_iter();
            for argument in arguments {
                if let Some(name) = argument.keyword.as_deref().or_else(|| fields.next()) {
                    self.note_setting(name, &argument.value, argument.span, true);
                    self.set(object, name, argument.value.clone());
                }
            }
        }
        Kind::Object(object).into()
    }

    /// Follows a call of one of the code's own functions.
    pub fn invoke(&mut self, function: usize, receiver: Option<ObjectId>, arguments: &[Argument]) -> Value {
        let Function { definition, listing, scope, .. } = self.functions[function];
        let is_active =
            self.callers.iter().chain([&self.frame]).filter(|frame| frame.function == Some(function));
        let is_recursive = is_active.into_iter().any(|frame| frame.receiver == receiver);
        if is_recursive
            || self.callers.len() >= MAX_CALL_DEPTH
            || self.fuel == 0 && !(self.state.is_uncalled && self.callers.is_empty())
        {
            self.has_unknown_parts = true;
            return self.unknown_result(arguments.iter().map(|argument| &argument.value));
        }
        let keeps = names::among(&definition.name, "update add append push put store log record remember");
        let kept = arguments.iter().find(|argument| keeps && self.has_graph(&argument.value));
        let blame = self.frame.blame.or(kept.map(|argument| (argument.span, self.frame.statement)));
        let frame = Frame {
            listing,
            scope: self.new_scope(Some(scope)),
            function: Some(function),
            receiver,
            blame,
            ..Frame::default()
        };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        self.frame.statement = self.span(&definition.name);
        self.entered.insert(self.frame.statement);
        let before = self.state;
        self.state.scope = names::work(&definition.name).filter(|_| !before.in_module).or(before.scope);
        let is_wrapped = self.apply_decorators(definition);
        self.take_arguments(function, receiver, arguments);
        self.block(&definition.body);
        self.state.scope = before.scope;
        if is_wrapped {
            self.state.grad = before.grad;
        }
        let caller = self.callers.pop().unwrap_or_default();
        std::mem::replace(&mut self.frame, caller).returned.unwrap_or_else(|| Kind::Plain.into())
    }

    /// Returns whether a decorator changes what autograd does.
    fn apply_decorators(&mut self, definition: &'a ast::StmtFunctionDef) -> bool {
        let before = self.state.grad;
        for decorator in definition.decorator_list.iter().map(|decorator| &decorator.expression) {
            let value = self.eval(decorator);
            let name = self.name_of(decorator.as_call_expr().map_or(decorator, |call| &call.func));
            let is_unknown = !names::among(name, NEUTRAL_DECORATORS) && self.state.grad == Grad::On;
            self.state.grad = self.grad_mode(&value, decorator).unwrap_or(if is_unknown {
                Grad::Unsure
            } else {
                self.state.grad
            });
        }
        self.state.grad != before
    }

    fn take_arguments(&mut self, function: usize, receiver: Option<ObjectId>, arguments: &[Argument]) {
        let parameters = &self.functions[function].definition.parameters;
        let receiver = receiver
            .filter(|_| !self.is_decorated(function, "staticmethod"))
            .map(|object| Value::from(Kind::Object(object)));
        let unnamed = arguments.iter().filter(|argument| argument.keyword.is_none());
        let mut positional = receiver.into_iter().chain(unnamed.map(|argument| argument.value.clone()));
        let (mut taken, is_root) = (Vec::new(), self.state.is_uncalled && self.callers.len() == 1);
        for parameter in parameters.iter_non_variadic_params().take(2 * MAX_ARGUMENTS) {
            let name = parameter.name().as_str();
            let is_keyword_only = parameters.kwonlyargs.iter().any(|other| other.name() == parameter.name());
            let named = arguments.iter().find(|argument| argument.keyword.as_deref() == Some(name));
            let given = named
                .map(|argument| argument.value.clone())
                .or_else(|| if is_keyword_only { None } else { positional.next() });
            let default = parameter
                .default()
                .filter(|_| given.is_none())
                .map(|default| (self.eval(default), self.span(default)));
            if let Some((value, span)) = &default {
                self.note_setting(name, &value.clone().into_default(), *span, false);
            }
            let mut value = given.or(default.map(|(value, _)| value.into_default())).unwrap_or_default();
            // An unseen caller passes batches as readily as whole sets.
            value.traits.varies |= is_root
                && value.kind == Kind::Unknown
                && self.parsed[self.frame.listing].listing.origin == Origin::File;
            self.christen(&mut value, name);
            self.set(self.frame.scope, name, value);
            taken.push(name);
        }
        if let Some(rest) = &parameters.vararg {
            let rest_value = self.container(Role::Tuple, positional.collect(), is_root);
            self.set(self.frame.scope, &rest.name, rest_value);
        }
        if let Some(rest) = &parameters.kwarg {
            let dict =
                self.dict_of(arguments.iter().filter(|argument| {
                    !argument.keyword.as_deref().is_some_and(|name| taken.contains(&name))
                }));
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

    /// The kind of work that the names around a statement suggest for a loader made there.
    pub fn named_split(&self) -> Option<Split> {
        let frames = || std::iter::once(&self.frame).chain(self.callers.iter().rev());
        let function =
            |frame: &Frame| frame.function.map(|function| self.functions[function].definition.name.as_str());
        frames().find_map(|frame| frame.target.as_deref().and_then(names::split)).or_else(|| {
            let makers = frames()
                .filter_map(function)
                .filter(|name| names::is_loader(name) || names::work(name) == Some(Split::Evaluation));
            makers.into_iter().find_map(names::work)
        })
    }
}
