//! What a job's evidence consists of. Each kind of input has one reader.

use std::sync::Arc;

use crate::config::{File, Format, Project, pasted, pickled};
use crate::fact::Supplied;
use crate::parse::ParsedLog;
use crate::parse::traceback::Frame;
use crate::place::file_name;
use crate::scan::{self, Scanned};
use crate::script;
use crate::snapshot::Snapshot;
use crate::text;

#[derive(Debug, Clone)]
pub enum Input {
    /// What programs printed, with any code and prose that was pasted around it.
    Log(Box<ParsedLog>),
    /// A Python file or a notebook.
    Code {
        path: String,
        text: String,
    },
    /// A configuration that the user named, or a file that the run wrote about itself.
    Config(Arc<File>),
    /// A launch script that the user named.
    Script(Arc<File>),
    /// The configurations and scripts in a folder. Only those that the run used count.
    Project(Arc<Project>),
    Snapshot(Box<Snapshot>),
    /// A module that the job's code imports.
    Imported {
        path: String,
        text: String,
    },
    /// The code is a sketch, as in a rule's example, so its lines need not be the traceback's.
    #[cfg(feature = "cli")]
    Sketch,
    /// What the user should know about how the others were gathered.
    Note(String),
    Fact(Supplied),
    /// Evidence of a run that worked.
    Good(Vec<Input>),
}

impl Input {
    #[cfg(feature = "cli")]
    pub fn log(document: text::Document) -> Self {
        Self::Log(Box::new(ParsedLog::new(document)))
    }

    /// What a FILE is: a snapshot or a log, unless it is named or opens like a configuration or a script, and shows no failure.
    pub fn scanned(scanned: Scanned) -> Self {
        if let Some(dump) = &scanned.dump {
            return Self::Snapshot(Box::new(Snapshot::read(&scanned.name, dump)));
        }
        let may_be_file = |whole: &[u8]| {
            Format::of_name(&scanned.name).is_some()
                || whole.starts_with(b"#!") && !file_name(&scanned.name).contains('.')
        };
        let file = match &scanned.pieces[..] {
            [whole] if scanned.cells.is_empty() && may_be_file(&whole.bytes) => {
                let content = scan::decode(&whole.bytes);
                Format::of(&scanned.name, &content).map(|format| File::new(&scanned.name, format, content))
            }
            _ => None,
        };
        let log = ParsedLog::new(text::clean(scanned));
        // Kubernetes and torchrun report failures in YAML and JSON, and a comment or a script may only speak of one.
        let is_report = |file: &File| {
            let is_remark =
                |at: usize| file.format == Format::Shell || log.document.lines[at].text.contains('#');
            log.tracebacks
                .iter()
                .any(|it| !it.frames.is_empty() || it.exception.is_some() && !is_remark(it.end))
                || log.found.iter().any(|found| !is_remark(found.at))
        };
        match file.filter(|file| !is_report(file) && !file.is_data()) {
            Some(file) => Self::file(file),
            None => Self::Log(Box::new(log)),
        }
    }

    /// What a source is: Python code, unless it is plainly something else.
    pub fn source(path: &str, bytes: &[u8]) -> Self {
        if file_name(path) == pickled::NAME {
            return Self::file(File::pickled(path, bytes));
        }
        let text = scan::decode(bytes);
        let command = || {
            text.split_whitespace()
                .next()
                .filter(|word| script::starts_job(word) && text.contains(".py") && !text.contains("import "))
        };
        let format = Format::of(path, &text).filter(|_| !scan::is_notebook(text.as_bytes()));
        match format.or_else(|| pasted::whole(&text)).or(command().map(|_| Format::Shell)) {
            Some(format) => Self::file(File::new(path, format, text)),
            None => Self::Code { path: path.to_owned(), text },
        }
    }

    fn file(file: File) -> Self {
        if file.format == Format::Shell { Self::Script(file.into()) } else { Self::Config(file.into()) }
    }
}

/// A job's inputs by kind, each kind in the order given.
#[derive(Default)]
pub struct Inputs<'a> {
    pub logs: Vec<&'a ParsedLog>,
    /// As (path, text).
    pub code: Vec<(&'a str, &'a str)>,
    pub snapshots: Vec<&'a Snapshot>,
    pub imported: Vec<(&'a str, &'a str)>,
    pub is_sketch: bool,
    /// The caller will not show how much memory the job needs.
    pub drops_estimate: bool,
    pub notes: Vec<&'a str>,
    pub facts: Vec<&'a Supplied>,
    pub configs: Vec<&'a File>,
    pub scripts: Vec<&'a File>,
    pub projects: Vec<&'a Project>,
    pub good: Vec<&'a Input>,
    /// Set if these are the inputs of a run that worked.
    pub failed: Option<Failed<'a>>,
}

/// What a run that worked borrows from the one that failed, since it has no traceback to name its program.
pub struct Failed<'a> {
    pub frames: Vec<Frame>,
    pub projects: Vec<&'a Project>,
}

impl<'a> Inputs<'a> {
    pub fn sort(inputs: impl IntoIterator<Item = &'a Input>) -> Self {
        let mut sorted = Self::default();
        for input in inputs {
            match input {
                Input::Log(log) => sorted.logs.push(log),
                Input::Code { path, text } => sorted.code.push((path, text)),
                Input::Config(file) => sorted.configs.push(file),
                Input::Script(file) => sorted.scripts.push(file),
                Input::Project(project) => sorted.projects.push(project),
                Input::Snapshot(snapshot) => sorted.snapshots.push(snapshot),
                Input::Imported { path, text } => sorted.imported.push((path, text)),
                #[cfg(feature = "cli")]
                Input::Sketch => sorted.is_sketch = true,
                Input::Note(note) => sorted.notes.push(note),
                Input::Fact(fact) => sorted.facts.push(fact),
                Input::Good(inputs) => sorted.good.extend(inputs),
            }
        }
        sorted
    }
}
