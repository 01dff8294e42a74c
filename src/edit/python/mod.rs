//! The user's Python files as they are written, for the edits that need their structure.

mod accumulate;
mod attention;
mod calls;
mod changes;
mod whole_set;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use ruff_python_ast::statement_visitor::{self, StatementVisitor};
use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Expr, Stmt, Suite};
use ruff_text_size::Ranged;

use super::splice::Splice;
use super::{Obstacle, unusual};
use crate::site::{Site, Text};
use crate::source::{self, Listing, Origin, Program, Span};

pub struct Modules<'a> {
    program: &'a Program,
    /// One for each listing.
    parsed: Vec<OnceCell<Result<Module, Obstacle>>>,
}

pub struct Module {
    text: Arc<Text>,
    body: Rc<Suite>,
    /// For each of the listing's rows, where its code starts in `text`.
    starts: Vec<usize>,
}

impl<'a> Modules<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, parsed: program.listings.iter().map(|_| OnceCell::new()).collect() }
    }

    fn get(&self, listing: usize) -> Result<&Module, Obstacle> {
        let module = self.parsed[listing].get_or_init(|| Module::of(&self.program.listings[listing]));
        module.as_ref().map_err(Obstacle::clone)
    }

    pub fn with_text(&self, text: &Arc<Text>) -> Option<&Module> {
        self.parsed.iter().filter_map(OnceCell::get).flatten().find(|module| Arc::ptr_eq(&module.text, text))
    }

    pub fn site(&self, span: Span) -> Result<Site, Obstacle> {
        let (module, listing) = (self.get(span.listing)?, &self.program.listings[span.listing]);
        let rows = listing.rows_of(span.range);
        let offset = |row: usize, at: usize| module.starts[row] + at.saturating_sub(listing.split(row).2);
        let range =
            offset(*rows.start(), span.range.start().into())..offset(*rows.end(), span.range.end().into());
        let is_verbatim = module.text.content.get(range.clone()) == Some(self.program.text(span));
        is_verbatim
            .then(|| module.text.site(range))
            .ok_or_else(|| unusual(&listing.rows[*rows.start()].place))
    }

    /// Sets a variable of the environment before the imports of the file that was started.
    pub fn export(&self, name: &str, value: &str) -> Option<Splice> {
        let module = self.get(self.program.listings.iter().rposition(|it| !it.is_imported)?).ok()?;
        let first = module.body.iter().find(|it| !is_preamble(it))?;
        // A module that the program imports may be loaded after PyTorch has read the variable.
        let is_started = module.text.content.contains("__main__")
            || module.body.iter().any(|it| it.is_for_stmt() || it.is_expr_stmt() && !is_preamble(it));
        let lines = format!("import os\nos.environ[\"{name}\"] = \"{value}\"");
        Splice::above(&module.text, first.start().into(), &lines).filter(|_| is_started)
    }
}

impl Module {
    fn of(listing: &Listing) -> Result<Self, Obstacle> {
        let name = &listing.name;
        if listing.origin != Origin::File {
            return Err("the code is only pasted text; give its file with --source".to_owned());
        }
        if listing.is_stale {
            return Err(format!("{name} is not the code that ran"));
        }
        let (mut content, mut places, mut starts) = (String::new(), Vec::new(), Vec::new());
        for (index, row) in listing.rows.iter().enumerate() {
            let (indent, code, _) = listing.split(index);
            starts.push(content.len() + indent.len());
            if !row.is_filler {
                content.extend([indent, code, "\n"]);
                places.push(row.place.clone());
            }
        }
        let body = listing.intact.clone().or_else(|| source::parse(&content).ok().map(Rc::new));
        let body = body.ok_or_else(|| format!("{name} is not valid Python as a whole"))?;
        Ok(Self { text: Text::placed(name.clone(), content, places), body, starts })
    }

    /// The statements at the top level that a range touches, in whole lines. No change within them can break the others.
    pub fn around(&self, range: Range<usize>) -> Range<usize> {
        let starts = self.body.iter().map(|it| usize::from(it.start()));
        let mut starts = starts.filter(|&start| self.text.line_at(start).start == start);
        let start = starts.clone().rfind(|&start| start <= range.start).unwrap_or(0);
        start..starts.find(|&start| start > range.end).unwrap_or(self.text.content.len())
    }

    fn source(&self, node: impl Ranged) -> &str {
        &self.text.content[node.range()]
    }

    fn statements(&self) -> Vec<&Stmt> {
        let mut all = Statements(Vec::new());
        statement_visitor::walk_body(&mut all, &self.body);
        all.0
    }

    fn statement_at(&self, start: usize) -> Option<&Stmt> {
        let mut search = StatementAt { start, found: None };
        search.visit_body(&self.body);
        search.found
    }

    /// Puts neighbouring statements under a header, if each has its lines to itself.
    fn wrap(&self, statements: &[&Stmt], header: &str) -> Option<Vec<Splice>> {
        let (text, first, last) = (&self.text, statements.first()?, statements.last()?);
        let (start, end) = (usize::from(first.start()), usize::from(last.end()));
        let (indent, written) = (text.indent_at(start)?, &text.content[start..end]);
        let rest = text.content[end..text.line_at(end).end].trim_start();
        // Indenting the lines of a long string would change it.
        let has_long_string = ["\"\"\"", "'''"].iter().any(|quotes| written.contains(quotes));
        (!has_long_string && (rest.is_empty() || rest.starts_with('#'))).then_some(())?;
        let step = self.step();
        let inner = written.match_indices('\n').map(|(at, _)| start + at + 1);
        let inner = inner.filter(|at| !text.line_at(*at).is_empty()).map(|at| Splice::insert(text, at, step));
        Some(
            [Splice::insert(text, start, format!("{header}\n{indent}{step}"))]
                .into_iter()
                .chain(inner)
                .collect(),
        )
    }

    /// One level of this file's indentation.
    fn step(&self) -> &str {
        let mut indents =
            self.statements().into_iter().filter_map(|it| self.text.indent_at(it.start().into()));
        indents.find(|indent| !indent.is_empty()).unwrap_or("    ")
    }

    /// The import that the file lacks for `package` to be a name from `used_at` on.
    fn import(&self, package: &str, used_at: usize) -> Result<Option<Splice>, Obstacle> {
        let mut imports = self.body.iter().filter_map(Stmt::as_import_stmt).flat_map(|import| &import.names);
        if imports.any(|it| it.asname.as_ref().unwrap_or(&it.name).split('.').next() == Some(package)) {
            return Ok(None);
        }
        let earlier = || self.body.iter().filter(|it| usize::from(it.start()) <= used_at && !is_preamble(it));
        let is_related = |it: &&Stmt| {
            (it.is_import_stmt() || it.is_import_from_stmt()) && self.source(it).contains(package)
        };
        let next = earlier().find(is_related).or_else(|| earlier().next());
        // A definition starts at its decorators.
        let splice = next
            .and_then(|next| Splice::above(&self.text, next.start().into(), &format!("import {package}")));
        splice.map(Some).ok_or_else(|| unusual(&self.text.place(used_at)))
    }
}

/// A docstring or an import from `__future__`, which must stay first.
fn is_preamble(statement: &Stmt) -> bool {
    match statement {
        Stmt::Expr(statement) => statement.value.is_string_literal_expr(),
        Stmt::ImportFrom(import) => import.module.as_deref() == Some("__future__"),
        _ => false,
    }
}

fn holds(node: impl Ranged, offset: usize) -> bool {
    std::ops::Range::from(node.range()).contains(&offset)
}

fn expressions(statement: &Stmt) -> Vec<&Expr> {
    let mut all = Expressions(Vec::new());
    all.visit_stmt(statement);
    all.0
}

struct StatementAt<'a> {
    start: usize,
    found: Option<&'a Stmt>,
}

impl<'a> StatementVisitor<'a> for StatementAt<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        match body[..body.partition_point(|it| usize::from(it.start()) <= self.start)].last() {
            Some(it) if usize::from(it.start()) == self.start => self.found = Some(it),
            Some(it) => statement_visitor::walk_stmt(self, it),
            None => {}
        }
    }
}

/// The outer come before the inner, here and in `Expressions`.
struct Statements<'m>(Vec<&'m Stmt>);

impl<'m> StatementVisitor<'m> for Statements<'m> {
    fn visit_stmt(&mut self, statement: &'m Stmt) {
        self.0.push(statement);
        statement_visitor::walk_stmt(self, statement);
    }
}

struct Expressions<'m>(Vec<&'m Expr>);

impl<'m> Visitor<'m> for Expressions<'m> {
    fn visit_expr(&mut self, expression: &'m Expr) {
        self.0.push(expression);
        walk_expr(self, expression);
    }
}
