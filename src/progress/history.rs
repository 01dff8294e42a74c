//! How far the run got: its steps, epochs, evaluations and repeats.

use super::passes::{Loop, Numbering};
use crate::fact::{Fact, Facts, Value};
use crate::parse::progress::{Count, Stage, Tick};
use crate::parse::words::contains_any;
use crate::shape::by_shape;
use crate::text::Line;

/// How many differently labelled bars are followed at once.
const BARS: usize = 16;
/// A count below this that is only a lower bound would be mistaken for a failure in the first steps.
const FEW_STEPS: u64 = 10;
/// The units of a bar that advances by a whole batch at a time.
const SAMPLE_RATES: [&str; 6] = ["img/s", "s/img", "image/s", "images/s", "sample/s", "samples/s"];

/// How far the run had got at some line.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    /// Some progress has been shown, if only that of loading.
    pub started: bool,
    /// Some work beyond loading has begun.
    pub working: bool,
    pub step: Option<u64>,
    pub epoch: Option<u64>,
    pub eval_step: Option<u64>,
    pub evaluating: bool,
    /// Evaluations begun so far.
    pub evaluations: u64,
    pub repeats: Option<u64>,
}

struct BarLoop<'a> {
    name: &'a str,
    /// Its label, or the results printed while it ran, show that it is the job's main loop.
    is_main: bool,
    run: Loop<'a>,
}

/// An evaluation that is under way.
struct Evaluation<'a> {
    line: &'a Line,
    count: Option<Count>,
    is_sanity_check: bool,
    /// Training lines since its last own. One may be only the training bar drawing itself again.
    interruptions: u64,
}

#[derive(Default)]
pub struct History<'a> {
    failed: bool,
    failed_in_evaluation: bool,
    failed_in_training: bool,
    failed_in_loading: bool,
    /// The most recently drawn is last.
    bars: Vec<BarLoop<'a>>,
    logged: Option<Loop<'a>>,
    /// Lines with a result but no counter.
    results: Option<(u64, &'a Line)>,
    epochs: Numbering<'a>,
    folds: Numbering<'a>,
    requests: Option<(u64, &'a Line)>,
    request_failed: bool,
    stage: Option<(Stage, &'a Line)>,
    evaluation: Option<Evaluation<'a>>,
    evaluations: Option<(u64, &'a Line)>,
    /// The lines of training since the latest evaluation ended.
    since_evaluation: u64,
    started: bool,
    working: bool,
    grad_fn: Vec<&'a Line>,
    pub resumed: Option<&'a Line>,
}

impl<'a> History<'a> {
    pub fn new(phase: Option<&str>, failed: bool) -> Self {
        Self {
            failed,
            failed_in_evaluation: phase == Some("evaluation"),
            failed_in_loading: phase == Some("load"),
            failed_in_training: matches!(phase, Some("backward" | "optimizer_step")),
            ..Self::default()
        }
    }

    /// Takes a line that is no progress line, with the keys of what it states.
    pub fn note<'k>(&mut self, line: &'a Line, events: impl Iterator<Item = &'k str>) {
        self.note_grad_fn(line);
        for event in events {
            match event {
                "request_failed" => self.request_failed = true,
                "request_ended" if !std::mem::take(&mut self.request_failed) => {
                    self.requests = Some((self.requests.map_or(0, |(count, _)| count) + 1, line));
                }
                "loaded_weights" => drop(self.stage.take_if(|(stage, _)| *stage == Stage::Loading)),
                "resumed" if !self.working => self.resumed = Some(line),
                _ => {}
            }
        }
    }

    fn note_grad_fn(&mut self, line: &'a Line) {
        if self.grad_fn.len() < 2 && by_shape!(line, |shape| shape.contains("grad_fn=<") => bool) {
            self.grad_fn.push(line);
        }
    }

    pub fn add(&mut self, tick: &Tick<'a>, line: &'a Line) {
        self.note_grad_fn(line);
        self.started = true;
        if tick.stage == Some(Stage::Loading) {
            // A bar may get its label only after it has first been drawn.
            let total = tick.bar.and_then(|(_, count)| count.total);
            self.bars.pop_if(|bar| !bar.is_main && bar.run.count() == Count { value: 0, total });
            if self.evaluation.is_none() {
                self.stage = Some((Stage::Loading, line));
            }
            return;
        }
        self.working = true;
        if let Some((number, ends)) = tick.repeat {
            self.folds.see(number, false, line);
            self.folds.note_end(ends, true);
        }
        let count = tick.bar.map(|(_, count)| count).or(tick.step);
        let is_new_bar = tick.bar.is_some_and(|(name, count)| self.find(name, count).is_none());
        let is_nested = tick.stage.is_none() && !tick.result && is_new_bar && self.evaluation.is_some();
        if matches!(tick.stage, Some(Stage::Evaluation | Stage::SanityCheck)) || is_nested {
            return self.evaluate(tick.stage == Some(Stage::SanityCheck), count, line);
        }
        if tick.result || count.is_some() || !tick.evaluation_result {
            self.train(tick, line);
        }
        if let Some(epoch) = tick.epoch {
            self.epochs.see(epoch, tick.epochs_finished, line);
            let ends =
                count.map_or(tick.result || tick.evaluation_result, |count| Some(count.value) == count.total);
            self.epochs.note_end(ends && (count.is_some() || !tick.epochs_finished), count.is_some());
        }
        if tick.evaluation_result && (count.is_none() || !tick.result && tick.bar.is_none()) {
            self.finish_evaluation(line);
        }
    }

    /// Takes a bar that draws itself below the traceback as it closes, with a fresher count.
    pub fn redraw(&mut self, tick: &Tick<'a>, line: &'a Line) -> bool {
        let Some((name, count)) = tick.bar else { return false };
        let continues = |last: Count| last.total == count.total && last.value <= count.value;
        let evaluates =
            self.evaluation.as_ref().is_some_and(|evaluation| evaluation.count.is_some_and(continues));
        let trains = self.find(name, count).is_some_and(|at| continues(self.bars[at].run.count()));
        if evaluates || trains || !self.working && Some(count.value) != count.total {
            self.add(tick, line);
        }
        true
    }

    fn find(&self, name: &str, count: Count) -> Option<usize> {
        self.bars.iter().position(|bar| bar.name == name && bar.run.count().total == count.total)
    }

    fn evaluate(&mut self, is_sanity_check: bool, count: Option<Count>, line: &'a Line) {
        let earlier = self.evaluation.take();
        let is_sanity_check =
            is_sanity_check || earlier.as_ref().is_some_and(|e| e.is_sanity_check && e.interruptions == 0);
        self.evaluation = Some(Evaluation { line, count, is_sanity_check, interruptions: 0 });
        self.stage = Some((if is_sanity_check { Stage::SanityCheck } else { Stage::Evaluation }, line));
    }

    fn finish_evaluation(&mut self, line: &'a Line) {
        let evaluation = self.evaluation.take();
        let is_new = evaluation.is_some() || self.evaluations.is_none() || self.since_evaluation > 0;
        if is_new && !evaluation.is_some_and(|evaluation| evaluation.is_sanity_check) {
            self.evaluations = Some((self.evaluations.map_or(0, |(count, _)| count) + 1, line));
            self.since_evaluation = 0;
        }
        self.stage = None;
    }

    fn train(&mut self, tick: &Tick<'a>, line: &'a Line) {
        let is_main = tick.stage == Some(Stage::Training) || tick.result;
        let new_epoch = tick.epoch.is_some_and(|epoch| self.epochs.is_new(epoch));
        // A training bar that only draws itself again keeps its count.
        let mut starts_pass = false;
        let advanced = if let Some((name, count)) = tick.bar {
            let known = self.find(name, count).map(|at| self.bars.remove(at));
            starts_pass = is_main && known.as_ref().is_none_or(|bar| count.value < bar.run.count().value);
            let mut bar = known.unwrap_or(BarLoop { name, is_main, run: Loop::new(count, line) });
            let advanced = bar.run.see(count, tick.epoch, line);
            bar.is_main |= is_main || name.starts_with("Step") || name.starts_with("step");
            if self.bars.len() == BARS {
                self.bars.remove(self.bars.iter().position(|bar| !bar.is_main).unwrap_or(0));
            }
            self.bars.push(bar);
            advanced
        } else {
            if let Some(bar) = self.bars.last_mut().filter(|bar| tick.result && !bar.run.is_finished()) {
                bar.is_main = true;
            }
            if let Some(count) = tick.step {
                let run = self.logged.get_or_insert_with(|| Loop::new(count, line));
                // A fractional epoch goes with a counter that spans them all.
                run.see(count, tick.epoch.filter(|_| !tick.epochs_finished), line);
                run.reports_results = tick.result || !tick.bare && line.text.contains('.');
            } else if tick.result && self.results.is_none_or(|(_, last)| last.writer == line.writer) {
                self.results = Some((self.results.map_or(0, |(count, _)| count) + 1, line));
            }
            true
        };
        if let Some(evaluation) = &mut self.evaluation {
            evaluation.interruptions += u64::from(advanced);
            let is_through = evaluation.count.is_some_and(|count| Some(count.value) == count.total);
            let is_over = is_through && advanced
                || evaluation.is_sanity_check && is_main
                || evaluation.interruptions >= 2;
            if !(is_over || starts_pass || new_epoch || tick.bar.is_none()) {
                return;
            }
            let ended = evaluation.line;
            self.finish_evaluation(ended);
        }
        self.since_evaluation += u64::from(advanced);
        let is_main = is_main || tick.bar.is_some() && self.bars.last().is_some_and(|bar| bar.is_main);
        self.stage = is_main.then_some((Stage::Training, line));
    }

    /// The unlabelled bar that a failure in evaluation shows to be the evaluation's.
    fn unnamed_evaluation(&self) -> Option<&BarLoop<'a>> {
        let has_trained = self.bars.len() > 1 || self.logged.is_some() || self.results.is_some();
        self.bars.last().filter(|bar| {
            self.failed_in_evaluation && self.evaluation.is_none() && !bar.is_main && has_trained
        })
    }

    /// The loop that has got furthest, and whether it is a bar.
    fn main_loop(&self) -> Option<(&Loop<'a>, bool)> {
        let bars = &self.bars[..self.bars.len() - usize::from(self.unnamed_evaluation().is_some())];
        let has_main = self.logged.is_some() || bars.iter().any(|bar| bar.is_main);
        // An unlabelled bar that ran once to its end may have been any chore.
        let counts = |at: usize, bar: &BarLoop<'_>| {
            let is_last = at + 1 == bars.len();
            let is_open = !bar.run.is_finished() || is_last && bar.run.has_repeated();
            let is_outer = !has_main && bar.run.count().total.is_some();
            let is_work = is_open && (is_last || is_outer) || is_last && self.failed_in_evaluation;
            bar.is_main || is_work && (!self.failed_in_loading || bar.run.count().value >= FEW_STEPS)
        };
        let bars =
            bars.iter().enumerate().filter(|(at, bar)| counts(*at, bar)).map(|(_, bar)| (&bar.run, true));
        self.logged
            .iter()
            .map(|run| (run, false))
            .chain(bars)
            .max_by_key(|&(run, is_bar)| self.steps_of(run, is_bar))
    }

    fn steps_of(&self, run: &Loop<'_>, is_bar: bool) -> u64 {
        match self.resumed {
            Some(_) => run.steps_seen(),
            None => run.steps(is_bar, self.epochs.before_current()),
        }
    }

    /// The steps completed, the line that shows it, and whether that line keeps up with the run.
    fn step(&self) -> Option<(u64, &'a Line, bool)> {
        let counted = self.main_loop().map(|(run, is_bar)| (self.steps_of(run, is_bar), run.line, is_bar));
        let epochs = self.epoch().filter(|&(epochs, _)| epochs > 0);
        let has_repeated = self.repeats().is_some_and(|(repeats, _)| repeats > 0);
        let bound = self.results.into_iter().chain(epochs).max_by_key(|&(count, _)| count);
        match (counted, bound) {
            (Some((steps, ..)), Some((bound, line))) if bound > steps && bound >= FEW_STEPS => {
                Some((bound, line, false))
            }
            (Some((steps, _, is_bar)), _) if steps < FEW_STEPS && (epochs.is_some() || has_repeated) => {
                counted.filter(|_| is_bar && steps > 0)
            }
            (None, Some((bound, line))) => (bound >= FEW_STEPS).then_some((bound, line, false)),
            _ => counted,
        }
    }

    fn epoch(&self) -> Option<(u64, &'a Line)> {
        self.epochs.finished(self.resumed.is_some())
    }

    fn repeats(&self) -> Option<(u64, &'a Line)> {
        self.folds.finished(false).into_iter().chain(self.requests).max_by_key(|&(count, _)| count)
    }

    pub fn position(&self) -> Position {
        let evaluating = self.evaluation.is_some();
        Position {
            started: self.started,
            working: self.working,
            step: self.main_loop().map(|(run, is_bar)| self.steps_of(run, is_bar)),
            epoch: self.epoch().map(|(epochs, _)| epochs),
            eval_step: self.evaluation.as_ref().and_then(|evaluation| Some(evaluation.count?.value)),
            evaluating,
            evaluations: self.evaluations.map_or(0, |(count, _)| count) + u64::from(evaluating),
            repeats: self.repeats().map(|(repeats, _)| repeats),
        }
    }

    pub fn record(&self, facts: &mut Facts) {
        let batch = facts.number("batch").map_or(1, |batch| batch as u64).max(1);
        let mut set = |name, value, line: &Line| facts.set(name, value, [&line.place]);
        if let Some((count, line, is_current)) = self.step() {
            let counts_samples = is_current && contains_any(&line.text, &SAMPLE_RATES);
            let steps = if counts_samples { count / batch } else { count };
            set("step", Value::count(steps), line);
            set("progress.exact", Value::Flag(is_current), line);
        }
        for (name, found) in [("epoch", self.epoch()), ("repeats", self.repeats())] {
            found.into_iter().for_each(|(count, line)| set(name, Value::count(count), line));
        }
        // A backward pass proves that the evaluation which was last heard of has ended.
        let evaluation = self.evaluation.as_ref().filter(|_| !self.failed_in_training);
        let ended = self
            .evaluation
            .as_ref()
            .filter(|evaluation| self.failed_in_training && !evaluation.is_sanity_check);
        let finished = self.evaluations.map_or(0, |(count, _)| count) + u64::from(ended.is_some());
        let unnamed = self.unnamed_evaluation().map(|bar| (Some(bar.run.count()), bar.run.line));
        let under_way = evaluation.map(|evaluation| (evaluation.count, evaluation.line)).or(unnamed);
        if let Some((Some(count), line)) = under_way {
            set("eval_step", Value::count(count.value), line);
        }
        if let Some(line) = ended.map(|evaluation| evaluation.line).or(self.evaluations.map(|(_, line)| line))
        {
            set("evaluations", Value::count(finished), line);
            let is_fresh = ended.is_some() || under_way.is_none() && self.since_evaluation <= 1;
            set("progress.after_evaluation", Value::Flag(is_fresh), line);
        } else if let Some(bar) = self.unnamed_evaluation().filter(|bar| bar.run.has_repeated()) {
            set("evaluations", Value::count(bar.run.passes()), bar.run.line);
        } else if let Some((_, line)) =
            under_way.filter(|_| self.epoch().is_none_or(|(epochs, _)| epochs <= 1))
        {
            set("evaluations", Value::Number(0.0), line);
        }
        let stage = self.stage.filter(|_| self.evaluation.is_none() || evaluation.is_some());
        if let Some((stage, line)) = unnamed.map(|(_, line)| (Stage::Evaluation, line)).or(stage) {
            set("progress.stage", Value::text(stage.name()), line);
        }
        if !self.grad_fn.is_empty() {
            facts.set(
                "progress.prints_grad_fn",
                Value::Flag(true),
                self.grad_fn.iter().map(|line| &line.place),
            );
        }
        self.record_silence(facts);
    }

    /// A log that has the job's start-up and then no progress at all is a hint of an early failure.
    fn record_silence(&self, facts: &mut Facts) {
        let has_worked = self.results.is_some() || self.bars.len() + usize::from(self.logged.is_some()) > 0;
        let has_worked =
            has_worked || self.epoch().into_iter().chain(self.repeats()).any(|(count, _)| count > 0);
        let is_printed = |fact: &Fact| fact.cites.iter().all(|cite| cite.code.is_none());
        if self.failed && !has_worked && self.evaluations.is_none() {
            match self.stage {
                Some((_, line)) => facts.set("progress.silent", Value::Flag(true), [&line.place]),
                None if facts.get("model.parameters").is_some_and(is_printed) => {
                    facts.derive("progress.silent", Value::Flag(true), &["model.parameters"]);
                }
                None => {}
            }
        }
    }
}
