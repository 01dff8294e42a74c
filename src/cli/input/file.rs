//! Reads a regular file: a large one on several threads, with a progress bar.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{CHUNK, ReadOptions, unreadable};
use crate::cli::pipe::read_some;
use crate::scan::Blocks;
use crate::{Evidence, InputError, LogReader};

/// More threads would only wait for memory.
const MAX_THREADS: usize = 4;
const BUFFERS_PER_THREAD: usize = 4;
/// A bar that would be gone before it can be read is only flicker.
const BAR_DELAY: Duration = Duration::from_millis(500);

pub fn read(
    name: &str,
    mut file: File,
    size: u64,
    mut reader: LogReader,
    options: &ReadOptions,
) -> Result<Evidence, InputError> {
    let (started, mut bar, mut done) = (Instant::now(), None, 0);
    let mut advance = |bytes: usize| {
        done += bytes as u64;
        if options.progress && started.elapsed() > BAR_DELAY {
            bar.get_or_insert_with(|| progress_bar(size)).set_position(done);
        }
    };
    let mut has_used_threads = false;
    // Files under /proc claim to be empty.
    let mut buffer = vec![0; size.clamp(4 << 10, CHUNK as u64) as usize];
    loop {
        let count = read_some(&mut file, &mut buffer).map_err(|error| unreadable(name, &error))?;
        reader.feed(&buffer[..count])?;
        reader.0.check_size(size)?;
        advance(count);
        if count == 0 {
            return reader.finish();
        }
        if let Some(blocks) = reader.0.blocks().filter(|_| !std::mem::replace(&mut has_used_threads, true)) {
            read_blocks(&file, size, blocks, &mut advance).map_err(|error| unreadable(name, &error))?;
        }
    }
}

/// Reads and searches on other threads every whole block short of the end, and seeks past them.
fn read_blocks(
    mut file: &File,
    size: u64,
    mut blocks: Blocks<'_>,
    advance: &mut dyn FnMut(usize),
) -> io::Result<()> {
    let (length, stride) = (Blocks::LENGTH as u64, Blocks::STRIDE as u64);
    let mut resume = file.stream_position()?;
    let first = resume.saturating_sub(blocks.held() as u64);
    let count = size.saturating_sub(first + length).div_ceil(stride);
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(count as usize);
    thread::scope(|scope| {
        let start_worker = |worker: usize| {
            let ((send_full, full), (send_empty, empty)) = (mpsc::channel(), mpsc::channel());
            let mut finder = blocks.finder();
            scope.spawn(move || {
                let buffers = (0..BUFFERS_PER_THREAD).map(|_| vec![0; Blocks::LENGTH]).chain(empty);
                for (number, mut buffer) in (worker as u64..count).step_by(threads).zip(buffers) {
                    read_at(file, &mut buffer, first + number * stride).ok()?;
                    send_full.send((finder.find(&buffer), buffer)).ok()?;
                }
                Some(())
            });
            (full, send_empty)
        };
        let workers: Vec<_> = (0..threads).map(start_worker).collect();
        for (number, (full, send_empty)) in (0..count).zip(workers.iter().cycle()) {
            // After a failed read the plain loop goes on, and meets the same error or the file's new end.
            let Ok((hits, buffer)) = full.recv() else { break };
            blocks.take(&buffer, &hits);
            advance(Blocks::STRIDE);
            resume = first + (number + 1) * stride;
            let _ = send_empty.send(buffer);
        }
    });
    file.seek(SeekFrom::Start(resume)).map(drop)
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn progress_bar(size: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}");
    ProgressBar::new(size)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

/// Standard input and its size, if it is a regular file.
pub fn redirected_stdin() -> Option<(File, u64)> {
    #[cfg(unix)]
    let owned = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    let file = File::from(owned.ok()?);
    let size = file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?.len();
    Some((file, size))
}
