//! Which loops go through data or train, and how often each is followed.

use ruff_python_ast::Expr;

use super::value::{NodeId, Part};
use crate::source::python::{Body, Flow, Role, Value};
use crate::source::record::{Change, Loop, Sign, Split};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

/// A loop over this many known items or fewer, such as `["train", "val"]`, is followed for each.
const FEW_ITEMS: usize = 4;
/// Callbacks and meters differ from each other, so more of them are.
const FEW_HELPERS: usize = 16;

#[derive(Default)]
pub struct Loops {
    pub(super) open: Vec<Open>,
    /// The latest backward pass, if it keeps its graph.
    pub(super) retaining: Option<(Span, Option<Change>)>,
}

#[derive(Clone, Copy)]
pub struct Open {
    pub index: usize,
    pub start: usize,
    /// The first node of the iteration under way.
    pub first_node: NodeId,
    /// Its first entry in the journal of writes.
    pub first_write: usize,
    /// Every iteration is followed, so lists and counters stay exact.
    pub is_unrolled: bool,
    pub is_repeat: bool,
    pub over_data: bool,
}

impl Loops {
    pub(super) fn current(&self) -> Option<usize> {
        self.open.last().map(|open| open.index)
    }
}

/// What a loop goes through.
#[derive(Default)]
pub struct Course {
    pub items: Option<Vec<Value>>,
    pub element: Value,
    pub over_data: bool,
    pub split: Option<Split>,
    pub is_endless: bool,
    pub is_implied: bool,
    /// Each iteration makes a layer.
    pub builds: bool,
}

impl<'a> Tracer<'a> {
    /// Follows a loop whose iteration is `body`.
    pub(super) fn repeat(&mut self, course: Course, body: Body<'_, 'a>) {
        let Course { over_data, is_endless, is_implied, .. } = course;
        let (index, first_pass, scope) =
            (self.record.loops.len(), self.record.passes.len(), self.state.scope);
        let parent = self.loops.current();
        let is_in_model = self.is_in_model();
        self.record.loops.push(Loop {
            parent,
            over_data,
            is_endless,
            is_implied,
            is_in_model,
            ..Loop::default()
        });
        self.state.scope = course.split.or(scope);
        let in_repeat = self.loops.open.iter().any(|open| open.is_repeat);
        let (start, first_node) = (self.tick(), self.graph.nodes.len());
        // Layers are built and applied one by one; steps, epochs and folds are all alike.
        let is_wanted = |items: &Vec<Value>| match items.first().map(Value::number) {
            Some(Some(_)) => !self.state.in_module && (course.builds || self.is_building()),
            Some(None) => {
                let is_helper = |it: &Value| {
                    self.object_of(it).is_some_and(|it| it.role == Role::Plain && it.class.is_some())
                };
                let few = if items.iter().any(is_helper) { FEW_HELPERS } else { FEW_ITEMS };
                items.len() <= few || course.builds || self.state.in_module || self.is_building()
            }
            None => false,
        };
        let unrolled = course.items.filter(|items| self.fuel > 0 && is_wanted(items));
        let is_unrolled = unrolled.is_some();
        let first_write = self.journal.len();
        self.loops.open.push(Open {
            index,
            start,
            first_node,
            first_write,
            is_unrolled,
            is_repeat: false,
            over_data,
        });
        if let Some(items) = unrolled {
            for item in items {
                if self.iteration(item, body) == Flow::Leave || self.fuel == 0 {
                    self.has_unknown_parts |= self.fuel == 0;
                    break;
                }
            }
        } else {
            let (mark, first_object) = (self.journal.len(), self.objects.len());
            let flow = self.iteration(course.element.clone(), body);
            let has_work = self.record.passes.len() > first_pass || self.graph.nodes.len() > first_node;
            self.has_unknown_parts |= self.objects[first_object..]
                .iter()
                .any(|object| matches!(object.role, Role::Library(Part::Layer(..))))
                && !has_work;
            if has_work && flow != Flow::Leave && !in_repeat && !self.state.in_module && self.fuel > 0 {
                self.second_iteration(mark, course.element, body);
            }
        }
        self.loops.open.pop();
        self.state.scope = scope;
        self.record.loops[index].passes = first_pass..self.record.passes.len();
    }

    /// Whether the function under way is a model's method.
    pub(super) fn is_in_model(&self) -> bool {
        self.frame.receiver.is_some_and(|it| self.objects[it].role.is_model())
    }

    /// Whether the function under way makes a model, and does not run one.
    fn is_building(&self) -> bool {
        self.current_function().is_some_and(|definition| {
            let text = self.source(definition);
            let runs = || names::mentions(text, "backward optim .eval() nn.functional");
            definition.name.as_str() == "__init__" || text.len() < 4000 && text.contains("nn.") && !runs()
        })
    }

    pub(super) fn iteration(&mut self, item: Value, body: Body<'_, 'a>) -> Flow {
        if let Some(open) = self.loops.open.last_mut() {
            (open.first_node, open.first_write) = (self.graph.nodes.len(), self.journal.len());
        }
        let flow = body(self, item);
        // A loop without a pass of its own runs several backward passes through one graph from outside it.
        if self.loops.current().is_some_and(|index| self.record.loops[index].steps && self.is_step(index))
            && let Some((span, change)) = self.loops.retaining.take()
        {
            self.see_with(Sign::NeedlessRetainGraph, span, change);
        }
        flow
    }

    fn is_step(&self, index: usize) -> bool {
        self.record.loops[index].over_data
            || self.record.passes.last().is_some_and(|pass| pass.in_loop >= Some(index))
    }

    /// Notes a backward pass or an optimizer's step.
    pub(super) fn note_step(&mut self) {
        self.mark_visit(|visit| visit.steps = true);
        self.state.has_trained = true;
        let mut is_innermost = true;
        for index in self.loops.open.iter().rev().map(|open| open.index) {
            self.record.loops[index].trains = true;
            self.record.loops[index].steps |= is_innermost;
            // A loop over optimizers or losses is part of the step around it.
            is_innermost &= !self.is_step(index);
        }
    }

    pub(super) fn course(&self, source: &Value, iterable: &Expr, target: &Expr) -> Course {
        let (text, items) = (self.source(iterable), self.items(source).map(<[Value]>::to_vec));
        let mut names = names::in_text(text).take(40).chain([source.label()]);
        let loader = self.object_of(source).filter(|object| object.role == Role::Stream);
        let is_literal = items.as_ref().is_some_and(|items| items.iter().any(|item| item.number().is_none()));
        let splits_batch = names::mentions(text, ".chunk( .split( .unbind(")
            && self.leaves(&self.element(source)).iter().any(|part| part.traits.varies);
        let takes_batches = !splits_batch
            && names::in_text(self.source(target)).any(|name| names::has_word(name, "batch labels"));
        let in_strides =
            text.contains("range(") && names.clone().any(|name| names::has_word(name, "batch bs"));
        let over_data = !is_literal
            && (loader.is_some() || takes_batches || in_strides || names.clone().any(names::is_loader));
        let split = names
            .find_map(names::split)
            .or(loader.and_then(|loader| loader.nature.mode))
            .filter(|_| over_data);
        Course { items, element: self.element(source).into_varying(), over_data, split, ..Course::default() }
    }
}
