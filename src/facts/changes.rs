//! What differs from a run that worked, by `rules/tables/changes.toml`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Gathered;
use crate::fact::{self, Cite, Expression, Fact, Facts, Value, template};
use crate::place::file_name;
use crate::report::{Change, FactValue, Holder};
use crate::size;
use crate::table::table;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
struct Table {
    change: Vec<Row>,
}

/// The table explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Row {
    fact: &'static str,
    label: &'static str,
    is: Option<Expression>,
    power: Option<f64>,
    costs: BTreeMap<String, f64>,
    weight: Option<f64>,
    tolerance: f64,
    least: Option<Expression>,
    besides: &'static str,
}

/// How many lines are named, and the share of all live tensors by which each must have grown.
const MOST_LINES: usize = 3;
const LINE_SHARE: f64 = 0.05;

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("changes"));

/// Records the `good.` facts, and lists the changes: those that take most memory first.
pub fn record(good: &Gathered, now: &mut Gathered) -> Vec<Change> {
    let mut changes: Vec<(f64, Change)> = Vec::new();
    for row in &TABLE.change {
        let (before, after) = (row.value(good, now), row.value(now, good));
        // A default says nothing of a run when the other is known to have chosen its own value.
        if before.as_ref().zip(after.as_ref()).is_some_and(|(one, other)| one.is_firm() != other.is_firm()) {
            continue;
        }
        let Some(before) = before else { continue };
        if let Some(spec) = fact::spec(&format!("good.{}", row.fact)) {
            now.facts.set(spec.name, before.value.clone(), before.cites.clone());
        }
        let Some(after) = after else { continue };
        if let Value::Flag(_) = after.value {
            now.facts.set(row.fact, after.value.clone(), after.cites.clone());
        }
        if row.differs(&before.value, &after.value) {
            let change = row.change(&before, &after);
            if !changes.iter().any(|(_, it)| it.name == row.besides && it.factor == change.factor) {
                changes.push((row.weigh(change.factor, &before.value, &after.value), change));
            }
        }
    }
    changes.sort_by(|(a, _), (b, _)| (*b > 0.0).cmp(&(*a > 0.0)).then(b.abs().total_cmp(&a.abs())));
    changes.into_iter().map(|(_, change)| change).chain(grown_lines(&good.lines, &now.lines)).collect()
}

/// The lines that hold much more in one snapshot than in the other. Folders differ between runs, so names must do.
fn grown_lines(good: &[Holder], now: &[Holder]) -> Vec<Change> {
    let mut lines: BTreeMap<_, ([u64; 2], &Holder)> = BTreeMap::new();
    for (run, holder) in now.iter().map(|it| (1, it)).chain(good.iter().map(|it| (0, it))) {
        if let Some(key) = holder.file.as_deref().map(file_name).zip(holder.line) {
            let bytes = &mut lines.entry(key).or_insert(([0; 2], holder)).0[run];
            *bytes = bytes.saturating_add(holder.bytes);
        }
    }
    let least = now.iter().map(|holder| holder.bytes as f64).sum::<f64>() * LINE_SHARE;
    // A line that only one run has may merely have moved.
    let mut grown = Vec::from_iter(
        lines
            .into_iter()
            .filter(|(_, ([before, after], _))| *before > 0 && after.saturating_sub(*before) as f64 > least),
    );
    grown.sort_by_key(|(_, ([before, after], _))| Reverse(after - before));
    let change = |((name, line), ([before, after], holder)): ((&str, u32), ([u64; 2], &Holder))| {
        let factor = (after as f64 / before as f64 * 100.0).round() / 100.0;
        Change {
            name: "held.line".to_owned(),
            before: FactValue::Number(before),
            after: FactValue::Number(after),
            factor: Some(factor),
            text: format!(
                "tensors from {name}:{line} {} → {} (× {factor})",
                size::show(before),
                size::show(after)
            ),
            file: holder.file.clone(),
            line: Some(line.into()),
        }
    };
    grown.into_iter().take(MOST_LINES).map(change).collect()
}

impl Row {
    fn value(&self, run: &Gathered, other: &Gathered) -> Option<Fact> {
        let stated = match &self.is {
            Some(expression) => expression.evaluate(&run.facts),
            None => run.facts.get(self.fact).cloned(),
        };
        stated.or_else(|| {
            // A switch that one command has and the other lacks is off there.
            let on = other.facts.get(self.fact).filter(|fact| fact.holds())?;
            other.settings.flags().find(|flag| flag.cites == on.cites)?;
            Some(Fact { value: Value::Flag(false), cites: run.settings.flags().last()?.cites.clone() })
        })
    }

    fn differs(&self, before: &Value, after: &Value) -> bool {
        let Some((before, after)) = before.amount().zip(after.amount()) else {
            return !self.show(before).eq_ignore_ascii_case(&self.show(after));
        };
        let least = self.least.as_ref().and_then(|least| least.evaluate(&Facts::default())?.value.amount());
        (after - before).abs() > least.unwrap_or(self.tolerance * before.max(after))
    }

    fn factor(&self, before: &Value, after: &Value) -> Option<f64> {
        let amount = |value: &Value| match value {
            Value::Text(choice) => self.costs.get(choice).copied(),
            _ => self.power.and(value.amount()),
        };
        let factor = amount(after)? / amount(before)?;
        Some((factor * 1000.0).round() / 1000.0).filter(|factor| factor.is_normal())
    }

    /// The logarithm of what the change does to memory, as far as ranking needs it.
    fn weigh(&self, factor: Option<f64>, before: &Value, after: &Value) -> f64 {
        let weight = self.weight.unwrap_or(1.0).ln();
        match (factor, after) {
            (Some(factor), _) => self.power.unwrap_or(1.0) * factor.ln(),
            (None, Value::Flag(true)) => -weight,
            (None, Value::Size(_)) if after.amount() < before.amount() => -weight,
            _ => weight,
        }
    }

    fn show(&self, value: &Value) -> String {
        match value {
            Value::Flag(on) => if *on { "on" } else { "off" }.to_owned(),
            Value::Number(release) if self.fact.ends_with(".version") => {
                format!("{}.{}", *release as u64 / 100, *release as u64 % 100)
            }
            _ => template::show(value, size::show_count),
        }
    }

    fn change(&self, before: &Fact, after: &Fact) -> Change {
        let factor = self.factor(&before.value, &after.value);
        let mut text = format!("{} {} → {}", self.label, self.show(&before.value), self.show(&after.value));
        if let Some(factor) = factor.filter(|&factor| factor != 1.0) {
            text += &format!(" (× {})", (factor * 100.0).round() / 100.0);
        }
        let place = after.cites.iter().find_map(Cite::place);
        Change {
            name: self.fact.to_owned(),
            before: reported(&before.value),
            after: reported(&after.value),
            factor,
            text: fact::qualified(text, &after.cites),
            file: place.map(|place| place.file.to_string()),
            line: place.map(|place| place.line),
        }
    }
}

fn reported(value: &Value) -> FactValue {
    match value {
        Value::Flag(on) => FactValue::Flag(*on),
        Value::Number(amount) | Value::Size(amount) => FactValue::Number(amount.round() as u64),
        _ => FactValue::Text(template::show(value, size::show_count)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fact::vocabulary;

    #[test]
    fn each_row_compares_a_fact_and_each_good_fact_has_a_row() {
        for row in &TABLE.change {
            let kind = vocabulary::kind(row.fact).unwrap();
            assert!(row.is.iter().all(|is| is.check() == Ok(kind)), "{}", row.fact);
            assert!(fact::spec(&format!("good.{}", row.fact)).is_none_or(|spec| spec.kind == kind));
        }
        for name in vocabulary::list().filter_map(|(name, _)| name.strip_prefix("good.")) {
            assert!(TABLE.change.iter().any(|row| row.fact == name), "{name}");
        }
    }
}
