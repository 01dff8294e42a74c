//! Python's built-in functions, and PyTorch's.

use crate::source::names::{self, among};
use crate::source::python::arguments::Call;
use crate::source::python::heap::MAX_ITEMS;
use crate::source::python::value::{Kind, Role, Value};
use crate::source::record::{Grad, Sign};
use crate::source::trace::Tracer;

/// These hand on their first argument, as far as the trace cares.
const TRANSPARENT: &str = "list tuple iter reversed sorted tqdm tqdm_notebook track cycle islice vars compile \
    DistributedDataParallel DDP FSDP FullyShardedDataParallel get_peft_model convert_sync_batchnorm asdict";
const TO_PYTHON: &str = "str bool print format isinstance hasattr type repr open";

impl Tracer<'_> {
    pub fn library(&mut self, call: &Call) -> Option<Value> {
        let is_builtin = !call.path.contains('.');
        if call.path.starts_with("np.") || call.path.starts_with("numpy.") || call.path.starts_with("math.") {
            return Some(self.numeric(call));
        }
        is_builtin
            .then(|| self.builtin(call))
            .flatten()
            .or_else(|| self.autograd(call))
            .or_else(|| self.composite(call))
            .or_else(|| self.framework(call))
            .or_else(|| {
                let is_torch =
                    ["torch.", "F.", "nn.", "einops."].iter().any(|root| call.path.starts_with(root));
                let is_class = call.name().starts_with(char::is_uppercase);
                if is_class
                    && (call.is_in_nn() || is_builtin)
                    && let Some(layer) = self.layer(call)
                {
                    return Some(layer);
                }
                let is_service =
                    [".cuda.", ".distributed.", ".backends.", ".onnx.", ".jit.", ".utils.", ".init."]
                        .iter()
                        .any(|part| call.path.contains(part));
                let makes_tensor = is_torch
                    && !is_service
                    && (!is_class || call.name().ends_with("Tensor"))
                    && !among(call.name(), "save manual_seed");
                (makes_tensor || call.name() == "Variable")
                    .then(|| self.tensor_operation(call, &call.values()))
            })
    }

    fn numeric(&mut self, call: &Call) -> Value {
        let first = call.value(0, "");
        let number = match (call.name(), self.numbers(&first).as_deref()) {
            ("prod", Some(factors)) => Some(factors.iter().product()),
            ("ceil", Some([number])) => Some(number.ceil()),
            ("floor", Some([number])) => Some(number.floor()),
            _ => None,
        };
        let mut result = Value::from(number.map_or(Kind::Plain, Kind::Number));
        (result.traits.varies, result.traits.whole) = (first.traits.varies, first.traits.whole);
        result
    }

    fn builtin(&mut self, call: &Call) -> Option<Value> {
        let first = call.value(0, "");
        Some(match call.name() {
            "int" | "float" | "round" => match first.number() {
                Some(number) => Value {
                    kind: Kind::Number(if call.name() == "float" { number } else { number.trunc() }),
                    ..first
                },
                None if first.amount().is_some() && !first.is_tensor() => first,
                None => Kind::Plain.into(),
            },
            "len" => match self.items(&first) {
                Some(items) => Value::from(Kind::Number(items.len() as f64)).into_default(),
                None => Kind::Length(
                    call.positional()
                        .find_map(|set| self.text(set.span).split(['.', '[']).find_map(names::split)),
                )
                .into(),
            },
            "range" | "trange" | "xrange" => self.range(call),
            "enumerate" | "zip" => self.zipped(call),
            "next" => {
                let mut item = self.element(&first);
                item.traits.varies = true;
                item.traits.whole = item.traits.whole.filter(|_| first.object().is_some());
                item
            }
            "sum" | "max" | "min" | "abs" => {
                let values = call.values();
                let numbers: Option<Vec<f64>> = values.iter().map(Value::number).collect();
                match numbers.filter(|numbers| numbers.len() > 1) {
                    Some(numbers) => numbers
                        .into_iter()
                        .reduce(if call.name() == "min" { f64::min } else { f64::max })
                        .map_or(Kind::Plain, Kind::Number)
                        .into(),
                    None if values.iter().any(|value| !self.graphs(value).is_empty()) => {
                        self.operate(&values, false)
                    }
                    None => Kind::Plain.into(),
                }
            }
            "list" | "set" if call.arguments.is_empty() => self.container(Role::List, Vec::new(), false),
            "getattr" => {
                call.value(1, "").text().and_then(|name| self.member(&first, name)).unwrap_or_default()
            }
            name if among(name, TO_PYTHON) => Kind::Plain.into(),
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
        if let Some(stride) = call
            .positional()
            .nth(2)
            .filter(|stride| !stride.value.is_constant() || stride.value.label.is_some())
        {
            self.note_stride(stride, call.positional().nth(1).map_or("", |end| self.text(end.span)));
        }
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
            if !is_counting
                || self
                    .frame
                    .function
                    .is_some_and(|function| self.functions[function].definition.name.as_str() == "__init__")
            {
                let row = |this: &mut Self, row: usize| {
                    let index = counts.then(|| Value::from(Kind::Number(row as f64)));
                    this.tuple(
                        index.into_iter().chain(columns.iter().map(|column| column[row].clone())).collect(),
                    )
                };
                let items = (0..rows).map(|index| row(self, index)).collect();
                return self.container(Role::List, items, false);
            }
        }
        let mut parts: Vec<Value> = counts.then(|| Kind::Plain.into()).into_iter().collect();
        parts.extend(sources.iter().map(|source| self.element(source)));
        let item = self.tuple(parts);
        let loader = sources.iter().filter_map(|source| self.role(source)).find_map(|role| match role {
            Role::Loader { split, .. } => Some(Role::Loader { split: *split, is_whole: false }),
            _ => None,
        });
        self.container(loader.unwrap_or(Role::List), vec![item], true)
    }

    fn autograd(&mut self, call: &Call) -> Option<Value> {
        let mode = |enabled: Option<bool>| {
            enabled.map_or(Grad::Unsure, |enabled| if enabled { Grad::On } else { Grad::Off })
        };
        let flag = call.argument(0, "mode").map_or(Some(true), |flag| flag.value.truth());
        Some(match call.name() {
            "no_grad" => Kind::GradMode(Grad::Off).into(),
            "enable_grad" => Kind::GradMode(Grad::On).into(),
            "inference_mode" => Kind::GradMode(mode(flag.map(|flag| !flag))).into(),
            "set_grad_enabled" => {
                self.state.grad = mode(flag);
                Kind::GradMode(mode(flag)).into()
            }
            "backward" | "grad"
                if call.is_library() || call.path.contains("autograd") || &*call.path == "grad" =>
            {
                let loss = call.value(0, "outputs");
                self.run_backward(&loss, call, call.name() == "grad");
                if call.enables("create_graph") { self.operate(&[loss], true) } else { Kind::Tensor.into() }
            }
            "checkpoint" if call.arguments.len() > 1 => self.operate(&call.values(), true),
            _ => return None,
        })
    }

    /// Things made of other things: containers, wrappers and copies.
    fn composite(&mut self, call: &Call) -> Option<Value> {
        let first = call.positional().next().map(|first| first.value.clone()).unwrap_or_default();
        Some(match call.name() {
            "dict" | "Namespace" | "SimpleNamespace" | "EasyDict" | "edict" | "OrderedDict"
            | "defaultdict" => {
                if first.object().is_some() {
                    first
                } else {
                    self.dict_of(&call.arguments)
                }
            }
            "field" => call.keyword("default")?.value.clone(),
            "deque" => {
                let queue = self.container(Role::List, Vec::new(), true);
                // A long queue of graphs is as bad as a list.
                if call
                    .argument(1, "maxlen")
                    .is_some_and(|limit| limit.value.number().is_none_or(|limit| limit < 1000.0))
                {
                    self.objects[queue.object()?].trimmed = usize::MAX;
                }
                queue
            }
            "ArgumentParser" => Kind::Object(self.create(Role::Parser)).into(),
            "Sequential" => {
                let mut parts = self
                    .items(&first)
                    .filter(|_| self.role(&first) == Some(&Role::List))
                    .map_or_else(|| call.values(), <[Value]>::to_vec);
                for part in &mut parts {
                    if let Some([_, layer]) =
                        self.items(part).filter(|_| self.role(part) == Some(&Role::Tuple))
                    {
                        *part = layer.clone();
                    }
                }
                let is_open = parts.iter().any(|part| !self.role(part).is_some_and(Role::is_model));
                self.container(Role::Sequential, parts, is_open)
            }
            "ModuleList" | "ModuleDict" if call.arguments.is_empty() => {
                self.container(Role::List, Vec::new(), false)
            }
            "ModuleList" | "ModuleDict" => first,
            "Parameter" => {
                self.has_unknown_parts |=
                    first.shape.as_ref().is_none_or(|shape| shape.iter().product::<f64>() > 1e6);
                Kind::Tensor.into()
            }
            "DataParallel" => {
                self.choose("dataparallel", "true", call.span);
                self.note_devices(call);
                self.container(Role::Parallel, vec![call.value(0, "module")], false)
            }
            "deepcopy" if self.is_model(&first) => {
                self.has_unknown_parts = true;
                let is_frozen = self.known_object(&first).is_some_and(|model| self.objects[model].is_frozen);
                let copy = self.foreign_model(call);
                self.objects[copy.object()?].is_frozen = is_frozen;
                copy
            }
            "device" if call.is_library() => {
                if call.arguments.iter().any(|index| {
                    !index.value.is_constant() && names::has_word(self.text(index.span), "rank gpu")
                }) {
                    self.see(Sign::SelectsDevice, call.span);
                }
                if first.text().is_some() { first } else { Kind::Plain.into() }
            }
            name if among(name, TRANSPARENT) && !call.arguments.is_empty() => first,
            name if name.ends_with("Loss") => Kind::Object(self.create(Role::Loss)).into(),
            _ => return None,
        })
    }
}
