//! Splits a line into words, numbers and the marks between clauses.

use crate::size::digits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Word,
    Number,
    /// A comma, a bracket or a dash.
    Pause,
    Stop,
    Question,
}

#[derive(Debug, Clone)]
pub struct Token {
    /// In lower case, without apostrophes.
    pub text: String,
    pub class: Class,
}

impl Token {
    pub fn number(&self) -> Option<f64> {
        (self.class == Class::Number).then(|| self.text.replace(',', "").parse().ok())?
    }
}

/// Whether it belongs to a script that puts no spaces between its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Names come apart at underscores, hyphens and dots, and between letters and digits, but `a100` stays whole.
pub fn tokens(line: &str) -> Vec<Token> {
    let line = line.to_lowercase().replace(['\'', '’'], "");
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = line[at..].chars().next() {
        let (before, rest) = line.split_at(at);
        let after = &rest[first.len_utf8()..];
        let is_letter = |c: char| c.is_alphabetic() && !is_unspaced(c);
        let run =
            |text: &str, takes: &dyn Fn(char) -> bool| text.len() - text.trim_start_matches(takes).len();
        let (class, length) = match first {
            '0'..='9' => (Some(Class::Number), number_length(rest)),
            // As in `8xA100` and `512x512`.
            'x' if before.ends_with(|c: char| c.is_ascii_digit()) => (Some(Class::Word), 1),
            _ if is_letter(first) => match run(rest, &is_letter) {
                1 if first != 'x' => (Some(Class::Word), 1 + run(after, &|c| c.is_ascii_digit())),
                length => (Some(Class::Word), length),
            },
            _ => (class_of_mark(first, before, after), first.len_utf8()),
        };
        let text = rest[..length].replace('*', "×");
        tokens.extend(class.map(|class| Token { text, class }));
        at += length;
    }
    tokens
}

fn class_of_mark(mark: char, before: &str, after: &str) -> Option<Class> {
    let is_inside_name = after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    match mark {
        '%' | '×' => Some(Class::Word),
        '*' if before.trim_end().ends_with(char::is_alphanumeric) && !after.starts_with('*') => {
            Some(Class::Word)
        }
        _ if is_unspaced(mark) => Some(Class::Word),
        '?' | '？' => Some(Class::Question),
        '.' if is_inside_name || before.ends_with('.') || after.starts_with('.') => None,
        '.' | '!' | ';' | '。' | '！' | '；' => Some(Class::Stop),
        // The brackets of a call belong to its name.
        '(' if before.ends_with(|c: char| c.is_ascii_alphanumeric()) => None,
        ')' if before.ends_with('(') => None,
        ',' | '(' | ')' | '，' | '（' | '）' | '—' | '–' => Some(Class::Pause),
        '-' if before.ends_with(' ') && after.starts_with(' ') => Some(Class::Pause),
        _ => None,
    }
}

/// Takes in a decimal point, and commas between thousands.
fn number_length(text: &str) -> usize {
    let mut length = digits(text);
    loop {
        let more = text.get(length + 1..).map_or(0, digits);
        match text.as_bytes().get(length) {
            Some(b',') if more == 3 => length += 4,
            Some(b'.') if more > 0 => length += 1 + more,
            _ => return length,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_names_and_sizes_apart() {
        for (line, expected) in [
            ("8xA100, batch_size=16.", "8|x|a100|,|batch|size|16|."),
            ("It doesn't fit 1,024x768 in 7.5GB", "it|doesnt|fit|1,024|x|768|in|7.5|gb"),
            ("torch.no_grad()也不行？", "torch|no|grad|也|不|行|？"),
        ] {
            assert_eq!(tokens(line).iter().map(|token| &*token.text).collect::<Vec<_>>().join("|"), expected);
        }
    }
}
