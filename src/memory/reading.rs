//! From facts and settings to a set-up, with what had to be assumed on the way.

use super::known_models;
use super::set_up::{Adapters, Attention, SetUp, Sharding, Style, Transformer, Work};
use super::tape::Optimizer;
use crate::fact::Facts;
use crate::parse::words::{boolean, contains_any};
use crate::settings::{Settings, names};
use crate::size::GIB;

/// Models from this size up are seldom kept in 32 bits by a job that computes in 16.
const LARGE_MODEL: f64 = 2e9;
/// The part of the card that most releases of vLLM take by default.
const USUAL_SHARE: f64 = 0.9;
/// PEFT's default.
const USUAL_RANK: f64 = 8.0;
/// From this capacity up, vLLM takes 1,024 requests at once by default, and below it 256.
const LARGE_CARD: f64 = 70.0 * GIB as f64;

pub const ADAM: Optimizer = Optimizer { values: 2.0, bytes: 0.0, has_master_copy: false, temporaries: 1.0 };

/// Where the input leaves a choice open, `light` and `heavy` take the two ends of it.
#[derive(Debug)]
pub struct Reading {
    pub likely: SetUp,
    pub light: SetUp,
    pub heavy: SetUp,
    /// How much of the card the job allows itself.
    pub share: f64,
    /// Phrases that follow "It assumes".
    pub assumed: Vec<String>,
}

fn text(settings: &Settings, key: &str) -> Option<String> {
    settings.best(key, |value| Some(value.to_ascii_lowercase())).map(|(text, _)| text)
}

fn count(settings: &Settings, key: &str) -> Option<f64> {
    text(settings, key)?.parse::<u32>().ok().filter(|count| *count > 0).map(f64::from)
}

/// The model, if its dimensions are known. `module` is the `X` of a `modeling_X.py` that it runs in.
pub fn transformer(module: Option<&str>, settings: &Settings, facts: &Facts) -> Option<Transformer> {
    let of = |name: &str| facts.number(name).filter(|size| *size >= 1.0);
    let (hidden, heads) = (of("model.hidden")?, of("model.heads")?);
    let (stated, experts) = (of("model.parameters"), of("model.experts"));
    let names =
        [text(settings, "architecture"), facts.text("model").map(str::to_owned), module.map(str::to_owned)];
    let named = names.iter().flatten().find_map(|name| known_models::style(name));
    let is_classic = named.is_some_and(|style| !style.is_gated());
    let dense = of("model.mlp").or((is_classic || stated.is_some()).then_some(4.0 * hidden))?;
    let usual_vocabulary = || known_models::vocabularies(module?).pop().map(|size| size as f64);
    let expert = of("model.expert_mlp").unwrap_or(dense);
    let active =
        |experts: f64| count(settings, "active_experts").unwrap_or(if experts > 16.0 { 8.0 } else { 2.0 });
    let by_shape = if of("model.mlp") == Some(4.0 * hidden) { Style::Classic } else { Style::Gated };
    let style = named.unwrap_or(by_shape);
    let mut model = Transformer {
        style,
        hidden,
        layers: of("model.layers")?,
        heads,
        kv_heads: of("model.kv_heads").unwrap_or(heads),
        head_size: of("model.head_size")?,
        mlp: experts.map_or(dense, |experts| expert * active(experts).min(experts)),
        vocabulary: of("model.vocabulary").or_else(usual_vocabulary)?,
        parameters: 0.0,
        is_tied: true,
        predicts_tokens: style != Style::Encoder || facts.holds("run.masks_tokens"),
    };
    let whole = Transformer { mlp: experts.map_or(dense, |experts| expert * experts), ..model };
    let has_room_for_head = |stated: f64| stated - whole.explained() > 0.9 * model.in_embedding();
    let ties = settings.best("tied", boolean).map(|(ties, _)| ties);
    model.is_tied = !model.predicts_tokens || ties.unwrap_or(!stated.is_some_and(has_room_for_head));
    model.parameters = stated.unwrap_or(Transformer { is_tied: model.is_tied, ..whole }.explained());
    Some(model)
}

/// The bits in which the weights are stored.
pub fn bits(parameters: f64, facts: &Facts) -> f64 {
    // Weights that are in use cannot take more than all live tensors do.
    let is_loaded = facts.text("phase").is_some_and(|phase| !matches!(phase, "load" | "checkpoint"));
    let too_large =
        is_loaded && facts.number("allocated").is_some_and(|allocated| parameters * 4.0 > allocated * 1.02);
    // From release 5 on, transformers keeps the format of the file, and large models come in 16 bits.
    let is_as_released = parameters >= LARGE_MODEL
        && facts.holds("uses.transformers")
        && !facts.holds("advice.old_transformers");
    facts.number("model.bits").unwrap_or(match facts.text("precision") {
        Some("int4") => 4.0,
        Some("int8") => 8.0,
        Some("fp32") => 32.0,
        Some("fp16" | "bf16") if parameters >= LARGE_MODEL => 16.0,
        _ if too_large || is_as_released || facts.holds("uses.server") => 16.0,
        _ => 32.0,
    })
}

pub fn optimizer(settings: &Settings, facts: &Facts) -> Option<Optimizer> {
    let kind = names::optimizer(facts.text("run.optimizer")?)?;
    let (values, has_master_copy) = (kind.values.unwrap_or(0.0), facts.holds("run.master_weights"));
    let is_fused = text(settings, "optimizer").is_some_and(|name| contains_any(&name, &["fused", "paged"]));
    // PyTorch's default takes the roots of all second moments at once, and a master copy needs 32-bit gradients.
    let has_temporaries = has_master_copy || values >= 2.0 && !is_fused;
    Some(Optimizer {
        values,
        bytes: kind.bytes.unwrap_or(0.0),
        has_master_copy,
        temporaries: has_temporaries.into(),
    })
}

impl Reading {
    pub fn of(model: Transformer, [batch, length]: [f64; 2], settings: &Settings, facts: &Facts) -> Self {
        let likely = SetUp {
            model,
            work: Work::Infer,
            batch,
            length,
            bits: bits(model.parameters, facts),
            autocast: false,
            attention: Attention::Fused,
            checkpointing: false,
            adapters: None,
            chunks_loss: settings.best("chunked_loss", boolean).is_some_and(|(is_on, _)| is_on),
            optimizer: Optimizer::default(),
            accumulates: facts.number("accumulation") > Some(1.0),
            sharding: Sharding::NONE,
        };
        let mut reading = Self { likely, light: likely, heavy: likely, share: 1.0, assumed: Vec::new() };
        if facts.holds("uses.server") {
            reading.serving(settings, facts);
        } else if facts.holds("run.learns") || !facts.holds("run.inferring") {
            reading.training(settings, facts);
        }
        reading.formats(facts);
        reading
    }

    fn set(&mut self, change: impl Fn(&mut SetUp)) {
        [&mut self.likely, &mut self.light, &mut self.heavy].into_iter().for_each(change);
    }

    fn assume(&mut self, phrase: impl Into<String>) {
        self.assumed.push(phrase.into());
    }

    fn serving(&mut self, settings: &Settings, facts: &Facts) {
        let stated = text(settings, "server_share")
            .and_then(|it| it.parse().ok())
            .filter(|it| (0.01..=1.0).contains(it));
        self.share = facts.number("server.utilization").or(stated).unwrap_or(USUAL_SHARE);
        self.assume(format!("that the server takes {:.0}% of the card", 100.0 * self.share));
        let requests = if facts.number("capacity") >= Some(LARGE_CARD) { 1024 } else { 256 };
        let sharding =
            Sharding { gpus: facts.number("gpus").unwrap_or(1.0).max(1.0), stage: 3, offloads: false };
        self.set(|it| (it.work, it.sharding) = (Work::Serve(requests), sharding));
        self.assume(format!("a sampler for {requests} requests"));
    }

    fn training(&mut self, settings: &Settings, facts: &Facts) {
        let stated = optimizer(settings, facts);
        self.set(|it| (it.work, it.optimizer) = (Work::Train, stated.unwrap_or(ADAM)));
        if facts.get("optimizer").is_none() {
            // Trainer's default is fused from PyTorch 2.8 on.
            self.light.optimizer.temporaries = 0.0;
            self.assume("training with Adam");
        }
        let by_default = facts.holds("advice.checkpoints");
        let checkpointing = facts.get("uses.checkpointing").map(|it| it.holds());
        self.set(|it| it.checkpointing = checkpointing.unwrap_or(by_default));
        if checkpointing.is_none() {
            self.assume(if by_default { "activation checkpointing" } else { "no activation checkpointing" });
        }
        if !self.likely.chunks_loss && facts.holds("advice.trl_defaults") {
            (self.likely.chunks_loss, self.light.chunks_loss) = (true, true);
            self.assume("a chunked loss, as in TRL's current releases");
        }
        if facts.holds("uses.lora") || self.likely.bits < 16.0 {
            self.adapters(settings);
        }
        self.sharding(facts);
    }

    fn adapters(&mut self, settings: &Settings) {
        let (rank, targets) = (count(settings, "lora_rank"), text(settings, "lora_targets"));
        let is_everywhere =
            targets.as_ref().is_none_or(|it| contains_any(it, &["all", "true", "up", "down", "gate", "fc"]));
        self.set(|it| it.adapters = Some(Adapters { rank: rank.unwrap_or(USUAL_RANK), is_everywhere }));
        if rank.is_none() {
            self.assume(format!("adapters of rank {USUAL_RANK}"));
        }
        if targets.is_none() {
            self.light.adapters.iter_mut().for_each(|it| it.is_everywhere = false);
            self.assume("adapters on every linear layer");
        }
    }

    fn sharding(&mut self, facts: &Facts) {
        let (uses_fsdp, gpus) = (facts.holds("uses.fsdp"), facts.number("gpus").filter(|gpus| *gpus >= 1.0));
        let stage = facts.number("zero_stage").map(|stage| stage as u8).or(uses_fsdp.then_some(3));
        let is_sharded = facts.holds("run.sharded") || stage.is_some();
        let sharding = Sharding {
            gpus: gpus.filter(|_| !facts.holds("uses.dataparallel")).unwrap_or(1.0),
            stage: stage.unwrap_or(if is_sharded { 2 } else { 0 }),
            offloads: facts.holds("uses.offload"),
        };
        self.set(|it| it.sharding = sharding);
        if is_sharded {
            // DeepSpeed always keeps 32-bit weights to update, and Accelerate has FSDP do so.
            self.set(|it| it.optimizer.has_master_copy = true);
            self.light.optimizer.has_master_copy = !uses_fsdp;
        }
        if is_sharded && stage.is_none() {
            (self.light.sharding.stage, self.heavy.sharding.stage) = (3, 1);
            self.assume("ZeRO stage 2");
        }
        if is_sharded && gpus.is_none() {
            self.light.sharding.gpus = 8.0;
            self.assume("one GPU, so that nothing is sharded");
        }
    }

    /// From release 5 on, transformers loads a model in the format of its file, and gated models come in 16 bits.
    fn guess_bits(&mut self, facts: &Facts) {
        let SetUp { model, work, adapters, sharding, .. } = self.likely;
        if model.style.is_gated() || self.likely.is_served() {
            self.light.bits = 16.0;
            self.likely.bits = if facts.holds("advice.old_transformers") { self.likely.bits } else { 16.0 };
        }
        // LLaMA-Factory widens what it trains.
        if facts.holds("uses.llamafactory")
            && work == Work::Train
            && adapters.is_none()
            && sharding.stage == 0
        {
            (self.likely.bits, self.heavy.bits) = (32.0, 32.0);
        }
        self.assume(format!("weights in {} bits", self.likely.bits));
    }

    fn formats(&mut self, facts: &Facts) {
        let is_served = self.likely.is_served();
        if facts.get("model.bits").is_none() && facts.text("precision").is_none_or(|it| it.ends_with("16")) {
            self.guess_bits(facts);
        }
        self.set(|it| it.autocast = it.bits > 16.0 && facts.holds("uses.mixed_precision"));
        let is_written_out = facts.holds("frame.scores") && !facts.holds("frame.sdpa");
        match facts.text("attention") {
            _ if is_written_out => self.set(|it| it.attention = Attention::Eager),
            Some("eager" | "disabled") => self.set(|it| it.attention = Attention::Eager),
            Some(name) if name.starts_with('f') || name.contains("flash") => {}
            _ if is_served => {}
            stated => {
                // A single sample needs no padding.
                self.heavy.attention = Attention::Masked;
                self.likely.attention =
                    if self.likely.batch > 1.0 { Attention::Masked } else { Attention::Fused };
                self.assumed.extend(stated.is_none().then(|| "fused attention".to_owned()));
            }
        }
        if !self.likely.model.predicts_tokens {
            self.assume("a head for classes, not for tokens");
        }
        if self.likely.model.style == Style::EncoderDecoder {
            self.assume("targets as long as the inputs");
        }
    }
}
