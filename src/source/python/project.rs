//! Finds the file that an import means, among those that were given.
//!
//! Python searches `sys.path`, which the code does not show. The script's folder is tried first, then the importing
//! file's and those around it, and then any other, as for an installed package. Two equally good answers are none.

use std::collections::HashMap;

use crate::place::path_parts;
use crate::source::torch::is_known_package;

/// A file without its `.py`, or a package's folder, as the parts of its path.
pub type Module<'a> = Vec<&'a str>;

/// Where an import statement stands.
#[derive(Clone, Copy)]
pub struct Importer {
    pub file: usize,
    /// The file that was run.
    pub script: usize,
    /// A lone module in an unrelated folder may be meant, and not only a package there.
    pub searches_everywhere: bool,
}

#[derive(Default)]
pub struct Project<'a> {
    /// The folder of each file.
    folders: Vec<Module<'a>>,
    /// Every module and folder, with the file that is its code.
    modules: HashMap<Module<'a>, Option<usize>>,
    by_name: HashMap<&'a str, Vec<Module<'a>>>,
}

impl<'a> Project<'a> {
    pub fn new(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let mut project = Self::default();
        for (file, path) in paths.into_iter().enumerate() {
            let mut folder = Module::new();
            for part in path_parts(path) {
                if part != ".." || folder.pop_if(|last| *last != "..").is_none() {
                    folder.push(part);
                }
            }
            if let Some(stem) = folder.pop().and_then(|name| name.strip_suffix(".py")) {
                (1..=folder.len()).for_each(|depth| _ = project.entry(&folder[..depth]));
                // A package hides a module of the same name.
                match stem {
                    "__init__" => *project.entry(&folder) = Some(file),
                    _ => _ = project.entry(&[&folder[..], &[stem]].concat()).get_or_insert(file),
                }
            }
            project.folders.push(folder);
        }
        project
    }

    fn entry(&mut self, module: &[&'a str]) -> &mut Option<usize> {
        self.modules.entry(module.to_vec()).or_insert_with(|| {
            self.by_name.entry(module.last().copied().unwrap_or_default()).or_default().push(module.to_vec());
            None
        })
    }

    /// The file that runs when a module is imported. A folder without `__init__.py` has none.
    pub fn file(&self, module: &Module<'a>) -> Option<usize> {
        *self.modules.get(module)?
    }

    pub fn is_in_package(&self, file: usize) -> bool {
        self.file(&self.folders[file]).is_some()
    }

    pub fn child(&self, package: &[&'a str], name: &'a str) -> Option<Module<'a>> {
        Some([package, &[name]].concat()).filter(|module| self.modules.contains_key(module))
    }

    /// The module that `importer` means by a dotted name after `dots` leading dots. The name `continues` into
    /// one of these, if it is only a folder's.
    pub fn resolve(
        &self,
        importer: Importer,
        dots: usize,
        name: &[&'a str],
        continues: &[&'a str],
    ) -> Option<Module<'a>> {
        let (folder, first) = (self.folders.get(importer.file)?, self.folders.get(importer.script)?);
        if dots > 0 {
            let module = [&folder[..(folder.len() + 1).checked_sub(dots)?], name].concat();
            return (name.is_empty() || self.modules.contains_key(&module)).then_some(module);
        }
        if is_known_package(name.first()?) {
            return None;
        }
        let leads_on = |module: &Module<'a>| continues.iter().any(|name| self.child(module, name).is_some());
        let candidates = self.by_name.get(name.last()?)?.iter().filter(|module| module.ends_with(name));
        let ranked: Vec<_> = candidates
            .filter(|module| {
                self.file(module)
                    .map_or(continues.is_empty() || leads_on(module), |file| file != importer.file)
            })
            .filter_map(|module| {
                let root = &module[..module.len() - name.len()];
                let is_around = folder.starts_with(root) || root == first;
                // A package's own folder is not searched, unless a script in it is run.
                let is_hidden = !is_around && self.file(&root.to_vec()).is_some();
                let is_installed = matches!(root.last(), Some(&("src" | "lib")));
                let is_lone = name.len() == 1 && self.file(module).is_some_and(|it| self.folders[it] == root);
                let is_stray = is_lone && !(is_around || is_installed || importer.searches_everywhere);
                let depth = if is_around { root.len() } else { 0 };
                (!is_hidden && !is_stray).then_some(((root == first, is_around, depth, is_installed), module))
            })
            .collect();
        let best = ranked.iter().map(|(rank, _)| rank).max()?;
        let mut found = ranked.iter().filter(|(rank, _)| rank == best);
        found.next().filter(|_| found.next().is_none()).map(|(_, module)| (*module).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first file imports `name`.
    fn resolved(files: &'static str, name: &'static str) -> Option<&'static str> {
        let (project, dotted) = (Project::new(files.split(' ')), name.trim_start_matches('.'));
        let parts: Vec<&str> = dotted.split_terminator('.').collect();
        let importer = Importer { file: 0, script: 0, searches_everywhere: true };
        files.split(' ').nth(project.file(&project.resolve(
            importer,
            name.len() - dotted.len(),
            &parts,
            &[],
        )?)?)
    }

    #[test]
    fn finds_modules_as_python_does() {
        for (files, name, expected) in [
            ("p/run.py p/a/cfg.py p/b/cfg.py", "b.cfg", Some("p/b/cfg.py")),
            ("p/a/run.py p/cfg.py p/a/cfg.py", "cfg", Some("p/a/cfg.py")),
            ("p/a/run.py p/b/cfg.py p/cfg.py", "cfg", Some("p/cfg.py")),
            ("run.py cfg.py cfg/__init__.py", "cfg", Some("cfg/__init__.py")),
            ("p/a/run.py p/cfg.py p/a/cfg.py", "..cfg", Some("p/cfg.py")),
            ("p/a/run.py p/a/__init__.py", ".", Some("p/a/__init__.py")),
            ("bin/run.py old/app/cfg.py src/app/cfg.py", "app.cfg", Some("src/app/cfg.py")),
            (r"p\run.py ./p/x/../cfg.py q/cfg.py", "cfg", Some("./p/x/../cfg.py")),
            ("run.py a/cfg.py b/cfg.py", "cfg", None),
            ("run.py a/cfg.py", "b.cfg", None),
            ("run.py a/__init__.py a/json.py", "json", None),
            ("run.py cfg.py", "....cfg", None),
            ("timm.py", "timm", None),
        ] {
            assert_eq!(resolved(files, name), expected, "{name} among {files}");
        }
    }
}
