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
    let firm = facts.firm_part();
    let (candidates, is_firm) =
        without_overreach(rank::causes(rules, facts), firm.as_ref().map(|firm| rank::causes(rules, firm)));
    let likely = candidates.first().filter(|first| first.confidence > Confidence::Low);
    // What a cause rules out is only as sure as that cause.
    let own = likely.filter(|_| is_firm).into_iter().flat_map(|first| &first.rule.details().wont_help);
    let mut judgement = Judgement {
        wont_help: advise::wont_help(own.chain(&GENERAL.wont_help), firm.as_ref().unwrap_or(facts)),
        verdict: likely.map_or(Verdict::Unknown, |first| first.title_and_verdict(facts).1),
        ..Judgement::default()
    };
    if likely.is_none_or(|first| first.confidence < Confidence::High) {
        let stakes = Stakes::new(&candidates, facts);
        judgement.next_step = stakes.next_step(&candidates, facts);
        judgement.questions = stakes.questions();
    }
    judgement.causes = candidates
        .into_iter()
        .map(|found| cause(found, facts, firm.as_ref(), &judgement.wont_help))
        .collect();
    judgement
}

/// Holds a ranking to the one that the firm facts alone give, and tells whether both put one cause well in front.
fn without_overreach<'r>(
    mut all: Vec<Candidate<'r>>,
    firm: Option<Vec<Candidate<'r>>>,
) -> (Vec<Candidate<'r>>, bool) {
    let Some(firm) = firm else { return (all, true) };
    let agreed = firm.first().zip(all.first()).filter(|(one, other)| one.rule.id == other.rule.id);
    let firm_level = agreed.map_or(Confidence::Low, |(first, _)| first.confidence);
    match all.first_mut() {
        Some(first) if firm_level == Confidence::High => first.confidence = Confidence::High,
        _ if firm.first().is_some_and(|first| first.confidence == Confidence::High) => return (firm, true),
        Some(first) => first.confidence = first.confidence.min(Confidence::Medium),
        None => {}
    }
    // A guess may put another cause in front, but the firm facts' own stays in the running.
    let is_lost = |first: &Candidate<'_>| all.iter().all(|other| !std::ptr::eq(other.rule, first.rule));
    if let Some(first) = firm.into_iter().next().filter(is_lost) {
        all.insert(all.len().min(1), Candidate { confidence: Confidence::Low, ..first });
        all.truncate(rank::MAX_CAUSES);
    }
    (all, firm_level > Confidence::Low)
}

pub fn risks(rules: &[Rule], facts: &Facts, ruled_out: &[Advice]) -> Vec<Cause> {
    let firm = facts.firm_part();
    rank::risks(rules, facts).into_iter().map(|found| cause(found, facts, firm.as_ref(), ruled_out)).collect()
}

fn cause(candidate: Candidate<'_>, facts: &Facts, firm: Option<&Facts>, ruled_out: &[Advice]) -> Cause {
    let title = candidate.title_and_verdict(facts).0;
    let (evidence, against): (Vec<_>, Vec<_>) =
        candidate.claims.into_iter().partition(|(weight, _)| *weight >= 0.0);
    Cause {
        id: candidate.rule.id.clone(),
        title,
        confidence: candidate.confidence,
        evidence: evidence.into_iter().map(|(_, claim)| claim).collect(),
        against: against.into_iter().map(|(_, claim)| claim).collect(),
        fixes: advise::fixes(candidate.rule, facts, firm, ruled_out),
    }
}
