//! What became of the process that printed a failure.

use std::ops::Range;

use super::log::Log;
use super::occurrence::Sighting;
use crate::parse::progress;
use crate::parse::signature::{Role, TABLE};
use crate::parse::traceback::Style;
use crate::report::Outcome;
use crate::text::{Label, Line};

/// How many lines after a failure are searched for signs of life or of death, besides progress.
const LINES_AFTER: usize = 200;
/// How soon after a failure a pasted excerpt usually ends.
const PASTE_LINES: usize = 8;
/// How many of its usual advances a count may skip across a failure.
const MAX_STRIDES: u64 = 10;

/// The outcome of messages printed together. `next` is the line of the next failure, or the end of the run.
pub fn of(log: &Log<'_>, burst: &[Sighting<'_>], next: usize) -> Outcome {
    let Some(last) = burst.last() else { return Outcome::Unknown };
    if last.role == Role::Counted {
        return Outcome::Survived;
    }
    let tracebacks =
        || burst.iter().filter_map(|sighting| sighting.traceback).map(|index| log.chain_end(index));
    let end = tracebacks().map(|traceback| traceback.end).fold(last.at, usize::max);
    let after = end + 1..end_of_excerpt(log.lines, end + 1..next.max(end + 1));
    let near = || log.lines[after.clone()].iter().take(LINES_AFTER);

    let is_certain = |sighting: &Sighting<'_>| {
        let line = sighting.occurrence.line;
        sighting.role == Role::Kill || line.text.contains("what():") || line.text.starts_with("FAILED ")
    };
    // PyTorch adds "[rank0]:" in its hook for uncaught exceptions.
    let ended = tracebacks().any(|traceback| {
        let prefix = &log.lines[traceback.end].prefix;
        let is_hooked =
            prefix.contains("[rank") && prefix.trim_end().ends_with("]:") && !traceback.frames.is_empty();
        is_hooked || traceback.spawned.is_some() || matches!(traceback.style, Style::Notebook | Style::Pytest)
    });
    if ended || burst.iter().any(is_certain) {
        return Outcome::Fatal;
    }

    let says_handled = |line: &Line| TABLE.handled.is_match(&line.text);
    let above = tracebacks().next().map_or(last.at, |traceback| traceback.start);
    let is_handled = last.role == Role::Caught
        || log.lines[above.saturating_sub(1)..above].iter().chain(near().take(3)).any(says_handled);
    let has_advanced = log.advances_in(after.clone());
    let went_on = has_advanced || near().any(|line| TABLE.went_on.is_match(&line.text));
    // Without its first line a traceback may have been cut anywhere, so it is taken to be rooted too.
    let looks_uncaught = tracebacks().any(|traceback| {
        log.is_rooted(traceback) || (!traceback.has_header && traceback.exception.is_some())
    });
    if went_on && (!looks_uncaught || is_handled) {
        return Outcome::Survived;
    }
    let is_over = near()
        .any(|line| TABLE.fallout.iter().any(|kind| kind.ends_job && kind.pattern.is_match(&line.text)));
    let has_frames = tracebacks().any(|traceback| !traceback.frames.is_empty());
    match () {
        () if is_over => Outcome::Fatal,
        () if has_advanced && counts_on(log, last.at, after) => Outcome::Survived,
        () if looks_uncaught && has_frames && !is_handled => Outcome::Fatal,
        // The program said that it would try something else, and lived to fail again.
        () if is_handled && log.is_failure(next) => Outcome::Survived,
        () => Outcome::Unknown,
    }
}

/// In a paste, what follows a fence, a heading or the poster's words is another excerpt, not what happened next.
fn end_of_excerpt(lines: &[Line], after: Range<usize>) -> usize {
    let ends = |&at: &usize| {
        let text = lines[at].text.as_str();
        let starts_paragraph = lines[at - 1].text.is_empty() && text.starts_with(char::is_alphabetic);
        let is_unlogged_sentence =
            matches!(lines[at].label, Label::Prose | Label::Said) && lines[at].prefix.is_empty();
        text.starts_with("```")
            || text.starts_with("## ")
            || text.starts_with("### ")
            || (starts_paragraph && (text.ends_with(':') || is_unlogged_sentence))
    };
    after.clone().take(PASTE_LINES).find(ends).unwrap_or(after.end)
}

/// Whether the progress after a failure takes up the count from before it, as another job's would not.
fn counts_on(log: &Log<'_>, at: usize, after: Range<usize>) -> bool {
    let positions = |lines: &[usize]| {
        lines
            .iter()
            .filter_map(|&at| Some((progress::position(&log.lines[at])?, &log.lines[at].writer)))
            .collect::<Vec<_>>()
    };
    let earlier = log.progress_in(log.run(at).start..at);
    let earlier = positions(&earlier[earlier.len().saturating_sub(4)..]);
    let later = log.progress_in(after);
    let later = positions(&later[..later.len().min(4)]);
    let (Some(&(last, writer)), [(first, _), .., (then, later_writer)]) = (earlier.last(), later.as_slice())
    else {
        return false;
    };
    let is_steady = earlier.iter().chain(&later).map(|(position, _)| position).is_sorted();
    let strides = [&earlier, &later].into_iter().flat_map(|positions| positions.windows(2));
    let stride = strides.map(|pair| pair[1].0.1.saturating_sub(pair[0].0.1)).max().unwrap_or(0).max(1);
    let is_next = match first.0.saturating_sub(last.0) {
        0 => first.1.saturating_sub(last.1) <= stride.saturating_mul(MAX_STRIDES),
        epochs => epochs == 1,
    };
    is_steady && is_next && *then > last && writer == *later_writer && **writer == *log.lines[at].writer
}
