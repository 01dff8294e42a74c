//! Makes a hand-written loop step once in several batches.

use ruff_python_ast::{Expr, ExprCall, Stmt, StmtFor};
use ruff_text_size::Ranged;

use super::calls::name_of;
use super::{Module, expressions, holds};
use crate::edit::splice::Splice;
use crate::edit::{Editor, Obstacle};
use crate::parse::words::contains_any;
use crate::source::names_in;

/// The code reader knows this name, so a later fix can change the number.
const STEPS: &str = "accumulation_steps";
const COUNTER: &str = "accumulated";
/// What may stand between the backward pass and the end of an update.
const UPDATE: [&str; 6] = ["unscale_", "clip_grad_norm_", "clip_grad_value_", "step", "update", "zero_grad"];
/// A loss that grows with the batch must not be divided.
const SUMMED: [&str; 3] = ["reduction=\"sum\"", "reduction='sum'", "size_average=False"];
/// Code that goes by the number of updates or reads the gradients.
const BOUND_TO_UPDATES: [&str; 5] = ["param_groups", "learning_rate(", "adjust_lr", ".grad", "sched"];
/// Calls that give another batch each time.
const DRAWS: [&str; 6] = ["next(", ".rand(", ".randn(", ".randint(", "_batch(", ".sample("];

impl Editor<'_> {
    pub(in crate::edit) fn accumulate(&self, steps: u64) -> Result<Vec<Splice>, Obstacle> {
        let record = &self.program.record;
        let visits = record.visits.iter().filter(|visit| visit.steps && !visit.is_uncalled);
        let mut passes: Vec<_> =
            visits.filter(|visit| self.program.text(visit.span).contains(".backward(")).collect();
        passes.dedup_by_key(|visit| visit.span);
        let [pass] = passes[..] else {
            return Err("the code that was given has no one training loop".to_owned());
        };
        let (site, module) = (self.modules.site(pass.span)?, self.modules.get(pass.span.listing)?);
        let says = |what: &str| format!("the loop around {} {what}", site.place());
        if self.program.listings.iter().any(|listing| contains_any(&listing.text, &SUMMED)) {
            return Err(says("may sum its loss over the batch"));
        }
        let mut loops = module.statements().into_iter().filter_map(Stmt::as_for_stmt);
        let training = loops.rfind(|it| holds(*it, site.range.start));
        let training = training.and_then(|it| Training::of(module, it, site.range.start));
        match pass.in_loop.is_some_and(|at| record.loops[at].over_data) {
            true => {
                training.and_then(|it| it.count(steps)).ok_or_else(|| says("does more than one plain update"))
            }
            false => training
                .and_then(|it| it.repeat(steps))
                .ok_or_else(|| says("does not plainly draw its own batches")),
        }
    }
}

fn call_in(statement: &Stmt) -> Option<&ExprCall> {
    statement.as_expr_stmt()?.value.as_call_expr()
}

/// A loop with one backward pass, which its update follows.
struct Training<'m> {
    module: &'m Module,
    whole: &'m StmtFor,
    /// What stands around the backward pass: the loop's body, or a block in it such as that of `if training:`.
    block: &'m [Stmt],
    /// Positions in that block.
    backward: usize,
    step: usize,
    zero: &'m Stmt,
}

impl<'m> Training<'m> {
    /// `at` is where the backward pass begins.
    fn of(module: &'m Module, whole: &'m StmtFor, at: usize) -> Option<Self> {
        let written = module.source(whole);
        let (mut block, mut tests, mut alongside) = (&whole.body[..], Vec::new(), Vec::new());
        let backward = loop {
            alongside.extend(block);
            let position = block.iter().position(|it| holds(it, at))?;
            block = match &block[position] {
                Stmt::With(with) => &with.body,
                Stmt::If(choice) => {
                    tests.push(module.source(&*choice.test));
                    &choice.body
                }
                _ => break position,
            };
        };
        let calls = |it: &Stmt, name: &str| call_in(it).is_some_and(|call| name_of(call) == name);
        // The gradients must be cleared whenever the backward pass runs, so under no other test than its own.
        let guarded = alongside.iter().copied().filter_map(Stmt::as_if_stmt);
        let guarded = guarded.filter(|it| tests.contains(&module.source(&*it.test))).flat_map(|it| &it.body);
        let zero = alongside.iter().copied().chain(guarded).find(|it| calls(it, "zero_grad"))?;
        let step = block.iter().position(|it| calls(it, "step"))?;
        let is_summed =
            |line: &str| line.trim_start().starts_with("loss") && line.trim_end().ends_with(".sum()");
        let is_plain = [".backward(", ".zero_grad("].iter().all(|call| written.matches(call).count() == 1)
            && calls(&block[backward], "backward")
            && backward < step
            && !(block[backward].start()..block[step].start()).contains(&zero.start())
            && !names_in(&module.text.content).any(|name| [STEPS, COUNTER].contains(&name))
            && !written.lines().any(is_summed);
        is_plain.then_some(Self { module, whole, block, backward, step, zero })
    }

    /// For a loop over the data. A counter of its own holds for any iterable, `continue` and `break`.
    fn count(&self, steps: u64) -> Option<Vec<Splice>> {
        let Self { module, whole, block, backward, step, zero } = *self;
        let (text, written) = (&module.text, module.source(whole));
        let is_update = |it: &&Stmt| {
            call_in(it).is_some_and(|call| {
                UPDATE.contains(&name_of(call)) && (name_of(call) != "update" || call.arguments.is_empty())
            })
        };
        let update: Vec<&Stmt> = block[backward + 1..].iter().take_while(is_update).collect();
        let is_plain = written.matches(".step(").count() == 1
            && block[step].end().max(zero.end()) <= update.last()?.end()
            && whole.orelse.is_empty()
            && !contains_any(written, &BOUND_TO_UPDATES)
            && !names_in(written).any(|name| name == "return" || name.split('_').any(|word| word == "ema"));
        is_plain.then_some(())?;
        let (start, is_due) = (usize::from(whole.start()), format!("if {COUNTER} == 0:"));
        let indent = |block: &[Stmt]| text.indent_at(block[0].start().into());
        let (outer, inner, own) = (text.indent_at(start)?, indent(&whole.body)?, indent(block)?);
        let mut splices =
            vec![Splice::above(text, start, &format!("{STEPS} = {steps}\n{COUNTER} = 0"))?, self.scale()?];
        splices
            .extend(module.wrap(&update, &format!("{COUNTER} = ({COUNTER} + 1) % {STEPS}\n{own}{is_due}"))?);
        if zero.start() < block[backward].start() {
            splices.extend(module.wrap(&[zero], &is_due)?);
        }
        // The batches that are left at the end get their update too.
        let last: String = update.iter().map(|it| format!("\n{inner}{}", module.source(it))).collect();
        let end = text.line_at(whole.end().into()).end;
        splices.push(Splice::insert(text, end, format!("\n{outer}if {COUNTER}:{last}")));
        Some(splices)
    }

    /// For a loop that counts updates and draws its own batches: all from the draw to the backward pass is repeated.
    fn repeat(&self, steps: u64) -> Option<Vec<Splice>> {
        let Self { module, whole, block, backward, zero, .. } = *self;
        let body = &whole.body;
        (block[0].start() == body[0].start()).then_some(())?;
        let zero = body.iter().position(|it| it.start() == zero.start())?;
        let draws = |it: &Stmt| it.is_assign_stmt() && contains_any(module.source(it), &DRAWS);
        let first = body[..backward].iter().position(draws)?;
        // What the step has set before would be the same in each repetition.
        let earlier = body[..first].iter().flat_map(expressions).filter_map(Expr::as_name_expr);
        let earlier = earlier.filter(|name| name.ctx.is_store()).map(|name| name.id.as_str());
        let fixed = Vec::from_iter(
            earlier.chain(names_in(module.source(&*whole.target))).filter(|it| !it.is_empty()),
        );
        let is_pure = |(at, it): (usize, &Stmt)| {
            (at == zero || it.is_assign_stmt() || it.is_with_stmt())
                && !names_in(module.source(it)).any(|name| fixed.contains(&name))
        };
        body[..backward].iter().enumerate().skip(first).all(is_pure).then_some(())?;
        let mut splices =
            vec![Splice::above(&module.text, whole.start().into(), &format!("{STEPS} = {steps}"))?];
        let repeated = Vec::from_iter(&body[first..=backward]);
        splices.extend(module.wrap(&repeated, &format!("for {COUNTER} in range({STEPS}):"))?);
        if (first..backward).contains(&zero) {
            splices.push(Splice::insert(
                &module.text,
                body[zero].start().into(),
                format!("if {COUNTER} == 0: "),
            ));
        }
        splices.push(self.scale()?);
        Some(splices)
    }

    /// Divides the loss where it goes into the backward pass, so that what the loop logs stays as it was.
    fn scale(&self) -> Option<Splice> {
        let (text, statement) = (&self.module.text, &self.block[self.backward]);
        let call = call_in(statement).filter(|call| call.arguments.is_empty())?;
        let loss = &*call.func.as_attribute_expr()?.value;
        match loss.as_call_expr().filter(|it| name_of(it) == "scale").map(|it| &*it.arguments.args) {
            Some([inner]) if inner.is_name_expr() => {
                Some(Splice::insert(text, inner.end().into(), format!(" / {STEPS}")))
            }
            _ => (statement.start() == loss.start()).then(|| {
                let divided = format!("({} / {STEPS})", self.module.source(loss));
                Splice::replace(&text.site(loss.range().into()), &divided)
            }),
        }
    }
}
