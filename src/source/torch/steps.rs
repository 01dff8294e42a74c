//! Calls a model's methods as its framework does.

use super::graph::Node;
use super::loops::Course;
use super::value::TENSOR;
use crate::source::python::{Argument, Flow, ObjectId, Role, Value};
use crate::source::record::{Bulk, Grad, Sign, Split};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

impl Tracer<'_> {
    /// Calls a step method as its framework does.
    pub(super) fn run_hook(&mut self, function: usize, model: ObjectId, split: Split) {
        let definition = self.functions[function].definition;
        let span = self.span(&definition.name);
        let trains = split == Split::Training;
        self.see(if trains { Sign::Trains } else { Sign::FrameworkEvaluates }, span);
        self.state.grad = if trains { Grad::On } else { Grad::Off };
        let epoch_end = definition.name.strip_suffix("_step").map(|stage| format!("{stage}_epoch_end"));
        let epoch_end = epoch_end.and_then(|hook| self.own_method(model, &hook));
        let holder = epoch_end
            .map(|hook| self.functions[hook])
            .map(|hook| Span { listing: hook.listing, range: hook.definition.name.range });
        let outputs = self.container(Role::List, Vec::new(), true);
        let course = Course { over_data: true, is_implied: true, split: Some(split), ..Course::default() };
        self.repeat(course, &mut |this, _| {
            let result = this.invoke(function, Some(model), &[]);
            if trains {
                this.frame.statement = span;
                this.backward(&result, false);
            }
            this.end_batch(model, &definition.name, split, &result);
            // Defining the epoch's hook makes Lightning keep what each step returns, detached.
            if let Some(holder) = holder {
                for leaf in this.leaves(&result) {
                    let is_large = leaf.is_tensor()
                        && leaf.marks.bulk > Bulk::Scalar
                        && leaf.marks.on_gpu != Some(false);
                    if is_large && trains && !names::is_loss(leaf.label()) {
                        this.see(Sign::KeepsTensors, holder);
                    } else if !trains {
                        this.frame.statement = holder;
                        this.collect(&outputs, leaf, holder, holder);
                    }
                }
            }
            Flow::Next
        });
    }

    /// Whether an object's class extends a library's `Trainer`.
    pub(super) fn is_trainer(&self, object: ObjectId) -> bool {
        self.objects[object].class.is_some_and(|class| self.classes[class].lineage.is_trainer)
    }

    /// Runs a module as a training loop would, to see what it keeps on itself.
    pub(super) fn run_forward(&mut self, function: usize, model: ObjectId) {
        let definition = self.functions[function].definition;
        let span = self.span(&definition.name);
        self.repeat(Course { is_implied: true, ..Course::default() }, &mut |this, _| {
            let node = this.graph.add(Node { is_live: true, is_heavy: true, ..Node::default() });
            let value = Value::from(TENSOR).with_graph(Some(node));
            this.state.in_module = true;
            let result = this.invoke(function, Some(model), &[Argument { keyword: None, value, span }]);
            this.state.in_module = false;
            this.frame.statement = span;
            this.backward(&result, false);
            Flow::Next
        });
    }
}
