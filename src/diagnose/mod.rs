//! Puts the stages together: failures, facts and rules, into one report.

mod headline;

use crate::fact::Supplied;
use crate::facts::{self, Gathered};
use crate::incident::{self, Findings, Occurrence, Scene};
use crate::memory;
use crate::parse::summary;
use crate::report::{Incident, Location, Report, SCHEMA_VERSION};
use crate::rules::Rules;
use crate::source::{self, Program};
use crate::text::Document;

/// One job, parsed.
pub struct Job<'a> {
    documents: &'a [Document],
    supplied: &'a [Supplied],
    findings: Findings<'a>,
    program: Program,
}

impl<'a> Job<'a> {
    pub fn read(documents: &'a [Document], sources: &[(String, String)], supplied: &'a [Supplied]) -> Self {
        Self {
            documents,
            supplied,
            findings: incident::find(documents),
            program: source::read(sources, documents),
        }
    }

    /// The facts of the incident that ended the job or, without one, of the whole input.
    pub fn main_facts(&self) -> Gathered {
        match self.findings.incidents.first() {
            Some(incident) => self.facts_of(incident),
            None => facts::gather(self.supplied, &Scene::whole(self.documents), None, &self.program),
        }
    }

    fn facts_of(&self, incident: &incident::Incident<'_>) -> Gathered {
        facts::gather(self.supplied, &incident.scene, Some(incident), &self.program)
    }

    pub fn report(self, rules: &Rules) -> Report {
        let main = self.main_facts();
        let mut report = Report {
            schema_version: SCHEMA_VERSION,
            summaries: facts::summary::with_readings(&summary::tables(&Scene::whole(self.documents).before)),
            ..Report::default()
        };
        match self.findings.incidents.split_first() {
            Some((first, rest)) => {
                report.incidents.push(self.incident(first, &main, rules));
                report.incidents.extend(rest.iter().map(|it| self.incident(it, &self.facts_of(it), rules)));
            }
            None => (report.trend, report.gpus) = (main.trend, main.gpus),
        }

        let ruled_out = report.incidents.first().map_or(&[][..], |incident| &incident.wont_help);
        report.risks = rules.risks(&main.facts, ruled_out);
        let causes = || report.incidents.iter().flat_map(|incident| &incident.causes);
        report.risks.retain(|risk| causes().all(|cause| cause.id != risk.id));

        report.last_exception = self.findings.last_exception;
        report.notes = self.documents.iter().flat_map(|document| document.notes.clone()).collect();
        report.notes.extend(self.findings.notes.into_iter().chain(self.program.notes));
        report
    }

    fn incident(&self, found: &incident::Incident<'_>, gathered: &Gathered, rules: &Rules) -> Incident {
        let occurrence = &found.occurrences[found.primary];
        let facts = &gathered.facts;
        let judgement = rules.judge(facts);
        let phase = headline::phase(facts);
        Incident {
            headline: headline::headline(&occurrence.failure, phase, facts),
            resource: occurrence.failure.resource,
            outcome: found.outcome,
            count: found.count,
            ranks: found.ranks.clone(),
            first_rank: found.first_rank,
            differing_ranks: found.differing_ranks.clone(),
            phase,
            operation: found.operation.clone(),
            location: self.location(occurrence),
            fingerprint: found.fingerprint.clone(),
            verdict: judgement.verdict,
            next_step: judgement.next_step,
            questions: judgement.questions,
            events: found.occurrences.iter().map(Occurrence::event).collect(),
            primary_event: found.primary,
            memory: memory::account(&occurrence.failure, &gathered.facts),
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
        let is_log = |file: &str| self.documents.iter().any(|document| *document.name == *file);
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
