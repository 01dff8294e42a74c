//! Tells a failure from a line that only speaks of one: source code, advice and prose.

const STATEMENTS: &[&str] = &[
    "raise ",
    "if ",
    "elif ",
    "except ",
    "except:",
    "assert ",
    "return ",
    "with ",
    "def ",
    "class ",
    "print(",
    "or ",
    "and ",
    "not ",
    "echo ",
    "grep ",
    "rg ",
    "throw ",
    "self.assert",
    "pytest.",
    "warnings.warn(",
    "logger.",
    "logging.",
    "log.",
    "self.log",
    "TORCH_CHECK",
    "printf(",
    "@",
];

const ADVICE: &[&str] = &[
    "if you",
    "if the",
    "if it",
    "if this",
    "if a ",
    "if an ",
    "in case",
    "should you",
    "when you",
    "avoid",
    "prevent",
    "may cause",
    "may lead",
    "may result",
    "may get",
    "may see",
    "may run",
    "may hit",
    "may encounter",
    "may raise",
    "might ",
    "can cause",
    "could cause",
    "can lead",
    "risk of",
    "such as",
    "e.g.",
    "for example",
    "how to",
    "tip:",
    "hint:",
    "note:",
    "no longer",
    "fixes ",
    "fixed ",
    "fix ",
];

const PRONOUNS: &[&str] =
    &["I", "i", "I'm", "I’m", "I've", "I’ve", "my", "My", "me", "we", "We", "our", "you", "You", "your"];

/// Whether the phrase at `start` stands in source code, as in a traceback, a diff or pytest's listing.
pub fn is_code(line: &str, start: usize) -> bool {
    let before = without_margin(&line[..start]);
    let in_string =
        ['"', '\''].iter().any(|&quote| before.matches(quote).count() % 2 == 1) && !is_prose(before);
    if STATEMENTS.iter().any(|word| before.starts_with(word)) {
        // "if" also starts sentences, and a paste on one line puts the message right after a statement.
        let names_class = ["raise ", "except ", "class "].iter().any(|word| before.starts_with(word));
        return in_string || (names_class && !before.contains("Error: "));
    }
    let is_target =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.[]".contains(&byte));
    let assigns = before.split_once(" = ").is_some_and(|(name, _)| is_target(name));
    in_string
        && (assigns
            || before.contains("side_effect")
            || before.contains("match=")
            || line.contains(" in str("))
}

/// Whether the phrase at `start` is a comment or a string that continues a statement. People paste
/// real messages in such places too, so this counts only against one without figures.
pub fn is_quoted(line: &str, start: usize) -> bool {
    let before = without_margin(&line[..start]);
    let is_indented = line.starts_with([' ', '\t', '+', '-', '│']);
    let opens_string =
        before.trim_start_matches(['f', 'r', '(']).starts_with(['"', '\'']) && !line.contains("\":");
    // An error that is printed with its wrappers looks like a call.
    let is_argument = (before.ends_with("(\"") || before.ends_with("(f\"")) && !before.contains("Error: ");
    is_argument || (is_indented && (opens_string || before.starts_with("# ") || before.starts_with("//")))
}

/// Whether the phrase at `start` follows a comment's `#`.
pub fn is_comment(line: &str, start: usize) -> bool {
    line.starts_with("# ") || line[..start].contains("  # ")
}

/// Whether the words before `start` make the phrase a possibility and not an event.
pub fn is_advice(line: &str, start: usize) -> bool {
    let before = line[..start].to_ascii_lowercase();
    let sentence = before.rsplit(". ").next().unwrap_or_default();
    let sentence = sentence.rsplit(" but ").next().unwrap_or_default();
    let starts_word =
        |at: usize| !sentence[..at].ends_with(|c: char| c.is_alphanumeric() || "_/-".contains(c));
    ADVICE.iter().any(|words| sentence.match_indices(words).any(|(at, _)| starts_word(at)))
}

/// Whether a person wrote the line, by a pronoun or a question mark.
///
/// Error messages are sentences too, so the small words that a line's label counts prove nothing here.
pub fn is_prose(line: &str) -> bool {
    // A lone "I" at the start is also a log level.
    let mut words = line.split([' ', ',']).skip(usize::from(line.contains(']')));
    line.ends_with('?') || words.any(|word| PRONOUNS.contains(&word))
}

/// Whether a phrase without figures stands as programs print it: after an exception's name, or alone.
pub fn stands_as_error(line: &str, start: usize, phrase: &str) -> bool {
    let is_markup = |c: char| c.is_whitespace() || "*`\"'“”>!".contains(c);
    let before = line[..start].trim_end_matches(is_markup);
    let rest = phrase.split_once("emory").map_or("", |(_, rest)| rest).trim_start_matches(is_markup);
    let is_sentence_end = rest.is_empty() || rest.starts_with(['.', '(', ')', '…']);
    let after_class =
        ["Error:", "Exception:", "Error(", "Error)", "what():"].iter().any(|end| before.ends_with(end));
    let after_label =
        before.is_empty() || before.ends_with([':', ']', '-']) || line[..start].ends_with("!!! ");
    (after_class && (is_sentence_end || !is_prose(line)))
        || (after_label && is_sentence_end && !is_prose(line))
}

/// Drops what listings put before code: diff marks, arrows, line numbers, rich's bars, grep's `path:line:`.
fn without_margin(text: &str) -> &str {
    let text = text.split_once(".py:").filter(|(path, _)| !path.contains(' ')).map_or(text, |(_, rest)| rest);
    text.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || "+->:│❱|".contains(c))
}
