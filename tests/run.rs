//! `whyoom run`, with shell scripts as jobs.
#![cfg(all(unix, feature = "cli"))]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use rustix::{pty, termios};
use serde_json::Value;
use tempfile::TempDir;

const WHYOOM: &str = env!("CARGO_BIN_EXE_whyoom");
const CRASH: &str = r#"Traceback (most recent call last):
  File "/srv/job/src/train.py", line 2, in <module>
    loss = model(batch)
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 394.00 MiB. GPU 0 has a total capacity of 23.64 GiB of which 212.69 MiB is free. Process 48211 has 20.90 GiB memory in use. Including non-PyTorch memory, this process has 2.52 GiB memory in use. Of the allocated memory 2.01 GiB is allocated by PyTorch, and 55.12 MiB is reserved by PyTorch but unallocated.
"#;
/// Waits for a signal, but not for ever if a test fails.
const IDLE: &str = "echo ready; i=0; while [ $i -lt 600 ]; do sleep 0.1; i=$((i+1)); done";

/// A working directory with `crash.log` and an `nvidia-smi` that fails, whatever the machine has.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("crash.log", CRASH);
        folder.program("nvidia-smi", "exit 9");
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn program(&self, name: &str, script: &str) {
        // Another process writes it: one of ours that forks while it is open would make it "busy".
        let write = format!("printf '#!/bin/sh\\n%s\\n' \"$0\" >{name} && chmod +x {name}");
        assert!(
            Command::new("sh").args(["-c", &write, script]).current_dir(&self.0).status().unwrap().success()
        );
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        command.args(arguments).current_dir(&self.0).env("PATH", path).stdin(Stdio::null());
        command
    }

    fn job(&self, script: &str) -> Command {
        self.command(WHYOOM, &["run", "--output=json=report.json", "--", "sh", "-c", script])
    }

    fn run(&self, script: &str) -> Output {
        self.job(script).output().unwrap()
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("report.json")).unwrap()).unwrap()
    }
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

/// Starts `command` and waits for its first line.
fn started(command: &mut Command) -> (Child, BufReader<impl Read + use<>>) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert!(output.read_line(&mut String::new()).unwrap() > 0);
    (child, output)
}

#[test]
fn input_output_and_status_pass_through_and_nothing_is_added() {
    let folder = Folder::new();
    let bytes: Vec<u8> =
        (0..3_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    fs::write(folder.0.path().join("input"), &bytes).unwrap();
    let mut job = folder.job(r"cat; printf 'KeyError\r50%%' >&2; exit 42");
    let done = job.stdin(File::open(folder.0.path().join("input")).unwrap()).output().unwrap();
    assert!(done.stdout == bytes);
    assert_eq!((done.status.code(), text(&done.stderr)), (Some(42), "KeyError\r50%"));
    assert_eq!(folder.report()["incidents"], serde_json::json!([]));
}

#[test]
fn streams_that_are_joined_keep_their_order() {
    let script = "i=0; while [ $i -lt 500 ]; do echo o$i; echo e$i >&2; i=$((i+1)); done";
    let done =
        Folder::new().command("sh", &["-c", r#""$0" run sh -c "$1" 2>&1"#, WHYOOM, script]).output().unwrap();
    assert_eq!(text(&done.stdout), (0..500).map(|index| format!("o{index}\ne{index}\n")).collect::<String>());
}

#[test]
fn a_failure_is_explained_on_standard_error_with_the_code_in_the_working_directory() {
    let folder = Folder::new();
    folder.write("src/train.py", "import torch\nloss = model(batch)\n");
    let done = folder.run("echo epoch 1; cat crash.log >&2; exit 3");
    assert_eq!((done.status.code(), text(&done.stdout)), (Some(3), "epoch 1\n"));
    assert!(text(&done.stderr).strip_prefix(CRASH).unwrap().contains("other-process"));
    assert_eq!(folder.report()["incidents"][0]["location"]["file"], "src/train.py");
}

#[test]
fn a_job_that_succeeds_has_survived_what_it_printed() {
    let folder = Folder::new();
    assert!(
        folder.run("tail -n 1 crash.log | cut -d ' ' -f 2- | sed 's/^/skipping a batch: /'").status.success()
    );
    assert_eq!(folder.report()["incidents"][0]["outcome"], "survived");
}

#[test]
fn a_report_that_cannot_be_written_does_not_change_the_status() {
    let folder = Folder::new();
    let done = folder.run("mkdir report.json; exit 7");
    assert_eq!(done.status.code(), Some(7));
    assert!(text(&done.stderr).contains("cannot write report.json"));
}

#[test]
fn what_cannot_be_run_exits_as_in_a_shell() {
    let folder = Folder::new();
    folder.write("train.py", "");
    fs::set_permissions(folder.0.path().join("train.py"), fs::Permissions::from_mode(0o644)).unwrap();
    let cases: [(&[&str], _, _); 6] = [
        (&["--", "no-such-program"], 127, "no-such-program: command not found"),
        (&["--", "python train.py"], 127, "separate words"),
        (&["--", "./train.py"], 126, "./train.py"),
        (&["--fact=bacth=8", "--", "touch", "ran"], 125, "bacth"),
        (&["--no-such-option", "--", "touch", "ran"], 125, "--no-such-option"),
        (&[], 125, "COMMAND"),
    ];
    for (arguments, status, message) in cases {
        let done = folder.command(WHYOOM, &["run"]).args(arguments).output().unwrap();
        assert_eq!(done.status.code(), Some(status), "{arguments:?}");
        assert!(text(&done.stderr).contains(message), "{done:?}");
    }
    assert!(!folder.0.path().join("ran").exists());
}

#[test]
fn options_after_the_program_are_the_jobs() {
    let done = Folder::new().command(WHYOOM, &["run", "echo", "--format", "x", "--help"]).output().unwrap();
    assert_eq!(text(&done.stdout), "--format x --help\n");
}

#[test]
fn signals_reach_the_job_and_its_answer_is_the_status() {
    let folder = Folder::new();
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::USR1, "USR1"), (Signal::USR2, "USR2")] {
        let (mut child, output) =
            started(&mut folder.job(&format!("trap 'echo saved; exit 9' {name}; {IDLE}")));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(std::io::read_to_string(output).unwrap(), "saved\n", "{name}");
        assert_eq!(child.wait().unwrap().code(), Some(9), "{name}");
    }
    assert_eq!(folder.run("kill -TERM $$").status.code(), Some(128 + 15));
}

#[test]
fn a_signal_that_nohup_ignores_stays_ignored() {
    let done =
        Folder::new().command("nohup", &[WHYOOM, "run", "sh", "-c", "kill -HUP $$; echo alive"]).output();
    assert_eq!(text(&done.unwrap().stdout), "alive\n");
}

#[test]
fn a_silent_kill_is_not_left_silent() {
    let done = Folder::new().run("kill -KILL $$");
    assert_eq!(done.status.code(), Some(128 + 9));
    // What is said depends on whether this machine has a counter.
    assert!(["SIGKILL", "host-ram"].iter().any(|word| text(&done.stderr).contains(word)), "{done:?}");
}

#[test]
fn the_command_itself_is_no_failure() {
    let folder = Folder::new();
    for script in
        ["exit 137", ": OOMKilled; exit 1", ": 'CUDA out of memory. Tried to allocate 2.00 GiB'; exit 1"]
    {
        let done = folder.run(script);
        let report = folder.report();
        let incidents = report["incidents"].as_array().unwrap();
        assert!(
            incidents.iter().all(|incident| incident["events"][0]["file"] == "<exit status>"),
            "{report}"
        );
        assert!(incidents.is_empty() || !text(&done.stderr).contains("did not rise"), "{done:?}");
    }
}

#[test]
fn our_own_counter_does_not_acquit_a_job_in_a_container() {
    let folder = Folder::new();
    folder.program("docker", "exit 137");
    let done =
        folder.command(WHYOOM, &["run", "--output=json=report.json", "./docker", "run", "image"]).output();
    assert!(!text(&done.unwrap().stderr).contains("did not rise"));
    assert_eq!(folder.report()["incidents"][0]["resource"], "host");
}

#[test]
fn a_reader_that_goes_away_stops_the_job_as_it_would_without_us() {
    let folder = Folder::new();
    let (mut child, output) = started(&mut folder.job("exec yes"));
    drop(output);
    assert_eq!(child.wait().unwrap().code(), Some(128 + 13));
}

#[test]
fn a_process_left_running_neither_holds_us_up_nor_loses_its_output() {
    let folder = Folder::new();
    let (mut child, output) = started(&mut folder.job("mkfifo go; (read word <go; echo $word) & echo ready"));
    assert!(child.wait().unwrap().success());
    folder.write("go", "late\n");
    assert_eq!(std::io::read_to_string(output).unwrap(), "late\n");
}

#[test]
fn a_terminal_stays_a_terminal_and_a_redraw_arrives_before_its_line_ends() {
    let near = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&near).and_then(|()| pty::unlockpt(&near)).unwrap();
    let far = pty::ptsname(&near, Vec::new()).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let far = rustix::fs::open(far, flags, rustix::fs::Mode::empty()).unwrap();
    termios::tcsetwinsize(&far, termios::Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();

    let folder = Folder::new();
    let mut job = folder.job(r"test -t 1 || echo none; stty size <&2; printf '\r50%%'; read answer");
    let mut child = job.stdin(Stdio::piped()).stdout(far.try_clone().unwrap()).stderr(far).spawn().unwrap();
    let (mut screen, mut shown) = (BufReader::new(File::from(near)), Vec::new());
    screen.read_until(b'%', &mut shown).unwrap();
    assert_eq!(text(&shown), "31 97\r\n\r50%");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn nvidia_smi_is_asked_at_the_start_and_while_the_failing_job_still_lives() {
    let folder = Folder::new();
    let table = "\
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI 550.54.15              Driver Version: 550.54.15      CUDA Version: 12.4     |
|=========================================+========================+======================|
|   0  NVIDIA GeForce RTX 4090        Off |   00000000:01:00.0 Off |                  Off |
| 30%   41C    P2             71W /  450W |   USEDMiB /  24564MiB |      0%      Default |
|                                         |                        |                  N/A |
+-----------------------------------------+------------------------+----------------------+
";
    folder.write("table", &table.replace("USED", "21402"));
    folder.write("later", &table.replace("USED", "23990"));
    folder.program("nvidia-smi", "cat table; echo >>calls");
    let wait = "i=0; until [ $(wc -l <calls) = 2 ] || [ $i = 600 ]; do sleep 0.1; i=$((i+1)); done";
    folder.run(&format!("cp later table; cat crash.log >&2; {wait}; rm table; exit 1"));
    assert_eq!(folder.report()["incidents"][0]["gpus"][0]["used"], 23_990_u64 << 20);
}

#[test]
fn the_probe_goes_first_on_the_python_path_and_is_removed_afterwards() {
    let folder = Folder::new();
    let show = r#"echo "$PYTHONPATH"; ls "${PYTHONPATH%%:*}""#;
    let run = |options: &[&str]| {
        let mut command = folder.command(WHYOOM, &[&["run"], options, &["--", "sh", "-c", show]].concat());
        text(&command.env("PYTHONPATH", "mine").output().unwrap().stdout).to_owned()
    };
    assert_eq!(run(&[]), "mine\n");
    let printed = run(&["--probe"]);
    let (probe, rest) = printed.split_once(':').unwrap();
    assert!(rest.starts_with("mine\n") && rest.contains("sitecustomize.py"), "{printed}");
    assert!(!fs::exists(probe).unwrap());
}

#[test]
fn an_open_cause_advises_the_same_command_under_the_probe_and_then_another_way() {
    let folder = Folder::new();
    folder.write(
        "crash.log",
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 15.77 GiB of \
         which 9.00 MiB is free. Of the allocated memory 14.60 GiB is allocated by PyTorch, and 99.00 MiB is \
         reserved by PyTorch but unallocated.\n",
    );
    let advice = |options: &[&str]| {
        let job = ["--output=json=report.json", "--", "sh", "-c", "cat crash.log; exit 1", "--lr=0.1"];
        folder.command(WHYOOM, &[&["run"], options, &job].concat()).output().unwrap();
        (folder.report()["incidents"][0]["next_step"]["code"].clone(), folder.report()["notes"].to_string())
    };
    let again = "whyoom run --probe -- sh -c 'cat crash.log; exit 1' --lr=0.1";
    assert_eq!(advice(&[]), (again.into(), "[]".into()));
    let (code, notes) = advice(&["--probe"]);
    assert_eq!(code, "import whyoom; whyoom.install()");
    assert!(notes.contains("PYTHONPATH replaced"), "{notes}");
}
