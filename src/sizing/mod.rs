//! How large a job may be: after a crash, to size its fixes, and before a run, to say whether it will fit.
//!
//! A `demand` is a step's memory at any size. The `job` has it from a `rehearsal` of the code or of a `printed` network,
//! or from the model of a transformer. `anchor` ties it to a crash, `advice` and `gap` turn it into facts,
//! `forecast` into the report's estimate, and `outlook` says which fixes would be enough.

mod advice;
mod anchor;
mod demand;
mod draft;
mod forecast;
mod gap;
mod given;
mod job;
mod outlook;
mod printed;
mod rehearsal;

use self::advice::Advisor;
use self::anchor::Crash;
use self::demand::Demand;
use self::draft::Draft;
use self::forecast::Forecast;
pub use self::job::Job;
pub use self::outlook::{Chance, Measure, Outlook};
use crate::fact::{Facts, Value, cards};
use crate::report::Estimate;

/// What sizing finds besides facts.
#[derive(Default)]
pub struct Sizing {
    pub estimate: Option<Estimate>,
    pub outlook: Option<Outlook>,
}

/// Records the advice for a job that ran out of memory.
pub fn after_failure(job: &Job<'_>, facts: &mut Facts) -> Sizing {
    let crash = Crash::of(facts);
    let traced =
        crash.as_ref().and_then(|crash| job.rehearsed(crash, facts).or_else(|| job.modelled(crash, facts)));
    let mut draft = Draft::on(facts);
    let is_evaluation = facts.get("eval_batch").is_some() && facts.holds("run.evaluating");
    match &crash {
        Some(crash) => {
            let demand = traced.clone().unwrap_or_else(|| crash.demand(facts));
            advise(&demand, crash.room, crash.needed(), is_evaluation, &mut draft);
        }
        None => Advisor { demand: None, is_evaluation }.record(&mut draft),
    }
    let outlook =
        traced.as_ref().zip(crash.as_ref()).and_then(|(demand, crash)| Outlook::of(demand, crash.room));
    let forecast = match traced.filter(|demand| demand.is_sure) {
        Some(demand) => Some(Forecast::exact(demand, is_evaluation)),
        None => job.modelled_ahead(facts, false).ok(),
    };
    let room = crash.map(|crash| crash.room).or_else(|| forecast.as_ref()?.room(facts));
    let estimate = forecast.map(|forecast| forecast.estimate(room, true, facts));
    facts.set_all(draft.finish());
    Sizing { estimate, outlook }
}

/// Says whether a job will fit. The error is a note for a user who named a card, and so expects an answer.
pub fn before_run(job: &Job<'_>, facts: &mut Facts) -> Result<Sizing, String> {
    let supplied = |name| facts.get(name).is_some_and(|fact| fact.is_supplied());
    let is_asked = supplied("capacity") || supplied("card.name");
    if let Some(bytes) = facts.text("card.name").filter(|_| is_asked).and_then(cards::capacity) {
        facts.derive("capacity", Value::size(bytes), &["card.name"]);
    }
    let rehearsed = (is_asked || job.tree.is_some()).then(|| job.rehearsed_ahead(facts)).flatten();
    let forecast = rehearsed.map_or_else(|| job.modelled_ahead(facts, is_asked), Ok);
    let room = forecast.as_ref().ok().and_then(|forecast| forecast.room(facts));
    let mut draft = Draft::on(facts);
    let estimate = forecast.as_ref().ok().map(|forecast| forecast.estimate(room, false, facts));
    match forecast.as_ref().ok().zip(room) {
        Some((forecast, room)) => {
            forecast.record(room, &mut draft);
            advise(&forecast.likely, room, 0.0, forecast.is_evaluation, &mut draft);
        }
        None => Advisor { demand: None, is_evaluation: false }.record(&mut draft),
    }
    facts.set_all(draft.finish());
    let outlook = forecast.as_ref().ok().zip(room).and_then(|(it, room)| Outlook::of(&it.likely, room));
    match forecast {
        Err(lack) if is_asked => Err(format!("There is no estimate: {lack}.")),
        _ => Ok(Sizing { estimate, outlook }),
    }
}

/// Records the advice that needs no sizes.
pub fn without_forecast(facts: &mut Facts) -> Sizing {
    let mut draft = Draft::on(facts);
    Advisor { demand: None, is_evaluation: false }.record(&mut draft);
    facts.set_all(draft.finish());
    Sizing::default()
}

/// `seen` is what the step is known to have needed.
fn advise(demand: &Demand, room: f64, seen: f64, is_evaluation: bool, facts: &mut Draft<'_>) {
    Advisor { demand: Some((demand, room)), is_evaluation }.record(facts);
    gap::record(demand, room, seen, is_evaluation, facts);
}
