//! Finds where a Python statement ends and how deep its tree can be, without parsing it.

use crate::literal;
use crate::parse::words::is_word_byte;

/// Parsing, walking and dropping a tree all recurse, and a browser's stack is small.
const MAX_DEPTH: u32 = 300;
/// A bracket takes several of the parser's stack frames.
const BRACKET_DEPTH: u32 = 4;
/// Deeper blocks are read as part of the one around them.
pub const MAX_BLOCKS: usize = 40;

fn is_operator(byte: u8) -> bool {
    matches!(byte, b'.' | b'+' | b'-' | b'*' | b'/' | b'%' | b'@' | b'&' | b'|' | b'^' | b'~' | b'<' | b'>')
}

fn is_operator_word(word: &[u8]) -> bool {
    matches!(word, b"not" | b"if" | b"await" | b"yield" | b"and" | b"or" | b"for" | b"async")
}

/// Takes the physical lines of one statement.
#[derive(Debug, Default)]
pub struct Statement {
    open: Vec<Bracket>,
    quote: Option<Quote>,
    /// An upper bound for the depth of the expression under way.
    depth: u32,
    /// A lambda's body nests across the commas between its parameters.
    lambdas: u32,
    continued: bool,
    pub too_deep: bool,
    /// A string is left open, or a bracket is closed by the wrong one.
    pub broken: bool,
}

#[derive(Debug)]
struct Bracket {
    closer: u8,
    base: u32,
    deepest: u32,
}

#[derive(Debug, Clone, Copy)]
struct Quote {
    mark: u8,
    triple: bool,
    formatted: bool,
    open_fields: u32,
    field_depth: u32,
}

impl Statement {
    /// Takes the next line and returns its code, without any comment.
    pub fn feed<'t>(&mut self, line: &'t str) -> &'t str {
        let bytes = line.as_bytes();
        let mut at = 0;
        while at < bytes.len() {
            at += match (self.quote, bytes[at]) {
                (Some(quote), _) => self.string_step(quote, &bytes[at..]),
                (None, b'#') => break,
                (None, b' ' | b'=' | b':') => {
                    at += 1;
                    continue;
                }
                (None, _) => self.code_step(&bytes[at..]),
            };
            self.too_deep |= self.depth + self.quote.map_or(0, |quote| quote.field_depth) > MAX_DEPTH;
        }
        let code = line.get(..at).unwrap_or(line);
        self.continued = code.ends_with('\\');
        if !self.continued && self.quote.take_if(|quote| !quote.triple).is_some() {
            self.broken = true;
        }
        code
    }

    pub fn is_complete(&self) -> bool {
        self.open.is_empty() && self.quote.is_none() && !self.continued
    }

    pub fn in_string(&self) -> bool {
        self.quote.is_some()
    }

    fn code_step(&mut self, rest: &[u8]) -> usize {
        let word = &rest[..rest.iter().position(|&byte| !is_word_byte(byte)).unwrap_or(rest.len())];
        if let Some(&mark @ (b'"' | b'\'')) = rest.get(word.len()) {
            let triple = rest[word.len()..].starts_with(&[mark; 3]);
            let formatted = word.len() <= 2 && word.iter().any(|letter| b"fFtT".contains(letter));
            self.depth += u32::from(is_operator_word(word));
            self.quote = Some(Quote { mark, triple, formatted, open_fields: 0, field_depth: 0 });
            return word.len() + if triple { 3 } else { 1 };
        }
        match rest[0] {
            _ if word == b"lambda" => {
                self.lambdas += 1;
                self.depth += 1;
            }
            _ if !word.is_empty() => self.depth += u32::from(is_operator_word(word)),
            b'(' => self.enter(b')'),
            b'[' => self.enter(b']'),
            b'{' => self.enter(b'}'),
            closer @ (b')' | b']' | b'}') => match self.open.pop() {
                Some(bracket) if bracket.closer == closer => self.depth = self.depth.max(bracket.deepest),
                _ => self.broken = true,
            },
            b',' | b';' => {
                let depth = self.depth;
                let base = self.open.last_mut().map_or(0, |bracket| {
                    bracket.deepest = bracket.deepest.max(depth);
                    bracket.base
                });
                self.depth = base + self.lambdas;
            }
            byte => self.depth += u32::from(is_operator(byte)),
        }
        word.len().max(1)
    }

    fn enter(&mut self, closer: u8) {
        self.depth = (self.depth + BRACKET_DEPTH).min(2 * MAX_DEPTH);
        self.open.push(Bracket { closer, base: self.depth, deepest: 0 });
    }

    fn string_step(&mut self, mut quote: Quote, rest: &[u8]) -> usize {
        let closer = &[quote.mark; 3][..if quote.triple { 3 } else { 1 }];
        if rest.starts_with(closer) {
            // Since Python 3.12 a field may hold the same quotes, so its depth carries on outside.
            self.depth += if quote.open_fields > 0 { quote.field_depth } else { 0 };
            self.quote = None;
            return closer.len();
        }
        match rest[0] {
            b'\\' => return 2,
            b'{' if quote.formatted && quote.open_fields == 0 && rest.starts_with(b"{{") => return 2,
            b'{' if quote.formatted => {
                quote.field_depth =
                    if quote.open_fields == 0 { 0 } else { quote.field_depth } + BRACKET_DEPTH;
                quote.open_fields += 1;
            }
            _ if quote.open_fields == 0 => {}
            b'}' => quote.open_fields -= 1,
            b'(' | b'[' => quote.field_depth += BRACKET_DEPTH,
            byte => quote.field_depth += u32::from(byte == b' ' || is_operator(byte)),
        }
        self.quote = Some(quote);
        1
    }
}

/// The columns that a line is indented by.
pub fn indent_width(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

/// Whether a line is a statement too short to be deep, with nothing that could continue it. Most lines are.
fn is_plainly_whole(line: &str) -> bool {
    if line.len() > (MAX_DEPTH / BRACKET_DEPTH) as usize {
        return false;
    }
    // A table spares a branch for each byte. What could continue the line closes more than it can have opened.
    static OPENS: [i8; 256] = {
        let mut opens = [0; 256];
        (opens[b'(' as usize], opens[b'[' as usize], opens[b'{' as usize]) = (1, 1, 1);
        (opens[b')' as usize], opens[b']' as usize], opens[b'}' as usize]) = (-1, -1, -1);
        (opens[b'"' as usize], opens[b'\'' as usize]) = (i8::MIN, i8::MIN);
        (opens[b'#' as usize], opens[b'\\' as usize]) = (i8::MIN, i8::MIN);
        opens
    };
    let mut open = 0;
    let is_plain = |byte: u8| {
        open += i32::from(OPENS[usize::from(byte)]);
        open >= 0
    };
    line.bytes().all(is_plain) && open == 0
}

/// Whether every statement of `text` is closed, and shallow enough to hand to the parser.
pub fn is_safe(text: &str) -> bool {
    let (mut statement, mut blocks) = (Statement::default(), Vec::new());
    for line in literal::lines(text) {
        let code = line.trim_start();
        if !statement.in_string() && !code.is_empty() && !code.starts_with('#') {
            let width = indent_width(line);
            blocks.truncate(blocks.partition_point(|outer| *outer < width));
            blocks.push(width);
        }
        if !(statement.is_complete() && is_plainly_whole(code)) {
            statement.feed(code);
        }
        if statement.too_deep || statement.broken || blocks.len() > MAX_BLOCKS {
            return false;
        }
        if statement.is_complete() {
            (statement.depth, statement.lambdas) = (0, 0);
        }
    }
    statement.is_complete()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_code_is_safe_however_long() {
        let table = format!("table = {{\n{}}}\n", "  'a': f(1, -2.5),  # (\n".repeat(5000));
        assert!(is_safe(&table));
        assert!(is_safe("text = '''\n((((\n'''\nprint(f\"{x:.2f} {{ it's\")\n"));
    }

    #[test]
    fn every_way_to_nest_is_bounded() {
        for piece in ["(", "[", "-", "not ", "a.", "a + ", "a if b else ", "lambda a, b: ", "f\"{", "a()"] {
            assert!(!is_safe(&format!("x = {}1", piece.repeat(1000))), "{piece}");
        }
        assert!(!is_safe(&format!("x = f'{{{}1{}}}'", "(".repeat(1000), ")".repeat(1000))));
        assert!(!is_safe(&(0..100).map(|depth| format!("{}if x:\n", " ".repeat(depth))).collect::<String>()));
    }
}
