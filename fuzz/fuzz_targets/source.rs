//! Any bytes as Python code or a notebook, alone, beside a failure, and as the modules that it imports.

#![no_main]

use whyoom::Evidence;
use whyoom_fuzz::{RULES, check, read};

/// A failure at this line of the code.
fn failure(code: &[u8], line: usize) -> String {
    let text = String::from_utf8_lossy(code);
    let (index, statement) = text.lines().enumerate().take(line).last().unwrap_or_default();
    format!(
        "Traceback (most recent call last):\n  File \"/job/train.py\", line {}, in <module>\n    {}\n\
         RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 15.90 GiB total capacity; \
         14.20 GiB already allocated; 512.00 MiB free; 14.60 GiB reserved in total by PyTorch)\n",
        index + 1,
        statement.trim(),
    )
}

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    // The length chooses, so that any file is a seed as it stands.
    let mut evidence = match code.len() % 3 {
        0 => Evidence::default(),
        _ => read(failure(code, 1 + code.len() % 101).as_bytes(), usize::MAX, &RULES).unwrap_or_default(),
    };
    evidence.add_source(if code.starts_with(b"{") { "train.ipynb" } else { "train.py" }, code);
    // Every module of the project holds the same code, so each import leads on.
    let modules = ["a.py", "b/__init__.py", "b/a.py", "src/c.py"];
    evidence.add_modules(modules.map(str::to_owned), |_| Some(code.to_vec()));
    check(&evidence.diagnose(&RULES), code.len());
});
