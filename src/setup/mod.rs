//! Works out which command and which configurations this run used, and adds their settings.
//!
//! `commands` finds the launches that may be the run's. For each, `candidate` lays the `options` over the files that
//! they or the `code` name, which `compose` and `hydra` put together. `agree` keeps what all candidates share.

mod agree;
mod candidate;
mod code;
mod commands;
mod compose;
mod files;
mod hydra;
mod options;
mod records;

use self::candidate::Context;
use self::code::Code;
use self::files::Files;
use crate::config::Node;
use crate::incident::Scene;
use crate::input::Inputs;
use crate::script::Launch;
use crate::settings::Settings;
use crate::source::Program;

/// How the run was started, if it can have been in only one way.
#[derive(Default)]
pub struct Used {
    pub launch: Option<Launch>,
    /// The job's configuration, with the command's options laid over it.
    pub tree: Option<Node>,
    /// The command and all that it names were read, so what they do not set had its default.
    pub is_complete: bool,
    /// All that, if nothing shows that the project's one command is the run's.
    guess: Option<Box<Used>>,
}

impl Used {
    /// Good enough to work out figures by, but not to change files by.
    pub fn likely(&self) -> &Self {
        self.guess.as_deref().unwrap_or(self)
    }
}

/// `settings` holds what the log printed. Also returns notes for the user.
pub fn record(
    inputs: &Inputs<'_>,
    scene: &Scene<'_>,
    program: &Program,
    settings: &mut Settings,
) -> (Used, Vec<String>) {
    let files = Files::of(inputs);
    let frames = inputs.failed.as_ref().map_or(&scene.frames, |failed| &failed.frames);
    let recorded = records::record(&files, settings);
    let mut commands = commands::find(&files, scene, frames, recorded, settings);
    agree::give_up_on_many(&mut commands, &files, settings);
    let context = Context { files: &files, code: Code::of(program, &files, frames), commands: &commands };
    let used = agree::record(context.candidates(), &context, settings);
    (used, files.into_notes())
}
