//! Finds any of many literals, ignoring case, at a cost that does not depend on their number.
//!
//! A literal of seven bytes covers one whole aligned group of four wherever it lies. So only every
//! fourth position is looked up, in a table of the groups that the literals contain. Teddy, as in
//! `aho_corasick::packed`, slows down past a few dozen literals, and is missing in wasm.

use memchr::memmem;

const GROUP: usize = 4;
pub const MIN_LENGTH: usize = 2 * GROUP - 1;
const SLOTS: usize = 1 << 16;
/// Groups are looked up this many bytes at a time, with one branch for all.
const STRIDE: usize = 8 * GROUP;
/// How many hits in a sample must be spared to pay for a probe for each byte that may precede a literal.
const WORTH_WIDENING: u32 = 100;

#[derive(Clone)]
pub struct Searcher {
    literals: Vec<Vec<u8>>,
    /// Zero where no literal's group falls; else one more than the run of probes in which the first such stands.
    slots: Box<[u8; SLOTS]>,
    /// Sorted by slot.
    probes: Vec<Probe>,
    is_muted: Vec<bool>,
    /// Literals too short for the table. These are sought one by one, in their own case.
    short: Vec<usize>,
}

/// A group of four bytes that stands at `offset` in a literal, or at -1 with any byte in front of it.
#[derive(Clone, Copy)]
struct Probe {
    group: u32,
    literal: usize,
    offset: isize,
}

#[inline(always)]
fn fold(group: &[u8; GROUP]) -> u32 {
    u32::from_le_bytes(*group) | 0x2020_2020
}

#[inline(always)]
fn slot(group: u32) -> usize {
    (group.wrapping_mul(0x9e37_79b1) >> 16) as usize
}

/// Compares a group at each end first, which settles nearly every case without a loop.
fn is_same(text: &[u8], literal: &[u8]) -> bool {
    text.first_chunk().map(fold) == literal.first_chunk().map(fold)
        && text.last_chunk().map(fold) == literal.last_chunk().map(fold)
        && text.eq_ignore_ascii_case(literal)
}

impl Searcher {
    /// `sample` is like the text to come. Each literal is probed by the groups that are rarest in it.
    pub fn new<'a>(literals: impl IntoIterator<Item = &'a str>, sample: &[u8]) -> Self {
        let literals: Vec<Vec<u8>> = literals.into_iter().map(Vec::from).collect();
        let mut frequency = vec![0u16; if sample.is_empty() { 0 } else { SLOTS }];
        for group in sample.array_windows() {
            let seen = &mut frequency[slot(fold(group))];
            *seen = seen.saturating_add(1);
        }
        let hits = |probe: &Probe| frequency.get(slot(probe.group)).map_or(0, |&seen| u32::from(seen));
        let (mut probes, mut short) = (Vec::new(), Vec::new());
        for (literal, text) in literals.iter().enumerate() {
            if text.len() < MIN_LENGTH {
                short.extend((!text.is_empty()).then_some(literal));
                continue;
            }
            for alignment in 0..GROUP {
                let groups = text.array_windows().enumerate().skip(alignment).step_by(GROUP);
                let choices =
                    groups.map(|(at, group)| Probe { group: fold(group), literal, offset: at as isize });
                let rarest = choices.min_by_key(hits).expect("the literal is long enough");
                // At this alignment "gpu memory" has only " mem", which some logs have on every line.
                let widened = (0..=u8::MAX).filter(|byte| byte & 0x20 != 0).map(|byte| Probe {
                    group: fold(&[byte, text[0], text[1], text[2]]),
                    literal,
                    offset: -1,
                });
                let spared = hits(&rarest).checked_sub(WORTH_WIDENING).filter(|_| alignment == GROUP - 1);
                if spared
                    .is_some_and(|spared| widened.clone().map(|probe| hits(&probe)).sum::<u32>() < spared)
                {
                    probes.extend(widened);
                } else {
                    probes.push(rarest);
                }
            }
        }
        probes.sort_unstable_by_key(|probe| slot(probe.group));
        let is_muted = vec![false; literals.len()];
        let mut searcher = Self { literals, slots: Box::new([0; SLOTS]), probes, is_muted, short };
        searcher.unmute_all();
        searcher
    }

    pub fn len(&self) -> usize {
        self.literals.len()
    }

    /// Stops finding one literal, so that one that is on every line costs nothing.
    pub fn mute(&mut self, literal: usize) {
        self.is_muted[literal] = true;
        self.fill_slots();
    }

    pub fn unmute_all(&mut self) {
        self.is_muted.fill(false);
        self.fill_slots();
    }

    fn fill_slots(&mut self) {
        self.probes.iter().for_each(|probe| self.slots[slot(probe.group)] = 0);
        let run = self.run();
        for (index, probe) in self.probes.iter().enumerate().rev() {
            if !self.is_muted[probe.literal] {
                self.slots[slot(probe.group)] = (index / run + 1) as u8;
            }
        }
    }

    /// How many probes make a run, so that a run's number fits a slot.
    fn run(&self) -> usize {
        self.probes.len() / usize::from(u8::MAX) + 1
    }

    /// Calls `found` with the start and the index of each literal that is probed within `from..to`.
    ///
    /// A literal may reach outside that range. Ranges that adjoin at multiples of four find each once.
    pub fn search(&self, text: &[u8], from: usize, to: usize, found: &mut impl FnMut(usize, usize)) {
        let (strides, rest) = text[from..to].as_chunks::<STRIDE>();
        for (index, stride) in strides.iter().enumerate() {
            // Spelled out, since the page's build does not unroll loops.
            let groups @ [a, b, c, d, e, f, g, h] = stride.as_chunks().0 else { continue };
            if self.at(a)
                | self.at(b)
                | self.at(c)
                | self.at(d)
                | self.at(e)
                | self.at(f)
                | self.at(g)
                | self.at(h)
                != 0
            {
                self.confirm(text, from + index * STRIDE, groups, found);
            }
        }
        self.confirm(text, to - rest.len(), rest.as_chunks().0, found);
        for &literal in self.short.iter().filter(|&&literal| !self.is_muted[literal]) {
            let needle = &self.literals[literal];
            let end = text.len().min(to + needle.len() - 1);
            memmem::find_iter(&text[from..end], needle).for_each(|at| found(from + at, literal));
        }
    }

    #[inline(always)]
    fn at(&self, group: &[u8; GROUP]) -> u8 {
        self.slots[slot(fold(group))]
    }

    #[inline(never)]
    fn confirm(
        &self,
        text: &[u8],
        from: usize,
        groups: &[[u8; GROUP]],
        found: &mut impl FnMut(usize, usize),
    ) {
        for (index, group) in groups.iter().map(fold).enumerate() {
            let Some(run) = usize::from(self.slots[slot(group)]).checked_sub(1) else { continue };
            let near =
                self.probes[run * self.run()..].iter().take_while(|probe| slot(probe.group) <= slot(group));
            for probe in near.filter(|probe| probe.group == group) {
                let literal = &self.literals[probe.literal];
                if let Some(start) = (from + index * GROUP).checked_add_signed(-probe.offset)
                    && !self.is_muted[probe.literal]
                    && text.get(start..start + literal.len()).is_some_and(|it| is_same(it, literal))
                {
                    found(start, probe.literal);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_literal_of_common_groups_is_found_behind_any_byte_at_any_alignment() {
        let searcher = Searcher::new(["gpu memory"], "time: 3 memory: 7\n".repeat(200).as_bytes());
        assert!(searcher.probes.iter().any(|probe| probe.offset == -1));
        for (byte, start) in (0..=u8::MAX).flat_map(|byte| (0..9).map(move |start| (byte, start))) {
            let (text, mut found) = ([&vec![byte; start][..], b"GPU Memory"].concat(), Vec::new());
            searcher.search(&text, 0, text.len(), &mut |at, _| found.push(at));
            assert_eq!(found, [start]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn finds_what_a_plain_search_finds(
            literals in prop::collection::vec("[ab]{7,10}|cd", 1..6),
            text in "([abAB]{20}cd){0,40}[ab]{0,9}",
            cut in 0usize..200,
        ) {
            let text = text.as_bytes();
            let searcher = Searcher::new(literals.iter().map(String::as_str), &text[..text.len() / 2]);
            let cut = (cut * GROUP).min(text.len() / GROUP * GROUP);
            let mut found = Vec::new();
            for (from, to) in [(0, cut), (cut, text.len())] {
                searcher.search(text, from, to, &mut |at, literal| found.push((at, literal)));
            }
            found.sort_unstable();
            let starts_at = |at: usize, literal: &str| text[at..].to_ascii_lowercase().starts_with(literal.as_bytes());
            let pairs = (0..text.len()).flat_map(|at| (0..literals.len()).map(move |literal| (at, literal)));
            prop_assert_eq!(found, pairs.filter(|&(at, literal)| starts_at(at, &literals[literal])).collect::<Vec<_>>());
        }
    }
}
