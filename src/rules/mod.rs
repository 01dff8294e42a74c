//! Loads, checks and evaluates rule files. Knows no particular cause.

mod advise;
mod ask;
mod error;
mod file;
mod join;
mod judge;
mod likeness;
mod load;
mod rank;
mod rule;
mod shared;
mod spell;
mod summary;
mod wish;

pub use error::RuleError;
#[cfg(feature = "cli")]
pub(crate) use file::Example;
pub(crate) use judge::Depth;
pub(crate) use summary::read_summary;

use crate::edit::Editor;
#[cfg(feature = "cli")]
use crate::fact::Facts;
use crate::incident::Incident;
use crate::report::{Advice, Cause, Verdict};
use rule::Rule;

/// Twenty times the longest built-in rule. Each of a rule's clauses is compared with those before it.
pub(crate) const MAX_RULE_BYTES: u64 = 256 << 10;

/// A set of rules: the built-in ones, and any that were added.
#[derive(Debug)]
pub struct Rules(Vec<Rule>);

/// What a rule says about itself.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The cause's id.
    pub id: String,
    /// The cause in a few words.
    pub title: String,
    /// What a pipeline should do about it.
    pub verdict: Verdict,
    /// Other words by which people look for it.
    pub keywords: Vec<String>,
    /// Its documentation, in Markdown.
    pub explain: String,
}

impl Rules {
    /// The built-in rules.
    pub fn builtin() -> Self {
        Self(Rule::builtins().collect())
    }

    /// Adds the rule in a file's bytes, replacing any with the same id. Errors will call the file `name`.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), RuleError> {
        if bytes.len() as u64 > MAX_RULE_BYTES {
            let message = format!("a rule file may have at most {}", crate::size::show(MAX_RULE_BYTES));
            return Err(RuleError { file: name.to_owned(), line: 1, message });
        }
        let text = crate::scan::decode(bytes);
        let rule = Rule::compile(load::load(name, &text)?, name, text);
        match self.0.iter_mut().find(|known| known.id == rule.id) {
            Some(known) => *known = rule,
            None => self.0.push(rule),
        }
        Ok(())
    }

    /// Every rule's id.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|rule| rule.id.as_str())
    }

    /// Describes the rule with this id.
    pub fn describe(&self, id: &str) -> Option<RuleInfo> {
        let rule = self.get(id)?;
        let (title, explain) = (rule.title.clone(), rule.details().explain.clone());
        let keywords = rule.details().keywords.clone();
        Some(RuleInfo { id: id.to_owned(), title, verdict: rule.verdict, keywords, explain })
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Rule> {
        self.0.iter().find(|rule| rule.id == id)
    }

    pub(crate) fn triggers(&self) -> Vec<&str> {
        self.0.iter().flat_map(|rule| &rule.triggers).map(String::as_str).collect()
    }

    pub(crate) fn judge(
        &self,
        editor: &Editor<'_>,
        incident: &Incident<'_>,
        depth: Depth,
    ) -> judge::Judgement {
        judge::failure(&self.0, editor, incident, depth)
    }

    pub(crate) fn judge_unconfirmed(&self, editor: &Editor<'_>, incident: &Incident<'_>) -> judge::Judgement {
        judge::unconfirmed(&self.0, editor, incident)
    }

    /// The positions of the evidence clauses that count, for each rule that is in the running.
    #[cfg(feature = "cli")]
    pub(crate) fn clauses(&self, facts: &Facts) -> std::collections::BTreeMap<&str, Vec<usize>> {
        self.0.iter().filter_map(|rule| Some((&*rule.id, rank::weigh(rule, facts)?.clauses))).collect()
    }

    /// The rules that no fact shuts out.
    #[cfg(feature = "cli")]
    pub(crate) fn possible(&self, facts: &Facts) -> Vec<&str> {
        self.0.iter().filter(|rule| rule.is_possible(facts)).map(|rule| &*rule.id).collect()
    }

    /// Each candidate's score and the weights that make it, for people who write rules.
    #[cfg(feature = "cli")]
    pub(crate) fn scores(&self, facts: &Facts) -> String {
        let mut text = String::new();
        for candidate in rank::causes(&self.0, facts) {
            text += &format!("\n{:5.1}  {}\n", candidate.score, candidate.rule.id);
            text.extend(
                candidate.claims.iter().map(|(weight, claim)| format!("{weight:+11.1}  {}\n", claim.text)),
            );
        }
        text
    }

    pub(crate) fn risks(&self, editor: &Editor<'_>, ruled_out: &[Advice]) -> Vec<Cause> {
        judge::risks(&self.0, editor, ruled_out)
    }
}
