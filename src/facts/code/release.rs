//! The change that lets go of what a loop keeps, without changing what the code computes.

use super::Reader;
use super::sites::Site;
use crate::source::record::{Change, Held, Keeping, Kept};
use crate::source::{Span, names_in};

const BUNDLE: &str = "the kept value may be a tuple or a record, and not one tensor";
const MEETS_GPU: &str = "the collected tensors may later be used with others that stay on the GPU";
const STATE: &str = "the code does not show that the state is a tensor at that point, once a step";

impl Reader<'_> {
    pub(super) fn kept_site(&self, kept: &Kept) -> Site {
        let text = self.program.text(kept.span);
        let is_tuple = text.starts_with('(') && text.contains(',');
        let is_display =
            is_tuple || text.starts_with(['{', '[']) || self.program.text(kept.statement) == text;
        // `.item()` would do for a number, but later code may treat it as a tensor.
        let change = match (kept.what, kept.how) {
            (Held::Model, _) => None,
            _ if kept.is_guessed => None,
            (_, Keeping::Carried) => Some(self.cut_state(kept)),
            _ if is_display || kept.what == Held::GraphUntilLater => None,
            (_, Keeping::Summed) if kept.is_trained_through => None,
            (Held::Tensor, _) => Some(
                self.moved(kept, ".cpu()")
                    .unwrap_or_else(|| Change::Unsure(self.suffixed(kept.span, ".cpu()").into(), MEETS_GPU)),
            ),
            (_, Keeping::Collected) if let Some(moved) = self.moved(kept, ".detach().cpu()") => Some(moved),
            _ => Some(self.suffixed(kept.span, ".detach()")),
        };
        Site { span: kept.span, change }
    }

    fn suffixed(&self, span: Span, suffix: &str) -> Change {
        let change = Change::Replace(span, with_suffix(self.program.text(span), suffix));
        if self.record.bundles.contains(&span) { Change::Unsure(change.into(), BUNDLE) } else { change }
    }

    /// Moves a collection to RAM, and with it the others of its loop, such as the labels that it is compared with.
    fn moved(&self, kept: &Kept, suffix: &str) -> Option<Change> {
        let own = self.record.piles.iter().find(|pile| pile.span == kept.span && pile.is_on_gpu)?;
        let piles = self.record.piles.iter().filter(|pile| pile.in_loop == own.in_loop && pile.is_on_gpu);
        let mut changes = vec![self.suffixed(kept.span, suffix)];
        for pile in piles {
            (!pile.meets_gpu).then_some(())?;
            let is_kept_graph =
                self.record.kept.iter().any(|it| it.span == pile.span && it.what != Held::Tensor);
            let other = self.suffixed(pile.span, if is_kept_graph { ".detach().cpu()" } else { ".cpu()" });
            changes.extend((pile.span != kept.span && !changes.contains(&other)).then_some(other));
        }
        Some(Change::All(changes))
    }

    /// A running average is detached as it is computed. State that the step learns through must lose only its past.
    fn cut_state(&self, kept: &Kept) -> Change {
        let (text, statement, holder) =
            (self.program.text(kept.span), self.program.text(kept.statement), &kept.holder);
        let is_computed = with_suffix(text, "") != text;
        let unpacks = statement.split('=').next().is_some_and(|targets| targets.contains(','));
        if is_computed && !unpacks && !kept.is_trained_through {
            return self.suffixed(kept.span, ".detach()");
        }
        // A cut in front of a statement that only stores the state would be overwritten at once.
        let name = holder.rsplit('.').next().unwrap_or_default();
        if names_in(statement).filter(|it| *it == name).count() == 1 {
            let detached = match (unpacks, self.hints.has_lstm) {
                (true, _) => {
                    Change::Replace(kept.statement, format!("{statement}; {holder} = {holder}.detach()"))
                }
                (false, true) => {
                    Change::Replace(kept.span, format!("tuple(part.detach() for part in {text})"))
                }
                (false, false) => self.suffixed(kept.span, ".detach()"),
            };
            let is_sure = !kept.is_trained_through && !unpacks && !self.hints.has_lstm;
            return if is_sure { detached } else { Change::Unsure(detached.into(), STATE) };
        }
        let is_pair = self.hints.has_lstm && !statement.starts_with('(') && !statement.contains(", (");
        let cut = match is_pair {
            true => format!("{holder} = tuple(part.detach() for part in {holder})"),
            false => format!("{holder} = {holder}.detach()"),
        };
        let listing = &self.program.listings[kept.span.listing];
        let blanks = self.hints.listings[kept.span.listing].blanks(listing);
        let is_held = |ends: &[usize]| ends.iter().any(|&end| listing.text[..end].ends_with(holder));
        let cut = if is_held(&blanks.none) { format!("if {holder} is not None: {cut}") } else { cut };
        let is_unclear = is_pair && self.hints.has_single_state || is_computed && unpacks;
        let mut loops = self.hints.loops_around(self.program, kept.statement).iter();
        let is_sure = !is_unclear
            && !is_held(&blanks.zero)
            && loops.all(|&at| at == kept.in_loop || self.record.loops[at].steps);
        let change = Change::Before(kept.statement, cut);
        if is_sure { change } else { Change::Unsure(change.into(), STATE) }
    }
}

/// `expression` with a method call after it, in brackets if it needs them.
fn with_suffix(expression: &str, suffix: &str) -> String {
    let mut depth = 0;
    let has_operator = expression.chars().any(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth == 0 && " +-*/@%<>=".contains(c)
    });
    if has_operator { format!("({expression}){suffix}") } else { format!("{expression}{suffix}") }
}
