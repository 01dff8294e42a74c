//! How a run differs from one that worked.

report_types! {
    /// One fact that has another value than in the run that worked.
    pub struct Change {
        /// The fact, such as `batch` or `input.height`.
        pub name: String,
        /// Its value in the run that worked.
        pub before: FactValue,
        /// Its value in this run.
        pub after: FactValue,
        /// `after` over `before`, for what is an amount; for a number format, the ratio of the bits.
        pub factor: Option<f64>,
        /// The change as a phrase.
        pub text: String,
        /// The input that holds this run's value.
        pub file: Option<String>,
        /// Its line in that input.
        pub line: Option<u64>,
    }
}

/// A fact's value.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
#[non_exhaustive]
pub enum FactValue {
    /// On or off.
    Flag(bool),
    /// A count, a size in bytes, or a release as 100 × major + minor.
    Number(u64),
    /// A name.
    Text(String),
}

impl Default for FactValue {
    fn default() -> Self {
        Self::Text(String::new())
    }
}
