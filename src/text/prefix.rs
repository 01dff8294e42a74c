//! Strips the prefixes that are plain from one line alone, and notes the process that they name.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Line, TRACEBACK, Writer, after_digits, before, indentation, logger, number, split_within};
use crate::shape::{Shape, Shaped, by_shape};

/// Real stacks are at most CI, container, launcher, rank and logger.
const MAX_STACK: usize = 8;

/// Shares one `Writer` among all lines of a process.
#[derive(Default)]
pub struct Writers(FxHashSet<Arc<Writer>>);

impl Writers {
    pub fn intern(&mut self, writer: Writer) -> Arc<Writer> {
        self.0.get(&writer).cloned().unwrap_or_else(|| {
            let writer = Arc::new(writer);
            self.0.insert(writer.clone());
            writer
        })
    }
}

pub fn strip_known(lines: &mut Vec<Line>, writers: &mut Writers) {
    let mut merged = Vec::new();
    let (mut previous, mut is_open) = (0, false);
    for index in 0..lines.len() {
        let (earlier, [line, ..]) = lines.split_at_mut(index) else { break };
        let was_open = is_open;
        if index > 0 && earlier[previous].place == line.place {
            // A launcher marks only the first redraw of a line.
            line.writer = earlier[previous].writer.clone();
            strip(line, writers);
        } else {
            let continues = continuation(&line.text);
            is_open = continues == Some(Continuation::Unfinished);
            if (was_open || continues == Some(Continuation::Continued)) && index > 0 && !line.after_gap {
                let stamped =
                    logger::after_time(&line.text).and_then(|rest| after_stream(rest.strip_prefix(' ')?));
                if let Some((rest, _)) = stamped {
                    earlier[previous].absorb("", rest, line.omitted_repeats);
                    merged.push(index);
                    continue;
                }
            }
            strip(line, writers);
        }
        previous = index;
    }
    super::remove(lines, &merged);
}

/// Strips a stack of prefixes from one line.
pub fn strip(line: &mut Line, writers: &mut Writers) {
    let (mut writer, mut rest, mut shape) = (Writer::default(), line.text.as_str(), None);
    let mut next_shape = None;
    for depth in 0..MAX_STACK {
        // Some stampers pad with a second space; any more is indentation.
        let text = rest.strip_prefix(' ').filter(|_| depth > 0).unwrap_or(rest);
        if text.is_empty() || text.starts_with([' ', '\t']) {
            break;
        }
        let known = next_shape.take();
        rest = match after_mark(text, &mut writer) {
            Some(after) => after,
            None => {
                let shaped = Shaped { text, shape: known.or_else(|| Shape::of(text)) };
                match by_shape!(shaped, measure_header => Option<Header>) {
                    Some(Header { names_writer: true, .. })
                        if let Some(after) = after_header(text, &mut writer) =>
                    {
                        after
                    }
                    Some(Header { length, names_writer: false, behind }) => {
                        next_shape = behind;
                        &text[length..]
                    }
                    _ => {
                        shape = shaped.shape.filter(|_| text.len() == rest.len());
                        break;
                    }
                }
            }
        };
    }
    line.strip(line.text.len() - rest.len());
    line.shape = shape;
    name_writer(line, writer, writers);
}

/// Adds what one more prefix says to what the outer ones said.
pub fn name_writer(line: &mut Line, inner: Writer, writers: &mut Writers) {
    if inner != Writer::default() {
        let outer = &line.writer;
        line.writer = writers.intern(Writer {
            host: inner.host.or_else(|| outer.host.clone()),
            rank: inner.rank.or(outer.rank),
            local_rank: inner.local_rank.or(outer.local_rank),
            pid: inner.pid.or(outer.pid),
            label: inner.label.or_else(|| outer.label.clone()),
        });
    }
}

/// The prefixes that their first character gives away.
fn after_mark<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    match text.bytes().next()? {
        b'[' => after_tag(text, writer),
        b'(' => after_actor(text, writer),
        b'#' => text.strip_prefix("##[error]").or_else(|| text.strip_prefix("##[warning]")),
        // pytest's mark. `E   = …` would be someone's aligned assignment.
        b'E' => text
            .strip_prefix("E ")
            .filter(|rest| rest.starts_with("  ") && !rest.trim_start().starts_with('=')),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Header {
    length: usize,
    names_writer: bool,
    /// The shape of the text after it and any one space.
    behind: Option<Shape>,
}

fn measure_header(text: &str) -> Option<Header> {
    let mut writer = Writer::default();
    let rest = after_header(text, &mut writer)?;
    let (length, behind) = (text.len() - rest.len(), Shape::of(skip_space(rest)));
    Some(Header { length, names_writer: writer != Writer::default(), behind })
}

/// How much of the text is one header that starts with a time, a level or a name.
pub fn header_length(text: &str) -> usize {
    by_shape!(text, measure_header => Option<Header>).map_or(0, |header| header.length)
}

/// All other prefixes.
fn after_header<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    after_stamp(text, writer)
        .or_else(|| logger::after_header(text))
        .or_else(|| after_service(text, writer))
        .or_else(|| after_job_and_step(text, writer))
}

fn skip_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

/// The rank and the text after `[rank5]:`.
pub fn rank_tag(text: &str) -> Option<(u32, &str)> {
    let (rank, rest) = number(text.strip_prefix("[rank")?)?;
    Some((rank, skip_space(rest.strip_prefix("]:")?)))
}

/// torch's `[rank5]:`, torchrun's `[default1]:`, mpirun's `[1,5]<stderr>:` and kubectl's `[pod/a/b]`.
fn after_tag<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    if let Some((rank, rest)) = rank_tag(text) {
        writer.rank = Some(rank);
        return Some(rest);
    }
    let (inside, rest) = split_within(&text[1..], b']', 200)?;
    if let Some(pod) = inside.strip_prefix("pod/") {
        writer.label = Some(pod.to_owned());
        return Some(skip_space(rest));
    }
    if let Some(rest) = rest.strip_prefix("<stderr>:").or_else(|| rest.strip_prefix("<stdout>:")) {
        let mut fields = inside.split(',').skip(usize::from(inside.contains(',')));
        writer.rank = fields.next().and_then(|rank| rank.trim_start_matches("mpirank:").parse().ok());
        writer.host = fields.next().map(str::to_owned).or(writer.host.take());
        return Some(rest);
    }
    let role = ["default", "trainer", "worker"].iter().find_map(|role| inside.strip_prefix(role))?;
    let (local_rank, rest) = (role.parse().ok()?, rest.strip_prefix(':')?);
    writer.local_rank = Some(local_rank);
    Some(rest)
}

/// Ray's and vLLM's `(Name pid=4121, ip=10.0.0.7)`.
pub fn after_actor<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    let (mut inside, mut rest) = split_within(text.strip_prefix('(')?, b')', 160)?;
    if inside.contains('(') {
        rest = split_within(rest, b')', 80)?.1;
        inside = &before(text, rest)[1..];
    }
    let (name, fields) =
        inside.split_once("pid=").filter(|(name, _)| name.is_empty() || name.ends_with(' '))?;
    let (pid, fields) = number(fields)?;
    writer.pid = Some(pid);
    if !name.is_empty() {
        writer.label = Some(name.trim_end().to_owned());
    }
    if let Some(address) = fields.strip_prefix(", ip=") {
        writer.host = address.split([',', ')']).next().map(str::to_owned);
    }
    Some(skip_space(rest))
}

#[derive(Clone, Copy, PartialEq)]
enum Continuation {
    Whole,
    /// The next line holds the rest.
    Unfinished,
    /// This line holds the rest of the previous one.
    Continued,
}

fn continuation(text: &str) -> Option<Continuation> {
    Some(after_stream(logger::after_time(text)?.strip_prefix(' ')?)?.1)
}

/// Kubernetes' `stderr F` and GitLab's `01E`.
fn after_stream(text: &str) -> Option<(&str, Continuation)> {
    if let Some(flagged) = text.strip_prefix("stderr ").or_else(|| text.strip_prefix("stdout ")) {
        let kind = if flagged.starts_with('P') { Continuation::Unfinished } else { Continuation::Whole };
        return Some((skip_space(flagged.strip_prefix(['F', 'P'])?), kind));
    }
    let rest = after_digits(text).filter(|rest| text.len() - rest.len() == 2)?.strip_prefix(['O', 'E'])?;
    match rest.strip_prefix('+') {
        Some(rest) => Some((rest, Continuation::Continued)),
        None => (rest.is_empty() || rest.starts_with(' ')).then(|| (skip_space(rest), Continuation::Whole)),
    }
}

/// A time with a stream's name, or with syslog's `node12 python[4121]:`.
fn after_stamp<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    let stamped = logger::after_time(text)?.strip_prefix(' ')?;
    if let Some((rest, _)) = after_stream(stamped) {
        return Some(rest);
    }
    let (host, rest) = split_within(stamped, b' ', 80)?;
    let (program, rest) = split_within(rest, b':', 60).filter(|(program, _)| !program.contains(' '))?;
    if !is_name(host) || logger::after_level(host).is_some() {
        return None;
    }
    if program != "kernel" {
        let (name, pid) = program.strip_suffix(']')?.split_once('[').filter(|(name, _)| !name.is_empty())?;
        writer.pid = Some(pid.parse().ok().filter(|_| !name.eq_ignore_ascii_case("epoch"))?);
    }
    writer.host = Some(host.to_owned());
    Some(skip_space(rest))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Compose's `trainer-1  | `.
fn after_service<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    let (padded, rest) = split_within(text, b'|', 80)?;
    let name = padded.strip_suffix(' ')?.trim_end();
    let service = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if !is_name(name) || service.len() == name.len() || !service.ends_with(['-', '_']) {
        return None;
    }
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(' ')? };
    writer.label = Some(name.to_owned());
    Some(rest)
}

/// The `job<TAB>step<TAB>` that GitHub's client puts before each time stamp.
fn after_job_and_step<'a>(text: &'a str, writer: &mut Writer) -> Option<&'a str> {
    let (job, rest) = split_within(text, b'\t', 200)?;
    let rest = split_within(rest, b'\t', 200)?.1;
    logger::after_time(rest)?;
    writer.label = Some(job.to_owned());
    Some(rest)
}

/// Removes padding that belongs to a prefix, which shows where a traceback or an error is indented.
pub fn remove_padding(lines: &mut [Line]) {
    let alike =
        |one: &Line, next: &Line| !one.prefix.is_empty() && one.prefix.len().abs_diff(next.prefix.len()) <= 1;
    for run in lines.chunk_by_mut(alike).filter(|run| !run[0].prefix.is_empty()) {
        let filled = || run.iter().filter(|line| !line.text.trim_start().is_empty());
        let padding = filled().map(|line| indentation(&line.text)).min().unwrap_or_default();
        let starts_at_margin = |line: &Line| {
            let text = &line.text[padding..];
            text.starts_with(TRACEBACK) || super::starts_with_exception(text) || line.prefix.ends_with("E ")
        };
        if padding > 0 && filled().any(starts_at_margin) {
            run.iter_mut().for_each(|line| line.strip(padding.min(indentation(&line.text))));
        }
    }
}

/// A collector's or a launcher's mark on every line does not tell a logger's lines from the others.
pub fn forget_common(lines: &mut [Line]) {
    let marked = lines.chunk_by(|one, next| one.place == next.place).map(|redraws| &redraws[0]);
    let least = marked.filter(|line| !line.text.trim_start().is_empty()).min_by_key(|line| line.prefix.len());
    let is_loggers = |prefix: &str| {
        prefix.split(|c: char| !c.is_alphabetic()).any(|word| logger::after_level(word).is_some())
    };
    let Some(width) = least
        .filter(|line| !line.prefix.is_empty() && !is_loggers(&line.prefix))
        .map(|line| line.prefix.len())
    else {
        return;
    };
    lines.iter_mut().for_each(|line| drop(line.prefix.drain(..line.prefix.floor_char_boundary(width))));
}
