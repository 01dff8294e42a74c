//! Names the tensor that the failed request was for.
//!
//! Only shapes of the kind that the failing operation makes are tried, and only with dimensions that the
//! evidence supplies: every further candidate is one more chance of a coincidence.

mod candidates;
mod feature_maps;
mod maker;
mod rounding;

use self::candidates::{Candidate, Search, width};
use self::maker::Maker;
use self::rounding::Request;
use crate::fact::{Cite, Facts, Value};
use crate::incident::{Occurrence, Scene};
use crate::parse::model::Module;
use crate::parse::words::integers;
use crate::place::Place;
use crate::report::TensorMatch;
use crate::size::{GIB, MIB, show_count};

/// Attention scores or logits that were live when the step failed.
pub struct Seen {
    pub kind: &'static str,
    pub shape: Vec<u64>,
    pub dtype: String,
    pub place: Place,
}

pub fn record(
    scene: &Scene<'_>,
    modules: &[Module<'_>],
    seen: &[Seen],
    failure: &Occurrence<'_>,
    facts: &mut Facts,
) -> Option<TensorMatch> {
    let found = stated(failure)
        .or_else(|| one_more(seen, failure, facts))
        .or_else(|| search(scene, modules, failure, facts))?;
    let Candidate { kind, shape, dtype, text, solved, gathered, from, place } = found;
    let known = from.iter().filter_map(|name| facts.get(name)?.cites.first().cloned());
    let mut cites: Vec<Cite> = vec![(&failure.line.place).into()];
    for cite in place.iter().map(Cite::from).chain(known) {
        if !cites.contains(&cite) {
            cites.push(cite);
        }
    }
    for (name, value) in [
        ("tensor.kind", Some(Value::text(kind))),
        ("tensor.text", Some(Value::text(&text))),
        ("tensor.exact", Some(Value::Flag(solved.is_none()))),
        (
            "tensor.tokens",
            solved.filter(|_| matches!(kind, "logits" | "attention" | "kv_cache")).map(Value::count),
        ),
        ("tensor.gathered", Some(Value::Flag(gathered))),
    ] {
        value.into_iter().for_each(|value| facts.set(name, value, cites.clone()));
    }
    Some(TensorMatch { text, kind: kind.to_owned(), shape, dtype, solved: solved.is_some() })
}

/// NumPy's message gives the shape.
fn stated(failure: &Occurrence<'_>) -> Option<Candidate> {
    let (shape, rest) =
        failure.failure.message.split_once("array with shape (")?.1.split_once(") and data type ")?;
    let (shape, dtype) = (integers(shape), rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?);
    (!shape.is_empty()).then(|| Candidate::new("stated", shape, dtype, "", &[]))
}

/// Another tensor like one that was seen, or its upcast.
fn one_more(seen: &[Seen], failure: &Occurrence<'_>, facts: &Facts) -> Option<Candidate> {
    let request = Request::new(facts.number("tried")? as u64, &failure.failure)?;
    let like = |seen: &Seen, dtype: &str| {
        let what = if seen.kind == "attention" { " attention scores" } else { " logits" };
        let holds_all_shares = facts.holds("uses.dataparallel") && !facts.holds("frame.inside_replica");
        Candidate {
            gathered: seen.kind == "logits" && holds_all_shares,
            place: Some(seen.place.clone()),
            ..Candidate::new(seen.kind, seen.shape.clone(), dtype, what, &[])
        }
    };
    let mut candidates = seen.iter().flat_map(|seen| [like(seen, &seen.dtype), like(seen, "float32")]);
    candidates.find(|candidate| request.fits(candidate.bytes()))
}

fn search(
    scene: &Scene<'_>,
    modules: &[Module<'_>],
    failure: &Occurrence<'_>,
    facts: &mut Facts,
) -> Option<Candidate> {
    let tried = facts.number("tried")?;
    let maker = Maker::of(facts);
    let search = Search { scene, modules, frames: &failure.frames, facts, maker };
    let known = search.known();
    let copy = copy_of_everything(tried, maker, facts);
    let found = Request::new(tried as u64, &failure.failure).and_then(|request| {
        let fitting = known.iter().find(|candidate| request.fits(candidate.bytes())).cloned();
        let exact = fitting.or(copy.clone().filter(|_| equals_allocated(tried, facts)));
        exact
            .or_else(|| search.share(tried))
            .or_else(|| search.solve(request))
            .or_else(|| search.score_tables(request))
    });
    let count = known.len() + usize::from(copy.is_some());
    facts.set("tensor.candidates", Value::Number(count as f64), [&failure.line.place]);
    found
}

fn equals_allocated(tried: f64, facts: &Facts) -> bool {
    // Both figures are rounded, and the weights' many tensors each a little.
    let slack = (if tried > GIB as f64 { 11 * MIB } else { 2 * MIB } as f64).max(tried / 500.0);
    facts.number("allocated").is_some_and(|allocated| (tried - allocated).abs() <= slack)
}

/// Before any input is on the card, all that is allocated is weights. DDP's first bucket is a copy of them.
fn copy_of_everything(tried: f64, maker: Maker, facts: &Facts) -> Option<Candidate> {
    let is_setting_up = maker == Maker::Weights && facts.text("phase") != Some("backward");
    facts
        .number("allocated")
        .filter(|&allocated| allocated >= (256 * MIB) as f64 && (is_setting_up || maker == Maker::Unknown))?;
    let dtype = if facts.number("model.bits") == Some(16.0) { "16-bit" } else { "float32" };
    let values = tried / width(dtype);
    let amount = match values {
        1e9.. => format!("{:.2} billion", values / 1e9),
        _ => format!("{} million", show_count((values / 1e6).round() as u64)),
    };
    let what = if is_setting_up { "the weights" } else { "all that is allocated, most likely the weights" };
    let text = format!("a second copy of {what} ({amount} {dtype} values)");
    Some(Candidate { text, ..Candidate::new("all_weights", vec![values as u64], dtype, "", &["allocated"]) })
}
