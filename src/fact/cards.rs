//! A card's memory by its name, from `rules/tables/cards.toml`.

use std::collections::BTreeMap;

use crate::size::GIB;
use crate::table::table;

/// These keep about this share of their nominal memory once error correction has had its part.
const CORRECTED: [&str; 6] = ["t4", "a10", "l4", "a40", "l40", "l20"];
const CORRECTED_SHARE: f64 = 0.92;

/// The nominal GiB, each with a list of names.
pub fn table() -> BTreeMap<u32, &'static str> {
    table!("cards")
}

/// A name's runs of letters and of digits, each between spaces.
fn spaced(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let words = name.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    let runs = words.flat_map(|word| word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    runs.fold(" ".to_owned(), |text, run| text + &String::from_utf8_lossy(run) + " ")
}

/// The bytes of a card such as `RTX 4090` or `NVIDIA A100-SXM4-40GB`.
pub fn capacity(name: &str) -> Option<u64> {
    let name = spaced(name);
    let cards = table().into_iter().flat_map(|(size, names)| names.split(", ").map(move |card| (size, card)));
    let (usual, card) =
        cards.filter(|(_, card)| name.contains(&spaced(card))).max_by_key(|(_, card)| card.len())?;
    let stated =
        [" gb ", " gib "].iter().find_map(|unit| name.split_once(unit)?.0.rsplit(' ').next()?.parse().ok());
    let share = if CORRECTED.contains(&card) { CORRECTED_SHARE } else { 1.0 };
    Some((f64::from(stated.unwrap_or(usual)) * share * GIB as f64) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_cards_however_they_are_spelled() {
        for (name, gibibytes) in [
            ("4090", Some(24)),
            ("RTX3080", Some(10)),
            ("rtx-3080ti", Some(12)),
            ("NVIDIA A100-SXM4-40GB", Some(40)),
            ("A100", Some(80)),
            ("A10G", Some(22)),
            ("Tesla T4", Some(14)),
            ("L40S", Some(44)),
            ("RTX A4000", Some(16)),
            ("24", None),
            ("A1000", None),
        ] {
            assert_eq!(capacity(name).map(|bytes| bytes / GIB), gibibytes, "{name}");
        }
    }
}
