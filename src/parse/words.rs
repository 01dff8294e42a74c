//! Small tools for free-form lines.

use nom::IResult;
use nom::error::{Error, ErrorKind};

use crate::literal;

pub const BLANKS: [char; 2] = [' ', '\t'];

/// A run of letters, digits and underscores that begins with a letter, with its surroundings.
#[derive(Debug, Clone, Copy)]
pub struct Word<'a> {
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let (bytes, mut end) = (line.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(u8::is_ascii_alphabetic)?;
        end = start + bytes[start..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        Some(Word { before: &line[..start], text: &line[start..end], after: &line[end..] })
    })
}

/// A word in lower case, without allocating. One too long to be a keyword is empty.
pub struct Lower {
    bytes: [u8; 32],
    len: usize,
}

impl Lower {
    #[inline]
    pub fn new(word: impl AsRef<[u8]>) -> Self {
        let (word, mut bytes) = (word.as_ref(), [0; 32]);
        let len = if word.len() <= bytes.len() { word.len() } else { 0 };
        bytes.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        Self { bytes, len }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

pub fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| literal::contains(text, part))
}

pub fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| literal::starts_with(text, start))
}

/// Whether a word, or a part of one between underscores, names evaluation.
pub fn names_evaluation(word: &str) -> bool {
    word.as_bytes().split(|&byte| byte == b'_').any(|part| {
        matches!(
            Lower::new(part).bytes(),
            b"val"
                | b"valid"
                | b"validate"
                | b"validating"
                | b"validation"
                | b"dev"
                | b"test"
                | b"testing"
                | b"eval"
                | b"evaluate"
                | b"evaluating"
                | b"evaluation"
                | b"predict"
                | b"predicting"
                | b"prediction"
        )
    })
}

/// As nom's `u64`, without decoding characters.
#[inline(always)]
fn whole(input: &str) -> IResult<&str, u64> {
    let refusal = || nom::Err::Error(Error::new(input, ErrorKind::Digit));
    let (mut value, mut digits) = (0u64, 0);
    for byte in input.bytes().take_while(u8::is_ascii_digit) {
        value = value
            .checked_mul(10)
            .and_then(|it| it.checked_add(u64::from(byte - b'0')))
            .ok_or_else(refusal)?;
        digits += 1;
    }
    if digits > 0 { Ok((&input[digits..], value)) } else { Err(refusal()) }
}

/// A whole number that may have thousands separators.
#[inline(always)]
pub fn count(input: &str) -> IResult<&str, u64> {
    let (mut rest, mut value) = whole(input)?;
    let groupable = input.len() - rest.len() <= 3;
    while groupable
        && let Some(group) = rest.strip_prefix(',')
        && group.bytes().take(4).take_while(u8::is_ascii_digit).count() == 3
    {
        let (after, part) = whole(group)?;
        (rest, value) = (after, value.saturating_mul(1000).saturating_add(part));
    }
    Ok((rest, value))
}

/// As trimming `BLANKS`, without decoding characters.
#[inline]
pub fn after_blanks(text: &str) -> &str {
    &text[text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..]
}

/// `370` or `370/1000`.
pub fn out_of(input: &str) -> IResult<&str, (u64, Option<u64>)> {
    let (rest, value) = count(input)?;
    let total = after_blanks(rest).strip_prefix('/');
    Ok(match total.and_then(|total| count(after_blanks(total)).ok()) {
        Some((rest, total)) => (rest, (value, Some(total))),
        None => (rest, (value, None)),
    })
}

/// The whole numbers in a value such as `8`, `(160, 192)`, `0,1` or `512x768`; none if it holds anything else.
pub fn integers(value: &str) -> Vec<u64> {
    let parts =
        value.trim_start_matches("torch.Size").trim_end_matches('.').split(|c| " ,x×*()[]".contains(c));
    parts
        .filter(|part| !part.is_empty())
        .map(|part| part.parse().ok())
        .collect::<Option<_>>()
        .unwrap_or_default()
}

pub fn boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" | "enabled" => Some(true),
        "false" | "no" | "off" | "0" | "disabled" | "none" | "null" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_group_thousands_only() {
        assert_eq!(count("81,912,576 in all"), Ok((" in all", 81_912_576)));
        assert_eq!(count("0,1,2"), Ok((",1,2", 0)));
        assert_eq!(count("1024,768"), Ok((",768", 1024)));
    }
}
