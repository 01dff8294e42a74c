//! Why it failed and what to do: the answer, or the candidates and what would decide between them.

use super::page::{Page, Tone, unbroken};
use super::snippet;
use crate::render::edits;
use crate::render::words::{self, Diagnosis};
use crate::report::{Cause, Claim, Confidence, Fix, Snippet};

/// How many of each fit on one screen.
const CLAIMS: usize = 4;
const FIXES: usize = 3;
const CANDIDATES: usize = 3;
const WONT_HELP: usize = 3;
const EDITS: usize = 2;

pub fn diagnosis(page: &mut Page, diagnosis: &Diagnosis<'_>) {
    page.gap();
    match words::answer(diagnosis.causes) {
        Some(cause) => decided(page, diagnosis, cause),
        None => undecided(page, diagnosis),
    }
}

fn decided(page: &mut Page, diagnosis: &Diagnosis<'_>, cause: &Cause) {
    let home = diagnosis.home;
    page.cited("", Tone::Answer, &format!("Likely cause: {}", cause.title), &tag(cause));
    reasons(page, cause, home, CLAIMS);
    if !cause.fixes.is_empty() {
        section(page, "Try");
        fixes(page, &cause.fixes, FIXES);
        offer(page, cause);
    }
    wont_help(page, diagnosis);
    let others = page.some(&diagnosis.causes[1..], CANDIDATES - 1);
    if !others.is_empty() {
        section(page, "Also possible");
    }
    for other in others {
        let label =
            if other.is_only_usual() { format!("{}, common; no evidence", other.id) } else { tag(other) };
        page.cited("  - ", Tone::Plain, &other.title, &label);
        if page.verbose {
            support(page, other, home, 0);
        } else {
            page.abridged = true;
        }
    }
    if cause.confidence < Confidence::High || page.verbose {
        next_step(page, diagnosis, "To be sure");
    }
}

fn undecided(page: &mut Page, diagnosis: &Diagnosis<'_>) {
    page.paragraph("", Tone::Caution, words::undecided(diagnosis.causes));
    for (number, cause) in (1..).zip(page.some(diagnosis.causes, CANDIDATES)) {
        page.cited(&format!("  {number}. "), Tone::Heading, &cause.title, &cause.id);
        support(page, cause, diagnosis.home, if number == 1 { 2 } else { 0 });
    }
    next_step(page, diagnosis, "To find out");
    wont_help(page, diagnosis);
}

/// A candidate's evidence and fixes, below its title. On one screen, its best claim and `fixes` fixes.
fn support(page: &mut Page, cause: &Cause, home: &str, fixes: usize) {
    for claim in page.some(&cause.evidence, 1) {
        let snippet = claim.snippet.as_ref().filter(|snippet| snippet.changed.is_some() || page.verbose);
        self::claim(page, "     - ", claim, snippet, home);
    }
    for claim in page.some(&cause.against, 0) {
        self::claim(page, "     - against: ", claim, None, home);
    }
    for (index, fix) in page.some(&cause.fixes, fixes).iter().enumerate() {
        self::fix(page, if index == 0 { "     if so: " } else { "        or: " }, fix);
    }
}

/// A finding that explains no failure, in full.
pub fn risk(page: &mut Page, risk: &Cause, home: &str) {
    page.gap();
    let tone = if risk.is_likely() { Tone::Caution } else { Tone::Heading };
    page.cited("", tone, &format!("Risk: {}", risk.title), &tag(risk));
    reasons(page, risk, home, CLAIMS - 1);
    for fix in page.some(&risk.fixes, if risk.is_likely() { 2 } else { 1 }) {
        // A risk is brief, so code that its snippet has just shown is not shown again.
        let change = risk.evidence.iter().find_map(|claim| claim.snippet.as_ref()?.changed.as_ref());
        let is_shown = change.is_some() && fix.code.as_ref() == change;
        let fix = if is_shown { Fix { code: None, edits: Vec::new(), ..fix.clone() } } else { fix.clone() };
        self::fix(page, &format!("  {} ", page.paint(Tone::Heading, "try:")), &fix);
    }
}

/// A risk on one line, with the place of its best evidence.
pub fn risk_in_brief(page: &mut Page, risk: &Cause, home: &str) {
    let claim = risk.evidence.iter().find(|claim| claim.snippet.is_some()).or(risk.evidence.first());
    let place = claim.map(|claim| words::citation(claim, home)).unwrap_or_default();
    let tag = page.paint(Tone::Faint, &unbroken(&format!("({}, {})", risk.id, risk.confidence)));
    page.cited("  - ", Tone::Plain, &format!("{} {tag}", risk.title), &place);
    page.abridged = true;
}

fn tag(cause: &Cause) -> String {
    format!("{}, {} confidence", cause.id, cause.confidence)
}

fn section(page: &mut Page, title: &str) {
    page.gap();
    page.paragraph("  ", Tone::Heading, title);
}

fn reasons(page: &mut Page, cause: &Cause, home: &str, limit: usize) {
    let shown = page.some(&cause.evidence, limit).len();
    // The line to change is worth its room even where weightier evidence has filled the list.
    let to_change =
        cause.evidence.iter().position(|claim| claim.snippet.as_ref().is_some_and(|s| s.changed.is_some()));
    let mut marked = Vec::new();
    for (_, claim) in
        cause.evidence.iter().enumerate().filter(|(at, _)| *at < shown || Some(*at) == to_change)
    {
        let is_first = marked.is_empty();
        let snippet = claim.snippet.as_ref().filter(|snippet| !marked.contains(snippet));
        let snippet = snippet.filter(|snippet| is_first || snippet.changed.is_some() || page.verbose);
        self::claim(page, "  - ", claim, snippet, home);
        marked.extend(snippet);
    }
    for claim in page.some(&cause.against, 1) {
        let text = format!("against: {}", claim.text);
        page.cited("  - ", Tone::Plain, &text, &words::citation(claim, home));
    }
}

fn claim(page: &mut Page, lead: &str, claim: &Claim, snippet: Option<&Snippet>, home: &str) {
    let Some(snippet) = snippet else {
        return page.cited(lead, Tone::Plain, &claim.text, &words::citation(claim, home));
    };
    page.paragraph(lead, Tone::Plain, &claim.text);
    snippet::write(page, lead.len(), &words::citation(claim, ""), claim.line, snippet);
}

fn fixes(page: &mut Page, fixes: &[Fix], limit: usize) {
    for (number, fix) in (1..).zip(page.some(fixes, limit)) {
        self::fix(page, &format!("  {number}. "), fix);
    }
}

fn fix(page: &mut Page, lead: &str, fix: &Fix) {
    let tone = if fix.changes_training { Tone::Tint(colored::Color::Yellow) } else { Tone::Added };
    let text = words::fix(fix, str::to_owned, |term| page.paint(tone, &unbroken(term)));
    page.paragraph(lead, Tone::Plain, &text);
    let indent = textwrap::core::display_width(lead) + 2;
    let margin = " ".repeat(indent);
    // The first file's edits are the fix itself; another's may be a whole loop.
    let in_first = fix.edits.iter().take_while(|edit| edit.file == fix.edits[0].file).count();
    let shown = page.some(&fix.edits, if fix.edits.len() <= EDITS { EDITS } else { in_first.min(EDITS) });
    for edit in shown {
        page.paragraph(&margin, Tone::Faint, &edits::place(edit));
        for line in edits::signed_lines(edit) {
            let tone = if line.starts_with('+') { Tone::Added } else { Tone::Plain };
            page.line(&format!("{margin}{}", page.paint(tone, &line)));
        }
    }
    if shown.len() < fix.edits.len() {
        page.paragraph(&margin, Tone::Faint, &format!("and {}", edits::places(&fix.edits[shown.len()..])));
    }
    fix.command.iter().for_each(|command| page.code(indent, command));
    edits::remainder(fix).iter().for_each(|text| page.paragraph(&margin, Tone::Caution, text));
    edits::code(fix).iter().for_each(|code| page.code(indent, code));
}

fn offer(page: &mut Page, cause: &Cause) {
    let first = cause.fixes.iter().position(Fix::is_ready).filter(|at| !cause.fixes[*at].edits.is_empty());
    if let Some(at) = first.filter(|_| page.offers_fix) {
        let [fix, diff] = ["--fix", "--diff"].map(|flag| page.paint(Tone::Code, flag));
        page.paragraph(
            "  ",
            Tone::Plain,
            &format!("Add {fix} to apply fix {}, or {diff} for its patch.", at + 1),
        );
    }
}

fn wont_help(page: &mut Page, diagnosis: &Diagnosis<'_>) {
    if !diagnosis.wont_help.is_empty() {
        section(page, "Won't help");
    }
    for advice in page.some(diagnosis.wont_help, WONT_HELP) {
        page.paragraph("  - ", Tone::Plain, &advice.text);
    }
}

fn next_step(page: &mut Page, diagnosis: &Diagnosis<'_>, title: &str) {
    // One screen names one thing to collect; the questions stand in where there is none.
    let questions = page.some(diagnosis.questions, if diagnosis.next_step.is_some() { 0 } else { 2 });
    if diagnosis.next_step.is_some() || !questions.is_empty() {
        section(page, title);
    }
    if let Some(step) = diagnosis.next_step {
        page.paragraph("  ", Tone::Plain, &step.text);
        step.code.iter().for_each(|code| page.code(4, code));
    }
    for question in questions {
        let flag = page.paint(Tone::Code, &unbroken(&words::fact_flag(question)));
        page.paragraph("  - ", Tone::Plain, &format!("{} Answer as in {flag}", question.text));
    }
}
