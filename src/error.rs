//! Why an input could not be read.

/// An input that whyoom cannot work with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The input holds nothing but white space.
    #[error("{name} is empty")]
    Empty {
        /// The input's name.
        name: String,
    },
    /// The input is not text in any known encoding or container.
    #[error("{name} is not a text log: it looks like {kind}")]
    Binary {
        /// The input's name.
        name: String,
        /// What it seems to be, such as "a PNG image".
        kind: String,
    },
    /// The input is damaged, or past one of the documented limits.
    #[error("{name}: {reason}")]
    Unreadable {
        /// The input's name.
        name: String,
        /// What is wrong, and what to do about it.
        reason: String,
    },
}

/// "; did you mean `x`?" for the candidate nearest to a misspelt word, or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let word: String = word.chars().take(64).collect();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, candidate)| format!("; did you mean `{candidate}`?")).unwrap_or_default()
}
