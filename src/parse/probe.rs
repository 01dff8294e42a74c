//! What the probe measured inside a job. `docs/probe.md` describes its lines; any of their keys may be missing.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::failure::{Failure, Found};
use super::signature::Role;
use crate::report::{Backend, HolderKind, Resource};
use crate::text::{Document, Line};

const VERSION: &str = "1";
/// Of more censuses in one log, the latest are read.
const MOST_CENSUSES: usize = 1024;

/// One process's census of one failure.
#[derive(Debug, Clone)]
pub struct Probed {
    /// The index of the log's line at which it stands.
    pub at: usize,
    /// Its first line, without the text.
    pub line: Line,
    pub census: Census,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Census {
    /// As PyTorch names it: `cuda:0`, `cpu`.
    pub device: String,
    pub rank: Option<u32>,
    /// The allocator's own figures, which only its observer gets.
    pub tried: Option<u64>,
    pub limit: Option<u64>,
    pub free: Option<u64>,
    pub reserved: Option<u64>,
    pub allocated: Option<u64>,
    pub holders: Option<Vec<Holding>>,
    pub complete: bool,
    pub shapes: Vec<Alike>,
    pub step: Step,
    pub model: Model,
    pub optimizers: Option<Vec<Optimizer>>,
    pub steps: Option<u64>,
    pub earlier_steps: u64,
    pub loaders: Vec<Loader>,
    /// As (updates so far, bytes).
    pub by_step: Vec<(u64, u64)>,
    /// As (batches since the latest update, bytes).
    pub by_batch: Vec<(u64, u64)>,
    pub gpus: Vec<u64>,
    pub arguments: Vec<String>,
    pub versions: IndexMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub name: Option<String>,
    pub kind: HolderKind,
    pub bytes: u64,
    pub count: Option<u64>,
    pub passes: Option<u64>,
    pub stale: bool,
    pub like_weights: bool,
}

/// The step's tensors of one size.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Alike {
    pub shape: Vec<u64>,
    pub dtype: String,
    pub each: u64,
    pub count: u64,
    /// The kinds of autograd node that saved them.
    pub by: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Step {
    pub pass: Option<String>,
    pub grad: Option<bool>,
    pub precision: Option<String>,
    /// The autograd node that was running.
    pub node: Option<String>,
    /// These five are about the outermost module that has parameters.
    pub training: Option<bool>,
    pub optimized: bool,
    pub inputs: Vec<Input>,
    pub takes_tokens: bool,
    pub input_needs_grad: bool,
    pub module: Option<Module>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub shape: Vec<u64>,
    pub dtype: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Module {
    pub class: String,
    pub name: Option<String>,
    pub inputs: Vec<Input>,
    pub layer: Option<u32>,
    pub layers: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Model {
    pub parameters: Option<u64>,
    pub trainable: Option<u64>,
    pub bytes: Option<u64>,
    pub largest: Option<Layer>,
    pub vocabulary: Option<u64>,
    /// Over how many GPUs DataParallel spreads it.
    pub replicas: u64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Layer {
    pub name: String,
    pub parameters: u64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Optimizer {
    pub class: String,
    pub momentum: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Loader {
    pub batch: Option<u64>,
    pub workers: Option<u64>,
    /// An update has followed one of its batches.
    pub trains: bool,
    /// The latest batch is its own, and no update has followed.
    pub current: bool,
    pub drawn: u64,
    pub shape: Vec<u64>,
    pub values: Option<u64>,
    pub usual_values: Option<u64>,
}

impl Census {
    pub fn is_host(&self) -> bool {
        self.device == "cpu"
    }

    pub fn index(&self) -> Option<u32> {
        self.device.split_once(':')?.1.parse().ok()
    }

    /// Whether it may be about that failure. A message rounds the request to two decimals.
    pub fn may_explain(&self, failure: &Failure) -> bool {
        let resource = if self.is_host() { Resource::Host } else { Resource::Device };
        failure.resource == resource
            && self.index().zip(failure.device).is_none_or(|(own, other)| own == other)
            && self.tried.zip(failure.tried).is_none_or(|(own, other)| own.abs_diff(other) <= own / 100)
    }

    /// Whether much of the memory was only left over, as from the attempt before.
    pub fn is_burdened(&self) -> bool {
        let stale = self.holders.iter().flatten().filter(|holding| holding.stale);
        self.allocated
            .is_some_and(|allocated| stale.map(|it| it.bytes as f64).sum::<f64>() >= allocated as f64 / 4.0)
    }

    /// cuDNN tries ever smaller workspaces and catches each failure itself, in healthy jobs too.
    fn may_be_workspace(&self) -> bool {
        let module = self.step.module.as_ref().map(|module| &module.class);
        self.step.node.as_ref().or(module).is_some_and(|name| name.contains("Conv"))
    }
}

/// Reads the lines that were taken out of the document, and notes those that cannot be read.
pub fn read(document: &mut Document) -> Vec<Probed> {
    let mut parts: IndexMap<String, (Line, Map<String, Value>)> = IndexMap::new();
    let (mut damaged, mut newer) = (Vec::new(), None);
    for mut line in std::mem::take(&mut document.probe_lines) {
        let text = std::mem::take(&mut line.text);
        let (version, json) = text.split_once(' ').unwrap_or((VERSION, ""));
        let keys = serde_json::from_str::<Map<String, Value>>(json).ok();
        match keys.and_then(|keys| Some((keys.get("id")?.as_str()?.to_owned(), keys))) {
            _ if version != VERSION => newer = Some(line.place),
            Some((id, keys)) => parts.entry(id).or_insert_with(|| (line, Map::new())).1.extend(keys),
            None => damaged.push(line.place),
        }
    }
    let (name, skipped) = (&document.name, parts.len().saturating_sub(MOST_CENSUSES));
    let mut read = Vec::new();
    for (line, keys) in parts.into_values().skip(skipped) {
        let at = document.lines.partition_point(|other| other.place < line.place);
        match serde_json::from_value(keys.into()) {
            Ok(census) if at < document.lines.len() => read.push(Probed { at, line, census }),
            _ => damaged.push(line.place),
        }
    }
    document.notes.extend(
        [
            damaged
                .first()
                .map(|place| format!("The probe's line at {place} is cut or damaged, and was not read.")),
            newer.map(|place| {
                format!("The probe's line at {place} is from a newer whyoom: upgrade to read it.")
            }),
            (skipped > 0)
                .then(|| format!("{name} has too many censuses: only the last {MOST_CENSUSES} were read.")),
        ]
        .into_iter()
        .flatten(),
    );
    read
}

/// The latest failure that the allocator's observer saw, for a log in which the program caught it silently.
pub fn caught(probed: &[Probed]) -> Option<Found> {
    let Probed { at, census, .. } =
        probed.iter().rfind(|it| it.census.tried.is_some() && !it.census.may_be_workspace())?;
    let failure = Failure {
        kind: "probe".to_owned(),
        title: "CUDA out of memory".to_owned(),
        message: "The probe saw the allocator refuse a request.".to_owned(),
        backend: Backend::Cuda,
        device: census.index(),
        tried: census.tried,
        capacity: census.limit,
        allocated: census.allocated,
        reserved: census.reserved,
        free: census.free,
        ..Failure::default()
    };
    Some(Found { at: *at, failure, role: Role::Counted })
}
