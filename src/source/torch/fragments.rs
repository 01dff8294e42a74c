//! What a fragment suggests although the loop, the model or the caller is not shown.

use crate::source::names::{self, has_word, mentions};
use crate::source::python::{Kind, ObjectId, Value};
use crate::source::record::{Grad, Sign};
use crate::source::trace::Tracer;
use crate::source::{Origin, Span};

const OUTPUTS: &str = "loss out output outputs pred preds prediction predictions logits hat feat feats features \
    emb embedding embeddings hidden";
const ENDS_GRAPH: &str = "detach .item( .data numpy argmax tolist len( .shape np.";
/// Libraries that call the user's function again and again.
const CALLERS: &str = "gradio gr. flask Flask fastapi FastAPI @app. optuna trial.";

impl<'a> Tracer<'a> {
    pub(super) fn origin(&self) -> Origin {
        self.parsed[self.frame.listing].listing.origin
    }

    /// The text of the paste under way.
    pub(super) fn paste(&self) -> Option<&'a str> {
        let text =
            (self.origin() == Origin::Paste).then_some(&*self.parsed[self.frame.listing].listing.text)?;
        // Searching a long one for each of its lines would take quadratic time.
        (text.len() < 50_000).then_some(text)
    }

    /// Sees `part` added to `holder`, where the code leaves open whether that repeats or has a graph.
    pub(super) fn note_growth(&mut self, holder: Span, part: Span) {
        let Some(paste) = self.paste().filter(|_| self.state.grad == Grad::On && !self.state.in_module)
        else {
            return;
        };
        let (holder, text) = (self.text(holder), self.text(part));
        let is_unlooped = self.loops.current().is_none_or(|index| self.record.loops[index].is_implied);
        let is_suspect = |name: &str| {
            let value = self.lookup(name);
            let is_given =
                value.kind == Kind::Unknown && !value.traits.varies && value.marks.source.is_none();
            let is_live = is_unlooped && self.has_graph(&value);
            is_live || is_given && !value.is_tracked() && has_word(name, OUTPUTS)
        };
        let runs_model = is_unlooped
            && self
                .record
                .passes
                .last()
                .is_some_and(|pass| pass.records && pass.statement == self.frame.statement);
        let function = text
            .split_once('(')
            .map(|(start, _)| start)
            .filter(|it| !it.is_empty() && !it.contains(['.', ' ']));
        let is_converted =
            mentions(text, ENDS_GRAPH) || function.is_some_and(|it| !names::is_loss(it) && !runs_model);
        let shows = |forms: &[&str]| forms.iter().any(|form| paste.contains(&form.replace("{}", holder)));
        let is_released = shows(&["return {}", "{}.clear("])
            || paste.contains("backward")
                && shows(&["{}.backward(", "backward({}", "scale({}", "stack({}", "sum({}"]);
        if (runs_model || names::in_text(text).take(40).any(is_suspect))
            && !(is_converted || is_released || holder == "loss" || mentions(paste, "no_grad inference_mode"))
        {
            self.see(Sign::MayKeepGraph, part);
        }
    }

    /// Sees a list take samples on the GPU, or copies of weights, for as long as a loop runs.
    pub(super) fn note_stock(&mut self, list: ObjectId, item: &Value, span: Span) {
        if self.paste().is_none() || self.state.in_module {
            return;
        }
        let is_sample = |leaf: &Value| {
            leaf.marks.on_gpu == Some(true)
                && leaf.marks.pass.is_none()
                && !self.is_model(leaf)
                && !has_word(leaf.label(), "y label labels target targets")
        };
        let (list, text) = (&self.objects[list], self.text(self.frame.statement));
        let lasts = self.loops.open.first().is_some_and(|open| !open.is_unrolled && list.born < open.start)
            && list.trimmed == 0;
        let is_copy = text.contains("deepcopy(") && text.contains("state_dict()") && !text.contains("cpu");
        if lasts && text.contains(".append(") && (is_copy || self.leaves(item).iter().any(is_sample)) {
            self.see(Sign::KeepsTensors, span);
        }
    }

    /// Sees a model deleted while its optimizer, which holds the same weights, is not.
    pub(super) fn note_deletion(&mut self, name: &str) {
        let Some(paste) = self.paste().filter(|_| self.is_model(&self.lookup(name))) else { return };
        let has_optimizer =
            |text: &str| names::in_text(text).any(|name| has_word(name, "opt optim optimizer"));
        let is_freed = paste
            .lines()
            .any(|line| (line.contains("del ") || line.ends_with("= None")) && has_optimizer(line));
        if !is_freed && self.objects[self.frame.scope].fields.keys().any(|name| has_optimizer(name)) {
            self.see(Sign::DeletesModelOnly, self.frame.statement);
        }
    }

    /// Whether this point of a paste is reached for each file, request or trial, with nothing deleted between.
    pub(super) fn is_repeated(&self) -> bool {
        let Some(paste) = self.paste() else { return false };
        let frames = self.callers.iter().chain([&self.frame]);
        let mut functions = frames.filter_map(|frame| Some(self.functions[frame.function?].definition));
        let is_handler = functions.clone().next().is_some_and(|outermost| {
            let is_setup =
                has_word(&outermost.name, "load get build create make init setup main startup lifespan");
            self.state.is_uncalled && !is_setup && mentions(paste, CALLERS)
        });
        let in_loop = self.loops.open.iter().any(|open| !self.record.loops[open.index].is_implied);
        // Streamlit runs the whole script again at each click.
        let reruns = paste.contains("streamlit") && !paste.contains("st.cache");
        (is_handler || (in_loop || reruns) && mentions(paste, "cuda device"))
            && !paste.contains("del ")
            && !functions.any(|it| it.name.as_str() == "__init__")
    }

    pub(super) fn note_made(&mut self, span: Span, is_repeated: bool) {
        if is_repeated {
            self.see(Sign::RemakesModel, span);
        }
    }
}
