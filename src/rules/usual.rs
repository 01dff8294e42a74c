//! Rounds out an unsure answer with the causes that are usual in its situation, by `rules/tables/situations.toml`.

use std::collections::BTreeMap;
use std::slice;
use std::sync::LazyLock;

use serde::Deserialize;

use super::rank::{self, Candidate};
use super::rule::Rule;
use crate::fact::{Expression, Facts};
use crate::report::{Claim, Confidence};
use crate::said::Terms;
use crate::table::table;

/// So many candidates stand beside the first on one screen.
const RUNNERS_UP: usize = 2;
/// A cause is usual if it has this share of the failures in such a situation.
const LEAST_SHARE: f64 = 0.03;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
struct Situation {
    when: Expression,
    /// What it adds to the logarithm of each cause's odds.
    points: BTreeMap<&'static str, f64>,
}

static SITUATIONS: LazyLock<BTreeMap<&str, Situation>> = LazyLock::new(|| table!("situations"));

pub fn situations(facts: &Facts) -> Vec<&'static str> {
    let holding = SITUATIONS.iter().filter(|(_, it)| facts.applies(Some(&it.when), None).is_some());
    holding.map(|(name, _)| *name).collect()
}

/// Whether its `requires` is true or unknown.
pub fn is_possible(rule: &Rule, facts: &Facts) -> bool {
    rule.requires.as_ref().and_then(|requires| requires.evaluate(facts)).is_none_or(|it| it.holds())
}

/// Chooses the runners-up by evidence, wording and situation together. The first stays first, and none is dropped.
pub fn rounded_out<'r>(
    mut ranked: Vec<Candidate<'r>>,
    rules: &'r [Rule],
    facts: &Facts,
    terms: &Terms,
) -> Vec<Candidate<'r>> {
    let Some(first) = ranked.first().filter(|first| first.confidence < Confidence::High) else {
        return ranked;
    };
    let situations = situations(facts);
    let points = |rule: &Rule| {
        situations.iter().filter_map(|name| SITUATIONS[name].points.get(&*rule.id)).sum::<f64>()
    };
    let possible: Vec<_> = rules.iter().filter(|rule| is_possible(rule, facts)).collect();
    let all: f64 = possible.iter().map(|rule| points(rule).exp()).sum();
    let is_usual = |rule: &Rule| {
        let is_known = situations.iter().any(|name| SITUATIONS[name].points.contains_key(&*rule.id));
        is_known && points(rule).exp() >= LEAST_SHARE * all
    };
    let unranked =
        possible.iter().filter(|rule| ranked.iter().all(|it| it.rule.id != rule.id) && is_usual(rule));
    let mut unranked: Vec<_> = unranked.filter_map(|rule| stand_in(rule, facts)).collect();
    unranked.retain(|it| it.weight() >= first.weight() - rank::MAX_LAG);

    let odds = |it: &Candidate<'_>| it.weight() + rank::leaning(it.rule, facts, terms).0 + points(it.rule);
    let listed = ranked.split_off(1).into_iter().map(|it| (true, it));
    let mut others: Vec<_> = listed.chain(unranked.into_iter().map(|it| (false, it))).collect();
    others.sort_by(|(_, a), (_, b)| odds(b).total_cmp(&odds(a)));
    let kept = others.into_iter().enumerate().filter(|(at, (is_listed, _))| *at < RUNNERS_UP || *is_listed);
    ranked.extend(kept.map(|(_, (_, candidate))| candidate));
    ranked
}

/// None if the evidence is against it, or if it will be reported as a risk.
fn stand_in<'r>(rule: &'r Rule, facts: &Facts) -> Option<Candidate<'r>> {
    if let Some(weighed) = rank::weigh(rule, facts).filter(|it| !it.claims.is_empty()) {
        return weighed.is_supported().then_some(weighed);
    }
    let claims = vec![(0.0, Claim { text: Claim::ONLY_USUAL.to_owned(), ..Claim::default() })];
    let candidate = Candidate { rule, score: 0.0, confidence: Confidence::Low, claims, clauses: Vec::new() };
    rank::risks(slice::from_ref(rule), facts).is_empty().then_some(candidate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Rules, load};

    #[test]
    fn situations_name_only_facts_and_causes_that_exist() {
        let rules = Rules::builtin();
        for (name, situation) in SITUATIONS.iter() {
            assert_eq!(load::conditions(Some(&situation.when), None).err().map(|it| format!("{it:?}")), None);
            assert!(situation.points.keys().all(|id| rules.get(id).is_some()), "{name}");
        }
    }
}
