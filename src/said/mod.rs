//! What the asker says in their own words.
//!
//! The `speaker`'s lines become `tokens`, whose concepts the `lexicon` knows. Their `clauses` are joined into
//! `parts`, on which the `pattern` of each of the `statements` is tried, and whose `concepts` are listed.

mod clauses;
mod concepts;
mod lexicon;
mod parts;
mod pattern;
mod series;
mod speaker;
mod statements;
#[cfg(test)]
mod tests;
mod tokens;

pub use self::concepts::Concepts;
pub use self::statements::Statement;
pub use self::tokens::is_unspaced;

use self::clauses::{Clause, Link, Outcome};
use self::lexicon::{LEXICON, Tag};
use crate::scan;
use crate::text::{Label, Line};

/// The fact that the asker names a model. The table of models, not that of statements, knows the names.
pub const MODEL: &str = "said.model";
/// The most words or concepts in a heading such as "What I tried".
const HEADING: usize = 6;

/// What the asker says in one input.
#[derive(Debug, Clone, Default)]
pub struct Account {
    pub statements: Vec<Statement>,
    /// The indexes of the lines that were read.
    pub lines: Vec<usize>,
    pub concepts: Concepts,
}

/// Reads the asker's lines, and labels those that no program can have printed.
pub fn read(
    lines: &mut [Line],
    is_failure: impl Fn(usize) -> bool,
    logs_result: fn(&Line) -> bool,
) -> Account {
    let mut own = speaker::lines_of_asker(lines, &is_failure);
    own.retain(|&at| !logs_result(&lines[at]));
    if own.is_empty() {
        return Account::default();
    }
    let (mut parts, mut heading) = (Vec::new(), Vec::<Tag>::new());
    let seen: Vec<_> = own.iter().map(|&at| (at, clauses::seen(&lines[at].text))).collect();
    let has_speaker = seen.iter().flat_map(|(_, clauses)| clauses).any(|clause| clause.has("person"));
    for (at, mut clauses) in seen {
        if has_speaker && !is_failure(at) && is_personal(&lines[at], &clauses) {
            lines[at].label = Label::Said;
        }
        if let Some(tags) = as_heading(&lines[at].text, &clauses) {
            heading = tags;
        }
        if heading.iter().any(|tag| tag.concept == "wish") || clauses.is_empty() {
            continue;
        }
        // "When I resume:" is completed by the error below it.
        let next = (at + 1..lines.len()).find(|&next| lines[next].text.contains(char::is_alphabetic));
        let shows_error =
            next.is_some_and(|next| is_failure(next) || lines[next].text.starts_with("Traceback"));
        if shows_error && lines[at].text.ends_with([':', '：']) {
            clauses.push(Clause { link: Link::Comma, outcome: Some(Outcome::Fails), tags: Vec::new() });
        }
        let place = &lines[at].place;
        parts.extend(
            parts::parts(clauses).into_iter().map(|tags| (place.clone(), [tags, heading.clone()].concat())),
        );
    }
    Account { statements: statements::find(&parts), lines: own, concepts: concepts::of(&parts) }
}

pub fn mentions_memory(text: &str) -> bool {
    let tags = LEXICON.tags(&tokens::tokens(text));
    tags.iter().any(|tag| ["ran_out", "memory", "vram"].contains(&tag.concept))
        || scan::mentions_failure(text.as_bytes())
}

/// Whether it is a sentence with "I" or a denial in it, or one in a script that the test for prose does not know.
fn is_personal(line: &Line, clauses: &[Clause]) -> bool {
    let mut tags = clauses.iter().flat_map(|clause| &clause.tags);
    line.label == Label::Prose && tags.any(|tag| ["person", "negation"].contains(&tag.concept))
        || line.text.matches(tokens::is_unspaced).count() >= 6 && line.text.matches([':', '：']).count() < 2
}

/// What a heading says of the lines below it.
fn as_heading(text: &str, clauses: &[Clause]) -> Option<Vec<Tag>> {
    let tags: Vec<&Tag> = clauses.iter().flat_map(|clause| &clause.tags).collect();
    let told: Vec<Tag> =
        tags.iter().filter(|it| ["wish", "tried"].contains(&it.concept)).copied().cloned().collect();
    let is_marked = text.starts_with(['#', '*']) && !text.starts_with("* ");
    let is_short = tags.len() <= HEADING && text.split_whitespace().count() <= HEADING;
    let is_label = text.ends_with([':', '：']) || tags.len() == 1 && told.len() == 1;
    (is_marked || is_short && is_label).then_some(told)
}
