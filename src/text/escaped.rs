//! Restores newlines and escape codes that were spelled out: `\n` in a quoted string, `#012` in syslog.

use std::borrow::Cow;

/// Only a log's own structure shows that `\n` stands for a newline; in code and in paths it must stay.
const SIGNS: [&str; 12] = [
    "call last):\\",
    "File \\\"",
    "\\n  File ",
    "\\nTraceback (",
    "\\nRuntimeError",
    "\\ntorch.",
    "\\nCurrently allocated",
    "\\nCUDA kernel errors",
    "=|\\n|",
    "=|\\\\n|",
    "-+\\n|",
    "\\u001b[0",
];

/// How the escape character looks after a pager, a browser or syslog has shown it.
const ESCAPES: [&str; 5] = ["^[[", "#033[", "␛[", "\u{fffd}[", "←["];

pub fn restore(raw: &str) -> Cow<'_, str> {
    let is_spelled = memchr::memchr3(b'\\', b'#', b'^', raw.as_bytes()).is_some();
    let mut text = if is_spelled { restore_controls(raw) } else { Cow::Borrowed(raw) };
    if has_bare_colour(&text) {
        for spelled in ESCAPES {
            text = text.replace(spelled, "\x1b[").into();
        }
        text = remove_bare_colours(&text).into();
    }
    text
}

fn restore_controls(raw: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(raw);
    // A string inside a string is escaped twice.
    for _ in 0..3 {
        if !text.contains('\\') || !is_escaped(&text) {
            break;
        }
        text = unescape(unquoted(&text).unwrap_or(&text)).into();
    }
    if text.contains("#0") && !text.trim_start().starts_with("# ") {
        for (spelled, meant) in [("#012", "\n"), ("#015", "\r"), ("#011", "\t")] {
            let is_colour_or_id = |(at, _)| text[at + 4..].starts_with(|c: char| c.is_ascii_digit());
            if text.contains(spelled) && !text.match_indices(spelled).all(is_colour_or_id) {
                text = text.replace(spelled, meant).into();
            }
        }
    }
    if text.contains("^M") && (text.ends_with("^M") || text.contains("%|")) {
        text = text.replace("^M", "\r").into();
    }
    text
}

fn is_escaped(text: &str) -> bool {
    // A Windows path on the message's line has `\n` too, but also backslashes that escape nothing.
    let has_only_escapes = || {
        let mut escapes = text.split("\\\\").flat_map(|part| part.split('\\').skip(1));
        escapes.all(|escape| escape.starts_with(['n', 'r', 't', 'u', 'x', '"', '\'', '/']))
    };
    SIGNS.iter().any(|sign| text.contains(sign))
        || text.contains("\\n") && text.contains("ried to allocate") && has_only_escapes()
}

/// The inside of a string that is the whole line: an echoed value, or a line of a notebook's JSON.
fn unquoted(text: &str) -> Option<&str> {
    let text = text.trim().trim_end_matches(',');
    let inside = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))?;
    Some(inside.strip_suffix("\\n").unwrap_or(inside))
}

fn unescape(text: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        out.push_str(plain);
        let coded = |digits: usize| {
            let code = u32::from_str_radix(escape.get(1..=digits)?, 16).ok()?;
            Some((char::from_u32(code)?, digits + 1))
        };
        let (c, length) = match escape.bytes().next() {
            Some(b'n') => Some(('\n', 1)),
            Some(b'r') => Some(('\r', 1)),
            Some(b't') => Some(('\t', 1)),
            Some(quoted @ (b'"' | b'\'' | b'\\' | b'/')) => Some((char::from(quoted), 1)),
            Some(b'u') => coded(4),
            Some(b'x') => coded(2),
            _ => None,
        }
        .unwrap_or(('\\', 0));
        out.push(c);
        rest = &escape[length..];
    }
    out + rest
}

/// Whether a colour is reset without the escape character, which pasting often drops or spells out.
fn has_bare_colour(text: &str) -> bool {
    memchr::memchr_iter(b'[', text.as_bytes()).any(|at| {
        let code = &text[at..];
        let is_reset =
            || ["[0m", "[00m", "[0;0m", "[39m", "[39;49m"].iter().any(|reset| code.starts_with(reset));
        code[1..].starts_with(['0', '3']) && !text[..at].ends_with('\x1b') && is_reset()
    })
}

fn remove_bare_colours(text: &str) -> String {
    let mut parts = text.split('[');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        match rest.strip_prefix('m') {
            Some(after) if rest.len() < part.len() && !out.ends_with('\x1b') => out.push_str(after),
            _ => out.extend(["[", part]),
        }
    }
    out
}
