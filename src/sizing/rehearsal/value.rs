//! Python's values, counted by reference as Python does, so that a tensor lives just as long.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use ruff_python_ast::{ExprLambda, StmtFunctionDef};
use rustc_hash::FxBuildHasher;

use crate::memory::tape::Tensor;

#[derive(Clone, Default)]
pub enum Value<'a> {
    #[default]
    Unknown,
    None,
    Bool(bool),
    Number(f64),
    Text(Rc<str>),
    Tensor(Tensor),
    /// The dotted name of something that the code does not define.
    Foreign(Rc<str>),
    Object(Rc<Object<'a>>),
}

pub struct Object<'a> {
    pub kind: Kind<'a>,
    pub items: RefCell<Vec<Value<'a>>>,
    pub fields: RefCell<IndexMap<Rc<str>, Value<'a>, FxBuildHasher>>,
}

/// Each kind says what its `items` are.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// A tuple too.
    List,
    /// One item that stands for any number, as of a loader.
    Stream,
    /// A namespace too.
    Dict,
    /// Its bounds and step.
    Slice,
    /// The scope around it, if any.
    Scope,
    /// Its bases.
    Class,
    /// Its class.
    Instance,
    /// The scope that it was defined in. The number is its file's.
    Function(&'a StmtFunctionDef, usize),
    Lambda(&'a ExprLambda, usize),
    /// What is called, and the arguments that come first; the named ones are its fields.
    Partial,
    /// A layer without weights: a function of PyTorch's, and the arguments that follow the input.
    Layer,
    /// The options of an `ArgumentParser` are its fields.
    Parser,
}

/// A chain of containers may be deeper than the stack.
impl Drop for Object<'_> {
    fn drop(&mut self) {
        let mut pending = self.emptied();
        while let Some(value) = pending.pop() {
            if let Value::Object(object) = value {
                pending.extend(Rc::into_inner(object).iter().flat_map(Object::emptied));
            }
        }
    }
}

impl<'a> Object<'a> {
    pub fn emptied(&self) -> Vec<Value<'a>> {
        let mut values = self.items.take();
        values.extend(self.fields.take().into_values());
        values
    }

    pub fn field(&self, name: &str) -> Option<Value<'a>> {
        self.fields.borrow().get(name).cloned()
    }

    pub fn set(&self, name: &str, value: Value<'a>) {
        let _replaced = self.fields.borrow_mut().insert(name.into(), value);
    }

    pub fn item(&self, index: usize) -> Value<'a> {
        self.items.borrow().get(index).cloned().unwrap_or_default()
    }

    pub fn named(&self) -> Vec<(Rc<str>, Value<'a>)> {
        self.fields.borrow().iter().map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

impl<'a> Value<'a> {
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Number(number) => Some(number),
            Self::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn object(&self) -> Option<&Rc<Object<'a>>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub fn kind(&self) -> Option<Kind<'a>> {
        self.object().map(|object| object.kind)
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown | Self::Foreign(_))
    }

    pub fn list(&self) -> Option<Vec<Self>> {
        self.object().filter(|it| matches!(it.kind, Kind::List)).map(|list| list.items.borrow().clone())
    }

    /// A number, or those of a list.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.number().map(|number| vec![number]).or_else(|| self.list()?.iter().map(Self::number).collect())
    }

    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::None => Some(false),
            Self::Bool(_) | Self::Number(_) => Some(self.number() != Some(0.0)),
            Self::Text(text) => Some(!text.is_empty()),
            Self::Object(it) if matches!(it.kind, Kind::List | Kind::Dict) => {
                Some(it.items.borrow().len() + it.fields.borrow().len() > 0)
            }
            Self::Object(_) => Some(true),
            Self::Unknown | Self::Tensor(_) | Self::Foreign(_) => None,
        }
    }

    /// How it is written as a dictionary's key, or in an f-string.
    pub fn key(&self) -> Option<Rc<str>> {
        match self {
            Self::Text(text) => Some(text.clone()),
            _ => Some(self.number()?.to_string().into()),
        }
    }

    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Foreign(one), Self::Foreign(other)) if one == other => Some(true),
            (Self::Foreign(_), Self::None) => Some(false),
            _ if !self.is_known() || !other.is_known() => None,
            (Self::None, Self::None) => Some(true),
            (Self::Object(one), Self::Object(two)) => {
                Some(Rc::ptr_eq(one, two) || self.numbers().is_some_and(|own| Some(own) == other.numbers()))
            }
            _ => Some(self.key().is_some_and(|key| Some(key) == other.key())),
        }
    }
}

impl From<Tensor> for Value<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// The position of an argument that can only be passed by its name.
pub const BY_NAME: usize = usize::MAX;

#[derive(Clone, Default)]
pub struct Arguments<'a> {
    pub listed: Vec<Value<'a>>,
    pub named: Vec<(Rc<str>, Value<'a>)>,
}

impl<'a> Arguments<'a> {
    pub fn of(listed: impl Into<Vec<Value<'a>>>) -> Self {
        Self { listed: listed.into(), named: Vec::new() }
    }

    pub fn keyword(&self, name: &str) -> Option<&Value<'a>> {
        self.named.iter().rfind(|(own, _)| **own == *name).map(|(_, value)| value)
    }

    /// The argument at a position or under a name, unless it is left out or `None`.
    pub fn get(&self, position: usize, name: &str) -> Option<&Value<'a>> {
        self.listed.get(position).or_else(|| self.keyword(name)).filter(|it| !matches!(it, Value::None))
    }

    pub fn number(&self, position: usize, name: &str) -> Option<f64> {
        self.get(position, name)?.number()
    }

    pub fn tensor(&self, position: usize, name: &str) -> Option<&Tensor> {
        self.get(position, name)?.tensor()
    }

    pub fn holds(&self, position: usize, name: &str) -> bool {
        self.get(position, name).and_then(Value::truth) == Some(true)
    }

    /// Sizes from a position on, given one by one or as a list.
    pub fn sizes(&self, position: usize) -> Option<Vec<f64>> {
        match self.listed.get(position..)? {
            [] => self.keyword("size")?.numbers(),
            [list] => list.numbers(),
            each => each.iter().map(Value::number).collect(),
        }
    }

    pub fn behind(mut self, first: Value<'a>) -> Self {
        self.listed.insert(0, first);
        self
    }
}

/// Whether `name` is one of the words.
pub fn among(name: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|word| word == name)
}

/// An index into so many things, which may count from the end.
pub fn position(index: f64, count: usize) -> Option<usize> {
    let index = if index < 0.0 { index + count as f64 } else { index };
    (0.0..count as f64).contains(&index).then_some(index as usize)
}
