//! Tells from its use that something is a model, whatever it is called.
//!
//! Some uses come only after the call, as when its result goes into a loss. The trace is then made once more.

use std::collections::HashSet;
use std::rc::Rc;

use crate::source::names::{self, has_word, mentions};
use crate::source::python::{Argument, Call, Kind, Value};
use crate::source::trace::Tracer;
use crate::source::{Origin, Span};

/// Keywords that only a model's `forward` takes.
const INPUTS: &str = "input_ids attention_mask pixel_values inputs_embeds input_values decoder_input_ids";
/// Words in the names of methods that run a part of a model and, unlike `generate`, leave autograd on.
const ENCODES: &str = "encode encoder forward features backbone";
const OTHER_PARTS: &str = "decode decoder embed embeddings head visual";
/// What makes, and what people call, things that are used like a model and record no graph.
const OTHER_MAKERS: &str = "ipeline Tokenizer Processor transforms Compose Random metrics kornia whisper";
const OTHER_NAMES: &str = "pipe pipeline tokenizer tok processor transform transforms aug augment metric acc \
    preprocess normalize resize scaler env session predict predictor infer inference generate sample \
    mixup cutmix crop pad flip denorm denormalize unnormalize noise psnr ssim iou dice accuracy score show imshow plot \
    layer block blk stage";
/// Words in the names of functions that return numbers or text.
const FIGURES: &str = "acc accuracy metric metrics score psnr ssim iou dice f auc wer bleu error count decode numpy np pil \
    image list item cpu text eval evaluate train test validate";
/// Methods of arrays, tables and strings, whose results may go into a loss too.
const CONVERSIONS: &str = "astype reshape dot multiply fillna map filter get pop read format join split";

#[derive(Default)]
pub struct Usage {
    /// The calls of what the code does not define, and that were not taken for a model's.
    calls: Vec<Unknown>,
    /// The names of what proved to be models.
    models: HashSet<Rc<str>>,
}

pub(super) struct Unknown {
    pub path: Rc<str>,
    pub span: Span,
    pub is_repeated: bool,
    may_be_pass: bool,
    takes_gpu_data: bool,
    /// It is given a model's output that has not left the GPU.
    takes_output: bool,
}

impl Usage {
    /// What to start a second trace with, if that would see more.
    pub(super) fn lesson(&self) -> Option<Self> {
        let is_missed = |call: &Unknown| call.may_be_pass && self.models.contains(names::last(&call.path));
        self.calls.iter().any(is_missed).then(|| Self { calls: Vec::new(), models: self.models.clone() })
    }

    /// The unknown call that gave a value.
    pub(super) fn maker(&self, value: &Value) -> Option<&Unknown> {
        self.calls.get(value.marks.source?)
    }

    /// Notes that `model` was used as only a model is.
    pub(super) fn learn(&mut self, model: &Value) {
        self.models.insert(names::last(model.label()).into());
    }

    /// Notes that `output` was used as only a model's output is.
    pub(super) fn learn_from(&mut self, output: &Value) {
        if let Some(call) = self.maker(output).filter(|call| call.may_be_pass && !output.is_tracked()) {
            self.models.insert(names::last(&call.path).into());
        }
    }

    pub(super) fn is_no_model(&self, value: &Value) -> bool {
        self.maker(value).is_some_and(|maker| mentions(&maker.path, OTHER_MAKERS))
    }
}

impl Tracer<'_> {
    /// Remembers a call of unknown kind, and returns the mark for its result.
    pub(super) fn note_unknown(&mut self, callee: &Value, receiver: Option<&Value>, call: &Call) -> usize {
        let (may_be_pass, is_repeated) = (self.may_be_pass(callee, receiver, call), self.is_repeated());
        let (path, takes_gpu_data) = (call.path.clone(), self.takes_gpu_data(call));
        let is_output = |it: &Argument| it.value.marks.pass.is_some() && it.value.marks.on_gpu != Some(false);
        let (span, takes_output) = (call.span, call.arguments.iter().any(is_output));
        self.usage.calls.push(Unknown { path, span, is_repeated, may_be_pass, takes_gpu_data, takes_output });
        if mentions(&call.path, "Pipeline pipeline")
            && (receiver.is_none() || call.name().starts_with("from_"))
        {
            let is_maker = callee.born == 0 && self.usage.maker(callee).is_none();
            self.note_made(call.span, is_repeated && is_maker);
        }
        self.usage.calls.len() - 1
    }

    fn takes_gpu_data(&self, call: &Call) -> bool {
        let is_made_there = |value: &Value| self.usage.maker(value).is_some_and(|maker| maker.takes_gpu_data);
        let mut inputs = call.arguments.iter().flat_map(|argument| self.leaves(&argument.value));
        inputs.any(|input| input.marks.on_gpu.unwrap_or_else(|| is_made_there(&input)))
    }

    /// Whether a helper that is not shown made `value` of data on the GPU, and is not named for a figure.
    pub(super) fn may_lie_on_gpu(&self, value: &Value) -> bool {
        let is_figure = |path: &str| names::is_loss(path) || has_word(path, FIGURES);
        value.kind == Kind::Unknown
            && value.marks.on_gpu.is_none()
            && self
                .usage
                .maker(value)
                .is_some_and(|it| (it.takes_gpu_data || it.takes_output) && !is_figure(&it.path))
    }

    fn may_be_pass(&self, callee: &Value, receiver: Option<&Value>, call: &Call) -> bool {
        // A library's functions are handed all kinds of things, by callers that may turn autograd off.
        let in_library = self.state.is_uncalled && self.origin() == Origin::File;
        let is_other = |value: &Value| {
            value.kind == Kind::Import
                || self.usage.is_no_model(value)
                || has_word(value.label(), OTHER_NAMES)
        };
        let is_helper = names::is_action(call.name())
            || names::is_loss(call.name())
            || receiver.is_some() && names::among(call.name(), CONVERSIONS);
        let handles_model = call.arguments.iter().any(|argument| self.is_model(&argument.value));
        !(in_library || is_helper || handles_model || is_other(callee) || receiver.is_some_and(is_other))
            && call.arguments.iter().any(|argument| !argument.value.is_constant())
    }

    /// Whether a paste moves data to the GPU for something with a noun's name, and uses what that returns.
    fn is_fed(&self, call: &Call) -> bool {
        let name = call.name();
        let is_class = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
        self.origin() == Origin::Paste
            && !(is_class || name.contains('_') || self.frame.statement == call.span)
            && call.positional().next().is_some_and(|first| first.value.marks.on_gpu == Some(true))
            && call.values().iter().all(|value| value.marks.pass.is_none() && !value.is_tracked())
    }

    /// The model that a call runs, by what it is given and by how the callee is used elsewhere.
    pub(super) fn used_as_model<'v>(
        &self,
        callee: &'v Value,
        receiver: Option<&'v Value>,
        call: &Call,
    ) -> Option<&'v Value> {
        let name = call.name();
        let is_placed =
            callee.marks.on_gpu.or(self.object_of(callee).and_then(|it| it.nature.on_gpu)) == Some(true);
        let is_getter = name.starts_with("get_") && name.ends_with("_features");
        if !is_getter && !self.may_be_pass(callee, receiver, call) {
            return None;
        }
        let (takes_gpu_data, is_own) = (self.takes_gpu_data(call), self.text(call.owner) == "self");
        let takes_data =
            takes_gpu_data || call.values().iter().any(Value::is_tensor) || call.keyword("**").is_some();
        let by_part = receiver.filter(|owner| match self.object_of(owner) {
            _ if is_own => false,
            Some(object) if object.nature.maker.as_ref().is_some_and(|it| mentions(it, OTHER_MAKERS)) => {
                false
            }
            _ if self.is_model(owner) => {
                takes_data && (has_word(name, ENCODES) || has_word(name, OTHER_PARTS))
            }
            _ => takes_gpu_data && has_word(name, ENCODES),
        });
        let takes_inputs = !name.starts_with(char::is_uppercase)
            && INPUTS.split(' ').any(|keyword| call.keyword(keyword).is_some());
        // The unknown method of a known model may well turn autograd off.
        let is_method = !is_own && receiver.is_some_and(|owner| self.is_model(owner));
        let is_attribute = is_own && takes_gpu_data && self.origin() == Origin::Paste;
        let is_model = self.usage.models.contains(name)
            || takes_inputs
            || takes_data && is_placed
            || is_attribute
            || receiver.is_none() && self.is_fed(call);
        by_part.or((is_model && !is_method).then_some(callee))
    }
}
