//! Reads a Jupyter notebook as it streams past: its code is kept, its printed output is passed on,
//! and its pictures are skipped, so that its size does not matter.

use super::json::{Event, Lexer};
use super::{Cell, CellStart, STEP, Scanned};

/// Code beyond this is left out.
const MAX_CODE: usize = 2 << 20;
const MAX_CELLS: usize = 20_000;
const MAX_DEPTH: usize = 8;

/// Whether text that starts this way is a notebook and not, say, JSON lines.
pub fn is_notebook(start: &[u8]) -> bool {
    let Some(keys) = start.trim_ascii_start().strip_prefix(b"{") else { return false };
    let has = |key: &str| memchr::memmem::find(keys, key.as_bytes()).is_some();
    let first = |key: &str| keys.trim_ascii_start().starts_with(key.as_bytes());
    first("\"cells\"")
        || first("\"nbformat")
        || first("\"metadata\"")
            && ["\"kernelspec\"", "\"nbformat\"", "\"cell_type\"", "\"colab\""].into_iter().any(has)
}

/// The code cells of a notebook that is given as source. What could not be read goes into `notes`.
pub fn code_cells(name: &str, text: &str, notes: &mut Vec<String>) -> Vec<Cell> {
    let mut notebook = Notebook::new(None);
    text.as_bytes().chunks(STEP).for_each(|part| notebook.feed(part, &mut Vec::new()));
    if !notebook.state.has_cells {
        notes.push(format!("{name} was not read: it is not a valid notebook, having no list of cells."));
        return Vec::new();
    }
    let scanned = notebook.finish(Scanned { name: name.to_owned(), ..Scanned::default() });
    notes.extend(scanned.notes);
    scanned.cells
}

pub struct Notebook {
    lexer: Lexer,
    state: State,
}

#[derive(Default)]
struct State {
    only: Option<u32>,
    /// The current key of each open object, outermost first; empty for an array.
    path: Vec<Vec<u8>>,
    depth: usize,
    has_cells: bool,
    cells: Vec<Cell>,
    cell_starts: Vec<CellStart>,
    has_too_much_code: bool,
    number: u32,
    kind: Vec<u8>,
    source: Vec<u8>,
    execution_count: Option<u32>,
    code_size: usize,
    /// An error's name and value, printed only if it has no traceback.
    error: [Vec<u8>; 2],
    has_traceback: bool,
    newlines: u64,
    is_mid_line: bool,
    is_stream: bool,
    has_output: bool,
}

impl Notebook {
    /// Reads every cell, or `only` the one with that number.
    pub fn new(only: Option<u32>) -> Self {
        Self { lexer: Lexer::default(), state: State { only, ..State::default() } }
    }

    /// Appends the printed output in these bytes to `out`.
    pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        self.lexer.feed(bytes, &mut |event| self.state.take(event, out));
    }

    /// Adds the cells to what was kept of the output.
    pub fn finish(mut self, mut scanned: Scanned) -> Scanned {
        let name = &scanned.name;
        if self.state.depth > 0 {
            self.state.end_cell();
            scanned.notes.push(format!("{name} is cut short; only the cells before that point were read."));
        }
        if self.state.has_too_much_code {
            scanned.notes.push(format!(
                "{name} has more than {} MiB of code or {MAX_CELLS} cells; the rest of its code was left out.",
                MAX_CODE >> 20
            ));
        }
        Scanned { cells: self.state.cells, cell_starts: self.state.cell_starts, ..scanned }
    }
}

impl State {
    fn take(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        let mut keys: [&[u8]; MAX_DEPTH] = [b""; MAX_DEPTH];
        let path = std::mem::take(&mut self.path);
        keys.iter_mut().zip(&path).for_each(|(key, open)| *key = open);
        if let [b"cells", b"", inside @ ..] = &keys[..path.len()]
            && self.depth == path.len()
        {
            self.take_in_cell(inside, &event, out);
        }
        self.path = path;
        match event {
            Event::Open => {
                self.has_cells |= self.path == [b"cells"];
                self.depth += 1;
                self.path.resize(self.depth.min(MAX_DEPTH), Vec::new());
            }
            Event::Close => {
                self.depth = self.depth.saturating_sub(1);
                self.path.truncate(self.depth);
            }
            Event::Key(key) => {
                if let Some(open) = self.path.get_mut(self.depth.wrapping_sub(1)) {
                    key.clone_into(open);
                }
            }
            _ => {}
        }
    }

    fn take_in_cell(&mut self, path: &[&[u8]], event: &Event<'_>, out: &mut Vec<u8>) {
        let keep = |kept: &mut Vec<u8>, text: &[u8], limit: usize| {
            kept.extend(text.iter().take(limit.saturating_sub(kept.len())))
        };
        match (path, event) {
            ([], Event::Open) => self.number = self.number.saturating_add(1),
            _ if self.only.is_some_and(|only| only != self.number) => {}
            ([_], Event::Close) => {
                self.end_line(out);
                self.end_cell();
            }
            ([b"cell_type"], Event::Text(text)) => keep(&mut self.kind, text, 16),
            ([b"execution_count"], Event::Number(count)) => self.execution_count = Some(*count),
            ([b"source", ..], Event::Text(text)) => keep(&mut self.source, text, MAX_CODE + 1),
            ([b"outputs", _, b"text", ..], Event::Text(text)) => {
                self.is_stream = true;
                self.print(text, out);
            }
            (
                [b"outputs", _, b"data", b"text/plain", ..] | [b"outputs", _, b"traceback", ..],
                Event::Text(text),
            ) => {
                // A stream's line may go on in the next stream output, but in nothing else.
                if std::mem::take(&mut self.is_stream) {
                    self.end_line(out);
                }
                self.has_traceback |= path[2] == b"traceback";
                self.print(text, out);
            }
            ([b"outputs", _, b"traceback", ..], Event::TextEnd) => self.print(b"\n", out),
            ([b"outputs", _, b"ename"], Event::Text(text)) => keep(&mut self.error[0], text, 200),
            ([b"outputs", _, b"evalue"], Event::Text(text)) => keep(&mut self.error[1], text, 16 << 10),
            ([b"outputs", _, _], Event::Close) => {
                let [name, value] = std::mem::take(&mut self.error);
                if !std::mem::take(&mut self.has_traceback) && !name.is_empty() {
                    self.end_line(out);
                    self.print(&[&name[..], b": ", &value, b"\n"].concat(), out);
                }
                if !self.is_stream {
                    self.end_line(out);
                }
            }
            _ => {}
        }
    }

    fn print(&mut self, text: &[u8], out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_output, true) && self.cell_starts.len() < MAX_CELLS {
            self.cell_starts.push(CellStart { line: self.newlines + 1, cell: self.number });
        }
        self.newlines += memchr::memchr_iter(b'\n', text).count() as u64;
        self.is_mid_line = text.last().map_or(self.is_mid_line, |&last| last != b'\n');
        out.extend_from_slice(text);
    }

    fn end_line(&mut self, out: &mut Vec<u8>) {
        if self.is_mid_line {
            self.print(b"\n", out);
        }
    }

    fn end_cell(&mut self) {
        let (source, execution_count) = (std::mem::take(&mut self.source), self.execution_count.take());
        self.has_output = false;
        if std::mem::take(&mut self.kind) != b"code" {
            return;
        }
        if self.code_size + source.len() > MAX_CODE || self.cells.len() >= MAX_CELLS {
            self.has_too_much_code = true;
            return;
        }
        self.code_size += source.len();
        self.cells.push(Cell { number: self.number, execution_count, source: super::decode(&source) });
    }
}
