//! Undoes what Markdown and HTML do to a pasted log, and leaves Python code as it is.

use std::borrow::Cow;

use super::{Line, split_within};

const TAGS: [&str; 17] = [
    "a",
    "b",
    "blockquote",
    "br",
    "code",
    "details",
    "div",
    "em",
    "font",
    "i",
    "img",
    "li",
    "p",
    "pre",
    "span",
    "strong",
    "summary",
];
/// What follows a tag's name. A screenshot's width and height are not those of the job's images.
const TAG_SEQUELS: [&str; 10] =
    [">", "/>", " />", " href=", " class=", " style=", " color=", " src=", " width=", " alt="];
const LINK_SCHEMES: [&str; 6] = ["http://", "https://", "file:/", "vscode-", "command:", "untitled:"];

/// Removes tags, links and emphasis, and decodes entities. `<br>` becomes a newline.
pub fn restore(raw: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(raw);
    if memchr::memchr3(b'<', b'&', b'*', raw.as_bytes()).is_some() {
        if let Some(plain) = replace_each(&text, '<', tag) {
            text = plain.into();
        }
        if let Some(plain) = replace_each(&text, '&', entity) {
            text = plain.into();
        }
        if is_emphasised(text.trim()) {
            let named = text.replace("**init**", "__init__").replace("**call**", "__call__");
            text = replace_each(&named, '*', stars).unwrap_or(named).into();
        }
    }
    if text.contains("](")
        && let Some(plain) = replace_each(&text, '[', link)
    {
        text = plain.into();
    }
    if !text.is_ascii() && ["emory", "Error", "llocat", "File"].iter().any(|word| text.contains(word)) {
        text = narrow_punctuation(&text).into();
    }
    // Forums turn the dashes of IPython's arrow into one long dash.
    if let Some(rest) = text.strip_prefix(['—', '–']).map(|rest| rest.trim_start_matches(['—', '–', '-']))
        && rest.starts_with("> ")
    {
        text = format!("---{rest}").into();
    }
    text
}

/// East Asian keyboards type wide punctuation, with its space built in. Beside East Asian text it stays.
fn narrow_punctuation(text: &str) -> String {
    let (mut out, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        let narrow = match c {
            '！'..='～' => char::from_u32(c as u32 - ('！' as u32 - '!' as u32)).unwrap_or(c),
            '。' => '.',
            '\u{3000}' => ' ',
            _ => c,
        };
        let next = chars.peek().copied().unwrap_or(' ');
        if narrow == c || out.ends_with(|last: char| !last.is_ascii() && last.is_alphabetic()) {
            out.push(c);
            continue;
        }
        let is_in_number = narrow == '.' && next.is_ascii_digit();
        out.push(narrow);
        out.extend((":;,.".contains(narrow) && next != ' ' && !is_in_number).then_some(' '));
    }
    out
}

/// Given the text before an opener and after it: what to put in its place, and the text that remains.
type Replacer = for<'a> fn(&str, &'a str) -> Option<(Cow<'a, str>, &'a str)>;

/// The text with every replacement made, or `None` if there is none to make.
fn replace_each(text: &str, opener: char, replacer: Replacer) -> Option<String> {
    let (mut out, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(found) = text[from..].find(opener) {
        let at = from + found;
        from = at + 1;
        if let Some((replacement, rest)) = replacer(&text[..at], &text[from..]) {
            out.extend([&text[copied..at], &replacement]);
            copied = text.len() - rest.len();
            from = copied;
        }
    }
    (copied > 0).then(|| out + &text[copied..])
}

fn tag<'a>(lead: &str, text: &'a str) -> Option<(Cow<'a, str>, &'a str)> {
    let named = text.strip_prefix('/').unwrap_or(text);
    let (name, attributes) = named.split_at(named.find(|c: char| !c.is_ascii_lowercase())?);
    let is_tag = TAGS.contains(&name) && TAG_SEQUELS.iter().any(|next| attributes.starts_with(next));
    let (_, rest) = split_within(attributes, b'>', 1000).filter(|_| is_tag)?;
    // Code that cleans web text names tags in its strings.
    if lead.ends_with(['"', '\'']) && rest.starts_with(['"', '\'', '<'])
        || rest.starts_with(['"', '\'']) && name == "br"
    {
        return None;
    }
    Some((if name == "br" && !rest.trim().is_empty() { "\n" } else { "" }.into(), rest))
}

fn entity<'a>(_lead: &str, text: &'a str) -> Option<(Cow<'a, str>, &'a str)> {
    let (name, rest) = split_within(text, b';', 9)?;
    let c = match name {
        "lt" => '<',
        "gt" => '>',
        "amp" => '&',
        "quot" | "ldquo" | "rdquo" => '"',
        "apos" | "lsquo" | "rsquo" => '\'',
        "nbsp" => ' ',
        _ => {
            let code = name.strip_prefix('#')?;
            let hex = code.strip_prefix(['x', 'X']);
            char::from_u32(
                u32::from_str_radix(hex.unwrap_or(code), if hex.is_some() { 16 } else { 10 }).ok()?,
            )?
        }
    };
    Some((c.to_string().into(), rest))
}

/// Colab and VS Code make links of a traceback's paths and line numbers.
fn link<'a>(_lead: &str, text: &'a str) -> Option<(Cow<'a, str>, &'a str)> {
    let (label, rest) = split_within(text, b']', 400).filter(|(label, _)| !label.contains('['))?;
    let target = rest.strip_prefix('(')?;
    let is_link = LINK_SCHEMES.iter().any(|scheme| target.trim_start_matches('<').starts_with(scheme));
    Some((label.into(), split_within(target, b')', 1000).filter(|_| is_link)?.1))
}

fn stars<'a>(lead: &str, text: &'a str) -> Option<(Cow<'a, str>, &'a str)> {
    let rest = text.strip_prefix('*')?;
    let unpacks = (lead.ends_with('(') || lead.ends_with(", ")) && rest.starts_with(char::is_lowercase);
    (!unpacks).then_some(("".into(), rest))
}

/// Tells Markdown's bold from Python's `**kwargs` and `x**2`, and from rows of stars.
fn is_emphasised(text: &str) -> bool {
    if !text.contains("**") || text.contains("***") {
        return false;
    }
    let opens = text.strip_prefix("**").is_some_and(|rest| {
        super::starts_with_exception(rest) || rest.starts_with(char::is_uppercase) && rest.contains(": ")
    });
    let closes = text.strip_suffix("**").is_some_and(|rest| !rest.ends_with(' '));
    opens
        || closes
        || ["ried to allocate", "of memory", "**init**", "**call**"].iter().any(|sign| text.contains(sign))
}

/// Gives a fence that touches the log a line of its own, and drops the backticks around a whole line.
pub fn split_fences(text: &str, emit: &mut dyn FnMut(&str)) {
    let trimmed = text.trim();
    let inside = trimmed.trim_matches('`');
    let opening = trimmed.len() - trimmed.trim_start_matches('`').len();
    let closing = trimmed.len() - trimmed.trim_end_matches('`').len();
    let is_language =
        || closing == 0 && inside.trim().chars().all(|c| c.is_alphanumeric() || "+-_".contains(c));
    let is_whole = || (opening >= 3 || closing >= 3) || !inside.contains('`');
    if opening + closing == 0 || inside.is_empty() || opening >= 3 && is_language() || !is_whole() {
        return emit(text);
    }
    if opening >= 3 {
        emit("```");
    }
    emit(if opening > 0 { inside } else { text.trim_end().trim_end_matches('`') });
    if closing >= 3 {
        emit("```");
    }
}

/// Removes the `>` of quoted blocks. A lone `>` before indented code is pytest's marker, and stays.
pub fn unquote(lines: &mut [Line]) {
    let is_quoted = |line: &Line| quote_length(&line.text) > 0;
    for block in lines.chunk_by_mut(|one, next| is_quoted(one) && is_quoted(next)) {
        let is_marker =
            matches!(block, [line] if line.text.starts_with(">  ") && !line.text.contains("File \""));
        if !is_marker {
            // The quote is the poster's, so unlike a prefix it says nothing about who printed the line.
            block.iter_mut().for_each(|line| drop(line.text.drain(..quote_length(&line.text))));
        }
    }
}

fn quote_length(text: &str) -> usize {
    let mut rest = text;
    while let Some(quoted) = rest.strip_prefix('>').filter(|quoted| !quoted.starts_with(">>")) {
        rest = quoted.strip_prefix(' ').unwrap_or(quoted);
    }
    text.len() - rest.len()
}
