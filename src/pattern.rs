//! Regular expressions that cost nothing until they might match.
//!
//! The data files hold hundreds of patterns, and compiling them all would dominate a run. A pattern
//! is split into its top-level alternatives; each is searched for by a literal that it must contain,
//! and is compiled only for a text that holds all its other literals too.

use std::sync::OnceLock;

use memchr::memmem::Finder;
use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{Ast, RepetitionKind};
use regex_syntax::is_meta_character;
use serde::Deserialize;

use crate::haystack::Haystack;
use crate::literal;

/// A lazily compiled ASCII regex. `^` and `$` match at line ends; a leading `(?i)` ignores case.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    source: String,
    branches: OnceLock<Vec<Branch>>,
}

#[derive(Debug)]
struct Branch {
    source: String,
    ignore_case: bool,
    /// Text that every match contains; lower case if the branch ignores case.
    literal: String,
    is_literal: bool,
    need: Need,
    finder: OnceLock<Box<Finder<'static>>>,
    regex: OnceLock<Option<Regex>>,
}

/// What a text must hold for a part of a pattern to match in it.
#[derive(Debug)]
enum Need {
    Text(String),
    All(Vec<Need>),
    Any(Vec<Need>),
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, branches: OnceLock::new() }
    }
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        source.to_owned().into()
    }

    /// Compiles the pattern now. One that does not compile never matches, so data files are checked with this.
    pub fn check(&self) -> Result<(), String> {
        compile(&self.source, false).map(drop)
    }

    /// Whether the pattern matches within one line of `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.branches().iter().any(|branch| branch.is_match(text))
    }

    /// False only if the pattern matches in no part of `text`.
    pub fn may_match_within(&self, text: &str) -> bool {
        self.branches().iter().any(|branch| branch.may_match(text))
    }

    /// The offset of the earliest match in `text`.
    pub fn find(&self, text: &str) -> Option<usize> {
        let candidates = self.branches().iter().filter(|branch| branch.may_match(text));
        let start = |branch: &Branch| match (branch.is_literal, branch.ignore_case) {
            (true, false) => text.find(&branch.literal),
            (true, true) => text.to_ascii_lowercase().find(&branch.literal),
            _ => Some(branch.regex()?.find(text.as_bytes())?.start()),
        };
        candidates.filter_map(start).min()
    }

    /// The groups of the first alternative that matches. Groups are numbered within that alternative.
    pub fn captures(&self, text: &str) -> Option<Captures> {
        let mut candidates = self.branches().iter().filter(|branch| branch.may_match(text));
        candidates.find_map(|branch| branch.regex()?.captures_iter(text).next())
    }

    /// The offset at which the first matching line starts.
    pub fn first_line(&self, haystack: &Haystack) -> Option<usize> {
        self.branches_for(haystack).filter_map(|branch| branch.lines(haystack).next()).min()
    }

    /// The offsets at which the matching lines start, in order.
    pub fn lines(&self, haystack: &Haystack) -> Vec<usize> {
        let mut starts: Vec<usize> =
            self.branches_for(haystack).flat_map(|branch| branch.lines(haystack)).collect();
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    #[cfg(feature = "cli")]
    pub fn prepare(&self) {
        self.branches();
    }

    fn branches_for(&self, haystack: &Haystack) -> impl Iterator<Item = &Branch> {
        let may_hold = |literal: &str| haystack.may_hold(literal);
        self.branches().iter().filter(move |branch| {
            may_hold(&branch.literal) && (branch.is_literal || branch.need.is_met(&may_hold))
        })
    }

    fn branches(&self) -> &[Branch] {
        self.branches.get_or_init(|| {
            let body = self.source.strip_prefix("(?i)");
            split(body.unwrap_or(&self.source), body.is_some())
        })
    }
}

impl Branch {
    fn new(source: &str, ignore_case: bool, is_literal: bool, need: Need) -> Self {
        let (source, literal) = (source.to_owned(), need.longest().to_owned());
        let (finder, regex) = (OnceLock::new(), OnceLock::new());
        Self { source, ignore_case, literal, is_literal, need, finder, regex }
    }

    fn regex(&self) -> Option<&Regex> {
        self.regex.get_or_init(|| compile(&self.source, self.ignore_case).ok()).as_ref()
    }

    /// Once the regex is compiled, it is quicker than looking for more than one literal.
    fn may_match(&self, text: &str) -> bool {
        let has = |literal: &str| holds(text, literal, self.ignore_case);
        has(&self.literal) && (self.is_literal || self.regex.get().is_some() || self.need.is_met(&has))
    }

    fn confirms(&self, line: &str) -> bool {
        self.is_literal || self.regex().is_some_and(|regex| regex.is_match(line.as_bytes()))
    }

    fn is_match(&self, text: &str) -> bool {
        self.may_match(text) && self.confirms(text)
    }

    fn lines<'a>(&'a self, haystack: &'a Haystack) -> impl Iterator<Item = usize> + 'a {
        let (text, searched) = (haystack.text(), || haystack.searched(self.ignore_case));
        let has = move |literal: &str| haystack.may_hold(literal) && searched().contains(literal);
        let (mut from, mut is_possible) = (0, self.is_literal);
        std::iter::from_fn(move || {
            let finder = self.finder.get_or_init(|| Box::new(Finder::new(&self.literal).into_owned()));
            loop {
                let hit = from + finder.find(searched().as_bytes().get(from..)?)?;
                is_possible = is_possible || self.regex.get().is_some() || self.need.is_met(&has);
                if !is_possible {
                    return None;
                }
                let start = memchr::memrchr(b'\n', &text.as_bytes()[..hit]).map_or(0, |at| at + 1);
                let end = memchr::memchr(b'\n', &text.as_bytes()[hit..]).map_or(text.len(), |at| hit + at);
                from = end + 1;
                if self.confirms(&text[start..end]) {
                    return Some(start);
                }
            }
        })
    }
}

/// The literals have been found already, and a prefilter for them would take as long to build as all the rest.
fn compile(source: &str, ignore_case: bool) -> Result<Regex, String> {
    let syntax =
        syntax::Config::new().unicode(false).utf8(false).multi_line(true).case_insensitive(ignore_case);
    let engine = Regex::config().auto_prefilter(false).utf8_empty(false);
    let regex = Regex::builder().syntax(syntax).configure(engine).build(source);
    regex.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
}

fn holds(text: &str, literal: &str, ignore_case: bool) -> bool {
    if !ignore_case || literal.is_empty() {
        return literal::contains(text, literal);
    }
    let literal = literal.as_bytes();
    text.as_bytes()
        .windows(literal.len())
        .any(|it| it[0] | 0x20 == literal[0] | 0x20 && it.eq_ignore_ascii_case(literal))
}

/// A branch for each top-level alternative. Those that do not parse have none.
fn split(mut source: &str, ignore_case: bool) -> Vec<Branch> {
    let mut branches = Vec::new();
    while let Some((branch, rest)) = leading_words(source, ignore_case) {
        branches.push(branch);
        let Some(rest) = rest.strip_prefix('|') else { return branches };
        source = rest;
    }
    let Ok(ast) = Parser::new().parse(source) else { return branches };
    let branch = |ast: &Ast| {
        let is_literal = parts(ast).iter().all(|part| plain(part).is_some());
        let source = &source[ast.span().start.offset..ast.span().end.offset];
        Some(Branch::new(source, ignore_case, is_literal, Need::of(ast, ignore_case)?))
    };
    let alternatives = if let Ast::Alternation(all) = &ast { &all.asts } else { std::slice::from_ref(&ast) };
    let whole = || vec![Branch::new(source, ignore_case, false, Need::All(Vec::new()))];
    branches.extend(alternatives.iter().map(branch).collect::<Option<_>>().unwrap_or_else(whole));
    branches
}

/// The first alternative and what follows it, if it is plain text between anchors. Most are, and the parser is slow.
fn leading_words(source: &str, ignore_case: bool) -> Option<(Branch, &str)> {
    let body = literal::after_any(source, &["^", r"\b"]).unwrap_or(source);
    let (mut text, mut rest) = (String::with_capacity(body.len()), body);
    loop {
        let (byte, length) = match *rest.as_bytes() {
            [b'\\', byte, ..] if is_meta_character(byte.into()) => (byte, 2),
            [byte @ b' '..=b'~', ..] if byte == b'-' || !is_meta_character(byte.into()) => (byte, 1),
            _ => break,
        };
        text.push(if ignore_case { byte.to_ascii_lowercase() } else { byte }.into());
        rest = &rest[length..];
    }
    let after = literal::after_any(rest, &["$", r"\b"]).unwrap_or(rest);
    let is_literal = body.len() == source.len() && after.len() == rest.len();
    let own = &source[..source.len() - after.len()];
    (!text.is_empty() && (after.is_empty() || after.starts_with('|')))
        .then(|| (Branch::new(own, ignore_case, is_literal, Need::Text(text)), after))
}

fn parts(ast: &Ast) -> &[Ast] {
    if let Ast::Concat(concat) = ast { &concat.asts } else { std::slice::from_ref(ast) }
}

/// The character that this stands for, unless it is half of one or would join two lines.
fn plain(ast: &Ast) -> Option<char> {
    let Ast::Literal(literal) = ast else { return None };
    (literal.c != '\n' && literal.byte().is_none_or(|byte| byte.is_ascii())).then_some(literal.c)
}

impl Need {
    /// `None` if it sets flags, which change what characters mean, also in later alternatives.
    fn of(ast: &Ast, ignore_case: bool) -> Option<Self> {
        let of = |ast| Self::of(ast, ignore_case);
        let mut needs = Vec::new();
        for run in parts(ast).chunk_by(|one, next| plain(one).and(plain(next)).is_some()) {
            needs.push(match &run[0] {
                first if plain(first).is_some() => {
                    let cased = |c: char| if ignore_case { c.to_ascii_lowercase() } else { c };
                    Self::Text(run.iter().filter_map(plain).map(cased).collect())
                }
                Ast::Flags(_) => return None,
                Ast::Group(group) if group.flags().is_none_or(|flags| flags.items.is_empty()) => {
                    of(&group.ast)?
                }
                Ast::Alternation(any) => Self::Any(any.asts.iter().map(of).collect::<Option<_>>()?),
                Ast::Repetition(many) if many.op.kind == RepetitionKind::OneOrMore => of(&many.ast)?,
                _ => continue,
            });
        }
        Some(if needs.len() == 1 { needs.remove(0) } else { Self::All(needs) })
    }

    fn longest(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::All(needs) => needs.iter().map(Self::longest).max_by_key(|text| text.len()).unwrap_or(""),
            Self::Any(_) => "",
        }
    }

    fn is_met(&self, has: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Text(text) => has(text),
            Self::All(needs) => needs.iter().all(|need| need.is_met(has)),
            Self::Any(needs) => needs.iter().any(|need| need.is_met(has)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn haystack(text: &str) -> Haystack {
        Haystack::of(text.split('\n').map(Into::into))
    }

    #[test]
    fn literal_alternatives_match_without_compiling() {
        let pattern = Pattern::new(r"(?i)lm_head|\.float\(\)");
        assert!(pattern.is_match("logits.FLOAT()"));
        assert!(!pattern.is_match("float"));
        assert!(pattern.branches().iter().all(|branch| branch.regex.get().is_none()));
    }

    #[test]
    fn nothing_is_compiled_for_a_text_that_lacks_a_literal() {
        let pattern = Pattern::new(r"(?i)worker \d+ (died|was killed)");
        assert!(!pattern.is_match("Worker 3 started"));
        assert_eq!(pattern.first_line(&haystack("Worker 3 started")), None);
        assert!(pattern.branches()[0].regex.get().is_none());
        assert!(pattern.is_match("Worker 3 DIED"));
    }

    #[test]
    fn finds_lines_in_order() {
        let haystack = haystack("a 1\nb x\nb 2\n");
        assert_eq!(Pattern::new(r"^b \d|^a").lines(&haystack), [0, 8]);
        assert_eq!(Pattern::new(r"b \d").first_line(&haystack), Some(8));
    }

    #[test]
    fn a_repeated_line_is_found_by_its_words_and_by_its_figures() {
        let steps = Vec::from_iter((100..1000).map(|step| format!("Step {step} done")));
        let haystack = Haystack::of(steps.iter().map(|step| step.as_str().into()));
        assert_eq!(Pattern::new("(?i)step").lines(&haystack).len(), 900);
        for source in ["Step 102", r"Step\s+102", r"Step \d0[2] done"] {
            assert_eq!(Pattern::new(source).first_line(&haystack), Some(28), "{source}");
        }
        assert_eq!(Pattern::new("failed|Step 1000").first_line(&haystack), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_the_regex_crate(
            source in r"(\(\?i\))?(a|B|ab|\\\.|\.|\||\?|\*|\+|\{0,2\}|\(a\|b\)|\[a\|\(\]|\\b|\^|\$|\(\?i\)|\(\?-i:b\)|\(B\(\?i\)a\|\)|\\x41|é|\\xc3){1,7}",
            text in "[aAbB. é]{0,6}",
        ) {
            if let Ok(regex) = compile(&source, false) {
                let (pattern, expected) = (Pattern::new(&source), regex.is_match(text.as_bytes()));
                prop_assert_eq!(Pattern::new(&source).is_match(&text), expected);
                prop_assert_eq!(Pattern::new(&source).find(&text), regex.find(text.as_bytes()).map(|it| it.start()));
                prop_assert_eq!(pattern.first_line(&haystack(&text)).is_some(), expected);
            }
        }
    }
}
