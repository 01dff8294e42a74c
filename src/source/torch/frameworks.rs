//! Loaders, optimizers, trainers and checkpoints.

use std::rc::Rc;

use super::models::is_language_model;
use super::value::{OPTIMIZER, Thing};
use crate::settings::names::optimizer;
use crate::source::names::{self, among};
use crate::source::python::{Argument, Call, Kind, ObjectId, Role, Value};
use crate::source::record::{Change, Grad, Sign, Split};
use crate::source::trace::{Frame, Tracer};
use crate::source::{Origin, Span};

/// What `TrainingArguments` uses for a batch size that is not given.
const TRAINER_BATCH: f64 = 8.0;

/// Data sets whose images have 32 pixels a side at most, and the largest batch of them that is no burden.
const THUMBNAILS: &str = "MNIST FashionMNIST KMNIST EMNIST QMNIST USPS CIFAR10 CIFAR100 SVHN";
const THUMBNAIL_BATCH: f64 = 2048.0;

/// What one `torch.load` returned.
pub struct Checkpoint {
    span: Span,
    on_gpu: bool,
    change: Option<Change>,
    /// The variable that it was first assigned to.
    pub holder: Option<(ObjectId, Rc<str>)>,
    is_restored: bool,
    /// It says where to load to, or it loads a data set's sample, which was not saved from the GPU.
    has_location: bool,
    is_repeated: bool,
    /// It is run as it is, so the file holds a whole model.
    pub(super) is_model: bool,
}

impl Tracer<'_> {
    pub(super) fn framework(&mut self, call: &Call) -> Option<Value> {
        let name = call.name();
        if name.ends_with("Loader") || call.keyword("batch_size").is_some() && names::is_loader(name) {
            return Some(self.loader(call));
        }
        if let Some(kind) = optimizer_kind(call) {
            self.choose("optimizer", kind, call.span);
            return Some(Kind::Object(self.create(OPTIMIZER)).into());
        }
        match name {
            "load" if &*call.path == "torch.load" => Some(self.load(call)),
            "from_pretrained" | "from_config" => self.pretrained(call),
            "load" if call.path.ends_with("hub.load") && self.text(call.span).contains("yolo") => {
                let model = self.foreign_model(call);
                self.objects[model.object()?].nature.maker = Some("YOLO".into());
                Some(model)
            }
            "to_dense_adj" => {
                self.see(Sign::AllPairs, call.span);
                None
            }
            _ if among(name, THUMBNAILS) => {
                let mut set = Value::default();
                set.marks.is_tiny = !self.parsed.iter().any(|parsed| parsed.listing.text.contains("Resize"));
                Some(set)
            }
            "YOLO" => Some(self.foreign_model(call)),
            _ if name.ends_with("TrainingArguments") || among(name, "SFTConfig DPOConfig GRPOConfig") => {
                Some(self.training_arguments(call))
            }
            _ if name.ends_with("Trainer") => Some(self.trainer(call)),
            _ if name.ends_with("Config") => Some(self.dict_of(&call.arguments)),
            _ => None,
        }
    }

    fn loader(&mut self, call: &Call) -> Value {
        let set = call.argument(0, "dataset");
        let in_text = |text: &str| names::in_text(text).take(12).find_map(names::split);
        let of_set = set.and_then(|set| {
            names::split(set.value.label())
                .or_else(|| in_text(self.text(set.span)).filter(|_| !self.text(set.span).contains('=')))
        });
        let shuffled = call
            .keyword("shuffle")
            .filter(|shuffle| shuffle.value.truth() == Some(true))
            .map(|_| Split::Training);
        let flagged = call.keyword("train").or(call.keyword("is_train")).and_then(|flag| flag.value.truth());
        let flagged = flagged.map(|trains| if trains { Split::Training } else { Split::Evaluation });
        let split = self.named_split().or(of_set).or(flagged).or(shuffled);
        let mut is_whole = false;
        if let Some(batch) = call.argument(1, "batch_size") {
            let text = self.text(batch.span);
            is_whole = batch.value.kind == Kind::Library(Thing::Length)
                || text.starts_with("len(") && text.ends_with(')') && text.matches('(').count() == 1;
            if is_whole && split == Some(Split::Evaluation) {
                self.see(Sign::WholeSetLoader, batch.span);
            } else if is_whole && split == Some(Split::Training) {
                self.see(Sign::WholeTrainingLoader, batch.span);
            } else if !is_whole {
                let is_tiny = set.is_some_and(|set| set.value.marks.is_tiny)
                    && batch.value.number().is_some_and(|size| size <= THUMBNAIL_BATCH);
                if is_tiny && split == Some(Split::Evaluation) {
                    self.see(Sign::TinyEvaluation, batch.span);
                }
                let quantity = if split == Some(Split::Evaluation) { "eval_batch" } else { "batch" };
                self.note_quantity(quantity, &batch.value, batch.span, split.is_some());
            }
        }
        if call.path.contains("torch_geometric") {
            self.see(Sign::VariableSize, call.span);
        }
        let (loader, mut batch) = (self.create(Role::Stream), Value::default());
        batch.marks.whole = split.filter(|_| is_whole);
        (self.objects[loader].items, self.objects[loader].nature.mode) = (vec![batch], split);
        Kind::Object(loader).into()
    }

    fn pretrained(&mut self, call: &Call) -> Option<Value> {
        let class = self.text(call.owner);
        if names::mentions(class, "Tokenizer Processor Extractor Config Scheduler") {
            return None;
        }
        if let Some(name) = call.argument(0, "pretrained_model_name_or_path")
            && let Some(text) = name.value.text()
        {
            self.choose("model", text, name.span);
        }
        // A pipeline runs its models without autograd.
        if class.contains("Pipeline") {
            return None;
        }
        let model = self.foreign_model(call);
        let nature = &mut self.objects[model.object()?].nature;
        let formats = "dtype torch_dtype quantization_config load_in_8bit load_in_4bit **";
        nature.is_uncast = !formats.split(' ').any(|keyword| call.enables(keyword));
        nature.on_gpu =
            call.value(usize::MAX, "device_map").text().filter(|it| it.starts_with("cuda")).map(|_| true);
        if call.enables("output_hidden_states") || call.enables("output_attentions") {
            let flag = Value { origin: Some(call.span), ..Kind::Bool(true).into() };
            self.set(model.object()?, "output_hidden_states", flag);
        }
        Some(model)
    }

    fn training_arguments(&mut self, call: &Call) -> Value {
        let strategy = call.keyword("eval_strategy").or(call.keyword("evaluation_strategy"));
        let evaluates =
            strategy.is_some_and(|strategy| strategy.value.text() != Some("no")) || call.enables("do_eval");
        let is_given = |name: &str| call.keyword(name).or(call.keyword("**")).is_some();
        let default = Value::from(Kind::Number(TRAINER_BATCH));
        if !is_given("per_device_train_batch_size") && !is_given("per_gpu_train_batch_size") {
            self.note_quantity("batch_per_gpu", &default, call.span, true);
        }
        if evaluates && !is_given("per_device_eval_batch_size") && !is_given("per_gpu_eval_batch_size") {
            self.note_quantity("eval_batch", &default, call.span, true);
        }
        if call.keyword("optim").is_none() {
            self.choose("optimizer", "adam", call.span);
        }
        self.dict_of(&call.arguments)
    }

    fn trainer(&mut self, call: &Call) -> Value {
        self.note_callbacks(call);
        let settings = call.value(1, "args");
        let mut setting =
            |name: &str| self.member(&settings, name).filter(|value| value.usual_truth() != Some(false));
        let offloading = ["eval_accumulation_steps", "batch_eval_metrics", "prediction_loss_only"];
        let offloads = offloading.into_iter().any(|name| setting(name).is_some());
        let generates = setting("predict_with_generate").is_some();
        if let Some(metrics) = call.keyword("compute_metrics").filter(|_| call.enables("compute_metrics"))
            && !offloads
            && !call.enables("preprocess_logits_for_metrics")
        {
            self.see(Sign::FrameworkCollects, metrics.span);
            let model = call.value(0, "model");
            let maker =
                model.object().and_then(|model| self.objects[model].nature.maker.clone()).unwrap_or_default();
            if let Some(span) = self.member(&model, "output_hidden_states").and_then(|flag| flag.origin) {
                self.see(Sign::FrameworkCollectsLarge, span);
            } else if is_language_model(&maker) && !generates {
                self.see(Sign::FrameworkCollectsLarge, metrics.span);
            }
        }
        if call.enables("eval_dataset") {
            self.see(Sign::FrameworkEvaluates, call.span);
        }
        let trainer = self.create(Role::Plain);
        self.objects[trainer].nature.maker = Some("Trainer".into());
        Kind::Object(trainer).into()
    }

    pub(super) fn trainer_method(&mut self, receiver: &Value, call: &Call) -> Option<Value> {
        let is_made =
            self.object_of(receiver).is_some_and(|it| it.nature.maker.as_deref() == Some("Trainer"));
        if !is_made && !names::has_word(self.text(call.owner), "trainer learn learner") {
            return None;
        }
        if among(call.name(), "train fit fit_one_cycle fine_tune") {
            self.see(Sign::Trains, call.span);
            self.state.has_trained = true;
            self.loops.open.iter().for_each(|open| self.record.loops[open.index].trains = true);
            self.note_work_after_loading();
        } else if among(call.name(), "evaluate predict validate test") {
            self.mark_visit(|visit| (visit.scope, visit.grad) = (Some(Split::Evaluation), Grad::Off));
        }
        None
    }

    /// Ultralytics returns every frame's result in one list unless it is asked for a stream.
    pub(super) fn predicts_stream(&mut self, model: ObjectId, call: &Call) -> Option<Value> {
        let source = call.value(0, "source").text()?.to_ascii_lowercase();
        let is_many = [".mp4", ".mov", ".avi", ".mkv", ".webm", "/"].iter().any(|end| source.ends_with(end))
            || source.starts_with("rtsp:");
        if is_many
            && !call.enables("stream")
            && self.objects[model].nature.maker.as_deref().is_some_and(|maker| maker.ends_with("YOLO"))
        {
            self.see(Sign::KeepsTensors, call.span);
        }
        None
    }

    fn load(&mut self, call: &Call) -> Value {
        let location = call.argument(1, "map_location");
        let with_location = |last: &Argument| {
            Change::Replace(last.span, format!("{}, map_location=\"cpu\"", self.text(last.span)))
        };
        let change = match location {
            Some(location) => Some(Change::Replace(location.span, "\"cpu\"".to_owned())),
            None => call.arguments.last().map(with_location),
        };
        let has_location = location.or(call.keyword("**")).is_some();
        let (is_sample, is_repeated) = (self.is_giving_sample(), self.is_repeated());
        let on_gpu = location.is_none_or(|location| {
            let text = self.text(location.span);
            !text.contains("cpu")
                && location.value.text() != Some("cpu")
                && (text.contains("cuda") || text.contains("device"))
        });
        self.checkpoints.push(Checkpoint {
            span: call.span,
            on_gpu,
            change,
            holder: None,
            is_restored: false,
            has_location: has_location || is_sample,
            is_repeated,
            is_model: false,
        });
        let mut checkpoint = Value::default();
        checkpoint.marks.checkpoint = Some(self.checkpoints.len() - 1);
        checkpoint
    }

    /// Only weights that are copied into a model are on the GPU twice.
    pub(super) fn judge_checkpoints(&mut self) {
        for Checkpoint { span, change, is_restored, has_location, is_model, is_repeated, .. } in
            std::mem::take(&mut self.checkpoints)
        {
            self.note_made(span, is_repeated && is_model);
            if !has_location && (is_restored || !is_model) {
                let is_safe = is_restored || self.parsed[span.listing].listing.origin != Origin::File;
                self.see_with(Sign::LoadWithoutMapLocation, span, change.filter(|_| is_safe));
            }
        }
    }

    pub(super) fn note_restoring(&mut self, call: &Call) {
        if let Some(checkpoint) = call.value(0, "state_dict").marks.checkpoint {
            self.checkpoints[checkpoint].is_restored = true;
        }
    }

    /// Notes each restored checkpoint that a live variable still holds while the model works.
    pub(super) fn note_work_after_loading(&mut self) {
        for index in self.checkpoints.len().saturating_sub(8)..self.checkpoints.len() {
            let Checkpoint {
                span, on_gpu: true, holder: Some((scope, name)), is_restored: true, change, ..
            } = &self.checkpoints[index]
            else {
                continue;
            };
            let is_live = self.objects[*scope].outer.is_none()
                || self.callers.iter().chain([&self.frame]).any(|frame| frame.scope == *scope);
            if is_live && self.field(*scope, name).is_some_and(|value| value.marks.checkpoint == Some(index))
            {
                self.see_with(Sign::CheckpointKept, *span, change.clone());
            }
        }
    }

    /// The kind of work that the names around a statement suggest for a loader made there.
    pub(super) fn named_split(&self) -> Option<Split> {
        let frames = || std::iter::once(&self.frame).chain(self.callers.iter().rev());
        let function =
            |frame: &Frame| frame.function.map(|function| self.functions[function].definition.name.as_str());
        frames().find_map(|frame| frame.target.as_deref().and_then(names::split)).or_else(|| {
            frames()
                .filter_map(function)
                .filter(|name| names::is_loader(name) || names::work(name) == Some(Split::Evaluation))
                .find_map(names::work)
        })
    }
}

fn optimizer_kind(call: &Call) -> Option<&'static str> {
    let name = call.name();
    let is_class = name.starts_with(char::is_uppercase) && !call.arguments.is_empty();
    let kind = is_class.then(|| optimizer(name)).flatten()?.kind;
    // `MillionSongs` and `Lambert` only hold an optimizer's name.
    let name = name.to_ascii_lowercase();
    (name.contains("adam") || name.ends_with(kind)).then_some(())?;
    Some(
        if kind == "sgd"
            && call.argument(2, "momentum").is_some_and(|momentum| momentum.value.number() != Some(0.0))
        {
            "sgd-momentum"
        } else {
            kind
        },
    )
}
