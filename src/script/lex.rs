//! Cuts a script into statements of unexpanded words.

use std::ops::Range;

/// These make a statement of their own.
const KEYWORDS: [&str; 13] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "{", "}", "!"];
/// The text that these read from a here-document is a script too.
const SUBMITTERS: [&str; 5] = ["sbatch", "bsub", "qsub", "bash", "sh"];

#[derive(Debug, Default)]
pub struct Statement {
    pub words: Vec<Range<usize>>,
    /// It runs only if the one before it succeeded, or failed.
    pub is_conditional: bool,
    /// A `)` ends it, as one ends a pattern of `case` and a function's heading.
    pub closes: bool,
    pub opens: bool,
}

pub fn statements(script: &str) -> Vec<Statement> {
    let bytes = script.as_bytes();
    let (mut all, mut current, mut at) = (Vec::new(), Statement::default(), 0);
    let (mut is_target, mut documents) = (false, Vec::new());
    while let Some(&byte) = bytes.get(at) {
        let rest = &script[at..];
        if let Some(length) = continuation(rest) {
            at += length;
            continue;
        }
        match byte {
            b' ' | b'\t' => at += 1,
            b'#' => at += rest.find('\n').unwrap_or(rest.len()),
            b'<' if rest.starts_with("<<") && !rest.starts_with("<<<") => {
                let start = script.len() - rest[2..].trim_start_matches(['-', ' ']).len();
                at = word_end(script, start);
                let submits =
                    current.words.first().is_some_and(|word| SUBMITTERS.contains(&&script[word.clone()]));
                documents.extend((!submits).then(|| script[start..at].trim_matches(['\'', '"', '\\'])));
            }
            // `bsub < job.sh` names its script so.
            b'<' => at += rest.len() - rest.trim_start_matches('<').len(),
            b'>' | b'&' if byte == b'>' || rest.starts_with("&>") => {
                current
                    .words
                    .pop_if(|word| word.end == at && word.len() == 1 && bytes[word.start].is_ascii_digit());
                at += rest.len() - rest.trim_start_matches(['>', '&']).len();
                is_target = true;
            }
            b'\n' | b';' | b'&' | b'|' | b'(' | b')' => {
                let is_double = rest.starts_with("&&") || rest.starts_with("||");
                at += 1 + usize::from(is_double);
                (current.opens, current.closes, is_target) = (byte == b'(', byte == b')', false);
                if !current.words.is_empty() || current.closes {
                    all.push(std::mem::take(&mut current));
                }
                current.is_conditional |= is_double;
                for mark in documents.drain(..if byte == b'\n' { documents.len() } else { 0 }) {
                    let mut lines = script[at..].split_inclusive('\n');
                    while let Some(line) = lines.next().inspect(|line| at += line.len())
                        && line.trim() != mark
                    {}
                }
            }
            _ => {
                let word = at..word_end(script, at);
                at = word.end;
                if std::mem::take(&mut is_target) {
                    continue;
                }
                let is_keyword = current.words.is_empty() && KEYWORDS.contains(&&script[word.clone()]);
                let ends_heading =
                    current.words.first().map(|first| (&script[first.clone()], &script[word.clone()]));
                if ends_heading == Some(("function", "{")) {
                    all.push(std::mem::take(&mut current));
                }
                current.words.push(word);
                if is_keyword || matches!(ends_heading, Some(("case", "in") | ("function", "{"))) {
                    all.push(std::mem::take(&mut current));
                }
            }
        }
    }
    all.extend(Some(current).filter(|last| !last.words.is_empty()));
    all
}

/// The length of a backslash that ends its line. Spaces behind it are the damage of pasting.
pub fn continuation(text: &str) -> Option<usize> {
    let rest = text.strip_prefix('\\')?.trim_start_matches([' ', '\t']).strip_prefix('\n')?;
    Some(text.len() - rest.len())
}

fn word_end(script: &str, start: usize) -> usize {
    let (bytes, mut at) = (script.as_bytes(), start);
    while let Some(byte) = bytes.get(at) {
        at = match byte {
            b'(' if at > start && bytes[at - 1] == b'=' => group_end(script, at),
            b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>' => break,
            b'\\' if bytes.get(at + 1) != Some(&b'\n') && continuation(&script[at..]).is_some() => break,
            b'\\' => at + 2,
            b'$' if matches!(bytes.get(at + 1), Some(b'(' | b'{')) => group_end(script, at + 1),
            b'\'' | b'"' | b'`' => group_end(script, at),
            _ => at + 1,
        };
    }
    script.ceil_char_boundary(at)
}

/// The end of the quotation or the brackets that begin at `start`, or else of the text.
pub fn group_end(script: &str, start: usize) -> usize {
    let (bytes, mut closers, mut at) = (script.as_bytes(), Vec::new(), start);
    while let Some(&byte) = bytes.get(at) {
        let follows_dollar = at > start && bytes[at - 1] == b'$';
        match (closers.last().copied(), byte) {
            (Some(closer), _) if closer == byte => drop(closers.pop()),
            (Some(b'\''), _) => {}
            (_, b'\\') => at += 1,
            (Some(b'"' | b'`'), _) if !follows_dollar || !b"({".contains(&byte) => {}
            // An array's lines may have comments.
            (Some(b')'), b'#') if bytes[at - 1].is_ascii_whitespace() => {
                at += script[at..].find('\n').unwrap_or(script.len() - at);
            }
            (_, b'(') => closers.push(b')'),
            (_, b'{') => closers.push(b'}'),
            (_, b'\'' | b'"' | b'`') => closers.push(byte),
            _ => {}
        }
        at += 1;
        if closers.is_empty() {
            break;
        }
    }
    script.ceil_char_boundary(at)
}
