//! Which model the job runs, among the names that its inputs have.

use super::known_models;
use crate::fact::{Facts, Value};
use crate::parse::words::boolean;
use crate::settings::{Origin, Setting, Settings, strongest};

pub fn record(settings: &mut Settings, facts: &mut Facts) {
    let known = |value: &str| {
        let path = value.split_whitespace().find(|token| known_models::is_known(token))?;
        Some(path.trim_end_matches('.').to_owned())
    };
    let known = strongest([settings.best("model", known), settings.best("announced_model", known)]);
    // A bare `model=net` may well be code, so a name that nothing knows needs a clearer label.
    let is_name = |value: &str| value.contains(char::is_alphabetic) && boolean(value).is_none();
    let unknown = settings.best("model", |value| is_name(value).then(|| value.to_owned()));
    let unknown = unknown.filter(|(_, setting)| !setting.spelling.eq_ignore_ascii_case("model"));
    // Such a name is often a run's or a folder's, so it outranks only a default.
    let firm = known.clone().filter(|(_, setting)| setting.origin > Origin::Presumed);
    if let Some((path, setting)) = firm.or(strongest([known, unknown])) {
        let name = known_models::short_name(&path);
        facts.set("model", Value::text(name), setting.cites.clone());
        // A name such as `Qwen3-32B-AWQ` says how the weights are stored.
        let value = format!("{name} {}", known_models::published_format(name).unwrap_or_default());
        let stored = Setting { key: "quantization", value, ..setting.clone() };
        settings.add(stored.implied());
    }
}
