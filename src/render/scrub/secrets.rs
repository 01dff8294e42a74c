//! Masks tokens and passwords.
//!
//! Written by hand since a few regexes take longer to compile than a whole diagnosis takes, and since
//! in this field a "token" or a "key" is seldom a secret.

use std::ops::Range;

use crate::literal;

const MASK: &str = "***";
/// No secret's value is searched further, so that time stays linear.
const LONGEST_VALUE: usize = 4096;
/// Nor is a string further from its name.
const LONGEST_LEAD: usize = 120;

/// How services begin the tokens that they issue.
const PREFIXES: &[&str] = &[
    "hf_",
    "api_org_",
    "wandb_v1_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "glcbt-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "xoxa-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "eyJ",
    "pypi-",
    "npm_",
    "nvapi-",
    "gsk_",
    "dapi",
    "r8_",
    "dckr_pat_",
];
/// Endings of names whose value is a secret, whatever it looks like.
const SECRET_NAMES: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "_pass",
    "_pwd",
    "secret",
    "token",
    "apikey",
    "api_key",
    "access_key",
    "secret_key",
    "private_key",
    "accountkey",
    "account_key",
    "credential",
    "credentials",
    "authorization",
];
/// Endings of names whose value is a secret if it looks random.
const DOUBTFUL_NAMES: &[&str] = &["key", "auth", "sig", "signature", "login", "cookie", "bearer"];
/// Words that make `..._token` a piece of text, and `..._pass` a pass through a network.
const INNOCENT_WORDS: &[&str] = &[
    "pad",
    "eos",
    "bos",
    "unk",
    "cls",
    "sep",
    "mask",
    "next",
    "last",
    "first",
    "per",
    "image",
    "start",
    "end",
    "stop",
    "special",
    "class",
    "placeholder",
    "unexpected",
    "forward",
    "backward",
];

pub fn mask(text: &str) -> String {
    let (mut secrets, mut at) = (Vec::new(), 0);
    while let Some(word) = next_word(text, at) {
        let direct = issued_token(text, word.clone()).or_else(|| in_url(text, word.end));
        let name = Name::at(text, word.clone()).filter(|_| direct.is_none());
        let direct = direct.or_else(|| named(text, name.as_ref()?));
        at = direct.as_ref().map_or(word.end, |secret| secret.end);
        secrets.extend(direct.into_iter().chain(name.and_then(|name| beside(text, &name))));
    }
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= copied {
            masked.push_str(&text[copied..secret.start]);
            masked.push_str(MASK);
        }
        copied = copied.max(secret.end);
    }
    masked + &text[copied..]
}

/// A word that may name a secret.
struct Name {
    word: Range<usize>,
    /// In lower case, with `_` for `-`.
    plain: String,
    /// Its value is a secret whatever it looks like.
    is_sure: bool,
}

impl Name {
    fn at(text: &str, word: Range<usize>) -> Option<Self> {
        // Few words end as a name does, and their last two letters show it.
        let ending = text.as_bytes()[word.clone()].last_chunk::<2>()?.map(|byte| byte.to_ascii_lowercase());
        SECRET_NAMES
            .iter()
            .chain(DOUBTFUL_NAMES)
            .find(|name| name.as_bytes().last_chunk() == Some(&ending))?;
        let plain = text[word.clone()].to_ascii_lowercase().replace('-', "_");
        let ends_with_one = |endings: &[&str]| endings.iter().any(|ending| plain.ends_with(ending));
        let is_innocent = || plain.rsplit('_').nth(1).is_some_and(|word| INNOCENT_WORDS.contains(&word));
        // A shell's `PWD` is a folder.
        let is_password = plain == "pwd"
            && !text[word.end..].trim_start_matches([' ', '=', ':', '"', '\'']).starts_with('/');
        let is_sure = is_password || ends_with_one(SECRET_NAMES) && !is_innocent();
        // As in `input("Password: ")`, where the next quote opens nothing.
        let is_prompt = || {
            let rest = text[word.end..].strip_prefix(':').unwrap_or_default().trim_start_matches(' ');
            ['"', '\'']
                .into_iter()
                .any(|quote| text[..word.start].ends_with(quote) && rest.starts_with(quote))
        };
        ((is_sure || ends_with_one(DOUBTFUL_NAMES)) && !is_prompt()).then_some(Self { word, plain, is_sure })
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn next_word(text: &str, from: usize) -> Option<Range<usize>> {
    let start = from + text[from..].bytes().position(|byte| byte.is_ascii_alphanumeric())?;
    Some(start..start + text[start..].bytes().take_while(|&byte| is_word(byte.into())).count())
}

/// The characters from `start` for which `holds`.
fn run(text: &str, start: usize, holds: impl Fn(char) -> bool) -> Range<usize> {
    let length: usize =
        text[start..].chars().take(LONGEST_VALUE).take_while(|c| holds(*c)).map(char::len_utf8).sum();
    start..start + length
}

/// Whether it has a stretch too long for a word, or mixed as no word is.
fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|stretch| {
        let has = |class: fn(&u8) -> bool| stretch.as_bytes().iter().any(class);
        let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
        stretch.len() >= 30 || (stretch.len() >= 16 && is_mixed)
    })
}

fn issued_token(text: &str, Range { start, end }: Range<usize>) -> Option<Range<usize>> {
    (end - start >= 16 || text[end..].starts_with('.')).then_some(())?;
    let prefix = PREFIXES.iter().find(|prefix| literal::starts_with(&text[start..], prefix))?;
    let has_parts = matches!(*prefix, "eyJ" | "ya29.");
    let body = run(text, start + prefix.len(), |c| is_word(c) || (has_parts && c == '.'));
    let value = &text[body.clone()];
    let is_token =
        looks_random(value) || (value.len() >= 16 && value.contains(|c: char| c.is_ascii_uppercase()));
    is_token.then_some(start..body.end)
}

/// The password in `scheme://user:password@host`, or a token in the user's place.
fn in_url(text: &str, scheme_end: usize) -> Option<Range<usize>> {
    text[scheme_end..].strip_prefix("://")?;
    let authority = run(text, scheme_end + 3, |c| !c.is_whitespace() && !"/\"'".contains(c));
    let (start, user) = (authority.start, text[authority].rsplit_once('@')?.0);
    match user.split_once(':') {
        Some((name, _)) if !looks_random(name) => Some(start + name.len() + 1..start + user.len()),
        _ => looks_random(user).then_some(start..start + user.len()),
    }
}

/// The value in `NAME=value`, `"name": "value"`, `--name value` or `Authorization: Bearer value`.
fn named(text: &str, name: &Name) -> Option<Range<usize>> {
    let word = &name.word;
    let closers = run(text, word.end, |c| "\\\"']".contains(c));
    let gap = run(text, closers.end, |c| " \t=:".contains(c));
    let separator = &text[gap.clone()];
    if separator.is_empty() || separator.trim().len() > 1 {
        return None;
    }
    let (range, is_quoted) = value(text, gap.end);
    let value = &text[range.clone()];
    let is_assigned = !separator.trim().is_empty() || text[..word.start].ends_with("--");
    let is_literal = is_quoted || !is_code(value, separator, &text[range.end..]);
    let is_secret = match name.is_sure && is_assigned {
        true => is_literal && !is_placeholder(value, &name.plain),
        false => !value.contains('(') && looks_random(value),
    };
    is_secret.then_some(range)
}

/// A string that code puts near a name: behind a type, in a wrapper, as a default or as the next argument.
fn beside(text: &str, name: &Name) -> Option<Range<usize>> {
    let (word, before) = (&text[name.word.clone()], &text[..name.word.start]);
    let is_quoted = before.trim_end_matches('-').ends_with(['"', '\'']);
    let start = run(text, name.word.end, |c| is_quoted && "\\\"'".contains(c)).end;
    // The name of an option or a variable is an argument itself, and its value is a later one.
    let is_argument = is_quoted && text[start..].starts_with([',', ')']);
    let is_condition = ["if ", "not ", "while "].iter().any(|word| before.ends_with(word));
    let is_setting = before.ends_with("--") || is_in_capitals(word);
    let (mut lead, mut at, mut depth) = (String::new(), run(text, start, |c| c == ']').end, 0);
    while let Some(next) = text[at..].chars().next().filter(|_| at < start + LONGEST_LEAD) {
        match next {
            '\n' | ';' => return None,
            ',' if depth <= 0 && !is_argument => return None,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            '"' | '\'' => {
                let (range, end) = string_at(text, at, next);
                let (value, code) = (&text[range.clone()], lead.as_str());
                let is_default = code.ends_with("default=") && depth >= 0 || code.ends_with(")or");
                let is_given = match is_argument {
                    true => is_setting && (code == "," || is_default),
                    false => is_default || is_assignment(code) && !is_condition,
                };
                let is_login = name.plain.ends_with("auth") && code.ends_with("(\",");
                let is_near = !is_argument || code == "," || is_default;
                if is_near && looks_random(value) && !value.contains(' ')
                    || (is_login || name.is_sure && is_given)
                        && !is_placeholder(value, &name.plain)
                        && !(is_argument && is_in_capitals(value))
                {
                    return Some(range);
                }
                lead.push('"');
                at = end;
                continue;
            }
            _ => {}
        }
        if depth < 0 && !is_argument {
            return None;
        }
        lead.extend(Some(next).filter(|c| !c.is_whitespace() && *c != '\\'));
        at += next.len_utf8();
    }
    None
}

/// Whether the code between a name and a string, without its spaces, gives the one the other.
fn is_assignment(code: &str) -> bool {
    let wrapper = ["SecretStr(", "SecretBytes(", "Secret("].iter().find_map(|it| code.strip_suffix(it));
    let code = wrapper.map_or(code, |code| code.trim_end_matches(|c: char| c.is_alphanumeric() || c == '.'));
    let is_typed = code.starts_with(':')
        && code.ends_with('=')
        && !code.contains(['(', '"'])
        && code.matches('=').count() == 1;
    code == "=" || code == ":" || is_typed
}

/// The content of the string whose first quote is at `start`, and the string's end.
fn string_at(text: &str, start: usize, quote: char) -> (Range<usize>, usize) {
    let quotes = if run(text, start, |c| c == quote).len() >= 3 { 3 } else { 1 };
    let content = run(text, start + quotes, |c| c != quote && (quotes == 3 || c != '\n'));
    let closers = run(text, content.end, |c| c == quote).len().min(quotes);
    let length = text[content.clone()].trim_end_matches('\\').len();
    (content.start..content.start + length, content.end + closers)
}

/// As in `HF_TOKEN`.
fn is_in_capitals(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// The value that starts at `start`, without its quotes or scheme, and whether it has either.
fn value(text: &str, start: usize) -> (Range<usize>, bool) {
    let opener = run(text, start, |c| "\\bfr".contains(c));
    let quote = text[opener.end..].chars().next().filter(|c| opener.len() <= 1 && "\"'".contains(*c));
    let start = if quote.is_some() { opener.end + 1 } else { start };
    let scheme =
        ["Bearer ", "bearer ", "Basic ", "token ", "Token "].iter().find(|s| text[start..].starts_with(**s));
    let start = start + scheme.map_or(0, |scheme| scheme.len());
    match quote {
        Some(quote) => (run(text, start, |c| c != quote && c != '\n'), true),
        None => (run(text, start, |c| !c.is_whitespace() && !",;&)}\"'`".contains(c)), scheme.is_some()),
    }
}

/// Whether an unquoted value is an expression or prose that only stands for a secret.
fn is_code(value: &str, separator: &str, after: &str) -> bool {
    let is_name = value.chars().all(|c| c.is_ascii_alphabetic() || "_.".contains(c));
    let is_type = separator.starts_with(':') && after.trim_start_matches(' ').starts_with(['=', '|']);
    let is_in_code =
        is_type || separator.contains("= ") || after.starts_with([',', ')']) || value.contains('.');
    value.contains(['(', '[']) || (is_name && is_in_code && !looks_random(value))
}

fn is_placeholder(value: &str, name: &str) -> bool {
    let is_token_id = name.ends_with("token") && (value.len() < 6 || value.parse::<f64>().is_ok());
    let is_constant =
        ["", "none", "null", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word));
    is_token_id
        || is_constant
        || value.starts_with(['<', '{'])
        || value.starts_with("--")
        || is_variable(value)
}

fn is_variable(value: &str) -> bool {
    value.strip_prefix('$').is_some_and(|name| !name.contains(|c: char| c.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Put together here, so that secret scanners find none in this file.
    fn random() -> String {
        "aB3dE6gH9".repeat(4)
    }

    #[test]
    fn masks_issued_tokens_wherever_they_stand() {
        for prefix in PREFIXES {
            assert_eq!(
                mask(&format!("login('{prefix}{}') failed", random())),
                "login('***') failed",
                "{prefix}"
            );
        }
        assert_eq!(mask(&format!("jwt eyJ{0}.eyJ{0}.{0} end", random())), "jwt *** end");
    }

    #[test]
    fn masks_values_by_their_name() {
        for (line, masked) in [
            ("DB_PASSWORD=hunter2 python train.py", "DB_PASSWORD=*** python train.py"),
            ("train.py --hub-token s3cr3tvalue --lr 1", "train.py --hub-token *** --lr 1"),
            ("train.py --password swordfish", "train.py --password ***"),
            ("{'api_key': 'two words', 'lr': 1}", "{'api_key': '***', 'lr': 1}"),
            (r#"os.environ["HF_TOKEN"] = "letmein""#, r#"os.environ["HF_TOKEN"] = "***""#),
            ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
            ("password: pässwörd!", "password: ***"),
            ("s3://bucket/x?token=abc123def&part=2", "s3://bucket/x?token=***&part=2"),
            ("postgres://ml:p@ss@db:5432/runs", "postgres://ml:***@db:5432/runs"),
        ] {
            assert_eq!(mask(line), masked);
        }
        for line in ["wandb login {}", "wandb.login(key=\"{}\")", "https://{}@example.com/x", "bad token {}"]
        {
            assert_eq!(mask(&line.replace("{}", &random())), line.replace("{}", MASK));
        }
    }

    #[test]
    fn masks_a_string_that_code_puts_beside_its_name() {
        for line in [
            r#"load(name, os.getenv("API_KEY", "{}")).cuda()"#,
            r#"os.environ.setdefault("HF_TOKEN", "{}"); main()"#,
            r#"key = os.environ.get('WANDB_API_KEY') or '{}'"#,
            r#"main(["--api-key", "{}", "--lr", "1"])"#,
            r#"{"line": "main([\"--password\", \"{}\"])"}"#,
            r#"parser.add_argument("--hub-token", type=str, help="yours", default="{}")"#,
            r#"load(name, api_key=pydantic.SecretStr("{}"))"#,
            r#"api_key: str = "{}"; main()"#,
            r#"def load(password: Optional[str] = "{}", name="resnet"):"#,
            r#"secret: str | None = Field(default="{}")"#,
            r#"main(auth=("me", "{}"))"#,
            r#"get(url, auth=HTTPBasicAuth('me', '{}'))"#,
            r#"main(pwd="{}")"#,
            r#"main(secret_key="""{}""")"#,
            "config['password'] = '''{}'''",
        ] {
            for secret in [&random(), "hunter2!"] {
                assert_eq!(mask(&line.replace("{}", secret)), line.replace("{}", MASK));
            }
        }
        assert_eq!(mask(&format!("key=decode(b'{}')", random())), "key=decode(b'***')");
    }

    #[test]
    fn leaves_the_words_of_the_trade_alone() {
        for line in [
            "tokenizer.pad_token = tokenizer.eos_token",
            "eos_token='<|endoftext|>', max_new_tokens=512, ms_per_token=13.25",
            "token = sample(logits)",
            "from_pretrained(name, token=hf_token, use_auth_token=True)",
            "password=args.password --token $HF_TOKEN",
            "hf_hub_download(repo) and sk-learn",
            "Missing key: model.layers.10.self_attn.q_proj.weight",
            "forward_pass: started; one token at a time",
            "if token == 'something':",
            "token = tokenizer('a sentence of words')",
            "password=input('Password: '), token=os.getenv('HF_TOKEN')",
            "columns = ['token', 'sentence'] + ['HF_TOKEN', 'WANDB_API_KEY']",
            "add_argument('--token', help='from the settings page')",
            "load(token=mine, revision='0123456789abcdef0123')",
            "for token in tokens: label = 'unknown'",
            "if not token: label = 'unknown'",
            "PWD=/home/ada/project",
            "http://localhost:8000/v1 user@node:~$",
        ] {
            assert_eq!(mask(line), line);
        }
    }
}
