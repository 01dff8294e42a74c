//! SARIF 2.1.0, as GitHub's code scanning and editors read it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::finding::{self, Finding, Level, Spot};
use super::{Options, edits, json, words};
use crate::incident::fingerprint;
use crate::report::{Edit, Fix, Report};

pub fn write(report: &Report, options: &Options) -> String {
    let findings = finding::findings(report, options);
    let mut rules: Vec<&Finding> = Vec::new();
    let (mut results, mut alike) = (Vec::new(), HashMap::new());
    for finding in &findings {
        let known = rules.iter().position(|first| first.rule_id() == finding.rule_id());
        let mut result = result(finding, known.unwrap_or(rules.len()), options);
        // Of a result's partial fingerprints, GitHub reads only this one.
        let name = lasting_name(finding);
        let count = alike.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        result["partialFingerprints"]["primaryLocationLineHash"] = json!(format!("{name}:{count}"));
        results.push(result);
        rules.extend(known.is_none().then_some(finding));
    }
    let notes = report.notes.iter().map(|note| json!({ "level": "note", "message": message(note) }));
    let mut log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "whyoom",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(rule).collect::<Value>(),
            } },
            "columnKind": "unicodeCodePoints",
            "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": notes.collect::<Value>() }],
        }],
    });
    // Inside the macro they would be copied.
    log["runs"][0]["results"] = results.into();
    json::write(&log)
}

/// What stays the same when a finding recurs, or when its line moves.
fn lasting_name(finding: &Finding) -> String {
    if let Some(incident) = finding.incident {
        return fingerprint::digest(&incident.fingerprint);
    }
    let code = finding.cause.and_then(finding::faulty_line).and_then(|claim| claim.snippet.as_ref());
    let path = finding.spot.as_ref().map_or("", |spot| &spot.path);
    fingerprint::digest(&[finding.rule_id(), path, code.map_or("", |code| code.text.trim())].join("\n"))
}

fn rule(finding: &Finding) -> Value {
    let (title, help) = match finding.cause {
        Some(cause) => (&*cause.title, format!("`whyoom rules show {}` explains this cause.", cause.id)),
        None => {
            ("out of memory, for a cause that is still open", "The result says what to collect next.".into())
        }
    };
    json!({
        "id": finding.rule_id(),
        "shortDescription": { "text": title },
        "fullDescription": { "text": title },
        "help": { "text": help },
    })
}

fn result(finding: &Finding, rule_index: usize, options: &Options) -> Value {
    let level = match finding.level {
        Level::Error => "error",
        Level::Warning => "warning",
        Level::Note => "note",
    };
    let cited = finding.cause.iter().flat_map(|cause| &cause.evidence);
    let cited = cited.filter_map(|claim| Some((claim, Spot::of_claim(claim, options)?)));
    let related = cited.zip(1..).map(|((claim, spot), id)| {
        json!({ "id": id, "physicalLocation": physical(&spot), "message": message(&claim.text) })
    });
    let mut result = json!({
        "ruleId": finding.rule_id(),
        "ruleIndex": rule_index,
        "level": level,
        "message": message(&finding.message()),
        "locations": finding.spot.iter().map(|spot| json!({ "physicalLocation": physical(spot) })).collect::<Value>(),
        "relatedLocations": related.collect::<Value>(),
    });
    if let Some(cause) = finding.cause {
        result["properties"]["confidence"] = json!(cause.confidence);
        // A notebook's lines are not its file's.
        let edited = cause
            .fixes
            .iter()
            .filter(|it| !it.edits.is_empty() && it.edits.iter().all(|it| it.cell.is_none()));
        let fixes: Vec<Value> = edited.map(|it| fix(it, options)).collect();
        if !fixes.is_empty() {
            result["fixes"] = fixes.into();
        }
    }
    if let Some(incident) = finding.incident {
        result["partialFingerprints"] = json!({ "whyoom/v1": incident.fingerprint });
        result["occurrenceCount"] = json!(incident.count.max(1));
        result["properties"]["outcome"] = json!(incident.outcome);
        result["properties"]["verdict"] = json!(incident.verdict);
    }
    result
}

fn fix(fix: &Fix, options: &Options) -> Value {
    let replacement = |edit: &Edit| {
        let end = edit.column + edit.old.chars().count();
        json!({
            "deletedRegion": { "startLine": edit.line, "startColumn": edit.column, "endColumn": end },
            "insertedContent": { "text": edit.new },
        })
    };
    let changes = edits::by_file(&fix.edits).into_iter().map(|(file, edits)| {
        json!({
            "artifactLocation": { "uri": uri(&Spot::new(file, None, options).path) },
            "replacements": edits.into_iter().map(replacement).collect::<Value>(),
        })
    });
    json!({
        "description": message(&words::plain_fix(fix)),
        "artifactChanges": changes.collect::<Value>(),
    })
}

fn physical(spot: &Spot) -> Value {
    // Code scanning needs a line, so a notebook is marked at its first.
    let mut region = json!({ "startLine": spot.line.unwrap_or(1) });
    if let Some((start, end)) = spot.columns {
        region["startColumn"] = start.into();
        region["endColumn"] = end.into();
    }
    json!({ "artifactLocation": { "uri": uri(&spot.path) }, "region": region })
}

/// In a message, `[text](target)` is a link and `{0}` a placeholder.
fn message(text: &str) -> Value {
    let text = match text.contains("](") {
        true => text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]"),
        false => text.to_owned(),
    };
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn uri(path: &str) -> String {
    let (start, rest) = match path.split_once(":/") {
        Some((drive, rest)) if drive.len() == 1 && drive.starts_with(char::is_alphabetic) => {
            (format!("file:///{drive}:/"), rest)
        }
        _ if path.starts_with('/') => ("file://".to_owned(), path),
        _ => (String::new(), path),
    };
    rest.bytes().fold(start, |uri, byte| match byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
        true => uri + char::from(byte).encode_utf8(&mut [0; 4]),
        false => uri + &format!("%{byte:02X}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_become_valid_uris() {
        assert_eq!(uri("my models/é:1.py"), "my%20models/%C3%A9%3A1.py");
        assert_eq!(uri("/app/train.py"), "file:///app/train.py");
        assert_eq!(uri("C:/work/train.py"), "file:///C:/work/train.py");
        assert_eq!(uri("<stdin>"), "%3Cstdin%3E");
    }

    #[test]
    fn text_makes_no_link_or_placeholder() {
        assert_eq!(message("layers[0](x) {1}")["text"], r"layers\[0\](x) {{1}}");
    }
}
