//! Import statements.

use ruff_python_ast as ast;

use super::project::{Importer, Module};
use super::value::{Kind, ObjectId, Value};
use crate::source::trace::Tracer;

impl<'a> Tracer<'a> {
    pub fn import(&mut self, import: &'a ast::StmtImport) {
        for alias in &import.names {
            let parts: Vec<&str> = alias.name.split('.').collect();
            let (name, path) = alias.asname.as_ref().map_or((parts[0], parts[0]), |name| (name, &alias.name));
            // `import a.b` binds `a`, and makes `b` its attribute.
            let module = self.resolve(0, &parts, &[]);
            let hidden = if alias.asname.is_some() { 0 } else { parts.len() - 1 };
            let value = module.map_or_else(
                || foreign(path),
                |module| Kind::Object(self.load_module(&module, parts.len(), hidden)).into(),
            );
            self.set(self.frame.scope, name, value);
        }
    }

    pub fn import_from(&mut self, import: &'a ast::StmtImportFrom) {
        let path = import.module.as_ref().map_or("", |module| module.as_str());
        let parts: Vec<&str> = path.split_terminator('.').collect();
        let names: Vec<&str> = import.names.iter().map(|alias| alias.name.as_str()).collect();
        let module = self.resolve(import.level as usize, &parts, &names);
        let source = module.as_ref().map(|module| self.load_module(module, parts.len(), 0));
        if let (Some(source), ["*"]) = (source, &names[..]) {
            let public =
                self.objects[source].fields.clone().into_iter().filter(|(name, _)| !name.starts_with('_'));
            return public.for_each(|(name, slot)| self.store(self.frame.scope, name, slot));
        }
        for (alias, name) in import.names.iter().zip(names) {
            // A paste often holds several files, one of which imports from another.
            let own = self.field(source.unwrap_or(self.frame.scope), name).cloned();
            let inner = module.as_ref().and_then(|module| self.project.child(module, name));
            let value = own.or_else(|| Some(Kind::Object(self.load_module(&inner?, 1, 0)).into()));
            self.set(
                self.frame.scope,
                alias.asname.as_ref().unwrap_or(&alias.name),
                value.unwrap_or_else(|| foreign(&format!("{path}.{name}"))),
            );
        }
    }

    fn resolve(&self, dots: usize, name: &[&'a str], continues: &[&'a str]) -> Option<Module<'a>> {
        let importer = Importer { file: self.frame.listing, script: self.script, searches_everywhere: true };
        self.project.resolve(importer, dots, name, continues)
    }

    /// Runs the last `depth` parts of a module's path, outermost first, and returns the scope `up` from the last.
    fn load_module(&mut self, module: &Module<'a>, depth: usize, up: usize) -> ObjectId {
        let mut scopes = Vec::new();
        for end in module.len() + 1 - depth.max(1)..=module.len() {
            // The folder that was given is a package without a name.
            let (part, name) = (module[..end].to_vec(), module[..end].last().copied().unwrap_or_default());
            let scope = match self.project.file(&part) {
                Some(listing) => self.run_module(listing, name),
                None => self.object_for(&foreign(&part.join("/"))).unwrap_or_default(),
            };
            if let Some(&package) = scopes.last().filter(|package| self.field(**package, name).is_none()) {
                self.set(package, name, Kind::Object(scope).into());
            }
            scopes.push(scope);
        }
        scopes[scopes.len() - 1 - up]
    }
}

/// Something that was not given, of which only the name is known.
fn foreign(path: &str) -> Value {
    Value { kind: Kind::Import, ..Value::named(path, 0) }
}
