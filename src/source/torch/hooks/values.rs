//! Names, attributes, items, operators and assignments.

use ruff_python_ast::{self as ast, Expr, Operator};

use crate::source::python::{Kind, ObjectId, Role, Value};
use crate::source::record::{Bulk, Grad, Keeping, Sign};
use crate::source::torch::value::{MODEL, PARALLEL, SEQUENTIAL, TENSOR, Thing, Write};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

/// A set with fewer rows is no burden in one call.
const MIN_SET_ROWS: f64 = 256.0;
const MAX_BATCH: u32 = 2048;
/// What a model or a loss returns beside its tensors.
const METRICS: &str = "acc accuracy correct n num count size metrics stats log logs dict items info";
/// Whole numbers have no graph.
const INDICES: &str = "idx idxs ids index indices";

impl Value {
    /// Where one value has to stand for several, this one matters most.
    pub fn is_tracked(&self) -> bool {
        self.marks.graph.is_some()
    }
}

impl Write {
    /// Of the writes in the arms of a branch, one that adds to the old value says more.
    pub fn replaces(&self) -> bool {
        self.how == Keeping::Carried
    }
}

impl Role {
    pub fn is_indexed(&self) -> bool {
        *self == SEQUENTIAL
    }
}

impl<'a> Tracer<'a> {
    pub fn on_literal(&mut self, literal: &Expr) {
        let text = self.source(literal).trim_start_matches(['f', 'F']).trim_matches(['"', '\'']);
        let is_formatted = literal.is_f_string_expr() && (text.starts_with("cuda:{") || text.contains("}:{"));
        if is_formatted || matches!(text, "cuda:" | "cuda:%d" | "cuda:%s" | "cuda:{}" | "cuda:{:d}") {
            self.see(Sign::SelectsDevice, self.span(literal));
        }
    }

    /// Sees a parameter's default, a field, a key or an option get its value.
    pub fn on_setting(&mut self, name: &str, value: &Value, span: Span, is_used: bool) {
        self.note_setting(name, value, span, is_used);
    }

    /// Lets a name say what the code has not shown about its value.
    pub fn on_name(&self, mut value: Value, name: &str) -> Value {
        if !matches!(value.kind, Kind::Unknown | TENSOR | Kind::Plain) {
            return value;
        }
        let marks = &mut value.marks;
        let is_few =
            marks.shape.as_ref().and_then(|shape| shape.first()).is_some_and(|rows| *rows < MIN_SET_ROWS);
        // A tensor that a loop computes is a probe or a batch, unless it comes from a whole set.
        let is_computed = value.kind == TENSOR && self.loops.current().is_some();
        match marks.pass {
            None if value.traits.varies || is_few || is_computed => {}
            None => marks.whole = names::whole_set(name).or(marks.whole),
            _ if marks.is_size_assumed && !self.state.in_module => {
                marks.is_size_assumed = !names::is_plainly_bulky(name)
            }
            _ if marks.bulk != Bulk::Unknown => {}
            _ if names::is_loss(name) => marks.bulk = Bulk::Scalar,
            _ if names::is_bulky(name) => {
                // A name inside a model may be that of a step on the way to something small.
                let is_plain = names::is_plainly_bulky(name) && !self.state.in_module;
                (marks.bulk, marks.is_size_assumed) = (Bulk::Large, !is_plain)
            }
            _ => {}
        }
        value
    }

    /// An attribute that the code has not set. `unknown` is all that Python can say of it.
    pub fn attribute_of(&mut self, owner: &Value, name: &str, mut unknown: Value) -> Value {
        if names::among(name, "logits last_hidden_state pooler_output hidden_states") {
            self.usage.learn_from(owner);
        }
        match owner.object().map(|object| &self.objects[object]) {
            _ if name == "shape" => self.shape_of(owner),
            _ if owner.is_tensor() => self.tensor_attribute(owner, name),
            Some(object) if name == "module" && object.role.is_model() => {
                object.items.first().filter(|_| object.role == PARALLEL).unwrap_or(owner).clone()
            }
            _ if owner.kind == Kind::Import => unknown,
            _ => {
                let is_data = owner.traits.varies || names::among(name, "data values x tensors T input_ids");
                let set = owner.label().trim_end_matches(".dataset");
                let of_split = || names::split(set).filter(|_| name == "data");
                let named = || names::whole_set(name).or_else(of_split).filter(|_| !owner.traits.varies);
                unknown.marks = owner.derived(Kind::Unknown).marks;
                unknown.marks.whole = owner.marks.whole.filter(|_| is_data).or_else(named);
                unknown
            }
        }
    }

    /// `owner[key]`, where `owner` is no container. `text` is the key as written.
    pub fn item_of(&self, owner: Value, key: &Value, text: &str) -> Value {
        let kind = match owner.kind {
            Kind::Library(Thing::Length) => {
                return if key.number() == Some(0.0) { owner } else { Kind::Plain.into() };
            }
            TENSOR | Kind::Plain => owner.kind.clone(),
            _ => Kind::Unknown,
        };
        let mut part = owner.derived(kind).with_graph(owner.marks.graph);
        part.traits.varies |= self.leaves(key).iter().any(|index| index.traits.varies);
        let keeps_rows =
            owner.traits.varies || text == ":" || text.starts_with(":,") || text.starts_with("...");
        let is_column = owner.label().ends_with(".tensors");
        part.marks.whole = part.marks.whole.filter(|_| keeps_rows || is_column);
        // The first few rows are one batch, whatever they are then called.
        part.traits.varies |=
            text.strip_prefix(':').and_then(|end| end.parse().ok()).is_some_and(|end: u32| end <= MAX_BATCH);
        let indices = text.split(',').take(8).enumerate();
        part.marks.is_view_of_part |=
            indices.clone().any(|(axis, index)| axis > 0 && index.trim().parse::<i32>().is_ok());
        let mut axes = indices.filter(|(_, index)| names::among(names::last(index.trim()), "None newaxis"));
        part.marks.new_axis = axes.next().filter(|_| axes.next().is_none()).map(|(axis, _)| axis as i8);
        part
    }

    /// Any one item of `iterable`. Python knows the `item` only of a container.
    pub fn element_of(&self, iterable: &Value, item: Option<Value>) -> Value {
        let mut element = item.unwrap_or_else(|| match iterable.kind {
            TENSOR | Kind::Unknown | Kind::Plain | Kind::Library(Thing::Parameters(_)) => {
                iterable.derived(iterable.kind.clone()).with_graph(iterable.marks.graph)
            }
            _ => Value::default(),
        });
        element.marks.whole = element.marks.whole.filter(|_| iterable.traits.varies);
        element
    }

    /// What the target at `index` gets of a tuple whose items are only known to be like `any`.
    pub fn unpacked(&self, any: &Value, index: usize, name: &str) -> Value {
        if index > 0 && names::has_word(name, METRICS) {
            return Kind::Plain.into();
        }
        any.clone().with_graph(any.marks.graph.filter(|_| !names::has_word(name, INDICES)))
    }

    /// One of two values that may each be the real one. The first is the likelier.
    pub fn either(&mut self, first: Value, second: Value) -> Value {
        let parents = [self.graphs(&first), self.graphs(&second)].concat();
        let is_mode = |value: &Value| matches!(value.kind, Kind::Library(Thing::GradMode(_)));
        if first.kind != second.kind && (is_mode(&first) || is_mode(&second)) {
            return Kind::Library(Thing::GradMode(Grad::Unsure)).into();
        }
        let model = |value: &Value| value.object().filter(|it| self.objects[*it].role == MODEL);
        self.has_unknown_parts |= model(&first).zip(model(&second)).is_some_and(|(one, other)| one != other);
        let prefers_second = self.role(&second) == Some(&PARALLEL)
            || !first.is_tensor() && first.kind != Kind::Plain && second.is_tracked();
        let chosen = if prefers_second { second } else { first };
        if chosen.is_tracked() && parents.len() > 1 {
            chosen.with_graph(self.graph.combine(parents, false))
        } else {
            chosen
        }
    }

    /// Sees the operands of an operator. The items of lists that it joins end up in one.
    pub fn on_operands(&mut self, operands: [&Value; 2]) {
        let is_list = |operand: &&Value| self.role(operand).is_some_and(Role::is_container);
        if !self.record.piles.is_empty() && operands.iter().any(is_list) {
            self.note_company(&operands.map(|operand| self.leaves(operand)).concat());
        }
    }

    /// The result of an operator, which is `unknown` to Python.
    pub fn operated(
        &mut self,
        operator: Operator,
        [left, right]: [&Value; 2],
        span: Span,
        unknown: Value,
    ) -> Value {
        let mut result = unknown;
        (result.marks.whole, result.marks.is_scores) =
            (left.marks.whole, left.marks.is_scores || right.marks.is_scores);
        if left.is_tensor() || right.is_tensor() {
            let saves = matches!(operator, Operator::Pow | Operator::MatMult)
                || matches!(operator, Operator::Mult | Operator::Div)
                    && left.is_tensor()
                    && right.is_tensor();
            result = self.operate(&[left.clone(), right.clone()], saves);
        }
        if operator == Operator::MatMult {
            result.marks.is_scores = self.note_product(span);
        }
        self.note_broadcast(operator, [left, right], span);
        result
    }

    pub fn compared(&mut self, left: &Value, right: &Value) -> Option<Value> {
        (left.kind == TENSOR || right.kind == TENSOR).then(|| {
            let mut mask = self.operate(&[left.clone(), right.clone()], false).with_graph(None);
            mask.marks.bulk = mask.marks.bulk.min(Bulk::Small);
            mask
        })
    }

    /// The part that an assignment joins to its own target by a library's function.
    pub fn grown(&mut self, target: &Expr, expression: &'a Expr, value: &Value) -> Option<(Keeping, Span)> {
        if let Expr::If(choice) = expression {
            let arm = [&choice.body, &choice.orelse]
                .into_iter()
                .find(|arm| arm.is_call_expr() && self.source(&***arm).contains(self.source(target)))?;
            return self.grown(target, arm, value);
        }
        let call = expression
            .as_call_expr()
            .filter(|call| names::among(self.name_of(&call.func), "cat concat vstack hstack"))?;
        let (Expr::List(ast::ExprList { elts, .. }) | Expr::Tuple(ast::ExprTuple { elts, .. })) =
            call.arguments.args.first()?
        else {
            return None;
        };
        let is_target = |part: &&Expr| self.source(*part) == self.source(target);
        elts.iter().find(is_target)?;
        let part = self.span(elts.iter().find(|part| !is_target(part)).unwrap_or(expression));
        if !value.is_tracked() {
            self.note_joined(value, part);
            self.note_collection(None, value, self.span(target), (part, self.frame.statement));
        }
        Some((Keeping::Collected, part))
    }

    pub fn on_set_attribute(&mut self, owner: &Value, name: &str, value: &Value) {
        if let (Kind::Library(Thing::Parameters(model)), "requires_grad") = (&owner.kind, name) {
            self.change_parts(*model, |part| part.is_frozen = value.truth() != Some(true));
        } else if self.role(value) == Some(&PARALLEL)
            && self.role(owner) == Some(&MODEL)
            && !names::has_word(name, "model net module")
        {
            self.see(Sign::PartWrapped, self.frame.statement);
        }
    }

    /// Whether a library's value takes `owner[key] = value`.
    pub fn takes_item(
        &mut self,
        item: &'a ast::ExprSubscript,
        owner: &Value,
        key: &Value,
        value: &Value,
        span: Span,
    ) -> bool {
        if key.text() == Some("CUDA_VISIBLE_DEVICES") && !value.is_constant() {
            self.see(Sign::SelectsDevice, self.frame.statement);
        }
        self.note_cached(self.span(&*item.value), value, span);
        // Writing into a tensor ties the whole of it to the value's graph.
        if owner.kind == TENSOR && self.has_graph(value) {
            let mut tensor = self.operate(&[owner.clone(), value.clone()], false);
            tensor.marks.bulk = value.marks.bulk;
            self.bind(&item.value, tensor, Some((Keeping::Summed, span)));
        }
        owner.kind == TENSOR
    }

    /// Sees an assignment, and returns what is to be remembered of it.
    pub fn on_write(
        &mut self,
        object: ObjectId,
        name: &str,
        target: Span,
        value: &mut Value,
        (how, span): (Keeping, Span),
    ) -> Option<Write> {
        self.note_setting(name, value, self.frame.statement, false);
        let grows = how != Keeping::Carried || self.is_moving_average(target, span);
        if grows && self.field(object, name).is_none_or(|old| !old.is_tracked()) {
            self.note_growth(target, span);
        }
        self.note_rebinding(object, name, Some(value));
        if let Some(checkpoint) = value.marks.checkpoint {
            self.checkpoints[checkpoint].holder.get_or_insert((object, name.into()));
        }
        let graphs = Some(self.graphs(value)).filter(|graphs| !graphs.is_empty())?;
        // A node of its own tells this variable's history from that of others with the same value.
        if value.is_tracked() {
            value.marks.graph = self.graph.combine(graphs, false);
        }
        let (value, statement) = self.state.blame.unwrap_or((span, self.frame.statement));
        Some(Write { how, target, value, statement })
    }

    pub fn on_delete(&mut self, name: &str) {
        self.note_deletion(name);
        self.note_rebinding(self.frame.scope, name, None);
    }

    pub fn on_collect(&mut self, container: ObjectId, item: &mut Value, holder: Span, span: Span) {
        self.pile_up(item, self.state.blame.map_or(span, |(blamed, _)| blamed));
        if !self.record.piles.is_empty() {
            let items = [&self.objects[container].items[..], std::slice::from_ref(item)].concat();
            self.note_company(&items);
        }
        if holder != span && self.objects[container].trimmed == 0 {
            self.note_growth(holder, span);
        }
        self.note_stock(container, item, span, holder == span);
        self.note_collection(
            Some(container),
            item,
            holder,
            self.state.blame.unwrap_or((span, self.frame.statement)),
        );
    }
}
