//! What each of a dump's stacks was doing, and in which line of the user's.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::libraries;
use crate::parse::traceback::{self, Frame};
use crate::place::Place;
use crate::report::Phase;
use crate::scan::pickle::dump::{self, Dump};

/// A file, as an index of the dump's texts, and a line in it.
pub type Site = (u32, u32);

#[derive(Debug, Clone, Copy, Default)]
pub struct Meaning {
    /// The outermost kind of work, and the innermost.
    pub phase: Option<Phase>,
    pub pass: Option<Phase>,
    /// A frame is a training loop's.
    pub trains: bool,
    /// Its innermost work is a model's forward code, which checkpointing also runs within the backward pass.
    pub in_model: bool,
    pub has_python: bool,
    /// The innermost line outside libraries.
    pub site: Option<Site>,
    pub call: Option<Call>,
}

impl Meaning {
    pub fn in_backward(self) -> Self {
        Self { phase: Some(Phase::Backward), pass: Some(Phase::Backward), ..self }
    }
}

/// A call of the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    /// The line outside libraries that made it.
    pub site: Site,
    /// A hash of the frames that led there.
    path: u64,
}

/// One for each of the dump's stacks.
pub fn meanings(dump: &Dump, place: &Place) -> Vec<Meaning> {
    let mut own_files = FxHashMap::default();
    let is_own: Vec<bool> = (dump.frames.iter())
        .map(|frame| *own_files.entry(frame.file).or_insert_with(|| is_own(&dump.texts[frame.file as usize])))
        .collect();
    // Stacks that differ only in their line numbers do the same work.
    let mut works = FxHashMap::default();
    let of = |stack: &dump::Stack| {
        let frame = |&index: &u32| dump.frames[index as usize];
        let site = |frames: &[u32]| {
            frames.iter().find(|&&index| is_own[index as usize]).map(frame).map(|it| (it.file, it.line))
        };
        let functions: Vec<_> = stack.frames.iter().map(frame).map(|it| (it.file, it.function)).collect();
        let mut meaning: Meaning =
            *works.entry(functions).or_insert_with(|| work(&frames(dump, stack, place)));
        if stack.in_backward {
            meaning = meaning.in_backward();
        }
        let model =
            stack.frames.iter().rposition(|it| dump.texts[frame(it).function as usize] == "_call_impl");
        let outside = model.map(|at| &stack.frames[at..]);
        let call = outside
            .and_then(|frames| Some(Call { site: site(frames)?, path: FxBuildHasher.hash_one(frames) }));
        Meaning { site: site(&stack.frames), call, ..meaning }
    };
    dump.stacks.iter().map(of).collect()
}

/// A copy of a library that lies among the user's files is theirs to change, and its lines say more than their caller's.
fn is_own(file: &str) -> bool {
    let module = libraries::module_of(file);
    let is_copy = !module.is_empty() && !module.starts_with("torch.") && !file.contains("-packages");
    is_copy || traceback::is_users(file)
}

fn work(frames: &[Frame]) -> Meaning {
    let activity = traceback::activity(frames);
    // A traceback shows these by their statements, which a snapshot lacks.
    let builds =
        |frame: &Frame| frame.is_in("torch.nn.modules") && ["_apply", "__init__"].contains(&&*frame.function);
    let load = frames.iter().any(builds).then_some(Phase::Load);
    let meaning = Meaning {
        phase: activity.phase.or(load),
        pass: activity.pass.or(load),
        trains: frames.iter().any(traceback::is_training),
        in_model: activity.pass == Some(Phase::Forward),
        has_python: !frames.is_empty(),
        ..Meaning::default()
    };
    // Only the autograd engine's thread enters Python through these.
    let is_called_back =
        |frame: &Frame| frame.is_in("torch.autograd.function") || frame.is_in("torch.utils.checkpoint");
    if frames.first().is_some_and(is_called_back) { meaning.in_backward() } else { meaning }
}

/// A stack as a traceback would give it, outermost first.
pub fn frames(dump: &Dump, stack: &dump::Stack, place: &Place) -> Vec<Frame> {
    let frame = |&index: &u32| {
        let dump::Frame { file, function, line } = dump.frames[index as usize];
        let file = &dump.texts[file as usize];
        Frame {
            file: file.clone(),
            line: Some(line),
            function: dump.texts[function as usize].clone(),
            code: String::new(),
            context: Vec::new(),
            is_users: traceback::is_users(file),
            module: libraries::module_of(file),
            place: place.clone(),
        }
    };
    stack.frames.iter().rev().map(frame).collect()
}
