//! Joins clauses into parts: each outcome together with the circumstances that belong to it.

use super::clauses::{Clause, Link, Outcome};
use super::lexicon::Tag;

/// What makes a clause more than "and then it crashes".
const CIRCUMSTANCES: [&str; 6] = ["stage", "batch", "large_input", "many_gpus", "one_gpu", "sides"];
const AFTER_LOADING: [&str; 7] =
    ["forward", "backward", "first_step", "late", "training", "inference", "generation"];
const MEASURES: [&str; 5] = ["batch_of", "length_of", "side_of", "gpus_of", "billions"];
const UNITS: [&str; 6] = ["step", "epoch", "duration", "repetition", "percent", "input"];

/// The clauses of one paragraph, regrouped. `fails` and `works` are among each part's tags.
pub fn parts(mut clauses: Vec<Clause>) -> Vec<Vec<Tag>> {
    infer_from_contrast(&mut clauses);
    name_bare_numbers(&mut clauses);
    let mut parts: Vec<Clause> = Vec::new();
    // People name the circumstances first, so a clause without an outcome joins the next that has one.
    for clause in clauses.into_iter().rev() {
        match parts.last_mut() {
            Some(next) if clause.outcome.is_none() && leads_to(&clause, next) => {
                next.tags.splice(0..0, clause.tags);
                next.link = clause.link;
            }
            _ => parts.push(clause),
        }
    }
    let mut joined: Vec<Clause> = Vec::new();
    for part in parts.into_iter().rev() {
        match joined.last_mut() {
            Some(previous) if follows_from(&part, previous) => previous.tags.extend(part.tags),
            _ => joined.push(part),
        }
    }
    joined.into_iter().map(with_outcome).collect()
}

/// "Batch 4 runs, but batch 8 crashes"; "fine in training, but not in validation".
fn infer_from_contrast(clauses: &mut [Clause]) {
    for at in 1..clauses.len() {
        let (before, after) = clauses.split_at_mut(at);
        let (one, other) = (&mut before[at - 1], &mut after[0]);
        let is_denial = other.tags.iter().any(|tag| tag.concept == "negation");
        match (one.outcome, other.outcome, other.link) {
            (None, Some(Outcome::Fails), _) if ends_by_running(one) && has_circumstances(other) => {
                one.outcome = Some(Outcome::Works)
            }
            (Some(Outcome::Fails), None, _) if ends_by_running(other) && !other.has("stage") => {
                other.outcome = Some(Outcome::Works)
            }
            (None, Some(Outcome::Fails), Link::Contrast)
                if one.has("runs") && has_circumstances(other) && !other.has("still") =>
            {
                one.outcome = Some(Outcome::Works);
            }
            (None, Some(Outcome::Fails), _) if has_loaded(one) && other.has_any(&AFTER_LOADING) => {
                one.outcome = Some(Outcome::Works);
            }
            (Some(outcome), None, Link::Contrast | Link::Comma) if is_denial && has_no_verb(other) => {
                other.outcome = Some(if outcome == Outcome::Works { Outcome::Fails } else { Outcome::Works });
                other.tags.iter_mut().for_each(|tag| tag.is_denied = false);
            }
            _ => {}
        }
    }
}

/// In "batch 4 works, but 8 does not", 8 is a batch too.
fn name_bare_numbers(clauses: &mut [Clause]) {
    let mut measure = None;
    for clause in clauses {
        let own = clause.tags.iter().find(|tag| MEASURES.contains(&tag.concept)).map(|tag| tag.concept);
        let is_bare = |number: &&Tag| {
            let is_unit = |tag: &Tag| tag.words.start == number.words.end && UNITS.contains(&tag.concept);
            let holds = |tag: &Tag| {
                tag.words.contains(&number.words.start) && !tag.numbers.is_empty() && tag.words.len() > 1
            };
            number.concept == "number" && !clause.tags.iter().any(|tag| is_unit(tag) || holds(tag))
        };
        if let (None, Some(concept), true) =
            (own, measure, clause.link != Link::Sentence && clause.outcome.is_some())
        {
            let named = clause.tags.iter().find(is_bare).map(|number| Tag { concept, ..number.clone() });
            clause.tags.extend(named);
        }
        measure = own;
    }
}

fn has_circumstances(clause: &Clause) -> bool {
    clause.has_any(&CIRCUMSTANCES) || clause.has_any(&["number", "second", "late"])
}

fn has_loaded(clause: &Clause) -> bool {
    clause.has("loading") && !clause.has_any(&["when", "resuming"])
}

fn ends_by_running(clause: &Clause) -> bool {
    let end = clause.tags.iter().map(|tag| tag.words.end).max();
    let ends = |tag: &&Tag| Some(tag.words.end) == end;
    let mut last = clause.tags.iter().filter(ends);
    // "On one GPU it trains" tells an outcome, and "I start training" does not.
    last.clone().any(|tag| tag.concept == "runs")
        && (!last.any(|tag| tag.concept == "stage") || clause.has("it_runs"))
        && clause.tags.len() > 2
        && !clause.has("when")
}

/// Whether it is only "not on two GPUs" or "validation does not".
fn has_no_verb(clause: &Clause) -> bool {
    let is_place = |tag: &Tag| ["around", "when", "uses"].contains(&tag.concept);
    clause.tags.iter().filter(|tag| tag.concept == "negation").any(|denial| {
        let mut later = clause.tags.iter().filter(|tag| tag.words.start >= denial.words.end).peekable();
        later.peek().is_none()
            || later.any(|tag| tag.words.start == denial.words.end && is_place(tag) && tag.concept != "uses")
    })
}

fn leads_to(clause: &Clause, next: &Clause) -> bool {
    let is_bare = !next.has_any(&CIRCUMSTANCES);
    let competes = clause.has("stage") && next.has("stage");
    let leads_anywhere = next.outcome.is_some() && !competes;
    match next.link {
        Link::Comma => leads_anywhere,
        Link::Then if clause.has_any(&["reduce", "joint"]) => leads_anywhere,
        Link::Then | Link::Contrast => next.outcome == Some(Outcome::Fails) && !competes,
        Link::Sentence => next.outcome == Some(Outcome::Fails) && is_bare,
    }
}

fn follows_from(part: &Clause, previous: &Clause) -> bool {
    let competes = part.has("stage") && previous.has("stage");
    let is_afterthought = part.has("futile") && previous.outcome == Some(Outcome::Fails);
    part.link == Link::Comma && !competes && (part.outcome.is_none() || is_afterthought)
}

fn with_outcome(mut part: Clause) -> Vec<Tag> {
    let concept = part.outcome.map(|outcome| if outcome == Outcome::Fails { "fails" } else { "works" });
    part.tags.extend(concept.map(|concept| Tag {
        concept,
        words: 0..1,
        numbers: Vec::new(),
        is_denied: false,
    }));
    part.tags
}
