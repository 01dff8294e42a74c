//! Searches for a literal in one line or one word, where the standard library's set-up costs more than the search.
//!
//! The functions are for lists: they take half the time of `str`'s, and an `AhoCorasick` for each list is hardly faster.

use std::sync::OnceLock;

use aho_corasick::packed::Searcher;

/// Below this length `str::contains` has no room for its vectors, and calls `memcmp` at every position.
const SHORT: usize = 32;

/// As `str::starts_with`, for a prefix from a list: most differ in their first byte, which saves a call.
#[inline]
pub fn starts_with(text: impl AsRef<[u8]>, prefix: &str) -> bool {
    let (text, prefix) = (text.as_ref(), prefix.as_bytes());
    prefix.is_empty() || text.first() == prefix.first() && text.starts_with(prefix)
}

/// The text after the first of `prefixes` that it starts with.
#[inline]
pub fn after_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find(|prefix| starts_with(text, prefix)).map(|prefix| &text[prefix.len()..])
}

#[inline]
pub fn contains(text: &str, part: &str) -> bool {
    if text.len() >= SHORT || part.is_empty() {
        return text.contains(part);
    }
    text.as_bytes().windows(part.len()).any(|window| starts_with(window, part))
}

/// As `str::lines`, whose search for a line's end takes several times as long.
pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let Some(end) = memchr::memchr(b'\n', text.as_bytes()) else {
            return Some(std::mem::take(&mut text)).filter(|last| !last.is_empty());
        };
        let line = &text[..end];
        text = &text[end + 1..];
        Some(line.strip_suffix('\r').unwrap_or(line))
    })
}

/// Literals that are sought in nearly every line or in a whole file, and so all in one pass.
pub struct Stems {
    stems: &'static [&'static str],
    searcher: OnceLock<Option<Searcher>>,
}

impl Stems {
    pub const fn new(stems: &'static [&'static str]) -> Self {
        Self { stems, searcher: OnceLock::new() }
    }

    pub fn occur_in(&self, text: &str) -> bool {
        match self.searcher.get_or_init(|| Searcher::new(self.stems)) {
            Some(searcher) => searcher.find(text).is_some(),
            // Processors without vector instructions have no packed searcher.
            None => self.stems.iter().any(|stem| contains(text, stem)),
        }
    }
}

/// A finder for a constant, which is built once.
macro_rules! finder {
    ($part:expr) => {{
        use memchr::memmem::Finder;
        static FINDER: std::sync::LazyLock<Finder> = std::sync::LazyLock::new(|| Finder::new($part));
        &*FINDER
    }};
}
pub(crate) use finder;

/// As `str::find` for a constant.
macro_rules! find {
    ($text:expr, $part:expr) => {
        $crate::literal::finder!($part).find($text.as_bytes())
    };
}
pub(crate) use find;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_the_standard_library(text in "[aé]{0,30}|é{15,20}a", part in "[aé]{0,4}|é{15,18}a?") {
            prop_assert_eq!(after_any(&text, &[&part]), text.strip_prefix(&part));
            prop_assert_eq!(contains(&text, &part), text.contains(&part));
            prop_assert_eq!(find!(text, "éa"), text.find("éa"));
        }

        #[test]
        fn lines_are_the_standard_librarys(text in "[é\r\n]{0,8}") {
            prop_assert!(lines(&text).eq(text.lines()));
        }
    }
}
