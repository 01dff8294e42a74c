//! A shell word, put together from parts that may each stand somewhere else.

use std::ops::Range;

use crate::config::UNKNOWN;
use crate::site::Site;

#[derive(Debug, Clone, Default)]
pub struct Word {
    pub text: String,
    /// Each part's offset in the text, and where it was written.
    parts: Vec<(usize, Site)>,
}

impl Word {
    pub fn new(text: &str, site: Site) -> Self {
        Self { text: text.to_owned(), parts: vec![(0, site)] }
    }

    pub fn unknown(site: Site) -> Self {
        Self::new(&UNKNOWN.to_string(), site)
    }

    pub fn is_known(&self) -> bool {
        !self.text.contains(UNKNOWN)
    }

    pub fn push(&mut self, other: &Word) {
        self.parts.extend(other.parts.iter().map(|(at, site)| (at + self.text.len(), site.clone())));
        self.text.push_str(&other.text);
    }

    pub fn joined(words: &[Word]) -> Self {
        let mut joined = Self::default();
        for (position, word) in words.iter().enumerate() {
            joined.text.extend((position > 0).then_some(' '));
            joined.push(word);
        }
        joined
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let first = self.parts.partition_point(|(at, _)| *at <= range.start).saturating_sub(1);
        let parts = self.parts[first..].iter().take_while(|(at, _)| *at < range.end || *at <= range.start);
        let cut = |(at, site): &(usize, Site)| {
            let mut site = site.clone();
            let start = (site.range.start + range.start.saturating_sub(*at)).min(site.range.end);
            // What was worked out is as long as its expression, not as its result.
            let is_whole = *at >= range.start && range.end == self.text.len();
            let end =
                if is_whole { site.range.end } else { site.range.end.min(site.range.start + range.end - at) };
            site.range = start..end.max(start);
            (at.saturating_sub(range.start), site)
        };
        Self { text: self.text[range.clone()].to_owned(), parts: parts.map(cut).collect() }
    }

    pub fn after(&self, offset: usize) -> Self {
        self.slice(offset..self.text.len())
    }

    /// The runs between white space.
    pub fn fields(&self) -> impl Iterator<Item = Word> {
        self.text.split_ascii_whitespace().map(|field| {
            let start = field.as_ptr() as usize - self.text.as_ptr() as usize;
            self.slice(start..start + field.len())
        })
    }

    pub fn presumed(mut self) -> Self {
        self.parts.iter_mut().for_each(|(_, site)| site.is_guess = true);
        self
    }

    pub fn confirmed(&self) -> Self {
        let mut word = self.clone();
        word.parts.iter_mut().for_each(|(_, site)| site.is_guess = false);
        word
    }

    /// Where it begins, and as far as it goes on in the same line. It is a guess if any part is.
    pub fn site(&self) -> Option<Site> {
        let mut site = self.parts.first()?.1.clone();
        for (_, next) in &self.parts[1..] {
            site.is_guess |= next.is_guess;
            if std::sync::Arc::ptr_eq(&next.text, &site.text)
                && (site.range.end..=site.range.end + 1).contains(&next.range.start)
            {
                site.range.end = next.range.end;
            }
        }
        Some(site)
    }

    /// What it costs to keep.
    pub fn weight(&self) -> usize {
        self.text.len() + 32 * (1 + self.parts.len())
    }
}
