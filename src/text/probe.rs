//! Takes the probe's lines out of a log, so that no other reader mistakes their figures for the job's.

use memchr::memmem;

use super::{Line, after_digits, remove};

const MARKER: &str = "whyoom-probe/";
/// The probe writes less than half of this.
const LONGEST: usize = 8 << 10;
/// No more are taken out of one line, which only a flattened paste has several of.
const MOST_IN_A_LINE: usize = 64;

/// What follows each marker. The rest of its line, such as a progress bar, stays.
pub fn take(lines: &mut Vec<Line>) -> Vec<Line> {
    let marker = memmem::Finder::new(MARKER);
    let (mut taken, mut merged) = (Vec::new(), Vec::new());
    for at in 0..lines.len() {
        if memchr::memchr(b'{', lines[at].text.as_bytes()).is_none() {
            continue;
        }
        for _ in 0..MOST_IN_A_LINE {
            if merged.last() >= Some(&at) {
                break;
            }
            let text = &lines[at].text;
            let is_opening = |start: &usize| {
                after_digits(&text[start + MARKER.len()..]).is_some_and(|rest| rest.starts_with(" {"))
            };
            let Some(start) = marker.find_iter(text.as_bytes()).find(is_opening) else { break };
            let rest = &text[start + MARKER.len()..];
            let (json, wrapped) = unwrapped(&lines[at..], rest).unwrap_or_default();
            // What is damaged has no end of its own, but the probe writes next to no spaces.
            let length = match json.len() {
                0 => rest.match_indices(' ').nth(1).map_or(rest.len(), |(space, _)| space),
                length => length.min(rest.len()),
            };
            merged.extend(at + 1..=at + wrapped);
            taken.push(lines[at].sibling(&json));
            lines[at].text.replace_range(start..start + MARKER.len() + length, "");
        }
    }
    remove(lines, &merged);
    taken
}

/// The text up to the brace that closes it, and over how many further lines a terminal wrapped it.
fn unwrapped(lines: &[Line], first: &str) -> Option<(String, usize)> {
    let width = lines[0].text.len();
    let (mut text, mut depth, mut in_string, mut is_escaped) = (String::new(), 0, false, false);
    for (wrapped, line) in lines.iter().enumerate() {
        let part = if wrapped == 0 { first } else { &line.text };
        if line.text.len() > width || (wrapped > 0 && part.contains(MARKER)) {
            return None;
        }
        for character in part.chars() {
            text.push(character);
            match character {
                _ if text.len() > LONGEST => return None,
                _ if is_escaped => is_escaped = false,
                '\\' => is_escaped = true,
                '"' => in_string = !in_string,
                '{' if !in_string => depth += 1,
                '}' if !in_string && depth == 1 => return Some((text, wrapped)),
                '}' if !in_string => depth -= 1,
                _ => {}
            }
        }
        // A space at the edge may have been trimmed.
        if line.text.len() + 1 < width {
            return None;
        }
    }
    None
}
