//! Finds the unknown facts that would move the ranking most.

use std::collections::BTreeMap;

use super::rank::Candidate;
use super::shared::GENERAL;
use crate::fact::Facts;
use crate::fact::vocabulary::DOMAINS;
use crate::report::{Confidence, NextStep, Question};

const MEASURED: &str = "probe.present";
const MAX_QUESTIONS: usize = 3;

/// For each unknown fact, the weight of the candidates' clauses that wait for it.
pub struct Stakes<'r>(BTreeMap<&'r str, f64>);

impl<'r> Stakes<'r> {
    pub fn new(candidates: &[&Candidate<'r>], facts: &Facts) -> Self {
        let mut stakes = BTreeMap::new();
        for (position, candidate) in (1u8..).zip(candidates) {
            for clause in &candidate.rule.evidence {
                // A clause that is already true or false cannot change.
                if clause.when.evaluate(facts).is_none() {
                    for name in facts.missing(&clause.when) {
                        *stakes.entry(name).or_default() += clause.weight.abs() / f64::from(position);
                    }
                }
            }
        }
        // What makes no sense to ask of this job is not worth collecting from it either.
        stakes.retain(|name, _| {
            DOMAINS.get(*name).is_none_or(|domain| {
                domain.job.as_ref().is_none_or(|jobs| jobs.include(facts))
                    && facts.applies(None, domain.unless.as_ref()).is_some()
            })
        });
        Self(stakes)
    }

    fn of(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// A candidate's own `[[ask]]` wins a tie with a general one.
    pub fn next_step(&self, candidates: &[&Candidate<'r>], facts: &Facts) -> Option<NextStep> {
        let own = candidates.iter().flat_map(|candidate| &candidate.rule.details().ask);
        let mut asks: Vec<_> = own.chain(&GENERAL.ask).filter(|ask| facts.get(&ask.fact).is_none()).collect();
        // Where there is an answer already, only what could change it is worth the reader's trouble.
        let has_answer = candidates.first().is_some_and(|first| first.confidence > Confidence::Low);
        asks.retain(|ask| !has_answer || self.of(&ask.fact) > 0.0);
        asks.sort_by(|a, b| self.of(&b.fact).total_cmp(&self.of(&a.fact)));
        // One measurement settles what the other asks would only narrow down.
        if !has_answer && (candidates.is_empty() || self.of(MEASURED) > 0.0) {
            asks.sort_by_key(|ask| ask.fact != MEASURED);
        }
        asks.into_iter().filter(|ask| ask.job.as_ref().is_none_or(|jobs| jobs.include(facts))).find_map(
            |ask| {
                facts.applies(ask.when.as_ref(), ask.unless.as_ref())?;
                let code = ask.code.as_ref().and_then(|code| code.code(facts));
                Some(NextStep { text: ask.say.sentence(facts)?.0, code })
            },
        )
    }

    /// A fact that the next step asks for comes first: the page has no `--fact`, only these.
    pub fn questions(&self, next_step: Option<&NextStep>) -> Vec<Question> {
        let command = next_step.and_then(|step| step.code.as_deref()).unwrap_or_default();
        let stake =
            |name: &str| if command.contains(&format!("--fact {name}=")) { f64::MAX } else { self.of(name) };
        let open = DOMAINS.iter().filter(|(name, _)| stake(name) > 0.0);
        let mut questions: Vec<_> = open
            .filter_map(|(name, domain)| {
                let (example, choices) = (domain.example.clone(), domain.choices.clone());
                Some(Question { fact: name.clone(), text: domain.question.clone()?, example, choices })
            })
            .collect();
        questions.sort_by(|a, b| stake(&b.fact).total_cmp(&stake(&a.fact)));
        questions.truncate(MAX_QUESTIONS);
        questions
    }
}
