//! From the winning settings to facts about what the job runs on: libraries, their releases, the card and the scheduler.

use std::sync::Arc;

use super::resolve::{positive, set};
use super::{Origin, Settings, TOOL, names, strongest};
use crate::fact::{Facts, Lines, Value};
use crate::size;

pub fn resolve(settings: &Settings, facts: &mut Facts) {
    let tools = settings.candidates(TOOL).into_iter().filter(|tool| tool.origin > Origin::Presumed);
    let tools = tools.filter_map(|tool| Some((&tool.value, tool.cites.first()?.place()?)));
    facts.set("tools", Value::Lines(Arc::new(Lines::new(tools))), None::<&crate::place::Place>);
    for fact in names::TABLE.versions.keys() {
        set(facts, fact, settings.best(fact, |release| release.parse::<u32>().ok()), Value::count);
    }
    let text = |value: &str| Some(value.to_owned()).filter(|value| !value.is_empty());
    for (key, fact) in
        [("scheduler", "scheduler"), ("allocator", "allocator.settings"), ("card", "card.name")]
    {
        set(facts, fact, settings.best(key, text), Value::Text);
    }
    let bytes = |key| settings.best(key, |value| Some(size::size(value).ok()?.1).filter(|&bytes| bytes > 0));
    let memory = strongest([settings.best("card_bytes", |value| value.parse().ok()), bytes("card_size")]);
    set(facts, "card.memory", memory, Value::size);

    // A scheduler's limit is for one machine.
    let count = |key| settings.best(key, positive).map(|(count, _)| count);
    let tasks =
        count("tasks_per_node").or(count("tasks").map(|tasks| tasks.div_ceil(count("nodes").unwrap_or(1))));
    let times = |key, count: Option<u64>| {
        bytes(key).zip(count).map(|((bytes, it), count)| (bytes.saturating_mul(count), it))
    };
    let cpus = count("cpus").unwrap_or(1) * tasks.unwrap_or(1);
    let ways = [
        bytes("ram"),
        times("ram_per_cpu", Some(cpus)),
        times("ram_per_gpu", count("visible_count")),
        bytes("ram_reserved"),
    ];
    set(facts, "host.limit", strongest(ways), Value::size);
}
