//! What becomes of the tensors that a loop collects, which decides whether they can be moved to RAM.

use std::collections::BTreeSet;

use super::value::TENSOR;
use crate::source::Span;
use crate::source::python::{Kind, Value};
use crate::source::record::{Bulk, Pile};
use crate::source::trace::Tracer;

const MAX_PILES: usize = 200;

impl Tracer<'_> {
    /// Marks an item that a loop adds to a container. `span` is the expression that gives it.
    pub(super) fn pile_up(&mut self, item: &mut Value, span: Span) {
        let Some(in_loop) = self.loops.current() else { return };
        item.marks.may_be_bundle |= !item.is_tensor();
        if item.marks.may_be_bundle {
            self.record.bundles.insert(span);
        }
        if has_device(item) && self.record.piles.len() < MAX_PILES {
            item.marks.pile = Some(self.record.piles.len());
            let is_on_gpu = item.marks.on_gpu != Some(false);
            self.record.piles.push(Pile { span, in_loop, is_on_gpu, meets_gpu: false });
        }
    }

    /// Sees the items of one container, which must all move to RAM if one does.
    pub(super) fn note_company(&mut self, items: &[Value]) {
        let piles = &mut self.record.piles;
        let in_company: BTreeSet<usize> = items.iter().filter_map(|item| item.marks.pile).collect();
        for index in in_company {
            let Pile { span, in_loop, .. } = piles[index];
            let moves = |other: usize| piles[other].span == span || piles[other].in_loop == in_loop;
            let stays = |item: &Value| {
                !item.is_constant() && item.marks.on_gpu != Some(false) && !item.marks.pile.is_some_and(moves)
            };
            piles[index].meets_gpu |= items.iter().any(stays);
        }
    }

    /// Sees a value go to code that is not shown, which may need it on the GPU.
    pub(super) fn note_handed_over(&mut self, value: &Value) {
        if !self.record.piles.is_empty() {
            let tensors = self.leaves(value).into_iter().filter(has_device);
            tensors.filter_map(|it| it.marks.pile).for_each(|pile| self.record.piles[pile].meets_gpu = true);
        }
    }

    /// Sees the operands of one operation, or with `has_weights` a model's inputs. Gives the result's pile.
    pub(super) fn note_piles(&mut self, operands: &[Value], has_weights: bool) -> Option<usize> {
        let piles = &mut self.record.piles;
        for (index, operand) in operands.iter().filter_map(|it| Some((it.marks.pile?, it))) {
            let stays = |other: &Value| {
                has_device(other)
                    && other.marks.on_gpu != Some(false)
                    && other.marks.bulk > Bulk::Scalar
                    && other.marks.pile.is_none_or(|other| piles[other].in_loop != piles[index].in_loop)
            };
            piles[index].meets_gpu |= has_weights || operands.iter().any(stays);
            // Only tensors can be joined or computed with.
            if operand.marks.may_be_bundle {
                self.record.bundles.remove(&piles[index].span);
            }
        }
        operands.iter().find_map(|operand| operand.marks.pile).filter(|_| !has_weights)
    }
}

/// A loader's labels are of unknown kind, but what was moved to the GPU has a device.
fn has_device(value: &Value) -> bool {
    value.kind == TENSOR || value.kind == Kind::Unknown && value.marks.on_gpu == Some(true)
}
