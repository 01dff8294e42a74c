//! What the asker's own words do to a report.

mod corpus;

use std::collections::BTreeMap;
use std::fs;

use corpus::diagnose_text;
use serde::Deserialize;
use whyoom::report::{Cause, Confidence};
use whyoom::{Report, Rules};

const FULL_CARD: &str = "RuntimeError: CUDA out of memory. Tried to allocate 64.00 MiB (GPU 0; 15.77 GiB total capacity; \
                         14.20 GiB already allocated; 20.00 MiB free; 14.40 GiB reserved in total by PyTorch)";

fn report(text: &str) -> Report {
    diagnose_text(text, &Rules::builtin())
}

fn causes(report: &Report) -> &[Cause] {
    report.incidents.first().map_or(&report.risks, |incident| &incident.causes)
}

fn first(report: &Report) -> (&str, Confidence) {
    (&causes(report)[0].id, causes(report)[0].confidence)
}

#[test]
fn a_described_crash_is_a_risk_of_medium_confidence_that_cites_the_words() {
    let report = report(
        "Trouble\nTraining from scratch is fine. I get OOM only when I resume, and the memory doubles on load.",
    );
    assert!(report.incidents.is_empty());
    assert!(report.unconfirmed.as_ref().unwrap().headline.contains("no error line"));
    assert_eq!(first(&report), ("checkpoint-load", Confidence::Medium));
    let claim = &report.risks[0].evidence[0];
    assert!(claim.text.starts_with("you say") && claim.line == Some(2), "{claim:?}");
}

#[test]
fn the_remarks_that_people_make_most_name_their_cause() {
    for (remark, cause) in [
        ("My 70B model does not load on a 24 GB card, out of memory.", "model-too-large"),
        ("I get OOM with a 70B model on a 24 GB card.", "model-too-large"),
        ("With DataParallel it works on one GPU, fails on two with OOM.", "dataparallel-imbalance"),
        ("During training my memory creeps up until OOM.", "retained-graph"),
        ("I get OOM on my 4K images, and batch size 1 changes nothing.", "input-too-large"),
    ] {
        assert_eq!(first(&report(remark)).0, cause, "{remark}");
    }
}

#[test]
fn a_post_that_tells_nothing_gets_no_answer() {
    let report = report("I get cuda out of memory, please help");
    assert_eq!(first(&report).1, Confidence::Low);
}

fn is_only_usual(cause: &Cause) -> bool {
    cause.evidence[0].text.starts_with("nothing here points to it")
}

#[test]
fn an_unsure_answer_gets_the_usual_causes_of_its_situation_and_says_so() {
    let report = report("RuntimeError: CUDA out of memory.");
    let [first, others @ ..] = causes(&report) else { panic!("no cause") };
    assert!(!is_only_usual(first) && others.len() == 2);
    assert!(others.iter().all(|it| is_only_usual(it) && it.confidence == Confidence::Low));
}

#[test]
fn a_usual_cause_is_never_one_that_the_evidence_is_against() {
    let rules = Rules::builtin();
    let reports: Vec<_> = corpus::fixtures().iter().map(|it| it.diagnose(&rules)).collect();
    let padded: Vec<_> = reports.iter().filter(|it| causes(it).iter().any(is_only_usual)).collect();
    assert!(!padded.is_empty());
    for report in padded {
        assert!(first(report).1 < Confidence::High && !is_only_usual(&causes(report)[0]));
        assert!(causes(report).iter().filter(|it| is_only_usual(it)).all(|it| it.against.is_empty()));
    }
    // This process holds the whole card.
    assert!(causes(&report(FULL_CARD)).iter().all(|it| it.id != "other-process"));
}

#[test]
fn a_post_gets_causes_however_it_tells_of_the_trouble() {
    let frames = "Traceback (most recent call last):\n  File \"t.py\", line 9, in f\n    loss.backward()\n";
    for post in [
        "Could this OOM come from my data loader?".to_owned(),
        "It says it tried to allocate 61 GiB on my card.".to_owned(),
        "T5 on 24GB\nOnly 12GB weights, OOM.\n```\nmodel = load().cuda()\n```".to_owned(),
        "I pressed the button and the console has some CUDA memory message, what now".to_owned(),
        "My validation never finishes with the larger images.".to_owned(),
        format!("What am I doing wrong here?\n{frames}{}", "numpy 1.26.4\n".repeat(12)),
        format!(
            "My memory keeps growing, and then this comes:\n{frames}BrokenPipeError: [Errno 32] Broken pipe"
        ),
    ] {
        assert!(report(&post).unconfirmed.is_some(), "{post}");
    }
    let unknown = format!(
        "Why does my run stop here?\n{frames}RuntimeError: the accelerator has not enough memory for 9 bytes"
    );
    assert!(report(&unknown).unconfirmed.is_some());
    let other_error = format!("My validation fails with this:\n{frames}KeyError: 'labels'");
    assert!(report(&other_error).risks.is_empty());
}

#[test]
fn talk_of_ram_does_not_shut_out_the_causes_of_a_gpu_failure() {
    let report = report("My RAM is full as well. I get CUDA out of memory when I resume.");
    assert!(causes(&report).iter().any(|cause| cause.id == "checkpoint-load"));
}

#[test]
fn a_traceback_without_its_last_line_gets_causes() {
    let report = report(
        "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n    optimizer.step()\n  \
         File \"/env/site-packages/torch/optim/adam.py\", line 90, in _init_group\n    \
         state[\"exp_avg\"] = torch.zeros_like(p)\n",
    );
    assert!(report.incidents.is_empty() && report.unconfirmed.is_some());
    assert_eq!(first(&report), ("optimizer-state", Confidence::Medium));
}

#[test]
fn an_error_that_names_only_its_class_is_no_other_error() {
    let ending_in = |error: &str| {
        report(&format!(
            "My validation fails with this:\n  File \"t.py\", line 9, in f\n    model(x)\n{error}\n"
        ))
    };
    assert!(ending_in("RuntimeError: Caught RuntimeError in replica 1 on device 1.").unconfirmed.is_some());
    assert!(ending_in("KeyError: Caught KeyError in replica 1 on device 1.").unconfirmed.is_none());
}

#[test]
fn words_do_not_overturn_what_the_figures_prove() {
    let fragmented = "RuntimeError: CUDA out of memory. Tried to allocate 900.00 MiB (GPU 0; 23.69 GiB total capacity; \
                      11.00 GiB already allocated; 300.00 MiB free; 22.50 GiB reserved in total by PyTorch)";
    assert_eq!(first(&report(fragmented)), ("fragmentation", Confidence::High));
    let said = format!(
        "I get this only when I resume from my checkpoint, and loading doubles the memory.\n{fragmented}"
    );
    assert_eq!(first(&report(&said)).0, "fragmentation");
}

#[test]
fn high_confidence_shows_the_output_that_it_rests_on() {
    let report = report(
        "My RAM fills up and then I get this:\nRuntimeError: DataLoader worker (pid 4410) is killed by signal: Killed.",
    );
    assert_eq!(first(&report), ("host-ram", Confidence::High));
    assert!(!causes(&report)[0].evidence[0].text.starts_with("you"));
}

#[test]
fn the_usual_causes_do_not_depend_on_how_ranks_interleave() {
    let lines = [
        "Traceback (most recent call last):",
        "  File \"job.py\", line 70, in <module>",
        "    validate(net, val_loader)",
        "  File \"job.py\", line 31, in validate",
        "    scores = run(net, images)",
        "  File \"job.py\", line 12, in run",
        "    return net(x)",
        FULL_CARD,
    ];
    let ranked = |order: Vec<(usize, &str)>| {
        let log = String::from_iter(order.iter().map(|(rank, line)| format!("[rank{rank}]: {line}\n")));
        Vec::from_iter(causes(&report(&log)).iter().map(|cause| cause.id.clone()))
    };
    let apart = (0..32).flat_map(|rank| lines.map(|line| (rank, line))).collect();
    let mixed = lines.iter().flat_map(|line| (0..32).map(move |rank| (rank, *line))).collect();
    assert_eq!(ranked(apart), ranked(mixed));
}

#[test]
fn what_was_tried_is_not_advised_again() {
    let advises = |words: &str| {
        let report = report(&format!("{words}\n{FULL_CARD}"));
        causes(&report)
            .iter()
            .flat_map(|it| &it.fixes)
            .any(|fix| fix.remedy.as_deref() == Some("mixed-precision"))
    };
    assert!(advises("My training with batch size 64 fails at once."));
    assert!(!advises("My training with batch size 64 fails at once. I already tried fp16, no luck."));
}

#[test]
fn a_logged_loss_in_a_post_is_not_the_asker_speaking() {
    let report =
        report(&format!("Why does my job fail like this?\nbatch 419, loss: 0.5120, size: 9214\n{FULL_CARD}"));
    assert!(report.statements.iter().all(|it| it.fact != "said.batch"));
}

#[test]
fn a_denial_is_not_a_use() {
    let has = |words: &str| {
        causes(&report(&format!("{words}\n{FULL_CARD}")))
            .iter()
            .any(|it| it.id == "dataparallel-imbalance" && !is_only_usual(it))
    };
    assert!(has("I am using nn.DataParallel here."));
    assert!(!has("I am not using nn.DataParallel here."));
}

#[test]
fn a_reading_can_be_struck_out() {
    let post = format!("It only fails when I resume.\n{FULL_CARD}");
    assert_eq!(first(&report(&post)).0, "checkpoint-load");
    let struck = BTreeMap::from([("said.fails.resuming".to_owned(), "false".to_owned())]);
    let report = corpus::diagnose(Some(("post", post.as_bytes())), None, &struck, &Rules::builtin());
    assert!(causes(&report).iter().all(|cause| cause.id != "checkpoint-load"));
    assert!(report.statements.iter().all(|it| it.fact != "said.fails.resuming"));
}

#[test]
fn no_program_speaks_in_the_fixtures() {
    let rules = Rules::builtin();
    for fixture in corpus::fixtures().iter().filter(|it| it.answer.origin != "composed") {
        assert!(fixture.diagnose(&rules).statements.is_empty(), "{}", fixture.name);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paraphrases {
    #[serde(default)]
    says: Vec<String>,
    #[serde(default)]
    values: Vec<(String, String)>,
    does_not: Vec<String>,
}

fn share(results: &[bool]) -> f64 {
    results.iter().filter(|&&is| is).count() as f64 / results.len() as f64
}

#[test]
fn reads_most_paraphrases_and_few_near_misses() {
    let rules = Rules::builtin();
    for (file, least_read, most_misread) in
        [("development", 0.9, 0.03), ("unseen", 0.7, 0.14), ("fresh", 0.88, 0.21)]
    {
        let text =
            fs::read_to_string(corpus::root().join(format!("fixtures/paraphrases/{file}.toml"))).unwrap();
        let (mut read, mut misread) = (Vec::new(), Vec::new());
        for (fact, ways) in toml::from_str::<BTreeMap<String, Paraphrases>>(&text).unwrap() {
            let states = |sentence: &str, value: &str| {
                let report = diagnose_text(&format!("Hello, I need help with this.\n\n{sentence}\n"), &rules);
                report.statements.iter().any(|it| it.fact == fact && it.text.ends_with(value))
            };
            read.extend(ways.says.iter().map(|sentence| states(sentence, "")));
            read.extend(ways.values.iter().map(|(sentence, value)| states(sentence, &format!(": {value}"))));
            misread.extend(ways.does_not.iter().map(|sentence| states(sentence, "")));
        }
        println!(
            "{file}: read {:.2} of {}, misread {:.2} of {}",
            share(&read),
            read.len(),
            share(&misread),
            misread.len()
        );
        assert!(share(&read) >= least_read && share(&misread) <= most_misread, "{file}");
    }
}

/// Nothing is fitted or mended on these posts. `--nocapture` prints the figures.
#[test]
fn most_unseen_posts_get_their_cause_and_wording_alone_is_never_sure() {
    let (rules, mut results) = (Rules::builtin(), BTreeMap::<String, Vec<bool>>::new());
    for post in corpus::posts("fixtures/posts/unseen") {
        let report = diagnose_text(&post.text, &rules);
        let is_right = |cause: &Cause| cause.id == post.cause || post.also.contains(&cause.id);
        let (first, mut note) =
            (causes(&report).first(), |name, is| results.entry(name).or_default().push(is));
        if let Some(from) = post.from.filter(|from| from != "none") {
            note("first".into(), first.is_some_and(is_right));
            note(format!("first, by {from}"), first.is_some_and(is_right));
            note("first three".into(), causes(&report).iter().take(3).any(is_right));
        }
        note("ruled out".into(), first.is_some_and(|first| post.wrong.contains(&first.id)));
        first.into_iter().for_each(|first| note(first.confidence.to_string(), is_right(first)));
        for cause in causes(&report).iter().filter(|cause| cause.confidence > Confidence::Low) {
            let is_said = |text: &str| text.starts_with("you") || text.ends_with("your words)");
            assert!(cause.evidence.iter().any(|it| !it.text.starts_with("your wording")), "{}", post.text);
            assert!(
                cause.confidence < Confidence::High || !cause.evidence.iter().all(|it| is_said(&it.text))
            );
        }
    }
    results.iter().for_each(|(name, its)| println!("{name}: {:.2} of {}", share(its), its.len()));
    for (name, least) in [("first", 0.78), ("first three", 0.91), ("medium", 0.82), ("high", 0.97)] {
        assert!(share(&results[name]) >= least, "{name}");
    }
    assert!(share(&results["ruled out"]) <= 0.05);
}
