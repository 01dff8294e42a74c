//! From facts to the parts of a report that the rules decide.

use super::advise;
use super::ask::Stakes;
use super::likeness;
use super::rank::{self, Candidate};
use super::rule::Rule;
use super::shared::GENERAL;
use crate::edit::Editor;
use crate::fact::{Basis, Facts};
use crate::facts::terms;
use crate::incident::Incident;
use crate::report::{Advice, Cause, Claim, Confidence, NextStep, Question, Verdict};

#[derive(Debug, Default)]
pub struct Judgement {
    pub causes: Vec<Cause>,
    pub verdict: Verdict,
    pub wont_help: Vec<Advice>,
    pub next_step: Option<NextStep>,
    pub questions: Vec<Question>,
}

/// How much of a judgement is wanted. Fixes, questions and the runners-up take longer than the ranking.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Causes,
    Advice,
}

pub fn failure(rules: &[Rule], editor: &Editor<'_>, incident: &Incident<'_>, depth: Depth) -> Judgement {
    judge(rules, editor, incident, Confidence::High, depth)
}

/// The likely causes of a crash that no message proves, and then any other risks.
pub fn unconfirmed(rules: &[Rule], editor: &Editor<'_>, incident: &Incident<'_>) -> Judgement {
    let mut judgement = judge(rules, editor, incident, Confidence::Medium, Depth::Advice);
    for risk in risks(rules, editor, &judgement.wont_help) {
        match judgement.causes.iter().position(|cause| cause.id == risk.id) {
            // What the code shows is as sure with a description as without.
            Some(0) if risk.confidence > judgement.causes[0].confidence => {
                judgement.causes[0].confidence = risk.confidence
            }
            Some(_) => {}
            None => {
                let usual = judgement.causes.iter().position(Cause::is_only_usual);
                judgement.causes.insert(usual.unwrap_or(judgement.causes.len()), risk);
            }
        }
    }
    judgement
}

fn judge(
    rules: &[Rule],
    editor: &Editor<'_>,
    incident: &Incident<'_>,
    surest: Confidence,
    depth: Depth,
) -> Judgement {
    let facts = editor.facts();
    let firm = facts.down_to(Basis::Firm).map(|firm| rank::causes(rules, &firm));
    let mut candidates = rank::causes(rules, facts);
    let is_agreed =
        decided(firm.as_ref().unwrap_or(&candidates)).is_some_and(|id| Some(id) == decided(&candidates));
    if let Some(firm) = firm {
        candidates = held_to(firm, candidates);
    }
    // In a plain log, likeness changes only what the evidence leaves open.
    let is_sure = candidates.first().is_some_and(|first| first.confidence == Confidence::High);
    if editor.known().heard.says_something() || !(is_sure || is_agreed && depth == Depth::Causes) {
        candidates = likeness::ordered(
            candidates,
            is_agreed,
            rules,
            editor.known(),
            &terms::of(incident, editor.known()),
        );
    }
    let unguessed = facts.down_to(Basis::Said);
    let stands = unguessed
        .as_ref()
        .is_none_or(|facts| keep_in_the_running(rank::causes(rules, facts), &mut candidates));
    candidates.iter_mut().for_each(|candidate| candidate.confidence = candidate.confidence.min(surest));

    let likely = candidates.first().filter(|first| first.confidence > Confidence::Low);
    // What a cause rules out is only as sure as that cause.
    let own = likely.filter(|_| stands).into_iter().flat_map(|first| &first.rule.details().wont_help);
    let mut judgement = Judgement {
        wont_help: advise::wont_help(own.chain(&GENERAL.wont_help), unguessed.as_ref().unwrap_or(facts)),
        verdict: likely.map_or(Verdict::Unknown, |first| first.title_and_verdict(facts).1),
        ..Judgement::default()
    };
    if depth == Depth::Advice && likely.is_none_or(|first| first.confidence < Confidence::High) {
        let is_grounded = |(at, it): &(usize, &Candidate<'_>)| *at == 0 || it.is_supported();
        let grounded = Vec::from_iter(candidates.iter().enumerate().filter(is_grounded).map(|(_, it)| it));
        let stakes = Stakes::new(&grounded, facts);
        judgement.next_step = stakes.next_step(&grounded, facts);
        judgement.questions = stakes.questions(judgement.next_step.as_ref());
    }
    let causes = candidates.into_iter().map(|found| match depth {
        Depth::Causes => without_fixes(found, facts),
        Depth::Advice => cause(found, editor, unguessed.as_ref(), &judgement.wont_help),
    });
    Judgement { causes: causes.collect(), ..judgement }
}

/// Only firm facts give high confidence, and what they make that sure, words and guesses do not overturn.
fn held_to<'r>(firm: Vec<Candidate<'r>>, mut all: Vec<Candidate<'r>>) -> Vec<Candidate<'r>> {
    let sure = firm.first().filter(|first| first.confidence == Confidence::High);
    match (sure, all.first_mut()) {
        (Some(sure), Some(first)) if sure.rule.id == first.rule.id => {
            first.confidence = Confidence::High;
            show_proof(sure, first);
        }
        (Some(_), _) => return firm,
        (None, Some(first)) => first.confidence = first.confidence.min(Confidence::Medium),
        (None, None) => {}
    }
    all
}

/// Words may have taken the place of every claim that the confidence rests on.
fn show_proof(firm: &Candidate<'_>, shown: &mut Candidate<'_>) {
    let is_shown = |(weight, claim): &(f64, Claim)| {
        *weight > 0.0 && shown.claims.iter().any(|(_, it)| it.text == claim.text)
    };
    if let Some(proof) = firm.claims.first().filter(|_| !firm.claims.iter().any(is_shown)) {
        shown.claims.retain(|(_, claim)| !claim.text.starts_with(&proof.1.text));
        shown.claims.insert(0, proof.clone());
    }
}

/// A guess may put another cause in front, but not drop the two that lead without it. Tells whether both rankings
/// put the same one well in front.
fn keep_in_the_running<'r>(unguessed: Vec<Candidate<'r>>, all: &mut Vec<Candidate<'r>>) -> bool {
    let agrees = decided(&unguessed).is_some_and(|id| all.first().is_some_and(|first| first.rule.id == id));
    for leading in unguessed.into_iter().take(2).rev() {
        if all.iter().all(|other| other.rule.id != leading.rule.id) {
            all.insert(all.len().min(1), Candidate { confidence: Confidence::Low, ..leading });
        }
    }
    agrees
}

fn decided<'r>(candidates: &[Candidate<'r>]) -> Option<&'r str> {
    candidates.first().filter(|first| first.confidence > Confidence::Low).map(|first| &*first.rule.id)
}

pub fn risks(rules: &[Rule], editor: &Editor<'_>, ruled_out: &[Advice]) -> Vec<Cause> {
    let facts = editor.facts();
    let unguessed = facts.down_to(Basis::Said);
    rank::risks(rules, facts)
        .into_iter()
        .map(|found| cause(found, editor, unguessed.as_ref(), ruled_out))
        .collect()
}

fn cause(
    candidate: Candidate<'_>,
    editor: &Editor<'_>,
    unguessed: Option<&Facts>,
    ruled_out: &[Advice],
) -> Cause {
    let fixes = advise::fixes(candidate.rule, editor, unguessed, ruled_out);
    Cause { fixes, ..without_fixes(candidate, editor.facts()) }
}

fn without_fixes(candidate: Candidate<'_>, facts: &Facts) -> Cause {
    let title = candidate.title_and_verdict(facts).0;
    let (evidence, against): (Vec<_>, Vec<_>) =
        candidate.claims.into_iter().partition(|(weight, _)| *weight >= 0.0);
    Cause {
        id: candidate.rule.id.clone(),
        title,
        confidence: candidate.confidence,
        evidence: evidence.into_iter().map(|(_, claim)| claim).collect(),
        against: against.into_iter().map(|(_, claim)| claim).collect(),
        fixes: Vec::new(),
    }
}
