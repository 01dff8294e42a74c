use super::*;
use crate::place::Place;
use crate::size::GIB;

/// `capacity` (line 1), `allocated` (line 2), `batch` (line 3) and `phase` (line 4) are known.
fn sample() -> Facts {
    let mut facts = Facts::default();
    for (line, name, value) in [
        (1, "capacity", Value::size(16 * GIB)),
        (2, "allocated", Value::size(12 * GIB)),
        (3, "batch", Value::Number(24.0)),
        (4, "phase", Value::text("forward")),
    ] {
        facts.set(name, value, [&Place { file: "log".into(), cell: None, line }]);
    }
    facts
}

fn evaluate(source: &str) -> Option<Fact> {
    let expression = Expression::from(source.to_owned());
    expression.check().unwrap();
    expression.evaluate(&sample())
}

fn truth(source: &str) -> Option<bool> {
    evaluate(source).map(|fact| fact.holds())
}

fn error(source: &str) -> String {
    Expression::from(source.to_owned()).check().unwrap_err()
}

#[test]
fn computes_with_units_and_precedence() {
    for source in [
        "allocated == 75% * capacity",
        "capacity - allocated / 3 * 2 == 8192 MiB",
        "allocated / capacity == 0.75",
        "not batch < 2 and phase ~ '^for' or false",
        "pow2(batch) == 16 and ceil(batch / 7) == 4 and round(sqrt(batch)) == 5",
        "min(allocated, capacity) == 12GiB and max(batch, 30) == 30 and abs(allocated - capacity) == 4 GiB",
        "percent(allocated / capacity) == '75%' and about(6738000000) == '6.7 billion' and place(batch) == 'log:3'",
    ] {
        assert_eq!(truth(source), Some(true), "{source}");
    }
}

#[test]
fn unknown_is_neither_true_nor_false() {
    assert_eq!(truth("free > 1 GiB"), None);
    assert_eq!(truth("not free > 1 GiB"), None);
    assert_eq!(truth("free > 1 GiB and batch > 1"), None);
    assert_eq!(truth("free > 1 GiB and batch < 1"), Some(false));
    assert_eq!(truth("free > 1 GiB or batch > 1"), Some(true));
    assert_eq!(truth("free > 1 GiB or batch < 1"), None);
    assert_eq!(truth("seen(free > 1 GiB) or known(free)"), Some(false));
    assert_eq!(truth("free ?? allocated == 12 GiB and if(free > 1 GiB, 1, 2) == 2"), Some(true));
    assert_eq!(truth("batch / 0 > 1"), None);
}

#[test]
fn cites_only_the_lines_that_decided() {
    let lines = |source| {
        Vec::from_iter(evaluate(source).unwrap().cites.iter().map(|cite| cite.place().unwrap().line))
    };
    assert_eq!(lines("batch < 2 or allocated < capacity"), [2, 1]);
    assert_eq!(lines("batch > 2 or allocated < capacity"), [3]);
}

#[test]
fn slips_are_named_with_a_remedy() {
    assert!(error("alocated > 1 GiB").contains("did you mean `allocated`?"));
    assert!(error("allocated > 512").contains("`512 MiB`"));
    assert!(error("phase == 'foward'").contains("did you mean `forward`?"));
    assert!(error("frames ~ 'cat('").starts_with("bad pattern"));
    assert!(error("batch > 1 && batch < 9").contains("write `and`"));
    assert!(error("(batch > 1").contains("ends too early"));
    assert!(error("min(batch)").contains("two numbers"));
    assert!(error("mean(batch)").contains("the functions are"));
}

#[test]
fn huge_expressions_are_refused_before_they_overflow_the_stack() {
    assert!(error(&"(".repeat(100_000)).contains("nested brackets"));
    assert!(error(&"not ".repeat(100_000)).contains("operators"));
    assert!(error(&["1"; 100_000].join("+")).contains("operators"));
}

#[test]
fn a_defined_fact_follows_what_becomes_known_later() {
    let mut facts = sample();
    for (name, count) in [("model.parameters", 6.0), ("good.model.parameters", 2.0)] {
        assert_eq!(facts.number("change.model"), None);
        facts.set(name, Value::Number(count), None::<&Place>);
    }
    assert_eq!(facts.number("change.model"), Some(3.0));
}
