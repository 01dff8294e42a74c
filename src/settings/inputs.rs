//! From the winning settings to the size of one input.

use super::resolve::{positive, set};
use super::{Settings, strongest};
use crate::fact::{Facts, Value};
use crate::parse::words::integers;

const DIMENSIONS: [&str; 4] = ["input.channels", "input.depth", "input.height", "input.width"];

/// Takes the first of: a tensor that went in, a height with a width, a shape, a crop or resolution.
pub fn resolve(settings: &Settings, facts: &mut Facts) {
    let sides = settings.best("height", positive).zip(settings.best("width", positive));
    let sized = |key, least: u64| {
        settings.best(key, |value| {
            let sizes = integers(value);
            let is_image =
                sizes.len() <= 4 && sizes.last().is_some_and(|&side| (least..1 << 16).contains(&side));
            is_image
                .then_some(sizes)
                .filter(|sizes| key != "doubtful_size" || sizes.len() > 1 || is_image_side(sizes[0]))
        })
    };
    let found = strongest([
        sized("input", 1),
        sides.map(|((height, setting), (width, _))| (vec![height, width], setting)),
        sized("shape", 8),
        sized("size", 16),
        // A text model's "input size" is a vector's width.
        sized("doubtful_size", 48).filter(|_| facts.get("length").is_none()),
    ]);
    if let Some((sizes, setting)) = found.filter(|(sizes, _)| !sizes.contains(&0)) {
        for (name, size) in DIMENSIONS.into_iter().zip(dimensions(&sizes)) {
            set(facts, name, size.zip(Some(setting)), Value::count);
        }
        set(facts, "input.channels", settings.best("channels", positive), Value::count);
        set(facts, "input.depth", settings.best("frames", positive), Value::count);
    }
    if facts.get("input.height").is_some() && facts.get("input.width").is_some() {
        let sizes = DIMENSIONS.map(|name| facts.number(name));
        let shape: Vec<String> = sizes.iter().flatten().map(f64::to_string).collect();
        facts.derive("input.pixels", Value::Number(sizes[1..].iter().flatten().product()), &["input.height"]);
        facts.derive("input.shape", Value::text(shape.join(" × ")), &["input.height"]);
    }
}

fn is_image_side(side: u64) -> bool {
    side <= 640 && side.is_multiple_of(16)
}

fn dimensions(sizes: &[u64]) -> [Option<u64>; 4] {
    match *sizes {
        [side] => [None, None, Some(side), Some(side)],
        [height, width] => [None, None, Some(height), Some(width)],
        [channels @ ..=4, height, width] => [Some(channels), None, Some(height), Some(width)],
        [depth, height, width] => [None, Some(depth), Some(height), Some(width)],
        [channels, depth, height, width] => [channels, depth, height, width].map(Some),
        _ => [None; 4],
    }
}
