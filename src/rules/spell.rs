//! Writes the options that a fix sets as the job's library takes them.

use serde::Deserialize;

use crate::error::suggestion;
use crate::fact::{Facts, Template};
use crate::libraries::{self, Driver, Form, LIBRARIES, Library};

/// An entry of a fix's `sets`: an option with its value, as in `batch = {advice.batch}`, or a switch.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Assignment {
    /// A key of a library's `options` or, without a value, of its `switches`.
    pub key: String,
    pub value: Option<Template>,
}

impl From<String> for Assignment {
    fn from(entry: String) -> Self {
        match entry.split_once('=') {
            Some((key, value)) => {
                Self { key: key.trim().into(), value: Some(value.trim().to_owned().into()) }
            }
            None => Self { key: entry, value: None },
        }
    }
}

impl Assignment {
    pub fn check(&self) -> Result<(), String> {
        let (what, keys): (_, Vec<&str>) = match self.value {
            Some(_) => ("an option", LIBRARIES.values().flat_map(|it| it.options.keys().copied()).collect()),
            None => ("a switch", LIBRARIES.values().flat_map(|it| it.switches.keys().copied()).collect()),
        };
        if !keys.contains(&self.key.as_str()) {
            return Err(format!(
                "no library has {what} `{}`{}",
                self.key,
                suggestion(&self.key, keys.into_iter())
            ));
        }
        self.value.as_ref().map_or(Ok(()), Template::check)
    }

    /// The library's names, each with its value unless it is a bare flag.
    pub fn spell(&self, library: &Library, facts: &Facts) -> Option<Vec<(String, Option<String>)>> {
        let key = self.key.as_str();
        if let Some(value) = &self.value {
            let name = library.lineage().find_map(|it| it.options.get(key))?;
            return Some(vec![((*name).to_owned(), Some(value.code(facts)?))]);
        }
        let pair = |entry: &String| {
            let entry = fill(entry, facts)?;
            Some(
                entry
                    .split_once('=')
                    .map_or((entry.clone(), None), |(name, value)| (name.into(), Some(value.into()))),
            )
        };
        let entries = library.lineage().find_map(|it| it.switches.get(key)).filter(|it| !it.is_empty())?;
        entries.iter().map(pair).collect()
    }
}

/// The text to paste, or `None` if the job's library lacks one of the options or a value is unknown.
pub fn code(sets: &[Assignment], facts: &Facts) -> Option<String> {
    libraries(facts).into_iter().find_map(|library| write(sets, library, facts))
}

/// The libraries that a fix's options may be for, likeliest first.
pub fn libraries(facts: &Facts) -> Vec<&'static Library> {
    let drivers = libraries::drivers(|name| facts.holds(name));
    // A trainer may start a server of its own, whose options then come first.
    let server = drivers.iter().find(|(_, it)| it.drives == Some(Driver::Server));
    let server = server.filter(|_| facts.text("job.work") == Some("serving"));
    server.into_iter().chain(drivers.first()).map(|(_, library)| *library).collect()
}

fn write(sets: &[Assignment], library: &Library, facts: &Facts) -> Option<String> {
    let form = library.form.as_ref()?;
    let has_flags = facts.text("option.batch").is_some_and(|option| option.starts_with("--"));
    let flags = Form { before: "--".into(), equals: " ".into(), between: " ".into(), ..Form::default() };
    let form = if form.or_flags && has_flags { &flags } else { form };
    let pairs = sets.iter().map(|it| it.spell(library, facts)).collect::<Option<Vec<_>>>()?;
    let written = pairs.into_iter().flatten().map(|(name, value)| match value {
        Some(value) => format!("{}{name}{}{value}", form.before, form.equals),
        None => name,
    });
    Some(format!("{}{}{}", fill(form.open, facts)?, Vec::from_iter(written).join(&form.between), form.close))
}

/// A template drops the spaces at its end, which matter here.
fn fill(text: &str, facts: &Facts) -> Option<String> {
    Some(Template::from(text.to_owned()).code(facts)? + &text[text.trim_end().len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_library_can_be_written() {
        for (name, library) in LIBRARIES.iter() {
            let opening = library.form.iter().map(|form| form.open);
            for text in library.switches.values().flatten().map(String::as_str).chain(opening) {
                assert_eq!(Template::from(text.to_owned()).check(), Ok(()), "{name}");
            }
            assert!(library.like.is_none_or(|other| LIBRARIES.contains_key(other)), "{name}");
            assert!(library.drives.is_none() || library.about.is_some(), "{name} needs its `uses.` fact");
            assert!(library.switches.is_empty() || library.form.is_some(), "{name} needs a form");
        }
    }
}
