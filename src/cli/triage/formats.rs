//! Writes a triage in each format.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::report::{Group, Job, JobStatus, Novelty, Triage};
use crate::Report;
use crate::render::markdown::{self, code, prose};
use crate::render::text::{Page, Tone};
use crate::render::{Format, Options, json, words, write_scrubbed};
use crate::report::{Incident, Outcome};

/// How many are listed without `--verbose`.
const MOST_GROUPS: usize = 20;
const MOST_NEW_GROUPS: usize = 100;
const MOST_ITEMS: usize = 5;

/// Writes a triage that is scrubbed already.
pub fn write(triage: &Triage, format: Format, options: &Options) -> String {
    match format {
        Format::Json => json::write(triage),
        Format::Text => as_text(triage, options),
        Format::Markdown => as_markdown(triage, options),
        Format::Github | Format::Sarif | Format::Junit => write_scrubbed(&as_report(triage), format, options),
    }
}

/// One incident for each group that is still there.
fn as_report(triage: &Triage) -> Report {
    let incident = |group: &Group| {
        let mut incident = group.example.clone();
        incident.headline = format!("{}: {}", extent(group), incident.headline);
        incident
    };
    Report {
        schema_version: crate::report::SCHEMA_VERSION,
        incidents: triage.groups.iter().filter(|group| group.count > 0).map(incident).collect(),
        notes: triage.errors.iter().map(|error| error.message.clone()).collect(),
        ..Report::default()
    }
}

fn as_text(triage: &Triage, options: &Options) -> String {
    let mut page = Page::new(options);
    for line in comparison(&triage.groups).into_iter().chain([summary(triage)]) {
        page.paragraph("", Tone::Heading, &line);
    }
    let shown =
        page.some(&triage.groups, marked(&triage.groups, Novelty::New).clamp(MOST_GROUPS, MOST_NEW_GROUPS));
    for group in shown {
        page.gap();
        let tone = if group.count == 0 { Tone::Answer } else { Tone::Failure };
        page.cited("", tone, &format!("{}: {}", extent(group), group.example.headline), &group.fingerprint);
        for (label, text) in details(group) {
            page.paragraph(&page.label(&format!("{label:7}")), Tone::Plain, &text);
        }
        if options.verbose && group.count > 0 {
            page.gap();
            page.line(&textwrap::indent(&example(group, Format::Text, options), "    "));
        }
    }
    if shown.len() < triage.groups.len() {
        page.gap();
        let rest = &triage.groups[shown.len()..];
        let marks = Some(marks(rest).join(", ")).filter(|marks| !marks.is_empty());
        let marks = marks.map(|marks| format!(": {marks}")).unwrap_or_default();
        page.line(&format!("And {}{marks}.", count(rest.len(), "more group")));
    }
    for (title, items) in lists(triage, options) {
        page.gap();
        page.paragraph("", Tone::Heading, title);
        items.iter().for_each(|item| page.paragraph("  - ", Tone::Plain, item));
    }
    if !options.verbose && triage.groups.iter().any(|group| group.count > 0) {
        page.gap();
        page.paragraph(
            "",
            Tone::Faint,
            "--verbose shows every group, with its example's evidence and fixes.",
        );
    }
    page.finish()
}

fn as_markdown(triage: &Triage, options: &Options) -> String {
    let mut blocks: Vec<String> = comparison(&triage.groups).into_iter().chain([summary(triage)]).collect();
    blocks[0].insert_str(0, "## ");
    for group in &triage.groups {
        blocks.push(format!("### {}: {}", extent(group), prose(&group.example.headline)));
        let details = details(group).into_iter().map(|(label, text)| match label {
            "at" | "example" => (label, code(&text)),
            _ => (label, prose(&text)),
        });
        let details = details.chain([("fingerprint", code(&group.fingerprint))]);
        blocks.push(details.map(|(label, text)| format!("- **{label}:** {text}\n")).collect());
        if options.verbose && group.count > 0 {
            let report = example(group, Format::Markdown, options);
            blocks.push(format!("<details><summary>The example's report</summary>\n\n{report}\n</details>"));
        }
    }
    for (title, items) in lists(triage, options) {
        blocks.push(format!("### {title}"));
        blocks.push(items.iter().map(|item| format!("- {}\n", prose(item))).collect());
    }
    markdown::join(&blocks)
}

fn example(group: &Group, format: Format, options: &Options) -> String {
    let options = Options { width: options.width.saturating_sub(4), ..options.clone() };
    write_scrubbed(&Report { incidents: vec![group.example.clone()], ..Report::default() }, format, &options)
}

fn count(count: usize, noun: &str) -> String {
    words::counted(count as u64, noun)
}

fn summary(triage: &Triage) -> String {
    let totals = &triage.totals;
    let rest = [
        (totals.survived, "ran out and went on"),
        (totals.other_failure, "failed otherwise"),
        (totals.no_failure, "without a failure"),
        (totals.unreadable, "unreadable"),
    ];
    let rest = rest.iter().filter(|(jobs, _)| *jobs > 0);
    let parts = std::iter::once((totals.memory_failure, "ran out of memory")).chain(rest.copied());
    let parts: Vec<String> =
        parts.map(|(jobs, what)| format!("{} {what}", crate::size::show_count(jobs as u64))).collect();
    format!("{}: {}", count(totals.jobs, "job"), parts.join(", "))
}

/// The headline, if there is a baseline and any failure.
fn comparison(groups: &[Group]) -> Option<String> {
    let marks = marks(groups);
    let none = if marked(groups, Novelty::New) == 0 { "none new, " } else { "" };
    (!marks.is_empty()).then(|| format!("Failures: {none}{}", marks.join(", ")))
}

fn marked(groups: &[Group], status: Novelty) -> usize {
    groups.iter().filter(|group| group.status == Some(status)).count()
}

/// "8 new" and "19 known". There are none without a baseline.
fn marks(groups: &[Group]) -> Vec<String> {
    let counts = [(Novelty::New, "new"), (Novelty::Known, "known"), (Novelty::Gone, "gone")]
        .map(|(status, word)| (marked(groups, status) as u64, word));
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    present.map(|(count, word)| format!("{} {word}", crate::size::show_count(count))).collect()
}

/// "3 jobs", "3 jobs (new, survived)" or "Gone".
fn extent(group: &Group) -> String {
    let survived = (group.example.outcome == Outcome::Survived).then_some("survived");
    let novelty = match group.status {
        Some(Novelty::Gone) => return "Gone".to_owned(),
        Some(Novelty::New) => Some("new"),
        Some(Novelty::Known) => Some("known"),
        None => None,
    };
    match novelty.into_iter().chain(survived).collect::<Vec<_>>().join(", ").as_str() {
        "" => count(group.count, "job"),
        marks => format!("{} ({marks})", count(group.count, "job")),
    }
}

/// Labelled lines about a group.
fn details(group: &Group) -> Vec<(&'static str, String)> {
    let incident = &group.example;
    let at = incident.location.as_ref().map(|location| ("at", words::location(location)));
    let Some(job) = group.jobs.first() else { return at.into_iter().collect() };
    let mut lines = vec![("cause", cause(incident))];
    lines.extend(group.other_causes.iter().map(|other| {
        let cause = other.cause.as_deref().unwrap_or("no known cause");
        ("or", format!("{cause} comes first in {} of them", other.count))
    }));
    lines.push(("verdict", group.verdict.to_string()));
    lines.extend(at);
    lines.extend(match words::answer(&incident.causes) {
        Some(cause) => cause.fixes.first().map(|fix| ("try", fix.text.clone())),
        None => incident.next_step.as_ref().map(|step| ("collect", step.text.clone())),
    });
    let place = words::primary(incident).map(words::event_place).unwrap_or_default();
    lines.push(("example", if place.contains(job) { place } else { format!("{job}, in {place}") }));
    lines
}

fn cause(incident: &Incident) -> String {
    let candidates: Vec<&str> = incident.causes.iter().take(3).map(|cause| cause.id.as_str()).collect();
    match words::answer(&incident.causes) {
        Some(cause) => format!("{} ({}, {} confidence)", cause.title, cause.id, cause.confidence),
        None if candidates.is_empty() => "can't tell yet".to_owned(),
        None => format!("can't tell yet; perhaps {}", candidates.join(" or ")),
    }
}

/// Whether a format other than JSON has anything to say of the job itself.
pub fn mentions(job: &Job) -> bool {
    job.status == JobStatus::OtherFailure || !job.notes.is_empty()
}

/// The titled lists below the groups; none is empty.
fn lists(triage: &Triage, options: &Options) -> Vec<(&'static str, Vec<String>)> {
    let errors = triage.errors.iter().map(|error| error.message.clone()).collect();
    let notes = triage.jobs.iter().flat_map(|job| job.notes.iter().cloned()).collect();
    let mut lists = vec![("Other failures", other_failures(triage)), ("Not read", errors), ("Notes", notes)];
    lists.retain(|(_, items)| !items.is_empty());
    for (_, items) in lists.iter_mut().filter(|(_, items)| !options.verbose && items.len() > MOST_ITEMS + 1) {
        let more = items.split_off(MOST_ITEMS).len();
        items.push(format!("and {more} more"));
    }
    lists
}

/// By exception, the most frequent first.
fn other_failures(triage: &Triage) -> Vec<String> {
    let mut kinds: BTreeMap<&str, (usize, &str)> = BTreeMap::new();
    for job in triage.jobs.iter().filter(|job| job.status == JobStatus::OtherFailure) {
        let kind = job.last_exception.as_ref().map_or("a failed test", |exception| &exception.name);
        kinds.entry(kind).or_insert((0, &job.name)).0 += 1;
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, (jobs, _))| Reverse(*jobs));
    let describe = |(kind, (jobs, first))| match jobs {
        1 => format!("{kind} in {first}"),
        _ => format!("{kind} in {}, such as {first}", count(jobs, "job")),
    };
    kinds.into_iter().map(describe).collect()
}
