//! `torch.cuda.memory_summary()` tables.

use std::sync::Arc;

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while};
use nom::character::complete::{alpha1, char, space0, space1, u32 as index, u64 as whole};
use nom::combinator::{opt, value};
use nom::multi::many_m_n;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use crate::literal::Stems;
use crate::report::{Summary, SummaryRow};
use crate::shape::by_shape;
use crate::size::size;
use crate::text::{Line, Writer};

/// The main rows in their printed order. The first five hold sizes, the others counts.
const METRICS: [&str; 11] = [
    "Allocated memory",
    "Active memory",
    "Requested memory",
    "GPU reserved memory",
    "Non-releasable memory",
    "Allocations",
    "Active allocs",
    "GPU reserved segments",
    "Non-releasable allocs",
    "Oversize allocations",
    "Oversize GPU segments",
];

static OPENINGS: Stems = Stems::new(&["memory summary", "CUDA OOMs", "Allocated memory"]);

/// How many lines of other output may interrupt a table.
const PATIENCE: usize = 64;

/// A table, and where it stands among the lines that were read.
#[derive(Debug, Clone)]
pub struct Table {
    pub at: usize,
    pub writer: Arc<Writer>,
    /// Without its `reading`.
    pub summary: Summary,
}

impl Table {
    pub fn row(&self, metric: &str) -> Option<&SummaryRow> {
        self.summary.rows.iter().find(|row| row.metric == metric && row.pool.is_none())
    }
}

#[derive(Debug, Clone)]
enum Item {
    Title(u32),
    Ooms(u64),
    Retries(u64),
    Row(&'static str, Vec<u64>),
    Pool(&'static str, Vec<u64>),
}

/// Every table in `lines`, also one that is cut short at either end or interleaved with another rank's.
pub fn tables(lines: &[Line]) -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    // The tables that may still grow, each with the position of its latest row.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        open.retain(|&(_, latest)| at - latest <= PATIENCE);
        if open.is_empty() && !by_shape!(line, |shape| OPENINGS.occur_in(shape) => bool) {
            continue;
        }
        for item in items(&line.text) {
            let mut slot = open.iter().position(|&(table, _)| tables[table].writer == line.writer);
            if slot.is_none_or(|slot| starts_another(&item, &tables[open[slot].0])) {
                if !matches!(item, Item::Title(_) | Item::Ooms(_) | Item::Row("Allocated memory", _)) {
                    continue;
                }
                slot.map(|slot| open.swap_remove(slot));
                slot = Some(open.len());
                open.push((tables.len(), at));
                let summary = Summary {
                    file: line.place.file.to_string(),
                    line: line.place.line,
                    ..Summary::default()
                };
                tables.push(Table { at, writer: line.writer.clone(), summary });
            }
            if let Some((table, latest)) = slot.map(|slot| &mut open[slot]) {
                *latest = at;
                add(item, &mut tables[*table].summary);
            }
        }
    }
    tables.retain(|table| !table.summary.rows.is_empty());
    tables
}

fn starts_another(item: &Item, table: &Table) -> bool {
    match item {
        Item::Title(_) => true,
        Item::Ooms(_) => table.summary.ooms.is_some() || !table.summary.rows.is_empty(),
        Item::Row(metric, _) => table.row(metric).is_some(),
        Item::Retries(_) | Item::Pool(..) => false,
    }
}

fn add(item: Item, summary: &mut Summary) {
    let (metric, pool, cells) = match item {
        Item::Title(device) => return summary.device = Some(device),
        Item::Ooms(ooms) => return summary.ooms = Some(ooms),
        Item::Retries(retries) => return summary.retries = Some(retries),
        Item::Row(metric, cells) => (metric.to_owned(), None, cells),
        Item::Pool(pool, cells) => match summary.rows.last() {
            Some(above) => (above.metric.clone(), Some(pool.to_owned()), cells),
            None => return,
        },
    };
    let [current, peak, total_allocated, total_freed] = [0, 1, 2, 3].map(|column| cells.get(column).copied());
    match (metric.as_str(), &pool) {
        ("Allocated memory", None) => (summary.allocated, summary.peak_allocated) = (current, peak),
        ("GPU reserved memory", None) => (summary.reserved, summary.peak_reserved) = (current, peak),
        ("Non-releasable memory", None) => summary.non_releasable = current,
        _ => {}
    }
    summary.rows.push(SummaryRow { metric, pool, current, peak, total_allocated, total_freed });
}

/// Looks behind every bar, since a notebook's echo or a paste may put a whole table on one line.
fn items(text: &str) -> impl Iterator<Item = Item> {
    let starts = std::iter::once(0).chain(memchr::memchr_iter(b'|', text.as_bytes()).map(|bar| bar + 1));
    starts.filter_map(|start| item(text[start..].trim_start()).ok().map(|(_, item)| item))
}

fn item(input: &str) -> IResult<&str, Item> {
    let title = (tag("PyTorch "), alpha1, tag(" memory summary, device ID "));
    let pool = delimited(
        tag("from "),
        alt((value("large", tag("large")), value("small", tag("small")))),
        tag(" pool"),
    );
    alt((
        preceded(title, index).map(Item::Title),
        preceded((tag("CUDA OOMs:"), space0), whole).map(Item::Ooms),
        preceded((tag("cudaMalloc retries:"), space0), whole).map(Item::Retries),
        (pool, cells).map(|(pool, cells)| Item::Pool(pool, cells)),
        (metric, cells).map(|(metric, cells)| Item::Row(metric, cells)),
    ))
    .parse(input)
}

fn metric(input: &str) -> IResult<&str, &'static str> {
    let found = METRICS.iter().find_map(|&metric| Some((input.strip_prefix(metric)?, metric)));
    found.ok_or(nom::Err::Error(nom::error::Error::new(input, nom::error::ErrorKind::Tag)))
}

fn cells(input: &str) -> IResult<&str, Vec<u64>> {
    let multiple = opt(preceded(space1, alt((value(1000, char('K')), value(1_000_000, char('M'))))));
    let count = (whole, multiple).map(|(count, multiple)| count.saturating_mul(multiple.unwrap_or(1)));
    // A number that the end of a paste cuts off from its unit is not a value.
    let count = terminated(count, nom::combinator::peek((space0, char('|'))));
    let border = take_while(|c| matches!(c, ' ' | '|' | '\t'));
    many_m_n(2, 4, preceded(border, alt((size, count)))).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::size::{GIB, KIB, MIB};
    use crate::text::Document;

    const TABLE: &str = "\
|                  PyTorch CUDA memory summary, device ID 1                 |
|            CUDA OOMs: 2            |        cudaMalloc retries: 3         |
|        Metric         | Cur Usage  | Peak Usage | Tot Alloc  | Tot Freed  |
| Allocated memory      |  683304 KB |   21902 MB |     913 GB |       0 B  |
|       from large pool |  680000 KB |   21889 MB |     911 GB |       0 B  |
| GPU reserved memory   |  22000 MiB |  22500 MiB |  22500 MiB |    500 MiB |
| Allocations           |     412    |     900    |    1204 K  |       2 M  |";

    fn read(text: &str) -> Vec<Summary> {
        let document = Document::plain("log", text);
        tables(&document.lines).into_iter().map(|table| table.summary).collect()
    }

    #[test]
    fn reads_sizes_counts_and_pools() {
        let [summary] = &read(TABLE)[..] else { panic!("one table") };
        assert_eq!((summary.device, summary.ooms, summary.retries), (Some(1), Some(2), Some(3)));
        assert_eq!((summary.allocated, summary.reserved), (Some(683_304 * KIB), Some(22_000 * MIB)));
        assert_eq!(summary.rows[1].pool.as_deref(), Some("large"));
        assert_eq!(summary.rows[1].total_allocated, Some(911 * GIB));
        assert_eq!(
            (summary.rows[3].total_allocated, summary.rows[3].total_freed),
            (Some(1_204_000), Some(2_000_000))
        );
    }

    #[test]
    fn reads_a_table_on_one_line() {
        let rows = &read(TABLE)[0].rows;
        assert_eq!(&read(&format!("'{}'", TABLE.replace('\n', "\\n")))[0].rows, rows);
        assert_eq!(&read(&TABLE.replace('\n', " "))[0].rows, rows);
    }

    #[test]
    fn tables_without_titles_form_a_series_and_invent_nothing() {
        let headless = TABLE.lines().skip(3).collect::<Vec<_>>().join("\n");
        let series = read(&format!("{headless}\nstep 2\n{headless}"));
        assert_eq!(series.len(), 2);
        assert_eq!((series[1].device, series[1].ooms), (None, None));
        assert!(read("Allocated memory 12 GB").is_empty());
    }
}
