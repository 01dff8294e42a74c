//! Settings as programs print them: command lines, `Namespace(...)`, YAML, JSON, dicts and tables.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_while1};
use nom::character::complete::{char, one_of, space0, space1};
use nom::combinator::{not, opt, recognize, value};
use nom::sequence::{delimited, terminated};
use nom::{IResult, Parser};

use super::names::{Name, TABLE, look_up};
use super::{Origin, Setting};
use crate::parse::progress::is_setting;
use crate::parse::words::{Word, is_word_byte, names_evaluation, words};
use crate::text::{Label, Line};

/// Reads settings line by line, following the sections of nested dumps.
#[derive(Default)]
pub struct Reader<'a> {
    /// The sections that earlier lines opened, each with its indentation.
    sections: Vec<(usize, &'a str)>,
    /// How many lines in a row were one setting each.
    run: usize,
    /// "Batch size" below this banner is the evaluation's.
    under_evaluation_banner: usize,
    /// The key that ended the last line, where a console wrapped a long dict in front of its value.
    wrapped_key: Option<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn note_evaluation_banner(&mut self) {
        self.under_evaluation_banner = 4;
    }

    pub fn read(&mut self, line: &'a Line) -> Vec<Setting> {
        let text = line.text.as_str();
        let body = text.trim();
        if body.is_empty() {
            return Vec::new();
        }
        let indent = text.len() - text.trim_start().len();
        while self.sections.pop_if(|(opened, _)| *opened >= indent).is_some() {}
        self.run = if is_setting(body) { self.run + 1 } else { 0 };
        let mut found = match line.label {
            Label::Output if let Some((name, value)) = table_row(body) => {
                Vec::from_iter(look_up(name).map(|known| setting(known, name, value, line)))
            }
            Label::Output => self.pairs(line),
            Label::Prose if is_dump(text) => self.pairs(line),
            _ => Vec::new(),
        };
        let ending_key = body.strip_suffix("':").and_then(|front| Some(front.rsplit_once(", '")?.1));
        if let Some(key) = std::mem::replace(&mut self.wrapped_key, ending_key)
            && let (Some(name), Ok((_, value))) = (look_up(key), literal(body))
        {
            found.push(setting(name, key, value, line));
        }
        // Beside `num_beams` a length limits the generated text, and a model's JSON names the format of its file,
        // which need not be the one that it is loaded in.
        found.retain(|it| {
            !(it.spelling == "max_length" && text.contains("num_beams")
                || it.key == "dtype" && body.starts_with('"'))
        });
        self.under_evaluation_banner = self.under_evaluation_banner.saturating_sub(1);
        if body.ends_with([':', '{', '(', '[']) && self.sections.len() < 32 {
            self.sections.push((indent, words(body).next().map_or("", |word| word.text)));
        }
        found
    }

    fn pairs(&self, line: &'a Line) -> Vec<Setting> {
        let (text, mut settings) = (line.text.as_str(), Vec::new());
        // The brackets that are open on this line, each with the name in front of it.
        let mut open: Vec<(&'a str, bool)> = Vec::new();
        let (mut scanned, mut previous, mut owner) = (0, "", "");
        let mut among_options = None;
        for word in words(text) {
            let gap = &text[scanned..word.before.len()];
            for (at, byte) in gap.bytes().enumerate() {
                match byte {
                    b'(' if at == 0 && !previous.is_empty() => open.push((owner, !holds_options(previous))),
                    b'(' | b'{' | b'[' => open.push((owner, false)),
                    b')' | b'}' | b']' => drop(open.pop()),
                    _ => {}
                }
            }
            (scanned, previous) = (text.len() - word.after.len(), word.text);
            let Some(pair) = pair(text, word) else { continue };
            if !pair.spaced {
                owner = word.text;
            }
            let inner = &open[open.len().saturating_sub(8)..];
            if inner.iter().any(|&(_, is_call)| is_call) {
                continue;
            }
            let sections =
                self.sections.iter().map(|&(_, name)| name).chain(inner.iter().map(|&(name, _)| name));
            let sections = sections.chain(pair.path.split('.'));
            let parent = sections.clone().rfind(|name| !name.is_empty());
            let found = match (word.text, parent) {
                // DeepSpeed's `"bf16": {"enabled": true}` and `"optimizer": {"type": "Adam"}`.
                ("enabled" | "type" | "name", Some(parent)) => {
                    look_up(parent).map(|name| (Name { for_evaluation: false, ..name }, parent))
                }
                _ => longest_name(text, word, &pair),
            };
            let Some((name, spelled)) = found else { continue };
            if sections.clone().any(|section| TABLE.foreign_sections.contains(&section)) {
                continue;
            }
            if name.ambiguous && !pair.is_flag {
                let listed = *among_options.get_or_insert_with(|| {
                    text.contains("Namespace(")
                        || words(text).filter(|w| assigns(w.after).is_ok()).count() >= 3
                });
                let in_list = if pair.spaced { word.before.ends_with(", ") } else { listed || self.run >= 2 };
                if !in_list {
                    continue;
                }
            }
            let for_evaluation = name.for_evaluation
                || self.under_evaluation_banner > 0
                || sections.clone().any(names_evaluation);
            settings.push(setting(Name { for_evaluation, ..name }, spelled, pair.value, line));
        }
        settings
    }
}

fn setting(Name { key, rank, for_evaluation, .. }: Name, spelled: &str, value: &str, line: &Line) -> Setting {
    let (spelling, is_applied) = (spelled.to_owned(), !spelled.starts_with("--"));
    Setting {
        spelling,
        rank,
        is_applied,
        for_evaluation,
        ..Setting::new(key, value, Origin::Log, &line.place)
    }
}

/// The name and the value of `| batch_size | 48 |`, which may have the value's type between them.
fn table_row(text: &str) -> Option<(&str, &str)> {
    const BARS: [char; 3] = ['|', '│', '┃'];
    let is_type = |cell: &&str| ["int", "float", "str", "bool", "list", "tuple"].contains(cell);
    let cells = text.strip_prefix(BARS)?.strip_suffix(BARS)?.split(BARS).map(str::trim);
    match cells.filter(|cell| !is_type(cell)).collect::<Vec<_>>()[..] {
        [name, value] => Some((name, value.trim_matches(['"', '\'']))),
        _ => None,
    }
}

/// Whether a call such as `Namespace(...)` is an object's printed form rather than source code.
fn holds_options(callee: &str) -> bool {
    let ends = [
        "space",
        "onfig",
        "rgs",
        "rguments",
        "ptions",
        "ettings",
        "arams",
        "arameters",
        "dict",
        "Dict",
        "Cfg",
        "Node",
    ];
    ends.iter().any(|end| callee.ends_with(end))
}

/// A dump may hold sentences, such as a prompt, without being prose.
fn is_dump(text: &str) -> bool {
    text.contains("Namespace(") || text.matches("': ").count() + text.matches("\": ").count() >= 3
}

struct Pair<'a> {
    /// Where the name begins, with any hyphenated parts.
    start: usize,
    /// The dotted path in front of the name.
    path: &'a str,
    value: &'a str,
    is_flag: bool,
    /// Only spaces separate the name from its number.
    spaced: bool,
}

/// The name that ends with `word`, and its value.
fn pair<'a>(text: &'a str, word: Word<'a>) -> Option<Pair<'a>> {
    if !matches!(word.after.bytes().next(), None | Some(b' ' | b'\t' | b'=' | b':' | b'\'' | b'"' | b'`')) {
        return None;
    }
    let front =
        word.before.bytes().rev().take(80).take_while(|&b| is_word_byte(b) || b == b'-' || b == b'.').count();
    let token_start = word.before.len() - front;
    let token = &text[token_start..word.before.len()];
    let is_flag = token.starts_with("--");
    let (path, start) =
        token.rfind('.').map_or(("", token_start), |dot| (&token[..dot], token_start + dot + 1));
    let (rest, spaced) = match assigns(word.after) {
        Ok((rest, ())) => (rest, false),
        Err(_) if is_flag => (word.after.trim_start_matches(['\'', '"', ',', ' ', '\t']), false),
        Err(_) => (
            Some(word.after.trim_start()).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?,
            true,
        ),
    };
    let value = match literal(rest) {
        _ if is_flag && (rest.is_empty() || rest.starts_with(['-', '\\', '`'])) => "true",
        Ok((after, _)) if after.trim_start().starts_with(['*', '/', '+', '%', '!']) => return None,
        Ok((after, _)) if !is_flag && goes_on_as_sentence(after) => "",
        // An expression is code, and a brace opens a section.
        Ok((_, value))
            if value.contains(['*', '{'])
                || value.find('(').is_some_and(|at| at > 0 && !value.starts_with("torch.Size")) =>
        {
            ""
        }
        Ok((_, value)) => value,
        Err(_) => "",
    };
    Some(Pair { start, path, value, is_flag, spaced })
}

/// Whether plain words follow a value, as in "batch size 4 gives an error", and not another setting.
fn goes_on_as_sentence(after: &str) -> bool {
    let window = &after[..after.floor_char_boundary(60)];
    let is_plain = |token: &str| token.chars().all(|c| c.is_alphabetic() || "'’.,!?".contains(c));
    window
        .strip_prefix(' ')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic) && rest.split(' ').take(3).all(is_plain))
}

/// `=`, `:` or a row of dots, behind a key's closing quote.
fn assigns(input: &str) -> IResult<&str, ()> {
    let dots = recognize((space1, tag(".."), take_while1(|c| c == '.')));
    let sign = recognize((space0, terminated(one_of("=:"), not(one_of("=:")))));
    value((), (opt(one_of("'\"")), alt((dots, sign)), space0)).parse(input)
}

fn literal(input: &str) -> IResult<&str, &str> {
    // A bound on each value keeps a line of unclosed quotes linear.
    let (window, _) = input.split_at(input.floor_char_boundary(300));
    let quoted = |quote| delimited(char(quote), take_till(move |c| c == quote), char(quote));
    let list = (opt(tag("torch.Size(")), one_of("(["), take_till(|c| ")]".contains(c)));
    // An enum's printed form holds its value in quotes.
    let member = delimited((char('<'), take_till(|c| c == '\'' || c == '>')), quoted('\''), char('>'));
    let bare = take_while1(|c: char| !c.is_whitespace() && !",;)}]'\"|`".contains(c));
    let (rest, value) =
        alt((quoted('\''), quoted('"'), recognize(list), member, numbers, bare)).parse(window)?;
    Ok((&input[window.len() - rest.len()..], value))
}

/// Several numbers: `0,1,2`, `256, 256`, `512 512` or `512 x 768`.
fn numbers(input: &str) -> IResult<&str, &str> {
    let digits = || take_while1(|c: char| c.is_ascii_digit());
    let next = (take_while1(|c| " ,x×".contains(c)), digits(), not(one_of(".:/%")));
    recognize((digits(), nom::multi::many1_count(next))).parse(input)
}

/// Tries the phrases that end with `word`, longest first, so that "batch size per device" beats "device".
fn longest_name<'a>(text: &'a str, word: Word<'a>, pair: &Pair<'a>) -> Option<(Name, &'a str)> {
    let end = text.len() - word.after.len();
    let mut starts = [pair.start; 5];
    let mut count = 1;
    while count < starts.len()
        && !pair.is_flag
        && let Some(front) = text[..starts[count - 1]].strip_suffix(' ')
        && front.ends_with(|c: char| c.is_ascii_alphabetic())
    {
        starts[count] = front.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '-').len();
        count += 1;
    }
    (0..count).rev().find_map(|at| {
        let name = look_up(&text[starts[at]..end])?;
        let qualifier = starts[..count].get(at + 1).map_or("", |&start| text[start..starts[at]].trim_end());
        let is_other = TABLE.qualifiers.iter().any(|known| known.eq_ignore_ascii_case(qualifier));
        Some((!is_other).then_some((name, &text[starts[at]..end])))
    })?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Document;

    fn read(text: &str) -> String {
        let document = Document::plain("log", text);
        let mut reader = Reader::default();
        let settings: Vec<_> = document.lines.iter().flat_map(|line| reader.read(line)).collect();
        let show =
            |s: &Setting| format!("{}{}={}", if s.for_evaluation { "eval:" } else { "" }, s.key, s.value);
        settings.iter().filter(|s| !s.value.is_empty()).map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn reads_every_kind_of_dump() {
        for (text, expected) in [
            (
                "python fit.py --batch-size 16 --img=512 --fp16 --gpu_ids 0,1",
                "batch=16 size=512 fp16=true gpu_ids=0,1",
            ),
            ("Namespace(batchSize=4, val_batch_size=64, model='gpt2')", "batch=4 eval:batch=64 model=gpt2"),
            ("{'train': {'batch_size': 8}, 'val': {'batch_size': 32}}", "batch=8 eval:batch=32"),
            ("{'seq_len': 64, 'batch_size':\n    12, 'seed': 1}", "length=64 batch=12"),
            ("val_loader:\n  batch_size: 128\nseq_len: 512", "eval:batch=128 length=512"),
            ("val_dataloader = dict(\n    batch_size=2,\n)", "eval:batch=2"),
            ("{'bf16': {'enabled': True}, 'optimizer': {'type': 'AdamW'}}", "bf16=True optimizer=AdamW"),
            ("  train_micro_batch_size_per_gpu  4", "batch_per_gpu=4"),
            ("  world_size ................... 8", "gpus=8"),
            ("  Instantaneous batch size per device = 8", "batch_per_gpu=8"),
            ("optim=<OptimizerNames.ADAFACTOR: 'adafactor'>,", "optimizer=adafactor"),
            ("| batch_size | int | 48 |\n| seq_len | 128 |", "batch=48 length=128"),
            ("│ batch_size │ 48 │", "batch=48"),
            ("python run.py data.test.batch_size=3", "eval:batch=3"),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn leaves_prose_code_and_other_meanings_alone() {
        for text in [
            "I tried batch_size=1 and it still fails",
            "loader = DataLoader(data, batch_size=64)",
            "batch_size=args.batch_size*2,",
            "Total batch size: 256",
            "dynamic ViT batch size: 97",
            "Using batch size 4 gives OOM",
            "batch_size=2 runs, though slowly",
            "auto_scale_lr = dict(base_batch_size=240)",
            "Batch: 1",
            "| batch_size | 16 | 32 | 64 |",
            "\"vision_config\": {\n  \"hidden_size\": 1024\n}",
        ] {
            assert_eq!(read(text), "", "{text}");
        }
    }
}
