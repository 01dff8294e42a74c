//! PyTorch's functions and a tensor's methods, by name.

use super::Interpreter;
use super::value::{Arguments, BY_NAME, Value, among, position};
use crate::memory::tape::{FULL, Growth, HALF, INDEX, Keeps, MASK, Op, Operator, Tensor, broadcast};
use crate::settings::names::plain;

/// The names are without case and underscores, so that a layer has that of its function.
const FRESH: &str =
    "zeros ones empty full rand randn randint arange linspace eye randperm newzeros newones newempty newfull";
const KEEP_OUTPUT: &str = "relu sigmoid tanh exp sqrt rsqrt";
const KEEP_INPUT: &str = "gelu silu mish hardswish hardsigmoid softplus prelu log log1p abs pow square clamp clampmin clip \
    sin cos normalize";
/// In place, these find their derivative from the result.
const KEEP_EITHER: &str = "leakyrelu elu selu celu relu6 hardtanh";
const KEEP_NOTHING: &str = "clone neg tril triu flip roll cumsum round floor sign maskedfill zeroslike oneslike randnlike \
    randlike emptylike fulllike bernoulli uniform normal fill zero copy scatter scatteradd scatterreduce indexadd";
const REDUCTIONS: &str = "mean sum amax amin max min std var norm logsumexp prod argmax argmin any all";

impl<'a> Interpreter<'a> {
    pub(super) fn tensor_attribute(&mut self, tensor: &Tensor, name: &str) -> Option<Value<'a>> {
        let rank = tensor.shape.len();
        Some(match name {
            "shape" => self.sizes(&tensor.shape),
            "ndim" => Value::Number(rank as f64),
            "T" | "mT" => tensor.transposed(rank.checked_sub(2)?, rank - 1).into(),
            "data" => tensor.detached().into(),
            "requires_grad" => Value::Bool(tensor.needs_grad()),
            "device" => Value::Text(if tensor.is_on_gpu() { "cuda" } else { "cpu" }.into()),
            "dtype" => {
                let format = [(FULL, "float32"), (HALF, "float16"), (INDEX, "int64"), (MASK, "bool")];
                Value::Foreign(format.iter().find(|(width, _)| *width == tensor.width())?.1.into())
            }
            _ => return None,
        })
    }

    pub(super) fn function(&mut self, written: &str, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let name = plain(written);
        let name = ["1d", "2d", "3d"].iter().find_map(|axes| name.strip_suffix(axes)).unwrap_or(&name);
        let is_in_place = written.ends_with('_') || arguments.holds(BY_NAME, "inplace");
        self.steps += 2;
        if among(name, "conv convtranspose linear embedding batchnorm layernorm groupnorm instancenorm") {
            let result = self.layer(name, arguments);
            self.is_lost |= result.is_none();
            self.seen.layers += usize::from(!name.ends_with("norm"));
            return result.map(Value::Tensor);
        }
        if among(name, FRESH) {
            return self.fresh(name, arguments).map(Value::Tensor);
        }
        if among(name, "cat concat concatenate stack einsum") {
            return self.of_several(name, arguments).map(Value::Tensor);
        }
        let (x, other) = match (arguments.tensor(0, "input"), arguments.tensor(1, "other")) {
            (None, Some(x)) if among(name, "add sub mul div eq pow") => (x, None),
            (x, other) => (x?, other),
        };
        let is_switched = arguments.listed.last().is_some_and(|it| matches!(it, Value::Bool(true)));
        let operator = match name {
            "add" | "sub" => Some(Operator::Sum),
            "mul" | "div" | "maximum" | "minimum" => Some(Operator::Product),
            _ => among(name, "eq ne gt ge lt le").then_some(Operator::Comparison),
        };
        let tensor = match (operator, other) {
            (Some(operator), Some(other)) => self.tape.combine(operator, [x, other], is_in_place),
            (Some(Operator::Comparison), None) => self.tape.combine(Operator::Comparison, [x, x], false),
            (Some(_), None) => self.tape.map(x, Keeps::Nothing, is_in_place),
            _ if among(name, KEEP_OUTPUT) => self.tape.map(x, Keeps::Output, is_in_place || is_switched),
            _ if among(name, KEEP_EITHER) && (is_in_place || is_switched) => {
                self.tape.map(x, Keeps::Output, true)
            }
            _ if among(name, KEEP_INPUT) || among(name, KEEP_EITHER) => {
                self.tape.map(x, Keeps::Input, is_in_place)
            }
            _ if name.ends_with("like") => self.tape.map(&x.detached(), Keeps::Nothing, false),
            _ if among(name, KEEP_NOTHING) => self.tape.map(x, Keeps::Nothing, is_in_place),
            _ if among(name, REDUCTIONS) => return self.reduce(name, x, arguments),
            _ => match self.operation(name, written, x, arguments) {
                Some(tensor) => tensor,
                None => return self.reshape(name, x, arguments),
            },
        };
        Some(tensor.into())
    }

    fn operation(
        &mut self,
        name: &str,
        written: &str,
        x: &Tensor,
        arguments: &Arguments<'a>,
    ) -> Option<Tensor> {
        let other = arguments.tensor(1, "other");
        Some(match name {
            "identity" | "tensor" | "astensor" | "fromnumpy" | "pinmemory" | "requiresgrad" | "astype" => {
                x.clone()
            }
            "detach" => x.detached(),
            "cuda" | "cpu" | "numpy" => self.moved(x, name == "cuda"),
            "to" | "type" | "typeas" => {
                let target = arguments.get(1, "device");
                let width = width_in(arguments).or(other.map(Tensor::width));
                let moves = target.is_some_and(|it| !matches!(it, Value::Foreign(_))) && name == "to";
                let x = if moves {
                    self.moved(x, target.and_then(Value::text) != Some("cpu"))
                } else {
                    x.clone()
                };
                self.tape.cast(&x, width.unwrap_or(x.width()))
            }
            _ if let Some(width) = width_of(name) => self.tape.cast(x, width),
            "matmul" | "bmm" | "mm" => self.tape.matmul(x, other?)?,
            "cdist" => self.tape.product(x, other?, &x.ending_in(*other?.shape.iter().nth_back(1)?)),
            "softmax" | "logsoftmax" => self.tape.softmax(x),
            "dropout" | "droppath" => {
                let is_off = self.is_evaluating || arguments.number(1, "p") == Some(0.0);
                match written.ends_with('d') || name == "droppath" {
                    _ if is_off => x.clone(),
                    // Whole channels or samples are dropped, so the mask is small.
                    true => self.tape.map(x, Keeps::Nothing, false),
                    false => self.tape.dropout(x),
                }
            }
            "where" => self.tape.combine(
                Operator::Sum,
                [other.unwrap_or(x), arguments.tensor(2, "").unwrap_or(x)],
                false,
            ),
            "scaleddotproductattention" => {
                let operands = [x, other?, arguments.tensor(2, "value")?];
                let attended = self.tape.attend(operands, arguments.tensor(3, "attn_mask"));
                (attended.shape.len() >= 3).then_some(attended)?
            }
            "glu" => {
                let mut shape = x.shape.to_vec();
                shape[position(arguments.number(1, "dim").unwrap_or(-1.0), x.shape.len())?] /= 2.0;
                self.tape.apply(&shape, x.width(), Op { inputs: &[x], saves: &[x], ..Op::default() })
            }
            "gather" => self.tape.resized(x, &arguments.tensor(2, "index")?.shape),
            "indexselect" => {
                let mut shape = x.shape.to_vec();
                shape[position(arguments.number(1, "dim")?, x.shape.len())?] =
                    arguments.tensor(2, "index")?.count();
                self.tape.resized(x, &shape)
            }
            "gridsample" => {
                let (grid, inputs) = (other?, &[x, other?]);
                let shape =
                    [x.shape.get(..2)?, grid.shape.get(1..grid.shape.len().checked_sub(1)?)?].concat();
                self.tape.apply(&shape, x.width(), Op { inputs, saves: inputs, ..Op::default() })
            }
            "onehot" => {
                self.tape.resized(x, &[&x.shape[..], &[arguments.number(1, "num_classes")?]].concat())
            }
            "crossentropy" | "crossentropyloss" => self.tape.cross_entropy(x),
            _ if name.ends_with("loss") || name.starts_with("binarycross") || name == "kldiv" => {
                self.tape.distance(x, other)
            }
            _ => self.resample(name, written, x, arguments)?,
        })
    }

    /// A tensor that goes to the GPU is a batch if it is as long as one.
    fn moved(&mut self, x: &Tensor, to_gpu: bool) -> Tensor {
        let moved = self.tape.moved(x, to_gpu);
        if moved.growth().batch == 0.0 && !moved.is_weight() {
            moved.set_batch(self.growth(&x.shape).batch);
        }
        moved
    }

    fn growth(&self, shape: &[f64]) -> Growth {
        let batches = [self.drawn, self.run.batch, self.run.eval_batch];
        // Inside a model, a recurrent state has its layers first.
        let mut sizes = shape.iter().take(1 + usize::from(self.running > 0)).filter(|_| self.building == 0);
        Growth::with_batch(sizes.find(|size| batches.contains(&Some(**size))).copied().unwrap_or(0.0))
    }

    fn fresh(&mut self, name: &str, arguments: &Arguments<'a>) -> Option<Tensor> {
        let like = arguments.tensor(0, "").filter(|_| name.starts_with("new"));
        let shape = match name.trim_start_matches("new") {
            "randint" => arguments.keyword("size").or(arguments.listed.last())?.numbers()?,
            "full" => arguments.get(usize::from(like.is_some()), "size")?.numbers()?,
            "linspace" => vec![arguments.number(2, "steps")?],
            "eye" => vec![arguments.number(0, "n")?; 2],
            "arange" => match arguments.sizes(0)?[..] {
                [end] => vec![end],
                [start, end, ref step @ ..] => vec![((end - start) / step.first().unwrap_or(&1.0)).ceil()],
                [] => return None,
            },
            _ => arguments.sizes(usize::from(like.is_some()))?,
        };
        shape.iter().all(|size| (0.0..1e12).contains(size)).then_some(())?;
        let usual =
            if among(name, "randint arange randperm") { INDEX } else { like.map_or(FULL, Tensor::width) };
        let device = arguments.get(BY_NAME, "device").map(|device| device.text() != Some("cpu"));
        let is_on_gpu = device.or(like.map(Tensor::is_on_gpu)).unwrap_or(false);
        Some(self.tape.fresh(&shape, width_in(arguments).unwrap_or(usual), self.growth(&shape), is_on_gpu))
    }

    fn layer(&mut self, name: &str, arguments: &Arguments<'a>) -> Option<Tensor> {
        let x = arguments.tensor(0, "input")?;
        if name.ends_with("norm") {
            let weight = arguments.listed.iter().skip(1).find_map(Value::tensor).cloned();
            let weight = weight.unwrap_or_else(|| self.tape.fresh(&[], FULL, Growth::default(), false));
            return Some(self.tape.norm(x, &weight, among(name, "batchnorm instancenorm")));
        }
        let weight = arguments.tensor(1, "weight")?;
        match name {
            "linear" => Some(self.tape.linear(x, weight)),
            "embedding" => Some(self.tape.embed(x, weight)),
            _ => self.convolve(x, weight, name == "convtranspose", arguments),
        }
    }

    fn reduce(&mut self, name: &str, x: &Tensor, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        if let Some(other) = arguments.tensor(1, "other") {
            return Some(self.tape.combine(Operator::Product, [x, other], false).into());
        }
        let dim = arguments.get(1 + usize::from(name == "norm"), "dim").or(arguments.keyword("axis"));
        let axes: Vec<usize> = match dim {
            Some(dim) => {
                dim.numbers()?.iter().map(|axis| position(*axis, x.shape.len())).collect::<Option<_>>()?
            }
            None => (0..x.shape.len()).collect(),
        };
        let keeps = arguments.holds(2, "keepdim") && dim.is_some();
        let sizes = x.shape.iter().enumerate();
        let shape: Vec<f64> = sizes
            .filter_map(|(axis, size)| if axes.contains(&axis) { keeps.then_some(1.0) } else { Some(*size) })
            .collect();
        let saves: &[&Tensor] = if among(name, "mean sum max min") { &[] } else { &[x] };
        let width = if name.starts_with("arg") { INDEX } else { x.width() };
        let result = Value::from(self.tape.apply(&shape, width, Op { inputs: &[x], saves, ..Op::default() }));
        Some(if among(name, "max min") && dim.is_some() {
            self.list([result.clone(), result])
        } else {
            result
        })
    }

    fn of_several(&mut self, name: &str, arguments: &Arguments<'a>) -> Option<Tensor> {
        if name == "einsum" {
            let (operands, result) = arguments.get(0, "")?.text()?.split_once("->")?;
            let (a, b) = (arguments.tensor(1, "")?, arguments.tensor(2, "")?);
            let letters = operands.chars().filter(char::is_ascii_alphabetic);
            let sizes: Vec<(char, f64)> = letters.zip(a.shape.iter().chain(&*b.shape).copied()).collect();
            let size = |letter| {
                sizes.iter().filter(|(own, _)| *own == letter).map(|(_, size)| *size).reduce(f64::max)
            };
            let shape: Vec<f64> = result.chars().filter(|it| *it != ' ').map(size).collect::<Option<_>>()?;
            return Some(self.tape.product(a, b, &shape));
        }
        let items = arguments.get(0, "tensors")?.list()?;
        let parts: Vec<&Tensor> = items.iter().map(Value::tensor).collect::<Option<_>>()?;
        let mut shape = parts.iter().fold(Vec::new(), |shape, part| broadcast(&shape, &part.shape));
        let dim = arguments.get(1, "dim").or(arguments.keyword("axis")).map_or(Some(0.0), Value::number)?;
        if name == "stack" {
            shape.insert(position(dim, shape.len() + 1)?, parts.len() as f64);
        } else {
            let axis = position(dim, shape.len())?;
            shape[axis] = parts.iter().filter_map(|part| part.shape.get(axis)).sum();
        }
        self.steps += parts.len();
        Some(self.tape.join(&parts, &shape))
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
