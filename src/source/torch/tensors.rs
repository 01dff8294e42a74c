//! Operations on tensors: which keep the graph, and how large their results are.

use super::graph::Node;
use super::value::{Marks, NodeId, TENSOR, Thing};
use crate::source::names::{self, among};
use crate::source::python::{Call, Kind, Value};
use crate::source::record::{Bulk, Grad, Sign};
use crate::source::trace::Tracer;

/// This many float32 values take 4 GiB.
const HUGE: f64 = (1u64 << 30) as f64;
const TO_PYTHON: &str =
    "item tolist numpy dim ndimension element_size is_tensor equal allclose get_device is_floating_point";
const WITHOUT_GRAPH: &str = "detach detach_ long int bool byte short tensor as_tensor from_numpy Tensor FloatTensor \
    LongTensor sample multinomial bernoulli nonzero eq ne gt ge lt le isnan isinf isfinite one_hot argsort any all";
const TO_INDICES: &str = "argmax argmin";
const FRESH: &str = "zeros ones empty full rand randn randint arange randperm eye linspace new new_zeros new_ones \
    new_full new_empty new_tensor zeros_like ones_like empty_like full_like rand_like randn_like";
const REDUCTIONS: &str = "mean sum norm std var prod median max min amax amin logsumexp dot";
/// These save nothing for the backward pass.
const WEIGHTLESS: &str = "view reshape flatten squeeze unsqueeze permute transpose t contiguous clone cpu cuda to \
    float half double type type_as expand expand_as view_as repeat cat concat stack vstack hstack mean sum add \
    sub neg narrow unflatten rearrange Variable requires_grad_ pin_memory";
const SPLITS: &str = "chunk split unbind";
pub(super) const PRODUCTS: &str = "matmul bmm baddbmm einsum mm";
const OTHERS: &str =
    "softmax log_softmax sigmoid tanh relu exp log sqrt abs pow clamp clip gather masked_fill mul div";

pub(super) fn is_tensor_method(name: &str) -> bool {
    [TO_PYTHON, WITHOUT_GRAPH, TO_INDICES, REDUCTIONS, WEIGHTLESS, PRODUCTS, OTHERS]
        .iter()
        .any(|list| among(name, list))
        && !among(name, "add sample type log")
}

impl Tracer<'_> {
    /// The result of a differentiable operation. If it `saves` its inputs, large ones stay alive with it.
    pub(super) fn operate(&mut self, operands: &[Value], saves: bool) -> Value {
        let leaves: Vec<Value> = operands.iter().flat_map(|operand| self.leaves(operand)).collect();
        let mut result = Value::from(TENSOR);
        let tensors = || leaves.iter().filter(|leaf| leaf.is_tensor());
        let outputs = tensors().filter(|leaf| leaf.marks.pass.is_some() || leaf.marks.graph.is_some());
        let bulk = |leaf: &Value| leaf.marks.bulk;
        result.marks.bulk = outputs.map(bulk).max().or_else(|| tensors().map(bulk).max()).unwrap_or_default();
        let large = || tensors().filter(|leaf| leaf.marks.bulk == Bulk::Large);
        result.marks.is_size_assumed = large().count() > 0
            && large().all(|leaf| leaf.marks.is_size_assumed || leaf.marks.is_view_of_part);
        result.marks.is_upsampled =
            large().any(|leaf| leaf.marks.is_upsampled && !leaf.marks.is_view_of_part);
        result.marks.on_gpu = tensors()
            .find_map(|leaf| leaf.marks.on_gpu.filter(|_| leaf.marks.pass.is_some()))
            .or(leaves.first().and_then(|leaf| leaf.marks.on_gpu));
        result.marks.pass = leaves.iter().filter_map(|leaf| leaf.marks.pass).max();
        result.marks.whole = leaves.first().and_then(|leaf| leaf.marks.whole);
        result.marks.source = leaves.first().and_then(|leaf| leaf.marks.source);
        result.traits.varies = leaves.iter().any(|leaf| leaf.traits.varies);
        result.marks.gathered = leaves.iter().any(|leaf| leaf.marks.gathered);
        result.marks.is_scores = leaves.iter().any(|leaf| leaf.marks.is_scores);
        result.marks.shape = tensors().find_map(|leaf| leaf.marks.shape.clone());
        result.marks.pile = self.note_piles(&leaves, false);
        if result.marks.gathered {
            self.mark_visit(|visit| visit.uses_gathered = true);
        }
        if self.state.grad != Grad::Off {
            let parents = leaves.iter().filter_map(|leaf| leaf.marks.graph).collect();
            result.marks.graph = self.graph.combine(parents, saves && result.marks.bulk == Bulk::Large);
        }
        result
    }

    /// What an unknown function returns: it may have its arguments' graphs, and may not.
    pub(super) fn unknown_result<'v>(&mut self, arguments: impl IntoIterator<Item = &'v Value>) -> Value {
        let (mut result, mut parents) = (Value::default(), Vec::<NodeId>::new());
        for argument in arguments {
            parents.extend(self.graphs(argument));
            self.note_handed_over(argument);
            result.traits.varies |= argument.traits.varies;
            result.marks.gathered |= argument.marks.gathered;
        }
        if !parents.is_empty() {
            result.marks.graph = Some(self.graph.add(Node { parents, ..Node::default() }));
        }
        result
    }

    /// A tensor's method or one of PyTorch's functions. `operands` start with the tensor.
    pub(super) fn tensor_operation(&mut self, call: &Call, operands: &[Value]) -> Value {
        let name = call.name();
        let Some(first) = operands.first() else { return TENSOR.into() };
        if is_tensor_method(name) {
            self.graph.settle(first.marks.graph, true);
        }
        let has_dimension = operands.len() > 1 && !operands[1].is_tensor();
        match name {
            "size" if operands.len() == 1 => return self.shape_of(first),
            "size" => return self.extent(first, operands[1].number()),
            "numel" | "nelement" => {
                let count = first.marks.shape.as_ref().map(|shape| shape.iter().product());
                return count.map_or(Kind::Plain, Kind::Number).into();
            }
            _ if among(name, TO_PYTHON) => {
                let mut plain = first.derived(Kind::Plain);
                (plain.marks.pass, plain.marks.on_gpu) = (None, None);
                return plain;
            }
            _ if among(name, FRESH) => return self.fresh_tensor(call),
            _ if !among(name, WEIGHTLESS) && names::is_loss(name) => return self.loss(call),
            _ => {}
        }
        if among(name, "detach argmax softmax log_softmax sigmoid") {
            self.usage.learn_from(first);
        }
        // These take only the format or the shape of their argument.
        let is_pattern = name == "to" || name.ends_with("_as");
        let mut result =
            self.operate(if is_pattern { &operands[..1] } else { operands }, !among(name, WEIGHTLESS));
        let shape = result.marks.shape.take();
        self.note_pairing(call, operands);
        if among(name, "cat concat stack vstack hstack") {
            self.note_company(&self.leaves(first));
        }
        result.marks.is_variable = match name {
            "requires_grad_" => operands.get(1).is_none_or(|flag| flag.truth() == Some(true)),
            // Old code hands `requires_grad` to every `Variable`, needed or not.
            "Variable" => false,
            _ => {
                call.enables("requires_grad")
                    || first.marks.is_variable && among(name, "cuda to view reshape")
            }
        };
        if among(name, "detach squeeze unsqueeze") {
            let Marks { is_size_assumed, is_view_of_part, is_upsampled, .. } = first.marks;
            result.marks = Marks { is_size_assumed, is_view_of_part, is_upsampled, ..result.marks };
        }
        match name {
            "cpu" | "cuda" | "to" | "float" | "half" | "contiguous" | "clone" | "detach" | "Variable" => {
                result.marks.shape = shape;
                result.marks.on_gpu = self.destination(call).or(result.marks.on_gpu);
                result.marks.checkpoint = first.marks.checkpoint;
                result.marks.pile.take_if(|_| among(name, "cpu cuda to"));
                if among(name, "cuda to") {
                    self.note_moved(&result, call.span);
                }
                if call.enables("volatile") {
                    // Old projects run on a PyTorch that heeds it; whoever asks today has one that does not.
                    if self.paste().is_some() {
                        self.see(Sign::MayRecordGraph, call.span);
                    }
                    self.state.grad = Grad::Unsure;
                }
            }
            "relu" | "gelu" | "silu" | "leaky_relu" | "dropout" | "tanh" | "sigmoid" => {
                result.marks.shape = shape
            }
            "flatten" | "view" | "reshape" => {
                result.marks.shape = shape.and_then(|shape| flattened(&shape, name, operands));
                let mut ones = (0..8).zip(&operands[1..]).filter(|(_, size)| size.number() == Some(1.0));
                let axis = ones.next().map(|(axis, _)| axis).filter(|_| name != "flatten");
                result.marks.whole.take_if(|_| axis == Some(0));
                result.marks.new_axis = axis.filter(|_| operands.len() == 4 && ones.next().is_none());
            }
            "unsqueeze" => {
                result.marks.new_axis = operands.get(1).and_then(Value::number).map(|axis| axis as i8);
                // This makes a batch of one sample.
                if result.marks.new_axis == Some(0) {
                    (result.traits.varies, result.marks.whole) = (true, None);
                }
            }
            "tensor" | "as_tensor" => {
                let device = call.keyword("device").map(|device| device.value.text() != Some("cpu"));
                result.marks.on_gpu = device.or(result.marks.on_gpu);
            }
            // Only tensors on one device can be joined.
            "cat" | "concat" | "vstack" | "hstack" => {
                let mut parts = self.leaves(first).into_iter();
                result.marks.on_gpu = result.marks.on_gpu.or(parts.find_map(|part| part.marks.on_gpu));
            }
            "repeat" | "expand" => result.marks.new_axis = first.marks.new_axis,
            "interpolate" | "upsample" => {
                (result.marks.bulk, result.marks.is_upsampled) = (Bulk::Large, true)
            }
            "softmax" if first.marks.is_scores => self.see(Sign::ManualAttention, call.span),
            _ if among(name, PRODUCTS) => result.marks.is_scores = self.note_product(call.span),
            _ if among(name, REDUCTIONS) && operands.len() == 1 => result.marks.bulk = Bulk::Scalar,
            _ if among(name, REDUCTIONS) || among(name, TO_INDICES) || name == "topk" => {
                let bulk = result.marks.bulk;
                result.marks.bulk = if bulk == Bulk::Large { Bulk::Unknown } else { bulk.min(Bulk::Small) };
            }
            _ => {}
        }
        if among(name, WITHOUT_GRAPH) || among(name, TO_INDICES) {
            result.marks.graph = None;
        }
        if among(name, SPLITS) {
            result.marks.whole = None;
        }
        if among(name, "topk sort kthvalue") || among(name, "max min median") && has_dimension {
            let indices = result.clone().with_graph(None);
            let pair = self.tuple(vec![result.clone(), indices.clone()]);
            if let Some(pair) = pair.object() {
                self.set(pair, "values", result);
                self.set(pair, "indices", indices);
            }
            return pair;
        }
        result
    }

    fn fresh_tensor(&mut self, call: &Call) -> Value {
        let mut tensor = Value::from(TENSOR);
        let sizes = call.keyword("size").into_iter().chain(call.positional());
        let sizes: Vec<Value> = sizes.map(|argument| argument.value.clone()).collect();
        let listed = sizes.iter().find(|size| size.object().is_some()).map(|size| self.numbers(size));
        let shape = listed.unwrap_or_else(|| sizes.iter().map(Value::number).collect());
        let shape: Option<Vec<f64>> = match (call.name(), shape) {
            ("eye", Some(sides)) if sides.len() == 1 => Some(sides.repeat(2)),
            (name, shape) => shape.filter(|_| among(name, "zeros ones empty full rand randn randint eye")),
        };
        tensor.marks.shape = shape.map(Into::into);
        tensor.marks.on_gpu = call.keyword("device").map(|device| device.value.text() != Some("cpu"));
        // What a loop makes afresh is a batch, and so is a single sample of any size.
        tensor.traits.varies =
            self.loops.current().is_some() || sizes.first().and_then(Value::number) == Some(1.0);
        match tensor.marks.shape.as_ref().map(|shape| shape.iter().product()) {
            Some(..=1.0) => tensor.marks.bulk = Bulk::Scalar,
            Some(HUGE..) if call.keyword("dtype").is_none() => self.see(Sign::HugeTensor, call.span),
            _ => {}
        }
        tensor
    }

    /// Whether `cpu()`, `cuda()` or `to()` moves its receiver to the GPU.
    pub(super) fn destination(&mut self, call: &Call) -> Option<bool> {
        let target = call.argument(0, "device");
        let text = target.map_or("", |target| self.text(target.span));
        let is_own = names::has_word(text, "rank")
            || target.is_some_and(|target| !target.value.is_constant())
                && names::has_word(text, "gpu id idx index");
        let is_default = target
            .map_or(call.name() == "cuda", |target| matches!(target.value.text(), Some("cuda" | "cuda:0")));
        match call.name() {
            "cpu" => return Some(false),
            "cuda" | "to" if is_own => self.see(Sign::SelectsDevice, call.span),
            "cuda" | "to" if is_default => self.see(Sign::DefaultDevice, call.span),
            "cuda" | "to" => {}
            _ => return None,
        }
        if target.is_some_and(|target| target.value.text() == Some("cpu"))
            || text.contains("cpu") && !text.contains("cuda")
        {
            return Some(false);
        }
        (call.name() == "cuda" || !text.contains("float") && !text.contains("dtype")).then_some(true)
    }

    pub(super) fn loss(&mut self, call: &Call) -> Value {
        let mut loss = self.operate(&call.values(), true);
        if !loss.is_tracked() {
            self.usage.learn_from(&call.value(0, "input"));
        }
        let inputs =
            call.arguments.iter().flat_map(|argument| self.leaves(&argument.value)).collect::<Vec<_>>();
        if inputs.iter().any(|input| input.marks.gathered && input.marks.bulk > Bulk::Scalar) {
            self.see(Sign::LossOnGathered, call.span);
        }
        (loss.marks.shape, loss.marks.bulk, loss.marks.whole) = (None, Bulk::Scalar, None);
        loss.marks.source = None;
        loss
    }

    pub(super) fn tensor_attribute(&mut self, tensor: &Value, name: &str) -> Value {
        let mut part = Value { label: None, ..tensor.clone() };
        part.marks.may_be_bundle = among(name, "hidden_states attentions past_key_values");
        match name {
            "device" | "dtype" | "ndim" | "requires_grad" | "is_cuda" => return Kind::Plain.into(),
            "data" | "grad" | "indices" => part.marks.graph = None,
            "last_hidden_state" | "hidden_states" | "attentions" | "past_key_values" => {
                (part.marks.bulk, part.marks.is_size_assumed) = (Bulk::Large, false)
            }
            "pooler_output" => part.marks.bulk = Bulk::Small,
            _ if names::is_loss(name) => {
                self.graph.settle(tensor.marks.graph, false);
                part.marks.bulk = Bulk::Scalar
            }
            _ => {}
        }
        part
    }

    pub(super) fn shape_of(&mut self, tensor: &Value) -> Value {
        match &tensor.marks.shape {
            Some(shape) => self.tuple(shape.iter().map(|size| Kind::Number(*size).into()).collect()),
            None => self.extent(tensor, Some(0.0)),
        }
    }

    pub(super) fn extent(&self, tensor: &Value, dimension: Option<f64>) -> Value {
        let size = tensor.marks.shape.as_ref().zip(dimension).and_then(|(shape, dimension)| {
            shape.get(if dimension < 0.0 { shape.len() as f64 + dimension } else { dimension } as usize)
        });
        match size {
            Some(size) => Kind::Number(*size),
            None if dimension == Some(0.0) && !tensor.traits.varies => Kind::Library(Thing::Length),
            None => Kind::Plain,
        }
        .into()
    }
}

/// The shape after keeping the first dimension and joining the rest.
fn flattened(shape: &[f64], name: &str, operands: &[Value]) -> Option<std::rc::Rc<[f64]>> {
    let keeps_batch = match operands {
        [_, start] => name == "flatten" && start.number() == Some(1.0),
        [_, _, rest] => name != "flatten" && rest.number() == Some(-1.0),
        _ => false,
    };
    let (batch, rest) = shape.split_first().filter(|_| keeps_batch)?;
    Some([*batch, rest.iter().product()].into())
}
