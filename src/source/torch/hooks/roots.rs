//! Functions that nothing in the code calls.

use ruff_python_ast::StmtFunctionDef;

use crate::literal::Stems;
use crate::source::python::{Kind, ObjectId, Role};
use crate::source::record::{Grad, Sign, Split};
use crate::source::torch::State;
use crate::source::torch::value::MODEL;
use crate::source::trace::{Function, Tracer};
use crate::source::{Origin, names};

/// Methods that Lightning, Hugging Face and their like call with autograd off.
const EVALUATION_HOOKS: &str = "validation_step test_step predict_step val_step prediction_step";
static CUES: Stems = Stems::new(&[
    "backward(",
    "Loader(",
    "Parallel(",
    "torch.load(",
    "process_group(",
    "set_device(",
    "Trainer(",
    "Arguments(",
    ".eval()",
    "softmax(",
    "nn.Linear(",
    "nn.Embedding(",
    "autocast(",
    "add_argument(",
    "optim.",
    "OutOfMemory",
    ".cuda(",
    "no_grad():",
    "inference_mode():",
]);
static WORK: Stems = Stems::new(&["model(", "net(", "loss", "loader"]);
/// The steps for one function that nothing calls, and for one that only builds or applies layers.
const ROOT_FUEL: usize = 20_000;
const PART_FUEL: usize = 800;

impl Tracer<'_> {
    /// Follows a function without a caller. `orphan` is the `self` of methods that were pasted without their class.
    pub fn run_on_its_own(&mut self, function: usize, orphan: ObjectId, may_be_wrapped: bool) {
        let definition = self.functions[function].definition;
        if !self.is_promising(definition) {
            return;
        }
        self.objects[orphan].role = MODEL;
        self.state.is_uncalled = true;
        // Its call stands beside a `no_grad`, on a path that was not taken.
        if may_be_wrapped && self.origin() == Origin::File && !names::among(&definition.name, "forward train")
        {
            self.state.grad = Grad::Unsure;
        }
        // A library has many models, and no one of them may use up the steps for all.
        let is_part =
            names::among(&definition.name, "__init__ forward") || !self.source(definition).contains("for ");
        let reserve = self.fuel.saturating_sub(if is_part { PART_FUEL } else { ROOT_FUEL });
        self.fuel -= reserve;
        self.run_root(function, orphan);
        self.fuel += reserve;
        self.finish_root();
    }

    /// Whether a library may call this method of an object that the code has made.
    pub fn is_called_from_outside(&self, function: usize) -> bool {
        let Function { definition, class, .. } = self.functions[function];
        let name = definition.name.as_str();
        let is_hook = name.ends_with("_dataloader")
            || names::among(name, EVALUATION_HOOKS)
            || names::among(name, "training_step compute_loss configure_optimizers setup");
        let instance = class.and_then(|class| self.classes[class].instance);
        instance.is_some_and(|object| {
            let lineage =
                self.objects[object].class.map(|class| self.classes[class].lineage).unwrap_or_default();
            (is_hook && lineage.is_foreign || name == "forward" && lineage.is_model)
                && self.own_method(object, name) == Some(function)
        })
    }

    /// In a paste, a backward pass without a loop around it is taken from one.
    pub fn finish_root(&mut self) {
        self.run_waiting_hooks();
        self.state = State::default();
        if let Some((span, change)) = self.loops.retaining.take()
            && self.parsed[span.listing].listing.origin != Origin::File
        {
            self.see_with(Sign::NeedlessRetainGraph, span, change);
        }
    }

    /// Whether a function could show anything on its own. Most of a library's cannot.
    fn is_promising(&self, definition: &StmtFunctionDef) -> bool {
        let (text, name) = (self.source(definition), definition.name.as_str());
        let keeps_on_self = |line: &str| {
            line.split_once(['=', '(']).is_some_and(|(start, _)| {
                start.contains("self.") && (start.ends_with([' ', '+']) || start.ends_with(".append"))
            })
        };
        self.origin() != Origin::File
            || names::work(name).is_some()
            || names::among(name, "main compute_loss")
            || name == "forward" && text.lines().any(keeps_on_self)
            || CUES.occur_in(text)
            || WORK.occur_in(text) && (text.contains("for") || text.contains("while"))
    }

    fn run_root(&mut self, function: usize, orphan: ObjectId) {
        let Function { definition, class, .. } = self.functions[function];
        let takes_self =
            definition.parameters.args.first().is_some_and(|first| first.name().as_str() == "self");
        let fuel = self.fuel;
        self.fuel = fuel.min(2 * PART_FUEL);
        let receiver = match class {
            Some(class) => self.classes[class].instance.or_else(|| self.instantiate(class, &[]).object()),
            None => takes_self.then_some(orphan),
        };
        if let Some(receiver) = receiver {
            self.change_parts(receiver, |part| part.mode = None);
        }
        self.fuel = self.fuel.max(fuel);
        let first_pass = self.record.passes.len();
        let inputs = definition.parameters.args.len() - usize::from(takes_self);
        match (receiver, definition.name.as_str()) {
            (Some(_), "__init__") if class.is_some() => {}
            (Some(model), "training_step") => self.run_hook(function, model, Split::Training),
            (Some(trainer), "compute_loss") if self.is_trainer(trainer) => {
                self.run_hook(function, trainer, Split::Training)
            }
            (Some(model), name) if names::among(name, EVALUATION_HOOKS) => {
                self.run_hook(function, model, Split::Evaluation)
            }
            (Some(model), "forward") if self.objects[model].role != Role::Plain => {
                self.run_forward(function, model)
            }
            (_, name) if self.paste().is_some() && names::has_word(name, "hook") && inputs == 3 => {
                self.try_hook(&Kind::Function(function, receiver).into())
            }
            _ => {
                let result = self.invoke(function, receiver, &[]);
                self.note_handed_over(&result);
                for node in self.graph.ancestors(&self.graphs(&result), 0, false) {
                    if let Some(pass) = self.graph.nodes[node].pass.filter(|pass| *pass >= first_pass) {
                        self.record.passes[pass].escapes = true;
                    }
                }
            }
        }
    }
}
