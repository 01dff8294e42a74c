//! Finds and reads `whyoom.toml`, or `[tool.whyoom]` in `pyproject.toml`.

use std::env;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use super::args::{ColorChoice, FactArg, OutputArg};
use super::error::CliError;
use super::input::read_whole;
use crate::error::suggestion;
use crate::render::Format;
use crate::scan;
use crate::toml_hint::paste_hint;

const OWN_FILE: &str = "whyoom.toml";
const PYPROJECT: &str = "pyproject.toml";
const MAX_BYTES: u64 = 4 << 20;

/// A project's settings. The keys are the long options' names.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table of whyoom's options")]
pub struct Config {
    /// The file that it was read from.
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(deserialize_with = "list")]
    pub source: Vec<PathBuf>,
    #[serde(deserialize_with = "pairs")]
    pub fact: Vec<FactArg>,
    #[serde(deserialize_with = "list")]
    pub rules: Vec<PathBuf>,
    pub format: Option<Format>,
    #[serde(deserialize_with = "pairs")]
    pub output: Vec<OutputArg>,
    pub color: Option<ColorChoice>,
    pub verbose: bool,
    pub anonymize: bool,
    #[serde(deserialize_with = "list")]
    pub fail_on: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub ignore: Vec<String>,
    pub tee: bool,
    pub baseline: Option<PathBuf>,
    pub job_pattern: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    tool: Tools,
}

#[derive(Default, Deserialize)]
struct Tools {
    whyoom: Option<Config>,
}

impl Config {
    /// The nearest configuration, from the working directory up to the repository's root.
    pub fn discover() -> Result<Self, CliError> {
        let depth = env::current_dir().map_or(0, |folder| folder.ancestors().count());
        // Relative paths keep the names in reports and errors short.
        let mut folder = PathBuf::new();
        for _ in 0..depth {
            for path in [OWN_FILE, PYPROJECT].map(|name| folder.join(name)) {
                if let Some(config) = path.is_file().then(|| Self::read(&path)).transpose()?.flatten() {
                    config.writes_only_below(&folder)?;
                    return Ok(config);
                }
            }
            if folder.join(".git").exists() {
                break;
            }
            folder.push("..");
        }
        Ok(Self::default())
    }

    /// The configuration in a file that the user named.
    pub fn named(path: &Path) -> Result<Self, CliError> {
        Self::read(path)?
            .ok_or_else(|| CliError::Usage(format!("{} has no [tool.whyoom] table", path.display())))
    }

    fn read(path: &Path) -> Result<Option<Self>, CliError> {
        let text = scan::decode(&read_whole(path, MAX_BYTES).map_err(CliError::io("read", path))?);
        let is_pyproject = path.file_name().is_some_and(|name| name == PYPROJECT);
        let config = parse(&text, is_pyproject).map_err(|error| explain(path, &text, &error))?;
        Ok(config.map(|config| config.located_at(path)))
    }

    /// Says that a mistake is in this file and not on the command line.
    pub fn blame(&self, error: impl Display) -> CliError {
        CliError::Usage(format!("{}: {}", self.path.display(), error.to_string().trim_start_matches("--")))
    }

    /// Running whyoom in someone else's checkout must not let it overwrite the user's files.
    fn writes_only_below(&self, folder: &Path) -> Result<(), CliError> {
        let is_below = |path: &Path| {
            let is_plain =
                |part| matches!(part, Component::Normal(name) if name != ".git") || part == Component::CurDir;
            path.strip_prefix(folder).is_ok_and(|rest| rest.components().all(is_plain))
                && !path.ancestors().any(Path::is_symlink)
        };
        match self.output.iter().find(|output| !is_below(&output.path)) {
            Some(output) => Err(self.blame(format_args!(
                "output: {} is outside this file's folder; to write there, use --output or --config",
                output.path.display()
            ))),
            None => Ok(()),
        }
    }

    fn located_at(mut self, file: &Path) -> Self {
        let folder = file.parent().unwrap_or(Path::new(""));
        self.path = file.to_owned();
        let outputs = self.output.iter_mut().map(|output| &mut output.path);
        for path in self.source.iter_mut().chain(&mut self.rules).chain(&mut self.baseline).chain(outputs) {
            *path = folder.join(&path);
        }
        self
    }
}

fn parse(text: &str, is_pyproject: bool) -> Result<Option<Config>, toml::de::Error> {
    let has_tool_table = text.lines().any(|line| {
        let line = line.trim_start().trim_start_matches(['[', ' ']);
        line.starts_with("tool.whyoom")
    });
    match (is_pyproject, toml::from_str::<Pyproject>(text)) {
        // Another tool's broken file is no reason to withhold a diagnosis.
        (true, Err(_)) if !has_tool_table && text.parse::<toml::Table>().is_err() => Ok(None),
        (true, pyproject) => Ok(pyproject?.tool.whyoom),
        // The table was copied over from pyproject.toml with its heading.
        (false, pyproject) if has_tool_table => Ok(pyproject?.tool.whyoom),
        (false, _) => toml::from_str(text).map(Some),
    }
}

fn explain(path: &Path, text: &str, error: &toml::de::Error) -> CliError {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.map(|before| format!(":{}", before.matches('\n').count() + 1)).unwrap_or_default();
    let mut message = error
        .message()
        .replace("unknown field `", "unknown key `")
        .replace("unknown variant `", "unknown value `");
    if message.starts_with("unknown ") {
        let mut quoted = message.split('`').skip(1).step_by(2);
        message += &suggestion(quoted.next().unwrap_or_default(), quoted);
    }
    message += before.map_or("", |before| paste_hint(text, before.len()));
    CliError::Usage(format!("{}{line}: {message}", path.display()))
}

/// One string, or an array of strings.
fn list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Vec<T>, D::Error> {
    input.deserialize_any(Repeatable { takes_table: false, item: PhantomData })
}

/// As [`list`] for `KEY=VALUE` strings, or a table of the same.
fn pairs<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Vec<T>, D::Error> {
    input.deserialize_any(Repeatable { takes_table: true, item: PhantomData })
}

struct Repeatable<T> {
    takes_table: bool,
    item: PhantomData<T>,
}

impl<'de, T: FromStr<Err: Display>> Visitor<'de> for Repeatable<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.takes_table {
            "a table or an array of strings"
        } else {
            "an array of strings"
        })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![text.parse().map_err(E::custom)?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(text) = array.next_element::<String>()? {
            items.push(text.parse().map_err(de::Error::custom)?);
        }
        Ok(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Vec<T>, A::Error> {
        if !self.takes_table {
            return Err(de::Error::invalid_type(de::Unexpected::Other("table"), &self));
        }
        let mut texts = Vec::new();
        while let Some((key, value)) = table.next_entry::<String, toml::Value>()? {
            flatten(&key, value, &mut texts);
        }
        texts.iter().map(|text| text.parse().map_err(de::Error::custom)).collect()
    }
}

/// Fact names hold dots, which TOML reads as nested tables.
fn flatten(key: &str, value: toml::Value, pairs: &mut Vec<String>) {
    match value {
        toml::Value::Table(table) => {
            table.into_iter().for_each(|(inner, value)| flatten(&format!("{key}.{inner}"), value, pairs));
        }
        toml::Value::String(text) => pairs.push(format!("{key}={text}")),
        other => pairs.push(format!("{key}={other}")),
    }
}
