//! Imports: the job's own files, and the names of all others.

use ruff_python_ast::{Stmt, StmtImport, StmtImportFrom};

use super::value::{Kind, Value};
use super::{Frame, Interpreter, STAND_INS};
use crate::place::path_parts;
use crate::source;

/// A file's path as a module's name, with a dot in front.
pub fn dotted(path: &str) -> String {
    let parts = path_parts(path.trim_end_matches(".py"));
    parts.flat_map(|part| [".", part]).collect()
}

impl<'a> Interpreter<'a> {
    /// A file's scope. The file runs when it is first asked for.
    pub(super) fn module(&mut self, file: usize, name: &str) -> Value<'a> {
        if let Some(scope) = self.modules.get(file).map_or(Some(Value::Unknown), Clone::clone) {
            return scope;
        }
        let listing = self.listings.get(file);
        let parse = || source::parse(listing.map_or(STAND_INS, |it| &it.text)).unwrap_or_default();
        let intact = listing.and_then(|it| it.intact.as_deref());
        let body: &'a [Stmt] = intact.unwrap_or_else(|| self.trees[file].get_or_init(parse));
        let scope = self.make(Kind::Scope, Vec::new(), vec![("__name__".into(), Value::Text(name.into()))]);
        self.modules[file] = Some(scope.clone());
        let outer = std::mem::replace(&mut self.frame, Frame { file, scope: scope.clone(), returned: None });
        self.block(body);
        self.frame = outer;
        scope
    }

    /// What a dotted name stands for. Of several files that end in it, that is the nearest.
    pub(super) fn resolve(&mut self, path: &str) -> Value<'a> {
        let (ending, own) = (format!(".{path}"), self.names.get(self.frame.file).map_or("", String::as_str));
        self.steps += self.names.len() / 16;
        let files = self.names.iter().enumerate().filter(|(file, name)| {
            name.trim_end_matches(".__init__").ends_with(&ending) && *file != self.frame.file
        });
        let nearness = |name: &str| name.split('.').zip(own.split('.')).take_while(|(a, b)| a == b).count();
        match files.max_by_key(|(_, name)| (nearness(name), usize::MAX - name.len())) {
            Some((file, _)) => self.module(file, path),
            None if path.len() > 200 => Value::Unknown,
            None => self.stand_in(path).unwrap_or_else(|| Value::Foreign(path.into())),
        }
    }

    pub(super) fn import(&mut self, import: &StmtImport) {
        for alias in &import.names {
            let root = alias.name.split('.').next().unwrap_or_default();
            let (name, path) = alias.asname.as_ref().map_or((root, root), |name| (name, &alias.name));
            let module = self.resolve(path);
            self.define(name, module);
        }
    }

    pub(super) fn import_from(&mut self, import: &StmtImportFrom) {
        let own: Vec<&str> = self.names.get(self.frame.file).map_or("", String::as_str).split('.').collect();
        let kept = if import.level == 0 { 0 } else { own.len().saturating_sub(import.level as usize) };
        let parts = own[..kept].iter().copied().skip(1).chain(import.module.as_deref());
        let path = parts.collect::<Vec<_>>().join(".");
        let module = self.resolve(&path);
        for alias in &import.names {
            if alias.name.as_str() == "*" {
                let names = module.object().map(|scope| scope.named()).unwrap_or_default();
                self.steps += names.len();
                let public = names.into_iter().filter(|(name, _)| !name.starts_with('_'));
                public.for_each(|(name, value)| self.define(&name, value));
            } else {
                let value = module.object().and_then(|scope| scope.field(&alias.name));
                let inner = format!("{path}.{}", alias.name);
                let value = value.unwrap_or_else(|| self.resolve(inner.trim_start_matches('.')));
                self.define(alias.asname.as_ref().unwrap_or(&alias.name), value);
            }
        }
    }
}
