//! A transformer's job on the tape, with the operations that the transformers library uses.

use super::set_up::{Attention, SetUp, Style, Transformer, Work, stored_width, unquantized_width};
use super::tape::{FULL, Growth, INDEX, Keeps, Layout, MASK, Op, Operator, Part, Tape, Tensor, Trace};

/// No published model is as deep, and each block takes time to follow.
const MAX_LAYERS: f64 = 160.0;
/// A server takes long prompts in pieces of so many tokens, and its sampler makes so many copies of the logits.
const SERVED_TOKENS: f64 = 8192.0;
const SAMPLER_COPIES: f64 = 4.0;
/// The pieces in which a chunked loss makes its logits.
const LOSS_CHUNKS: f64 = 8.0;

/// The memory of a training step that is not the first, or of one pass.
pub fn trace(set_up: &SetUp) -> Option<Trace> {
    (set_up.model.layers <= MAX_LAYERS).then_some(())?;
    let mut job = Job { tape: Tape::default(), set_up, weights: Vec::new(), cache: Vec::new() };
    (job.tape.shares, job.tape.no_grad) = (set_up.sharding.shares(), set_up.work != Work::Train);
    let network = job.network();
    let _exchanged = job.exchange(&network);
    match set_up.work {
        Work::Train => {
            // An empty step leaves what any earlier step would have.
            let weights = Vec::from_iter(&job.weights);
            let nothing = job.tape.apply(&[], FULL, Op { inputs: &weights, ..Op::default() });
            job.update(&nothing);
            let loss = job.forward(&network, set_up.batch, set_up.length)?;
            job.update(&loss);
        }
        Work::Infer => drop(job.forward(&network, set_up.batch, set_up.length)?),
        Work::Serve(requests) => job.serve(requests.into()),
    }
    Some(job.tape.trace())
}

/// What one token adds to the cache of keys and values.
pub fn cached_per_token(layers: f64, kv_heads: f64, head_size: f64, width: f64) -> f64 {
    2.0 * layers * kv_heads * head_size * width
}

struct Linear {
    weight: Tensor,
    adapter: Option<[Tensor; 2]>,
}

/// The projections of queries, keys and values, and of the result.
type Projections = [Linear; 4];

struct Block {
    attention: Projections,
    /// A decoder's attention to its encoder.
    across: Option<Projections>,
    gate: Option<Linear>,
    up: Linear,
    down: Linear,
    norm: Tensor,
    unexplained: Tensor,
}

struct Network {
    embedding: Tensor,
    encoder: Vec<Block>,
    blocks: Vec<Block>,
    norm: Tensor,
    head: Tensor,
}

struct Job<'s> {
    tape: Tape,
    set_up: &'s SetUp,
    weights: Vec<Tensor>,
    cache: Vec<Tensor>,
}

impl Job<'_> {
    fn model(&self) -> Transformer {
        self.set_up.model
    }

    fn width(&self) -> f64 {
        unquantized_width(self.set_up.bits)
    }

    fn update(&mut self, loss: &Tensor) {
        self.tape.backward(loss);
        self.tape.step(self.set_up.optimizer);
        if !self.set_up.accumulates {
            self.tape.zero_grad();
        }
    }

    fn weight(&mut self, shape: &[f64], is_in_block: bool) -> Tensor {
        let weight =
            self.tape.weight(shape, if is_in_block { stored_width(self.set_up.bits) } else { self.width() });
        weight.set_trains(self.set_up.adapters.is_none() && weight.is_float());
        self.weights.push(weight.clone());
        weight
    }

    /// PEFT keeps adapters in 32 bits, whatever the model's format.
    fn linear(&mut self, outputs: f64, inputs: f64, is_always_adapted: bool) -> Linear {
        let adapters = self.set_up.adapters.filter(|it| it.is_everywhere || is_always_adapted);
        let adapter =
            adapters.map(|it| [[it.rank, inputs], [outputs, it.rank]].map(|it| self.tape.weight(&it, FULL)));
        self.weights.extend(adapter.iter().flatten().cloned());
        Linear { weight: self.weight(&[outputs, inputs], true), adapter }
    }

    fn projections(&mut self) -> Projections {
        let Transformer { hidden, heads, kv_heads, head_size, .. } = self.model();
        [
            self.linear(heads * head_size, hidden, true),
            self.linear(kv_heads * head_size, hidden, false),
            self.linear(kv_heads * head_size, hidden, true),
            self.linear(hidden, heads * head_size, false),
        ]
    }

    fn stack(&mut self, attends_across: bool, unexplained: f64) -> Vec<Block> {
        let Transformer { style, hidden, layers, mlp, .. } = self.model();
        let block = |_| Block {
            attention: self.projections(),
            across: attends_across.then(|| self.projections()),
            gate: style.is_gated().then(|| self.linear(mlp, hidden, false)),
            up: self.linear(mlp, hidden, false),
            down: self.linear(hidden, mlp, false),
            norm: self.weight(&[hidden], false),
            unexplained: self.weight(&[unexplained / layers], true),
        };
        (0..layers as usize).map(block).collect()
    }

    fn network(&mut self) -> Network {
        let model = self.model();
        let has_encoder = model.style == Style::EncoderDecoder;
        let embedding = self.weight(&[model.vocabulary, model.hidden], false);
        Network {
            encoder: if has_encoder { self.stack(false, 0.0) } else { Vec::new() },
            blocks: self.stack(has_encoder, (model.parameters - model.explained()).max(0.0)),
            norm: self.weight(&[model.hidden], false),
            head: if model.is_tied { embedding.clone() } else { self.weight(&embedding.shape, false) },
            embedding,
        }
    }

    /// What training on several GPUs holds besides its shares.
    fn exchange(&mut self, network: &Network) -> Option<Tensor> {
        let (model, sharding) = (self.model(), self.set_up.sharding);
        let block = (model.parameters - model.in_embedding()).max(model.in_blocks()) / model.layers;
        let copies = if network.embedding.needs_grad() { 2.0 } else { 1.0 };
        let values = match sharding.stage {
            _ if sharding.gpus <= 1.0 || self.set_up.work != Work::Train => return None,
            // DDP's buckets are a second copy of the gradients.
            0 => (copies - 1.0) * model.parameters,
            1 | 2 => (copies - 1.0) * 2.0 * block,
            // The embeddings, the block at work and the next one are gathered, and so are their gradients.
            _ => copies * (model.explained() - model.in_blocks() + 2.0 * block),
        };
        Some(self.tape.buffer(values * self.width()))
    }

    fn serve(&mut self, requests: f64) {
        let (SetUp { batch, length, sharding, .. }, model) = (*self.set_up, self.model());
        let heads = (model.kv_heads / sharding.gpus).max(1.0);
        let token = cached_per_token(model.layers, heads, model.head_size, self.width());
        let widest = SERVED_TOKENS * 3.0 * (model.hidden + model.mlp / sharding.gpus) * self.width();
        let sampled = requests * model.vocabulary * FULL * SAMPLER_COPIES;
        // It sets aside the larger of the two peaks.
        let set_aside = self.tape.buffer(widest.max(sampled));
        set_aside.set_part(if widest > sampled { Part::Activations } else { Part::Logits });
        let cache = self.tape.fresh(&[batch, length, token], MASK, Growth::with_batch(batch), true);
        cache.set_part(Part::Cache);
    }

    /// The loss or, outside training, the scores of the next token.
    fn forward(&mut self, network: &Network, batch: f64, length: f64) -> Option<Tensor> {
        let (model, trains) = (self.model(), self.set_up.work == Work::Train);
        self.tape.autocast = self.set_up.autocast;
        let tokens = self.tape.fresh(&[batch, length], INDEX, Growth::with_batch(batch), true);
        let embedded = self.tape.embed(&tokens, &network.embedding);
        let mask = match self.set_up.attention {
            Attention::Eager => Some(self.width()),
            Attention::Masked => Some(MASK),
            Attention::Fused => None,
        };
        let pairs = Growth { batch, is_pairwise: true };
        let mask = mask.map(|width| self.tape.fresh(&[batch, 1.0, length, length], width, pairs, true));
        let encoded = self.run(&network.encoder, &embedded, None, mask.as_ref())?;
        let hidden = self.run(&network.blocks, &embedded, Some(&encoded), mask.as_ref())?;
        drop((embedded, encoded, mask));
        let hidden = self.norm(&hidden, &network.norm);
        let result = match () {
            () if !model.predicts_tokens => self.tape.resized(&hidden, &[batch]),
            () if !trains => self.logits(&hidden.view(&[batch, model.hidden]), network),
            () if self.set_up.chunks_loss => {
                let chunk = hidden.view(&[batch * length / LOSS_CHUNKS, model.hidden]).detached();
                let logits = self.logits(&chunk, network);
                self.tape.cast(&logits, FULL);
                let inputs = &[&hidden, &network.head];
                self.tape.apply(&[], FULL, Op { inputs, saves: inputs, ..Op::default() })
            }
            () => {
                let logits = self.logits(&hidden, network);
                let widened = self.tape.cast(&logits, FULL);
                self.tape.cross_entropy(&widened)
            }
        };
        self.tape.autocast = false;
        Some(result)
    }

    fn logits(&mut self, hidden: &Tensor, network: &Network) -> Tensor {
        let logits = self.tape.linear(hidden, &network.head);
        logits.set_part(Part::Logits);
        if self.model().style == Style::Capped { self.capped(logits) } else { logits }
    }

    fn capped(&mut self, mut x: Tensor) -> Tensor {
        for keeps in [Keeps::Nothing, Keeps::Output, Keeps::Nothing] {
            x = self.tape.map(&x, keeps, false);
        }
        x
    }

    fn run(
        &mut self,
        blocks: &[Block],
        embedded: &Tensor,
        encoded: Option<&Tensor>,
        mask: Option<&Tensor>,
    ) -> Option<Tensor> {
        let mut x = embedded.clone();
        for block in blocks {
            if self.set_up.checkpointing {
                self.tape.begin_checkpoint();
                let output = self.block(block, &x, encoded, mask)?;
                x = self.tape.end_checkpoint(&Vec::from_iter([&x].into_iter().chain(mask)), &output);
            } else {
                x = self.block(block, &x, encoded, mask)?;
            }
        }
        Some(x)
    }

    fn block(
        &mut self,
        block: &Block,
        x: &Tensor,
        encoded: Option<&Tensor>,
        mask: Option<&Tensor>,
    ) -> Option<Tensor> {
        let normed = self.norm(x, &block.norm);
        // The scores are returned, and so stay until the block ends.
        let (attended, _scores) = self.attention(block, &block.attention, [&normed, &normed], mask)?;
        drop(normed);
        let mut x = self.add_to(x, attended, block);
        if let Some((projections, encoded)) = block.across.as_ref().zip(encoded) {
            let normed = self.norm(&x, &block.norm);
            let (attended, _) = self.attention(block, projections, [&normed, encoded], mask)?;
            x = self.add_to(&x, attended, block);
        }
        let normed = self.norm(&x, &block.norm);
        let inner = self.project(&normed, block.gate.as_ref().unwrap_or(&block.up));
        let mut inner = self.activate(inner);
        if block.gate.is_some() {
            let up = self.project(&normed, &block.up);
            inner = self.tape.combine(Operator::Product, [&inner, &up], false);
        }
        let output = self.project(&inner, &block.down);
        drop((inner, normed));
        let x = self.add_to(&x, output, block);
        let op = Op { inputs: &[&x, &block.unexplained], is_in_place: true, hands_on: true, ..Op::default() };
        Some(self.tape.apply(&x.shape, x.width(), op))
    }

    fn add_to(&mut self, stream: &Tensor, part: Tensor, block: &Block) -> Tensor {
        let part = if self.model().style == Style::Capped {
            self.norm(&part, &block.norm)
        } else {
            self.dropout(part)
        };
        self.tape.combine(Operator::Sum, [stream, &part], false)
    }

    fn dropout(&mut self, x: Tensor) -> Tensor {
        let drops = matches!(self.model().style, Style::Gpt2 | Style::Encoder | Style::EncoderDecoder);
        if drops && self.set_up.work == Work::Train { self.tape.dropout(&x) } else { x }
    }

    fn activate(&mut self, x: Tensor) -> Tensor {
        if self.model().style != Style::Gpt2 {
            return self.tape.map(&x, Keeps::Input, false);
        }
        // 0.5 x (1 + tanh(a (x + b x³)))
        let half = self.tape.map(&x, Keeps::Nothing, false);
        let mut factor = self.tape.widened(&x);
        for keeps in [Keeps::Input, Keeps::Nothing, Keeps::Output, Keeps::Nothing] {
            factor = self.tape.map(&factor, keeps, false);
        }
        self.tape.combine(Operator::Product, [&half, &factor], false)
    }

    fn norm(&mut self, x: &Tensor, weight: &Tensor) -> Tensor {
        let style = self.model().style;
        if !style.is_gated() {
            return self.tape.norm(x, weight, false);
        }
        // An RMS norm is written out, in 32 bits.
        let wide = self.tape.cast(x, FULL);
        let op = Op { inputs: &[&wide], saves: &[&wide], scratch: 2, ..Op::default() };
        let squares = self.tape.apply(&x.shape, FULL, op);
        let mean = self.tape.resized(&squares, &x.ending_in(1.0));
        drop(squares);
        let scaled = self.tape.combine(Operator::Product, [&wide, &mean], false);
        drop(wide);
        if style == Style::Capped {
            let weighted = self.tape.combine(Operator::Product, [&scaled, weight], false);
            return self.tape.cast(&weighted, x.width());
        }
        let scaled = self.tape.cast(&scaled, x.width());
        self.tape.combine(Operator::Product, [&scaled, weight], false)
    }

    fn project(&mut self, x: &Tensor, linear: &Linear) -> Tensor {
        let result = self.tape.linear(x, &linear.weight);
        let Some([down, up]) = &linear.adapter else { return result };
        let wide = self.tape.cast(x, FULL);
        let mut change = self.tape.linear(&wide, down);
        change = self.tape.linear(&change, up);
        change = self.tape.map(&change, Keeps::Nothing, false);
        change = self.tape.combine(Operator::Sum, [&result, &change], false);
        let width = result.width();
        drop(result);
        self.tape.cast(&change, width)
    }

    /// The result, and the scores if they are a tensor.
    fn attention(
        &mut self,
        block: &Block,
        [to_q, to_k, to_v, to_output]: &Projections,
        [x, source]: [&Tensor; 2],
        mask: Option<&Tensor>,
    ) -> Option<(Tensor, Option<Tensor>)> {
        let (model, attention) = (self.model(), self.set_up.attention);
        let [batch, length, _] = x.shape[..] else { return None };
        let mut heads = |x: &Tensor, linear: &Linear, count: f64, is_positioned: bool| {
            let mut heads = self.project(x, linear).view(&[batch, length, count, model.head_size]);
            if is_positioned && model.style == Style::NormedHeads {
                heads = self.norm(&heads, &block.norm.view(&[model.head_size]));
            }
            if is_positioned && model.style.is_gated() {
                let turned =
                    self.tape.apply(&heads.shape, self.width(), Op { inputs: &[&heads], ..Op::default() });
                heads = self.tape.combine(Operator::Sum, [&heads, &turned], false);
            }
            heads.transposed(1, 2)
        };
        let q = heads(x, to_q, model.heads, true);
        let mut kv = [heads(source, to_k, model.kv_heads, true), heads(source, to_v, model.kv_heads, false)];
        if self.set_up.work == Work::Infer && model.style != Style::Encoder {
            kv = kv.map(|it| self.tape.dense(&it));
            kv.iter().for_each(|it| it.set_part(Part::Cache));
            self.cache.extend(kv.clone());
        }
        // Only the kernel without a mask shares keys and values among heads.
        let repeats = model.kv_heads < model.heads && attention != Attention::Fused;
        let [k, v] =
            kv.each_ref().map(|it| if repeats { self.tape.resized(it, &q.shape) } else { it.clone() });
        let (attended, scores) = match mask.filter(|_| attention == Attention::Eager) {
            Some(mask) => {
                let scores = self.scores(&q, &k, mask)?;
                (self.tape.matmul(&scores, &v)?, Some(scores))
            }
            None => (self.tape.attend([&q, &k, &v], mask), None),
        };
        let attended = self.tape.dense(&attended.transposed(1, 2));
        drop((k, v));
        Some((self.project(&attended.view(&x.ending_in(model.heads * model.head_size)), to_output), scores))
    }

    fn scores(&mut self, q: &Tensor, k: &Tensor, mask: &Tensor) -> Option<Tensor> {
        let style = self.model().style;
        let keys = k.clone().laid(if k.layout == Layout::Dense { k.layout } else { Layout::Strided });
        let mut scores = self.tape.matmul(q, &keys.transposed(2, 3))?;
        scores = self.tape.map(&scores, Keeps::Nothing, false);
        if style == Style::Capped {
            scores = self.capped(scores);
        }
        scores = self.tape.combine(Operator::Sum, [&scores, mask], false);
        // The gated models and GPT-NeoX normalise in 32 bits, whatever the format.
        let is_widened = style.is_gated() || style == Style::Classic;
        let mut shares = self.tape.cast(&scores, if is_widened { FULL } else { scores.width() });
        shares = self.tape.softmax(&shares);
        if style != Style::Encoder {
            shares = self.tape.cast(&shares, q.width());
        }
        drop(scores);
        Some(self.dropout(shares))
    }
}
