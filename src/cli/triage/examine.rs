//! Reads and diagnoses one job at a time. Each thread has an examiner of its own.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::discover::{self, Archive, Entry, Part, Task};
use super::junit::{self, FailedTest};
use super::report::{FileError, Job, JobStatus};
use crate::cli::settings::Settings;
use crate::cli::{input, pipe};
use crate::config::{self, pickled};
use crate::input::Input;
use crate::place::file_name;
use crate::report::Incident;
use crate::scan::{self, Scanned};
use crate::{Evidence, InputError, LogReader, Report, diagnose, size};

const CHUNK_BYTES: usize = 128 << 10;
/// An XML report is held in memory.
const MAX_XML_BYTES: u64 = 256 << 20;

pub enum Finding {
    Job(Box<Job>, Vec<Incident>),
    Error(FileError),
}

/// Whether the report will show a job's incident in full.
type IsShown<'a> = &'a (dyn Fn(&str, &Incident) -> bool + Sync);

pub struct Examiner<'a> {
    settings: &'a Settings,
    found: &'a (dyn Fn(Finding) + Sync),
    is_shown: IsShown<'a>,
    /// The archive that was read last. Its jobs are neighbours in the list of tasks.
    archive: Option<(Arc<Path>, Archive)>,
    buffer: Vec<u8>,
    triggers: Vec<&'a str>,
}

impl<'a> Examiner<'a> {
    pub fn new(settings: &'a Settings, found: &'a (dyn Fn(Finding) + Sync), is_shown: IsShown<'a>) -> Self {
        Self {
            settings,
            found,
            is_shown,
            archive: None,
            buffer: vec![0; CHUNK_BYTES],
            triggers: settings.rules.triggers(),
        }
    }

    pub fn examine(&mut self, task: &Task) {
        match task {
            Task::Job { name, parts } => self.job(name, parts),
            Task::Xml(part) => self.xml(part).unwrap_or_else(|error| (self.found)(Finding::Error(error))),
        }
    }

    fn job(&mut self, name: &str, parts: &[Part]) {
        let sharing = match parts {
            [_] => 1,
            _ => input::large_files(&parts.iter().map(Part::size).collect::<Vec<_>>()),
        };
        let (mut logs, mut otherwise) = (Vec::new(), JobStatus::NoFailure);
        let (saved, printed): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| file_name(&part.name) == pickled::NAME);
        for part in printed {
            match self.scan(part, sharing) {
                Ok(scanned) => logs.extend(scanned),
                Err(error) => {
                    (self.found)(Finding::Error(error));
                    otherwise = JobStatus::Unreadable;
                }
            }
        }
        let files = parts.iter().map(|part| part.name.clone()).collect();
        // Most jobs have no failure of any kind, and a search tells that far sooner than a diagnosis.
        if logs.iter().any(scan::is_eventful) {
            let mut evidence = Evidence { inputs: logs.into_iter().map(Input::scanned).collect() };
            for part in saved {
                match self.whole(part, config::MAX_BYTES as u64) {
                    Ok(bytes) => evidence.add_source(&part.name, &bytes),
                    Err(error) => (self.found)(Finding::Error(error)),
                }
            }
            self.diagnose(name, files, evidence, otherwise);
        } else {
            let notes = scan::merge_notes(logs.into_iter().flat_map(|log| log.notes));
            self.conclude(name, files, Report { notes, ..Report::default() }, otherwise);
        }
    }

    /// `None` for an empty file, such as the standard error of a healthy job.
    fn scan(&mut self, part: &Part, sharing: usize) -> Result<Option<Scanned>, FileError> {
        let unreadable = |error| discover::unreadable(&part.name, error);
        let mut file = open(&mut self.archive, part).map_err(unreadable)?;
        let LogReader(mut scanner) = LogReader::one_of(sharing, &part.name, &self.triggers);
        loop {
            let count = pipe::read_some(&mut file, &mut self.buffer).map_err(unreadable)?;
            // `finish` repeats the error.
            if count == 0 || scanner.feed(&self.buffer[..count]).is_err() {
                break;
            }
        }
        match scanner.finish() {
            Ok(Scanned { dump: Some(_), .. }) => Err(FileError::new(
                &part.name,
                "it is a memory snapshot, and no job's log; `whyoom FILE` reads it".to_owned(),
            )),
            Ok(scanned) => Ok(Some(scanned)),
            Err(InputError::Empty { .. }) => Ok(None),
            Err(error) => Err(FileError { file: part.name.clone(), message: error.to_string() }),
        }
    }

    fn whole(&mut self, part: &Part, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        let mut bytes = Vec::new();
        open(&mut self.archive, part)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
            .map_err(|error| discover::unreadable(&part.name, error))?;
        if bytes.len() as u64 > max_bytes {
            return Err(FileError::new(&part.name, format!("it is larger than {}", size::show(max_bytes))));
        }
        Ok(bytes)
    }

    /// XML that is no test report, such as a coverage report, is no job either.
    fn xml(&mut self, part: &Part) -> Result<(), FileError> {
        let xml = scan::decode(&self.whole(part, MAX_XML_BYTES)?);
        let read = junit::read(&xml, |test| self.test(&part.name, test));
        read.map_err(|reason| FileError::new(&part.name, reason))
    }

    fn test(&self, file: &str, test: FailedTest) {
        let mut evidence = Evidence::default();
        for passage in test.passages {
            let mut reader = LogReader::new(file, &self.settings.rules);
            // The test failed whether or not it has any text to read.
            let more =
                reader.feed(passage.text.as_bytes()).and_then(|()| reader.finish_below(passage.lines_before));
            evidence.merge(more.unwrap_or_default());
        }
        self.diagnose(&test.name, vec![file.to_owned()], evidence, JobStatus::OtherFailure);
    }

    /// `otherwise` is the job's status unless its logs show a failure.
    fn diagnose(&self, name: &str, files: Vec<String>, evidence: Evidence, otherwise: JobStatus) {
        let is_shown = |incident: &Incident| (self.is_shown)(name, incident);
        match self.settings.complete(evidence) {
            Ok(evidence) => {
                let mut job = diagnose::Job::read(&evidence.inputs);
                job.is_shown = Some(&is_shown);
                self.conclude(name, files, job.report(&self.settings.rules), otherwise);
            }
            Err(error) => {
                (self.found)(Finding::Error(FileError::new(&files[0], error)));
                self.conclude(name, files, Report::default(), JobStatus::Unreadable);
            }
        }
    }

    fn conclude(&self, name: &str, files: Vec<String>, report: Report, otherwise: JobStatus) {
        let first = report.incidents.first();
        let cause = first.and_then(|incident| incident.causes.first());
        let status = match otherwise {
            _ if report.failed() => JobStatus::MemoryFailure,
            _ if report.last_exception.is_some() => JobStatus::OtherFailure,
            JobStatus::NoFailure if first.is_some() => JobStatus::Survived,
            otherwise => otherwise,
        };
        let job = Job {
            name: name.to_owned(),
            files,
            status,
            fingerprint: first.map(|incident| incident.fingerprint.clone()),
            cause: cause.map(|cause| cause.id.clone()),
            confidence: cause.map(|cause| cause.confidence),
            verdict: first.map(|incident| incident.verdict),
            last_exception: report.last_exception,
            notes: report.notes,
        };
        (self.found)(Finding::Job(Box::new(job), report.incidents));
    }
}

fn open<'a>(last: &'a mut Option<(Arc<Path>, Archive)>, part: &Part) -> io::Result<Box<dyn Read + 'a>> {
    let Some(Entry { index, .. }) = part.entry else { return Ok(Box::new(File::open(&part.path)?)) };
    let kept = last.take().filter(|(path, _)| *path == part.path).map(|(_, archive)| archive);
    let archive = kept.map_or_else(|| discover::open_archive(&part.path), Ok)?;
    let (_, archive) = last.insert((Arc::clone(&part.path), archive));
    Ok(Box::new(archive.by_index(index)?))
}
