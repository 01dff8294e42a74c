//! The shapes that a failing operation could have asked for.

use super::feature_maps;
use super::maker::Maker;
use super::rounding::Request;
use crate::fact::Facts;
use crate::incident::Scene;
use crate::memory::known_models;
use crate::parse::model::{self, Module};
use crate::parse::traceback::Frame;
use crate::parse::words::contains_any;
use crate::place::Place;
use crate::size::{show_count, show_count_roughly, show_shape};

/// How far the size in a model's name may be from its count of parameters.
const ROUNDED_COUNT: f64 = 0.1;
/// More than batch × heads is likely to be.
const MAX_TABLES: u64 = 512;

#[derive(Debug, Clone)]
pub struct Candidate {
    pub kind: &'static str,
    pub shape: Vec<u64>,
    pub dtype: String,
    pub text: String,
    /// The dimension that was solved for.
    pub solved: Option<u64>,
    pub gathered: bool,
    /// The facts that its dimensions come from, and any other line.
    pub from: Vec<&'static str>,
    pub place: Option<Place>,
}

impl Candidate {
    pub fn new(kind: &'static str, shape: Vec<u64>, dtype: &str, what: &str, from: &[&'static str]) -> Self {
        let text = format!("{} {dtype}{what}", show_shape(&shape));
        Self {
            kind,
            shape,
            dtype: dtype.to_owned(),
            text,
            solved: None,
            gathered: false,
            from: from.to_vec(),
            place: None,
        }
    }

    pub fn bytes(&self) -> f64 {
        bytes(&self.shape, &self.dtype)
    }
}

fn bytes(shape: &[u64], dtype: &str) -> f64 {
    shape.iter().map(|&side| side as f64).product::<f64>() * width(dtype)
}

pub fn width(dtype: &str) -> f64 {
    if dtype == "float32" { 4.0 } else { 2.0 }
}

pub struct Search<'s, 'a> {
    pub scene: &'s Scene<'a>,
    pub modules: &'s [Module<'s>],
    pub frames: &'s [Frame],
    pub facts: &'s Facts,
    pub maker: Maker,
}

impl Search<'_, '_> {
    fn whole(&self, name: &str) -> Option<u64> {
        self.facts.number(name).filter(|&number| number >= 1.0).map(|number| number as u64)
    }

    /// The formats that activations may have, likeliest first. Softmax and losses upcast 16-bit ones.
    fn dtypes(&self) -> Vec<&'static str> {
        let upcasts = self
            .frames
            .iter()
            .rev()
            .take(3)
            .any(|frame| contains_any(&frame.code, &["float()", "float32", "cross_entropy"]));
        let half = match self.facts.text("precision") {
            _ if upcasts => return vec!["float32"],
            Some("fp32") => return vec!["float32"],
            Some("bf16") => "bfloat16",
            Some("fp16") => "float16",
            Some(_) => "16-bit",
            None if self.facts.holds("uses.mixed_precision") => "16-bit",
            None if self.facts.get("uses.mixed_precision").is_some() => return vec!["float32"],
            None => return vec!["float32", "16-bit"],
        };
        vec![half, "float32"]
    }

    /// The samples on one GPU, and the fact that says so.
    fn batch(&self) -> Option<(u64, &'static str)> {
        let evaluates = self.facts.holds("run.evaluating");
        let names = ["eval_batch", "batch_per_gpu"].into_iter().skip(usize::from(!evaluates));
        names.into_iter().find_map(|name| Some((self.whole(name)?, name)))
    }

    /// Every candidate whose dimensions are all known, likeliest first.
    pub fn known(&self) -> Vec<Candidate> {
        let mut found = Vec::new();
        for dtype in self.dtypes() {
            match self.maker {
                Maker::Logits | Maker::Unknown => self.logits(dtype, &mut found),
                Maker::Attention => {
                    found.extend(self.whole("length").and_then(|length| self.attention(length, dtype)))
                }
                Maker::Padding | Maker::FeatureMap => self.feature_maps(dtype, &mut found),
                Maker::Pairs | Maker::Broadcast => self.pairs(dtype, &mut found),
                Maker::Gradient => {
                    self.logits(dtype, &mut found);
                    self.weights(dtype, &mut found);
                }
                Maker::Weights => self.weights(dtype, &mut found),
                Maker::KvCache | Maker::Other => {}
            }
        }
        found
    }

    fn vocabularies(&self) -> Vec<u64> {
        let module = || known_models::modules(self.frames).next();
        self.whole("model.vocabulary")
            .map_or_else(|| module().map(known_models::vocabularies).unwrap_or_default(), |width| vec![width])
    }

    fn logits(&self, dtype: &str, found: &mut Vec<Candidate>) {
        let Some(length) = self.whole("length") else { return };
        let mut batches: Vec<_> =
            self.batch().map(|(batch, from)| (batch, from, false)).into_iter().collect();
        // Under DataParallel a stated batch may be the whole or each GPU's; gathered logits hold all shares.
        if let Some(batch) = self.whole("batch").filter(|_| self.facts.holds("uses.dataparallel")) {
            let is_whole = self.whole("batch_per_gpu") != Some(batch);
            batches.extend(is_whole.then_some((batch, "batch", true)));
            batches.extend(
                self.whole("gpus")
                    .filter(|&gpus| gpus > 1)
                    .map(|gpus| (batch.saturating_mul(gpus), "batch", true)),
            );
        }
        // The loss drops each sequence's last position.
        let shifts = self.frames.iter().any(|frame| frame.code.contains("shift_logits"));
        for vocabulary in self.vocabularies() {
            for &(batch, from, gathered) in &batches {
                let what = if gathered { " logits, every GPU's share gathered on one" } else { " logits" };
                for length in [length, length - 1].into_iter().take(1 + usize::from(shifts)) {
                    let from = [from, "length", "model.vocabulary"];
                    found.push(Candidate {
                        gathered,
                        ..Candidate::new("logits", vec![batch, length, vocabulary], dtype, what, &from)
                    });
                }
            }
        }
    }

    fn attention(&self, length: u64, dtype: &str) -> Option<Candidate> {
        let ((batch, from), heads) = (self.batch()?, self.whole("model.heads")?);
        let from = [from, "length", "model.heads"];
        Some(Candidate::new(
            "attention",
            vec![batch, heads, length, length],
            dtype,
            " attention scores",
            &from,
        ))
    }

    fn sides(&self) -> Option<Vec<u64>> {
        let sides = [self.whole("input.height")?, self.whole("input.width")?];
        Some(self.whole("input.depth").into_iter().chain(sides).collect())
    }

    fn feature_maps(&self, dtype: &str, found: &mut Vec<Candidate>) {
        let (Some((batch, from)), Some(sides)) = (self.batch(), self.sides()) else { return };
        let (modules, padded) = (self.modules, self.maker == Maker::Padding);
        let mut seen = std::collections::HashSet::new();
        for map in feature_maps::trace(modules, &sides) {
            if map.layer.class.contains("Pad") == padded && seen.insert(map.shape.clone()) {
                let whose = if batch == 1 { " of a single sample" } else { "" };
                let what = format!(", one {}feature map{whose}", if padded { "padded " } else { "" });
                let candidate = Candidate::new(
                    "feature_map",
                    [vec![batch], map.shape].concat(),
                    dtype,
                    &what,
                    &[from, "input.height"],
                );
                found.push(Candidate { place: Some(map.layer.line.place.clone()), ..candidate });
            }
        }
    }

    fn weights(&self, dtype: &str, found: &mut Vec<Candidate>) {
        let role = match self.facts.text("phase") {
            Some("backward") => "the gradient of",
            Some("optimizer_step") => "optimizer state for",
            _ => "the weight of",
        };
        let mut add = |kind, shape: Option<Vec<u64>>, what: &str, from| {
            found
                .extend(shape.map(|shape| Candidate::new(kind, shape, dtype, &format!(", {what}"), &[from])));
        };
        let matrix = |rows| Some(vec![self.whole(rows)?, self.whole("model.hidden")?]);
        add("weight", matrix("model.vocabulary"), &format!("{role} the embedding"), "model.vocabulary");
        add("weight", matrix("model.mlp"), &format!("{role} one feed-forward layer"), "model.mlp");
        if let Some(parameters) = self.whole("layer.parameters") {
            let is_largest = |shape: &Vec<u64>| {
                shape.iter().try_fold(1, |all: u64, &side| all.checked_mul(side)) == Some(parameters)
            };
            let shape =
                self.modules.iter().filter_map(Module::weight).find(is_largest).unwrap_or(vec![parameters]);
            let name = self.facts.text("layer.name").unwrap_or("the largest layer");
            add("weight", Some(shape), &format!("{role} {name}"), "layer.parameters");
        }
        let all = self.whole("model.trainable").or(self.whole("model.parameters"));
        add("all_weights", all.map(|all| vec![all]), "one value for every weight", "model.parameters");
    }

    /// All pairs of the rows of a tensor whose shape was printed.
    fn pairs(&self, dtype: &str, found: &mut Vec<Candidate>) {
        let printed = self
            .scene
            .before()
            .iter()
            .rev()
            .flat_map(|line| model::shapes(&line.text).map(move |shape| (shape, line)));
        for (shape, line) in printed.take(3) {
            if let [.., rows, columns] = shape[..]
                && (columns == 1 || self.maker == Maker::Pairs)
            {
                let candidate =
                    Candidate::new("pairs", vec![rows, rows], dtype, ", one value for every pair", &[]);
                found.push(Candidate { place: Some(line.place.clone()), ..candidate });
            }
        }
    }

    /// One rank's share of a flat buffer with a value for every weight, as ZeRO and FSDP keep them.
    pub fn share(&self, tried: f64) -> Option<Candidate> {
        let may_be_flat =
            matches!(self.maker, Maker::Unknown | Maker::Weights | Maker::Gradient | Maker::Other);
        let ranks =
            self.whole("gpus").filter(|&gpus| gpus > 1 && may_be_flat && self.facts.holds("run.sharded"))?;
        let stated = self.whole("model.trainable").or(self.whole("model.parameters"))? as f64;
        ["float32", "16-bit"].into_iter().find_map(|dtype| {
            let all = tried / width(dtype) * ranks as f64;
            let text = format!(
                "1/{ranks} of about {} weights in {dtype}, one rank's share",
                show_count_roughly(all as u64)
            );
            let candidate =
                Candidate::new("shard", vec![all as u64 / ranks], dtype, "", &["model.parameters", "gpus"]);
            ((all / stated - 1.0).abs() <= ROUNDED_COUNT).then_some(Candidate {
                text,
                solved: Some(all as u64),
                ..candidate
            })
        })
    }

    /// Attention scores over a known length, where only the number of tables (batch × heads) is open.
    pub fn score_tables(&self, request: Request) -> Option<Candidate> {
        matches!(self.maker, Maker::Unknown | Maker::Attention).then_some(())?;
        // A diffusion model attends over its latent, an eighth of the image's sides, or over patches of two.
        let sides = self.whole("input.height").zip(self.whole("input.width"));
        let sides = sides.filter(|_| self.facts.holds("run.diffuses"));
        let latents = sides.into_iter().flat_map(|(height, width)| {
            [8, 16].map(|scale| ((height / scale).saturating_mul(width / scale), "input.height"))
        });
        let mut lengths = latents.chain(self.whole("length").map(|length| (length, "length")));
        let dtype = if self.dtypes() == ["float32"] { "float32" } else { "16-bit" };
        lengths.find_map(|(length, from)| {
            let each = bytes(&[length, length], dtype);
            let tables = request.count(each).filter(|&tables| tables <= MAX_TABLES)?;
            let noun = if tables == 1 { "table" } else { "tables" };
            let text = format!(
                "{tables} {noun} of attention scores over {} positions, if in {dtype}",
                show_count(length)
            );
            let candidate = Candidate::new("attention", vec![tables, length, length], dtype, "", &[from]);
            Some(Candidate { text, solved: Some(length), ..candidate })
        })
    }

    /// A candidate with one unknown dimension, which is solved for.
    pub fn solve(&self, request: Request) -> Option<Candidate> {
        let dtype = self.dtypes()[0];
        let each = |sides: &[u64]| bytes(sides, dtype);
        let within_limit = |length: &u64| self.whole("length").is_none_or(|limit| *length <= limit);
        let (solved, text, candidate) = match self.maker {
            Maker::Logits => {
                let vocabularies = self.vocabularies();
                // Close relatives differ only in padding.
                let vocabulary =
                    *vocabularies.last().filter(|&&widest| widest - vocabularies[0] < widest / 100)?;
                let tokens = request.solve(each(&[vocabulary]), 1)?;
                let text =
                    format!("about {} tokens × {} vocabulary", show_count(tokens), show_count(vocabulary));
                (
                    tokens,
                    text,
                    Candidate::new("logits", vec![tokens, vocabulary], dtype, "", &["model.vocabulary"]),
                )
            }
            Maker::Attention => {
                let ((batch, _), heads) = (self.batch()?, self.whole("model.heads")?);
                let length = request.solve(each(&[batch, heads]), 2).filter(within_limit)?;
                let text = format!(
                    "attention scores for {batch} × {heads} heads over about {} tokens",
                    show_count(length)
                );
                (length, text, self.attention(length, dtype)?)
            }
            Maker::KvCache => {
                let (heads, size) = (
                    self.whole("model.kv_heads").or(self.whole("model.heads"))?,
                    self.whole("model.head_size")?,
                );
                let dtype = if self.facts.text("precision").is_some() { dtype } else { "16-bit" };
                let tokens = request.solve(bytes(&[heads, size], dtype), 1)?;
                let candidate =
                    Candidate::new("kv_cache", vec![tokens, heads, size], dtype, "", &["model.heads"]);
                (
                    tokens,
                    format!("one layer's keys or values for about {} tokens", show_count(tokens)),
                    candidate,
                )
            }
            Maker::Pairs => {
                let rows = request.solve(each(&[]), 2)?;
                (
                    rows,
                    format!("all pairs of about {} rows", show_count(rows)),
                    Candidate::new("pairs", vec![rows, rows], dtype, "", &[]),
                )
            }
            Maker::FeatureMap => {
                let ((batch, from), sides) = (self.batch()?, self.sides()?);
                let channels = request
                    .solve(each(&sides) * batch as f64, 1)
                    .filter(|channels| channels.is_multiple_of(8) && *channels <= 512)?;
                let shape = [vec![batch, channels], sides].concat();
                let candidate = Candidate::new("feature_map", shape, dtype, "", &[from, "input.height"]);
                let text = format!(
                    "{}, if a feature map has {channels} channels at the input's size",
                    candidate.text
                );
                return Some(Candidate { solved: Some(channels), text, ..candidate });
            }
            _ => return None,
        };
        let is_assumed = self.dtypes() == ["float32", "16-bit"] && self.maker != Maker::KvCache;
        let text = format!("{text}{} in {}", if is_assumed { ", if" } else { "" }, candidate.dtype);
        Some(Candidate { solved: Some(solved), text, ..candidate })
    }
}
