//! Makes a hand-written loop step once in several batches.

use ruff_python_ast::{ExprCall, Stmt, StmtFor};
use ruff_text_size::Ranged;

use super::Module;
use super::calls::name_of;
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
        if !pass.in_loop.is_some_and(|at| record.loops[at].over_data) {
            return Err(says("counts steps, so it would make fewer updates"));
        }
        if self.program.listings.iter().any(|listing| contains_any(&listing.text, &SUMMED)) {
            return Err(says("may sum its loss over the batch"));
        }
        let holds_pass = |it: &&StmtFor| it.body.iter().any(|it| usize::from(it.start()) == site.range.start);
        let found = module.statements().into_iter().filter_map(Stmt::as_for_stmt).find(holds_pass);
        let splices = found.and_then(|found| module.accumulate(found, steps));
        splices.ok_or_else(|| says("does more than one plain update"))
    }
}

fn call_in(statement: &Stmt) -> Option<&ExprCall> {
    statement.as_expr_stmt()?.value.as_call_expr()
}

impl Module {
    /// Counts the batches apart from the loop's own variables, which holds for any iterable, `continue` and `break`.
    fn accumulate(&self, training: &StmtFor, steps: u64) -> Option<Vec<Splice>> {
        let (text, written, body) = (&self.text, self.source(training), &training.body);
        let named =
            |name: &str| body.iter().position(|it| call_in(it).is_some_and(|call| name_of(call) == name));
        let (backward, step, zero) = (named("backward")?, named("step")?, named("zero_grad")?);
        let is_update = |it: &&Stmt| {
            call_in(it).is_some_and(|call| {
                UPDATE.contains(&name_of(call)) && (name_of(call) != "update" || call.arguments.is_empty())
            })
        };
        let update: Vec<&Stmt> = body[backward + 1..].iter().take_while(is_update).collect();
        let covers = |at: usize| (backward + 1..=backward + update.len()).contains(&at);
        let is_plain = [".backward(", ".step(", ".zero_grad("]
            .iter()
            .all(|call| written.matches(call).count() == 1)
            && covers(step)
            && (zero < backward || zero > step && covers(zero))
            && training.orelse.is_empty()
            && !contains_any(written, &BOUND_TO_UPDATES)
            && !names_in(written).any(|name| name == "return" || name.split('_').any(|word| word == "ema"))
            && !names_in(&text.content).any(|name| [STEPS, COUNTER].contains(&name))
            && !written
                .lines()
                .any(|line| line.trim_start().starts_with("loss") && line.trim_end().ends_with(".sum()"));
        let call = call_in(&body[backward]).filter(|call| is_plain && call.arguments.is_empty())?;
        let loss = &*call.func.as_attribute_expr()?.value;
        let before_loss = &text.content[body[backward].start().into()..loss.start().into()];
        let scaled =
            match loss.as_call_expr().filter(|it| name_of(it) == "scale").map(|it| &*it.arguments.args) {
                Some([inner]) if inner.is_name_expr() => {
                    Splice::insert(text, inner.end().into(), format!(" / {STEPS}"))
                }
                _ if before_loss.is_empty() => Splice::replace(
                    &text.site(loss.range().into()),
                    &format!("({} / {STEPS})", self.source(loss)),
                ),
                _ => return None,
            };
        let (start, is_due) = (usize::from(training.start()), format!("if {COUNTER} == 0:"));
        let mut splices =
            vec![Splice::above(text, start, &format!("{STEPS} = {steps}\n{COUNTER} = 0"))?, scaled];
        splices.extend(self.wrap(
            &update,
            &format!(
                "{COUNTER} = ({COUNTER} + 1) % {STEPS}\n{}{is_due}",
                text.indent_at(update[0].start().into())?
            ),
        )?);
        if zero < backward {
            splices.extend(self.wrap(&[&body[zero]], &is_due)?);
        }
        // The batches that are left at the end get their update too.
        let (outer, inner) = (text.indent_at(start)?, text.indent_at(body[0].start().into())?);
        let last: String = update.iter().map(|it| format!("\n{inner}{}", self.source(it))).collect();
        splices.push(Splice::insert(
            text,
            text.line_at(training.end().into()).end,
            format!("\n{outer}if {COUNTER}:{last}"),
        ));
        Some(splices)
    }
}
