//! The ways to a job's demand: its own code, a network that it names or prints, or a transformer's dimensions.

use super::anchor::Crash;
use super::demand::{Demand, Network, Scale};
use super::forecast::Forecast;
use super::given::Given;
use super::printed;
use super::rehearsal::{Rehearsal, Run, rehearse};
use crate::config::Node;
use crate::fact::{Facts, Value};
use crate::memory::known_models;
use crate::memory::reading::{self, Reading};
use crate::memory::set_up::{Attention, SetUp, Transformer, Work};
use crate::parse::model::Module;
use crate::parse::traceback::Frame;
use crate::settings::Settings;
use crate::source::Program;

const SIDES: [&str; 3] = ["input.depth", "input.height", "input.width"];
/// What is narrower is a code or a feature map, and no image.
const LEAST_SIDE: f64 = 16.0;
/// A set-up that leaves no more of what was allocated unexplained is taken to be the run's.
const CLOSE: f64 = 0.04;

/// What there is to size a job by, besides the facts.
pub struct Job<'j> {
    pub program: &'j Program,
    pub frames: &'j [Frame],
    pub modules: &'j [Module<'j>],
    pub settings: &'j Settings,
    /// The configuration, with the command's options laid over it.
    pub tree: Option<&'j Node>,
}

impl Job<'_> {
    fn run(&self, facts: &Facts) -> Run<'_> {
        let failing = self.frames.iter().rfind(|frame| frame.is_users);
        let is_framed = || facts.holds("uses.lightning") || facts.holds("run.accelerated");
        Run {
            given: Given { tree: self.tree, settings: Some(self.settings) },
            batch: facts.number("batch"),
            eval_batch: facts.number("eval_batch"),
            length: facts.number("length"),
            sides: SIDES.iter().filter_map(|name| facts.number(name)).collect(),
            gpus: facts.number("gpus"),
            optimizer: reading::optimizer(self.settings, facts).unwrap_or(reading::ADAM),
            autocast: (facts.holds("uses.mixed_precision") && is_framed()).then_some(true),
            failed_at: failing.map(|frame| self.program.positions(frame)).unwrap_or_default(),
        }
    }

    /// The job's own code, from the script that the traceback starts in or else the last that was given.
    fn rehearse_code(&self, autocast: Option<bool>, facts: &Facts) -> Option<Rehearsal> {
        let listings = &self.program.listings;
        let last = listings.iter().rposition(|it| !it.is_imported)?;
        let outermost =
            self.frames.iter().filter(|frame| frame.is_users).find_map(|it| self.program.positions(it).pop());
        let script = outermost.map_or(last, |(listing, _)| listing);
        listings.iter().all(|listing| !listing.is_stale).then_some(())?;
        let run = self.run(facts);
        rehearse(listings, script, &Run { autocast: autocast.or(run.autocast), ..run })
    }

    fn rehearse_unseen(&self, facts: &Facts) -> Option<Rehearsal> {
        let batch = facts.number("batch_per_gpu").or(facts.number("eval_batch"))?;
        let network =
            facts.text("model").and_then(printed::named).or_else(|| printed::chain(self.modules))?;
        let autocast = Some(facts.holds("uses.mixed_precision"));
        let run = Run { failed_at: Vec::new(), autocast, batch: Some(batch), ..self.run(facts) };
        let script = printed::script(&network, !facts.holds("run.inferring"));
        // A name may be only the backbone's, and a print lacks what `forward` does between the layers.
        rehearse(&[script], 0, &run).map(|it| Rehearsal { is_rough: true, ..it })
    }

    /// Also says whether it is the job's own code.
    fn rehearse(&self, facts: &Facts) -> Option<(Rehearsal, bool)> {
        let own = self.rehearse_code(None, facts).map(|rehearsal| (rehearsal, true));
        own.or_else(|| Some((self.rehearse_unseen(facts)?, false)))
    }

    pub(super) fn rehearsed(&self, crash: &Crash, facts: &mut Facts) -> Option<Demand> {
        let (mut rehearsal, is_own) = self.rehearse(facts)?;
        let trains = !facts.holds("run.inferring");
        let demand = demand_of(&mut rehearsal, trains)?;
        if is_own && !rehearsal.presumes_size && !rehearsal.is_rough {
            record_step(crash, &demand, facts);
        }
        // A switch that the code reads from elsewhere may have had autocast off.
        let in_full_width =
            || crash.found_in(&demand_of(&mut self.rehearse_code(Some(false), facts)?, trains)?);
        let placed = || crash.found_in(&demand).or_else(|| rehearsal.autocasts.then(in_full_width)?);
        if let Some(found) = (!rehearsal.presumes_size).then(placed).flatten() {
            record_input(&rehearsal, &found, facts);
            return Some(found);
        }
        // The request may be a kernel's workspace, or lie within a layer that is followed only as a whole.
        let stated =
            facts.number("eval_batch").filter(|_| facts.holds("run.evaluating")).or(facts.number("batch"));
        let stretch = Scale::of_batch(stated.filter(|_| is_own).map_or(1.0, |batch| batch / demand.batch));
        let unplaced = Demand { stretch, is_sure: !rehearsal.is_rough, ..demand.clone() };
        let unplaced = Some(unplaced).filter(|it| !rehearsal.presumes_size && crash.follows_from(it));
        let peak = |demand: &Demand| demand.peak(Scale::SAME);
        let solved = crash
            .solved_in(&demand)
            .map(|it| Demand { is_sure: it.is_sure && rehearsal.presumes_size, ..it });
        [solved, unplaced].into_iter().flatten().max_by(|a, b| peak(a).total_cmp(&peak(b)))
    }

    fn transformer(&self, facts: &Facts) -> Option<Transformer> {
        let module = known_models::modules(self.frames).find(|it| known_models::style(it).is_some());
        reading::transformer(module, self.settings, facts)
    }

    /// A transformer of the library's, in the first of the set-ups that the input leaves open which explains the crash.
    pub(super) fn modelled(&self, crash: &Crash, facts: &Facts) -> Option<Demand> {
        let model = self.transformer(facts)?;
        let batch = facts
            .number("batch_per_gpu")
            .filter(|_| !facts.holds("run.evaluating") && !facts.holds("run.replicated"))?;
        let solved = facts.number("tensor.tokens").filter(|_| facts.text("tensor.kind") == Some("logits"));
        let length = facts.number("length").or(solved.map(|tokens| (tokens / batch).ceil()))?;
        let Reading { likely, light, heavy, .. } = Reading::of(model, [batch, length], self.settings, facts);
        (!likely.is_served() && facts.holds("run.inferring") != (likely.work == Work::Train)).then_some(())?;
        let eager = [likely, heavy].map(|it| SetUp { attention: Attention::Eager, ..it });
        let mut set_ups = Vec::new();
        for set_up in [likely, heavy, light]
            .into_iter()
            .chain(eager.into_iter().filter(|_| facts.get("attention").is_none()))
        {
            set_ups.extend((!set_ups.contains(&set_up)).then_some(set_up));
        }
        let (mut near, mut unplaced) = (None, None);
        for demand in set_ups.into_iter().filter_map(Demand::of_transformer) {
            match crash.found_in(&demand) {
                Some(found) if found.extra.abs() <= CLOSE * crash.allocated => return Some(found),
                found => near = near.or(found.filter(|it| crash.follows_from(it))),
            }
            unplaced.get_or_insert(demand);
        }
        // A batch is often shorter than its limit, and a later one may not be.
        let is_sure = facts.holds("run.computing");
        near.or(unplaced.filter(|it| crash.follows_from(it)).map(|it| Demand { is_sure, ..it }))
    }

    /// Training or evaluation as the code does it, whichever needs more.
    pub(super) fn rehearsed_ahead(&self, facts: &Facts) -> Option<Forecast> {
        let (mut rehearsal, is_own) = self.rehearse(facts).filter(|(it, _)| !it.presumes_size)?;
        let last = demand_of(&mut rehearsal, false)?;
        let trained = rehearsal.trained_batch.map(|batch| Demand { batch, trains: true, ..last.clone() });
        let has_training = trained.is_some();
        let mut demand = trained.filter(|it| it.peak(Scale::SAME) >= last.peak(Scale::SAME)).unwrap_or(last);
        let is_evaluation = !demand.trains && (has_training || facts.get("eval_batch").is_some());
        let supplied = facts
            .get(if is_evaluation { "eval_batch" } else { "batch" })
            .filter(|it| is_own && it.is_supplied());
        demand.stretch.batch =
            supplied.and_then(|it| it.value.amount()).map_or(1.0, |batch| batch / demand.batch);
        let mut forecast = Forecast::exact(Demand { is_sure: !rehearsal.is_rough, ..demand }, is_evaluation);
        forecast.assumed.extend((!is_own).then(|| "the bare network, with a small head and loss".to_owned()));
        Some(forecast)
    }

    /// A transformer of the library's, or else what is lacking to know one.
    pub(super) fn modelled_ahead(&self, facts: &Facts, is_asked: bool) -> Result<Forecast, &'static str> {
        const NO_MODEL: &str = "the model is not known. Add its config.json, or the training script with --source for what that imports, or name it with --fact model=NAME";
        let model = self.transformer(facts).ok_or(NO_MODEL)?;
        let length = facts
            .number("length")
            .ok_or("the sequence length is not known. Supply it with --fact length=TOKENS")?;
        let stated = facts.number("batch_per_gpu").or(facts.number("batch"));
        let batch = stated
            .or((is_asked || facts.holds("uses.server")).then_some(1.0))
            .ok_or("the batch is not known")?;
        let mut reading = Reading::of(model, [batch, length], self.settings, facts);
        reading.assumed.extend(stated.is_none().then(|| "one sample at a time".to_owned()));
        Forecast::of(reading).ok_or("the model is too deep to follow")
    }
}

/// That of training or, unless it `trains`, of the last batch that went into the model.
fn demand_of(rehearsal: &mut Rehearsal, trains: bool) -> Option<Demand> {
    let last = rehearsal.inputs.last().and_then(|shape| shape.first().copied());
    let batch = rehearsal.trained_batch.filter(|_| trains).or(last).filter(|batch| *batch >= 1.0)?;
    let network = Network::Rehearsed { layers: rehearsal.layers, stride: rehearsal.stride };
    Some(Demand::new(
        std::mem::take(&mut rehearsal.trace),
        network,
        batch,
        rehearsal.trained_batch == Some(batch),
    ))
}

/// A request of the right size at the right statement shows that the rehearsal has the run's shapes.
fn record_step(crash: &Crash, demand: &Demand, facts: &mut Facts) {
    let is_placed = demand.trace.blocks.iter().any(|block| block.is_marked);
    if let Some(asked) = crash.asked_in(demand).filter(|it| is_placed && it.is_sure) {
        let step = Demand { extra: 0.0, ..asked };
        let peak = step.peak(Scale::SAME);
        let scores = peak - step.weighed(Scale::SAME, |block| (!block.growth.is_pairwise).into());
        facts.derive("step.peak", Value::Size(peak.round()), &["tried"]);
        facts.derive("step.scores", Value::Size(scores.round()), &["tried"]);
    }
}

/// The size of an image or a volume that no setting states, once the crash has borne it out.
fn record_input(rehearsal: &Rehearsal, demand: &Demand, facts: &mut Facts) {
    let shapes = rehearsal.inputs.iter().filter(|shape| shape.first() == Some(&demand.batch));
    let is_image = |shape: &&Vec<f64>| {
        matches!(shape.len(), 4 | 5) && shape.iter().rev().take(2).all(|side| *side >= LEAST_SIDE)
    };
    if let Some([_, _, sides @ ..]) = shapes.filter(is_image).map(Vec::as_slice).next()
        && facts.get("input.height").is_none()
    {
        SIDES
            .iter()
            .rev()
            .zip(sides.iter().rev())
            .for_each(|(name, side)| facts.derive(name, Value::Number(*side), &["tried"]));
    }
}
