//! Facts about the job's code.

mod evaluation;
mod failure;
mod hints;
mod release;
mod retention;
mod settings;
mod sites;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use self::hints::Hints;
pub use self::settings::compare_batches;
use self::sites::Site;
use crate::fact::{Facts, Lines, Value};
use crate::parse::traceback::Frame;
use crate::place::Place;
use crate::settings::Settings;
use crate::source::record::{Record, Sign};
use crate::source::{Origin, Program, Span, names_in};

/// A traceback's innermost frames are enough to tell what was running.
const MAX_FRAMES: usize = 12;

/// The facts that one sighting settles.
const SIGNS: &[(&str, Sign)] = &[
    ("code.trains", Sign::Trains),
    ("code.retain_graph", Sign::NeedlessRetainGraph),
    ("code.sums_batches", Sign::SumsBatches),
    ("code.logs_tensor", Sign::LogsTensor),
    ("code.loss_on_gathered", Sign::LossOnGathered),
    ("code.load_without_map_location", Sign::LoadWithoutMapLocation),
    ("code.checkpoint_kept_on_gpu", Sign::CheckpointKept),
    ("code.retries_in_except", Sign::RetriesInExcept),
    ("code.manual_attention", Sign::ManualAttention),
    ("code.variable_size_inputs", Sign::VariableSize),
    ("code.remakes_model", Sign::RemakesModel),
    ("code.deletes_model_only", Sign::DeletesModelOnly),
    ("code.eval_batch_tiny", Sign::TinyEvaluation),
    ("code.all_pairs", Sign::AllPairs),
    ("code.huge_tensor", Sign::HugeTensor),
    ("code.casts_on_gpu", Sign::CastsOnGpu),
];

/// Records the code's text, but for the imports that only cells which are no longer current have used.
pub fn record_text(program: &Program, is_current: &dyn Fn(&Place) -> bool, facts: &mut Facts) {
    if program.listings.is_empty() {
        return;
    }
    let mut lines = Vec::with_capacity(program.listings.iter().map(|listing| listing.rows.len()).sum());
    lines.extend(program.code());
    let is_import = |text: &str| text.starts_with("import ") || text.starts_with("from ");
    let names = |current: bool| -> HashSet<&str> {
        let uses = lines.iter().filter(|(text, place)| !is_import(text) && is_current(place) == current);
        uses.flat_map(|(text, _)| names_in(text)).filter(|name| !name.is_empty()).collect()
    };
    let former =
        if lines.iter().any(|(_, place)| place.cell.is_some()) { names(false) } else { HashSet::new() };
    let current = if former.is_empty() { HashSet::new() } else { names(true) };
    let is_stale = |text: &str| {
        !former.is_empty()
            && is_import(text)
            && names_in(text).any(|name| former.contains(name))
            && !names_in(text).any(|name| current.contains(name))
    };
    let first = lines.first().map(|(_, place)| *place);
    facts.set("code.present", Value::Flag(true), first);
    let is_pasted = program.listings.iter().all(|listing| listing.origin == Origin::Paste);
    facts.set("code.is_pasted", Value::Flag(is_pasted), first);
    facts.set("code.lines", Value::Number(lines.len() as f64), first);
    let lines = Lines::new(lines.iter().copied().filter(|(text, _)| !is_stale(text)));
    facts.set("code.text", Value::Lines(Arc::new(lines)), first);
}

/// For each fact about the code, the places that show it.
pub type Sites = Vec<(&'static str, Site)>;

/// Records what the code shows. `frames` is the failure's traceback, empty if there is none.
pub fn derive(program: &Program, frames: &[Frame], settings: &mut Settings, facts: &mut Facts) -> Sites {
    let has_code = !program.listings.is_empty();
    let sites = has_code.then(|| Reader::new(program, facts, false).read(frames, settings));
    let unseen = frames.iter().rev().filter(|frame| frame.is_users).take(MAX_FRAMES);
    let mut unseen: Vec<&Frame> = unseen.filter(|frame| program.positions(frame).is_empty()).collect();
    unseen.reverse();
    if !unseen.is_empty() {
        let program = &Program::from_frames(unseen);
        Reader::new(program, facts, true).read(frames, settings);
    }
    sites.unwrap_or_default()
}

struct Reader<'r> {
    program: &'r Program,
    record: &'r Record,
    hints: Hints,
    facts: &'r mut Facts,
    /// The code is only what a traceback prints, so nothing follows from what it lacks.
    is_excerpt: bool,
    /// The failing passes, if the traceback's functions are named for evaluation.
    failed_evaluating: Vec<Span>,
    sites: Sites,
}

impl<'r> Reader<'r> {
    fn new(program: &'r Program, facts: &'r mut Facts, is_excerpt: bool) -> Self {
        let (record, hints) = (&program.record, Hints::of(program));
        Self { program, record, hints, facts, is_excerpt, failed_evaluating: Vec::new(), sites: Vec::new() }
    }

    fn read(mut self, frames: &[Frame], settings: &mut Settings) -> Sites {
        self.failure(frames);
        self.settings(settings);
        self.retention();
        self.evaluation();
        self.devices();
        for (name, sign) in SIGNS {
            self.flag(name, self.sighted(*sign));
        }
        self.sites
    }

    fn sighted(&self, sign: Sign) -> Vec<Site> {
        let sightings = self.record.sightings.iter().filter(|sighting| sighting.sign == sign);
        sightings.map(|sighting| Site { span: sighting.span, change: sighting.change.clone() }).collect()
    }

    /// Sets a flag if any site shows it. Otherwise it stays unknown: the fault may be in code that was not given.
    fn flag(&mut self, name: &'static str, sites: Vec<Site>) {
        if !sites.is_empty() {
            self.set(name, Value::Flag(true), sites);
        }
    }

    /// Sets what clears the code of a fault, unless that may have been mended since the crash.
    fn clear(&mut self, name: &'static str, value: bool, sites: Vec<Site>) {
        if !sites.is_empty() && !sites.iter().any(|site| self.program.is_stale(site.span)) {
            self.set(name, Value::Flag(value), sites);
        }
    }

    fn set(&mut self, name: &'static str, value: Value, sites: Vec<Site>) {
        self.sites.extend(sites.iter().map(|site| (name, site.clone())));
        self.facts.set(name, value, sites::cites(self.program, sites));
    }
}
