//! A fix's `edit` key, which says what the editor is to do for it.

use serde::Deserialize;

use super::spell::{self, Assignment};
use crate::edit::{Literal, Wish, is_settable};
use crate::fact::{Facts, vocabulary};

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "`edit` is true, or a list like that of `sets`")]
pub enum Edited {
    /// Whether to make the fix's `sets`.
    Sets(bool),
    These(Vec<Assignment>),
}

impl Edited {
    fn entries<'e>(&'e self, sets: &'e [Assignment]) -> &'e [Assignment] {
        match self {
            Self::Sets(true) => sets,
            Self::Sets(false) => &[],
            Self::These(entries) => entries,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        self.entries(&[]).iter().try_for_each(|entry| match &entry.value {
            Some(value) if entry.key.contains(['$', ':']) || is_settable(&entry.key) => value.check(),
            None if entry.key.starts_with("code.") => vocabulary::kind(&entry.key).map(drop),
            _ => entry.check(),
        })
    }

    /// `None` if a value is unknown, or the job's library lacks a switch.
    pub fn wishes(&self, sets: &[Assignment], facts: &Facts) -> Option<Vec<Wish>> {
        let library = spell::libraries(facts).into_iter().next();
        let wishes = |entry: &Assignment| {
            let spelled = library.and_then(|library| entry.spell(library, facts));
            let key = entry.key.clone();
            Some(match (&entry.value, key.strip_prefix('$')) {
                (Some(value), Some(name)) => vec![Wish::Export(name.to_owned(), value.code(facts)?)],
                (Some(value), None) if let Some((calls, name)) = key.split_once(':') => {
                    let (calls, name) = (calls.to_owned(), name.trim().to_owned());
                    vec![Wish::Pass { calls, name, value: Literal::read(&value.code(facts)?) }]
                }
                (Some(value), None) => {
                    let option = spelled.and_then(|mut pairs| Some(pairs.pop()?.0));
                    vec![Wish::Set { name: key, option, value: Literal::read(&value.code(facts)?) }]
                }
                (None, _) if key.starts_with("code.") => vec![Wish::Correct(key)],
                (None, _) => {
                    spelled?.into_iter().map(|(option, value)| Wish::switch(option, value)).collect()
                }
            })
        };
        Some(self.entries(sets).iter().map(wishes).collect::<Option<Vec<_>>>()?.concat())
    }
}
