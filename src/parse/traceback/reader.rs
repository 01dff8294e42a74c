//! Follows the lines of one process and collects its tracebacks.

use std::collections::HashMap;
use std::sync::Arc;

use super::line::{self, Heading};
use super::{Frame, Style, Traceback, meaning};
use crate::place::Place;
use crate::shape::by_shape;
use crate::text::Line;
use crate::{libraries, literal};

/// After this many lines that are no part of it, a traceback is taken to have been cut off.
const STRAY_LINES: usize = 12;
/// How many stray lines may stand between an exception and what refers back to it.
const MESSAGE_LINES: usize = 40;
/// A deeper stack keeps its outermost and its innermost half of this.
const MAX_FRAMES: usize = 400;
const MAX_CONTEXT: usize = 64;

#[derive(Default)]
pub struct Reader<'a> {
    open: Option<Traceback>,
    /// Other processes that, without a prefix, began a traceback in the middle of the open one.
    tangled: usize,
    strays: usize,
    wants_code: bool,
    /// The latest frame has kept its indentation, and so would its statement.
    is_indented: bool,
    in_frame: bool,
    /// The last traceback that ended, as an index into the output.
    last: Option<usize>,
    /// What the lines since then said about the next one.
    is_chained: bool,
    innermost_first: bool,
    spawned: Option<u32>,
    /// rich wraps long headings.
    heading_so_far: String,
    heading_was_whole: bool,
    /// pytest prints a frame's function and statement before its file.
    listed_function: &'a str,
    listed_code: &'a str,
    /// The statement of a frame whose `File` line is above the paste.
    loose_code: Option<&'a Line>,
}

impl<'a> Reader<'a> {
    /// Takes a line, and tells whether it is part of a frame.
    pub fn feed(&mut self, at: usize, line: &'a Line, is_failure: bool, done: &mut Vec<Traceback>) -> bool {
        if self.is_idle()
            && !is_failure
            && line.prefix.trim_ascii() != ">"
            && by_shape!(line, is_stray => bool)
        {
            (self.strays, self.loose_code) = (self.strays + 1, None);
            self.heading_so_far.clear();
            return false;
        }
        self.read(at, line, is_failure, done)
    }

    fn is_idle(&self) -> bool {
        self.open.is_none() && !(self.in_frame || self.wants_code || self.is_chained || self.innermost_first)
    }

    fn read(&mut self, at: usize, line: &'a Line, is_failure: bool, done: &mut Vec<Traceback>) -> bool {
        let is_boxed = line.text.trim_start().starts_with('│');
        let text = line.text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '│' | '|' | '*' | '`'));
        let text = text.strip_prefix("+ ").unwrap_or(text);
        if text.is_empty() {
            self.heading_so_far.clear();
            // Code that stands apart from the error is the end of the user's own paste.
            self.loose_code = None;
            self.in_frame = false;
            return false;
        }
        let loose_code = self.loose_code;
        self.loose_code = loose_code.filter(|_| text.starts_with(['^', '~']));
        let text = match literal::find!(text, "Traceback").and_then(|_| text.split_once("Traceback")) {
            Some((before, after))
                if after.contains("(most recent call last)") || after.starts_with(" (most") =>
            {
                self.begin(at, before, after, done);
                after.split_once("last):").map_or("", |(_, rest)| rest.trim())
            }
            _ => text,
        };
        let has_frames = !text.is_empty() && self.classic_frames(at, line, text, loose_code);
        let in_traceback = self.open.is_some() && !line.text.starts_with("    ");
        let exception = line::exception(text.strip_prefix("E ").map_or(text, str::trim_start), in_traceback);
        if is_failure || (exception.is_some() && !is_boxed) {
            // Above a sentence that only quotes the message, code is no frame.
            self.start_if_needed(at, loose_code.filter(|_| exception.is_some() || !text.contains('`')));
            self.end(at, exception, done);
            self.in_frame = false;
        } else if has_frames
            || text.is_empty()
            || self.other_frame(at, line, text, done)
            || self.source(at, line, text)
        {
            self.in_frame = !text.is_empty() && self.open.is_some();
        } else {
            // A statement may take several lines.
            self.in_frame &= line.text.starts_with("    ");
            self.stray(at, line, text, done);
        }
        self.in_frame
    }

    /// Ends a traceback that was cut off.
    pub fn close(&mut self, done: &mut Vec<Traceback>) {
        self.tangled = 0;
        self.wants_code = false;
        if let Some(mut traceback) = self.open.take().filter(|open| !open.frames.is_empty()) {
            if std::mem::take(&mut self.innermost_first) {
                traceback.frames.reverse();
            }
            done.push(traceback);
        }
    }

    fn begin(&mut self, at: usize, before: &str, after: &str, done: &mut Vec<Traceback>) {
        let is_inner = before.ends_with("Original ") || after.starts_with(" of TorchScript");
        let is_interleaved = |open: &Traceback| open.has_header && open.style == Style::Classic;
        if !is_inner && self.strays < 3 && self.open.as_ref().is_some_and(is_interleaved) {
            self.tangled += 1;
            return;
        }
        // TorchScript prints its stack twice: as serialised, then as written.
        let outer = self.open.as_ref().or(self.recent(done)).filter(|_| is_inner).cloned();
        if is_inner {
            self.open = None;
        }
        self.close(done);
        self.innermost_first = false;
        let style = match () {
            () if before.contains('─') => Style::Rich,
            () if !after.contains("):") && !before.trim().is_empty() && !is_inner => Style::Notebook,
            () => Style::Classic,
        };
        let fresh = Traceback { has_header: !is_inner, style, ..self.fresh(at) };
        self.open = Some(outer.map_or(fresh, |outer| Traceback { exception: None, ..outer }));
        self.strays = 0;
    }

    fn fresh(&mut self, at: usize) -> Traceback {
        let cause = self.last.filter(|_| std::mem::take(&mut self.is_chained));
        Traceback { start: at, end: at, cause, spawned: self.spawned.take(), ..Traceback::default() }
    }

    fn recent<'t>(&self, done: &'t [Traceback]) -> Option<&'t Traceback> {
        self.last.filter(|_| self.strays < MESSAGE_LINES).map(|last| &done[last])
    }

    fn start_if_needed(&mut self, at: usize, loose_code: Option<&Line>) -> &mut Traceback {
        let open = self.open.take().unwrap_or_else(|| {
            let loose = loose_code
                .map(|line| Frame { code: line.text.trim().to_owned(), ..frame(Heading::default(), line) });
            Traceback { frames: loose.into_iter().collect(), ..self.fresh(at) }
        });
        self.strays = 0;
        self.open.insert(open)
    }

    fn push(&mut self, at: usize, frame: Frame, style: Option<Style>) {
        let open = self.start_if_needed(at, None);
        if open.frames.len() >= MAX_FRAMES {
            open.frames.drain(MAX_FRAMES / 2..MAX_FRAMES * 3 / 4);
        }
        let wants_code = frame.code.is_empty() && !matches!(style, Some(Style::Notebook | Style::Rich));
        open.frames.push(frame);
        (open.end, open.style) = (at, style.unwrap_or(open.style));
        self.wants_code = wants_code;
    }

    fn end(&mut self, at: usize, exception: Option<(&str, &str)>, done: &mut Vec<Traceback>) {
        let Some(mut traceback) = self.open.take() else { return };
        if self.tangled > 0 {
            traceback.frames = without_repeats(traceback.frames);
            self.tangled -= 1;
            self.open = Some(traceback.clone());
        }
        if !traceback.frames.is_empty() && std::mem::take(&mut self.innermost_first) {
            traceback.frames.reverse();
        }
        traceback.end = at;
        traceback.exception = exception.map(|(name, message)| (name.to_owned(), message.to_owned()));
        self.wants_code = false;
        self.last = Some(done.len());
        done.push(traceback);
    }

    /// A line may hold several frames: ranks write at once, and pastes lose their line breaks.
    fn classic_frames(&mut self, at: usize, line: &Line, mut text: &str, loose_code: Option<&Line>) -> bool {
        let mut found = false;
        while let Some((before, heading, after)) = line::classic(text) {
            self.start_if_needed(at, loose_code);
            self.take_code(before);
            self.push(at, frame(heading, line), None);
            (text, found) = (after, true);
        }
        if found {
            self.is_indented = line.text.starts_with(' ');
            let class = ["RuntimeError: ", "torch.OutOf", "torch.cuda.OutOf"]
                .iter()
                .filter_map(|class| text.find(class))
                .min();
            self.take_code(&text[..class.unwrap_or(text.len())]);
        }
        found
    }

    fn take_code(&mut self, code: &str) {
        let code = code.trim();
        if let Some(frame) = self.innermost().filter(|frame| frame.code.is_empty() && code.len() > 2) {
            code.clone_into(&mut frame.code);
            self.wants_code = false;
        }
    }

    fn innermost(&mut self) -> Option<&mut Frame> {
        self.open.as_mut()?.frames.last_mut()
    }

    fn style(&self) -> Option<Style> {
        self.open.as_ref().map(|open| open.style)
    }

    fn other_frame(&mut self, at: usize, line: &Line, text: &str, done: &mut [Traceback]) -> bool {
        let is_rich = self.style() == Some(Style::Rich);
        if is_rich
            && line::numbered(text).is_none()
            && !line::is_decoration(text)
            && self.heading_so_far.len() < 1000
        {
            if self.heading_was_whole && text.contains(':') {
                self.heading_so_far.clear();
            }
            let replaces = self.heading_was_whole && !self.heading_so_far.is_empty();
            self.heading_so_far.push_str(text);
            let heading = line::rich(&self.heading_so_far);
            self.heading_was_whole = heading.is_some();
            let Some(heading) = heading else { return false };
            if let Some(open) = self.open.as_mut().filter(|_| replaces) {
                open.frames.pop();
            }
            self.push(at, frame(heading, line), Some(Style::Rich));
            return true;
        }
        self.heading_so_far.clear();
        if let Some(heading) = line::stripped_cell(text).filter(|_| self.style() == Some(Style::Notebook)) {
            self.push(at, frame(heading, line), Some(Style::Notebook));
            return true;
        }
        let names_file = literal::find!(text, ".py").or_else(|| literal::find!(text, ".ipynb")).is_some();
        if !(names_file || text.starts_with(['C', 'I', 'F', '<', '['])) {
            return false;
        }
        if let Some(heading) = line::ipython(text) {
            self.push(at, frame(heading, line), Some(Style::Notebook));
        } else if let Some(heading) = line::pytest(text) {
            self.pytest_frame(at, frame(heading, line), !text.ends_with(':'), done);
        } else if let Some(heading) = line::rich(text).filter(|heading| !heading.file.contains(' ')) {
            self.push(at, frame(heading, line), Some(Style::Rich));
        } else {
            return false;
        }
        true
    }

    fn pytest_frame(&mut self, at: usize, mut frame: Frame, names_exception: bool, done: &mut [Traceback]) {
        if frame.function.is_empty() {
            frame.function = std::mem::take(&mut self.listed_function).to_owned();
            frame.code = std::mem::take(&mut self.listed_code).to_owned();
            // The innermost frame's file comes after the exception.
            if let Some(last) =
                self.last.filter(|_| names_exception && self.open.is_none() && self.strays < MESSAGE_LINES)
            {
                done[last].frames.retain(|frame| !frame.file.is_empty());
                done[last].frames.push(frame);
                done[last].style = Style::Pytest;
                self.strays = MESSAGE_LINES;
                return;
            }
        }
        self.push(at, frame, Some(Style::Pytest));
    }

    /// Takes a line of source code, or of marks under one.
    fn source(&mut self, at: usize, line: &'a Line, text: &'a str) -> bool {
        let has_numbers = matches!(self.style(), Some(Style::Notebook | Style::Rich));
        if let Some((is_running, number, code)) = line::numbered(text)
            .filter(|&(is_running, ..)| has_numbers || (is_running && self.open.is_none()))
        {
            if self.innermost().is_none_or(|frame| is_running && !frame.code.is_empty()) {
                self.push(at, frame(Heading::default(), line), Some(Style::Notebook));
            }
            if let Some(frame) = self.innermost() {
                if is_running {
                    (frame.line, frame.code) = (Some(number), code.trim().to_owned());
                }
                if frame.context.len() < MAX_CONTEXT {
                    frame.context.push((number, code));
                }
            }
            self.strays = 0;
            return true;
        }
        if text.starts_with("__") && text.ends_with("__") && text.contains(' ') {
            return false;
        }
        if line::is_decoration(text) {
            return true;
        }
        if text.ends_with("<--- HERE") {
            let code = std::mem::take(&mut self.listed_code);
            if let Some(frame) = self.innermost().filter(|_| !code.is_empty()) {
                code.clone_into(&mut frame.code);
            }
            return true;
        }
        let is_progress_bar = || text.contains("%|");
        // What follows a traceback that was cut off is no statement.
        let may_be_code = || match (line.text.starts_with([' ', '\t']), self.is_indented) {
            (true, _) => true,
            (false, true) => !text.starts_with('(') && looks_like_statement(text, true),
            (false, false) => text.contains(['(', '=', '[']) || text.starts_with(char::is_lowercase),
        };
        if self.wants_code && may_be_code() && !is_progress_bar() && !text.starts_with(['[', '=']) {
            self.take_code(text);
            self.listed_code = text;
            return true;
        }
        false
    }

    fn stray(&mut self, at: usize, line: &'a Line, text: &'a str, done: &mut Vec<Traceback>) {
        let is_indented = line.text.starts_with("  ") || line.text.starts_with('\t');
        if text.starts_with("During handling of the above") || text.starts_with("The above exception was") {
            self.close(done);
            self.is_chained = true;
        } else if text.starts_with("Exception has occurred") {
            // VS Code's debugger.
            self.close(done);
            self.innermost_first = true;
        } else if let Some((process, _)) =
            text.strip_prefix("-- Process ").and_then(|rest| rest.split_once(" terminated"))
        {
            self.spawned = process.parse().ok();
        } else if text.starts_with("__") && text.ends_with("__") {
            self.close(done);
            self.open = Some(Traceback { style: Style::Pytest, ..self.fresh(at) });
        } else if let Some((name, _)) = text.strip_prefix("def ").and_then(|rest| rest.split_once('(')) {
            self.listed_function = name;
        } else if text.starts_with('>') || line.prefix.trim() == ">" {
            self.listed_code = text.trim_start_matches('>').trim();
        } else if is_indented && self.style() == Some(Style::Classic) {
            self.listed_code = text;
        } else if self.open.is_none() && looks_like_statement(text, is_indented) {
            self.loose_code = Some(line);
        }
        let is_listing = self.style() == Some(Style::Pytest) && !text.starts_with("===");
        let is_inside = self.open.is_some() && (is_indented || is_listing || line.text.starts_with('│'));
        self.strays += usize::from(!is_inside);
        if self.strays > STRAY_LINES {
            self.close(done);
            (self.is_chained, self.innermost_first) = (
                self.is_chained && text.ends_with(':'),
                self.innermost_first && text.starts_with("Exception"),
            );
        }
    }
}

/// Whether an idle reader would only count the line, as it does nearly all of a log's.
fn is_stray(text: &str) -> bool {
    let line = Line::new(text, Place { file: Arc::default(), cell: None, line: 0 }, Arc::default());
    let mut reader = Reader::default();
    reader.read(0, &line, false, &mut Vec::new());
    let Reader { strays, last, spawned, listed_function, listed_code, loose_code, .. } = reader;
    reader.is_idle()
        && (strays, last, spawned, listed_function, listed_code) == (1, None, None, "", "")
        && loose_code.is_none()
}

/// One stack out of the interleaved copies of several processes, any of which may have got the statement.
fn without_repeats(frames: Vec<Frame>) -> Vec<Frame> {
    let (mut kept, mut positions) = (Vec::<Frame>::new(), HashMap::new());
    for frame in frames {
        let position = *positions.entry((frame.file.clone(), frame.line)).or_insert(kept.len());
        match kept.get_mut(position) {
            Some(first) if first.code.is_empty() => first.code = frame.code,
            Some(_) => {}
            None => kept.push(frame),
        }
    }
    kept
}

/// Pastes lose the indentation of their first line.
fn looks_like_statement(text: &str, is_indented: bool) -> bool {
    let assigns = || {
        literal::find!(text, " = ")
            .map(|at| &text[..at])
            .is_some_and(|name| !name.contains([' ', ':']) || name.contains(", "))
    };
    let calls = || is_indented && text.split_once('(').is_some_and(|(name, _)| !name.contains([' ', ':']));
    let computes =
        || text.contains('(') || [" / ", " * ", " @ ", " + ", " - "].iter().any(|it| text.contains(it));
    (text.starts_with("return ") || assigns() || calls()) && computes()
}

fn frame(heading: Heading, line: &Line) -> Frame {
    Frame {
        is_users: meaning::is_users(&heading.file),
        module: libraries::module_of(&heading.file),
        file: heading.file,
        line: heading.line,
        function: heading.function,
        code: String::new(),
        context: Vec::new(),
        place: line.place.clone(),
    }
}
