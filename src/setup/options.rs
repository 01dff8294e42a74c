//! A program's arguments as options and paths: `--name value`, `name=value` and `SECTION.NAME value`.

use super::files::names_configuration;
use crate::config::layout::LAYOUTS;
use crate::config::{Node, Value};
use crate::script::Word;
use crate::settings::names::{look_up, plain};

/// What goes on beyond this is a list of files.
const MAX_ARGUMENTS: usize = 1000;

#[derive(Debug, Default)]
pub struct Options {
    pub set: Vec<Override>,
    /// The configurations that are named, or whose name only running the script would tell.
    pub files: Vec<Word>,
}

#[derive(Debug)]
pub struct Override {
    /// Without hyphens, and with Hydra's `+` or `~`.
    pub name: String,
    pub value: Node,
}

impl Override {
    pub fn path(&self) -> &str {
        self.name.trim_start_matches(['+', '~'])
    }

    /// The value at its place in a configuration.
    pub fn tree(&self) -> Node {
        self.value.clone().under(self.path().split('.'))
    }
}

impl Options {
    /// `aliases` are the short flags that the code defines, each with its long name.
    pub fn read(arguments: &[Word], aliases: &[(String, String)]) -> Self {
        let (mut options, mut rest) = (Self::default(), &arguments[..arguments.len().min(MAX_ARGUMENTS)]);
        while let Some((word, after)) = rest.split_first() {
            rest = after;
            let (typed, attached) = match word.text.split_once('=') {
                Some((name, _)) if is_name(name) => (name, Some(word.after(name.len() + 1))),
                _ => (word.text.as_str(), None),
            };
            let long = aliases.iter().find(|(short, _)| short == typed).map_or(typed, |(_, long)| long);
            let name = long.trim_start_matches('-');
            let mut take = |count: usize| Word::joined(rest.split_off(..count).unwrap_or_default());
            let value = match attached {
                Some(value) => value,
                None if is_flag(typed) => match values(after) {
                    // A switch may stand in front of the configuration.
                    1.. if look_up(name).is_some_and(|it| it.key != "model")
                        && names_configuration(&after[0].text) =>
                    {
                        switch(word, "true")
                    }
                    count @ 1.. => take(count),
                    0 if let Some(name) = name.strip_prefix("no-").or(name.strip_prefix("no_")) => {
                        options.set(typed, name, &switch(word, "false"));
                        continue;
                    }
                    0 => switch(word, "true"),
                },
                None if typed.starts_with('~') && is_name(typed) => switch(word, "null"),
                None if names_configuration(typed) || !word.is_known() && arguments.len() == 1 => {
                    options.files.push(word.clone());
                    continue;
                }
                None if is_name(typed)
                    && typed.rsplit_once('.').is_some_and(|(_, key)| look_up(key).is_some())
                    && !after.is_empty() =>
                {
                    take(1)
                }
                None => continue,
            };
            let is_named_so = ["config", "configfile", "configpath", "cfg", "c"].contains(&&*plain(name));
            let is_file = names_configuration(&value.text) && (is_named_so || !value.text.ends_with(".py"));
            let is_data = !is_named_so
                && !name.contains("conf")
                && !name.contains("cfg")
                && LAYOUTS.not_configurations.is_match(name);
            let is_own = is_named_so || is_flag(typed) && !LAYOUTS.includes.is_match(name);
            match () {
                () if is_own
                    && !is_data
                    && (is_file || is_named_so && !["configpath", "c"].contains(&&*plain(name))) =>
                {
                    options.files.push(value)
                }
                () if is_file && is_data => {}
                () => options.set(typed, name, &value),
            }
        }
        options
    }

    fn set(&mut self, typed: &str, name: &str, value: &Word) {
        let Some(site) = value.site() else { return };
        let value = match value.text.trim_matches(['\'', '"']) {
            // A path says much by its last part alone.
            text if !value.is_known()
                && !text.rsplit_once('/').is_some_and(|(_, last)| last.contains(char::is_alphabetic)) =>
            {
                Value::Unknown
            }
            "null" => Value::Null,
            text => Value::Scalar(text.into()),
        };
        let option = Some(typed.trim_start_matches(['+', '~']).into());
        self.set.push(Override { name: name.to_owned(), value: Node { value, site, option } });
    }

    /// The value of the last option that has one of these names.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        self.set.iter().rfind(|it| names.contains(&&*it.name))?.value.text()
    }
}

fn switch(flag: &Word, state: &str) -> Word {
    flag.site().map(|site| Word::new(state, site)).unwrap_or_default()
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic())
}

fn is_name(word: &str) -> bool {
    let name = word.trim_start_matches(['-', '+', '~']);
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-./@".contains(c))
}

/// How many of the words behind a flag are its value: one, or a few numbers.
fn values(after: &[Word]) -> usize {
    let is_number = |word: &&Word| word.text.trim_end_matches(',').parse::<u32>().is_ok();
    let is_option = |word: &str| {
        is_flag(word)
            || word.split_once('=').is_some_and(|(name, _)| is_name(name))
            || word
                .rsplit_once('.')
                .is_some_and(|(_, key)| is_name(word) && key.contains('_') && look_up(key).is_some())
    };
    match after.first() {
        Some(first) if !is_option(&first.text) => after.iter().take(16).take_while(is_number).count().max(1),
        _ => 0,
    }
}
