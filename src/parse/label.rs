//! Says of each line of a log whether it is output, a frame, code or prose.

use rustc_hash::FxHashMap;

use super::words::{Lower, starts_with_any};
use crate::shape::by_shape;
use crate::text::{Label, Line};

pub const MAX_LINE_BYTES: usize = 2000;
/// Programs print these as if they were calls.
pub const PRINTED: &[&str] = &["dict", "tensor", "torch.Size", "array", "Namespace"];

/// `in_frame` holds for the lines that the tracebacks took.
pub fn label(lines: &mut [Line], in_frame: &[bool]) {
    // Ranks write in turns, so the line above is the writer's own latest.
    let mut latest: FxHashMap<_, usize> = FxHashMap::default();
    let mut above: Option<usize> = None;
    for at in 0..lines.len() {
        let line = &lines[at];
        if line.text.is_empty() {
            continue;
        }
        if let Some(other) = above.filter(|&above| lines[above].writer_id() != line.writer_id()) {
            latest.insert(lines[other].writer_id(), other);
            above = latest.get(&line.writer_id()).copied();
        }
        let alone = by_shape!(line, label_alone => Label);
        let text_at = |at: Option<usize>| at.and_then(|at| lines.get(at)).map_or("", |line| line.text.trim());
        let is_frame = in_frame[at] || alone == Label::Code && is_echo(text_at(above), text_at(Some(at + 1)));
        lines[at].label = if is_frame { Label::Frame } else { alone };
        above = Some(at);
    }
}

/// What a line is, whatever its neighbours.
fn label_alone(text: &str) -> Label {
    match () {
        () if is_statement(text) || is_surely_code(unwrapped(text)) => Label::Code,
        () if is_prose(text) => Label::Prose,
        () => Label::Output,
    }
}

/// Whether a warning, or a traceback that lost its heading, printed the code between these lines.
fn is_echo(above: &str, below: &str) -> bool {
    let names_place = above.contains(", line ") && above.contains(['"', '”'])
        || above.contains("Warning: ")
        || above.contains(".py:");
    names_place && !above.starts_with('#') && !above.ends_with(".py:")
        || below.starts_with(['^', '~']) && below.contains('^')
}

/// Whether the line is a sentence. Programs print few of the small words that hold a sentence together.
fn is_prose(line: &str) -> bool {
    let (mut all, mut small) = (0, 0);
    for token in line.split_ascii_whitespace().take(80) {
        all += 1;
        if token.len() > 8 || !token.as_bytes()[0].is_ascii_alphabetic() || token.ends_with(':') {
            continue;
        }
        small += match Lower::new(token.trim_end_matches([',', '.', '?', '!'])).bytes() {
            b"i'm" | b"i've" | b"my" | b"me" | b"we" | b"our" | b"you" | b"your" | b"tried" | b"even" => 3,
            b"i" if token == "I" => 3,
            b"it" | b"the" | b"a" | b"an" | b"is" | b"was" | b"are" | b"but" | b"when" | b"if" | b"this"
            | b"that" | b"so" | b"not" | b"be" | b"have" | b"has" | b"at" | b"after" | b"still" | b"or"
            | b"fails" | b"crashes" | b"works" | b"happens" | b"occurs" | b"always" | b"try" | b"fine" => 1,
            _ => 0,
        };
    }
    small >= 2 && small * 8 >= all
}

/// Whether the line is plainly Python source, perhaps behind a listing's line number.
fn is_statement(line: &str) -> bool {
    let code = line.trim_start_matches(|c: char| c.is_ascii_digit() || " \t->│❱".contains(c));
    let opens_block = || {
        starts_with_any(code, &["for ", "if ", "elif ", "while ", "def ", "with ", "class "])
            && code.trim_end().ends_with(':')
    };
    opens_block()
        || starts_with_any(code, &["self.", "print(", "return ", "assert ", "parser.", "logger.", "logging."])
        || code.strip_prefix("# ").is_some_and(|comment| !comment.starts_with(char::is_uppercase))
}

/// A line without the prompt, the quoting or the backticks around its code.
pub fn unwrapped(line: &str) -> &str {
    if line.trim_start().starts_with("```") && !line.contains([':', '(', '=']) {
        return "";
    }
    let line = [">>> ", "> "].iter().find_map(|prompt| line.strip_prefix(prompt)).unwrap_or(line);
    let line = line.strip_prefix("... ").filter(|rest| rest.starts_with(' ')).unwrap_or(line);
    line.trim_start_matches('`').trim_end().trim_end_matches('`')
}

/// Whether a line has a form that logs and prose do not take.
pub fn is_surely_code(line: &str) -> bool {
    let line = line.trim();
    if line.len() > MAX_LINE_BYTES {
        return false;
    }
    let head = || line.split('#').next().unwrap_or(line).trim_end();
    match line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default() {
        "import" => line.starts_with("import torch"),
        "from" => line.contains(" import "),
        "def" => line.contains('('),
        "class" | "with" => head().ends_with("):"),
        "for" => head().ends_with(':') && line.contains(" in "),
        "" => false,
        _ => {
            let Some((start, _)) = line.split_once('(') else { return false };
            let (target, callee) = start.split_once('=').unwrap_or(("", start));
            let callee = callee.trim_start();
            let is_call = is_dotted(callee) && !PRINTED.contains(&callee);
            let is_assignment = target.trim_end_matches('+').split(',').all(|name| is_dotted(name.trim()));
            let is_spaced = target.ends_with([' ', '+']) || callee.contains('.');
            is_call && (is_assignment && is_spaced || callee.ends_with(".backward"))
        }
    }
}

fn is_dotted(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.')
}

#[cfg(test)]
mod tests {
    use super::Label::*;
    use crate::text::Document;

    #[test]
    fn labels_each_kind_of_line() {
        let lines = [
            ("I set batch_size=8 and it still fails", Said),
            ("It crashes at step 500 of the first epoch", Prose),
            ("    self.batch_size = 512", Code),
            ("out = model(x)", Code),
            ("step 100 loss 0.25", Output),
            ("Starting training at epoch 0", Output),
            ("retrying with batch_size 16", Output),
            ("Even batch size 1 doesn't work.", Said),
            ("args = Namespace(batch_size=8)", Output),
            ("net.py:4: UserWarning: size differs", Output),
            ("  loss = F.mse_loss(a, b)", Frame),
            ("Traceback (most recent call last):", Output),
            ("  File \"t.py\", line 3, in <module>", Frame),
            ("    out = model(", Frame),
            ("        batch_size=4,", Frame),
            ("KeyError: 'x'", Output),
        ];
        let document = Document::plain("log", &lines.map(|(text, _)| text).join("\n"));
        let labelled: Vec<_> = document.lines.iter().map(|line| (&*line.text, line.label)).collect();
        assert_eq!(labelled, lines);
    }

    #[test]
    fn ranks_that_write_in_turns_echo_code_and_paste_none() {
        let printed = [
            "w.py:9: UserWarning: slow",
            "  y = f(x)",
            "  File \"t.py\", line 3, in f",
            "    out = model(x)",
        ];
        let turns =
            printed.map(|text| (0..20).map(|rank| format!("[rank{rank}]: {text}\n")).collect::<String>());
        let document = Document::plain("log", &turns.concat());
        assert!(document.lines[20..].iter().all(|line| line.label == Frame));
    }
}
