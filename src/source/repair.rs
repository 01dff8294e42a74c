//! Makes valid Python of damaged code: drops what does not parse and rebuilds the indentation.

use super::listing::Listing;
use super::logical::{self, MAX_BLOCKS, Statement};
use crate::place::Place;

/// Bounds the search for a closing bracket, which keeps the time linear.
const MAX_STATEMENT_LINES: usize = 120;
pub const BLOCK_WORDS: &[&str] =
    &["if", "elif", "else", "for", "while", "with", "try", "except", "finally", "def", "class", "async"];

/// A line as the user gave it.
#[derive(Debug, Clone)]
pub struct Raw<'t> {
    pub text: &'t str,
    pub place: Place,
}

/// One valid statement, or one block's header.
#[derive(Debug, Default)]
pub struct Piece {
    pub lines: Vec<(String, Place)>,
    /// Its code on one line, without comments.
    pub code: String,
    /// It follows prose, so it owes nothing to the indentation before it.
    pub starts_afresh: bool,
    pub after_blank: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    Invalid,
    TooDeep,
}

impl Piece {
    /// The statement that starts at the first of `lines`.
    pub fn read(lines: &[Raw<'_>]) -> Result<Self, Flaw> {
        Self::read_as(lines, str::to_owned).or_else(|flaw| match flaw {
            Flaw::Invalid => Self::read_as(lines, straighten),
            Flaw::TooDeep => Err(flaw),
        })
    }

    fn read_as(lines: &[Raw<'_>], mend: fn(&str) -> String) -> Result<Self, Flaw> {
        let (mut statement, mut piece) = (Statement::default(), Self::default());
        for raw in lines.iter().take(MAX_STATEMENT_LINES) {
            let text = mend(raw.text.trim_end());
            piece.code.push_str(statement.feed(&text).trim().trim_end_matches('\\'));
            piece.code.push(' ');
            piece.lines.push((text, raw.place.clone()));
            if statement.too_deep {
                return Err(Flaw::TooDeep);
            }
            if statement.broken || statement.is_complete() {
                break;
            }
        }
        piece.code.truncate(piece.code.trim_end().len());
        if statement.is_complete() && !statement.broken && piece.parses() {
            Ok(piece)
        } else {
            Err(Flaw::Invalid)
        }
    }

    /// Stands in for a line that does not parse, so that the block which it opens stays a block.
    pub fn placeholder(raw: &Raw<'_>) -> Option<Self> {
        let (code, indent) = (raw.text.trim(), raw.text.len() - raw.text.trim_start().len());
        (code.ends_with(':') && BLOCK_WORDS.contains(&first_word(code))).then(|| Self {
            lines: vec![(format!("{}if ...:", &raw.text[..indent]), raw.place.clone())],
            code: "if ...:".to_owned(),
            ..Self::default()
        })
    }

    fn parses(&self) -> bool {
        let text: Vec<&str> = self.lines.iter().map(|(text, _)| text.trim_start()).collect();
        let (before, after) = match first_word(&self.code) {
            "elif" | "else" => ("if x: pass\n", ""),
            "except" | "finally" => ("try: pass\n", ""),
            "try" => ("", "\nfinally: pass"),
            _ if self.code.starts_with('@') => ("", "\ndef f(): pass"),
            _ => ("", ""),
        };
        let body = if self.opens_block() { "\n pass" } else { "" };
        ruff_python_parser::parse_module(&format!("{before}{}{body}{after}\n", text.join("\n"))).is_ok()
    }

    fn opens_block(&self) -> bool {
        self.code.ends_with(':')
    }

    fn width(&self) -> usize {
        logical::indent_width(&self.lines[0].0)
    }
}

pub fn first_word(code: &str) -> &str {
    super::names_in(code).next().unwrap_or_default()
}

/// Undoes what editors and forums do to code, drops a remark behind an arrow, and renames the argument that became
/// a keyword.
fn straighten(line: &str) -> String {
    let plain = line.chars().filter(|&c| c != '\u{200b}').map(|c| match c {
        '‘' | '’' => '\'',
        '“' | '”' | '„' => '"',
        '–' | '−' => '-',
        '\u{a0}' | '\u{3000}' => ' ',
        _ => c,
    });
    let line = plain.collect::<String>().replace('…', "...").replace("async=", "non_blocking=");
    let is_bold = line.trim_start().starts_with("**") && line.ends_with("**");
    let line = if is_bold { line.replacen("**", "", 1).trim_end_matches('*').to_owned() } else { line };
    let remark = ["<--", "<==", "<<<", "←", " <- "].iter().filter_map(|arrow| line.find(arrow)).min();
    line[..remark.unwrap_or(line.len())]
        .trim_end()
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
}

/// An open block. It is `flat` if its body is not indented, as when a forum has eaten the spaces.
struct Block {
    word: String,
    width: usize,
    flat: bool,
    has_backward: bool,
    statements: usize,
}

impl Block {
    /// Whether a block without indentation most likely ends before `piece`.
    fn ends_before(&self, piece: &Piece) -> bool {
        let (word, code) = (first_word(&piece.code), &piece.code);
        let is_method = word == "def" && code.contains("(self") || code.starts_with('@');
        match self.word.as_str() {
            _ if word == "class" || code.starts_with("if __name__") => true,
            "class" => !is_method && (word == "def" || self.has_backward || piece.after_blank),
            _ if word == "def" || code.starts_with('@') => true,
            "def" => false,
            "for" | "while" => {
                self.has_backward && (code.contains(".eval()") || code.contains("no_grad") || word == "for")
            }
            "with" => code.contains(".train()") || code.contains("backward("),
            _ => piece.after_blank || piece.opens_block(),
        }
    }
}

/// Appends `pieces` to `listing`, indented so that they parse.
pub fn assemble(pieces: &[Piece], listing: &mut Listing) {
    let mut blocks: Vec<Block> = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let (width, word, place) = (piece.width(), first_word(&piece.code), &piece.lines[0].1);
        let continues = matches!(word, "elif" | "else" | "except" | "finally");
        let mut closed = None;
        while let Some(block) = blocks.last() {
            let outdented = width < block.width || width == block.width && !block.flat;
            let guessed =
                block.flat && width == block.width && block.statements > 0 && block.ends_before(piece);
            if !outdented && !guessed {
                break;
            }
            closed = blocks.pop();
            if guessed && continues {
                break;
            }
        }
        let depth = blocks.len();
        if let Some(block) = blocks.last_mut() {
            block.statements += 1;
        }
        if piece.code.contains("backward(")
            && let Some(block) = blocks.iter_mut().rfind(|block| matches!(&*block.word, "for" | "while"))
        {
            block.has_backward = true;
        }
        match (word, closed.as_ref().map_or("", |block| block.word.as_str())) {
            ("elif" | "else", "if" | "elif") | ("else", "for" | "while" | "except") => {}
            ("except" | "finally", "try" | "except") | ("finally", "else") => {}
            ("elif" | "else", _) => listing.push_filler(depth, "if ...: pass", place),
            ("except" | "finally", _) => listing.push_filler(depth, "try: pass", place),
            _ => {}
        }
        for (text, place) in &piece.lines {
            listing.push_indented(depth, text, place.clone());
        }
        if piece.opens_block() {
            let flat = pieces.get(index + 1).is_some_and(|next| next.width() == width);
            listing.push_filler(depth + 1, "pass", place);
            if depth < MAX_BLOCKS {
                blocks.push(Block { word: word.to_owned(), width, flat, has_backward: false, statements: 0 });
            }
        } else if word == "return" && blocks.last().is_some_and(|block| block.flat) {
            let in_branch = blocks.last().is_some_and(|block| block.word == "if");
            let function = blocks.iter().rposition(|block| block.word == "def" && block.flat);
            blocks.truncate(function.filter(|_| !in_branch).unwrap_or(blocks.len() - 1));
        }
    }
}

/// What had to be left out of a file.
#[derive(Debug, Default)]
pub struct Damage {
    pub invalid: Vec<Place>,
    pub too_deep: Vec<Place>,
}

/// Appends whatever parses of `lines`, which are all meant to be code, to `listing`.
pub fn salvage(lines: &[Raw<'_>], listing: &mut Listing, damage: &mut Damage) {
    let (mut pieces, mut at, mut after_blank) = (Vec::new(), 0, false);
    while let Some(raw) = lines.get(at) {
        let start = raw.text.trim_start();
        // Notebook magics and shell escapes are no Python, and no damage either.
        if start.is_empty() || start.starts_with(['%', '!', '?']) {
            (at, after_blank) = (at + 1, true);
            continue;
        }
        let piece = Piece::read(&lines[at..]).map(Some).unwrap_or_else(|flaw| {
            let list = if flaw == Flaw::TooDeep { &mut damage.too_deep } else { &mut damage.invalid };
            list.push(raw.place.clone());
            Piece::placeholder(raw)
        });
        at += piece.as_ref().map_or(1, |piece| piece.lines.len());
        if let Some(piece) = piece {
            push(&mut pieces, Piece { after_blank, ..piece });
        }
        after_blank = false;
    }
    assemble(&pieces, listing);
}

/// Adds a piece in place of a comment before it, whose indentation means nothing. An `ignore` comment stays.
pub fn push(pieces: &mut Vec<Piece>, mut piece: Piece) {
    if let Some(comment) = pieces.pop_if(|last| last.code.is_empty()) {
        piece.starts_afresh |= comment.starts_afresh;
        piece.after_blank |= comment.after_blank;
        let (text, place) = &comment.lines[0];
        if text.contains("whyoom:") && !piece.code.is_empty() {
            piece.lines.insert(0, (format!("{}{}", " ".repeat(piece.width()), text.trim()), place.clone()));
        }
    }
    pieces.push(piece);
}
