//! TOML.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::tree::{Budget, Fault};
use super::{Node, Value};
use crate::site::Text;

pub fn parse(text: &Arc<Text>) -> Result<Node, Fault> {
    let table = DeTable::parse(&text.content).map_err(|error| Fault {
        offset: error.span().map_or(0, |span| span.start),
        reason: error.message().to_owned(),
    })?;
    convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), text, 0, &mut Budget::default())
}

fn convert(
    toml: &Spanned<DeValue<'_>>,
    text: &Arc<Text>,
    depth: usize,
    budget: &mut Budget,
) -> Result<Node, Fault> {
    budget.spend(1, depth, toml.span().start)?;
    let mut inner = |toml| convert(toml, text, depth + 1, budget);
    let value = match toml.get_ref() {
        DeValue::String(string) => Value::Scalar((**string).into()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or(Value::Unknown, |number| Value::Scalar(number.to_string().into())),
        DeValue::Float(number) => Value::Scalar(number.as_str().into()),
        DeValue::Boolean(flag) => Value::Scalar(flag.to_string().into()),
        DeValue::Datetime(_) => Value::Null,
        DeValue::Array(array) => Value::List(array.iter().map(inner).collect::<Result<_, _>>()?),
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, value)| Ok(((**key.get_ref()).into(), inner(value)?)));
            Value::Map(Box::new(entries.collect::<Result<_, Fault>>()?))
        }
    };
    Ok(Node::new(value, text.site(toml.span())))
}
