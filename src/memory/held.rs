//! A census of live tensors, whoever took it: its holders for the report, and its `held.` facts.

use std::cmp::Reverse;

use crate::fact::{Cite, Facts, Value};
use crate::report::{Holder, HolderKind};

/// The smaller ones are joined, kind by kind.
const MOST_HOLDERS: usize = 12;

const TOTALS: [(HolderKind, &str); 7] = [
    (HolderKind::Weights, "held.weights"),
    (HolderKind::Gradients, "held.gradients"),
    (HolderKind::OptimizerState, "held.optimizer_state"),
    (HolderKind::Activations, "held.activations"),
    (HolderKind::Graph, "held.graphs"),
    (HolderKind::Tensors, "held.tensors"),
    (HolderKind::Unknown, "held.unknown"),
];

/// The facts about a kind's largest holder: its name, size and count.
const LARGEST: [(HolderKind, [&str; 3]); 2] = [
    (HolderKind::Graph, ["held.graphs.name", "held.graphs.largest", "held.graphs.count"]),
    (HolderKind::Tensors, ["held.tensors.name", "held.tensors.largest", "held.tensors.count"]),
];

/// Who holds the live tensors of one device at one moment.
#[derive(Debug, Clone)]
pub struct Census {
    holders: Vec<Holder>,
    cite: Cite,
}

impl Census {
    /// `holders` count each byte once, in any order. What nobody was found to hold is one of kind `Unknown`.
    pub fn new(mut holders: Vec<Holder>, cite: impl Into<Cite>) -> Self {
        holders.retain(|holder| holder.bytes > 0);
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        let mut kept: Vec<Holder> = Vec::new();
        for (position, holder) in holders.into_iter().enumerate() {
            if position < MOST_HOLDERS && holder.label().is_some() {
                kept.push(holder);
            } else if let Some(rest) =
                kept.iter_mut().find(|it| it.kind == holder.kind && it.label().is_none())
            {
                rest.bytes = rest.bytes.saturating_add(holder.bytes);
                rest.count = rest.count.zip(holder.count).map(|(one, other)| one.saturating_add(other));
            } else {
                kept.push(Holder { name: None, file: None, line: None, ..holder });
            }
        }
        kept.sort_by_key(|holder| Reverse(holder.bytes));
        Self { holders: kept, cite: cite.into() }
    }

    /// Largest first. They add up to `held.total`.
    pub fn holders(&self) -> &[Holder] {
        &self.holders
    }

    pub fn record(&self, facts: &mut Facts) {
        let mut set = |name, value| facts.set(name, value, [self.cite.clone()]);
        let of = |kind| self.holders.iter().filter(move |holder| holder.kind == kind);
        set("held.total", Value::Size(self.holders.iter().fold(0.0, |sum, it| sum + it.bytes as f64)));
        for (kind, name) in TOTALS {
            set(name, Value::Size(of(kind).fold(0.0, |sum, it| sum + it.bytes as f64)));
        }
        self.record_largest(facts);
    }

    /// Who keeps most from step to step. That also holds for a failure that came later than the census.
    pub fn record_largest(&self, facts: &mut Facts) {
        let mut set = |name, value| facts.set(name, value, [self.cite.clone()]);
        for (kind, [name, size, count]) in LARGEST {
            let mut of_kind = self.holders.iter().filter(|holder| holder.kind == kind);
            if let Some((label, holder)) = of_kind.find_map(|holder| Some((holder.label()?, holder))) {
                set(name, Value::Text(label));
                set(size, Value::size(holder.bytes));
                holder.count.into_iter().for_each(|tensors| set(count, Value::count(tensors)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place::Place;

    fn census(holders: Vec<Holder>) -> (Census, Facts) {
        let census = Census::new(holders, &Place { file: "log".into(), cell: None, line: 1 });
        let mut facts = Facts::default();
        census.record(&mut facts);
        (census, facts)
    }

    fn named(name: &str, kind: HolderKind, bytes: u64) -> Holder {
        Holder { name: Some(name.into()), kind, bytes, count: Some(2), ..Holder::default() }
    }

    #[test]
    fn each_kind_has_a_total_and_its_largest_holder_a_name_or_a_line() {
        let line = Holder { file: Some("engine.py".into()), line: Some(18), bytes: 70, ..Holder::default() };
        let (_, facts) = census(vec![
            named("history[*]", HolderKind::Graph, 10),
            named("meter.sum", HolderKind::Graph, 500),
            Holder { kind: HolderKind::Tensors, ..line },
        ]);
        let sizes = ["held.total", "held.graphs", "held.graphs.largest", "held.weights"];
        assert_eq!(sizes.map(|name| facts.number(name)), [580.0, 510.0, 500.0, 0.0].map(Some));
        assert_eq!(facts.text("held.graphs.name"), Some("`meter.sum`"));
        assert_eq!(facts.text("held.tensors.name"), Some("engine.py:18"));
    }

    #[test]
    fn a_crowd_of_small_holders_is_joined_and_nothing_is_lost() {
        let (census, facts) = census((0..=100).map(|bytes| named("x", HolderKind::Tensors, bytes)).collect());
        assert_eq!(census.holders().len(), MOST_HOLDERS + 1);
        assert_eq!((&census.holders()[0].name, census.holders()[0].count), (&None, Some(2 * 88)));
        assert_eq!(facts.number("held.tensors"), Some(5050.0));
        assert_eq!(facts.number("held.tensors.largest"), Some(100.0));
    }
}
