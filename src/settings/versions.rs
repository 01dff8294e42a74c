//! The releases of libraries, as `pip freeze`, `collect_env` and libraries' own banners print them.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use nom::Parser;
use nom::character::complete::{char, u32 as whole};

use super::names::TABLE;
use crate::parse::words::{contains_any, is_word_byte};

const MAX_LINE: usize = 300;
/// A line with one of these speaks of some other release than the one in use.
const HEARSAY: &[&str] = &[
    "arning",
    "requires",
    "deprecated",
    "since",
    "Uninstall",
    "uninstalled",
    "ocumentation",
    "existing installation",
    "pip install",
];

/// All names, and the fact of each.
static NAMES: LazyLock<(AhoCorasick, Vec<&str>)> = LazyLock::new(|| {
    let (facts, names): (Vec<_>, Vec<&str>) =
        TABLE.versions.iter().flat_map(|(fact, names)| names.iter().map(move |name| (*fact, *name))).unzip();
    let mut builder = AhoCorasick::builder();
    builder
        .ascii_case_insensitive(true)
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA));
    (builder.build(names).expect("the table's names are few"), facts)
});

/// The facts that a line states, each with its release as 100 × major + minor.
pub fn stated(line: &str) -> impl Iterator<Item = (&'static str, u32)> {
    let has_release = |bytes: &[u8]| {
        bytes.windows(3).any(|it| it[1] == b'.' && it[0].is_ascii_digit() && it[2].is_ascii_digit())
    };
    let names = (line.len() <= MAX_LINE && has_release(line.as_bytes())).then(|| NAMES.0.find_iter(line));
    names.into_iter().flatten().filter_map(move |name| {
        let before = line[..name.start()].bytes().next_back();
        before.is_none_or(|byte| !is_word_byte(byte) && !b"-/".contains(&byte)).then_some(())?;
        let release = release(&line[name.end()..]).filter(|_| !contains_any(line, HEARSAY))?;
        Some((NAMES.1[name.pattern()], release))
    })
}

/// The release behind a name, as in `: 2.3.1`, `==2.1.0` or `-1.13.1+cu117`.
fn release(after: &str) -> Option<u32> {
    let filler = |c| matches!(c, ' ' | ':' | '=' | '-' | '\'' | '"' | '`' | '.' | '_' | '*');
    let rest = after.strip_prefix(filler)?.trim_start_matches(filler);
    let rest = ["version", "Version", "VERSION", "info: version"]
        .iter()
        .find_map(|word| rest.strip_prefix(word))
        .unwrap_or(rest);
    let rest = rest.trim_start_matches(filler);
    let rest =
        rest.strip_prefix('(').and_then(|aside| aside.split_once("?): ")).map_or(rest, |(_, rest)| rest);
    // A warning that says "since PyTorch 2.6" has no third number and no sign in front.
    let (end, (major, _, minor)) = (whole::<_, ()>, char('.'), whole).parse(rest).ok()?;
    let is_stated = end.strip_prefix('.').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        || after.contains(':') && end.is_empty();
    // A model's configuration names the release that saved it.
    let is_of_a_file = after.starts_with("_version\"");
    (is_stated && !is_of_a_file && major < 30 && minor < 100).then(|| 100 * major + minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_release_in_use_and_no_other() {
        for (line, expected) in [
            ("PyTorch version: 2.3.1+cu121", &[("torch.version", 203)][..]),
            ("- PyTorch version (accelerator?): 2.10.0 (CUDA)", &[("torch.version", 210)]),
            ("- `transformers` version: 4.44.2", &[("transformers.version", 444)]),
            ("[pip3] pytorch-lightning==2.4.0", &[("lightning.version", 204)]),
            ("flash_attn                2.6.3", &[("flash_attn.version", 206)]),
            ("DeepSpeed info: version=0.14.4, git-hash=unknown", &[("deepspeed.version", 14)]),
            (
                "Ultralytics 8.3.0 Python-3.11.9 torch-2.4.1",
                &[("ultralytics.version", 803), ("torch.version", 204)],
            ),
            ("sentence-transformers==3.0.1", &[]),
            ("torchvision==0.19.1", &[]),
            ("  \"transformers_version\": \"4.31.0\",", &[]),
            ("this requires peft 0.5.0", &[]),
            ("accelerate>=0.26.0", &[]),
        ] {
            assert_eq!(stated(line).collect::<Vec<_>>(), expected, "{line}");
        }
    }
}
