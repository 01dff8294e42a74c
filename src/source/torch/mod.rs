//! What PyTorch and its libraries do: tensors, graphs, models, layers and frameworks.
//!
//! The language reaches all of it through `hooks`, and carries the types named here without looking into them.

mod callbacks;
mod fragments;
mod frameworks;
mod functions;
mod graph;
mod hooks;
mod keeping;
mod layers;
mod loops;
mod methods;
mod models;
mod pairs;
mod piles;
mod sets;
mod settings;
mod shaping;
mod steps;
mod tensors;
mod usage;
mod value;

pub use self::callbacks::Callbacks;
pub use self::frameworks::Checkpoint;
pub use self::graph::Graph;
pub use self::hooks::calls::{is_called_for_object, is_known_package, is_package, may_wrap_calls};
pub use self::keeping::Holdings;
pub use self::loops::Loops;
pub use self::usage::Usage;
pub use self::value::{Lineage, Marks, Nature, Part, Thing, Write};
use super::Span;
use super::files::Parsed;
use super::record::{Change, Grad, Sighting, Sign, Split, Visit};
use super::trace::Tracer;

/// What holds at the point that the trace has reached.
#[derive(Debug, Clone, Copy, Default)]
pub struct State {
    grad: Grad,
    scope: Option<Split>,
    pass: Option<usize>,
    /// Inside some module's `forward`.
    in_module: bool,
    /// Inside a branch that the defaults do not take.
    pub is_optional: bool,
    /// Inside a branch that the code does not decide.
    pub is_undecided: bool,
    pub is_uncalled: bool,
    has_trained: bool,
    /// For a helper such as `meter.update(loss)`: the argument and the statement that are to blame.
    blame: Option<(Span, Span)>,
}

/// `model(x)` records no graph in these, so nothing that the trace assumes would hold.
pub fn is_other_framework(parsed: &[Parsed]) -> bool {
    let mentions =
        |word: &str| parsed.iter().any(|it| !it.listing.is_imported && it.listing.text.contains(word));
    let others = [
        "tensorflow",
        "keras",
        "GradientTape",
        "tf.nn.",
        "import jax",
        "jnp.",
        "import mlx",
        "paddle",
        "mxnet",
        "jittor",
        "mindspore",
        "oneflow",
        "megengine",
    ];
    !mentions("torch") && others.into_iter().any(mentions)
}

/// Whether a file may run a model or start a job, so that what it imports is worth reading.
#[cfg(feature = "cli")]
pub fn does_work(text: &str) -> bool {
    super::names::mentions(
        text,
        "__main__ backward( loader: loader): .fit( .eval() .cuda( optim. training_step( Trainer(",
    )
}

impl Tracer<'_> {
    /// Draws the conclusions that need the whole trace.
    /// Returns what a second trace would see more with.
    pub fn conclude(&mut self) -> Option<Usage> {
        self.judge_kept();
        self.judge_checkpoints();
        self.count_parameters();
        self.usage.lesson()
    }

    fn see(&mut self, sign: Sign, span: Span) {
        self.see_with(sign, span, None);
    }

    fn see_with(&mut self, sign: Sign, span: Span, change: Option<Change>) {
        if self.seen.insert((span, sign)) {
            self.record.sightings.push(Sighting { sign, span, change });
        }
    }

    fn mark_visit(&mut self, mark: impl FnOnce(&mut Visit)) {
        if let Some(visit) = self.frame.visit {
            mark(&mut self.record.visits[visit]);
        }
    }
}
