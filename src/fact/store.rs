//! Named, typed values that remember the lines they came from.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::vocabulary::DEFINITIONS;
use super::{Basis, Cite, Expression, Lines};

/// The type of a fact, which rule files are checked against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Flag,
    Number,
    Size,
    Text,
    Lines,
}

#[derive(Debug, Clone)]
pub enum Value {
    Flag(bool),
    Number(f64),
    /// Bytes; a difference may be negative.
    Size(f64),
    Text(String),
    Lines(Arc<Lines>),
}

impl Value {
    pub fn size(bytes: u64) -> Self {
        Self::Size(bytes as f64)
    }

    pub fn count(count: impl Into<u64>) -> Self {
        Self::Number(count.into() as f64)
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// The value of a number or a size.
    pub fn amount(&self) -> Option<f64> {
        match self {
            Self::Number(amount) | Self::Size(amount) => Some(*amount),
            _ => None,
        }
    }

    /// Whether it is a flag, and true.
    pub fn holds(&self) -> bool {
        matches!(self, Self::Flag(true))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Flag(_) => Kind::Flag,
            Self::Number(_) => Kind::Number,
            Self::Size(_) => Kind::Size,
            Self::Text(_) => Kind::Text,
            Self::Lines(_) => Kind::Lines,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Fact {
    pub value: Value,
    /// Most telling first.
    pub cites: Vec<Cite>,
}

impl Fact {
    pub fn holds(&self) -> bool {
        self.value.holds()
    }

    pub fn is_firm(&self) -> bool {
        self.cites.iter().all(|cite| cite.basis == Basis::Firm)
    }
}

/// What is known about one failure. A fact that is absent is unknown, which is not the same as false.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    stated: FxHashMap<&'static str, Fact>,
    /// A slot for each of `DEFINITIONS`, worked out on demand and forgotten when more becomes known.
    defined: OnceCell<Vec<OnceCell<Option<Fact>>>>,
}

impl Facts {
    /// Records a fact unless it is known already: the more trusted sources are read first.
    pub fn set(
        &mut self,
        name: &'static str,
        value: Value,
        cites: impl IntoIterator<Item = impl Into<Cite>>,
    ) {
        debug_assert_eq!(super::vocabulary::kind(name), Ok(value.kind()), "catalogue entry of {name}");
        if !self.stated.contains_key(name) {
            self.stated.insert(name, Fact { value, cites: cites.into_iter().map(Into::into).collect() });
            self.defined.take();
        }
    }

    /// Records several, and forgets what was worked out only if some of it asked for one of them.
    pub fn set_all(&mut self, found: Vec<(&'static str, Fact)>) {
        let is_found = |name: &&str| found.iter().any(|(own, _)| own == name);
        let is_current = |slots: &Vec<OnceCell<Option<Fact>>>| {
            let mut known = slots.iter().zip(DEFINITIONS.values()).filter(|(slot, _)| slot.get().is_some());
            known.all(|(_, definition)| !definition.is.names().iter().any(is_found))
        };
        let kept = self.defined.take().filter(is_current);
        found.into_iter().for_each(|(name, fact)| self.set(name, fact.value, fact.cites));
        self.defined = kept.map(OnceCell::from).unwrap_or_default();
    }

    /// Records a fact that follows from others, citing their lines.
    pub fn derive(&mut self, name: &'static str, value: Value, from: &[&str]) {
        self.set(name, value, self.cites_of(from));
    }

    pub fn cites_of(&self, names: &[&str]) -> Vec<Cite> {
        names.iter().filter_map(|name| self.get(name)).flat_map(|fact| fact.cites.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Fact> {
        self.stated.get(name).or_else(|| self.defined(DEFINITIONS.get_index_of(name)?))
    }

    /// The same, for a caller that knows where in `DEFINITIONS` the name stands.
    pub(super) fn get_at(&self, name: &str, slot: Option<usize>) -> Option<&Fact> {
        self.stated.get(name).or_else(|| self.defined(slot?))
    }

    fn defined(&self, slot: usize) -> Option<&Fact> {
        let slots = self.defined.get_or_init(|| DEFINITIONS.keys().map(|_| OnceCell::new()).collect());
        slots[slot].get_or_init(|| DEFINITIONS[slot].is.evaluate(self)).as_ref()
    }

    /// The value of a number or a size.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.value.amount()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match &self.get(name)?.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A text as the variant that it names.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(StrDeserializer::<Error>::new(self.text(name)?)).ok()
    }

    /// Whether a flag is known to be true.
    pub fn holds(&self, name: &str) -> bool {
        self.get(name).is_some_and(Fact::holds)
    }

    /// The same without what rests on a weaker basis, or `None` if nothing does.
    pub fn down_to(&self, weakest: Basis) -> Option<Self> {
        let stands = |fact: &Fact| fact.cites.iter().all(|cite| cite.basis <= weakest);
        (!self.stated.values().all(stands)).then(|| {
            let kept = self.stated.iter().filter(|(_, fact)| stands(fact));
            Self { stated: kept.map(|(name, fact)| (*name, fact.clone())).collect(), ..Self::default() }
        })
    }

    /// What makes a clause apply: `when` must be true, and `unless` must not be.
    pub fn applies(&self, when: Option<&Expression>, unless: Option<&Expression>) -> Option<Vec<Cite>> {
        let cites = when.map_or(Some(Vec::new()), |when| when.proof(self))?;
        unless.and_then(|unless| unless.proof(self)).is_none().then_some(cites)
    }

    /// The unknown facts that an expression rests on, through any definitions.
    pub fn missing<'e>(&self, expression: &'e Expression) -> Vec<&'e str> {
        let (mut missing, mut visited, mut pending) = (Vec::new(), Vec::new(), expression.names());
        while let Some(name) = pending.pop() {
            if visited.contains(&name) || self.stated.contains_key(name) {
                continue;
            }
            visited.push(name);
            pending.extend(DEFINITIONS.get(name).into_iter().flat_map(|definition| definition.is.names()));
            if self.get(name).is_none() {
                missing.push(name);
            }
        }
        missing
    }
}
