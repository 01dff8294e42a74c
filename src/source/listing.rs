//! Code ready for the parser, whose every line remembers where the user has it.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::Suite;
use ruff_text_size::TextRange;

use super::logical::Statement;
use crate::literal::finder;
use crate::place::Place;

/// A stretch of one listing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub listing: usize,
    pub range: TextRange,
}

/// How much of the program a listing can be taken to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A whole file or notebook, which may be a library's.
    File,
    /// What someone chose to show of a program that fails.
    Paste,
    /// The few lines that a traceback prints: what they lack proves nothing.
    Traceback,
}

#[derive(Debug)]
pub struct Listing {
    pub name: Arc<str>,
    pub origin: Origin,
    /// It is here only because other code imports it, so only what that code uses of it counts.
    pub is_imported: bool,
    /// The traceback shows that the job ran another version of it.
    pub is_stale: bool,
    pub text: String,
    pub rows: Vec<Row>,
    /// For a notebook: each cell's number with the `N` of its `In [N]`.
    pub executions: Vec<(u32, u32)>,
    /// The syntax tree, if `text` is a valid file as its writer left it.
    pub intact: Option<Rc<Suite>>,
}

#[derive(Debug)]
pub struct Row {
    start: usize,
    pub place: Place,
    /// The user's own indentation, where `text` has another.
    indent: Option<Box<str>>,
    /// Added only to make the code parse.
    pub is_filler: bool,
}

impl Listing {
    /// What new code in this listing should call PyTorch.
    pub fn torch_name(&self) -> &str {
        const IMPORT: &str = "import torch as ";
        let imports = finder!(IMPORT).find_iter(self.text.as_bytes());
        let mut imports = imports.filter(|&at| at == 0 || self.text[..at].ends_with('\n'));
        imports.find_map(|at| super::names_in(&self.text[at + IMPORT.len()..]).next()).unwrap_or("torch")
    }

    pub fn new(name: Arc<str>, origin: Origin) -> Self {
        let (text, rows, executions) = Default::default();
        Self { name, origin, is_imported: false, is_stale: false, text, rows, executions, intact: None }
    }

    pub fn push(&mut self, line: &str, place: Place) {
        self.add(0, line, Row { start: self.text.len(), place, indent: None, is_filler: false });
    }

    pub fn push_indented(&mut self, depth: usize, line: &str, place: Place) {
        let code = line.trim_start();
        let indent = Some(line[..line.len() - code.len()].into());
        self.add(depth, code, Row { start: self.text.len(), place, indent, is_filler: false });
    }

    pub fn push_filler(&mut self, depth: usize, code: &str, place: &Place) {
        let row = Row { start: self.text.len(), place: place.clone(), indent: None, is_filler: true };
        self.add(depth, code, row);
    }

    fn add(&mut self, depth: usize, code: &str, row: Row) {
        self.rows.push(row);
        self.text.extend(std::iter::repeat_n(' ', depth));
        self.text.push_str(code);
        self.text.push('\n');
    }

    /// The rows that `range` touches.
    pub fn rows_of(&self, range: TextRange) -> RangeInclusive<usize> {
        let row_at = |offset: usize| self.rows.partition_point(|row| row.start <= offset).saturating_sub(1);
        row_at(range.start().into())..=row_at(range.end().into())
    }

    /// A row as it was parsed, without its newline.
    pub fn line(&self, row: usize) -> &str {
        let end = self.rows.get(row + 1).map_or(self.text.len(), |next| next.start);
        &self.text[self.rows[row].start..end - 1]
    }

    /// The user's indentation of a row, the rest of it, and the offset at which that rest starts.
    pub fn split(&self, row: usize) -> (&str, &str, usize) {
        let line = self.line(row);
        let (indent, code) = line.split_at(line.len() - line.trim_start().len());
        (self.rows[row].indent.as_deref().unwrap_or(indent), code, self.rows[row].start + indent.len())
    }

    /// Every row of the user's, without comments and without the inner lines of long strings.
    pub fn code(&self) -> impl Iterator<Item = (&str, &Place)> {
        let mut statement = Statement::default();
        self.rows.iter().enumerate().filter_map(move |(index, row)| {
            let (in_string, line) = (statement.in_string(), self.line(index));
            let is_all_code = !in_string && memchr::memchr3(b'#', b'"', b'\'', line.as_bytes()).is_none();
            let code = if is_all_code { line } else { statement.feed(line) }.trim();
            (!in_string && !row.is_filler && !code.is_empty()).then_some((code, &row.place))
        })
    }

    /// The ids that `# whyoom: ignore[...]` silences on these rows, or from a comment line just above them.
    pub fn ignores(&self, rows: RangeInclusive<usize>) -> Vec<String> {
        let above = rows.start().checked_sub(1).filter(|row| self.line(*row).trim_start().starts_with('#'));
        above.into_iter().chain(rows).flat_map(|row| ignored_ids(self.line(row))).collect()
    }
}

fn ignored_ids(line: &str) -> Vec<String> {
    let mut comments = line.split('#').skip(1);
    let directive =
        comments.find_map(|text| text.trim().strip_prefix("whyoom:")?.trim().strip_prefix("ignore"));
    match directive.map(|rest| rest.trim_start().strip_prefix('[')) {
        None => Vec::new(),
        Some(None) => vec!["*".to_owned()],
        Some(Some(list)) => {
            list.split(']').next().unwrap_or(list).split(',').map(|id| id.trim().to_owned()).collect()
        }
    }
}
