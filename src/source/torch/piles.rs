//! What becomes of the tensors that a loop collects, which decides whether they can be moved to RAM.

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
