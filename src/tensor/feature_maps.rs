//! The shapes that one sample takes on its way through a printed convolutional model.

use crate::memory::window::Window;
use crate::parse::model::Module;

/// A layer's output for one sample: its channels, then its spatial sizes.
pub struct FeatureMap<'m, 'a> {
    pub shape: Vec<u64>,
    pub layer: &'m Module<'a>,
}

/// Follows an input through the layers in their printed order, which is mostly the order that they run in.
pub fn trace<'m, 'a>(modules: &'m [Module<'a>], input: &[u64]) -> Vec<FeatureMap<'m, 'a>> {
    let (mut channels, mut sides, mut maps) = (None, input.to_vec(), Vec::new());
    for layer in modules {
        if layer.name.is_empty() {
            (channels, sides) = (None, input.to_vec());
        }
        // A residual block's side branch ends with the size that its main branch has reached.
        if layer.is_shortcut() {
            continue;
        }
        let Some(next) =
            (0..sides.len()).map(|axis| side(layer, sides[axis], axis)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        sides = next;
        if layer.class.starts_with("Conv") {
            channels = layer.positional().get(1).copied();
        }
        maps.extend(channels.map(|channels| FeatureMap { shape: [&[channels], &sides[..]].concat(), layer }));
    }
    maps
}

/// What a layer makes of one spatial size; `None` if it is no kind of layer that changes sizes.
fn side(layer: &Module<'_>, side: u64, axis: usize) -> Option<u64> {
    let argument = |name, default| {
        let values = layer.argument(name);
        values.get(axis).or(values.first()).map_or(default, |&value| value as f64)
    };
    let (side, class) = (side as f64, layer.class);
    let window = Window {
        kernel: argument("kernel_size", 1.0),
        stride: argument("stride", 1.0).max(1.0),
        padding: argument("padding", 0.0),
        dilation: argument("dilation", 1.0),
    };
    let result = if class.starts_with("ConvTranspose") {
        window.spread(side) + argument("output_padding", 0.0)
    } else if layer.arguments.contains("padding=same") {
        side
    } else if layer.arguments.contains("kernel_size=")
        && (class.starts_with("Conv") || class.contains("Pool"))
    {
        window.slid(side)
    } else if class.contains("Pad") {
        side + 2.0 * *layer.positional().first()? as f64
    } else if class.starts_with("Upsampl") {
        side * layer.arguments.strip_prefix("scale_factor=")?.split([',', ')']).next()?.parse::<f64>().ok()?
    } else {
        return None;
    };
    (result >= 1.0).then_some(result as u64)
}
