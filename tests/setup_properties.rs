//! What holds for any configuration and any script.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use whyoom::{Evidence, LogReader, Rules};

const CRASH: &str = "Traceback (most recent call last):\n  File \"/job/train.py\", line 4, in <module>\n    loss.backward()\n\
    RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.77 GiB total capacity; 14.60 GiB already \
    allocated; 10.00 MiB free; 14.72 GiB reserved in total by PyTorch)\n";
const PIECES: &[&str] = &[
    "batch_size",
    "val",
    "_base_",
    "defaults",
    "_self_",
    "a.yaml",
    "b.json",
    "run.sh",
    "python train.py ",
    "--config ",
    "-b",
    "8",
    "é",
    "损",
    " ",
    "  ",
    "\n",
    "\n  ",
    "\n- ",
    ": ",
    "=",
    "+=",
    ".",
    ",",
    "\"",
    "'",
    "`",
    "\\",
    "\\\n",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "$",
    "${",
    "$((",
    "))",
    ":-",
    "@",
    "&a ",
    "*a",
    "<<",
    ">",
    "#",
    ";",
    ";;",
    "|",
    "if ",
    "then ",
    "fi",
    "for a in ",
    "do ",
    "done",
    "case a in ",
    "esac",
    "function ",
    "export ",
    "dict(",
    "#SBATCH --mem=",
    "bash -c ",
    "--wrap=",
    "~",
    "/",
];

fn evidence(before: &str) -> Evidence {
    let mut reader = LogReader::new("job.log", &Rules::builtin());
    reader.feed(format!("{before}\n{CRASH}").as_bytes()).unwrap();
    reader.finish().unwrap()
}

/// What the report says of the batch: its claim, and the text that the claim marks.
fn batch(name: &str, text: &str) -> Option<(String, String)> {
    let mut evidence = evidence("");
    evidence.add_source(name, text.as_bytes());
    let report = evidence.diagnose(&Rules::builtin());
    let claim =
        report.incidents[0].causes[0].evidence.iter().find(|it| it.text.contains("samples at once"))?;
    let snippet = claim.snippet.as_ref()?;
    assert_eq!(text.lines().nth(claim.line? as usize - 1), Some(&*snippet.text));
    Some((claim.text.clone(), snippet.text.chars().take(snippet.end).skip(snippet.start).collect()))
}

fn yaml(value: &Value, indent: usize) -> String {
    let entry = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{:indent$}{key}:\n{}", "", yaml(value, indent + 3)),
        _ => format!("{:indent$}{key}: {value}  # é\n", ""),
    };
    value.as_object().unwrap().iter().map(entry).collect()
}

fn jumble() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_format_gives_the_same_value_and_marks_it(size in 4..999u32, sections in prop::collection::vec("x[a-z]{1,5}", 0..5), note in "[a-zé损 #:]{0,12}") {
        let tree = sections.iter().fold(json!({"about": note, "batch_size": size}), |inner, name| json!({"a": note, name: inner}));
        let flag = format!("N='{note}'; B={size}\npython train.py --about \"$N\" {}batch_size=$B", sections.iter().map(|it| format!("{it}.")).collect::<String>());
        let expected = Some((format!("each GPU takes {size} samples at once"), size.to_string()));
        for (name, text) in [
            ("a.json", tree.to_string()),
            ("a.json", format!("{tree:#}")),
            ("a.yaml", yaml(&tree, 0)),
            ("a.yaml", tree.to_string()),
            ("a.toml", toml::to_string(&tree).unwrap()),
            ("a.py", format!("_base_ = []\nx = {tree:#}")),
            ("run.sh", flag),
        ] {
            prop_assert_eq!(batch(name, &text), expected.clone(), "{}", text);
        }
    }

    #[test]
    fn no_text_costs_the_diagnosis(pasted in jumble(), files in prop::array::uniform5(jumble())) {
        let mut evidence = evidence(&pasted);
        for (name, text) in ["a.yaml", "b.json", "c.toml", "run.sh"].iter().zip(&files) {
            evidence.add_source(name, text.as_bytes());
        }
        evidence.add_source("go.sh", format!("python train.py {}", files[4]).as_bytes());
        let report = evidence.diagnose(&Rules::builtin());
        prop_assert!(!report.incidents[0].causes.is_empty());
        prop_assert!(report.notes.iter().all(|note| !note.contains('\0')));
    }
}
