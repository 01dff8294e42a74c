//! Any bytes as a pickle: alone, beside a log, and as the run that worked.

#![no_main]

use whyoom_fuzz::{LOG, RULES, check, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Whatever the mutation, it stays a pickle.
    let pickle = [b"\x80", bytes.get(1..).unwrap_or_default()].concat();
    let (chunked, whole) =
        (read(&pickle, 1 << (bytes.len() % 13), &RULES), read(&pickle, usize::MAX, &RULES));
    assert_eq!(chunked.as_ref().err(), whole.as_ref().err());
    let (Ok(mut evidence), Ok(whole)) = (chunked, whole) else { return };
    let report = evidence.diagnose(&RULES);
    assert_eq!(report, whole.diagnose(&RULES), "the chunks changed the report");
    match bytes.len() % 8 {
        0 => evidence.merge(read(LOG, usize::MAX, &RULES).unwrap()),
        1 => evidence.add_good_run(whole),
        _ => return check(&report, bytes.len() >> 3),
    }
    check(&evidence.diagnose(&RULES), bytes.len() >> 3);
});
