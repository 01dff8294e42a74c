//! The statements of `rules/tables/statements.toml`, and where a text makes them.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::lexicon::Tag;
use super::pattern::Pattern;
use crate::place::Place;
use crate::table::table;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    pub about: &'static str,
    pub setting: Option<Setting>,
    pub(super) any: Vec<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub key: &'static str,
    /// The value, for a statement that has no number.
    pub is: Option<bool>,
    #[serde(default)]
    take: Take,
}

/// Which of several stated values is the run's.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Take {
    #[default]
    First,
    Least,
    Most,
}

pub static KINDS: LazyLock<IndexMap<&str, Kind>> = LazyLock::new(|| table!("statements"));

#[derive(Debug, Clone)]
pub struct Statement {
    pub fact: &'static str,
    pub kind: &'static Kind,
    pub place: Place,
    /// The value of its setting.
    pub numbers: Vec<f64>,
}

/// The concepts of one part of a sentence.
pub type Part = (Place, Vec<Tag>);

pub fn find(parts: &[Part]) -> Vec<Statement> {
    let statement = |(&fact, kind): (&&'static str, &'static Kind)| {
        let (place, numbers) = kind.any.iter().find_map(|pattern| kind.find(pattern, parts))?;
        Some(Statement { fact, kind, place: place.clone(), numbers })
    };
    KINDS.iter().filter_map(statement).collect()
}

impl Kind {
    fn find<'p>(&self, Pattern(conditions): &Pattern, parts: &'p [Part]) -> Option<(&'p Place, Vec<f64>)> {
        let (first, others) = conditions.split_first()?;
        let mut found = parts.iter().flat_map(|(place, tags)| {
            first.find(tags).into_iter().flatten().map(move |tag| (place, tag.numbers))
        });
        let size = |(_, numbers): &(&Place, Vec<f64>)| numbers.first().copied().unwrap_or_default();
        let chosen = match self.setting.as_ref().map_or(Take::First, |setting| setting.take) {
            Take::First => found.next(),
            Take::Least => found.min_by(|one, other| size(one).total_cmp(&size(other))),
            Take::Most => found.max_by(|one, other| size(one).total_cmp(&size(other))),
        };
        chosen.filter(|_| others.iter().all(|other| parts.iter().any(|(_, tags)| other.find(tags).is_some())))
    }
}
