//! Collects the evidence about a running job: its output, and what no log would show.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::cgroup::{Counter, Kills};
use super::smi;
use crate::cli::args::RunArgs;
use crate::cli::error::CliError;
use crate::cli::settings::Settings;
use crate::input::Input;
use crate::place::file_name;
use crate::report::{Incident, Outcome, Resource};
use crate::{Evidence, LogReader, Report, Rules, size};

/// A shell that runs the job for us exits with this too.
const KILLED: i32 = 128 + 9;
/// These start the job in another control group or on another machine, where our counter does not count.
const ELSEWHERE: &[&str] =
    &["docker", "docker-compose", "kubectl", "nerdctl", "podman", "srun", "ssh", "systemd-run"];
const UNMEASURED: &str = "The probe did not measure this failure. It needs PyTorch 2.0, and does not reach a Python \
                          that runs in a container, on another machine, with -I or -E, or with PYTHONPATH replaced.";

pub struct Witness<'a> {
    rules: &'a Rules,
    /// As a shell takes it.
    command: String,
    is_probed: bool,
    is_elsewhere: bool,
    counter: Option<Counter>,
    smi: Option<smi::Watcher>,
    streams: BTreeMap<&'static str, LogReader>,
}

impl<'a> Witness<'a> {
    pub fn before(args: &RunArgs, rules: &'a Rules) -> Self {
        let typed = |word: &OsString| match word.to_string_lossy().replace(['\n', '\r'], " ") {
            word if word.is_empty() || word.contains(|c| " \t\"'`$\\;&|()<>#*?[{~!".contains(c)) => {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
            word => word,
        };
        let words: Vec<_> = args.command.iter().map(typed).collect();
        let is_elsewhere = words.iter().any(|word| ELSEWHERE.contains(&file_name(word)));
        Self {
            rules,
            command: words.join(" "),
            is_probed: args.probe,
            is_elsewhere,
            smi: smi::Watcher::start(),
            counter: Counter::find(Path::new("/")),
            streams: BTreeMap::new(),
        }
    }

    pub fn watch(&mut self, stream: &'static str, bytes: &[u8]) {
        if let Some(smi) = &mut self.smi {
            smi.watch(bytes);
        }
        let reader =
            self.streams.entry(stream).or_insert_with(|| LogReader::new(&format!("<{stream}>"), self.rules));
        // A job may well write something other than text; `finish` then has no evidence to give.
        _ = reader.feed(bytes);
    }

    /// The diagnosis, and a remark about a kill that it does not cover.
    pub fn testify(self, status: i32, settings: &Settings) -> Result<(Report, Option<String>), CliError> {
        let mut evidence = Evidence::default();
        let read = |name: &str, bytes: &[u8]| {
            let mut reader = LogReader::new(name, self.rules);
            reader.feed(bytes).and_then(|()| reader.finish()).unwrap_or_default()
        };
        evidence.merge(read("<command>", format!("$ {}\n", self.command).as_bytes()));
        // A command may hold the words of a failure, as `exit 137` and `grep 'CUDA out of memory'` do.
        if let Some(Input::Log(command)) = evidence.inputs.last_mut() {
            command.found.clear();
        }
        // Without these the advice is only plainer.
        _ = evidence.add_fact("command", &self.command);
        if self.is_probed {
            _ = evidence.add_fact("probe.requested", "true");
        }
        let tables = self.smi.map(smi::Watcher::finish);
        if let Some(tables) = &tables {
            evidence.merge(read("<nvidia-smi at the start>", &tables.at_start));
        }
        // Standard error, where a failure is printed, comes last.
        for reader in self.streams.into_values().rev() {
            evidence.merge(reader.finish().unwrap_or_default());
        }
        if let Some(table) = tables.and_then(|tables| tables.at_failure) {
            evidence.merge(read("<nvidia-smi at the failure>", &table));
        }
        let with_line = |mut evidence: Evidence, line: &str| {
            evidence.merge(read("<exit status>", line.as_bytes()));
            settings.diagnose(evidence)
        };
        let kills = self.counter.and_then(|counter| counter.kills());
        let kills = kills.filter(|kills| kills.count > 0 || !self.is_elsewhere);
        let (mut report, remark) = match Ending::of(status, kills) {
            Ending::Nothing => (settings.diagnose(evidence)?, None),
            Ending::Remark(remark) => (settings.diagnose(evidence)?, Some(remark)),
            Ending::Evidence(line) => (with_line(evidence, &line)?, None),
            Ending::Suspicion(line) => match settings.diagnose(evidence.clone())? {
                report if shows_a_kill(&report) => (with_line(evidence, &line)?, None),
                report => (report, Some(line)),
            },
        };
        if status == 0 {
            let undecided =
                report.incidents.iter_mut().filter(|incident| incident.outcome == Outcome::Unknown);
            undecided.for_each(|incident| incident.outcome = Outcome::Survived);
        }
        let is_unmeasured =
            |incident: &Incident| incident.resource == Resource::Device && incident.holders.is_empty();
        if self.is_probed && report.incidents.first().is_some_and(is_unmeasured) {
            report.notes.push(UNMEASURED.to_owned());
        }
        Ok((report, remark))
    }
}

/// RAM ran out, and no allocator refused a request.
fn shows_a_kill(report: &Report) -> bool {
    let mut of_ram = report.incidents.iter().filter(|incident| incident.resource == Resource::Host);
    of_ram.any(|incident| incident.events.iter().all(|event| event.tried.is_none()))
}

/// What the job's status and the kernel's counter add to its output.
#[derive(Debug, PartialEq, Eq)]
enum Ending {
    Nothing,
    /// A line that a signature recognises as a failure.
    Evidence(String),
    /// Such a line, about a victim that may be one of the job's workers or a neighbour in its group.
    Suspicion(String),
    Remark(String),
}

impl Ending {
    fn of(status: i32, kills: Option<Kills>) -> Self {
        let counted = |Kills { count, limit }| {
            let limit = limit.map(|limit| format!(", under a memory limit of {}", size::show(limit)));
            format!("the cgroup oom_kill counter rose by {count}{}", limit.unwrap_or_default())
        };
        match (status, kills) {
            (KILLED, None) => Self::Evidence("Killed\n".to_owned()),
            (KILLED, Some(Kills { count: 0, .. })) => Self::Remark(
                "the job's status, 137, is that of a SIGKILL, but the oom_kill counter of whyoom's cgroup did not \
                 rise. If the job ran in a container or on another machine, it may still have run out of RAM there. \
                 Otherwise look for a time limit, a scheduler, or a service such as systemd-oomd"
                    .to_owned(),
            ),
            (KILLED, Some(kills)) => Self::Evidence(format!("The job ended by SIGKILL; {}\n", counted(kills))),
            (1.., Some(kills @ Kills { count: 1.., .. })) => {
                Self::Suspicion(format!("a process was killed for lack of RAM; {}", counted(kills)))
            }
            _ => Self::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnose(ending: Ending) -> Report {
        let Ending::Evidence(line) = ending else { panic!("{ending:?} is no evidence") };
        let rules = Rules::builtin();
        let mut reader = LogReader::new("status", &rules);
        reader.feed(line.as_bytes()).unwrap();
        reader.finish().unwrap().diagnose(&rules)
    }

    #[test]
    fn a_kill_is_a_failure_of_ram_and_a_surer_one_if_the_counter_rose() {
        let counted = diagnose(Ending::of(KILLED, Some(Kills { count: 1, limit: Some(2 * size::GIB) })));
        let bare = diagnose(Ending::of(KILLED, None));
        let (counted, bare) = (&counted.incidents[0], &bare.incidents[0]);
        for incident in [counted, bare] {
            assert_eq!((incident.resource, incident.outcome), (Resource::Host, Outcome::Fatal));
        }
        assert!(counted.causes[0].confidence > bare.causes[0].confidence);
        assert!(counted.events[0].message.contains("limit of 2 GiB"));
    }

    #[test]
    fn a_kill_or_a_risen_counter_alone_is_no_evidence() {
        let kills = |count| Some(Kills { count, limit: None });
        assert!(
            matches!(Ending::of(KILLED, kills(0)), Ending::Remark(text) if text.contains("did not rise"))
        );
        assert!(matches!(Ending::of(1, kills(2)), Ending::Suspicion(text) if text.ends_with("rose by 2")));
        assert_eq!(Ending::of(1, kills(0)), Ending::Nothing);
        assert_eq!(Ending::of(0, kills(2)), Ending::Nothing);
    }
}
