//! Runs whyoom beside ripgrep on generated inputs, and prints the ratios as Markdown tables.
//!
//! `cargo bench` runs every row, and `cargo bench -- WORD` those whose name holds the word.
//! It needs `rg`, `cat`, `python3` and GNU `time` on the path, and 1 GiB of space under `target`.

mod inputs;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use inputs::{MIB, Shape};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WHYOOM: &str = env!("CARGO_BIN_EXE_whyoom");
const COUNT: [&str; 4] = ["rg", "-c", "-i", "out of memory"];

/// A command, and where its input is.
struct Run<'a> {
    command: &'a [&'a str],
    input: &'a Path,
    /// How many times `cat` sends the input through a pipe; 0 passes its path.
    piped: usize,
}

impl Run<'_> {
    /// Runs it under `wrapper`, and gives the time taken and the output.
    fn once(&self, wrapper: &[&str]) -> Result<(Duration, String)> {
        let words = [wrapper, self.command].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).stderr(Stdio::inherit());
        let started = Instant::now();
        let mut cat = None;
        if self.piped == 0 {
            command.arg(self.input);
        } else {
            let child =
                Command::new("cat").args(vec![self.input; self.piped]).stdout(Stdio::piped()).spawn()?;
            command.stdin(cat.insert(child).stdout.take().ok_or("cat has no output")?);
        }
        let output = command.output().map_err(|error| format!("cannot run {}: {error}", words[0]))?;
        let elapsed = started.elapsed();
        drop(command);
        cat.map(|mut cat| cat.wait()).transpose()?;
        match output.status.code() {
            Some(0 | 1) => Ok((elapsed, String::from_utf8(output.stdout)?)),
            _ => Err(format!("{words:?} ended with {}", output.status).into()),
        }
    }

    /// The most memory that was resident, which bounds the heap from above.
    fn peak(&self) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        self.once(&["time", "-q", "-f", "%M", "-o", file.path().to_str().ok_or("odd temporary path")?])?;
        Ok(format!("{:.0} MiB", fs::read_to_string(file.path())?.trim().parse::<f64>()? / 1024.0))
    }
}

/// Prints one row: the medians of runs that alternate, after one of each to warm the cache.
fn compare(name: &str, goal: &str, runs: usize, ours: &Run<'_>, peer: &[&str]) -> Result<()> {
    let peer = Run { command: peer, ..*ours };
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=runs {
        times[0].push(ours.once(&[])?.0);
        times[1].push(peer.once(&[])?.0);
    }
    let [our_time, peer_time] = times.map(|mut times| {
        times[1..].sort();
        times[1 + runs / 2].as_secs_f64() * 1000.0
    });
    let ratio = our_time / peer_time;
    println!("| {name} | {our_time:.1} ms | {peer_time:.1} ms | {ratio:.2} | {goal} | {} |", ours.peak()?);
    Ok(())
}

/// A fast answer is worth nothing unless it is the right one.
fn verify(input: &Path, piped: usize, failures: u64) -> Result<()> {
    let (_, json) = Run { command: &[WHYOOM, "--format", "json"], input, piped }.once(&[])?;
    let report: whyoom::Report = serde_json::from_str(&json)?;
    let counts: Vec<u64> = report.incidents.iter().map(|incident| incident.count).collect();
    if counts == [failures] {
        Ok(())
    } else {
        Err(format!("counted {counts:?} failures, not {failures}").into())
    }
}

fn logs(folder: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    let input = &folder.join("job.log");
    for (name, shape, size, goal, runs) in [
        ("lines, 1 GiB", Shape::Lines, 1024 * MIB, "1.5", 7),
        ("bars, 1 GiB", Shape::Bars, 1024 * MIB, "1.5", 7),
        ("storm, 256 MiB", Shape::Storm, 256 * MIB, "5", 7),
        ("one line, 1 GiB", Shape::OneLine, 1024 * MIB, "1.5", 3),
        ("read in full, 80,000 lines", Shape::Short, 3_990_000, "", 7),
        ("medium, 3 MiB", Shape::Lines, 3 * MIB, "10", 21),
        ("small, 20 KB", Shape::Lines, 19_000, "3", 101),
    ] {
        if !is_wanted(name) {
            continue;
        }
        let failures = inputs::write_log(File::create(input)?, shape, size)?;
        File::open(input)?.sync_all()?;
        let run = |piped| Run { command: &[WHYOOM], input, piped };
        verify(input, 0, failures)?;
        compare(name, goal, runs, &run(0), &COUNT)?;
        if matches!(shape, Shape::Lines | Shape::Bars) && size >= 256 * MIB {
            verify(input, 1, failures)?;
            compare(&format!("{name}, through a pipe"), goal, runs, &run(1), &COUNT)?;
        }
        if size >= 256 * MIB {
            println!("| {name}, ten times through a pipe | | | | | {} |", run(10).peak()?);
        }
        fs::remove_file(input)?;
    }
    Ok(())
}

/// Python's own reader is the peer here. It builds every object, and says nothing about them.
fn snapshot(input: &Path) -> Result<()> {
    let compose = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/snapshots/compose.py");
    if !Command::new("python3").arg(compose).arg(input).arg("1024").status()?.success() {
        return Err("cannot compose the snapshot".into());
    }
    let (_, json) = Run { command: &[WHYOOM, "--format", "json"], input, piped: 0 }.once(&[])?;
    let report: whyoom::Report = serde_json::from_str(&json)?;
    if report.snapshots.iter().map(|it| it.allocated).ne([900 * MIB]) || report.trend.is_none() {
        return Err("the snapshot was misread".into());
    }
    // With its collector off and no teardown, Python is at its fastest.
    let load = [
        "python3",
        "-c",
        "import gc, os, pickle, sys; gc.disable(); s = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)",
    ];
    println!("\n| work | whyoom | pickle.load | ratio | goal | peak memory |\n|---|---|---|---|---|---|");
    let name = format!("snapshot, {} MiB", fs::metadata(input)?.len() / MIB);
    compare(&name, "1", 3, &Run { command: &[WHYOOM], input, piped: 0 }, &load)?;
    println!("| pickle.load of the same | | | | | {} |", Run { command: &load, input, piped: 0 }.peak()?);
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let words: Vec<&String> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(*word));
    let folder = tempfile::Builder::new().prefix("ratios").tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let input = |name: &str| -> PathBuf { folder.path().join(name) };

    println!("| work | whyoom | ripgrep | ratio | goal | peak memory |\n|---|---|---|---|---|---|");
    logs(folder.path(), &is_wanted)?;
    let list = ["rg", "--no-ignore", "-l", "-i", "out of memory"];
    if is_wanted("check") {
        inputs::write_code(&input("code"), 1000)?;
        let run = Run { command: &[WHYOOM, "check"], input: &input("code"), piped: 0 };
        compare("check, 1,000 files of 300 lines", "2 s", 5, &run, &list)?;
    }
    if is_wanted("source") {
        let (project, log) = (input("project"), input("crash.log"));
        fs::write(&log, inputs::write_project(&project, 30)?)?;
        let command = [WHYOOM, log.to_str().ok_or("odd temporary path")?, "--source"];
        let run = Run { command: &command, input: &project, piped: 0 };
        let report = run.once(&[])?.1;
        if !report.contains("meter.py:3") || !report.contains("Imports were not followed") {
            return Err(
                format!("the leak was missed, or the limit on imports was not reached:\n{report}").into()
            );
        }
        compare("--source, a tree of 3,000 Python files", "1 s, 100 MiB", 7, &run, &list)?;
    }
    if is_wanted("triage") {
        inputs::write_jobs(&input("jobs"), 10_000)?;
        let run = Run { command: &[WHYOOM, "triage"], input: &input("jobs"), piped: 0 };
        compare("triage, 10,000 logs of 20 KB", "6", 5, &run, &list)?;
    }
    if is_wanted("snapshot") {
        snapshot(&input("long.pickle"))?;
    }
    Ok(())
}
