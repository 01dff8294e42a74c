//! The shape of a line: its text with the figures zeroed.
//!
//! Most lines of a log differ from an earlier one only in their figures. What depends on the shape alone is therefore
//! worked out once, and holds for every line of that shape, offsets included.

use rustc_hash::{FxHashMap, FxHashSet};

/// How many shapes one question is remembered for on each thread, and how long they may be.
const MAX_SHAPES: usize = 512;
const MAX_BYTES: usize = 1000;
const VECTOR: usize = 32;

/// A digit right behind a letter stays, since it may be part of a name: `f1`, `top5`.
fn write_shape(text: &str, shape: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    // Without a branch, this is done a vector at a time.
    let zeroed = |before: u8, byte: u8| {
        if byte.is_ascii_digit() & !(before | 0x20).is_ascii_lowercase() { b'0' } else { byte }
    };
    shape.resize(bytes.len(), 0);
    let Some(last) = bytes.len().checked_sub(VECTOR + 1) else {
        let mut before = b' ';
        for (out, &byte) in shape.iter_mut().zip(bytes) {
            *out = zeroed(std::mem::replace(&mut before, byte), byte);
        }
        return;
    };
    shape[0] = zeroed(b' ', bytes[0]);
    // The last vector overlaps the one before it, which leaves no bytes to be taken singly.
    for index in 0..=last.div_ceil(VECTOR) {
        let start = last.min(index * VECTOR);
        let (window, mut vector) = (&bytes[start..][..=VECTOR], [0; VECTOR]);
        for (at, out) in vector.iter_mut().enumerate() {
            *out = zeroed(window[at], window[at + 1]);
        }
        shape[start + 1..][..VECTOR].copy_from_slice(&vector);
    }
}

/// The answers to one question about shapes.
pub struct Answers<T> {
    known: FxHashMap<Vec<u8>, T>,
    shape: Vec<u8>,
}

impl<T: Clone> Answers<T> {
    pub fn new() -> Self {
        Self { known: FxHashMap::default(), shape: Vec::new() }
    }

    /// `ask` sees only the shape, so its answer cannot depend on which line came first.
    pub fn get(&mut self, text: &str, ask: fn(&str) -> T) -> T {
        write_shape(text, &mut self.shape);
        if let Some(answer) = self.known.get(&self.shape) {
            return answer.clone();
        }
        let answer = ask(str::from_utf8(&self.shape).expect("only digits were replaced"));
        if self.known.len() == MAX_SHAPES {
            self.known.clear();
        }
        if text.len() <= MAX_BYTES {
            self.known.insert(self.shape.clone(), answer.clone());
        } else {
            self.shape = Vec::new();
        }
        answer
    }
}

/// What `ask` says of the shape of `text`. Each place that asks remembers its own answers.
macro_rules! by_shape {
    ($text:expr, $ask:expr => $answer:ty) => {{
        use std::cell::RefCell;

        use $crate::shape::Answers;
        thread_local!(static ANSWERS: RefCell<Answers<$answer>> = RefCell::new(Answers::new()));
        ANSWERS.with_borrow_mut(|answers| answers.get($text, $ask))
    }};
}
pub(crate) use by_shape;

/// The text without the lines that repeat a recent shape. It holds the same literals, except for those with digits.
pub fn distinct_lines(text: &str) -> String {
    let (mut seen, mut shape, mut kept) = (FxHashSet::default(), Vec::new(), String::new());
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]) {
        let line = &text[std::mem::replace(&mut start, end)..end];
        write_shape(line, &mut shape);
        if !seen.contains(&shape) {
            if seen.len() == MAX_SHAPES {
                seen.clear();
            }
            seen.insert(shape.clone());
            kept.push_str(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_digits_that_follow_no_letter_change(text in "[aZ79 @\\[é]{0,120}") {
            let behind = [' '].into_iter().chain(text.chars()).zip(text.chars());
            let zeroed = |(before, c): (char, char)| if c.is_ascii_digit() && !before.is_ascii_alphabetic() { '0' } else { c };
            prop_assert_eq!(by_shape!(&text, str::to_owned => String), behind.map(zeroed).collect::<String>());
        }
    }

    #[test]
    fn figures_are_zeroed_and_names_are_kept() {
        let shape = |text| by_shape!(text, str::to_owned => String);
        assert_eq!(shape("12/40 é7 top1=0.75 F1 lr 3e-4"), "00/00 é0 top1=0.00 F1 lr 0e-0");
        assert_eq!(shape("98/99 é1 top5=1.25 F1 lr 5e-6"), "00/00 é0 top5=0.00 F1 lr 0e-0");
        assert_eq!(shape(""), "");
    }

    #[test]
    fn a_shape_is_asked_about_once_and_memory_is_bounded() {
        let mut answers = Answers::new();
        assert!(answers.get("step 17", |_| true));
        assert!(answers.get("step 42", |_| false));
        for length in 0..3 * MAX_BYTES {
            answers.get(&"x".repeat(length), |_| true);
            assert!(answers.known.len() <= MAX_SHAPES);
        }
        assert!(answers.known.keys().all(|shape| shape.len() <= MAX_BYTES));
    }

    #[test]
    fn the_first_line_of_each_shape_is_distinct() {
        assert_eq!(
            distinct_lines("step 1\nstep 2\nsaved\nstep 10\nstep 3\nend"),
            "step 1\nsaved\nstep 10\nend"
        );
    }
}
