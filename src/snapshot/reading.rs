//! What a reader would otherwise get wrong about a snapshot, or miss.

use super::{Device, Gaps, Moment, Oom};
use crate::report::HolderKind;
use crate::size::{show, show_count};

pub fn reading(device: &Device) -> Vec<String> {
    let moment = device.oom.as_ref().map_or(&device.dump, |oom| &oom.moment);
    let of_failure = device.oom.iter().flat_map(|oom| [Some(pieces(oom)), unwound(oom, &device.dump)]);
    let cache = device.oom.is_none().then(|| cache(&device.dump)).flatten();
    of_failure
        .chain([cache, optimizer_state(device, moment)])
        .chain(missing(device, moment))
        .flatten()
        .collect()
}

fn pieces(Oom { moment, tried, free, .. }: &Oom) -> String {
    let Gaps { total, count, largest } = moment.gaps;
    let (idle, gaps, count) = (total.saturating_add(*free), show(total), show_count(count));
    match () {
        () if idle < *tried => {
            format!(
                "Not fragmentation: the gaps and the free memory together were {}, less than the request.",
                show(idle)
            )
        }
        () if largest < *tried => {
            format!(
                "{gaps} was idle in {count} gaps, and the largest that the request could use was {}.",
                show(largest)
            )
        }
        () => format!(
            "A gap of {} would have held the request; max_split_size_mb keeps large blocks whole.",
            show(largest)
        ),
    }
}

fn unwound(oom: &Oom, dump: &Moment) -> Option<String> {
    (!oom.survived && dump.allocated < oom.moment.allocated / 10 * 9).then(|| {
        let left = show(dump.allocated);
        format!("The dump came after the stack had unwound, with {left} still live, so the trace was replayed to the failure.")
    })
}

fn cache(dump: &Moment) -> Option<String> {
    let whole = dump.reserved.saturating_sub(dump.allocated).saturating_sub(dump.gaps.total);
    (whole > dump.reserved / 4).then(|| {
        format!(
            "{} of what is reserved is wholly free segments: that is cache, not fragmentation.",
            show(whole)
        )
    })
}

fn held(moment: &Moment, is_wanted: impl Fn(HolderKind, bool) -> bool) -> u64 {
    super::total(moment.holders.iter().filter(|it| is_wanted(it.kind, it.file.is_some())).map(|it| it.bytes))
}

fn optimizer_state(device: &Device, moment: &Moment) -> Option<String> {
    let state = held(moment, |kind, _| kind == HolderKind::OptimizerState);
    let start = *device.trace.as_ref()?.timeline.first()?;
    (state > moment.allocated / 10 && start.saturating_add(state / 2) < moment.allocated).then(|| {
        format!(
            "The optimizer's {} appears once, in its first step, and stays: that rise is no leak.",
            show(state)
        )
    })
}

fn missing(device: &Device, moment: &Moment) -> [Option<String>; 2] {
    let unknown = held(moment, |kind, has_line| kind == HolderKind::Unknown && !has_line);
    if device.trace.is_none() && unknown == moment.allocated {
        let advice = "Call `torch.cuda.memory._record_memory_history()` before building the model.";
        return [Some(format!("It has no stacks and no trace. {advice}")), None];
    }
    let older = format!(
        "{} has no line of yours. What is older than the recording is usually the weights.",
        show(unknown)
    );
    let still = "It has no trace, so it cannot show how memory moved.";
    [(unknown > moment.allocated / 4).then_some(older), device.trace.is_none().then(|| still.to_owned())]
}
