use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::lexicon::LANGUAGES;
use super::speaker::{MOST_BYTES, MOST_LINES};
use super::statements::KINDS;
use super::{clauses, tokens};
use crate::parse::ParsedLog;

fn said(text: &str) -> Vec<&'static str> {
    ParsedLog::plain("post", text).account.statements.iter().map(|it| &it.fact["said.".len()..]).collect()
}

#[test]
fn reads_what_is_stated_and_not_its_look_alike() {
    for (statement, says, does_not) in [
        ("depends.gpus", "It works on one GPU, fails on two.", "It fails on one GPU, and I have no second."),
        ("fails.second_epoch", "I get OOM only in the second epoch.", "I get OOM in the first epoch."),
        (
            "tried.smaller_batch",
            "For me batch size 1 changes nothing.",
            "I haven't tried a smaller batch yet.",
        ),
        ("memory.grows", "I see memory creep up slowly.", "I checked, and memory does not grow."),
        ("memory.grows", "我发现显存一直在涨。", "我猜可能是显存泄漏。"),
        ("fails.resuming", "It dies only when I resume.", "Maybe it would die if I resume."),
        (
            "fails.evaluation",
            "Mine is fine in training, but not in validation.",
            "My validation is fine, but training dies.",
        ),
        ("fails.inference", "i get out of memroy in infrence", "Is my OOM caused by inference?"),
        (
            "fails.loading",
            "I get OOM while I load the model.",
            "I load the model, and the first step is OOM.",
        ),
        (
            "uses.dataparallel",
            "I use DataParallel and it fails.",
            "I am not using DataParallel, and it fails.",
        ),
        ("uses.adapters", "I get OOM, and LoRA is used.", "I get OOM, and LoRA is not used."),
        (
            "depends.batch",
            "With a smaller batch my OOM goes away.",
            "With a smaller batch my OOM does not go away.",
        ),
        (
            "depends.batch",
            "With a smaller batch my OOM never shows up.",
            "With a smaller batch my OOM shows up.",
        ),
        ("memory.taken", "I share the card with a colleague.", "I closed all other programs."),
        ("memory.taken", "My colleague is also training on this card.", "My weights are from a colleague."),
        ("memory.taken", "I have ollama running as well.", "For me LM Studio opens the same file."),
        (
            "memory.grows",
            "Mine starts at 4GB, and after 20 epochs it takes 11GB.",
            "Mine starts at 4GB, and validation takes 11GB.",
        ),
        (
            "memory.grows",
            "Each call of my function adds another 500 MB.",
            "Each call of my function takes 500 MB.",
        ),
        (
            "memory.host",
            "My GPU memory is fine, it is the system memory.",
            "My GPU memory is fine and the RAM is fine.",
        ),
        (
            "tried.smaller_batch",
            "I get OOM at batch size 64, 16 and 2.",
            "I get OOM at batch size 64, 4 GPUs.",
        ),
        (
            "tried.smaller_batch",
            "I get OOM with any batch size.",
            "I cut the batch from 32 to 4 and now it works.",
        ),
        ("killed", "My job ends with no traceback.", "With batch 2 I get no error message."),
        ("killed", "My job was killed.", "I killed my job with ctrl+c."),
        (
            "keeps.graph",
            "I have running_loss += loss in my loop.",
            "I have running_loss += loss.item() in my loop.",
        ),
        ("uses.other_runtime", "My script also uses Keras.", "I ran the same model in Keras for days."),
        ("fails.any_tensor", "For me even torch.zeros(1).cuda() fails.", "For me a tiny tensor works."),
        ("depends.workers", "With num_workers=0 my job works.", "With num_workers=0 my job fails."),
        (
            "depends.gpus",
            "I get OOM with 8 GPUs, but 4 GPUs are fine.",
            "I get OOM with 4 GPUs, but 8 GPUs are fine.",
        ),
        (
            "tried.empty_cache",
            "### What I tried\n- empty_cache()",
            "### Expected behavior\nMy empty_cache() is not needed.",
        ),
    ] {
        assert!(said(says).contains(&statement), "{says}");
        assert!(!said(does_not).contains(&statement), "{does_not}");
    }
}

#[test]
fn of_a_series_of_batches_the_last_is_the_jobs() {
    for (sentence, batch) in [
        ("I reduced the batch size from 32 to 4, and it is exactly the same.", 4.0),
        ("I tried batch 512 -> 128, it still dies.", 128.0),
        ("My batch_size 8/4/2 all fail.", 2.0),
        ("我把 batch 从 8 降到 1，都是 OOM", 1.0),
        ("I increased the batch size from 4 to 32 and it fails.", 32.0),
        ("I use batch 32 and 16 GB of VRAM.", 32.0),
        ("I use batch size 32, accumulation 4.", 32.0),
        ("I use batch size 32, 3 channels.", 32.0),
    ] {
        let statements = ParsedLog::plain("post", sentence).account.statements;
        let said = statements.iter().find(|it| it.fact == "said.batch").map(|it| &it.numbers[..]);
        assert_eq!(said, Some(&[batch][..]), "{sentence}");
    }
}

#[test]
fn reads_words_wherever_a_post_puts_them() {
    let figures = "Tried to allocate 20.00 MiB (GPU 0; 7.79 GiB total capacity; 6.90 GiB already allocated)";
    let (versions, steps) = ("- numpy 1.26.4\n".repeat(30), "step 1 loss 2.0\n".repeat(30));
    for post in [
        "RuntimeError: CUDA out of memory when resuming".to_owned(),
        format!("RuntimeError: CUDA out of memory when resuming\n{steps}"),
        format!("OOM on resume\n{steps}"),
        format!("I get \"RuntimeError: CUDA out of memory. {figures}\" when resuming."),
        format!("When resuming, I get CUDA out of memory, {figures}"),
        format!("### System info\n{versions}I only get OOM when I resume.\n{steps}"),
        "Hi\nedit: I only get OOM when I resume".to_owned(),
        "Hi\n  I only get OOM when I resume the run.".to_owned(),
        "Hi\nif I resume (epoch 3) it goes OOM:".to_owned(),
        "Hi\ntrainer.fit() runs out of memory on resuming".to_owned(),
        "I thought it was fixed, and I get OOM when I resume.".to_owned(),
    ] {
        assert!(said(&post).contains(&"fails.resuming"), "{post}");
    }
}

#[test]
fn a_word_is_not_taken_for_another_of_its_stem_or_spelling() {
    for (sentence, misreading) in [
        ("My training still runs out of memory.", "memory.taken"),
        ("My error message is long and says OOM.", "depends.conversation"),
        ("My face swap script goes OOM.", "memory.host"),
        ("I get OOM on a node with many CPUs.", "depends.sample"),
        ("I have a Ryzen 5800 and get OOM.", "card"),
        ("My video is 1920x1080 and I get OOM.", "card"),
        ("My job has no memory issues.", "ran_out"),
    ] {
        assert!(!said(sentence).contains(&misreading), "{sentence}");
    }
}

#[test]
fn no_known_message_is_the_asker_speaking() {
    let table: toml::Table = include_str!("../../rules/tables/signatures.toml").parse().unwrap();
    let examples =
        table["signature"].as_array().unwrap().iter().flat_map(|it| it["examples"].as_array().unwrap());
    let is_misread = |example: &&str| said(example).iter().any(|it| it.starts_with("fails."));
    assert_eq!(Vec::from_iter(examples.filter_map(toml::Value::as_str).filter(is_misread)), [""; 0]);
    assert_eq!(
        said(
            "FATAL ERROR: heap limit reached - JavaScript heap out of memory\nnpm ERR! see the log of this run for more"
        ),
        [""; 0]
    );
}

#[test]
fn what_programs_print_is_not_the_asker_speaking() {
    for log in [
        "If you run out of memory, try reducing the batch size or enable gradient checkpointing.\nstep 1 loss 2.0",
        "[INFO] We will use 90% of the memory for the model to avoid OOM. You can set `max_memory` higher.",
        "trainer.py:7: UserWarning: this may cause a memory leak if the graph is kept.\nEpoch 1 done",
        "Loading weights\nTo avoid running out of memory, the validation set is split into chunks.",
    ] {
        let trouble: Vec<_> = said(log).into_iter().filter(|it| !it.starts_with("works.")).collect();
        assert!(trouble.is_empty(), "{log}: {trouble:?}");
    }
}

#[test]
fn stops_at_its_limits() {
    let (filler, telling) = ("I wrote this line.\n", "It dies only when I resume.");
    let is_read = |text: String| said(&text).contains(&"fails.resuming");
    assert!(is_read(filler.repeat(MOST_LINES - 1) + telling));
    assert!(!is_read(filler.repeat(MOST_LINES) + telling));
    let padded = |bytes: usize| format!("{filler}{telling} {}", "o".repeat(bytes - telling.len() - 1));
    assert!(is_read(padded(MOST_BYTES)));
    assert!(!is_read(padded(MOST_BYTES + 1)));
}

#[test]
fn patterns_name_only_concepts_that_some_words_express() {
    let worded = LANGUAGES.iter().flat_map(|language| language.concepts.keys().copied());
    let built_in = ["number", "ascent", "descent", "card", "worry", "fails", "works"];
    let mut known: BTreeSet<&str> = worded.chain(built_in).collect();
    for phrase in &clauses::TABLE.phrases {
        for concept in phrase.any.iter().flat_map(|sequence| sequence.concepts()) {
            assert!(known.contains(concept), "phrases.toml: {}: no `{concept}` above it", phrase.is);
        }
        known.insert(phrase.is);
    }
    for (name, kind) in KINDS.iter() {
        for concept in kind.any.iter().flat_map(|pattern| &pattern.0).flat_map(|it| it.concepts()) {
            assert!(known.contains(concept), "statements.toml: {name}: no `{concept}`");
        }
    }
}

#[test]
fn every_entry_has_words() {
    for (concept, entries) in LANGUAGES.iter().flat_map(|language| &language.concepts) {
        assert!(entries.split(',').all(|entry| !tokens::tokens(entry).is_empty()), "{concept}");
    }
}

fn sentence() -> impl Strategy<Value = String> {
    let entries =
        LANGUAGES.iter().flat_map(|language| language.concepts.values()).flat_map(|it| it.split(','));
    let entry = prop::sample::select(entries.map(|it| it.trim().to_owned()).collect::<Vec<_>>());
    let piece = prop_oneof![6 => entry, 1 => "[0-9]{1,5}", 1 => "[,.?()，。]"];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.join(" "))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_gives_statements_about_its_own_lines(known in sentence(), noise in "\\PC{0,60}") {
        let log = ParsedLog::plain("post", &format!("Hello, I have a question.\n{known}\n{noise}"));
        prop_assert!(log.account.statements.iter().all(|it| (2..=3).contains(&it.place.line)));
    }

    #[test]
    fn letter_case_changes_no_concept(text in sentence()) {
        let concepts = |text: &str| -> Vec<_> {
            clauses::seen(text).into_iter().flat_map(|it| it.tags).map(|it| (it.concept, it.is_denied)).collect()
        };
        prop_assert_eq!(concepts(&text), concepts(&text.to_uppercase()));
    }
}
