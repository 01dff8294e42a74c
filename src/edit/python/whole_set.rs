//! Passes a set through the model in batches, where the code passes all of it at once.

use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

use super::calls::name_of;
use super::{Module, holds};
use crate::edit::splice::Splice;
use crate::edit::{Editor, Obstacle};
use crate::source::record::{Grad, Split};

/// Only one tensor has these, and only such outputs can be joined.
const TENSOR_METHODS: [&str; 9] =
    ["argmax", "max", "softmax", "sigmoid", "squeeze", "view", "reshape", "cpu", "detach"];

impl Editor<'_> {
    /// `None` if no set goes in whole.
    pub(in crate::edit) fn in_batches(&self, size: u64) -> Option<Result<Vec<Splice>, Obstacle>> {
        let (_, whole) = self.known.sites.iter().find(|(fact, _)| *fact == "code.eval_whole_set")?;
        let splices = || {
            let (site, module) = (self.modules.site(whole.span)?, self.modules.get(whole.span.listing)?);
            let Some(pass) = self.program.record.passes.iter().find(|pass| pass.span == whole.span) else {
                // It is a loader's `batch_size`.
                let loader = module.statements().into_iter().rfind(|it| holds(*it, site.range.start));
                if loader.is_some_and(|it| module.source(it).contains("collate_fn")) {
                    let place = site.place();
                    return Err(format!(
                        "the loader at {place} may pad each batch, so the result may change"
                    ));
                }
                return Ok(vec![Splice::replace(&site, &size.to_string())]);
            };
            // In training mode BatchNorm would see other batches, and with autograd nothing would be freed.
            let is_plain = pass.grad == Grad::Off && pass.mode == Some(Split::Evaluation);
            let torch = self.program.listings[whole.span.listing].torch_name();
            let joined = module.joined(site.range.start, size, torch).filter(|_| is_plain);
            let joined = joined.ok_or_else(|| {
                format!(
                    "the call at {} is not plainly from one tensor to one, in eval mode and without autograd",
                    site.place()
                )
            })?;
            let import = module.import(torch, site.range.start)?;
            Ok(import.into_iter().chain([Splice::replace(&site, &joined)]).collect())
        };
        Some(splices())
    }
}

impl Module {
    /// For `NAME = model(inputs)`, whose inputs may be moved on their way in.
    fn joined(&self, call_at: usize, size: u64, torch: &str) -> Option<String> {
        let mut assignments = self.statements().into_iter().filter_map(Stmt::as_assign_stmt);
        let assignment = assignments.find(|it| usize::from(it.value.start()) == call_at)?;
        let (call, [Expr::Name(output)]) = (assignment.value.as_call_expr()?, &assignment.targets[..]) else {
            return None;
        };
        let [argument] = &*call.arguments.args else { return None };
        let inputs = match argument.as_call_expr().filter(|it| ["to", "cuda"].contains(&name_of(it))) {
            Some(moved) => &*moved.func.as_attribute_expr()?.value,
            None => argument,
        };
        let later = &self.text.content[assignment.end().into()..];
        let is_tensor =
            TENSOR_METHODS.iter().any(|method| later.contains(&format!("{}.{method}(", output.id)));
        (is_tensor && inputs.is_name_expr() && call.arguments.keywords.is_empty()).then_some(())?;
        let (model, inputs) = (self.source(&*call.func), self.source(inputs));
        let moved = self.source(argument).strip_prefix(inputs)?;
        Some(format!("{torch}.cat([{model}(part{moved}) for part in {inputs}.split({size})])"))
    }
}
