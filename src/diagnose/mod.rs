//! Puts the stages together: failures, facts and rules, into one report.

mod good;
mod headline;
mod snapshots;

use std::mem::take;

use crate::edit::Editor;
use crate::facts::{self, Gathered};
use crate::incident::{self, Findings, Occurrence, Scene, traced, unconfirmed};
use crate::input::{Input, Inputs};
use crate::memory;
use crate::report::{Incident, Location, Report, SCHEMA_VERSION, Summary, Unconfirmed};
use crate::rules::{self, Depth, Rules};
use crate::source::{self, Program};

/// One job, parsed.
pub struct Job<'a> {
    inputs: Inputs<'a>,
    findings: Findings<'a>,
    /// Stands in where there is no failure.
    unconfirmed: Option<incident::Incident<'a>>,
    pub program: Program,
    /// For a caller that only counts most incidents: those that it will not show get no advice, and risks are left out.
    pub is_shown: Option<&'a dyn Fn(&Incident) -> bool>,
}

impl<'a> Job<'a> {
    pub fn read(inputs: impl IntoIterator<Item = &'a Input>) -> Self {
        let inputs = Inputs::sort(inputs);
        let documents: Vec<_> = inputs.logs.iter().map(|log| &log.document).collect();
        let findings = incident::find(&inputs.logs);
        let told = || unconfirmed::find(&inputs.logs, &inputs.facts, findings.last_exception.as_ref());
        let suspect = || traced::find(&inputs.snapshots, &inputs.logs).or_else(told);
        let unconfirmed = findings.incidents.is_empty().then(suspect).flatten();
        let mut program = source::read(&inputs.code, &inputs.imported, &documents);
        if let Some(first) = findings.incidents.first().filter(|_| !inputs.is_sketch) {
            program.compare_with(&first.scene.frames);
        }
        Self { inputs, findings, unconfirmed, program, is_shown: None }
    }

    #[cfg(feature = "cli")]
    pub fn without_estimate(mut self) -> Self {
        self.inputs.drops_estimate = true;
        self
    }

    /// The facts of the incident that ended the job or, without one, of the whole input.
    pub fn main_facts(&self) -> Gathered {
        let mut main = self.own_facts();
        good::compare(self, &mut main);
        main
    }

    pub fn main_incident(&self) -> Option<&incident::Incident<'a>> {
        self.findings.incidents.first().or(self.unconfirmed.as_ref())
    }

    fn own_facts(&self) -> Gathered {
        match self.main_incident() {
            Some(incident) => self.facts_of(incident),
            None => facts::gather(&self.inputs, &Scene::whole(&self.inputs.logs), None, &self.program),
        }
    }

    fn facts_of(&self, incident: &incident::Incident<'a>) -> Gathered {
        facts::gather(&self.inputs, &incident.scene, Some(incident), &self.program)
    }

    pub fn report(self, rules: &Rules) -> Report {
        let mut main = self.own_facts();
        let (changes, remarks) = good::compare(&self, &mut main);
        let contradiction = self.findings.incidents.first().and_then(|first| {
            memory::card::contradiction(&first.occurrences[first.primary].failure, main.card.as_ref()?)
        });
        let mut report = Report {
            schema_version: SCHEMA_VERSION,
            summaries: self.summaries(),
            snapshots: self
                .inputs
                .snapshots
                .iter()
                .flat_map(|it| &it.devices)
                .map(snapshots::describe)
                .collect(),
            changes,
            estimate: main.estimate.take(),
            ..Report::default()
        };
        match self.findings.incidents.split_first() {
            Some((first, rest)) => {
                report.incidents.push(self.incident(first, &main, rules));
                report.incidents.extend(rest.iter().map(|it| self.incident(it, &self.facts_of(it), rules)));
            }
            None => (report.trend, report.gpus) = (main.trend.take(), take(&mut main.gpus)),
        }

        report.statements = main.heard.statements.clone();
        let editor = Editor::new(&main, &self.program);
        if let Some(crash) = &self.unconfirmed {
            let Occurrence { failure, line, .. } = &crash.occurrences[0];
            let judgement = rules.judge_unconfirmed(&editor, crash);
            report.risks = judgement.causes;
            report.unconfirmed = Some(Unconfirmed {
                headline: headline::unconfirmed(failure).to_owned(),
                file: line.place.file.to_string(),
                line: line.place.line,
                wont_help: judgement.wont_help,
                next_step: judgement.next_step,
                questions: judgement.questions,
            });
        } else if self.is_shown.is_none() {
            let ruled_out = report.incidents.first().map_or(&[][..], |incident| &incident.wont_help);
            report.risks = rules.risks(&editor, ruled_out);
        }
        let causes = || report.incidents.iter().flat_map(|incident| &incident.causes);
        report.risks.retain(|risk| causes().all(|cause| cause.id != risk.id));

        report.last_exception = self.findings.last_exception;
        report.notes =
            crate::scan::merge_notes(self.inputs.logs.iter().flat_map(|log| log.document.notes.clone()));
        report.notes.extend(self.findings.notes.into_iter().chain(self.program.notes).chain(contradiction));
        report.notes.extend(self.inputs.notes.iter().map(|note| (*note).to_owned()));
        report.notes.extend(self.inputs.snapshots.iter().flat_map(|it| it.notes.clone()));
        report.notes.extend(main.notes.into_iter().chain(remarks));
        report
    }

    fn summaries(&self) -> Vec<Summary> {
        let tables: Vec<_> = self.inputs.logs.iter().flat_map(|log| &log.tables).collect();
        let read = |at: usize| Summary {
            reading: rules::read_summary(&facts::summary::of_last(&tables[..=at])),
            ..tables[at].summary.clone()
        };
        (0..tables.len()).map(read).collect()
    }

    fn incident(&self, found: &incident::Incident<'_>, gathered: &Gathered, rules: &Rules) -> Incident {
        let judged = |depth| self.judged(found, gathered, rules, depth);
        let counted =
            self.is_shown.and_then(|is_shown| Some(judged(Depth::Causes)).filter(|it| !is_shown(it)));
        counted.unwrap_or_else(|| judged(Depth::Advice))
    }

    fn judged(
        &self,
        found: &incident::Incident<'_>,
        gathered: &Gathered,
        rules: &Rules,
        depth: Depth,
    ) -> Incident {
        let occurrence = &found.occurrences[found.primary];
        let facts = &gathered.facts;
        let judgement = rules.judge(&Editor::new(gathered, &self.program), found, depth);
        let phase = facts.choice("run.phase");
        Incident {
            headline: headline::headline(&occurrence.failure, phase, facts),
            resource: occurrence.failure.resource,
            outcome: found.outcome,
            count: found.count,
            ranks: found.ranks.clone(),
            first_rank: found.first_rank,
            differing_ranks: found.differing_ranks.clone(),
            phase,
            operation: facts.text("operation").map(str::to_owned),
            location: self.location(occurrence),
            module: gathered.module.clone(),
            fingerprint: found.fingerprint.clone(),
            verdict: judgement.verdict,
            next_step: judgement.next_step,
            questions: judgement.questions,
            events: found.occurrences.iter().map(Occurrence::event).collect(),
            primary_event: found.primary,
            memory: gathered.card.as_ref().and_then(|card| memory::account(card, facts)),
            holders: gathered.holders.clone(),
            tensor: gathered.tensor.clone(),
            trend: gathered.trend.clone(),
            gpus: gathered.gpus.clone(),
            causes: judgement.causes,
            wont_help: judgement.wont_help,
            fallout: found.fallout.clone(),
        }
    }

    fn location(&self, occurrence: &Occurrence<'_>) -> Option<Location> {
        let frame = occurrence.location().filter(|frame| !frame.file.is_empty())?;
        // Code that was pasted into a log has no file of its own to point at.
        let is_log = |file: &str| self.inputs.logs.iter().any(|log| *log.document.name == *file);
        let source = self.program.locate(frame).filter(|place| place.cell.is_none() && !is_log(&place.file));
        let stated = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let statement = source.as_ref().and_then(|place| self.program.statement_at(place)).map(str::to_owned);
        Some(Location {
            file: source.as_ref().map_or_else(|| frame.file.clone(), |place| place.file.to_string()),
            line: source.and_then(|place| place.line.try_into().ok()).or(frame.line),
            function: stated(&frame.function),
            code: stated(&frame.code).or(statement),
        })
    }
}
