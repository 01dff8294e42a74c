//! A sketch of the autograd graph that the code would build.

use std::collections::HashSet;

use crate::source::python::value::NodeId;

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
}

impl Graph {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn is_live(&self, node: Option<NodeId>) -> bool {
        node.is_some_and(|node| self.nodes[node].is_live)
    }

    /// The node of an operation on `parents`; none if they have no graph.
    pub fn combine(&mut self, parents: Vec<NodeId>, is_heavy: bool) -> Option<NodeId> {
        let is_live = parents.iter().any(|parent| self.nodes[*parent].is_live);
        (!parents.is_empty()).then(|| self.add(Node { parents, is_live, is_heavy, ..Node::default() }))
    }

    /// `nodes` and what they were computed from, back to the node `oldest`.
    pub fn ancestors(&self, nodes: &[NodeId], oldest: NodeId, only_live: bool) -> Vec<NodeId> {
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
