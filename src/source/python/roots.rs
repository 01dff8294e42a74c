//! Where the trace starts: each file's top level, then every function that nothing has called.

use ruff_python_ast::{Expr, Stmt};
use rustc_hash::FxHashSet;

use super::value::{Kind, ObjectId, Role, Value};
use super::{Importer, Request};
use crate::source::torch::{is_called_for_object, may_wrap_calls};
use crate::source::trace::{Frame, Function, Tracer};
use crate::source::{Origin, Span};

impl Tracer<'_> {
    pub fn run_modules(&mut self) {
        self.modules = vec![None; self.parsed.len()];
        // A traceback names its files innermost first, so the script that imports the others comes last.
        let mut order: Vec<usize> =
            (0..self.parsed.len()).rev().filter(|it| !self.is_imported(*it)).collect();
        let mut imported = FxHashSet::default();
        for &file in order.iter().filter(|_| order.len() > 1) {
            let importer = Importer { file, script: file, searches_everywhere: true };
            let requests = Request::all(&self.parsed[file].listing.text);
            imported.extend(requests.iter().flat_map(|request| request.files(&self.project, importer)));
        }
        // A package's files may import each other in a circle, which works only from the outside in.
        order.sort_by_key(|listing| (imported.contains(listing), self.project.is_in_package(*listing)));
        for listing in order {
            self.script = listing;
            self.run_module(listing, "__main__");
            self.finish_root();
        }
    }

    pub fn is_imported(&self, listing: usize) -> bool {
        self.parsed[listing].listing.is_imported
    }

    pub fn run_module(&mut self, listing: usize, name: &str) -> ObjectId {
        if let Some(scope) = self.modules[listing] {
            return scope;
        }
        let (scope, body) = (self.new_scope(None), &*self.parsed[listing].body);
        self.modules[listing] = Some(scope);
        self.set(scope, "__name__", Kind::Text(name.into()).into());
        let outer = std::mem::replace(&mut self.frame, Frame { listing, scope, ..Frame::default() });
        // People paste their files in any order.
        if self.origin() == Origin::Paste {
            let definitions = body.iter().filter(|it| matches!(it, Stmt::FunctionDef(_) | Stmt::ClassDef(_)));
            definitions.for_each(|definition| _ = self.statement(definition));
            for assign in body.iter().rev().filter_map(Stmt::as_assign_stmt) {
                if let ([Expr::Name(name)], Expr::NumberLiteral(_)) = (&assign.targets[..], &*assign.value) {
                    let value = self.eval(&assign.value);
                    self.set(scope, &name.id, Value { label: Some(name.id.as_str().into()), ..value });
                }
            }
        }
        for statement in body {
            self.nested(|this| this.statement(statement));
        }
        self.frame = outer;
        scope
    }

    pub fn run_uncalled(&mut self) {
        let called: FxHashSet<&str> =
            self.parsed.iter().flat_map(|parsed| called_names(&parsed.listing.text)).collect();
        let may_wrap = Vec::from_iter(self.parsed.iter().map(|it| may_wrap_calls(&it.listing.text)));
        let texts = self.functions.iter().filter(|it| may_wrap[it.listing]);
        let texts = texts.map(|it| (it.listing, it.definition.range)).collect::<FxHashSet<_>>();
        let texts = texts.into_iter().map(|(listing, range)| self.text(Span { listing, range }));
        let wrapped: FxHashSet<&str> =
            texts.filter(|text| may_wrap_calls(text)).flat_map(called_names).collect();
        let orphan = self.create(Role::Plain);
        // Methods that were pasted without their class still call each other.
        for (index, Function { definition, listing, class, .. }) in
            self.functions.clone().into_iter().enumerate()
        {
            let is_pasted = class.is_none() && self.parsed[listing].listing.origin == Origin::Paste;
            let takes_self =
                definition.parameters.args.first().is_some_and(|it| it.name().as_str() == "self");
            if is_pasted && takes_self && !is_called_for_object(&definition.name) {
                let kind = Kind::Function(index, Some(orphan));
                self.set(orphan, &definition.name, Value { kind, ..Value::named(&definition.name, 0) });
            }
        }
        // Functions that others call come second, as they are best followed from there.
        for only_entries in [true, false] {
            let mut function = 0;
            while let Some(&Function { definition, listing, scope, .. }) = self.functions.get(function) {
                self.frame = Frame { listing, scope, ..Frame::default() };
                let is_entry =
                    !called.contains(definition.name.as_str()) && !is_called_for_object(&definition.name);
                if (is_entry || !only_entries)
                    && (!self.is_imported(listing) || self.is_called_from_outside(function))
                    && !self.is_exhausted()
                    && !self.entered.contains_key(&self.span(&definition.name))
                {
                    self.run_on_its_own(function, orphan, wrapped.contains(definition.name.as_str()));
                }
                function += 1;
            }
        }
    }
}

/// The names that stand before an opening bracket, other than in a definition.
fn called_names(text: &str) -> impl Iterator<Item = &str> {
    text.split('(').filter_map(|before| {
        let rest = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        (!rest.ends_with("def ")).then(|| &before[rest.len()..])
    })
}
