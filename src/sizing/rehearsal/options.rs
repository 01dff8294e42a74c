//! The run's options and configuration, in the ways that code comes by them.

use std::rc::Rc;

use ruff_python_ast::{Expr, StmtFunctionDef};

use super::Interpreter;
use super::value::{Arguments, BY_NAME, Kind, Object, Value, among};
use crate::config::{self, Node};
use crate::parse::words::contains_any;

/// What a job calls its options.
const OPTIONS: &str = "cfg conf config args opt opts options hparams params settings FLAGS";
const LOADERS: [&str; 6] = ["yaml.", "json.load", "tomllib.", "toml.load", "OmegaConf.", "Config.fromfile"];

/// Whether a library's function, whose path ends in `name`, loads a configuration.
pub fn is_loader(path: &str, name: &str) -> bool {
    contains_any(path, &LOADERS) && !contains_any(name, &["dump", "save", "to_", "merge", "create"])
}

impl<'a> Interpreter<'a> {
    /// One of the run's options, however the code came by the object that holds them.
    pub(super) fn option(&mut self, owner: &Expr, name: &str) -> Option<Value<'a>> {
        among(self.source(owner).rsplit('.').next()?, OPTIONS).then(|| self.given(name))?
    }

    pub(super) fn parser_method(
        &mut self,
        parser: &Rc<Object<'a>>,
        name: &str,
        arguments: &Arguments<'a>,
    ) -> Option<Value<'a>> {
        Some(match name {
            "add_argument" => {
                let flags = || arguments.listed.iter().filter_map(Value::text);
                let flag =
                    flags().find(|flag| flag.starts_with("--")).or(flags().next())?.trim_start_matches('-');
                let default = match arguments.keyword("action").and_then(Value::text) {
                    Some("store_true") => Value::Bool(false),
                    Some("store_false") => Value::Bool(true),
                    _ if !flags().any(|flag| flag.starts_with('-'))
                        || arguments.holds(BY_NAME, "required") =>
                    {
                        Value::Unknown
                    }
                    // The file that such an option names is laid into the options, and the option itself left out.
                    _ if contains_any(flag, &["conf", "cfg"]) => Value::Unknown,
                    _ => Value::None,
                };
                let given = self.run.given;
                let typed = match default {
                    Value::Bool(default) => {
                        flags().find_map(|flag| given.typed(flag)).map(|_| Value::Bool(!default))
                    }
                    _ => flags().find_map(|flag| given.option(flag)).map(|text| self.scalar(text)),
                };
                let value = typed.unwrap_or_else(|| arguments.keyword("default").cloned().unwrap_or(default));
                parser.set(
                    &arguments.keyword("dest").and_then(Value::text).unwrap_or(flag).replace('-', "_"),
                    value,
                );
                Value::None
            }
            "parse_args" => self.make(Kind::Dict, Vec::new(), parser.named()),
            "parse_known_args" => {
                let options = self.make(Kind::Dict, Vec::new(), parser.named());
                self.list([options, Value::Unknown])
            }
            _ => Value::Object(parser.clone()),
        })
    }

    /// The run's configuration, if this function is the job's own way to load it.
    pub(super) fn loaded_by(&mut self, definition: &StmtFunctionDef, file: usize) -> Option<Value<'a>> {
        contains_any(&definition.name, &["cfg", "conf", "load", "settings", "yaml"]).then_some(())?;
        let text = &self.listings.get(file)?.text[definition.range];
        self.steps += text.len() / 256;
        let only_loads =
            contains_any(text, &LOADERS) && !contains_any(text, &["torch", "Loader(", "parse_args", "self"]);
        only_loads.then(|| self.configuration())?
    }

    pub(super) fn configuration(&mut self) -> Option<Value<'a>> {
        Some(self.value_of(self.run.given.tree?))
    }

    /// An option of the command, or else a key at the top of the configuration.
    fn given(&mut self, name: &str) -> Option<Value<'a>> {
        match self.run.given.option(name) {
            Some(text) => Some(self.scalar(text)),
            None => Some(self.value_of(self.run.given.tree?.child(name)?)),
        }
    }

    fn value_of(&mut self, node: &Node) -> Value<'a> {
        self.nested(|this| match &node.value {
            config::Value::Null => Value::None,
            config::Value::Unknown => Value::Unknown,
            config::Value::Scalar(text) => this.scalar(text),
            config::Value::List(items) => {
                let items: Vec<_> = items.iter().map(|item| this.value_of(item)).collect();
                this.list(items)
            }
            config::Value::Map(map) => {
                let entries =
                    map.iter().map(|(key, node)| (key.as_ref().into(), this.value_of(node))).collect();
                this.make(Kind::Dict, Vec::new(), entries)
            }
        })
    }

    fn scalar(&mut self, text: &str) -> Value<'a> {
        let parts = text.split([' ', ',', '[', ']', '(', ')']).filter(|part| !part.is_empty());
        let number = |part: &str| part.replace('_', "").parse().ok().filter(|it: &f64| it.is_finite());
        match parts.map(number).collect::<Option<Vec<f64>>>().as_deref() {
            Some(&[number]) if !text.starts_with('[') => Value::Number(number),
            Some(numbers @ [_, ..]) => self.sizes(numbers),
            _ if among(text, "true True false False") => Value::Bool(text.len() == 4),
            _ if text == "None" => Value::None,
            _ => Value::Text(text.into()),
        }
    }
}
