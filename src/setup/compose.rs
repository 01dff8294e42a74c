//! Puts a configuration together from the files that it inherits from and includes.

use super::files::{Files, folder, names_configuration, shown};
use super::hydra;
use super::options::Override;
use crate::config::layout::{LAYOUTS, is_apart};
use crate::config::{File, MAX_NODES, Map, Node, interpolated};
use crate::settings::names::{look_up, plain};

/// `docs/projects.md` states these for users.
const MAX_CHAIN: usize = 16;
const MAX_FILES: usize = 256;
/// How far down a key may name a file to include.
const INCLUDE_DEPTH: usize = 3;

pub struct Composer<'f, 'a> {
    pub files: &'f Files<'a>,
    /// The folder that the job ran in, as far as it is known.
    home: &'f str,
    /// Every file that was opened, and those under way.
    pub used: Vec<&'a File>,
    chain: Vec<&'a File>,
    nodes: usize,
    /// The `config.json` of each model that is named by its folder.
    pub models: Vec<&'a File>,
}

impl<'f, 'a> Composer<'f, 'a> {
    pub fn new(files: &'f Files<'a>, home: &'f str) -> Self {
        Self { files, home, used: Vec::new(), chain: Vec::new(), nodes: 0, models: Vec::new() }
    }

    pub fn has_used(&self, file: &File) -> bool {
        self.used.iter().any(|used| used.path == file.path)
    }

    /// Lets `work` have a file's own tree, unless that would go round in a circle or past the limits.
    pub fn within<T>(&mut self, file: &'a File, work: impl FnOnce(&mut Self, Node) -> T) -> Option<T> {
        if self.chain.iter().any(|outer| outer.path == file.path) {
            self.files.note(format!("{} inherits from itself.", file.path));
            return None;
        }
        if self.chain.len() >= MAX_CHAIN || self.used.len() >= MAX_FILES || self.nodes > MAX_NODES {
            let first = self.chain.first().unwrap_or(&file);
            self.files.note(format!(
                "{} draws on too many files or values, so not all of them were read.",
                first.path
            ));
            return None;
        }
        self.used.push(file);
        let tree = self.files.tree(file).filter(|tree| tree.map().is_some())?;
        self.nodes += tree.extent().0;
        self.chain.push(file);
        let result = work(self, tree.clone());
        self.chain.pop();
        Some(result)
    }

    /// A file laid over all that it inherits. Hydra takes the `overrides` that choose among its groups.
    pub fn load(&mut self, file: &'a File, overrides: &mut Vec<Override>) -> Option<Node> {
        if file.tree().is_ok_and(hydra::has_defaults) {
            return hydra::compose(self, file, overrides);
        }
        self.within(file, |composer, mut own| {
            let mut whole = Node::of_map(Map::new(), own.site.clone());
            for name in take_bases(&mut own) {
                let base = composer.base(&name, file).and_then(|base| composer.load(base, &mut Vec::new()));
                base.into_iter().for_each(|base| whole.merge(base));
            }
            whole.merge(own);
            whole
        })
    }

    fn base(&self, name: &Node, child: &File) -> Option<&'a File> {
        // `mmdet::` names a package's own folder of configurations.
        let path = name.text()?.rsplit("::").next()?;
        let folders = [folder(&child.path), self.home];
        if !names_configuration(path) {
            return self
                .files
                .find(&format!("{path}.{}", child.path.rsplit('.').next()?), &folders)
                .filter(|it| it.path != child.path);
        }
        let found = self.files.find(path, &folders);
        if found.is_none() {
            self.missing(&name.site.place().to_string(), path);
        }
        found
    }

    pub fn missing(&self, place: &str, name: &str) {
        self.files.note(format!("{place} names {}, which is under no path that was given, so its settings are unknown. --source adds a folder.", shown(name)));
    }

    /// Resolves references, and puts the files that values name in their place.
    pub fn finish(&mut self, tree: &Node) -> Node {
        let mut tree = interpolated(tree);
        self.include(&mut tree, 1);
        tree
    }

    fn include(&mut self, section: &mut Node, depth: usize) {
        for (key, node) in section.map_mut().into_iter().flatten() {
            let Some(value) = node.text().filter(|value| value.len() < 500) else {
                (depth < INCLUDE_DEPTH).then(|| self.include(node, depth + 1));
                continue;
            };
            let folders = [folder(&node.site.text.name), self.home];
            if !names_configuration(value) {
                let names_model = look_up(key).is_some_and(|name| name.key == "model")
                    || ["model", "modeldir", "path", "checkpointdir", "configname"].contains(&&*plain(key));
                self.models.extend(names_model.then(|| self.model_in(value, &folders)).flatten());
            } else if LAYOUTS.includes.is_match(key)
                && !value.ends_with(".py")
                && let Some(file) = self.files.find(value, &folders).filter(|file| !self.has_used(file))
                && let Some(inner) = self.load(file, &mut Vec::new())
                && let Some(mut inner) = self.within(file, |composer, _| composer.finish(&inner))
            {
                node.site.is_guess.then(|| inner.presume());
                *node = inner;
            }
        }
    }

    pub fn model_in(&self, path: &str, folders: &[&str]) -> Option<&'a File> {
        let file = self.files.find_sharing(&format!("{path}/config.json"), folders, 2)?;
        file.tree().is_ok_and(is_apart).then_some(file).filter(|_| !matches!(path, "" | "."))
    }
}

/// Takes out the names of the files that a tree inherits from, in order.
fn take_bases(tree: &mut Node) -> Vec<Node> {
    let is_base = |key: &str, node: &Node| {
        LAYOUTS.bases.contains(&&*plain(key)) && node.items().iter().all(|it| it.text().is_some())
    };
    let bases = tree.map_mut().into_iter().flat_map(|map| map.extract_if(.., |key, node| is_base(key, node)));
    bases.flat_map(|(_, node)| node.items().to_vec()).collect()
}
