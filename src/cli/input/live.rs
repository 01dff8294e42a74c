//! Reads standard input while someone is waiting: a running job's pipe, or a paste.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::{CHUNK, ReadOptions, STDIN, unreadable};
use crate::cli::error::CliError;
use crate::cli::notice::tell;
use crate::cli::pipe::{read_some, write_now};
use crate::cli::spare::OPENING_BYTES;
use crate::{Evidence, LogReader};

const TICK: Duration = Duration::from_millis(50);
const HINT_AFTER: Duration = Duration::from_secs(2);
/// Ctrl-C reaches the job too. Its last words are awaited until it falls silent, but not for ever.
const SILENCE: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(5);
const BUFFERS: usize = 4;
const END_KEY: &str = if cfg!(windows) { "Ctrl-Z and Enter" } else { "Ctrl-D" };

/// Copies input to standard output.
pub struct Tee {
    is_on: bool,
}

impl Tee {
    pub fn new(is_on: bool) -> Self {
        Self { is_on }
    }

    /// False once nobody reads the output. Reading should then stop, so that the job notices as it would without us.
    pub fn pass(&mut self, bytes: &[u8]) -> bool {
        let written = if self.is_on { write_now(&mut io::stdout().lock(), bytes) } else { Ok(()) };
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return false,
            // A full disk must not take the job down with it.
            Err(error) => {
                tell(&format!("cannot pass the input through: {}", crate::cli::error::reason(&error)));
                self.is_on = false;
            }
            Ok(()) => {}
        }
        true
    }
}

pub fn read_stdin(mut reader: LogReader, options: &ReadOptions) -> Result<Evidence, CliError> {
    let is_paste = io::stdin().is_terminal();
    if is_paste {
        tell(&format!("waiting for a log: paste it, then {END_KEY} on an empty line (or --help)"));
    }
    let interrupted = Interrupt::watch();
    let (full, send_empty) = start_reading(options.tee);
    let mut wants_hint = options.progress && !options.tee && !is_paste;
    let (started, mut heard, mut stopping) = (Instant::now(), Instant::now(), None);
    let mut opening = Vec::new();
    loop {
        match full.recv_timeout(TICK) {
            Ok(read) => {
                let (buffer, count) = read.map_err(|error| unreadable(STDIN, &error))?;
                opening.extend(&buffer[..count.min(OPENING_BYTES - opening.len())]);
                // Input that is no log is still passed through; `finish` repeats the error.
                if reader.feed(&buffer[..count]).is_err() && !options.tee {
                    break;
                }
                heard = Instant::now();
                let _ = send_empty.send(buffer);
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
            Err(mpsc::RecvTimeoutError::Timeout) => {}
        }
        if interrupted.0.load(Ordering::Relaxed) {
            let since = *stopping.get_or_insert_with(Instant::now);
            if is_paste || since.elapsed() > GRACE || since.max(heard).elapsed() > SILENCE {
                break;
            }
        } else if wants_hint && started.elapsed() > HINT_AFTER {
            tell("reading until the input ends; --tee shows it, Ctrl-C reports now");
            wants_hint = false;
        }
    }
    if stopping.is_some() && options.progress {
        // The terminal has echoed `^C`, and the report needs the whole of its first line.
        let _ = write_now(&mut io::stderr(), b"\n");
    }
    drop(interrupted);
    options.replaced.spare_piped(&opening)?;
    Ok(reader.finish()?)
}

type Filled = io::Result<(Vec<u8>, usize)>;

/// Reads and passes bytes on in a thread of its own, so that neither waits for the search or the clock.
fn start_reading(tee: bool) -> (mpsc::Receiver<Filled>, mpsc::Sender<Vec<u8>>) {
    // A larger pipe means fewer switches between the writer and us. The system may refuse.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdin(), 1 << 20);
    let (send_full, full) = mpsc::channel();
    let (send_empty, empty) = mpsc::channel();
    thread::spawn(move || {
        let (mut stdin, mut tee) = (io::stdin().lock(), Tee::new(tee));
        for mut buffer in (0..BUFFERS).map(|_| vec![0; CHUNK]).chain(empty) {
            let read = read_some(&mut stdin, &mut buffer);
            let goes_on = read.as_ref().is_ok_and(|&count| count > 0 && tee.pass(&buffer[..count]));
            if send_full.send(read.map(|count| (buffer, count))).is_err() || !goes_on {
                break;
            }
        }
    });
    (full, send_empty)
}

/// Turns the first Ctrl-C or request to terminate into a flag. A second one, or any after the drop, ends us.
struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    fn watch() -> Self {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // Without the handlers a signal just ends the process, as it usually would.
            let _ = signal_hook::flag::register_conditional_default(signal, flag.clone())
                .and_then(|_| signal_hook::flag::register(signal, flag.clone()));
        }
        Self(flag)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
