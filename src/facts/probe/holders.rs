//! The probe's holders, and what it alone can tell about them.

use super::Probe;
use crate::fact::{Facts, Value};
use crate::memory::held;
use crate::parse::probe::{Alike, Holding};
use crate::report::{Holder, HolderKind};
use crate::size::show_shape;
use crate::tensor::Seen;

/// A table with shorter sides, or a narrower vocabulary, fills no card.
const SHORTEST_SCORES: u64 = 128;
const SMALLEST_VOCABULARY: u64 = 1000;

impl Probe<'_> {
    pub fn record_holders(&self, facts: &mut Facts) -> Vec<Holder> {
        let Some(holdings) = &self.census().holders else { return Vec::new() };
        let holder = |it: &Holding| Holder {
            name: it.name.clone(),
            kind: it.kind,
            bytes: it.bytes,
            count: it.count,
            ..Holder::default()
        };
        let census = held::Census::new(holdings.iter().map(holder).collect(), &self.0.line.place);
        census.record(facts);

        let mut group = |[size, name]: [&'static str; 2], belongs: fn(&Holding) -> bool| {
            let members = || holdings.iter().filter(|it| belongs(it));
            let largest = members().filter(|it| it.name.is_some()).max_by_key(|it| it.bytes);
            self.set(facts, size, Some(Value::Size(members().fold(0.0, |sum, it| sum + it.bytes as f64))));
            self.set(facts, name, largest.and_then(|it| holder(it).label()).map(Value::Text));
        };
        group(["held.stale", "held.stale.name"], |it| it.stale);
        group(["held.copies", "held.copies.name"], |it| it.like_weights && !it.stale);
        group(["held.unrolled", "held.unrolled.name"], |it| {
            it.kind == HolderKind::Activations && it.passes.is_some()
        });
        let graphs = holdings.iter().filter(|it| it.kind == HolderKind::Graph).max_by_key(|it| it.bytes);
        self.set(facts, "held.graphs.passes", graphs.and_then(|it| it.passes).map(Value::count));

        for (kind, size, shape) in [
            ("attention", "held.attention", "held.attention.shape"),
            ("logits", "held.logits", "held.logits.shape"),
        ] {
            let members = || self.census().shapes.iter().filter(|it| self.kind_of(it) == Some(kind));
            let bytes = members().fold(0.0, |sum, it| sum + it.each as f64 * it.count as f64);
            self.set(facts, size, Some(Value::Size(bytes)));
            self.set(facts, shape, members().next().map(|it| Value::Text(show_shape(&it.shape))));
        }
        census.holders().to_vec()
    }

    /// The step's attention scores and logits, one more of which may be what it asked for.
    pub fn seen(&self) -> Vec<Seen> {
        let seen = |it: &Alike| {
            let (shape, dtype, place) = (it.shape.clone(), it.dtype.clone(), self.0.line.place.clone());
            Some(Seen { kind: self.kind_of(it)?, shape, dtype, place })
        };
        self.census().shapes.iter().filter_map(seen).collect()
    }

    fn kind_of(&self, alike: &Alike) -> Option<&'static str> {
        let vocabulary = self.census().model.vocabulary.filter(|&width| width >= SMALLEST_VOCABULARY);
        // A square feature map is not normalised along its rows, unless it is a segmentation's output.
        let is_saved_by = |node: &str| alike.by.iter().any(|by| by.starts_with(node));
        let is_weighed =
            is_saved_by("Bmm") || (is_saved_by("Softmax") || is_saved_by("SafeSoftmax")) && alike.count > 2;
        match alike.shape[..] {
            [_, .., width] if Some(width) == vocabulary => Some("logits"),
            [_, .., rows, columns] if rows == columns && rows >= SHORTEST_SCORES && is_weighed => {
                Some("attention")
            }
            _ => None,
        }
    }
}
