//! Leaves out the fixes that cannot close the gap, or joins those that together can.

use super::advise::Worded;
use crate::edit::Editor;
use crate::report::Fix;
use crate::sizing::{Chance, Measure, Outlook};

/// More changes at once are a new recipe, not a fix.
const MAX_JOINED: u32 = 3;
/// Each subset of so many is weighed.
const MAX_SHORT: usize = 6;

pub fn enough(mut fixes: Vec<Worded>, outlook: &Outlook, editor: &Editor<'_>) -> Vec<Worded> {
    let chance = |measures: &[Measure]| outlook.chance(measures, editor.facts());
    let falls_short = |at: &usize| fixes[*at].measure.is_some_and(|it| chance(&[it]) == Chance::None);
    let short = Vec::from_iter((0..fixes.len()).filter(falls_short));
    let members = |set: u32| {
        Vec::from_iter((0..MAX_SHORT).zip(&short).filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, at)| *at))
    };
    let sets =
        (0..1u32 << short.len().min(MAX_SHORT)).filter(|set| (2..=MAX_JOINED).contains(&set.count_ones()));
    let weighed = sets
        .map(members)
        .map(|set| (chance(&Vec::from_iter(set.iter().filter_map(|at| fixes[*at].measure))), set));
    // Of equally good sets the first has the rule's earliest fixes.
    let best = weighed
        .filter(|(chance, _)| *chance > Chance::None)
        .min_by_key(|(chance, set)| (*chance != Chance::Good, set.len()));
    let kept = match best {
        Some((_, set)) => {
            fixes[set[0]] = joined(&Vec::from_iter(set.iter().map(|at| &fixes[*at])), editor);
            Some(set[0])
        }
        // With nothing else to offer, a part of the way is better than none.
        None if short.len() == fixes.len() => return fixes,
        None => None,
    };
    let stays = |(at, _): &(usize, Worded)| !short.contains(at) || kept == Some(*at);
    fixes.into_iter().enumerate().filter(stays).map(|(_, fix)| fix).collect()
}

fn joined(parts: &[&Worded], editor: &Editor<'_>) -> Worded {
    let texts = (1..).zip(parts).map(|(number, part)| format!("({number}) {}", part.fix.text));
    let code = Vec::from_iter(parts.iter().filter_map(|part| part.fix.code.as_deref())).join("\n");
    let fix = Fix {
        text: format!("Only together are these enough: {}", Vec::from_iter(texts).join(". ")),
        code: Some(code).filter(|code| !code.is_empty()),
        changes_training: parts.iter().any(|part| part.fix.changes_training),
        saves: None,
        ..parts[0].fix.clone()
    };
    let wishes = parts.iter().map(|part| part.wishes.clone()).collect::<Option<Vec<_>>>();
    Worded { fix, wishes: wishes.map(|wishes| wishes.concat()), measure: None }.planned(editor)
}
