//! Remembers what lines say about progress, since runs, outcomes and each incident's history all ask.

use std::cell::OnceCell;

use crate::parse::progress::{self, Tick};
use crate::text::Line;

#[derive(Debug, Default)]
pub struct Ticks<'a> {
    lines: &'a [Line],
    known: Vec<OnceCell<Option<Tick<'a>>>>,
}

impl<'a> Ticks<'a> {
    /// Remembers the last `most` of `lines`.
    pub fn new(lines: &'a [Line], most: usize) -> Self {
        let lines = &lines[lines.len().saturating_sub(most)..];
        Self { lines, known: vec![OnceCell::new(); lines.len()] }
    }

    /// Any other line is parsed anew.
    pub fn of(&self, line: &'a Line) -> Option<Tick<'a>> {
        let parse = || progress::tick(line);
        self.lines.element_offset(line).map_or_else(parse, |at| self.known[at].get_or_init(parse).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Document;

    #[test]
    fn lines_give_their_own_tick_whether_remembered_or_not() {
        let document = Document::plain("log", "step 1 loss 2.51\nstep 2 loss 2.43\nsaved\n");
        let ticks = Ticks::new(&document.lines, 2);
        for _ in 0..2 {
            let steps: Vec<_> = document.lines.iter().map(|line| Some(ticks.of(line)?.step?.value)).collect();
            assert_eq!(steps, [Some(1), Some(2), None]);
        }
    }
}
