//! Turns bytes into text. Invalid bytes become U+FFFD.

use std::borrow::Cow;

/// A small file, in UTF-8 or what its byte order mark announces, with its lines ended by `\n`.
pub fn decode(bytes: &[u8]) -> String {
    with_newlines(&encoding_rs::UTF_8.decode(bytes).0)
}

pub fn with_newlines(text: &str) -> String {
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.to_owned()
    }
}

/// A line from the scanner, which has dealt with the mark.
pub fn decode_line(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// The next part of a file with a mark. A character that the file's end cuts is invalid too.
pub fn decoded(decoder: &mut encoding_rs::Decoder, part: &[u8], is_last: bool) -> String {
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(part.len()).unwrap_or(0));
    let _ = decoder.decode_to_string(part, &mut text, is_last);
    text
}
