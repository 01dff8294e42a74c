//! The card's account, as a report shows it.

use super::card::{self, Card};
use crate::fact::Facts;
use crate::report::{MemoryAccount, MemoryPart, PartKind};
use crate::size::MIB;

const MAX_NAMED_PROCESSES: usize = 3;
/// Below this, what the message leaves unexplained is rounding and the driver's own use.
const NEGLIGIBLE: u64 = 32 * MIB;

pub fn account(card: &Card, facts: &Facts) -> Option<MemoryAccount> {
    let total = card.total.filter(|&total| total > 0)?;
    let mut parts = if card.unified { unified(card, total)? } else { device(card)? };
    parts.retain(|part| part.bytes > 0 || part.kind == PartKind::Free);
    Some(MemoryAccount {
        total,
        parts,
        tensors: card.live.or(card.reserved).map(|live| split(live, facts)).unwrap_or_default(),
        overcommitted: card.overcommitted,
        requested: card.tried,
        short_by: card.short_by(),
    })
}

fn device(card: &Card) -> Option<Vec<MemoryPart>> {
    let mut parts = vec![
        part(
            PartKind::Tensors,
            "tensors",
            card.live?,
            "Weights, activations and every other tensor that your program still refers to.",
        ),
        part(
            PartKind::PrivatePools,
            "private pools",
            card.private_pools.unwrap_or(0),
            "Idle memory that CUDA graphs keep for their replays.",
        ),
        part(
            PartKind::Cached,
            "cached",
            card.cached.unwrap_or(0),
            "Gaps that PyTorch keeps between live tensors. It had already given back all that it could.",
        ),
    ];
    // The driver's figures are read at another moment, so they are held to what the card has left.
    let mut left = card.outside.unwrap_or(0);
    let mut take = |bytes: u64| {
        let taken = bytes.min(left);
        left -= taken;
        taken
    };
    if let Some(own) = card.own_outside {
        let about =
            "Held by this process outside PyTorch: the CUDA context, libraries, and any other framework.";
        parts.push(part(PartKind::ThisProcess, "outside PyTorch", take(own), about));
    }
    let named =
        if card.others.len() > MAX_NAMED_PROCESSES { MAX_NAMED_PROCESSES - 1 } else { card.others.len() };
    let (largest, rest) = card.others.split_at(named);
    for (pid, used) in largest {
        let about = "Held by another process on the same GPU.";
        parts.push(part(PartKind::OtherProcess, &format!("process {pid}"), take(*used), about));
    }
    let label = format!("{} more processes", rest.len());
    parts.push(part(
        PartKind::OtherProcess,
        &label,
        take(card::sum(rest)),
        "Held by further processes on the same GPU.",
    ));
    match card.own_outside {
        Some(_) if left < NEGLIGIBLE => {
            parts
                .iter_mut()
                .filter(|part| part.kind == PartKind::ThisProcess)
                .for_each(|part| part.bytes += left);
        }
        Some(_) => parts.push(part(
            PartKind::Outside,
            "unlisted",
            left,
            "Held by the driver, a desktop, or processes in another container.",
        )),
        None => parts.push(part(
            PartKind::Outside,
            "outside PyTorch",
            left,
            "The CUDA context, other libraries or other programs; this message does not say which.",
        )),
    }
    parts.extend(
        card.free.map(|free| {
            part(PartKind::Free, "free", free, "Free on the whole device, just after the failure.")
        }),
    );
    // Without the free figure, the remainder could be anyone's.
    (card.free.is_some() || card.overcommitted).then_some(parts)
}

fn unified(card: &Card, limit: u64) -> Option<Vec<MemoryPart>> {
    let held = card.reserved.or(card.allocated)?;
    let own = card.this_process.unwrap_or(held);
    Some(vec![
        part(PartKind::Tensors, "tensors and cache", held, "What PyTorch's allocator holds, in use or idle."),
        part(
            PartKind::ThisProcess,
            "other Metal memory",
            own.saturating_sub(held),
            "Held by this process outside the allocator, such as compiled graphs. It is not other programs.",
        ),
        part(
            PartKind::Free,
            "left under the limit",
            limit.saturating_sub(own),
            "The limit is a multiple of what Metal recommends, and usually above the Mac's RAM.",
        ),
    ])
}

/// Splits the live tensors by the model's size. Sharded or offloaded models do not add up, and get no split.
fn split(live: u64, facts: &Facts) -> Vec<MemoryPart> {
    let size = |name| facts.number(name).map(|bytes| bytes as u64);
    let is_needed = size("held.total").is_none();
    let Some(weights) = size("model.weights").filter(|&weights| is_needed && weights <= live) else {
        return Vec::new();
    };
    let stepped =
        facts.number("step").is_some_and(|step| step >= 1.0) && facts.text("phase") != Some("generation");
    let pass = facts.text("pass").or(facts.text("phase"));
    let gradients = size("model.gradients").filter(|_| matches!(pass, Some("backward" | "optimizer_step")));
    let state = size("model.optimizer_state").filter(|_| stepped);
    let known = weights.saturating_add(gradients.unwrap_or(0)).saturating_add(state.unwrap_or(0));
    let Some(rest) = live.checked_sub(known).filter(|_| pass != Some("load")) else { return Vec::new() };
    let mut parts = vec![
        part(PartKind::Weights, "weights", weights, "The model's parameters."),
        part(
            PartKind::Gradients,
            "gradients",
            gradients.unwrap_or(0),
            "One value for each trained parameter, once the backward pass is done.",
        ),
        part(
            PartKind::OptimizerState,
            "optimizer state",
            state.unwrap_or(0),
            "The optimizer's running averages.",
        ),
        part(
            PartKind::Rest,
            "activations and the rest",
            rest,
            "What the forward pass saves for the backward pass, and every other tensor.",
        ),
    ];
    parts.retain(|part| part.bytes > 0);
    parts.into_iter().map(|part| MemoryPart { estimate: true, ..part }).collect()
}

fn part(kind: PartKind, label: &str, bytes: u64, about: &str) -> MemoryPart {
    MemoryPart { kind, label: label.to_owned(), bytes, about: about.to_owned(), estimate: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fact::Value;
    use crate::parse::failure::Failure;
    use crate::size::GIB;

    fn shares(parts: &[MemoryPart]) -> Vec<(&str, u64)> {
        parts.iter().map(|part| (part.label.as_str(), part.bytes / GIB)).collect()
    }

    #[test]
    fn the_parts_add_up_and_the_tensors_split_by_the_models_size() {
        let failure = Failure {
            capacity: Some(40 * GIB),
            free: Some(GIB),
            allocated: Some(20 * GIB),
            reserved: Some(22 * GIB),
            this_process: Some(23 * GIB),
            processes: vec![(7, 12 * GIB)],
            ..Failure::default()
        };
        let mut facts = Facts::default();
        facts.derive("model.weights", Value::size(2 * GIB), &[]);
        facts.derive("model.optimizer_state", Value::size(4 * GIB), &[]);
        facts.derive("step", Value::Number(9.0), &[]);
        let account = account(&Card::of(&failure, &facts), &facts).unwrap();
        assert_eq!(
            shares(&account.parts),
            [
                ("tensors", 20),
                ("cached", 2),
                ("outside PyTorch", 1),
                ("process 7", 12),
                ("unlisted", 4),
                ("free", 1)
            ]
        );
        assert_eq!(
            shares(&account.tensors),
            [("weights", 2), ("optimizer state", 4), ("activations and the rest", 14)]
        );
        assert!(account.tensors.iter().all(|part| part.estimate));
    }
}
