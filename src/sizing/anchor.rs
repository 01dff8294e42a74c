//! Ties a demand to a crash's own figures: finds the failed request in a trace, or does without one.

use super::demand::{Demand, Network, Scale};
use crate::fact::Facts;
use crate::memory::tape::{Block, Growth, Part, Stage, Trace};
use crate::size::MIB;

/// The allocator rounds a request up to 2 MiB, or to 20 MiB if it is under 10, and the message to three digits.
const ROUNDING: f64 = 2.0 * MIB as f64;
const SEGMENT: f64 = 20.0 * MIB as f64;
/// How much of what was allocated a trace may leave unexplained, if the input's size is known and if it is solved for.
const SLACK: f64 = 0.2;
const SOLVED_SLACK: f64 = 0.02;
/// How far a first forward pass is taken to have got, where nothing shows it.
const USUAL_DEPTH: f64 = 0.4;

pub struct Crash {
    pub tried: f64,
    pub allocated: f64,
    /// What this process's allocator can have of the card.
    pub room: f64,
    pub stage: Stage,
}

/// A moment in a trace at which the crash may have happened.
struct Moment<'t> {
    block: &'t Block,
    /// What is live: in any case, only after a first step, in proportion to a sample's size, and to its square.
    live: [f64; 4],
}

impl Crash {
    pub fn of(facts: &Facts) -> Option<Self> {
        let of = |name| facts.number(name);
        let (tried, allocated, capacity) = (of("tried")?, of("allocated")?, of("capacity")?);
        let room = (capacity - of("outside").unwrap_or(0.0)).min(of("allowed").unwrap_or(capacity));
        let stage = match facts.text("run.pass") {
            Some("load" | "checkpoint") => return None,
            Some("optimizer_step") => Stage::Update,
            // The forward pass of `loss(net(x)).backward()` fails in a frame of its own.
            Some("backward") if facts.get("operation").is_none() || facts.holds("frame.in_autograd") => {
                Stage::Backward
            }
            _ => Stage::Forward,
        };
        (tried > 0.0 && room > 0.0).then_some(Self { tried, allocated, room, stage })
    }

    /// What was live and asked for at the failure.
    pub fn needed(&self) -> f64 {
        self.allocated + self.tried
    }

    fn moments<'t>(&self, trace: &'t Trace) -> Vec<Moment<'t>> {
        let class = |block: &Block| match block.part {
            _ if block.grows() => 2 + usize::from(block.growth.is_pairwise),
            Part::Optimizer => 1,
            Part::Gradients if self.stage == Stage::Forward => 1,
            _ => 0,
        };
        let mut sums =
            [0, 1, 2, 3].map(|own| trace.requests(move |it| if class(it) == own { it.bytes } else { 0.0 }));
        let all = std::iter::from_fn(|| {
            let [a, b, c, d] = sums.each_mut().map(Iterator::next);
            Some(Moment { block: a?.0, live: [a?.1, b?.1, c?.1, d?.1] })
        });
        let mut moments: Vec<_> = all.filter(|it| it.block.stage == self.stage).collect();
        if moments.iter().any(|it| it.block.is_marked) {
            moments.retain(|it| it.block.is_marked);
        }
        moments
    }

    /// What was allocated beyond what a moment has, with so many times its input.
    fn unexplained(&self, moment: &Moment<'_>, sample: f64) -> f64 {
        let [fixed, later, linear, square] = moment.live;
        let first = self.allocated - fixed - linear * sample - square * sample * sample;
        if first.abs() < (first - later).abs() { first } else { first - later }
    }

    fn place(&self, demand: &Demand, moment: &Moment<'_>, sample: f64) -> Demand {
        let batch = if moment.block.grows() { moment.block.growth.batch } else { demand.batch };
        // The crash bears out only what came before it. A later tensor that dwarfs the card may be a misreading.
        let is_plausible = |block: &Block| block.scaled(1.0, sample) <= 2.0 * self.room.max(self.tried);
        Demand {
            batch,
            is_sure: demand.is_sure && demand.trace.blocks.iter().all(is_plausible),
            trains: demand.trains && batch == demand.batch,
            stretch: Scale::of_sample(sample),
            extra: self.unexplained(moment, sample),
            ..demand.clone()
        }
    }

    /// The demand, if its trace asks for the same bytes with about as much allocated.
    pub fn found_in(&self, demand: &Demand) -> Option<Demand> {
        self.asked_in(demand).filter(|found| found.extra.abs() <= SLACK * self.needed())
    }

    /// The demand, if its trace asks for the same bytes, however much else was allocated.
    pub fn asked_in(&self, demand: &Demand) -> Option<Demand> {
        let is_request = |bytes: f64| {
            (self.tried - bytes - ROUNDING / 2.0).abs() <= ROUNDING / 2.0 + self.tried / 200.0
                || self.tried == SEGMENT && bytes < SEGMENT / 2.0
        };
        let moments = self.moments(&demand.trace).into_iter().filter(|it| is_request(it.block.bytes));
        let miss = |moment: &Moment<'_>| self.unexplained(moment, 1.0).abs();
        let nearest = moments.min_by(|a, b| miss(a).total_cmp(&miss(b)))?;
        Some(self.place(demand, &nearest, 1.0))
    }

    /// The demand with the size of input at which the failing statement asks for those bytes with just that much allocated.
    pub fn solved_in(&self, demand: &Demand) -> Option<Demand> {
        let moments =
            self.moments(&demand.trace).into_iter().filter(|it| it.block.is_marked && it.block.grows());
        let mut solved: Vec<(Moment<'_>, f64)> = moments
            .map(|it| {
                let sample =
                    (self.tried / it.block.bytes).powf(if it.block.growth.is_pairwise { 0.5 } else { 1.0 });
                (it, sample)
            })
            .filter(|(it, sample)| self.unexplained(it, *sample).abs() <= SOLVED_SLACK * self.needed())
            .collect();
        solved.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Of several sizes that would explain it, the largest is the safe one.
        let ((_, least), (moment, most)) = (solved.first()?, solved.last()?);
        let placed = self.place(demand, moment, *most);
        Some(Demand { is_sure: placed.is_sure && *most <= 1.25 * least, ..placed })
    }

    /// Whether a demand is large enough to have caused this crash.
    pub fn follows_from(&self, demand: &Demand) -> bool {
        demand.peak(Scale::SAME) >= 0.95 * self.needed()
    }

    /// A demand from the figures alone. It is sure only if they show how far the step had got.
    pub fn demand(&self, facts: &Facts) -> Demand {
        let (of, trains) = (|name| facts.number(name).unwrap_or(0.0), !facts.holds("run.inferring"));
        let parts = [Part::Weights, Part::Gradients, Part::Optimizer];
        let mut whole = ["model.weights", "model.gradients", "model.optimizer_state"].map(of);
        let is_first = !(facts.number("step") >= Some(1.0) || facts.number("epoch") >= Some(1.0));
        let mut held = [
            whole[0],
            if self.stage == Stage::Update { whole[1] } else { 0.0 },
            if is_first { 0.0 } else { whole[2] },
        ];
        let is_measured = facts.get("held.step").is_some();
        if is_measured {
            held = ["held.weights", "held.gradients", "held.optimizer_state"].map(of);
        }
        let is_weighed = is_measured
            || held[0] > 0.0 && held.iter().sum::<f64>() <= self.allocated && !facts.holds("run.sharded");
        match () {
            () if !is_weighed => (held, whole) = ([0.0; 3], [0.0; 3]),
            () if !trains || facts.holds("run.sharded") => whole = held,
            () => {}
        }
        let beside = self.allocated - held.iter().sum::<f64>();
        let step = facts.number("held.step").unwrap_or(beside).min(beside).max(0.0);
        let (need, is_known) = self.rest_of_step(step, facts);
        let fixed = |index: usize| Block {
            bytes: whole[index].max(held[index]),
            part: parts[index],
            ..Block::default()
        };
        let mut blocks: Vec<Block> = (0..3).map(fixed).collect();
        // The gradients are made while the activations are freed.
        blocks[1].bytes = held[1].max(blocks[1].bytes / 2.0);
        let pairwise = if facts.holds("frame.scores") {
            need / 2.0
        } else {
            need * of("held.attention") / step.max(1.0)
        };
        // The request is the largest tensor that is known of.
        for (bytes, is_pairwise) in [(pairwise, true), (need - pairwise, false)] {
            let count = (bytes / self.tried).ceil().clamp(1.0, 64.0);
            let block = Block {
                bytes: bytes / count,
                growth: Growth { batch: 1.0, is_pairwise },
                ..Block::default()
            };
            blocks.extend(std::iter::repeat_n(block, count as usize));
        }
        let demand = Demand::new(Trace::of(blocks), Network::Unknown, 1.0, trains);
        Demand {
            extra: (beside - step).max(0.0),
            is_sure: is_weighed && is_known && (is_measured || !facts.holds("run.late")),
            ..demand
        }
    }

    /// What the step would have taken at its peak, given what it held, and whether that is more than a guess.
    fn rest_of_step(&self, held: f64, facts: &Facts) -> (f64, bool) {
        let so_far = held + self.tried;
        let is_at_loss = facts.holds("frame.loss") || facts.text("tensor.kind") == Some("logits");
        let records = !facts.holds("run.inferring") || facts.holds("code.failed_with_grad");
        match facts.number("probe.depth") {
            _ if self.stage == Stage::Update => (held, false),
            // All is there but a gradient or two, or before that the loss's own copies.
            _ if self.stage == Stage::Backward => (so_far + self.tried, true),
            _ if is_at_loss => (so_far + 2.0 * self.tried, true),
            Some(depth) if records && depth >= 0.05 => (so_far / depth + self.tried, true),
            // Inference holds a few tensors at a time, and training some for each layer.
            _ if !records => (so_far.max(6.0 * self.tried), false),
            _ if facts.holds("run.late") => (so_far, false),
            _ if facts.number("step") >= Some(1.0) || facts.text("run.pass") != Some("forward") => {
                (so_far.max(16.0 * self.tried), false)
            }
            _ => ((so_far / USUAL_DEPTH).max(16.0 * self.tried), false),
        }
    }
}
