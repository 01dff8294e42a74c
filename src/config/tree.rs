//! What every format is parsed into.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::settings::names::plain;
use crate::site::Site;

/// `docs/projects.md` states these for users.
pub const MAX_DEPTH: usize = 64;
pub const MAX_NODES: usize = 200_000;

/// How many of a section's keys are tried as another spelling of an option.
const MAX_NAMESAKES: usize = 500;

/// Stands in a text for the part that only running the job would tell.
pub const UNKNOWN: char = '\0';

pub type Map = IndexMap<Arc<str>, Node>;

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub site: Site,
    /// The option as it was typed, if a command line sets the value.
    pub option: Option<Arc<str>>,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    /// Something is set, but only running the job would tell to what.
    Unknown,
    /// Numbers and flags too, as written.
    Scalar(Arc<str>),
    List(Vec<Node>),
    Map(Box<Map>),
}

/// Why a text gives no tree.
#[derive(Debug)]
pub struct Fault {
    pub offset: usize,
    pub reason: String,
}

/// Counts what a parser builds, since aliases let a few lines stand for billions of values.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, nodes: usize, depth: usize, offset: usize) -> Result<(), Fault> {
        self.0 += nodes;
        let reason = match () {
            () if depth > MAX_DEPTH => format!("it is nested more than {MAX_DEPTH} deep"),
            () if self.0 > MAX_NODES => {
                format!("it stands for more than {} values", crate::size::show_count(MAX_NODES as u64))
            }
            () => return Ok(()),
        };
        Err(Fault { offset, reason })
    }

    /// Pays for a copy of `node` at `depth`.
    pub fn copy(&mut self, node: &Node, depth: usize, offset: usize) -> Result<Node, Fault> {
        let (nodes, height) = node.extent();
        self.spend(nodes, depth + height, offset).map(|()| node.clone())
    }
}

impl Node {
    pub fn new(value: Value, site: Site) -> Self {
        Self { value, site, option: None }
    }

    pub fn scalar(text: &str, site: Site) -> Self {
        Self::new(Value::Scalar(text.into()), site)
    }

    pub fn of_map(map: Map, site: Site) -> Self {
        Self::new(Value::Map(Box::new(map)), site)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    pub fn map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn map_mut(&mut self) -> Option<&mut Map> {
        match &mut self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// A list's items; anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn child(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Map(map) => map.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The node at a dotted path.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, Self::child)
    }

    pub fn children_mut(&mut self) -> Vec<&mut Node> {
        match &mut self.value {
            Value::Map(map) => map.values_mut().collect(),
            Value::List(items) => items.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// How many nodes it has, and how many levels lie below it.
    pub fn extent(&self) -> (usize, usize) {
        let add = |(nodes, height): (usize, usize), child: &Node| {
            let (more, below) = child.extent();
            (nodes + more, height.max(below + 1))
        };
        match &self.value {
            Value::Map(map) => map.values().fold((1, 0), add),
            Value::List(items) => items.iter().fold((1, 0), add),
            _ => (1, 0),
        }
    }

    /// Marks every value as only a guess at what the run used.
    pub fn presume(&mut self) {
        self.site.is_guess = true;
        self.children_mut().into_iter().for_each(Self::presume);
    }

    /// The same, as the only entry at `path`.
    pub fn under<'p>(self, path: impl DoubleEndedIterator<Item = &'p str>) -> Self {
        path.rev().filter(|key| !key.is_empty()).take(MAX_DEPTH).fold(self, |inner, key| {
            let site = inner.site.clone();
            Self::of_map(Map::from_iter([(key.into(), inner)]), site)
        })
    }

    /// Lays `other` over it: maps are merged, and anything else is replaced.
    pub fn merge(&mut self, other: Node) {
        // OpenMMLab's way to replace a whole section.
        let replaces =
            other.child("_delete_").and_then(Self::text).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        match (&mut self.value, other.value) {
            (Value::Map(own), Value::Map(theirs)) if !replaces => {
                for (key, node) in *theirs {
                    // `--batch-size` sets `batch_size`.
                    let namesake = || {
                        let wanted = node.option.as_ref().map(|_| plain(&key))?;
                        own.keys().take(MAX_NAMESAKES).position(|it| plain(it) == wanted)
                    };
                    match own.get_index_of(&key).or_else(namesake) {
                        Some(index) => own[index].merge(node),
                        None => drop(own.insert(key, node)),
                    }
                }
            }
            (_, value) => *self = Self { value, ..other },
        }
    }
}
