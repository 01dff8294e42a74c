//! The text format: one screen, with the answer first and each claim tied to its line.

mod cause;
mod memory;
mod page;
mod snapshot;
mod snippet;

use textwrap::core::display_width;

pub use self::page::{Page, Tone};
use self::page::{cut_end, cut_start};
use super::Options;
use super::words::{self, Diagnosis};
use crate::report::{Cause, Change, Incident, Location, Outcome, Report, Snapshot};

/// How many further failures, and how many risks, are named below a diagnosis.
const OTHERS: usize = 3;
const CHANGES: usize = 5;

pub fn write(report: &Report, options: &Options) -> String {
    let mut page = Page::new(options);
    if report.incidents.is_empty() {
        without_failure(&mut page, report, options);
    } else {
        with_failure(&mut page, report);
    }
    if page.verbose && !report.statements.is_empty() {
        statements(&mut page, report);
    }
    let has_findings = !report.incidents.is_empty() || !report.risks.is_empty();
    if has_findings && !report.notes.is_empty() {
        page.gap();
    }
    for note in &report.notes {
        page.paragraph(&format!("{} ", page.paint(Tone::Heading, "Note:")), Tone::Plain, note);
    }
    if page.abridged {
        page.gap();
        page.paragraph("", Tone::Faint, "For more: --verbose, or `whyoom rules show ID`.");
    }
    page.finish()
}

/// One failure in plain text, for the body of another format.
pub fn of_incident(incident: &Incident, options: &Options) -> String {
    plain(options, |page| self::incident(page, incident, &[]))
}

/// One risk in plain text, for the body of another format.
pub fn of_risk(risk: &Cause, options: &Options) -> String {
    plain(options, |page| cause::risk(page, risk, ""))
}

/// What a failure's memory looked like, in plain text.
pub fn of_memory(incident: &Incident, options: &Options) -> String {
    textwrap::dedent(&plain(options, |page| figures(page, incident)))
}

/// What a snapshot's memory looked like, in plain text.
pub fn of_snapshot(snapshot: &Snapshot, options: &Options) -> String {
    textwrap::dedent(&plain(options, |page| snapshot::figures(page, snapshot)))
}

fn plain(options: &Options, write: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::new(&Options { verbose: options.verbose, width: 90, ..Options::default() });
    write(&mut page);
    page.finish()
}

fn without_failure(page: &mut Page, report: &Report, options: &Options) {
    let sentence = words::no_failure(report, options.code_only);
    if !options.code_only {
        page.line(&sentence);
    }
    snapshot::all(page, report);
    changes(page, &report.changes, "");
    if let Some(estimate) = words::shown_estimate(report, page.verbose) {
        memory::estimate(page, estimate);
    }
    memory::summaries(page, &report.summaries);
    if let Some(trend) = report.trend.as_ref().filter(|_| page.verbose || !report.summaries.is_empty()) {
        page.gap();
        memory::trend(page, trend, "");
    }
    if page.verbose && !report.gpus.is_empty() {
        page.gap();
        memory::gpus(page, &report.gpus);
    }
    let home = report.summaries.first().map_or("", |summary| &summary.file);
    match Diagnosis::of_unconfirmed(report) {
        Some(diagnosis) => cause::diagnosis(page, &diagnosis),
        None => report.risks.iter().for_each(|risk| cause::risk(page, risk, home)),
    }
    if options.code_only {
        page.gap();
        page.line(&sentence);
    }
}

fn statements(page: &mut Page, report: &Report) {
    page.gap();
    page.paragraph("", Tone::Heading, "Read from your words; strike one out with --fact NAME=false");
    for said in &report.statements {
        let text = format!("{} {}", said.text, page.paint(Tone::Faint, &said.fact));
        page.cited("  - ", Tone::Plain, &text, &words::place(&said.file, None, said.line));
    }
}

fn with_failure(page: &mut Page, report: &Report) {
    let (in_full, others) = report.incidents.split_at(if page.verbose { report.incidents.len() } else { 1 });
    for (number, incident) in in_full.iter().enumerate() {
        page.gap();
        self::incident(page, incident, if number == 0 { &report.changes } else { &[] });
    }
    snapshot::all(page, report);
    if !others.is_empty() {
        page.gap();
        page.paragraph("", Tone::Heading, &words::counted(others.len() as u64, "other failure"));
        for incident in page.some(others, OTHERS) {
            incident_in_brief(page, incident);
        }
    }
    if page.verbose {
        report.estimate.iter().for_each(|estimate| memory::estimate(page, estimate));
        memory::summaries(page, &report.summaries);
        report.risks.iter().for_each(|risk| cause::risk(page, risk, ""));
    } else if !report.risks.is_empty() {
        page.gap();
        page.paragraph("", Tone::Heading, "Other risks");
        for risk in page.some(&report.risks, OTHERS) {
            cause::risk_in_brief(page, risk, words::home(&report.incidents[0]));
        }
    }
}

fn changes(page: &mut Page, changes: &[Change], home: &str) {
    if !changes.is_empty() {
        page.gap();
        page.paragraph("", Tone::Heading, words::CHANGED);
    }
    for change in page.some(changes, CHANGES) {
        page.cited("  - ", Tone::Plain, &change.text, &words::change_citation(change, home));
    }
}

fn incident(page: &mut Page, incident: &Incident, changes: &[Change]) {
    let tone = if incident.outcome == Outcome::Survived { Tone::Caution } else { Tone::Failure };
    page.placed(
        "",
        tone,
        &incident.headline,
        &words::primary(incident).map(words::event_place).unwrap_or_default(),
    );
    if let Some(extent) = words::extent(incident) {
        page.paragraph("  ", Tone::Plain, &extent);
    }
    page.gap();
    figures(page, incident);
    if let Some(location) = &incident.location {
        self::location(page, location);
    }
    if let Some(module) = &incident.module {
        page.paragraph(&page.label("in module"), Tone::Plain, &words::module(module));
    }
    fallout(page, incident);
    if page.verbose {
        record(page, incident);
    }
    self::changes(page, changes, words::home(incident));
    cause::diagnosis(page, &Diagnosis::of(incident));
}

fn figures(page: &mut Page, incident: &Incident) {
    let (event, request) = (words::primary(incident), words::request(incident));
    match (&incident.memory, event.and_then(words::event_figures), event) {
        (Some(account), ..) => memory::account(page, account),
        (None, Some(figures), _) => page.paragraph("  ", Tone::Plain, &figures),
        // With no figure to show, the message itself is the best picture.
        (None, None, Some(event)) if request.is_none() && !page.verbose => {
            let quote = words::clip(&event.message, 2 * page.width - 20);
            page.paragraph("  > ", Tone::Plain, &quote);
        }
        _ => {}
    }
    request.iter().for_each(|request| page.paragraph(&page.label("asked for"), Tone::Plain, request));
    incident.memory.iter().for_each(|account| memory::split(page, account));
    memory::holders(page, &incident.holders);
    incident.trend.iter().for_each(|trend| memory::trend(page, trend, words::home(incident)));
    memory::gpus(page, &incident.gpus);
}

fn location(page: &mut Page, location: &Location) {
    let label = page.label("failed at");
    let indent = display_width(&label);
    let place = cut_start(&words::clip(&words::location(location), 4096), page.width - indent);
    let code = words::clip(location.code.as_deref().unwrap_or_default(), 400);
    if indent + display_width(&place) + 2 + display_width(&code) <= page.width {
        page.line(&format!("{label}{place}  {}", page.paint(Tone::Code, &code)));
    } else {
        page.line(&(label + &place));
        page.code(indent, &cut_end(&code, page.width - indent));
    }
}

fn fallout(page: &mut Page, incident: &Incident) {
    let home = words::home(incident);
    match incident.fallout.as_slice() {
        [] => {}
        quotes if page.verbose => {
            for quote in quotes {
                let place = words::lines_in(&quote.file, None, vec![quote.line], home);
                page.cited(&page.label("then came"), Tone::Plain, &quote.text, &place);
            }
        }
        quotes @ [first, ..] => {
            let lines = quotes.iter().filter(|quote| quote.file == first.file).map(|quote| quote.line);
            let text = words::fallout(quotes.len());
            page.cited(
                &page.label("then came"),
                Tone::Plain,
                &text,
                &words::lines_in(&first.file, None, lines.collect(), home),
            );
            page.abridged = true;
        }
    }
}

/// What a pipeline would read, and each message as it was printed.
fn record(page: &mut Page, incident: &Incident) {
    let function = incident.location.as_ref().and_then(|location| location.function.clone());
    let fields = [
        ("function", function),
        ("operation", incident.operation.clone()),
        ("outcome", Some(incident.outcome.to_string())),
        ("verdict", Some(incident.verdict.to_string())),
        ("fingerprint", Some(incident.fingerprint.clone())),
    ];
    let fields = fields.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?)));
    page.paragraph("  ", Tone::Plain, &fields.collect::<Vec<_>>().join(", "));
    page.gap();
    for event in &incident.events {
        let rank = event.rank.map(|rank| format!("[rank {rank}] ")).unwrap_or_default();
        page.cited("  > ", Tone::Faint, &(rank + &event.message), &words::event_place(event));
    }
}

fn incident_in_brief(page: &mut Page, incident: &Incident) {
    let mut text = incident.headline.clone();
    text.extend((incident.outcome == Outcome::Survived).then_some(" (survived)"));
    text.extend(words::answer(&incident.causes).map(|cause| format!(": {}", cause.title)));
    page.placed(
        "  - ",
        Tone::Plain,
        &text,
        &words::primary(incident).map(words::event_place).unwrap_or_default(),
    );
    page.abridged = true;
}
