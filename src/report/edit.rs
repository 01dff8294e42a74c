//! A fix as changes to files.

report_types! {
    /// A change within one line of one of the user's files. A fix has at most one for each line.
    pub struct Edit {
        /// The file.
        pub file: String,
        /// The line before any edit, counted from 1.
        pub line: u64,
        /// Its notebook cell, counted from 1.
        pub cell: Option<u32>,
        /// The character at which `old` begins, counted from 1. The same text does not occur earlier in the line.
        pub column: usize,
        /// The text to replace.
        pub old: String,
        /// What to put in its place, which may be several lines.
        pub new: String,
    }
}
