//! The options that the run had, under the names that its code knows them by.

use crate::config::Node;
use crate::settings::names::{look_up, plain};
use crate::settings::{Origin, Settings};

#[derive(Clone, Copy, Default)]
pub struct Given<'r> {
    /// The configuration, with the command's options laid over it.
    pub tree: Option<&'r Node>,
    pub settings: Option<&'r Settings>,
}

impl<'r> Given<'r> {
    /// What stands behind a flag of the command.
    pub fn typed(self, flag: &str) -> Option<&'r str> {
        let flag = plain(flag);
        self.tree?
            .map()?
            .values()
            .find(|it| it.option.as_ref().is_some_and(|typed| plain(typed) == flag))?
            .text()
    }

    /// The same, or else what the run printed under that name.
    pub fn option(self, name: &str) -> Option<&'r str> {
        self.typed(name).or_else(|| {
            let values = self.settings?.candidates(look_up(name)?.key);
            let mut printed = values.into_iter().filter(|it| it.origin >= Origin::Log);
            printed.find(|it| plain(&it.spelling) == plain(name)).map(|it| &*it.value)
        })
    }
}
