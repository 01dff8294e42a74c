//! A command that starts a job: its program, what stands in front of that, and what it asks of a scheduler.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::Word;
use crate::config::{Format, UNKNOWN};
use crate::libraries::{self, LIBRARIES, Statement};
use crate::place::{Place, file_name};
use crate::settings::{Origin, Setting};
use crate::site::{Site, Text};
use crate::table::table;

/// The table explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'static"))]
struct Table {
    wrappers: Vec<&'static str>,
    modules: Vec<&'static str>,
    scheduler: Vec<Scheduler>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scheduler {
    name: &'static str,
    directive: &'static str,
    commands: Vec<&'static str>,
    unit: Option<&'static str>,
    resources: Vec<Statement>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table!("launchers"));

#[derive(Debug, Clone)]
pub struct Launch {
    pub program: Program,
    /// The command of the outermost script that leads to it.
    pub site: Site,
    /// `torchrun`, `accelerate` or `deepspeed`, with its options.
    pub launcher: Vec<Word>,
    pub arguments: Vec<Word>,
    pub environment: Vec<(String, Word)>,
    /// All that stands in front of the program, and of each script on the way to it.
    pub(super) asked: Vec<Word>,
    /// Where the script changed to; empty if it did not.
    pub folder: String,
    /// The scripts that led to it, outermost first.
    pub scripts: Vec<Arc<Text>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// A file's path, or a module's without the extension.
    Python(String),
    /// A row of `libraries.toml`.
    Library(&'static str),
}

pub enum Start {
    Script(Word),
    Program(Program),
}

/// Whether a command that begins with this word may start a job.
pub fn starts_job(word: &str) -> bool {
    let name = file_name(word);
    runs_python(name) || library_of(name).is_some() || TABLE.wrappers.contains(&name)
}

/// Whether this is Python or a launcher, and so runs the file or the module that follows it.
pub fn runs_python(word: &str) -> bool {
    let name = file_name(word);
    is_python(name) || is_launcher(name)
}

/// The script of a command line.
pub fn started_by(text: &str) -> Option<&str> {
    if !text.contains(".py") {
        return None;
    }
    let mut tokens = text.split_whitespace().map(|token| token.trim_matches(['*', '`', '!', '$']));
    tokens.find(|token| runs_python(after_prompt(token)))?;
    tokens.find(|token| token.ends_with(".py")).map(file_name)
}

/// Windows puts no space after its prompt.
fn after_prompt(word: &str) -> &str {
    word.rsplit('>').next().unwrap_or(word)
}

fn is_python(name: &str) -> bool {
    matches!(
        name.trim_end_matches(".exe").trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
        "python" | "ipython"
    )
}

fn is_launcher(name: &str) -> bool {
    libraries::commands().any(|command| command.split(' ').next() == Some(name)) && library_of(name).is_none()
        || TABLE.modules.contains(&name)
}

fn library_of(name: &str) -> Option<&'static str> {
    LIBRARIES.iter().find(|(_, library)| library.programs.contains(&name)).map(|(name, _)| *name)
}

/// What stands in front of the program or script that a command starts, that itself, and its arguments.
pub fn split(typed: Vec<Word>) -> Option<(Vec<Word>, Start, Vec<Word>)> {
    let first = &typed.first()?.text;
    let is_file = matches!(Format::of_name(first), Some(Format::Python | Format::Shell));
    (starts_job(first) || is_file || first.ends_with(UNKNOWN)).then_some(())?;
    let mut words = unquoted(typed);
    let python = words.iter().position(|word| runs_python(&word.text));
    let (at, start) = words.iter().enumerate().find_map(|(at, word)| {
        let before = at.checked_sub(1).map_or("", |before| &words[before].text);
        let program = match Format::of_name(&word.text) {
            _ if word.text.starts_with('-') || word.text.contains('=') => return None,
            Some(Format::Shell) => return Some((at, Start::Script(word.clone()))),
            Some(Format::Python) => Program::Python(word.text.clone()),
            _ if matches!(before, "-m" | "--module")
                && !TABLE.modules.contains(&&*word.text)
                && python.is_some_and(|python| python < at) =>
            {
                Program::Python(word.text.replace('.', "/"))
            }
            // An environment or a job may be named after a library.
            _ if at > 0 && (before.starts_with('-') || before == "activate" || before == "install") => {
                return None;
            }
            _ => Program::Library(library_of(file_name(&word.text))?),
        };
        Some((at, Start::Program(program)))
    })?;
    let arguments = words.split_off(at + 1);
    words.pop();
    Some((words, start, arguments))
}

/// Takes apart the commands that `eval`, `bash -c` and `sbatch --wrap` are given as one word.
fn unquoted(typed: Vec<Word>) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    for word in typed {
        let follows = |option: &str| words.last().is_some_and(|before| before.text == option);
        let in_shell = || words.iter().rev().take(3).any(|before| file_name(&before.text).ends_with("sh"));
        let is_command = words.first().is_some_and(|first| first.text == "eval")
            || follows("--wrap")
            || (follows("-c") || follows("-lc")) && in_shell();
        let word = if word.text.starts_with("--wrap=") {
            word.after("--wrap=".len())
        } else if is_command {
            word
        } else {
            words.push(word);
            continue;
        };
        words.extend(word.fields().filter(|field| field.text != "\\").map(|field| {
            let bare = field.text.trim_start_matches(['\'', '"']);
            let start = field.text.len() - bare.len();
            field.slice(start..start + bare.trim_end_matches(['\'', '"', ';']).len())
        }));
    }
    words
}

/// The words from the last of PyTorch's launchers on.
pub fn launcher(mut front: Vec<Word>) -> Vec<Word> {
    let is_command = |at: &usize| {
        is_launcher(file_name(&front[*at].text)) && (*at == 0 || !front[at - 1].text.starts_with("--"))
    };
    (0..front.len()).rfind(is_command).map_or(Vec::new(), |at| front.split_off(at))
}

impl Launch {
    /// A program that a tracker noted, where `-m NAME` stands for a module.
    pub fn of_program(program: &Word, arguments: Vec<Word>) -> Option<Self> {
        let module = program.text.strip_prefix("-m ").map(|module| module.replace('.', "/"));
        Some(Self {
            program: Program::Python(module.unwrap_or_else(|| program.text.clone())),
            site: program.site()?,
            launcher: Vec::new(),
            arguments,
            environment: Vec::new(),
            asked: Vec::new(),
            folder: String::new(),
            scripts: Vec::new(),
        })
    }

    /// Where the outermost script starts it.
    pub fn place(&self) -> Place {
        self.site.place()
    }

    /// Whether a script's launch could have had the arguments of the one that was seen.
    pub fn may_be(&self, seen: &Launch) -> bool {
        let is_open = |word: &Word| !word.is_known() || word.site().is_some_and(|site| site.is_guess);
        self.arguments.len() == seen.arguments.len()
            && self
                .arguments
                .iter()
                .zip(&seen.arguments)
                .all(|(own, seen)| own.text == seen.text || is_open(own))
    }

    /// The same, with what the script that started it adds: its resources, and the places of the words.
    pub fn written_as(&self, script: &Launch) -> Self {
        let placed = |own: &[Word], written: &[Word]| -> Vec<Word> {
            let same = |(at, word): (usize, &Word)| {
                written
                    .get(at)
                    .filter(|it| it.text == word.text)
                    .map_or_else(|| word.clone(), Word::confirmed)
            };
            own.iter().enumerate().map(same).collect()
        };
        Self {
            launcher: if self.launcher.is_empty() {
                script.launcher.clone()
            } else {
                placed(&self.launcher, &script.launcher)
            },
            arguments: placed(&self.arguments, &script.arguments),
            environment: [&script.environment[..], &self.environment].concat(),
            asked: [&script.asked[..], &self.asked].concat(),
            ..script.clone()
        }
    }

    /// The GPUs of one machine in DeepSpeed's `--include localhost:0,1`.
    pub fn included_gpus(&self) -> Option<Word> {
        let launcher = Word::joined(&self.launcher);
        let hosts = launcher.after(launcher.text.find("--include")? + "--include".len());
        let hosts = hosts.fields().next().filter(|hosts| !hosts.text.contains('@'))?;
        Some(hosts.after(hosts.text.find(':')? + 1))
    }

    /// What the job asks of a scheduler, the weakest first.
    pub fn resources(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        for scheduler in &TABLE.scheduler {
            let directives = self.scripts.iter().flat_map(|script| {
                let lines =
                    script.lines().filter(|(_, line)| line.trim_start().starts_with(scheduler.directive));
                lines.map(move |(start, line)| {
                    let line = line
                        .trim_end()
                        .rsplit_once(" #")
                        .filter(|(own, _)| !own.trim().is_empty())
                        .map_or(line, |(own, _)| own);
                    Word::new(line, script.site(start..start + line.len()))
                })
            });
            let is_asked =
                |words: &&Word| words.text.split(' ').any(|word| scheduler.commands.contains(&word));
            for line in directives.take(256).chain(self.asked.iter().filter(is_asked).cloned()) {
                settings.extend(
                    line.site().map(|site| {
                        Setting::new("scheduler", scheduler.name, Origin::Configured, site.cite())
                    }),
                );
                settings.extend(
                    scheduler.resources.iter().filter_map(|resource| scheduler.read(resource, &line)),
                );
            }
        }
        settings
    }
}

impl Scheduler {
    fn read(&self, resource: &Statement, line: &Word) -> Option<Setting> {
        let word = line.slice(resource.pattern.captures(&line.text)?.get_group(1)?.range());
        let mut value = word.text.to_uppercase();
        if resource.key.starts_with("ram") {
            if value.ends_with(|c: char| c.is_ascii_digit()) {
                value += self.unit?;
            }
            value.extend((!value.ends_with('B')).then_some('B'));
        }
        let site = word.site()?;
        let origin = if site.is_guess { Origin::Presumed } else { Origin::Configured };
        Some(Setting::new(resource.key, value, origin, site.cite()))
    }
}
