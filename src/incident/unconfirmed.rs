//! A crash without an error line: one that its asker describes, or whose traceback is cut short.

use super::{Incident, Scene};
use crate::fact::Supplied;
use crate::parse::ParsedLog;
use crate::parse::failure::Failure;
use crate::parse::signature::TABLE;
use crate::place::Place;
use crate::report::{Backend, Exception, Resource};
use crate::said::{self, Statement};

/// Within how many lines of its last frame's heading a log must end, to be taken for a crash without a word said.
const LAST_LINES: usize = 10;
const PLAINLY_MEMORY: [&str; 4] = ["said.ran_out", "said.killed", "said.memory.grows", "said.memory.host"];
pub const DESCRIBED: &str = "described";
const CUT: &str = "cut-traceback";

pub fn find<'a>(
    logs: &[&'a ParsedLog],
    supplied: &[&Supplied],
    last: Option<&Exception>,
) -> Option<Incident<'a>> {
    let tells_of_lack = last.is_some_and(|last| TABLE.lacking.is_match(&last.message));
    let has_other_error = !tells_of_lack && last.is_some_and(|last| !may_be_cut_short(last));
    let statements = logs.iter().flat_map(|log| &log.account.statements);
    let is_struck = |said: &&Statement| supplied.iter().any(|it| it.denies(said.fact));
    let (any_struck, statements) =
        (statements.clone().any(|it| is_struck(&it)), statements.filter(|it| !is_struck(it)));
    let said = |start: &str| statements.clone().find(|said| said.fact.starts_with(start));
    let of_trouble = || ["said.memory.", "said.fails.", "said.depends."].into_iter().find_map(said);
    // Another exception is often only what became of a job without memory.
    let described = PLAINLY_MEMORY.into_iter().find_map(said).map(|said| &said.place);
    let vaguely = || {
        of_trouble().map(|said| &said.place).or_else(|| mention(logs, tells_of_lack).filter(|_| !any_struck))
    };
    let described = described.or_else(|| vaguely().filter(|_| !has_other_error));

    let scene = Scene::whole(logs);
    let is_post = logs.iter().any(|log| !log.account.lines.is_empty());
    let (place, reach) = match described {
        Some(place) => (place, usize::MAX),
        None => (
            &scene.frames.last().filter(|_| !has_other_error)?.place,
            if is_post { usize::MAX } else { LAST_LINES },
        ),
    };
    let line = scene.lines.iter().rev().take(reach).find(|line| line.place == *place)?;
    let is_host = said("said.memory.host").is_some() && said("said.memory.device").is_none();
    let (backend, resource) =
        if is_host { (Backend::Host, Resource::Host) } else { (Backend::Cuda, Resource::Device) };
    let kind = if described.is_some() { DESCRIBED } else { CUT }.to_owned();
    let failure = Failure { kind, backend, resource, uncertain: true, ..Failure::default() };
    Some(Incident::stand_in(failure, line, scene))
}

/// A notebook's heading and a re-raise name the class ahead of the message, which the paste may lack.
fn may_be_cut_short(Exception { name, message, .. }: &Exception) -> bool {
    let is_likely = |name: &str| name.ends_with("OutOfMemoryError") || name == "RuntimeError";
    is_likely(name) && (message.is_empty() || message.starts_with("Caught "))
}

/// Where the asker speaks of memory at all, if only to guess or to quote. If it `is_implied`, any of their lines will do.
fn mention<'a>(logs: &[&'a ParsedLog], is_implied: bool) -> Option<&'a Place> {
    let mut lines = logs.iter().flat_map(|log| log.account.lines.iter().map(|&at| &log.document.lines[at]));
    Some(&lines.find(|line| is_implied || said::mentions_memory(&line.text))?.place)
}
