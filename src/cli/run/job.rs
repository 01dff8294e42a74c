//! Starts the job and relays its output until it ends.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::probe::Probe;
use super::signals::Forwarder;
use super::wiring::{self, Wire};
use crate::cli::pipe::{read_some, write_now};

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_QUEUED: usize = 8;
/// After the job's end, how long to wait for output from processes that it left behind.
const LINGER: Duration = Duration::from_millis(250);
/// More than the pipes and the queue can hold, so what comes after it is not the job's own.
const MAX_BYTES_AFTER_END: usize = 4 << 20;

/// Why the job could not be run.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{program}: command not found{}", hint(program))]
    NotFound { program: String },
    #[error("{program}: {error}")]
    NotExecutable { program: String, error: io::Error },
    #[error("cannot put the probe in a temporary folder (TMPDIR names another): {0}")]
    NoProbe(io::Error),
    #[error("cannot follow the job: {0}")]
    Ours(#[from] io::Error),
}

impl JobError {
    /// As `env` and `timeout` exit.
    pub fn status(&self) -> u8 {
        match self {
            Self::Ours(_) | Self::NoProbe(_) => super::TROUBLE,
            Self::NotExecutable { .. } => 126,
            Self::NotFound { .. } => 127,
        }
    }
}

fn hint(program: &str) -> &'static str {
    let is_here = Path::new(program).is_file();
    if is_here && program.contains(std::path::is_separator) {
        " (the file exists, so check the interpreter on its #! line, and its line endings)"
    } else if is_here {
        " (it is in this folder: put ./ or its interpreter, such as python, before it)"
    } else if program.contains(' ') {
        " (give the command as separate words, or as: sh -c '...')"
    } else if program.contains('=') {
        " (to set a variable, put it before whyoom, or start the command with env)"
    } else {
        ""
    }
}

enum Event {
    Output(usize, Vec<u8>),
    Closed(usize),
    Ended(io::Result<ExitStatus>),
}

pub struct Job {
    /// `None` once the job has closed it, or nobody reads what we pass on.
    wires: Vec<Option<Wire>>,
    events: Receiver<Event>,
    forwarder: Arc<Forwarder>,
    /// The first error in passing output on, such as a full disk.
    pub lost_output: Option<io::Error>,
}

impl Job {
    pub fn start(
        program: &OsString,
        arguments: &[OsString],
        probe: Option<&Probe>,
    ) -> Result<Self, JobError> {
        let mut command = Command::new(program);
        command.envs(probe.map(|probe| ("PYTHONPATH", &probe.python_path)));
        let wires = wiring::connect(command.args(arguments))?;
        let program = program.to_string_lossy().into_owned();
        let child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => JobError::NotFound { program },
            _ => JobError::NotExecutable { program, error },
        })?;
        Ok(Self::follow(child, wires)?)
    }

    fn follow(mut child: Child, wires: Vec<Wire>) -> io::Result<Self> {
        let forwarder = Forwarder::start(&child, &wires)?;
        let (sender, events) = mpsc::sync_channel(CHUNKS_QUEUED);
        for (index, wire) in wires.iter().enumerate() {
            let (from_job, sender) = (Arc::downgrade(&wire.from_job), sender.clone());
            thread::Builder::new().spawn(move || read(index, &from_job, &sender))?;
        }
        let shared = Arc::clone(&forwarder);
        thread::Builder::new().spawn(move || {
            let status = child.wait();
            shared.job_ended();
            _ = sender.send(Event::Ended(status));
        })?;
        Ok(Self { wires: wires.into_iter().map(Some).collect(), events, forwarder, lost_output: None })
    }

    /// Passes the output on, and then to `watch` with its stream's name, until the job has ended.
    pub fn relay(&mut self, mut watch: impl FnMut(&'static str, &[u8])) -> io::Result<ExitStatus> {
        let status = loop {
            match self.events.recv().map_err(io::Error::other)? {
                Event::Ended(status) => break status?,
                event => _ = self.handle(event, &mut watch),
            }
        };
        let (mut patience, mut bytes) = (LINGER, 0);
        while self.wires.iter().any(Option::is_some) && bytes < MAX_BYTES_AFTER_END {
            // Only waiting uses up patience; time spent writing to a slow reader does not.
            let since = Instant::now();
            let Ok(event) = self.events.recv_timeout(patience) else { break };
            patience = patience.saturating_sub(since.elapsed());
            bytes += self.handle(event, &mut watch);
        }
        Ok(status)
    }

    /// Returns how many bytes of output the event held.
    fn handle(&mut self, event: Event, watch: &mut impl FnMut(&'static str, &[u8])) -> usize {
        match event {
            Event::Output(index, bytes) => {
                if let Some(wire) = &mut self.wires[index] {
                    let passed = write_now(&mut wire.to_user, &bytes);
                    watch(wire.name, &bytes);
                    match passed {
                        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.wires[index] = None,
                        Err(error) => _ = self.lost_output.get_or_insert(error),
                        Ok(()) => {}
                    }
                }
                return bytes.len();
            }
            Event::Closed(index) => self.wires[index] = None,
            Event::Ended(_) => {}
        }
        0
    }

    /// Lets go of the job, and returns the status to exit with.
    pub fn finish(mut self, status: ExitStatus) -> i32 {
        for event in self.events.try_iter().take(CHUNKS_QUEUED + self.wires.len()).collect::<Vec<_>>() {
            self.handle(event, &mut |_, _| {});
        }
        self.wires.into_iter().flatten().for_each(Wire::hand_over);
        self.forwarder.repeat_interrupt(status);
        shell_status(status)
    }
}

/// Holds the pipe weakly, so that dropping its wire closes it and the job gets the SIGPIPE that we did.
fn read(index: usize, from_job: &Weak<File>, events: &SyncSender<Event>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Some(mut from_job) = from_job.upgrade() {
        match read_some(&mut from_job, &mut buffer) {
            // A terminal reports its end as an error.
            Ok(0) | Err(_) => break,
            Ok(length) if events.send(Event::Output(index, buffer[..length].to_vec())).is_err() => break,
            Ok(_) => {}
        }
    }
    _ = events.send(Event::Closed(index));
}

/// The status as a shell reports it: 128 + N for signal N.
pub fn shell_status(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
