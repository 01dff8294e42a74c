//! Facts that wait to be recorded. Recording one makes the store forget what it has worked out, so all go in at the end.

use std::ops::Deref;

use crate::fact::{Fact, Facts, Value};

pub type Found = Vec<(&'static str, Fact)>;

pub struct Draft<'f> {
    known: &'f Facts,
    found: Found,
}

impl<'f> Draft<'f> {
    pub fn on(known: &'f Facts) -> Self {
        Self { known, found: Vec::new() }
    }

    pub fn derive(&mut self, name: &'static str, value: Value, from: &[&str]) {
        self.found.push((name, Fact { value, cites: self.known.cites_of(from) }));
    }

    pub fn finish(self) -> Found {
        self.found
    }
}

impl Deref for Draft<'_> {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        self.known
    }
}
