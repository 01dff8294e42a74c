//! Facts that wait to be recorded. One at a time, each would make the store forget what it has worked out.

use std::ops::Deref;

use crate::fact::{Fact, Facts, Value};

pub struct Draft<'f> {
    known: &'f Facts,
    found: Vec<(&'static str, Fact)>,
}

impl<'f> Draft<'f> {
    pub fn on(known: &'f Facts) -> Self {
        Self { known, found: Vec::new() }
    }

    pub fn derive(&mut self, name: &'static str, value: Value, from: &[&str]) {
        self.found.push((name, Fact { value, cites: self.known.cites_of(from) }));
    }

    pub fn finish(self) -> Vec<(&'static str, Fact)> {
        self.found
    }
}

impl Deref for Draft<'_> {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        self.known
    }
}
