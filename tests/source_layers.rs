//! In the code reader, Python's half knows no library, and reaches the other half only through its hooks.

use std::fs;
use std::path::Path;

const LIBRARY_WORDS: &str = "tensor tensors nn cuda gpu grad autograd graph backward forward model models layer \
                             loss optimizer batch loader epoch numpy np tqdm lightning transformers trainer";

/// Each file directly in a folder of `src/source`, by name, without its tests.
fn files(folder: &str) -> Vec<(String, String)> {
    let entries =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/source").join(folder)).unwrap();
    let paths = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file() && !path.ends_with("tests.rs"));
    let read =
        |path: &Path| fs::read_to_string(path).unwrap().split("mod tests {").next().unwrap().to_owned();
    let files: Vec<_> =
        paths.map(|path| (path.file_name().unwrap().display().to_string(), read(&path))).collect();
    assert!(!files.is_empty(), "{folder}");
    files
}

#[test]
fn the_language_names_no_library() {
    for (name, text) in files("python") {
        let text = text.replace("use crate::source::torch::", "").to_lowercase();
        for word in text.split(|c: char| !c.is_alphanumeric()) {
            let is_foreign = word.contains("torch") || LIBRARY_WORDS.split_whitespace().any(|it| it == word);
            assert!(!is_foreign, "python/{name} speaks of `{word}`");
        }
    }
}

/// The compiler then keeps the language from calling anything else.
#[test]
fn only_hooks_are_public() {
    for (name, text) in files("torch").into_iter().filter(|(name, _)| name != "mod.rs") {
        assert!(!text.contains("pub fn ") && !text.contains("pub(crate) fn "), "torch/{name} is no hook");
    }
}
