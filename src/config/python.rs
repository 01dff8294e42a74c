//! Configurations that are Python files of assignments, as OpenMMLab's are. They are never run.

use std::sync::Arc;

use ruff_python_ast::{Expr, Number, Stmt, UnaryOp};
use ruff_text_size::Ranged;

use super::tree::{Budget, Fault};
use super::{Map, Node, Value};
use crate::site::Text;
use crate::source;

/// Names for the configuration as a whole, as in `config.batch_size = 8`.
const ROOTS: [&str; 5] = ["_base_", "config", "cfg", "_C", "C"];

pub fn parse(text: &Arc<Text>) -> Result<Node, Fault> {
    let body = source::parse(&text.content).map_err(|(offset, reason)| Fault { offset, reason })?;
    let mut reader =
        Reader { text, root: Node::of_map(Map::new(), text.site(0..0)), budget: Budget::default() };
    reader.block(&body)?;
    Ok(reader.root)
}

/// Whether a Python file is plainly a configuration and no program.
pub fn is_configuration(content: &str) -> bool {
    let has =
        |starts: &[&str]| content.lines().any(|line| starts.iter().any(|start| line.starts_with(start)));
    has(&["_base_ =", "with read_base()", "train_dataloader = dict(", "data = dict("])
        && !has(&["def ", "class ", "for ", "if __name__"])
}

struct Reader<'t> {
    text: &'t Arc<Text>,
    root: Node,
    budget: Budget,
}

impl Reader<'_> {
    fn block(&mut self, body: &[Stmt]) -> Result<(), Fault> {
        for statement in body {
            match statement {
                Stmt::Assign(assign) => {
                    assign.targets.iter().try_for_each(|it| self.assign(it, &assign.value))?
                }
                Stmt::AnnAssign(assign) if let Some(value) = &assign.value => {
                    self.assign(&assign.target, value)?
                }
                Stmt::FunctionDef(function) if function.name.as_str() == "get_config" => {
                    self.block(&function.body)?
                }
                Stmt::With(with) => self.bases(&with.body),
                Stmt::Expr(expression)
                    if let Expr::Call(call) = &*expression.value
                        && let Expr::Attribute(method) = &*call.func
                        && matches!(method.attr.as_str(), "update" | "merge")
                        && let Some(path) = path(&method.value) =>
                {
                    let update = self.keywords(call, path.len())?;
                    self.root.merge(update.under(path.into_iter()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn assign(&mut self, target: &Expr, value: &Expr) -> Result<(), Fault> {
        let Some(path) = path(target) else { return Ok(()) };
        let node = self.value(value, path.len())?;
        match (&path[..], self.root.map_mut()) {
            ([name], Some(variables)) => drop(variables.insert((*name).into(), node)),
            _ => self.root.merge(node.under(path.into_iter())),
        }
        Ok(())
    }

    /// The imports under `with read_base():`, as the paths of `_base_`.
    fn bases(&mut self, body: &[Stmt]) {
        let imports = body.iter().filter_map(|statement| statement.as_import_from_stmt());
        let paths = imports.filter_map(|import| {
            let above = "../".repeat(import.level.saturating_sub(1) as usize);
            let path = format!("{above}{}.py", import.module.as_ref()?.replace('.', "/"));
            Some(Node::scalar(&path, self.text.site(import.range.into())))
        });
        let list = Node::new(Value::List(paths.collect()), self.text.site(0..0));
        self.root.merge(list.under(["_base_"].into_iter()));
    }

    fn value(&mut self, expression: &Expr, depth: usize) -> Result<Node, Fault> {
        let site = self.text.site(expression.range().into());
        self.budget.spend(1, depth, site.range.start)?;
        let scalar = |text: &dyn ToString| Value::Scalar(text.to_string().into());
        let value = match expression {
            Expr::NoneLiteral(_) => Value::Null,
            Expr::BooleanLiteral(flag) => scalar(&flag.value),
            Expr::StringLiteral(string) => scalar(&string.value.to_str()),
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(number) => scalar(number),
                Number::Float(number) => scalar(number),
                Number::Complex { .. } => Value::Unknown,
            },
            Expr::List(list) => self.list(&list.elts, depth)?,
            Expr::Tuple(tuple) => self.list(&tuple.elts, depth)?,
            Expr::Dict(dict) => {
                let mut map = Map::new();
                for item in &dict.items {
                    if let Some(Expr::StringLiteral(key)) = &item.key {
                        map.insert(key.value.to_str().into(), self.value(&item.value, depth + 1)?);
                    }
                }
                Value::Map(Box::new(map))
            }
            Expr::Call(call)
                if path(&call.func).is_some_and(|name| {
                    name.last().is_some_and(|it| it.to_lowercase().ends_with("dict"))
                }) =>
            {
                return self.keywords(call, depth);
            }
            Expr::UnaryOp(unary) if unary.op == UnaryOp::USub => {
                number(&self.value(&unary.operand, depth + 1)?).map_or(Value::Unknown, |it| scalar(&-it))
            }
            Expr::BinOp(sum) => {
                let sides = number(&self.value(&sum.left, depth + 1)?)
                    .zip(number(&self.value(&sum.right, depth + 1)?));
                sides
                    .and_then(|(left, right)| source::fold(sum.op, left, right))
                    .map_or(Value::Unknown, |it| scalar(&it))
            }
            _ => match path(expression).and_then(|path| path.into_iter().try_fold(&self.root, Node::child)) {
                Some(earlier) => return self.budget.copy(earlier, depth, site.range.start),
                None => Value::Unknown,
            },
        };
        Ok(Node::new(value, site))
    }

    fn list(&mut self, items: &[Expr], depth: usize) -> Result<Value, Fault> {
        Ok(Value::List(items.iter().map(|item| self.value(item, depth + 1)).collect::<Result<_, _>>()?))
    }

    /// What `dict(...)` makes of a call's arguments.
    fn keywords(&mut self, call: &ruff_python_ast::ExprCall, depth: usize) -> Result<Node, Fault> {
        let mut node = Node::of_map(Map::new(), self.text.site(call.range().into()));
        let named = call.arguments.keywords.iter().map(|it| (it.arg.as_deref(), &it.value));
        for (name, value) in call.arguments.args.iter().map(|value| (None, value)).chain(named) {
            let entries = self.value(value, depth + 1)?.under(name.into_iter());
            entries.map().is_some().then(|| node.merge(entries));
        }
        Ok(node)
    }
}

/// The keys in `name`, `name.key` or `name["key"]`.
fn path(expression: &Expr) -> Option<Vec<&str>> {
    let (owner, key) = match expression {
        Expr::Name(name) => return Some(vec![name.id.as_str()]),
        Expr::Attribute(attribute) => (&attribute.value, attribute.attr.as_str()),
        Expr::Subscript(subscript) => {
            (&subscript.value, subscript.slice.as_string_literal_expr()?.value.to_str())
        }
        _ => return None,
    };
    let mut keys = path(owner)?;
    keys.pop_if(|root| ROOTS.contains(root) && owner.is_name_expr());
    keys.push(key);
    Some(keys)
}

fn number(node: &Node) -> Option<f64> {
    node.text()?.parse().ok()
}
