//! From facts to the parts of a report that the rules decide.

use super::advise;
use super::ask::Stakes;
use super::rank::{self, Candidate};
use super::rule::Rule;
use super::shared::GENERAL;
use crate::fact::Facts;
use crate::report::{Advice, Cause, Confidence, NextStep, Question, Verdict};

#[derive(Debug, Default)]
pub struct Judgement {
    pub causes: Vec<Cause>,
    pub verdict: Verdict,
    pub wont_help: Vec<Advice>,
    pub next_step: Option<NextStep>,
    pub questions: Vec<Question>,
}

pub fn failure(rules: &[Rule], facts: &Facts) -> Judgement {
    let candidates = rank::causes(rules, facts);
    let likely = candidates.first().filter(|first| first.confidence > Confidence::Low);
    // What a cause rules out is only as sure as that cause.
    let own = likely.into_iter().flat_map(|first| &first.rule.advice().wont_help);
    let mut judgement = Judgement {
        wont_help: advise::wont_help(own.chain(&GENERAL.wont_help), facts),
        verdict: likely.map_or(Verdict::Unknown, |first| first.title_and_verdict(facts).1),
        ..Judgement::default()
    };
    if likely.is_none_or(|first| first.confidence < Confidence::High) {
        let stakes = Stakes::new(&candidates, facts);
        judgement.next_step = stakes.next_step(&candidates, facts);
        judgement.questions = stakes.questions();
    }
    judgement.causes =
        candidates.into_iter().map(|found| cause(found, facts, &judgement.wont_help)).collect();
    judgement
}

pub fn risks(rules: &[Rule], facts: &Facts, ruled_out: &[Advice]) -> Vec<Cause> {
    rank::risks(rules, facts).into_iter().map(|found| cause(found, facts, ruled_out)).collect()
}

fn cause(candidate: Candidate<'_>, facts: &Facts, ruled_out: &[Advice]) -> Cause {
    let title = candidate.title_and_verdict(facts).0;
    let (evidence, against): (Vec<_>, Vec<_>) =
        candidate.claims.into_iter().partition(|(weight, _)| *weight >= 0.0);
    Cause {
        id: candidate.rule.file.id.clone(),
        title,
        confidence: candidate.confidence,
        evidence: evidence.into_iter().map(|(_, claim)| claim).collect(),
        against: against.into_iter().map(|(_, claim)| claim).collect(),
        fixes: advise::fixes(candidate.rule, facts, ruled_out),
    }
}
