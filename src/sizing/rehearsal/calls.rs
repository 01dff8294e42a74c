//! The code's own functions, classes and instances.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Expr, Parameters, Stmt};

use super::value::{Arguments, Kind, Object, Value};
use super::{Frame, Interpreter};

const MAX_ANCESTORS: usize = 16;
/// Under these names a scope holds the class that it belongs to, and a method's first argument.
const CLASS: &str = "__class__";
const RECEIVER: &str = "__self__";
const ANNOTATED: &str = "__annotations__";

impl<'a> Interpreter<'a> {
    pub(super) fn define_function(&mut self, definition: &'a ast::StmtFunctionDef) {
        let kind = Kind::Function(definition, self.frame.file);
        let function = self.make(kind, vec![self.frame.scope.clone()], Vec::new());
        self.announce(&definition.name, function, &definition.decorator_list);
    }

    /// Defines a function or a class. The code's own decorators see it, since they may register it, but do not replace it.
    fn announce(&mut self, name: &str, value: Value<'a>, decorators: &'a [ast::Decorator]) {
        value.object().into_iter().for_each(|object| object.set("__name__", Value::Text(name.into())));
        for decorator in decorators {
            let (no_grad, decorator) = (self.tape.no_grad, self.eval(&decorator.expression));
            self.tape.no_grad = no_grad;
            if decorator.object().is_some() {
                self.call_value(&decorator, Arguments::of([value.clone()]));
            }
        }
        self.define(name, value);
    }

    pub(super) fn define_class(&mut self, definition: &'a ast::StmtClassDef) {
        let bases = definition.bases().iter().map(|base| self.eval(base)).collect();
        let annotated = definition.body.iter().filter_map(Stmt::as_ann_assign_stmt);
        let annotated: Vec<_> = annotated.map(|it| Value::Text(self.source(&*it.target).into())).collect();
        let annotated = self.list(annotated);
        let class = self.make(Kind::Class, bases, vec![(ANNOTATED.into(), annotated)]);
        // Methods see the class, but not its members.
        let around =
            self.make(Kind::Scope, vec![self.frame.scope.clone()], vec![(CLASS.into(), class.clone())]);
        let body = self.make(Kind::Scope, vec![around.clone()], Vec::new());
        let outer = std::mem::replace(&mut self.frame.scope, body.clone());
        self.block(&definition.body);
        self.frame.scope = outer;
        for (name, member) in body.object().into_iter().flat_map(|body| body.named()) {
            if let Some(function) = member.object().filter(|it| matches!(it.kind, Kind::Function(..))) {
                function.items.replace(vec![around.clone()]);
            }
            class.object().into_iter().for_each(|class| class.set(&name, member.clone()));
        }
        self.announce(&definition.name, class, &definition.decorator_list);
    }

    pub(super) fn attribute(&mut self, owner: &Value<'a>, name: &str) -> Option<Value<'a>> {
        let object = match owner {
            _ if name == "__dict__" => return Some(owner.clone()),
            Value::Tensor(tensor) => return self.tensor_attribute(tensor, name),
            Value::Foreign(path) => return Some(self.resolve(&format!("{path}.{name}"))),
            _ => owner.object()?,
        };
        match object.kind {
            Kind::Class => self.bound(owner, member(owner, name)?),
            Kind::Instance => match object.field(name) {
                None if name == "training" => Some(Value::Bool(!self.is_evaluating)),
                None => match member(&object.item(0), name) {
                    Some(member) => self.bound(owner, member),
                    None => {
                        self.contents(owner).and_then(|layers| layers.object()?.field(name)).or_else(|| {
                            let found = self.call_method(
                                owner,
                                "__getattr__",
                                Arguments::of([Value::Text(name.into())]),
                            );
                            found.filter(Value::is_known)
                        })
                    }
                },
                own => own,
            },
            // What `max` gives over an axis.
            Kind::List if name == "values" => Some(object.item(0)),
            Kind::Scope => object
                .field(name)
                .or_else(|| Some(self.resolve(&format!("{}.{name}", object.field("__name__")?.text()?)))),
            _ => object.field(name),
        }
    }

    /// A class's member as `owner` has it.
    fn bound(&mut self, owner: &Value<'a>, member: Value<'a>) -> Option<Value<'a>> {
        let Some(Kind::Function(definition, _)) = member.kind() else { return Some(member) };
        let is = |name: &str| {
            let mut decorators = definition.decorator_list.iter();
            decorators.any(|it| it.expression.as_name_expr().is_some_and(|it| it.id == name))
        };
        let first = match owner.kind()? {
            Kind::Instance if is("property") => {
                return Some(self.call_value(&member, Arguments::of([owner.clone()])));
            }
            Kind::Instance if is("classmethod") => owner.object()?.item(0),
            Kind::Instance if !is("staticmethod") => owner.clone(),
            _ if is("classmethod") => owner.clone(),
            _ => return Some(member),
        };
        Some(self.make(Kind::Partial, vec![member, first], Vec::new()))
    }

    pub(super) fn call(&mut self, call: &'a ast::ExprCall) -> Value<'a> {
        let Expr::Attribute(method) = &*call.func else {
            let callee = self.eval(&call.func);
            let arguments = self.arguments(&call.arguments);
            return self.call_value(&callee, arguments);
        };
        let name = method.attr.as_str();
        if self.source(&*method.value).starts_with("super(") {
            let (class, receiver) = (self.look_up(CLASS), self.look_up(RECEIVER));
            let arguments = self.arguments(&call.arguments).behind(receiver);
            let inherited = ancestors(&class).skip(1).find_map(|base| base.field(name));
            return inherited.map(|method| self.call_value(&method, arguments)).unwrap_or_default();
        }
        let owner = self.eval(&method.value);
        let callee = owner.tensor().is_none().then(|| self.attribute(&owner, name)).flatten();
        let arguments = self.arguments(&call.arguments);
        match callee {
            Some(callee) => self.call_value(&callee, arguments),
            None => self.method(&owner, name, arguments).unwrap_or_default(),
        }
    }

    fn arguments(&mut self, arguments: &'a ast::Arguments) -> Arguments<'a> {
        let listed = self.spread(&arguments.args);
        self.is_lost |= listed.is_none() && self.is_in_model();
        let mut all = Arguments::of(listed.unwrap_or_else(|| vec![Value::Unknown; arguments.args.len()]));
        for keyword in &arguments.keywords {
            match (&keyword.arg, self.eval(&keyword.value)) {
                (Some(name), value) => all.named.push((name.as_str().into(), value)),
                (None, Value::Object(dict)) => all.named.extend(dict.named()),
                (None, _) => self.seen.is_rough = true,
            }
        }
        self.steps += all.named.len();
        all
    }

    /// `None` unless `owner` is an instance with such a method.
    pub(super) fn call_method(
        &mut self,
        owner: &Value<'a>,
        name: &str,
        arguments: Arguments<'a>,
    ) -> Option<Value<'a>> {
        let instance = owner.object().filter(|it| matches!(it.kind, Kind::Instance))?;
        Some(self.call_value(&member(&instance.item(0), name)?, arguments.behind(owner.clone())))
    }

    pub(super) fn call_value(&mut self, callee: &Value<'a>, arguments: Arguments<'a>) -> Value<'a> {
        self.nested(|this| this.dispatch(callee, arguments).unwrap_or_default())
    }

    fn dispatch(&mut self, callee: &Value<'a>, mut arguments: Arguments<'a>) -> Option<Value<'a>> {
        let object = match callee {
            Value::Object(object) => object,
            Value::Foreign(path) => return self.foreign(path, arguments),
            _ => return self.unknown_call(&arguments),
        };
        match object.kind {
            Kind::Function(definition, file) => self.loaded_by(definition, file).or_else(|| {
                self.within(object, file, Some(&definition.parameters), arguments, &mut |this| {
                    for decorator in &definition.decorator_list {
                        let manager = this.eval(&decorator.expression);
                        this.enter(&manager);
                    }
                    this.block(&definition.body);
                    Some(this.frame.returned.take().unwrap_or(Value::None))
                })
            }),
            Kind::Lambda(lambda, file) => {
                self.within(object, file, lambda.parameters.as_deref(), arguments, &mut |this| {
                    Some(this.eval(&lambda.body))
                })
            }
            Kind::Partial | Kind::Layer => {
                let stored = object.items.borrow().get(1..)?.to_vec();
                let at = if matches!(object.kind, Kind::Layer) { arguments.listed.len() } else { 0 };
                arguments.listed.splice(at..at, stored);
                arguments.named.splice(..0, object.named());
                Some(self.call_value(&object.item(0), arguments))
            }
            Kind::Class => Some(self.instantiate(callee, arguments)),
            Kind::Instance => match member(&object.item(0), "__call__") {
                Some(_) => self.call_method(callee, "__call__", arguments),
                None => self.run_model(callee, arguments),
            },
            _ => None,
        }
    }

    fn instantiate(&mut self, class: &Value<'a>, arguments: Arguments<'a>) -> Value<'a> {
        let instance = self.make(Kind::Instance, vec![class.clone()], Vec::new());
        let is_model = usize::from(member(class, "forward").is_some());
        self.building += is_model;
        if self.call_method(&instance, "__init__", arguments.clone()).is_none()
            && let Some(object) = instance.object()
        {
            // A dictionary's subclass takes another's entries.
            let first = arguments.listed.first().and_then(Value::object).cloned();
            let entries = first.filter(|it| matches!(it.kind, Kind::Dict));
            // A dataclass takes its fields in the order of their annotations.
            let names = member(class, ANNOTATED).and_then(|names| names.list()).unwrap_or_default();
            let listed = names.iter().filter_map(Value::key).zip(arguments.listed);
            let entries = entries.map(|dict| dict.named()).unwrap_or_default();
            entries
                .into_iter()
                .chain(listed)
                .chain(arguments.named)
                .for_each(|(name, value)| object.set(&name, value));
            self.call_method(&instance, "__post_init__", Arguments::default());
        }
        self.building -= is_model;
        instance
    }

    /// Runs a function's `body` in a scope that holds its parameters.
    fn within(
        &mut self,
        function: &Object<'a>,
        file: usize,
        parameters: Option<&'a Parameters>,
        arguments: Arguments<'a>,
        body: &mut dyn FnMut(&mut Self) -> Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let scope = self.make(Kind::Scope, vec![function.item(0)], Vec::new());
        let caller = std::mem::replace(&mut self.frame, Frame { file, scope, returned: None });
        let (no_grad, autocast, is_marking) = (self.tape.no_grad, self.tape.autocast, self.tape.is_marking);
        parameters
            .into_iter()
            .zip([arguments])
            .for_each(|(parameters, arguments)| self.take(parameters, arguments));
        let result = body(self);
        self.frame = caller;
        (self.tape.no_grad, self.tape.autocast, self.tape.is_marking) = (no_grad, autocast, is_marking);
        result
    }

    fn take(&mut self, parameters: &'a Parameters, Arguments { listed, mut named }: Arguments<'a>) {
        if let Some(first) = listed.first().filter(|it| matches!(it.kind(), Some(Kind::Instance))) {
            self.define(RECEIVER, first.clone());
        }
        let (mut listed, positional) =
            (listed.into_iter(), parameters.posonlyargs.len() + parameters.args.len());
        for (index, parameter) in parameters.iter_non_variadic_params().enumerate() {
            let name = parameter.name().as_str();
            let by_name = named.iter().rposition(|(own, _)| **own == *name).map(|at| named.remove(at).1);
            let given = (index < positional).then(|| listed.next()).flatten().or(by_name);
            let value = given.or_else(|| Some(self.eval(parameter.default()?)));
            self.steps += 1;
            self.define(name, value.unwrap_or_default());
        }
        if let Some(rest) = &parameters.vararg {
            let rest_value = self.list(listed);
            self.define(&rest.name, rest_value);
        }
        if let Some(rest) = &parameters.kwarg {
            let rest_value = self.make(Kind::Dict, Vec::new(), named);
            self.define(&rest.name, rest_value);
        }
    }
}

/// A class and its bases, in the order in which they are searched.
pub fn ancestors<'a>(class: &Value<'a>) -> impl Iterator<Item = Rc<Object<'a>>> + use<'a> {
    let as_class = |value: &Value<'a>| value.object().filter(|it| matches!(it.kind, Kind::Class)).cloned();
    let mut pending = Vec::from_iter(as_class(class));
    let next = move || {
        pending.pop().inspect(|class| pending.extend(class.items.borrow().iter().rev().filter_map(as_class)))
    };
    std::iter::from_fn(next).take(MAX_ANCESTORS)
}

pub fn member<'a>(class: &Value<'a>, name: &str) -> Option<Value<'a>> {
    ancestors(class).find_map(|class| class.field(name))
}
