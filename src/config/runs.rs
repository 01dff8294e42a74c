//! Tells the folders that runs leave behind from the names of their files, by `rules/tables/runs.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::pattern::Pattern;
use crate::table::table;

/// The table explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    logs: Pattern,
    run: Vec<Kind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kind {
    marks: Pattern,
    files: Pattern,
    #[serde(default)]
    is_closed: bool,
    #[serde(default)]
    holds_others: bool,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("runs"));

/// The runs among some paths, which have `/` between their parts.
#[derive(Default)]
pub struct Runs(BTreeMap<String, Vec<&'static Kind>>);

/// What a file is to the runs around it.
#[derive(Debug, PartialEq, Eq)]
pub enum Role<'p> {
    /// Evidence of the run in this folder, which is empty or ends with `/`.
    Member(&'p str),
    /// A tracker's own business.
    Litter,
    Unrelated,
}

impl Runs {
    pub fn among<'p>(paths: impl IntoIterator<Item = &'p str>) -> Self {
        let mut runs = Self::default();
        for (path, kind) in paths.into_iter().flat_map(|path| TABLE.run.iter().map(move |kind| (path, kind)))
        {
            // The shortest folder is the run's: `run/` and not `run/checkpoint-5/`.
            if kind.marks.may_match_within(path)
                && let Some(folder) = folders(path).find(|folder| kind.marks.is_match(&path[folder.len()..]))
            {
                let kinds = runs.0.entry(folder.to_owned()).or_default();
                kinds.retain(|known| !std::ptr::eq(*known, kind));
                kinds.push(kind);
            }
        }
        runs
    }

    pub fn role<'p>(&self, path: &'p str) -> Role<'p> {
        if self.0.is_empty() {
            return Role::Unrelated;
        }
        let around = folders(path).filter_map(|folder| Some((folder, self.0.get(folder)?)));
        let around: Vec<_> =
            around.flat_map(|(folder, kinds)| kinds.iter().map(move |kind| (folder, kind))).collect();
        let takes = |(folder, kind): &&(&str, &&Kind)| {
            let inner = &path[folder.len()..];
            kind.files.is_match(inner) || !kind.is_closed && TABLE.logs.is_match(inner)
        };
        match around.iter().rfind(takes) {
            Some((own, _)) => {
                Role::Member(around.iter().find(|(_, kind)| kind.holds_others).map_or(own, |it| it.0))
            }
            None if around.iter().any(|(_, kind)| kind.is_closed) => Role::Litter,
            None => Role::Unrelated,
        }
    }

    #[cfg(feature = "cli")]
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// The files that make up the run in a folder, of the paths within it. Empty if it is not a run's folder.
pub fn members<'p>(paths: &[&'p str]) -> Vec<&'p str> {
    let runs = Runs::among(paths.iter().copied());
    let mut members: Vec<&str> =
        paths.iter().copied().filter(|path| runs.role(path) == Role::Member("")).collect();
    drop_superseded(&mut members, |path| path);
    members
}

/// Of the files that each checkpoint holds, keeps those of the latest, or those beside the checkpoints.
pub fn drop_superseded<T>(members: &mut Vec<T>, path: impl Fn(&T) -> &str) {
    let version = |member: &T| {
        let (folder, name) = path(member).rsplit_once('/').unwrap_or(("", path(member)));
        match folder.rsplit_once("checkpoint-").and_then(|(run, step)| Some((run, step.parse().ok()?))) {
            Some((run, step)) => (format!("{run}{name}"), step),
            None => (path(member).to_owned(), u64::MAX),
        }
    };
    let mut latest = BTreeMap::new();
    for (name, step) in members.iter().map(version) {
        latest.entry(name).and_modify(|last: &mut u64| *last = step.max(*last)).or_insert(step);
    }
    members.retain(|member| {
        let (name, step) = version(member);
        latest[&name] == step
    });
}

/// Whether a path within a folder is that of a log at its top.
pub fn is_loose_log(path: &str) -> bool {
    TABLE.logs.is_match(path)
}

/// The folders that hold a path, outermost first.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[..=at]))
}
