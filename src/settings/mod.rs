//! The job's settings. Every reader adds what it sees; `Settings::candidates` alone says which value wins.

mod inputs;
pub mod names;
mod platform;
mod printed;
mod resolve;
pub mod versions;

use std::cmp::Reverse;

pub use printed::Reader;
pub use resolve::{ids, resolve};

use crate::fact::{Basis, Cite};
use crate::site::Site;

/// Where a value comes from, least trusted first. A fact that the user supplies overrides them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// What the code falls back on, which is only a guess at what the run used.
    Default,
    /// A script or a configuration that the run may have used, or a default in one.
    Presumed,
    /// The asker's words.
    Said,
    Code,
    /// The run's command, or a configuration that it used.
    Configured,
    Log,
    /// The probe found it in the running job.
    Measured,
}

/// The key whose values are the launchers and libraries that the job uses. All of them count.
pub const TOOL: &str = "tool";

/// One input's value for one key.
#[derive(Debug, Clone)]
pub struct Setting {
    /// A key of `rules/tables/options.toml`.
    pub key: &'static str,
    /// Without quotes; `true` for a flag that has no value.
    pub value: String,
    pub origin: Origin,
    pub cites: Vec<Cite>,
    /// Each place in a command or a configuration that must change for the run to have another value.
    pub sites: Vec<Site>,
    /// The option's name as the input has it, with a flag's hyphens; empty for what is no option.
    pub spelling: String,
    /// That name's position in the table's list.
    pub rank: usize,
    /// The program printed it back or handed it on, so it is more than a flag or a variable.
    pub is_applied: bool,
    pub for_evaluation: bool,
}

impl Setting {
    pub fn new(key: &'static str, value: impl ToString, origin: Origin, cite: impl Into<Cite>) -> Self {
        let (value, cites) = (value.to_string(), vec![cite.into()]);
        Self {
            key,
            value,
            origin,
            cites,
            sites: Vec::new(),
            spelling: String::new(),
            rank: 0,
            is_applied: true,
            for_evaluation: false,
        }
    }

    /// What two settings share if one of them must give way. A job may use any number of tools.
    pub fn slot(&self) -> (&'static str, &str) {
        (self.key, if self.key == TOOL { &self.value } else { "" })
    }

    /// The same, as what counts only if no name in the table states it.
    pub fn implied(self) -> Self {
        Self { rank: usize::MAX, ..self }
    }
}

/// A usable value, with the setting that has it.
pub type Found<'s, T> = Option<(T, &'s Setting)>;

/// All values for all keys, the losers included.
#[derive(Debug, Default)]
pub struct Settings {
    all: Vec<Setting>,
    disputed: Vec<&'static str>,
}

impl Settings {
    pub fn add(&mut self, mut setting: Setting) {
        if setting.origin <= Origin::Presumed {
            setting.cites.iter_mut().for_each(|cite| cite.basis = Basis::Default);
        }
        self.all.push(setting);
    }

    /// Takes back what a better reader will add again.
    pub fn withdraw(&mut self, is_replaced: impl Fn(&Setting) -> bool) {
        self.all.retain(|setting| !is_replaced(setting));
    }

    /// The run set this key to a value that is not known, so the code's default is not it.
    pub fn dispute(&mut self, key: &'static str) {
        self.disputed.push(key);
    }

    pub fn is_disputed(&self, key: &str) -> bool {
        self.disputed.iter().any(|it| it.trim_end_matches("_per_gpu") == key.trim_end_matches("_per_gpu"))
    }

    /// A key's values, the winner first: by origin, then applied before only named, then by the table's order of
    /// names, then the one added last.
    pub fn candidates(&self, key: &str) -> Vec<&Setting> {
        let mut found: Vec<_> = self.all.iter().rev().filter(|setting| setting.key == key).collect();
        let is_disputed = self.is_disputed(key);
        found.retain(|setting| !is_disputed || setting.origin > Origin::Default);
        found.sort_by_key(|setting| (Reverse((setting.origin, setting.is_applied)), setting.rank));
        found
    }

    /// What the job's command line sets.
    pub fn flags(&self) -> impl Iterator<Item = &Setting> {
        self.all.iter().filter(|setting| setting.spelling.starts_with("--"))
    }

    /// The winner among the values for the job's main work that `read` can use.
    pub fn best<T>(&self, key: &str, read: impl Fn(&str) -> Option<T>) -> Found<'_, T> {
        let mut main = self.candidates(key).into_iter().filter(|setting| !setting.for_evaluation);
        main.find_map(|setting| Some((read(&setting.value)?, setting)))
    }
}

/// Of several ways to know one thing, the first from the most trusted origin.
pub fn strongest<'s, T>(ways: impl IntoIterator<Item = Found<'s, T>>) -> Found<'s, T> {
    ways.into_iter().flatten().min_by_key(|(_, setting)| Reverse(setting.origin))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place::Place;

    #[test]
    fn precedence_does_not_depend_on_the_order_of_readers() {
        let place = Place { file: "f".into(), cell: None, line: 1 };
        let of = |value: u8, origin| Setting::new("batch", value, origin, &place);
        let ranked = [
            of(1, Origin::Log),
            of(2, Origin::Log).implied(),
            Setting { is_applied: false, ..of(3, Origin::Log) },
            of(4, Origin::Code),
            of(5, Origin::Default),
        ];
        for first in 0..ranked.len() {
            let mut settings = Settings::default();
            ranked.iter().cycle().skip(first).take(ranked.len()).for_each(|it| settings.add(it.clone()));
            let values: String = settings.candidates("batch").iter().map(|it| &*it.value).collect();
            assert_eq!(values, "12345");
        }
    }
}
