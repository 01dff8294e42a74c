//! Follows a script's statements through every branch, and collects the jobs that they start.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Word;
use super::expand::{Expander, Scope};
use super::launch::{self, Launch, Start};
use super::lex::{Statement, statements};
use crate::parse::words::is_word_byte;
use crate::site::{Site, Text};

/// The work that one script and those that it calls may take, in bytes of words.
const BUDGET: usize = 16 << 20;
const STATEMENT_COST: usize = 256;
/// Of blocks, functions and scripts within each other.
const MAX_DEPTH: usize = 24;
const MAX_LAUNCHES: usize = 256;

/// What is known of how a script was started.
pub struct Caller<'a> {
    /// The text is the very command that was typed.
    pub is_known: bool,
    /// Finds a script by the name that another gives it.
    pub open: &'a dyn Fn(&str, &Text) -> Option<Arc<Text>>,
}

/// The jobs that a script may start, or `None` if it is too much work to tell.
pub fn launches(script: &Arc<Text>, caller: &Caller<'_>) -> Option<Vec<Launch>> {
    let mut shell = Shell {
        caller,
        budget: Cell::new(BUDGET),
        launches: Vec::new(),
        scripts: Vec::new(),
        asked: Vec::new(),
        statement: script.site(0..0),
        folder: String::new(),
        depth: 0,
    };
    shell.script(script, &mut Scope { is_called: caller.is_known, ..Scope::default() });
    (shell.budget.get() > 0 && shell.launches.len() <= MAX_LAUNCHES).then_some(shell.launches)
}

struct Shell<'a> {
    caller: &'a Caller<'a>,
    budget: Cell<usize>,
    launches: Vec<Launch>,
    /// The scripts under way, outermost first.
    scripts: Vec<Arc<Text>>,
    /// The words in front of each of them, such as `sbatch --mem=64G`.
    asked: Vec<Word>,
    /// The outermost script's statement that is under way.
    statement: Site,
    /// Where `cd` last went.
    folder: String,
    depth: usize,
}

struct Script<'t> {
    text: &'t Arc<Text>,
    statements: Vec<Statement>,
    /// For a statement that opens a block, the one that closes it.
    ends: HashMap<usize, usize>,
    functions: HashMap<&'t str, Range<usize>>,
}

impl<'t> Script<'t> {
    fn new(text: &'t Arc<Text>) -> Self {
        let mut script = Self {
            text,
            statements: statements(&text.content),
            ends: HashMap::new(),
            functions: HashMap::new(),
        };
        let mut open = Vec::new();
        for at in 0..script.statements.len() {
            match script.word(at, 0) {
                "if" | "case" | "do" | "{" => open.push(at),
                "fi" | "esac" | "done" | "}" => script.ends.extend(open.pop().map(|start| (start, at))),
                _ => {}
            }
        }
        script
    }

    fn word(&self, at: usize, position: usize) -> &'t str {
        let range = self.statements.get(at).and_then(|statement| statement.words.get(position));
        range.map_or("", |range| &self.text.content[range.clone()])
    }

    /// The statements within the block that opens at `at`.
    fn body(&self, at: usize, limit: usize) -> Range<usize> {
        at + 1..self.ends.get(&at).map_or(limit, |&end| end.min(limit)).max(at + 1)
    }

    /// The name of a function that is defined at `at`, and where its body opens.
    fn definition(&self, at: usize) -> Option<(&'t str, usize)> {
        let is_named = self.word(at, 0) == "function";
        let open = if self.statements[at].opens { at + 2 } else { is_named.then_some(at + 1)? };
        (self.word(open, 0) == "{").then(|| (self.word(at, usize::from(is_named)), open))
    }

    /// The branches of an `if` or a `case`. One that does nothing stands for a missing `else`.
    fn branches(&self, body: Range<usize>, is_case: bool) -> Vec<Range<usize>> {
        let (mut starts, mut at, mut is_complete) = (Vec::new(), body.start, false);
        while at < body.end {
            if if is_case { self.statements[at].closes } else { matches!(self.word(at, 0), "then" | "else") }
            {
                starts.push(at);
                is_complete = matches!(self.word(at, 0), "else" | "*");
            }
            at = self.ends.get(&at).unwrap_or(&at) + 1;
        }
        let ends = starts.iter().skip(1).chain([&body.end]);
        starts
            .iter()
            .zip(ends)
            .map(|(start, end)| start + 1..*end)
            .chain((!is_complete).then_some(0..0))
            .collect()
    }
}

impl Shell<'_> {
    fn script(&mut self, text: &Arc<Text>, scope: &mut Scope) {
        if self.spend(text.content.len()) {
            self.scripts.push(text.clone());
            let mut script = Script::new(text);
            let all = 0..script.statements.len();
            self.block(&mut script, all, scope);
            self.scripts.pop();
        }
    }

    fn spend(&self, cost: usize) -> bool {
        let is_over = self.depth > MAX_DEPTH || self.launches.len() > MAX_LAUNCHES;
        self.budget.set(if is_over { 0 } else { self.budget.get().saturating_sub(cost) });
        self.budget.get() > 0
    }

    fn block(&mut self, script: &mut Script<'_>, range: Range<usize>, scope: &mut Scope) {
        self.depth += 1;
        let mut at = range.start;
        while at < range.end && self.spend(STATEMENT_COST) {
            let mut next = at + 1;
            match script.word(at, 0) {
                _ if let Some((name, open)) = script.definition(at) => {
                    let body = script.body(open, range.end);
                    next = body.end;
                    script.functions.insert(name, body);
                }
                keyword @ ("if" | "case") => {
                    let body = script.body(at, range.end);
                    next = body.end;
                    let branches = script.branches(body, keyword == "case");
                    self.either(scope, branches.len(), |shell, number, scope| {
                        shell.block(script, branches[number].clone(), scope)
                    });
                }
                "for" if script.word(at, 2) == "in" && script.word(at + 1, 0) == "do" => {
                    let (name, body) = (script.word(at, 1), script.body(at + 1, range.end));
                    next = body.end;
                    for value in self.words(script, &script.statements[at].words[3..], scope) {
                        scope.variables.insert(name.to_owned(), [value].into());
                        self.block(script, body.clone(), scope);
                    }
                }
                _ if script.statements[at].is_conditional => {
                    self.either(scope, 2, |shell, number, scope| {
                        _ = (number == 0).then(|| shell.simple(script, at, scope))
                    });
                }
                _ => self.simple(script, at, scope),
            }
            at = next;
        }
        self.depth -= 1;
    }

    /// Follows each of some branches. After them a variable is a guess if only some set it, and unknown if they differ.
    fn either(
        &mut self,
        scope: &mut Scope,
        count: usize,
        mut follow: impl FnMut(&mut Self, usize, &mut Scope),
    ) {
        let mut outcomes = Vec::new();
        for number in 0..count {
            if !self.spend(STATEMENT_COST + 64 * scope.variables.len()) {
                return;
            }
            let mut branch = scope.clone();
            follow(self, number, &mut branch);
            outcomes.push(branch);
        }
        let mut values: HashMap<&String, Vec<&Arc<[Word]>>> = HashMap::new();
        for (name, value) in outcomes.iter().flat_map(|outcome| &outcome.variables) {
            values.entry(name).or_default().push(value);
        }
        for (name, values) in values {
            if values.len() == count && values.iter().all(|value| Arc::ptr_eq(value, values[0])) {
                scope.variables.insert(name.clone(), values[0].clone());
                continue;
            }
            self.spend(values.iter().flat_map(|value| value.iter()).map(Word::weight).sum());
            let mut known: Vec<_> = values.iter().map(|value| (Word::joined(value), value)).collect();
            known.retain(|(word, _)| word.is_known());
            // Options that only some branches add leave those before them as they are.
            let shortest = known.iter().min_by_key(|(word, _)| word.text.len());
            let extends = |word: &Word, start: &Word| {
                word.text.strip_prefix(&start.text).is_some_and(|rest| {
                    rest.is_empty()
                        || rest.starts_with(" -")
                        || start.text.is_empty() && rest.starts_with('-')
                })
            };
            let merged =
                match shortest.filter(|(start, _)| known.iter().all(|(word, _)| extends(word, start))) {
                    Some((start, value))
                        if known.len() == count && known.iter().all(|(word, _)| word.text == start.text) =>
                    {
                        Arc::clone(value)
                    }
                    Some((_, value)) => value.iter().cloned().map(Word::presumed).collect(),
                    None => values
                        .iter()
                        .flat_map(|value| value.iter())
                        .find_map(Word::site)
                        .map(Word::unknown)
                        .into_iter()
                        .collect(),
                };
            scope.variables.insert(name.clone(), merged);
        }
        scope.exported.extend(outcomes.into_iter().flat_map(|outcome| outcome.exported));
    }

    fn words(&self, script: &Script<'_>, ranges: &[Range<usize>], scope: &mut Scope) -> Vec<Word> {
        self.spend(ranges.iter().map(|range| range.len() + 64).sum());
        let mut expander = Expander { text: script.text, scope, budget: &self.budget };
        ranges.iter().flat_map(|range| expander.words(range.clone())).collect()
    }

    /// A command, with any assignments in front of it.
    fn simple(&mut self, script: &mut Script<'_>, at: usize, scope: &mut Scope) {
        let (ranges, content) = (script.statements[at].words.clone(), &script.text.content);
        if let declares @ ("export" | "local" | "declare" | "readonly" | "typeset") = script.word(at, 0) {
            for range in &ranges[1..] {
                let name = self
                    .assign(script, range.clone(), scope)
                    .unwrap_or_else(|| content[range.clone()].to_owned());
                scope.exported.extend((declares == "export").then_some(name));
            }
            return;
        }
        let (assignments, command) = ranges.split_at(
            ranges.iter().take_while(|range| assigned(&content[(*range).clone()]).is_some()).count(),
        );
        if command.is_empty() {
            return assignments.iter().for_each(|range| drop(self.assign(script, range.clone(), scope)));
        }
        if self.scripts.len() == 1 {
            self.statement = script.text.site(command[0].clone());
        }
        let words = self.words(script, command, scope);
        self.spend(64 * scope.variables.len());
        let mut inner = scope.clone();
        for range in assignments {
            let name = self.assign(script, range.clone(), &mut inner);
            inner.exported.extend(name);
        }
        match words.first().map_or("", |word| &word.text) {
            "cd" | "pushd" if let Some(folder) = words.get(1) => self.folder = folder.text.clone(),
            "shift" => {
                let count = words.get(1).and_then(|count| count.text.parse().ok()).unwrap_or(1);
                scope.arguments = scope.arguments.get(count..).unwrap_or_default().into();
            }
            "unset" | "read" => words.iter().for_each(|name| drop(scope.variables.remove(&name.text))),
            name if let Some(body) = script.functions.get(name).cloned() => {
                inner.arguments = words[1..].into();
                self.block(script, body, &mut inner);
                *scope = Scope { arguments: scope.arguments.clone(), ..inner };
            }
            _ => self.start(words, script.text, inner, scope),
        }
    }

    /// Carries out `NAME=value`, `NAME+=value` or `NAME=(array)`, and gives the name.
    fn assign(&self, script: &Script<'_>, range: Range<usize>, scope: &mut Scope) -> Option<String> {
        let written = &script.text.content[range.clone()];
        let (name, value) = assigned(written)?;
        let (start, appends) = (range.end - value.len(), written[name.len()..].starts_with('+'));
        let earlier =
            scope.variables.get(name).filter(|_| appends).map_or(Vec::new(), |words| words.to_vec());
        self.spend(written.len() + earlier.iter().map(Word::weight).sum::<usize>());
        let words = if let Some(items) = value.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            let items = statements(items).into_iter().flat_map(|line| line.words);
            let ranges: Vec<_> = items.map(|item| start + 1 + item.start..start + 1 + item.end).collect();
            [earlier, self.words(script, &ranges, scope)].concat()
        } else {
            let mut word = Word::joined(&earlier);
            word.push(&Expander { text: script.text, scope, budget: &self.budget }.value(start..range.end));
            vec![word]
        };
        scope.variables.insert(name.to_owned(), words.into());
        Some(name.to_owned())
    }

    /// `inner` is `scope` with the command's own assignments.
    fn start(&mut self, words: Vec<Word>, from: &Text, mut inner: Scope, scope: &mut Scope) {
        let is_sourced = words.first().is_some_and(|word| word.text == "source" || word.text == ".");
        let Some((front, start, arguments)) = launch::split(words) else { return };
        // `env NAME=value python ...`
        for word in &front {
            if let Some((name, _)) = assigned(&word.text) {
                inner.variables.insert(name.to_owned(), [word.after(name.len() + 1)].into());
                inner.exported.insert(name.to_owned());
            }
        }
        match start {
            Start::Script(name) => {
                let Some(text) = (self.caller.open)(&name.text, from) else { return };
                if self.scripts.iter().any(|running| Arc::ptr_eq(running, &text)) {
                    return;
                }
                if is_sourced {
                    return self.script(&text, scope);
                }
                inner.variables.retain(|name, _| inner.exported.contains(name));
                let (folder, asked) = (self.folder.clone(), self.asked.len());
                self.asked.push(Word::joined(&front));
                self.script(&text, &mut Scope { arguments: arguments.into(), ..inner });
                self.asked.truncate(asked);
                self.folder = folder;
            }
            Start::Program(program) => {
                let exported = inner.variables.iter().filter(|(name, _)| inner.exported.contains(*name));
                let environment: Vec<_> =
                    exported.map(|(name, value)| (name.clone(), Word::joined(value))).collect();
                self.spend(
                    environment.iter().map(|(_, word)| word.weight()).sum::<usize>()
                        + self.scripts.iter().map(|it| it.content.len() / 8).sum::<usize>(),
                );
                let asked = [&self.asked[..], &[Word::joined(&front)]].concat();
                self.launches.push(Launch {
                    program,
                    site: self.statement.clone(),
                    launcher: launch::launcher(front),
                    arguments,
                    environment,
                    asked,
                    folder: self.folder.clone(),
                    scripts: self.scripts.clone(),
                });
            }
        }
    }
}

/// The name and the value of an assignment.
fn assigned(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let name = name.strip_suffix('+').unwrap_or(name);
    (name.starts_with(|c: char| !c.is_ascii_digit()) && name.bytes().all(is_word_byte))
        .then_some((name, value))
}
