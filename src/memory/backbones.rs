//! Well-known image models, whose memory `rules/tables/backbones.toml` gives for each pixel.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::tape::{FULL, HALF, Op, Tape, Tensor};
use crate::settings::names::plain;
use crate::table::table;

/// What training keeps is followed as so many layers.
const PIECES: usize = 16;
/// Under autocast the norms' statistics, pooling indices and residual streams do not shrink.
const AUTOCAST_SHARE: f64 = 0.55;

/// The table explains each field.
#[derive(Debug, Deserialize)]
pub struct Backbone {
    pub millions: f64,
    pub features: f64,
    kept: f64,
    inference: f64,
    largest: f64,
}

static TABLE: LazyLock<BTreeMap<&str, Backbone>> = LazyLock::new(|| table!("backbones"));

impl Backbone {
    /// The model that a name such as `resnet50` or `timm/tf_efficientnet_b3.ns_jft_in1k` starts with.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.rsplit('/').next()?.trim_start_matches("tf_");
        let ends = name.match_indices(['_', '-', '.']).map(|(at, _)| at).chain([name.len()]);
        let starts: Vec<String> = ends.take(12).map(|end| plain(&name[..end])).collect();
        static PLAIN: LazyLock<Vec<String>> = LazyLock::new(|| TABLE.keys().map(|it| plain(it)).collect());
        let known = TABLE.iter().zip(&*PLAIN).filter(|(_, plain)| starts.contains(plain));
        known.max_by_key(|((known, _), _)| known.len()).map(|((_, backbone), _)| backbone)
    }

    /// The pooled features of a batch of images.
    pub fn run(&self, tape: &mut Tape, images: &Tensor, weight: &Tensor) -> Tensor {
        let (batch, pixels) =
            (images.shape.first().unwrap_or(&1.0), images.shape.iter().skip(2).product::<f64>());
        let is_narrow = weight.width() == HALF;
        let width = if tape.autocast || is_narrow { HALF } else { FULL };
        let share = if tape.autocast && !is_narrow { AUTOCAST_SHARE * FULL / HALF } else { 1.0 };
        let values = |bytes: f64| [*batch, (bytes / FULL * pixels).ceil()];
        let mut x = tape.weighted(images, weight, &values(self.largest));
        if x.needs_grad() {
            let piece = values((self.kept * share - self.largest) / PIECES as f64);
            for _ in 0..PIECES {
                x = tape.apply(&piece, width, Op { inputs: &[&x], saves: &[&x], ..Op::default() });
            }
        } else {
            let _beside = tape.resized(&x, &values((self.inference - self.largest).max(0.0)));
        }
        tape.apply(
            &[*batch, self.features, 1.0, 1.0],
            width,
            Op { inputs: &[&x], saves: &[&x], ..Op::default() },
        )
    }
}
