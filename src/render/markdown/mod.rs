//! The Markdown format: for a job summary, a pull request's comment or a forum post.

mod escape;

pub use self::escape::{block, code, prose};
use super::words::{self, Diagnosis};
use super::{Options, edits, scrub, text};
use crate::config::Format;
use crate::report::{Cause, Change, Claim, Estimate, Fix, Incident, Question, Report};

/// GitHub takes 65,536 characters in a comment, and 1 MiB in a step's summary.
const MOST_BYTES: usize = 60_000;
/// The most items in one list, unless the report is verbose.
const MOST_ITEMS: usize = 5;

/// Blocks that each stand alone, so that the document may end after any of them.
struct Document<'a> {
    blocks: Vec<String>,
    options: &'a Options,
}

pub fn write(report: &Report, options: &Options) -> String {
    let mut document = Document { blocks: Vec::new(), options };
    if report.incidents.is_empty() {
        document.add(prose(&words::no_failure(report, options.code_only)));
        document.tables(report);
    }
    report.incidents.iter().for_each(|incident| document.incident(incident));
    document.snapshots(report);
    words::shown_estimate(report, options.verbose).iter().for_each(|estimate| document.estimate(estimate));
    let changed =
        |change: &Change| format!("- {}\n", with_citation(&change.text, &words::change_citation(change, "")));
    document.list(words::CHANGED, document.some(&report.changes).iter().map(changed));
    Diagnosis::of_unconfirmed(report).iter().for_each(|diagnosis| document.diagnosis(diagnosis));
    for risk in report.risks.iter().filter(|_| report.unconfirmed.is_none()) {
        document.add(format!("### Risk: {}", prose(&risk.title)));
        document.cause(risk, "");
    }
    for note in &report.notes {
        document.add(format!("> **Note:** {}", prose(note)));
    }
    join(&document.blocks)
}

/// Joins as many blocks as GitHub takes, and says so if that is not all.
pub fn join(blocks: &[String]) -> String {
    let mut text = String::new();
    for block in blocks {
        let block = scrub::disarm(block.trim_end());
        text += if text.is_empty() { "" } else { "\n" };
        if text.len() + block.len() > MOST_BYTES {
            return text + "*The rest is left out to fit GitHub's limits; the JSON report has everything.*\n";
        }
        text += &(block + "\n");
    }
    text
}

impl Document<'_> {
    fn add(&mut self, block: String) {
        if !block.trim().is_empty() {
            self.blocks.push(block);
        }
    }

    fn some<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        if self.options.verbose { items } else { &items[..items.len().min(MOST_ITEMS)] }
    }

    fn list(&mut self, title: &str, items: impl Iterator<Item = String>) {
        let items: String = items.collect();
        if !items.is_empty() {
            self.add(if title.is_empty() { items } else { format!("**{title}**\n\n{items}") });
        }
    }

    fn incident(&mut self, incident: &Incident) {
        self.add(format!("## {}", prose(&incident.headline)));
        let place = words::primary(incident).map(|event| code(&words::event_place(event)));
        let extent = words::extent(incident).map(|extent| prose(&extent));
        let decision = format!("verdict {}", code(&incident.verdict.to_string()));
        let fields = place.into_iter().chain(extent).chain([decision, code(&incident.fingerprint)]);
        self.add(fields.filter(|field| !field.is_empty()).collect::<Vec<_>>().join(" · "));
        let memory = text::of_memory(incident, self.options);
        if !memory.trim().is_empty() {
            self.add(block("text", &memory, 0));
        }
        if let Some(location) = &incident.location {
            let statement = location.code.as_deref().map(|statement| format!(": {}", code(statement)));
            self.add(format!("At {}{}", code(&words::location(location)), statement.unwrap_or_default()));
        }
        if let Some(module) = &incident.module {
            self.add(format!("In module {}", prose(&words::module(module))));
        }
        self.diagnosis(&Diagnosis::of(incident));
        self.messages(incident);
    }

    fn diagnosis(&mut self, diagnosis: &Diagnosis<'_>) {
        let (answer, home) = (words::answer(diagnosis.causes), diagnosis.home);
        match answer {
            Some(cause) => {
                self.add(format!("### Likely cause: {}", prose(&cause.title)));
                self.cause(cause, home);
            }
            None => self.add(format!("### {}", words::undecided(diagnosis.causes))),
        }
        let candidates = self.some(diagnosis.causes).iter().skip(answer.iter().count());
        let title = if answer.is_some() { "Also possible" } else { "" };
        self.list(title, candidates.map(|cause| candidate(cause, home, answer.is_none())));
        if let Some(step) = diagnosis.next_step {
            let title = if answer.is_some() { "To be sure" } else { "To find out" };
            self.add(format!("**{title}:** {}", prose(&step.text)));
            self.add(step.code.as_deref().map(|code| block("", code, 0)).unwrap_or_default());
        }
        let questions = self.some(diagnosis.questions).iter().filter(|_| answer.is_none());
        let has_flags = self.options.has_flags;
        let ask = |question: &Question| match has_flags {
            true => {
                format!("- {} Answer as in {}\n", prose(&question.text), code(&words::fact_flag(question)))
            }
            false => format!("- {}\n", prose(&question.text)),
        };
        self.list("Or supply what you know", questions.map(ask));
        let ruled_out = self.some(diagnosis.wont_help).iter();
        self.list("Won't help", ruled_out.map(|advice| format!("- {}\n", prose(&advice.text))));
    }

    fn cause(&mut self, cause: &Cause, home: &str) {
        self.add(format!("{}, {} confidence", code(&cause.id), cause.confidence));
        let evidence = self.some(&cause.evidence).iter().map(|item| claim("", item, home));
        let against = self.some(&cause.against).iter().map(|item| claim("against: ", item, home));
        self.list("", evidence.chain(against));
        self.list(
            "Try",
            (1..).zip(self.some(&cause.fixes)).map(|(number, item)| fix(&format!("{number}. "), item)),
        );
    }

    /// The log's own words, folded away.
    fn messages(&mut self, incident: &Incident) {
        let message = words::primary(incident).map(|event| &event.message);
        let mut quotes = message.map(|message| block("text", message, 0)).unwrap_or_default();
        if !incident.fallout.is_empty() {
            let lines: Vec<&str> = self.some(&incident.fallout).iter().map(|quote| &*quote.text).collect();
            quotes +=
                &format!("\nLater errors that are only fallout:\n\n{}", block("text", &lines.join("\n"), 0));
        }
        if !quotes.is_empty() {
            self.add(format!("<details>\n<summary>The error as printed</summary>\n\n{quotes}\n</details>"));
        }
    }

    fn snapshots(&mut self, report: &Report) {
        for snapshot in self.some(&words::ranked_snapshots(report)) {
            self.add(format!("### {}", prose(&words::snapshot_title(snapshot))));
            if !words::is_shown_above(snapshot, report) {
                self.add(block("text", &text::of_snapshot(snapshot, self.options), 0));
            }
            self.list("", snapshot.reading.iter().map(|sentence| format!("- {}\n", prose(sentence))));
        }
    }

    fn estimate(&mut self, estimate: &Estimate) {
        self.add(format!("### {}", prose(&words::estimate_title(estimate))));
        self.add(format!("At most: {}.", words::estimate_parts(estimate).join(", ")));
        self.list("", estimate.reading.iter().map(|sentence| format!("- {}\n", prose(sentence))));
    }

    fn tables(&mut self, report: &Report) {
        for (summary, count) in words::last_summaries(&report.summaries) {
            self.add(format!("### {}", words::summary_title(summary, count)));
            let place = code(&words::place(&summary.file, None, summary.line));
            self.add(
                words::summary_figures(summary).map(|figures| format!("{place}: {figures}")).unwrap_or(place),
            );
            self.list("", summary.reading.iter().map(|sentence| format!("- {}\n", prose(sentence))));
        }
        if let Some(trend) = &report.trend {
            self.add(format!("Over time, {}.", prose(&trend.text)));
        }
    }
}

fn cited(claim: &Claim, home: &str) -> String {
    with_citation(&claim.text, &words::citation(claim, home))
}

fn with_citation(text: &str, citation: &str) -> String {
    if citation.is_empty() { prose(text) } else { format!("{} ({})", prose(text), prose(citation)) }
}

fn claim(label: &str, claim: &Claim, home: &str) -> String {
    let item = format!("- {label}{}\n", cited(claim, home));
    let Some(snippet) = &claim.snippet else { return item };
    let Some(changed) = &snippet.changed else {
        return item + &block(language(claim), snippet.text.trim(), 2);
    };
    let added = textwrap::indent(&textwrap::dedent(changed), "+ ");
    item + &block("diff", &format!("- {}\n{added}", snippet.text.trim()), 2)
}

fn language(claim: &Claim) -> &'static str {
    match claim.file.as_deref().and_then(Format::of_name) {
        Some(Format::Yaml) => "yaml",
        Some(Format::Json) => "json",
        Some(Format::Toml) => "toml",
        Some(Format::Shell) => "sh",
        _ => "python",
    }
}

fn fix(marker: &str, fix: &Fix) -> String {
    let changes = fix
        .edits
        .iter()
        .flat_map(|edit| [vec![format!("@@ {} @@", edits::place(edit))], edits::signed_lines(edit)]);
    let changes = Vec::from_iter(changes.flatten()).join("\n");
    let parts = [
        (!changes.is_empty()).then(|| block("diff", &changes, marker.len())),
        fix.command.as_deref().map(|command| block("", command, marker.len())),
        edits::remainder(fix).map(|text| format!("{:1$}{2}\n", "", marker.len(), prose(&text))),
        edits::code(fix).map(|code| block("", &textwrap::dedent(code), marker.len())),
    ];
    let code: String = parts.into_iter().flatten().collect();
    format!("{marker}{}\n{code}", words::fix(fix, prose, |term| format!("*{term}*")))
}

fn candidate(cause: &Cause, home: &str, with_fix: bool) -> String {
    let reason = cause.evidence.first().map(|claim| format!(": {}", cited(claim, home))).unwrap_or_default();
    let first_fix = cause.fixes.first().filter(|_| with_fix);
    let first_fix =
        first_fix.map(|first| fix("  - ", &Fix { text: format!("If so: {}", first.text), ..first.clone() }));
    format!("- {} ({}){reason}\n{}", prose(&cause.title), code(&cause.id), first_fix.unwrap_or_default())
}
