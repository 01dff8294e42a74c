//! Finds the failure messages among a document's lines.

mod mention;
#[cfg(test)]
mod tests;

use super::allocator;
pub use super::message::Failure;
use super::signature::{self, Role, Signature};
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
        (0..lines.len()).filter(|&at| signature::has_stem(&lines[at].text)).map(read).collect();
    // The allocator's figures outrank any signature, and leaving their lines out saves compiling regexes.
    let without_figures = candidates
        .iter()
        .filter(|(_, messages)| messages.iter().all(|message| message.failure.figures() == 0));
    let mut matcher = signature::Matcher::new(lines, without_figures.map(|&(at, _)| at).collect());

    let mut taken = vec![false; lines.len()];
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
            let continued = messages.last().map_or(0, |message| message.continued);
            for allocator::Message { failure, .. } in messages {
                let kind = signature::wrapper(text).map_or(failure.kind, |signature| signature.id.clone());
                found.push(Found { at, failure: Failure { kind, ..failure }, role: Role::Error });
            }
            continued
        };
        following(lines, at).take(continued).for_each(|next| taken[next] = true);
    }
    found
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
