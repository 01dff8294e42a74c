//! Picks the fixes that suit the job, and the advice that the figures rule out.

use super::file::{FixClause, WontHelpClause};
use super::rule::Rule;
use super::shared::REMEDIES;
use super::spell;
use crate::edit::{Editor, Plan};
use crate::fact::{Facts, qualified};
use crate::report::{Advice, Fix};

pub fn wont_help<'a>(clauses: impl Iterator<Item = &'a WontHelpClause>, facts: &Facts) -> Vec<Advice> {
    let mut advice: Vec<Advice> = Vec::new();
    for clause in clauses {
        let repeated =
            clause.remedy.is_some() && advice.iter().any(|earlier| earlier.remedy == clause.remedy);
        if !repeated
            && facts.applies(clause.when.as_ref(), clause.unless.as_ref()).is_some()
            && let Some((text, _)) = clause.say.sentence(facts)
        {
            advice.push(Advice { text, remedy: clause.remedy.clone() });
        }
    }
    advice
}

/// The rule's fixes in its own order, one for each remedy, without any that is ruled out.
pub fn fixes(rule: &Rule, editor: &Editor<'_>, unguessed: Option<&Facts>, ruled_out: &[Advice]) -> Vec<Fix> {
    let mut fixes: Vec<Fix> = Vec::new();
    for clause in &rule.details().fix {
        let remedy = clause.shared.as_ref().or(clause.remedy.as_ref());
        let mut taken =
            fixes.iter().map(|fix| &fix.remedy).chain(ruled_out.iter().map(|advice| &advice.remedy));
        if remedy.is_none() || !taken.any(|taken| taken.as_ref() == remedy) {
            // A guess may size a fix, but never rules one out.
            let fix = word(clause, editor.facts(), editor).or_else(|| word(clause, unguessed?, editor));
            fixes.extend(fix.map(|fix| Fix { remedy: remedy.cloned(), ..fix }));
        }
    }
    fixes
}

fn word(clause: &FixClause, facts: &Facts, editor: &Editor<'_>) -> Option<Fix> {
    if clause.job.as_ref().is_some_and(|jobs| !jobs.include(facts)) {
        return None;
    }
    facts.applies(clause.when.as_ref(), clause.unless.as_ref())?;
    if let Some(name) = &clause.shared {
        let remedy = REMEDIES.get(name)?;
        facts.applies(remedy.when.as_ref(), remedy.unless.as_ref())?;
        return remedy.fix.iter().find_map(|wording| word(wording, facts, editor));
    }
    let saves = clause.saves.as_ref().and_then(|saves| saves.evaluate(facts)?.value.amount());
    let (text, figures) = clause.say.as_ref()?.sentence(facts)?;
    let spelled = if clause.sets.is_empty() { None } else { Some(spell::code(&clause.sets, facts)?) };
    let edit = clause.edit.as_ref().filter(|_| facts.applies(clause.edit_when.as_ref(), None).is_some());
    let wishes = edit.and_then(|edit| edit.wishes(&clause.sets, facts));
    let Plan { edits, command, obstacle } = wishes.map(|wishes| editor.plan(&wishes)).unwrap_or_default();
    let code = clause.code.as_ref().map(|code| code.code(facts));
    // A change of several lines has edits, but no one line to show.
    (code != Some(None) || !edits.is_empty()).then_some(())?;
    let is_partial = obstacle.is_some() && (!edits.is_empty() || command.is_some());
    Some(Fix {
        text: qualified(text, &figures),
        code: code.flatten().or(spelled),
        changes_training: clause.changes_training || is_partial,
        edits,
        command,
        obstacle,
        for_training: facts.text("job.work") == Some("training"),
        saves: saves.filter(|&bytes| bytes >= 1.0).map(|bytes| bytes as u64),
        remedy: None,
    })
}
