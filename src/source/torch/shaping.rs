//! What a layer does to the shape and the size of its input.

use crate::source::record::Bulk;

/// A `Linear` with at most this many outputs gives class scores; one with ten times as many gives logits.
pub const MAX_CLASSES: f64 = 1000.0;

/// What a layer does to the shape of its input.
#[derive(Debug, Clone, PartialEq)]
pub enum Shaping {
    /// An activation or a norm.
    Keeps,
    Flattens,
    Projects(Option<f64>),
    /// A convolution or a pooling.
    Slides(Option<Window>),
    /// Adaptive pooling to these sizes.
    Pools(Vec<f64>),
    /// It returns its outputs and its state.
    Recurs,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub channels: Option<f64>,
    pub kernel: Vec<f64>,
    pub stride: Vec<f64>,
    pub padding: Vec<f64>,
}

impl Shaping {
    pub(super) fn shape(&self, input: &[f64]) -> Option<Vec<f64>> {
        let (batch, rest) = input.split_first()?;
        let along = |sizes: &[f64], axis: usize| sizes.get(axis).or(sizes.first()).copied();
        let spatial = rest.iter().skip(1).enumerate();
        match self {
            Self::Keeps => Some(input.to_vec()),
            Self::Flattens => Some(vec![*batch, rest.iter().product()]),
            Self::Projects(outputs) => Some([&input[..input.len() - 1], &[(*outputs)?]].concat()),
            Self::Pools(sizes) => [Some(*batch), rest.first().copied()]
                .into_iter()
                .chain(spatial.map(|(axis, _)| along(sizes, axis)))
                .collect(),
            Self::Slides(Some(window)) => {
                let slid = spatial.map(|(axis, size)| {
                    let room = size + 2.0 * along(&window.padding, axis)? - along(&window.kernel, axis)?;
                    Some((room / along(&window.stride, axis)?).floor() + 1.0)
                        .filter(|size| size.is_finite() && *size > 0.0)
                });
                [Some(*batch), window.channels.or(rest.first().copied())].into_iter().chain(slid).collect()
            }
            _ => None,
        }
    }

    /// Whether it leaves fewer positions than it was given.
    pub(super) fn shrinks(&self) -> bool {
        match self {
            Self::Slides(Some(window)) => window.stride.iter().any(|stride| *stride > 1.0),
            other => matches!(other, Self::Pools(_) | Self::Projects(_)),
        }
    }

    pub(super) fn bulk(&self, input: Bulk) -> Bulk {
        match self {
            // Scores for every position of a sequence are many more than the layer's width.
            Self::Projects(Some(outputs))
                if input == Bulk::Large && (100.0..=MAX_CLASSES).contains(outputs) =>
            {
                Bulk::Unknown
            }
            Self::Projects(Some(outputs)) if *outputs <= MAX_CLASSES => Bulk::Small,
            Self::Flattens => input.min(Bulk::Unknown),
            Self::Projects(Some(outputs)) if *outputs >= 10.0 * MAX_CLASSES => Bulk::Large,
            Self::Projects(_) => Bulk::Unknown,
            Self::Pools(_) => Bulk::Small,
            Self::Keeps => input,
            Self::Slides(_) | Self::Recurs | Self::Other => Bulk::Large,
        }
    }
}
