//! Tensors without values. As in PyTorch, memory is given back when the last reference to it goes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::autograd::Node;
use super::trace::{Block, Event, Growth, Part, Trace};

/// The bytes of one value.
pub const INDEX: f64 = 8.0;
pub const FULL: f64 = 4.0;
pub const HALF: f64 = 2.0;
pub const MASK: f64 = 1.0;

pub struct Storage {
    pub(super) block: Cell<Block>,
    /// Its entry in the trace, while it is on the GPU.
    entry: Cell<Option<usize>>,
    trace: Rc<RefCell<Trace>>,
}

impl Storage {
    pub(super) fn on_host(block: Block, trace: &Rc<RefCell<Trace>>) -> Rc<Self> {
        Rc::new(Self { block: block.into(), entry: None.into(), trace: trace.clone() })
    }

    pub(super) fn take(&self) {
        let trace = &mut *self.trace.borrow_mut();
        self.entry.set(Some(trace.blocks.len()));
        trace.events.push(Event::Take(trace.blocks.len()));
        trace.blocks.push(self.block.get());
    }

    /// Says whether it was on the GPU.
    pub(super) fn free(&self) -> bool {
        let entry = self.entry.take();
        self.trace.borrow_mut().events.extend(entry.map(Event::Free));
        entry.is_some()
    }

    /// Corrects it, as if it had always been so.
    pub(super) fn amend(&self, change: impl FnOnce(&mut Block)) {
        let mut block = self.block.get();
        change(&mut block);
        self.block.set(block);
        if let Some(entry) = self.entry.get() {
            self.trace.borrow_mut().blocks[entry] = block;
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.free();
    }
}

/// How a tensor lies in its storage, which decides whether reshaping it makes a copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Dense,
    /// It would be dense with these two axes swapped.
    Swapped(usize, usize),
    Strided,
}

#[derive(Clone)]
pub struct Tensor {
    pub shape: Rc<[f64]>,
    pub layout: Layout,
    pub(super) storage: Rc<Storage>,
    pub(super) node: Option<Rc<Node>>,
}

impl Tensor {
    pub fn count(&self) -> f64 {
        self.shape.iter().product()
    }

    pub fn width(&self) -> f64 {
        self.storage.block.get().width
    }

    pub fn is_float(&self) -> bool {
        [HALF, FULL].contains(&self.width())
    }

    pub fn growth(&self) -> Growth {
        self.storage.block.get().growth
    }

    pub fn is_on_gpu(&self) -> bool {
        self.storage.entry.get().is_some()
    }

    pub fn needs_grad(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.weight.as_ref().is_none_or(|it| it.trains.get()))
    }

    pub fn is_weight(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.weight.is_some())
    }

    pub fn set_trains(&self, trains: bool) {
        self.node.iter().flat_map(|node| &node.weight).for_each(|weight| weight.trains.set(trains));
    }

    /// Converts a weight in place, as `Module.to` does.
    pub fn set_width(&self, width: f64) {
        self.storage.amend(|block| (block.bytes, block.width) = (block.bytes / block.width * width, width));
    }

    /// Declares it a batch of so many samples.
    pub fn set_batch(&self, batch: f64) {
        self.storage.amend(|block| block.growth.batch = batch);
    }

    pub fn set_part(&self, part: Part) {
        self.storage.amend(|block| block.part = part);
    }

    /// The same values in another shape.
    pub fn view(&self, shape: &[f64]) -> Self {
        Self { shape: shape.into(), ..self.clone() }
    }

    pub fn laid(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn detached(&self) -> Self {
        Self { node: None, ..self.clone() }
    }

    pub fn transposed(&self, one: usize, other: usize) -> Self {
        let mut shape = self.shape.to_vec();
        shape.swap(one, other);
        let swapped = Layout::Swapped(one.min(other), one.max(other));
        let layout = match self.layout {
            layout if one == other => layout,
            Layout::Dense => swapped,
            layout if layout == swapped => Layout::Dense,
            _ => Layout::Strided,
        };
        Self { layout, ..self.view(&shape) }
    }

    /// Its shape with another last size.
    pub fn ending_in(&self, size: f64) -> Vec<f64> {
        [&self.shape[..self.shape.len().saturating_sub(1)], &[size]].concat()
    }
}
