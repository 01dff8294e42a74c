//! Every fact that a rule may name: those computed in Rust, and those that the tables define.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use serde::Deserialize;

use super::{Expression, Jobs, Kind, catalogue};
use crate::error::suggestion;
use crate::libraries::{self, LIBRARIES};
use crate::table::table;

/// A fact that is an expression over other facts.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub about: String,
    pub is: Expression,
}

/// What values a fact can have, and how to ask a person for it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    pub question: Option<String>,
    /// Whom to ask.
    pub job: Option<Jobs>,
    pub unless: Option<Expression>,
    #[serde(default)]
    pub example: String,
    #[serde(default)]
    pub choices: Vec<String>,
    /// The fact is a whole number, and this is its least value.
    pub least: Option<u32>,
}

/// What an asker may say.
#[derive(Deserialize)]
struct Statement {
    about: &'static str,
}

static STATEMENTS: LazyLock<IndexMap<&str, Statement>> = LazyLock::new(|| table!("statements"));
pub static DEFINITIONS: LazyLock<IndexMap<String, Definition, FxBuildHasher>> = LazyLock::new(|| {
    let mut definitions: IndexMap<_, _, _> = table!("facts");
    for (name, library) in LIBRARIES.iter() {
        let definition =
            library.about.map(|about| Definition { about: about.into(), is: library.condition(name).into() });
        definitions.extend(definition.map(|definition| (format!("uses.{name}"), definition)));
    }
    let about =
        "What sets the job's options: own-code, a trainer, a program's config, a ui or a server.".into();
    definitions.insert("job.driver".into(), Definition { about, is: libraries::driver_expression().into() });
    definitions
});
/// A fact's slot is its position here. `DEFINITIONS` come first, so theirs is also their position there.
pub static NAMES: LazyLock<IndexSet<&str, FxBuildHasher>> = LazyLock::new(|| {
    let stated = catalogue::specs().map(|spec| spec.name).chain(STATEMENTS.keys().copied());
    DEFINITIONS.keys().map(String::as_str).chain(stated).collect()
});
pub static DOMAINS: LazyLock<BTreeMap<String, Domain>> = LazyLock::new(|| table!("questions"));

/// Parses the definitions, which nearly every diagnosis needs, so that another thread need not.
#[cfg(feature = "cli")]
pub fn prepare() {
    DEFINITIONS.values().for_each(|definition| definition.is.prepare());
}

/// Each fact's name and description.
pub fn list() -> impl Iterator<Item = (&'static str, &'static str)> {
    let defined = DEFINITIONS.iter().map(|(name, definition)| (name.as_str(), definition.about.as_str()));
    let said = STATEMENTS.iter().map(|(name, statement)| (*name, statement.about));
    catalogue::specs().map(|spec| (spec.name, spec.about)).chain(said).chain(defined)
}

/// The fact's type, or a sentence that says that there is no such fact.
pub fn kind(name: &str) -> Result<Kind, String> {
    match (catalogue::spec(name), DEFINITIONS.get(name)) {
        (Some(spec), _) => Ok(spec.kind),
        // Checking a definition compiles every pattern that it rests on.
        (None, Some(_)) if DOMAINS.get(name).is_some_and(|it| !it.choices.is_empty()) => Ok(Kind::Text),
        (None, Some(definition)) => definition.is.check(),
        (None, None) if STATEMENTS.contains_key(name) => Ok(Kind::Flag),
        (None, None) => Err(format!(
            "there is no fact `{name}` (`whyoom rules facts` lists them){}",
            suggestion(name, list().map(|(name, _)| name))
        )),
    }
}

/// Refuses a text that the fact never has.
pub fn check_choice(name: &str, text: &str) -> Result<(), String> {
    match DOMAINS.get(name).map(|domain| &domain.choices) {
        Some(choices) if !choices.is_empty() && !choices.iter().any(|choice| choice == text) => Err(format!(
            "`{name}` is one of {}, not `{text}`{}",
            choices.join(", "),
            suggestion(text, choices.iter().map(String::as_str))
        )),
        _ => Ok(()),
    }
}
#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_unique_and_definitions_are_well_typed() {
        let mut seen = HashSet::new();
        for (name, about) in list() {
            assert!(seen.insert(name), "{name} is defined twice");
            assert!(about.ends_with('.'), "{name} needs a sentence");
            let checked = DEFINITIONS.get(name).map_or_else(|| kind(name), |it| it.is.check());
            assert_eq!(checked.as_ref().err(), None, "{name}");
            assert!(!DOMAINS.contains_key(name) || checked == kind(name), "{name}");
        }
        assert_eq!(DOMAINS.keys().find(|name| !seen.contains(name.as_str())), None);
    }
}
