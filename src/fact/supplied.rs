//! Facts that the user types, as in `--fact batch=8`.

use nom::Parser;
use nom::combinator::all_consuming;

use super::cite::Spot;
use super::vocabulary::{self, DOMAINS};
use super::{Fact, Facts, Kind, Value, cards};
use crate::size;

/// No count in a training job comes near this, and products of a few such stay exact enough.
const MAX_NUMBER: f64 = 1e15;
/// People round: a card of 23.68 GiB has 24, and a model of 6.7 billion parameters has 7.
const ROUNDING: f64 = 0.05;
const SUPPLIED: &str = "supplied";

/// A supplied fact with an unknown name or a bad value.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct FactError(String);

#[derive(Debug, Clone)]
pub struct Supplied {
    name: &'static str,
    value: Value,
}

impl Supplied {
    pub fn read(name: &str, text: &str) -> Result<Self, FactError> {
        read_fact(name, text).map(|(name, value)| Self { name, value })
    }

    pub fn denies(&self, name: &str) -> bool {
        self.name == name && matches!(self.value, Value::Flag(false))
    }

    /// The fact that this takes the place of, if `facts` have it firmly and with another value.
    pub fn overrides<'f>(&self, facts: &'f Facts) -> Option<(&'static str, &'f Fact)> {
        let fact = facts.get(self.name).filter(|fact| fact.is_firm())?;
        let differs = match (&self.value, &fact.value) {
            (Value::Text(ours), Value::Text(theirs)) => !ours.eq_ignore_ascii_case(theirs),
            (Value::Flag(ours), Value::Flag(theirs)) => ours != theirs,
            (ours, theirs) => (ours.amount()? - theirs.amount()?).abs() > ROUNDING * theirs.amount()?,
        };
        differs.then_some((self.name, fact))
    }

    pub fn record(&self, facts: &mut Facts) {
        facts.set(self.name, self.value.clone(), [Spot::Entry(SUPPLIED.into())]);
    }
}

impl Fact {
    pub fn is_supplied(&self) -> bool {
        matches!(&self.cites[..], [cite] if cite.spot == Spot::Entry(SUPPLIED.into()))
    }
}

fn read_fact(name: &str, text: &str) -> Result<(&'static str, Value), FactError> {
    let text = text.replace(char::is_whitespace, " ");
    let (name, text) = (name.trim().to_ascii_lowercase().replace('-', "_"), text.trim());
    let name = if name == "card" { "capacity".to_owned() } else { name };
    let kind = vocabulary::kind(&name).map_err(FactError)?;
    let name = vocabulary::list().map(|(known, _)| known).find(|known| *known == name).unwrap_or_default();
    let domain = DOMAINS.get(name);
    let least = domain.and_then(|domain| domain.least);
    let (value, wanted) = match kind {
        Kind::Flag => (flag(text), "true or false".to_owned()),
        Kind::Number => (
            number(text)
                .filter(|number| least.is_none_or(|least| number.fract() == 0.0 && *number >= least.into()))
                .map(Value::Number),
            least.map_or("a number, such as 8 or 7B".to_owned(), |least| {
                format!("a whole number from {least} up")
            }),
        ),
        Kind::Size if name == "capacity" => (
            bytes(text).or_else(|| cards::capacity(text)).map(Value::size),
            "a size with its unit, such as 24GiB, or a well-known card, such as RTX4090".to_owned(),
        ),
        Kind::Size => (bytes(text).map(Value::size), "a size with its unit, such as 24GiB".to_owned()),
        Kind::Text if domain.is_some_and(|domain| !domain.choices.is_empty()) => {
            let choice = text.to_ascii_lowercase();
            vocabulary::check_choice(name, &choice).map_err(FactError)?;
            return Ok((name, Value::Text(choice)));
        }
        Kind::Text => ((!text.is_empty()).then(|| Value::text(text)), "some text".to_owned()),
        Kind::Lines => {
            return Err(FactError(format!("`{name}` comes from the input and cannot be supplied")));
        }
    };
    Ok((name, value.ok_or_else(|| FactError(format!("`{name}` must be {wanted}, not `{text}`")))?))
}

fn bytes(text: &str) -> Option<u64> {
    all_consuming(size::size).parse(text).ok().map(|(_, bytes)| bytes)
}

fn flag(text: &str) -> Option<Value> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(Value::Flag(true)),
        "false" | "no" | "off" | "0" => Some(Value::Flag(false)),
        _ => None,
    }
}

/// `8`, `128,256`, `1.3e9` or `7B`.
fn number(text: &str) -> Option<f64> {
    // A comma that does not separate thousands is a decimal comma or a list; neither is guessed at.
    if text.split(',').skip(1).any(|group| group.chars().take_while(char::is_ascii_digit).count() != 3) {
        return None;
    }
    let text = text.replace([',', '_'], "").to_ascii_lowercase();
    let scaled = [('k', 1e3), ('m', 1e6), ('b', 1e9)]
        .into_iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?.parse::<f64>().ok()? * scale).round()));
    scaled.or_else(|| text.parse().ok()).filter(|number| (0.0..MAX_NUMBER).contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_values_as_people_type_them() {
        let amount = |name, text| read_fact(name, text).map(|(name, value)| (name, value.amount())).unwrap();
        assert_eq!(amount("Eval-Batch", " 64 "), ("eval_batch", Some(64.0)));
        assert_eq!(amount("model.parameters", "1.3B").1, Some(1.3e9));
        assert_eq!(amount("model.vocabulary", "128,256").1, Some(128_256.0));
        assert_eq!(amount("capacity", "24\u{a0}GiB").1, Some((24u64 << 30) as f64));
        assert_eq!(amount("card", "RTX 4090"), ("capacity", Some((24u64 << 30) as f64)));
        assert_eq!(amount("capacity", "24 GB").1, Some((24u64 << 30) as f64));
    }

    #[test]
    fn refuses_bad_names_and_values() {
        let error = |name, text| read_fact(name, text).unwrap_err().to_string();
        assert!(error("bacth", "8").contains("did you mean `batch`?"));
        for bad in ["0", "2.5", "-1", "eight", "", "inf", "NaN", "1,5"] {
            assert!(error("batch", bad).contains("a whole number from 1 up"), "{bad}");
        }
        assert!(error("capacity", "24").contains("with its unit"));
        assert!(error("phase", "validation").contains("evaluation"));
        assert!(error("frames", "x").contains("cannot be supplied"));
    }
}
