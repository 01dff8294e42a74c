//! Calls, classes and instances.

use ruff_python_ast::{Stmt, StmtClassDef, StmtFunctionDef};

use crate::literal::Stems;
use crate::source::names;
use crate::source::python::{Argument, Call, Kind, ObjectId, Role, Value};
use crate::source::record::Grad;
use crate::source::torch::value::{LOSS, Lineage, MODEL, Part};
use crate::source::trace::{Class, Tracer};

const KNOWN_PACKAGES: &str =
    "torch torchvision numpy tqdm lightning pytorch_lightning transformers accelerate peft ultralytics";
/// Decorators that leave autograd as it is.
const NEUTRAL_DECORATORS: &str = "staticmethod classmethod property abstractmethod override autocast compile main \
    command option route get post record wraps fixture";

/// Whether calling an object calls this method, so that its name need not stand before any bracket.
pub fn is_called_for_object(method: &str) -> bool {
    method == "forward"
}

/// Whether a function with this text may change what the functions that it calls do.
pub fn may_wrap_calls(text: &str) -> bool {
    static SWITCHES: Stems = Stems::new(&["no_grad", "inference_mode", "set_grad_enabled"]);
    SWITCHES.occur_in(text)
}

/// Whether the hooks stand for this package, even if one of the given files has its name.
pub fn is_known_package(name: &str) -> bool {
    names::among(name, KNOWN_PACKAGES)
}

/// Whether the `owner` of what is called is a library, with or without its import.
pub fn is_package(owner: &Value, call: &Call) -> bool {
    call.is_library() && (owner.kind == Kind::Import || owner.born == 0)
}

impl<'a> Tracer<'a> {
    /// Sees every call. `variable` is the name that it is written with, if that is no method's or import's.
    pub fn on_call(&mut self, call: &mut Call, variable: Option<&str>) {
        if let Some(name) = variable.filter(|name| names::is_model(name) || names::is_loss(name)) {
            call.path = name.into();
        }
        self.note_call(call);
        if names::among(&call.path, "range trange xrange")
            && let (Some(end), Some(stride)) = (call.positional().nth(1), call.positional().nth(2))
            && (!stride.value.is_constant() || stride.value.label.is_some())
        {
            self.note_stride(stride, self.text(end.span));
        }
    }

    pub fn library_method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        self.method(receiver, call)
    }

    /// A call that neither the code nor Python defines.
    pub fn library_function(&mut self, callee: &Value, receiver: Option<&Value>, call: &Call) -> Value {
        let mut result = self.library(call).unwrap_or_else(|| self.guess(callee, receiver, call));
        self.note_set(call, &mut result);
        result
    }

    /// Whether calling this method of `object` is the same as calling `object`.
    pub fn stands_for_object(&self, function: usize, object: ObjectId, call: &Call) -> bool {
        !self.state.in_module
            && !call.arguments.is_empty()
            && self.objects[object].role.is_model()
            && self.own_method(object, "forward") == Some(function)
    }

    pub fn call_object(&mut self, object: ObjectId, call: &Call) -> Value {
        let own = self.own_method(object, "forward").or_else(|| self.own_method(object, "__call__"));
        match (&self.objects[object].role, own) {
            (&LOSS, Some(function)) => {
                let loss = self.loss(call);
                let was_in_module = std::mem::replace(&mut self.state.in_module, true);
                let result = self.invoke(function, Some(object), &call.arguments);
                self.state.in_module = was_in_module;
                if result.kind == Kind::Unknown { loss } else { result }
            }
            (&LOSS, None) => self.loss(call),
            (Role::Library(Part::Layer(_, Some(0.0))), _) => self.apply(object, &call.arguments),
            // What is handed a model, such as an attack or an explainer, runs that model.
            (_, Some(function))
                if call.arguments.iter().any(|it| self.role(&it.value).is_some_and(Role::is_model)) =>
            {
                self.invoke(function, Some(object), &call.arguments)
            }
            (role, _) if role.is_model() => self.forward(object, call),
            (_, Some(function)) => self.invoke(function, Some(object), &call.arguments),
            _ => self.guess(&Kind::Object(object).into(), None, call),
        }
    }

    /// The result of one of the code's own functions that is not entered.
    pub fn unfollowed(&mut self, arguments: &[Argument]) -> Value {
        self.has_unknown_parts = true;
        self.unknown_result(arguments.iter().map(|argument| &argument.value))
    }

    pub fn around_function(
        &mut self,
        definition: &'a StmtFunctionDef,
        arguments: &[Argument],
        body: impl FnOnce(&mut Self),
    ) {
        let keeps = names::among(&definition.name, "update add append push put store log record remember");
        let kept = arguments.iter().find(|argument| keeps && self.has_graph(&argument.value));
        self.record.bundles.extend(kept.filter(|kept| !kept.value.is_tensor()).map(|kept| kept.span));
        let before = self.state;
        let blamed = kept.zip(self.callers.last()).map(|(kept, caller)| (kept.span, caller.statement));
        self.state.blame = before.blame.or(blamed);
        self.state.scope = names::work(&definition.name).filter(|_| !before.in_module).or(before.scope);
        for decorator in definition.decorator_list.iter().map(|decorator| &decorator.expression) {
            let value = self.eval(decorator);
            let name = self.name_of(decorator.as_call_expr().map_or(decorator, |call| &call.func));
            let is_unknown = !names::among(name, NEUTRAL_DECORATORS) && self.state.grad == Grad::On;
            let mode = self.grad_mode(&value, decorator).or(is_unknown.then_some(Grad::Unsure));
            self.state.grad = mode.unwrap_or(self.state.grad);
        }
        let is_wrapped = self.state.grad != before.grad;
        body(self);
        (self.state.scope, self.state.blame) = (before.scope, before.blame);
        if is_wrapped {
            self.state.grad = before.grad;
        }
    }

    pub fn lineage(&self, definition: &StmtClassDef, bases: &[Value]) -> Lineage {
        let methods = || definition.body.iter().filter_map(Stmt::as_function_def_stmt);
        let defines = |name: &str| methods().any(|method| method.name.as_str() == name);
        let (mut is_model, mut is_foreign, mut is_trainer) = (false, false, false);
        for base in bases {
            if let Kind::Class(base) = base.kind {
                is_model |= self.classes[base].lineage.is_model;
                is_foreign |= self.classes[base].lineage.is_foreign;
                is_trainer |= self.classes[base].lineage.is_trainer;
            } else {
                let name = names::last(base.label());
                is_model |= name.ends_with("Module") && !name.contains("Data")
                    || name.ends_with("Model") && name != "BaseModel";
                is_trainer |= name.ends_with("Trainer");
                is_foreign |= !names::among(name, "Module object ABC");
            }
        }
        // A transform may have a `forward` too, but all of its bases are known and none is a module.
        is_model |= is_foreign && defines("forward") && !defines("backward");
        Lineage { is_model, is_foreign, is_trainer }
    }

    pub fn on_instance(&mut self, object: ObjectId, class: usize) {
        let Class { definition: StmtClassDef { name, .. }, lineage, .. } = self.classes[class];
        if lineage.is_model {
            let is_loss = names::is_loss(name) && !names::has_word(name, "with model net");
            self.objects[object].role = if is_loss { LOSS } else { MODEL };
            let is_repeated = !is_loss && self.is_repeated();
            self.note_made(self.frame.statement, is_repeated);
            self.has_unknown_parts |=
                lineage.is_foreign && self.own_method(object, "training_step").is_none();
        }
    }
}
