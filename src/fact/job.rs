//! The kinds of job that a fix or a question is for.

use serde::Deserialize;

use super::Facts;
use super::vocabulary::DOMAINS;
use crate::error::suggestion;

const ANY: &str = "any";

/// Values of the `job.` facts, as in "training evaluation text". Those of one fact are alternatives.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Jobs(String);

/// Each `job.` fact with its values.
fn aspects() -> impl Iterator<Item = (&'static str, &'static [String])> {
    let aspects = DOMAINS.iter().filter(|(name, _)| name.starts_with("job."));
    aspects.map(|(name, domain)| (name.as_str(), &domain.choices[..]))
}

impl Jobs {
    pub fn include(&self, facts: &Facts) -> bool {
        aspects().all(|(name, values)| {
            let mut wanted =
                self.0.split_whitespace().filter(|word| values.iter().any(|it| it == word)).peekable();
            wanted.peek().is_none() || wanted.any(|word| facts.text(name) == Some(word))
        })
    }

    pub fn check(&self) -> Result<(), String> {
        let known = || aspects().flat_map(|(_, values)| values).map(String::as_str);
        let stray = self.0.split_whitespace().find(|word| known().all(|it| it != *word));
        match stray {
            _ if self.0 == ANY => Ok(()),
            None if self.0.trim().is_empty() => Err(format!("name some kinds of job, or write `{ANY}`")),
            None => Ok(()),
            Some(word) => Err(format!(
                "a job is `{ANY}`, or some of {}; not `{word}`{}",
                Vec::from_iter(known()).join(", "),
                suggestion(word, known())
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fact::Value;

    #[test]
    fn values_of_one_fact_are_alternatives_and_all_facts_must_agree() {
        let mut facts = Facts::default();
        facts.derive("job.work", Value::text("inference"), &[]);
        facts.derive("job.data", Value::text("images"), &[]);
        for (jobs, fits) in [
            ("any", true),
            ("training inference", true),
            ("inference text", false),
            ("training images", false),
        ] {
            assert_eq!(Jobs(jobs.into()).include(&facts), fits, "{jobs}");
        }
    }

    #[test]
    fn a_value_belongs_to_one_fact_and_every_question_names_its_jobs() {
        let values = Vec::from_iter(aspects().flat_map(|(_, values)| values));
        assert_eq!(values.len(), std::collections::HashSet::<_>::from_iter(&values).len());
        for (name, domain) in DOMAINS.iter().filter(|(_, domain)| domain.question.is_some()) {
            assert_eq!(domain.job.as_ref().map(Jobs::check), Some(Ok(())), "{name}");
        }
    }
}
