//! Tells what an input is by its first bytes, never by its name.

use encoding_rs::Encoding;

use super::notebook;

/// How many bytes are looked at.
pub const LENGTH: usize = 8 << 10;

const BINARIES: [(usize, &[u8], &str); 17] = [
    (0, b"\x89PNG\r\n", "a PNG image; whyoom needs the log as text, not a screenshot"),
    (0, b"\xff\xd8\xff", "a JPEG image; whyoom needs the log as text, not a screenshot"),
    (0, b"GIF8", "a GIF image"),
    (8, b"WEBPVP8", "a WebP image"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"PK\x03\x04", "a zip archive or a PyTorch checkpoint; `whyoom triage` reads a zip of logs"),
    (257, b"ustar", "a tar archive; unpack it first"),
    (0, b"\xfd7zXZ\0", "an xz archive; pipe it in through `xz -dc`"),
    (4, b"1AY&SY", "a bzip2 archive; pipe it in through `bzip2 -dc`"),
    (0, b"\x04\x22\x4d\x18", "an LZ4 archive; pipe it in through `lz4 -dc`"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive; unpack it first"),
    (0, b"\x7fELF", "a program or a core dump"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x89HDF\r\n", "an HDF5 file"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (4, b"\0\0\0\0{\"", "a safetensors file"),
    (0, b"\xff\xfe\0\0", "UTF-32 text; save it as UTF-8"),
];

pub enum Form {
    Gzip,
    Zstd,
    /// Text behind a byte order mark.
    Marked,
    Notebook,
    Pickle,
    Text,
    /// What it looks like.
    Binary(&'static str),
}

pub fn form(start: &[u8]) -> Form {
    let has = |at: usize, magic: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let is_mostly_controls = || {
        // Terminals' own controls and runs of zeros are common in logs; the others are not.
        let is_odd = |byte: &u8| (1..=6).contains(byte) | (14..=26).contains(byte) | (28..=31).contains(byte);
        // This is checked a vector at a time.
        let has_any = start.iter().fold(false, |any, &byte| any | (byte < 32) & (byte != b'\n'));
        let odd = if has_any { start.iter().filter(|byte| is_odd(byte)).count() } else { 0 };
        odd >= 16 && odd * 25 > start.len() || start.len() < LENGTH && start.iter().all(|&byte| byte < 9)
    };
    match start {
        [] => Form::Text,
        [0x1f, 0x8b, ..] => Form::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Form::Zstd,
        [0x80, 2..=5, ..] => Form::Pickle,
        _ if let Some((.., kind)) = BINARIES.iter().find(|(at, magic, _)| has(*at, magic)) => {
            Form::Binary(kind)
        }
        _ if Encoding::for_bom(start).is_some() => Form::Marked,
        _ if is_mostly_controls() => Form::Binary("binary data"),
        _ if notebook::is_notebook(start) => Form::Notebook,
        _ => Form::Text,
    }
}
