//! The named numbers on a progress line: epochs, steps and results.

use crate::literal;
use crate::parse::tick::{Count, Stage, Tick};
use crate::parse::words::{
    BLANKS, Lower, Word, contains_any, names_evaluation, out_of, starts_with_any, words,
};
use crate::shape::{Shaped, by_shape};
use crate::size::digits;

/// What the words of a line and the numbers behind them add up to.
#[derive(Clone, Default)]
pub struct Counters {
    pub tick: Tick<'static>,
    /// A counter stands at the front of the line, or has a name that only progress lines use.
    pub announced: bool,
    pub lists_options: bool,
    /// How many bytes before the line's end the epoch, the step and the repeat start.
    epoch_at: Option<usize>,
    step_at: Option<usize>,
    repeat_at: Option<(usize, bool)>,
}

impl Counters {
    pub fn of(line: Shaped<'_>) -> Self {
        let (mut counters, line) = (by_shape!(line, Counters::locate => Counters), line.text);
        let read = |at: usize| {
            let (_, (value, total)) = out_of(&line[line.len() - at..]).ok()?;
            Some(Count { value, total: total.filter(|&total| total >= value) })
        };
        counters.tick.epoch = counters.epoch_at.and_then(read).map(|count| count.value);
        counters.tick.step = counters.step_at.and_then(read);
        counters.tick.repeat =
            counters.repeat_at.and_then(|(at, has_ended)| Some((read(at)?.value, has_ended)));
        counters
    }

    /// All but the counters' values.
    fn locate(line: &str) -> Self {
        let mut counters = Self::default();
        let (mut about_evaluation, mut keywords) = (false, 0);
        for (position, word) in words(line).enumerate() {
            if let Some(stage) = stage_of(word.text).filter(|_| !word.before.ends_with(['/', '.', '-'])) {
                about_evaluation = stage == Stage::Evaluation;
                // A stage named behind a result belongs to the next result, not to the line.
                if stage == Stage::SanityCheck {
                    counters.tick.stage = Some(stage);
                } else if !(counters.tick.result || about_evaluation && counters.step_at.is_some()) {
                    counters.tick.stage.get_or_insert(stage);
                }
            }
            keywords +=
                usize::from(matches!(word.text, "True" | "False" | "None" | "true" | "false" | "null"));
            let Some(value) = after_separator(word.after) else { continue };
            if !counters.count(word, value, position) && is_result(word, value) {
                match about_evaluation || names_evaluation(word.text) {
                    true => counters.tick.evaluation_result = true,
                    false => counters.tick.result = true,
                }
            }
        }
        Self { lists_options: keywords >= 3 || line.contains("Namespace("), ..counters }
    }

    /// Takes `word` as a counter, if it is one.
    fn count(&mut self, word: Word<'_>, value: &str, position: usize) -> bool {
        let Ok((rest, (_, total))) = out_of(value) else { return false };
        let at = value.len();
        let fractional = decimals(rest) > 0;
        let assigned = word.after.trim_start_matches(['\'', '"', ' ']).starts_with(['=', ':']);
        let leads = position == 0 || position <= 3 && (!assigned || self.tick.stage.is_some());
        let is_heading = rest.starts_with([':', '.']) && !rest.contains(|c: char| c.is_ascii_digit());
        match Lower::new(word.text).bytes() {
            b"epoch" | b"ep" if self.epoch_at.is_none() => {
                (self.epoch_at, self.tick.epochs_finished) = (Some(at), fractional);
                self.announced |= leads || total.is_some();
            }
            _ if fractional || word.before.ends_with(['/', '-']) && word.text != "global_step" => {
                return false;
            }
            b"fold" | b"trial" | b"round" if leads => {
                self.repeat_at = Some((at, starts_with_any(rest, &[" finished", " pruned"])));
                self.announced = true;
            }
            // "Step 2: load the data" is a heading.
            b"step" if is_heading && rest.len() > 2 => return false,
            b"step" | b"iter" | b"iteration" | b"it" | b"itr" | b"global_step" | b"num_updates"
            | b"update" | b"episode" | b"batch_idx" | b"batch_num" | b"batch_id" | b"batch_index" => {
                self.step_at.get_or_insert(at);
                self.announced |= leads || rest.starts_with(", skipped=");
            }
            b"batch" | b"steps" | b"iters" | b"batches"
                if total.is_some() || self.epoch_at.is_some() && position <= 3 =>
            {
                self.step_at.get_or_insert(at);
            }
            b"batch" | b"sample" | b"image" | b"document" | b"frame" | b"chunk" | b"item" | b"example"
            | b"request"
                if total.is_some()
                    || position <= 1
                        && !assigned
                        && starts_with_any(rest, &[":", " loss", ", loss", " |", "  "]) =>
            {
                self.step_at.get_or_insert(at);
                self.announced = true;
            }
            _ => return false,
        }
        true
    }
}

/// The text after what parts a name from its number, as in `Epoch(train) [3]`, `'loss': '1.9'` or `loss (batch)=1.6`.
fn after_separator(input: &str) -> Option<&str> {
    let after_remark = || {
        let remark = input.trim_start_matches(BLANKS).strip_prefix('(')?;
        let letters = remark.bytes().take(8).take_while(u8::is_ascii_alphabetic).count();
        remark[letters..].strip_prefix(')').filter(|_| letters >= 3)
    };
    let rest = after_remark().unwrap_or(input);
    let is_punctuation = |byte: &u8| matches!(byte, b' ' | b'\t' | b':' | b'=' | b'\'' | b'"' | b'[');
    let length = rest.bytes().take(12).take_while(is_punctuation).count();
    (length > 0).then(|| &rest[length..])
}

/// How many digits follow the point that `text` starts with.
fn decimals(text: &str) -> usize {
    text.strip_prefix('.').map_or(0, digits)
}

fn is_result(word: Word<'_>, value: &str) -> bool {
    let value = value.strip_prefix("tensor(").unwrap_or(value);
    let unsigned = value.strip_prefix('-').unwrap_or(value);
    let decimals = match digits(unsigned) {
        0 if value.starts_with("nan") => 4,
        0 => return false,
        whole => decimals(&unsigned[whole..]),
    };
    // Source code and options hold round values.
    let needed =
        if word.after.starts_with(" = ") { 3 } else { 2 - usize::from(word.after.starts_with("': '")) };
    if decimals < needed {
        return false;
    }
    let name = word.text.to_ascii_lowercase();
    let measures = literal::contains(&name, "loss")
        || name.split('_').any(|part| {
            matches!(
                part,
                "acc" | "accuracy" | "ppl" | "perplexity" | "reward" | "mse" | "rmse" | "mae" | "psnr"
            ) || matches!(part, "f1" | "auc" | "dice" | "miou" | "bleu" | "wer" | "top1" | "nll")
        });
    measures
        && !contains_any(&name, &["weight", "scale", "coef", "lambda", "ratio", "factor", "alpha", "thresh"])
}

pub fn stage_of(word: &str) -> Option<Stage> {
    if !matches!(word.bytes().next()?.to_ascii_lowercase(), b's' | b't' | b'f' | b'v' | b'e' | b'p') {
        return None;
    }
    match Lower::new(word).bytes() {
        b"sanity" => Some(Stage::SanityCheck),
        b"train" | b"training" | b"finetuning" => Some(Stage::Training),
        [b'v' | b'e' | b't' | b'p', ..] if !word.contains('_') && names_evaluation(word) => {
            Some(Stage::Evaluation)
        }
        _ => None,
    }
}
