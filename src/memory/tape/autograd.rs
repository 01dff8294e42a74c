//! The backward pass, checkpointing and the optimizer's step.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::Tape;
use super::tensor::{FULL, Storage, Tensor};
use super::trace::{Block, Part, Stage};

#[derive(Default)]
pub struct Node {
    /// The backward pass visits later nodes first.
    pub(super) order: usize,
    pub(super) edges: Vec<Edge>,
    pub(super) saved: RefCell<Vec<Rc<Storage>>>,
    /// What its backward step takes for a moment, in multiples of the gradient that it is given.
    pub(super) scratch: usize,
    /// What a checkpoint dropped, to be computed again when the backward pass gets here.
    pub(super) dropped: Vec<Weak<Storage>>,
    pub(super) weight: Option<Weight>,
}

pub struct Edge {
    pub(super) to: Rc<Node>,
    /// The gradient that is made for it; `None` if the one that came in is handed on.
    pub(super) gradient: Option<Block>,
}

#[derive(Default)]
pub struct Weight {
    pub(super) count: f64,
    pub(super) trains: Cell<bool>,
    gradient: RefCell<Option<Rc<Storage>>>,
    state: RefCell<Option<Rc<Storage>>>,
}

impl Weight {
    pub(super) fn new(count: f64) -> Self {
        Self { count, trains: true.into(), ..Self::default() }
    }
}

/// An unrolled network's graph is deeper than the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
        while let Some(edge) = edges.pop() {
            Rc::into_inner(edge.to).iter_mut().for_each(|node| edges.append(&mut node.edges));
        }
    }
}

/// What an optimizer keeps for each trained parameter.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Optimizer {
    /// So many values in the format of the weights, and so many bytes besides.
    pub values: f64,
    pub bytes: f64,
    /// It keeps a 32-bit copy of narrower weights, and its values in 32 bits.
    pub has_master_copy: bool,
    /// The further values that its step takes for a moment.
    pub temporaries: f64,
}

impl Optimizer {
    fn value_width(&self, width: f64) -> f64 {
        if self.has_master_copy { FULL } else { width }
    }

    /// The bytes of state for one parameter of this width.
    pub fn state(&self, width: f64) -> f64 {
        let master = if self.has_master_copy && width < FULL { FULL } else { 0.0 };
        self.values * self.value_width(width) + self.bytes + master
    }
}

impl Tape {
    pub fn backward(&mut self, loss: &Tensor) {
        let Some(root) = loss.node.clone() else { return };
        self.stage = Stage::Backward;
        let seed = self.take(Block { bytes: FULL, ..loss.storage.block.get() });
        let mut pending = BTreeMap::from([(root.order, (root, seed))]);
        while let Some((_, (node, given))) = pending.pop_last() {
            for storage in node.dropped.iter().filter_map(Weak::upgrade) {
                storage.block.set(Block { stage: Stage::Backward, ..storage.block.get() });
                storage.take();
            }
            self.effort += node.edges.len() + node.dropped.len();
            let like = given.block.get();
            let made = |edge: &Edge| {
                let gradient = edge.gradient.map_or_else(|| given.clone(), |block| self.take(block));
                match &edge.to.weight {
                    Some(weight) => self.accumulate(weight, gradient),
                    None => return Some((edge.to.clone(), gradient)),
                }
                None
            };
            let gradients: Vec<_> = node.edges.iter().filter_map(made).collect();
            drop((0..node.scratch).map(|_| self.take(like)).collect::<Vec<_>>());
            drop((given, node.saved.take()));
            for (to, gradient) in gradients {
                if let Some((_, sum)) = pending.get_mut(&to.order) {
                    // The sum is made in place, unless others share both terms.
                    if Rc::strong_count(sum) > 1 {
                        let is_own = Rc::strong_count(&gradient) == 1;
                        *sum = if is_own { gradient } else { self.take(sum.block.get()) };
                    }
                } else {
                    pending.insert(to.order, (to, gradient));
                }
            }
        }
        self.stage = Stage::Forward;
    }

    fn accumulate(&mut self, weight: &Weight, gradient: Rc<Storage>) {
        let width = gradient.block.get().width;
        drop(gradient);
        let bytes = weight.count * width * self.shares.gradients;
        let block = Block { bytes, width, part: Part::Gradients, ..Block::default() };
        weight.gradient.borrow_mut().get_or_insert_with(|| self.take(block));
    }

    fn live_weights(&mut self) -> Vec<Rc<Node>> {
        self.effort += self.weights.len() / 256;
        self.weights.iter().filter_map(Weak::upgrade).collect()
    }

    /// Updates every weight that has a gradient.
    pub fn step(&mut self, optimizer: Optimizer) {
        self.stage = Stage::Update;
        let mut temporary = 0.0;
        for node in self.live_weights() {
            let Some(weight) = &node.weight else { continue };
            let Some(width) = weight.gradient.borrow().as_ref().map(|it| it.block.get().width) else {
                continue;
            };
            let count = weight.count * self.shares.optimizer;
            let state = Block {
                bytes: count * optimizer.state(width),
                width,
                part: Part::Optimizer,
                ..Block::default()
            };
            weight.state.borrow_mut().get_or_insert_with(|| self.take(state));
            temporary += count * optimizer.temporaries * optimizer.value_width(width);
        }
        self.take(Block { bytes: temporary, part: Part::Temporary, ..Block::default() });
        self.stage = Stage::Forward;
    }

    pub fn zero_grad(&mut self) {
        for node in self.live_weights() {
            node.weight.iter().for_each(|weight| drop(weight.gradient.take()));
        }
    }

    /// Starts a stretch whose activations are dropped, and computed again in the backward pass.
    pub fn begin_checkpoint(&mut self) {
        self.checkpoints.push(Vec::new());
    }

    /// Ends it. All that is still held of it, but for `output`, must be held by the graph alone.
    pub fn end_checkpoint(&mut self, inputs: &[&Tensor], output: &Tensor) -> Tensor {
        let made = self.checkpoints.pop().unwrap_or_default();
        let Some(last) = output.node.clone() else { return output.clone() };
        let is_dropped = |storage: Rc<Storage>| !Rc::ptr_eq(&storage, &output.storage) && storage.free();
        let dropped = made.into_iter().filter(|it| it.upgrade().is_some_and(is_dropped)).collect();
        // The inputs stay until the backward pass has left the stretch.
        if let Some(first) =
            inputs.iter().find_map(|input| input.node.as_ref().filter(|_| !input.is_weight()))
        {
            first.saved.borrow_mut().extend(inputs.iter().map(|input| input.storage.clone()));
        }
        let mut node = self.node();
        (node.edges, node.dropped) = (vec![Edge { to: last, gradient: None }], dropped);
        if !inputs.iter().any(|input| input.needs_grad()) {
            node.saved.get_mut().extend(inputs.iter().map(|input| input.storage.clone()));
        }
        Tensor { node: Some(Rc::new(node)), ..output.clone() }
    }
}
