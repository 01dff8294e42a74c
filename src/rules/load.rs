//! Reads a rule file and checks everything in it that could otherwise fail silently.

use toml::de::{DeTable, DeValue};

use super::error::RuleError;
use super::file::{Ask, FORMAT, FixClause, RuleFile, WontHelpClause};
use super::shared::REMEDIES;
use super::spell::Assignment;
use super::wish::Edited;
use crate::error::suggestion;
use crate::fact::{Expression, Jobs, Kind, Supplied, Template, kind_name, vocabulary};
use crate::toml_hint::paste_hint;

const MAX_WEIGHT: f64 = 100.0;
/// A shorter literal would match on most lines of a large log.
const MIN_TRIGGER_BYTES: usize = 4;

/// What is wrong, and at which key.
#[derive(Debug)]
pub struct Fault {
    /// The array of tables and the index in it.
    clause: Option<(&'static str, usize)>,
    key: &'static str,
    message: String,
}

pub type Checked = Result<(), Fault>;

pub fn load(name: &str, text: &str) -> Result<RuleFile, RuleError> {
    let error = |offset: usize, message: String| RuleError {
        file: name.to_owned(),
        line: 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count(),
        message,
    };
    let toml_error =
        |fault: toml::de::Error| error(fault.span().map_or(0, |span| span.start), reword(fault.message()));
    let syntax_error = |fault: toml::de::Error| {
        let offset = fault.span().map_or(0, |span| span.start);
        error(offset, format!("{}{}", fault.message().trim_end(), paste_hint(text, offset)))
    };
    let document = DeTable::parse(text).map_err(syntax_error)?.into_inner();
    // A later layout's keys would otherwise be reported as misspelt.
    if let Some(format) = document.get("format")
        && let DeValue::Integer(number) = format.get_ref()
        && number.as_str().parse().is_ok_and(|number: u32| number > FORMAT)
    {
        return Err(error(
            format.span().start,
            format!("format {number} needs a newer whyoom; this one reads {FORMAT}"),
        ));
    }
    let file: RuleFile = toml::from_str(text).map_err(toml_error)?;
    check(&file).map_err(|fault| error(offset(&document, &fault).unwrap_or(0), fault.message))?;
    Ok(file)
}

/// Adds a suggestion to serde's "unknown field `x`, expected one of `a`, `b`".
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(word) if message.starts_with("unknown") => format!("{message}{}", suggestion(word, quoted)),
        _ => message
            .trim_end()
            .replace("expected f64", "expected a number")
            .replace("expected u32", "expected a whole number"),
    }
}

fn offset(document: &DeTable<'_>, fault: &Fault) -> Option<usize> {
    let Some((section, index)) = fault.clause else {
        return Some(document.get(fault.key)?.span().start);
    };
    let clause = document.get(section)?.get_ref().get(index)?;
    Some(clause.get_ref().get(fault.key).unwrap_or(clause).span().start)
}

fn check(file: &RuleFile) -> Checked {
    let is_id_character = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure("format", file.format == FORMAT, "write `format = 1`")?;
    let is_id = file.id.starts_with(|c: char| c.is_ascii_lowercase()) && file.id.chars().all(is_id_character);
    ensure("id", is_id, "an id is lower-case words joined by hyphens, such as `replay-buffer`")?;
    ensure("title", !file.title.trim().is_empty(), "the title is empty")?;
    let can_fire = file.evidence.iter().any(|clause| clause.weight > 0.0) || !file.risk.is_empty();
    ensure(
        "id",
        can_fire,
        "this rule can never fire: add an [[evidence]] with a positive weight, or a [[risk]]",
    )?;
    let searchable = |trigger: &String| trigger.len() >= MIN_TRIGGER_BYTES && !trigger.contains('\n');
    ensure(
        "triggers",
        file.triggers.iter().all(searchable),
        "a trigger is 4 or more characters of one line",
    )?;
    condition("requires", file.requires.as_ref())?;

    each("variant", &file.variant, |variant| condition("when", Some(&variant.when)))?;
    each("evidence", &file.evidence, |clause| {
        weighed(&clause.when, clause.unless.as_ref(), clause.weight, &clause.say)
    })?;
    each("risk", &file.risk, |clause| {
        weighed(&clause.when, clause.unless.as_ref(), clause.weight, &clause.say)
    })?;
    each("fix", &file.fix, fix)?;
    each("wont_help", &file.wont_help, wont_help)?;
    each("ask", &file.ask, ask)?;
    each("example", &file.example, |example| {
        ensure(
            "log",
            example.log.is_some() || example.source.is_some(),
            "an example needs a `log` or a `source`",
        )?;
        ensure(
            "first",
            example.first.is_some() || example.fires.is_some(),
            "an example needs `first` or `fires`",
        )?;
        let mut facts = example.facts.iter().map(|(name, value)| Supplied::read(name, value));
        at("facts", facts.try_for_each(|fact| fact.map(drop).map_err(|error| error.to_string())))
    })
}

fn weighed(when: &Expression, unless: Option<&Expression>, weight: f64, say: &Template) -> Checked {
    conditions(Some(when), unless)?;
    ensure("weight", weight.abs() <= MAX_WEIGHT, "a weight is between -100 and 100")?;
    template("say", Some(say))
}

pub fn fix(fix: &FixClause) -> Checked {
    at("job", fix.job.as_ref().map_or(Ok(()), Jobs::check))?;
    conditions(fix.when.as_ref(), fix.unless.as_ref())?;
    if let Some(name) = &fix.shared {
        let names = REMEDIES.keys().map(String::as_str);
        let unknown = format!("there is no shared remedy `{name}`{}", suggestion(name, names));
        ensure("use", REMEDIES.contains_key(name), &unknown)?;
        let worded = fix.say.is_some() || fix.code.is_some() || fix.saves.is_some() || fix.remedy.is_some();
        return ensure(
            "use",
            !worded
                && fix.sets.is_empty()
                && fix.edit.is_none()
                && fix.edit_when.is_none()
                && fix.measure.is_none()
                && !fix.changes_training,
            "a fix with `use` takes only `job`, `when` and `unless`",
        );
    }
    ensure("say", fix.say.is_some(), "a fix needs `say` or `use`")?;
    template("say", fix.say.as_ref())?;
    template("code", fix.code.as_ref())?;
    ensure("sets", fix.sets.is_empty() || fix.code.is_none(), "a fix has `sets` or `code`, not both")?;
    at("sets", fix.sets.iter().try_for_each(Assignment::check))?;
    at("edit", fix.edit.as_ref().map_or(Ok(()), Edited::check))?;
    condition("edit_when", fix.edit_when.as_ref())?;
    typed("saves", fix.saves.as_ref(), Kind::Size)
}

pub fn wont_help(clause: &WontHelpClause) -> Checked {
    conditions(clause.when.as_ref(), clause.unless.as_ref())?;
    template("say", Some(&clause.say))
}

pub fn ask(ask: &Ask) -> Checked {
    at("for", vocabulary::kind(&ask.fact).map(drop))?;
    at("job", ask.job.as_ref().map_or(Ok(()), Jobs::check))?;
    conditions(ask.when.as_ref(), ask.unless.as_ref())?;
    template("say", Some(&ask.say))?;
    template("code", ask.code.as_ref())
}

fn each<T>(section: &'static str, clauses: &[T], check: impl Fn(&T) -> Checked) -> Checked {
    let located =
        |(index, clause)| check(clause).map_err(|fault| Fault { clause: Some((section, index)), ..fault });
    clauses.iter().enumerate().try_for_each(located)
}

pub fn conditions(when: Option<&Expression>, unless: Option<&Expression>) -> Checked {
    condition("when", when)?;
    condition("unless", unless)
}

fn condition(key: &'static str, expression: Option<&Expression>) -> Checked {
    typed(key, expression, Kind::Flag)
}

fn typed(key: &'static str, expression: Option<&Expression>, wanted: Kind) -> Checked {
    let Some(expression) = expression else { return Ok(()) };
    let kind = at(key, expression.check())?;
    let hint = if wanted == Kind::Flag { "; compare it, or use known()" } else { "" };
    ensure(
        key,
        kind == wanted,
        &format!("`{key}` must be a {}, not a {}{hint}", kind_name(wanted), kind_name(kind)),
    )
}

fn template(key: &'static str, template: Option<&Template>) -> Checked {
    at(key, template.map_or(Ok(()), |template| template.check()))
}

fn ensure(key: &'static str, holds: bool, message: &str) -> Checked {
    at(key, if holds { Ok(()) } else { Err(message.to_owned()) })
}

fn at<T>(key: &'static str, result: Result<T, String>) -> Result<T, Fault> {
    result.map_err(|message| Fault { clause: None, key, message })
}
