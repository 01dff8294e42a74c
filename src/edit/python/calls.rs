//! Calls in the user's code, found by name.

use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::{Module, Modules, expressions};
use crate::config::Format;
use crate::edit::splice::Splice;
use crate::edit::{Literal, Obstacle, unusual};
use crate::parse::words::contains_any;
use crate::source::names_in;

pub struct Call<'m> {
    module: &'m Module,
    call: &'m ExprCall,
}

/// What is called: a name, or the last part of a dotted one.
pub fn name_of(call: &ExprCall) -> &str {
    match &*call.func {
        Expr::Name(name) => &name.id,
        Expr::Attribute(attribute) => &attribute.attr,
        _ => "",
    }
}

impl Modules<'_> {
    pub fn calls(&self, names: &[&str]) -> Vec<Call<'_>> {
        let mut found = Vec::new();
        for (index, listing) in self.program.listings.iter().enumerate() {
            if contains_any(&listing.text, names)
                && let Ok(module) = self.get(index)
            {
                let all = module.body.iter().flat_map(expressions);
                let calls = all.filter_map(Expr::as_call_expr).filter(|call| names.contains(&name_of(call)));
                found.extend(calls.map(|call| Call { module, call }));
            }
        }
        found
    }

    pub fn pass(&self, calls: &str, name: &str, value: &Literal) -> Result<Vec<Splice>, Obstacle> {
        let found = self.calls(&Vec::from_iter(calls.split_whitespace()));
        let passed = |it: &Call<'_>| {
            // What is unpacked may hold the keyword already.
            let splice = it.with_keyword(name, value).filter(|_| it.unpacked().is_none());
            splice.ok_or_else(|| unusual(&it.module.text.place(it.call.start().into())))
        };
        match found.is_empty() {
            true => Err(format!("the code that was given has no call to pass {name} to")),
            false => found.iter().map(passed).collect(),
        }
    }
}

impl<'m> Call<'m> {
    /// The last name in what `**` unpacks into it, as in `**cfg["trainer"]`.
    pub fn unpacked(&self) -> Option<&'m str> {
        let unpacked = self.call.arguments.keywords.iter().find(|keyword| keyword.arg.is_none())?;
        Some(
            names_in(self.module.source(&unpacked.value))
                .filter(|name| !name.is_empty())
                .last()
                .unwrap_or_default(),
        )
    }

    /// A keyword's value, without quotes.
    pub fn keyword(&self, name: &str) -> Option<&'m str> {
        Some(self.module.source(&self.call.arguments.find_keyword(name)?.value).trim_matches(['"', '\'']))
    }

    pub fn long_flag(&self) -> Option<&'m str> {
        let texts = self.call.arguments.args.iter().filter_map(Expr::as_string_literal_expr);
        texts.map(|text| text.value.to_str()).find(|text| text.starts_with("--"))
    }

    /// Adds a keyword behind the others, or gives it another value if that is a word or a flag.
    pub fn with_keyword(&self, name: &str, value: &Literal) -> Option<Splice> {
        let (text, arguments, value) =
            (&self.module.text, &self.call.arguments, value.written(Format::Python));
        if let Some(keyword) = arguments.find_keyword(name) {
            let site = text.site(keyword.value.range().into());
            // The code reader has seen every number that is a setting.
            let is_switch = keyword.value.is_literal_expr() && !keyword.value.is_number_literal_expr();
            return is_switch.then(|| Splice::replace(&site, &value));
        }
        let Some(last) = arguments.iter_source_order().last() else {
            return Some(Splice::insert(text, usize::from(arguments.start()) + 1, format!("{name}={value}")));
        };
        let (start, end) = (usize::from(last.start()), usize::from(last.end()));
        let has_comma =
            text.content[end..].starts_with(',') && text.line_at(end).end < arguments.end().into();
        Some(match text.indent_at(start) {
            Some(indent) if has_comma => {
                Splice::insert(text, text.line_at(end).end, format!("\n{indent}{name}={value},"))
            }
            Some(indent) => Splice::insert(text, end, format!(",\n{indent}{name}={value}")),
            None => Splice::insert(text, end, format!(", {name}={value}")),
        })
    }
}
