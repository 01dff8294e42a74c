//! A message reduced to what survives pasting: no spaces, case, markup or line breaks.

/// Lower-case letters, digits and `.,;:()`, with the way back to the original text.
#[derive(Debug, Clone, Default)]
pub struct Compact {
    pub text: String,
    /// For each byte that came from the first line, its offset in that line.
    origins: Vec<usize>,
    /// Where each further line starts in `text`.
    breaks: Vec<usize>,
}

impl Compact {
    pub fn new(line: &str) -> Self {
        let (text, origins) = (String::with_capacity(line.len()), Vec::with_capacity(line.len()));
        let mut compact = Self { text, origins, breaks: Vec::new() };
        compact.append(line);
        compact
    }

    /// Adds a line that may continue the message, even in the middle of a figure.
    pub fn continue_with(&mut self, line: &str) {
        self.breaks.push(self.text.len());
        self.append(line);
    }

    /// The offset in the first line of the byte at `at`, if it came from there.
    pub fn origin(&self, at: usize) -> Option<usize> {
        self.origins.get(at).copied()
    }

    pub fn first_line_len(&self) -> usize {
        self.origins.len()
    }

    /// How many further lines the text before `end` reaches into.
    pub fn lines_before(&self, end: usize) -> usize {
        self.breaks.partition_point(|&start| start < end)
    }

    fn append(&mut self, line: &str) {
        let mut after_digit = false;
        for (at, byte) in line.bytes().enumerate() {
            match byte {
                // PyTorch 2.3 writes the device's index as a raw byte.
                1..=7 if self.text.ends_with("gpu") => self.push(b'0' + byte, at),
                b'0'..=b'9' => {
                    if after_digit && !line.as_bytes()[at - 1].is_ascii_digit() {
                        self.push(b';', at);
                    }
                    self.push(byte, at);
                    after_digit = true;
                }
                _ if byte.is_ascii_alphabetic()
                    || matches!(byte, b'.' | b',' | b';' | b':' | b'(' | b')') =>
                {
                    self.push(byte.to_ascii_lowercase(), at);
                    after_digit = false;
                }
                _ => {}
            }
        }
    }

    fn push(&mut self, byte: u8, origin: usize) {
        self.text.push(char::from(byte));
        if self.breaks.is_empty() {
            self.origins.push(origin);
        }
    }
}
