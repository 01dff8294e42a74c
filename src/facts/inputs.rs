//! Facts about the size of one input.

use super::settings::{best, positive};
use crate::fact::{Facts, Value};
use crate::parse::model::shapes;
use crate::parse::options::integers;
use crate::parse::words::contains_any;
use crate::progress::Survey;
use crate::text::Line;

const DIMENSIONS: [&str; 4] = ["input.channels", "input.depth", "input.height", "input.width"];

/// Records the first of: a printed input tensor, a height with a width, a shape, a crop or resolution.
pub fn record(survey: &Survey<'_>, facts: &mut Facts) {
    record_single_sample(survey, facts);
    let settings = &survey.settings;
    let printed =
        survey.remarks.iter().rev().filter(|(at, _)| *at < survey.failure_at).find_map(|&(_, line)| {
            let label = line.text.split_once("torch.Size([")?.0.to_ascii_lowercase();
            let is_input =
                contains_any(&label, &["input", "image", "img", "volume", "clip", "video", "batch"]);
            let shape = shapes(&line.text)
                .next()
                .filter(|shape| is_input && matches!(shape.len(), 4 | 5) && shape[1] <= 4)?;
            Some((shape[1..].to_vec(), line))
        });
    let sides = best(settings, "height", positive).zip(best(settings, "width", positive));
    let sides = sides.map(|((height, setting), (width, _))| (vec![height, width], setting.line));
    let sized = |key, least: u64| {
        let read = move |value: &str| {
            let sizes = integers(value);
            let is_image =
                sizes.len() <= 4 && sizes.last().is_some_and(|&side| (least..1 << 16).contains(&side));
            is_image
                .then_some(sizes)
                .filter(|sizes| key != "doubtful_size" || sizes.len() > 1 || is_image_side(sizes[0]))
        };
        best(settings, key, read).map(|(sizes, setting)| (sizes, setting.line))
    };
    let found = printed.or(sides).or_else(|| sized("shape", 8)).or_else(|| sized("size", 16));
    // A text model's "input size" is a vector's width.
    let found = found.or_else(|| sized("doubtful_size", 48).filter(|_| facts.get("length").is_none()));
    let Some((sizes, line)) = found.filter(|(sizes, _)| !sizes.contains(&0)) else { return };
    record_sizes(&sizes, line, facts);
    for (key, name) in [("channels", "input.channels"), ("frames", "input.depth")] {
        if let Some((count, setting)) = best(settings, key, positive) {
            facts.set(name, Value::count(count), [&setting.line.place]);
        }
    }
}

/// Images or volumes that are all printed with a first dimension of 1 show the batch, whatever their labels.
fn record_single_sample(survey: &Survey<'_>, facts: &mut Facts) {
    let before = survey.remarks.iter().filter(|(at, _)| *at < survey.failure_at);
    let printed = before.flat_map(|&(_, line)| shapes(&line.text).map(move |shape| (shape, line)));
    let batches: Vec<_> = printed.filter(|(shape, _)| shape.len() >= 4).collect();
    if let [.., _, (_, line)] = batches[..]
        && batches.iter().all(|(shape, _)| shape[0] == 1)
        && facts.get("batch").is_none()
    {
        facts.set("batch_per_gpu", Value::Number(1.0), [&line.place]);
    }
}

fn is_image_side(side: u64) -> bool {
    side <= 640 && side.is_multiple_of(16)
}

fn record_sizes(sizes: &[u64], line: &Line, facts: &mut Facts) {
    let dimensions = match *sizes {
        [side] => [None, None, Some(side), Some(side)],
        [height, width] => [None, None, Some(height), Some(width)],
        [channels @ ..=4, height, width] => [Some(channels), None, Some(height), Some(width)],
        [depth, height, width] => [None, Some(depth), Some(height), Some(width)],
        [channels, depth, height, width] => [channels, depth, height, width].map(Some),
        _ => return,
    };
    for (name, size) in DIMENSIONS.into_iter().zip(dimensions) {
        size.into_iter().for_each(|size| facts.set(name, Value::count(size), [&line.place]));
    }
}

pub fn complete(facts: &mut Facts) {
    if facts.get("input.height").is_none() || facts.get("input.width").is_none() {
        return;
    }
    let sizes = DIMENSIONS.map(|name| facts.number(name));
    let shape: Vec<String> = sizes.iter().flatten().map(f64::to_string).collect();
    facts.derive("input.pixels", Value::Number(sizes[1..].iter().flatten().product()), &["input.height"]);
    facts.derive("input.shape", Value::text(shape.join(" × ")), &["input.height"]);
}
