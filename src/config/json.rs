//! JSON, with the comments, trailing commas and `NaN` that Python's readers and writers allow.

use std::sync::Arc;

use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::tree::{Budget, Fault};
use super::{Map, Node, Value};
use crate::site::Text;

pub fn parse(text: &Arc<Text>) -> Result<Node, Fault> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed =
        jsonc_parser::parse_to_ast(&text.content, &CollectOptions::default(), &options).map_err(|error| {
            Fault { offset: error.range().start, reason: error.kind().to_string().to_lowercase() }
        })?;
    match parsed.value {
        Some(value) => convert(&value, text, 0, &mut Budget::default()),
        None => Ok(Node::of_map(Map::new(), text.site(0..0))),
    }
}

fn convert(json: &Json<'_>, text: &Arc<Text>, depth: usize, budget: &mut Budget) -> Result<Node, Fault> {
    budget.spend(1, depth, json.start())?;
    let mut inner = |json| convert(json, text, depth + 1, budget);
    let value = match json {
        Json::StringLit(string) => Value::Scalar((*string.value).into()),
        Json::NumberLit(number) => Value::Scalar(number.value.into()),
        Json::BooleanLit(flag) => Value::Scalar(flag.value.to_string().into()),
        Json::NullKeyword(_) => Value::Null,
        Json::Array(array) => Value::List(array.elements.iter().map(inner).collect::<Result<_, _>>()?),
        Json::Object(object) => {
            let entries = object.properties.iter().map(|it| Ok((it.name.as_str().into(), inner(&it.value)?)));
            Value::Map(Box::new(entries.collect::<Result<_, Fault>>()?))
        }
    };
    Ok(Node::new(value, text.site(json.start()..json.end())))
}
