//! Python tracebacks in every style.

mod line;
mod meaning;
mod reader;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

pub use meaning::{activity, is_entry, is_training, is_users};

use self::reader::Reader;
use crate::place::Place;
use crate::text::Line;

/// One frame of a traceback.
#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    /// The path as printed. A notebook cell is `In[7]`. Empty if the paste starts below the `File` line.
    pub file: String,
    pub line: Option<u32>,
    /// Empty if not printed.
    pub function: String,
    /// The statement that was running, trimmed; empty if not printed.
    pub code: String,
    /// The numbered source lines that IPython and rich print around it.
    pub context: Vec<(u32, String)>,
    /// Not in an installed package, the standard library or generated code.
    pub is_users: bool,
    /// For a library's code, its dotted name, such as `torch.nn.functional`; otherwise empty.
    pub module: String,
    /// Where the frame stands in the log.
    pub place: Place,
}

impl Frame {
    /// Whether it belongs to this package or module.
    pub fn is_in(&self, package: &str) -> bool {
        self.module.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// Who printed a traceback.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Classic,
    Notebook,
    Rich,
    Pytest,
}

/// A traceback or what is left of one, down to a lone exception line. Positions are indices of lines.
#[derive(Debug, Clone, Default)]
pub struct Traceback {
    /// Outermost first. A re-raise's original frames follow those of the code that re-raised.
    pub frames: Vec<Frame>,
    pub start: usize,
    /// The line of the exception, or of the last frame if it was cut off.
    pub end: usize,
    /// The class as printed, and the first line of the message.
    pub exception: Option<(String, String)>,
    pub style: Style,
    /// It starts with its "Traceback" line, so no outer frame is missing.
    pub has_header: bool,
    /// The index of the earlier traceback that this one is chained to.
    pub cause: Option<usize>,
    /// The index of the `mp.spawn` process that it comes from.
    pub spawned: Option<u32>,
}

/// Every traceback in `lines`, with each process's lines read apart from the others', and for each line whether
/// it is part of a frame.
///
/// A line for which `is_failure` holds ends a traceback even if the exception's class is missing or garbled.
pub fn read(lines: &[Line], is_failure: impl Fn(usize) -> bool) -> (Vec<Traceback>, Vec<bool>) {
    let (mut done, mut readers) = (Vec::new(), Vec::<Reader<'_>>::new());
    let mut by_writer: FxHashMap<_, usize> = FxHashMap::default();
    let (mut current, mut in_frame) = (0, Vec::with_capacity(lines.len()));
    for (at, line) in lines.iter().enumerate() {
        if line.after_gap {
            readers.drain(..).for_each(|mut reader| reader.close(&mut done));
            by_writer.clear();
        }
        if readers.is_empty() || line.writer_id() != lines[at - 1].writer_id() {
            current = *by_writer.entry(line.writer_id()).or_insert_with(|| {
                readers.push(Reader::default());
                readers.len() - 1
            });
        }
        in_frame.push(readers[current].feed(at, line, is_failure(at), &mut done));
    }
    readers.iter_mut().for_each(|reader| reader.close(&mut done));
    // A paste may start below a frame's heading.
    for loose in
        done.iter().filter(|traceback| traceback.frames.first().is_some_and(|frame| frame.file.is_empty()))
    {
        let above = loose.start.saturating_sub(3)..loose.start;
        above.filter(|&at| lines[at].place == loose.frames[0].place).for_each(|at| in_frame[at] = true);
    }
    (done, in_frame)
}
