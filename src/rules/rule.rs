//! A rule, as the ranking and the advice use it.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde::Deserialize;

use super::file::{Details, EvidenceClause, RiskClause, RuleFile, Variant};
use crate::fact::{Expression, Facts};
use crate::report::Verdict;

/// Each file of `rules/` as `build.rs` embeds it: its name, its text, and JSON for a `Rule` and its `Details`.
const BUILTINS: &[[&str; 4]] = include!(concat!(env!("OUT_DIR"), "/builtin_rules.rs"));
const CHECKED: &str = "tests load every built-in rule";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub name: Cow<'static, str>,
    pub source: Cow<'static, str>,
    pub id: String,
    pub title: String,
    pub verdict: Verdict,
    pub requires: Option<Expression>,
    pub triggers: Vec<String>,
    pub variant: Vec<Variant>,
    pub evidence: Vec<EvidenceClause>,
    pub risk: Vec<RiskClause>,
    /// Most of a rule, and needed only for the few that are shown, so a built-in one keeps it packed.
    #[serde(skip)]
    details: (OnceLock<Details>, &'static str),
}

impl Rule {
    pub fn builtins() -> impl Iterator<Item = Self> {
        BUILTINS.iter().map(|&[name, source, rule, details]| Self {
            name: name.into(),
            source: source.into(),
            details: (OnceLock::new(), details),
            ..serde_json::from_str(rule).expect(CHECKED)
        })
    }

    pub fn compile(file: RuleFile, name: &str, source: String) -> Self {
        let RuleFile { id, title, verdict, requires, triggers, variant, evidence, risk, .. } = file;
        let RuleFile { explain, keywords, fix, wont_help, ask, example, .. } = file;
        let details = (Details { explain, keywords, fix, wont_help, ask, example }.into(), "");
        let (name, source) = (name.to_owned().into(), source.into());
        Self { name, source, id, title, verdict, requires, triggers, variant, evidence, risk, details }
    }

    pub fn has_builtin_id(&self) -> bool {
        BUILTINS.iter().any(|[name, ..]| name["rules/".len()..].strip_suffix(".toml") == Some(&self.id))
    }

    /// Whether its `requires` is true or unknown.
    pub fn is_possible(&self, facts: &Facts) -> bool {
        self.requires.as_ref().and_then(|requires| requires.evaluate(facts)).is_none_or(|it| it.holds())
    }

    pub fn details(&self) -> &Details {
        let (unpacked, packed) = &self.details;
        unpacked.get_or_init(|| serde_json::from_str(packed).expect(CHECKED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::load::load;

    #[test]
    fn a_builtin_rule_is_what_its_file_compiles_to() {
        for rule in Rule::builtins() {
            let file = toml::from_str(&rule.source).unwrap();
            let mut compiled = Rule::compile(file, &rule.name, rule.source.to_string());
            compiled.details.1 = rule.details.1;
            rule.details();
            assert_eq!(format!("{rule:?}"), format!("{compiled:?}"));
        }
    }

    #[test]
    fn builtin_rules_pass_the_checks_and_are_documented() {
        let faults: Vec<_> =
            Rule::builtins().filter_map(|rule| load(&rule.name, &rule.source).err()).collect();
        assert!(faults.is_empty(), "{faults:#?}");
        for rule in Rule::builtins() {
            let (name, details) = (&rule.name, rule.details());
            assert_eq!(*name, format!("rules/{}.toml", rule.id));
            assert!(details.explain.len() > 200, "{name} needs an explanation");
            assert!(!details.keywords.is_empty(), "{name} needs keywords");
            assert!(!details.fix.is_empty(), "{name} needs a fix");
            for fires in [true, false] {
                let is_shown = details.example.iter().any(|it| it.first.or(it.fires) == Some(fires));
                assert!(is_shown, "{name} needs both kinds of example");
            }
        }
    }
}
