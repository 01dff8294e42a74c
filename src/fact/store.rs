//! Named, typed values that remember the lines they came from.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::vocabulary::{DEFINITIONS, NAMES};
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
#[derive(Debug, Clone)]
pub struct Facts {
    /// A slot for each of `NAMES`.
    stated: Vec<Option<Box<Fact>>>,
    /// The slots that an expression has found empty.
    missed: Vec<Cell<bool>>,
    /// A slot for each of `DEFINITIONS`, worked out on demand and forgotten when a missed fact becomes known.
    defined: Vec<OnceCell<Option<Fact>>>,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            stated: vec![None; NAMES.len()],
            missed: vec![Cell::new(false); NAMES.len()],
            defined: DEFINITIONS.keys().map(|_| OnceCell::new()).collect(),
        }
    }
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
        let Some(slot) = NAMES.get_index_of(name).filter(|&slot| self.stated[slot].is_none()) else { return };
        self.stated[slot] =
            Some(Box::new(Fact { value, cites: cites.into_iter().map(Into::into).collect() }));
        if self.missed[slot].get() {
            self.missed.fill(Cell::new(false));
            self.defined.fill_with(OnceCell::new);
        }
    }

    pub fn set_all(&mut self, found: Vec<(&'static str, Fact)>) {
        found.into_iter().for_each(|(name, fact)| self.set(name, fact.value, fact.cites));
    }

    /// Records a fact that follows from others, citing their lines.
    pub fn derive(&mut self, name: &'static str, value: Value, from: &[&str]) {
        self.set(name, value, self.cites_of(from));
    }

    pub fn cites_of(&self, names: &[&str]) -> Vec<Cite> {
        names.iter().filter_map(|name| self.get(name)).flat_map(|fact| fact.cites.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Fact> {
        let slot = NAMES.get_index_of(name)?;
        self.stated[slot].as_deref().or_else(|| self.defined(slot))
    }

    /// The same for an expression, which knows the name's slot.
    #[inline]
    pub(super) fn get_at(&self, slot: usize) -> Option<&Fact> {
        self.stated[slot].as_deref().or_else(|| {
            self.missed[slot].set(true);
            self.defined(slot)
        })
    }

    #[inline]
    fn defined(&self, slot: usize) -> Option<&Fact> {
        self.defined.get(slot)?.get_or_init(|| DEFINITIONS[slot].is.evaluate(self)).as_ref()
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
        (!self.stated.iter().flatten().all(|fact| stands(fact))).then(|| {
            let kept = self.stated.iter().map(|fact| fact.as_ref().filter(|fact| stands(fact)).cloned());
            Self { stated: kept.collect(), ..Self::default() }
        })
    }

    /// What makes a clause apply: `when` must be true, and `unless` must not be.
    pub fn applies(&self, when: Option<&Expression>, unless: Option<&Expression>) -> Option<Vec<Cite>> {
        let cites = when.map_or(Some(Vec::new()), |when| when.proof(self))?;
        unless.is_none_or(|unless| !unless.holds(self)).then_some(cites)
    }

    /// The unknown facts that an expression rests on, through any definitions.
    pub fn missing<'e>(&self, expression: &'e Expression) -> Vec<&'e str> {
        let (mut missing, mut visited, mut pending) = (Vec::new(), Vec::new(), expression.names());
        while let Some(name) = pending.pop() {
            if visited.contains(&name) || NAMES.get_index_of(name).is_some_and(|at| self.stated[at].is_some())
            {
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
