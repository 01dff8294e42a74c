//! Facts and settings from the asker's own words.

use std::collections::HashSet;
use std::sync::Arc;

use crate::fact::{Basis, Cite, Facts, Value};
use crate::incident::Scene;
use crate::memory::known_models;
use crate::parse::ParsedLog;
use crate::place::Place;
use crate::report::Statement;
use crate::said::{self, Concepts};
use crate::settings::{Origin, Setting, Settings};
use crate::size::GIB;
use crate::text::Line;

#[derive(Default)]
pub struct Heard {
    pub statements: Vec<Statement>,
    pub concepts: Concepts,
    /// The lines of the statements that the user has struck out by supplying them as false. Nothing in them counts.
    pub struck: Vec<Place>,
}

impl Heard {
    /// A greeting around a log does not make it a post.
    pub fn says_something(&self) -> bool {
        !self.statements.is_empty()
    }
}

pub fn record(logs: &[&ParsedLog], scene: &Scene<'_>, settings: &mut Settings, facts: &mut Facts) -> Heard {
    let mut posts = Vec::from_iter(logs.iter().filter(|log| !log.account.lines.is_empty()));
    if !posts.is_empty() {
        let files = scene.lines.chunk_by(|one, next| one.place.file == next.place.file);
        let files: HashSet<_> = files.map(|lines| &lines[0].place.file).collect();
        posts.retain(|log| files.contains(&log.document.name));
    }
    if let Some(first) = posts.first() {
        let post = Value::Lines(Arc::new(Line::searchable(scene.lines.iter().copied())));
        facts.set("post", post, [cite(&first.document.lines[first.account.lines[0]].place)]);
    }
    let mut heard = Heard::default();
    for log in posts {
        heard.concepts.extend(log.account.concepts.clone());
        for said in &log.account.statements {
            match facts.get(said.fact) {
                None => heard.statements.push(accept(said, settings, facts)),
                Some(supplied) if !supplied.holds() => heard.struck.push(said.place.clone()),
                Some(_) => {}
            }
        }
        let lines = log.account.lines.iter().map(|&at| &log.document.lines[at]);
        let mut names = lines.filter_map(|line| Some((known_models::named_in(&line.text)?, &line.place)));
        if let Some((name, place)) = names.next().filter(|_| facts.get(said::MODEL).is_none()) {
            facts.set(said::MODEL, Value::Flag(true), [cite(place)]);
            settings.add(Setting::new("model", &name, Origin::Said, cite(place)));
            heard.statements.push(statement(said::MODEL, format!("The model: {name}"), place));
        }
    }
    heard.concepts.retain(|_, place| !heard.struck.contains(place));
    heard
}

fn accept(said: &said::Statement, settings: &mut Settings, facts: &mut Facts) -> Statement {
    facts.set(said.fact, Value::Flag(true), [cite(&said.place)]);
    let mut text = said.kind.about.to_owned();
    if let Some(setting) = &said.kind.setting {
        let value = setting.is.map(|is| is.to_string()).unwrap_or_else(|| {
            let numbers = said.numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" × ");
            text = format!("{}: {numbers}", text.trim_end_matches('.'));
            numbers
        });
        settings.add(Setting::new(setting.key, value, Origin::Said, cite(&said.place)));
    }
    statement(said.fact, text, &said.place)
}

/// The sizes that count only where no message and no model's name gives them.
pub fn fill_gaps(settings: &Settings, facts: &mut Facts) {
    let number = |key| settings.best(key, |value| value.parse::<f64>().ok());
    if let Some((size, setting)) = number("card").filter(|_| facts.text("resource") == Some("device")) {
        facts.set("capacity", Value::Size(size * GIB as f64), setting.cites.clone());
    }
    if let Some((count, setting)) =
        number("billions").filter(|_| facts.get("model").is_none_or(|it| !it.is_firm()))
    {
        facts.set("model.parameters", Value::Number((count * 1e9).round()), setting.cites.clone());
    }
}

fn cite(place: &Place) -> Cite {
    Cite { basis: Basis::Said, ..place.into() }
}

fn statement(fact: &str, text: String, place: &Place) -> Statement {
    Statement { fact: fact.to_owned(), text, file: place.file.to_string(), line: place.line }
}
