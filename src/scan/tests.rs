use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::incident;
use crate::parse::failure::opens_with_failure;
use crate::report::Outcome;
use crate::text::{self, Document};

fn message(tried: usize) -> String {
    format!(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {tried}.00 MiB. GPU 0 has a total capacity \
         of 23.64 GiB of which 12.69 MiB is free. Of the allocated memory 22.31 GiB is allocated by PyTorch, and \
         655.12 MiB is reserved by PyTorch but unallocated.\n"
    )
}

fn crash(function: &str, tried: usize) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/job/{function}.py\", line 8, in {function}\n    y = net(x)\n  \
         File \"/env/site-packages/torch/nn/modules/linear.py\", line 125, in forward\n    return F.linear(x)\n{}",
        message(tried)
    )
}

fn steps(range: std::ops::Range<usize>) -> String {
    range
        .map(|step| {
            format!("step {step} loss 0.{} lr 0.001 images per second 812 of a shuffled set\n", step % 97)
        })
        .collect()
}

fn scan_in(chunk: usize, bytes: &[u8]) -> Result<Scanned, InputError> {
    let mut scanner = Scanner::one_of(1, "log", &["site quota", "E42"], opens_with_failure);
    bytes.chunks(chunk).try_for_each(|part| scanner.feed(part))?;
    scanner.finish()
}

fn read(bytes: impl AsRef<[u8]>) -> Document {
    text::clean(scan_in(usize::MAX, bytes.as_ref()).unwrap())
}

fn texts(document: &Document) -> Vec<&str> {
    document.lines.iter().map(|line| line.text.as_str()).collect()
}

/// Each incident's count and outcome.
fn incidents(document: Document) -> Vec<(u64, Outcome)> {
    incident::find(&[&crate::parse::ParsedLog::new(document)])
        .incidents
        .iter()
        .map(|incident| (incident.count, incident.outcome))
        .collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[cfg(feature = "cli")]
fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_encoding_and_container_gives_the_same_lines() {
    let (plain, marked) = ("café\r\nsecond line", "\u{feff}café\r\nsecond line");
    let mut forms = vec![
        marked.into(),
        utf16(marked, u16::to_le_bytes),
        utf16(marked, u16::to_be_bytes),
        gzip(&utf16(marked, u16::to_le_bytes)),
        gzip(&gzip(plain.as_bytes())),
        [gzip("café\n".as_bytes()), gzip(b"second line"), vec![0; 9]].concat(),
    ];
    for small in &forms[..3] {
        assert_eq!(decode(small).trim_end(), "café\nsecond line");
    }
    #[cfg(feature = "cli")]
    forms.push(
        [b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec(), zstd("café\n".as_bytes()), zstd(b"second line")].concat(),
    );
    for form in forms {
        let document = text::clean(scan_in(1, &form).unwrap());
        assert_eq!(texts(&document), ["café", "second line"], "{form:?}");
        assert_eq!(document.notes, [""; 0]);
    }
}

#[test]
fn invalid_bytes_are_replaced_and_nothing_is_guessed() {
    assert_eq!(decode(b"caf\xe9 \xc3\xa9"), "caf\u{fffd} é");
    assert_eq!(texts(&read(b"caf\xe9 \xc3\xa9")), ["caf\u{fffd} é"]);
}

#[test]
fn a_cut_or_damaged_archive_gives_what_was_readable() {
    let log = crash("train", 20) + &steps(0..9000);
    let mut archives = vec![gzip(log.as_bytes())];
    #[cfg(feature = "cli")]
    archives.push(zstd(log.as_bytes()));
    for archive in archives {
        let cut = read(&archive[..archive.len() * 3 / 4]);
        assert_eq!(cut.notes, ["log is cut short; only the text before that point was read."]);
        assert!(cut.lines.len() > 3000);
        assert_eq!(incidents(cut).len(), 1);

        let damaged = read([&archive[..], b"not an archive"].concat());
        assert!(damaged.notes[0].contains("is a damaged"), "{:?}", damaged.notes);
        assert_eq!(damaged.lines.len(), log.lines().count());

        let error = scan_in(1, &archive[..8]).unwrap_err();
        assert_eq!(error.to_string(), "log: it is cut short, and no text could be read");
    }
}

#[test]
fn refuses_what_is_no_log() {
    let noise: Vec<u8> = (0..20_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let nested = (0..6).fold(b"text".to_vec(), |bytes, _| gzip(&bytes));
    for (bytes, expected) in [
        (&b""[..], "log is empty"),
        (b"\xef\xbb\xbf \r\n", "log is empty"),
        (&gzip(b""), "log is empty"),
        (b"\x89PNG\r\n\x1a\n", "a PNG image"),
        (&gzip(b"%PDF-1.7"), "a PDF document"),
        (b"\x80\x04K\x01.", "a Python pickle"),
        (&noise, "binary data"),
        (&nested, "packed too many times"),
    ] {
        let error = scan_in(100, bytes).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let rotated = [vec![0; 20_000], b"after rotation".to_vec()].concat();
    assert_eq!(texts(&read(rotated)), ["after rotation"]);
}

const NOTEBOOK: &str = r##"{"nbformat": 4, "cells": [
 {"cell_type": "markdown", "source": ["# Title"]},
 {"source": ["import torch\n", "x = \"\ud83d\ude00\""], "cell_type": "code", "execution_count": 7, "outputs": [
  {"output_type": "stream", "text": ["one\n", "tw"]}, {"output_type": "stream", "text": "o"},
  {"data": {"image/png": "iVBOR", "text/plain": ["<Figure>"]}, "execution_count": 9},
  {"ename": "KeyError", "evalue": "'a'", "traceback": ["\u001b[31mframe\u001b[0m", "KeyError: 'a'"]}]},
 {"cell_type": "code", "execution_count": null, "source": "y", "outputs": [
  {"ename": "OSError", "evalue": "full", "traceback": []}]}]}"##;

#[test]
fn a_notebook_gives_its_code_and_its_outputs_by_cell() {
    let document = text::clean(scan_in(1, NOTEBOOK.as_bytes()).unwrap());
    let cells: Vec<_> =
        document.cells.iter().map(|cell| (cell.number, cell.execution_count, &cell.source[..])).collect();
    assert_eq!(cells, [(2, Some(7), "import torch\nx = \"😀\""), (3, None, "y")]);
    let lines: Vec<_> = document
        .lines
        .iter()
        .map(|line| (line.place.cell.unwrap(), line.place.line, &line.text[..]))
        .collect();
    let expected = [
        (2, 1, "one"),
        (2, 2, "two"),
        (2, 3, "<Figure>"),
        (2, 4, "frame"),
        (2, 5, "KeyError: 'a'"),
        (3, 1, "OSError: full"),
    ];
    assert_eq!(lines, expected);

    let cut = read(&NOTEBOOK[..NOTEBOOK.find("iVBOR").unwrap()]);
    assert_eq!((cut.cells.len(), texts(&cut)), (1, vec!["one", "two"]));
    assert!(cut.notes[0].contains("cut short"));
}

#[test]
fn a_notebook_given_as_source_gives_what_code_it_has_or_says_why_not() {
    let cut = &NOTEBOOK[..NOTEBOOK.find("iVBOR").unwrap()];
    for (text, cells, note) in [
        (NOTEBOOK, 2, None),
        (r#"{"cells": []}"#, 0, None),
        (cut, 1, Some("cut short")),
        (r#"{"worksheets": [{"cells": []}]}"#, 0, Some("not a valid notebook")),
        ("import torch", 0, Some("not a valid notebook")),
    ] {
        let mut notes = Vec::new();
        assert_eq!(code_cells("a.ipynb", text, &mut notes).len(), cells, "{text}");
        assert_eq!(notes.len(), note.iter().len(), "{notes:?}");
        assert!(note.is_none_or(|note| notes[0].contains(note)), "{notes:?}");
    }
}

#[test]
fn a_large_log_keeps_its_start_its_end_samples_and_what_is_near_triggers() {
    let middle = format!("Namespace(lr=0.5)\n{}{}", steps(0..2000), crash("validate", 20));
    let parts = [
        "first\n",
        &steps(0..70_000),
        &middle,
        &steps(0..30_000),
        "over the SITE QUOTA\n",
        &steps(0..30_000),
        "E42\n",
        &steps(0..30_000),
        "last",
    ];
    let log = parts.concat();
    let (document, originals) = (read(&log), log.lines().collect::<Vec<_>>());
    for line in &document.lines {
        assert_eq!(line.text, originals[line.place.line as usize - 1]);
    }
    for [line, next] in document.lines.array_windows() {
        assert_eq!(next.after_gap, next.place.line > line.place.line + 1);
        assert!(
            next.place.line - line.place.line < 2500,
            "nothing is sampled after line {}",
            line.place.line
        );
    }
    for expected in ["first", "Namespace(lr=0.5)", "over the SITE QUOTA", "E42", "last"] {
        assert!(texts(&document).contains(&expected), "{expected}");
    }
    assert!(document.lines.len() < 10_000);
    assert!(document.notes[0].contains("only its start, its end and samples"));
    assert_eq!(incidents(document).len(), 1);
}

#[test]
fn every_kind_of_failure_is_found_deep_in_a_large_log() {
    let allocators = [
        "RuntimeError: HIP out of memory.",
        "torch.OutOfMemoryError: Allocation on device ",
        "RuntimeError: MPS backend out of memory (MPS allocated: 16.42 GB, other allocations: 1.51 GB).",
        "RuntimeError: Invalid buffer size: 25.15 GB",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 27000000000 bytes.",
        "RuntimeError: $ Torch: not enough memory: you tried to allocate 25GB. Buy new RAM!",
    ];
    let signatures =
        crate::parse::signature::TABLE.signature.iter().flat_map(|signature| &signature.examples);
    let examples: Vec<&str> = signatures.map(String::as_str).chain(allocators).collect();
    let filler = steps(0..700);
    let log = steps(0..40_000)
        + &examples.iter().map(|example| format!("{example}\n{filler}")).collect::<String>()
        + &steps(0..9000);
    let document = read(log);
    let mut missed = examples;
    missed.retain(|example| {
        let first = Document::plain("log", example).lines.remove(0).text;
        // A sample could hold it by chance, but not with all the lines that a failure is given.
        let is_kept =
            |lines: &[text::Line]| lines[30].text == first && lines[1..].iter().all(|line| !line.after_gap);
        !(mentions_failure(format!("{example}\n").as_bytes()) && document.lines.windows(40).any(is_kept))
    });
    assert_eq!(missed, [""; 0], "add a literal to rules/tables/triggers.toml");
}

#[test]
fn built_in_triggers_are_long_enough_for_the_fast_search() {
    let all = triggers::TRIGGERS.failures.iter().chain(&triggers::TRIGGERS.context);
    assert_eq!(all.filter(|trigger| trigger.len() < search::MIN_LENGTH).collect::<Vec<_>>(), [""; 0]);
}

fn storm(requests: usize) -> String {
    let request = |n: usize| {
        steps(n * 5..n * 5 + 5) + &crash(if n % 100 == 50 { "rerank" } else { "embed" }, 2 * (n % 500) + 10)
    };
    (0..requests).map(request).collect::<String>() + &steps(requests * 5..requests * 5 + 9000)
}

#[test]
fn a_storm_is_counted_exactly_at_each_place() {
    let document = read(storm(9000));
    assert!(document.lines.len() < 20_000);
    let mut found = incidents(document);
    found.sort();
    assert_eq!(found, [(90, Outcome::Survived), (8910, Outcome::Survived)]);
}

#[test]
fn a_small_storm_is_counted_and_not_read_in_full() {
    let document = read(message(20).repeat(6000));
    assert!(document.lines.len() < 2000);
    assert_eq!(incidents(document).iter().map(|(count, _)| count).sum::<u64>(), 6000);
}

#[test]
fn every_one_of_512_ranks_is_named() {
    let frames = "  File \"/env/site-packages/torch/nn/modules/module.py\", line 1750, in _call_impl\n    return call(*args)\n".repeat(90);
    let crash = crash("train", 20).replacen("    y = net(x)\n", &format!("    y = net(x)\n{frames}"), 1);
    let of_rank =
        |rank: usize| crash.lines().map(move |line| format!("[rank{}]: {line}\n", (rank + 17) % 512));
    let log =
        crate::parse::ParsedLog::new(read(steps(0..100) + &(0..512).flat_map(of_rank).collect::<String>()));
    assert!(!log.document.notes.is_empty());
    let found = incident::find(&[&log]).incidents;
    let summary: Vec<_> =
        found.iter().map(|found| (found.count, found.ranks.len(), found.first_rank, found.outcome)).collect();
    assert_eq!(summary, [(512, 512, Some(17), Outcome::Fatal)]);
}

#[test]
fn text_that_uses_a_failures_words_does_not_crowd_out_the_failure() {
    let word = |n: usize| n.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let samples = |range: std::ops::Range<usize>| {
        range
            .map(|n| format!("sample: the dragon was killed by {} the brave, they say\n", word(n)))
            .collect::<String>()
    };
    let document = read(samples(0..60_000) + &crash("generate", 20) + &samples(60_000..99_000));
    assert!(document.lines.len() < 10_000);
    assert_eq!(incidents(document).len(), 1);
}

#[test]
fn a_failure_is_found_inside_one_endless_line() {
    let half = "0.25, ".repeat(1 << 19);
    let document = read([&half, message(20).trim_end(), &half].concat());
    assert!(document.lines.iter().all(|line| line.place.line == 1));
    assert!(document.lines.iter().map(|line| line.text.len()).sum::<usize>() < 1 << 20);
    assert_eq!(incidents(document).len(), 1);
}

#[test]
fn countless_short_lines_are_not_all_kept() {
    let document = read("a\n".repeat(200_000) + &message(20));
    assert!(document.lines.len() < 20_000);
    assert_eq!(document.lines.last().unwrap().place.line, 200_001);
}

#[test]
fn files_of_one_job_share_the_budget() {
    let mut scanner = Scanner::one_of(64, "log", &[], opens_with_failure);
    scanner.feed((steps(0..9000) + &crash("train", 20) + &steps(9000..18_000)).as_bytes()).unwrap();
    let document = text::clean(scanner.finish().unwrap());
    assert!(document.lines.len() < 1500);
    assert_eq!(incidents(document).len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_kept_of_a_large_log_does_not_depend_on_the_chunks(chunk in 1usize..300_000, packs: bool) {
        let log = storm(8000).into_bytes();
        let whole = scan_in(usize::MAX, &log).unwrap();
        let chunked = scan_in(chunk, &if packs { gzip(&log) } else { log }).unwrap();
        prop_assert!(chunked.pieces == whole.pieces && chunked.notes == whole.notes);
    }
}
