//! Replacements within a text, and the report's edits that they amount to.

use std::ops::Range;
use std::sync::Arc;

use crate::place::Place;
use crate::report::Edit;
use crate::site::{Site, Text};

#[derive(Debug, Clone)]
pub struct Splice {
    pub text: Arc<Text>,
    pub range: Range<usize>,
    pub new: String,
}

impl Splice {
    /// Leaves out what both sides begin and end with, so that changes within one expression do not overlap.
    pub fn replace(site: &Site, new: &str) -> Self {
        let old = site.written();
        let bytes = |(one, _): (char, char)| one.len_utf8();
        let front: usize = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).map(bytes).sum();
        let backwards = old[front..].chars().rev().zip(new[front..].chars().rev());
        let back: usize = backwards.take_while(|(a, b)| a == b).map(bytes).sum();
        let range = site.range.start + front..site.range.end - back;
        Self { text: site.text.clone(), range, new: new[front..new.len() - back].to_owned() }
    }

    pub fn insert(text: &Arc<Text>, at: usize, new: impl Into<String>) -> Self {
        Self { text: text.clone(), range: at..at, new: new.into() }
    }

    /// Lines above the one that `at` begins, with its indentation.
    pub fn above(text: &Arc<Text>, at: usize, lines: &str) -> Option<Self> {
        let indent = text.indent_at(at)?;
        Some(Self::insert(text, at, format!("{lines}\n").replace('\n', &format!("\n{indent}"))))
    }

    pub fn place(&self) -> Place {
        self.text.place(self.range.start)
    }
}

/// Each text's splices, in order and each once.
pub fn by_text(splices: Vec<Splice>) -> Vec<Vec<Splice>> {
    let mut groups: Vec<Vec<Splice>> = Vec::new();
    for splice in splices {
        match groups.iter_mut().find(|group| Arc::ptr_eq(&group[0].text, &splice.text)) {
            Some(group) if group.iter().any(|it| it.range == splice.range && it.new == splice.new) => {}
            Some(group) => group.push(splice),
            None => groups.push(vec![splice]),
        }
    }
    groups.iter_mut().for_each(|group| group.sort_by_key(|it| (it.range.start, it.range.end)));
    groups
}

/// One text with its splices, unless they overlap.
pub fn spliced(splices: &[Splice]) -> Option<String> {
    within(0..splices.first()?.text.content.len(), splices)
}

pub fn within(range: Range<usize>, splices: &[Splice]) -> Option<String> {
    let (content, mut result, mut at) = (&splices.first()?.text.content, String::new(), range.start);
    for splice in splices {
        result.extend([content.get(at..splice.range.start)?, &splice.new]);
        at = splice.range.end;
    }
    Some(result + content.get(at..range.end)?)
}

/// One edit for each line that changes: of the whole line in code, and else of the words around the change.
pub fn edits(splices: &[Splice], is_code: bool) -> Option<Vec<Edit>> {
    let text = &splices.first()?.text;
    let edit = |splices: &[Splice]| {
        let line = text.line_at(splices[0].range.start);
        let changed = splices[0].range.start - line.start..splices.last()?.range.end - line.start;
        let written = &text.content[line.clone()];
        written.get(changed.clone())?;
        let old = if is_code { 0..written.len() } else { with_context(written, changed) };
        let Place { file, cell, line: number } = splices[0].place();
        Some(Edit {
            file: file.to_string(),
            line: number,
            cell,
            column: written[..old.start].chars().count() + 1,
            new: within(line.start + old.start..line.start + old.end, splices)?,
            old: written[old].to_owned(),
        })
    };
    let lines = splices.chunk_by(|a, b| text.line_at(a.range.start) == text.line_at(b.range.start));
    let edits: Vec<Edit> = lines.map(edit).collect::<Option<_>>()?;
    Some(edits.into_iter().filter(|edit| edit.old != edit.new).collect())
}

/// Whole words, from the name in front of a value, and as many as make it the first such text in its line.
fn with_context(line: &str, changed: Range<usize>) -> Range<usize> {
    let word_before = |at: usize| line[..at].trim_end_matches(|c: char| !c.is_ascii_whitespace()).len();
    let end = line.len() - line[changed.end..].trim_start_matches(|c: char| !c.is_ascii_whitespace()).len();
    let mut start = word_before(changed.start);
    let is_told = |start: usize| {
        line[start..end].contains(char::is_alphabetic)
            && !["true", "false"].contains(&&*line[start..end].trim_end_matches(',').to_lowercase())
            && line.find(&line[start..end]) == Some(start)
    };
    while start > 0 && !is_told(start) {
        start = word_before(line[..start].trim_ascii_end().len());
    }
    start..end
}
