//! Turns a fix into edits of the places that set its values. An edit is right or absent, and then there is a reason.
//!
//! `option` changes a setting where it stands, and `addition` gives it a place if it has none. `config`, `command`
//! and `python` know how each kind of text is written. All give `splice`s, and `apply` makes edits in a file's bytes.

mod addition;
pub mod apply;
mod command;
mod config;
mod option;
mod python;
mod splice;

pub use self::option::{Literal, is_settable};
use self::python::Modules;
use self::splice::Splice;
use crate::fact::Facts;
use crate::facts::Gathered;
use crate::report::Edit;
use crate::settings::names;
use crate::source::Program;

/// Why there is no edit, as a clause for the user.
type Obstacle = String;

/// One thing that a fix does.
#[derive(Debug, Clone)]
pub enum Wish {
    /// `name` is a setting's or a fact's, and `option` what the job's library calls it.
    Set {
        name: String,
        option: Option<String>,
        value: Literal,
    },
    /// A keyword for every call of one of these names, which spaces separate.
    Pass {
        calls: String,
        name: String,
        value: Literal,
    },
    Export(String, String),
    /// The mechanical change at each place that a fact about the code cites.
    Correct(String),
}

impl Wish {
    /// A library's option, which stands for a setting if the readers know its name.
    pub fn switch(option: String, value: Option<String>) -> Self {
        let known =
            names::look_up(option.rsplit('.').next().unwrap_or_default()).filter(|it| !it.for_evaluation);
        let name = known.map_or(&*option, |known| known.key).to_owned();
        Self::Set { name, option: Some(option), value: value.as_deref().map_or(Literal::Bare, Literal::read) }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub edits: Vec<Edit>,
    /// The typed command, corrected.
    pub command: Option<String>,
    /// Why it does nothing, or else why it leaves out the accumulation.
    pub obstacle: Option<Obstacle>,
}

pub struct Editor<'a> {
    known: &'a Gathered,
    program: &'a Program,
    modules: Modules<'a>,
}

impl<'a> Editor<'a> {
    pub fn new(known: &'a Gathered, program: &'a Program) -> Self {
        Self { known, program, modules: Modules::new(program) }
    }

    pub fn known(&self) -> &'a Gathered {
        self.known
    }

    pub fn facts(&self) -> &'a Facts {
        &self.known.facts
    }

    pub fn plan(&self, wishes: &[Wish]) -> Plan {
        let whole = self.fulfil(wishes.iter());
        // A smaller batch is worth having without its accumulation, but DeepSpeed insists on their product.
        let is_needed = |wish: &&Wish| {
            !matches!(wish, Wish::Set { name, .. } if name == "accumulation")
                || self.known.facts.holds("uses.deepspeed")
        };
        whole.unwrap_or_else(|obstacle| match self.fulfil(wishes.iter().filter(is_needed)) {
            Ok(plan) => Plan { obstacle: Some(obstacle), ..plan },
            Err(obstacle) => Plan { obstacle: Some(obstacle), ..Plan::default() },
        })
    }

    fn fulfil<'w>(&self, wishes: impl Iterator<Item = &'w Wish>) -> Result<Plan, Obstacle> {
        let mut splices = Vec::new();
        for wish in wishes {
            splices.extend(match wish {
                Wish::Set { name, option, value } => self.set(name, option.as_deref(), value)?,
                Wish::Pass { calls, name, value } => self.modules.pass(calls, name, value)?,
                Wish::Export(name, value) => self.export(name, value)?,
                Wish::Correct(fact) => self.correct(fact)?,
            });
        }
        let (typed, saved): (Vec<_>, Vec<_>) = splices.into_iter().partition(|it| self.is_typed(&it.text));
        match (typed.first(), saved.first()) {
            // Whoever applies the edits and repeats the old command would get half of the fix.
            (Some(_), Some(other)) => {
                Err(format!("part of it is in the command, and part in {}", other.text.name))
            }
            (Some(first), None) => {
                Ok(Plan { command: Some(command::corrected(&first.text, &typed)?), ..Plan::default() })
            }
            (None, _) => Ok(Plan { edits: self.checked(saved)?, ..Plan::default() }),
        }
    }

    /// The edits, if each file still parses with them.
    fn checked(&self, splices: Vec<Splice>) -> Result<Vec<Edit>, Obstacle> {
        let mut edits = Vec::new();
        for splices in splice::by_text(splices) {
            let text = &splices[0].text;
            let module = self.modules.with_text(text);
            if module.is_none() && !text.is_file() {
                return Err(format!("it is set in pasted text, at {}", splices[0].place()));
            }
            let changed = splices[0].range.start..splices[splices.len() - 1].range.end;
            let parses = match module {
                Some(module) => splice::within(module.around(changed), &splices)
                    .is_some_and(|it| crate::source::parse(&it).is_ok()),
                None => splice::spliced(&splices).is_some_and(|it| config::parses(text, it)),
            };
            let made = parses.then(|| splice::edits(&splices, module.is_some()));
            edits.extend(made.flatten().ok_or_else(|| unusual(&splices[0].place()))?);
        }
        Ok(edits)
    }
}

fn unusual(place: &crate::place::Place) -> Obstacle {
    format!("{place} is written in a way that is not safe to edit")
}
