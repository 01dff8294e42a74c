//! Hydra's lists of defaults: groups, packages, `_self_`, and the overrides that choose among a group's options.

use std::collections::HashMap;

use super::compose::Composer;
use super::files::{folder, names_configuration};
use super::options::Override;
use crate::config::{File, Map, Node, Value};

/// An `override` may choose a file that overrides another group, so the lists are read until the choices stand.
const MAX_PASSES: usize = 4;

pub fn has_defaults(tree: &Node) -> bool {
    tree.child("defaults").is_some_and(|list| matches!(list.value, Value::List(_)))
}

/// Composes `primary` from the groups beside it, and takes those `overrides` that choose an option.
pub fn compose<'a>(
    composer: &mut Composer<'_, 'a>,
    primary: &'a File,
    overrides: &mut Vec<Override>,
) -> Option<Node> {
    let root = folder(&primary.path);
    let mut composition = Composition {
        root,
        typed: HashMap::new(),
        chosen: HashMap::new(),
        seen: Vec::new(),
        whole: Node::of_map(Map::new(), composer.files.tree(primary)?.site.clone()),
    };
    for typed in overrides.iter().filter(|it| !it.value.option.as_ref().is_some_and(|it| it.starts_with('-')))
    {
        composition.typed.insert(typed.path().to_owned(), typed.value.clone());
    }
    let appended: Vec<_> =
        overrides.iter().filter_map(|it| Some((it.name.strip_prefix('+')?, it.value.clone()))).collect();
    let pass = |composition: &mut Composition<'_>, composer: &mut Composer<'_, 'a>| {
        composition.whole.value = Value::Map(Box::default());
        composition.seen.clear();
        composition.file(composer, primary, "", "", false);
        for (group, option) in &appended {
            if option.text().is_some_and(|name| {
                composition.find(composer, group.split('@').next().unwrap_or(group), name).is_some()
            }) {
                composition.group(composer, group, option, "", "");
            }
        }
    };
    for _ in 0..MAX_PASSES {
        let known = composition.chosen.len();
        composer.files.quietly(|| pass(&mut composition, &mut Composer::new(composer.files, root)));
        if composition.chosen.len() == known {
            break;
        }
    }
    pass(&mut composition, composer);
    overrides.retain(|it| !composition.seen.iter().any(|group| group == it.path()));
    Some(composition.whole)
}

struct Composition<'r> {
    root: &'r str,
    /// The options that the command chooses, and those that files do, by group.
    typed: HashMap<String, Node>,
    chosen: HashMap<String, Node>,
    /// The groups that the lists have.
    seen: Vec<String>,
    whole: Node,
}

impl Composition<'_> {
    fn find<'a>(&self, composer: &Composer<'_, 'a>, group: &str, name: &str) -> Option<&'a File> {
        let path = format!("{group}/{name}");
        let path = path.trim_start_matches('/');
        let found = |ending: &str| composer.files.find(&format!("{path}{ending}"), &[self.root]);
        if names_configuration(name) { found("") } else { found(".yaml").or_else(|| found(".yml")) }
    }

    /// Merges a file of `group` at `package`, or where its header says unless the list has set that.
    fn file<'a>(
        &mut self,
        composer: &mut Composer<'_, 'a>,
        file: &'a File,
        group: &str,
        package: &str,
        is_placed: bool,
    ) {
        composer.within(file, |composer, mut own| {
            let package = header(&own.site.text.content)
                .filter(|it| !is_placed && *it != "_group_")
                .map_or(package.to_owned(), |it| joined("", it));
            let list = has_defaults(&own).then(|| own.map_mut()?.shift_remove("defaults")).flatten();
            let mut own = Some(own.under(package.split('.')));
            for entry in list.iter().flat_map(Node::items) {
                match (entry.text(), entry.map().and_then(Map::first)) {
                    (Some("_self_"), _) => own.take().into_iter().for_each(|own| self.whole.merge(own)),
                    (Some(path), _) => {
                        let (path, place) = path
                            .split_once('@')
                            .map_or((path, String::new()), |(path, it)| (path, format!("@{it}")));
                        let (inner, name) = (
                            &path[..folder(path).len().max(usize::from(path.starts_with('/')))],
                            crate::place::file_name(path),
                        );
                        self.option(
                            composer,
                            &format!("{inner}{place}"),
                            &Node::scalar(name, entry.site.clone()),
                            group,
                            &package,
                            true,
                        );
                    }
                    (_, Some((key, option))) => self.group(composer, key, option, group, &package),
                    _ => {}
                }
            }
            own.into_iter().for_each(|own| self.whole.merge(own));
        });
    }

    /// An entry `[optional] [override] GROUP[@PACKAGE]: OPTION` in a file of the group `parent`.
    fn group(
        &mut self,
        composer: &mut Composer<'_, '_>,
        key: &str,
        option: &Node,
        parent: &str,
        package: &str,
    ) {
        let written = key.rsplit(' ').next().unwrap_or(key);
        let name = absolute(parent, written);
        if key.contains("override ") {
            self.chosen.insert(name, option.clone());
            return;
        }
        let option = self.typed.get(&name).or(self.chosen.get(&name)).unwrap_or(option).clone();
        let is_optional = key.contains("optional ") || name.starts_with("hydra");
        self.seen.push(name);
        if matches!(option.value, Value::Unknown) {
            composer.missing(&option.site.place().to_string(), &format!("{written}/…"));
        }
        option
            .items()
            .iter()
            .for_each(|option| self.option(composer, written, option, parent, package, is_optional));
    }

    fn option(
        &mut self,
        composer: &mut Composer<'_, '_>,
        written: &str,
        option: &Node,
        parent: &str,
        package: &str,
        is_optional: bool,
    ) {
        let Some(name) = option.text().filter(|name| *name != "???") else { return };
        let (relative, place) =
            written.split_once('@').map_or((written, None), |(group, place)| (group, Some(place)));
        let group = absolute(parent, relative);
        let package = joined(
            package,
            &place.map_or_else(|| relative.trim_start_matches('/').replace('/', "."), str::to_owned),
        );
        // `${GROUP}` in a list stands for the option that is chosen there.
        let other = name.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
        let name = other
            .and_then(|it| self.typed.get(it).or(self.chosen.get(it))?.text())
            .unwrap_or(name)
            .to_owned();
        match self.find(composer, &group, &name) {
            Some(file) => self.file(composer, file, &group, &package, place.is_some()),
            None if is_optional => {}
            None => composer.missing(&option.site.place().to_string(), &format!("{group}/{name}")),
        }
    }
}

fn absolute(parent: &str, group: &str) -> String {
    group
        .strip_prefix('/')
        .map_or_else(|| format!("{parent}/{group}").trim_matches('/').to_owned(), str::to_owned)
}

fn joined(parent: &str, package: &str) -> String {
    let whole = format!("{parent}.{}", package.replace("_here_", ""));
    whole.rsplit("_global_").next().unwrap_or_default().trim_matches('.').to_owned()
}

/// The package in a `# @package` comment at the top.
fn header(content: &str) -> Option<&str> {
    let mut comments =
        content.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with('#'));
    comments.find_map(|line| line.split_once("@package")?.1.split_whitespace().next())
}
