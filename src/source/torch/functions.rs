//! The functions of PyTorch and NumPy, and what built-in ones do to tensors.

use super::value::{LOSS, PARALLEL, SEQUENTIAL, TENSOR, Thing};
use crate::source::Span;
use crate::source::names::{self, among};
use crate::source::python::{Call, Kind, Role, Value};

use crate::source::record::{Grad, Layer, Sign};
use crate::source::trace::Tracer;
use ruff_python_ast::Expr;

const MAX_FUNCTIONS_SEARCHED: usize = 3000;
const LIBRARIES: &str = "torch F nn optim np numpy math dist einops copy itertools argparse collections";
/// These hand on their first argument, as far as the trace cares.
const TRANSPARENT: &str = "tqdm tqdm_notebook track compile DistributedDataParallel DDP FSDP \
    FullyShardedDataParallel get_peft_model convert_sync_batchnorm";

impl Tracer<'_> {
    pub(super) fn library(&mut self, call: &Call) -> Option<Value> {
        let (path, name) = (&*call.path, call.name());
        let root = path.split_once('.').map_or("", |(root, _)| root);
        if among(root, "np numpy math") {
            return Some(self.numeric(call));
        }
        let is_class = name.starts_with(char::is_uppercase);
        let is_service =
            names::mentions(path, ".cuda. .hub. .distributed. .backends. .onnx. .jit. .utils. .init.");
        let is_operation =
            among(root, "torch F nn einops") && !is_service && !among(name, "save manual_seed");
        let makes_tensor =
            is_operation && (!is_class || name.ends_with("Tensor")) || among(name, "Variable rearrange");
        (name == path)
            .then(|| self.on_tensors(call))
            .flatten()
            .or_else(|| self.autograd(call))
            .or_else(|| self.composite(call))
            .or_else(|| self.framework(call))
            .or_else(|| (is_class && (call.is_in_nn() || name == path)).then(|| self.named_layer(call))?)
            .or_else(|| makes_tensor.then(|| self.tensor_operation(call, &call.values())))
    }

    fn named_layer(&mut self, call: &Call) -> Option<Value> {
        let layer = self.layer(call)?;
        self.objects[layer.object()?].nature.maker = Some(call.path.clone());
        Some(layer)
    }

    fn numeric(&mut self, call: &Call) -> Value {
        let first = call.value(0, "");
        let number = match (call.name(), self.numbers(&first).as_deref()) {
            ("prod", Some(factors)) => Some(factors.iter().product()),
            ("ceil", Some([number])) => Some(number.ceil()),
            ("floor", Some([number])) => Some(number.floor()),
            _ => None,
        };
        let mut result = Value::from(number.map_or(Kind::Plain, Kind::Number));
        (result.traits.varies, result.marks.whole) = (first.traits.varies, first.marks.whole);
        result
            .marks
            .whole
            .take_if(|_| call.name() == "expand_dims" && call.value(1, "axis").number() == Some(0.0));
        result
    }

    fn autograd(&mut self, call: &Call) -> Option<Value> {
        let mode = |enabled: Option<bool>| {
            enabled.map_or(Grad::Unsure, |enabled| if enabled { Grad::On } else { Grad::Off })
        };
        let manager = |grad| Value::from(Kind::Library(Thing::GradMode(grad)));
        let flag = call.argument(0, "mode").map_or(Some(true), |flag| flag.value.truth());
        Some(match call.name() {
            "no_grad" => manager(Grad::Off),
            "enable_grad" => manager(Grad::On),
            "inference_mode" => manager(mode(flag.map(|flag| !flag))),
            "set_grad_enabled" => {
                self.state.grad = mode(flag);
                manager(mode(flag))
            }
            "backward" | "grad"
                if call.is_library() || call.path.contains("autograd") || &*call.path == "grad" =>
            {
                let loss = call.value(0, "outputs");
                self.run_backward(&loss, call, call.name() == "grad");
                if call.enables("create_graph") { self.operate(&[loss], true) } else { TENSOR.into() }
            }
            "checkpoint" if call.arguments.len() > 1 => self.operate(&call.values(), true),
            _ => return None,
        })
    }

    /// Things made of other things: containers, wrappers and copies.
    fn composite(&mut self, call: &Call) -> Option<Value> {
        let first = call.value(0, "");
        Some(match call.name() {
            "Sequential" => {
                let listed = self.items(&first).filter(|_| self.role(&first) == Some(&Role::List));
                let mut parts = listed.map_or_else(|| call.values(), <[Value]>::to_vec);
                for part in parts.iter_mut().filter(|part| self.role(part) == Some(&Role::Tuple)) {
                    if let Some([_, layer]) = self.items(part) {
                        *part = layer.clone();
                    }
                }
                let is_open = parts.iter().any(|part| !self.role(part).is_some_and(Role::is_model));
                self.container(SEQUENTIAL, parts, is_open)
            }
            "ModuleList" | "ModuleDict" if call.arguments.is_empty() => {
                self.container(Role::List, Vec::new(), false)
            }
            "ModuleList" | "ModuleDict" => first,
            "Parameter" => {
                let size = first.marks.shape.as_ref().map(|shape| shape.iter().product::<f64>());
                self.has_unknown_parts |= size.is_none_or(|size| size > 1e6);
                let made = call.argument(0, "data").map_or(call.span, |data| data.span);
                // It is too large as a layer is, and not as a passing tensor.
                let huge = self.record.sightings.pop_if(|it| (it.sign, it.span) == (Sign::HugeTensor, made));
                if let Some(parameters) = size.filter(|size| huge.is_some() && size.is_finite()) {
                    let name = self.frame.target.as_deref().unwrap_or("Parameter").to_owned();
                    let span = call.span;
                    self.record.layers.push(Layer {
                        span,
                        name,
                        parameters,
                        inputs: None,
                        is_default: false,
                    });
                }
                TENSOR.into()
            }
            "DataParallel" => {
                self.choose("dataparallel", "true", call.span);
                self.note_devices(call);
                self.container(PARALLEL, vec![call.value(0, "module")], false)
            }
            "deepcopy" if self.is_model(&first) => {
                self.has_unknown_parts = true;
                let is_frozen = self.object_of(&first).is_some_and(|model| model.nature.is_frozen);
                let copy = self.foreign_model(call);
                self.objects[copy.object()?].nature.is_frozen = is_frozen;
                copy
            }
            "device" if call.is_library() => {
                if call.arguments.iter().any(|index| names::has_word(self.text(index.span), "rank gpu")) {
                    self.see(Sign::SelectsDevice, call.span);
                }
                if first.text().is_some() { first } else { Kind::Plain.into() }
            }
            name if among(name, TRANSPARENT) && !call.arguments.is_empty() => first,
            name if name.ends_with("Loss") => Kind::Object(self.create(LOSS)).into(),
            _ => return None,
        })
    }

    fn on_tensors(&mut self, call: &Call) -> Option<Value> {
        let values = call.values();
        Some(match call.name() {
            "len" => Kind::Library(Thing::Length).into(),
            name if !among(name, "sum max min abs") => return None,
            _ if values.iter().any(|value| !self.graphs(value).is_empty()) => self.operate(&values, false),
            _ => Kind::Plain.into(),
        })
    }

    /// Whether the code's own class or generator behind a `with` speaks of autograd's switches.
    fn switches_autograd(&self, manager: &Value, name: &str) -> bool {
        let class = self.object_of(manager).and_then(|object| object.class).map(|class| &self.classes[class]);
        let of_class = class.into_iter().flat_map(|class| self.objects[class.members].fields.values());
        let methods = of_class.filter_map(|slot| match slot.value.kind {
            Kind::Function(function, _) => Some(&self.functions[function]),
            _ => None,
        });
        let generators = self.functions.iter().rev().take(MAX_FUNCTIONS_SEARCHED);
        methods.chain(generators.filter(|it| it.definition.name.as_str() == names::last(name))).any(
            |function| {
                let text = self.text(Span { listing: function.listing, range: function.definition.range });
                super::may_wrap_calls(text)
            },
        )
    }

    /// What a context manager or a decorator does to autograd.
    pub(super) fn grad_mode(&self, manager: &Value, expression: &Expr) -> Option<Grad> {
        // `with no_grad() and autocast():` enters only the last.
        if let Some(last) =
            expression.as_bool_op_expr().filter(|it| it.op.is_and()).and_then(|it| it.values.last())
        {
            return self.source(last).contains("no_grad").then_some(Grad::Off);
        }
        let name = self.source(expression).split('(').next().unwrap_or_default();
        match manager.kind {
            Kind::Library(Thing::GradMode(grad)) => Some(grad),
            _ if names::among(names::last(manager.label()), "no_grad inference_mode") => Some(Grad::Off),
            _ if name.contains("no_grad") => Some(Grad::Off),
            _ if self.state.grad == Grad::On && self.switches_autograd(manager, name) => Some(Grad::Unsure),
            _ if name.contains("autocast") || name.contains("nullcontext") || self.state.grad != Grad::On => {
                None
            }
            _ => names::has_word(name, "grad inference eval evaluating ctx context stack")
                .then_some(Grad::Unsure),
        }
    }
}

impl Call {
    pub(super) fn is_library(&self) -> bool {
        self.path.split_once('.').is_some_and(|(root, _)| among(root, LIBRARIES))
    }

    pub(super) fn is_in_nn(&self) -> bool {
        self.path.starts_with("nn.") || self.path.starts_with("torch.nn.")
    }
}
