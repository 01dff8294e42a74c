//! How libraries lay out their configurations, by `rules/tables/layouts.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Node, Value};
use crate::pattern::Pattern;
use crate::table::table;

/// The section in which wandb keeps its own business.
pub const WANDB: &str = "_wandb";

/// The table explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
pub struct Table {
    pub bases: Vec<&'static str>,
    pub includes: Pattern,
    pub not_configurations: Pattern,
    pub names_its_parent: Vec<&'static str>,
    pub transparent: Vec<&'static str>,
    pub aside: Vec<&'static str>,
    pub records: Pattern,
    pub layout: Vec<Layout>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'static"))]
pub struct Layout {
    marks: Vec<&'static str>,
    unless: Vec<&'static str>,
    pub uses: Vec<&'static str>,
    pub apart: bool,
    pub only: bool,
    pub ignore: Vec<&'static str>,
    pub keys: BTreeMap<&'static str, &'static str>,
    pub sums: BTreeMap<&'static str, Vec<&'static str>>,
    pub signs: Vec<Sign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub at: &'static str,
    pub has: &'static str,
    pub key: &'static str,
    pub value: Option<&'static str>,
}

pub static LAYOUTS: LazyLock<Table> = LazyLock::new(|| table!("layouts"));

impl Layout {
    /// Whether a section has this layout. One without marks is that of every whole configuration.
    pub fn fits(&self, node: &Node, is_root: bool) -> bool {
        let has = |mark: &&str| mark.split(' ').all(|path| node.at(path).is_some());
        (self.marks.iter().any(has) || is_root && self.marks.is_empty()) && !self.unless.iter().any(has)
    }
}

/// Whether a tree configures one library, and not the job as a whole.
pub fn is_apart(tree: &Node) -> bool {
    LAYOUTS.layout.iter().any(|layout| layout.apart && layout.fits(tree, true))
}

/// Takes the values out of wandb's `name: {value: ...}`, and leaves any other tree as it is.
pub fn unwrapped(mut tree: Node) -> Node {
    let site = tree.site.clone();
    let Some(entries) = tree.map_mut() else { return tree };
    let is_wrapped =
        |node: &Node| node.child("value").is_some() && node.map().is_some_and(|it| it.len() <= 2);
    if entries.values().any(is_wrapped)
        && entries.iter().all(|(key, node)| is_wrapped(node) || &**key == "wandb_version")
    {
        for node in entries.values_mut() {
            node.map_mut()
                .and_then(|entry| entry.swap_remove("value"))
                .into_iter()
                .for_each(|value| *node = value);
        }
        entries.insert(WANDB.into(), Node::new(Value::Null, site));
    }
    tree
}
