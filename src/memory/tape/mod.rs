//! PyTorch's bookkeeping without its arithmetic. Operations on `tensor`s take and keep the memory that the real
//! `ops` would, `autograd` runs them backwards, and what is left is a `trace`.

mod autograd;
mod ops;
mod tensor;
#[cfg(test)]
mod tests;
mod trace;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

pub use self::autograd::Optimizer;
use self::autograd::{Edge, Node, Weight};
pub use self::ops::{Keeps, Operator, broadcast};
use self::tensor::Storage;
pub use self::tensor::{FULL, HALF, INDEX, Layout, MASK, Tensor};
pub use self::trace::{Block, Growth, Part, Stage, Trace};

/// The fraction of each part that this GPU holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shares {
    pub weights: f64,
    pub gradients: f64,
    pub optimizer: f64,
}

impl Default for Shares {
    fn default() -> Self {
        Self { weights: 1.0, gradients: 1.0, optimizer: 1.0 }
    }
}

#[derive(Default)]
pub struct Tape {
    pub no_grad: bool,
    pub autocast: bool,
    /// See `Block::is_marked`.
    pub is_marking: bool,
    pub shares: Shares,
    /// The work of going through graphs and weights, which one line of code can ask for again and again.
    pub effort: usize,
    stage: Stage,
    trace: Rc<RefCell<Trace>>,
    nodes: usize,
    weights: Vec<Weak<Node>>,
    /// What was taken within each open checkpoint.
    checkpoints: Vec<Vec<Weak<Storage>>>,
}

/// One operation, as far as memory goes.
#[derive(Default)]
pub struct Op<'t> {
    pub inputs: &'t [&'t Tensor],
    /// What it keeps for the backward pass.
    pub saves: &'t [&'t Tensor],
    pub saves_output: bool,
    /// Its result lies in the storage of its first input.
    pub is_in_place: bool,
    /// An input of the result's size gets the result's own gradient, as in a sum.
    pub hands_on: bool,
    /// See `Node::scratch`.
    pub scratch: usize,
}

impl Tape {
    pub fn trace(&self) -> Trace {
        self.trace.borrow().clone()
    }

    fn take(&mut self, block: Block) -> Rc<Storage> {
        let block = Block { stage: self.stage, is_marked: self.is_marking, ..block };
        let storage = Storage::on_host(block, &self.trace);
        storage.take();
        self.checkpoints.last_mut().into_iter().for_each(|made| made.push(Rc::downgrade(&storage)));
        storage
    }

    fn tensor(&mut self, shape: &[f64], width: f64, like: Block, is_on_gpu: bool) -> Tensor {
        let block = Block { bytes: shape.iter().product::<f64>() * width, width, ..like };
        let storage = if is_on_gpu { self.take(block) } else { Storage::on_host(block, &self.trace) };
        Tensor { shape: shape.into(), layout: Layout::Dense, storage, node: None }
    }

    fn node(&mut self) -> Node {
        self.nodes += 1;
        let mut node = Node::default();
        node.order = self.nodes;
        node
    }

    pub fn fresh(&mut self, shape: &[f64], width: f64, growth: Growth, is_on_gpu: bool) -> Tensor {
        self.tensor(shape, width, Block { growth, ..Block::default() }, is_on_gpu)
    }

    /// A parameter, which is trained until it is told otherwise.
    pub fn weight(&mut self, shape: &[f64], width: f64) -> Tensor {
        let mut weight = self.tensor(shape, width, Block { part: Part::Weights, ..Block::default() }, true);
        weight.storage.amend(|block| block.bytes *= self.shares.weights);
        let mut node = self.node();
        node.weight = Some(Weight::new(weight.count()));
        self.weights.push(Rc::downgrade(weight.node.insert(Rc::new(node))));
        weight
    }

    /// The result of an operation. It is on the GPU if an input is.
    pub fn apply(&mut self, shape: &[f64], width: f64, op: Op<'_>) -> Tensor {
        self.apply_on(op.inputs.iter().any(|input| input.is_on_gpu()), shape, width, op)
    }

    fn apply_on(&mut self, is_on_gpu: bool, shape: &[f64], width: f64, op: Op<'_>) -> Tensor {
        let count: f64 = shape.iter().product();
        let mut like = Block::default();
        for input in op.inputs {
            let block = input.storage.block.get();
            like.growth.batch = like.growth.batch.max(block.growth.batch);
            if input.count() == count {
                like.growth.is_pairwise |= block.growth.is_pairwise;
                like.part = if block.part == Part::Logits { block.part } else { like.part };
            }
        }
        let mut result = match op.inputs.first() {
            Some(first) if op.is_in_place => first.view(shape).detached(),
            _ => self.tensor(shape, width, like, is_on_gpu),
        };
        if self.no_grad || !result.is_float() || !op.inputs.iter().any(|input| input.needs_grad()) {
            return result;
        }
        let mut node = self.node();
        for input in op.inputs.iter().filter(|input| input.needs_grad()) {
            let block = input.storage.block.get();
            let is_handed_on = op.hands_on && input.count() == count && block.width == result.width();
            let part = if block.part == Part::Logits { block.part } else { Part::Activations };
            let part = if block.grows() { part } else { Part::Temporary };
            let gradient = Block { bytes: input.count() * block.width, part, ..block };
            let gradient = (!is_handed_on).then_some(gradient);
            node.edges.extend(input.node.clone().map(|to| Edge { to, gradient }));
        }
        let saved = op.saves.iter().copied().chain(op.saves_output.then_some(&result));
        (node.saved, node.scratch) = (RefCell::new(saved.map(|it| it.storage.clone()).collect()), op.scratch);
        result.node = Some(Rc::new(node));
        result
    }
}
