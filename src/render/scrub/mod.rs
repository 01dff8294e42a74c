//! Makes text from a log safe to show. Every format starts from a scrubbed report.

mod identity;
mod secrets;

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::identity::Identities;
use crate::report::Report;
use crate::shape;

const SENTENCE_BYTES: usize = 32;

/// A copy of `report` with every string cleaned.
pub fn report(report: &Report, anonymize: bool) -> Report {
    let mut report = report.clone();
    in_place(&mut [&mut report], anonymize);
    report
}

/// Something with text in it. Going through JSON means that no field can be forgotten.
pub trait Piece {
    fn edit(&mut self, edit: &mut dyn FnMut(&mut Value));
}

impl<T: Serialize + DeserializeOwned> Piece for T {
    fn edit(&mut self, edit: &mut dyn FnMut(&mut Value)) {
        let mut tree = serde_json::to_value(&*self).expect("reports have only text keys");
        edit(&mut tree);
        *self = serde_json::from_value(tree).expect("only free text was changed");
    }
}

/// Cleans every string in the pieces of one report. They go one by one, since a tree of JSON is many times their size.
pub fn in_place(pieces: &mut [&mut dyn Piece], anonymize: bool) {
    let (mut identities, known) =
        (Identities::default(), RefCell::new(FxHashMap::<String, String>::default()));
    // Many findings say the same sentences.
    let clean = |dirty: &str| match known.borrow_mut() {
        _ if dirty.len() < SENTENCE_BYTES => text(dirty),
        mut known => known.get(dirty).cloned().unwrap_or_else(|| {
            let clean = text(dirty);
            shape::remember(&mut known, dirty.to_owned(), clean.clone());
            clean
        }),
    };
    for piece in pieces.iter_mut() {
        piece.edit(&mut |tree| {
            clean_tree(tree, &clean);
            if anonymize {
                identities.learn(tree);
            }
        });
    }
    for piece in pieces.iter_mut().filter(|_| anonymize) {
        piece.edit(&mut |tree| clean_tree(tree, &|text| identities.mask(text)));
    }
}

/// Drops what a terminal would obey or hide, and masks secrets. Newlines and tabs stay.
pub fn text(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_plain { secrets::mask(text) } else { secrets::mask(&text.replace(is_hidden, "")) }
}

/// Keeps a CI runner that reads `text` in its log from taking any of it for a command.
pub fn disarm(text: &str) -> String {
    disarm_lines(&disarm_markers(text.to_owned(), "# "), ": :")
}

/// GitHub's runner obeys `##[command]` anywhere in a line, as Azure's and TeamCity's do their forms.
/// The second `#` gives way to `replacement`.
pub fn disarm_markers(text: String, replacement: &str) -> String {
    ["[", "vso[", "teamcity["].iter().fold(text, |text, command| {
        let marker = format!("##{command}");
        if text.contains(&marker) { text.replace(&marker, &format!("#{replacement}{command}")) } else { text }
    })
}

/// GitHub's runner obeys a line that starts with `::`, after any white space.
pub fn disarm_lines(text: &str, replacement: &str) -> String {
    let disarm = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", replacement, 1),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(disarm).collect()
}

fn is_hidden(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        // Direction marks, embeddings, overrides and isolates.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        // Zero-width marks, line separators, tags, and the two code points that XML forbids.
        '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{2028}' | '\u{2029}' | '\u{e0000}'..='\u{e007f}' => true,
        '\u{fffe}' | '\u{ffff}' => true,
        _ => character.is_control(),
    }
}

fn clean_tree(tree: &mut Value, clean: &dyn Fn(&str) -> String) {
    match tree {
        Value::String(text) => *text = clean(text),
        Value::Array(items) => items.iter_mut().for_each(|item| clean_tree(item, clean)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if name == "snippet" {
                    move_mark(field, clean);
                }
                // A masked edit would write the mask into the user's file.
                if name == "edits" && is_altered(field, clean) {
                    *field = Value::Array(Vec::new());
                }
                if !is_fixed_word(name, field) {
                    clean_tree(field, clean);
                }
            }
        }
        _ => {}
    }
}

fn is_altered(edits: &Value, clean: &dyn Fn(&str) -> String) -> bool {
    let texts = edits.as_array().into_iter().flatten().flat_map(|edit| [&edit["old"], &edit["new"]]);
    texts.filter_map(Value::as_str).any(|text| clean(text) != text)
}

/// Enumerations must survive a machine that is named `cuda` or `host`.
fn is_fixed_word(name: &str, field: &Value) -> bool {
    ["backend", "confidence", "kind", "outcome", "phase", "resource", "status", "verdict"].contains(&name)
        && field.as_str().is_some_and(|word| word.bytes().all(|b| b.is_ascii_lowercase() || b == b'_'))
}

/// Keeps a snippet's mark on the same code when the text before it changes length.
fn move_mark(snippet: &mut Value, clean: &dyn Fn(&str) -> String) {
    let Some(text) = snippet["text"].as_str().map(str::to_owned) else { return };
    let length = clean(&text).chars().count();
    for edge in ["start", "end"] {
        let before: String = text.chars().take(snippet[edge].as_u64().unwrap_or_default() as usize).collect();
        snippet[edge] = clean(&before).chars().count().min(length).into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Claim, Event, Snippet};

    #[test]
    fn drops_control_and_direction_codes() {
        assert_eq!(text("a\x1b\x07\r\u{9b}\u{202e}\u{2066}b\tc\nd é"), "ab\tc\nd é");
    }

    #[test]
    fn a_hidden_character_does_not_shield_a_secret() {
        assert_eq!(text("pass\u{200b}word=hunter2"), "password=***");
    }

    #[test]
    fn disarms_runner_commands() {
        assert_eq!(
            disarm("  ::error::x\nc10::Error ##[group] ##vso[a]\n"),
            "  : :error::x\nc10::Error ## [group] ## vso[a]\n"
        );
    }

    #[test]
    fn the_mark_follows_its_code() {
        let text = r#"log(api_key="0123456789abcdef", value=loss)"#;
        let start = text.find("loss").unwrap();
        let snippet = Snippet { text: text.into(), start, end: start + 4, changed: None };
        let mut claim = Claim { snippet: Some(snippet), ..Claim::default() };
        in_place(&mut [&mut claim], false);
        let Snippet { text, start, end, .. } = claim.snippet.unwrap();
        assert_eq!((&*text, &text[start..end]), (r#"log(api_key="***", value=loss)"#, "loss"));
    }

    #[test]
    fn a_host_may_share_its_name_with_a_backend() {
        let mut event = Event { host: Some("cuda".into()), ..Event::default() };
        in_place(&mut [&mut event], true);
        assert_eq!((event.host.as_deref(), event.backend.to_string()), (Some("host-1"), "cuda".into()));
    }
}
