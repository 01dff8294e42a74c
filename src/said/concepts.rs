//! The concepts that a post touches, whether or not they make a statement.

use std::collections::BTreeMap;

use super::statements::Part;
use crate::place::Place;

/// Each with the first line that has it.
pub type Concepts = BTreeMap<String, Place>;

/// Each concept in brackets, alone and with the outcome that it belongs to.
pub fn of(parts: &[Part]) -> Concepts {
    let mut concepts = Concepts::new();
    for (place, tags) in parts {
        let outcome = tags.iter().map(|tag| tag.concept).find(|it| ["fails", "works"].contains(it));
        for tag in tags {
            let concept = format!("[{}{}]", if tag.is_denied { "not:" } else { "" }, tag.concept);
            for name in outcome.map(|outcome| format!("{concept}{outcome}")).into_iter().chain([concept]) {
                concepts.entry(name).or_insert_with(|| place.clone());
            }
        }
    }
    concepts
}
