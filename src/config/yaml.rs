//! YAML, with anchors and merge keys. Tags are passed over, and a later document is laid over an earlier one.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::tree::{Budget, Fault};
use super::{Map, Node, Value};
use crate::site::Text;

/// A collection that has not ended yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Arc<str>>,
}

pub fn parse(text: &Arc<Text>) -> Result<Node, Fault> {
    let content = &text.content;
    let offset = |marker: &Marker| marker.byte_offset().unwrap_or_default().min(content.len());
    let (mut open, mut anchors, mut budget) = (Vec::<Open>::new(), HashMap::new(), Budget::default());
    let mut root = Node::of_map(Map::new(), text.site(0..0));
    for event in Parser::new_from_str(content) {
        let (event, span) =
            event.map_err(|error| Fault { offset: offset(error.marker()), reason: error.info() })?;
        let (start, end) = (offset(&span.start), offset(&span.end));
        let site = text.site(start..end);
        let is_key = open.last().is_some_and(|parent| parent.node.map().is_some() && parent.key.is_none());
        budget.spend(usize::from(!is_key), open.len(), start)?;
        let (node, anchor) = match event {
            Event::Scalar { value: scalar, style: ScalarStyle::Plain { .. }, anchor_id: anchor, .. }
                if is_null(&scalar) =>
            {
                (Node::new(Value::Null, site), anchor)
            }
            Event::Scalar { value: scalar, anchor_id: anchor, .. } => (Node::scalar(&scalar, site), anchor),
            Event::Alias { anchor_id: anchor, .. } => match anchors.get(&anchor) {
                Some(node) => (budget.copy(node, open.len(), start)?, 0),
                None => (Node::new(Value::Unknown, site), 0),
            },
            Event::SequenceStart { anchor_id: anchor, .. } => {
                open.push(Open { node: Node::new(Value::List(Vec::new()), site), anchor, key: None });
                continue;
            }
            Event::MappingStart { anchor_id: anchor, .. } => {
                open.push(Open { node: Node::of_map(Map::new(), site), anchor, key: None });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. }
                if let Some(Open { mut node, anchor, .. }) = open.pop() =>
            {
                node.site.range.end = end;
                (node, anchor)
            }
            _ => continue,
        };
        if anchor > 0 {
            anchors.insert(anchor, budget.copy(&node, 0, start)?);
        }
        match open.last_mut() {
            Some(parent) => parent.add(node),
            None if matches!(node.value, Value::Null) => {}
            None => root.merge(node),
        }
    }
    Ok(root)
}

fn is_null(scalar: &str) -> bool {
    matches!(scalar, "" | "~" | "null" | "Null" | "NULL")
}

impl Open {
    fn add(&mut self, node: Node) {
        match (&mut self.node.value, self.key.take()) {
            (Value::List(items), _) => items.push(node),
            (_, None) => self.key = Some(if let Value::Scalar(key) = node.value { key } else { "".into() }),
            (Value::Map(map), Some(key)) if &*key == "<<" => {
                for (key, inherited) in node.items().iter().filter_map(Node::map).flatten() {
                    map.entry(key.clone()).or_insert_with(|| inherited.clone());
                }
            }
            (Value::Map(map), Some(key)) => drop(map.insert(key, node)),
            _ => {}
        }
    }
}
