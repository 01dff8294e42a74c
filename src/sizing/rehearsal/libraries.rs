//! Loaders, modes, optimizers and the libraries' other calls: what the stand-ins cannot say in Python.

use std::rc::Rc;

use super::Interpreter;
use super::value::{Arguments, BY_NAME, Kind, Value, among};
use crate::memory::backbones::Backbone;
use crate::memory::tape::{FULL, Growth, Op, Tensor};

/// These hand on their first argument, as far as memory goes.
const TRANSPARENT: &str = "tqdm track compile script DistributedDataParallel convert_sync_batchnorm spectral_norm \
    weight_norm Variable scale Subset setup_dataloaders";

impl<'a> Interpreter<'a> {
    /// The class or function of `stand_ins.txt` for a library's name.
    pub(super) fn stand_in(&mut self, path: &str) -> Option<Value<'a>> {
        let (package, name) = path.rsplit_once('.')?;
        let is_ours = match name {
            "Trainer" | "LightningModule" => package.contains("lightning"),
            _ => {
                package.starts_with("torch.")
                    || package.starts_with("einops.")
                    || package.starts_with("timm.")
            }
        };
        let found = self.modules.last()?.as_ref()?.object()?.field(name).filter(|_| is_ours);
        found.filter(|found| found.object().is_some())
    }

    fn call_stand_in(&mut self, name: &str, arguments: Arguments<'a>) -> Option<Value<'a>> {
        let callee = self.modules.last()?.as_ref()?.object()?.field(name)?;
        Some(self.call_value(&callee, arguments))
    }

    /// A call of something that the code does not define.
    pub(super) fn foreign(&mut self, path: &str, arguments: Arguments<'a>) -> Option<Value<'a>> {
        let (root, name) = (path.split('.').next()?, path.rsplit('.').next()?);
        let first = arguments.listed.first().cloned().unwrap_or_default();
        let mode = |name: &str, is_on: Option<bool>| {
            Some(Value::Foreign(format!("{name}.{}", ["off", "on"][usize::from(is_on?)]).into()))
        };
        let is_enabled = |position, name| arguments.get(position, name).map_or(Some(true), Value::truth);
        match name {
            _ if among(name, TRANSPARENT) => return Some(first),
            "no_grad" | "inference_mode" => return mode("grad", is_enabled(0, "mode").map(|is_on| !is_on)),
            "enable_grad" => return mode("grad", Some(true)),
            "set_grad_enabled" => return mode("grad", is_enabled(0, "mode")).inspect(|it| self.enter(it)),
            "autocast" => return mode("autocast", is_enabled(2, "enabled").or(Some(true))),
            "is_available" => return Some(Value::Bool(path.contains("cuda"))),
            "device_count" => return Some(Value::Number(self.run.gpus.unwrap_or(1.0))),
            "device" => return Some(first),
            "deepcopy" => return Some(self.copy(&first)),
            "checkpoint" => return self.checkpoint(arguments),
            "random_split" => {
                return Some(self.list(vec![first; arguments.get(1, "lengths")?.list()?.len()]));
            }
            "instantiate" if root == "hydra" => return self.instantiate_target(&first, arguments.named),
            "Parameter" => return Some(self.tape.weight(&first.tensor()?.shape, FULL).into()),
            _ if root == "rehearsal" => return self.helper(name, &arguments),
            _ => {}
        }
        if among(root, "torchvision timm") && !path.contains("detection") && !path.contains("segmentation") {
            let name =
                if among(name, "create_model get_model") { first.text().unwrap_or(name) } else { name };
            if Backbone::named(name).is_some() && !arguments.holds(BY_NAME, "features_only") {
                return self.call_stand_in(
                    "Backbone",
                    Arguments { listed: vec![Value::Text(name.into())], ..arguments },
                );
            }
        }
        if path.starts_with("torch.nn.") && name.starts_with(char::is_uppercase) {
            let function = Value::Foreign(format!("torch.{}", name.to_lowercase()).into());
            return Some(self.make(Kind::Layer, arguments.clone().behind(function).listed, arguments.named));
        }
        match root {
            "torch" | "einops" if name != "Size" && !path.contains(".init.") => {
                self.function(name, &arguments)
            }
            "numpy" if first.tensor().is_some() || among(name, "zeros ones randn rand") => {
                self.function(name, &arguments)
            }
            _ => self.builtin(path, &arguments),
        }
    }

    /// Within a model, what is handed a tensor and is not known may be a whole network.
    pub(super) fn unknown_call(&mut self, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let is_batch =
            |value: &Value<'a>| value.tensor().is_some_and(|it| it.is_on_gpu() && it.growth().batch > 0.0);
        let takes_batch =
            arguments.listed.iter().chain(arguments.named.iter().map(|(_, it)| it)).any(is_batch);
        self.is_lost |= takes_batch && (self.running > 0 || self.output.is_none());
        self.seen.is_rough |= takes_batch;
        None
    }

    /// Turns on what a context manager or a decorator stands for.
    pub(super) fn enter(&mut self, manager: &Value<'a>) {
        let Value::Foreign(name) = manager else { return };
        match &**name {
            "grad.off" | "torch.no_grad" | "torch.inference_mode" => self.tape.no_grad = true,
            "grad.on" => self.tape.no_grad = false,
            "autocast.on" | "autocast.off" => {
                self.tape.autocast = name.ends_with("on") && self.run.autocast != Some(false)
            }
            _ => {}
        }
    }

    /// A method that the code does not define.
    pub(super) fn method(
        &mut self,
        owner: &Value<'a>,
        name: &str,
        arguments: Arguments<'a>,
    ) -> Option<Value<'a>> {
        match (owner, name) {
            (Value::Tensor(_) | Value::Unknown, "backward") => {
                self.backward(arguments.listed.first().unwrap_or(owner), owner)
            }
            (Value::Tensor(_), _) => return self.function(name, &arguments.behind(owner.clone())),
            (_, "step") => self.tape.step(self.run.optimizer),
            (_, "zero_grad") => self.tape.zero_grad(),
            (Value::Unknown, "prepare" | "setup") if arguments.listed.len() > 1 => {
                return Some(self.list(arguments.listed));
            }
            (Value::Unknown, "prepare" | "scale") => return arguments.listed.first().cloned(),
            (Value::Unknown, "autocast") => return Some(Value::Foreign("autocast.on".into())),
            (Value::Object(model), _) if matches!(model.kind, Kind::Instance | Kind::Layer) => {
                return self.model_method(model, name, &arguments);
            }
            _ => return self.builtin_method(owner, name, &arguments),
        }
        Some(Value::None)
    }

    fn copy(&mut self, value: &Value<'a>) -> Value<'a> {
        self.each_tensor(value, true, &mut |this, tensor| match tensor.is_weight() {
            true => this.tape.weight(&tensor.shape, tensor.width()),
            false => tensor.clone(),
        })
    }

    /// Hydra's way to call what a section's `_target_` names.
    fn instantiate_target(
        &mut self,
        section: &Value<'a>,
        more: Vec<(Rc<str>, Value<'a>)>,
    ) -> Option<Value<'a>> {
        let Some(target) = section.object().and_then(|it| it.field("_target_")) else {
            return Some(section.clone());
        };
        let (module, name) = target.text()?.rsplit_once('.')?;
        let module = self.resolve(module);
        let callee = self.attribute(&module, name)?;
        let entries = section.object()?.named().into_iter().filter(|(key, _)| !key.starts_with('_'));
        let built = entries.map(|(key, it)| {
            (key, self.nested(|this| this.instantiate_target(&it, Vec::new())).unwrap_or_default())
        });
        let named = built.chain(more).collect();
        Some(self.call_value(&callee, Arguments { listed: Vec::new(), named }))
    }

    /// What the stand-ins import from `rehearsal`.
    fn helper(&mut self, name: &str, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let first = arguments.listed.first().cloned().unwrap_or_default();
        Some(match name {
            "weight" => {
                let shape = arguments.sizes(0).filter(|shape| shape.iter().all(|size| *size >= 0.0));
                // A layer of unknown size matters only if it runs.
                self.tape.weight(&shape?, FULL).into()
            }
            "batches" => {
                self.drawn = arguments.number(1, "");
                let batch = self.drawn.map(|size| self.collated(&first, size)).unwrap_or_default();
                self.stream(batch)
            }
            "on_gpu" => self.each_tensor(&first, false, &mut |this, tensor| this.tape.moved(tensor, true)),
            "rough" => Value::Bool(!std::mem::replace(&mut self.seen.is_rough, true)),
            "features" => Value::Number(Backbone::named(first.text()?)?.features),
            "millions" => Value::Number(Backbone::named(first.text()?)?.millions),
            "backbone" => {
                let operands = arguments.tensor(1, "").zip(arguments.tensor(2, ""));
                self.is_lost |= operands.is_none();
                self.seen.layers += 1;
                Backbone::named(first.text()?)?.run(&mut self.tape, operands?.0, operands?.1).into()
            }
            // DataParallel's first GPU works on its share, and then gets the results of all.
            "scatter" | "gather" => {
                let gpus = arguments.number(1, "")?.max(1.0);
                self.each_tensor(&first, false, &mut |this, tensor| {
                    let mut shape = tensor.shape.to_vec();
                    let factor = if name == "gather" { gpus } else { 1.0 / gpus };
                    shape.iter_mut().take(1).for_each(|rows| *rows = (*rows * factor).ceil());
                    let op = Op {
                        inputs: &[tensor],
                        is_in_place: name == "scatter" || gpus == 1.0,
                        ..Op::default()
                    };
                    this.tape.apply(&shape, tensor.width(), op)
                })
            }
            _ => return None,
        })
    }

    /// A copy of lists and dictionaries, with each tensor in them changed.
    fn each_tensor(
        &mut self,
        value: &Value<'a>,
        enters_instances: bool,
        change: &mut dyn FnMut(&mut Self, &Tensor) -> Tensor,
    ) -> Value<'a> {
        self.nested(|this| match value {
            Value::Tensor(tensor) => change(this, tensor).into(),
            Value::Object(it)
                if matches!(
                    (it.kind, enters_instances),
                    (Kind::List | Kind::Dict, _) | (Kind::Instance, true)
                ) =>
            {
                let items = it
                    .items
                    .borrow()
                    .clone()
                    .iter()
                    .map(|item| this.each_tensor(item, enters_instances, change))
                    .collect();
                let fields = it
                    .named()
                    .into_iter()
                    .map(|(key, field)| (key, this.each_tensor(&field, enters_instances, change)))
                    .collect();
                this.make(it.kind, items, fields)
            }
            _ => value.clone(),
        })
    }

    fn collated(&mut self, sample: &Value<'a>, batch: f64) -> Value<'a> {
        self.each_tensor(sample, false, &mut |this, tensor| {
            let shape = [&[batch], &tensor.shape[..]].concat();
            this.tape.fresh(&shape, tensor.width(), Growth::with_batch(batch), false)
        })
    }
}
