//! What every format shows of a fix's edits.

use indexmap::IndexMap;

use crate::report::{Edit, Fix};

/// A fix's code, unless its edits or its command do all that.
pub fn code(fix: &Fix) -> Option<&str> {
    fix.code.as_deref().filter(|_| !fix.is_ready() || fix.obstacle.is_some())
}

/// Says what is left to do beside a fix's edits or command.
pub fn remainder(fix: &Fix) -> Option<String> {
    let obstacle = fix.obstacle.as_ref().filter(|_| fix.is_ready())?;
    Some(format!("This shrinks the effective batch until you add the accumulation by hand: {obstacle}."))
}

/// As in "run.sh:5".
pub fn place(edit: &Edit) -> String {
    super::words::place(&edit.file, edit.cell, edit.line)
}

/// Each file's edits, with the files in the order in which they first come.
pub fn by_file<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> IndexMap<&'a str, Vec<&'a Edit>> {
    let mut files: IndexMap<&str, Vec<&Edit>> = IndexMap::new();
    edits.into_iter().for_each(|edit| files.entry(&edit.file).or_default().push(edit));
    files
}

/// As in "run.sh:5 and 4 lines of engine.py".
pub fn places(edits: &[Edit]) -> String {
    let named = by_file(edits).into_iter().map(|(file, edits)| match edits[..] {
        [edit] => place(edit),
        _ => format!("{} lines of {file}", edits.len()),
    });
    Vec::from_iter(named).join(" and ")
}

/// The lines that go and those that come, each after its sign and without the indentation that they share.
pub fn signed_lines(edit: &Edit) -> Vec<String> {
    let both = textwrap::dedent(&format!("{}\n{}", edit.old, edit.new));
    let (old, new) = both.split_once('\n').unwrap_or_default();
    let sign = |line: &str| if line == old { format!("  {line}") } else { format!("+ {line}") };
    let removed = new.lines().all(|line| line != old).then(|| format!("- {old}"));
    removed.into_iter().chain(new.lines().map(sign)).collect()
}
