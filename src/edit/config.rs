//! Adds a key to a configuration, in the style of its neighbour.

use std::sync::Arc;

use super::Literal;
use super::splice::{Splice, spliced};
use crate::config::{Format, Node};
use crate::site::{Site, Text};

fn tree(like: &Text, content: String) -> Option<Node> {
    Format::of_name(&like.name)?.parse(&Text::new(like.name.clone(), content)).ok()
}

/// A script may have any name, and a typed command has its log's.
pub fn format_of(text: &Text) -> Format {
    Format::of_name(&text.name).filter(|_| text.is_file()).unwrap_or(Format::Shell)
}

pub fn parses(like: &Text, content: String) -> bool {
    format_of(like) == Format::Shell || tree(like, content).is_some()
}

/// The one entry of its kind, at any depth.
pub fn only(tree: &Node, is_it: impl Fn(&str, &Node) -> bool) -> Option<&Node> {
    let (mut found, mut pending) = (Vec::new(), vec![tree]);
    while let Some(section) = pending.pop() {
        for (key, node) in section.map().into_iter().flatten() {
            found.extend(is_it(key, node).then_some(node));
            pending.push(node);
        }
    }
    found.pop().filter(|_| found.is_empty())
}

pub fn add_to(section: &Node, key: &str, value: &Literal) -> Option<Splice> {
    let mut entries = section.map()?.iter().rev().filter(|(_, node)| node.text().is_some());
    entries.find_map(|(name, node)| add_beside(&node.site, name, key, value))
}

/// `site` is the value of the key `neighbour`. Each way to write an entry is tried, and read back.
pub fn add_beside(site: &Site, neighbour: &str, key: &str, value: &Literal) -> Option<Splice> {
    let (text, format) = (&site.text, Format::of_name(&site.text.name)?);
    let before = tree(text, text.content.clone())?;
    let section = section_of(&before, site, neighbour)?;
    let (line, written) = (text.line_at(site.range.start), value.written(format));
    let name_at = line.start + text.content[line.start..site.range.start].rfind(neighbour)?;
    let quote = text.content[..name_at].chars().next_back().filter(|c| ['"', '\''].contains(c));
    let start = name_at - quote.map_or(0, char::len_utf8);
    let entry = text.content[start..site.range.start].replacen(neighbour, key, 1) + &written;
    let indent = text.indent_at(start).map_or_else(|| " ".repeat(start - line.start), str::to_owned);
    let on_own_line = text.indent_at(start).map(|_| format!(",\n{indent}{entry}"));
    let ways = [
        Some(Splice::insert(text, line.end, format!("\n{indent}{entry}"))).filter(|_| format != Format::Json),
        on_own_line.map(|entry| Splice::insert(text, site.range.end, entry)),
        Some(Splice::insert(text, site.range.end, format!(", {entry}"))),
    ];
    let adds_only_it = |splice: &Splice| {
        let after = tree(text, spliced(std::slice::from_ref(splice))?)?;
        let at = |tree: &Node, key: &str| {
            section
                .iter()
                .try_fold(tree, |node, step| node.child(step))?
                .child(key)?
                .text()
                .map(str::to_owned)
        };
        let is_alone =
            after.extent().0 == before.extent().0 + 1 && at(&after, neighbour) == at(&before, neighbour);
        Some(is_alone && at(&after, key)? == value.to_string())
    };
    ways.into_iter().flatten().find(|splice| adds_only_it(splice) == Some(true))
}

/// The path of the section whose `key` has its value at `site`.
fn section_of(node: &Node, site: &Site, key: &str) -> Option<Vec<Arc<str>>> {
    let map = node.map()?;
    if map.get(key).is_some_and(|value| value.site.range == site.range) {
        return Some(Vec::new());
    }
    map.iter().find_map(|(name, inner)| Some([vec![name.clone()], section_of(inner, site, key)?].concat()))
}
