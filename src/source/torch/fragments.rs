//! What a fragment suggests although the loop, the model or the caller is not shown.

use super::value::Thing;
use crate::source::names::{self, has_word, mentions};
use crate::source::python::{Kind, ObjectId, Value};
use crate::source::record::{Bulk, Grad, Sign};
use crate::source::trace::Tracer;
use crate::source::{Origin, Span};

const OUTPUTS: &str = "loss out output outputs pred preds prediction predictions logits hat feat feats features \
    emb embedding embeddings hidden";
const AVERAGES: &str = "avg average mean ema running moving baseline shadow center centre centers smooth";
/// Measures that are usually computed with tensors, and so keep their inputs' graph.
const SMOOTH_METRICS: &str = "psnr ssim dice rmse mape kl kld lpips distance dist similarity";
const ENDS_GRAPH: &str = "detach .item( .data numpy argmax tolist len( .shape np.";
/// Libraries that call the user's function again and again.
const CALLERS: &str = "gradio gr. flask Flask fastapi FastAPI @app. optuna trial.";

impl<'a> Tracer<'a> {
    /// The text of the paste under way.
    pub(super) fn paste(&self) -> Option<&'a str> {
        let text =
            (self.origin() == Origin::Paste).then_some(&*self.parsed[self.frame.listing].listing.text)?;
        // Searching a long one for each of its lines would take quadratic time.
        (text.len() < 50_000).then_some(text)
    }

    /// Sees `part` added to `holder`, where the code leaves open whether that repeats or has a graph.
    pub(super) fn note_growth(&mut self, holder_span: Span, part: Span) {
        let Some(paste) = self.paste().filter(|_| self.state.grad == Grad::On && !self.state.in_module)
        else {
            return;
        };
        let (holder, text) = (self.text(holder_span), self.text(part));
        let is_unlooped = self.loops.current().is_none_or(|index| self.record.loops[index].is_implied);
        let is_suspect = |name: &str| {
            let value = self.lookup(name);
            let is_given =
                value.kind == Kind::Unknown && !value.traits.varies && value.marks.source.is_none();
            let is_live = is_unlooped && self.has_graph(&value);
            let is_weight = matches!(value.kind, Kind::Library(Thing::Parameters(_)))
                && self.is_moving_average(holder_span, part);
            let is_metric = value.is_tracked()
                && self.usage.maker(&value).is_some_and(|maker| has_word(&maker.path, SMOOTH_METRICS));
            is_live || is_weight || is_metric || is_given && !value.is_tracked() && has_word(name, OUTPUTS)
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
        let measures = function.is_some_and(|it| has_word(it, SMOOTH_METRICS) || text.ends_with(").mean()"))
            && names::in_text(text).take(40).any(|name| self.has_graph(&self.lookup(name)));
        let is_computed = runs_model || measures;
        let is_converted =
            mentions(text, ENDS_GRAPH) || function.is_some_and(|it| !names::is_loss(it) && !is_computed);
        let shows = |forms: &[&str]| forms.iter().any(|form| paste.contains(&form.replace("{}", holder)));
        let feeds_loss = |line: &str| {
            line.split_once('=').is_some_and(|(target, value)| {
                names::is_loss(target.trim()) && names::in_text(value).any(|name| name == names::last(holder))
            })
        };
        let is_released = || {
            shows(&["return {}", "{}.clear("])
                || !names::is_loss(holder) && paste.lines().any(feeds_loss)
                || paste.contains("backward")
                    && shows(&["{}.backward(", "backward({}", "scale({}", "stack({}", "sum({}"])
        };
        if (is_computed || names::in_text(text).take(40).any(is_suspect))
            && !(is_converted
                || is_released()
                || holder == "loss"
                || mentions(paste, "no_grad inference_mode"))
        {
            self.see(Sign::MayKeepGraph, part);
        }
    }

    /// What a backward pass starts from is one number with a graph, whichever function of a paste made it.
    pub(super) fn note_loss(&mut self, loss: &Value, variable: Span) {
        let name = self.text(variable);
        if let Some(node) = loss.marks.graph
            && self.paste().is_some()
            && let Some(slot) = self.objects[self.frame.scope].fields.get_mut(name)
        {
            (slot.value.marks.bulk, self.graph.nodes[node].is_live) = (Bulk::Scalar, true);
        }
    }

    /// Whether a paste sets `target` to a blend of itself and something else.
    pub(super) fn is_moving_average(&self, target: Span, value: Span) -> bool {
        self.paste().is_some() && {
            let (target, value) = (self.text(target), self.text(value));
            names::in_text(target).any(|name| has_word(name, AVERAGES))
                && [target, "*", "+"].iter().all(|part| value.contains(part))
        }
    }

    /// Sees a data set remember a sample on the GPU.
    pub(super) fn note_cached(&mut self, cache: Span, sample: &Value, span: Span) {
        if self.paste().is_some()
            && self.is_giving_sample()
            && self.text(cache).starts_with("self.")
            && self.leaves(sample).iter().any(|leaf| leaf.marks.on_gpu == Some(true))
        {
            self.see(Sign::KeepsTensors, span);
        }
    }

    pub(super) fn is_giving_sample(&self) -> bool {
        self.current_function().is_some_and(|it| it.name.trim_matches('_') == "getitem")
    }

    fn is_sample_on_gpu(&self, value: &Value, written: &str) -> bool {
        value.marks.on_gpu == Some(true)
            && value.marks.pass.is_none()
            && !self.is_model(value)
            && !names::in_text(written).take(40).any(|name| has_word(name, "y label labels target targets"))
    }

    /// Sees a tensor on the GPU grow by a `part` of each batch.
    pub(super) fn note_joined(&mut self, joined: &Value, part: Span) {
        let is_per_batch = self.loops.open.last().is_some_and(|open| open.over_data);
        if self.paste().is_some()
            && is_per_batch
            && self.is_sample_on_gpu(joined, self.text(self.frame.statement))
        {
            self.see(Sign::KeepsTensors, part);
        }
    }

    /// Sees a list take samples on the GPU, or copies of weights, for as long as a loop runs.
    pub(super) fn note_stock(&mut self, list: ObjectId, item: &Value, span: Span, is_comprehension: bool) {
        if self.paste().is_none() {
            return;
        }
        if self.state.in_module {
            let is_new_layer = self
                .object_of(item)
                .is_some_and(|it| it.role.is_model() && it.born > self.objects[list].born);
            return self
                .note_made(span, is_new_layer && self.text(self.frame.statement).starts_with("self."));
        }
        let is_sample = |leaf: &Value| self.is_sample_on_gpu(leaf, leaf.label()) || self.may_lie_on_gpu(leaf);
        let (list, text) = (&self.objects[list], self.text(self.frame.statement));
        let Some(outermost) = self.loops.open.first() else { return };
        let lasts = !outermost.is_unrolled && list.born < outermost.start && list.trimmed == 0;
        let is_copy = mentions(text, "deepcopy( .clone()")
            && mentions(text, "state_dict() parameters() .grad")
            && !mentions(text, "cpu norm( mean( .item(");
        let takes_all = is_comprehension && outermost.over_data && self.loops.open.len() == 1;
        if lasts
            && (text.contains(".append(") || takes_all)
            && (is_copy || self.leaves(item).iter().any(is_sample))
        {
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
            let takes_request = outermost.parameters.includes("request");
            self.state.is_uncalled && !is_setup && (takes_request || mentions(paste, CALLERS))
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
