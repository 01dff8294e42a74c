//! However a log is cut, wrapped or damaged, the library gives the same answer and never panics.

use std::fs;
use std::io::Write;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use whyoom::render::{Format, Options, render};
use whyoom::{InputError, LogReader, Report, Rules};

static RULES: LazyLock<Rules> = LazyLock::new(Rules::builtin);

/// Every fixture's name and log.
static FIXTURES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")).unwrap();
    let files = folders.filter_map(|folder| fs::read_dir(folder.unwrap().path()).ok()).flatten();
    let logs =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "log"));
    let mut fixtures: Vec<_> = logs
        .map(|path| {
            (path.display().to_string(), String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
        })
        .collect();
    fixtures.sort();
    assert!(!fixtures.is_empty());
    fixtures
});

fn diagnose<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Report, InputError> {
    let mut reader = LogReader::new("log", &RULES);
    chunks.into_iter().try_for_each(|chunk| reader.feed(chunk))?;
    Ok(reader.finish()?.diagnose(&RULES))
}

/// The first incident's figures and first cause.
fn answer(bytes: &[u8]) -> Option<([Option<u64>; 5], Option<String>)> {
    let incident = diagnose([bytes]).unwrap().incidents.into_iter().next()?;
    let event = &incident.events[0];
    let figures = [event.tried, event.capacity, event.allocated, event.reserved, event.free];
    Some((figures, incident.causes.first().map(|cause| cause.id.clone())))
}

fn each_line(log: &str, wrap: impl Fn(usize, &str) -> String) -> Vec<u8> {
    log.split_terminator('\n')
        .enumerate()
        .flat_map(|(number, line)| (wrap(number, line) + "\n").into_bytes())
        .collect()
}

/// `{}` in the prefix becomes a number that changes from line to line.
fn prefixed(log: &str, prefix: &str) -> Vec<u8> {
    each_line(log, |number, line| prefix.replace("{}", &format!("{number:06}")) + line)
}

fn hard_wrapped(log: &str, width: usize) -> Vec<u8> {
    each_line(log, |_, line| {
        // A terminal keeps only a bar's last state, and draws it to fit.
        if line.contains(['\r', '\x1b']) || line.contains("%|") || line.starts_with(['|', '+', '│', '╭', '╰'])
        {
            return line.to_owned();
        }
        line.chars().collect::<Vec<_>>().chunks(width).map(String::from_iter).collect::<Vec<_>>().join("\n")
    })
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

type Wrapper = fn(&str) -> Vec<u8>;

const WRAPPERS: &[(&str, Wrapper)] = &[
    ("BOM and CRLF", |log| format!("\u{feff}{}", log.replace('\n', "\r\n").trim_end()).into()),
    ("UTF-16", |log| format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("unmarked UTF-16", |log| log.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("unmarked big-endian UTF-16", |log| log.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ("Latin-1 in paths", |log| {
        log.split(".py").map(str::as_bytes).collect::<Vec<_>>().join(&b"_\xe9.py"[..])
    }),
    ("stray bytes", |log| [b"caf\xe9 \xff\0\x01\n", log.as_bytes()].concat()),
    ("non-breaking spaces", |log| log.replace(' ', "\u{a0}").into()),
    ("colour", |log| each_line(log, |_, line| format!("\x1b[1;31m{line}\x1b[0m\x1b[K"))),
    ("width 80", |log| hard_wrapped(log, 80)),
    ("width 133", |log| hard_wrapped(log, 133)),
    ("torchrun", |log| prefixed(log, "[default0]:")),
    ("srun", |log| prefixed(log, " 0: ")),
    ("mpirun", |log| prefixed(log, "[1,0]<stderr>:")),
    ("pdsh", |log| prefixed(log, "node12: ")),
    ("Ray", |log| prefixed(log, "\x1b[36m(Trainer pid=4121, ip=10.0.0.7)\x1b[0m ")),
    ("vLLM", |log| prefixed(log, "(EngineCore pid=4121) ERROR 03-04 10:11:12 [core.py:1141] ")),
    ("kubectl", |log| prefixed(log, "[pod/train-0/main] 2026-03-04T10:11:12.{}Z ")),
    ("journald", |log| prefixed(log, "Mar 04 10:11:12 node12 python[4121]: ")),
    ("logging", |log| prefixed(log, "2026-03-04 10:11:12,{} - job - INFO - ")),
    ("compose in GitHub Actions", |log| prefixed(log, "2026-03-04T10:11:12.{}Z trainer-1  | ")),
    ("GitLab", |log| prefixed(log, "2026-03-04T10:11:12.{}Z 01E ")),
    ("Jenkins", |log| prefixed(log, "[2026-03-04T10:11:12.{}Z] ")),
    ("grep -n", |log| each_line(log, |number, line| format!("{}:{line}", number + 1))),
    ("grep -n over files", |log| {
        each_line(log, |number, line| format!("out/job-7.log-{}-{line}", number + 95))
    }),
    ("cat -n", |log| each_line(log, |number, line| format!("{:6}\t{line}", number + 1))),
    ("a collector's epoch", |log| prefixed(log, "1772618{} node-a stdout ")),
    ("a Chinese date", |log| prefixed(log, "2026年03月04日 10:11:12 ")),
    ("grep -n over stamps", |log| prefixed(log, "{}:2026-03-04T10:11:12.{}Z ")),
    ("an unknown prefix", |log| prefixed(log, "~job+{}ms~ ")),
    ("quote", |log| prefixed(log, "> ")),
    ("prose and a fence", |log| {
        format!("Hello, this fails for me:\n\n```text\n{log}\n```\nAny ideas? Thanks!").into()
    }),
    ("HTML", |log| {
        log.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").into()
    }),
    ("literal newlines", |log| format!("error: {}", json!(log)).into()),
    ("Docker", |log| {
        each_line(log, |_, line| json!({ "log": format!("{line}\n"), "stream": "stderr" }).to_string())
    }),
    ("notebook", |log| {
        let output =
            json!({ "output_type": "stream", "text": log.split_inclusive('\n').collect::<Vec<_>>() });
        json!({ "cells": [{ "cell_type": "code", "source": "", "outputs": [output] }] }).to_string().into()
    }),
    ("gzip", |log| gzip(log.as_bytes())),
    #[cfg(feature = "cli")]
    ("zstd", |log| {
        ruzstd::encoding::compress_to_vec(log.as_bytes(), ruzstd::encoding::CompressionLevel::Fastest)
    }),
];

#[test]
fn each_wrapper_keeps_each_fixtures_figures_and_first_cause() {
    let mut changed = Vec::new();
    for (name, log) in FIXTURES.iter() {
        let expected = answer(log.as_bytes());
        // A notebook's code is in its cells; none is looked for in their outputs.
        let holds_code = name.contains("pasted");
        for (wrapper, wrap) in WRAPPERS.iter().filter(|(wrapper, _)| !(holds_code && *wrapper == "notebook"))
        {
            let found = answer(&wrap(log));
            if found != expected {
                changed.push(format!("{name} in {wrapper}: {found:?}, not {expected:?}"));
            }
        }
    }
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

/// These lose the layout of code, tables and progress, so only the message's figures must survive.
#[test]
fn flattened_pastes_keep_each_fixtures_figures() {
    for (name, log) in FIXTURES.iter() {
        let figures =
            |bytes: &[u8]| answer(bytes).map(|(figures, _)| figures).filter(|figures| figures[0].is_some());
        let Some(expected) = figures(log.as_bytes()) else { continue };
        assert_eq!(
            figures(&each_line(log, |_, line| line.trim_start().to_owned())),
            Some(expected),
            "{name}"
        );
        let one_line = diagnose([log.replace('\n', " ").as_bytes()]).unwrap();
        let mut events = one_line.incidents.iter().flat_map(|incident| &incident.events);
        assert!(events.any(|event| event.tried == expected[0] && event.free == expected[4]), "{name}");
    }
}

/// Bits of every syntax that cleaning looks for.
const FRAGMENTS: &[&str] = &[
    "\n",
    "\r",
    " ",
    "  ",
    "\t",
    "\0",
    "\x1b",
    "\x1b[",
    "\x1b]0;",
    "\x08",
    "\u{9b}",
    "é",
    "█",
    "😀",
    "\\",
    "\\n",
    "\\u",
    "\\x1",
    "\"",
    "'",
    "`",
    "```",
    "**",
    "> ",
    "&#",
    "&gt;",
    ";",
    "<br>",
    "<a href=",
    "[",
    "]",
    "](http://",
    "(",
    ")",
    "|",
    ":",
    "7",
    "99999999999999999999",
    "[rank",
    "[rank1]:",
    "pid=",
    "10:11:12",
    "2026-03-04T10:11:12Z stderr P ",
    "INFO",
    "E   ",
    "#012",
    "[0m",
    "%|",
    "| 1/2 [1<2]",
    "{\"log\":\"",
    "\"}",
    "╭─ ",
    "│",
    "│ ",
    " │",
    "❱ 4",
    "╰─",
    "a.py:3",
    " in ",
    "File \"",
    "\", line 4, in f",
    "Traceback (most recent call last):",
    "RuntimeError: ",
    "CUDA out of memory. ",
    "Tried to allocate ",
    "2.00 GiB",
    "GPU ",
    " has a total",
    "|=====",
    "CUDA memory summary",
    "Allocated memory",
    "Killed",
];

/// What makes bytes pass for plain text, gzip, zstd, UTF-16 or a notebook.
const STARTS: &[&[u8]] = &[b"", b"\x1f\x8b\x08\0", b"\x28\xb5\x2f\xfd", b"\xff\xfe", b"{\"cells\":["];

fn assert_safe(bytes: &[u8]) {
    if let Ok(report) = diagnose([bytes]) {
        let text = render(&report, Format::Text, &Options::default());
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_chunking_gives_the_same_report(
        fixture: prop::sample::Index,
        wrapper: prop::sample::Index,
        sizes in prop::collection::vec(prop_oneof![1usize..4, 1usize..20_000], 1..8),
    ) {
        let bytes = wrapper.get(WRAPPERS).1(&fixture.get(&FIXTURES).1);
        let (mut rest, mut sizes) = (&bytes[..], sizes.into_iter().cycle());
        let chunks = std::iter::from_fn(|| rest.split_off(..sizes.next()?.min(rest.len())).filter(|chunk| !chunk.is_empty()));
        prop_assert_eq!(diagnose(chunks), diagnose([&bytes[..]]));
    }

    #[test]
    fn arbitrary_bytes_are_safe(
        start in prop::sample::select(STARTS),
        bytes in prop::collection::vec(any::<u8>(), 0..300),
    ) {
        assert_safe(&[start, &bytes].concat());
    }

    #[test]
    fn jumbled_syntax_is_safe(logs in prop::collection::vec(prop::collection::vec(prop::sample::select(FRAGMENTS), 0..60), 8)) {
        logs.iter().for_each(|fragments| assert_safe(fragments.concat().as_bytes()));
    }

    #[test]
    fn damaged_fixtures_are_safe(
        fixture: prop::sample::Index,
        wrapper: prop::sample::Index,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..30, prop::sample::select(FRAGMENTS)), 1..30),
    ) {
        let mut bytes = wrapper.get(WRAPPERS).1(&fixture.get(&FIXTURES).1);
        for (at, length, fragment) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), fragment.bytes());
        }
        assert_safe(&bytes);
    }
}
