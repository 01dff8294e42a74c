//! One pass over a scene's lines that hands each to the parsers.

use rustc_hash::FxHashSet;

use super::history::{History, Position};
use crate::config::pasted;
use crate::fact::{Facts, Value};
use crate::incident::{Occurrence, Scene};
use crate::libraries::{LIBRARIES, Statement};
use crate::parse::model::{self, Module};
use crate::parse::progress::{self, Stage, is_setting};
use crate::parse::readings::{Reading, readings};
use crate::parse::smi::{self, Snapshot};
use crate::parse::words::contains_any;
use crate::settings::{self, Origin, Setting, Settings, names};
use crate::text::{Label, Line};

/// How far below a traceback a closing bar may draw itself one last time.
const LAST_DRAWING: usize = 12;

pub struct Survey<'s, 'a> {
    pub scene: &'s Scene<'a>,
    /// The lines of output that are neither progress nor a printed model, with their indexes.
    pub remarks: Vec<(usize, &'a Line)>,
    pub history: History<'a>,
    /// How far the run had got at each line before the failure.
    positions: Vec<Position>,
    /// The lines that the tables' `states` match, in order.
    statements: Vec<(usize, &'static Statement)>,
    pub modules: Vec<Module<'a>>,
    pub readings: Vec<(usize, Reading)>,
    /// What no reading of the GPU can exceed.
    pub ceiling: Option<f64>,
    pub snapshots: Vec<Snapshot<'a>>,
}

impl<'s, 'a> Survey<'s, 'a> {
    pub fn of(
        scene: &'s Scene<'a>,
        failure: Option<&Occurrence<'_>>,
        facts: &Facts,
        settings: &mut Settings,
    ) -> Self {
        let (lines, failure_at) = (&scene.lines, scene.failure_at);
        let (mut options, mut model) = (settings::Reader::default(), model::Reader::default());
        let mut survey = Self {
            scene,
            remarks: Vec::new(),
            history: History::new(facts.text("phase"), failure.is_some()),
            positions: Vec::with_capacity(failure_at),
            statements: statements(scene, facts),
            modules: Vec::new(),
            readings: Vec::new(),
            ceiling: facts.number("capacity").filter(|_| !facts.holds("overcommitted")),
            snapshots: smi::snapshots(lines),
        };
        let (mut printed, mut redrawn) = (Vec::new(), false);
        for (at, &line) in lines.iter().enumerate() {
            let is_before = at < failure_at;
            let is_printed = !matches!(line.label, Label::Frame | Label::Said)
                && !model.read(line, lines.get(at + 1).copied());
            let tick = is_printed.then(|| scene.ticks.of(line)).flatten();
            match &tick.filter(|tick| !(tick.bare && is_among_settings(lines, at))) {
                Some(tick) if is_before => {
                    survey.history.add(tick, line);
                    if tick.stage == Some(Stage::Evaluation) && line.text.contains("***") {
                        options.note_evaluation_banner();
                    }
                }
                Some(tick) if !redrawn && at < failure_at + LAST_DRAWING => {
                    redrawn = runs_on(scene, at) || survey.history.redraw(tick, line)
                }
                None if is_printed => {
                    let stated: Vec<_> =
                        survey.stated_at(at).map(|statement| stated(statement, line)).collect();
                    if is_before {
                        survey.history.note(line, stated.iter().map(|setting| setting.key));
                    }
                    printed.extend(options.read(line).into_iter().chain(stated).map(|setting| (at, setting)));
                    survey.remarks.extend((line.label == Label::Output).then_some((at, line)));
                }
                _ => {}
            }
            if is_before {
                survey.positions.push(survey.history.position());
                if is_printed && line.label == Label::Output {
                    survey.readings.extend(readings(line.into()).map(|reading| (at, reading)));
                }
            }
        }
        let printed = pasted::refine(lines, printed).into_iter().map(|(at, setting)| (lines[at], setting));
        add_own_settings(printed.collect(), failure, settings);
        Self { modules: model.modules, ..survey }
    }

    pub fn stated_at(&self, at: usize) -> impl Iterator<Item = &'static Statement> {
        let from = self.statements.partition_point(|&(line, _)| line < at);
        self.statements[from..]
            .iter()
            .take_while(move |&&(line, _)| line == at)
            .map(|&(_, statement)| statement)
    }

    /// How far the run had got at a line; past the failure, at the failure.
    pub fn position(&self, at: usize) -> Position {
        self.positions.get(at).or(self.positions.last()).copied().unwrap_or_default()
    }
}

/// Whether the bar at `at` keeps moving, as one that closes does not.
fn runs_on(scene: &Scene<'_>, at: usize) -> bool {
    let bars = scene.lines[at..].iter().take(LAST_DRAWING).filter_map(|line| scene.ticks.of(line)?.bar);
    let bars: Vec<_> = bars.collect();
    let counts = bars.iter().filter(|(name, count)| *name == bars[0].0 && count.total == bars[0].1.total);
    counts.map(|(_, count)| count.value).collect::<FxHashSet<_>>().len() > 2
}

fn statements(scene: &Scene<'_>, facts: &Facts) -> Vec<(usize, &'static Statement)> {
    let mut found = Vec::new();
    for (name, start) in [("log", 0), ("log.after", scene.failure_at)] {
        let Some(Value::Lines(lines)) = facts.get(name).map(|fact| &fact.value) else { continue };
        for statement in LIBRARIES.values().flat_map(|library| &library.states).chain(&names::TABLE.states) {
            found.extend(lines.matching(&statement.pattern).map(|at| (start + at, statement)));
        }
    }
    found.retain(|(at, statement)| match scene.lines[*at].label {
        Label::Prose => !statement.everyday,
        label => label == Label::Output,
    });
    found.sort_by_key(|&(at, _)| at);
    found
}

fn stated(statement: &Statement, line: &Line) -> Setting {
    let group = statement.pattern.captures(&line.text).and_then(|groups| groups.get_group(1));
    let value = group.and_then(|group| line.text.get(group.range())).unwrap_or("true");
    Setting::new(statement.key, value, Origin::Log, &line.place)
}

/// A retry prints the settings of its next attempt. Later lines count only for what none before states.
fn add_own_settings(
    printed: Vec<(&Line, Setting)>,
    failure: Option<&Occurrence<'_>>,
    settings: &mut Settings,
) {
    let failed = failure.map(|failure| &failure.line.place);
    let is_later =
        |line: &Line| failed.is_some_and(|failed| line.place.file == failed.file && line.place > *failed);
    let earlier: FxHashSet<_> =
        printed.iter().filter(|(line, _)| !is_later(line)).map(|(_, it)| it.key).collect();
    for (line, setting) in printed {
        let announces_retry = || contains_any(&line.text, &["etry", "educing", "trying", "ecreas", "alving"]);
        if !is_later(line) || !earlier.contains(setting.key) && !announces_retry() {
            settings.add(setting);
        }
    }
}

/// Whether `epoch: 200` has a neighbour such as `lr: 0.1`, which makes it an option.
fn is_among_settings(lines: &[&Line], at: usize) -> bool {
    let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().filter_map(|at| lines.get(at?));
    neighbours.copied().any(|line| {
        let text = line.text.trim();
        is_setting(text)
            && progress::tick(line).is_none()
            && readings(text.into()).next().is_none()
            && !text.contains("Error")
    })
}
