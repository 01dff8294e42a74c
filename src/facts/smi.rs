//! Facts from the `nvidia-smi` table that is nearest to the failure.

use std::collections::BTreeMap;

use crate::fact::{Facts, Value};
use crate::incident::Occurrence;
use crate::parse::smi::{Card, Snapshot, User};
use crate::progress::Survey;
use crate::report::{Gpu, Process};
use crate::settings::{Settings, ids};
use crate::size::MIB;

/// A card with less in use than this runs no job: a CUDA context alone takes more.
const IDLE: u64 = 200 * MIB;

pub fn record(
    survey: &Survey<'_, '_>,
    failure: Option<&Occurrence<'_>>,
    settings: &Settings,
    facts: &mut Facts,
) -> Vec<Gpu> {
    let nearest =
        survey.snapshots.iter().min_by_key(|snapshot| snapshot.at.abs_diff(survey.scene.failure_at));
    let own_report = nearest.is_none().then(|| printed_by_job(survey)).flatten();
    let Some(snapshot) = nearest.or(own_report.as_ref()) else { return Vec::new() };
    let cards = cards(snapshot);
    let mut by_process: BTreeMap<u32, Vec<&User<'_>>> = BTreeMap::new();
    for user in snapshot.users.iter().filter(|user| user.computes) {
        by_process.entry(user.pid).or_default().push(user);
    }
    let spanning = by_process.values().filter(|rows| spans(rows, snapshot)).max_by_key(|rows| rows.len());
    let visible = settings.best("visible_gpus", ids).map(|(ids, _)| ids).filter(|_| nearest.is_some());
    let visible =
        visible.filter(|ids| ids.iter().all(|&id| cards.iter().any(|card| u64::from(card.index) == id)));
    let own: Option<Vec<u32>> = match visible {
        Some(ids) => Some(ids.iter().map(|&id| id as u32).collect()),
        None => spanning.map(|rows| rows.iter().map(|row| row.gpu).collect()),
    };
    let is_own = |card: &&Card<'_>| own.as_ref().is_none_or(|own| own.contains(&card.index));
    let in_use = |card: &&Card<'_>| card.used.is_some_and(|used| used > IDLE);
    let device = failure.and_then(|failure| failure.failure.device);
    let index =
        device.and_then(|device| own.as_ref().map_or(Some(device), |own| own.get(device as usize).copied()));
    let here = cards.iter().find(|card| Some(card.index) == index);
    let Some(here) = here.or(cards.iter().filter(is_own).find(in_use)).or(cards.first()) else {
        return Vec::new();
    };

    let mut elsewhere: Vec<_> =
        cards.iter().filter(is_own).filter(in_use).filter(|card| card.index != here.index).collect();
    elsewhere.sort_by_key(|card| card.used);
    let median = elsewhere.get(elsewhere.len() / 2).copied();
    let most = cards.iter().max_by_key(|card| card.used);
    for (name, card) in
        [("smi.used_here", Some(here)), ("smi.used_elsewhere", median), ("smi.used_most", most)]
    {
        if let Some(Card { used: Some(used), line, .. }) = card {
            facts.set(name, Value::size(*used), [&line.place]);
        }
    }
    let cite = [&here.line.place];
    here.total.into_iter().for_each(|total| facts.set("smi.total", Value::size(total), cite));
    facts.set("smi.gpus", Value::Number(cards.len() as f64), cite);
    if let Some(before_start) = before_start(survey, snapshot, here, facts) {
        facts.set("smi.before_start", Value::Flag(before_start), cite);
        here.used
            .filter(|_| before_start)
            .into_iter()
            .for_each(|used| facts.set("smi.used_before", Value::size(used), cite));
    }
    if !by_process.is_empty() {
        let rows = || by_process.values().flatten().filter(|row| row.gpu == here.index);
        facts.set(
            "smi.processes_here",
            Value::Number(rows().count() as f64),
            rows().take(4).map(|row| &row.line.place),
        );
        let lines = spanning.into_iter().flatten().take(2).map(|row| &row.line.place);
        facts.set("smi.one_process_spans_gpus", Value::Flag(spanning.is_some()), lines);
        let guests = by_process.values().filter(|rows| rows.len() > 1 && !spans(rows, snapshot));
        let guests: Vec<_> =
            guests.filter_map(|rows| rows.iter().find(|row| row.gpu == here.index)).collect();
        facts.set(
            "smi.ranks_share_gpu",
            Value::Flag(!guests.is_empty()),
            guests.iter().take(4).map(|row| &row.line.place),
        );
    }
    exhibit(&cards, &snapshot.users).filter(|_| nearest.is_some()).collect()
}

/// Whether a process works on several GPUs. A rank that strayed onto another's GPU is a minor user there.
fn spans(rows: &[&User<'_>], snapshot: &Snapshot<'_>) -> bool {
    let leads = |row: &&&User<'_>| {
        snapshot.users.iter().take(256).all(|other| other.gpu != row.gpu || other.used <= row.used)
    };
    rows.iter().filter(leads).count() > 1
}

/// A job's own line of figures for each GPU, such as `cuda:0 15711MiB, cuda:1 1107MiB`, stands in for a table.
fn printed_by_job<'a>(survey: &Survey<'_, 'a>) -> Option<Snapshot<'a>> {
    survey.readings.chunk_by(|one, other| one.0 == other.0).rev().find_map(|figures| {
        let [(at, first), _, ..] = figures else { return None };
        let alike = figures
            .iter()
            .filter(|(_, reading)| reading.quantity == first.quantity && !reading.label.contains("free"));
        let cards = alike.filter_map(|(_, reading)| {
            let used = Some((reading.amount * reading.unit?) as u64);
            Some(Card {
                index: reading.device?,
                name: None,
                used,
                total: None,
                line: survey.scene.lines[*at],
            })
        });
        let cards: Vec<_> = cards.collect();
        (cards.len() > 1 && cards.is_sorted_by(|a, b| a.index < b.index)).then_some(Snapshot {
            at: *at,
            cards,
            users: Vec::new(),
        })
    })
}

/// The cards as listed or, where only the process table was pasted, as their processes add up.
fn cards<'a>(snapshot: &Snapshot<'a>) -> Vec<Card<'a>> {
    if !snapshot.cards.is_empty() {
        return snapshot.cards.clone();
    }
    let mut cards = BTreeMap::new();
    for user in &snapshot.users {
        let card = cards.entry(user.gpu).or_insert(Card {
            index: user.gpu,
            name: None,
            used: None,
            total: None,
            line: user.line,
        });
        card.used = user.used.map(|used| used.saturating_add(card.used.unwrap_or(0))).or(card.used);
    }
    cards.into_values().collect()
}

fn before_start(
    survey: &Survey<'_, '_>,
    snapshot: &Snapshot<'_>,
    here: &Card<'_>,
    facts: &Facts,
) -> Option<bool> {
    if snapshot.at >= survey.scene.failure_at {
        return Some(false);
    }
    let (then, at_failure) = (survey.position(snapshot.at), survey.position(survey.scene.failure_at));
    let is_same_file = survey.scene.lines[snapshot.at].place.file
        == survey.scene.lines[survey.scene.failure_at - 1].place.file;
    let lacks_job = facts
        .number("reserved")
        .zip(here.used)
        .is_some_and(|(reserved, used)| (used as f64) < reserved / 4.0);
    match then.working {
        true => Some(false),
        false => (is_same_file && (at_failure.working || at_failure.started && !then.started) || lacks_job)
            .then_some(true),
    }
}

fn exhibit<'s>(cards: &'s [Card<'_>], users: &'s [User<'_>]) -> impl Iterator<Item = Gpu> + 's {
    cards.iter().map(|card| {
        let users = users.iter().filter(|user| user.gpu == card.index);
        let processes = users.filter_map(|user| Some(Process { pid: user.pid, used: user.used? })).collect();
        Gpu { index: card.index, name: card.name.clone(), used: card.used, total: card.total, processes }
    })
}
