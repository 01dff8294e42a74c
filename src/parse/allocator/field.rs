//! The clauses of the allocator's messages, as they read in compact text.

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{char, digit1, one_of, u32 as index};
use nom::combinator::{map_opt, opt, recognize, value};
use nom::error::Error;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
use strsim::osa_distance;

const MIN_RETYPED: usize = 12;

/// One statement of a message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Tried(u64),
    Device(u32),
    Capacity(u64),
    Free(u64),
    Allowed(u64),
    Allocated(u64),
    Reserved(u64),
    /// Reserved minus allocated.
    Idle(u64),
    PrivatePools(u64),
    ThisProcess(u64),
    Process(u32, u64),
    /// What Metal holds for this process outside the MPS allocator.
    OtherAllocations(u64),
    /// Fixed words between the figures.
    Filler,
}

pub fn field(input: &str) -> IResult<&str, Field> {
    alt((request, sentence, metal, malloc_async, device, figure_first, filler)).parse(input)
}

/// A figure with its unit. All units are binary. Saturates at `u64::MAX`, the driver's "not available".
pub fn size(input: &str) -> IResult<&str, u64> {
    let number = recognize((digit1, opt((one_of(".,"), digit1))));
    let number = map_opt(number, |text: &str| match text.split_once(',') {
        Some((whole, thousands)) if thousands.len() == 3 => format!("{whole}{thousands}").parse().ok(),
        _ => text.replace(',', ".").parse::<f64>().ok(),
    });
    let multiple = terminated(one_of("kmgt"), (opt(char('i')), char('b')))
        .map(|prefix| 1024f64.powi("kmgt".find(prefix).unwrap_or_default() as i32 + 1));
    (number, alt((multiple, value(1.0, tag("bytes")))))
        .map(|(amount, unit): (f64, f64)| (amount * unit).round() as u64)
        .parse(input)
}

fn after<'a>(words: &'static str) -> impl Parser<&'a str, Output = u64, Error = Error<&'a str>> {
    preceded(retyped(words), size)
}

/// These words or, if they are too many to be others, the same with one slip.
fn retyped(words: &'static str) -> impl Fn(&str) -> IResult<&str, &str> {
    move |input| {
        let may_slip = words.len() >= MIN_RETYPED && input.as_bytes().first() == words.as_bytes().first();
        let is_slip = |typed: &&str| {
            // One slip leaves a half whole but for its inner letter, which is far quicker to see than a distance.
            let half = words.len() / 2;
            (typed.starts_with(&words[..half - 1]) || typed.ends_with(&words[half + 1..]))
                && !typed.contains(|c: char| c.is_ascii_digit())
                && osa_distance(typed, words) == 1
        };
        let slip = || {
            [1, 0, -1]
                .into_iter()
                .filter_map(|more| input.get(..words.len().saturating_add_signed(more)))
                .find(is_slip)
        };
        let typed = if may_slip && !input.starts_with(words) { slip().unwrap_or(words) } else { words };
        tag(typed).parse(input)
    }
}

/// The words that follow a figure; at the end of a message that was cut, their first `least` letters will do.
fn label(words: &'static str, least: usize) -> impl Fn(&str) -> IResult<&str, ()> {
    move |input| {
        let cut = input.trim_end_matches('.');
        match retyped(words)(input) {
            Ok((rest, _)) => Ok((rest, ())),
            Err(_) if cut.len() >= least && words.starts_with(cut) => Ok(("", ())),
            Err(error) => Err(error),
        }
    }
}

fn request(input: &str) -> IResult<&str, Field> {
    let words = alt((
        retyped("triedtoallocate"),
        tag("tryingtoallocate"),
        tag("trytoallocate"),
        tag("requestedsize"),
        tag("requested"),
    ));
    preceded((words, opt(char(':'))), size).map(Field::Tried).parse(input)
}

fn device(input: &str) -> IResult<&str, Field> {
    let (rest, number) = preceded(alt((tag("gpu"), tag("npu"))), index).parse(input)?;
    // In "GPU 10.76 GiB" the digits are a figure, and the index was lost.
    match size(&input[3..]) {
        Ok(_) => Ok((&input[3..], Field::Filler)),
        Err(_) => Ok((rest, Field::Device(number))),
    }
}

/// The wording of PyTorch 2.1 and later, where the words before a figure already say what it is.
fn sentence(input: &str) -> IResult<&str, Field> {
    alt((
        after("totalcapacityof").map(Field::Capacity),
        terminated(after("ofwhich"), opt(tag("isfree"))).map(Field::Free),
        after("thisprocesshas").map(Field::ThisProcess),
        (preceded(tag("process"), index), after("has")).map(|(pid, used)| Field::Process(pid, used)),
        terminated(after("oftheallocatedmemory"), opt(tag("isallocatedbypytorch"))).map(Field::Allocated),
        delimited(tag("with"), size, label("allocatedinprivatepools", 0)).map(Field::PrivatePools),
    ))
    .parse(input)
}

fn figure_first(input: &str) -> IResult<&str, Field> {
    let (rest, bytes) = size(input)?;
    alt((
        value(Field::Capacity(bytes), label("totalcapacity", 1)),
        value(Field::Allocated(bytes), alt((label("alreadyallocated", 3), label("isallocatedbypytorch", 3)))),
        value(Field::Free(bytes), alt((label("free", 1), label("isfree", 3)))),
        value(Field::Allowed(bytes), label("allowed", 4)),
        value(Field::Idle(bytes), alt((label("cached", 2), label("isreserved", 3)))),
        value(Field::Idle(bytes), tag("reservedbutunallocated")),
        // Retyped messages misspell the word, and nothing else in this place starts like it.
        value(Field::Reserved(bytes), label("res", 1)),
        value(Field::Filler, tag("currentactive")),
    ))
    .parse(rest)
}

fn metal(input: &str) -> IResult<&str, Field> {
    alt((
        after("mpsallocated:").map(Field::Allocated),
        after("otherallocations:").map(Field::OtherAllocations),
        after("maxallowed:").map(Field::Allowed),
    ))
    .parse(input)
}

fn malloc_async(input: &str) -> IResult<&str, Field> {
    alt((
        after("currentlyallocated:").map(Field::Allocated),
        after("devicelimit:").map(Field::Capacity),
        after("free(accordingtocuda):").map(Field::Free),
        after("pytorchlimit(setbyusersuppliedmemoryfraction):").map(Field::Allowed),
    ))
    .parse(input)
}

fn filler(input: &str) -> IResult<&str, Field> {
    let words = alt((
        tag("gpuhasa"),
        tag("hasa"),
        tag("includingnonpytorchmemory"),
        tag("memoryinuse"),
        tag("(e.g.,cudagraphs)"),
        tag("(e.g.,hipgraphs)"),
        tag("and"),
        tag("wouldexceedallowedmemory"),
        tag("(outofmemory)"),
        tag("npuworkspaceallocator"),
    ));
    value(Field::Filler, words).parse(input)
}
