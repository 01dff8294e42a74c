//! Many lines to search, joined so that a literal is sought once and not once a line.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::shape::Shaped;

const GROUP: usize = 4;
const BITS: usize = 1 << 15;
/// More text than this sets most of the bits.
const MOST_NOTED_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Haystack {
    text: String,
    starts: Vec<usize>,
    lower: OnceLock<String>,
    /// A bit for each group of bytes in the text. Most literals that are sought are absent, and this shows it.
    groups: Option<Box<[u64; BITS / 64]>>,
}

impl Haystack {
    pub fn of<'t>(lines: impl IntoIterator<Item = Shaped<'t>>) -> Self {
        let lines = Vec::from_iter(lines);
        let mut text = String::with_capacity(lines.iter().map(|line| line.text.len() + 1).sum());
        let (mut starts, mut seen) = (Vec::with_capacity(lines.len()), FxHashSet::default());
        let (mut groups, mut noted) = (Box::new([0; BITS / 64]), 0);
        for line in lines {
            text.extend((!starts.is_empty()).then_some('\n'));
            starts.push(text.len());
            text.push_str(line.text);
            if noted <= MOST_NOTED_BYTES && line.shape.is_none_or(|shape| seen.insert(shape)) {
                noted += line.text.len();
                let all = line.text.as_bytes().array_windows().take(MOST_NOTED_BYTES);
                all.map(bit).for_each(|bit| groups[bit / 64] |= 1 << (bit % 64));
            }
        }
        Self { text, starts, lower: OnceLock::new(), groups: (noted <= MOST_NOTED_BYTES).then_some(groups) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The index of the line that holds an offset.
    pub fn line_at(&self, offset: usize) -> Option<usize> {
        self.starts.partition_point(|&start| start <= offset).checked_sub(1)
    }

    pub fn searched(&self, ignore_case: bool) -> &str {
        if ignore_case { self.lower.get_or_init(|| self.text.to_ascii_lowercase()) } else { &self.text }
    }

    /// False only if no line holds the literal, in any case.
    pub fn may_hold(&self, literal: &str) -> bool {
        let Some(groups) = &self.groups else { return true };
        // Only one line of each shape was noted, and the others have other digits.
        literal.as_bytes().array_windows().all(|group| {
            groups[bit(group) / 64] & 1 << (bit(group) % 64) != 0 || group.iter().any(u8::is_ascii_digit)
        })
    }
}

fn bit(group: &[u8; GROUP]) -> usize {
    ((u32::from_le_bytes(*group) | 0x2020_2020).wrapping_mul(0x9e37_79b1) >> (32 - BITS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(lines: &[String]) -> Haystack {
        Haystack::of(lines.iter().map(|line| line.as_str().into()))
    }

    #[test]
    fn an_absent_word_is_ruled_out_unless_the_text_is_too_varied() {
        assert!(!of(&["step 1 done".into()]).may_hold("failed"));
        assert!(of(&["x".repeat(MOST_NOTED_BYTES) + " failed"]).may_hold("failed"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_part_of_a_line_may_be_held(lines in prop::collection::vec("[aB] [0-9]{2} [aB1]{0,4}", 1..30)) {
            let haystack = of(&lines);
            for line in &lines {
                prop_assert!((0..line.len()).all(|at| haystack.may_hold(&line[at..].to_lowercase())));
            }
        }
    }
}
