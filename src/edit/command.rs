//! Adds to a command, whether a script holds it or it was typed.

use std::sync::Arc;

use super::splice::{self, Splice};
use super::{Editor, Literal, Obstacle, unusual};
use crate::config::Format;
use crate::script::{Launch, Word};
use crate::site::{Site, Text};

impl Editor<'_> {
    /// Whether a text is the run's command as a log shows it.
    pub(super) fn is_typed(&self, text: &Arc<Text>) -> bool {
        let launch = self.known.used.launch.as_ref();
        !text.is_file() && launch.is_some_and(|launch| launch.scripts.iter().any(|it| Arc::ptr_eq(it, text)))
    }
}

pub fn corrected(text: &Text, splices: &[Splice]) -> Result<String, Obstacle> {
    let command = splice::by_text(splices.to_vec()).first().and_then(|splices| splice::spliced(splices));
    command.map(|command| command.trim_end().to_owned()).ok_or_else(|| unusual(&text.place(0)))
}

/// The argument that names an option, with or without its value.
pub fn option_word<'l>(launch: Option<&'l Launch>, spelling: &str) -> Option<&'l Word> {
    let names_it = |word: &&Word| word.text.trim_start_matches('+').split('=').next() == Some(spelling);
    launch?.arguments.iter().rfind(names_it)
}

/// Another option in front of `word` and in its style: a flag or an assignment, on a line of its own or not.
pub fn add_before(word: &Word, name: &str, value: Option<&Literal>) -> Option<Splice> {
    let Site { text, range, .. } = word.site()?;
    // In a quoted word the new option would be a part of the old one.
    let is_bare = text.content[..range.start].ends_with(|c: char| c.is_whitespace() || c == '(');
    (is_bare && text.content[range.start..].starts_with(word.text.split('=').next()?)).then_some(())?;
    let hyphens = if word.text.starts_with('-') { "--" } else { "" };
    let joint = if word.text.contains('=') { "=" } else { " " };
    let value = value.map(|value| format!("{joint}{}", value.written(Format::Shell))).unwrap_or_default();
    let above = text.content[..range.start].trim_end_matches([' ', '\t']);
    let gap = match text.indent_at(range.start) {
        Some(indent) if above.ends_with("\\\n") => format!(" \\\n{indent}"),
        _ => " ".to_owned(),
    };
    Some(Splice::insert(&text, range.start, format!("{hyphens}{name}{value}{gap}")))
}

/// A flag behind the last argument, if that is written out.
pub fn append(launch: &Launch, name: &str, value: Option<&Literal>) -> Option<Splice> {
    let last = launch.arguments.last()?;
    let Site { text, range, .. } = last
        .site()
        .filter(|site| site.written() == last.text && site.range.start > launch.site.range.start)?;
    let is_bare = text.content[range.end..].chars().next().is_none_or(char::is_whitespace);
    let value = value.map(|value| format!(" {}", value.written(Format::Shell))).unwrap_or_default();
    (is_bare && Arc::ptr_eq(&text, &launch.site.text))
        .then(|| Splice::insert(&text, range.end, format!(" --{name}{value}")))
}

/// A line above the `command`, if that is a statement of its own.
pub fn export(command: &Site, name: &str, value: &str) -> Option<Splice> {
    let Site { text, range, .. } = command;
    let above = text.content[..range.start].trim_end();
    (!above.ends_with(['\\', '&', '|'])).then_some(())?;
    Splice::above(text, range.start, &format!("export {name}={value}"))
}
