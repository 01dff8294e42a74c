//! Undoes what is meant for a terminal: colours, cursor moves, redraws and control bytes.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// Calls `emit` with each state that one line of the file shows, and at least once.
pub fn redraws(raw: &str, emit: &mut dyn FnMut(&str)) {
    let raw = raw.trim_end_matches('\r');
    if consists_of(raw, is_plain) {
        return emit(raw);
    }
    let mut screen = Screen { text: String::new(), emitted: false, in_sequence: false, emit };
    // An unfinished sequence ends with its redraw, and does not swallow the rest.
    for part in spell_device(raw).split('\r') {
        screen.write(part);
        screen.redraw();
    }
    if !screen.emitted {
        (screen.emit)("");
    }
}

pub fn is_plain(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) | (byte == b'\t')
}

/// Whole vectors, of which the last overlaps, are checked several times faster than single bytes.
#[inline]
pub fn consists_of(text: &str, is_wanted: impl Fn(u8) -> bool) -> bool {
    let all = |part: &[u8]| part.iter().fold(true, |all, &byte| all & is_wanted(byte));
    let text = text.as_bytes();
    let Some(last) = text.last_chunk::<32>() else { return all(text) };
    all(last) && text.as_chunks::<32>().0.iter().all(|part| all(part))
}

/// Some PyTorch releases write a device's index as a raw byte, which would be lost with the controls.
fn spell_device(raw: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(raw);
    for (lead, tail) in [("GPU ", " has a total"), ("on device ", " would exceed")] {
        if text.contains(tail) {
            for index in (0..16u8).filter(|index| !b"\n\r".contains(index)) {
                let damaged = format!("{lead}{}{tail}", char::from(index));
                if text.contains(&damaged) {
                    text = text.replace(&damaged, &format!("{lead}{index}{tail}")).into();
                }
            }
        }
    }
    text
}

struct Screen<'a> {
    text: String,
    emitted: bool,
    in_sequence: bool,
    emit: &'a mut dyn FnMut(&str),
}

impl Screen<'_> {
    /// The parser takes a byte at a time, so it gets only the sequences.
    fn write(&mut self, mut rest: &str) {
        loop {
            let plain;
            (plain, rest) =
                rest.split_at(rest.bytes().take_while(|byte| (b' '..=b'~').contains(byte)).count());
            self.text.push_str(plain);
            match rest.chars().next() {
                None => return,
                Some('\x1b') => rest = self.after_sequence(rest),
                Some(c) => {
                    self.print(c);
                    rest = &rest[c.len_utf8()..];
                }
            }
        }
    }

    /// Parses up to the end of the next control sequence.
    fn after_sequence<'t>(&mut self, text: &'t str) -> &'t str {
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        self.in_sequence = true;
        let end = text.bytes().position(|byte| {
            parser.advance(self, byte);
            !self.in_sequence
        });
        end.map_or("", |end| &text[end + 1..])
    }

    fn redraw(&mut self) {
        if !self.text.trim().is_empty() {
            (self.emit)(&self.text);
            self.emitted = true;
        }
        self.text.clear();
    }
}

impl Perform for Screen<'_> {
    fn print(&mut self, c: char) {
        match c {
            ' '..='~' | '\t' => self.text.push(c),
            '\x08' => drop(self.text.pop()),
            '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => self.text.push(' '),
            '“' | '”' | '„' => self.text.push('"'),
            '‘' | '’' => self.text.push('\''),
            '\u{2028}' | '\u{2029}' => self.redraw(),
            // Invisible marks, among them those that reorder text on screen.
            '\u{ad}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}'
            | '\u{feff}' => {}
            _ if c.is_control() => {}
            _ => self.text.push(c),
        }
    }

    fn execute(&mut self, byte: u8) {
        self.print(char::from(byte));
    }

    fn csi_dispatch(&mut self, params: &Params, _intermediates: &[u8], _ignore: bool, action: u8) {
        self.in_sequence = false;
        match action {
            b'A' | b'B' | b'E' | b'F' | b'G' | b'H' | b'f' => self.redraw(),
            // Windows consoles move right in place of writing spaces.
            b'C' => {
                let columns = params.iter().flatten().next().map_or(1, |&columns| columns.clamp(1, 16));
                self.text.extend(std::iter::repeat_n(' ', columns.into()));
            }
            _ => {}
        }
    }
}
