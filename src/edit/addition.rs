//! Gives a setting a place where the run's files have none: as the job's library takes it, or in its own loop.

use super::option::{BATCH_KEYS, Literal, Target};
use super::splice::Splice;
use super::{Editor, Obstacle, command, config, unusual};
use crate::config::Node;
use crate::libraries::{self, Driver, Library};
use crate::settings::Setting;
use crate::settings::names::{Name, look_up, plain};

impl Editor<'_> {
    pub(super) fn add(&self, target: &Target<'_>) -> Result<Vec<Splice>, Obstacle> {
        let unplaced = || format!("no file that was given sets the {}", target.noun());
        let drivers = libraries::drivers(|name| self.known.facts.holds(name));
        // No library starts out accumulating, so something unseen has set that.
        if target.name == "accumulation"
            && self.known.facts.number(target.name).is_some_and(|steps| steps > 1.0)
        {
            return Err(unplaced());
        }
        match (drivers.first(), target.option, target.name, target.value) {
            (Some((_, library)), Some(option), ..) => {
                let splice =
                    self.in_tree(option, target).or_else(|| self.as_keyword(library, option, target));
                Ok(vec![splice.or_else(|| self.as_option(library, option, target)).ok_or_else(unplaced)?])
            }
            (None, _, "accumulation", Literal::Count(steps)) => self.accumulate(*steps),
            (.., "attention", _) => self.fuse_attention(),
            _ => Err(unplaced()),
        }
    }

    /// An option that no reader knows as a setting may still stand in the configuration or the command.
    fn in_tree(&self, option: &str, target: &Target<'_>) -> Option<Splice> {
        let node = option.split('.').try_fold(self.known.used.tree.as_ref()?, |node, step| {
            node.map()?.iter().find_map(|(key, node)| (plain(key) == plain(step)).then_some(node))
        })?;
        target.splice(&node.site, node.text()?, config::format_of(&node.site.text))
    }

    /// In the one call that takes the library's options, or in the section that the code unpacks into it.
    fn as_keyword(&self, library: &Library, option: &str, target: &Target<'_>) -> Option<Splice> {
        let [call] =
            &self.modules.calls(&Vec::from_iter(library.lineage().flat_map(|it| it.takers.clone())))[..]
        else {
            return None;
        };
        match call.unpacked() {
            None => call.with_keyword(option, target.value),
            Some(section) => {
                let is_it = |key: &str, node: &Node| key == section && node.map().is_some();
                config::add_to(config::only(self.known.used.tree.as_ref()?, is_it)?, option, target.value)
            }
        }
    }

    /// In the command or the configuration, if the library reads those itself.
    fn as_option(&self, library: &Library, option: &str, target: &Target<'_>) -> Option<Splice> {
        let is_called = |names: fn(&Library) -> &[&'static str]| {
            library.lineage().any(|it| !self.modules.calls(names(it)).is_empty())
        };
        let is_parsed =
            is_called(|it| &it.parsers) || !is_called(|_| &["ArgumentParser"]) && !is_called(|it| &it.takers);
        (is_parsed || library.drives != Some(Driver::Trainer) || library.takers.is_empty()).then_some(())?;
        let (name, launch) = (option.trim_start_matches('-'), self.known.used.launch.as_ref());
        let value = Some(target.value).filter(|value| **value != Literal::Bare);
        let in_section = || {
            let (section, key) = name.rsplit_once('.').or(library.section.map(|section| (section, name)))?;
            config::add_to(self.known.used.tree.as_ref()?.at(section)?, key, target.value)
        };
        let beside_batch = || {
            let last = |name: &str| plain(name.rsplit('.').next().unwrap_or_default());
            let own = last(library.lineage().find_map(|it| it.options.get("batch"))?);
            let batch = self.batch().filter(|it| last(&it.spelling) == own)?;
            match command::option_word(launch, &batch.spelling) {
                Some(word) => command::add_before(word, name, value),
                None if name.contains('.') => None,
                None => config::add_beside(batch.sites.first()?, &batch.spelling, name, target.value),
            }
        };
        // A server has no batch.
        let as_last_flag = || command::append(launch.filter(|_| library.serves)?, name, value);
        in_section().or_else(beside_batch).or_else(as_last_flag)
    }

    /// A flag that the job's own parser defines for the setting, if the command sets the batch by one too.
    pub(super) fn own_flag(&self, target: &Target<'_>) -> Option<Vec<Splice>> {
        let word = command::option_word(self.known.used.launch.as_ref(), &self.batch()?.spelling)?;
        let is_for_target =
            |flag: &&str| look_up(flag).and_then(Name::own_key).is_some_and(|key| target.keys.contains(&key));
        let calls = self.modules.calls(&["add_argument"]);
        let (call, flag) =
            calls.iter().find_map(|call| Some((call, call.long_flag().filter(is_for_target)?)))?;
        let value = match (call.keyword("action"), target.value) {
            (Some("store_true"), Literal::Flag(true) | Literal::Bare) => None,
            (None, value) if !target.name.starts_with("input.") => Some(value),
            _ => return None,
        };
        Some(vec![command::add_before(word, flag.trim_start_matches('-'), value)?])
    }

    fn batch(&self) -> Option<&Setting> {
        self.configured(BATCH_KEYS).into_iter().next()
    }

    /// Sets a variable of the environment: in the command or its script, or else before the program's imports.
    pub(super) fn export(&self, name: &str, value: &str) -> Result<Vec<Splice>, Obstacle> {
        let launch = self.known.used.launch.as_ref().filter(|launch| !launch.scripts.is_empty());
        let texts = launch.into_iter().flat_map(|launch| &launch.scripts).map(|script| &script.content);
        if texts.chain(self.program.listings.iter().map(|it| &it.text)).any(|text| text.contains(name)) {
            return Err(format!("the job sets {name} already, and the two values may not go together"));
        }
        let splice = match launch {
            Some(launch) => {
                command::export(&launch.site, name, value).ok_or_else(|| unusual(&launch.place()))?
            }
            None => self
                .modules
                .export(name, value)
                .ok_or("neither the launch script nor the program was given")?,
        };
        Ok(vec![splice])
    }
}
