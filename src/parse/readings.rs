//! Memory figures that a job prints as it runs, such as `max_mem: 9412M` or `Allocated: 1.4 GB`.

use std::rc::Rc;

use nom::character::complete::{char, one_of, satisfy, space0};
use nom::combinator::{not, opt};
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

use crate::literal::Stems;
use crate::parse::words::{after_blanks, contains_any, count, is_word_byte, starts_with_any};
use crate::shape::{Shaped, by_shape};
use crate::size::{GIB, MIB, UNIT_INITIALS, decimal, digits, unit};

/// What a figure measures, with the best witness of a leak first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Quantity {
    Allocated,
    Free,
    /// In use, by a measure that the label does not name.
    Used,
    Peak,
    Reserved,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub quantity: Quantity,
    /// The words in front of it, in lower case. They tell a line's figures apart.
    pub label: Rc<str>,
    pub amount: f64,
    /// The bytes in one unit, if the line says.
    pub unit: Option<f64>,
    pub device: Option<u32>,
    pub host: bool,
}

/// Messages about a failure, and figures that are no measurements.
static FOREIGN_LINES: Stems = Stems::new(&[
    "out of memory",
    "Out of memory",
    "with OOM",
    "to allocate",
    "total capacity",
    "Error",
    "uploaded",
    "Namespace(",
    "Currently allocated  ",
    "according to CUDA",
    "Killed process",
]);
const MEMORY_WORDS: &[&str] = &["mem", "memory", "allocated", "alloc", "reserved", "cached"];
const FOREIGN_LABELS: &[&str] = &[
    "total", "capacity", "limit", "request", "util", "fraction", "percent", "size", "weight", "param",
    "time", "rank", "block", "token", "num", "count", "out of", "kv", "member", "pool", "retries", "/s",
    "pin_", "shared",
];

/// A line with a figure has one of these. Few lines do, so this search is all that most of them cost.
static SIGNS: Stems = Stems::new(&[
    "mem", "Mem", "MEM", "lloc", "GB", "MB", "GiB", "MiB", "Gb", "Mb", "gb", "_mb", "G  ", "G,", "G]", "M,",
    "M]", "RAM",
]);

/// A reading, and where its figure stands in the line.
struct Located {
    reading: Reading,
    at: usize,
}

pub fn readings(line: Shaped<'_>) -> impl Iterator<Item = Reading> {
    let (mut located, line) = (by_shape!(line, locate => Rc<[Located]>), line.text);
    // A device's number is in the label too.
    if located.iter().any(|it| it.reading.device.is_some()) {
        located = locate(line);
    }
    (0..located.len()).filter_map(move |index| {
        let Located { reading, at } = &located[index];
        let (_, (amount, _)) = figure(&line[*at..]).ok()?;
        Some(Reading { amount, ..reading.clone() })
    })
}

fn locate(line: &str) -> Rc<[Located]> {
    let mut readings = Vec::new();
    if line.len() > 1000 || !SIGNS.occur_in(line) || line.starts_with('|') && line.trim_end().ends_with('|') {
        return readings.into();
    }
    let units = &[("(MB)", MIB), ("(MiB)", MIB), ("(GB)", GIB), ("(GiB)", GIB)];
    let line_unit = line.contains("B)").then(|| units.iter().find(|(name, _)| line.contains(name))).flatten();
    let (mut label_start, mut at, mut device) = (0, 0, None);
    while let Some(found) = line.as_bytes()[at..].iter().position(u8::is_ascii_digit) {
        let start = at + found;
        let Ok((rest, (amount, unit))) = figure(&line[start..]) else {
            at = start + digits(&line[start..]);
            continue;
        };
        at = line.len() - rest.len();
        let front = &line[label_start..start];
        if unit.is_none() && names_device(front, rest) {
            device = Some(amount as u32);
            continue;
        }
        let follows_fraction = label_start > 0 && front.trim() == "/";
        let is_first_column = unit.is_some()
            && readings.is_empty()
            && line[..start].contains('/')
            && !line[..start].contains(char::is_alphabetic);
        label_start = at;
        let in_word = front.bytes().last().is_some_and(|byte| is_word_byte(byte) || byte == b'.');
        let in_unit = unit.is_some() || front.contains(['m', 'M', 'l', '_', 'v', 'h']);
        if in_word
            || follows_fraction
            || !in_unit
            || rest.starts_with(['%', ':', 'e'])
            || rest.starts_with("/s")
        {
            continue;
        }
        if unit.is_none() && line_unit.is_none() && !may_name_memory(front, rest) {
            continue;
        }
        // Ultralytics prints reserved memory, unlabelled, behind the epoch.
        let label = if is_first_column { "reserved".to_owned() } else { label(front, rest) };
        let unit = unit.or_else(|| unit_in(&label)).or(line_unit.map(|&(_, unit)| unit as f64));
        if let Some(quantity) = quantity(&label, unit.is_some()) {
            let host = label
                .split([' ', '_', '/'])
                .any(|word| starts_with_any(word, &["ram", "cpu", "rss", "host", "system"]))
                || line.contains("CPU Virtual Memory");
            readings.push(Located {
                reading: Reading { quantity, label: label.into(), amount, unit, device, host },
                at: start,
            });
        }
    }
    if !readings.is_empty() && FOREIGN_LINES.occur_in(line) {
        readings.clear();
    }
    readings.into()
}

fn figure(input: &str) -> IResult<&str, (f64, Option<f64>)> {
    let (after_count, grouped) = count(input)?;
    let is_whole = !after_count.starts_with('.') && digits(input) + after_count.len() == input.len();
    let (rest, amount) = match if is_whole { (after_count, grouped as f64) } else { decimal(input)? } {
        (rest, _) if rest.len() > after_count.len() => {
            terminated(|i| Ok((i, grouped as f64)), opt((char('.'), count))).parse(after_count)?
        }
        plain => plain,
    };
    // Most numbers have no unit, and their next character shows it.
    if !after_blanks(rest).starts_with(UNIT_INITIALS) {
        return Ok((rest, (amount, None)));
    }
    let letter = terminated(one_of("GM"), not(satisfy(|c| c.is_ascii_alphabetic())));
    let letter = letter.map(|letter| if letter == 'G' { GIB as f64 } else { MIB as f64 });
    let (rest, unit) = opt(preceded(space0, unit.or(letter))).parse(rest)?;
    Ok((rest, (amount, unit)))
}

/// Whether a number is the index in `cuda:1` or `GPU 1:`.
fn names_device(front: &str, rest: &str) -> bool {
    let names = ["cuda:", "GPU ", "GPU", "gpu ", "gpu", "device ", "Device "];
    names.iter().any(|name| front.ends_with(name)) && !rest.starts_with('%')
}

/// Whether the label of a bare number could hold a unit or a word for memory. This is far cheaper than finding it.
fn may_name_memory(front: &str, rest: &str) -> bool {
    let front = front.to_ascii_lowercase();
    contains_any(&front, MEMORY_WORDS)
        || contains_any(&front, &["mb", "gb", "ib", "bytes"])
        || rest.strip_prefix(' ').is_some_and(|behind| starts_with_any(behind, MEMORY_WORDS))
}

/// The last few words in front of a figure or, failing that, the word behind it.
fn label(front: &str, rest: &str) -> String {
    let field = front.trim_end_matches([' ', ':', '=', '\'', '"', '\t', '[', '(']);
    let field = field.rsplit([',', '|', ';', ']', '[', '{', '\t']).next().unwrap_or(field);
    let column = field.as_bytes().array_windows().rposition(|pair| pair == b"  ").map_or(0, |gap| gap + 2);
    let words = field[column..].rsplit([' ', ':', '=', '\'', '"']).filter(|word| !word.is_empty());
    let mut label = String::with_capacity(field.len() - column);
    for word in words.take(4) {
        if !label.is_empty() {
            label.insert(0, ' ');
        }
        label.insert_str(0, word);
    }
    label.make_ascii_lowercase();
    let behind = rest.strip_prefix(' ').unwrap_or_default();
    let named = ["allocated", "free", "reserved", "used", "in use", "total", "peak"].iter().find(|word| {
        let labels_next =
            |after: &str| after.trim_start().starts_with(|c: char| c.is_ascii_digit() || ":=_m".contains(c));
        behind.strip_prefix(**word).is_some_and(|after| !labels_next(after))
    });
    if let Some(word) = named {
        label = (*word).to_owned();
    }
    label
}

fn unit_in(label: &str) -> Option<f64> {
    label.split(['_', ' ', '(', ')', '/']).find_map(|part| match part {
        "mb" | "mib" => Some(MIB as f64),
        "gb" | "gib" => Some(GIB as f64),
        "bytes" => Some(1.0),
        _ => None,
    })
}

fn quantity(label: &str, has_unit: bool) -> Option<Quantity> {
    let has = |parts: &[&str]| contains_any(label, parts);
    let last = label.rsplit(' ').next()?;
    // Without a unit, only a label that ends in a word for memory will do.
    if !has_unit && !MEMORY_WORDS.iter().any(|end| last.ends_with(end)) {
        return None;
    }
    Some(match last {
        _ if has(FOREIGN_LABELS) => return None,
        "ma" => Quantity::Allocated,
        "max_ma" => Quantity::Peak,
        "ca" | "max_ca" => Quantity::Reserved,
        _ if has(&["reserv", "cache"]) => Quantity::Reserved,
        _ if has(&["free", "avail"]) => Quantity::Free,
        _ if has(&["peak"]) || has(&["max"]) && has(&["mem", "alloc", "gpu", "ram"]) => Quantity::Peak,
        _ if has(&["alloc", "currentmem", "active"]) => Quantity::Allocated,
        _ if has(&["mem", "gpu", "cuda", "ram", "rss", "used", "usage", "in use"]) => Quantity::Used,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let show = |reading: Reading| {
            let unit = reading.unit.map_or("", |unit| if unit == GIB as f64 { "G" } else { "M" });
            let device = reading.device.map(|device| format!("@{device}")).unwrap_or_default();
            format!(
                "{}{:?} {}{unit}{device}",
                if reading.host { "Host" } else { "" },
                reading.quantity,
                reading.amount
            )
        };
        readings(line.into()).map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn reads_the_columns_of_common_trainers() {
        for (line, expected) in [
            ("Epoch(train) [3][370/1000]  time: 0.35  memory: 9412  loss: 1.93", "Used 9412"),
            ("  3/100      9.41G      1.204      212     640:  37%", "Reserved 9.41G"),
            ("iter: 19  total_loss: 1.2  lr: 0.02  max_mem: 9412M", "Peak 9412M"),
            ("loss=3.1, gb_free=12.5, wall=40", "Free 12.5G"),
            (
                "memory (MB) | allocated: 410.5 | max allocated: 601 | reserved: 634",
                "Allocated 410.5M, Peak 601M, Reserved 634M",
            ),
            (
                "MA 12.5 GB         Max_MA 18.8 GB         CA 19.1 GB",
                "Allocated 12.5G, Peak 18.8G, Reserved 19.1G",
            ),
            ("CPU Virtual Memory:  used = 41.2 GB, percent = 16.4%", "HostUsed 41.2G"),
            ("step=10 alloc_mb=8 peak_mb=3733", "Allocated 8M, Peak 3733M"),
            ("3769 MiB free out of 48676 MiB total", "Free 3769M"),
            ("allocated 1.5 GiB reserved 2 GiB", "Allocated 1.5G, Reserved 2G"),
            ("iter 0: cuda:0 15,711MiB, cuda:1 1107MiB", "Used 15711M@0, Used 1107M@1"),
            ("iter 1: cuda:2 16,020MiB, cuda:3 2214MiB", "Used 16020M@2, Used 2214M@3"),
            ("step=20 alloc_mb=9 peak_mb=4100", "Allocated 9M, Peak 4100M"),
            ("GPU memory: 1200MiB / 16000MiB", "Used 1200M"),
        ] {
            assert_eq!(read(line), expected, "{line}");
        }
    }

    #[test]
    fn failures_limits_and_transfers_are_no_readings() {
        for line in [
            "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 9.21 GiB already allocated; 211.44 MiB free)",
            "Total VRAM 8192 MB, total RAM 65176 MB",
            "gpu_memory_utilization=0.9",
            "wandb: 0.005 MB of 0.005 MB uploaded",
            "Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4",
        ] {
            assert_eq!(read(line), "", "{line}");
        }
    }
}
