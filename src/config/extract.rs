//! The settings in a tree, and which of several for one key is the job's.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::layout::{LAYOUTS, Layout};
use super::{Node, UNKNOWN, Value};
use crate::parse::words::{integers, names_evaluation};
use crate::settings::names::{Name, TABLE, look_up, plain};
use crate::settings::{Origin, Setting, TOOL};

/// No configuration names nearly so many; a file of data may.
const MAX_ENTRIES: usize = 2000;
/// Names and values are short. What is longer is a prompt or data.
const MAX_TEXT: usize = 512;

/// One of a tree's values for a key.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Its value is empty if only running the job would tell.
    pub setting: Setting,
    /// Of several trees, the one with the least counts first.
    pub layer: usize,
    /// It stands in a file that configures one library.
    pub is_apart: bool,
    pub is_for_training: bool,
    pub depth: usize,
}

/// `tools` are the libraries that the tree is known to be for.
pub fn entries(tree: &Node, origin: Origin, tools: &[&str]) -> Vec<Entry> {
    let mut walk = Walk { origin, tools, path: Vec::new(), layouts: Vec::new(), entries: Vec::new() };
    walk.visit(tree);
    walk.entries
}

/// For each key the entries that stand highest: one, or several that disagree.
pub fn choose(entries: Vec<Entry>) -> Vec<Vec<Setting>> {
    let mut by_key: IndexMap<(&str, String), Vec<Entry>> = IndexMap::new();
    for entry in entries {
        let (key, tool) = entry.setting.slot();
        by_key.entry((key, tool.to_owned())).or_default().push(entry);
    }
    let standing = |entry: &Entry| {
        let within = match entry.setting.key {
            // Of a validation and a test batch, the larger is the one that can fail.
            "eval_batch" => (false, Reverse(0), Reverse(0), integers(&entry.setting.value).pop()),
            _ => (entry.is_for_training, Reverse(entry.setting.rank), Reverse(entry.depth), None),
        };
        (entry.setting.is_applied, Reverse(entry.layer), within)
    };
    let highest = |mut entries: Vec<Entry>| {
        let best = entries.iter().map(standing).max();
        entries.sort_by_key(|entry| Some(standing(entry)) != best);
        let mut distinct: IndexMap<String, Setting> = IndexMap::new();
        for entry in entries {
            let is_best = Some(standing(&entry)) == best;
            match distinct.get_mut(&entry.setting.value.to_lowercase()) {
                // A library's own file must agree with the job's.
                Some(same) if is_best || entry.is_apart => same.sites.extend(entry.setting.sites),
                None if is_best => drop(distinct.insert(entry.setting.value.to_lowercase(), entry.setting)),
                _ => {}
            }
        }
        distinct.into_values().collect()
    };
    by_key.into_values().map(highest).collect()
}

struct Walk<'a> {
    origin: Origin,
    tools: &'a [&'a str],
    path: Vec<&'a str>,
    /// Each with the length of the path at which it begins.
    layouts: Vec<(usize, &'static Layout)>,
    entries: Vec<Entry>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a Node) {
        match &node.value {
            _ if self.entries.len() >= MAX_ENTRIES => {}
            Value::Map(map) => {
                let (outer, depth) = (self.layouts.len(), self.path.len());
                self.enter(node);
                for (key, child) in map.iter().filter(|(key, _)| key.len() <= MAX_TEXT) {
                    // Loggers flatten their sections.
                    let keys = key.split(['.', '/']).take(8);
                    self.path.extend(keys.filter(|key| !LAYOUTS.transparent.contains(key)));
                    if !self.path[depth..].iter().any(|key| is_aside(key)) && !self.is_ignored() {
                        self.visit(child);
                    }
                    self.path.truncate(depth);
                }
                self.layouts.truncate(outer);
            }
            Value::List(items) if items.iter().any(|item| item.map().is_some()) => {
                items.iter().for_each(|item| self.visit(item));
            }
            _ => self.leaf(node),
        }
    }

    /// Takes up the layouts that begin at a section.
    fn enter(&mut self, node: &Node) {
        let is_root = self.path.is_empty();
        for layout in &LAYOUTS.layout {
            if !(layout.fits(node, is_root)
                || is_root && layout.uses.first().is_some_and(|it| self.tools.contains(it)))
            {
                continue;
            }
            self.layouts.push((self.path.len(), layout));
            layout.uses.iter().for_each(|tool| self.add(TOOL, 0, (*tool).to_owned(), node, ""));
            for sign in &layout.signs {
                let shows =
                    |node: &&Node| written(node).is_some_and(|text| text.to_lowercase().contains(sign.has));
                if let Some(node) = node.at(sign.at).filter(shows) {
                    self.add(sign.key, 0, sign.value.unwrap_or("true").to_owned(), node, "");
                }
            }
            for (key, paths) in &layout.sums {
                let parts =
                    paths.iter().map(|path| node.at(path)).collect::<Option<Vec<_>>>().unwrap_or_default();
                let sum: Option<u64> =
                    parts.iter().map(|it| it.text()?.parse::<u32>().ok().map(u64::from)).sum();
                if let Some((sum, last)) = sum.zip(parts.last()) {
                    self.add(key, usize::MAX, sum.to_string(), last, "");
                    // No one line holds the sum.
                    let cites = parts.iter().map(|part| crate::fact::Cite { code: None, ..part.site.cite() });
                    if let Some(entry) = self.entries.last_mut() {
                        (entry.setting.cites, entry.setting.sites) = (cites.collect(), Vec::new());
                    }
                }
            }
        }
    }

    fn is_at(&self, start: usize, path: &str) -> bool {
        let own = self.path[start..].iter().copied();
        match path.strip_prefix("*.") {
            Some(ending) => own.rev().take(ending.split('.').count()).eq(ending.rsplit('.')),
            None => own.eq(path.split('.')),
        }
    }

    fn is_ignored(&self) -> bool {
        self.layouts.iter().any(|(start, layout)| layout.ignore.iter().any(|path| self.is_at(*start, path)))
    }

    fn leaf(&mut self, node: &Node) {
        let Some((name, spelling)) = self.name() else { return };
        let Some(value) = written(node) else { return };
        let for_evaluation = name.for_evaluation
            || self.path.split_last().is_some_and(|(_, it)| it.iter().any(|key| names_evaluation(key)));
        if let Some(key) = (Name { for_evaluation, ..name }).own_key() {
            self.add(key, name.rank, value, node, spelling);
        }
    }

    /// What the current path stands for: by a layout, by its last key, or by that and its section together.
    fn name(&self) -> Option<(Name, &'a str)> {
        let (&last, sections) = self.path.split_last()?;
        for (start, layout) in self.layouts.iter().rev() {
            if let Some((_, key)) = layout.keys.iter().find(|(path, _)| self.is_at(*start, path)) {
                return Some((Name { key, rank: 0, ambiguous: false, for_evaluation: false }, last));
            }
        }
        if self.layouts.iter().any(|(_, layout)| layout.only) {
            return None;
        }
        let own = look_up(last).map(|name| (name, last));
        let Some(&section) = sections.last() else { return own };
        if LAYOUTS.names_its_parent.contains(&&*last.to_ascii_lowercase()) {
            return look_up(section).map(|name| (name, section));
        }
        let bare = last.get(..6).filter(|it| it.eq_ignore_ascii_case("train_")).map_or(last, |_| &last[6..]);
        let joined = || look_up(&format!("{section}_{bare}")).map(|name| (name, last));
        own.filter(|(name, _)| !name.ambiguous).or_else(joined).or(own)
    }

    fn add(&mut self, key: &'static str, rank: usize, value: String, node: &Node, spelling: &str) {
        let origin = if node.site.is_guess { Origin::Presumed } else { self.origin };
        let setting = Setting {
            spelling: node.option.as_deref().filter(|_| !spelling.is_empty()).unwrap_or(spelling).to_owned(),
            sites: vec![node.site.clone()],
            rank,
            is_applied: node.option.is_some() || origin == Origin::Log,
            ..Setting::new(key, value, origin, node.site.cite())
        };
        let is_for_training = self.path.iter().any(|key| key.to_ascii_lowercase().starts_with("train"));
        let is_apart = self.layouts.iter().any(|(_, layout)| layout.apart);
        self.entries.push(Entry { setting, layer: 0, is_apart, is_for_training, depth: self.path.len() });
    }
}

fn is_aside(section: &str) -> bool {
    TABLE.foreign_sections.contains(&section) || LAYOUTS.aside.contains(&&*plain(section))
}

/// A value as the resolver reads it: empty if it is unknown, and none if it leaves the choice to the library.
fn written(node: &Node) -> Option<String> {
    match &node.value {
        Value::Unknown => Some(String::new()),
        Value::Scalar(text) if text.len() > MAX_TEXT => None,
        Value::Scalar(text) if ["", "auto", "None", "null"].contains(&text.trim()) => None,
        Value::Scalar(text) => {
            // `1_024`, `8.0` and `1e3` are whole numbers too.
            let number = text.trim().replace('_', "").parse::<f64>().ok();
            let whole = number.filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
            Some(whole.map_or_else(|| text.trim().replace(UNKNOWN, "…"), |number| number.to_string()))
        }
        Value::List(items) if (1..=64).contains(&items.len()) => {
            Some(format!("[{}]", items.iter().map(written).collect::<Option<Vec<_>>>()?.join(", ")))
        }
        _ => None,
    }
}
