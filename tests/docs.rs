//! The manual's generated pages are current, its examples run, and its links lead somewhere.
//!
//! `WHYOOM_UPDATE=1 cargo test --test docs` rewrites what is generated.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use whyoom::Rules;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap_or_default()
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|file| file.unwrap().path());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([root().join("README.md")])
        .collect()
}

/// The contents of a page's code blocks in one language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn whyoom(folder: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
    command.args(args).current_dir(folder).env("COLUMNS", "100").stdin(Stdio::null()).output().unwrap()
}

fn assert_current(page: &str, current: &str) {
    if std::env::var_os("WHYOOM_UPDATE").is_some() {
        fs::write(root().join(page), current).unwrap();
    }
    assert!(read(page) == current, "{page} is stale: run `WHYOOM_UPDATE=1 cargo test --test docs`");
}

#[test]
fn the_causes_page_is_current() {
    let rules = Rules::builtin();
    let causes: Vec<_> = rules.ids().map(|id| rules.describe(id).unwrap()).collect();
    let mut page = "# Causes\n\nGenerated from the files in [`rules/`](../rules). `whyoom rules show ID` prints one.\n\n\
                    | id | cause | verdict |\n|---|---|---|\n"
        .to_owned();
    page.extend(
        causes.iter().map(|it| format!("| [`{0}`](#{0}) | {1} | {2} |\n", it.id, it.title, it.verdict)),
    );
    page.extend(causes.iter().map(|it| format!("\n## {}\n\n{}\n", it.id, it.explain.trim())));
    assert_current("docs/causes.md", &page);
}

#[test]
fn the_facts_page_is_current() {
    let output = whyoom(root(), &["rules", "facts", "--format", "json"]);
    let facts: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let mut page = "# Facts\n\nWhat [rules](rules.md) may refer to, and `--fact NAME=VALUE` may supply. Generated from\n\
                    `whyoom rules facts`.\n\n| name | type | meaning |\n|---|---|---|\n"
        .to_owned();
    for fact in facts {
        let [name, kind, about] = ["name", "type", "about"].map(|key| fact[key].as_str().unwrap());
        page += &format!("| `{name}` | {kind} | {about} |\n");
    }
    assert_current("docs/facts.md", &page);
}

#[test]
fn the_readme_shows_real_output() {
    let readme = read("README.md");
    let shown = blocks(&readme, "console")[0];
    let command = shown.lines().next().unwrap();
    let output = whyoom(root(), &Vec::from_iter(command.split(' ').skip(2)));
    assert_current(
        "README.md",
        &readme.replace(shown, &format!("{command}\n{}", String::from_utf8_lossy(&output.stdout))),
    );
}

/// A project with each file that the manual's commands name.
fn project() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let (log, script) = (read("fixtures/captured/land_cover.log"), read("fixtures/captured/land_cover.py"));
    let rules_page = read("docs/rules.md");
    let logs = [
        "crash.log",
        "job.log",
        "yesterday.log",
        "job.out",
        "job.err",
        "train.log",
        "smi.txt",
        "logs/job/attempt_0/0/stderr.log",
        "runs/a/train.log",
    ]
    .map(|it| (it, &*log));
    let others = [
        ("train.py", &*script),
        ("sft.yaml", "batch_size: 8"),
        ("run.sh", "python train.py --config sft.yaml"),
        ("wandb/latest-run/files/wandb-metadata.json", "{}"),
        ("src/train.py", &script),
        ("notebooks/explore.py", &script),
        ("yesterday.json", r#"{"schema_version": 1, "groups": []}"#),
        (
            "junit.xml",
            r#"<testsuite><testcase name="fit"><failure message="KeyError"/></testcase></testsuite>"#,
        ),
        ("model/config.json", r#"{"architectures": ["LlamaForCausalLM"]}"#),
        ("my-rules/a.toml", blocks(&rules_page, "toml")[0]),
    ];
    for (name, text) in logs.into_iter().chain(others) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    for (name, fixture) in [("oom.pickle", "first_step"), ("healthy.pickle", "steady_training")] {
        fs::copy(root().join(format!("fixtures/snapshots/{fixture}.pickle")), folder.path().join(name))
            .unwrap();
    }
    folder
}

#[test]
fn the_example_rule_passes_its_own_examples() {
    let output = whyoom(project().path(), &["rules", "test", "my-rules"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "2 passed, 0 failed\n");
}

/// Commands that need a shell or a training job are left to the tests of `run` and `--tee`.
#[test]
fn the_manuals_commands_run() {
    let (project, mut count, mut failures) = (project(), 0, Vec::new());
    for page in pages() {
        for line in blocks(&read(&page), "sh").into_iter().flat_map(str::lines) {
            let command = line.split(" #").next().unwrap();
            if command.starts_with("whyoom ")
                && !command.contains(" -- ")
                && !command.contains(['|', '>', '$', '\\', '*'])
            {
                let args: Vec<_> =
                    command.split_whitespace().skip(1).map(|word| word.trim_matches('\'')).collect();
                let output = whyoom(project.path(), &args);
                count += 1;
                if !matches!(output.status.code(), Some(0 | 1)) {
                    failures
                        .push(format!("{page:?}: {command}: {}", String::from_utf8_lossy(&output.stderr)));
                }
            }
        }
    }
    assert!(count >= 10 && failures.is_empty(), "{count} commands\n{}", failures.join("\n"));
}

#[test]
fn links_lead_to_files() {
    for page in pages() {
        let text = read(&page);
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.contains("://") || page.parent().unwrap().join(link).exists(),
                "{page:?} links to {link}"
            );
        }
    }
}
