//! The single lines that tracebacks are made of.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_till1, take_while1};
use nom::character::complete::{char, one_of, space0, space1, u32 as number};
use nom::combinator::{eof, opt, rest};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use crate::literal;

/// The line that opens a frame.
#[derive(Debug, Default, PartialEq)]
pub struct Heading {
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
}

impl Heading {
    fn new(file: &str, line: Option<u32>, function: &str) -> Self {
        let cell = file.strip_prefix("<ipython-input-").and_then(|rest| rest.split_once('-'));
        let file = cell.map_or_else(|| file.to_owned(), |(count, _)| format!("In[{count}]"));
        let name = function.split('(').next().unwrap_or_default().trim();
        let function =
            if name.starts_with("<cell line") { "<module>" } else { name.rsplit('.').next().unwrap_or(name) };
        Self { file, line, function: function.to_owned() }
    }
}

/// CPython's `File "train.py", line 41, in step`, anywhere in the text: what precedes it, and what follows.
pub fn classic(text: &str) -> Option<(&str, Heading, &str)> {
    fn parse(input: &str) -> IResult<&str, Heading> {
        const QUOTES: &str = "\"“”'";
        let file = delimited(one_of(QUOTES), take_till1(|c| "\"“”".contains(c)), one_of(QUOTES));
        let name = take_till(|c: char| !(c.is_alphanumeric() || "_<>.".contains(c)));
        let function = preceded(
            (tag(", in"), space0),
            alt((delimited(tag("<cell line"), take_till(|c| c == '>'), char('>')).map(|_| ""), name)),
        );
        // faulthandler's dumps, which list the innermost frame first, have no comma before "in".
        let end = alt((function.map(Some), (space0, eof).map(|_| None)));
        (file, preceded((char(','), space0, tag("line"), space1), number), end)
            .map(|(file, line, function)| {
                // Web pages take `<module>` for a tag and drop it.
                Heading::new(
                    file,
                    Some(line),
                    function.map_or("", |name| if name.is_empty() { "<module>" } else { name }),
                )
            })
            .parse(input)
    }
    // Both forms hold this word, and few other lines do.
    literal::find!(text, "line")?;
    let whole = text.match_indices("File ").take(4).find_map(|(at, _)| {
        let (after, heading) = parse(&text[at + 5..]).ok()?;
        Some((&text[..at], heading, after))
    });
    // A paste may start in the middle of the path.
    whole.or_else(|| {
        let (path, rest) = text.split_once("\", line ").filter(|(path, _)| !path.contains(['"', ' ']))?;
        let (line, function) = rest.split_once(", in ").filter(|_| path.ends_with(".py"))?;
        Some(("", Heading::new(path, Some(line.parse().ok()?), function), ""))
    })
}

/// The headings of IPython 7 and 8, Colab, Databricks and VS Code's notebooks.
pub fn ipython(text: &str) -> Option<Heading> {
    fn cell(input: &str) -> IResult<&str, Heading> {
        let count = delimited(
            (alt((tag("Cell In"), tag("Input In"))), space0, char('[')),
            take_till(|c| c == ']'),
            char(']'),
        );
        (count, opt(preceded(tag(", line "), number)), opt(preceded(tag(", in "), rest)))
            .map(|(count, line, function)| {
                Heading::new(&format!("In[{count}]"), line, function.unwrap_or("<module>"))
            })
            .parse(input)
    }
    if let Ok((_, heading)) = cell(text) {
        return Some(heading);
    }
    if let Some(after) = text.strip_prefix("File ") {
        let (place, function) = after.split_once(", in ").unwrap_or((after, "<module>"));
        let place = without_link(place);
        let (file, line) = place.rsplit_once(", line ").or_else(|| place.rsplit_once(':'))?;
        return Some(Heading::new(without_link(file), Some(line.parse().ok()?), function));
    }
    if let Some((notebook, after)) = text.split_once(".ipynb Cell ") {
        let function = after.split_once(" in ").map_or("<module>", |(_, function)| function);
        let function = if function.starts_with(|c: char| c.is_ascii_digit()) { "<module>" } else { function };
        return Some(Heading::new(&format!("{notebook}.ipynb"), None, function));
    }
    let (file, function) =
        text.split_once(" in ").or_else(|| Some((text.strip_suffix(" in")?, "<module>")))?;
    let file = without_link(file);
    let is_path = is_python_file(file)
        && (file.starts_with(['/', '~', '.']) || file.contains('\\') || !file.contains(' '));
    let is_cell = file.starts_with('<') && file.ends_with('>');
    let is_function =
        function.starts_with('<') || function.split_once('(').is_some_and(|(name, _)| !name.contains(' '));
    ((is_path || is_cell) && is_function).then(|| Heading::new(file, None, function))
}

/// What is left of `<ipython-input-7> in train(net)` once a web page has dropped what looks like tags.
pub fn stripped_cell(text: &str) -> Option<Heading> {
    let function = text.strip_prefix("in").filter(|rest| rest.is_empty() || rest.starts_with(' '))?.trim();
    let name = function.split('(').next().filter(|name| !name.contains(' '))?;
    Some(Heading::new("In[]", None, if name.is_empty() { "<module>" } else { name }))
}

/// rich's `/path/model.py:41 in forward`, perhaps rejoined without its spaces, or `in forward:41` for a cell.
pub fn rich(text: &str) -> Option<Heading> {
    if let Some((function, line)) = text.strip_prefix("in ").and_then(|rest| rest.rsplit_once(':')) {
        return Some(Heading::new("In[]", Some(line.parse().ok()?), function));
    }
    let (file, after) = text
        .rsplit_once(':')
        .filter(|(_, after)| !after.ends_with('>') || after.contains('<'))
        .or_else(|| text.split_once(':'))?;
    let parsed: IResult<&str, u32> = terminated(number, (space0, tag("in"), space0)).parse(after);
    let (function, line) = parsed.ok()?;
    let is_name = !function.contains(' ') || function.starts_with('<');
    ((is_python_file(file) || file.ends_with('>')) && is_name)
        .then(|| Heading::new(file, Some(line), function))
}

/// pytest's `path.py:41: in step` above a statement, or `path.py:41: KeyError` below a listing (no function).
pub fn pytest(text: &str) -> Option<Heading> {
    let (stem, after) = text.split_once(".py:").filter(|(stem, _)| !stem.contains(' '))?;
    let parsed: IResult<&str, u32> = terminated(number, (char(':'), space0)).parse(after);
    let (after, line) = parsed.ok()?;
    let function =
        after.strip_prefix("in ").or_else(|| after.chars().all(char::is_alphanumeric).then_some(""))?;
    Some(Heading::new(&format!("{stem}.py"), Some(line), function))
}

/// A numbered source line, as (whether the arrow points at it, its number, its code with indentation).
pub fn numbered(text: &str) -> Option<(bool, u32, String)> {
    let arrow = take_while1(|c| matches!(c, '-' | '–' | '—' | '>' | '→' | '❱'));
    let parsed: IResult<&str, (Option<&str>, u32)> =
        (opt(terminated(arrow, space0)), terminated(number, alt((tag(" "), eof)))).parse(text);
    let (code, (arrow, line)) = parsed.ok().filter(|(code, _)| *code != "frames")?;
    Some((
        arrow.is_some_and(|arrow| arrow.ends_with(['>', '→', '❱'])),
        line,
        code.replace('│', " ").trim_end().to_owned(),
    ))
}

/// An exception's class and message. Inside a traceback any dotted, capitalised name will do.
pub fn exception(text: &str, in_traceback: bool) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.')).unwrap_or(text.len());
    let (path, after) = text.split_at(end);
    let message = if after.is_empty() { after } else { after.strip_prefix(':')?.trim() };
    let class = path.rsplit('.').next()?.trim_start_matches('_');
    let is_named_so = ["Error", "Exception", "Interrupt", "Exit"]
        .iter()
        .any(|end| class.ends_with(end) && (in_traceback || class != *end));
    let is_class =
        in_traceback && !after.is_empty() && path.contains('.') && class.contains(char::is_lowercase);
    (class.starts_with(char::is_uppercase) && (is_named_so || is_class || class == "StopIteration"))
        .then_some((path, message))
}

/// Carets, rules, and the notes that stand for frames or lines left out.
pub fn is_decoration(text: &str) -> bool {
    text.chars().all(|c| {
        matches!(c, '^' | '~' | '-' | '_' | '.' | '…' | '─' | '━' | '╭' | '╮' | '╰' | '╯' | '═' | ' ')
    }) || text.starts_with(['╭', '╰'])
        || ["[Previous line repeated", "...<", "(...", "[... skipping"]
            .iter()
            .any(|start| text.starts_with(start))
        || (text.len() < 24 && text.ends_with(" frames"))
}

fn is_python_file(path: &str) -> bool {
    [".py", ".pyc", ".pyx"].iter().any(|extension| path.ends_with(extension))
}

/// Colab's frames are pasted as Markdown links.
fn without_link(text: &str) -> &str {
    text.strip_prefix('[').and_then(|rest| rest.split_once("](")).map_or(text, |(label, _)| label)
}
