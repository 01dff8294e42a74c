//! The allocators' own messages: every generation and backend, wrapped, retyped or cut at either end.
//!
//! A message is read as a head followed by clauses, each of which names its own figure. So a clause
//! that is missing leaves a `None`, and nothing depends on position.

mod compact;
mod field;
#[cfg(test)]
mod tests;
mod version;

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::u32 as index;
use nom::combinator::{not, opt, value};
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

use self::compact::Compact;
use self::field::{Field, field, size};
use super::message::Failure;
use crate::report::{Backend, Resource};

/// Each message is judged by all that stands before it on its line.
const MAX_MESSAGES_IN_LINE: usize = 128;
/// How much unknown text may stand between two clauses: on the message's own line, and on later ones.
const GAP_IN_LINE: usize = 160;
const GAP_ACROSS_LINES: usize = 4;

/// A message found in a line.
#[derive(Debug)]
pub struct Message {
    pub failure: Failure,
    /// Its offset in the line.
    pub start: usize,
    /// How many of the following lines it takes up.
    pub continued: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Head {
    Caching(Backend),
    MallocAsync(Option<u32>),
    MetalBuffer(u64),
    IntelBuffer,
    Cpu,
    /// The head was cut off.
    Missing,
}

/// Reads the messages that start in `line`; ranks that write at once can put several there.
pub fn read<'a>(line: &str, following: impl Iterator<Item = &'a str>) -> Vec<Message> {
    if !["llocat", "f memory", "f Memory", "the memory", "apac", "by PyTorch", "buffer size"]
        .iter()
        .any(|words| line.contains(words))
    {
        return Vec::new();
    }
    let compact = Compact::new(line);
    let mut heads = heads(&compact.text);
    if heads.is_empty() {
        heads.extend(first_clause(&compact.text).map(|start| (start, start, Head::Missing)));
    }
    let mut following = Some(following);
    let mut messages = Vec::new();
    for (number, &(start, body, head)) in heads.iter().enumerate().take(MAX_MESSAGES_IN_LINE) {
        let next = heads.get(number + 1).map(|&(start, ..)| start);
        let end = next.unwrap_or(compact.text.len());
        let (mut fields, _) = clauses(&compact.text[..end], body, end);
        let origin = compact.origin(start).unwrap_or_default();
        let mut message =
            line[origin..next.and_then(|at| compact.origin(at)).unwrap_or(line.len())].to_owned();
        let mut continued = 0;
        if next.is_none() && !is_whole(&fields) {
            let lines: Vec<&str> = following.take().into_iter().flatten().collect();
            if let Some((more, taken)) = continuation(&compact, body, &lines, fields.len()) {
                (fields, continued) = (more, taken);
                for part in lines[..taken].iter().filter(|part| !part.trim().is_empty()) {
                    message = format!("{} {}", message.trim_end(), part.trim());
                }
            }
        }
        let class = if number == 0 { &compact.text[..start] } else { "" };
        let whole = Compact::new(&message).text;
        if let Some(mut failure) = assemble(head, &fields, &compact.text[body..end], &whole) {
            if matches!(failure.backend, Backend::Cuda | Backend::Hip) {
                (failure.torch_from, failure.torch_to) = version::implied(&format!("{class}{whole}"));
            }
            failure.message = message.trim().to_owned();
            messages.push(Message { failure, start: origin, continued });
        }
    }
    messages
}

/// Each head, with the offsets at which it starts and ends.
fn heads(text: &str) -> Vec<(usize, usize, Head)> {
    const STEMS: [&str; 7] = [
        "largerthan4gb",
        "outofmemory",
        "outofthememory",
        "allocationondevice",
        "invalidbuffersize",
        "cpuallocator:",
        "torch:not",
    ];
    if !STEMS.iter().any(|stem| text.contains(stem)) {
        return Vec::new();
    }
    let starts = text.match_indices(['a', 'c', 'd', 'h', 'i', 'm', 'n', 't', 'x']).map(|(at, _)| at);
    starts
        .filter_map(|at| head(&text[at..]).ok().map(|(rest, head)| (at, text.len() - rest.len(), head)))
        .collect()
}

fn head(input: &str) -> IResult<&str, Head> {
    let backend = alt((
        value(Backend::Cuda, tag("cuda")),
        value(Backend::Hip, tag("hip")),
        value(Backend::Xpu, tag("xpu")),
        value(Backend::Npu, tag("npu")),
        value(Backend::Mps, tag("mpsbackend")),
    ));
    let phrase = (tag("outof"), opt(tag("the")), tag("memory"), not(tag("error")));
    let cpu = alt((
        tag("defaultcpuallocator:cantallocatememory"),
        tag("defaultcpuallocator:notenoughmemory"),
        tag("torch:notenoughmemory"),
    ));
    alt((
        terminated(backend, phrase).map(Head::Caching),
        preceded(tag("allocationondevice"), opt(index)).map(Head::MallocAsync),
        preceded(tag("invalidbuffersize:"), size).map(Head::MetalBuffer),
        value(Head::Cpu, cpu),
        value(Head::IntelBuffer, tag("cannotallocatememoryblockwithsizelargerthan4gb")),
    ))
    .parse(input)
}

/// Where a message without a head starts, if the text holds words that only such a message has.
fn first_clause(text: &str) -> Option<usize> {
    const TELLING: [&str; 8] = [
        "triedtoallocate",
        "totalcapac",
        "balreadyallocated",
        "reservedintotalby",
        "isallocatedbypytorch",
        "bypytorchbutunallocated",
        "otherallocations:",
        "currentlyallocated:",
    ];
    TELLING.iter().any(|words| text.contains(words)).then_some(())?;
    let is_figure = |field| !matches!(field, Field::Filler);
    let mut at = 0;
    while at < text.len() {
        let starts_clause = field(&text[at..]).is_ok_and(|(_, field)| is_figure(field));
        // At the very start, "21 GiB" may be what is left of "9.21 GiB".
        let may_be_cut = text[..at].bytes().all(|byte| byte == b'.') && is_bare_number(&text[at..]);
        if starts_clause && !may_be_cut {
            return Some(at);
        }
        at += token_len(&text[at..]);
    }
    None
}

fn is_bare_number(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len() && !rest.starts_with(['.', 'b'])
}

/// A number is skipped whole, so that its tail is never read as a figure.
fn token_len(text: &str) -> usize {
    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
    let length = text.find(|c: char| !(c.is_ascii_digit() || c == '.')).unwrap_or(text.len());
    if is_number { length } else { 1 }
}

/// The clauses from `start` on, and where the last one ends. Lines after the first begin at `line_end`.
fn clauses(text: &str, start: usize, line_end: usize) -> (Vec<Field>, usize) {
    let (mut fields, mut at, mut known, mut end) = (Vec::new(), start, start, start);
    while at < text.len() && !is_whole(&fields) {
        if let Ok((rest, field)) = field(&text[at..]) {
            at = text.len() - rest.len();
            known = at;
            if field != Field::Filler {
                fields.push(field);
                end = at;
            }
        } else if at - known > GAP_IN_LINE || at > known.max(line_end) + GAP_ACROSS_LINES {
            break;
        } else {
            at += token_len(&text[at..]);
        }
    }
    (fields, end)
}

fn is_whole(fields: &[Field]) -> bool {
    matches!(
        fields,
        [.., Field::Reserved(_) | Field::Idle(_)]
            | [Field::Allocated(_), Field::OtherAllocations(_), .., Field::Tried(_)]
    )
}

/// The clauses with the following lines joined on, and how many lines that took, if they add any.
fn continuation(first: &Compact, body: usize, lines: &[&str], known: usize) -> Option<(Vec<Field>, usize)> {
    let mut joined = first.clone();
    for line in lines.iter().take_while(|line| heads(&Compact::new(line).text).is_empty()) {
        joined.continue_with(line);
    }
    let (fields, end) = clauses(&joined.text, body, joined.first_line_len());
    // A second request is another message, whose head was lost.
    let requests = fields.iter().filter(|field| matches!(field, Field::Tried(_))).count();
    (fields.len() > known && requests < 2).then(|| (fields, joined.lines_before(end)))
}

fn assemble(head: Head, fields: &[Field], body: &str, whole: &str) -> Option<Failure> {
    let mut failure = figures(fields);
    let head = if head == Head::Missing { lost_head(&failure, whole)? } else { head };
    let (kind, title) = match head {
        Head::Caching(Backend::Mps) => ("mps", "MPS out of memory"),
        Head::Caching(_) if body.contains("allocatemorethan1eb") => {
            ("absurd-size", "A tensor of over 1 EB was requested")
        }
        Head::Caching(_) if body.contains("preemptivelyrejected") => {
            ("preemptive-reject", "CUDA memory limit reached")
        }
        Head::Caching(Backend::Hip) => ("allocator", "HIP out of memory"),
        Head::Caching(Backend::Xpu) => ("allocator", "XPU out of memory"),
        Head::Caching(Backend::Npu) => ("allocator", "NPU out of memory"),
        Head::Caching(_) | Head::Missing => ("allocator", "CUDA out of memory"),
        Head::MallocAsync(_) => ("malloc-async", "CUDA out of memory"),
        Head::MetalBuffer(_) => ("mps-buffer", "A tensor exceeds Metal's largest buffer"),
        Head::IntelBuffer => ("xpu-buffer", "A tensor exceeds the limit of 4 GiB"),
        Head::Cpu => ("cpu-allocator", "Out of host memory"),
    };
    match head {
        Head::Caching(backend) => failure.backend = backend,
        Head::MallocAsync(device) => {
            let is_bare = body.is_empty()
                || ["wouldexceed", "thiserrormeans"].iter().any(|words| body.starts_with(words));
            (is_bare || body.bytes().all(|byte| byte.is_ascii_punctuation())).then_some(())?;
            (failure.device, failure.tried_is_exact) = (device, true);
        }
        Head::MetalBuffer(bytes) => (failure.backend, failure.tried) = (Backend::Mps, Some(bytes)),
        Head::IntelBuffer => failure.backend = Backend::Xpu,
        Head::Cpu => {
            // Before 1.1 the request is in whole gigabytes, rounded down.
            let tried = failure.tried.filter(|&bytes| bytes > 0);
            let tried_is_exact = whole.contains("bytes");
            failure = Failure {
                tried,
                tried_is_exact,
                backend: Backend::Host,
                resource: Resource::Host,
                ..Failure::default()
            };
        }
        Head::Missing => {}
    }
    Some(Failure { kind: kind.to_owned(), title: title.to_owned(), ..failure })
}

/// What the head must have been, if the rest is enough to be sure that this is a message at all.
fn lost_head(failure: &Failure, text: &str) -> Option<Head> {
    let has = |words| text.contains(words);
    let is_request = text.starts_with("triedtoallocate") && failure.tried.is_some();
    if has("otherallocations:") || (is_request && (has("onprivatepool") || has("onsharedpool"))) {
        Some(Head::Caching(Backend::Mps))
    } else if is_request && (has("bytes.errorcode12") || has("buynewram")) {
        Some(Head::Cpu)
    } else if has("currentlyallocated:") {
        has("devicelimit:").then_some(Head::MallocAsync(None))
    } else if failure.figures() >= 2 || has("bypytorch") || (is_request && has("ib")) {
        let hints = [
            ("hipallocconf", Backend::Hip),
            ("hipgraphs", Backend::Hip),
            ("currentactive", Backend::Npu),
            ("pleaseuseemptycache", Backend::Xpu),
        ];
        Some(Head::Caching(
            hints.into_iter().find(|(words, _)| has(words)).map_or(Backend::Cuda, |(_, backend)| backend),
        ))
    } else {
        None
    }
}

fn figures(fields: &[Field]) -> Failure {
    let mut failure = Failure::default();
    let (mut idle, mut other) = (None, None);
    for &field in fields {
        let (slot, bytes) = match field {
            Field::Tried(bytes) => (&mut failure.tried, bytes),
            Field::Capacity(bytes) => (&mut failure.capacity, bytes),
            Field::Free(bytes) => (&mut failure.free, bytes),
            Field::Allocated(bytes) => (&mut failure.allocated, bytes),
            Field::Reserved(bytes) => (&mut failure.reserved, bytes),
            Field::PrivatePools(bytes) => (&mut failure.private_pools, bytes),
            Field::Idle(bytes) => (&mut idle, bytes),
            Field::OtherAllocations(bytes) => (&mut other, bytes),
            // 2^64 - 1 stands for "no limit", and under WSL for "not available".
            Field::Allowed(u64::MAX)
            | Field::ThisProcess(u64::MAX)
            | Field::Process(_, u64::MAX)
            | Field::Filler => continue,
            Field::Allowed(bytes) => (&mut failure.allowed, bytes),
            Field::ThisProcess(bytes) => (&mut failure.this_process, bytes),
            Field::Process(pid, bytes) => {
                failure.processes.push((pid, bytes));
                continue;
            }
            Field::Device(device) => {
                failure.device.get_or_insert(device);
                continue;
            }
        };
        slot.get_or_insert(bytes);
    }
    let plus_allocated = |bytes: Option<u64>| Some(failure.allocated?.saturating_add(bytes?));
    Failure {
        reserved: failure.reserved.or(plus_allocated(idle)),
        this_process: failure.this_process.or(plus_allocated(other)),
        ..failure
    }
}
