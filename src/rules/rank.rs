//! Weighs each rule's evidence, and says how sure the result is.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::rule::Rule;
use crate::fact::{Basis, Cite, Facts, Template, qualified};
use crate::report::{Claim, Confidence, Reference, Snippet, Verdict};
use crate::table::table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Level {
    score: f64,
    lead: f64,
}

static LEVELS: LazyLock<BTreeMap<Confidence, Level>> = LazyLock::new(|| table!("confidence"));
/// Sums of tenths are not exact.
const ROUNDING: f64 = 1e-6;
const MAX_CAUSES: usize = 4;
/// A candidate this far behind the first is not worth the reader's time.
pub const MAX_LAG: f64 = 8.0;
/// Beside a cause of high confidence, neither is one that merely fits.
const MIN_BESIDE_HIGH: f64 = 3.0;
const MAX_RELATED_LINES: usize = 5;

pub struct Candidate<'r> {
    pub rule: &'r Rule,
    pub score: f64,
    pub confidence: Confidence,
    /// With their weights, strongest first.
    pub claims: Vec<(f64, Claim)>,
    /// The positions of the evidence clauses that count.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `rules clauses` reads it"))]
    pub clauses: Vec<usize>,
}

impl<'r> Candidate<'r> {
    /// Without any evidence.
    pub fn bare(rule: &'r Rule) -> Self {
        Self { rule, score: 0.0, confidence: Confidence::Low, claims: Vec::new(), clauses: Vec::new() }
    }

    /// Whether more evidence is for it than against.
    pub fn is_supported(&self) -> bool {
        self.score > ROUNDING
    }

    pub fn title_and_verdict(&self, facts: &Facts) -> (String, Verdict) {
        let rule = self.rule;
        let variants =
            || rule.variant.iter().filter(|variant| facts.applies(Some(&variant.when), None).is_some());
        let title = variants().find_map(|variant| variant.title.as_ref()).unwrap_or(&rule.title);
        (title.clone(), variants().find_map(|variant| variant.verdict).unwrap_or(rule.verdict))
    }
}

/// The candidates for a failure, likeliest first. Only the first can be above low confidence.
pub fn causes<'r>(rules: &'r [Rule], facts: &Facts) -> Vec<Candidate<'r>> {
    let mut candidates =
        Vec::from_iter(rules.iter().filter_map(|rule| weigh(rule, facts)).filter(Candidate::is_supported));
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let runner_up = candidates.get(1).map_or(0.0, |second| second.score.max(0.0));
    if let Some(first) = candidates.first_mut() {
        let best = first.score;
        let reaches = |level: &Level| best + ROUNDING >= level.score.max(runner_up + level.lead);
        first.confidence =
            LEVELS.iter().rfind(|(_, level)| reaches(level)).map_or(Confidence::Low, |(it, _)| *it);
        let floor = if first.confidence == Confidence::High { MIN_BESIDE_HIGH } else { f64::MIN };
        candidates.retain(|candidate| candidate.score >= floor.max(best - MAX_LAG));
    }
    candidates.truncate(MAX_CAUSES);
    candidates
}

pub fn weigh<'r>(rule: &'r Rule, facts: &Facts) -> Option<Candidate<'r>> {
    if rule.requires.as_ref().is_some_and(|requires| !requires.holds(facts)) {
        return None;
    }
    let mut claims = Claims::new(rule, facts);
    let counts = |&at: &usize| {
        let clause = &rule.evidence[at];
        let applies = || facts.applies(Some(&clause.when), clause.unless.as_ref());
        claims.add(clause.group.as_deref(), applies, &clause.say, clause.weight)
    };
    let clauses = (0..rule.evidence.len()).filter(counts).collect();
    let score = claims.found.iter().map(|(weight, _)| weight).sum();
    Some(Candidate { rule, score, confidence: Confidence::Low, claims: claims.strongest_first(), clauses })
}

/// The rules whose `[[risk]]` clauses apply, most serious first.
pub fn risks<'r>(rules: &'r [Rule], facts: &Facts) -> Vec<Candidate<'r>> {
    let assess = |rule: &'r Rule| {
        let (mut claims, mut worst) = (Claims::new(rule, facts), None);
        for clause in &rule.risk {
            let applies = || facts.applies(Some(&clause.when), clause.unless.as_ref());
            let is_firm =
                || applies().is_some_and(|cites| cites.iter().all(|cite| cite.basis == Basis::Firm));
            let is_overreach = clause.confidence == Confidence::High && !is_firm();
            let confidence = if is_overreach { Confidence::Medium } else { clause.confidence };
            let seriousness = f64::from(confidence as u8) * 1000.0 + clause.weight + 101.0;
            if claims.add(clause.group.as_deref(), applies, &clause.say, seriousness)
                && worst.is_none_or(|(score, _)| seriousness > score)
            {
                worst = Some((seriousness, confidence));
            }
        }
        worst.map(|(score, confidence)| Candidate {
            rule,
            score,
            confidence,
            claims: claims.strongest_first(),
            clauses: Vec::new(),
        })
    };
    let mut risks: Vec<_> = rules.iter().filter_map(assess).collect();
    risks.sort_by(|a, b| b.score.total_cmp(&a.score));
    risks
}

/// The claims of one rule's clauses.
struct Claims<'a> {
    id: &'a str,
    facts: &'a Facts,
    groups: Vec<&'a str>,
    found: Vec<(f64, Claim)>,
}

impl<'a> Claims<'a> {
    fn new(rule: &'a Rule, facts: &'a Facts) -> Self {
        Self { id: &rule.id, facts, groups: Vec::new(), found: Vec::new() }
    }

    /// Adds a clause's claim if it counts, and says whether it did.
    fn add(
        &mut self,
        group: Option<&'a str>,
        applies: impl FnOnce() -> Option<Vec<Cite>>,
        say: &Template,
        weight: f64,
    ) -> bool {
        if group.is_some_and(|group| self.groups.contains(&group)) {
            return false;
        }
        let Some(mut cites) = applies() else { return false };
        let Some((text, figures)) = say.sentence(self.facts) else { return false };
        cites.extend(figures);
        let site = cites.iter().find_map(|cite| cite.code.as_ref());
        if site.is_some_and(|site| site.ignores.iter().any(|id| id == self.id || id == "*")) {
            return false;
        }
        self.groups.extend(group);
        self.found.push((weight, claim(qualified(text, &cites), &cites)));
        true
    }

    fn strongest_first(mut self) -> Vec<(f64, Claim)> {
        self.found.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        self.found
    }
}

pub fn claim(text: String, cites: &[Cite]) -> Claim {
    let mut lines = cites.iter().filter_map(|cite| Some((cite, cite.place()?)));
    let Some((first, place)) = lines.next() else { return Claim { text, ..Claim::default() } };
    let mut places = vec![place];
    for (_, other) in lines {
        if places.len() <= MAX_RELATED_LINES && !places.contains(&other) {
            places.push(other);
        }
    }
    let related =
        places[1..].iter().map(|p| Reference { file: p.file.to_string(), line: p.line, cell: p.cell });
    let snippet = first.code.as_ref().map(|site| {
        let characters_before =
            |offset: usize| site.text.char_indices().take_while(|(at, _)| *at < offset).count();
        Snippet {
            text: site.text.clone(),
            start: characters_before(site.marked.start),
            end: characters_before(site.marked.end),
            changed: site.changed.clone(),
        }
    });
    Claim {
        text,
        file: Some(place.file.to_string()),
        line: Some(place.line),
        cell: place.cell,
        related: related.collect(),
        snippet,
    }
}
