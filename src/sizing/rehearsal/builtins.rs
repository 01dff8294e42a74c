//! Python's built-in functions and methods, and the standard library's ways to read options.

use ruff_python_ast::{Operator, StmtFunctionDef};

use super::calls::ancestors;
use super::value::{Arguments, Kind, Value, among, position};
use super::{Interpreter, MAX_ITEMS};
use crate::config::{self, Node};
use crate::parse::words::contains_any;

const LOADERS: [&str; 6] = ["yaml.", "json.load", "tomllib.", "toml.load", "OmegaConf.", "Config.fromfile"];

impl<'a> Interpreter<'a> {
    pub(super) fn builtin(&mut self, path: &str, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let first = arguments.listed.first().cloned().unwrap_or_default();
        let name = path.rsplit('.').next()?;
        if contains_any(path, &LOADERS) && !contains_any(name, &["dump", "save", "to_", "merge", "create"]) {
            return self.configuration();
        }
        Some(match name {
            "range" | "trange" => self.range(&arguments.sizes(0).unwrap_or_default()),
            "len" => Value::Number(match &first {
                Value::Tensor(tensor) => *tensor.shape.first()?,
                _ => self.items(&first)?.len() as f64,
            }),
            "enumerate" => {
                let start = arguments.number(1, "start").unwrap_or(0.0);
                let count = self.items(&first).map(|items| items.len() as f64);
                let numbers = count.map_or_else(Vec::new, |count| vec![start, start + count]);
                let numbers = self.range(&numbers);
                self.zip(&[numbers, first])
            }
            "zip" => self.zip(&arguments.listed),
            "list" | "tuple" | "sorted" | "Size" if arguments.listed.is_empty() => self.list([]),
            "list" | "tuple" | "sorted" | "Size" => {
                self.items(&first).map_or(first, |items| self.list(items))
            }
            "reversed" => self.items(&first).map(|items| self.list(items.into_iter().rev()))?,
            "next" => self.any_item(&first),
            "iter" | "vars" | "cycle" | "to_container" | "Path" | "str" => first,
            "dict" | "OrderedDict" | "SimpleNamespace" | "Namespace" | "EasyDict" | "Box" | "Munch" => {
                let pairs = first
                    .list()
                    .unwrap_or_default()
                    .into_iter()
                    .filter_map(|pair| Some((pair.object()?.item(0).key()?, pair.object()?.item(1))));
                (first.is_known() || arguments.listed.is_empty()).then_some(())?;
                let copied = first.object().map(|other| other.named()).unwrap_or_default();
                self.make(
                    Kind::Dict,
                    Vec::new(),
                    pairs.chain(copied).chain(arguments.named.clone()).collect(),
                )
            }
            "partial" => self.make(Kind::Partial, arguments.listed.clone(), arguments.named.clone()),
            "getattr" => {
                self.attribute(&first, arguments.get(1, "")?.text()?).or(arguments.listed.get(2).cloned())?
            }
            "globals" => self.modules.get(self.frame.file)?.clone()?,
            "import_module" => self.resolve(first.text()?),
            "hasattr" if matches!(first, Value::None) => Value::Bool(false),
            "hasattr" => Value::Bool(
                first
                    .object()
                    .and(arguments.get(1, "")?.text())
                    .map(|it| self.attribute(&first, it))?
                    .is_some(),
            ),
            "setattr" => {
                first.object()?.set(arguments.get(1, "")?.text()?, arguments.listed.get(2)?.clone());
                Value::None
            }
            "isinstance" => {
                let kinds = arguments.get(1, "")?;
                let mut kinds = kinds.list().unwrap_or_else(|| vec![kinds.clone()]).into_iter();
                Value::Bool(kinds.try_fold(false, |is, kind| Some(is || is_instance(&first, &kind)?))?)
            }
            "sum" if path == name => {
                let start = arguments.get(1, "start").cloned().unwrap_or(Value::Number(0.0));
                self.items(&first)?
                    .into_iter()
                    .fold(start, |sum, item| self.operate(Operator::Add, [sum, item], false))
            }
            "ArgumentParser" => self.make(Kind::Parser, Vec::new(), Vec::new()),
            _ => Value::Number(numeric(name, &arguments.sizes(0)?).filter(|number| number.is_finite())?),
        })
    }

    fn range(&mut self, bounds: &[f64]) -> Value<'a> {
        let (start, end, step) = match *bounds {
            [end] => (0.0, end, 1.0),
            [start, end] => (start, end, 1.0),
            [start, end, step] => (start, end, step),
            _ => return self.stream(Value::Unknown),
        };
        match ((end - start) / step).ceil() as usize {
            count @ ..=MAX_ITEMS => self.list((0..count).map(|nth| Value::Number(start + step * nth as f64))),
            _ => self.stream(Value::Number(start)),
        }
    }

    fn zip(&mut self, sources: &[Value<'a>]) -> Value<'a> {
        let Some(lists) = sources.iter().map(|source| self.items(source)).collect::<Option<Vec<_>>>() else {
            let items: Vec<_> = sources.iter().map(|source| self.any_item(source)).collect();
            let row = self.list(items);
            return self.stream(row);
        };
        let rows = 0..lists.iter().map(Vec::len).min().unwrap_or(0);
        let rows: Vec<_> = rows.map(|row| self.list(lists.iter().map(|list| list[row].clone()))).collect();
        self.list(rows)
    }

    /// A method of a list, a dictionary, a text or a parser.
    pub(super) fn builtin_method(
        &mut self,
        owner: &Value<'a>,
        name: &str,
        arguments: &Arguments<'a>,
    ) -> Option<Value<'a>> {
        let first = arguments.listed.first().cloned().unwrap_or_default();
        if let Value::Text(text) = owner {
            return Some(match name {
                "lower" => Value::Text(text.to_lowercase().into()),
                "startswith" => Value::Bool(text.starts_with(first.text()?)),
                "endswith" => Value::Bool(text.ends_with(first.text()?)),
                "split" => {
                    self.list(text.split(first.text().unwrap_or(" ")).map(|part| Value::Text(part.into())))
                }
                _ => return None,
            });
        }
        let object = owner.object()?;
        let count = object.items.borrow().len();
        Some(match (object.kind, name) {
            (Kind::List, "append" | "extend" | "insert") if count < MAX_ITEMS => {
                let added = if name == "extend" {
                    self.items(&first)?
                } else {
                    vec![arguments.listed.last()?.clone()]
                };
                let at = first.number().filter(|_| name == "insert").and_then(|at| position(at, count));
                object.items.borrow_mut().splice(at.unwrap_or(count)..at.unwrap_or(count), added);
                Value::None
            }
            (Kind::List, "pop") => {
                object.items.borrow_mut().remove(position(first.number().unwrap_or(-1.0), count)?)
            }
            (Kind::List, "reverse") => {
                object.items.borrow_mut().reverse();
                Value::None
            }
            (Kind::List | Kind::Dict, "copy") => {
                let items = object.items.borrow().clone();
                self.make(object.kind, items, object.named())
            }
            (Kind::Dict, "get" | "pop" | "setdefault") => {
                let key = first.key()?;
                let value = object.field(&key).or(arguments.listed.get(1).cloned()).unwrap_or(Value::None);
                match name {
                    "pop" => drop(object.fields.borrow_mut().shift_remove(&key)),
                    "setdefault" => object.set(&key, value.clone()),
                    _ => {}
                }
                value
            }
            (Kind::Dict, "update") => {
                let entries = first.object().map(|other| other.named()).unwrap_or_default();
                self.steps += entries.len();
                entries
                    .iter()
                    .chain(&arguments.named)
                    .for_each(|(key, value)| object.set(key, value.clone()));
                Value::None
            }
            (Kind::Dict, "keys") => owner.clone(),
            (Kind::Dict, "values") => self.list(object.named().into_iter().map(|(_, value)| value)),
            (Kind::Dict, "items") => {
                let pairs: Vec<_> =
                    object.named().into_iter().map(|(key, it)| self.list([Value::Text(key), it])).collect();
                self.list(pairs)
            }
            (Kind::Parser, "add_argument") => {
                let flags = || arguments.listed.iter().filter_map(Value::text);
                let flag =
                    flags().find(|flag| flag.starts_with("--")).or(flags().next())?.trim_start_matches('-');
                let default = match arguments.keyword("action").and_then(Value::text) {
                    Some("store_true") => Value::Bool(false),
                    Some("store_false") => Value::Bool(true),
                    _ if !flags().any(|flag| flag.starts_with('-')) || arguments.holds(99, "required") => {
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
                object.set(
                    &arguments.keyword("dest").and_then(Value::text).unwrap_or(flag).replace('-', "_"),
                    value,
                );
                Value::None
            }
            (Kind::Parser, "parse_args") => self.make(Kind::Dict, Vec::new(), object.named()),
            (Kind::Parser, "parse_known_args") => {
                let options = self.make(Kind::Dict, Vec::new(), object.named());
                self.list([options, Value::Unknown])
            }
            (Kind::Parser, _) => owner.clone(),
            _ => return None,
        })
    }

    /// The run's configuration, if this function is the job's own way to load it.
    pub(super) fn loaded_by(&mut self, definition: &StmtFunctionDef, file: usize) -> Option<Value<'a>> {
        contains_any(&definition.name, &["cfg", "conf", "load", "settings", "yaml"]).then_some(())?;
        let text = &self.listings.get(file)?.text[definition.range];
        self.steps += text.len() / 256;
        let is_loader =
            contains_any(text, &LOADERS) && !contains_any(text, &["torch", "Loader(", "parse_args", "self"]);
        is_loader.then(|| self.configuration())?
    }

    fn configuration(&mut self) -> Option<Value<'a>> {
        Some(self.value_of(self.run.given.tree?))
    }

    /// An option of the command, or else a key at the top of the configuration.
    pub(super) fn given(&mut self, name: &str) -> Option<Value<'a>> {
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

fn numeric(name: &str, numbers: &[f64]) -> Option<f64> {
    let (all, first) = (numbers.iter().copied(), *numbers.first()?);
    Some(match name {
        "int" => first.trunc(),
        "float" => first,
        "abs" => first.abs(),
        "round" => first.round_ties_even(),
        "ceil" => first.ceil(),
        "floor" => first.floor(),
        "sqrt" => first.sqrt(),
        "log2" => first.log2(),
        "log" => numbers.get(1).map_or(first.ln(), |base| first.log(*base)),
        "prod" => all.product(),
        "min" => all.fold(first, f64::min),
        "max" => all.fold(first, f64::max),
        _ => return None,
    })
}

fn is_instance<'a>(value: &Value<'a>, kind: &Value<'a>) -> Option<bool> {
    value.is_known().then_some(())?;
    Some(match kind {
        Value::Object(class) => value
            .object()
            .is_some_and(|it| ancestors(&it.item(0)).any(|own| std::rc::Rc::ptr_eq(&own, class))),
        Value::Foreign(path) => match path.rsplit('.').next()? {
            "int" | "float" => value.number().is_some(),
            "str" => value.text().is_some(),
            "list" | "tuple" | "Sequence" | "Iterable" => matches!(value.kind(), Some(Kind::List)),
            "dict" | "Mapping" => matches!(value.kind(), Some(Kind::Dict)),
            "Tensor" => value.tensor().is_some(),
            _ => return None,
        },
        _ => return None,
    })
}
