//! The layout of a rule file. `docs/rules.md` explains each key.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::spell::Assignment;
use super::wish::Edited;
use crate::fact::{Expression, Jobs, Template};
use crate::report::{Confidence, Verdict};
use crate::sizing::Measure;

/// The newest layout that this release reads.
pub const FORMAT: u32 = 1;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleFile {
    pub format: u32,
    pub id: String,
    pub title: String,
    pub verdict: Verdict,
    pub requires: Option<Expression>,
    #[serde(default)]
    pub explain: String,
    #[serde(default)]
    pub keywords: Vec<String>,
    #[serde(default)]
    pub triggers: Vec<String>,
    #[serde(default)]
    pub variant: Vec<Variant>,
    #[serde(default)]
    pub evidence: Vec<EvidenceClause>,
    #[serde(default)]
    pub risk: Vec<RiskClause>,
    #[serde(default)]
    pub fix: Vec<FixClause>,
    #[serde(default)]
    pub wont_help: Vec<WontHelpClause>,
    #[serde(default)]
    pub ask: Vec<Ask>,
    #[serde(default)]
    pub example: Vec<Example>,
}

/// What is needed only once a cause is shown, described or tested.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Details {
    pub explain: String,
    pub keywords: Vec<String>,
    pub fix: Vec<FixClause>,
    pub wont_help: Vec<WontHelpClause>,
    pub ask: Vec<Ask>,
    pub example: Vec<Example>,
}

/// Another title or verdict for one situation.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub when: Expression,
    pub title: Option<String>,
    pub verdict: Option<Verdict>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvidenceClause {
    pub when: Expression,
    pub unless: Option<Expression>,
    /// Of the clauses that share a group, only the first that applies counts.
    pub group: Option<String>,
    pub weight: f64,
    pub say: Template,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RiskClause {
    pub when: Expression,
    pub unless: Option<Expression>,
    pub group: Option<String>,
    pub confidence: Confidence,
    /// Orders risks of equal confidence.
    #[serde(default)]
    pub weight: f64,
    pub say: Template,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixClause {
    pub job: Option<Jobs>,
    pub when: Option<Expression>,
    pub unless: Option<Expression>,
    /// Takes the wording from the file of this name in `rules/remedies`.
    #[serde(rename = "use")]
    pub shared: Option<String>,
    /// Of the fixes that share a remedy, only the first that applies is shown.
    pub remedy: Option<String>,
    pub say: Option<Template>,
    pub code: Option<Template>,
    /// In place of `code`. The fix applies only if the job's library has all of these.
    #[serde(default)]
    pub sets: Vec<Assignment>,
    pub edit: Option<Edited>,
    /// Where the edit is safe, if not wherever the fix applies.
    pub edit_when: Option<Expression>,
    pub saves: Option<Expression>,
    /// What the fix is to the memory model, which then knows whether it is enough.
    pub measure: Option<Measure>,
    #[serde(default)]
    pub changes_training: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WontHelpClause {
    pub when: Option<Expression>,
    pub unless: Option<Expression>,
    pub remedy: Option<String>,
    pub say: Template,
}

/// How to collect a fact that is unknown.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    #[serde(rename = "for")]
    pub fact: String,
    pub job: Option<Jobs>,
    pub when: Option<Expression>,
    pub unless: Option<Expression>,
    pub say: Template,
    pub code: Option<Template>,
}

/// An input on which the rule must or must not fire.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Example {
    pub log: Option<String>,
    pub source: Option<String>,
    #[serde(default)]
    pub facts: BTreeMap<String, String>,
    /// Whether it is the first cause or, without a failure, the first risk.
    pub first: Option<bool>,
    /// Whether it is reported at all.
    pub fires: Option<bool>,
}
