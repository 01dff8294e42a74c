//! The code's functions that PyTorch or a trainer calls at every step.

use super::graph::Node;
use super::value::TENSOR;
use crate::source::Span;
use crate::source::python::{Call, Kind, ObjectId, Role, Value};
use crate::source::record::{Bulk, Split};
use crate::source::trace::Tracer;

/// Each is called after every pass.
const MAX_CALLBACKS: usize = 16;

#[derive(Default)]
pub struct Callbacks {
    hooks: Vec<Hook>,
    /// What was handed to a trainer as its `callbacks`.
    of_trainer: Vec<Value>,
}

#[derive(Clone)]
struct Hook {
    span: Span,
    function: Value,
    /// The module that it watches, where the code shows which.
    module: Option<ObjectId>,
    /// It counts as trimmed once it is removed.
    handle: ObjectId,
    is_before: bool,
    has_run: bool,
}

impl Tracer<'_> {
    pub(super) fn register_hook(&mut self, module: &Value, call: &Call) -> Option<Value> {
        let is_before = match call.name() {
            "register_forward_hook" => false,
            "register_forward_pre_hook" => true,
            _ => return None,
        };
        let module = module.object().filter(|module| self.objects[*module].role.is_model());
        let (handle, hooks) = (self.create(Role::Plain), &mut self.callbacks.hooks);
        hooks.retain(|hook| hook.span != call.span && self.objects[hook.handle].trimmed == 0);
        if hooks.len() < MAX_CALLBACKS {
            hooks.push(Hook {
                span: call.span,
                function: call.value(0, "hook"),
                module,
                handle,
                is_before,
                has_run: false,
            });
        }
        Some(Kind::Object(handle).into())
    }

    /// Calls the hooks of `model` and its parts, after a pass that gave `output`.
    pub(super) fn run_forward_hooks(&mut self, model: ObjectId, output: &Value) {
        if self.callbacks.hooks.is_empty() || self.fuel == 0 {
            return;
        }
        let parts = self.parts(&[model]);
        self.fuel = self.fuel.saturating_sub(parts.len() / 8);
        let Some(result) = self.leaves(output).into_iter().find(|leaf| leaf.kind == TENSOR) else { return };
        let mut inner = Value { label: None, ..result };
        (inner.marks.bulk, inner.marks.shape, inner.marks.is_size_assumed) = (Bulk::Large, None, false);
        for Hook { span, function, module, handle, is_before, .. } in self.callbacks.hooks.clone() {
            if self.objects[handle].trimmed == 0 && module.is_none_or(|module| parts.contains(&module)) {
                self.callbacks.hooks.iter_mut().for_each(|hook| hook.has_run |= hook.span == span);
                let mut values = vec![Value::default(), self.tuple(vec![inner.clone()])];
                values.extend(
                    (!is_before).then(|| if module == Some(model) { output } else { &inner }.clone()),
                );
                self.call_with(&function, values);
            }
        }
    }

    /// Calls the hooks that a paste registers, where it does not go on to run the model.
    pub(super) fn run_waiting_hooks(&mut self) {
        let is_waiting = |hook: &Hook| !hook.has_run && self.objects[hook.handle].trimmed == 0;
        let waiting = self.callbacks.hooks.iter().filter(|hook| self.paste().is_some() && is_waiting(hook));
        for function in waiting.map(|hook| hook.function.clone()).collect::<Vec<_>>() {
            self.try_hook(&function);
        }
        self.callbacks.hooks.iter_mut().for_each(|hook| hook.has_run = true);
    }

    /// Calls a forward hook once, with an output that has a graph.
    pub(super) fn try_hook(&mut self, hook: &Value) {
        let node = self.graph.add(Node { is_live: true, is_heavy: true, ..Node::default() });
        let output = Value::from(TENSOR).with_graph(Some(node));
        let inputs = self.tuple(vec![output.clone()]);
        self.call_with(hook, vec![Value::default(), inputs, output]);
    }

    pub(super) fn note_callbacks(&mut self, call: &Call) {
        let given = call.keyword("callbacks").map(|list| self.leaves(&list.value)).unwrap_or_default();
        self.callbacks.of_trainer =
            given.into_iter().filter(|it| it.object().is_some()).take(MAX_CALLBACKS).collect();
    }

    /// Hands what a step returned to Lightning's hook of the same stage, on the model and on each callback.
    pub(super) fn end_batch(&mut self, model: ObjectId, step: &str, split: Split, outputs: &Value) {
        let stage = if split == Split::Training { "train" } else { step.trim_end_matches("_step") };
        let (hook, model) = (format!("on_{stage}_batch_end"), Value::from(Kind::Object(model)));
        let mut outputs = outputs.clone();
        if split == Split::Training && outputs.is_tensor() {
            outputs = outputs.with_graph(None);
        }
        let batch = Value::default().into_varying();
        for callback in self.callbacks.of_trainer.clone() {
            let values = vec![Value::default(), model.clone(), outputs.clone(), batch.clone(), batch.clone()];
            self.call_special(&callback, &hook, values);
        }
        self.call_special(&model, &hook, vec![outputs, batch.clone(), batch]);
    }
}
