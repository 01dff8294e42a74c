//! One pass over a scene's lines that hands each to the parsers.

use super::history::{History, Position};
use crate::fact::Facts;
use crate::incident::{Occurrence, Scene};
use crate::parse::model::{self, Module, Parameters};
use crate::parse::options::{self, Setting};
use crate::parse::progress::{self, Stage, is_setting};
use crate::parse::readings::{Reading, readings};
use crate::parse::smi::{self, Snapshot};
use crate::parse::summary::{self, Table};
use crate::parse::words::{Stems, contains_any, is_code, is_prose};
use crate::text::Line;

/// How far below a traceback a closing bar may draw itself one last time.
const LAST_DRAWING: usize = 12;

/// Each banner that `history`, `inputs`, `launch` and `model` look for holds one of these.
static REMARKS: Stems = Stems::new(&[
    "aram",
    "PARAM",
    "orch",
    "python",
    "deepspeed ",
    "accelerate ",
    "replica ",
    "DataParallel",
    " GPUs",
    " gpus",
    " x ",
    " processes",
    "recision",
    "checkpoint",
    "loading ",
    "load model",
    "Loading model",
    "vllm serve",
    "grad_fn=",
    "POST ",
    "!!! ",
    "Prompt executed",
    "esum",
    "Restoring",
    "Continuing",
]);

pub struct Survey<'a> {
    pub lines: Vec<&'a Line>,
    /// How many of `lines` lead up to the failure.
    pub failure_at: usize,
    /// The lines that may be banners, with their indexes.
    pub remarks: Vec<(usize, &'a Line)>,
    pub history: History<'a>,
    /// How far the run had got at each line before the failure.
    pub positions: Vec<Position>,
    pub settings: Vec<Setting<'a>>,
    pub modules: Vec<Module<'a>>,
    pub parameters: Vec<(usize, Parameters)>,
    pub readings: Vec<(usize, Reading)>,
    pub tables: Vec<Table<'a>>,
    pub snapshots: Vec<Snapshot<'a>>,
}

impl<'a> Survey<'a> {
    pub fn of(scene: &Scene<'a>, failure: Option<&Occurrence<'_>>, facts: &Facts) -> Self {
        let lines: Vec<&Line> = scene.lines().collect();
        let failure_at = scene.before.len();
        let (mut options, mut model) = (options::Reader::default(), model::Reader::default());
        let mut history = History::new(facts.text("phase"), failure.is_some());
        let (mut remarks, mut positions, mut parameters, mut figures) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut below_frame, mut redrawn) = (false, false);
        for (at, &line) in lines.iter().enumerate() {
            let text = line.text.as_str();
            let is_frame = text.trim_start().starts_with("File \"");
            let is_statement = std::mem::replace(&mut below_frame, is_frame) && text.starts_with("  ");
            let is_before = at < failure_at;
            let is_output = !is_frame && !is_statement && !model.read(line, lines.get(at + 1).copied());
            let tick = is_output.then(|| scene.ticks.of(line)).flatten();
            let tick = tick.filter(|tick| !(tick.bare && is_among_settings(&lines, at)));
            match &tick {
                Some(tick) if is_before => {
                    history.add(tick, line);
                    if tick.stage == Some(Stage::Evaluation) && text.contains("***") {
                        options.note_evaluation_banner();
                    }
                }
                Some(tick) if !redrawn && at < failure_at + LAST_DRAWING => {
                    redrawn = history.redraw(tick, line)
                }
                None if is_output => {
                    options.read(line);
                    if REMARKS.occur_in(text) {
                        parameters.extend(model::parameters(text).map(|found| (at, found)));
                        remarks.push((at, line));
                        if is_before {
                            history.note(line);
                        }
                    }
                }
                _ => {}
            }
            if is_before {
                positions.push(history.position());
                let found = if is_output { readings(text) } else { Vec::new() };
                if !found.is_empty() && !is_prose(text) && !is_code(text) {
                    figures.extend(found.into_iter().map(|reading| (at, reading)));
                }
            }
        }
        let mut survey = Self {
            tables: summary::tables(&lines),
            snapshots: smi::snapshots(&lines),
            settings: options.settings,
            modules: model.modules,
            readings: figures,
            lines,
            failure_at,
            remarks,
            history,
            positions,
            parameters,
        };
        survey.drop_later_settings(failure);
        survey
    }

    /// A retry prints the settings of its next attempt. Later lines count only for what none before states.
    fn drop_later_settings(&mut self, failure: Option<&Occurrence<'_>>) {
        let Some(failed) = failure.map(|failure| &failure.line.place) else { return };
        let is_later =
            |setting: &Setting<'_>| setting.line.place.file == failed.file && setting.line.place > *failed;
        let mut stated: Vec<_> =
            self.settings.iter().filter(|setting| !is_later(setting)).map(|s| s.key).collect();
        stated.sort_unstable();
        stated.dedup();
        let announces_retry = |setting: &Setting<'_>| {
            contains_any(&setting.line.text, &["etry", "educing", "trying", "ecreas", "alving"])
        };
        self.settings.retain(|setting| {
            !is_later(setting) || !stated.contains(&setting.key) && !announces_retry(setting)
        });
    }

    /// How far the run had got at a line; past the failure, at the failure.
    pub fn position(&self, at: usize) -> Position {
        self.positions.get(at).or(self.positions.last()).copied().unwrap_or_default()
    }
}

/// Whether `epoch: 200` has a neighbour such as `lr: 0.1`, which makes it an option.
fn is_among_settings(lines: &[&Line], at: usize) -> bool {
    let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().filter_map(|at| lines.get(at?));
    neighbours.map(|line| line.text.trim()).any(|text| {
        is_setting(text)
            && progress::tick(text).is_none()
            && readings(text).is_empty()
            && !text.contains("Error")
    })
}
