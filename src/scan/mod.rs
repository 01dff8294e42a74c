//! Decodes and streams over any amount of input, keeping only what deserves reading.
//!
//! Bytes pass through a chain of stages, each chosen by the first bytes that reach it: unpacking,
//! decoding, a notebook's JSON, a snapshot's pickle. Text without a byte order mark is searched as it is, and only the
//! lines that are kept are decoded. The chain ends in a [`Sink`], which chooses them.

mod decode;
mod json;
mod large;
mod limits;
mod notebook;
pub mod pickle;
mod search;
mod sniff;
#[cfg(test)]
mod tests;
mod triggers;
mod unpack;
#[cfg(feature = "cli")]
mod zstd;

pub use self::large::select::merge_notes;
use decode::decoded;
pub use decode::{decode, decode_line, with_newlines};
#[cfg(feature = "cli")]
pub use large::select::Blocks;
#[cfg(feature = "cli")]
pub use limits::FULL_BYTES;
pub use notebook::{code_cells, is_notebook};
#[cfg(feature = "cli")]
pub use triggers::is_eventful;
pub use triggers::mentions_failure;

use self::large::select::Selector;
use self::limits::Budget;
use self::notebook::Notebook;
use self::pickle::Pickle;
use self::pickle::dump::Dump;
use self::sniff::Form;
use self::unpack::Unpacker;
use crate::error::InputError;

/// What was kept of one input.
#[derive(Debug, Default)]
pub struct Scanned {
    pub name: String,
    /// In input order. For a notebook, of the cells' outputs one after another.
    pub pieces: Vec<Piece>,
    pub cells: Vec<Cell>,
    pub cell_starts: Vec<CellStart>,
    pub notes: Vec<String>,
    /// In place of any text, a memory snapshot.
    pub dump: Option<Dump>,
}

/// An unbroken stretch of the input.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub first_line: u64,
    pub after_gap: bool,
    /// Offsets of failures in `bytes`, in order, each with how many more like it were not kept.
    pub repeats: Vec<(usize, u64)>,
}

/// A notebook's code cell.
#[derive(Debug, Clone)]
pub struct Cell {
    /// Its position among all cells, counted from 1.
    pub number: u32,
    /// The `N` of `In [N]`, by which tracebacks name it.
    pub execution_count: Option<u32>,
    pub source: String,
}

/// The line of a notebook's joined outputs at which a cell's output starts.
#[derive(Debug, Clone, Copy)]
pub struct CellStart {
    pub line: u64,
    pub cell: u32,
}

impl Scanned {
    pub fn whole(name: &str, bytes: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            pieces: vec![Piece { bytes, first_line: 1, ..Piece::default() }],
            ..Self::default()
        }
    }
}

/// Whether the first of a few lines is a failure. The parser comes later, so the caller lends it.
///
/// Training data and advice use a failure's words too, and must not crowd out the real one.
pub type FailureTest = fn(&[u8]) -> bool;

/// An archive in an archive is an accident of uploading; more are an attack.
const MAX_LAYERS: usize = 3;
/// How much is transcoded at a time, however large the chunk.
const STEP: usize = 64 << 10;

/// Takes an input's text, or the outputs of a notebook, and keeps part of it.
pub trait Sink: Sized {
    fn feed(&mut self, text: &[u8]);

    fn finish(self, _name: &str) -> Scanned {
        Scanned::default()
    }

    /// The one cell of a notebook that is wanted, if not all are.
    fn cell(&self) -> Option<u32> {
        None
    }
}

/// Takes one input's bytes in chunks of any size.
pub struct Scanner<S = Selector> {
    name: String,
    stage: Stage<S>,
    /// The stages that came before this one.
    layers: usize,
    has_text: bool,
}

enum Stage<S> {
    /// Waiting for enough bytes to tell what they are.
    Start(Vec<u8>, S),
    Packed(Unpacker, Box<Scanner<S>>),
    Marked(encoding_rs::Decoder, Box<Scanner<S>>),
    Notebook(Box<Notebook>, S),
    Pickle(Box<Pickle>),
    Text(S),
    Refused(InputError),
}

impl Scanner {
    /// For one of a job's large `files`, which share one budget of memory.
    ///
    /// `triggers` are literals, declared by rules, around which a large input is read closely.
    pub fn one_of(files: usize, name: &str, triggers: &[&str], is_failure: FailureTest) -> Self {
        let triggers = triggers.iter().map(|&trigger| trigger.to_owned()).collect();
        Self::new(name, Selector::new(triggers, Budget::shared_by(files), is_failure), 0)
    }

    /// Refuses at once an input that its whole size, in `bytes`, would have refused in the end.
    #[cfg(feature = "cli")]
    pub fn check_size(&self, bytes: u64) -> Result<(), InputError> {
        let refusal = pickle::Refusal::of_size(bytes).filter(|_| matches!(self.stage, Stage::Pickle(_)));
        refusal.map_or(Ok(()), |refusal| Err(refusal.error(&self.name)))
    }

    /// Offered once the input has turned out to be large, plain text.
    #[cfg(feature = "cli")]
    pub fn blocks(&mut self) -> Option<Blocks<'_>> {
        match &mut self.stage {
            Stage::Text(selector) if self.has_text => Blocks::of(selector),
            _ => None,
        }
    }
}

impl<S: Sink> Scanner<S> {
    pub fn new(name: &str, sink: S, layers: usize) -> Self {
        Self { name: name.to_owned(), stage: Stage::Start(Vec::new(), sink), layers, has_text: false }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), InputError> {
        match &mut self.stage {
            Stage::Start(start, _) if start.is_empty() && bytes.len() >= sniff::LENGTH => {
                self.choose_stage(bytes)?;
            }
            Stage::Start(start, _) => {
                let (now, later) = bytes.split_at(bytes.len().min(sniff::LENGTH - start.len()));
                start.extend_from_slice(now);
                if start.len() == sniff::LENGTH {
                    self.choose_stage(&[])?;
                    self.feed(later)?;
                }
            }
            Stage::Packed(unpacker, inner) => {
                for part in bytes.chunks(STEP) {
                    // The inner scanner repeats its error when it is fed again.
                    unpacker.feed(part, &mut |text| _ = inner.feed(text));
                    inner.feed(&[])?;
                }
            }
            Stage::Marked(decoder, inner) => {
                for part in bytes.chunks(STEP) {
                    inner.feed(decoded(decoder, part, false).as_bytes())?;
                }
            }
            Stage::Notebook(notebook, sink) => {
                for part in bytes.chunks(STEP) {
                    let mut output = Vec::new();
                    notebook.feed(part, &mut output);
                    sink.feed(&output);
                }
            }
            Stage::Pickle(pickle) => {
                if let Err(refusal) = pickle.feed(bytes) {
                    self.stage = Stage::Refused(refusal.error(&self.name));
                    return self.feed(&[]);
                }
            }
            Stage::Text(sink) => {
                self.has_text = self.has_text || bytes.iter().any(|&byte| byte > b' ');
                sink.feed(bytes);
            }
            Stage::Refused(error) => return Err(error.clone()),
        }
        Ok(())
    }

    /// Goes by the bytes that were held back or, if there are none, by `first`, and then feeds them.
    fn choose_stage(&mut self, first: &[u8]) -> Result<(), InputError> {
        let name = self.name.clone();
        let unreadable =
            |reason: &str| InputError::Unreadable { name: name.clone(), reason: reason.to_owned() };
        let too_deep = Stage::Refused(unreadable("it is packed too many times over; unpack it first"));
        let (start, sink) = match std::mem::replace(&mut self.stage, too_deep) {
            Stage::Start(start, sink) => (start, sink),
            chosen => {
                self.stage = chosen;
                return Ok(());
            }
        };
        let start = if start.is_empty() { first } else { &start };
        let inner = |sink| Box::new(Self::new(&name, sink, self.layers + 1));
        self.stage = match sniff::form(&start[..start.len().min(sniff::LENGTH)]) {
            _ if self.layers > MAX_LAYERS => return self.feed(&[]),
            Form::Gzip => Stage::Packed(Unpacker::new(unpack::Gzip::default()), inner(sink)),
            #[cfg(feature = "cli")]
            Form::Zstd => Stage::Packed(Unpacker::new(zstd::Zstd::default()), inner(sink)),
            #[cfg(not(feature = "cli"))]
            Form::Zstd => {
                Stage::Refused(unreadable("only the command line reads zstd; unpack it with `zstd -d`"))
            }
            Form::Marked => Stage::Marked(encoding_rs::UTF_8.new_decoder(), inner(sink)),
            Form::Notebook => Stage::Notebook(Box::new(Notebook::new(sink.cell())), sink),
            Form::Pickle => Stage::Pickle(Box::default()),
            Form::Text => Stage::Text(sink),
            Form::Binary(kind) => {
                Stage::Refused(InputError::Binary { name: name.clone(), kind: kind.to_owned() })
            }
        };
        self.feed(start)
    }

    pub fn finish(mut self) -> Result<Scanned, InputError> {
        self.choose_stage(&[])?;
        let name = self.name;
        match self.stage {
            Stage::Packed(unpacker, mut inner) => {
                let stop = unpacker.finish(&mut |text| _ = inner.feed(text));
                match (inner.finish(), stop) {
                    (Ok(mut scanned), Some(stop)) => {
                        scanned
                            .notes
                            .push(format!("{name} {stop}; only the text before that point was read."));
                        Ok(scanned)
                    }
                    (Err(InputError::Empty { .. }), Some(stop)) => Err(InputError::Unreadable {
                        name,
                        reason: format!("it {stop}, and no text could be read"),
                    }),
                    (result, _) => result,
                }
            }
            Stage::Marked(mut decoder, mut inner) => {
                inner.feed(decoded(&mut decoder, &[], true).as_bytes())?;
                inner.finish()
            }
            Stage::Notebook(notebook, sink) => Ok(notebook.finish(sink.finish(&name))),
            Stage::Pickle(pickle) => match pickle.finish() {
                Ok(dump) => Ok(Scanned { name, dump: Some(dump), ..Scanned::default() }),
                Err(refusal) => Err(refusal.error(&name)),
            },
            Stage::Text(sink) if self.has_text => Ok(sink.finish(&name)),
            Stage::Text(_) | Stage::Start(..) => Err(InputError::Empty { name }),
            Stage::Refused(error) => Err(error),
        }
    }
}
