//! The arguments that Trainer saves as `training_args.bin`. Nothing is unpickled.
//!
//! `torch.save` stores its pickle uncompressed, so each name stands in the file right before its value.

use indexmap::IndexMap;

use crate::scan::pickle::opcode::*;

pub const NAME: &str = "training_args.bin";

const MAX_LENGTH: usize = 200;

/// The names that have a plain value, as YAML. An object's own come before those of the objects that it holds.
pub fn as_yaml(bytes: &[u8]) -> String {
    let (mut entries, mut rest) = (IndexMap::new(), bytes);
    while let Some(at) = memchr::memchr(BINUNICODE, rest) {
        let entry = string(&rest[at..]).and_then(|(name, after)| Some((name, value(after)?)));
        rest = match entry {
            Some((name, (value, after))) => {
                entries.entry(name).or_insert(value);
                after
            }
            None => &rest[at + 1..],
        };
    }
    entries.iter().map(|(name, value)| format!("\"{name}\": \"{value}\"\n")).collect()
}

fn value(bytes: &[u8]) -> Option<(String, &[u8])> {
    Some(match bytes {
        [NEWTRUE, rest @ ..] => ("true".to_owned(), rest),
        [NEWFALSE, rest @ ..] => ("false".to_owned(), rest),
        [BININT1, number, rest @ ..] => (number.to_string(), rest),
        [BININT2, low, high, rest @ ..] => (u16::from_le_bytes([*low, *high]).to_string(), rest),
        [BININT, a, b, c, d, rest @ ..] => (i32::from_le_bytes([*a, *b, *c, *d]).to_string(), rest),
        _ => {
            // An enumeration's member is its class, a string, and the call of the one with the other.
            let member = match bytes {
                [GLOBAL, rest @ ..] => {
                    let end = memchr::memchr_iter(b'\n', &rest[..rest.len().min(MAX_LENGTH)]).nth(1)?;
                    Some(remembered(&rest[end + 1..]))
                }
                [BINGET, _, rest @ ..] => Some(rest),
                _ => None,
            };
            let (text, rest) = string(member.unwrap_or(bytes))?;
            (member.is_none() || rest.first() == Some(&TUPLE1)).then(|| (text.to_owned(), rest))?
        }
    })
}

fn string(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let [BINUNICODE, length, 0, 0, 0, rest @ ..] = bytes else { return None };
    let (text, rest) = rest.split_at_checked(usize::from(*length))?;
    let is_plain = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(byte));
    Some((str::from_utf8(text).ok().filter(|_| is_plain)?, remembered(rest)))
}

/// What follows the opcode that files an object for later reference.
fn remembered(bytes: &[u8]) -> &[u8] {
    match bytes {
        [BINPUT, _, rest @ ..] | [LONG_BINPUT, _, _, _, _, rest @ ..] => rest,
        _ => bytes,
    }
}
