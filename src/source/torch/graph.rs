//! A sketch of the autograd graph that the code would build.

use std::collections::{HashMap, HashSet};

use super::value::NodeId;
use crate::source::Span;
use crate::source::python::{Kind, Role, Value};
use crate::source::trace::Tracer;

/// Bounds each search, which keeps the time linear in the code.
const MAX_SEARCHED: usize = 4000;
/// A value is followed back through this many names to the call that gave it.
const MAX_RENAMINGS: usize = 8;

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each call that only its name makes a loss, whether it is known to give a tensor.
    pub(super) guesses: HashMap<Span, bool>,
}

#[derive(Debug, Default)]
pub struct Node {
    pub parents: Vec<NodeId>,
    /// It surely has a graph. The result of an unknown function only may have one.
    pub is_live: bool,
    /// It saves large tensors for the backward pass.
    pub is_heavy: bool,
    pub pass: Option<usize>,
    /// When a backward pass freed what it saved.
    pub freed: Option<usize>,
    /// A backward pass goes through it.
    pub is_visited: bool,
    /// The call that gave it, if that is among the `guesses`.
    pub guess: Option<Span>,
}

impl Graph {
    pub(super) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub(super) fn is_live(&self, node: Option<NodeId>) -> bool {
        node.is_some_and(|node| self.nodes[node].is_live)
    }

    /// The node of an operation on `parents`; none if they have no graph.
    pub(super) fn combine(&mut self, parents: Vec<NodeId>, is_heavy: bool) -> Option<NodeId> {
        let is_live = parents.iter().any(|parent| self.nodes[*parent].is_live);
        (!parents.is_empty()).then(|| self.add(Node { parents, is_live, is_heavy, ..Node::default() }))
    }

    /// Notes what its use shows of a value, if that is the result of a guess.
    pub(super) fn settle(&mut self, node: Option<NodeId>, is_tensor: bool) {
        let earlier = |node: &NodeId| match self.nodes[*node] {
            Node { ref parents, is_heavy: false, .. } if parents.len() == 1 => Some(parents[0]),
            _ => None,
        };
        let mut names = std::iter::successors(node, earlier).take(MAX_RENAMINGS);
        if let Some(call) = names.find_map(|node| self.nodes[node].guess) {
            self.guesses.insert(call, is_tensor);
        }
    }

    /// Whether every way from `nodes` to saved activations goes through what may be no tensor.
    pub(super) fn rests_on_guess(&self, nodes: &[NodeId], oldest: NodeId) -> bool {
        let is_guess = |node: &Node| !node.is_visited && node.guess.is_some_and(|call| !self.guesses[&call]);
        let (mut pending, mut seen, mut has_guess) = (nodes.to_vec(), HashSet::new(), false);
        while let Some(node) = pending.pop().filter(|_| seen.len() < MAX_SEARCHED) {
            match &self.nodes[node] {
                it if node < oldest || !it.is_live || !seen.insert(node) => {}
                it if is_guess(it) => has_guess = true,
                it if it.is_heavy => return false,
                it => pending.extend(&it.parents),
            }
        }
        has_guess
    }

    /// `nodes` and what they were computed from, back to the node `oldest`.
    pub(super) fn ancestors(&self, nodes: &[NodeId], oldest: NodeId, only_live: bool) -> Vec<NodeId> {
        let (mut found, mut seen, mut next) =
            (nodes.to_vec(), HashSet::<NodeId>::from_iter(nodes.iter().copied()), 0);
        while let Some(&current) = found.get(next).filter(|_| next < MAX_SEARCHED) {
            let parents = self.nodes[current].parents.iter().copied();
            let wanted = |parent: &NodeId| *parent >= oldest && (!only_live || self.nodes[*parent].is_live);
            found.extend(parents.filter(wanted).filter(|parent| seen.insert(*parent)));
            next += 1;
        }
        found
    }
}

impl Tracer<'_> {
    pub(super) fn graphs(&self, value: &Value) -> Vec<NodeId> {
        match value.kind {
            Kind::Object(_) | Kind::Unknown
                if value.marks.graph.is_none() && self.role(value).is_some_and(Role::is_container) =>
            {
                self.leaves(value).iter().filter_map(|leaf| leaf.marks.graph).collect()
            }
            _ => value.marks.graph.into_iter().collect(),
        }
    }

    pub(super) fn has_graph(&self, value: &Value) -> bool {
        self.graphs(value).into_iter().any(|node| self.graph.is_live(Some(node)))
    }
}
