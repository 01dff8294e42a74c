//! A report as a flat list of findings, which is how CI systems think of it.

use super::{Options, edits, text, words};
use crate::report::{Cause, Claim, Incident, Report};

/// The rule id of a failure whose cause is open.
const UNDECIDED: &str = "out-of-memory";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// A failure that ended the job, or may have.
    Error,
    /// A failure that was survived, or a likely risk.
    Warning,
    /// A risk of low confidence.
    Note,
}

pub struct Finding<'a> {
    pub level: Level,
    /// The risk, or the failure's cause if it is decided.
    pub cause: Option<&'a Cause>,
    pub incident: Option<&'a Incident>,
    /// What was found, on one line.
    pub title: String,
    /// Where it is best shown: in the user's code if that is known, or else in the log.
    pub spot: Option<Spot>,
}

/// A place in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spot {
    /// With forward slashes.
    pub path: String,
    /// Whether `path` starts from the repository's root, or may.
    pub is_relative: bool,
    /// Absent in a notebook, whose lines are not its file's.
    pub line: Option<u64>,
    /// Counted from 1; the end is past the last character.
    pub columns: Option<(usize, usize)>,
}

pub fn findings<'a>(report: &'a Report, options: &Options) -> Vec<Finding<'a>> {
    let incidents = report.incidents.iter().map(|incident| Finding::of_incident(incident, options));
    incidents.chain(report.risks.iter().map(|risk| Finding::of_risk(risk, options))).collect()
}

impl<'a> Finding<'a> {
    fn of_incident(incident: &'a Incident, options: &Options) -> Self {
        let cause = words::answer(&incident.causes);
        let location = incident.location.as_ref().filter(|location| is_file(&location.file));
        let crash = location.map(|location| Spot::new(&location.file, location.line.map(u64::from), options));
        let fault = cause.and_then(faulty_line).and_then(|claim| Spot::of_claim(claim, options));
        let message = words::primary(incident)
            .map(|event| Spot::new(&event.file, event.cell.is_none().then_some(event.line), options));
        Self {
            level: if incident.ended_job() { Level::Error } else { Level::Warning },
            cause,
            incident: Some(incident),
            title: cause.map_or_else(
                || incident.headline.clone(),
                |cause| format!("{}: {}", incident.headline, cause.title),
            ),
            spot: [crash, fault, message].into_iter().flatten().min_by_key(|spot| !spot.is_relative),
        }
    }

    fn of_risk(risk: &'a Cause, options: &Options) -> Self {
        let claim = faulty_line(risk).or_else(|| risk.evidence.iter().find(|claim| claim.file.is_some()));
        Self {
            level: if risk.is_likely() { Level::Warning } else { Level::Note },
            cause: Some(risk),
            incident: None,
            title: risk.title.clone(),
            spot: claim.and_then(|claim| Spot::of_claim(claim, options)),
        }
    }

    pub fn rule_id(&self) -> &str {
        self.cause.map_or(UNDECIDED, |cause| &cause.id)
    }

    /// The finding as the text report shows it.
    pub fn body(&self, options: &Options) -> String {
        let of_incident = self.incident.map(|incident| text::of_incident(incident, options));
        of_incident.or_else(|| self.cause.map(|risk| text::of_risk(risk, options))).unwrap_or_default()
    }

    /// A few unwrapped lines, for where the font and the width are unknown.
    pub fn message(&self) -> String {
        let mut lines = vec![self.title.clone()];
        if let Some(incident) = self.incident {
            let at = incident.location.as_ref().map(|location| format!("at {}", words::location(location)));
            let request = words::request(incident).map(|request| format!("asked for {request}"));
            lines.extend([words::extent(incident), request, at].into_iter().flatten());
        }
        match (self.cause, self.incident) {
            (Some(cause), _) => lines.extend(explanation(cause)),
            (None, Some(incident)) => {
                lines.push(words::undecided(&incident.causes).to_owned());
                lines.extend(incident.causes.iter().take(3).map(|cause| format!("- {}", cause.title)));
                if let Some(step) = &incident.next_step {
                    lines.push(format!("To find out: {}", step.text));
                    lines.extend(step.code.clone());
                }
            }
            (None, None) => {}
        }
        lines.join("\n")
    }
}

fn explanation(cause: &Cause) -> Vec<String> {
    let mut lines = vec![format!("{}, {} confidence:", cause.id, cause.confidence)];
    for claim in cause.evidence.iter().take(3) {
        let citation = Some(words::citation(claim, "")).filter(|citation| !citation.is_empty());
        lines.push(format!("- {}{}", claim.text, citation.map(|at| format!(" ({at})")).unwrap_or_default()));
    }
    for fix in cause.fixes.iter().take(2) {
        lines.push(format!("Try: {}", words::plain_fix(fix)));
        let edited = fix
            .edits
            .iter()
            .take(2)
            .map(|edit| [vec![edits::place(edit)], edits::signed_lines(edit)].concat().join("\n"));
        let code = edited.chain(fix.command.clone()).chain(edits::code(fix).map(textwrap::dedent));
        lines.extend(code.map(|code| textwrap::indent(code.trim_end(), "    ")));
    }
    lines
}

/// The evidence that points at code: for choice, code with a known change.
pub fn faulty_line(cause: &Cause) -> Option<&Claim> {
    let in_code = cause.evidence.iter().filter_map(|claim| Some((claim, claim.snippet.as_ref()?)));
    in_code.min_by_key(|(_, snippet)| snippet.changed.is_none()).map(|(claim, _)| claim)
}

/// Not `<stdin>`, `<string>` or `Cell In[3]`.
fn is_file(path: &str) -> bool {
    !path.is_empty() && !path.starts_with('<') && !path.contains("In[") && !path.contains("In [")
}

impl Spot {
    pub fn new(path: &str, line: Option<u64>, options: &Options) -> Self {
        let path = (options.in_repository)(path).unwrap_or_else(|| path.replace('\\', "/"));
        let is_absolute = path.starts_with(['/', '~']) || path.get(1..3) == Some(":/");
        let is_relative = is_file(&path) && !is_absolute && !path.starts_with("../");
        let line = line.filter(|line| *line > 0 && !path.ends_with(".ipynb"));
        Self { path: path.trim_start_matches("./").to_owned(), is_relative, line, columns: None }
    }

    pub fn of_claim(claim: &Claim, options: &Options) -> Option<Self> {
        let spot = Self::new(claim.file.as_ref()?, claim.line.filter(|_| claim.cell.is_none()), options);
        let marked =
            claim.snippet.as_ref().filter(|snippet| spot.line.is_some() && snippet.start < snippet.end);
        Some(Self { columns: marked.map(|snippet| (snippet.start + 1, snippet.end + 1)), ..spot })
    }
}
