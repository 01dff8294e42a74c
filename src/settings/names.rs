//! What programs call their settings and optimizers, by `rules/tables/options.toml`. Logs and code share it.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::libraries::Statement;
use crate::parse::words::{contains_any, names_evaluation};
use crate::table::table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
pub struct Table {
    pub qualifiers: Vec<&'static str>,
    pub foreign_sections: Vec<&'static str>,
    pub states: Vec<Statement>,
    pub versions: BTreeMap<&'static str, Vec<&'static str>>,
    names: HashMap<&'static str, Vec<&'static str>>,
    optimizers: Vec<Optimizer>,
}

/// The table explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimizer {
    pub kind: &'static str,
    name: Option<&'static str>,
    with: Vec<&'static str>,
    pub values: Option<f64>,
    pub bytes: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Name {
    pub key: &'static str,
    pub rank: usize,
    /// It has other uses, so it counts only where options are expected.
    pub ambiguous: bool,
    pub for_evaluation: bool,
}

impl Name {
    /// The key that it sets. Of the evaluation's settings only the batch has one.
    pub fn own_key(self) -> Option<&'static str> {
        match self.key {
            key if !self.for_evaluation => Some(key),
            "batch" | "batch_per_gpu" | "eval_batch" => Some("eval_batch"),
            _ => None,
        }
    }
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| table!("options"));

static NAMES: LazyLock<FxHashMap<String, Name>> = LazyLock::new(|| {
    let names = TABLE.names.iter().flat_map(|(&key, names)| {
        let entry = move |(rank, name): (usize, &&str)| {
            (plain(name), Name { key, rank, ambiguous: name.starts_with('?'), for_evaluation: false })
        };
        names.iter().enumerate().map(entry)
    });
    names.collect()
});

pub fn is_key(key: &str) -> bool {
    TABLE.names.contains_key(key)
}

pub fn plain(name: &str) -> String {
    let mut plain = name.to_ascii_lowercase();
    plain.retain(|c| c.is_ascii_alphanumeric());
    plain
}

/// A name's entry. A word for training or evaluation may stand in front of the name or behind it.
pub fn look_up(spelled: &str) -> Option<Name> {
    let listed = |name: &str| NAMES.get(&plain(name)).copied();
    let spelled = spelled.trim_start_matches('-');
    listed(spelled).or_else(|| {
        let bytes = spelled.as_bytes();
        let mut joints = (1..bytes.len()).filter(|&at| {
            b"_- ".contains(&bytes[at])
                || bytes[at - 1].is_ascii_lowercase() && bytes[at].is_ascii_uppercase()
        });
        let first = joints.next()?;
        let ((front, after_front), (before_back, back)) =
            (spelled.split_at(first), spelled.split_at(joints.next_back().unwrap_or(first)));
        [(front, after_front), (back.trim_start_matches(['_', '-']), before_back)].into_iter().find_map(
            |(word, rest)| match word.eq_ignore_ascii_case("train") {
                true => listed(rest).filter(|name| !name.ambiguous),
                false if names_evaluation(word) => {
                    listed(rest).map(|name| Name { for_evaluation: true, ..name })
                }
                false => None,
            },
        )
    })
}

/// The kind of optimizer that a name such as `paged_adamw_8bit` stands for.
pub fn optimizer(name: &str) -> Option<&'static Optimizer> {
    let name = name.to_ascii_lowercase();
    let is_named = |known: &&Optimizer| {
        name.contains(known.name.unwrap_or(known.kind))
            && (known.with.is_empty() || contains_any(&name, &known.with))
    };
    TABLE.optimizers.iter().find(is_named).filter(|_| !name.contains("lambda"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::libraries::LIBRARIES;

    #[test]
    fn a_word_for_the_work_may_be_attached_in_any_style() {
        for name in ["val_batch_size", "valBatchSize", "BATCH_SIZE_TEST", "--eval-bs"] {
            assert_eq!(look_up(name).map(|it| (it.key, it.for_evaluation)), Some(("batch", true)), "{name}");
        }
        assert_eq!(
            look_up("train_num_workers").map(|it| (it.key, it.for_evaluation)),
            Some(("workers", false))
        );
        assert!(look_up("train_size").is_none());
    }

    #[test]
    fn what_advice_spells_is_read_and_every_pattern_compiles() {
        for library in LIBRARIES.values() {
            // A path's section may change what its last name means, so layouts.toml reads those.
            for (key, name) in library.options.iter().filter(|(key, _)| TABLE.names.contains_key(*key)) {
                let found = look_up(name).map(|it| if it.for_evaluation { "eval_batch" } else { it.key });
                assert!(name.contains('.') || found.is_some_and(|found| found.starts_with(key)), "{name}");
            }
            library
                .states
                .iter()
                .chain(&TABLE.states)
                .for_each(|statement| statement.pattern.check().unwrap());
        }
    }

    #[test]
    fn no_name_has_two_meanings() {
        let mut seen = HashMap::new();
        for (key, name) in
            TABLE.names.iter().flat_map(|(key, names)| names.iter().map(move |name| (key, name)))
        {
            assert_eq!(seen.insert(plain(name), key), None, "{name}");
        }
    }
}
