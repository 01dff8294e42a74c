//! Configurations that stand in a log, printed or pasted, read again with a real parser.

use std::ops::Range;

use super::{Format, Node, extract, interpolated, layout};
use crate::settings::{Origin, Setting};
use crate::site::Text;
use crate::text::{Label, Line};

/// How far a block may reach from a setting in it, how many lines of one log are parsed, and around how many
/// settings a block is sought.
const MAX_REACH: usize = 1500;
const MAX_LINES: usize = 20_000;
const MAX_TRIES: usize = 256;
/// A few lines of `name: value` may be anything, and are read as well one by one.
const FEWEST_LINES: usize = 3;

/// Takes the settings that were read line by line, each with its line's index, and replaces those in any block
/// that parses.
pub fn refine(lines: &[&Line], by_line: Vec<(usize, Setting)>) -> Vec<(usize, Setting)> {
    let (mut refined, mut spent, mut tries) = (Vec::<(usize, Setting)>::new(), 0, 0);
    let (mut parsed_to, mut tried_to) = (0, 0);
    for (at, setting) in by_line {
        // Only an option that the table lists has a spelling.
        let is_option = !setting.spelling.is_empty();
        if is_option && at >= tried_to && spent < MAX_LINES && tries < MAX_TRIES {
            (tried_to, tries) = (at + 1, tries + 1);
            for (range, format) in candidates(lines, at, parsed_to) {
                spent += range.len();
                tried_to = tried_to.max(if format == Format::Json { 0 } else { range.end });
                if let Some(tree) = parse(&lines[range.clone()], format) {
                    // What stands by itself is a file that someone pasted, which a flag may override.
                    let origin = if stands_alone(lines, &range) { Origin::Configured } else { Origin::Log };
                    let chosen = extract::choose(extract::entries(&interpolated(&tree), origin, &[]));
                    refined.retain(|(at, setting)| *at < range.start || setting.spelling.is_empty());
                    refined.extend(chosen.into_iter().flatten().map(|setting| (range.start, setting)));
                    (parsed_to, tried_to) = (range.end, range.end);
                    break;
                }
            }
        }
        if at >= parsed_to || !is_option {
            refined.push((at, setting));
        }
    }
    refined
}

/// The format of a text that is a configuration from its first line to its last.
pub fn whole(content: &str) -> Option<Format> {
    let content = &super::file::undamaged(content);
    let first =
        content.lines().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '-']))?;
    let format = match first.trim_start() {
        start if start.starts_with('{') && !crate::scan::is_notebook(content.as_bytes()) => Format::Json,
        _ if is_entry(first, ':') => Format::Yaml,
        _ if content.lines().any(is_heading) => Format::Toml,
        _ => return None,
    };
    let tree = format.parse(&Text::new("".into(), content.to_owned())).ok()?;
    let is_name = |key: &str| !key.contains(' ') && !["try", "else", "finally", "except"].contains(&key);
    tree.map()?.keys().all(|key| is_name(key)).then_some(format)
}

/// The blocks that the line at `at` may lie in, none of which begins before `from`.
fn candidates(lines: &[&Line], at: usize, from: usize) -> Vec<(Range<usize>, Format)> {
    let is_near = |other: &usize| {
        let line = lines[*other];
        line.place.file == lines[at].place.file
            && line.writer == lines[at].writer
            && line.label != Label::Frame
    };
    let run = |belongs: &dyn Fn(&str) -> bool| {
        let holds =
            |other: &usize| is_near(other) && (lines[*other].text.is_empty() || belongs(&lines[*other].text));
        let start = (from.max(at.saturating_sub(MAX_REACH))..=at).rev().take_while(holds).last()?;
        let end = (at..lines.len()).take(MAX_REACH).take_while(holds).last()? + 1;
        Some(start..end).filter(|range| range.len() >= FEWEST_LINES)
    };
    let is_comment = |text: &str| text.trim_start().starts_with('#');
    let json = || {
        let is_inner =
            |text: &str| text.trim_start().starts_with(['"', '}', ']', '[']) || text.starts_with([' ', '\t']);
        let opens = |other: &usize| lines[*other].text.contains("{\"") || lines[*other].text.ends_with('{');
        let start = match lines[at].text.trim_start().starts_with('"') {
            false => Some(at).filter(opens),
            true => {
                let inner = (from.max(at.saturating_sub(MAX_REACH))..at).rev().take_while(is_near);
                let outer = inner.clone().find(|&other| !is_inner(&lines[other].text));
                let within = inner.take_while(|&other| Some(other + 1) != outer);
                within.filter(opens).last()
            }
        }?;
        let mut depth = 0isize;
        let closes = |other: &usize| {
            let count = |brace| lines[*other].text.matches(brace).count() as isize;
            depth += count('{') - count('}');
            depth <= 0
        };
        let last = (start..lines.len()).take(2 * MAX_REACH).take_while(is_near).find(closes)?;
        // An object that is only one of a line's values leaves the others to be read.
        let (before, after) = (lines[start].text.split('{').next()?, lines[last].text.rsplit('}').next()?);
        let is_a_value =
            before.contains("--") || before.matches('=').count() > 1 || after.contains(char::is_alphanumeric);
        Some(start..last + 1).filter(|block| block.contains(&at) && !is_a_value)
    };
    let yaml = || {
        run(&|text| {
            is_entry(text, ':')
                || is_comment(text)
                || text.trim_start().starts_with("- ")
                || text.starts_with("  ")
        })
    };
    let toml = || run(&|text| is_entry(text, '=') || is_comment(text) || is_heading(text));
    let toml = toml().filter(|range| lines[range.clone()].iter().any(|line| is_heading(&line.text)));
    let yaml = yaml().filter(|_| is_entry(&lines[at].text, ':'));
    [(json(), Format::Json), (yaml, Format::Yaml), (toml, Format::Toml)]
        .into_iter()
        .filter_map(|(range, format)| Some((range?, format)))
        .collect()
}

/// Whether the line is `name: ...` or `name = ...`.
fn is_entry(text: &str, sign: char) -> bool {
    text.trim_start().trim_start_matches("- ").split_once(sign).is_some_and(|(name, value)| {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/@<".contains(c))
        };
        if sign == ':' {
            is_name(name) && (value.is_empty() || value.starts_with(' '))
        } else {
            is_name(name.trim_end())
        }
    })
}

fn is_heading(text: &str) -> bool {
    let name = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    name.is_some_and(|name| is_entry(&format!("{}=", name.trim_matches(['[', ']'])), '='))
}

fn parse(block: &[&Line], format: Format) -> Option<Node> {
    let parts = block.iter().enumerate().map(|(row, line)| {
        let mut text = line.text.as_str();
        // A logger puts its own words around the object.
        if format == Format::Json && row + 1 == block.len() {
            text = &text[..text.rfind('}').map_or(text.len(), |at| at + 1)];
        }
        if format == Format::Json && row == 0 {
            text = &text[text.find('{').unwrap_or(0)..];
        }
        (*line, text)
    });
    let tree = format.parse(&Text::pasted(parts)).ok().filter(|tree| tree.map().is_some())?;
    Some(layout::unwrapped(tree))
}

/// Whether a fence, or the input's own start and end, enclose the block.
fn stands_alone(lines: &[&Line], block: &Range<usize>) -> bool {
    let is_edge = |line: Option<&&Line>| {
        line.is_none_or(|line| {
            line.text.trim_start().starts_with("```") || line.place.file != lines[block.start].place.file
        })
    };
    is_edge(lines[..block.start].last()) && is_edge(lines.get(block.end))
}
