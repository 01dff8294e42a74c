//! What a loop's second iteration still holds of its first.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::loops::Open;
use super::value::{NodeId, OPTIMIZER, TENSOR, Write};
use crate::source::python::{Body, Call, Object, ObjectId, Role, Value};
use crate::source::record::{Bulk, Held, Keeping, Kept, Model, Sign};
use crate::source::trace::{SCANNED_PER_COPY, Tracer};
use crate::source::{Span, names};

/// Each of a loop's collections is checked against all of the loop's writes.
const MAX_COLLECTIONS: usize = 1000;
const MAX_FIELDS: usize = 128;
const MAX_MODELS: usize = 100;
/// How far back from a backward pass its condition is looked for.
const MAX_STEP_STATEMENTS: usize = 8;

#[derive(Default)]
pub struct Holdings {
    /// What was added to containers during the repeated iteration under way. `torch.cat` grows without one.
    collections: Vec<(Option<ObjectId>, Vec<Value>, Write)>,
    suspects: Vec<Suspect>,
}

/// A kept graph. Only the rest of the code shows whether a backward pass frees it.
struct Suspect {
    kept: Kept,
    nodes: Vec<NodeId>,
    oldest: NodeId,
    loop_end: usize,
}

impl<'a> Tracer<'a> {
    pub(super) fn note_collection(
        &mut self,
        container: Option<ObjectId>,
        item: &Value,
        target: Span,
        (value, statement): (Span, Span),
    ) {
        if let Some(open) = self.loops.open.iter().find(|open| open.is_repeat) {
            // A record that the iteration has made holds its fields.
            let fields = |leaf: Value| match self.object_of(&leaf) {
                Some(it) if it.role == Role::Plain && it.class.is_some() && it.born > open.start => {
                    it.fields.values().take(MAX_FIELDS).flat_map(|slot| self.leaves(&slot.value)).collect()
                }
                _ => vec![leaf],
            };
            let leaves: Vec<Value> =
                self.leaves(item).into_iter().flat_map(fields).take(MAX_FIELDS).collect();
            let write = Write { how: Keeping::Collected, target, value, statement };
            self.holdings.collections.push((container, leaves, write));
        }
    }

    /// Runs the innermost loop's body again. Its first iteration wrote the journal from `mark` on.
    pub(super) fn second_iteration(&mut self, mark: usize, item: Value, body: Body<'_, 'a>) {
        let Some(open) = self.loops.open.last_mut() else { return };
        open.is_repeat = true;
        let Open { index, start, first_node: oldest, .. } = *open;
        let mut carried: BTreeMap<(ObjectId, Rc<str>), Vec<NodeId>> = BTreeMap::new();
        // A meter may be made on its first use.
        let may_last =
            |object: &Object| object.born < start || object.class.is_some() && object.role == Role::Plain;
        for (object, name, _) in
            self.journal[mark..].iter().filter(|(object, ..)| may_last(&self.objects[*object]))
        {
            let nodes = self.field(*object, name).map(|value| self.graphs(value)).unwrap_or_default();
            if !nodes.is_empty() {
                carried.insert((*object, name.clone()), nodes);
            }
        }
        let (second, second_start, second_mark) = (self.graph.nodes.len(), self.tick(), self.journal.len());
        self.iteration(item, body);
        let loop_end = self.tick();
        for ((object, name), earlier) in carried {
            if self.is_exhausted() {
                return;
            }
            let Some(slot) = self.objects[object].fields.get(&name).cloned() else { continue };
            let mut nodes = self.graphs(&slot.value);
            nodes.retain(|node| *node >= second && self.graph.is_live(Some(*node)));
            let ancestors = self.graph.ancestors(&nodes, oldest, true);
            self.fuel = self.fuel.saturating_sub(ancestors.len() / 16);
            self.spend(ancestors.len() / SCANNED_PER_COPY);
            // A library's object may have been given a new value by any of its own methods.
            let is_foreign = self.objects[object].role == Role::Plain && self.objects[object].is_open;
            let is_trusted =
                |write: &Write| write.how != Keeping::Carried || !is_foreign || self.paste().is_some();
            if let Some(write) =
                slot.write.filter(|it| is_trusted(it) && ancestors.iter().any(|old| earlier.contains(old)))
            {
                let leaf = self.leaves(&slot.value).into_iter().find(Value::is_tracked);
                let kept = self.kept(write, index, Held::Activations, &leaf.unwrap_or_default());
                self.holdings.suspects.push(Suspect { kept, nodes, oldest, loop_end });
            }
        }
        let replaced: HashSet<ObjectId> = self.journal[second_mark..]
            .iter()
            .filter_map(|(owner, name, old)| {
                let old =
                    old.as_ref()?.value.object().filter(|_| self.objects[*owner].born < second_start)?;
                (self.field(*owner, name).and_then(Value::object) != Some(old)).then_some(old)
            })
            .collect();
        for (container, leaves, write) in
            std::mem::take(&mut self.holdings.collections).into_iter().take(MAX_COLLECTIONS)
        {
            let persists = match container.map(|id| (id, &self.objects[id])) {
                Some((id, container)) => {
                    let is_lazy = container.born < second_start && !replaced.contains(&id);
                    (container.born < start || is_lazy) && container.trimmed < start
                }
                None => self.was_only_grown(second_mark, start, write.target),
            };
            if !persists {
                continue;
            }
            let live: Vec<&Value> =
                leaves.iter().filter(|leaf| self.graph.is_live(leaf.marks.graph)).collect();
            if let Some(first) = live.first() {
                let kept = self.kept(write, index, Held::Activations, first);
                let nodes = live.iter().filter_map(|leaf| leaf.marks.graph).collect();
                self.holdings.suspects.push(Suspect { kept, nodes, oldest: second, loop_end });
            }
            self.judge_contents(&leaves, write, index, second_start);
        }
    }

    /// Whether the variable at `target` is older than `start`, and was written just once since `mark`.
    fn was_only_grown(&self, mark: usize, start: usize, target: Span) -> bool {
        let name = names::last(self.text(target));
        let mut writes = self.journal[mark..].iter().filter(|(_, written, _)| **written == *name);
        writes.next().is_some_and(|(owner, ..)| self.objects[*owner].born < start) && writes.next().is_none()
    }

    /// Sees a backward pass, taken every so many batches, start from the sum of their losses.
    pub(super) fn note_summed_batches(&mut self, call: &Call) {
        let open = self.loops.open.last().filter(|_| self.state.is_undecided && !self.state.in_module);
        let Some(&Open { index, start, first_write, over_data: true, .. }) = open else { return };
        let mut visits = self.record.visits.iter().rev().take(MAX_STEP_STATEMENTS);
        let is_periodic = visits.any(|it| it.in_loop == Some(index) && self.text(it.span).contains(" % "));
        let sum = names::in_text(self.text(call.span)).take(MAX_STEP_STATEMENTS).find_map(|name| {
            let slot =
                self.objects[self.frame.scope].fields.get(name).filter(|it| self.has_graph(&it.value))?;
            slot.write
                .filter(|it| it.how == Keeping::Summed && self.was_only_grown(first_write, start, it.target))
        });
        if let Some(sum) = sum.filter(|_| is_periodic) {
            self.see(Sign::SumsBatches, sum.statement);
        }
    }

    fn judge_contents(&mut self, leaves: &[Value], write: Write, in_loop: usize, since: usize) {
        let is_new_model = |leaf: &&Value| {
            self.object_of(leaf).is_some_and(|object| {
                (object.role.is_model() || object.role == OPTIMIZER)
                    && object.born > since
                    && object.nature.on_gpu != Some(false)
            })
        };
        let is_output = |leaf: &&Value| {
            let marks = &leaf.marks;
            leaf.kind == TENSOR
                && marks.pass.is_some()
                && marks.on_gpu != Some(false)
                && marks.bulk > Bulk::Scalar
        };
        if let Some(model) = leaves.iter().find(is_new_model) {
            self.record.kept.push(self.kept(write, in_loop, Held::Model, model));
        } else if let Some(tensor) = leaves.iter().filter(is_output).max_by_key(|leaf| leaf.marks.bulk) {
            self.record.kept.push(self.kept(write, in_loop, Held::Tensor, tensor));
        }
    }

    fn kept(&self, write: Write, in_loop: usize, what: Held, value: &Value) -> Kept {
        let Write { how, target, value: span, statement } = write;
        let (holder, bulk, pass) = (self.text(target).to_owned(), value.marks.bulk, value.marks.pass);
        let is_plainly_large =
            bulk == Bulk::Large && (!value.marks.is_size_assumed || value.marks.is_upsampled);
        Kept {
            how,
            holder,
            span,
            statement,
            in_loop,
            what,
            bulk,
            is_plainly_large,
            pass,
            is_trained_through: false,
            is_guessed: false,
        }
    }

    /// Notes which models the global names take up and let go of.
    pub(super) fn note_rebinding(&mut self, scope: ObjectId, name: &str, new: Option<&Value>) {
        if self.modules[self.frame.listing] != Some(scope) || self.record.models.len() >= MAX_MODELS {
            return;
        }
        let model = |value: &Value| value.object().filter(|id| self.objects[*id].role.is_model());
        let (old, new, made) =
            (self.field(scope, name).and_then(model), new.and_then(model), self.frame.statement);
        if let Some(id) = new.filter(|id| self.record.models.iter().all(|known| known.id != *id)) {
            self.record.models.push(Model { id, made, dropped: None });
        }
        // `model = wrap(model)` lets go of nothing.
        if let Some(old) =
            old.filter(|_| names::in_text(self.text(made)).filter(|it| *it == name).count() == 1)
        {
            let others = self.objects[scope].fields.iter().filter(|(other, _)| ***other != *name);
            let others: Vec<ObjectId> =
                others.filter_map(|(_, slot)| slot.value.object()).chain(new).collect();
            self.spend(others.len());
            let is_held = self.parts(&others).contains(&old);
            self.record
                .models
                .iter_mut()
                .filter(|it| it.id == old && !is_held)
                .for_each(|it| it.dropped = Some(made));
        }
    }

    /// Decides what each kept graph holds, now that every backward pass has been seen.
    pub(super) fn judge_kept(&mut self) {
        for Suspect { mut kept, nodes, oldest, loop_end } in std::mem::take(&mut self.holdings.suspects) {
            if self.is_exhausted() {
                return;
            }
            let ancestors = self.graph.ancestors(&nodes, oldest, true);
            self.spend(ancestors.len() / SCANNED_PER_COPY);
            let heavy = || ancestors.iter().map(|node| &self.graph.nodes[*node]).filter(|node| node.is_heavy);
            kept.pass =
                heavy().filter(|node| node.freed.is_none()).filter_map(|node| node.pass).max().or(kept.pass);
            kept.is_trained_through = nodes.iter().any(|node| self.graph.nodes[*node].is_visited);
            kept.is_guessed = self.graph.rests_on_guess(&nodes, oldest);
            kept.what = match heavy().map(|node| node.freed.unwrap_or(usize::MAX)).max() {
                Some(usize::MAX) => Held::Activations,
                Some(time) if time > loop_end => Held::GraphUntilLater,
                _ => Held::FreedGraph,
            };
            self.record.kept.push(kept);
        }
    }
}
