//! What each kind of operation makes and keeps, as on CUDA. The formats under autocast are those of
//! `ATen/autocast_mode.h`.

use super::{FULL, Growth, HALF, INDEX, Layout, MASK, Op, Tape, Tensor};

/// What an elementwise function needs for its derivative.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    Input,
    Output,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Sum,
    Product,
    Comparison,
}

pub fn broadcast(one: &[f64], other: &[f64]) -> Vec<f64> {
    let (longer, shorter) = if one.len() < other.len() { (other, one) } else { (one, other) };
    let mut shape = longer.to_vec();
    shape.iter_mut().rev().zip(shorter.iter().rev()).for_each(|(size, other)| *size = size.max(*other));
    shape
}

impl Tape {
    pub fn cast(&mut self, x: &Tensor, width: f64) -> Tensor {
        match x.width() == width {
            true => x.clone(),
            false => self.apply(&x.shape, width, Op { inputs: &[x], ..Op::default() }).laid(x.layout),
        }
    }

    pub fn moved(&mut self, x: &Tensor, to_gpu: bool) -> Tensor {
        match x.is_on_gpu() == to_gpu || x.is_weight() {
            true => x.clone(),
            false => self.apply_on(to_gpu, &x.shape, x.width(), Op { inputs: &[x], ..Op::default() }),
        }
    }

    /// What autocast gives to a product or a convolution.
    pub fn lowered(&mut self, x: &Tensor) -> Tensor {
        self.cast(x, if self.autocast && x.is_float() { HALF } else { x.width() })
    }

    /// What autocast gives to an operation that needs the range.
    pub fn widened(&mut self, x: &Tensor) -> Tensor {
        self.cast(x, if self.autocast && x.is_float() { FULL } else { x.width() })
    }

    pub fn dense(&mut self, x: &Tensor) -> Tensor {
        if x.layout == Layout::Dense { x.clone() } else { self.map(x, Keeps::Nothing, false) }
    }

    /// A part of `x`, or a repetition of it, in the same storage.
    pub fn slice(&mut self, x: &Tensor, shape: &[f64]) -> Tensor {
        let op = Op { inputs: &[x], is_in_place: true, ..Op::default() };
        self.apply(shape, x.width(), op).laid(Layout::Strided)
    }

    /// A new tensor of another shape that keeps nothing, as a sum over an axis or a padding is.
    pub fn resized(&mut self, x: &Tensor, shape: &[f64]) -> Tensor {
        self.apply(shape, x.width(), Op { inputs: &[x], ..Op::default() })
    }

    pub fn map(&mut self, x: &Tensor, keeps: Keeps, is_in_place: bool) -> Tensor {
        // An operation in place that needs its input keeps a copy of it.
        let is_in_place = is_in_place && (keeps != Keeps::Input || self.no_grad);
        let saves: &[&Tensor] = if keeps == Keeps::Input { &[x] } else { &[] };
        let op =
            Op { inputs: &[x], saves, saves_output: keeps == Keeps::Output, is_in_place, ..Op::default() };
        self.apply(&x.shape, x.width(), op)
    }

    pub fn combine(&mut self, operator: Operator, [a, b]: [&Tensor; 2], is_in_place: bool) -> Tensor {
        let shape = broadcast(&a.shape, &b.shape);
        let floats = [a, b].into_iter().filter(|it| it.is_float() && !it.shape.is_empty());
        let width = floats.map(Tensor::width).reduce(f64::max).unwrap_or(a.width().max(b.width()));
        let op = Op { inputs: &[a, b], is_in_place, ..Op::default() };
        match operator {
            Operator::Sum => self.apply(&shape, width, Op { hands_on: true, ..op }),
            Operator::Comparison => self.apply(&shape, MASK, op),
            Operator::Product => {
                // A broadcast factor's gradient is made in full, and then summed.
                let count: f64 = shape.iter().product();
                let scratch = [a, b].iter().filter(|it| it.needs_grad() && it.count() < count).count();
                self.apply(&shape, width, Op { saves: &factors(a, b), scratch, ..op })
            }
        }
    }

    /// A linear layer or a convolution, whose result has this shape.
    pub fn weighted(&mut self, x: &Tensor, weight: &Tensor, shape: &[f64]) -> Tensor {
        let x = self.lowered(x);
        // A quantized weight is unpacked for each use, and kept only as it is stored.
        let _unpacked = (!weight.is_float()).then(|| self.cast(weight, HALF));
        let weight = self.lowered(weight);
        let width = if x.is_float() { x.width().min(weight.width().max(HALF)) } else { weight.width() };
        self.apply(shape, width, Op { inputs: &[&x, &weight], saves: &factors(&x, &weight), ..Op::default() })
    }

    /// `weight` has a row for each output.
    pub fn linear(&mut self, x: &Tensor, weight: &Tensor) -> Tensor {
        let x = if x.shape.len() > 2 { self.dense(x) } else { x.clone() };
        self.weighted(&x, weight, &x.ending_in(weight.shape.first().copied().unwrap_or(1.0)))
    }

    pub fn embed(&mut self, tokens: &Tensor, table: &Tensor) -> Tensor {
        let shape = [&tokens.shape, table.shape.get(1..).unwrap_or_default()].concat();
        self.apply(&shape, table.width(), Op { inputs: &[tokens, table], saves: &[tokens], ..Op::default() })
    }

    pub fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Option<Tensor> {
        let (([.., rows, _], [.., _, columns]), rank) = ((&a.shape[..], &b.shape[..]), a.shape.len()) else {
            return None;
        };
        let batch = broadcast(&a.shape[..rank - 2], &b.shape[..b.shape.len() - 2]);
        Some(self.product(a, b, &[&batch[..], &[*rows, *columns]].concat()))
    }

    /// A contraction of two tensors, whose result has this shape.
    pub fn product(&mut self, a: &Tensor, b: &Tensor, shape: &[f64]) -> Tensor {
        // Several batch axes are folded into one, which takes a copy unless they lie in order.
        let [a, b] = [a, b].map(|factor| {
            let (factor, rank) = (self.lowered(factor), factor.shape.len());
            let is_foldable = rank < 4 || factor.layout == Layout::Swapped(rank - 2, rank - 1);
            if is_foldable { factor } else { self.dense(&factor) }
        });
        let result =
            self.apply(shape, a.width(), Op { inputs: &[&a, &b], saves: &factors(&a, &b), ..Op::default() });
        let is_of_data = |factor: &Tensor| factor.growth().batch > 0.0 && !factor.growth().is_pairwise;
        result.storage.amend(|block| block.growth.is_pairwise = is_of_data(&a) && is_of_data(&b));
        result
    }

    pub fn softmax(&mut self, x: &Tensor) -> Tensor {
        let x = self.widened(x);
        self.map(&x, Keeps::Output, false)
    }

    /// Batch norm keeps its input's format under autocast, and the other norms do not.
    pub fn norm(&mut self, x: &Tensor, weight: &Tensor, is_over_batch: bool) -> Tensor {
        let x = if is_over_batch { x.clone() } else { self.widened(x) };
        self.apply(&x.shape, x.width(), Op { inputs: &[&x, weight], saves: &[&x], ..Op::default() })
    }

    /// Dropout, or a fill by a mask of the same size.
    pub fn dropout(&mut self, x: &Tensor) -> Tensor {
        let mask = self.cast(x, MASK);
        self.apply(&x.shape, x.width(), Op { inputs: &[x], saves: &[&mask], ..Op::default() })
    }

    pub fn max_pool(&mut self, x: &Tensor, shape: &[f64]) -> Tensor {
        let places = self.apply(shape, INDEX, Op { inputs: &[x], ..Op::default() });
        self.apply(shape, x.width(), Op { inputs: &[x], saves: &[x, &places], ..Op::default() })
    }

    pub fn join(&mut self, parts: &[&Tensor], shape: &[f64]) -> Tensor {
        let width = parts.iter().map(|part| part.width()).fold(0.0, f64::max);
        let mut joined = self.apply(shape, width, Op { inputs: parts, ..Op::default() });
        // Each part's gradient is a view of the whole one.
        let edges = joined.node.iter_mut().filter_map(std::rc::Rc::get_mut).flat_map(|node| &mut node.edges);
        edges.filter(|edge| edge.to.weight.is_none()).for_each(|edge| edge.gradient = None);
        joined
    }

    /// Fused attention over batch × heads × positions × size. A mask is turned into a bias in each call.
    pub fn attend(&mut self, [q, k, v]: [&Tensor; 3], mask: Option<&Tensor>) -> Tensor {
        let [q, k, v] = [q, k, v].map(|it| self.lowered(it));
        let bias = mask.map(|mask| self.cast(mask, q.width()));
        let saves = Vec::from_iter([&q, &k, &v].into_iter().chain(&bias));
        let op = Op { inputs: &[&q, &k, &v], saves: &saves, saves_output: true, ..Op::default() };
        let result = self.apply(&q.ending_in(v.shape.last().copied().unwrap_or(1.0)), q.width(), op);
        result.laid(Layout::Swapped(1, 2))
    }

    pub fn cross_entropy(&mut self, scores: &Tensor) -> Tensor {
        let logarithms = self.map(scores, Keeps::Output, false);
        let logarithms = self.widened(&logarithms);
        self.apply(&[], FULL, Op { inputs: &[&logarithms], saves: &[&logarithms], ..Op::default() })
    }

    /// A loss that compares elements one by one, and averages.
    pub fn distance(&mut self, output: &Tensor, target: Option<&Tensor>) -> Tensor {
        let output = self.widened(output);
        let each = self.combine(Operator::Comparison, [&output, target.unwrap_or(&output)], false);
        let _unreduced = self.fresh(&each.shape, output.width(), each.growth(), each.is_on_gpu());
        let saves = Vec::from_iter([&output].into_iter().chain(target));
        self.apply(&[], FULL, Op { inputs: &saves, saves: &saves, ..Op::default() })
    }

    /// Memory of a fixed size on the GPU, which is no weight.
    pub fn buffer(&mut self, bytes: f64) -> Tensor {
        let buffer = self.fresh(&[bytes], MASK, Growth::default(), true);
        buffer.set_part(super::Part::Temporary);
        buffer
    }
}

/// Each factor of a product is kept for the other's gradient.
fn factors<'t>(a: &'t Tensor, b: &'t Tensor) -> Vec<&'t Tensor> {
    [(a, b), (b, a)].into_iter().filter(|(_, other)| other.needs_grad()).map(|(kept, _)| kept).collect()
}
