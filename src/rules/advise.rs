//! Picks the fixes that suit the job, and the advice that the figures rule out.

use super::file::{FixClause, WontHelpClause};
use super::rule::Rule;
use super::shared::REMEDIES;
use super::{join, spell};
use crate::edit::{Editor, Plan, Wish};
use crate::fact::{Facts, qualified};
use crate::report::{Advice, Fix};
use crate::sizing::Measure;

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

/// A fix, with what it takes to join it to others.
pub struct Worded {
    pub fix: Fix,
    pub wishes: Option<Vec<Wish>>,
    pub measure: Option<Measure>,
}

impl Worded {
    pub fn planned(self, editor: &Editor<'_>) -> Self {
        let Plan { edits, command, obstacle } =
            self.wishes.as_ref().map(|wishes| editor.plan(wishes)).unwrap_or_default();
        Self { fix: Fix { edits, command, obstacle, ..self.fix }, ..self }
    }
}

/// The rule's fixes in its own order, one for each remedy, without any that is ruled out or too little.
pub fn fixes(rule: &Rule, editor: &Editor<'_>, unguessed: Option<&Facts>, ruled_out: &[Advice]) -> Vec<Fix> {
    let mut fixes: Vec<Worded> = Vec::new();
    let mut clauses = Vec::from_iter(&rule.details().fix);
    // A guess may size a fix and put it first, but never rules one out.
    for facts in [editor.facts()].into_iter().chain(unguessed) {
        clauses.retain(|clause| {
            let remedy = clause.shared.as_ref().or(clause.remedy.as_ref());
            let mut taken =
                fixes.iter().map(|it| &it.fix.remedy).chain(ruled_out.iter().map(|advice| &advice.remedy));
            let is_new = remedy.is_none() || !taken.any(|taken| taken.as_ref() == remedy);
            let Some(worded) = is_new.then(|| word(clause, facts, editor)).flatten() else { return true };
            fixes.push(Worded { fix: Fix { remedy: remedy.cloned(), ..worded.fix }, ..worded });
            false
        });
    }
    let outlook = editor.known().outlook.as_ref();
    if let Some(outlook) = outlook {
        fixes = join::enough(fixes, outlook, editor);
    }
    let finished = |Worded { fix, measure, .. }| {
        // A sized batch says more than the bytes that it saves.
        let measure: Option<Measure> = measure.filter(|it| *it != Measure::SmallerBatch);
        let saving = measure.and_then(|measure| outlook?.saving(measure, editor.facts()));
        // Edits that leave the accumulation out shrink the effective batch.
        let is_partial = fix.obstacle.is_some() && fix.is_ready();
        Fix {
            saves: bytes(saving).or(fix.saves),
            changes_training: fix.changes_training || is_partial,
            ..fix
        }
    };
    fixes.into_iter().map(finished).collect()
}

fn bytes(amount: Option<f64>) -> Option<u64> {
    amount.filter(|&bytes| bytes >= 1.0).map(|bytes| bytes as u64)
}

fn word(clause: &FixClause, facts: &Facts, editor: &Editor<'_>) -> Option<Worded> {
    if clause.job.as_ref().is_some_and(|jobs| !jobs.include(facts)) {
        return None;
    }
    facts.applies(clause.when.as_ref(), clause.unless.as_ref())?;
    if let Some(name) = &clause.shared {
        let remedy = REMEDIES.get(name)?;
        facts.applies(remedy.when.as_ref(), remedy.unless.as_ref())?;
        let worded = remedy.fix.iter().find_map(|wording| word(wording, facts, editor))?;
        return Some(Worded { measure: worded.measure.or(remedy.measure), ..worded });
    }
    let (text, figures) = clause.say.as_ref()?.sentence(facts)?;
    let spelled = if clause.sets.is_empty() { None } else { Some(spell::code(&clause.sets, facts)?) };
    let code = clause.code.as_ref().map(|code| code.code(facts));
    let fix = Fix {
        text: qualified(text, &figures),
        code: code.clone().flatten().or(spelled),
        changes_training: clause.changes_training,
        for_training: facts.text("job.work") == Some("training"),
        saves: bytes(clause.saves.as_ref().and_then(|saves| saves.evaluate(facts)?.value.amount())),
        ..Fix::default()
    };
    let edit = clause.edit.as_ref().filter(|_| facts.applies(clause.edit_when.as_ref(), None).is_some());
    let wishes = edit.and_then(|edit| edit.wishes(&clause.sets, facts));
    let worded = Worded { fix, wishes, measure: clause.measure }.planned(editor);
    // A change of several lines has edits, but no one line to show.
    (code != Some(None) || !worded.fix.edits.is_empty()).then_some(worded)
}
