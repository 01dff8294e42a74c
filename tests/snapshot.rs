//! Memory snapshots: alone, beside a log, against one that worked, and damaged.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use whyoom::render::{Format, Options, render};
use whyoom::report::{Confidence, HolderKind};
use whyoom::{Evidence, InputError, LogReader, Report, Rules};

const MIB: u64 = 1 << 20;
const ALL: [&str; 6] =
    ["first_step", "kept_graphs", "kept_outputs", "no_trace", "pinned_segments", "steady_training"];
static RULES: LazyLock<Rules> = LazyLock::new(Rules::builtin);

fn bytes(name: &str) -> Vec<u8> {
    fs::read(format!("{}/fixtures/snapshots/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn pickle(name: &str) -> Vec<u8> {
    bytes(&format!("{name}.pickle"))
}

fn read(name: &str, bytes: &[u8], chunk: usize) -> Result<Evidence, InputError> {
    let mut reader = LogReader::new(name, &RULES);
    bytes.chunks(chunk).try_for_each(|chunk| reader.feed(chunk))?;
    reader.finish()
}

fn evidence(names: &[&str]) -> Evidence {
    let mut evidence = Evidence::default();
    names.iter().for_each(|name| evidence.merge(read(name, &bytes(name), usize::MAX).unwrap()));
    evidence
}

fn diagnose(names: &[&str]) -> Report {
    evidence(names).diagnose(&RULES)
}

fn refusal(bytes: &[u8]) -> String {
    read("x.pickle", bytes, usize::MAX).unwrap_err().to_string()
}

fn first(report: &Report) -> Option<(&str, Confidence)> {
    let causes = report.incidents.first().map_or(&report.risks, |incident| &incident.causes);
    causes.first().map(|cause| (cause.id.as_str(), cause.confidence))
}

#[test]
fn reports_are_as_recorded() {
    let text = |names| render(&diagnose(names), Format::Text, &Options::default());
    insta::assert_snapshot!("alone", text(&["kept_graphs.pickle"]));
    insta::assert_snapshot!("beside_its_log", text(&["pinned_segments.txt", "pinned_segments.pickle"]));
    insta::assert_snapshot!("healthy", text(&["steady_training.pickle"]));
}

#[test]
fn a_snapshot_alone_names_the_cause_and_is_no_incident() {
    for (name, cause) in [
        ("first_step.pickle", Some(("batch-too-large", Confidence::Medium))),
        ("kept_graphs.pickle", Some(("retained-graph", Confidence::High))),
        ("kept_outputs.pickle", Some(("accumulating-tensors", Confidence::Medium))),
        ("no_trace.pickle", Some(("retained-graph", Confidence::Low))),
        ("pinned_segments.pickle", Some(("fragmentation", Confidence::Medium))),
        ("steady_training.pickle", None),
    ] {
        let report = diagnose(&[name]);
        assert_eq!((first(&report), report.failed()), (cause, false), "{name}");
    }
}

#[test]
fn beside_its_log_it_settles_the_cause() {
    for (name, cause) in [
        ("first_step", "batch-too-large"),
        ("kept_graphs", "retained-graph"),
        ("pinned_segments", "fragmentation"),
    ] {
        let report = diagnose(&[&format!("{name}.txt"), "steady_training.pickle", &format!("{name}.pickle")]);
        assert_eq!(first(&report), Some((cause, Confidence::High)), "{name}");
        assert_eq!(report.incidents[0].holders, report.snapshots[1].holders);
    }
}

#[test]
fn a_dump_after_unwinding_is_replayed_and_is_no_fragmentation() {
    let report = diagnose(&["first_step.pickle"]);
    let (snapshot, failure) = (&report.snapshots[0], report.snapshots[0].failure.as_ref().unwrap());
    // Three weights are left. A batch and eleven activations were live too.
    assert_eq!((snapshot.allocated, failure.allocated), (300 * MIB, (300 + 12 + 11 * 640) * MIB));
    let largest = &snapshot.holders[0];
    assert_eq!((largest.kind, largest.line, largest.count), (HolderKind::Activations, Some(14), Some(3)));
    assert!(report.risks.iter().all(|risk| risk.id != "fragmentation"));
}

#[test]
fn a_snapshot_of_another_moment_lends_no_holders() {
    for other in ["first_step.pickle", "steady_training.pickle"] {
        assert_eq!(diagnose(&["kept_graphs.txt", other]).incidents[0].holders, []);
    }
    // One that was taken earlier still shows what piles up.
    let report = diagnose(&["kept_graphs.txt", "kept_outputs.pickle"]);
    assert_eq!((first(&report).unwrap().0, report.incidents[0].holders.len()), ("accumulating-tensors", 0));
    assert!(report.incidents[0].causes[0].evidence[0].text.contains("net.py:19"));
}

#[test]
fn two_snapshots_are_compared_at_their_fullest() {
    let against = |now, good| {
        let mut evidence = evidence(&[now]);
        evidence.add_good_run(self::evidence(&[good]));
        evidence.diagnose(&RULES)
    };
    let changes = against("first_step.pickle", "steady_training.pickle").changes;
    assert_eq!(changes[0].name, "held.activations");
    assert!(
        changes.iter().any(|it| it.text == "tensors from net.py:14 120 MiB → 1.88 GiB (× 16)"),
        "{changes:#?}"
    );
    assert_eq!(against("steady_training.pickle", "steady_training.pickle").changes, []);
    assert!(
        against("steady_training.pickle", "first_step.pickle").notes[0].contains("ran out of memory too")
    );
}

#[test]
fn a_packed_snapshot_is_read_and_a_cut_one_keeps_its_segments() {
    let whole = pickle("kept_outputs");
    let report = |bytes: &[u8]| read("x", bytes, 999).unwrap().diagnose(&RULES);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&whole).unwrap();
    assert_eq!(report(&packer.finish().unwrap()), report(&whole));

    assert_eq!(report(&[&whole[..], &[0; 100]].concat()), report(&whole), "padding");

    let cut = report(&whole[..whole.len() / 2]);
    assert_eq!((cut.snapshots[0].allocated, cut.snapshots[0].timeline.len()), (8 * 64 * MIB, 0));
    assert!(cut.notes[0].contains("cut short"));
    assert!(refusal(&whole[..300]).contains("cut short"));
}

#[test]
fn other_pickles_are_refused_by_what_they_are() {
    assert!(refusal(b"\x80\x02ccollections\nOrderedDict\n)R.").contains("never unpickles"));
    assert!(refusal(b"\x80\x04\x8c\x02os\x8c\x05mkdir\x93.").contains("never unpickles"));
    assert!(refusal(b"\x80\x04}\x94\x8c\x05epoch\x94K\x03s.").contains("no memory snapshot"));
    assert!(refusal(b"\x80\x04C\x01x.").contains("opcode 0x43"));
    assert!(refusal(b"\x80\x04h\x07.").contains("damaged"));
    assert!(refusal(b"\x80\x02]r\xff\xff\xff\xff.").contains("damaged"));
    // A data set is refused long before its end.
    let numbers = [b"(", &b"K\x01".repeat(1000)[..], b"e"].concat().repeat(2200);
    assert!(LogReader::new("x", &RULES).feed(&[b"\x80\x04]", &numbers[..]].concat()).is_err());
}

#[test]
fn a_file_past_the_limit_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.pickle");
    fs::write(&path, pickle("kept_graphs")).unwrap();
    File::options().write(true).open(&path).unwrap().set_len((4 << 30) + 1).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_whyoom")).arg(&path).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("more than 4 GiB"));
}

#[test]
fn triage_does_not_take_a_snapshot_for_a_healthy_job() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/snapshots/first_step.pickle");
    let output = Command::new(env!("CARGO_BIN_EXE_whyoom")).args(["triage", path]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("it is a memory snapshot")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_never_panics_and_chunks_never_matter(
        name in prop::sample::select(&ALL[..]),
        chunk in 1..5000usize,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut bytes = pickle(name);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes[2..]) = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |at| at.index(bytes.len())));
        let report = |chunk| read(name, &bytes, chunk).map(|evidence| evidence.diagnose(&RULES));
        let whole = report(usize::MAX);
        prop_assert_eq!(&report(chunk), &whole);
        for snapshot in whole.iter().flat_map(|report| &report.snapshots) {
            let live = snapshot.failure.as_ref().map_or(snapshot.allocated, |failure| failure.allocated);
            prop_assert_eq!(snapshot.holders.iter().map(|holder| holder.bytes).sum::<u64>(), live);
        }
        whole.iter().for_each(|report| drop(render(report, Format::Text, &Options::default())));
    }
}
