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
use crate::incident::Scene;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::source::Program;

/// `settings` holds what the log printed. Returns notes for the user.
pub fn record(
    inputs: &Inputs<'_>,
    scene: &Scene<'_>,
    program: &Program,
    settings: &mut Settings,
) -> Vec<String> {
    let files = Files::of(inputs);
    let frames = inputs.failed.as_ref().map_or(&scene.frames, |failed| &failed.frames);
    let recorded = records::record(&files, settings);
    let mut commands = commands::find(&files, scene, frames, recorded, settings);
    agree::give_up_on_many(&mut commands, &files, settings);
    let context = Context { files: &files, code: Code::of(program, &files, frames), commands: &commands };
    agree::record(context.candidates(), &context, settings);
    files.into_notes()
}
