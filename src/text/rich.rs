//! Takes rich's tracebacks out of their boxes, and rejoins what the box's width wrapped.
//!
//! A frame comes out as `/path/model.py:41 in forward`, and its source as `❱ 41 code` or `  40 code`.

use super::{Line, TRACEBACK, after_digits};

/// No path or message is wrapped over more lines.
const MAX_PARTS: usize = 24;

pub fn unbox(lines: &mut Vec<Line>) {
    let mut merged = Vec::new();
    let (mut index, mut in_box) = (0, false);
    while index < lines.len() {
        let text = lines[index].text.trim();
        let width = || text.chars().count();
        let mut parts = 0;
        if text.starts_with(['╭', '┌', '+']) && text.contains(TRACEBACK) && text.contains(['─', '-']) {
            *lines[index].edit() = format!("{TRACEBACK}:");
            in_box = true;
        } else if in_box && (text.starts_with(['╰', '└']) || text.starts_with("+---")) {
            let width = width();
            lines[index].edit().clear();
            merged.push(index);
            in_box = false;
            index += 1;
            parts = join_message(&mut lines[index..], width);
        } else if let Some(inside) = inside(text).filter(|_| in_box || has_lost_its_top(&lines[index..])) {
            in_box = true;
            if starts_with_number(inside) {
                *lines[index].edit() = inside.replace('│', " ");
            } else {
                let width = width();
                *lines[index].edit() = inside.to_owned();
                parts = join_frame(&mut lines[index..], width.saturating_sub(4));
            }
        } else if in_box && (text.starts_with('|') || super::starts_with_exception(text)) {
            in_box = false;
        }
        merged.extend(index + 1..=index + parts);
        index += parts + 1;
    }
    super::remove(lines, &merged);
}

fn inside(text: &str) -> Option<&str> {
    let opened = text.trim_start().strip_prefix(['│', '|'])?.trim_end();
    // A narrow window or a careless selection crops the right edge.
    let inside = opened.strip_suffix(['│', '|']).or(Some(opened).filter(|_| text.contains('│')))?.trim_end();
    Some(inside.strip_prefix(' ').unwrap_or(inside))
}

/// Tells a traceback whose top was not pasted from rich's tables.
fn has_lost_its_top(lines: &[Line]) -> bool {
    let boxed = lines.iter().take(12).take_while(|line| line.text.trim_start().starts_with('│'));
    boxed.filter_map(|line| inside(&line.text)).any(|inside| {
        inside.starts_with('❱') || is_whole_frame(inside) && inside.contains(".py:") && !inside.contains('│')
    })
}

fn starts_with_number(inside: &str) -> bool {
    let rest = after_digits(inside.trim_start_matches(['❱', '>', ' ']));
    // At the margin, digits may also be the rest of a wrapped line number.
    rest.is_some_and(|rest| {
        if inside.starts_with(['❱', '>', ' ']) {
            rest.is_empty() || rest.starts_with(' ')
        } else {
            rest.starts_with(" │")
        }
    })
}

fn is_whole_frame(text: &str) -> bool {
    let place = text.rsplit_once(" in ").and_then(|(place, _)| place.rsplit_once(':'));
    place.is_some_and(|(_, line)| after_digits(line) == Some(""))
}

/// Joins the rest of a wrapped `path:line in function` to the first line. Gives the number of lines taken.
fn join_frame(lines: &mut [Line], room: usize) -> usize {
    let [first, rest @ ..] = lines else { return 0 };
    if first.text.is_empty() || first.text.starts_with([' ', '╭', '│', '╰', '[']) {
        return 0;
    }
    let mut is_full = first.text.chars().count() >= room;
    let mut taken = 0;
    for line in rest.iter().take(MAX_PARTS) {
        let Some(part) = inside(&line.text).filter(|part| !part.is_empty() && !starts_with_number(part))
        else {
            break;
        };
        if is_whole_frame(&first.text) && (!is_full || part.contains(['/', '\\', ' ']))
            || part.starts_with('╭')
        {
            break;
        }
        let between_words = part == "in"
            || part.starts_with("in ") && first.text.ends_with(|c: char| c.is_ascii_digit())
            || first.text.ends_with(" in");
        first.absorb(if between_words { " " } else { "" }, part, 0);
        is_full = part.chars().count() >= room;
        taken += 1;
    }
    taken
}

/// Joins the message under a box: a line continues if the next one's first word would not have fitted.
fn join_message(lines: &mut [Line], width: usize) -> usize {
    let [first, rest @ ..] = lines else { return 0 };
    let mut used = first.text.trim_end().chars().count();
    let mut taken = 0;
    for line in rest.iter().take(MAX_PARTS) {
        let word = line.text.split(' ').next().unwrap_or_default().chars().count();
        let is_own = line.writer == first.writer && line.prefix.len() == first.prefix.len();
        if word == 0 || used > width || used + 1 + word <= width || !is_own || line.text.starts_with('╭') {
            break;
        }
        first.text.truncate(first.text.trim_end().len());
        first.absorb(" ", &line.text, line.omitted_repeats);
        used = line.text.trim_end().chars().count();
        taken += 1;
    }
    taken
}
