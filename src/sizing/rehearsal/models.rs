//! What `nn.Module` does for a model, and the passes through one.

use std::collections::HashSet;
use std::rc::Rc;

use super::calls::member;
use super::functions::{width_in, width_of};
use super::value::{Arguments, Kind, Object, Value, among};
use super::{Interpreter, MAX_ITEMS};
use crate::memory::tape::{FULL, Growth, INDEX, Tensor};

/// What stands for an input whose size nothing states.
const PRESUMED_SIDE: f64 = 256.0;
const PRESUMED_VOLUME_SIDE: f64 = 64.0;

impl<'a> Interpreter<'a> {
    /// The list or dictionary that a container of layers keeps them in.
    pub(super) fn contents(&self, container: &Value<'a>) -> Option<Value<'a>> {
        container.object().filter(|it| matches!(it.kind, Kind::Instance))?.field("_modules")
    }

    pub(super) fn model_method(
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
                let width = width_of(name).or(width_in(arguments));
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
        Some(self.tape.fresh(&shape, width, Growth::with_batch(batch), true))
    }

    pub(super) fn backward(&mut self, given: &Value<'a>, owner: &Value<'a>) {
        let loss = owner.tensor().or(given.tensor()).filter(|loss| loss.needs_grad()).cloned();
        let Some(loss) = loss.or(self.output.take()) else { return };
        self.tape.backward(&loss);
        self.seen.trained_batch = Some(loss.growth().batch);
        self.backward_passes += 1;
    }

    pub(super) fn checkpoint(&mut self, mut arguments: Arguments<'a>) -> Option<Value<'a>> {
        let function = (!arguments.listed.is_empty()).then(|| arguments.listed.remove(0))?;
        arguments.named.retain(|(name, _)| !among(name, "use_reentrant preserve_rng_state"));
        self.tape.begin_checkpoint();
        let result = self.call_value(&function, arguments.clone());
        let inputs: Vec<&Tensor> = arguments.listed.iter().filter_map(Value::tensor).collect();
        self.is_lost |= result.tensor().is_none();
        Some(self.tape.end_checkpoint(&inputs, result.tensor()?).into())
    }
}
