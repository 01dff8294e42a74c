//! A configuration or a script, which is opened and parsed only when the run turns out to use it.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::sync::{Arc, OnceLock};

use super::layout::LAYOUTS;
use super::tree::Fault;
use super::{Node, json, pickled, python, toml, yaml};
use crate::place::file_name;
use crate::site::Text;
use crate::toml_hint::paste_hint;
use crate::{scan, size};

pub const MAX_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Toml,
    Python,
    /// What `pip freeze` prints.
    Packages,
    Shell,
}

impl Format {
    pub fn of_name(path: &str) -> Option<Self> {
        let (stem, extension) = file_name(path).rsplit_once('.')?;
        match &*extension.to_ascii_lowercase() {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" | "jsonc" | "json5" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "py" => Some(Self::Python),
            "txt" if stem == "requirements" => Some(Self::Packages),
            "sh" | "bash" | "zsh" | "sbatch" | "slurm" | "pbs" | "lsf" | "bsub" | "job" | "sub" => {
                Some(Self::Shell)
            }
            _ => None,
        }
    }

    /// What a text is by its name and its first lines, unless it is Python code or nothing known.
    pub fn of(path: &str, content: &str) -> Option<Self> {
        let named = Self::of_name(path);
        if named.is_some_and(|format| format != Self::Python) {
            return named;
        }
        let mut lines = content.lines().map(str::trim).filter(|line| !line.is_empty());
        let is_shell = |line: &str| {
            line.starts_with("#!") && line.split([' ', '/']).any(|word| ["sh", "bash", "zsh"].contains(&word))
                || ["#SBATCH ", "#BSUB ", "#PBS "].iter().any(|directive| line.starts_with(directive))
        };
        match () {
            () if lines.next().is_some_and(is_shell) => Some(Self::Shell),
            () => python::is_configuration(content).then_some(Self::Python),
        }
    }

    pub fn parse(self, text: &Arc<Text>) -> Result<Node, Fault> {
        match self {
            Self::Json => json::parse(text),
            Self::Toml => toml::parse(text),
            Self::Python => python::parse(text),
            Self::Yaml | Self::Packages | Self::Shell => yaml::parse(text),
        }
    }
}

type Open = Box<dyn Fn() -> Result<Vec<u8>, String> + Send + Sync + UnwindSafe + RefUnwindSafe>;

pub struct File {
    /// As reports show it.
    pub path: Arc<str>,
    pub format: Format,
    /// How many parts of the path lie below the path that the user gave.
    pub depth: usize,
    open: Option<Open>,
    /// An error is a note for the user.
    text: OnceLock<Result<Arc<Text>, String>>,
    tree: OnceLock<Result<Box<Node>, String>>,
}

impl File {
    pub fn new(path: &str, format: Format, content: String) -> Self {
        let file = Self::empty(path, format, 1);
        file.text.get_or_init(|| file.accept(content));
        file
    }

    /// Trainer's saved arguments, which have no lines to cite or to show.
    pub fn pickled(path: &str, bytes: &[u8]) -> Self {
        let file = Self::empty(path, Format::Yaml, 1);
        file.text.get_or_init(|| match bytes.len() <= MAX_BYTES {
            true => Ok(Text::lineless(file.path.clone(), pickled::as_yaml(bytes))),
            false => Err(file.too_large()),
        });
        file
    }

    /// A file in a folder. `open` is called at most once, and its error is a reason.
    pub fn unopened(
        path: &str,
        depth: usize,
        open: impl Fn() -> Result<Vec<u8>, String> + Send + Sync + UnwindSafe + RefUnwindSafe + 'static,
    ) -> Option<Self> {
        let format = Format::of_name(path).filter(|&format| format != Format::Packages)?;
        Some(Self { open: Some(Box::new(open)), ..Self::empty(path, format, depth) })
    }

    fn empty(path: &str, format: Format, depth: usize) -> Self {
        Self { path: path.into(), format, depth, open: None, text: OnceLock::new(), tree: OnceLock::new() }
    }

    fn accept(&self, content: String) -> Result<Arc<Text>, String> {
        match () {
            () if content.len() > MAX_BYTES => Err(self.too_large()),
            () if content.contains('\0') => Err(self.unread("it is not text")),
            () => Ok(Text::new(self.path.clone(), undamaged(&content))),
        }
    }

    fn too_large(&self) -> String {
        self.unread(&format!("it is larger than {}", size::show(MAX_BYTES as u64)))
    }

    fn unread(&self, reason: &str) -> String {
        format!("{} was not read: {reason}.", self.path)
    }

    pub fn text(&self) -> Result<&Arc<Text>, &String> {
        let read = || {
            let bytes = self.open.as_ref().map_or(Ok(Vec::new()), |open| open());
            self.accept(scan::decode(&bytes.map_err(|reason| self.unread(&reason))?))
        };
        self.text.get_or_init(read).as_ref()
    }

    pub fn tree(&self) -> Result<&Node, &String> {
        let parse = || {
            let text = self.text().map_err(String::clone)?;
            self.format.parse(text).map(|tree| Box::new(super::layout::unwrapped(tree))).map_err(
                |Fault { offset, reason }| {
                    let (line, hint) = (text.place(offset).line, paste_hint(&text.content, offset));
                    format!(
                        "{}:{line} could not be parsed, so the file's settings are unknown: {reason}{hint}.",
                        self.path
                    )
                },
            )
        };
        self.tree.get_or_init(parse).as_deref()
    }

    /// Whether it is JSON that holds records, in a list or one to a line, and so is no configuration.
    pub fn is_data(&self) -> bool {
        let Some(text) = self.text().ok().filter(|_| self.format == Format::Json) else {
            return self.format == Format::Json;
        };
        let mut lines = text.content.lines().map(str::trim).filter(|line| !line.is_empty());
        let first = lines.next().unwrap_or_default();
        !first.starts_with(['{', '/'])
            || first.ends_with('}') && lines.next().is_some_and(|next| next.starts_with('{'))
    }

    /// Whether a run wrote it, so that it holds the values that were in force.
    pub fn is_record(&self) -> bool {
        LAYOUTS.records.is_match(&self.path.replace('\\', "/"))
            || self.format == Format::Yaml
                && self.tree().is_ok_and(|tree| tree.child(super::layout::WANDB).is_some())
    }
}

/// Without what copying from a page or a chat adds. Every character keeps its line and its column.
pub(super) fn undamaged(content: &str) -> String {
    let line =
        |line: &str| if line.starts_with("```") { "\n".to_owned() } else { line.replace('\u{a0}', " ") };
    content.split_inclusive('\n').map(line).collect()
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(formatter)
    }
}
