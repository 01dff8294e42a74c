//! Replaces attention that is written out, without a mask or a bias, by PyTorch's fused function.

use ruff_python_ast::{Expr, Operator, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::calls::name_of;
use super::{Module, expressions, holds};
use crate::edit::splice::Splice;
use crate::edit::{Editor, Obstacle};
use crate::parse::words::contains_any;
use crate::source::names_in;

const FUSED: &str = "nn.functional.scaled_dot_product_attention";
const REMARK: &str = "# The fused function never stores the scores.";

impl Editor<'_> {
    pub(in crate::edit) fn fuse_attention(&self) -> Result<Vec<Splice>, Obstacle> {
        let mut sites = self.known.sites.iter().filter(|(fact, _)| *fact == "code.manual_attention");
        let (_, first) = sites.next().ok_or("the code that computes the attention was not given")?;
        let (site, module) = (self.modules.site(first.span)?, self.modules.get(first.span.listing)?);
        let functions = module.statements().into_iter().filter_map(Stmt::as_function_def_stmt);
        let function = functions.rev().find(|it| holds(*it, site.range.start));
        // The fused kernels need a dimension for the heads.
        let function =
            function.filter(|it| contains_any(&module.source(*it).to_lowercase(), &["head", "self.h,"]));
        let torch = self.program.listings[first.span.listing].torch_name();
        let splices = function.and_then(|it| {
            (0..it.body.len()).find_map(|at| {
                module.fuse(&it.body[at..], torch).or_else(|| module.fuse_inline(&it.body[at..], torch))
            })
        });
        let splices = splices
            .ok_or_else(|| format!("the attention at {} is more than the plain formula", site.place()))?;
        Ok(module.import(torch, site.range.start)?.into_iter().chain(splices).collect())
    }
}

/// The two factors of `a @ b` or `matmul(a, b)`.
fn product(expression: &Expr) -> Option<(&Expr, &Expr)> {
    match expression {
        Expr::BinOp(it) if it.op == Operator::MatMult => Some((&it.left, &it.right)),
        Expr::Call(call) if let ("matmul", [left, right]) = (name_of(call), &*call.arguments.args) => {
            Some((left, right))
        }
        _ => None,
    }
}

fn assignment(statement: &Stmt) -> Option<(&str, &Expr)> {
    let assign = statement.as_assign_stmt()?;
    let [Expr::Name(name)] = &assign.targets[..] else { return None };
    Some((&name.id, &assign.value))
}

impl Module {
    /// `body` opens with the scores. Their softmax, perhaps dropout, and the product with the values must follow.
    fn fuse(&self, body: &[Stmt], torch: &str) -> Option<Vec<Splice>> {
        let ((scores, formula), (weights, softmax)) = (assignment(body.first()?)?, assignment(body.get(1)?)?);
        let (queries, keys, scale) = self.scores(formula)?;
        self.is_softmax_of(softmax, scores).then_some(())?;
        let dropout = assignment(body.get(2)?).filter(|(name, _)| *name == weights).and_then(|(_, call)| {
            let layer = self.source(call).strip_suffix(&format!("({weights})"))?;
            self.text.content.contains(&format!("{layer} = nn.Dropout(")).then_some(layer)
        });
        let (replaced, [user, rest @ ..]) = body.split_at(2 + usize::from(dropout.is_some())) else {
            return None;
        };
        let (applied, values) = expressions(user).into_iter().find_map(|it| {
            let (left, right) = product(it)?;
            (self.source(left) == weights && right.is_name_expr()).then(|| (it, self.source(right)))
        })?;
        let uses = |text: &str| names_in(text).filter(|name| [scores, weights].contains(name)).count();
        (uses(self.source(user)) == 1 && rest.iter().all(|it| uses(self.source(it)) == 0)).then_some(())?;

        let rate = dropout.map(|layer| format!("dropout_p = {layer}.p if {layer}.training else 0.0"));
        let passed = if rate.is_some() { ", dropout_p=dropout_p" } else { "" };
        let fused =
            format!("{weights} = {torch}.{FUSED}({queries}, {keys}, {values}{passed}, scale={scale})");
        let lines = [REMARK.to_owned()].into_iter().chain(rate).chain([fused]);
        let site = |range: TextRange| self.text.site(range.into());
        let splices = replaced
            .iter()
            .zip(lines)
            .map(|(statement, line)| Splice::replace(&site(statement.range()), &line));
        Some(splices.chain([Splice::replace(&site(applied.range()), weights)]).collect())
    }

    /// The same where the softmax stands within the product.
    fn fuse_inline(&self, body: &[Stmt], torch: &str) -> Option<Vec<Splice>> {
        let [first, user, ..] = body else { return None };
        let (scores, formula) = assignment(first)?;
        let (queries, keys, scale) = self.scores(formula)?;
        let (applied, values) = expressions(user).into_iter().find_map(|it| {
            let (left, right) = product(it)?;
            (self.is_softmax_of(left, scores) && right.is_name_expr()).then(|| (it, self.source(right)))
        })?;
        let uses = body[1..].iter().flat_map(|it| names_in(self.source(it))).filter(|name| *name == scores);
        let fused = format!("{torch}.{FUSED}({queries}, {keys}, {values}, scale={scale})");
        let replace = |range: TextRange, new: &str| Splice::replace(&self.text.site(range.into()), new);
        (uses.count() == 1).then(|| vec![replace(first.range(), REMARK), replace(applied.range(), &fused)])
    }

    fn is_softmax_of(&self, expression: &Expr, scores: &str) -> bool {
        let written = self.source(expression).replace(' ', "").replace("dim=", "");
        let function = written.strip_suffix(&format!(".softmax({scores},-1)"));
        written == format!("{scores}.softmax(-1)") || function.is_some_and(|module| !module.contains('('))
    }

    /// The queries, the keys and the factor in `q @ k.transpose(-2, -1)`, scaled or not.
    fn scores(&self, formula: &Expr) -> Option<(&str, &str, String)> {
        let (unscaled, scale) =
            match formula.as_bin_op_expr().map(|it| (it.op, &*it.left, self.source(&*it.right))) {
                Some((Operator::Mult, left, factor)) => (left, factor.to_owned()),
                Some((Operator::Div, left, divisor)) => (left, format!("1 / ({divisor})")),
                _ => (formula, "1.0".to_owned()),
            };
        // A learned temperature is a tensor, which the function does not take.
        let is_learned = self
            .text
            .content
            .contains(&format!("{} = nn.Parameter", scale.trim_start_matches("1 / (").trim_end_matches(')')));
        let (queries, transposed) = product(unscaled).filter(|_| !is_learned && !scale.contains("torch."))?;
        let (keys, axes) = self.source(transposed).split_once(".transpose(")?;
        let is_plain = queries.is_name_expr() && names_in(keys).count() == 1;
        (is_plain && ["-2,-1)", "-1,-2)", "2,3)", "3,2)"].contains(&&*axes.replace(' ', "")))
            .then(|| (self.source(queries), keys, scale))
    }
}
