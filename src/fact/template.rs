//! Sentences and code with `{expression}` placeholders. `{{` and `}}` stand for braces.

use std::sync::OnceLock;

use serde::Deserialize;

use super::{Cite, Expression, Facts, Kind, Value};
use crate::size;

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Template {
    source: String,
    parts: OnceLock<Result<Vec<Part>, String>>,
}

#[derive(Debug)]
enum Part {
    Text(String),
    Placeholder(Expression),
}

impl From<String> for Template {
    fn from(source: String) -> Self {
        Self { source, parts: OnceLock::new() }
    }
}

impl Template {
    fn parts(&self) -> Result<&Vec<Part>, &String> {
        self.parts.get_or_init(|| split(self.source.trim_end().trim_start_matches('\n'))).as_ref()
    }

    pub fn check(&self) -> Result<(), String> {
        for part in self.parts()? {
            if let Part::Placeholder(expression) = part
                && matches!(expression.check()?, Kind::Flag | Kind::Lines)
            {
                return Err("a placeholder shows a number, a size or a text; choose one with if()".into());
            }
        }
        Ok(())
    }

    /// The sentence and the lines of its figures, or `None` if a figure is unknown.
    pub fn sentence(&self, facts: &Facts) -> Option<(String, Vec<Cite>)> {
        self.fill(facts, size::show_count)
    }

    /// As code, whose numbers have no separators.
    pub fn code(&self, facts: &Facts) -> Option<String> {
        Some(self.fill(facts, |count| count.to_string())?.0)
    }

    fn fill(&self, facts: &Facts, show_count: fn(u64) -> String) -> Option<(String, Vec<Cite>)> {
        let (mut filled, mut cites) = (String::new(), Vec::new());
        for part in self.parts().ok()? {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Placeholder(expression) => {
                    let fact = expression.evaluate(facts)?;
                    filled.push_str(&show(&fact.value, show_count));
                    cites.extend(fact.cites);
                }
            }
        }
        Some((filled, cites))
    }
}

pub fn show(value: &Value, show_count: fn(u64) -> String) -> String {
    match value {
        Value::Flag(flag) => flag.to_string(),
        Value::Number(number) if number.fract() == 0.0 && *number >= 0.0 => show_count(*number as u64),
        Value::Number(number) => ((number * 100.0).round() / 100.0).to_string(),
        Value::Size(bytes) if *bytes < 0.0 => format!("-{}", size::show(-bytes as u64)),
        Value::Size(bytes) => size::show(*bytes as u64),
        Value::Text(text) => text.clone(),
        Value::Lines(lines) => format!("{} lines", lines.count()),
    }
}

fn split(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some(at) = rest.find(['{', '}']) {
        let (text, brace, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
        parts.push(Part::Text(text.to_owned()));
        rest = match after.strip_prefix(brace) {
            Some(after) => {
                parts.push(Part::Text(brace.to_owned()));
                after
            }
            None if brace == "{"
                && let Some((expression, after)) = after.split_once('}') =>
            {
                parts.push(Part::Placeholder(expression.to_owned().into()));
                after
            }
            _ => return Err(format!("unmatched `{brace}`; write `{brace}{brace}` for a literal one")),
        };
    }
    parts.push(Part::Text(rest.to_owned()));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_sentences_and_code() {
        let mut facts = Facts::default();
        facts.derive("length", Value::Number(32768.0), &[]);
        let template = |source: &str| Template::from(source.to_owned());
        assert_eq!(template("{length} at {1.5 GiB}").sentence(&facts).unwrap().0, "32,768 at 1.50 GiB");
        assert_eq!(template("{{'n': {length / 2}}}").code(&facts).unwrap(), "{'n': 16384}");
        assert_eq!(template("batch {batch}").code(&facts), None);
        assert!(template("{length").check().unwrap_err().contains("`{{`"));
    }
}
