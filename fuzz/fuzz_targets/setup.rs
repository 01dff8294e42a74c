//! Any bytes as a configuration or a launch script, beside a failure.

#![no_main]

use whyoom_fuzz::{LOG, RULES, check, read};

const NAMES: [&str; 7] = ["training_args.bin", "a.yaml", "a.json", "a.toml", "a.py", "run.sh", "b.yaml"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Form feeds part the files, which may name each other. The length chooses the format of the first.
    let pasted = [bytes, b"\n", LOG].concat();
    let mut evidence = read(if bytes.len() % 5 == 0 { &pasted } else { LOG }, usize::MAX, &RULES).unwrap_or_default();
    for (name, file) in NAMES.iter().cycle().skip(bytes.len() % NAMES.len()).zip(bytes.split(|&byte| byte == 12).take(4)) {
        evidence.add_source(name, file);
    }
    check(&evidence.diagnose(&RULES), bytes.len());
});
