//! The literals around which a large input is read, from `rules/tables/triggers.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

#[cfg(feature = "cli")]
use super::Scanned;
use super::limits::FULL_MENTIONS;
use super::search::Searcher;
use crate::table::table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Triggers {
    pub failures: Vec<String>,
    pub context: Vec<String>,
}

pub static TRIGGERS: LazyLock<Triggers> = LazyLock::new(|| table!("triggers"));

/// Words that healthy logs are full of. A search is faster when it probes for the other parts of a trigger.
const EVERYDAY: &[u8] = b" memory: memory= memory allocated: allocation cache size batch size step iter \
    epoch loss: time: train model loading cuda gpu device of the to for with in on at ";

static FAILURES: LazyLock<Searcher> =
    LazyLock::new(|| Searcher::new(TRIGGERS.failures.iter().map(String::as_str), EVERYDAY));

/// Whether the text holds words that a failure's message would.
pub fn mentions_failure(text: &[u8]) -> bool {
    holds_any(&FAILURES, text)
}

/// Whether the text mentions failures more often than can be read one by one.
pub fn is_storm(text: &[u8]) -> bool {
    let mut mentions = 0;
    // A short text is cheap to read whatever it holds, so it is spared the search.
    if text.len() > 4 * FULL_MENTIONS {
        FAILURES.search(text, 0, text.len(), &mut |_, _| mentions += 1);
    }
    mentions > FULL_MENTIONS
}

/// Whether the text may show a failure of any kind. If not, reading it closely would find none.
#[cfg(feature = "cli")]
pub fn is_eventful(scanned: &Scanned) -> bool {
    static SEARCHER: LazyLock<Searcher> = LazyLock::new(|| {
        let exceptions = ["traceback", "\", line ", "Error", "exception", "keyboardinterrupt"];
        Searcher::new(TRIGGERS.failures.iter().map(String::as_str).chain(exceptions), EVERYDAY)
    });
    // Cleaning drops NULs, which can join letters into words that the search did not see.
    let may_fail = |text: &[u8]| holds_any(&SEARCHER, text) || memchr::memchr(0, text).is_some();
    scanned.pieces.iter().any(|piece| may_fail(&piece.bytes))
}

fn holds_any(searcher: &Searcher, text: &[u8]) -> bool {
    let mut found = text.trim_ascii() == b"Killed";
    searcher.search(text, 0, text.len(), &mut |_, _| found = true);
    found
}
