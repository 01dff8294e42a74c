//! Follows values through the code as an interpreter would, knowing only what the text shows.
//!
//! Both arms of an undecided branch are taken, the code's own functions are entered, and a loop runs twice, so that
//! what the second iteration still holds of the first can be seen.

use std::rc::Rc;

use ruff_python_ast::{StmtClassDef, StmtFunctionDef};
use ruff_text_size::Ranged;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::Parsed;
use super::python::{Closure, Object, ObjectId, Project, Slot, Value};
use super::record::{Record, Sign};
use super::torch::{self, Lineage, State, Usage};
use super::{Origin, Span};

/// How deep statements, expressions and calls may nest together before a value counts as unknown.
const MAX_DEPTH: usize = 100;
/// Steps for each byte of code. When they are spent, calls are no longer entered and loops run once.
const FUEL_PER_BYTE: usize = 2;
const BASE_FUEL: usize = 60_000;
/// A step can leave several hundred bytes in the record.
const MAX_FUEL: usize = 500_000;
/// One step can copy a container or scan a long text, so that is counted too, in values copied. Past this the
/// trace is given up.
const MAX_EFFORT: usize = 1_500_000;
/// How many objects are looked at, and how many bytes are read, for the effort of copying one value.
pub const SCANNED_PER_COPY: usize = 4;
pub const BYTES_PER_COPY: usize = 32;

/// `None` if the code takes too much effort. Half a trace would show faults that the other half mends.
pub fn run(parsed: &[Parsed]) -> Option<Record> {
    if parsed.is_empty() || torch::is_other_framework(parsed) {
        return Some(Record::default());
    }
    match follow(parsed, Usage::default())? {
        (_, Some(lesson)) => Some(follow(parsed, lesson)?.0),
        (record, None) => Some(record),
    }
}

fn follow(parsed: &[Parsed], usage: Usage) -> Option<(Record, Option<Usage>)> {
    let bytes: usize = parsed.iter().map(|parsed| parsed.listing.text.len()).sum();
    let project = Project::new(parsed.iter().map(|parsed| &*parsed.listing.name));
    let fuel = MAX_FUEL.min(BASE_FUEL + FUEL_PER_BYTE * bytes);
    let mut tracer = Tracer { parsed, project, fuel, usage, ..Tracer::default() };
    tracer.run_modules();
    tracer.run_uncalled();
    let lesson = tracer.conclude();
    (!tracer.is_exhausted()).then_some((tracer.record, lesson))
}

#[derive(Default)]
pub struct Tracer<'a> {
    pub parsed: &'a [Parsed],
    pub record: Record,
    pub graph: torch::Graph,
    pub objects: Vec<Object>,
    /// The objects that stand for values of unknown kind, by label and birth.
    pub stand_ins: FxHashMap<(Rc<str>, usize), ObjectId>,
    /// Each write with what it replaced, so that a branch can be undone and a loop can see what it wrote.
    pub journal: Vec<(ObjectId, Rc<str>, Option<Slot>)>,
    pub functions: Vec<Function<'a>>,
    pub closures: Vec<Closure<'a>>,
    pub classes: Vec<Class<'a>>,
    /// The definitions whose bodies were entered, with the steps that their calls took to no purpose.
    pub entered: FxHashMap<Span, usize>,
    /// Each listing's global scope, once it has started to run.
    pub modules: Vec<Option<ObjectId>>,
    pub project: Project<'a>,
    /// The listing that is run as the program.
    pub script: usize,
    pub frame: Frame,
    pub callers: Vec<Frame>,
    pub state: State,
    pub usage: Usage,
    pub loops: torch::Loops,
    pub holdings: torch::Holdings,
    pub callbacks: torch::Callbacks,
    pub checkpoints: Vec<torch::Checkpoint>,
    pub seen: FxHashSet<(Span, Sign)>,
    /// A model has a part whose size the code does not show.
    pub has_unknown_parts: bool,
    pub clock: usize,
    pub depth: usize,
    pub fuel: usize,
    pub effort: usize,
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub definition: &'a StmtFunctionDef,
    pub listing: usize,
    pub scope: ObjectId,
    pub class: Option<usize>,
}

pub struct Class<'a> {
    pub definition: &'a StmtClassDef,
    pub members: ObjectId,
    pub bases: Vec<usize>,
    pub lineage: Lineage,
    pub instance: Option<ObjectId>,
}

/// One function that is being followed.
#[derive(Default)]
pub struct Frame {
    pub listing: usize,
    pub scope: ObjectId,
    pub function: Option<usize>,
    pub receiver: Option<ObjectId>,
    pub statement: Span,
    pub visit: Option<usize>,
    /// The name that the expression under way will be bound to.
    pub target: Option<Rc<str>>,
    pub returned: Option<Value>,
    pub globals: FxHashSet<Rc<str>>,
}

impl<'a> Tracer<'a> {
    pub fn span(&self, node: &impl Ranged) -> Span {
        Span { listing: self.frame.listing, range: node.range() }
    }

    pub fn text(&self, span: Span) -> &'a str {
        &self.parsed[span.listing].listing.text[span.range]
    }

    pub fn source(&self, node: &impl Ranged) -> &'a str {
        self.text(self.span(node))
    }

    pub fn origin(&self) -> Origin {
        self.parsed[self.frame.listing].listing.origin
    }

    pub fn tick(&mut self) -> usize {
        self.clock += 1;
        self.clock
    }

    pub fn spend(&mut self, effort: usize) {
        self.effort += effort;
    }

    pub fn is_exhausted(&self) -> bool {
        self.effort > MAX_EFFORT
    }

    /// Runs `work` one level deeper, unless that is too deep or too much.
    pub fn nested<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH || self.is_exhausted() {
            return T::default();
        }
        self.fuel = self.fuel.saturating_sub(1);
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }
}
