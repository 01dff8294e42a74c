//! Tells this job's own processes on a card from strangers.

use std::collections::{BTreeMap, BTreeSet};

use super::card::Card;
use crate::incident::Scene;
use crate::text::number;

/// What launchers print right before a worker's process id.
const PID_MARKERS: [&str; 4] = ["(pid: ", "Sending process ", "Killing subprocess ", "Terminating process "];
/// A launcher starts its workers one after the other, with a few threads in between.
const NEXT_DOOR: u32 = 8;
/// Workers that import a lot before the next one starts are further apart, but hold alike amounts.
const SAME_STREET: u32 = 400;

/// Those of the card's other processes that seem to belong to this job.
pub fn siblings(card: &Card, scene: &Scene<'_>) -> Vec<(u32, u64)> {
    if card.others.is_empty() {
        return Vec::new();
    }
    let mut own: BTreeSet<u32> = card.own_pid.into_iter().collect();
    for line in &scene.lines {
        own.extend(line.writer.pid);
        own.extend(PID_MARKERS.iter().filter_map(|marker| Some(number(line.text.split_once(marker)?.1)?.0)));
    }
    let by_pid: BTreeMap<u32, u64> = card.others.iter().copied().collect();
    let is_sibling = |&&(pid, used): &&(u32, u64)| {
        let within = |reach: u32| pid.saturating_sub(reach)..=pid.saturating_add(reach);
        let alike = |&(&other, held): &(&u32, &u64)| other != pid && held.abs_diff(used) <= used / 4;
        let twins = |reach| by_pid.range(within(reach)).filter(alike);
        let started_with_us = own.range(within(NEXT_DOOR)).next().is_some();
        let in_a_row = by_pid.range(within(NEXT_DOOR)).nth(2).is_some();
        started_with_us
            || in_a_row
            || twins(NEXT_DOOR).next().is_some()
            || twins(SAME_STREET).nth(1).is_some()
    };
    card.others.iter().filter(is_sibling).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::ParsedLog;

    fn pids(others: &[(u32, u64)], log: &str) -> Vec<u32> {
        let log = ParsedLog::plain("log", log);
        let card = Card { others: others.to_vec(), ..Card::default() };
        siblings(&card, &Scene::whole(&[&log])).into_iter().map(|(pid, _)| pid).collect()
    }

    #[test]
    fn a_row_of_alike_processes_is_a_job_and_scattered_ones_are_not() {
        assert_eq!(pids(&[(5001, 500), (5002, 510), (77, 500)], "x"), [5001, 5002]);
        assert_eq!(pids(&[(5001, 500), (5100, 500), (5230, 500)], "x"), [5001, 5100, 5230]);
        assert_eq!(pids(&[(5001, 90), (5002, 900), (5003, 9000)], "x"), [5001, 5002, 5003]);
        assert!(pids(&[(5001, 500), (9100, 500)], "x").is_empty());
    }

    #[test]
    fn the_launchers_own_lines_name_a_sibling() {
        assert_eq!(
            pids(&[(811, 9000), (40, 9000)], "failed (exitcode: 1) local_rank: 0 (pid: 810) of binary"),
            [811]
        );
    }
}
