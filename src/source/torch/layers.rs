//! PyTorch's layers: what a call builds, and how many parameters it has.

use super::shaping::{MAX_CLASSES, Shaping, Window};
use super::value::{MODEL, Part, SEQUENTIAL};
use crate::source::names::among;
use crate::source::python::{Call, Kind, Role, Value};
use crate::source::record::Layer;
use crate::source::trace::Tracer;

const SHAPE_KEEPING: &str = "ReLU ReLU6 LeakyReLU GELU SiLU ELU SELU Mish Tanh Sigmoid Softplus Softmax LogSoftmax \
    Identity Dropout Dropout2d Dropout3d Hardswish PReLU";

impl Tracer<'_> {
    /// The layer that a call such as `nn.Linear(4, 2)` builds.
    pub(super) fn layer(&mut self, call: &Call) -> Option<Value> {
        let name = call.name();
        let number = |position: usize, keyword: &str| call.value(position, keyword).number();
        let (shaping, parameters) = match name {
            "Linear" => {
                let (inputs, outputs) = (number(0, "in_features"), number(1, "out_features"));
                let text = call.argument(1, "out_features").map_or("", |outputs| self.text(outputs.span));
                let guess = if text.contains("vocab") {
                    Some(10.0 * MAX_CLASSES)
                } else {
                    (text.contains("class") || text.contains("label")).then_some(MAX_CLASSES)
                };
                self.has_unknown_parts |= outputs.is_none();
                let weights = inputs.zip(outputs).map(|(inputs, outputs)| inputs * outputs);
                (Shaping::Projects(outputs.or(guess)), weights)
            }
            "Embedding" | "EmbeddingBag" => (
                Shaping::Other,
                number(0, "num_embeddings").zip(number(1, "embedding_dim")).map(|(rows, width)| rows * width),
            ),
            "Flatten" => {
                (if call.arguments.is_empty() { Shaping::Flattens } else { Shaping::Other }, Some(0.0))
            }
            "LSTM" | "GRU" | "RNN" => (Shaping::Recurs, None),
            _ if name.starts_with("Conv") && name.ends_with('d') => self.convolution(call),
            _ if name.starts_with("Adaptive") => (
                self.numbers(&call.value(0, "output_size")).map_or(Shaping::Other, Shaping::Pools),
                Some(0.0),
            ),
            _ if name.starts_with("MaxPool") || name.starts_with("AvgPool") => {
                (Shaping::Slides(self.window(call, 0, None)), Some(0.0))
            }
            // A norm's weights are too few to count.
            _ if among(name, SHAPE_KEEPING) || name.contains("Norm") => (Shaping::Keeps, Some(0.0)),
            _ if name.starts_with("Upsampl") || name.contains("Pad") || name == "PixelShuffle" => {
                (Shaping::Other, Some(0.0))
            }
            _ if call.is_in_nn() && name.starts_with(char::is_uppercase) => (Shaping::Other, None),
            _ => return None,
        };
        if among(name, "MultiheadAttention TransformerEncoderLayer TransformerDecoderLayer") {
            for (position, key) in [(0, "hidden"), (1, "heads")] {
                if let Some(argument) = call.positional().nth(position) {
                    self.note_quantity(key, &argument.value, argument.span, true);
                }
            }
        }
        if let Some(parameters) = parameters.filter(|count| *count > 0.0 && count.is_finite()) {
            let value =
                self.text(self.frame.statement).split_once('=').map_or("", |(_, value)| value.trim_start());
            let target = self
                .frame
                .target
                .as_deref()
                .filter(|target| !target.is_empty() && value.starts_with(self.text(call.span)));
            let sizes = call.positional().take(2).filter_map(|size| Some(size.value.number()?.to_string()));
            let label = target
                .map_or_else(|| format!("{name}({})", sizes.collect::<Vec<_>>().join(", ")), str::to_owned);
            let inputs = number(0, "in_features").filter(|_| name == "Linear");
            let is_default = call.positional().take(2).any(|size| size.value.traits.is_default)
                || self.is_imported(self.frame.listing) && self.state.is_undecided;
            self.record.layers.push(Layer { span: call.span, name: label, parameters, inputs, is_default });
        }
        Some(Kind::Object(self.create(Role::Library(Part::Layer(shaping, parameters)))).into())
    }

    fn convolution(&self, call: &Call) -> (Shaping, Option<f64>) {
        let (inputs, outputs) =
            (call.value(0, "in_channels").number(), call.value(1, "out_channels").number());
        let dimensions =
            call.name().bytes().rfind(u8::is_ascii_digit).map_or(2, |digit| i32::from(digit - b'0'));
        let kernel = self.numbers(&call.value(2, "kernel_size")).map(|sizes| match sizes[..] {
            [size] => size.powi(dimensions),
            _ => sizes.iter().product(),
        });
        let groups = call.keyword("groups").map_or(Some(1.0), |groups| groups.value.number());
        let parameters = (|| Some(inputs? * outputs? * kernel? / groups?))();
        let is_plain = !call.name().contains("Transpose")
            && call.argument(5, "dilation").is_none_or(|dilation| dilation.value.number() == Some(1.0));
        (Shaping::Slides(self.window(call, 2, outputs).filter(|_| is_plain && outputs.is_some())), parameters)
    }

    /// The kernel is the argument at `first`. Without `channels` it is a pooling, whose stride is its kernel.
    fn window(&self, call: &Call, first: usize, channels: Option<f64>) -> Option<Window> {
        let kernel = self.numbers(&call.value(first, "kernel_size"))?;
        let sizes = |offset: usize, name: &str, default: Vec<f64>| {
            call.argument(first + offset, name)
                .map_or(Some(default), |argument| self.numbers(&argument.value))
        };
        let stride = sizes(1, "stride", if channels.is_some() { vec![1.0] } else { kernel.clone() })?;
        Some(Window { channels, stride, padding: sizes(2, "padding", vec![0.0])?, kernel })
    }

    pub(super) fn count_parameters(&mut self) {
        let models: Vec<usize> = self.record.passes.iter().map(|pass| pass.model).collect();
        // Models made anew for each fold or trial are not one model.
        let is_rebuilt = self.record.loops.iter().any(|outer| {
            let passes = &self.record.passes[outer.passes.clone()];
            passes.first().zip(passes.last()).is_some_and(|(first, last)| {
                last.model > first.model
                    && passes.iter().any(|other| other.span == first.span && other.model != first.model)
            })
        });
        let count = |part: usize| match &self.objects[part].role {
            Role::Library(Part::Layer(_, parameters)) => *parameters,
            &MODEL if self.objects[part].class.is_none() => None,
            &SEQUENTIAL if self.objects[part].is_open => None,
            _ => Some(0.0),
        };
        let total: Option<f64> = self.parts(&models).into_iter().map(count).sum();
        self.record.parameters =
            total.filter(|total| *total > 0.0 && total.is_finite() && !self.has_unknown_parts && !is_rebuilt);
    }
}
