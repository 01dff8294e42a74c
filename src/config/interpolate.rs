//! OmegaConf's `${path}`, resolved once the whole tree is known.

use super::{MAX_NODES, Node, UNKNOWN, Value};

const MAX_HOPS: usize = 16;
const MAX_LENGTH: usize = 1024;

/// A value that is only a reference takes the place of its target, since that is where to change it.
pub fn interpolated(root: &Node) -> Node {
    let mut resolved = root.clone();
    Resolver { root, steps: 0 }.visit(&mut resolved, &mut Vec::new());
    resolved
}

struct Resolver<'r> {
    root: &'r Node,
    steps: usize,
}

impl Resolver<'_> {
    fn visit(&mut self, node: &mut Node, path: &mut Vec<String>) {
        let keys: Vec<String> = match &node.value {
            Value::Scalar(text) if text.contains("${") || &**text == "???" => {
                let unknown = || Node { value: Value::Unknown, ..node.clone() };
                *node = self.resolve(node, path, 0).unwrap_or_else(unknown);
                return;
            }
            Value::Map(map) => map.keys().map(|key| key.to_string()).collect(),
            Value::List(items) => (0..items.len()).map(|index| index.to_string()).collect(),
            _ => return,
        };
        for (key, child) in keys.into_iter().zip(node.children_mut()) {
            path.push(key);
            self.visit(child, path);
            path.pop();
        }
    }

    fn resolve(&mut self, node: &Node, path: &[String], hops: usize) -> Option<Node> {
        self.steps += 1;
        (hops <= MAX_HOPS && self.steps <= MAX_NODES).then_some(())?;
        let Some(text) = node.text() else {
            // A section is read where it stands; only a few sizes are worth a copy.
            let items =
                Some(node.items()).filter(|items| items.len() <= 8 && matches!(node.value, Value::List(_)));
            let Some(items) = items else { return Some(Node::new(Value::Null, node.site.clone())) };
            let inside = [path, &[String::new()]].concat();
            let items =
                items.iter().map(|item| self.resolve(item, &inside, hops + 1)).collect::<Option<_>>()?;
            return Some(Node::new(Value::List(items), node.site.clone()));
        };
        let mut node = Some(node.clone()).filter(|_| text != "???" && text.len() <= MAX_LENGTH)?;
        let mut text = text.to_owned();
        // The last opening is an innermost one.
        while let Some(start) = text.rfind("${") {
            let end = start + text[start..].find('}')? + 1;
            let target = self.follow(&text[start + 2..end - 1], &node, path, hops);
            // The end of a path is worth having without its root.
            let root = || {
                text[end..].starts_with('/').then(|| Node::scalar(&UNKNOWN.to_string(), node.site.clone()))
            };
            let mut target = target.or_else(root)?;
            target.site.is_guess |= node.site.is_guess;
            if end - start == text.len() {
                return Some(target);
            }
            node.site.is_guess = target.site.is_guess;
            text.replace_range(start..end, target.text()?);
            (text.len() <= MAX_LENGTH).then_some(())?;
        }
        Some(Node { value: Value::Scalar(text.into()), ..node })
    }

    fn follow(&mut self, reference: &str, from: &Node, path: &[String], hops: usize) -> Option<Node> {
        self.steps += 1;
        let (resolver, argument) = reference.split_once(':').unwrap_or(("", reference));
        let (name, default) =
            argument.split_once(',').map_or((argument, None), |(name, it)| (name, Some(it)));
        let literal = |text: &str| Node::scalar(text.trim().trim_matches(['\'', '"']), from.site.clone());
        match resolver {
            "oc.env" | "env" => default.map(literal).map(|mut guess| {
                guess.presume();
                guess
            }),
            "oc.decode" => Some(literal(argument)),
            "" | "oc.select" => {
                let name = name.trim().replace('[', ".").replace(']', "");
                let absolute = name.trim_start_matches('.');
                let base = match name.len() - absolute.len() {
                    0 => &[],
                    dots => &path[..path.len().checked_sub(dots)?],
                };
                let path: Vec<String> =
                    base.iter().cloned().chain(absolute.split('.').map(str::to_owned)).collect();
                match path.iter().try_fold(self.root, |node, key| node.child(key)) {
                    Some(target) if matches!(target.value, Value::Unknown) => None,
                    Some(target) => self.resolve(target, &path, hops + 1),
                    None => default.map(literal),
                }
            }
            _ => None,
        }
    }
}
