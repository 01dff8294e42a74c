//! Any bytes as the JSON of the probe's lines.

#![no_main]

use whyoom_fuzz::{LOG, RULES, check, read};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let lines = json.split(|&byte| byte == b'\n').flat_map(|line| [b"whyoom-probe/1 ", line, b"\n"].concat());
    // Without a message, the census is itself the failure.
    let failure = if json.len().is_multiple_of(4) { &[] } else { LOG };
    let log: Vec<u8> = lines.chain(failure.iter().copied()).collect();
    if let Ok(evidence) = read(&log, usize::MAX, &RULES) {
        check(&evidence.diagnose(&RULES), json.len());
    }
});
