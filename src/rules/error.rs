//! Why a rule file was refused.

/// A rule file that cannot be used.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{file}:{line}: {message}")]
#[non_exhaustive]
pub struct RuleError {
    /// The file's name.
    pub file: String,
    /// The line at fault, counted from 1.
    pub line: usize,
    /// What is wrong, with a suggestion where there is one.
    pub message: String,
}
