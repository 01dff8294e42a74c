//! What the trace knows about a Python value.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::source::Span;
use crate::source::record::Amount;
use crate::source::torch::{Marks, Nature, Part, Thing, Write};

pub type ObjectId = usize;

#[derive(Debug, Clone, Default)]
pub struct Value {
    pub kind: Kind,
    /// The dotted name that it was imported under or first bound to.
    pub label: Option<Rc<str>>,
    /// When it got that label. Together they identify a value of unknown kind.
    pub born: usize,

    /// The literal that a constant comes from.
    pub origin: Option<Span>,
    pub traits: Traits,
    pub marks: Marks,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Kind {
    #[default]
    Unknown,
    Import,
    /// A number, string or plain array whose value is not known.
    Plain,
    None,
    Bool(bool),
    Number(f64),
    /// That many times the unknown number that the label names.
    Multiple(f64),

    Text(Rc<str>),
    Object(ObjectId),
    Function(usize, Option<ObjectId>),
    Closure(usize),
    Class(usize),
    Library(Thing),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Traits {
    /// It differs from one iteration to the next, as an item or an index does.
    pub varies: bool,
    /// It is only a default, which the command line or a caller may override.
    pub is_default: bool,
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Value {
    pub fn named(label: &str, born: usize) -> Self {
        Self { label: Some(label.into()), born, ..Self::default() }
    }

    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or_default()
    }

    pub fn number(&self) -> Option<f64> {
        if let Kind::Number(number) = self.kind { Some(number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.kind { Some(text) } else { None }
    }

    pub fn object(&self) -> Option<ObjectId> {
        if let Kind::Object(object) = self.kind { Some(object) } else { None }
    }

    pub fn amount(&self) -> Option<Amount> {
        let (factor, unknown) = match self.kind {
            Kind::Number(number) => (number, None),
            Kind::Multiple(factor) => (factor, Some(self.label.as_deref()?.to_owned())),
            Kind::Unknown | Kind::Import => (1.0, Some(self.label.as_deref()?.to_owned())),
            _ => return None,
        };
        Some(Amount { factor, unknown, origin: self.origin })
    }

    /// Its truth, if nothing overrides a default.
    pub fn usual_truth(&self) -> Option<bool> {
        match &self.kind {
            Kind::None => Some(false),
            Kind::Bool(flag) => Some(*flag),
            Kind::Number(number) => Some(*number != 0.0),
            Kind::Text(text) => Some(!text.is_empty()),
            _ => None,
        }
    }

    pub fn truth(&self) -> Option<bool> {
        self.usual_truth().filter(|_| !self.traits.is_default && !self.traits.varies)
    }

    pub fn is_constant(&self) -> bool {
        self.usual_truth().is_some()
    }

    pub fn into_varying(mut self) -> Self {
        self.traits.varies = true;
        self
    }

    pub fn into_default(mut self) -> Self {
        self.traits.is_default = true;
        self
    }
}

/// Anything with an identity: a scope, a container, an instance.
#[derive(Debug, Default)]
pub struct Object {
    pub role: Role,
    pub class: Option<usize>,
    /// The scope around a scope.
    pub outer: Option<ObjectId>,
    pub fields: BTreeMap<Rc<str>, Slot>,
    pub items: Vec<Value>,
    /// `items` is only a sample of what it holds.
    pub is_open: bool,
    /// What a `defaultdict` makes its missing entries with.
    pub factory: Option<Box<Value>>,
    pub born: usize,
    /// When something was last taken out of it.
    pub trimmed: usize,
    pub nature: Nature,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    Scope,
    List,
    Tuple,
    Dict,
    /// A generator, or anything else that only gives its items one by one.
    Stream,
    Parser,
    Library(Part),
}

impl Role {
    pub fn is_container(&self) -> bool {
        matches!(self, Self::List | Self::Tuple | Self::Dict)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Slot {
    pub value: Value,
    pub write: Option<Write>,
}
