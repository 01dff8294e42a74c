//! Models, loaders, modes and optimizers: what the stand-ins cannot say in Python.

use std::collections::HashSet;
use std::rc::Rc;

use super::calls::member;
use super::value::{Arguments, Kind, Object, Value, among};
use super::{Interpreter, MAX_ITEMS};
use crate::memory::backbones::Backbone;
use crate::memory::tape::{FULL, Growth, HALF, INDEX, MASK, Op, Tensor};

/// These hand on their first argument, as far as memory goes.
const TRANSPARENT: &str = "tqdm track compile script DistributedDataParallel convert_sync_batchnorm spectral_norm \
    weight_norm Variable scale Subset setup_dataloaders";
/// What stands for an input whose size nothing states.
const PRESUMED_SIDE: f64 = 256.0;
const PRESUMED_VOLUME_SIDE: f64 = 64.0;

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
            if Backbone::named(name).is_some() && !arguments.holds(99, "features_only") {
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

    /// The list or dictionary that a container of layers keeps them in.
    pub(super) fn contents(&self, container: &Value<'a>) -> Option<Value<'a>> {
        container.object().filter(|it| matches!(it.kind, Kind::Instance))?.field("_modules")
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

    fn model_method(
        &mut self,
        model: &Rc<Object<'a>>,
        name: &str,
        arguments: &Arguments<'a>,
    ) -> Option<Value<'a>> {
        let owner = Value::Object(model.clone());
        match name {
            "eval" | "train" => {
                self.is_evaluating =
                    name == "eval" || arguments.get(0, "mode").and_then(Value::truth) == Some(false)
            }
            "half" | "bfloat16" | "to" | "cuda" | "float" => {
                let width = if among(name, "half bfloat16") { Some(HALF) } else { width_in(arguments) };
                width
                    .into_iter()
                    .for_each(|width| self.weights(&owner).iter().for_each(|it| it.set_width(width)));
            }
            "requires_grad_" => {
                let trains = arguments.get(0, "requires_grad").and_then(Value::truth) != Some(false);
                self.weights(&owner).iter().for_each(|weight| weight.set_trains(trains));
            }
            "parameters" => {
                let weights = self.weights(&owner);
                return Some(self.list(weights.into_iter().map(Value::Tensor)));
            }
            "children" => {
                let fields = model.named().into_iter().map(|(_, field)| field);
                let children = fields.filter(|it| matches!(it.kind(), Some(Kind::Instance | Kind::Layer)));
                return self.contents(&owner).or_else(|| Some(self.list(children)));
            }
            "add_module" | "register_buffer" | "register_parameter" => {
                model.set(arguments.get(0, "name")?.text()?, arguments.listed.get(1)?.clone());
            }
            "save_hyperparameters" => {
                let given = self.frame.scope.object()?.named();
                model.set("hparams", self.make(Kind::Dict, Vec::new(), given));
            }
            "apply" => {}
            _ if self.contents(&owner).is_some() => {
                return self.builtin_method(&self.contents(&owner)?, name, arguments);
            }
            _ => return self.running.checked_sub(1).and_then(|_| self.unknown_call(arguments)),
        }
        Some(owner)
    }

    /// A value and all that it holds, each once, in the order in which they were set.
    fn parts(&mut self, whole: &Value<'a>) -> Vec<Value<'a>> {
        let (mut pending, mut found, mut seen) = (vec![whole.clone()], Vec::new(), HashSet::new());
        while let Some(part) = pending.pop().filter(|_| !self.is_over()) {
            self.steps += 1;
            match &part {
                Value::Object(it)
                    if matches!(it.kind, Kind::Instance | Kind::List | Kind::Dict)
                        && seen.insert(Rc::as_ptr(it)) =>
                {
                    let inner =
                        it.fields.borrow().values().chain(&*it.items.borrow()).cloned().collect::<Vec<_>>();
                    pending.extend(
                        inner.into_iter().rev().filter(|it| it.object().is_some() || it.tensor().is_some()),
                    );
                }
                Value::Tensor(_) => {}
                _ => continue,
            }
            found.push(part);
        }
        found
    }

    fn weights(&mut self, model: &Value<'a>) -> Vec<Tensor> {
        self.parts(model).iter().filter_map(Value::tensor).filter(|it| it.is_weight()).cloned().collect()
    }

    fn copy(&mut self, value: &Value<'a>) -> Value<'a> {
        self.nested(|this| match value {
            Value::Tensor(weight) if weight.is_weight() => {
                this.tape.weight(&weight.shape, weight.width()).into()
            }
            Value::Object(it) if matches!(it.kind, Kind::Instance | Kind::List | Kind::Dict) => {
                let items = it.items.borrow().clone().iter().map(|item| this.copy(item)).collect();
                let fields = it.named().into_iter().map(|(name, field)| (name, this.copy(&field))).collect();
                this.make(it.kind, items, fields)
            }
            _ => value.clone(),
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

    /// Calls `forward`. Like PyTorch, it holds the arguments until that returns.
    pub(super) fn run_model(&mut self, model: &Value<'a>, mut arguments: Arguments<'a>) -> Option<Value<'a>> {
        if member(&model.object()?.item(0), "forward").is_none() {
            return self.unknown_call(&arguments);
        }
        let (is_outermost, autocast) = (self.running == 0, self.tape.autocast);
        if is_outermost {
            self.begin_pass(model, &mut arguments);
            self.tape.autocast = self.run.autocast.unwrap_or(autocast);
            self.seen.autocasts |= self.tape.autocast;
        }
        self.running += 1;
        let result = self.call_method(model, "forward", arguments.clone())?;
        self.running -= 1;
        self.tape.autocast = autocast;
        if is_outermost {
            self.passes += 1;
            // A view without storage of its own, so that it keeps only the graph.
            let output =
                self.parts(&result).iter().filter_map(Value::tensor).find(|it| it.is_on_gpu()).cloned();
            self.output = output.map(|output| self.tape.resized(&output, &[])).or(self.output.take());
        }
        Some(result)
    }

    fn begin_pass(&mut self, model: &Value<'a>, arguments: &mut Arguments<'a>) {
        let Some(first) = arguments.listed.first_mut() else { return };
        if !first.is_known() {
            *first = self.presumed_input(model).map(Value::Tensor).unwrap_or_default();
        }
        let Value::Tensor(input) = first else { return };
        // A framework that is not followed has moved it.
        *input = self.tape.moved(input, true);
        if input.growth().batch == 0.0 {
            input.set_batch(input.shape.first().copied().unwrap_or(1.0));
        }
        if !input.needs_grad() && self.seen.inputs.len() < MAX_ITEMS {
            self.seen.inputs.push(input.shape.to_vec());
        }
    }

    /// A batch for a model whose data the code does not show, going by its first layer and the run's settings.
    fn presumed_input(&mut self, model: &Value<'a>) -> Option<Tensor> {
        let takes = self.parts(model).iter().find_map(|part| part.object()?.field("takes")?.numbers())?;
        let [features, axes] = takes[..] else { return None };
        let evaluated = self.run.eval_batch.filter(|_| self.is_evaluating || self.tape.no_grad);
        let batch = self.drawn.or(evaluated).or(self.run.batch)?;
        let (sides, length) = (self.run.sides.clone(), self.run.length);
        let (sample, is_stated) = match axes {
            0.0 => (vec![features], true),
            ..0.0 if features == 0.0 => (vec![length.unwrap_or(PRESUMED_SIDE)], length.is_some()),
            ..0.0 => (vec![length.unwrap_or(PRESUMED_SIDE), features], length.is_some()),
            1.0 => (vec![features, length.unwrap_or(16.0 * PRESUMED_SIDE)], length.is_some()),
            _ if sides.len() == axes as usize => ([vec![features], sides].concat(), true),
            2.0 => (vec![features, PRESUMED_SIDE, PRESUMED_SIDE], false),
            _ => ([&[features], &[PRESUMED_VOLUME_SIDE; 3][..]].concat(), false),
        };
        self.seen.presumes_size |= !is_stated;
        let (shape, width) = ([vec![batch], sample].concat(), if features == 0.0 { INDEX } else { FULL });
        Some(self.tape.fresh(&shape, width, Growth { batch, is_pairwise: false }, true))
    }

    fn backward(&mut self, given: &Value<'a>, owner: &Value<'a>) {
        let loss = owner.tensor().or(given.tensor()).filter(|loss| loss.needs_grad()).cloned();
        let Some(loss) = loss.or(self.output.take()) else { return };
        self.tape.backward(&loss);
        self.seen.trained_batch = Some(loss.growth().batch);
        self.backward_passes += 1;
    }

    fn checkpoint(&mut self, mut arguments: Arguments<'a>) -> Option<Value<'a>> {
        let function = (!arguments.listed.is_empty()).then(|| arguments.listed.remove(0))?;
        arguments.named.retain(|(name, _)| !among(name, "use_reentrant preserve_rng_state"));
        self.tape.begin_checkpoint();
        let result = self.call_value(&function, arguments.clone());
        let inputs: Vec<&Tensor> = arguments.listed.iter().filter_map(Value::tensor).collect();
        self.is_lost |= result.tensor().is_none();
        Some(self.tape.end_checkpoint(&inputs, result.tensor()?).into())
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
            "on_gpu" => self.each_tensor(&first, &mut |this, tensor| this.tape.moved(tensor, true)),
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
                self.each_tensor(&first, &mut |this, tensor| {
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

    fn each_tensor(
        &mut self,
        value: &Value<'a>,
        change: &mut dyn FnMut(&mut Self, &Tensor) -> Tensor,
    ) -> Value<'a> {
        self.nested(|this| match value {
            Value::Tensor(tensor) => change(this, tensor).into(),
            Value::Object(it) if matches!(it.kind, Kind::List | Kind::Dict) => {
                let items =
                    it.items.borrow().clone().iter().map(|item| this.each_tensor(item, change)).collect();
                let fields = it
                    .named()
                    .into_iter()
                    .map(|(key, field)| (key, this.each_tensor(&field, change)))
                    .collect();
                this.make(it.kind, items, fields)
            }
            _ => value.clone(),
        })
    }

    fn collated(&mut self, sample: &Value<'a>, batch: f64) -> Value<'a> {
        self.each_tensor(sample, &mut |this, tensor| {
            let shape = [&[batch], &tensor.shape[..]].concat();
            this.tape.fresh(&shape, tensor.width(), Growth { batch, is_pairwise: false }, false)
        })
    }
}

/// The width of the format that is among a call's arguments.
pub fn width_in(arguments: &Arguments<'_>) -> Option<f64> {
    let mut values = arguments.listed.iter().chain(arguments.keyword("dtype"));
    values.find_map(
        |value| if let Value::Foreign(path) = value { width_of(path.rsplit('.').next()?) } else { None },
    )
}

pub fn width_of(format: &str) -> Option<f64> {
    match format {
        "float" | "float32" => Some(FULL),
        "half" | "float16" | "bfloat16" => Some(HALF),
        "long" | "int64" | "int" => Some(INDEX),
        "bool" | "byte" | "uint8" => Some(MASK),
        _ => None,
    }
}
