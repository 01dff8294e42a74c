//! Operations that change a tensor's shape: windows, resampling, views and indices.

use super::expressions::Span;
use super::value::{Arguments, BY_NAME, Value, among, position};
use super::{Interpreter, MAX_ITEMS};
use crate::memory::tape::{Keeps, Layout, MASK, Op, Tensor, broadcast};
use crate::memory::window::Window;

/// An argument's value for one spatial axis.
fn along(value: Option<&Value<'_>>, axis: usize, default: f64) -> Option<f64> {
    let Some(value) = value else { return Some(default) };
    let numbers = value.numbers()?;
    numbers.get(axis).or(numbers.first()).copied()
}

/// `x`'s shape with other sizes on its last `axes`.
fn spatial(x: &Tensor, axes: usize, side: impl Fn(usize, f64) -> Option<f64>) -> Option<Vec<f64>> {
    let (front, sides) = x.shape.split_at(x.shape.len().checked_sub(axes)?);
    let sides =
        sides.iter().enumerate().map(|(axis, size)| side(axis, *size).filter(|it| (1.0..1e12).contains(it)));
    front.iter().copied().map(Some).chain(sides).collect()
}

impl<'a> Interpreter<'a> {
    pub(super) fn convolve(
        &mut self,
        x: &Tensor,
        weight: &Tensor,
        is_transposed: bool,
        arguments: &Arguments<'a>,
    ) -> Option<Tensor> {
        let kernel = weight.shape.get(2..)?;
        let padding = arguments.get(4, "padding");
        let mut shape = spatial(x, kernel.len(), |axis, side| {
            let window = Window {
                kernel: kernel[axis],
                stride: along(arguments.get(3, "stride"), axis, 1.0)?,
                padding: along(padding.filter(|it| it.text().is_none()), axis, 0.0)?,
                dilation: along(arguments.get(if is_transposed { 7 } else { 5 }, "dilation"), axis, 1.0)?,
            };
            Some(match is_transposed {
                _ if padding.and_then(Value::text) == Some("same") => side,
                true => window.spread(side) + along(arguments.get(5, "output_padding"), axis, 0.0)?,
                false => window.slid(side),
            })
        })?;
        let groups = arguments.number(6, "groups").unwrap_or(1.0);
        let channels = shape.len().checked_sub(kernel.len() + 1)?;
        shape[channels] = if is_transposed { weight.shape[1] * groups } else { weight.shape[0] };
        self.note_side(x, &shape);
        Some(self.tape.weighted(x, weight, &shape))
    }

    fn note_side(&mut self, x: &Tensor, shape: &[f64]) {
        if let (Some([.., input]), Some(side)) = (self.seen.inputs.last().map(Vec::as_slice), shape.last())
            && Some(side) < x.shape.last()
        {
            self.seen.stride = self.seen.stride.max((input / side).round());
        }
    }

    /// Pooling, padding and interpolation.
    pub(super) fn resample(
        &mut self,
        name: &str,
        written: &str,
        x: &Tensor,
        arguments: &Arguments<'a>,
    ) -> Option<Tensor> {
        let digit = written.chars().rfind(char::is_ascii_digit).and_then(|digit| digit.to_digit(10));
        let axes = digit.map_or(x.shape.len().saturating_sub(2), |digit| digit as usize);
        let shape = match name {
            "maxpool" | "avgpool" => spatial(x, axes, |axis, side| {
                let kernel = along(Some(arguments.get(1, "kernel_size")?), axis, 1.0)?;
                let stride = along(arguments.get(2, "stride"), axis, kernel)?;
                let window = Window {
                    kernel,
                    stride,
                    padding: along(arguments.get(3, "padding"), axis, 0.0)?,
                    dilation: 1.0,
                };
                Some(
                    window
                        .slid(side + if arguments.holds(BY_NAME, "ceil_mode") { stride - 1.0 } else { 0.0 }),
                )
            }),
            "adaptiveavgpool" | "adaptivemaxpool" => spatial(x, axes, |axis, side| {
                along(arguments.get(1, "output_size"), axis, side).or(Some(side))
            }),
            "interpolate" | "upsample" | "upsamplingnearest" | "upsamplingbilinear" => {
                spatial(x, axes, |axis, side| {
                    let scaled = (side * along(arguments.get(2, "scale_factor"), axis, 1.0)?).floor();
                    along(arguments.get(1, "size"), axis, scaled)
                })
            }
            "pixelshuffle" | "pixelunshuffle" => {
                let factor =
                    arguments.listed.get(1).or(arguments.named.first().map(|(_, it)| it))?.number()?;
                let factor = if name == "pixelshuffle" { factor } else { 1.0 / factor };
                spatial(x, 3, |axis, side| Some(side * if axis == 0 { factor.powi(-2) } else { factor }))
            }
            _ if name.ends_with("pad") => {
                let mut pads = arguments.get(1, if name == "pad" { "pad" } else { "padding" })?.numbers()?;
                if let [all] = pads[..] {
                    pads = vec![all; 2 * axes];
                }
                let added: Vec<f64> = pads.chunks(2).rev().map(|pair| pair.iter().sum()).collect();
                spatial(x, added.len(), |axis, side| Some(side + added[axis]))
            }
            _ => None,
        }?;
        if among(name, "maxpool avgpool") {
            self.note_side(x, &shape);
        }
        let x = if name.starts_with("upsampl") || name == "interpolate" {
            self.tape.widened(x)
        } else {
            x.clone()
        };
        Some(match name {
            "maxpool" | "adaptivemaxpool" => self.tape.max_pool(&x, &shape),
            "avgpool" | "reflectionpad" | "replicationpad" => {
                self.tape.apply(&shape, x.width(), Op { inputs: &[&x], saves: &[&x], ..Op::default() })
            }
            _ => self.tape.resized(&x, &shape),
        })
    }

    /// Views, and questions about the shape.
    pub(super) fn reshape(&mut self, name: &str, x: &Tensor, arguments: &Arguments<'a>) -> Option<Value<'a>> {
        let (rank, mut shape) = (x.shape.len(), x.shape.to_vec());
        let axis =
            |at, name, default| position(arguments.get(at, name).map_or(Some(default), Value::number)?, rank);
        let sizes = || arguments.tensor(1, "").map(|like| like.shape.to_vec()).or_else(|| arguments.sizes(1));
        match name {
            "size" if arguments.get(1, "dim").is_none() => return Some(self.sizes(&shape)),
            "size" => return Some(Value::Number(shape[axis(1, "dim", 0.0)?])),
            "dim" => return Some(Value::Number(rank as f64)),
            "numel" => return Some(Value::Number(x.count())),
            "t" | "transpose" | "swapaxes" => {
                return Some(x.transposed(axis(1, "dim0", 0.0)?, axis(2, "dim1", 1.0)?).into());
            }
            "permute" => {
                let order: Vec<usize> =
                    sizes()?.iter().map(|axis| position(*axis, rank)).collect::<Option<_>>()?;
                let moved: Vec<usize> = (0..rank).filter(|axis| order.get(*axis) != Some(axis)).collect();
                let shape: Vec<f64> = order.iter().map(|axis| shape[*axis]).collect();
                return Some(Value::Tensor(match moved[..] {
                    [one, other] => x.transposed(one, other),
                    _ => x.view(&shape).laid(Layout::Strided),
                }));
            }
            "unsqueeze" => {
                shape.insert(position(arguments.number(1, "dim")?, rank + 1)?, 1.0);
                return Some(x.view(&shape).into());
            }
            "squeeze" => {
                let only = arguments.get(1, "dim").and_then(|_| axis(1, "dim", 0.0));
                let kept =
                    (0..rank).filter(|axis| shape[*axis] != 1.0 || only.is_some_and(|only| only != *axis));
                return Some(x.view(&kept.map(|axis| shape[axis]).collect::<Vec<_>>()).into());
            }
            "expand" | "expandas" => return Some(self.tape.slice(x, &broadcast(&shape, &sizes()?)).into()),
            "repeat" | "tile" if arguments.get(1, "")?.text().is_none() => {
                let mut times = sizes()?;
                times.iter_mut().rev().zip(shape.iter().rev()).for_each(|(times, size)| *times *= size);
                return Some(self.tape.resized(x, &times).into());
            }
            "repeatinterleave" => {
                shape[axis(2, "dim", 0.0)?] *= arguments.number(1, "repeats")?;
                return Some(self.tape.resized(x, &shape).into());
            }
            "rearrange" | "rearranging" | "repeat" => return self.rearrange(x, arguments).map(Value::Tensor),
            "unbind" => return self.unbind(x, axis(1, "dim", 0.0)?).map(|parts| self.list(parts)),
            "chunk" | "split" => {
                return self.split(x, name == "chunk", arguments.get(1, "chunks")?, axis(2, "dim", 0.0)?);
            }
            "contiguous" => {}
            "view" | "reshape" | "viewas" | "reshapeas" => shape = sizes()?,
            "flatten" => {
                let (start, end) = (axis(1, "start_dim", 0.0)?, axis(2, "end_dim", -1.0)?);
                shape.splice(start..=end.max(start), [-1.0]);
            }
            "unflatten" => {
                let at = axis(1, "dim", 0.0)?;
                shape.splice(at..=at, arguments.get(2, "sizes")?.numbers()?);
            }
            _ => return None,
        }
        let stated: f64 = shape.iter().filter(|size| **size >= 0.0).product();
        shape.iter_mut().filter(|size| **size < 0.0).for_each(|size| *size = x.count() / stated);
        // A made-up input need not fit a fixed size, and a wrong shape would weigh what follows wrongly.
        let is_whole =
            shape.iter().all(|size| size.fract() == 0.0) && shape.iter().product::<f64>() == x.count();
        is_whole.then_some(())?;
        // Splitting an axis never takes a copy.
        let is_copied = name == "contiguous" || !name.starts_with("view") && shape.len() < rank;
        let x = if is_copied { self.tape.dense(x) } else { x.clone() };
        let layout = if x.layout == Layout::Dense { x.layout } else { Layout::Strided };
        Some(x.view(&shape).laid(layout).into())
    }

    pub(super) fn unbind(&mut self, x: &Tensor, axis: usize) -> Option<Vec<Value<'a>>> {
        let mut shape = x.shape.to_vec();
        let count =
            (axis < shape.len()).then(|| shape.remove(axis)).filter(|count| *count <= MAX_ITEMS as f64)?;
        Some(vec![self.parted(x).view(&shape).into(); count as usize])
    }

    /// What parts are cut from whose gradients are joined once, and not each spread over the whole.
    fn parted(&mut self, x: &Tensor) -> Tensor {
        self.tape.slice(x, &x.shape)
    }

    fn split(&mut self, x: &Tensor, is_counted: bool, how: &Value<'a>, axis: usize) -> Option<Value<'a>> {
        let whole = x.shape[axis];
        let sizes = match how.number() {
            Some(number) => {
                let size = if is_counted { (whole / number).ceil() } else { number };
                let count = ((whole / size).ceil() as usize).min(MAX_ITEMS + 1);
                (0..count).map(|nth| size.min(whole - size * nth as f64)).collect()
            }
            None => how.numbers()?,
        };
        let (parted, mut shape) = (self.parted(x), x.shape.to_vec());
        Some(self.list(sizes.into_iter().map(|size| {
            shape[axis] = size;
            parted.view(&shape).into()
        })))
    }

    pub(super) fn index(&mut self, x: &Tensor, key: &Value<'a>) -> Option<Tensor> {
        let keys = key.list().unwrap_or_else(|| vec![key.clone()]);
        let used = keys.iter().filter(|key| !matches!(key, Value::None | Value::Foreign(_))).count();
        let (mut rest, mut shape, mut picks) = (x.shape.iter().copied(), Vec::new(), None);
        for key in &keys {
            match key {
                Value::None => shape.push(1.0),
                Value::Foreign(_) => shape.extend(rest.by_ref().take(x.shape.len().checked_sub(used)?)),
                Value::Number(_) => drop(rest.next()?),
                // Inside a model, an index that is not known is taken for a position.
                Value::Unknown if self.running > 0 => drop(rest.next()?),
                // A mask joins the axes that it covers. At most it selects everything.
                Value::Tensor(mask) if mask.width() == MASK => {
                    picks = Some(mask);
                    shape.push(rest.by_ref().take(mask.shape.len()).product());
                }
                Value::Tensor(indices) => {
                    rest.next()?;
                    if picks.replace(indices).is_none() {
                        shape.extend(indices.shape.iter());
                    }
                }
                _ => shape.push(Span::of(key, rest.next()?)?.count),
            }
        }
        shape.extend(rest);
        Some(match picks {
            Some(indices) => {
                let picked = self.tape.resized(x, &shape);
                picked.set_batch(x.growth().batch.max(indices.growth().batch));
                picked
            }
            None if shape.iter().product::<f64>() == x.count() => x.view(&shape),
            // Rows of a whole set become a batch, which needs a block of its own to be told from the set.
            None if !x.needs_grad() && x.growth().batch == 0.0 && !self.is_in_model() => {
                self.tape.map(&x.view(&shape), Keeps::Nothing, false)
            }
            None => self.tape.slice(x, &shape),
        })
    }

    /// einops' `b (h d) -> b h d`.
    fn rearrange(&mut self, x: &Tensor, arguments: &Arguments<'a>) -> Option<Tensor> {
        let (from, to) = arguments.get(1, "pattern")?.text()?.split_once("->")?;
        let (from, to) = (groups(from), groups(to));
        (from.len() == x.shape.len()).then_some(())?;
        let mut sizes: Vec<(&str, f64)> =
            arguments.named.iter().filter_map(|(name, it)| Some((&**name, it.number()?))).collect();
        let size = |sizes: &[(&str, f64)], name: &str| {
            sizes.iter().find(|(own, _)| *own == name).map(|(_, size)| *size).or(name.parse().ok())
        };
        for (group, whole) in from.iter().zip(x.shape.iter()) {
            let known: f64 = group.iter().filter_map(|name| size(&sizes, name)).product();
            let open = group.iter().find(|name| size(&sizes, name).is_none());
            sizes.extend(open.map(|name| (*name, whole / known)));
        }
        let product =
            |group: &Vec<&str>| group.iter().map(|name| size(&sizes, name)).product::<Option<f64>>();
        let shape: Vec<f64> = to.iter().map(product).collect::<Option<_>>()?;
        shape.iter().all(|size| size.is_finite()).then_some(())?;
        let is_in_order = from.concat() == to.concat();
        Some(match to.iter().any(|group| group.len() > 1) || shape.iter().product::<f64>() != x.count() {
            _ if is_in_order && x.layout == Layout::Dense => x.view(&shape),
            true => self.tape.resized(x, &shape),
            false => x.view(&shape).laid(Layout::Strided),
        })
    }
}

/// The names of each axis in one side of an einops pattern.
fn groups(side: &str) -> Vec<Vec<&str>> {
    let parts = side.split(['(', ')']).enumerate();
    let of_part = |(index, part): (usize, _)| match (index % 2, str::split_whitespace(part)) {
        (0, names) => names.map(|name| vec![name]).collect(),
        (_, names) => vec![names.collect()],
    };
    parts.flat_map(of_part).collect()
}
