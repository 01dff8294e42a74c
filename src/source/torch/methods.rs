//! Methods of values whose class the code does not define.

use super::tensors::is_tensor_method;
use super::value::{LOSS, Marks, OPTIMIZER, SEQUENTIAL, TENSOR, Thing};
use crate::source::names::{self, among};
use crate::source::python::{Call, Kind, Role, Value};
use crate::source::record::{Bulk, Change, Sign, Split};
use crate::source::trace::Tracer;

const MODEL_METHODS: &str = "to cuda cpu half bfloat16 float double apply requires_grad_ freeze forward \
    forward_features add_module register_buffer generate predict track";
const LOGGING: &str =
    "log log_metric log_metrics log_scalar add_scalar add_scalars report scalar_summary update";

impl Tracer<'_> {
    pub(super) fn method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        let name = call.name();
        if name == "backward" || name.ends_with("_backward") {
            let given = call.positional().next().map(|loss| &loss.value).filter(|_| !receiver.is_tensor());
            self.run_backward(given.unwrap_or(receiver), call, false);
            return Some(Kind::Plain.into());
        }
        if let Some(handle) = self.register_hook(receiver, call) {
            return Some(handle);
        }
        if receiver.is_tensor() {
            return Some(self.tensor_method(receiver, call));
        }
        if receiver.kind == Kind::Import {
            return self.logged(receiver, call);
        }
        if receiver.kind == Kind::Plain || receiver.is_constant() {
            return Some(receiver.derived(Kind::Plain));
        }
        self.model_method(receiver, call)
            .or_else(|| self.logged(receiver, call))
            .or_else(|| self.helper_method(receiver, call))
            .or_else(|| {
                let is_tensor = is_tensor_method(name) || among(name, "size numel split chunk");
                (is_tensor && receiver.object().is_none()).then(|| self.tensor_method(receiver, call))
            })
    }

    fn tensor_method(&mut self, receiver: &Value, call: &Call) -> Value {
        let operands = [std::slice::from_ref(receiver), &call.values()].concat();
        let mut result = self.tensor_operation(call, &operands);
        // Moving a value of unknown kind does not show that it is a tensor: it may be a model.
        if receiver.kind == Kind::Unknown
            && !receiver.is_tensor()
            && among(call.name(), "to cuda cpu half float")
        {
            let marks = Marks { graph: None, shape: receiver.marks.shape.clone(), ..result.marks };
            // Unlike a tensor, a model is moved in place.
            if self.frame.statement == call.span
                && let Some(model) = self.object_for(receiver)
            {
                self.objects[model].nature.on_gpu = marks.on_gpu;
            }
            result = Value { traits: result.traits, marks, ..receiver.clone() };
        }
        if call.name() == "detach_" {
            receiver.marks.graph.into_iter().for_each(|node| self.graph.nodes[node].is_live = false);
        }
        result
    }

    /// Follows `backward()` or `autograd.grad()`.
    pub(super) fn run_backward(&mut self, loss: &Value, call: &Call, is_grad: bool) {
        let retain = call.keyword("retain_graph").or(call.keyword("retain_variables"));
        let retain = retain.filter(|retain| retain.value.truth() == Some(true));
        let retaining = self.loops.retaining.take().filter(|_| retain.is_some());
        self.note_loss(loss, call.owner);
        self.note_summed_batches(call);
        self.backward(loss, retain.is_some() || call.enables("create_graph"));
        if is_grad {
            self.loops.retaining = retaining;
            return;
        }
        self.see(Sign::Trains, call.span);
        if let Some(retain) = retain.filter(|_| !call.enables("create_graph")) {
            let text = self.text(call.span);
            let change = match call.arguments.len() {
                1 => text.rfind('(').map(|open| Change::Replace(call.span, format!("{}()", &text[..open]))),
                _ => Some(Change::Replace(retain.span, "False".to_owned())),
            };
            self.loops.retaining = Some((call.span, change));
        }
    }

    fn model_method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        let name = call.name();
        let is_trainer = names::has_word(receiver.label(), "trainer learner learn");
        let reveals = among(name, "eval parameters named_parameters")
            || name == "train" && !is_trainer && call.arguments.len() <= 1;
        let is_relevant = reveals || among(name, MODEL_METHODS);
        let is_model =
            is_relevant && (reveals || self.is_model(receiver) || self.role(receiver) == Some(&LOSS));
        let model = self.object_for(receiver).filter(|_| self.role(receiver) == Some(&LOSS));
        let model = if is_model { model.or_else(|| self.model_for(receiver))? } else { return None };
        self.usage.learn(receiver);
        match name {
            "eval" | "train" => {
                let trains =
                    call.argument(0, "mode").map_or(Some(name == "train"), |mode| mode.value.truth());
                let mode = trains.map(|trains| if trains { Split::Training } else { Split::Evaluation });
                self.change_parts(model, |part| part.mode = mode);
                if mode == Some(Split::Training) {
                    self.forget_evaluation(model);
                }
            }
            "parameters" | "named_parameters" => return Some(Kind::Library(Thing::Parameters(model)).into()),
            "requires_grad_" | "freeze" => {
                let is_frozen = name == "freeze"
                    || call.argument(0, "requires_grad").is_some_and(|flag| flag.value.truth() != Some(true));
                self.change_parts(model, |part| part.is_frozen = is_frozen);
            }
            "half" | "bfloat16" => {
                let nature = &self.objects[model].nature;
                if nature.is_uncast && nature.on_gpu == Some(true) {
                    self.see(Sign::CastsOnGpu, call.span);
                }
                self.objects[model].nature.is_uncast = false;
                self.choose("dtype", if name == "half" { "fp16" } else { "bf16" }, call.span)
            }
            "forward" | "forward_features" => return Some(self.forward(model, call)),
            "register_buffer" | "add_module" => {
                let part = call.value(1, "tensor");
                match call.value(0, "name").text().filter(|_| self.objects[model].role != SEQUENTIAL) {
                    Some(name) => self.set(model, name, part),
                    None => self.collect(receiver, part, call.owner, call.span),
                }
            }
            "generate" => return Some(TENSOR.into()),
            "predict" | "track" => return self.predicts_stream(model, call),
            _ => {
                self.objects[model].nature.on_gpu =
                    self.destination(call).or(self.objects[model].nature.on_gpu)
            }
        }
        Some(Value { kind: Kind::Object(model), ..receiver.clone() })
    }

    fn logged(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        let is_logger = || {
            let owner = self.text(call.owner);
            call.name() != "update" && owner != "self" && !call.is_library()
                || names::has_word(owner, "meter losses logger")
        };
        if !among(call.name(), LOGGING) || self.role(receiver).is_some_and(Role::is_container) || !is_logger()
        {
            return None;
        }
        for argument in &call.arguments {
            if let Some(tensor) =
                self.leaves(&argument.value).iter().find(|leaf| self.graph.is_live(leaf.marks.graph))
            {
                let is_plain = argument.value.marks.graph.is_some()
                    && self.text(argument.span).chars().all(|c| c.is_alphanumeric() || c == '_');
                let change = is_plain
                    .then(|| Change::Replace(argument.span, format!("{}.item()", self.text(argument.span))));
                let change = change.filter(|_| tensor.marks.bulk == Bulk::Scalar);
                self.see_with(Sign::LogsTensor, argument.span, change);
            }
        }
        Some(Kind::Plain.into())
    }

    /// The methods of optimizers, scalers, replay buffers and trainers.
    fn helper_method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        let owner = self.text(call.owner);
        let is_optimizer = || {
            self.role(receiver) == Some(&OPTIMIZER)
                || owner.contains("optim")
                || names::has_word(owner, "opt scaler")
        };
        match call.name() {
            "step" | "zero_grad" if call.name() == "zero_grad" || is_optimizer() => self.note_step(),
            "scale" => return Some(call.value(0, "outputs")),
            "prepare" if call.arguments.len() == 1 => return Some(call.value(0, "model")),
            "prepare" => return Some(self.tuple(call.values())),
            "gather" | "gather_for_metrics" if owner.contains("accelerator") => {
                let gathered = Some(call.value(0, "tensor")).filter(Value::is_tensor);
                return Some(gathered.unwrap_or_default().with_graph(None));
            }
            "push" | "add" | "store" | "put" if names::has_word(owner, "memory buffer replay") => {
                for argument in &call.arguments {
                    self.collect(receiver, argument.value.clone(), call.owner, argument.span);
                }
            }
            "load_state_dict" => self.note_restoring(call),
            _ => return self.trainer_method(receiver, call),
        }
        Some(Kind::Plain.into())
    }
}
