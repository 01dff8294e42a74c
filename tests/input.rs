//! How the command reads pipes, several files and folders.

#![cfg(feature = "cli")]

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use whyoom::{LogReader, Report, Rules};

const CRASH: &str = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n    net(x)\n\
    RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 7.93 GiB total capacity; \
    7.10 GiB already allocated; 9.38 MiB free; 7.21 GiB reserved in total by PyTorch)\n";

fn start(folder: &Path, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    command.current_dir(folder).args(["--format", "json"]).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn run(files: &[(&str, &str)], arguments: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    start(folder.path(), arguments).wait_with_output().unwrap()
}

fn report(json: &[u8]) -> Report {
    serde_json::from_slice(json).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(json)))
}

/// Sends bytes and waits for them to come back, with the input still open.
fn echo(child: &mut Child, bytes: &[u8]) {
    child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    let mut passed = vec![0; bytes.len()];
    child.stdout.as_mut().unwrap().read_exact(&mut passed).unwrap();
    assert_eq!(passed, bytes);
}

fn start_tee() -> Child {
    start(Path::new(env!("CARGO_TARGET_TMPDIR")), &["--tee"])
}

#[test]
fn tee_passes_unfinished_lines_at_once_and_reports_at_the_end() {
    let mut child = start_tee();
    echo(&mut child, b"\r 5%|\x1b[32m#\xff");
    echo(&mut child, CRASH.as_bytes());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    assert_eq!(report(&output.stderr).incidents.len(), 1);
}

#[test]
fn tee_passes_all_of_an_input_that_is_no_log() {
    let mut child = start_tee();
    echo(&mut child, b"\x89PNG\r\n");
    (0..20).for_each(|_| echo(&mut child, &[7; 2000]));
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a PNG image"));
}

#[test]
fn tee_stops_quietly_when_its_reader_has_gone() {
    let mut child = start_tee();
    drop(child.stdout.take());
    let mut still_open = child.stdin.take().unwrap();
    still_open.write_all(CRASH.as_bytes()).unwrap();
    assert_eq!(report(&child.wait_with_output().unwrap().stderr).incidents.len(), 1);
}

#[cfg(unix)]
#[test]
fn an_interrupt_gives_a_report_although_the_input_stays_open() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut child = start_tee();
    echo(&mut child, CRASH.as_bytes());
    let _still_open = child.stdin.take();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(report(&output.stderr).incidents.len(), 1);
}

#[test]
fn a_torchrun_folder_is_one_job() {
    let files = [
        ("logs/none_a1/attempt_0/0/stdout.log", ""),
        ("logs/none_a1/attempt_0/0/stderr.log", CRASH),
        ("logs/none_a1/attempt_0/1/stderr.log", CRASH),
        (
            "logs/none_a1/attempt_0/1/error.json",
            &serde_json::json!({ "message": { "message": CRASH } }).to_string(),
        ),
    ];
    for folder in ["logs", "logs/none_a1", "logs/none_a1/attempt_0"] {
        let incidents = report(&run(&files, &[folder]).stdout).incidents;
        let ranks: Vec<_> =
            incidents.iter().flat_map(|incident| &incident.events).map(|event| event.local_rank).collect();
        assert_eq!((incidents.len(), ranks), (1, vec![Some(0), Some(1)]), "{folder}");
    }
    assert_eq!(report(&run(&files[3..], &["logs"]).stdout).incidents.len(), 1);
}

#[test]
fn other_folders_point_to_triage() {
    let two_runs = [("logs/a/attempt_0/0/stderr.log", CRASH), ("logs/b/attempt_0/0/stderr.log", CRASH)];
    for files in [&two_runs[..], &[("logs/job.log", CRASH)]] {
        let output = run(files, &["logs"]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("whyoom triage logs"));
    }
}

#[test]
fn an_empty_file_is_an_error_only_by_itself() {
    let files = [("job.out", CRASH), ("job.err", "")];
    assert_eq!(report(&run(&files, &["job.err", "job.out", "job.out"]).stdout).incidents[0].count, 1);
    assert_eq!(String::from_utf8_lossy(&run(&files, &["job.err"]).stderr), "whyoom: job.err is empty\n");
}

#[test]
fn a_file_read_on_several_threads_gives_the_report_of_a_stream() {
    let filler = |part: usize| format!("step {part} of many, waiting for more work\n").repeat(20_000 + part);
    let log = (0..12).map(|part| filler(part) + CRASH).collect::<String>();
    let threaded = report(&run(&[("big.log", &log)], &["big.log"]).stdout);
    let rules = Rules::builtin();
    let mut reader = LogReader::new("big.log", &rules);
    reader.feed(log.as_bytes()).unwrap();
    assert_eq!(threaded.incidents, reader.finish().unwrap().diagnose(&rules).incidents);
    let lines: Vec<_> = threaded.incidents[0].events.iter().map(|event| event.line).collect();
    assert_eq!((threaded.incidents[0].count, lines[0], lines.last()), (12, 20_004, Some(&240_114)));
}

#[test]
fn growth_is_seen_through_the_samples_of_a_large_log() {
    let step = |step: usize| {
        format!("step {step}/90000 loss 0.25 allocated: {} MiB, with lr 0.001\n", 1000 + step / 14)
    };
    let log = (1..88_000).map(step).collect::<String>() + CRASH;
    let incident = report(&run(&[("big.log", &log)], &["big.log"]).stdout).incidents.remove(0);
    assert_eq!(incident.trend.unwrap().kind, whyoom::report::TrendKind::Growth);
}

#[test]
fn the_traceback_of_many_ranks_is_whole_in_a_large_log() {
    let frame = "  File \"/opt/conda/lib/python3.11/site-packages/torch/nn/modules/module.py\", line 17, in _call\n    f(x)\n";
    let crash = CRASH.replace("RuntimeError", &(frame.repeat(20) + "RuntimeError"));
    let ranks: String =
        crash.lines().flat_map(|line| (0..48).map(move |rank| format!("[rank{rank}]: {line}\n"))).collect();
    let [small, large] = [10, 90_000].map(|steps| {
        let log = "[rank0]: loading one more shard of the data set\n".repeat(steps) + &ranks;
        report(&run(&[("job.log", &log)], &["job.log"]).stdout).incidents.remove(0)
    });
    assert_eq!(large.location.map(|it| it.line), Some(Some(9)));
    assert_eq!((large.fingerprint, large.count), (small.fingerprint, 48));
}

#[test]
fn many_large_files_get_one_note() {
    let log = "loading one more shard of the data set\n".repeat(50_000) + CRASH;
    let names = ["rank0.log", "rank1.log", "rank2.log"];
    let notes = report(&run(&names.map(|name| (name, &*log)), &names).stdout).notes;
    assert!(matches!(&notes[..], [note] if note.contains("2 more")), "{notes:?}");
}
