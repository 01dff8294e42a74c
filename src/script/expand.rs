//! Fills in a word's variables, and splits it as the shell would.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::lex::{continuation, group_end};
use super::{Word, arithmetic};
use crate::parse::words::{is_word_byte, words};
use crate::site::Text;

/// How deeply defaults may nest.
const MAX_DEPTH: usize = 8;

/// What a script knows at one of its statements.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// A scalar is an array of one.
    pub variables: BTreeMap<String, Arc<[Word]>>,
    pub exported: BTreeSet<String>,
    pub arguments: Arc<[Word]>,
    /// The command that started the script is known, so a default in it is no guess.
    pub is_called: bool,
}

pub struct Expander<'a> {
    pub text: &'a Arc<Text>,
    pub scope: &'a mut Scope,
    /// The bytes that may still be produced, since a few lines can double a variable without end.
    pub budget: &'a Cell<usize>,
}

/// The words made so far, of which the last may go on.
#[derive(Default)]
struct Fields {
    done: Vec<Word>,
    open: Option<Word>,
}

impl Fields {
    fn extend(&mut self, word: &Word) {
        self.open.get_or_insert_default().push(word);
    }

    fn end(&mut self) {
        self.done.extend(self.open.take());
    }
}

impl Expander<'_> {
    /// The words that a command receives.
    pub fn words(&mut self, range: Range<usize>) -> Vec<Word> {
        self.expand(range, true, 0)
    }

    /// The one word that a variable receives.
    pub fn value(&mut self, range: Range<usize>) -> Word {
        Word::joined(&self.expand(range, false, 0))
    }

    fn expand(&mut self, range: Range<usize>, splits: bool, depth: usize) -> Vec<Word> {
        let (text, mut fields) = (self.text, Fields::default());
        let script = &text.content[..range.end];
        let literal = |range: Range<usize>| Word::new(&script[range.clone()], text.site(range));
        let (mut at, mut is_quoted) = (range.start, false);
        while let Some(first) = script[at..].chars().next() {
            let start = at;
            match first {
                '"' => {
                    (is_quoted, at) = (!is_quoted, at + 1);
                    if is_quoted && script[at..].starts_with('"') {
                        fields.extend(&literal(at..at));
                    }
                }
                '\'' if !is_quoted => {
                    let end = script[at + 1..].find('\'').map_or(script.len(), |length| at + 1 + length);
                    fields.extend(&literal(at + 1..end));
                    at = script.len().min(end + 1);
                }
                '\\' if let Some(length) = continuation(&script[at..]) => at += length,
                '\\' => {
                    at = script.ceil_char_boundary(at + 2);
                    let is_escape = !is_quoted || script[start + 1..].starts_with(['$', '"', '\\', '`']);
                    fields.extend(&literal(start + usize::from(is_escape)..at));
                }
                '`' => {
                    at = group_end(script, at);
                    fields.extend(&Word::unknown(text.site(start..at)));
                }
                '$' if let Some(end) = reference_end(script, at) => {
                    at = end;
                    for (position, word) in self.reference(start..end, depth).iter().enumerate() {
                        if position > 0 {
                            fields.end();
                        }
                        let Some(left) = self.budget.get().checked_sub(word.weight()) else {
                            self.budget.set(0);
                            return Vec::new();
                        };
                        self.budget.set(left);
                        if is_quoted || !splits {
                            fields.extend(word);
                            continue;
                        }
                        word.text.starts_with(char::is_whitespace).then(|| fields.end());
                        for (position, field) in word.fields().enumerate() {
                            (position > 0).then(|| fields.end());
                            fields.extend(&field);
                        }
                        word.text.ends_with(char::is_whitespace).then(|| fields.end());
                    }
                }
                _ => {
                    let rest = &script[at + first.len_utf8()..];
                    at = script.len() - rest.len()
                        + rest.find(['"', '\'', '\\', '`', '$']).unwrap_or(rest.len());
                    fields.extend(&literal(start..at));
                }
            }
        }
        fields.end();
        fields.done
    }

    /// What `$NAME`, `${...}`, `$((...))` or `$(...)` stands for.
    fn reference(&mut self, range: Range<usize>, depth: usize) -> Arc<[Word]> {
        let (text, written) = (self.text, &self.text.content[range.clone()]);
        let unknown = || Arc::from([Word::unknown(text.site(range.clone()))]);
        if depth > MAX_DEPTH {
            return unknown();
        }
        if written.len() >= 5 && written.starts_with("$((") && written.ends_with("))") {
            return self.calculate(range.clone(), depth).map_or_else(unknown, |word| [word].into());
        }
        let Some(inner) = written.strip_prefix("${").and_then(|it| it.strip_suffix('}')) else {
            return self.variable(&written[1..]).unwrap_or_else(unknown);
        };
        let length = inner.bytes().take_while(|&byte| is_word_byte(byte) || b"@*".contains(&byte)).count();
        let (name, rest) = inner.split_at(length);
        let rest = rest.trim_start_matches("[@]").trim_start_matches("[*]");
        let value = self.variable(name);
        let number = |text: &str| text.parse::<usize>().ok();
        let operator = rest.strip_prefix(':').unwrap_or(rest);
        let found = match operator.chars().next() {
            None | Some('?') => value,
            Some('[') => number(operator.trim_matches(['[', ']']))
                .and_then(|at| Some([value?.get(at)?.clone()].into())),
            Some('0'..='9') if name == "@" => number(operator)
                .and_then(|at| Some(value?.get(at.checked_sub(1)?..).unwrap_or_default().into())),
            Some(sign @ ('-' | '=' | '+')) => {
                let is_set =
                    value.as_ref().is_some_and(|words| words.iter().any(|word| !word.text.is_empty()));
                let is_guess = value.is_none() && !self.scope.is_called;
                match (sign, is_set) {
                    ('-' | '=', true) => value,
                    ('+', false) => Some([].into()),
                    _ => {
                        let other = Word::joined(&self.expand(
                            range.end - operator.len()..range.end - 1,
                            false,
                            depth + 1,
                        ));
                        let other = Arc::<[Word]>::from([if is_guess { other.presumed() } else { other }]);
                        (sign == '=').then(|| self.scope.variables.insert(name.to_owned(), other.clone()));
                        Some(other)
                    }
                }
            }
            _ => None,
        };
        found.unwrap_or_else(unknown)
    }

    fn variable(&self, name: &str) -> Option<Arc<[Word]>> {
        match name.parse::<usize>() {
            Ok(position) => Some([self.scope.arguments.get(position.checked_sub(1)?)?.clone()].into()),
            Err(_) if name == "@" || name == "*" => Some(self.scope.arguments.clone()),
            Err(_) => self.scope.variables.get(name).cloned(),
        }
    }

    fn calculate(&mut self, range: Range<usize>, depth: usize) -> Option<Word> {
        let expression = Word::joined(&self.expand(range.start + 3..range.end - 2, false, depth + 1));
        let mut site = self.text.site(range);
        site.is_guess = expression.site()?.is_guess;
        let (mut filled, mut done) = (String::new(), 0);
        for name in words(&expression.text).take(32) {
            let value = self.variable(name.text)?.first().filter(|value| value.text.len() < 32)?.clone();
            site.is_guess |= value.site()?.is_guess;
            filled.extend([&name.before[done..], &value.text]);
            done = expression.text.len() - name.after.len();
        }
        Some(Word::new(&arithmetic::evaluate(&(filled + &expression.text[done..]))?.to_string(), site))
    }
}

/// Where what begins with the `$` at `start` ends, unless that is only a dollar sign.
fn reference_end(script: &str, start: usize) -> Option<usize> {
    let rest = &script.as_bytes()[start + 1..];
    match rest.first()? {
        b'(' | b'{' => Some(group_end(script, start + 1)),
        b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'$' | b'!' => Some(start + 2),
        &byte if is_word_byte(byte) => {
            Some(start + 1 + rest.iter().take_while(|&&it| is_word_byte(it)).count())
        }
        _ => None,
    }
}
