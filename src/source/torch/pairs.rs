//! Operations that make a value for every pair of rows.

use ruff_python_ast::Operator;

use super::tensors::PRODUCTS;
use crate::source::names::{self, among, mentions};
use crate::source::python::{Call, Value};
use crate::source::record::Sign;
use crate::source::trace::Tracer;
use crate::source::{Origin, Span};

impl Tracer<'_> {
    /// Sees a tensor's method or one of PyTorch's functions. Most are everyday work, and tell only in a paste.
    pub(super) fn note_pairing(&mut self, call: &Call, operands: &[Value]) {
        let is_pairwise = match (call.name(), operands, self.paste()) {
            ("cdist", ..) | ("to_dense", _, Some(_)) => true,
            ("cosine_similarity" | "pairwise_distance" | "sub", [left, right, ..], _) => {
                return self.note_broadcast(Operator::Sub, [left, right], call.span);
            }
            ("einsum", [formula, ..], Some(_)) => formula.text().is_some_and(adds_axes),
            ("repeat_interleave", _, Some(paste)) => paste.contains(".repeat("),
            _ => false,
        };
        if is_pairwise {
            self.see(Sign::AllPairs, call.span);
        }
    }

    /// Sees an operator between two tensors, of which each row may meet every row of the other.
    pub(super) fn note_broadcast(&mut self, operator: Operator, [left, right]: [&Value; 2], span: Span) {
        // A row's statistic, or its position, is one number.
        let is_telling =
            || self.paste().is_some() && !mentions(self.text(span), "mean max min arange pos mask");
        let is_pairwise = match (operator, left.marks.new_axis, right.marks.new_axis) {
            (Operator::Sub, Some(left), Some(right)) => left != right,
            (Operator::Mult | Operator::Add, Some(left), Some(right)) => left != right && is_telling(),
            // Broadcasting adds the other axis.
            (Operator::Sub, Some(1), None) => {
                !right.is_constant()
                    && is_telling()
                    && mentions(self.text(self.frame.statement), "norm( ** pow( abs( square( cosine")
            }
            _ => false,
        };
        if is_pairwise {
            self.see(Sign::AllPairs, span);
        }
    }

    /// Sees a matrix product, and says whether it is that of queries and keys.
    pub(super) fn note_product(&mut self, product: Span) -> bool {
        let text = self.text(product);
        let mut words = names::in_text(text)
            .filter(|word| !word.is_empty() && !among(word, PRODUCTS) && *word != "torch");
        let is_own_transpose =
            words.next() == words.next() && words.next().is_some_and(|word| among(word, "t T transpose"));
        if is_own_transpose && self.origin() == Origin::Paste {
            self.see(Sign::AllPairs, product);
        }
        let mentions = |words: &'static str| {
            text.split(|c: char| !c.is_alphanumeric())
                .take(60)
                .any(|word| among(&word.to_ascii_lowercase(), words))
        };
        mentions("q query queries xq") && mentions("k key keys xk")
    }
}

/// Whether the result of an `einsum` has more axes than any of its inputs.
fn adds_axes(formula: &str) -> bool {
    let axes = |term: &str| term.chars().filter(char::is_ascii_alphabetic).count();
    formula.split_once("->").is_some_and(|(inputs, result)| {
        axes(result) > 2 && inputs.split(',').all(|input| axes(input) < axes(result))
    })
}
