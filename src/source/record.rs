//! What following the code showed. `facts::code` decides what it amounts to.

use std::collections::HashSet;
use std::ops::Range;

use super::Span;

#[derive(Debug, Default)]
pub struct Record {
    pub passes: Vec<Pass>,
    pub loops: Vec<Loop>,
    pub kept: Vec<Kept>,
    pub piles: Vec<Pile>,
    /// The kept expressions that may be tuples or records, which lack a tensor's methods.
    pub bundles: HashSet<Span>,
    pub visits: Vec<Visit>,
    pub sightings: Vec<Sighting>,
    pub settings: Vec<Setting>,
    /// Each model that a notebook or a script binds to a global name.
    pub models: Vec<Model>,
    /// Every layer of a known size.
    pub layers: Vec<Layer>,
    /// The parameters of the models that run, if every layer of them is known.
    pub parameters: Option<f64>,
    /// The steps ran out before a script's end, so its later calls were not entered.
    pub is_cut_short: bool,
}

#[derive(Debug)]
pub struct Model {
    pub id: usize,
    pub made: Span,
    /// The statement after which no name holds it.
    pub dropped: Option<Span>,
}

/// The two kinds of work, and the data for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Training,
    Evaluation,
}

/// Whether autograd records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grad {
    #[default]
    On,
    Off,
    Unsure,
}

/// How large a tensor is, as far as its making shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bulk {
    Scalar,
    /// A few numbers a sample, such as class scores.
    Small,
    #[default]
    Unknown,
    /// Feature maps, hidden states or vocabulary-sized logits.
    Large,
}

/// One call of a model from outside any other.
#[derive(Debug, Clone, Default)]
pub struct Pass {
    pub span: Span,
    pub statement: Span,
    /// The visit of that statement.
    pub visit: Option<usize>,
    /// Tells one model from another.
    pub model: usize,
    pub in_loop: Option<usize>,
    pub grad: Grad,
    /// What the last `train()` or `eval()` chose.
    pub mode: Option<Split>,
    /// What the names of the functions and loaders around it say.
    pub scope: Option<Split>,
    /// The set that an argument holds all of.
    pub whole: Option<Split>,
    pub input: Option<Vec<f64>>,
    pub output: Bulk,
    pub is_parallel: bool,
    /// Only its use suggests that what is called is a model.
    pub is_inferred: bool,
    /// The parts of what it returns cannot be told apart.
    pub is_opaque: bool,
    /// The code asks for the gradient of one of its inputs.
    pub differentiates: bool,
    /// It left a graph.
    pub records: bool,
    /// A backward pass goes through it.
    pub is_visited: bool,
    /// Its graph is returned to a caller that the code does not show.
    pub escapes: bool,
    /// It is in a function that the code never calls, which a caller may wrap in anything.
    pub is_uncalled: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Loop {
    pub parent: Option<usize>,
    /// It goes through a data set.
    pub over_data: bool,
    pub is_endless: bool,
    /// It stands for a framework or a caller that the code does not show.
    pub is_implied: bool,
    /// It is in a method of a model, and so most likely goes through layers or time steps.
    pub is_in_model: bool,
    /// It has a backward pass or an optimizer step, not counting those of inner loops.
    pub steps: bool,
    /// It or an inner loop has one.
    pub trains: bool,
    pub passes: Range<usize>,
}

/// Something from one iteration that is still held in the next.
#[derive(Debug, Clone)]
pub struct Kept {
    pub how: Keeping,
    pub holder: String,
    /// The expression that is kept.
    pub span: Span,
    pub statement: Span,
    pub in_loop: usize,
    pub what: Held,
    pub bulk: Bulk,
    /// The code shows that it is large: more than a convolution or a vague name speaks for that.
    pub is_plainly_large: bool,
    /// The latest pass that it comes from.
    pub pass: Option<usize>,
    /// A backward pass goes through the kept value itself.
    pub is_trained_through: bool,
    /// It comes from a call that was not followed, and nothing shows that it is a tensor.
    pub is_guessed: bool,
}

/// An expression whose tensors a loop collects.
#[derive(Debug, Clone)]
pub struct Pile {
    pub span: Span,
    pub in_loop: usize,
    /// The code does not say that they are in RAM.
    pub is_on_gpu: bool,
    /// They later meet weights, a tensor that this loop did not collect, or code that is not shown.
    pub meets_gpu: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    Summed,
    Collected,
    /// Computed from its own earlier value.
    Carried,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Held {
    /// A graph with activations that no backward pass frees.
    Activations,
    /// A graph that a backward pass frees within the iteration.
    FreedGraph,
    /// A graph that a backward pass frees only after the loop.
    GraphUntilLater,
    /// A tensor on the GPU, without a graph.
    Tensor,
    Model,
}

/// One time that the trace went through a statement.
#[derive(Debug, Clone, Default)]
pub struct Visit {
    /// The statement, or the header of a block.
    pub span: Span,
    /// The visit of the statement that called its function.
    pub caller: Option<usize>,
    pub in_loop: Option<usize>,
    /// The passes that it makes, or the one that it is part of.
    pub passes: Range<usize>,
    pub scope: Option<Split>,
    pub grad: Grad,
    /// It is a backward pass or an optimizer's step.
    pub steps: bool,
    pub uses_gathered: bool,
    pub after_training: bool,
    /// It is in a model's own method, which computes one batch's result.
    pub is_in_model: bool,
    pub is_uncalled: bool,
}

#[derive(Debug, Clone)]
pub struct Sighting {
    pub sign: Sign,
    pub span: Span,
    pub change: Option<Change>,
}

/// What a single place shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sign {
    Trains,
    NeedlessRetainGraph,
    LogsTensor,
    SumsBatches,
    WholeSetLoader,
    WholeTrainingLoader,
    SetOnGpu,
    TinyEvaluation,
    FrameworkEvaluates,
    FrameworkCollects,
    FrameworkCollectsLarge,
    KeepsTensors,
    MayKeepGraph,
    MayRecordGraph,
    RemakesModel,
    DeletesModelOnly,
    AllPairs,
    HugeTensor,
    CastsOnGpu,
    LossOnGathered,
    PartWrapped,
    ProcessGroup,
    SelectsDevice,
    DefaultDevice,
    LoadWithoutMapLocation,
    CheckpointKept,
    RetriesInExcept,
    ManualAttention,
    VariableSize,
}

/// A mechanical edit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Replace(Span, String),
    /// Lines to put above the statement.
    Before(Span, String),
    /// A header to put the statement under.
    Wrap(Span, String),
    /// Changes that are only right together. The first is the one to show.
    All(Vec<Change>),
    /// One to show but not to make, for this reason.
    Unsure(Box<Change>, &'static str),
}

#[derive(Debug, Clone)]
pub struct Setting {
    /// A key of `rules/tables/options.toml`.
    pub key: &'static str,
    /// The name that the code has for it, if any.
    pub spelling: String,
    pub value: Stated,
    pub span: Span,
    /// It is handed to what uses it, and not only given a telling name.
    pub is_used: bool,
    /// The command line or a caller may override it.
    pub is_default: bool,
}

#[derive(Debug, Clone)]
pub enum Stated {
    Amount(Amount),
    /// As a log would print it.
    Text(String),
}

/// A number, or a multiple of one that the code does not show.
#[derive(Debug, Clone, PartialEq)]
pub struct Amount {
    pub factor: f64,
    pub unknown: Option<String>,
    /// The literal that it was computed from.
    pub origin: Option<Span>,
}

#[derive(Debug, Clone)]
pub struct Layer {
    pub span: Span,
    pub name: String,
    pub parameters: f64,
    /// A `Linear`'s `in_features`.
    pub inputs: Option<f64>,
    /// A size of it is only a default.
    pub is_default: bool,
}
