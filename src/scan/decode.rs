//! Turns bytes into text. Invalid bytes become U+FFFD.

use std::borrow::Cow;

/// A small file, in UTF-8 or what its byte order mark announces, with its lines ended by `\n`.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// A line from the scanner, which has dealt with the mark.
pub fn decode_line(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}
