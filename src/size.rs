//! Byte sizes: reading them as logs print them, and writing them for people.

use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case};
use nom::character::complete::{char, one_of, satisfy, space0};
use nom::combinator::{fail, not, opt, value};
use nom::sequence::terminated;
use nom::{IResult, Parser};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// What a [`unit`] can start with.
pub const UNIT_INITIALS: [char; 11] = ['k', 'K', 'M', 'G', 'T', 'P', 'E', 'm', 'g', 'b', 'B'];

/// How many digits the text starts with.
#[inline]
pub fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// An unsigned decimal such as `394`, `394.` or `15.78`.
pub fn decimal(input: &str) -> IResult<&str, f64> {
    let length = match digits(input) {
        0 => 0,
        whole => whole + input[whole..].strip_prefix('.').map_or(0, |fraction| 1 + digits(fraction)),
    };
    match input[..length].parse() {
        Ok(amount) => Ok((&input[length..], amount)),
        Err(_) => fail().parse(input),
    }
}

/// The number of bytes in a unit. `MB` and `GB` are binary too, as PyTorch means them.
pub fn unit(input: &str) -> IResult<&str, f64> {
    let multiple = terminated(one_of("kKMGTPEmg"), (opt(char('i')), one_of("Bb"))).map(|prefix| {
        let power = "KMGTPE".find(prefix.to_ascii_uppercase()).unwrap_or_default();
        1024f64.powi(power as i32 + 1)
    });
    let single = value(1.0, alt((tag_no_case("bytes"), tag_no_case("byte"), tag("B"))));
    terminated(alt((multiple, single)), not(satisfy(|c| c.is_ascii_alphabetic()))).parse(input)
}

/// The power of 1000 that goes by the same name as a binary unit.
pub fn as_decimal(unit: f64) -> f64 {
    1000f64.powi((unit as u64).checked_ilog(KIB).unwrap_or_default() as i32)
}

/// A size such as `15.78 GiB`, `2.97GiB` or `0 bytes`, in whole bytes. Saturates at `u64::MAX`.
pub fn size(input: &str) -> IResult<&str, u64> {
    (decimal, space0, unit).map(|(amount, _, unit)| (amount * unit).round() as u64).parse(input)
}

/// Writes a size as reports show it: `260 MiB`, `14.02 GiB`, `3 GiB`.
pub fn show(bytes: u64) -> String {
    let scaled = |unit: u64, decimals: usize, name: &str| {
        let number = format!("{:.decimals$}", bytes as f64 / unit as f64);
        let number = number.strip_suffix(".00").or(number.strip_suffix(".0")).unwrap_or(&number);
        format!("{number} {name}")
    };
    match bytes {
        0..KIB => format!("{bytes} bytes"),
        KIB..MIB => scaled(KIB, 0, "KiB"),
        MIB..GIB => scaled(MIB, usize::from(bytes < 10 * MIB), "MiB"),
        _ if bytes < 1000 * GIB => scaled(GIB, 2, "GiB"),
        _ => scaled(1024 * GIB, 2, "TiB"),
    }
}

/// Writes an estimate without false precision: `104 GiB`, `1.5 GiB`, `260 MiB`.
pub fn show_roughly(bytes: u64) -> String {
    match bytes {
        0..GIB => show(bytes),
        _ => format!("{} GiB", roughly(bytes as f64 / GIB as f64)),
    }
}

/// Writes a large count in words: `6.7 billion`, `124 million`.
pub fn show_count_roughly(count: u64) -> String {
    match count {
        0..1_000_000 => show_count(count),
        1_000_000..1_000_000_000 => format!("{} million", roughly(count as f64 / 1e6)),
        _ => format!("{} billion", roughly(count as f64 / 1e9)),
    }
}

fn roughly(amount: f64) -> f64 {
    if amount < 10.0 { (amount * 10.0).round() / 10.0 } else { amount.round() }
}

/// Writes a whole number with thousands separators from 10,000 up.
pub fn show_count(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        _ => grouped(count),
    }
}

/// Writes a tensor's dimensions: `8 × 3 × 224 × 224`.
pub fn show_shape(shape: &[u64]) -> String {
    shape.iter().map(u64::to_string).collect::<Vec<_>>().join(" × ")
}

fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_binary_whatever_the_spelling() {
        assert_eq!(size("15.78 GiB total"), Ok((" total", 16_943_645_983)));
        assert_eq!(size("394. MiB"), Ok(("", 394 * MIB)));
        assert_eq!(size("256.00 MB"), Ok(("", 256 * MIB)));
        assert_eq!(size("61203448kB,"), Ok((",", 61_203_448 * KIB)));
        assert_eq!(size("0 bytes"), Ok(("", 0)));
        assert_eq!(size("17179869184.00 GiB"), Ok(("", u64::MAX)));
        assert_eq!(decimal("31.44"), Ok(("", 31.44)));
        assert!(size("3 Batches").is_err());
        assert!(size("17.19 Mi").is_err());
    }

    #[test]
    fn shows_sizes_and_counts() {
        assert_eq!(show(260 * MIB), "260 MiB");
        assert_eq!(show(15_053_860_372), "14.02 GiB");
        assert_eq!(show(3 * GIB), "3 GiB");
        assert_eq!(show(2 * MIB), "2 MiB");
        assert_eq!(show_count(8192), "8192");
        assert_eq!(show_count(1_128_256), "1,128,256");
    }
}
