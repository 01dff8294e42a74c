//! Whole text reports, as a user sees them.
//!
//! After a change to the rules: `INSTA_UPDATE=always cargo test --test reports`, then read the diff.

mod corpus;

use std::collections::BTreeMap;

use corpus::Fixture;
use whyoom::render::{Format, Options, render};
use whyoom::{Report, Rules};

/// One for each cause, and others that differ in what the report has to show.
const RECORDED: &[&str] = &[
    "busy_neighbour",
    "byte_encoder",
    "collected_logits",
    "docker_shared_memory",
    "doubled_validation",
    "eight_ranks_interleaved",
    "flattened_head",
    "gaps_after_hours",
    "growing_memory_column",
    "house_prices",
    "intel_single_block",
    "kept_fold_models",
    "land_cover",
    "lopsided_smi",
    "memory_fraction",
    "mps_weights",
    "pinned_staging",
    "pretrain_qwen",
    "probed_metric_meter",
    "probed_validation",
    "ranks_without_set_device",
    "rerun_cell",
    "resumed_on_gpu",
    "running_centre",
    "single_sample_painter",
    "slurm_oom_kill",
    "summary_after_loading",
    "summary_alone",
    "survived_long_batch",
    "tensorflow_beside_torch",
    "vllm_context_length",
    "wsl_spilled_batch",
    "xpu_adam_state",
];

fn recorded() -> impl Iterator<Item = Fixture> {
    let fixtures: Vec<_> =
        corpus::fixtures().into_iter().filter(|it| RECORDED.contains(&&*it.name)).collect();
    assert_eq!(fixtures.len(), RECORDED.len(), "a name in RECORDED is no fixture's");
    fixtures.into_iter()
}

fn text(report: &Report, width: usize) -> String {
    let mut options = Options::default();
    options.width = width;
    render(report, Format::Text, &options)
}

#[test]
fn reports_are_as_recorded() {
    let rules = Rules::builtin();
    for fixture in recorded() {
        insta::assert_snapshot!(fixture.name.clone(), text(&fixture.diagnose(&rules), 100));
    }
}

#[test]
fn every_cause_has_a_fixture_with_a_recorded_report() {
    let causes: Vec<_> = recorded().filter_map(|fixture| fixture.answer.cause).collect();
    let rules = Rules::builtin();
    let missing: Vec<_> = rules.ids().filter(|id| !causes.iter().any(|cause| cause == id)).collect();
    assert!(missing.is_empty(), "add a fixture to fixtures/composed and to RECORDED for each of {missing:?}");
}

#[test]
fn code_alone_is_reported_as_recorded() {
    let code = ("land_cover.py", include_str!("../fixtures/captured/land_cover.py"));
    let report = corpus::diagnose(None, Some(code), &BTreeMap::new(), &Rules::builtin());
    insta::assert_snapshot!("code_alone", text(&report, 100));
}

#[test]
fn every_report_keeps_to_its_width_and_to_a_screen() {
    let rules = Rules::builtin();
    for fixture in corpus::fixtures() {
        let report = fixture.diagnose(&rules);
        let Some(incident) = report.incidents.first() else { continue };
        let fixes = || incident.causes.iter().flat_map(|cause| &cause.fixes);
        let code = fixes().flat_map(|fix| [&fix.code, &fix.command]);
        let code = code.chain(incident.next_step.iter().map(|step| &step.code)).flatten();
        let edited = fixes().flat_map(|fix| &fix.edits).flat_map(|edit| [&edit.old, &edit.new]);
        let code: Vec<&String> = code.chain(edited).collect();
        let is_to_paste = |line: &str| {
            line.contains("+ │")
                || code.iter().any(|it| it.contains(line.trim_start_matches([' ', '-', '+'])))
        };
        for width in [60, 80, 100] {
            let text = text(&report, width);
            let long = text.lines().find(|line| line.chars().count() > width && !is_to_paste(line));
            assert_eq!(long, None, "{} at {width} columns", fixture.name);
        }
        assert!(text(&report, 100).lines().count() <= 50, "{}", fixture.name);
    }
}
