//! Gathers the jobs' incidents by fingerprint, keeping one whole diagnosis for each cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::baseline::Baseline;
use super::load;
use super::report::{CauseCount, Group, Novelty};
use crate::report::{Confidence, Incident};

/// The result does not depend on the order in which jobs are added.
#[derive(Default)]
pub struct Groups {
    shares: BTreeMap<String, BTreeMap<Option<String>, Share>>,
    /// The weight of all examples.
    bytes: usize,
}

/// The jobs of one group that have the same first cause.
struct Share {
    jobs: Vec<String>,
    example_job: String,
    example: Incident,
}

impl Share {
    fn is_beaten_by(&self, job: &str, incident: &Incident) -> bool {
        (worth(incident), Reverse(job)) > (worth(&self.example), Reverse(&self.example_job))
    }
}

impl Groups {
    /// Whether `add` would keep this incident as an example. What it would not keep now, it never will.
    pub fn would_show(&self, job: &str, incident: &Incident) -> bool {
        let share =
            self.shares.get(&incident.fingerprint).and_then(|shares| shares.get(&first_cause(incident)));
        share.is_none_or(|share| share.is_beaten_by(job, incident))
    }

    pub fn add(&mut self, job: &str, incident: Incident) {
        let shares = self.shares.entry(incident.fingerprint.clone()).or_default();
        let cause = first_cause(&incident);
        let Some(share) = shares.get_mut(&cause) else {
            self.bytes += load::weight(&incident);
            shares.insert(
                cause,
                Share { jobs: vec![job.to_owned()], example_job: job.to_owned(), example: incident },
            );
            return;
        };
        share.jobs.push(job.to_owned());
        if share.is_beaten_by(job, &incident) {
            self.bytes = self.bytes + load::weight(&incident) - load::weight(&share.example);
            (share.example_job, share.example) = (job.to_owned(), incident);
        }
    }

    pub fn excess(&self) -> Option<String> {
        load::excess(self.shares.len(), self.bytes)
    }

    pub fn finish(self, baseline: Option<Baseline>) -> Vec<Group> {
        let mut groups = Vec::new();
        for (fingerprint, shares) in self.shares {
            let was_there = baseline.as_ref().map(|baseline| baseline.knows(&fingerprint));
            let status = was_there.map(|was_there| if was_there { Novelty::Known } else { Novelty::New });
            groups.extend(join(shares, status));
        }
        groups.sort_by_key(|group| {
            (group.status != Some(Novelty::New), !group.example.ended_job(), Reverse(group.count))
        });
        let present = groups.iter().map(|group| &*group.fingerprint);
        let gone = baseline.map(|baseline| baseline.gone(present)).unwrap_or_default().into_iter();
        groups.extend(gone.map(|example| group(example, Vec::new(), Vec::new(), Some(Novelty::Gone))));
        groups
    }
}

fn first_cause(incident: &Incident) -> Option<String> {
    incident.causes.first().map(|cause| cause.id.clone())
}

/// How well an incident serves as an example.
fn worth(incident: &Incident) -> (bool, Option<Confidence>) {
    (incident.ended_job(), incident.causes.first().map(|cause| cause.confidence))
}

fn join(shares: BTreeMap<Option<String>, Share>, status: Option<Novelty>) -> Option<Group> {
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by_key(|(_, share)| {
        Reverse((share.example.ended_job(), share.jobs.len(), worth(&share.example)))
    });
    let mut shares = shares.into_iter();
    let (_, Share { mut jobs, example_job, example }) = shares.next()?;
    let mut other_causes = Vec::new();
    for (cause, share) in shares {
        other_causes.push(CauseCount { cause, count: share.jobs.len() });
        jobs.extend(share.jobs);
    }
    jobs.sort_by(|a, b| (*a != example_job, a).cmp(&(*b != example_job, b)));
    Some(group(example, jobs, other_causes, status))
}

fn group(
    example: Incident,
    jobs: Vec<String>,
    other_causes: Vec<CauseCount>,
    status: Option<Novelty>,
) -> Group {
    Group {
        fingerprint: example.fingerprint.clone(),
        count: jobs.len(),
        status,
        cause: first_cause(&example),
        confidence: example.causes.first().map(|cause| cause.confidence),
        verdict: example.verdict,
        location: example.location.clone(),
        other_causes,
        jobs,
        example,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Cause;
    use crate::report::Outcome;

    fn incident(fingerprint: &str, cause: &str, confidence: Confidence, outcome: Outcome) -> Incident {
        let causes = vec![Cause { id: cause.to_owned(), confidence, ..Cause::default() }];
        Incident { fingerprint: fingerprint.to_owned(), causes, outcome, ..Incident::default() }
    }

    #[test]
    fn too_many_failures_are_an_excess_and_repeats_are_none() {
        let failure = |index: usize| incident(&format!("v1:{index:x}"), "a", Confidence::Low, Outcome::Fatal);
        let mut groups = Groups::default();
        (0..10_000).chain(0..9).for_each(|index| groups.add("job", failure(index)));
        assert_eq!(groups.excess(), None);
        groups.add("job", failure(10_000));
        assert!(groups.excess().unwrap().contains("10,000"));
        assert!(load::excess(1, 64 << 20).is_none() && load::excess(1, 65 << 20).unwrap().contains("64 MiB"));
    }

    #[test]
    fn the_example_is_the_surest_job_of_the_commonest_cause_in_any_order() {
        let mut jobs = vec![
            ("a", incident("v1:2", "rare", Confidence::High, Outcome::Fatal)),
            ("b", incident("v1:2", "common", Confidence::Low, Outcome::Fatal)),
            ("c", incident("v1:2", "common", Confidence::Medium, Outcome::Fatal)),
            ("d", incident("v1:2", "common", Confidence::Medium, Outcome::Fatal)),
            ("e", incident("v1:1", "rare", Confidence::High, Outcome::Fatal)),
        ];
        jobs.extend(
            ["f", "g"].map(|job| (job, incident("v1:0", "rare", Confidence::High, Outcome::Survived))),
        );
        for _ in 0..jobs.len() {
            jobs.rotate_left(1);
            let mut groups = Groups::default();
            let mut shown = Vec::new();
            for (job, incident) in &jobs {
                shown.extend(groups.would_show(job, incident).then_some(*job));
                groups.add(job, incident.clone());
            }
            let groups = groups.finish(None);
            assert!(shown.len() < jobs.len() && groups.iter().all(|group| shown.contains(&&*group.jobs[0])));
            assert_eq!(
                groups.iter().map(|group| group.jobs.join("")).collect::<Vec<_>>(),
                ["cabd", "e", "fg"]
            );
            assert_eq!(groups[0].cause.as_deref(), Some("common"));
            assert_eq!(
                (groups[0].other_causes[0].cause.as_deref(), groups[0].other_causes[0].count),
                (Some("rare"), 1)
            );
        }
    }
}
