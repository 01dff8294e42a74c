//! Where the trace starts: each file's top level, then every function that nothing has called.

use std::collections::HashSet;

use ruff_python_ast::{Stmt, StmtFunctionDef};

use super::arguments::Argument;
use super::loops::Course;
use super::statements::Flow;
use super::value::{Kind, ObjectId, Role, Value};
use crate::source::record::{Bulk, Grad, Sign, Split};
use crate::source::torch::graph::Node;
use crate::source::trace::{Frame, Function, State, Tracer};
use crate::source::{Origin, Span, names};

/// Methods that Lightning, Hugging Face and their like call with autograd off.
const EVALUATION_HOOKS: &str = "validation_step test_step predict_step val_step prediction_step";

const CUES: &str = "backward( Loader( Parallel( torch.load( process_group( set_device( Trainer( Arguments( .eval() \
    softmax( nn.Linear( nn.Embedding( autocast( add_argument( optim. OutOfMemory .cuda(";
/// The steps for one function that nothing calls, and for one that only builds or applies layers.
const ROOT_FUEL: usize = 20_000;
const PART_FUEL: usize = 800;

impl Tracer<'_> {
    pub fn run_modules(&mut self) {
        self.modules = vec![None; self.parsed.len()];
        // A traceback names its files innermost first, so the script that imports the others comes last.
        for listing in (0..self.parsed.len()).rev() {
            self.state = State::default();
            self.run_module(listing);
            self.finish_root();
        }
    }

    pub fn run_module(&mut self, listing: usize) -> ObjectId {
        if let Some(scope) = self.modules[listing] {
            return scope;
        }
        let (scope, body) = (self.new_scope(None), &self.parsed[listing].body);
        self.modules[listing] = Some(scope);
        let outer = std::mem::replace(&mut self.frame, Frame { listing, scope, ..Frame::default() });
        // People paste their files in any order.
        if self.parsed[listing].listing.origin == Origin::Paste {
            for definition in
                body.iter().filter(|statement| matches!(statement, Stmt::FunctionDef(_) | Stmt::ClassDef(_)))
            {
                self.statement(definition);
            }
        }
        for statement in body {
            self.nested(|this| this.statement(statement));
        }
        self.frame = outer;
        scope
    }

    pub fn run_uncalled(&mut self) {
        let called: HashSet<&str> =
            self.parsed.iter().flat_map(|parsed| called_names(&parsed.listing.text)).collect();
        let orphan = self.create(Role::Model);
        // Functions that others call come second, as they are best followed from there.
        for only_entries in [true, false] {
            let mut function = 0;
            while let Some(&Function { definition, listing, scope, .. }) = self.functions.get(function) {
                self.frame = Frame { listing, scope, ..Frame::default() };
                let is_entry =
                    !called.contains(definition.name.as_str()) && definition.name.as_str() != "forward";
                if (is_entry || !only_entries)
                    && !self.is_exhausted()
                    && !self.entered.contains(&self.span(&definition.name))
                    && self.is_promising(definition)
                {
                    self.state = State { is_uncalled: true, ..State::default() };
                    // A library has many models, and no one of them may use up the steps for all.
                    let is_part = names::among(&definition.name, "__init__ forward")
                        || !self.source(definition).contains("for ");
                    let reserve = self.fuel.saturating_sub(if is_part { PART_FUEL } else { ROOT_FUEL });
                    self.fuel -= reserve;
                    self.run_root(function, orphan);
                    self.fuel += reserve;
                    self.finish_root();
                }
                function += 1;
            }
        }
    }

    /// Whether a function could show anything on its own. Most of a library's cannot.
    fn is_promising(&self, definition: &StmtFunctionDef) -> bool {
        let (text, name) = (self.source(definition), definition.name.as_str());
        let mentions = |words: &str| words.split(' ').any(|word| text.contains(word));
        let keeps_on_self = |line: &str| {
            line.split_once(['=', '(']).is_some_and(|(start, _)| {
                start.contains("self.") && (start.ends_with([' ', '+']) || start.ends_with(".append"))
            })
        };
        self.parsed[self.frame.listing].listing.origin != Origin::File
            || names::work(name).is_some()
            || name == "main"
            || name == "forward" && text.lines().any(keeps_on_self)
            || mentions(CUES)
            || mentions("for while") && mentions("model( net( loss loader")
    }

    fn run_root(&mut self, function: usize, orphan: ObjectId) {
        let Function { definition, class, .. } = self.functions[function];
        let takes_self =
            definition.parameters.args.first().is_some_and(|first| first.name().as_str() == "self");
        let fuel = self.fuel;
        self.fuel = fuel.min(2 * PART_FUEL);
        let receiver = match class {
            Some(class) => self.classes[class].instance.or_else(|| self.instantiate(class, &[]).object()),
            None => takes_self.then_some(orphan),
        };
        if let Some(receiver) = receiver {
            self.change_parts(receiver, |part| part.mode = None);
        }
        self.fuel = self.fuel.max(fuel);
        let first_pass = self.record.passes.len();
        match (receiver, definition.name.as_str()) {
            (Some(_), "__init__") if class.is_some() => {}
            (Some(model), "training_step") => self.run_hook(function, model, Split::Training),
            (Some(model), name) if names::among(name, EVALUATION_HOOKS) => {
                self.run_hook(function, model, Split::Evaluation)
            }
            (Some(model), "forward") if self.objects[model].role != Role::Plain => {
                self.run_forward(function, model)
            }
            _ => {
                let result = self.invoke(function, receiver, &[]);
                for node in self.graph.ancestors(&self.graphs(&result), 0, false) {
                    if let Some(pass) = self.graph.nodes[node].pass.filter(|pass| *pass >= first_pass) {
                        self.record.passes[pass].escapes = true;
                    }
                }
            }
        }
    }

    /// In a paste, a backward pass without a loop around it is taken from one.
    fn finish_root(&mut self) {
        if let Some((span, change)) = self.loops.retaining.take()
            && self.parsed[span.listing].listing.origin != Origin::File
        {
            self.see_with(Sign::NeedlessRetainGraph, span, change);
        }
    }

    /// Calls a step method as its framework does.
    fn run_hook(&mut self, function: usize, model: ObjectId, split: Split) {
        let definition = self.functions[function].definition;
        let span = self.span(&definition.name);
        let (sign, grad) = if split == Split::Training {
            (Sign::Trains, Grad::On)
        } else {
            (Sign::FrameworkEvaluates, Grad::Off)
        };
        self.see(sign, span);
        self.state.grad = grad;
        let epoch_end = self.own_method(model, &definition.name.replace("_step", "_epoch_end"));
        let holder = epoch_end
            .map(|hook| self.functions[hook])
            .map(|hook| Span { listing: hook.listing, range: hook.definition.name.range });
        let outputs = self.container(Role::List, Vec::new(), true);
        let course = Course { over_data: true, is_implied: true, split: Some(split), ..Course::default() };
        self.repeat(course, &mut |this, _| {
            let result = this.invoke(function, Some(model), &[]);
            if split == Split::Training {
                this.frame.statement = span;
                this.backward(&result, false);
            }
            // Defining the epoch's hook makes Lightning keep what each step returns, detached.
            if let Some(holder) = holder {
                for leaf in this.leaves(&result) {
                    let is_large = leaf.is_tensor()
                        && leaf.traits.bulk > Bulk::Scalar
                        && leaf.traits.on_gpu != Some(false);
                    if is_large && split == Split::Training && !names::is_loss(leaf.label()) {
                        this.see(Sign::FrameworkKeeps, holder);
                    } else if split == Split::Evaluation {
                        this.frame.statement = holder;
                        this.collect(&outputs, leaf, holder, holder);
                    }
                }
            }
            Flow::Next
        });
    }

    /// Runs a module as a training loop would, to see what it keeps on itself.
    fn run_forward(&mut self, function: usize, model: ObjectId) {
        let definition = self.functions[function].definition;
        let span = self.span(&definition.name);
        self.repeat(Course { is_implied: true, ..Course::default() }, &mut |this, _| {
            let node = this.graph.add(Node { is_live: true, is_heavy: true, ..Node::default() });
            let value = Value { graph: Some(node), ..Kind::Tensor.into() };
            this.state.in_module = true;
            let result = this.invoke(function, Some(model), &[Argument { keyword: None, value, span }]);
            this.state.in_module = false;
            this.frame.statement = span;
            this.backward(&result, false);
            Flow::Next
        });
    }
}

/// The names that stand before an opening bracket, other than in a definition.
fn called_names(text: &str) -> impl Iterator<Item = &str> {
    text.split('(').filter_map(|before| {
        let rest = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        (!rest.ends_with("def ")).then(|| &before[rest.len()..])
    })
}
