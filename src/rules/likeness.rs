//! A second opinion: which causes other reports had that are like this one, by the fitted `rules/tables/terms.tsv`.
//!
//! It orders what the evidence leaves open, and may lower confidence. It never raises it.

use std::cmp::Ordering;
use std::slice;

use super::rank::{self, Candidate};
use super::rule::Rule;
use crate::fact::Facts;
use crate::facts::Gathered;
use crate::facts::terms::Term;
use crate::place::Place;
use crate::report::{Claim, Confidence};

/// A line for each term, in byte order. It is searched as it stands, since loading it would double a run's time.
const TABLE: &str = include_str!("../../rules/tables/terms.tsv");
/// How many points of evidence it is worth that a cause is e times as likely. The table knows posts best.
const TRUST_IN_POSTS: f64 = 2.0;
const TRUST_IN_LOGS: f64 = 0.75;
/// The shares of like reports at which a cause is worth listing, and worth putting first without evidence.
const USUAL_SHARE: f64 = 0.03;
const NOTABLE_SHARE: f64 = 0.12;
/// What rests on the asker's words keeps medium confidence only with this lead, in evidence and likeness together.
const MEDIUM_LEAD: f64 = 2.0;
/// What machine output gives medium confidence keeps it in a post, unless it falls further behind than this.
const FIRM_LAG: f64 = 3.0;
/// So many candidates stand on one screen.
const SHOWN: usize = 3;

struct Likeness<'r, 't> {
    rule: &'r Rule,
    /// The logarithm of its odds.
    points: f64,
    share: f64,
    /// The most points that a line gave it, and that line.
    best: Option<(f64, &'t Place)>,
}

/// `is_firm`: machine output alone puts the same cause well in front.
pub fn ordered<'r>(
    mut ranked: Vec<Candidate<'r>>,
    is_firm: bool,
    rules: &'r [Rule],
    known: &Gathered,
    terms: &[Term],
) -> Vec<Candidate<'r>> {
    let Some(first) = ranked.first() else { return ranked };
    let (leader, confidence, weight) = (first.rule, first.confidence, first.score);
    let (facts, is_post) = (&known.facts, known.heard.says_something());
    let likenesses = likenesses(rules, facts, terms);
    let of = |rule: &Rule| likenesses.iter().find(|it| it.rule.id == rule.id);
    let trust = if is_post { TRUST_IN_POSTS } else { TRUST_IN_LOGS };
    let odds = |it: &Candidate<'_>| it.score + trust * of(it.rule).map_or(0.0, |it| it.points);
    let notable = |rule: &Rule| of(rule).filter(|it| is_post && it.share >= NOTABLE_SHARE)?.best;

    let listed = Vec::from_iter(ranked.iter().map(|it| it.rule));
    let is_listed = |rule: &Rule| listed.iter().any(|it| it.id == rule.id);
    let usual = likenesses.iter().filter(|it| it.share >= USUAL_SHARE && !is_listed(it.rule));
    let usual = usual.filter_map(|it| stand_in(it.rule, facts, notable(it.rule).is_some()));
    ranked.extend(usual.filter(|it| it.score >= weight - rank::MAX_LAG));
    ranked.sort_by(|a, b| odds(b).total_cmp(&odds(a)));

    let is_leader = |it: &Candidate<'_>| it.rule.id == leader.id;
    let lead = ranked.get(1).map_or(f64::MAX, |second| odds(&ranked[0]) - odds(second));
    let lag = ranked.iter().find(|it| is_leader(it)).map_or(0.0, |leader| odds(&ranked[0]) - odds(leader));
    let confidence = match confidence {
        Confidence::High if is_leader(&ranked[0]) => {
            ranked.retain(|it| is_listed(it.rule));
            return ranked;
        }
        Confidence::High => Confidence::Medium,
        _ if is_firm && (!is_post || lag <= FIRM_LAG) => Confidence::Medium,
        _ if is_leader(&ranked[0]) && lead >= MEDIUM_LEAD => confidence,
        _ => Confidence::Low,
    };
    let may_lead = |it: &Candidate<'_>| match confidence {
        Confidence::Low => it.is_supported() || notable(it.rule).is_some(),
        _ => is_leader(it),
    };
    let front = ranked.iter().position(may_lead).unwrap_or(0);
    ranked[..=front].rotate_right(1);

    let mut position = 0..;
    ranked.retain(|it| position.next() < Some(SHOWN) || is_listed(it.rule));
    for (position, candidate) in ranked.iter_mut().enumerate() {
        candidate.confidence = if position == 0 { confidence } else { Confidence::Low };
        let claim = match notable(candidate.rule) {
            Some((_, place)) => Some(rank::claim(Claim::ALIKE.to_owned(), &[place.into()])),
            None => candidate.claims.is_empty().then(|| rank::claim(Claim::ONLY_USUAL.to_owned(), &[])),
        };
        candidate.claims.extend(claim.map(|claim| (0.0, claim)));
    }
    ranked
}

/// None if the evidence is against it, or if it is better reported as a risk.
fn stand_in<'r>(rule: &'r Rule, facts: &Facts, is_notable: bool) -> Option<Candidate<'r>> {
    if let Some(weighed) = rank::weigh(rule, facts).filter(|it| !it.claims.is_empty()) {
        return weighed.is_supported().then_some(weighed);
    }
    (is_notable || rank::risks(slice::from_ref(rule), facts).is_empty()).then(|| Candidate::bare(rule))
}

/// One for each cause that no fact shuts out.
fn likenesses<'r, 't>(rules: &'r [Rule], facts: &Facts, terms: &'t [Term]) -> Vec<Likeness<'r, 't>> {
    let possible = rules.iter().filter(|rule| rule.is_possible(facts));
    let mut all = Vec::from_iter(possible.map(|rule| Likeness { rule, points: 0.0, share: 0.0, best: None }));
    for term in terms {
        for (id, points) in entries(&term.name) {
            let Some(own) = all.iter_mut().find(|it| it.rule.id == id) else { continue };
            own.points += term.worth * points;
            let given = term.place.as_ref().map(|place| (points, place));
            own.best = given.filter(|_| own.best.is_none_or(|(most, _)| points > most)).or(own.best);
        }
    }
    let (mut known, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.rule.has_builtin_id());
    let most = known.iter().map(|it| it.points).fold(0.0, f64::max);
    let sum: f64 = known.iter().map(|it| (it.points - most).exp()).sum();
    known.iter_mut().for_each(|it| it.share = (it.points - most).exp() / sum);
    // No report had a team's own cause, and that is nothing against it.
    known.extend(others.into_iter().map(|it| Likeness { points: most, ..it }));
    known
}

/// The points that a term gives to causes.
fn entries(term: &str) -> impl Iterator<Item = (&'static str, f64)> {
    let entries = row(term).unwrap_or_default().split('\t');
    entries
        .filter_map(|entry| entry.split_once(' ').and_then(|(id, points)| Some((id, points.parse().ok()?))))
}

fn row(term: &str) -> Option<&'static str> {
    let mut lines = TABLE;
    while !lines.is_empty() {
        let start = memchr::memrchr(b'\n', &lines.as_bytes()[..lines.len() / 2]).map_or(0, |at| at + 1);
        let (name, rest) = lines[start..].split_once('\t')?;
        match term.cmp(name) {
            Ordering::Less => lines = &lines[..start],
            Ordering::Equal => return rest.lines().next(),
            Ordering::Greater => lines = rest.split_once('\n')?.1,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Rules;

    #[test]
    fn every_entry_of_the_table_is_found_and_names_a_cause() {
        let rules = Rules::builtin();
        for line in TABLE.lines() {
            let term = line.split('\t').next().unwrap();
            assert_eq!(
                entries(term).filter(|(id, _)| rules.get(id).is_some()).count(),
                line.matches('\t').count()
            );
        }
        assert_eq!(["", "no such term", "\u{10ffff}"].map(row), [None; 3]);
    }
}
