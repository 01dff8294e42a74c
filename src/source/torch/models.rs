//! Forward and backward passes.

use super::graph::Node;
use super::shaping::Shaping;
use super::value::{MODEL, Nature, OPTIMIZER, PARALLEL, Part, SEQUENTIAL, TENSOR};
use crate::source::names;
use crate::source::python::{Argument, Call, Kind, ObjectId, Role, Value};
use crate::source::record::{Bulk, Grad, Pass, Sign, Split};
use crate::source::trace::{SCANNED_PER_COPY, Tracer};
use std::collections::HashSet;

/// A search through a model's parts ends after this many.
const MAX_REACHED: usize = 3000;

impl Tracer<'_> {
    /// A call of something that the code does not define. Its name and its use are all there is to go by.
    pub(super) fn guess(&mut self, callee: &Value, receiver: Option<&Value>, call: &Call) -> Value {
        let (name, values) = (call.name(), call.values());
        let is_known = self.role(callee).is_some_and(Role::is_model);
        let is_own_part = self.state.in_module
            && self.text(call.owner) == "self"
            && (receiver.is_none()
                || self.paste().is_some()
                || self.frame.receiver.is_some_and(|model| self.objects[model].class.is_none()));
        let is_import =
            callee.kind == Kind::Import || receiver.is_some_and(|receiver| receiver.kind == Kind::Import);
        let is_result = |value: &Value| {
            !self.graphs(value).is_empty() || value.is_tensor() || value.marks.source.is_some() && !is_import
        };
        let is_class = name.starts_with(char::is_uppercase);
        if names::is_loss(name) && !is_class && !is_known && values.iter().any(is_result) {
            return self.guessed_loss(call);
        }
        let takes_data = values.iter().any(|value| !value.is_constant() && !self.is_model(value));
        let is_named = !is_import && names::is_model(name) && !self.usage.is_no_model(callee);
        let shown = (takes_data && (is_known || is_own_part || is_named)).then_some(callee);
        // What a constructor calls builds its parts.
        let function = self.current_function();
        if (is_known || function.is_none_or(|function| function.name.as_str() != "__init__"))
            && let Some(model) = shown.or_else(|| self.used_as_model(callee, receiver, call))
            && let Some(model) = self.model_for(model)
        {
            if let Some(owner) = receiver.and_then(|receiver| self.known_object(receiver)) {
                self.objects[model].nature.mode =
                    self.objects[model].nature.mode.or(self.objects[owner].nature.mode);
                self.objects[model].nature.is_frozen |= self.objects[owner].nature.is_frozen;
            }
            let (pass, output) = (self.record.passes.len(), self.forward(model, call));
            self.record.passes[pass..].iter_mut().for_each(|pass| pass.is_inferred = shown.is_none());
            return output;
        }
        let handed = call.positional().find(|argument| self.is_model(&argument.value));
        if let Some(model) =
            handed.filter(|_| names::has_word(name, "forward")).and_then(|model| self.model_for(&model.value))
        {
            return self.forward(model, call);
        }
        let has_optimizer = values.iter().any(|value| {
            self.role(value) == Some(&OPTIMIZER) || names::has_word(value.label(), "optimizer optim opt")
        });
        if let Some(loss) = values.iter().find(|value| value.marks.graph.is_some()).filter(|_| has_optimizer)
        {
            // A helper that is handed the loss and the optimizer runs the backward pass.
            self.backward(loss, false);
        } else if names::has_word(name, "train fit") && !self.loops.open.is_empty() && handed.is_some() {
            self.note_step();
        }
        if names::builds_model(&call.path) {
            return self.foreign_model(call);
        }
        self.has_unknown_parts |=
            self.state.in_module && !call.arguments.is_empty() && self.text(call.owner).starts_with("self");
        let mut result = self.unknown_result(values.iter().chain(receiver));
        result.marks.checkpoint = receiver.and_then(|receiver| receiver.marks.checkpoint);
        result.marks.source = Some(self.note_unknown(callee, receiver, call));
        result.marks.whole = self.tokenized_set(call);
        result
    }

    /// A criterion gives a tensor. A helper such as `compute_loss` may as well give a number or a record.
    fn guessed_loss(&mut self, call: &Call) -> Value {
        let loss = self.loss(call);
        let node = self.graph.combine(loss.marks.graph.into_iter().collect(), false);
        if let Some(node) = node {
            self.graph.nodes[node].guess = Some(call.span);
            self.graph.guesses.entry(call.span).or_insert(names::is_criterion(call.name()));
        }
        loss.with_graph(node)
    }

    pub(super) fn is_model(&self, value: &Value) -> bool {
        self.role(value).is_some_and(Role::is_model)
            || value.kind == Kind::Unknown
                && !value.is_tensor()
                && names::is_model(value.label())
                && !self.usage.is_no_model(value)
    }

    /// The model that a value is, or one that stands for it from now on.
    pub(super) fn model_for(&mut self, value: &Value) -> Option<ObjectId> {
        value
            .marks
            .checkpoint
            .into_iter()
            .for_each(|checkpoint| self.checkpoints[checkpoint].is_model = true);
        let object = match self.object_for(value) {
            None if value.kind == Kind::Unknown => self.create(MODEL),
            object => object?,
        };
        if self.objects[object].role == Role::Plain && self.objects[object].class.is_none() {
            self.objects[object].role = MODEL;
            if let Some(maker) = self.usage.maker(value) {
                self.note_made(maker.span, maker.is_repeated);
            }
        }
        self.objects[object].role.is_model().then_some(object)
    }

    pub(super) fn foreign_model(&mut self, call: &Call) -> Value {
        let (model, is_repeated) = (self.create(MODEL), self.is_repeated());
        self.note_made(call.span, is_repeated && call.name() != "deepcopy");
        self.objects[model].nature.maker = Some(call.path.clone());
        Kind::Object(model).into()
    }

    pub(super) fn change_parts(&mut self, model: ObjectId, change: impl Fn(&mut Nature)) {
        let parts = self.parts(&[model]);
        self.spend(parts.len().max(self.objects[model].fields.len()) / SCANNED_PER_COPY);
        self.fuel = self.fuel.saturating_sub(parts.len() / 8);
        parts.into_iter().for_each(|part| change(&mut self.objects[part].nature));
    }

    /// What evaluation has left in a model's attributes is set anew before training reads it.
    pub(super) fn forget_evaluation(&mut self, model: ObjectId) {
        for part in self.parts(&[model]) {
            for slot in self.objects[part].fields.values_mut() {
                let pass = slot.value.marks.pass.map(|pass| &self.record.passes[pass]);
                if pass.is_some_and(|it| it.mode == Some(Split::Evaluation)) {
                    slot.value.marks.graph = None;
                }
            }
        }
    }

    pub(super) fn forward(&mut self, model: ObjectId, call: &Call) -> Value {
        if self.state.in_module {
            return self.apply(model, &call.arguments);
        }
        // Ultralytics' wrapper predicts without autograd.
        if self.objects[model].nature.maker.as_deref().is_some_and(|maker| maker.ends_with("YOLO")) {
            return self.predicts_stream(model, call).unwrap_or_default();
        }
        let inputs: Vec<Value> = call.arguments.iter().flat_map(|it| self.leaves(&it.value)).collect();
        let index = self.record.passes.len();
        self.record.passes.push(Pass {
            span: call.span,
            statement: self.frame.statement,
            visit: self.frame.visit,
            model,
            in_loop: self.loops.current(),
            grad: self.state.grad,
            mode: self.objects[model].nature.mode,
            scope: self.state.scope,
            whole: inputs
                .iter()
                .filter(|input| input.marks.pass.is_none())
                .find_map(|input| input.marks.whole),
            input: inputs.first().and_then(|input| input.marks.shape.as_deref().map(<[f64]>::to_vec)),
            is_parallel: self.objects[model].role == PARALLEL,
            differentiates: inputs.iter().any(|input| input.marks.is_variable),
            is_uncalled: self.state.is_uncalled,
            ..Pass::default()
        });
        (self.state.pass, self.state.in_module) = (Some(index), true);
        let output = self.apply(model, &call.arguments);
        self.run_forward_hooks(model, &output);
        (self.state.pass, self.state.in_module) = (None, false);
        self.record.passes[index].records = self.has_graph(&output);
        self.record.passes[index].is_opaque =
            output.kind == TENSOR || self.object_of(&output).is_some_and(|it| it.is_open);
        self.record.passes[index].output =
            self.leaves(&output).iter().map(|leaf| leaf.marks.bulk).max().unwrap_or_default();
        self.note_work_after_loading();
        output
    }

    pub(super) fn apply(&mut self, model: ObjectId, arguments: &[Argument]) -> Value {
        let values: Vec<Value> = arguments.iter().map(|argument| argument.value.clone()).collect();
        let parts = self.objects[model].items.clone();
        match (self.objects[model].role.clone(), self.own_method(model, "forward")) {
            (_, Some(function)) => {
                let output = self.invoke(function, Some(model), arguments);
                let is_result = |leaf: &Value| leaf.kind == TENSOR && leaf.marks.pass.is_some();
                let is_followed = output.kind != Kind::Unknown && self.leaves(&output).iter().any(is_result);
                if is_followed { output } else { self.weighted(model, &[&values[..], &[output]].concat()) }
            }
            (SEQUENTIAL, _) if !parts.is_empty() && !arguments.is_empty() && self.fuel > 0 => {
                let mut argument = arguments[0].clone();
                for part in parts {
                    argument.value = match part.object().filter(|part| self.objects[*part].role.is_model()) {
                        Some(part) => self.nested(|this| this.apply(part, std::slice::from_ref(&argument))),
                        None => self.weighted(model, std::slice::from_ref(&argument.value)),
                    };
                }
                argument.value
            }
            (PARALLEL, _) => {
                let inner = parts.first().and_then(|inner| self.model_for(inner));
                let output =
                    inner.map(|inner| self.nested(|this| this.apply(inner, arguments))).unwrap_or_default();
                self.gathered(output)
            }
            (Role::Library(Part::Layer(shaping, parameters)), _) => {
                let input = values.first().cloned().unwrap_or_default();
                let mut output = if parameters == Some(0.0) {
                    self.operate(&values, true)
                } else {
                    self.weighted(model, &values)
                };
                output.marks.shape =
                    input.marks.shape.as_ref().and_then(|shape| shaping.shape(shape)).map(Into::into);
                output.marks.bulk = shaping.bulk(input.marks.bulk);
                output.marks.is_size_assumed = match shaping {
                    Shaping::Keeps => input.marks.is_size_assumed || input.marks.is_view_of_part,
                    _ => !matches!(shaping, Shaping::Projects(_)),
                };
                let maker = self.objects[model].nature.maker.as_deref().unwrap_or_default();
                output.marks.is_upsampled &= !shaping.shrinks();
                output.marks.is_upsampled |= names::mentions(maker, "Upsampl Transpose PixelShuffle");
                output.marks.is_scores &= shaping == Shaping::Keeps;
                if output.marks.is_scores && self.text(self.frame.statement).contains("softmax") {
                    self.see(Sign::ManualAttention, self.frame.statement);
                }
                if shaping == Shaping::Recurs { self.tuple(vec![output.clone(), output]) } else { output }
            }
            _ => {
                let mut output = self.weighted(model, &values);
                let maker = self.objects[model].nature.maker.as_deref().unwrap_or_default();
                if is_language_model(maker)
                    || names::mentions(maker, "egmentation unet Unet UNet deeplab fcn_")
                {
                    output.marks.bulk = Bulk::Large;
                } else if names::mentions(maker, "Classification resnet vgg densenet efficientnet mobilenet")
                {
                    output.marks.bulk = Bulk::Small;
                }
                output.marks.may_be_bundle =
                    !names::mentions(maker, "resnet vgg densenet efficientnet mobilenet");
                output
            }
        }
    }

    /// The output of something with weights, which starts a graph even if its inputs have none.
    fn weighted(&mut self, model: ObjectId, inputs: &[Value]) -> Value {
        let mut output = self.operate(inputs, false);
        let is_live = !self.objects[model].nature.is_frozen || self.graph.is_live(output.marks.graph);
        let parents = output.marks.graph.into_iter().collect();
        let node = Node { parents, is_live, is_heavy: true, pass: self.state.pass, ..Node::default() };
        output.marks.graph = (self.state.grad != Grad::Off).then(|| self.graph.add(node));
        (output.marks.shape, output.marks.source, output.marks.is_size_assumed) = (None, None, false);
        output.marks.pile = self.note_piles(inputs, true);
        output.marks.pass = self.state.pass.or(output.marks.pass);
        (output.marks.bulk, output.marks.is_scores, output.marks.whole) = (Bulk::Unknown, false, None);
        output.marks.on_gpu = self.objects[model].nature.on_gpu.filter(|on_gpu| *on_gpu);
        output.traits.varies = true;
        output
    }

    fn gathered(&mut self, mut output: Value) -> Value {
        if let Some(object) = output.object() {
            let object = &mut self.objects[object];
            let parts = object.items.iter_mut().chain(object.fields.values_mut().map(|slot| &mut slot.value));
            parts.for_each(|part| part.marks.gathered = true);
        }
        output.marks.gathered = true;
        output
    }

    pub(super) fn backward(&mut self, loss: &Value, retains: bool) {
        let mut roots = self.graphs(loss);
        let first = self.loops.open.last().map_or(0, |open| open.first_node);
        // Where the trail is lost, whatever the iteration has computed may be part of the loss.
        if !self.has_graph(loss) {
            self.usage.learn_from(loss);
            roots.extend((first..self.graph.nodes.len()).rev().take(500));
        }
        let (time, nodes) = (self.tick(), self.graph.ancestors(&roots, 0, false));
        self.fuel = self.fuel.saturating_sub(nodes.len() / 16);
        self.spend(nodes.len() / SCANNED_PER_COPY);
        for node in nodes {
            let node = &mut self.graph.nodes[node];
            node.freed = node.freed.or((!retains).then_some(time));
            node.is_visited = true;
            if let Some(pass) = node.pass {
                self.record.passes[pass].is_visited = true;
            }
        }
        if loss.marks.gathered {
            self.mark_visit(|visit| visit.uses_gathered = true);
        }
        self.loops.retaining = None;
        self.note_step();
        self.note_work_after_loading();
    }

    /// `roots` and the models and containers that they hold.
    pub(super) fn parts(&self, roots: &[ObjectId]) -> Vec<ObjectId> {
        let mut seen = HashSet::new();
        let (mut found, mut next) =
            (roots.iter().copied().filter(|root| seen.insert(*root)).collect::<Vec<_>>(), 0);
        while let Some(&current) = found.get(next).filter(|_| next < MAX_REACHED) {
            let object = &self.objects[current];
            let values = object.items.iter().chain(object.fields.values().map(|slot| &slot.value));
            let is_part = |part: &ObjectId| {
                self.objects[*part].role.is_model() || self.objects[*part].role.is_container()
            };
            let parts = values.filter_map(|value| self.known_object(value)).filter(is_part);
            found.extend(parts.filter(|part| seen.insert(*part)));
            next += 1;
        }
        found
    }
}

pub(super) fn is_language_model(maker: &str) -> bool {
    names::mentions(maker, "CausalLM MaskedLM LMHead ConditionalGeneration Seq2Seq")
}
