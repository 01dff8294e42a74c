//! A crash without an error line: one that its asker describes, or whose traceback is cut short.

use super::{Incident, Scene};
use crate::fact::Supplied;
use crate::parse::ParsedLog;
use crate::parse::failure::Failure;
use crate::report::{Backend, Resource};

/// Within how many lines of its last frame's heading a log must end, to be taken for a crash without a word said.
const LAST_LINES: usize = 10;
const PLAINLY_MEMORY: [&str; 4] = ["said.ran_out", "said.killed", "said.memory.grows", "said.memory.host"];
pub const DESCRIBED: &str = "described";
const CUT: &str = "cut-traceback";

/// `has_other_error`: the logs end with another exception.
pub fn find<'a>(
    logs: &[&'a ParsedLog],
    supplied: &[&Supplied],
    has_other_error: bool,
) -> Option<Incident<'a>> {
    let statements = logs.iter().flat_map(|log| &log.account.statements);
    let statements = statements.filter(|said| !supplied.iter().any(|it| it.denies(said.fact)));
    let said = |start: &str| statements.clone().find(|said| said.fact.starts_with(start));
    let of_trouble = || ["said.memory.", "said.fails.", "said.depends."].into_iter().find_map(said);
    // Another exception is often only what became of a job without memory.
    let described = PLAINLY_MEMORY.into_iter().find_map(said);
    let described = described.or_else(|| of_trouble().filter(|_| !has_other_error));

    let scene = Scene::whole(logs);
    let is_post = logs.iter().any(|log| !log.account.lines.is_empty());
    let (place, reach) = match described {
        Some(said) => (&said.place, usize::MAX),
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
