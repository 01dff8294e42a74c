//! Reads a `memory_summary()` table aloud, by `rules/tables/summary.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::fact::{Expression, Facts, Template};
use crate::table::table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    untouched: Sentence,
    sentence: Vec<Sentence>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sentence {
    group: Option<String>,
    when: Option<Expression>,
    say: Template,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("summary"));

pub fn read_summary(facts: &Facts) -> Vec<String> {
    let say = |sentence: &Sentence| {
        facts.applies(sentence.when.as_ref(), None)?;
        Some(sentence.say.sentence(facts)?.0)
    };
    let groups = TABLE.sentence.chunk_by(|one, next| one.group == next.group);
    match say(&TABLE.untouched) {
        Some(only) => vec![only],
        None => groups.filter_map(|group| group.iter().find_map(say)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sentence_is_well_typed() {
        for sentence in TABLE.sentence.iter().chain([&TABLE.untouched]) {
            sentence.say.check().unwrap();
            assert!(sentence.when.as_ref().is_none_or(|when| when.check() == Ok(crate::fact::Kind::Flag)));
        }
    }
}
