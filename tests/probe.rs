//! The probe's lines in a log: which failure they belong to, what they outrank, and what damage does.

mod corpus;

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use whyoom::render::{Format, Options, render};
use whyoom::report::{Outcome, TrendKind};
use whyoom::{Report, Rules};

const METER: &str = include_str!("../fixtures/simulated/probed_metric_meter.log");
const MARKER: &str = "whyoom-probe/1 ";
const GIB: u64 = 1 << 30;

fn diagnose(log: &str) -> Report {
    corpus::diagnose(Some(("job.log", log.as_bytes())), None, &BTreeMap::new(), &Rules::builtin())
}

/// A census in which `name` holds 14 GiB.
fn census(name: &str, more: Value) -> String {
    let holders = json!([{"name": name, "kind": "tensors", "bytes": 14 * GIB, "count": 99}]);
    let mut keys = json!({"id": name, "device": "cuda:0", "complete": true, "holders": holders});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    format!("{MARKER}{keys}\n")
}

fn failure(prefix: &str, gibibytes: u64) -> String {
    format!(
        "{prefix}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {gibibytes}.00 GiB. GPU 0 has a total \
         capacity of 15.77 GiB of which 9.00 MiB is free. Of the allocated memory 14.00 GiB is allocated by PyTorch, \
         and 99.00 MiB is reserved by PyTorch but unallocated.\n"
    )
}

fn holder(log: &str) -> Option<String> {
    diagnose(log).incidents[0].holders.first()?.name.clone()
}

#[test]
fn a_census_belongs_to_the_failure_of_its_rank_device_and_size() {
    let own = census("own", json!({"rank": 1, "tried": 2 * GIB}));
    let crash = failure("[rank1]: ", 2);
    for other in
        [json!({"rank": 0}), json!({"tried": GIB}), json!({"device": "cuda:1"}), json!({"device": "cpu"})]
    {
        let other = census("other", other);
        assert_eq!(holder(&format!("{own}{other}{crash}")).as_deref(), Some("own"), "{other}");
        assert_eq!(holder(&format!("{other}{crash}")), None, "{other}");
    }
    let [earlier, later] = ["earlier", "later"].map(|name| census(name, json!({})));
    assert_eq!(holder(&format!("{earlier}{own}{crash}{later}")).as_deref(), Some("own"));
}

#[test]
fn a_retry_beside_the_first_attempt_is_the_failure_that_is_explained() {
    let first = census("batch", json!({"tried": 2 * GIB}));
    let stale =
        json!([{"name": "the exception being handled", "kind": "graph", "bytes": 14 * GIB, "stale": true}]);
    let retry = census("retry", json!({"tried": GIB, "allocated": 14 * GIB, "holders": stale}));
    let chained = "\nDuring handling of the above exception, another exception occurred:\n\n";
    let report = diagnose(&format!("{first}{retry}{}{chained}{}", failure("", 2), failure("", 1)));
    assert_eq!(report.incidents[0].causes[0].fixes[0].remedy.as_deref(), Some("retry-outside"));
}

#[test]
fn what_was_measured_outranks_what_was_printed() {
    let printed: String = (1..9).map(|step| format!("step {step}00 allocated 9000 MiB\n")).collect();
    let readings: Vec<_> = (1..9).map(|step| (step, step * GIB)).collect();
    let loaders = json!([{"batch": 48, "trains": true, "current": true}]);
    let measured = json!({"holders": null, "steps": 8, "by_step": readings, "loaders": loaders});
    let log = format!("batch_size: 4\n{printed}{}{}", census("x", measured), failure("", 1));
    let incident = &diagnose(&log).incidents[0];
    assert!(incident.headline.ends_with("after 8 steps"), "{}", incident.headline);
    assert_eq!(incident.trend.as_ref().map(|trend| trend.kind), Some(TrendKind::Growth));
    let first_step = census("x", json!({"holders": null, "loaders": loaders}));
    let log = format!("batch_size: 4\n{first_step}{}", failure("", 1));
    assert!(format!("{:?}", diagnose(&log).incidents[0].causes).contains("takes 48 samples"));
}

#[test]
fn a_census_alone_is_a_survived_failure_unless_cudnn_may_have_caught_it() {
    let seen = |class| diagnose(&census("bank", json!({"tried": GIB, "step": {"module": {"class": class}}})));
    let incident = &seen("Linear").incidents[0];
    assert_eq!((incident.outcome, incident.holders[0].bytes), (Outcome::Survived, 14 * GIB));
    assert_eq!(seen("Conv2d").incidents, []);
}

#[test]
fn a_line_is_read_behind_a_bar_and_no_format_repeats_it() {
    let log = METER.replace(MARKER, &format!(" 47%|████▋     | 19/40 [00:02<00:02,  8.1it/s]{MARKER}"));
    assert_eq!(holder(&log).as_deref(), Some("ssims.sum"));
    let mut options = Options::default();
    options.verbose = true;
    for format in [Format::Text, Format::Markdown, Format::Json] {
        assert!(!render(&diagnose(&log), format, &options).contains(r#"{"id"#), "{format:?}");
    }
}

#[test]
fn a_large_log_keeps_its_census() {
    let filler = "loss 0.25 and other words that fill a line of the log\n".repeat(100_000);
    assert_eq!(holder(&format!("{filler}{METER}{filler}")).as_deref(), Some("ssims.sum"));
}

#[test]
fn a_line_that_cannot_be_read_is_named_and_the_failure_is_still_explained() {
    let line = census("bank", json!({}));
    for (line, note) in [
        (format!("{}\n", &line[..60]), "job.log:1 is cut or damaged"),
        (census("bank", json!({"steps": "many"})), "job.log:1 is cut or damaged"),
        (census("bank", json!({"arguments": ["x".repeat(9000)]})), "job.log:1 is cut or damaged"),
        (line.replace("/1 ", "/2 "), "from a newer whyoom"),
    ] {
        let report = diagnose(&(line + &failure("", 1)));
        assert_eq!((report.incidents[0].holders.len(), report.notes.len()), (0, 1));
        assert!(report.notes[0].contains(note), "{:?}", report.notes);
    }
}

#[test]
fn of_too_many_censuses_the_latest_are_read() {
    let log: String = (0..1100).map(|number| census(&format!("x{number}"), json!({}))).collect();
    let report = diagnose(&(log + &failure("", 1)));
    assert_eq!(report.incidents[0].holders[0].name.as_deref(), Some("x1099"));
    assert!(report.notes[0].contains("only the last 1024"), "{:?}", report.notes);
}

#[test]
fn an_open_cause_advises_the_logs_own_command_unless_a_shell_would_interpret_it() {
    let advice = |command: &str| {
        let report = diagnose(&format!("{command}\n{}", failure("", 1)));
        report.incidents[0].next_step.clone().and_then(|step| step.code).unwrap()
    };
    for (typed, advised) in [
        ("me@box:~$ python fit.py --lr 0.1", "python fit.py --lr 0.1"),
        ("+ CUDA_VISIBLE_DEVICES=1 python3 src/fit.py", "env CUDA_VISIBLE_DEVICES=1 python3 src/fit.py"),
        ("$ python fit.py; rm -r data", "YOUR_COMMAND"),
        ("$ python fit.py --name $(whoami)", "python fit.py"),
    ] {
        assert_eq!(advice(typed), format!("whyoom run --probe -- {advised}"));
    }
}

/// Puts `values` in place of the leaves of `tree` whose turn it is.
fn scramble(tree: &mut Value, values: &mut impl Iterator<Item = Option<Value>>) {
    match tree {
        Value::Array(items) => items.iter_mut().for_each(|item| scramble(item, values)),
        Value::Object(keys) => keys.values_mut().for_each(|item| scramble(item, values)),
        leaf => {
            let is_alike = |value: &Value| std::mem::discriminant(value) == std::mem::discriminant(leaf);
            if let Some(value) = values.next().flatten().filter(is_alike) {
                *leaf = value;
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(14), ..ProptestConfig::default() })]

    #[test]
    fn no_figure_or_name_in_a_census_breaks_a_report(values in prop::collection::vec(
        prop::option::weighted(0.4, prop::sample::select(vec![
            json!(0), json!(1), json!(u32::MAX), json!(u64::MAX), json!(true), json!(false), json!("\u{1b}[2J`\n::é"),
        ])),
        300,
    )) {
        let mut values = values.into_iter();
        let line = |line: &str| match line.strip_prefix(MARKER) {
            Some(json) => {
                let mut keys: Value = serde_json::from_str(json).unwrap();
                scramble(&mut keys, &mut values);
                format!("{MARKER}{keys}\n")
            }
            None => format!("{line}\n"),
        };
        let report = diagnose(&METER.lines().map(line).collect::<String>());
        prop_assert_eq!(report.incidents.len(), 1);
        for format in [Format::Text, Format::Markdown] {
            let text = render(&report, format, &Options::default());
            prop_assert!(!text.contains('\x1b') && !text.contains("\n::"));
        }
    }
}
