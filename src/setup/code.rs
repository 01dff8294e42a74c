//! What the job's code says about its configuration: which files it opens, and whether it takes arguments.

use std::sync::LazyLock;

use super::commands::runs;
use super::files::{Files, names_configuration};
use crate::config::Format;
use crate::literal::Stems;
use crate::parse::traceback::Frame;
use crate::parse::words::contains_any;
use crate::pattern::Pattern;
use crate::script::Program as Started;
use crate::source::{Origin, Program};

const MAX_PATHS: usize = 64;
static TAKES_ARGUMENTS: Stems = Stems::new(&[
    "argparse",
    "ArgumentParser",
    "sys.argv",
    "hydra",
    "from_cli",
    "click.",
    "fire.",
    "typer",
    "tyro",
    "absl",
    "CLI(",
]);
/// A line with one of these falls back on the path in it.
const FALLS_BACK: &[&str] = &["default", "def ", " else ", " or ", ".get(", "getenv(", ": str"];
const WRITES: &[&str] = &["\"w", "'w", "dump", "save", "write", "to_json", "print(", "help=", "endswith"];
const LOADERS: [(Format, &[&str]); 3] = [
    (
        Format::Yaml,
        &[
            "yaml.safe_load",
            "yaml.load",
            "yaml.full_load",
            "OmegaConf.load",
            "parse_yaml_file",
            "merge_from_file",
        ],
    ),
    (Format::Json, &["json.load", "parse_json_file"]),
    (Format::Toml, &["toml.load", "tomllib.load", "tomli.load"]),
];
const TAKES_CONFIGURATION: &[&str] =
    &["sys.argv[", "\"--config", "'--config", "\"--cfg", "'--cfg", "\"config\"", "'config'"];

static ALIAS: LazyLock<Pattern> = LazyLock::new(|| {
    Pattern::new(r#"['"](-\w+)['"], *['"](--[\w-]+)['"]|['"](--[\w-]+)['"], *['"](-\w+)['"]"#)
});

/// A path that the code states.
pub struct Named {
    pub path: String,
    /// The file that states it.
    pub by: String,
    /// An argument may replace it.
    pub is_default: bool,
}

#[derive(Default)]
pub struct Code {
    pub configs: Vec<Named>,
    /// The folders that `from_pretrained` is given.
    pub models: Vec<Named>,
    /// Of each `@hydra.main`: the file that has it, its `config_path` and its `config_name`.
    pub hydra: Vec<[String; 3]>,
    /// Short flags, each with its long name.
    pub aliases: Vec<(String, String)>,
    pub takes_arguments: bool,
    /// The formats in which it loads a configuration that an argument names.
    pub loads: Vec<Format>,
}

impl Code {
    pub fn of(program: &Program, files: &Files<'_>, frames: &[Frame]) -> Self {
        let mut code = Self::default();
        let listings: Vec<_> = program.listings.iter().filter(|it| it.origin != Origin::Traceback).collect();
        listings.iter().for_each(|listing| code.read(&listing.name, &listing.text));
        // Only the program that failed says where its configuration is.
        let has_run = |[file, ..]: &[String; 3]| {
            frames.iter().any(|frame| runs(&Started::Python(format!("/{file}")), frame))
        };
        if code.hydra.iter().any(has_run) {
            code.hydra.retain(has_run);
        }
        let has = |signs: &[&str]| listings.iter().any(|listing| contains_any(&listing.text, signs));
        code.takes_arguments = listings.iter().any(|listing| TAKES_ARGUMENTS.occur_in(&listing.text));
        if files.found(&[Format::Yaml, Format::Json, Format::Toml]).next().is_some()
            && has(TAKES_CONFIGURATION)
        {
            code.loads =
                LOADERS.iter().filter(|(_, loaders)| has(loaders)).map(|(format, _)| *format).collect();
        }
        code
    }

    pub fn read(&mut self, name: &str, text: &str) {
        let named = |path: &str, line: &str| Named {
            path: path.to_owned(),
            by: name.to_owned(),
            is_default: contains_any(line, FALLS_BACK),
        };
        for line in
            quoting_lines(text).filter(|line| line.len() < 1000 && !line.trim_start().starts_with('#'))
        {
            let mut literals =
                line.split(['"', '\'']).skip(1).step_by(2).filter(|literal| !literal.contains(' '));
            if line.contains("from_pretrained(") && self.models.len() < MAX_PATHS {
                self.models.extend(literals.next().map(|path| named(path, line)));
            }
            let paths = literals.filter(|path| {
                names_configuration(path) && (!path.ends_with(".py") || line.contains("fromfile"))
            });
            if self.configs.len() < MAX_PATHS && !line.contains("config_name") {
                self.configs.extend(
                    paths
                        .filter(|_| !contains_any(line, WRITES) || line.contains("default="))
                        .map(|path| named(path, line)),
                );
            }
            if let Some(groups) = ALIAS.captures(line) {
                let mut flags =
                    [1, 2].map(|group| groups.get_group(group).map_or("", |flag| &line[flag.range()]));
                flags.sort_by_key(|flag| flag.starts_with("--"));
                self.aliases.push((flags[0].to_owned(), flags[1].to_owned()));
            }
        }
        if let Some((_, call)) = ["@hydra.main(", "@hydra_runner("]
            .iter()
            .filter(|it| text.contains(**it))
            .find_map(|decorator| text.split_once(decorator))
        {
            let call = call.split("def ").next().unwrap_or(call);
            let argument = |keyword: &str| {
                let value =
                    call.split_once(keyword)?.1.trim_start_matches([' ', '=']).strip_prefix(['"', '\''])?;
                value.split(['"', '\'']).next()
            };
            self.hydra.push(
                [Some(name), argument("config_path"), argument("config_name")]
                    .map(|it| it.unwrap_or_default().to_owned()),
            );
        }
    }
}

/// The lines that have a quotation mark.
fn quoting_lines(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let quote = memchr::memchr2(b'"', b'\'', rest.as_bytes())?;
        let line = rest[..quote].rfind('\n').map_or(rest, |end| &rest[end + 1..]);
        let first;
        (first, rest) = line.split_once('\n').unwrap_or((line, ""));
        Some(first)
    })
}
