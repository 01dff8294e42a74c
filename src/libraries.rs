//! The libraries that a job may use, each a row of `rules/tables/libraries.toml`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::pattern::Pattern;
use crate::place::path_parts;
use crate::table::table;

/// The table's header explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Library {
    pub about: Option<&'static str>,
    packages: Vec<&'static str>,
    holds: &'static str,
    imports: Vec<&'static str>,
    calls: Vec<&'static str>,
    banners: Vec<String>,
    failures: Option<&'static str>,
    named: Option<String>,
    also: Option<String>,
    commands: Vec<&'static str>,
    pub programs: Vec<&'static str>,
    pub serves: bool,
    chatter: Option<&'static str>,
    pub options: BTreeMap<&'static str, &'static str>,
    pub takers: Vec<&'static str>,
    pub parsers: Vec<&'static str>,
    pub section: Option<&'static str>,
    pub states: Vec<Statement>,
    pub drives: Option<Driver>,
    pub like: Option<&'static str>,
    pub form: Option<Form>,
    pub switches: BTreeMap<&'static str, Vec<String>>,
}

/// How a library takes a job out of its user's hands. Of those in one job, the earlier wraps the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Config,
    Ui,
    Trainer,
    Server,
}

/// How a library's options are written down.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Form {
    pub open: &'static str,
    pub before: Cow<'static, str>,
    pub equals: Cow<'static, str>,
    pub between: Cow<'static, str>,
    pub close: &'static str,
    pub or_flags: bool,
}

/// A printed line that states a setting or an event.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub key: &'static str,
    /// Its first group is the value; without one, the value is `true`.
    pub pattern: Pattern,
    /// People write it too, so it does not count in a sentence.
    #[serde(default)]
    pub everyday: bool,
}

pub static LIBRARIES: LazyLock<BTreeMap<&str, Library>> = LazyLock::new(|| table!("libraries"));
static CHATTER: LazyLock<Vec<&str>> =
    LazyLock::new(|| LIBRARIES.values().filter_map(|it| it.chatter).collect());

impl Library {
    /// When a job uses it, in the language of rules.
    pub fn condition(&self, name: &str) -> String {
        let each = |names: &[&str], form: &str| -> Vec<String> {
            names.iter().map(|name| form.replace("NAME", &regex_syntax::escape(name))).collect()
        };
        let calls = each(&self.calls, "NAME");
        let signs = [
            ("failure.kind", each(self.failures.as_slice(), "^NAME")),
            ("frames.modules", each(&self.packages, r"^NAME\b")),
            ("frames", calls.clone()),
            ("code.text", [each(&self.imports, r"^(import|from) NAME\b"), calls].concat()),
            ("log", self.banners.clone()),
            ("tools", each(&[name], "^NAME$")),
        ];
        let signs = signs.iter().filter(|(_, patterns)| !patterns.is_empty());
        let tests = signs.map(|(fact, patterns)| format!("{fact} ~ '{}'", patterns.join("|")));
        let named = self.named.as_ref().map(|name| format!("seen(job.only_named and post ~ '{name}')"));
        tests.chain(self.also.clone()).chain(named).collect::<Vec<_>>().join(" or ")
    }

    /// Itself, and then the library whose options it takes over.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.like.and_then(|name| LIBRARIES.get(name)))
    }

    /// Whether `folder` is its package in a checkout, and not a user's folder of that name.
    fn is_checkout(&self, parent: &str, folder: &str, child: &str) -> bool {
        self.packages.iter().any(|package| package.split('.').next() == Some(folder))
            && (parent.eq_ignore_ascii_case(folder) || self.holds.split(' ').any(|held| held == child))
    }
}

/// The libraries that drive the job, outermost first, each after its `uses.` fact. `holds` tells whether one does.
pub fn drivers(holds: impl Fn(&str) -> bool) -> Vec<(String, &'static Library)> {
    let rows = LIBRARIES.iter().rev().filter(|(_, library)| library.drives.is_some());
    let rows = rows.map(|(name, library)| (format!("uses.{name}"), library));
    let mut used = Vec::from_iter(rows.filter(|(uses, _)| holds(uses)));
    used.sort_by_key(|(_, it)| (it.drives, it.form.is_none(), it.like.is_none()));
    used
}

/// The kind of the outermost of those, in the language of rules.
pub fn driver_expression() -> String {
    let inside_out = [
        (Driver::Server, "server"),
        (Driver::Trainer, "trainer"),
        (Driver::Ui, "ui"),
        (Driver::Config, "config"),
    ];
    inside_out.into_iter().fold("'own-code'".to_owned(), |otherwise, (driver, word)| {
        let rows = LIBRARIES.iter().filter(|(_, library)| library.drives == Some(driver));
        let uses = Vec::from_iter(rows.map(|(name, _)| format!("uses.{name}"))).join(" or ");
        format!("if({uses}, '{word}', {otherwise})")
    })
}

/// The dotted name of the module at `path`, if that is installed or lies in a library's checkout; else nothing.
pub fn module_of(path: &str) -> String {
    let parts: Vec<&str> = path_parts(path.trim_end_matches(".py")).collect();
    let installed = parts.iter().rposition(|part| part.ends_with("-packages") || part.ends_with(".egg"));
    let checkout = || {
        (0..parts.len().saturating_sub(1)).rfind(|&at| {
            let parent = at.checked_sub(1).map_or("", |above| parts[above]);
            LIBRARIES.values().any(|library| library.is_checkout(parent, parts[at], parts[at + 1]))
        })
    };
    installed.map(|at| at + 1).or_else(checkout).map(|at| parts[at..].join(".")).unwrap_or_default()
}

/// How the commands begin with which libraries start a job.
pub fn commands() -> impl Iterator<Item = &'static str> {
    LIBRARIES.values().flat_map(|library| &library.commands).copied()
}

/// Whether a library printed the line about itself, so that it is no progress of the job.
pub fn is_chatter(text: &str) -> bool {
    CHATTER.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_known_by_its_package() {
        for (path, module) in [
            ("/v/site-packages/diffusers/models/transformers/flux.py", "diffusers.models.transformers.flux"),
            (r"C:\Py\Lib\site-packages\torch\nn\functional.py", "torch.nn.functional"),
            ("/v/site-packages/apex-0.1.egg/apex/amp.py", "apex.amp"),
            ("/work/transformers/src/transformers/trainer.py", "transformers.trainer"),
            ("/work/fairseq/fairseq/trainer.py", "fairseq.trainer"),
            (".../torch/optim/adam.py", "torch.optim.adam"),
            ("/home/me/srt/train.py", ""),
        ] {
            assert_eq!(module_of(path), module);
        }
    }

    #[test]
    fn a_folder_named_like_a_library_is_the_users() {
        for package in LIBRARIES.values().flat_map(|library| &library.packages) {
            assert_eq!(module_of(&format!("/home/me/{}/my_job.py", package.split('.').next().unwrap())), "");
        }
    }
}
