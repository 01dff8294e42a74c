//! Keeps what all candidates agree on, and tells the user where they do not.

use indexmap::IndexMap;

use super::Used;
use super::candidate::{Candidate, Context};
use super::commands::{Commands, Source};
use super::files::{Files, shown};
use crate::fact::Cite;
use crate::parse::words::integers;
use crate::settings::names::plain;
use crate::settings::{Origin, Setting, Settings};

/// The keys that tell one run from another, and that the user should hear of if they stay unknown.
const TELLING: [&str; 8] =
    ["batch", "batch_per_gpu", "eval_batch", "length", "size", "shape", "accumulation", "model"];
const ADVICE: &str = "Name the one that it used, or start the job with `whyoom run`.";
const MOST_NAMED: usize = 3;
const MOST_DISPUTES: usize = 2;
/// So many commands for one program are a collection of examples. `docs/projects.md` states this for users.
const MAX_LAUNCHES: usize = 32;

pub fn give_up_on_many(commands: &mut Commands, files: &Files<'_>, settings: &mut Settings) {
    if commands.launches.len() > MAX_LAUNCHES {
        let places = std::mem::take(&mut commands.launches).iter().map(|it| it.place().to_string()).collect();
        files.note(format!(
            "This run may have used {}, so its settings are unknown. {ADVICE}",
            listed(places, " or ")
        ));
        commands.source = Source::Many;
        TELLING.into_iter().for_each(|key| settings.dispute(key));
    }
}

pub fn record(mut candidates: Vec<Candidate>, context: &Context<'_, '_>, settings: &mut Settings) -> Used {
    let (files, source) = (context.files, context.commands.source);
    let fits =
        |candidate: &Candidate| !candidate.settings.iter().flatten().any(|it| is_contradicted(it, settings));
    // Without a traceback, a step that prepares the data is told from the job by what it does not set.
    let is_a_job =
        |candidate: &Candidate| candidate.settings.iter().any(|values| TELLING.contains(&values[0].key));
    if !context.commands.is_program_known && candidates.iter().any(is_a_job) {
        candidates.retain(is_a_job);
    }
    let any_fits = candidates.iter().any(fits);
    candidates.retain(|candidate| !any_fits || fits(candidate));
    let is_searched = source == Source::Found && !context.commands.launches.is_empty();
    let is_guess = is_searched && (!context.commands.is_program_known || !any_fits);

    let mut by_key: IndexMap<(&str, &str), Vec<&Vec<Setting>>> = IndexMap::new();
    for values in candidates.iter().flat_map(|candidate| &candidate.settings) {
        by_key.entry(values[0].slot()).or_default().push(values);
    }
    let (mut disputes, mut is_used) = (Vec::new(), false);
    for ((key, _), values) in by_key {
        let is_shared = values.len() == candidates.len();
        let values: Vec<&Setting> = values.into_iter().flatten().collect();
        let is_news = TELLING.contains(&key) && printed(key, settings).is_empty();
        if is_shared && values.iter().all(|it| !it.value.is_empty() && it.value == values[0].value) {
            let origin = values.iter().map(|it| it.origin).chain(is_guess.then_some(Origin::Presumed)).min();
            let mut cites: Vec<Cite> =
                values.iter().take(MOST_NAMED).flat_map(|it| it.cites.clone()).collect();
            cites.dedup();
            let mut sites = values[0].sites.clone();
            sites.retain(|site| values.iter().all(|it| it.sites.contains(site)));
            settings.add(Setting {
                origin: origin.unwrap_or(values[0].origin),
                cites,
                sites,
                ..values[0].clone()
            });
            is_used |= is_news;
        } else {
            settings.dispute(key);
            disputes.extend(is_news.then(|| (key, describe(&values))));
        }
    }

    let mut names: Vec<&str> = candidates.iter().map(|candidate| candidate.name.as_str()).collect();
    names.dedup();
    disputes.sort_by_key(|(key, _)| TELLING.iter().position(|telling| telling == key));
    let disputes: Vec<_> = disputes.into_iter().take(MOST_DISPUTES).map(|(_, text)| text).collect();
    match (&names[..], disputes.join("; ")) {
        ([name], _) if is_searched && is_used && disputes.is_empty() && !name.is_empty() => {
            files.note(format!("No command was seen, so the settings are taken from {name}."));
        }
        (_, disputes) if disputes.is_empty() => {}
        ([_], disputes) => {
            files.note(format!("Which value this run used is unknown: {disputes}. Supply it with --fact."))
        }
        (_, disputes) => files.note(format!(
            "This run may have used {}, which leaves unknown: {disputes}. {ADVICE}",
            listed(names.iter().map(|name| (*name).to_owned()).collect(), " or ")
        )),
    }
    let used = candidates.pop().filter(|_| candidates.is_empty()).map(|only| only.used).unwrap_or_default();
    if is_guess { Used { guess: Some(used.into()), ..Used::default() } } else { used }
}

/// What the run printed for a key.
fn printed<'s>(key: &str, settings: &'s Settings) -> Vec<&'s Setting> {
    let stands_for = |it: &&Setting| it.origin == Origin::Log && !it.value.is_empty() && !it.for_evaluation;
    settings.candidates(key).into_iter().filter(stands_for).collect()
}

/// Whether the run printed another number under the same name.
fn is_contradicted(setting: &Setting, settings: &Settings) -> bool {
    let name = |it: &Setting| plain(it.spelling.rsplit('.').next().unwrap_or_default());
    let numbers = integers(&setting.value);
    let mut printed = printed(setting.key, settings);
    printed.retain(|it| name(it) == name(setting) && !integers(&it.value).is_empty());
    TELLING.contains(&setting.key)
        && !numbers.is_empty()
        && !printed.is_empty()
        && printed.iter().all(|it| integers(&it.value) != numbers)
}

/// As in "batch_size (8 at a.yaml:3, 16 at b.yaml:3)".
fn describe(values: &[&Setting]) -> String {
    let mut distinct: IndexMap<&str, String> = IndexMap::new();
    for setting in values {
        let place = setting.cites.first().map(|cite| cite.spot.to_string()).unwrap_or_default();
        let value = if setting.value.is_empty() { "a variable" } else { &setting.value };
        distinct.entry(value).or_insert_with(|| format!("{} at {place}", shown(value)));
    }
    let name = Some(&*values[0].spelling).filter(|it| !it.is_empty()).unwrap_or(values[0].key);
    format!("{name} ({})", listed(distinct.into_values().collect(), ", "))
}

fn listed(mut items: Vec<String>, last_joint: &str) -> String {
    if items.len() > MOST_NAMED {
        let rest = items.split_off(MOST_NAMED - 1).len();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, front)) if !front.is_empty() => format!("{}{last_joint}{last}", front.join(", ")),
        _ => items.concat(),
    }
}
