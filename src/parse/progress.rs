//! Progress lines: how far a run got.

use nom::Parser;
use nom::character::complete::{char, space1};

use crate::literal;
use crate::parse::bar::{Bar, bar};
use crate::parse::counters::{Counters, stage_of};
pub use crate::parse::tick::{Count, Stage, Tick};
use crate::parse::words::{Lower, after_blanks, contains_any, out_of, words};
use crate::shape::Shaped;
use crate::size::decimal;
use crate::text::{Label, Line};

impl Tick<'_> {
    /// Whether the line shows work getting done: a progress bar past zero, or a logged step, epoch or loss.
    pub fn shows_progress(&self) -> bool {
        match self.bar {
            Some((_, count)) => count.value > 0 && self.stage != Some(Stage::Loading),
            None => {
                self.result
                    || self.evaluation_result
                    || !self.bare && (self.step.is_some() || self.epoch.is_some())
            }
        }
    }
}

/// How far a progress line says that the run has got, as (epoch, step).
pub fn position(line: &Line) -> Option<(u64, u64)> {
    let tick = tick(line)?;
    let step = tick.step.or(tick.bar.map(|(_, count)| count)).map(|count| count.value);
    (tick.epoch.is_some() || step.is_some())
        .then(|| (tick.epoch.unwrap_or_default(), step.unwrap_or_default()))
}

pub fn tick(line: &Line) -> Option<Tick<'_>> {
    match bar(line.into()) {
        Some(bar) => Some(from_bar(&bar)),
        None if line.label == Label::Output => banner(&line.text).or_else(|| logged(line.into())),
        None => None,
    }
}

/// How the words begin that label preparation, not the job's work.
const CHORES: &[&str] = &[
    "load",
    "preload",
    "download",
    "fetch",
    "shard",
    "map",
    "filter",
    "tokeniz",
    "tokenis",
    "resolving",
    "cach",
    "scan",
    "captur",
    "compil",
    "convert",
    "sav",
    "writing",
    "reading",
    "prepar",
    "preprocess",
    "pars",
    "upload",
    "packing",
    "format",
    "warm",
    "build",
    "copy",
    "resum",
    "restor",
    "install",
    "unpack",
    "unzip",
    "initializ",
    "materializ",
    "checkpoint",
    "ckpt",
    "skipping",
];

fn is_chore(word: &str) -> bool {
    let lower = Lower::new(word);
    CHORES
        .iter()
        .map(|chore| chore.as_bytes())
        .any(|chore| lower.bytes().first() == chore.first() && lower.bytes().starts_with(chore))
        && !word.starts_with("mAP")
}

fn from_bar<'a>(bar: &Bar<'a>) -> Tick<'a> {
    let mut tick: Tick<'a> = Counters::of(bar.label.into()).tick;
    let name = words(bar.label).next().map_or("", |word| word.text);
    tick.step = None;
    tick.bar = Some((name, Count { value: bar.done, total: bar.total }));
    tick.result |= bar.details.contains("loss");
    if let Some(epoch) = leading_epoch(bar.label) {
        (tick.epoch, tick.result) = (Some(epoch), true);
    } else if name == "Class" && bar.label.contains("Instances") {
        tick.stage = Some(Stage::Evaluation);
    } else if !tick.result && (bar.counts_data() || words(bar.label).any(|word| is_chore(word.text))) {
        return Tick { stage: Some(Stage::Loading), bar: tick.bar, ..Tick::default() };
    }
    if tick.epoch.is_none() && words(bar.label).take(2).any(|word| is_epochs(word.text)) {
        (tick.epoch, tick.epochs_finished, tick.bar) = (Some(bar.done), true, None);
    }
    // Lightning, known by its postfix, counts epochs from 0.
    tick.epochs_finished |= bar.details.contains("v_num");
    tick.stage = tick.stage.or(tick.epoch.map(|_| Stage::Training));
    tick
}

fn is_epochs(word: &str) -> bool {
    matches!(Lower::new(word).bytes(), b"epoch" | b"epochs")
}

/// The epoch in `3/100  9.41G  1.204 ...`.
fn leading_epoch(label: &str) -> Option<u64> {
    let (_, ((epoch, total), ..)) = (out_of, space1, decimal, char('G')).parse(label.trim_start()).ok()?;
    total.map(|_| epoch)
}

/// A short line that announces a stage, such as `***** Running Evaluation *****`.
fn banner(line: &str) -> Option<Tick<'_>> {
    if line.len() > 120 || line.trim_start().starts_with("# ") || line.ends_with(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let stars = line.ends_with('*').then(|| line.rfind("***** R")).flatten();
    let said = stars.map_or(line, |at| &line[at..]);
    let said = said.trim_matches([' ', '*', '=', '-', '>', '.', '!', '#', '[', ']']);
    if said.len() > 40 || said.contains(|c: char| c != ' ' && !c.is_ascii_alphabetic()) {
        return None;
    }
    let mut words = said.split(' ').filter(|word| !word.is_empty());
    let first = words.next()?;
    let verb = Lower::new(first);
    let subject = match verb.bytes() {
        b"running" | b"start" | b"starting" | b"begin" | b"beginning" | b"started" => words.next()?,
        b"validating" | b"evaluating" => first,
        b"training" | b"testing" | b"validation" | b"evaluation" => match words.next() {
            None | Some("started" | "starts") if said.len() < line.trim().len() => first,
            _ => return None,
        },
        _ => return None,
    };
    let stage = stage_of(subject)?;
    Some(Tick { stage: Some(stage), ..Tick::default() })
}

fn logged(shaped: Shaped<'_>) -> Option<Tick<'_>> {
    let line = shaped.text;
    // Longer lines are dumps of options or data.
    if line.len() > 1000 || !line.bytes().any(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Counters { mut tick, announced, lists_options, .. } = Counters::of(shaped);
    let has_result = tick.result || tick.evaluation_result;
    if tick.step.is_none() && (has_result || tick.stage.is_some() || tick.epoch.is_some()) {
        tick.step = bracketed_step(line, tick.epoch.is_some()).or_else(|| counted_batches(line));
    }
    if tick.step.is_none() && tick.epoch.is_none() {
        tick.step = leading_step(line, has_result);
        if tick.step.is_none() && tick.repeat.is_none() && !has_result {
            return None;
        }
    }
    let counts_up = tick.step.is_some_and(|step| step.total.is_some());
    let is_chore = || {
        words(line).take(4).any(|word| is_chore(word.text))
            || contains_any(line, &["Error", " : RUN", " : FROM", " : COPY", " : ENV", "Warning"])
    };
    if lists_options || !(has_result || (announced || counts_up) && !is_chore()) {
        return None;
    }
    tick.bare = !has_result && is_setting(line);
    if tick.bare && line.contains(" = ") {
        return None;
    }
    if tick.step.is_none() && tick.evaluation_result {
        tick.stage = None;
    } else if tick.stage.is_none() && tick.epoch.is_some() {
        tick.stage = Some(Stage::Training);
    }
    Some(tick)
}

/// Whether the line is one `name: value` or `name=value` and no more.
pub fn is_setting(line: &str) -> bool {
    line.split_once([':', '=']).is_some_and(|(name, value)| {
        let (name, value) = (name.trim(), value.trim());
        !name.is_empty() && !name.contains(' ') && (!value.contains(' ') || value.contains("[default"))
    })
}

/// The last `[370/1000]` of a line, or `[3][370/1000]`'s second part.
fn bracketed_step(line: &str, after_epoch: bool) -> Option<Count> {
    memchr::memrchr2_iter(b'[', b'(', line.as_bytes()).take(16).find_map(|at| {
        let (_, (value, total)) = out_of(after_blanks(&line[at + 1..])).ok()?;
        let follows_figure =
            line[..at].bytes().rfind(u8::is_ascii_alphanumeric).is_some_and(|it| it.is_ascii_digit());
        let is_epoch = after_epoch
            && !follows_figure
            && words(&line[..at]).last().is_some_and(|word| is_epochs(word.text));
        (!is_epoch && total? >= value).then_some(Count { value, total })
    })
}

/// `370/1000 batches`
fn counted_batches(line: &str) -> Option<Count> {
    let front = &line[..literal::find!(line, " batches")?];
    let start = front.trim_end_matches(|c: char| c.is_ascii_digit() || " /".contains(c)).len();
    let (_, (value, total)) = out_of(front[start..].trim_start()).ok()?;
    (total? >= value).then_some(Count { value, total })
}

/// `370/1000 done`, but not a date.
fn leading_step(line: &str, has_result: bool) -> Option<Count> {
    let line = line.trim_start();
    let (rest, (value, total)) = out_of(line).ok()?;
    let rest = rest.strip_prefix(' ')?;
    let follows =
        rest.starts_with(|c: char| c.is_ascii_lowercase()) || has_result && rest.starts_with(['[', '-', '━']);
    (follows && !line.starts_with('0') && total? >= value).then_some(Count { value, total })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tick(text: &str) -> Option<Tick<'static>> {
        let line = crate::text::Document::plain("log", text).lines[0].sibling(text);
        super::tick(Box::leak(Box::new(line)))
    }

    fn shows_progress(line: &str) -> bool {
        tick(line).is_some_and(|tick| tick.shows_progress())
    }

    #[test]
    fn reads_logged_steps_and_epochs() {
        for (line, epoch, step, total) in [
            ("Epoch(train)  [3][ 370/1000]  lr: 1.0000e-04  loss: 1.9312", Some(3), Some(370), Some(1000)),
            ("Epoch [2/10], Step [40/600], Loss: 0.4411", Some(2), Some(40), Some(600)),
            ("Epoch [2/10], Loss: 0.4411", Some(2), None, None),
            ("Train: 3 [ 370/1000 ( 37%)]  Loss: 1.93 (2.04)", None, Some(370), Some(1000)),
            (" iteration      370/    1000 | consumed samples:   94720 |", None, Some(370), Some(1000)),
            ("{'loss': '10.2', 'grad_norm': '1.219', 'epoch': '1.02'}", Some(1), None, None),
            ("step=10 loss=0.63071 nodes=10127", None, Some(10), None),
            ("step=20 loss=0.51200 nodes=20254", None, Some(20), None),
            ("Epoch [3/10], Step [80/600], Loss: 0.3127", Some(3), Some(80), Some(600)),
            ("step 30 l1 0.1412", None, Some(30), None),
            ("96/400 answered", None, Some(96), Some(400)),
        ] {
            let tick = tick(line).expect(line);
            let count = tick.step;
            assert_eq!(
                (tick.epoch, count.map(|c| c.value), count.and_then(|c| c.total)),
                (epoch, step, total),
                "{line}"
            );
        }
    }

    #[test]
    fn chores_options_code_and_prose_show_no_progress() {
        for line in [
            "Loading checkpoint shards: 100%|██| 2/2 [00:06<00:00,  3.04s/it]",
            "Map (num_proc=4):  25%|█  | 58/232 [00:03<00:11, 15.27 examples/s]",
            "100%|██| 26/26 [00:01<00:00, 13.94ba/s]",
            "Epoch 0:   0%|  | 0/595 [00:00<?, ?it/s]",
            "Namespace(epoch=10, step=5, loss_margin=0.25)",
            "Resuming from epoch 12",
            "Step 3/12 : RUN pip install torch",
            "Step 2: load the data",
            "[1/3] nvcc -c kernel.cu",
            "running_loss = 0.0",
            "step = 0",
            "aux_loss_weight: 0.001",
            "It always crashes at epoch 3",
        ] {
            assert!(!shows_progress(line), "{line}");
        }
        assert!(shows_progress("  1%|▏ | 1/80 [00:00<00:27,  2.88it/s]"));
        assert!(shows_progress("train loss 0.5312"));
    }

    #[test]
    fn tells_stages_apart() {
        for (line, stage) in [
            ("***** Running Evaluation *****", Stage::Evaluation),
            ("Validation DataLoader 0:  12%|█ | 2/16 [00:00<00:01, 9.1it/s]", Stage::Evaluation),
            ("Epoch(val) [2][10/50]  eta: 0:00:10", Stage::Evaluation),
            ("Sanity Checking DataLoader 0:   0%| | 0/2 [00:00<?, ?it/s]", Stage::SanityCheck),
            ("  3/100   9.41G   1.204   212   640:  37%|█ | 37/100 [00:10<00:20, 3.1it/s]", Stage::Training),
        ] {
            assert_eq!(tick(line).and_then(|tick| tick.stage), Some(stage), "{line}");
        }
        let both = tick("epoch 1: train_loss=0.6427 valid_loss=0.6206").unwrap();
        assert!(both.result && both.evaluation_result);
    }
}
