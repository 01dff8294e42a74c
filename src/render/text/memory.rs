//! Pictures of memory: the device's bar, the trend, the other GPUs, and a table's reading.

use colored::Color;

use super::page::{Page, Tone, cut_end, cut_start};
use crate::render::words;
use crate::report::{Estimate, Gpu, Holder, MemoryAccount, MemoryPart, PartKind, Summary, Trend};
use crate::size::show;

const LONGEST_BAR: usize = 60;
/// A part below this share of the bar gets no cell; one above it gets at least one.
const SMALLEST_SHARE: f64 = 0.005;
const MOST_PROCESSES_NAMED: usize = 3;
const MOST_HOLDERS: usize = 4;
/// A holder below this share of all is not worth a line.
const SMALLEST_HOLDER: f64 = 0.02;
const SPARK_CELLS: usize = 20;
const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

fn look(kind: PartKind) -> (&'static str, Tone) {
    match kind {
        PartKind::PrivatePools => ("▓", Tone::Tint(Color::Cyan)),
        PartKind::Cached => ("▒", Tone::Tint(Color::Yellow)),
        PartKind::ThisProcess | PartKind::Outside => ("░", Tone::Tint(Color::Magenta)),
        PartKind::OtherProcess => ("▚", Tone::Tint(Color::Red)),
        PartKind::Free => ("·", Tone::Faint),
        _ => ("█", Tone::Tint(Color::Blue)),
    }
}

/// The bar and its legend.
pub fn account(page: &mut Page, account: &MemoryAccount) {
    let parts = if page.verbose { account.parts.clone() } else { abridge(&account.parts) };
    let held = parts.iter().fold(0, |sum: u64, part| sum.saturating_add(part.bytes));
    let total = match account.overcommitted {
        true => format!("{} held on {}", show(held), show(account.total)),
        false => show(account.total),
    };
    let length = page.width.saturating_sub(total.len() + 4).min(LONGEST_BAR);
    let shares: Vec<_> = parts.iter().map(|part| (part.kind, part.bytes)).collect();
    page.line(&format!("  {}  {total}", bar(page, &shares, length)));
    let entry = |page: &Page, part: &MemoryPart| {
        let (glyph, tone) = look(part.kind);
        let about = if part.estimate { "about " } else { "" };
        (page.paint(tone, glyph), format!("{} {about}{}", part.label, show(part.bytes)))
    };
    if page.verbose {
        for part in &parts {
            let (glyph, text) = entry(page, part);
            let about = page.paint_words(Tone::Faint, &part.about);
            page.paragraph(&format!("  {glyph} "), Tone::Plain, &format!("{text}. {about}"));
        }
    } else {
        let entries = parts.iter().map(|part| entry(page, part));
        let legend: Vec<_> =
            entries.map(|(glyph, text)| format!("{glyph} {}", cut_end(&text, page.width - 4))).collect();
        page.flow("  ", &legend);
    }
}

/// Leaves out empty parts, and joins a crowd of other processes into one.
fn abridge(parts: &[MemoryPart]) -> Vec<MemoryPart> {
    let is_other = |part: &MemoryPart| part.kind == PartKind::OtherProcess;
    let others = parts.iter().filter(|part| is_other(part)).count();
    let mut kept: Vec<MemoryPart> = Vec::new();
    for part in parts.iter().filter(|part| part.bytes > 0 || part.kind == PartKind::Free) {
        match kept.iter_mut().find(|known| others > MOST_PROCESSES_NAMED && is_other(part) && is_other(known))
        {
            Some(crowd) => {
                crowd.bytes = crowd.bytes.saturating_add(part.bytes);
                crowd.label = format!("{others} other processes");
            }
            None => kept.push(part.clone()),
        }
    }
    kept
}

fn bar(page: &Page, shares: &[(PartKind, u64)], length: usize) -> String {
    let cells = apportion(&shares.iter().map(|(_, bytes)| *bytes).collect::<Vec<_>>(), length);
    let stretch = |(&(kind, _), cells): (&(PartKind, u64), usize)| {
        let (glyph, tone) = look(kind);
        page.paint(tone, &glyph.repeat(cells))
    };
    shares.iter().zip(cells).map(stretch).collect()
}

/// Shares out exactly `length` cells, each to the part that is furthest below its due.
fn apportion(sizes: &[u64], length: usize) -> Vec<usize> {
    let total: f64 = sizes.iter().map(|size| *size as f64).sum::<f64>().max(1.0);
    let share = |index: usize| sizes[index] as f64 / total;
    let mut cells = vec![0; sizes.len()];
    for _ in 0..length {
        let need = |index: usize| {
            let is_unseen = cells[index] == 0 && share(index) >= SMALLEST_SHARE;
            share(index) * length as f64 - cells[index] as f64 + if is_unseen { length as f64 } else { 0.0 }
        };
        if let Some(neediest) = (0..sizes.len()).max_by(|a, b| need(*a).total_cmp(&need(*b))) {
            cells[neediest] += 1;
        }
    }
    cells
}

/// The estimated split of the live tensors.
pub fn split(page: &mut Page, account: &MemoryAccount) {
    let parts = account.tensors.iter().filter(|part| part.bytes > 0);
    let parts: Vec<String> = parts.map(|part| format!("{} {}", part.label, show(part.bytes))).collect();
    if !parts.is_empty() {
        page.paragraph(&page.label("estimated"), Tone::Plain, &parts.join(", "));
    }
}

/// The largest holders, one to a line, with their sizes in a column.
pub fn holders(page: &mut Page, holders: &[Holder]) {
    let total: f64 = holders.iter().map(|holder| holder.bytes as f64).sum();
    let large = holders.iter().filter(|holder| holder.bytes as f64 >= SMALLEST_HOLDER * total).count();
    let shown = page.some(holders, large.clamp(1, MOST_HOLDERS));
    let column = shown.iter().map(|holder| show(holder.bytes).len()).max().unwrap_or_default();
    for (position, holder) in shown.iter().enumerate() {
        let label = page.label(if position == 0 { "held by  " } else { "         " });
        let name = holder.name.as_ref().map(|name| words::clip(name, 200));
        let name = name.map(|name| page.paint_words(Tone::Code, &name) + ": ").unwrap_or_default();
        let lead = format!("{label}{:>column$}  ", show(holder.bytes));
        page.cited(
            &lead,
            Tone::Plain,
            &(name + &words::holding(holder)),
            &cut_start(
                &holder.place().unwrap_or_default(),
                if page.verbose { page.width } else { page.width * 2 / 5 },
            ),
        );
    }
}

pub fn trend(page: &mut Page, trend: &Trend, home: &str) {
    let readings: Vec<u64> = trend.points.iter().map(|point| point.bytes).collect();
    let line = page.paint(Tone::Tint(Color::Blue), &sparkline(&readings, page.width));
    let citation = words::trend_citation(trend, home);
    page.cited(&page.label("over time"), Tone::Plain, &format!("{line} {}", trend.text), &citation);
}

pub fn sparkline(readings: &[u64], page_width: usize) -> String {
    let high = readings.iter().copied().max().unwrap_or_default() as f64;
    // The scale spans at least a third of the peak, so that noise on a level line looks level.
    let low = (readings.iter().copied().min().unwrap_or_default() as f64).min(high * 2.0 / 3.0);
    let cells = readings.len().min(SPARK_CELLS).min(page_width / 5);
    let spark = |cell: usize| {
        // The largest reading stands for its cell, so that a spike is never averaged away.
        let within = &readings[cell * readings.len() / cells..(cell + 1) * readings.len() / cells];
        let height = (within.iter().copied().max().unwrap_or_default() as f64 - low) / (high - low).max(1.0);
        SPARKS[(height * (SPARKS.len() - 1) as f64).round() as usize]
    };
    (0..cells).map(spark).collect()
}

/// The `nvidia-smi` table: one line if it compares GPUs, or on a verbose page a bar for each.
pub fn gpus(page: &mut Page, gpus: &[Gpu]) {
    if !page.verbose {
        let used = gpus.iter().filter_map(|gpu| Some(format!("{}: {}", gpu.index, show(gpu.used?))));
        let used: Vec<String> = used.collect();
        if used.len() > 1 {
            let shown = page.some(&used, 8);
            page.flow(&page.label("GPUs hold"), shown);
        }
        return;
    }
    for gpu in gpus {
        let Some((used, total)) = gpu.used.zip(gpu.total) else { continue };
        let shares = [(PartKind::Tensors, used), (PartKind::Free, total.saturating_sub(used))];
        let mut text = format!("{} of {}", show(used), show(total));
        text.extend(gpu.name.iter().map(|name| format!(", {name}")));
        text.extend(
            gpu.processes.iter().map(|process| format!("; PID {} {}", process.pid, show(process.used))),
        );
        page.paragraph(
            &format!("  GPU {:<2} {}  ", gpu.index, bar(page, &shares, page.width / 5)),
            Tone::Plain,
            &text,
        );
    }
}

pub fn estimate(page: &mut Page, estimate: &Estimate) {
    page.gap();
    page.paragraph("", Tone::Heading, &words::estimate_title(estimate));
    page.paragraph(&page.label("at most"), Tone::Plain, &words::estimate_parts(estimate).join(", "));
    estimate.reading.iter().for_each(|sentence| page.paragraph("  - ", Tone::Plain, sentence));
}

/// The last `memory_summary()` table of each device.
pub fn summaries(page: &mut Page, summaries: &[Summary]) {
    let last = words::last_summaries(summaries);
    for (summary, count) in page.some(&last, 2) {
        page.gap();
        let place = words::place(&summary.file, None, summary.line);
        page.placed("", Tone::Heading, &words::summary_title(summary, *count), &place);
        if let Some(figures) = words::summary_figures(summary) {
            page.paragraph("  ", Tone::Plain, &figures);
        }
        for sentence in &summary.reading {
            page.paragraph("  - ", Tone::Plain, sentence);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_has_its_length_and_shows_small_parts() {
        assert_eq!(apportion(&[14_356, 113, 1495, 198], 48), [42, 1, 4, 1]);
        assert_eq!(apportion(&[10_000, 2], 20), [20, 0]);
        assert_eq!(apportion(&[u64::MAX, u64::MAX], 10), [5, 5]);
        assert_eq!(apportion(&[1; 30], 10).iter().sum::<usize>(), 10);
    }

    #[test]
    fn the_holders_that_matter_get_a_line_each() {
        use crate::render::Options;
        use crate::report::HolderKind;

        let holder = |name: Option<&str>, kind, mebibytes: u64| Holder {
            name: name.map(Into::into),
            kind,
            bytes: mebibytes << 20,
            count: Some(216),
            ..Holder::default()
        };
        let all = [
            holder(Some("meter.sum"), HolderKind::Graph, 5711),
            Holder {
                file: Some("net.py".into()),
                line: Some(9),
                ..holder(None, HolderKind::Activations, 600)
            },
            holder(Some("model"), HolderKind::Weights, 6),
        ];
        let mut page = Page::new(&Options { width: 80, ..Options::default() });
        holders(&mut page, &all);
        assert!(page.abridged);
        assert_eq!(
            page.finish().lines().collect::<Vec<_>>(),
            [
                "  held by   5.58 GiB  meter.sum: graphs of earlier steps, in 216 tensors",
                "             600 MiB  the step under way                                net.py:9",
            ]
        );
    }

    #[test]
    fn a_sparkline_shows_growth_and_spikes_but_not_noise() {
        assert_eq!(sparkline(&[1, 2, 3, 4, 5, 6, 7, 8], 100), "▁▂▃▄▅▆▇█");
        assert_eq!(sparkline(&[1, 1, 1, 9, 1, 1], 15), "▁█▁");
        assert_eq!(sparkline(&[1000, 1004, 998, 1001], 100), "████");
        assert_eq!(sparkline(&[], 100), "");
    }
}
