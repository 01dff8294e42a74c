//! The phrases that formats share, free of any markup.

use crate::place::Place;
use crate::report::{
    Advice, Cause, Change, Claim, Estimate, Event, Fix, Holder, HolderKind, Incident, Location, ModuleCall,
    NextStep, Outcome, Question, Report, Snapshot, Summary, Trend, Unconfirmed,
};
use crate::size::{show, show_count, show_roughly, show_shape};

/// More lines than this are cited as the span from the first to the last.
const MOST_LINES_LISTED: usize = 3;

/// The event that was diagnosed.
pub fn primary(incident: &Incident) -> Option<&Event> {
    incident.events.get(incident.primary_event).or(incident.events.first())
}

/// The file in which a bare line number is understood to be.
pub fn home(incident: &Incident) -> &str {
    primary(incident).map_or("", |event| &event.file)
}

/// The first cause, unless the input cannot decide.
pub fn answer(causes: &[Cause]) -> Option<&Cause> {
    causes.first().filter(|cause| cause.is_likely())
}

/// The causes of a failure or of an unconfirmed crash, with the advice that goes with them.
pub struct Diagnosis<'a> {
    pub causes: &'a [Cause],
    pub wont_help: &'a [Advice],
    pub next_step: Option<&'a NextStep>,
    pub questions: &'a [Question],
    /// The file in which a bare line number is understood to be.
    pub home: &'a str,
}

impl<'a> Diagnosis<'a> {
    pub fn of(incident: &'a Incident) -> Self {
        let Incident { causes, wont_help, next_step, questions, .. } = incident;
        Self { causes, wont_help, next_step: next_step.as_ref(), questions, home: home(incident) }
    }

    pub fn of_unconfirmed(report: &'a Report) -> Option<Self> {
        let Unconfirmed { file, wont_help, next_step, questions, .. } = report.unconfirmed.as_ref()?;
        Some(Self { causes: &report.risks, wont_help, next_step: next_step.as_ref(), questions, home: file })
    }
}

/// "1 rank", "8 ranks".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", show_count(count), if count == 1 { "" } else { "s" })
}

/// `text` on one line, cut to at most `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.chars().nth(limit) {
        Some(_) => line.chars().take(limit.saturating_sub(1)).collect::<String>().trim_end().to_owned() + "…",
        None => line,
    }
}

pub fn place(file: &str, cell: Option<u32>, line: u64) -> String {
    Place { file: file.into(), cell, line }.to_string()
}

pub fn event_place(event: &Event) -> String {
    place(&event.file, event.cell, event.line)
}

pub fn location(location: &Location) -> String {
    location.line.map_or_else(|| location.file.clone(), |line| place(&location.file, None, line.into()))
}

/// "blocks.5.attn (Attention), layer 38 of 86, given 8 × 4096 × 384 float32".
pub fn module(call: &ModuleCall) -> String {
    let mut text =
        call.name.as_ref().map_or_else(|| call.class.clone(), |name| format!("{name} ({})", call.class));
    text.extend(call.layer.zip(call.layers).map(|(layer, layers)| format!(", layer {layer} of {layers}")));
    let inputs = call.inputs.iter().filter(|input| !input.shape.is_empty());
    let inputs: Vec<_> =
        inputs.map(|input| format!("{} {}", show_shape(&input.shape), input.dtype)).collect();
    text.extend((!inputs.is_empty()).then(|| format!(", given {}", inputs.join(" and "))));
    clip(&text, 300)
}

/// The lines that a claim rests on: "lines 46, 61" in `home`, and "train.py:12" elsewhere.
pub fn citation(claim: &Claim, home: &str) -> String {
    let first = claim.file.as_deref().zip(claim.line).map(|(file, line)| ((file, claim.cell), line));
    // A snippet's own line must stand out, so that a terminal or an editor can jump to it.
    let related = claim.related.iter().filter(|_| claim.snippet.is_none());
    let mut groups: Vec<(_, Vec<u64>)> = Vec::new();
    for (key, line) in first.into_iter().chain(related.map(|other| ((&*other.file, other.cell), other.line)))
    {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, lines)) => lines.push(line),
            None => groups.push((key, vec![line])),
        }
    }
    let cited = groups.into_iter().take(2).map(|((file, cell), lines)| lines_in(file, cell, lines, home));
    cited.collect::<Vec<_>>().join("; ")
}

pub const CHANGED: &str = "Changed since the run that worked";

/// The line that holds a change's new value.
pub fn change_citation(change: &Change, home: &str) -> String {
    let place = change.file.as_deref().zip(change.line);
    place.map(|(file, line)| lines_in(file, None, vec![line], home)).unwrap_or_default()
}

pub fn trend_citation(trend: &Trend, home: &str) -> String {
    let lines: Vec<u64> = trend.points.iter().map(|point| point.line).filter(|&line| line > 0).collect();
    if lines.is_empty() { String::new() } else { lines_in(&trend.file, None, lines, home) }
}

/// What a holder holds.
pub fn holding(holder: &Holder) -> String {
    let tensors = holder.count.map(|count| counted(count, "tensor"));
    match holder.kind {
        HolderKind::Weights => "weights".into(),
        HolderKind::Gradients => "gradients".into(),
        HolderKind::OptimizerState => "optimizer state".into(),
        HolderKind::Activations => "the step under way".into(),
        HolderKind::Graph => {
            "graphs of earlier steps".to_owned() + &tensors.map(|it| format!(", in {it}")).unwrap_or_default()
        }
        HolderKind::Tensors if holder.label().is_none() => "other tensors".into(),
        HolderKind::Unknown if holder.label().is_none() => "not accounted for".into(),
        HolderKind::Tensors | HolderKind::Unknown => tensors.unwrap_or_else(|| "tensors".into()),
    }
}

pub fn lines_in(file: &str, cell: Option<u32>, mut lines: Vec<u64>, home: &str) -> String {
    lines.sort_unstable();
    lines.dedup();
    let numbers = match lines.as_slice() {
        [first, .., last] if lines.len() > MOST_LINES_LISTED => format!("{first}-{last}"),
        _ => ranges(&lines).join(", "),
    };
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    match (file == home, cell) {
        (true, None) => format!("{noun} {numbers}"),
        (true, Some(cell)) => format!("cell {cell}, {noun} {numbers}"),
        (false, None) => format!("{file}:{numbers}"),
        (false, Some(cell)) => format!("{file}, cell {cell}, {noun} {numbers}"),
    }
}

/// Ascending numbers with each run joined: "0-3", "6".
fn ranges(numbers: &[u64]) -> Vec<String> {
    let show = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u64::to_string).collect(),
    };
    numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(show).collect()
}

fn ranks(ranks: &[u32]) -> String {
    let runs = ranges(&ranks.iter().copied().map(u64::from).collect::<Vec<_>>());
    match ranks {
        [only] => format!("rank {only}"),
        _ if runs.len() <= 4 => format!("ranks {}", runs.join(", ")),
        _ => format!("{} ranks ({}, …)", ranks.len(), runs[..4].join(", ")),
    }
}

/// How often and on which ranks it happened, and whether the job went on. Nothing for a plain crash.
pub fn extent(incident: &Incident) -> Option<String> {
    let mut parts = Vec::new();
    if incident.outcome == Outcome::Survived {
        parts.push("the error was caught, and the job went on".to_owned());
    }
    // A crash often prints its message twice, which tells the user nothing.
    let usual =
        incident.ranks.len().max(1) as u64 * if incident.outcome == Outcome::Survived { 1 } else { 2 };
    let times = (incident.count > usual).then(|| counted(incident.count, "time"));
    match (times, incident.ranks.is_empty()) {
        (Some(times), true) => parts.push(format!("printed {times}")),
        (Some(times), false) => parts.push(format!("printed {times} by {}", ranks(&incident.ranks))),
        (None, false) => parts.push(format!("on {}", ranks(&incident.ranks))),
        (None, true) => {}
    }
    if let Some(rank) = incident.first_rank.filter(|_| incident.ranks.len() > 1) {
        let event = incident.events.iter().find(|event| event.rank == Some(rank));
        let host = event.and_then(|event| event.host.as_ref()).map(|host| format!(" on {host}"));
        parts.push(format!("rank {rank}{} failed first", host.unwrap_or_default()));
    }
    if !incident.differing_ranks.is_empty() {
        let verb = if incident.differing_ranks.len() == 1 { "differs" } else { "differ" };
        parts.push(format!("{} {verb} from the rest", ranks(&incident.differing_ranks)));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// The failed request, by how much it missed, and the tensor that it fits.
pub fn request(incident: &Incident) -> Option<String> {
    let account = incident.memory.as_ref();
    let tried = account.and_then(|account| account.requested).or(primary(incident)?.tried)?;
    let mut phrase = show(tried);
    match account {
        Some(account) if tried > account.total => phrase += " (more than the whole device)",
        Some(account) => {
            let missed = account.short_by.filter(|missed| *missed > 0);
            phrase.extend(missed.map(|missed| format!(" ({} short)", show(missed))));
        }
        None => {}
    }
    if let Some(tensor) = &incident.tensor {
        phrase += &format!(", which {} {}", if tensor.solved { "would fit" } else { "fits" }, tensor.text);
    }
    Some(phrase)
}

/// The figures that an event states, besides its request.
pub fn event_figures(event: &Event) -> Option<String> {
    figures(&[
        ("capacity", event.capacity),
        ("limit", event.allowed),
        ("allocated", event.allocated),
        ("reserved", event.reserved),
        ("free", event.free),
    ])
}

/// Whether an incident already shows this snapshot's holders.
pub fn is_shown_above(snapshot: &Snapshot, report: &Report) -> bool {
    report.incidents.first().is_some_and(|it| !it.holders.is_empty() && it.holders == snapshot.holders)
}

/// The device that failed comes first, and then those that keep or hold most.
pub fn ranked_snapshots(report: &Report) -> Vec<&Snapshot> {
    let mut snapshots: Vec<_> = report.snapshots.iter().collect();
    snapshots.sort_by_key(|snapshot| {
        let most = snapshot.timeline.iter().max().unwrap_or(&snapshot.allocated);
        std::cmp::Reverse((
            is_shown_above(snapshot, report),
            snapshot.failed(),
            snapshot.holders.iter().any(Holder::is_kept),
            *most,
        ))
    });
    snapshots
}

/// Which device it is, and at which moment.
pub fn snapshot_title(snapshot: &Snapshot) -> String {
    let when = match &snapshot.failure {
        Some(failure) if failure.survived => "at a failure that the job survived",
        Some(_) => "at the failure",
        None => "as dumped",
    };
    format!("GPU {} in {}, {when}", snapshot.device, snapshot.file)
}

/// The totals at that moment.
pub fn snapshot_figures(snapshot: &Snapshot) -> String {
    let failure = snapshot.failure.as_ref();
    let figures = figures(&[
        ("allocated", Some(failure.map_or(snapshot.allocated, |it| it.allocated))),
        ("reserved", Some(failure.map_or(snapshot.reserved, |it| it.reserved))),
        ("free", failure.map(|it| it.free)),
        ("asked for", failure.map(|it| it.tried)),
    ]);
    figures.unwrap_or_default()
}

/// The timeline in words.
pub fn snapshot_course(snapshot: &Snapshot) -> Option<String> {
    let (first, peak) = (snapshot.timeline.first()?, snapshot.timeline.iter().max()?);
    Some(format!("live tensors start at {} and peak at {}", show(*first), show(*peak)))
}

pub fn summary_figures(summary: &Summary) -> Option<String> {
    figures(&[
        ("allocated", summary.allocated),
        ("at its peak", summary.peak_allocated),
        ("reserved", summary.reserved),
        ("non-releasable", summary.non_releasable),
    ])
}

fn figures(named: &[(&str, Option<u64>)]) -> Option<String> {
    let known = named.iter().filter_map(|(name, bytes)| Some(format!("{name} {}", show((*bytes)?))));
    Some(known.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

/// The last table of each device, and how many that device has.
pub fn last_summaries(summaries: &[Summary]) -> Vec<(&Summary, u64)> {
    let mut last = std::collections::BTreeMap::new();
    for summary in summaries {
        let count = last.get(&summary.device).map_or(0, |(_, count)| *count);
        last.insert(summary.device, (summary, count + 1));
    }
    last.into_values().collect()
}

pub fn summary_title(summary: &Summary, count: u64) -> String {
    let device = summary.device.map(|device| format!(" of GPU {device}")).unwrap_or_default();
    let series = if count > 1 { format!(", the last of {count}") } else { String::new() };
    format!("Memory summary{device}{series}")
}

/// A fix with what it saves and costs in brackets. A format marks up the `text` and each `term`.
pub fn fix(fix: &Fix, text: impl Fn(&str) -> String, term: impl Fn(&str) -> String) -> String {
    let saves =
        fix.saves.filter(|bytes| *bytes > 0).map(|bytes| term(&format!("saves about {}", show(bytes))));
    let cost = if fix.for_training { "changes training" } else { "changes results" };
    let terms = saves.into_iter().chain(fix.changes_training.then(|| term(cost)));
    let terms = terms.collect::<Vec<_>>().join("; ");
    let ends_in_aside =
        |open: &&str| open.rsplit_once(" (").is_some_and(|(_, aside)| !aside.contains(['(', ')']));
    match fix.text.strip_suffix(')').filter(ends_in_aside) {
        _ if terms.is_empty() => text(&fix.text),
        Some(open) => format!("{}; {terms})", text(open)),
        None => format!("{} ({terms})", text(&fix.text)),
    }
}

pub fn plain_fix(fix: &Fix) -> String {
    self::fix(fix, str::to_owned, str::to_owned)
}

/// The heading for that many errors that only follow from a failure.
pub fn fallout(count: usize) -> String {
    match count {
        1 => "an error that is only fallout".to_owned(),
        _ => format!("{count} errors that are only fallout"),
    }
}

/// The flag that answers a question, as a shell takes it.
pub fn fact_flag(question: &Question) -> String {
    let quote = if question.example.contains(' ') { "'" } else { "" };
    format!("--fact {}={quote}{}{quote}", question.fact, question.example)
}

/// The heading for a failure whose cause is open.
pub fn undecided(causes: &[Cause]) -> &'static str {
    match causes.len() {
        0 => "Can't tell yet: the input shows the failure, but not its cause",
        1 => "Can't tell yet: there is one candidate, on weak evidence",
        _ => "Can't tell yet: the input fits more than one cause",
    }
}

/// Beside a crash, the estimate is a detail.
pub fn shown_estimate(report: &Report, verbose: bool) -> Option<&Estimate> {
    report
        .estimate
        .as_ref()
        .filter(|_| verbose || report.incidents.is_empty() && report.unconfirmed.is_none())
}

pub fn estimate_title(estimate: &Estimate) -> String {
    format!("Estimate for one GPU: {}", clip(&estimate.subject, 200))
}

/// The parts that take any memory.
pub fn estimate_parts(estimate: &Estimate) -> Vec<String> {
    let parts = [
        ("weights", estimate.weights),
        ("gradients", estimate.gradients),
        ("optimizer state", estimate.optimizer),
        ("activations", estimate.activations),
        ("logits", estimate.logits),
        ("KV cache", estimate.kv_cache),
        ("buffers", estimate.buffers),
    ];
    let taken = parts.into_iter().filter(|(_, bytes)| *bytes > 0);
    taken.map(|(label, bytes)| format!("{label} {}", show_roughly(bytes))).collect()
}

/// The one sentence for a report without an incident.
pub fn no_failure(report: &Report, code_only: bool) -> String {
    let risks = counted(report.risks.len() as u64, "risk");
    if code_only {
        return if report.risks.is_empty() {
            "No memory risks found.".into()
        } else {
            format!("Found {risks}.")
        };
    }
    if let Some(crash) = &report.unconfirmed {
        return format!("{}.", crash.headline);
    }
    let caught = report.summaries.iter().filter_map(|summary| summary.ooms).max().unwrap_or_default();
    let mut sentence = match (caught, report.risks.is_empty()) {
        (0, true) => "No out-of-memory failure found".to_owned(),
        (0, false) => format!("No out-of-memory failure found, but the input shows {risks}"),
        _ => format!(
            "No failure message found, but the table counts {}",
            counted(caught, "out-of-memory error")
        ),
    };
    if let Some(exception) = &report.last_exception {
        let message = clip(&exception.message, 120);
        let colon = if message.is_empty() { "" } else { ": " };
        let place = place(&exception.file, exception.cell, exception.line);
        sentence += &format!("; the log ends with {}{colon}{message} ({place})", exception.name);
    }
    clip(&sentence, 500) + "."
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Reference;

    fn claim(lines: &[(&str, u64)]) -> Claim {
        let related =
            lines[1..].iter().map(|&(file, line)| Reference { file: file.into(), line, cell: None });
        Claim {
            file: Some(lines[0].0.into()),
            line: Some(lines[0].1),
            related: related.collect(),
            ..Claim::default()
        }
    }

    #[test]
    fn cites_lines_of_the_log_by_number_and_others_by_name() {
        assert_eq!(citation(&claim(&[("a", 61), ("a", 46), ("a", 61)]), "a"), "lines 46, 61");
        assert_eq!(citation(&claim(&[("a", 1), ("a", 5), ("a", 9), ("a", 30)]), "a"), "lines 1-30");
        assert_eq!(citation(&claim(&[("smi.txt", 9), ("a", 3)]), "a"), "smi.txt:9; line 3");
        assert_eq!(citation(&Claim::default(), "a"), "");
    }

    #[test]
    fn tells_the_extent_only_when_there_is_one() {
        assert_eq!(extent(&Incident { count: 1, ..Incident::default() }), None);
        let many = Incident {
            count: 5,
            ranks: vec![0, 1, 2, 3, 6],
            first_rank: Some(2),
            differing_ranks: vec![6],
            ..Incident::default()
        };
        assert_eq!(
            extent(&many).unwrap(),
            "on ranks 0-3, 6; rank 2 failed first; rank 6 differs from the rest"
        );
        let storm = Incident { count: 200_000, outcome: Outcome::Survived, ..Incident::default() };
        assert_eq!(
            extent(&storm).unwrap(),
            "the error was caught, and the job went on; printed 200,000 times"
        );
    }

    #[test]
    fn a_fix_has_one_pair_of_brackets() {
        let shown = |text: &str| {
            let costly =
                Fix { text: text.into(), changes_training: true, for_training: true, ..Fix::default() };
            plain_fix(&costly)
        };
        assert_eq!(shown("Crop (a quarter)"), "Crop (a quarter; changes training)");
        assert_eq!(shown("Crop (fast), or call half()"), "Crop (fast), or call half() (changes training)");
    }

    #[test]
    fn clips_on_a_character() {
        assert_eq!(clip("größer\n als", 5), "größ…");
        assert_eq!(clip("a  b", 3), "a b");
    }
}
