//! A run that worked: what changed since, and what that says of the cause.

use serde_json::{Value, json};
use whyoom::render::{Format, Options, render};
use whyoom::{Evidence, LogReader, Rules};

const CRASH: &str = r#"Traceback (most recent call last):
  File "/home/me/proj/train.py", line 40, in <module>
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 392.00 MiB. GPU 0 has a total capacity of 15.77 GiB of which 120.00 MiB is free. Including non-PyTorch memory, this process has 15.65 GiB memory in use. Of the allocated memory 15.02 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated.
"#;

fn log(name: &str, text: &str) -> Evidence {
    let mut reader = LogReader::new(name, &Rules::builtin());
    reader.feed(text.as_bytes()).unwrap();
    reader.finish().unwrap()
}

fn steps(count: u32) -> String {
    (1..=count).map(|step| format!("epoch 1 step {step}/400 loss 0.{step}\n")).collect()
}

fn report(evidence: &Evidence) -> Value {
    serde_json::to_value(evidence.diagnose(&Rules::builtin())).unwrap()
}

fn pair(good: &str, bad: &str) -> Evidence {
    let mut evidence = log("bad.log", &format!("{bad}\n{CRASH}"));
    evidence.add_good_run(log("good.log", &format!("{good}\n{}", steps(50))));
    evidence
}

fn changes(report: &Value) -> Vec<Value> {
    let brief = |it: &Value| json!([it["name"], it["before"], it["after"], it["factor"]]);
    report["changes"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn what_grew_decides_the_cause() {
    let options =
        |batch: u32, side: u32| format!("Namespace(batch_size={batch}, img_size={side}, lr=0.{side})");
    for (bad, first, cause) in [
        (options(128, 224), json!(["batch", 32, 128, 4.0]), "batch-too-large"),
        (options(32, 448), json!(["input.height", 224, 448, 2.0]), "input-too-large"),
        (options(40, 672), json!(["input.height", 224, 672, 3.0]), "input-too-large"),
    ] {
        let report = report(&pair(&options(32, 224), &bad));
        assert_eq!(changes(&report)[0], first);
        let found = &report["incidents"][0]["causes"][0];
        assert_eq!(
            (found["id"].as_str(), found["confidence"].as_str()),
            (Some(cause), Some("high")),
            "{bad}"
        );
        assert!(found["fixes"].to_string().contains("smaller-batch"));
    }
}

#[test]
fn what_takes_more_memory_comes_before_what_takes_less() {
    let good =
        "PyTorch version: 2.1.2\npython train.py --batch_size 64 --gradient_checkpointing --max_length 512";
    let bad = "PyTorch version: 2.10.0\npython train.py --batch_size 4 --max_length 768";
    let evidence = pair(good, bad);
    let expected = [
        json!(["uses.checkpointing", true, false, null]),
        json!(["length", 512, 768, 1.5]),
        json!(["torch.version", 201, 210, null]),
        json!(["batch", 64, 4, 0.063]),
    ];
    assert_eq!(changes(&report(&evidence)), expected);
    for format in [Format::Text, Format::Markdown] {
        let text = render(&evidence.diagnose(&Rules::builtin()), format, &Options::default());
        assert!(text.contains("sequence length 512 → 768 (× 1.5)") && text.contains("2.1 → 2.10"), "{text}");
    }
}

#[test]
fn the_card_its_other_users_and_the_peak_are_compared() {
    let smi = |used: u32, total: u32| {
        format!(
            "| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2 |\n\
             |   0  NVIDIA A100         On   | 00000000:00:04.0 Off |                    0 |\n\
             | N/A   34C    P0    50W / 400W |  {used}MiB / {total}MiB |      0%      Default |\n"
        )
    };
    let good = format!("{}step 0 max mem: 30000 MiB", smi(3, 40960));
    let found = changes(&report(&pair(&good, "")));
    assert_eq!((&found[0][0], &found[0][3]), (&json!("capacity"), &json!(0.394)));
    assert!(found.iter().any(|it| it[0] == "peak" && it[1] == 30000u64 << 20), "{found:?}");

    let crowded = CRASH.replace(
        "Including non-PyTorch memory, this process has 15.65",
        "Process 77 has 3.00 GiB memory in use. Including non-PyTorch memory, this process has 12.65",
    );
    let mut evidence = log("bad.log", &crowded.replace("15.02", "12.02"));
    evidence.add_good_run(log("good.log", &format!("{}{}", smi(3, 16384), steps(50))));
    let report = report(&evidence);
    assert_eq!(changes(&report), [json!(["others", 3 << 20, 3u64 << 30, null])]);
    assert_eq!(report["incidents"][0]["causes"][0]["id"], "other-process");
}

#[test]
fn a_good_run_lends_nothing_and_a_default_is_no_change() {
    let mut evidence = pair("Namespace(batch_size=1, seed=3)", "");
    let code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--batch_size', default=8)\n\
                args = p.parse_args()\ntrain_loader = DataLoader(data, batch_size=args.batch_size)\n";
    evidence.add_source("train.py", code.as_bytes());
    let report = report(&evidence);
    assert_eq!(changes(&report), [] as [Value; 0]);
    assert!(report["notes"].to_string().contains("Nothing that bears on memory"));
    assert_eq!(report["incidents"][0]["causes"][0]["id"], "batch-too-large");
    assert!(!report["incidents"][0]["headline"].to_string().contains("steps"));
}

#[test]
fn a_good_run_that_failed_is_not_compared() {
    let mut evidence = log("bad.log", &format!("batch_size: 8\n{CRASH}"));
    evidence.add_good_run(log("good.log", &format!("batch_size: 4\n{CRASH}")));
    let report = report(&evidence);
    assert_eq!(report["changes"], json!([]));
    assert!(report["notes"].to_string().contains("ran out of memory too (good.log:5)"));
}

#[test]
fn only_the_files_of_one_run_lend_each_other_their_steps() {
    let start = "Loading the training set from disk\n";
    let (long, bar) = (format!("{start}{}", steps(50)), "  0%|          | 0/400 [00:00<?, ?it/s]\n");
    let bars = format!("{bar} 50%|#####     | 200/400 [00:10<00:10, 20.0it/s]\n");
    for (quiet, text, failed, before, is_one_run) in [
        ("monday.log", &long, "tuesday.log", start, false),
        ("monday.log", &steps(50), "tuesday.log", &steps(1), false),
        ("monday.log", &bars, "tuesday.log", bar, false),
        ("monday.log", &format!("{}Training complete\n", steps(50)), "tuesday.log", "", false),
        ("job.out", &long, "job.err", "", true),
        ("job.out", &format!("{long}Training complete\n"), "job.err", "", true),
        ("rank0.log", &long, "rank1.log", start, true),
        ("train.log.1", &long, "train.log", &steps(1), true),
        ("train.log", &long, "console.txt", &long, true),
    ] {
        for is_quiet_first in [true, false] {
            let mut logs = [log(quiet, text), log(failed, &format!("{before}{CRASH}"))];
            logs.rotate_left(usize::from(is_quiet_first));
            let [mut evidence, other] = logs;
            evidence.merge(other);
            let report = report(&evidence);
            let headline = report["incidents"][0]["headline"].to_string();
            assert_eq!(report["notes"].to_string().contains("--good"), !is_one_run, "{quiet} {text}");
            assert!(is_one_run || !headline.contains("steps"), "{headline}");
            assert!(!is_one_run || !before.is_empty() || headline.contains("steps"), "{headline}");
        }
    }
}
