//! What a file imports, found without parsing the rest of it.

use ruff_python_ast::{Alias, Stmt};

use super::project::{Importer, Module, Project};
use crate::literal::finder;
use crate::source::logical::Statement;

/// One module that an import statement asks for.
pub struct Request {
    dots: usize,
    module: String,
    /// What `from` takes of it.
    pub name: Option<String>,
    /// The variable that the statement sets, or `*`.
    pub binds: String,
}

impl Request {
    /// Those of every import statement in `text`, in functions too.
    pub fn all(text: &str) -> Vec<Self> {
        let (mut statement, mut import, mut found) = (Statement::default(), String::new(), Vec::new());
        let mut is_first_line = true;
        let last_import = finder!("import").find_iter(text.as_bytes()).last().unwrap_or(0);
        let mut read = 0;
        for line in text.split(['\n', '\r']) {
            if is_first_line && read > last_import {
                break;
            }
            read += line.len() + 1;
            let Some(line) = Some(line.trim_start()).filter(|line| !line.is_empty()) else { continue };
            let code = statement.feed(line);
            if !import.is_empty()
                || is_first_line && (code.starts_with("import ") || code.starts_with("from "))
            {
                import.extend([code, "\n"]);
            }
            is_first_line = statement.is_complete() || statement.broken;
            if is_first_line {
                if !import.is_empty() && !statement.too_deep && !statement.broken {
                    let parsed = ruff_python_parser::parse_module(&import).map(|module| module.into_suite());
                    found.extend(parsed.iter().flatten().flat_map(Self::of));
                }
                import.clear();
                statement = Statement::default();
            }
        }
        found
    }

    fn of(statement: &Stmt) -> Vec<Self> {
        let binds = |alias: &Alias| {
            alias.asname.as_ref().unwrap_or(&alias.name).split('.').next().unwrap_or_default().to_owned()
        };
        match statement {
            Stmt::Import(import) => {
                let of =
                    |it: &Alias| Self { dots: 0, module: it.name.to_string(), name: None, binds: binds(it) };
                import.names.iter().map(of).collect()
            }
            Stmt::ImportFrom(import) => {
                let of = |alias: &Alias| Self {
                    dots: import.level as usize,
                    module: import.module.as_ref().map(ToString::to_string).unwrap_or_default(),
                    name: Some(alias.name.to_string()),
                    binds: binds(alias),
                };
                import.names.iter().map(of).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The files that it runs, the outermost package first.
    pub fn files<'a>(&'a self, project: &Project<'a>, importer: Importer) -> Vec<usize> {
        let (parts, name): (Module<'a>, _) =
            (self.module.split_terminator('.').collect(), self.name.as_deref());
        let Some(module) = project.resolve(importer, self.dots, &parts, name.as_slice()) else {
            return Vec::new();
        };
        let packages =
            (module.len() + 1 - parts.len().max(1)..=module.len()).map(|end| module[..end].to_vec());
        let inner = name.and_then(|name| project.child(&module, name));
        packages.chain(inner).filter_map(|module| project.file(&module)).collect()
    }
}
