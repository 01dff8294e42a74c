//! Turns bytes into text.

use std::borrow::Cow;

/// Reads UTF-8, or what a byte order mark announces. Invalid bytes become U+FFFD.
pub fn decode_line(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The same for a small file, with its lines ended by `\n`.
pub fn decode(bytes: &[u8]) -> String {
    decode_line(bytes).replace("\r\n", "\n").replace('\r', "\n")
}
