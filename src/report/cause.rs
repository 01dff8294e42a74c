//! Why it failed, and what to do.

use super::Edit;

report_types! {
    /// A cause of an incident, or a risk found without one.
    pub struct Cause {
        /// The rule's id.
        pub id: String,
        /// The cause in a few words.
        pub title: String,
        /// How sure the evidence makes it.
        pub confidence: Confidence,
        /// What speaks for it, strongest first.
        pub evidence: Vec<Claim>,
        /// What speaks against it, strongest first.
        pub against: Vec<Claim>,
        /// What to try, likeliest to work first.
        pub fixes: Vec<Fix>,
    }

    /// A statement and the lines that support it.
    pub struct Claim {
        /// The statement.
        pub text: String,
        /// The input or source file of its first line. Absent if it rests on no line, as on supplied facts alone.
        pub file: Option<String>,
        /// Its first line.
        pub line: Option<u64>,
        /// That line's notebook cell, counted from 1.
        pub cell: Option<u32>,
        /// Further lines that it rests on.
        pub related: Vec<Reference>,
        /// The first line itself, when it is code.
        pub snippet: Option<Snippet>,
    }

    /// A line of an input or source file.
    pub struct Reference {
        /// The input or source file.
        pub file: String,
        /// The line, counted from 1.
        pub line: u64,
        /// Its notebook cell, counted from 1.
        pub cell: Option<u32>,
    }

    /// A line of code with the part that matters marked.
    pub struct Snippet {
        /// The line as written.
        pub text: String,
        /// How many characters of `text` precede the marked part.
        pub start: usize,
        /// How many characters of `text` precede its end.
        pub end: usize,
        /// The line or lines to put in its place.
        pub changed: Option<String>,
    }

    /// Something to try.
    pub struct Fix {
        /// What to do.
        pub text: String,
        /// Code or a command to paste.
        pub code: Option<String>,
        /// Whether the model may train or answer differently afterwards.
        pub changes_training: bool,
        /// Whether the job is known to be training. If not, such a fix is said to change results.
        pub for_training: bool,
        /// An estimate of the memory that it frees.
        pub saves: Option<u64>,
        /// The kind of remedy, such as `smaller-batch`. No fix shares one with an entry of `wont_help`.
        pub remedy: Option<String>,
        /// The fix as changes to the user's files, all of which belong together.
        pub edits: Vec<Edit>,
        /// The job's command with the fix made, if that is where the value came from.
        pub command: Option<String>,
        /// Why it has neither, though such a fix can. Beside either, why they leave out the accumulation.
        pub obstacle: Option<String>,
    }

    /// Popular advice that will not help here.
    pub struct Advice {
        /// The advice, and the figure that rules it out.
        pub text: String,
        /// The kind of remedy that it rules out.
        pub remedy: Option<String>,
    }

    /// The one thing to collect next.
    pub struct NextStep {
        /// What to do.
        pub text: String,
        /// A line to paste.
        pub code: Option<String>,
    }

    /// Something that the user knows and the input lacks.
    pub struct Question {
        /// The name to supply it under, as in `--fact NAME=VALUE`.
        pub fact: String,
        /// The question.
        pub text: String,
        /// An answer of the right form, or `N` for a number.
        pub example: String,
        /// The only answers, if it is a choice.
        pub choices: Vec<String>,
    }

    /// How sure a cause is.
    pub enum Confidence {
        /// A candidate.
        #[default]
        Low,
        /// Likelier than not.
        Medium,
        /// Meant to be right 19 times in 20.
        High,
    }
}

impl Fix {
    /// Whether it needs no work by hand.
    pub(crate) fn is_ready(&self) -> bool {
        !self.edits.is_empty() || self.command.is_some()
    }
}

impl Claim {
    pub(crate) const ALIKE: &str = "your wording is like that of other reports with this cause";
    pub(crate) const ONLY_USUAL: &str = "nothing here points to it, but it is common in such jobs";
}

impl Cause {
    /// Whether it is more than a candidate.
    pub(crate) fn is_likely(&self) -> bool {
        self.confidence > Confidence::Low
    }

    /// Whether it is listed without any evidence, to round out an unsure answer.
    pub(crate) fn is_only_usual(&self) -> bool {
        self.evidence.first().is_some_and(|claim| claim.text == Claim::ONLY_USUAL)
    }
}
