//! What turns the build red: `--fail-on` and `--ignore`.

use std::process::ExitCode;

use super::error::CliError;
use crate::error::suggestion;
use crate::incident::fingerprint;
use crate::report::{Cause, Incident, Verdict};
use crate::{Report, Rules};

const KEYWORDS: [(&str, Condition); 8] = [
    ("fatal", Condition::Fatal),
    ("any", Condition::Any),
    ("never", Condition::Never),
    ("new", Condition::New),
    ("retry", Condition::Verdict(Verdict::Retry)),
    ("fix", Condition::Verdict(Verdict::Fix)),
    ("hardware", Condition::Verdict(Verdict::Hardware)),
    ("unknown", Condition::Verdict(Verdict::Unknown)),
];

#[derive(Debug, Clone, PartialEq, Eq)]
enum Condition {
    Fatal,
    Any,
    Never,
    New,
    Verdict(Verdict),
    Cause(String),
}

/// Decides between exit status 0 and 1.
#[derive(Debug, Default)]
pub struct Gate {
    /// Empty for the command's own default.
    conditions: Vec<Condition>,
    ignored: Vec<String>,
}

impl Gate {
    pub fn new(fail_on: &[String], ignore: &[String], rules: &Rules) -> Result<Self, CliError> {
        let conditions = words(fail_on).map(|word| condition(word, rules)).collect::<Result<Vec<_>, _>>()?;
        if conditions.contains(&Condition::Never) && conditions.iter().any(|other| *other != Condition::Never)
        {
            return Err(CliError::Usage(
                "--fail-on: `never` cannot be combined with other values".to_owned(),
            ));
        }
        if let Some(word) = words(ignore).find(|word| !is_fingerprint(word) && !is_cause(word, rules)) {
            let hint = suggestion(word, rules.ids());
            return Err(CliError::Usage(format!("--ignore: `{word}` is no cause id or fingerprint{hint}")));
        }
        Ok(Self { conditions, ignored: words(ignore).map(str::to_owned).collect() })
    }

    /// Refuses `--fail-on new` in a command that has nothing to compare with.
    pub fn without_baseline(&self) -> Result<(), CliError> {
        if self.conditions.contains(&Condition::New) {
            return Err(CliError::Usage("--fail-on new needs `whyoom triage --baseline FILE`".to_owned()));
        }
        Ok(())
    }

    /// Whether a failure meets one of the given conditions. `is_new`: a baseline lacks it.
    pub fn matches(&self, incident: &Incident, is_new: bool) -> bool {
        let meets = |condition: &Condition| match condition {
            Condition::Fatal => incident.ended_job(),
            Condition::Any => true,
            Condition::Never => false,
            Condition::New => is_new,
            Condition::Verdict(verdict) => incident.verdict == *verdict,
            Condition::Cause(id) => incident.causes.first().is_some_and(|cause| cause.id == *id),
        };
        !self.ignores(incident) && self.conditions.iter().any(meets)
    }

    /// The decision of the main command.
    pub fn fails_on_logs(&self, report: &Report) -> bool {
        if self.is_default() {
            return report.incidents.iter().any(|incident| incident.ended_job() && !self.ignores(incident));
        }
        report.incidents.iter().any(|incident| self.matches(incident, false))
    }

    /// The decision of `whyoom check`.
    pub fn fails_on_code(&self, report: &Report, rules: &Rules) -> bool {
        let meets = |risk: &Cause, condition: &Condition| match condition {
            Condition::Any => true,
            Condition::Never | Condition::New => false,
            Condition::Fatal => risk.is_likely(),
            Condition::Cause(id) => risk.id == *id,
            Condition::Verdict(verdict) => {
                risk.is_likely() && rules.describe(&risk.id).is_some_and(|rule| rule.verdict == *verdict)
            }
        };
        report.risks.iter().any(|risk| match self.is_default() {
            true => risk.is_likely(),
            false => self.conditions.iter().any(|condition| meets(risk, condition)),
        })
    }

    /// Takes ignored risks out of a report. An ignored failure stays in it, since it did happen.
    pub fn drop_ignored_risks(&self, report: &mut Report) {
        report.risks.retain(|risk| !self.ignored.contains(&risk.id));
    }

    /// A project's `fail-on = "new"` is meant for `triage`, and leaves other commands as they are.
    fn is_default(&self) -> bool {
        self.conditions.iter().all(|condition| *condition == Condition::New)
    }

    fn ignores(&self, incident: &Incident) -> bool {
        self.ignored.iter().any(|name| fingerprint::names(&incident.fingerprint).contains(&name.as_str()))
            || incident.causes.first().is_some_and(|cause| self.ignored.contains(&cause.id))
    }
}

/// The exit status for a gate's decision.
pub fn status(fails: bool) -> ExitCode {
    ExitCode::from(u8::from(fails))
}

/// A configuration file may hold a list as one string, as the command line does.
fn words(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|word| !word.is_empty())
}

fn condition(word: &str, rules: &Rules) -> Result<Condition, CliError> {
    if let Some((_, condition)) = KEYWORDS.into_iter().find(|(name, _)| *name == word) {
        return Ok(condition);
    }
    if is_cause(word, rules) {
        return Ok(Condition::Cause(word.to_owned()));
    }
    let keywords = KEYWORDS.map(|(name, _)| name);
    let hint = suggestion(word, keywords.into_iter().chain(rules.ids()));
    Err(CliError::Usage(format!(
        "--fail-on: `{word}` is none of {} or a cause id{hint}",
        keywords.join(", ")
    )))
}

fn is_cause(word: &str, rules: &Rules) -> bool {
    rules.ids().any(|id| id == word)
}

fn is_fingerprint(word: &str) -> bool {
    word.strip_prefix('v').and_then(|rest| rest.split_once(':')).is_some_and(|(version, digest)| {
        let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        version.parse::<u32>().is_ok() && digest.splitn(2, fingerprint::JOINT).all(is_hex)
    })
}
