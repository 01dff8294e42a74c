//! The facts that are computed in Rust. `rules/tables/facts.toml` defines more on top of these.

mod code;
mod failure;
mod good;
mod measured;
mod platform;
mod run;
mod sizing;

use super::Kind;

/// A fact's entry in the catalogue. Users' rule files depend on its name, so a name is for good.
#[derive(Debug, Clone, Copy)]
pub struct Spec {
    pub name: &'static str,
    pub kind: Kind,
    /// One sentence for `whyoom rules facts` and the manual.
    pub about: &'static str,
}

impl Spec {
    pub const fn new(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, kind, about }
    }
}

pub fn specs() -> impl Iterator<Item = &'static Spec> {
    [failure::SPECS, run::SPECS, platform::SPECS, measured::SPECS, code::SPECS, good::SPECS, sizing::SPECS]
        .into_iter()
        .flatten()
}

pub fn spec(name: &str) -> Option<&'static Spec> {
    specs().find(|spec| spec.name == name)
}
