//! The shape of a line: its text with the figures zeroed.
//!
//! Most lines of a log differ from an earlier one only in their figures. What depends on the shape alone is therefore
//! worked out once, and holds for every line of that shape, offsets included.

use std::cell::RefCell;
use std::hash::Hash;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxBuildHasher, FxHashMap};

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

/// Stands for one shape. Another may stand for the same, if that was forgotten in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(NonZeroU64);

#[derive(Default)]
struct Shapes {
    known: FxHashMap<Vec<u8>, Shape>,
    written: Vec<u8>,
}

impl Shape {
    /// `None` if the text is too long to remember.
    pub fn of(text: &str) -> Option<Self> {
        // Lines travel between threads, so no two threads may use one number.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static SHAPES: RefCell<Shapes> = RefCell::default());
        if text.len() > MAX_BYTES {
            return None;
        }
        SHAPES.with_borrow_mut(|Shapes { known, written }| {
            write_shape(text, written);
            known.get(written).copied().or_else(|| {
                let shape = Self(NonZeroU64::new(NEXT.fetch_add(1, Ordering::Relaxed))?);
                remember(known, written.clone(), shape);
                Some(shape)
            })
        })
    }
}

/// Adds to a cache, which starts afresh when it is full.
pub fn remember<K: Hash + Eq, V>(known: &mut FxHashMap<K, V>, key: K, value: V) {
    if known.len() == MAX_SHAPES {
        known.clear();
    }
    known.insert(key, value);
}

/// A text with its shape.
#[derive(Clone, Copy)]
pub struct Shaped<'t> {
    pub text: &'t str,
    pub shape: Option<Shape>,
}

impl<'t> From<&'t str> for Shaped<'t> {
    fn from(text: &'t str) -> Self {
        Self { text, shape: Shape::of(text) }
    }
}

/// The answers to one question about shapes.
pub struct Answers<T>(FxHashMap<Shape, T>);

impl<T: Clone> Answers<T> {
    pub const fn new() -> Self {
        Self(FxHashMap::with_hasher(FxBuildHasher))
    }

    /// `ask` sees only the shape, so its answer cannot depend on which line came first.
    #[inline]
    pub fn get(&mut self, Shaped { text, shape }: Shaped<'_>, ask: fn(&str) -> T) -> T {
        match shape.and_then(|shape| self.0.get(&shape)) {
            Some(answer) => answer.clone(),
            None => self.learn(Shaped { text, shape }, ask),
        }
    }

    #[inline(never)]
    fn learn(&mut self, Shaped { text, shape }: Shaped<'_>, ask: fn(&str) -> T) -> T {
        let answer = ask(&shape_of(text));
        shape.into_iter().for_each(|shape| remember(&mut self.0, shape, answer.clone()));
        answer
    }
}

fn shape_of(text: &str) -> String {
    let mut written = Vec::new();
    write_shape(text, &mut written);
    String::from_utf8(written).expect("only digits were replaced")
}

/// What `ask` says of the shape of a text or a line. Each place that asks remembers its own answers.
macro_rules! by_shape {
    ($text:expr, $ask:expr => $answer:ty) => {{
        use std::cell::RefCell;

        use $crate::shape::Answers;
        thread_local!(static ANSWERS: RefCell<Answers<$answer>> = const { RefCell::new(Answers::new()) });
        ANSWERS.with_borrow_mut(|answers| answers.get($text.into(), $ask))
    }};
}
pub(crate) use by_shape;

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
            prop_assert_eq!(by_shape!(text.as_str(), str::to_owned => String), behind.map(zeroed).collect::<String>());
        }
    }

    #[test]
    fn figures_are_zeroed_and_names_are_kept() {
        let shape = |text: &str| by_shape!(text, str::to_owned => String);
        assert_eq!(shape("12/40 é7 top1=0.75 F1 lr 3e-4"), "00/00 é0 top1=0.00 F1 lr 0e-0");
        assert_eq!(shape("98/99 é1 top5=1.25 F1 lr 5e-6"), "00/00 é0 top5=0.00 F1 lr 0e-0");
        assert_eq!(shape(""), "");
    }

    #[test]
    fn a_shape_is_asked_about_once_and_memory_is_bounded() {
        let mut answers = Answers::new();
        assert!(answers.get("step 17".into(), |_| true));
        assert!(answers.get("step 42".into(), |_| false));
        for length in 0..3 * MAX_BYTES {
            answers.get("x".repeat(length).as_str().into(), |_| true);
            assert!(answers.0.len() <= MAX_SHAPES);
        }
        assert_eq!(Shape::of(&"x".repeat(MAX_BYTES + 1)), None);
    }

    #[test]
    fn no_two_threads_give_one_number_to_different_shapes() {
        let of = |text: &'static str| std::thread::spawn(move || Shape::of(text)).join().unwrap();
        assert_ne!(of("step 1"), of("saved"));
    }
}
