//! Which way a post's wording leans, by the fitted table `rules/tables/terms.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::place::Place;
use crate::said::Terms;
use crate::table::table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
struct Table {
    /// A post with more terms than this has its weights scaled down, so that length alone proves nothing.
    usual_count: f64,
    weights: FxHashMap<&'static str, BTreeMap<&'static str, f64>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("terms"));

/// The points that the wording gives a cause, and the line of the term that gives most.
pub fn towards<'t>(id: &str, terms: &'t Terms) -> (f64, Option<&'t Place>) {
    if terms.is_empty() {
        return (0.0, None);
    }
    let weights =
        terms.iter().filter_map(|(term, place)| Some((*TABLE.weights.get(&**term)?.get(id)?, place)));
    let scale = (TABLE.usual_count / terms.len() as f64).min(1.0).sqrt();
    let strongest = weights.clone().max_by(|one, other| one.0.total_cmp(&other.0));
    (scale * weights.map(|(weight, _)| weight).sum::<f64>(), strongest.map(|(_, place)| place))
}
