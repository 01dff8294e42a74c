//! A sketch of the autograd graph that the code would build.

use std::collections::HashSet;

use super::value::NodeId;
use crate::source::python::{Kind, Role, Value};
use crate::source::trace::Tracer;

/// Bounds each search, which keeps the time linear in the code.
const MAX_SEARCHED: usize = 4000;

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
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
