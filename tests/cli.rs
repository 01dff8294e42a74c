//! The command as a user runs it: arguments, configuration, streams and exit statuses.
#![cfg(feature = "cli")]

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const MESSAGE: &str = "CUDA out of memory. Tried to allocate 512.00 MiB (GPU 0; 23.70 GiB total capacity; \
    21.90 GiB already allocated; 130.00 MiB free; 22.10 GiB reserved in total by PyTorch)";
const TRACEBACK: &str = "Traceback (most recent call last):
  File \"/app/src/train.py\", line 12, in <module>
    out = model(images)
";
const LEAKY_CODE: &str = "import torch
optimizer = torch.optim.Adam(model.parameters())
losses = []
for x, y in loader:
    loss = criterion(model(x.cuda()), y.cuda())
    loss.backward(retain_graph=True)
    optimizer.step()
    losses.append(loss)
";

/// A repository with a crash, a survived failure and a clean run in it.
struct Project(TempDir);

struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write(".git/HEAD", "");
        project.write("crash.log", crash());
        project.write("clean.log", "epoch 1 loss 0.41\n");
        let steps: String = (2..9).map(|step| format!("epoch 1 step {step}/100 loss 0.4{step}\n")).collect();
        project.write(
            "survived.log",
            format!("epoch 1 step 1/100 loss 0.50\nskipping a batch: {MESSAGE}\n{steps}"),
        );
        project
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env_remove("COLUMNS").env_remove("GITHUB_WORKSPACE").env_remove("NO_COLOR");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &str) -> Run {
        finish(&mut self.command(arguments), "")
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --format json")).out).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, expected: &str) {
        let run = self.run(arguments);
        assert_eq!((run.status, &*run.out), (2, ""), "whyoom {arguments}");
        assert!(run.err.contains(expected), "whyoom {arguments}: {}", run.err);
    }
}

fn crash() -> String {
    format!("{TRACEBACK}RuntimeError: {MESSAGE}\n")
}

fn finish(command: &mut Command, input: &str) -> Run {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), out, err }
}

#[test]
fn the_exit_status_tells_whether_memory_ended_the_job() {
    let project = Project::new();
    for (log, status) in [("crash.log", 1), ("survived.log", 0), ("clean.log", 0), ("missing.log", 2)] {
        assert_eq!(project.run(log).status, status, "{log}");
    }
    assert_eq!(project.run("clean.log").out, "No out-of-memory failure found.\n");
}

#[test]
fn another_exception_is_named_on_one_line() {
    let project = Project::new();
    project.write("other.log", format!("{TRACEBACK}KeyError: 'label'\n"));
    let expected = "No out-of-memory failure found; the log ends with KeyError: 'label' (other.log:4).\n";
    assert_eq!(project.run("other.log").out, expected);
}

#[test]
fn a_log_saved_with_carriage_returns_alone_keeps_its_line_numbers() {
    let project = Project::new();
    let expected = project.json("crash.log");
    project.write("crash.log", crash().replace('\n', "\r"));
    assert_eq!(project.json("crash.log"), expected);
}

#[test]
fn a_pipe_gives_the_report_of_a_file() {
    let project = Project::new();
    let from_file = project.run("crash.log --format json").out;
    for arguments in ["--format json", "- --format json"] {
        let piped = finish(&mut project.command(arguments), &crash());
        assert_eq!(piped.out.replace("<stdin>", "crash.log"), from_file);
    }
}

#[test]
fn under_tee_the_report_goes_to_standard_error() {
    let run = finish(&mut Project::new().command("--tee"), &crash());
    assert_eq!((run.status, run.out), (1, crash()));
    assert!(run.err.contains("asked for 512 MiB"), "{}", run.err);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_status() {
    let project = Project::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = finish(project.command("crash.log --output json=kept.json").stdout(writer), "");
    assert_eq!((run.status, &*run.err), (1, ""));
    assert!(project.read("kept.json").contains("536870912"));
}

#[test]
fn colour_is_for_terminals_unless_it_is_asked_for() {
    let project = Project::new();
    assert!(!project.run("crash.log").out.contains('\x1b'));
    let forced =
        finish(project.command("crash.log --color always --output text=a.txt").env("NO_COLOR", "1"), "");
    assert!(forced.out.contains('\x1b'));
    assert!(!project.read("a.txt").contains('\x1b'));
}

#[test]
fn a_pipe_is_wrapped_to_the_columns_variable() {
    let run = finish(Project::new().command("crash.log").env("COLUMNS", "72"), "");
    assert_eq!(run.out.lines().next().unwrap().chars().count(), 72, "{}", run.out);
}

#[test]
fn one_run_writes_several_formats() {
    let project = Project::new();
    let run = project.run("crash.log --output json=out/deep/a.json --output junit=a.xml");
    assert_eq!((run.status, run.out), (1, project.run("crash.log").out));
    assert_eq!(project.read("out/deep/a.json"), project.run("crash.log --format json").out);
    assert!(project.read("a.xml").contains("<failure "));
}

#[test]
fn an_output_that_cannot_be_written_costs_no_other() {
    let project = Project::new();
    let run = project.run("crash.log --output json=clean.log/a.json --output markdown=a.md");
    assert_eq!(run.status, 2);
    assert!(run.err.starts_with("whyoom: cannot write clean.log/a.json: "), "{}", run.err);
    assert!(run.out.contains("512 MiB") && project.read("a.md").contains("512 MiB"));
}

#[test]
fn an_output_never_overwrites_an_input() {
    let project = Project::new();
    project.refuses("crash.log --output text=./crash.log", "would overwrite the input crash.log");
    project.refuses("triage crash.log --output json=crash.log", "would overwrite the input crash.log");
    let run = project.run("run --source crash.log --output json=crash.log -- true");
    assert_eq!((run.status, run.err.contains("would overwrite the input crash.log")), (125, true));

    let path = |name: &str| project.0.path().join(name);
    fs::hard_link(path("crash.log"), path("link")).unwrap();
    project.refuses("crash.log --output text=link", "would overwrite the input crash.log");
    for arguments in
        ["--output text=crash.log", "--tee --output text=link", "run --output text=crash.log -- true"]
    {
        let done =
            project.command(arguments).stdin(fs::File::open(path("crash.log")).unwrap()).output().unwrap();
        assert!(String::from_utf8_lossy(&done.stderr).contains("would overwrite"), "{done:?}");
    }
    let piped = finish(&mut project.command("--output text=crash.log"), &crash());
    assert_eq!((piped.status, piped.err.contains("would overwrite the input crash.log")), (2, true));
    assert_eq!(project.read("crash.log"), crash());

    project.write("job/attempt_0/0/stderr.log", crash());
    project.write("src/train.py", LEAKY_CODE);
    project.write("src/ds.json", "{}");
    project.write("ci.toml", "verbose = true");
    for arguments in [
        "job --output text=job/attempt_0/0/stderr.log",
        "crash.log --good job --output text=job/attempt_0/0/stderr.log",
        "crash.log --source src --output json=src/ds.json",
        "check src --output text=src/train.py",
        "crash.log --config ci.toml --output text=ci.toml",
    ] {
        project.refuses(arguments, "would overwrite the input");
    }
    // The last run's report is no input.
    for _ in 0..2 {
        assert_eq!(
            project.run("crash.log --source src --output json=src/a.json --output sarif=src/b.json").status,
            1
        );
    }
}

#[cfg(unix)]
#[test]
fn an_output_may_be_a_link_a_pipe_or_a_descriptor() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new();
    let script = r#"
        umask 027; echo old >private; chmod 600 private; ln -s private link; ln -s later dangling; mkfifo pipe
        cat pipe >piped &
        echo earlier >joined
        "$0" clean.log --output text=link --output text=dangling --output text=pipe --output text=/dev/null \
            --output text=/dev/stdout >>joined && wait && test -L link && test -L dangling && test -p pipe"#;
    let mut shell = Command::new("sh");
    let done =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_whyoom")]).current_dir(&project.0).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    let report = project.run("clean.log").out;
    assert_eq!(["private", "later", "piped"].map(|name| project.read(name)), [&*report; 3]);
    assert_eq!(project.read("joined"), format!("earlier\n{report}{report}"));
    assert_eq!(project.run("clean.log --output text=/dev/stdout").out, report.repeat(2));
    let mode = |name| project.0.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("private"), mode("later")), (0o600, 0o640));
}

#[test]
fn a_sarif_alert_keeps_its_name_when_its_line_moves() {
    let project = Project::new();
    let names = |code: String| {
        project.write("train.py", &code);
        project.write("tune.py", &code);
        let sarif: Value = serde_json::from_str(&project.run("check . --format sarif").out).unwrap();
        let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
        let name = |result: &Value| {
            result["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap().to_owned()
        };
        results.map(name).collect::<Vec<_>>()
    };
    let before = names(LEAKY_CODE.to_owned());
    assert!(before.len() > 1 && before[0] != before[1], "{before:?}");
    assert_eq!(names(format!("import os\n{LEAKY_CODE}")), before);
}

#[test]
fn annotations_name_files_from_the_root_of_the_repository() {
    let project = Project::new();
    project.write("src/train.py", "");
    let run =
        finish(project.command("../crash.log --format github").current_dir(project.0.path().join("src")), "");
    assert!(run.out.starts_with("::error file=src/train.py,line=12,"), "{}", run.out);
}

#[test]
fn fail_on_and_ignore_choose_what_fails() {
    let project = Project::new();
    let incident = &project.json("crash.log")["incidents"][0];
    let [verdict, cause, fingerprint] =
        [&incident["verdict"], &incident["causes"][0]["id"], &incident["fingerprint"]]
            .map(|field| field.as_str().unwrap());
    for (arguments, status) in [
        ("crash.log --fail-on never", 0),
        ("crash.log --fail-on fatal", 1),
        ("survived.log --fail-on fatal", 0),
        ("survived.log --fail-on any", 1),
        ("clean.log --fail-on any", 0),
        ("crash.log --fail-on retry", 0),
        (&format!("crash.log --fail-on retry,{verdict}"), 1),
        (&format!("crash.log --fail-on {cause}"), 1),
        (&format!("crash.log --ignore {cause}"), 0),
        (&format!("crash.log --ignore {fingerprint} --fail-on any"), 0),
        ("crash.log --ignore v1:000000000000", 1),
    ] {
        assert_eq!(project.run(arguments).status, status, "{arguments}");
    }
    assert_eq!(&project.json(&format!("crash.log --ignore {fingerprint}"))["incidents"][0], incident);
}

#[test]
fn check_fails_on_a_likely_risk_unless_it_is_ignored() {
    let project = Project::new();
    project.write("leaky.py", LEAKY_CODE);
    project.write("sound.py", "print('hello')\n");
    let risks = project.json("check leaky.py")["risks"].as_array().unwrap().clone();
    let ids: Vec<&str> = risks.iter().map(|risk| risk["id"].as_str().unwrap()).collect();
    assert_eq!(project.run("check leaky.py").status, 1);
    assert_eq!(project.run("--fail-on never check leaky.py").status, 0);
    for arguments in ["check sound.py", &format!("check leaky.py --ignore {}", ids.join(","))] {
        let run = project.run(arguments);
        assert_eq!((run.status, &*run.out), (0, "No memory risks found.\n"), "{arguments}");
    }
}

#[test]
fn a_mistake_in_the_arguments_is_named() {
    let project = Project::new();
    project.write("docs/notes.txt", "");
    for (arguments, expected) in [
        ("crash.log --fail-on fatl", "did you mean `fatal`?"),
        ("crash.log --fail-on never,any", "`never` cannot be combined"),
        ("crash.log --fail-on new", "needs `whyoom triage --baseline FILE`"),
        ("crash.log --ignore nonsense", "`nonsense` is no cause id or fingerprint"),
        ("crash.log --output a.json", "expected FORMAT=PATH"),
        ("crash.log --output yaml=a", "the formats are text, json, markdown, github, sarif, junit"),
        ("crash.log --fact batch", "expected NAME=VALUE"),
        ("crash.log --fact batsh=8", "batsh"),
        ("crash.log --source gone.py", "gone.py"),
        ("crash.log --rules gone", "cannot read the rules in gone"),
        ("crash.log --rules docs", "docs holds no .toml file"),
        ("crash.log --config gone.toml", "cannot read gone.toml"),
        ("check a.py --source .", "--source with a configuration or --fact"),
        ("chekc a.py", "did you mean `check`?"),
    ] {
        project.refuses(arguments, expected);
    }
}

#[test]
fn flags_win_over_the_configuration() {
    let project = Project::new();
    project.write("whyoom.toml", "format = 'json'\nfail-on = ['never']\n");
    let summary = |arguments| {
        let run = project.run(arguments);
        (run.status, run.out.starts_with('{'))
    };
    assert_eq!(summary("crash.log"), (0, true));
    assert_eq!(summary("crash.log --format text --fail-on fatal"), (1, false));
    assert_eq!(summary("crash.log --no-config"), (1, false));
    project.write("for-triage.toml", "fail-on = 'new'");
    assert_eq!(summary("crash.log --config for-triage.toml"), (1, false));
}

#[test]
fn the_nearest_configuration_is_found_and_its_paths_start_there() {
    let project = Project::new();
    project
        .write("pyproject.toml", "[project]\nname = 'x'\n[tool.whyoom]\noutput = { json = 'out/a.json' }\n");
    project.write("jobs/pyproject.toml", "[tool.ruff]\nline-length = 99\n");
    project.write("jobs/a/pyproject.toml", "[not toml");
    let run = finish(project.command("../../crash.log").current_dir(project.0.path().join("jobs/a")), "");
    assert_eq!((run.status, &*run.err), (1, ""));
    assert!(project.read("out/a.json").contains("536870912"));
}

#[test]
fn a_configuration_outside_the_repository_is_not_read() {
    let project = Project::new();
    project.write("whyoom.toml", "fail-on = 'never'");
    project.write("inner/.git/HEAD", "");
    assert_eq!(
        finish(project.command("../crash.log").current_dir(project.0.path().join("inner")), "").status,
        1
    );
}

#[test]
fn a_configuration_is_read_however_it_was_saved() {
    let project = Project::new();
    let text = "# café\r\nfail-on = \"never\"";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = text.chars().map(|character| character as u8).collect();
    let under_a_heading = format!("[tool.whyoom]\n{text}").into_bytes();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16, latin1, under_a_heading] {
        project.write("whyoom.toml", &bytes);
        let run = project.run("crash.log");
        assert_eq!((run.status, &*run.err), (0, ""), "{bytes:?}");
    }
}

#[test]
fn a_mistake_in_the_configuration_is_named_with_its_line() {
    for (file, text, expected) in [
        ("whyoom.toml", "\nfail_on = ['any']", "whyoom.toml:2: unknown key `fail_on`"),
        ("whyoom.toml", "fail_on = ['any']", "did you mean `fail-on`?"),
        ("whyoom.toml", "format = 'jsno'", "did you mean `json`?"),
        ("whyoom.toml", "rules = 3", "expected an array of strings"),
        ("whyoom.toml", "output = ['a.json']", "whyoom.toml:1: expected FORMAT=PATH"),
        ("whyoom.toml", "\n\nverbose = ", "whyoom.toml:3: "),
        ("whyoom.toml", "fail-on = 'fatl'", "whyoom.toml: fail-on: `fatl` is none of"),
        ("whyoom.toml", "[fact]\nno.such = 1", "whyoom.toml: "),
        ("whyoom.toml", "source = 'gone'", "whyoom.toml: cannot read the source gone"),
        ("whyoom.toml", "output = 'text=out/../../a.txt'", "is outside this file's folder"),
        ("pyproject.toml", "[tool.whyoom]\nsourse = '.'", "pyproject.toml:2: unknown key `sourse`"),
    ] {
        let project = Project::new();
        project.write(file, text);
        project.refuses("crash.log", expected);
    }
}

#[test]
fn the_manual_the_man_page_and_the_completions_have_every_option() {
    let project = Project::new();
    let help = project.run("--help").out;
    let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
    let options: Vec<&str> =
        options.filter_map(|line| line.split(' ').find(|word| word.starts_with("--"))).collect();
    assert!(options.contains(&"--fail-on"), "{help}");
    let texts = [
        ("docs/cli.md", include_str!("../docs/cli.md").to_owned()),
        ("man", project.run("man").out.replace("\\-", "-")),
        ("bash", project.run("completions bash").out),
        ("zsh", project.run("completions zsh").out),
    ];
    assert!(texts[1].1.contains("--job-pattern"), "the man page describes the commands too");
    for (name, text) in texts {
        let missing: Vec<_> = options.iter().filter(|option| !text.contains(**option)).collect();
        assert!(missing.is_empty(), "{name} lacks {missing:?}");
    }
}

#[test]
fn a_large_file_that_is_named_by_mistake_is_refused_unread() {
    let project = Project::new();
    fs::File::create(project.0.path().join("model.pt")).unwrap().set_len(257 << 20).unwrap();
    project.refuses("crash.log --rules model.pt", "model.pt: it is larger than 256 KiB");
    project.refuses("crash.log --config model.pt", "model.pt: it is larger than 4 MiB");
    project.refuses("triage crash.log --baseline model.pt", "model.pt: it is larger than 256 MiB");
}

#[test]
fn damage_from_pasting_is_named_in_rules_and_configuration() {
    let project = Project::new();
    project.write("pasted.toml", "# mine\nformat\u{a0}= 1\n");
    project.refuses("crash.log --rules pasted.toml", "no-break");
    project.refuses("crash.log --config pasted.toml", "no-break");
}

#[test]
fn a_mistake_in_the_configuration_is_quoted_as_it_was_typed() {
    let project = Project::new();
    for (line, quoted) in [
        ("variant = 1", "unknown key `variant`"),
        ("format = 'invariant'", "unknown value `invariant`"),
        ("verbose = 'variant'", "\"variant\""),
    ] {
        project.write("whyoom.toml", line);
        let error = project.run("crash.log").err;
        assert!(error.contains(quoted), "{error}");
    }
}

#[test]
fn facts_in_json_hold_no_command_for_a_runner() {
    let out = Project::new().run("rules facts crash.log --fact command=##[error]x --format json").out;
    assert!(!out.contains("##["), "{out}");
    assert!(serde_json::from_str::<Value>(&out).unwrap().to_string().contains("##[error]x"));
}
