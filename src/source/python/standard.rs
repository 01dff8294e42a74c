//! Built-in functions, the methods of containers, and the standard library.

use super::arguments::Call;
use super::heap::MAX_ITEMS;
use super::value::{Kind, Role, Value};
use crate::source::names::among;
use crate::source::trace::Tracer;

/// These hand on their first argument, as far as the trace cares.
const TRANSPARENT: &str = "list tuple iter reversed sorted cycle islice vars asdict";
const PLAIN: &str = "str bool print format isinstance hasattr type repr open";

impl Tracer<'_> {
    pub fn standard_function(&mut self, call: &Call) -> Option<Value> {
        if !call.path.contains('.')
            && let Some(value) = self.builtin(call)
        {
            return Some(value);
        }
        let first = call.value(0, "");
        Some(match call.name() {
            "defaultdict" => {
                let dict = self.create(Role::Dict);
                self.objects[dict].factory = Some(first.into());
                Kind::Object(dict).into()
            }
            "partial" => self.partial(call)?,
            "dict" | "Namespace" | "SimpleNamespace" | "EasyDict" | "edict" | "OrderedDict" => {
                if first.object().is_some() { first } else { self.dict_of(&call.arguments) }
            }
            "field" => match call.keyword("default_factory") {
                Some(factory) => self.call_with(&factory.value, Vec::new()),
                None => call.keyword("default")?.value.clone(),
            },
            "deque" => {
                let queue = self.container(Role::List, Vec::new(), true);
                // A long queue holds as much as a list.
                let limit = call.argument(1, "maxlen");
                if limit.is_some_and(|limit| limit.value.number().is_none_or(|limit| limit < 1000.0)) {
                    self.objects[queue.object()?].trimmed = usize::MAX;
                }
                queue
            }
            "ArgumentParser" => Kind::Object(self.create(Role::Parser)).into(),
            name if among(name, TRANSPARENT) && !call.arguments.is_empty() => first,
            _ => return None,
        })
    }

    fn builtin(&mut self, call: &Call) -> Option<Value> {
        let first = call.value(0, "");
        Some(match call.name() {
            "int" | "float" | "round" => match first.number() {
                Some(_) if call.name() == "float" => first,
                Some(number) => Value { kind: Kind::Number(number.trunc()), ..first },
                None if first.amount().is_some() && !first.is_tracked() => first,
                None => Kind::Plain.into(),
            },
            "len" => Value::from(Kind::Number(self.items(&first)?.len() as f64)).into_default(),
            "range" | "trange" | "xrange" => self.range(call),
            "enumerate" | "zip" => self.zipped(call),
            "next" => self.element(&first).into_varying(),
            "max" | "min" if call.arguments.len() > 1 => {
                let numbers: Vec<f64> = call.values().iter().map(Value::number).collect::<Option<_>>()?;
                let pick = if call.name() == "min" { f64::min } else { f64::max };
                Kind::Number(numbers.into_iter().reduce(pick)?).into()
            }
            "list" | "set" if call.arguments.is_empty() => self.container(Role::List, Vec::new(), false),
            "getattr" => {
                call.value(1, "").text().and_then(|name| self.member(&first, name)).unwrap_or_default()
            }
            "setattr" => {
                let (object, name) = (self.object_for(&first)?, call.value(1, ""));
                self.set(object, name.text()?, call.value(2, ""));
                Kind::None.into()
            }
            name if among(name, PLAIN) => Kind::Plain.into(),
            _ => return None,
        })
    }

    fn range(&mut self, call: &Call) -> Value {
        let bounds: Option<Vec<f64>> = call.positional().map(|bound| bound.value.number()).collect();
        let (start, end, step) = match bounds.as_deref() {
            Some([end]) => (0.0, *end, 1.0),
            Some([start, end]) => (*start, *end, 1.0),
            Some([start, end, step]) => (*start, *end, *step),
            _ => (0.0, f64::INFINITY, 1.0),
        };

        let count = ((end - start) / step).ceil();
        if !(0.0..=MAX_ITEMS as f64).contains(&count) {
            return self.open_list(Kind::Plain.into());
        }
        let items =
            (0..count as usize).map(|index| Kind::Number(start + step * index as f64).into()).collect();
        self.container(Role::List, items, false)
    }

    fn zipped(&mut self, call: &Call) -> Value {
        let counts = call.name() == "enumerate";
        let sources: Vec<Value> =
            call.positional().take(if counts { 1 } else { 8 }).map(|source| source.value.clone()).collect();
        let known: Option<Vec<Vec<Value>>> =
            sources.iter().map(|source| self.items(source).map(<[Value]>::to_vec)).collect();
        if let Some(columns) = known.filter(|_| self.fuel > 0) {
            let rows = columns.iter().map(Vec::len).min().unwrap_or_default();
            let is_counting = columns.iter().flatten().all(|item| item.number().is_some());
            let function = self.current_function();
            if !is_counting || function.is_some_and(|function| function.name.as_str() == "__init__") {
                let row = |this: &mut Self, row: usize| {
                    let index = counts.then(|| Value::from(Kind::Number(row as f64)));
                    let cells = columns.iter().map(|column| column[row].clone());
                    this.tuple(index.into_iter().chain(cells).collect())
                };
                let items = (0..rows).map(|index| row(self, index)).collect();
                return self.container(Role::List, items, false);
            }
        }
        let mut parts: Vec<Value> = counts.then(|| Kind::Plain.into()).into_iter().collect();
        parts.extend(sources.iter().map(|source| self.element(source)));
        let item = self.tuple(parts);
        let is_stream = |object: &usize| self.objects[*object].role == Role::Stream;
        let stream = sources.iter().filter_map(Value::object).find(is_stream);
        let zipped = self.open_list(item);
        if let Some((new, old)) = zipped.object().zip(stream) {
            (self.objects[new].role, self.objects[new].nature) =
                (Role::Stream, self.objects[old].nature.clone());
        }
        zipped
    }

    /// Follows argparse's `add_argument`.
    fn add_option(&mut self, parser: &Value, call: &Call) {
        let flags = call.positional().filter_map(|flag| flag.value.text());
        let longest =
            flags.max_by_key(|flag| flag.len()).map(|flag| flag.trim_start_matches('-').replace('-', "_"));
        let Some(name) =
            call.keyword("dest").and_then(|dest| dest.value.text().map(str::to_owned)).or(longest)
        else {
            return;
        };
        let mut value = match (call.keyword("default"), call.value(usize::MAX, "action").text()) {
            (Some(default), _) if default.value.kind != Kind::None => default.value.clone(),
            (_, Some("store_true")) => Kind::Bool(false).into(),
            (_, Some("store_false")) => Kind::Bool(true).into(),
            _ => Value::default(),
        };
        self.christen(&mut value, &name);
        let value = value.into_default();
        self.on_setting(&name, &value, call.span, false);
        if let Some(parser) = self.object_for(parser) {
            self.set(parser, &name, value);
        }
    }

    pub fn standard_method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        if receiver.kind == Kind::Import {
            return None;
        }
        let last = call.positional().last();
        let is_dict = self.role(receiver) == Some(&Role::Dict);
        match call.name() {
            "append" | "appendleft" | "insert" => {
                self.collect(receiver, last?.value.clone(), call.owner, last?.span)
            }
            "extend" => self.extend(receiver, &last?.value, call.owner, last?.span),
            "add_argument" => self.add_option(receiver, call),
            "parse_known_args" => return Some(self.tuple(vec![receiver.clone(), Value::default()])),
            "clear" | "reset" | "pop" | "popleft" | "popitem" | "remove" => {
                self.trim(receiver);
                return Some(self.element(receiver));
            }
            "get" if is_dict => {
                let key = call.argument(0, "key")?;
                let found = self.member(receiver, key.value.text().unwrap_or(self.text(key.span)));
                return Some(found.unwrap_or_else(|| call.value(1, "default").into_default()));
            }
            "setdefault" if is_dict => {
                let (dict, key) = (self.known_object(receiver)?, call.argument(0, "key")?);
                let key = key.value.text().unwrap_or(self.text(key.span));
                let entry =
                    self.field(dict, key).cloned().unwrap_or_else(|| call.value(1, "default").into_default());
                self.set(dict, key, entry.clone());
                return Some(entry);
            }
            "update" if is_dict => {
                let (dict, named) = (self.known_object(receiver)?, self.dict_of(&call.arguments));
                for source in [call.value(0, "").object(), named.object()].into_iter().flatten() {
                    let fields = self.objects[source].fields.clone();
                    fields.into_iter().for_each(|(name, slot)| self.set(dict, &name, slot.value));
                }
            }
            "next" | "__next__" => return Some(self.element(receiver).into_varying()),
            "copy" | "__iter__" | "add_argument_group" | "add_mutually_exclusive_group" | "parse_args" => {
                return Some(receiver.clone());
            }
            "values" | "items" if is_dict => {
                let leaves = self.leaves(receiver);
                let tracked = leaves.iter().filter(|leaf| leaf.is_tracked());
                let any = tracked.clone().next().or(leaves.first()).filter(|leaf| !leaf.is_constant());
                let mut items = vec![any.cloned().unwrap_or_default()];
                match call.name() {
                    "items" => items = vec![self.tuple(vec![Kind::Plain.into(), items[0].clone()])],
                    _ => items.extend(tracked.cloned()),
                }
                return Some(self.container(Role::List, items, true));
            }
            _ => return None,
        }
        Some(Kind::Plain.into())
    }
}
