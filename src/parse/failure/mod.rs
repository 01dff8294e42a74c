//! Finds the failure messages among a document's lines.

mod mention;
#[cfg(test)]
mod tests;

use super::allocator;
pub use super::message::Failure;
use super::signature::{self, Role, Signature};
use super::summary::Table;
use crate::scan::Scanned;
use crate::text::{self, Line};

/// How far below its first line a message may go on.
const CONTINUATION_LINES: usize = 24;

/// A failure message in a document.
#[derive(Debug, Clone)]
pub struct Found {
    /// The index of its first line.
    pub at: usize,
    pub failure: Failure,
    pub role: Role,
}

/// Every failure message in `lines`, in order.
pub fn find(lines: &[Line]) -> Vec<Found> {
    let below = |at: usize| following(lines, at).map(|next| lines[next].text.as_str());
    let read = |at: usize| {
        let mut messages = allocator::read(&lines[at].text, below(at));
        messages.retain(|message| is_printed(message, &lines[at].text));
        (at, messages)
    };
    let candidates: Vec<_> =
        (0..lines.len()).filter(|&at| signature::has_stem((&lines[at]).into())).map(read).collect();
    // The allocator's figures outrank any signature, and leaving their lines out saves compiling regexes.
    let without_figures = candidates
        .iter()
        .filter(|(_, messages)| messages.iter().all(|message| message.failure.figures() == 0));
    let mut matcher = signature::Matcher::new(lines, without_figures.map(|&(at, _)| (at, &lines[at].text)));

    let mut taken = vec![false; lines.len()];
    let mut unread = Vec::new();
    let mut found = Vec::new();
    for (at, messages) in candidates {
        if taken[at] {
            continue;
        }
        let text = lines[at].text.as_str();
        let signature = matcher.first(at, |signature| {
            (signature.role != Role::StandIn || messages.is_empty()) && is_event(signature, text)
        });
        let continued = if let Some(signature) = signature {
            let (failure, continued) = signature.read(text, below(at));
            found.push(Found { at, failure, role: signature.role });
            continued
        } else {
            unread.extend(messages.is_empty().then_some(at));
            let continued = messages.last().map_or(0, |message| message.continued);
            for allocator::Message { failure, .. } in messages {
                let kind = signature::wrapper(text).map_or(failure.kind, |signature| signature.id.clone());
                found.push(Found { at, failure: Failure { kind, ..failure }, role: Role::Error });
            }
            continued
        };
        following(lines, at).take(continued).for_each(|next| taken[next] = true);
    }
    found.iter().for_each(|found| taken[found.at] = true);
    found.extend(wrapped(lines, &unread, &taken));
    found.sort_by_key(|found| found.at);
    found
}

/// The signatures whose words a line break parts. `unread` lines have a stem, and no failure of their own.
fn wrapped(lines: &[Line], unread: &[usize], taken: &[bool]) -> Vec<Found> {
    let mut starts: Vec<usize> = unread.iter().flat_map(|&at| [at.saturating_sub(1), at]).collect();
    starts.dedup();
    starts.retain(|&at| {
        let is_open = lines[at].text.ends_with(|c: char| c.is_ascii_alphanumeric() || ":,".contains(c));
        is_open && following(lines, at).next() == Some(at + 1) && !taken[at] && !taken[at + 1]
    });
    let join = |at: usize| format!("{} {}", lines[at].text, lines[at + 1].text.trim_start());
    let mut matcher = signature::Matcher::new(lines, starts.iter().map(|&at| (at, join(at))));
    let read = |at: usize| {
        let signature = matcher.first(at, |signature| {
            let is_whole = lines[at..=at + 1].iter().any(|line| signature.start(&line.text).is_some());
            // Common words may meet by chance.
            let is_peculiar = !signature.everyday && signature.role != Role::StandIn;
            is_peculiar && !is_whole && is_event(signature, &join(at))
        })?;
        let text = join(at);
        let (failure, _) =
            signature.read(&text, following(lines, at + 1).map(|next| lines[next].text.as_str()));
        Some(Found { at, failure, role: signature.role })
    };
    starts.into_iter().filter_map(read).collect()
}

/// The failure that a `memory_summary()` table counts, at the first table with the highest count.
pub fn counted(tables: &[Table]) -> Option<Found> {
    let table = tables.iter().rev().max_by_key(|table| table.summary.ooms)?;
    let ooms = table.summary.ooms.filter(|&ooms| ooms > 0)?;
    // The table's sizes are of a later moment, so they are no figures of the failure.
    let failure = Failure {
        kind: "memory-summary".to_owned(),
        title: "CUDA out of memory".to_owned(),
        message: format!("CUDA OOMs: {ooms}"),
        device: table.summary.device,
        ..Failure::default()
    };
    Some(Found { at: table.at, failure, role: Role::Counted })
}

/// Whether the first of these few raw lines is a failure.
pub fn opens_with_failure(lines: &[u8]) -> bool {
    let document = text::clean(Scanned::whole("", lines.to_vec()));
    find(&document.lines).iter().any(|found| document.lines[found.at].place.line == 1)
}

/// The lines that may continue the one at `at`. A logger prefixes only the first line of a message.
fn following(lines: &[Line], at: usize) -> impl Iterator<Item = usize> {
    let near = (at + 1..lines.len()).take(CONTINUATION_LINES).take_while(move |&next| !lines[next].after_gap);
    near.filter(move |&next| {
        lines[next].writer == lines[at].writer || *lines[next].writer == Default::default()
    })
}

fn is_printed(message: &allocator::Message, line: &str) -> bool {
    let (failure, start) = (&message.failure, message.start);
    match failure.figures() {
        _ if mention::is_code(line, start) => false,
        2.. => true,
        _ if mention::is_quoted(line, start) || mention::is_advice(line, start) => false,
        1 => true,
        0 if ["allocator", "mps"].contains(&failure.kind.as_str()) => {
            mention::stands_as_error(line, start, &failure.message)
        }
        // The other wordings are too peculiar for anyone to use in passing.
        0 => !failure.message.starts_with("allocation"),
    }
}

fn is_event(signature: &Signature, line: &str) -> bool {
    signature.start(line).is_some_and(|start| {
        !(mention::is_code(line, start)
            || mention::is_quoted(line, start)
            || mention::is_advice(line, start)
            || (signature.everyday && (mention::is_prose(line) || mention::is_comment(line, start))))
    })
}
