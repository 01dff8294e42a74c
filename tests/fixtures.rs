//! Every fixture gets its recorded answer, and no report contradicts its own figures.

mod corpus;

use std::sync::LazyLock;

use corpus::Fixture;
use whyoom::report::{Backend, Claim, Confidence, Fix, Incident, Phase, Resource};
use whyoom::{Report, Rules};

static DIAGNOSED: LazyLock<Vec<(Report, Fixture)>> = LazyLock::new(|| {
    let rules = Rules::builtin();
    corpus::fixtures().into_iter().map(|fixture| (fixture.diagnose(&rules), fixture)).collect()
});

/// Fails with every fixture's complaint, not only the first.
fn check_each(complaints: impl Fn(&Fixture, &Report) -> Vec<String>) {
    let named = DIAGNOSED.iter().flat_map(|(report, fixture)| {
        complaints(fixture, report).into_iter().map(|complaint| format!("{}: {complaint}", fixture.name))
    });
    let all: Vec<_> = named.collect();
    assert!(all.is_empty(), "{}", all.join("\n"));
}

fn differs<T: PartialEq + std::fmt::Debug>(what: &str, found: T, wanted: T) -> Option<String> {
    (found != wanted).then(|| format!("{what} is {found:?}, not {wanted:?}"))
}

fn bytes(figure: &toml::Value) -> u64 {
    let Some((amount, unit)) = figure.as_str().and_then(|text| text.split_once(' ')) else {
        return figure.as_integer().unwrap() as u64;
    };
    let power = "bKMGT".find(&unit[..1]).unwrap();
    (amount.parse::<f64>().unwrap() * 1024f64.powi(power as i32)).round() as u64
}

#[test]
fn causes_outcomes_and_figures_are_as_recorded() {
    check_each(|Fixture { answer, path, .. }, report| {
        let incident = report.incidents.first();
        let first = incident.map_or(&report.risks, |incident| &incident.causes).first();
        let mut complaints = vec![
            differs("the folder", path.parent().unwrap().file_name().unwrap(), answer.origin.as_ref()),
            differs("the outcome", incident.map(|incident| incident.outcome), answer.outcome),
            match &answer.cause {
                Some(cause) => differs("the first cause", first.map(|first| &first.id), Some(cause)),
                None => differs(
                    "high confidence",
                    first.is_some_and(|it| it.confidence == Confidence::High),
                    false,
                ),
            },
        ];
        let event = serde_json::to_value(incident.map(|incident| &incident.events[0])).unwrap();
        complaints.extend(
            answer.figures.iter().map(|(name, it)| differs(name, event[name].as_u64(), Some(bytes(it)))),
        );
        complaints.into_iter().flatten().collect()
    });
}

#[test]
fn the_fix_that_made_each_captured_script_finish_is_advised() {
    check_each(|Fixture { answer, code, .. }, report| {
        let Some(applied) = &answer.fix else { return Vec::new() };
        let advised: Vec<_> =
            report.incidents[0].causes[0].fixes.iter().flat_map(|fix| &fix.remedy).collect();
        let missing = (!advised.contains(&&applied.remedy))
            .then(|| format!("{} is not among {advised:?}", applied.remedy));
        let places = applied.old.as_ref().zip(code.as_ref()).map(|(old, code)| code.matches(old).count());
        missing
            .into_iter()
            .chain(places.and_then(|it| differs("the count of `old` in the script", it, 1)))
            .collect()
    });
}

#[test]
fn every_claim_cites_a_line_that_exists() {
    check_each(|Fixture { answer, log, code, .. }, report| {
        let lines_of = |file: &str| match code {
            Some(code) if answer.source.as_deref() == Some(file) => code.lines().count(),
            _ => log.split(|&byte| byte == b'\n').count(),
        };
        let is_cited = |claim: &&Claim| match (&claim.file, claim.line) {
            (Some(file), Some(line)) => (1..=lines_of(file) as u64).contains(&line),
            _ => !answer.facts.is_empty() || claim.text.starts_with("nothing here points to it"),
        };
        let causes = report.incidents.iter().flat_map(|incident| &incident.causes).chain(&report.risks);
        let claims = causes.flat_map(|cause| cause.evidence.iter().chain(&cause.against));
        claims.filter(|claim| !is_cited(claim)).map(|claim| format!("no line for: {}", claim.text)).collect()
    });
}

#[test]
fn the_parts_of_the_card_add_up() {
    check_each(|_, report| {
        let accounts = report.incidents.iter().flat_map(|incident| &incident.memory);
        let sums = accounts
            .filter(|it| !it.overcommitted)
            .map(|it| (it.parts.iter().map(|part| part.bytes).sum(), it.total));
        let wrong = sums.filter(|&(sum, total): &(u64, u64)| sum.abs_diff(total) > total / 200);
        wrong.map(|(sum, total)| format!("the parts make {sum} of {total}")).collect()
    });
}

/// Judged from the report's figures and each fix's remedy and code, not from the conditions that chose it.
fn ruled_out(fixture: &Fixture, incident: &Incident, fix: &Fix) -> Option<&'static str> {
    let event = &incident.events[incident.primary_event];
    let idle =
        event.reserved.zip(event.allocated).zip(event.free).map(|((held, live), free)| held - live + free);
    let (remedy, code) = (fix.remedy.as_deref().unwrap_or_default(), fix.code.as_deref().unwrap_or_default());
    let expands = code.contains("expandable_segments:True");
    [
        (fixture.answer.rules_out.iter().any(|it| it == remedy), "the fixture rules it out"),
        (incident.wont_help.iter().any(|it| it.remedy.as_deref() == Some(remedy)), "it is under wont_help"),
        (
            remedy == "allocator-settings" && idle.zip(event.tried).is_none_or(|(idle, tried)| idle < tried),
            "packing cannot help",
        ),
        (expands && !event.message.contains("total capac"), "the message is from no caching allocator"),
        (expands && event.message.contains("total capacity;"), "PyTorch is older than 2.1"),
        (
            expands && String::from_utf8_lossy(&fixture.log).contains("\\site-packages\\"),
            "it runs on Windows",
        ),
        (code.contains("CUDA") && event.backend == Backend::Mps, "there is no CUDA"),
        (remedy == "smaller-batch" && incident.phase == Some(Phase::Load), "no batch had run"),
        (
            code.contains("empty_cache") && event.tried.is_some() && event.capacity.is_some(),
            "the cache was emptied",
        ),
        (remedy == "mixed-precision" && incident.resource != Resource::Device, "the GPU did not run out"),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

#[test]
fn no_report_advises_what_its_figures_rule_out() {
    check_each(|fixture, report| {
        let mut complaints = Vec::new();
        for incident in &report.incidents {
            for fix in incident.causes.iter().flat_map(|cause| &cause.fixes) {
                complaints
                    .extend(ruled_out(fixture, incident, fix).map(|why| format!("{why}, yet: {}", fix.text)));
            }
        }
        complaints
    });
}
