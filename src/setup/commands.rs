//! The commands that may have started the run: the one that it shows, or else those of its scripts.

use std::ops::Range;
use std::sync::Arc;

use super::files::{Files, folder, parts};
use crate::config::{File, Format, UNKNOWN};
use crate::incident::Scene;
use crate::libraries::LIBRARIES;
use crate::literal::Stems;
use crate::parse::traceback::Frame;
use crate::parse::words::contains_any;
use crate::place::file_name;
use crate::script::{self, Caller, Launch, Program};
use crate::settings::Settings;
use crate::shape::by_shape;
use crate::site::Text;
use crate::text::{Label, Line};

/// `docs/projects.md` states these for users.
const MAX_SCRIPTS: usize = 2000;
const MAX_FOLLOWED: usize = 256;
/// How many commands of one log are read, and how many lines each may have or be preceded by.
const MAX_TYPED: usize = 32;
const MAX_LINES: usize = 200;
const PREAMBLE_LINES: usize = 60;
/// How many lines that mention a launcher are looked at.
const MAX_SUSPECTS: usize = 2000;

/// A line without one of these starts no job.
static COMMANDS: Stems = Stems::new(&[
    "python",
    "torchrun ",
    "accelerate launch",
    "deepspeed ",
    ".sh",
    "batch ",
    "bsub ",
    "qsub ",
    "-cli ",
    "axolotl ",
    "tune run",
    "yolo ",
    "trl ",
    "swift ",
    "vllm serve",
]);

/// How the launches are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The log shows the command, or the user named the script.
    Given,
    /// They are those in the project that start the program that failed.
    Found,
    /// There are too many of those to go by.
    Many,
}

pub struct Commands {
    pub launches: Vec<Launch>,
    pub source: Source,
    /// A traceback shows which program failed.
    pub is_program_known: bool,
}

pub fn find(
    files: &Files<'_>,
    scene: &Scene<'_>,
    frames: &[Frame],
    recorded: Option<Launch>,
    settings: &mut Settings,
) -> Commands {
    let given = |launches| Commands { launches, source: Source::Given, is_program_known: !frames.is_empty() };
    let fitting = |launches: &[Launch]| -> Vec<Launch> {
        launches
            .iter()
            .filter(|it| frames.is_empty() || frames.iter().any(|frame| runs(&it.program, frame)))
            .cloned()
            .collect()
    };
    let shown = typed(files, scene);
    // A post may show other commands after the failure, such as one that works.
    let (before, after): (Vec<_>, Vec<_>) =
        shown.iter().partition(|(lines, _)| lines.start < scene.failure_at);
    let mut nearest = before.into_iter().rev().chain(after).map(|(_, launches)| fitting(launches));
    // A library's command may run a recipe that lies outside the library.
    let of_library = || {
        shown
            .iter()
            .map(|(_, launches)| launches)
            .rfind(|it| matches!(it[0].program, Program::Library(_)))
            .cloned()
    };
    let own = nearest.find(|launches| !launches.is_empty()).or_else(of_library);
    if own.is_some() {
        let lines: Vec<_> =
            shown.iter().flat_map(|(lines, _)| &scene.lines[lines.clone()]).map(|line| &line.place).collect();
        settings.withdraw(|setting| {
            !setting.spelling.is_empty()
                && setting.cites.iter().any(|cite| cite.place().is_some_and(|it| lines.contains(&it)))
        });
    }
    let named = outermost(files.scripts.iter().flat_map(|script| launches_of(files, script)).collect());
    // A script that the user names is the job's, whatever its program is called.
    let named = Some(fitting(&named)).filter(|fitting| !fitting.is_empty()).unwrap_or(named);
    let known = own.or(recorded.map(|launch| vec![launch]));
    let found = || outermost(fitting(&search(files, frames)));
    match known {
        Some(known) => {
            // A log shows the command with its variables filled in, and the script has the lines to change.
            let [typed] = &known[..] else { return given(known) };
            let is_the_one = named.len() == 1;
            let mut scripts =
                if named.is_empty() && typed.scripts.len() <= 1 { files.quietly(found) } else { named };
            scripts.retain(|script| typed.scripts.len() <= 1 && (is_the_one || script.may_be(typed)));
            match &scripts[..] {
                [script] => given(vec![typed.written_as(script)]),
                _ => given(known),
            }
        }
        None if !named.is_empty() => given(named),
        None => Commands { source: Source::Found, ..given(found()) },
    }
}

/// The parts of a frame's path as a command names them: a package runs as its `__main__.py`.
fn module_path(frame: &Frame) -> Vec<&str> {
    parts(frame.file.trim_end_matches(".py").trim_end_matches("__main__"))
}

/// Whether a frame lies in the program.
pub fn runs(program: &Program, frame: &Frame) -> bool {
    let own = module_path(frame);
    match program {
        Program::Library(name) => own.contains(name),
        Program::Python(path) => {
            let known = path.rsplit(UNKNOWN).next().unwrap_or(path).trim_end_matches(".py");
            let wanted: Vec<_> = parts(known).into_iter().filter(|part| *part != "..").collect();
            // A script may run from a copy, so only the end of an absolute path counts.
            let most =
                if path.starts_with(['/', '~', UNKNOWN]) || path.contains(':') { 1 } else { usize::MAX };
            (frame.is_users || wanted.len() > 1 || !path.ends_with(".py"))
                && !wanted.is_empty()
                && !own.is_empty()
                && own.iter().rev().zip(wanted.iter().rev()).take(most).all(|(one, other)| one == other)
        }
    }
}

fn follow(files: &Files<'_>, text: &Arc<Text>, is_known: bool) -> Vec<Launch> {
    let open = |name: &str, from: &Text| files.text(files.find(name, &[folder(&from.name)])?).cloned();
    script::launches(text, &Caller { is_known, open: &open }).unwrap_or_else(|| {
        files.note(format!("{} takes too long to follow, so its commands are unknown.", text.name));
        Vec::new()
    })
}

fn launches_of<'a>(files: &Files<'a>, script: &'a File) -> Vec<Launch> {
    files.text(script).map(|text| follow(files, text, false)).unwrap_or_default()
}

/// Leaves out what a script does by itself, if another one calls it.
fn outermost(mut launches: Vec<Launch>) -> Vec<Launch> {
    let called: Vec<Arc<str>> =
        launches.iter().flat_map(|it| it.scripts.iter().skip(1)).map(|it| it.name.clone()).collect();
    launches.retain(|launch| launch.scripts.first().is_none_or(|first| !called.contains(&first.name)));
    launches
}

/// The launches of the project's scripts that mention the failing program, or a script that does.
fn search(files: &Files<'_>, frames: &[Frame]) -> Vec<Launch> {
    let scripts: Vec<&File> = files.found(&[Format::Shell]).collect();
    let too_many = |count: usize| {
        files.note(format!(
            "{count} scripts may have started this run, so none was followed. Name the one that did."
        ));
        Vec::new()
    };
    match scripts.len() {
        0 => return Vec::new(),
        count if count > MAX_SCRIPTS => return too_many(count),
        _ => {}
    }
    let entries = frames.iter().filter(|frame| frame.is_users || frame.function == "<module>");
    let stems = entries.filter_map(|frame| module_path(frame).pop());
    let used =
        LIBRARIES.iter().filter(|(name, _)| frames.iter().any(|frame| runs(&Program::Library(name), frame)));
    let mut names: Vec<&str> =
        stems.take(16).chain(used.flat_map(|(_, library)| library.programs.iter().copied())).collect();
    let mention = |names: &[&str]| -> Vec<&File> {
        let mentions = |script: &&File| {
            frames.is_empty() || script.text().is_ok_and(|text| contains_any(&text.content, names))
        };
        scripts.iter().copied().filter(mentions).collect()
    };
    names.extend(mention(&names).into_iter().take(16).map(|script| file_name(&script.path)));
    match mention(&names) {
        scripts if scripts.len() > MAX_FOLLOWED => too_many(scripts.len()),
        scripts => scripts.into_iter().flat_map(|script| launches_of(files, script)).collect(),
    }
}

/// The commands among a log's lines, each with the jobs that it starts.
fn typed(files: &Files<'_>, scene: &Scene<'_>) -> Vec<(Range<usize>, Vec<Launch>)> {
    let (lines, mut found, mut tried) = (&scene.lines, Vec::<(Range<usize>, _)>::new(), 0);
    let suspects = lines.iter().enumerate().filter(|(_, line)| {
        line.label != Label::Frame && by_shape!(**line, |shape| COMMANDS.occur_in(shape) => bool)
    });
    for (at, line) in suspects.take(MAX_SUSPECTS) {
        if tried == MAX_TYPED || found.last().is_some_and(|(last, _)| at < last.end) {
            continue;
        }
        let Some(command) = command_in(line) else { continue };
        let mut text = preamble(&lines[..at]);
        text.push((line, command.to_owned()));
        let mut end = at + 1;
        for (next, line) in
            lines.iter().enumerate().skip(end).take(MAX_LINES).filter(|(_, line)| !line.text.is_empty())
        {
            let Some((_, last)) = text.last_mut() else { break };
            // A paste may have lost its backslashes.
            if !last.ends_with('\\') && !is_flag(&line.text)
                || line.text.contains("---")
                || line.text.starts_with("```")
                || line.label == Label::Frame
            {
                break;
            }
            *last = format!("{} \\", last.trim_end_matches('\\'));
            text.push((line, line.text.trim_end_matches('`').to_owned()));
            end = next + 1;
        }
        tried += 1;
        let launches =
            follow(files, &Text::pasted(text.iter().map(|(line, text)| (*line, text.as_str()))), true);
        found.extend((!launches.is_empty()).then_some((at..end, launches)));
    }
    found
}

fn is_flag(line: &str) -> bool {
    line.trim_start().strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// A line from where its command begins, behind any prompt or label.
fn command_in(line: &Line) -> Option<&str> {
    let text = line.text.as_str();
    let starts = text.char_indices().take(300).filter(|&(_, c)| c.is_ascii_alphabetic() || "/.$".contains(c));
    let mut starts =
        starts.map(|(at, _)| at).filter(|&at| at == 0 || text[..at].ends_with([' ', '>', '!', '`', '*']));
    let start = starts.find(|&at| {
        let (word, rest) = text[at..].split_once(' ').unwrap_or((&text[at..], ""));
        let is_assignment = word.split_once('=').is_some_and(|(name, _)| {
            name.len() > 3 && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        });
        let is_script = word.starts_with("./") && Format::of_name(word) == Some(Format::Shell);
        is_script || !rest.is_empty() && (is_assignment || script::starts_job(word))
    })?;
    let (before, command) = text.split_at(start);
    match before.ends_with('`') {
        true => command.split('`').next(),
        // A sentence goes on behind its command, and a commented command is not run.
        false => Some(command)
            .filter(|_| line.label != Label::Prose && line.label != Label::Code || before.trim().len() <= 1)
            .filter(|_| before.trim() != "#"),
    }
}

/// The assignments and directives that were pasted above a command.
fn preamble<'a>(above: &[&'a Line]) -> Vec<(&'a Line, String)> {
    let counts = |line: &&&Line| {
        let text = line.text.trim().trim_start_matches("+ ").trim_start_matches("export ");
        let assigns = text
            .split_once('=')
            .is_some_and(|(name, _)| !name.is_empty() && name.bytes().all(crate::parse::words::is_word_byte));
        let is_closed = ['"', '\'', '`'].iter().all(|&quote| text.matches(quote).count() % 2 == 0)
            && [('(', ')'), ('{', '}')]
                .iter()
                .all(|&(open, close)| text.matches(open).count() == text.matches(close).count());
        (assigns && is_closed && !text.contains(".py") || Format::of("", text) == Some(Format::Shell))
            && line.label != Label::Frame
    };
    let near = above[above.len().saturating_sub(PREAMBLE_LINES)..].iter().filter(counts);
    near.map(|line| (*line, line.text.trim().trim_start_matches("+ ").to_owned())).collect()
}
