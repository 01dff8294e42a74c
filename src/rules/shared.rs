//! Advice that belongs to no single cause, from `rules/remedies` and `rules/tables`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::file::{Details, FixClause};
use crate::fact::Expression;
use crate::sizing::Measure;
use crate::table::table;

/// One remedy, worded for each kind of job. The first wording that applies is used.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remedy {
    pub when: Option<Expression>,
    pub unless: Option<Expression>,
    /// That of every wording.
    pub measure: Option<Measure>,
    pub fix: Vec<FixClause>,
}

pub static REMEDIES: LazyLock<BTreeMap<String, Remedy>> = LazyLock::new(|| table!("remedies"));
/// What the figures rule out, and what to collect, whatever the cause.
pub static GENERAL: LazyLock<Details> = LazyLock::new(|| table!("general"));

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::load;

    #[test]
    fn shared_advice_passes_the_checks_of_a_rule_file() {
        let remedies = REMEDIES.values();
        let faults: Vec<_> = (remedies.clone().map(|r| load::conditions(r.when.as_ref(), r.unless.as_ref())))
            .chain(remedies.flat_map(|remedy| &remedy.fix).map(load::fix))
            .chain(GENERAL.wont_help.iter().map(load::wont_help))
            .chain(GENERAL.ask.iter().map(load::ask))
            .filter_map(Result::err)
            .collect();
        assert!(faults.is_empty(), "{faults:#?}");
    }
}
