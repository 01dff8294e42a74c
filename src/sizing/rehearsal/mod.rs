//! Rehearses a job's first steps on the tape, with the options that the run had.
//!
//! `source` follows every path through the code to see what may happen. This follows the one path that the run took,
//! with exact shapes, to see what it weighs. `statements`, `expressions`, `calls`, `modules` and `builtins` are Python,
//! and `options` hands it the run's. `libraries`, `models`, `functions`, `shapes` and the Python text in
//! `stand_ins.txt` are PyTorch and its neighbours.

mod builtins;
mod calls;
mod expressions;
mod functions;
mod libraries;
mod models;
mod modules;
mod options;
mod shapes;
mod statements;
#[cfg(test)]
mod tests;
mod value;

use std::cell::OnceCell;
use std::rc::{Rc, Weak};

use ruff_python_ast::Suite;

use self::value::{Kind, Object, Value};
use super::given::Given;
use crate::memory::tape::{Optimizer, Tape, Tensor, Trace};
use crate::source::Listing;

/// `docs/estimates.md` states these for users. A step is one expression or statement, or one item copied.
const MAX_STEPS: usize = 400_000;
const MAX_DEPTH: usize = 160;
const MAX_ITEMS: usize = 1024;
const MAX_BYTES: f64 = 1e18;

const STAND_INS: &str = include_str!("stand_ins.txt");

/// What the rest of the evidence says of the run.
#[derive(Clone, Default)]
pub struct Run<'r> {
    pub given: Given<'r>,
    pub batch: Option<f64>,
    pub eval_batch: Option<f64>,
    pub length: Option<f64>,
    /// One input's spatial sizes.
    pub sides: Vec<f64>,
    pub gpus: Option<f64>,
    pub optimizer: Optimizer,
    /// A framework turns autocast on, so that the code does not show it; or it is off, whatever the code says.
    pub autocast: Option<bool>,
    /// The listings and rows of the statement that failed.
    pub failed_at: Vec<(usize, usize)>,
}

#[derive(Default)]
pub struct Rehearsal {
    pub trace: Trace,
    /// The batch of the training steps, if there were any.
    pub trained_batch: Option<f64>,
    /// The shape that each batch went into the model with.
    pub inputs: Vec<Vec<f64>>,
    /// Nothing says how large the input is, so a size was made up.
    pub presumes_size: bool,
    /// A branch in the model was guessed, or a layer's memory is known only roughly.
    pub is_rough: bool,
    /// A model ran under autocast.
    pub autocasts: bool,
    /// By how much the network shrinks an image's side.
    pub stride: f64,
    pub layers: usize,
}

/// `None` if no model runs, or if a part of it cannot be followed.
pub fn rehearse(listings: &[Listing], script: usize, run: &Run<'_>) -> Option<Rehearsal> {
    let trees = vec![OnceCell::new(); listings.len() + 1];
    let mut stage = Interpreter {
        listings,
        trees: &trees,
        run: run.clone(),
        names: listings.iter().map(|listing| modules::dotted(&listing.name)).collect(),
        modules: vec![None; trees.len()],
        ..Interpreter::default()
    };
    stage.module(listings.len(), "");
    stage.module(script, "__main__");
    let is_whole = !stage.is_over() && stage.seen.layers > 0;
    let rehearsal = Rehearsal { trace: stage.tape.trace(), ..std::mem::take(&mut stage.seen) };
    // Scopes and their functions refer to each other.
    stage.objects.iter().filter_map(Weak::upgrade).for_each(|object| drop(object.emptied()));
    // Code that would raise an error may have sizes that no tensor has.
    let is_possible = rehearsal.trace.blocks.iter().all(|block| (0.0..MAX_BYTES).contains(&block.bytes));
    (is_whole && is_possible).then_some(rehearsal)
}

#[derive(Default)]
struct Interpreter<'a> {
    listings: &'a [Listing],
    /// Each listing's statements once it is imported, and last those of the stand-ins.
    trees: &'a [OnceCell<Suite>],
    run: Run<'a>,
    names: Vec<String>,
    modules: Vec<Option<Value<'a>>>,
    objects: Vec<Weak<Object<'a>>>,
    frame: Frame<'a>,
    tape: Tape,
    seen: Rehearsal,
    is_lost: bool,
    steps: usize,
    depth: usize,
    /// How many constructors of models, and how many calls of models, are under way.
    building: usize,
    running: usize,
    /// Calls of a model from outside any other, and backward passes, so far.
    passes: usize,
    backward_passes: usize,
    is_evaluating: bool,
    /// The batch of the loader that was drawn from last.
    drawn: Option<f64>,
    /// The latest pass's result, in case the trail to the loss is lost.
    output: Option<Tensor>,
}

#[derive(Default)]
struct Frame<'a> {
    file: usize,
    scope: Value<'a>,
    returned: Option<Value<'a>>,
}

impl<'a> Interpreter<'a> {
    /// Runs `work` one level deeper, unless that is too deep or too much.
    fn nested<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.steps += 1;
        self.is_lost |= self.depth >= MAX_DEPTH;
        if self.is_over() {
            return T::default();
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn is_over(&self) -> bool {
        self.is_lost || self.steps.max(self.tape.effort) > MAX_STEPS
    }

    fn is_in_model(&self) -> bool {
        self.building + self.running > 0
    }

    fn make(
        &mut self,
        kind: Kind<'a>,
        items: Vec<Value<'a>>,
        fields: Vec<(Rc<str>, Value<'a>)>,
    ) -> Value<'a> {
        self.steps += items.len() + fields.len();
        if items.len() > MAX_ITEMS {
            return Value::Unknown;
        }
        let fields = std::cell::RefCell::new(fields.into_iter().collect());
        let object = Rc::new(Object { kind, items: items.into(), fields });
        self.objects.push(Rc::downgrade(&object));
        Value::Object(object)
    }

    fn list(&mut self, items: impl IntoIterator<Item = Value<'a>>) -> Value<'a> {
        self.make(Kind::List, items.into_iter().take(MAX_ITEMS + 1).collect(), Vec::new())
    }

    fn sizes(&mut self, sizes: &[f64]) -> Value<'a> {
        self.list(sizes.iter().copied().map(Value::Number))
    }

    fn stream(&mut self, item: Value<'a>) -> Value<'a> {
        self.make(Kind::Stream, vec![item], Vec::new())
    }
}
