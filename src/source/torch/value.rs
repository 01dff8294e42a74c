//! What the libraries' own values are, and what they note on Python's.

use std::rc::Rc;

use super::shaping::Shaping;
use crate::source::Span;
use crate::source::python::{Kind, ObjectId, Role, Value};
use crate::source::record::{Bulk, Grad, Keeping, Split};

pub type NodeId = usize;

pub const TENSOR: Kind = Kind::Library(Thing::Tensor);
pub const MODEL: Role = Role::Library(Part::Model);
pub const SEQUENTIAL: Role = Role::Library(Part::Sequential);
pub const PARALLEL: Role = Role::Library(Part::Parallel);
pub const LOSS: Role = Role::Library(Part::Loss);
pub const OPTIMIZER: Role = Role::Library(Part::Optimizer);

/// A library's value without an identity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Thing {
    Tensor,
    /// The length of a data set.
    Length,
    Parameters(ObjectId),
    GradMode(Grad),
}

/// A library's object.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    /// A model whose layers the code does not show, or an instance of the code's own model class.
    Model,
    /// One of PyTorch's layers, with its parameter count if that is known.
    Layer(Shaping, Option<f64>),
    Sequential,
    Parallel,
    Loss,
    Optimizer,
}

/// What is noted on a value. The language only carries it along.
#[derive(Debug, Clone, Default)]
pub struct Marks {
    pub(super) graph: Option<NodeId>,
    pub(super) shape: Option<Rc<[f64]>>,
    pub(super) whole: Option<Split>,
    /// Whether it is on the GPU, where the code says.
    pub(super) on_gpu: Option<bool>,
    /// The latest pass that it was computed from.
    pub(super) pass: Option<usize>,
    /// It was made with `requires_grad`, so that a result can be differentiated by it.
    pub(super) is_variable: bool,
    /// DataParallel gathered it, or it was computed from what was gathered.
    pub(super) gathered: bool,
    /// It is the product of queries and keys.
    pub(super) is_scores: bool,
    /// The `torch.load` that it comes from.
    pub(super) checkpoint: Option<usize>,
    pub(super) bulk: Bulk,
    /// It counts as large only for a vague name, or for coming out of a layer that may have few channels or positions.
    pub(super) is_size_assumed: bool,
    /// It is one position of a tensor. It keeps all of that alive, but what is computed from it does not.
    pub(super) is_view_of_part: bool,
    /// Its pass has scaled it up, as towards the size of a picture.
    pub(super) is_upsampled: bool,
    /// The latest call of unknown kind that it comes from.
    pub(super) source: Option<usize>,
    /// It is a set of thumbnails, or comes from one.
    pub(super) is_tiny: bool,
    /// Where it has just got a dimension of size 1.
    pub(super) new_axis: Option<i8>,
    /// It was collected in a loop, or comes from what was.
    pub(super) pile: Option<usize>,
    /// A model that the code does not show returned it, so it may be a tuple or a record of tensors.
    pub(super) may_be_bundle: bool,
}

/// What is noted on an object.
#[derive(Debug, Clone, Default)]
pub struct Nature {
    /// A model's mode, or the data that a loader gives.
    pub(super) mode: Option<Split>,
    pub(super) is_frozen: bool,
    /// It was loaded without a word on its format.
    pub(super) is_uncast: bool,
    pub(super) on_gpu: Option<bool>,
    /// The class or function that made it, where the code does not define that.
    pub(super) maker: Option<Rc<str>>,
}

/// What is noted on a class.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    pub(super) is_model: bool,
    /// It has a base that the code does not define, other than `nn.Module`.
    pub(super) is_foreign: bool,
    pub(super) is_trainer: bool,
}

/// The assignment that put a graph into a slot.
#[derive(Debug, Clone, Copy)]
pub struct Write {
    pub(super) how: Keeping,
    pub(super) target: Span,
    pub(super) value: Span,
    pub(super) statement: Span,
}

impl Value {
    pub(super) fn is_tensor(&self) -> bool {
        self.kind == TENSOR || self.marks.graph.is_some()
    }

    pub(super) fn with_graph(mut self, graph: Option<NodeId>) -> Self {
        self.marks.graph = graph;
        self
    }

    /// Something of another kind that comes from the same data.
    pub(super) fn derived(&self, kind: Kind) -> Self {
        Self {
            traits: self.traits,
            marks: Marks { graph: None, shape: None, new_axis: None, may_be_bundle: false, ..self.marks },
            ..kind.into()
        }
    }
}

impl Role {
    pub(super) fn is_model(&self) -> bool {
        matches!(self, Self::Library(Part::Model | Part::Layer(..) | Part::Sequential | Part::Parallel))
    }
}
