//! Loops: what they go through, and how often they are followed.

use ruff_python_ast::{self as ast, Expr};
use ruff_text_size::Ranged;

use super::statements::Flow;
use super::value::{Kind, NodeId, Role, Value};
use crate::source::record::{Change, Loop, Sign, Split};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

/// A loop over this many known items or fewer, such as `["train", "val"]`, is followed for each.
const FEW_ITEMS: usize = 4;

/// One iteration of a loop, given its item.
pub type Body<'b, 'a> = &'b mut dyn FnMut(&mut Tracer<'a>, Value) -> Flow;

#[derive(Default)]
pub struct Loops {
    pub open: Vec<Open>,
    /// The latest backward pass, if it keeps its graph.
    pub retaining: Option<(Span, Option<Change>)>,
}

#[derive(Clone, Copy)]
pub struct Open {
    pub index: usize,
    pub start: usize,
    /// The first node of the iteration under way.
    pub first_node: NodeId,
    /// Every iteration is followed, so lists and counters stay exact.
    is_unrolled: bool,
    pub is_repeat: bool,
    over_data: bool,
}

impl Loops {
    pub fn current(&self) -> Option<usize> {
        self.open.last().map(|open| open.index)
    }

    pub fn is_cut_short_since(&self, time: usize) -> bool {
        self.open.iter().any(|open| !open.is_unrolled && open.start > time)
    }

    /// Whether `key` comes from a loop within a data loop, and so takes the same values for every batch.
    pub fn is_index_of_inner(&self, key: &Value) -> bool {
        let is_inner = |open: &Open| !open.over_data && open.start < key.born;
        self.open.len() > 1 && self.open.last().is_some_and(is_inner)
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
    pub fn for_loop(&mut self, each: &'a ast::StmtFor) {
        let mut course = self.visiting(each.iter.range(), |this| this.course(&each.iter, &each.target));
        let text = self.source(each);
        course.builds = text.len() < 1000 && text.contains("nn.") && !text.contains("backward");
        self.repeat(course, &mut |this, item| {
            this.bind(&each.target, item, None);
            this.block(&each.body)
        });
        self.block(&each.orelse);
    }

    pub fn while_loop(&mut self, repeat: &'a ast::StmtWhile) {
        let is_endless = repeat.test.is_boolean_literal_expr() || repeat.test.is_number_literal_expr();
        self.visiting(repeat.test.range(), |this| this.eval(&repeat.test));
        self.repeat(Course { is_endless, ..Course::default() }, &mut |this, _| this.block(&repeat.body));
    }

    pub fn course(&mut self, iterable: &'a Expr, target: &'a Expr) -> Course {
        let source = self.eval(iterable);
        let mut course = Course { items: self.items(&source).map(<[Value]>::to_vec), ..Course::default() };
        course.element = self.element(&source);
        course.element.traits.varies = true;
        let text = self.source(iterable);
        let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
        let mut names = text.split(is_separator).take(40).chain([source.label()]);
        let loader = match self.role(&source) {
            Some(Role::Loader { split, .. }) => Some(*split),
            _ => None,
        };
        let is_literal =
            course.items.as_ref().is_some_and(|items| items.iter().any(|item| item.number().is_none()));
        let takes_batches =
            self.source(target).split(is_separator).any(|name| names::has_word(name, "batch labels"));
        let in_strides =
            text.contains("range(") && names.clone().any(|name| names::has_word(name, "batch bs"));
        course.over_data = !is_literal
            && (loader.is_some() || takes_batches || in_strides || names.clone().any(names::is_loader));
        course.split = names.find_map(names::split).or(loader.flatten()).filter(|_| course.over_data);
        course
    }

    /// Any one item of an iterable.
    pub fn element(&mut self, iterable: &Value) -> Value {
        let mut element = match iterable.object().map(|object| &self.objects[object]) {
            Some(object) => match object.role {
                Role::Loader { split, is_whole } => {
                    let mut batch = object.items.first().cloned().unwrap_or_default();
                    batch.traits.whole = split.filter(|_| is_whole);
                    batch.traits.varies = true;
                    return batch;
                }
                Role::Dict | Role::Scope => Value::default(),
                _ => object
                    .items
                    .iter()
                    .rfind(|item| item.graph.is_some())
                    .or(object.items.last())
                    .cloned()
                    .unwrap_or_default(),
            },
            None if matches!(
                iterable.kind,
                Kind::Tensor | Kind::Unknown | Kind::Plain | Kind::Parameters(_)
            ) =>
            {
                Value { label: None, shape: None, ..iterable.clone() }
            }
            None => Value::default(),
        };
        if element.is_constant() {
            element = Kind::Plain.into();
        }
        element.traits.whole = element.traits.whole.filter(|_| iterable.traits.varies);
        element
    }

    /// Follows a loop whose iteration is `body`.
    pub fn repeat(&mut self, course: Course, body: Body<'_, 'a>) {
        let Course { over_data, is_endless, is_implied, .. } = course;
        let (index, first_pass, scope) =
            (self.record.loops.len(), self.record.passes.len(), self.state.scope);
        let parent = self.loops.current();
        self.record.loops.push(Loop { parent, over_data, is_endless, is_implied, ..Loop::default() });
        self.state.scope = course.split.or(scope);
        let in_repeat = self.loops.open.iter().any(|open| open.is_repeat);
        let (start, first_node) = (self.tick(), self.graph.nodes.len());
        // Layers are built and applied one by one; steps, epochs and folds are all alike.
        let is_wanted = |items: &Vec<Value>| match items.first().map(Value::number) {
            Some(Some(_)) => !self.state.in_module && (course.builds || self.is_building()),
            Some(None) => {
                items.len() <= FEW_ITEMS || course.builds || self.state.in_module || self.is_building()
            }
            None => false,
        };
        let unrolled = course.items.filter(|items| self.fuel > 0 && is_wanted(items));
        self.loops.open.push(Open {
            index,
            start,
            first_node,
            is_unrolled: unrolled.is_some(),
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
            self.has_unknown_parts |=
                self.objects[first_object..].iter().any(|object| matches!(object.role, Role::Layer(..)))
                    && !has_work;
            if has_work && flow != Flow::Leave && !in_repeat && !self.state.in_module && self.fuel > 0 {
                self.second_iteration(mark, course.element, body);
            }
        }
        self.loops.open.pop();
        self.state.scope = scope;
        self.record.loops[index].passes = first_pass..self.record.passes.len();
    }

    /// Whether the function under way makes a model, and does not run one.
    fn is_building(&self) -> bool {
        self.frame.function.map(|function| self.functions[function].definition).is_some_and(|definition| {
            let text = self.source(definition);
            let runs =
                || ["backward", "optim", ".eval()", "nn.functional"].iter().any(|sign| text.contains(sign));
            definition.name.as_str() == "__init__" || text.len() < 4000 && text.contains("nn.") && !runs()
        })
    }

    pub fn iteration(&mut self, item: Value, body: Body<'_, 'a>) -> Flow {
        let first_node = self.graph.nodes.len();
        self.loops.open.last_mut().into_iter().for_each(|open| open.first_node = first_node);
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
    pub fn note_step(&mut self) {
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
}
