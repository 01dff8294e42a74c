//! Python's built-in functions and methods.

use ruff_python_ast::Operator;

use super::calls::ancestors;
use super::options::is_loader;
use super::value::{Arguments, Kind, Value, position};
use super::{Interpreter, MAX_ITEMS};

impl<'a> Interpreter<'a> {
    pub(super) fn builtin(&mut self, path: &str, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let first = arguments.listed.first().cloned().unwrap_or_default();
        let name = path.rsplit('.').next()?;
        if is_loader(path, name) {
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
            (Kind::Parser, _) => return self.parser_method(object, name, arguments),
            _ => return None,
        })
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
