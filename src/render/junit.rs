//! JUnit XML, which GitLab and Jenkins show as a test report.

use std::collections::HashMap;
use std::io;

use quick_xml::escape::{escape, partial_escape};
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::name::QName;

use super::finding::{self, Finding, Level};
use super::{Options, scrub, words};
use crate::report::Report;

type Writer = quick_xml::Writer<Vec<u8>>;

/// Scrubbing has dropped the characters that XML cannot hold.
pub fn write(report: &Report, options: &Options) -> String {
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    document(&mut xml, report, options).expect("writing to memory cannot fail");
    let text = String::from_utf8(xml.into_inner()).expect("only text was written");
    scrub::disarm_lines(&scrub::disarm_markers(text, "&#35;"), "&#58;:") + "\n"
}

fn document(xml: &mut Writer, report: &Report, options: &Options) -> io::Result<()> {
    let findings = finding::findings(report, options);
    let tests = findings.len().max(1).to_string();
    let failures = findings.iter().filter(|finding| fails(finding, options)).count().to_string();
    let counts = [("name", "whyoom"), ("tests", &tests), ("failures", &failures), ("errors", "0")];
    let suite = |xml: &mut Writer| {
        let mut names = HashMap::new();
        for finding in &findings {
            // GitLab shows only one of the cases that share a name.
            let name = name(finding);
            let count = *names.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            case(xml, finding, &if count == 1 { name } else { format!("{name} ({count})") }, options)?;
        }
        if findings.is_empty() {
            // Jenkins fails a build whose report holds no test.
            parent(xml, "testcase", &[("classname", "whyoom"), ("name", "memory")], |xml| {
                leaf(xml, "system-out", &[], &words::no_failure(report, options.code_only))
            })?;
        }
        if report.notes.is_empty() { Ok(()) } else { leaf(xml, "system-err", &[], &report.notes.join("\n")) }
    };
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    parent(xml, "testsuites", &counts, |xml| parent(xml, "testsuite", &counts, suite))
}

/// A case fails where the command's default exit status would.
fn fails(finding: &Finding, options: &Options) -> bool {
    match finding.incident {
        Some(incident) => incident.ended_job(),
        None => options.code_only && finding.level != Level::Note,
    }
}

/// Free of line numbers and sizes, so that a case keeps its history from run to run.
fn name(finding: &Finding) -> String {
    match (finding.incident, &finding.spot) {
        (Some(incident), _) => format!("{} [{}]", incident.headline, incident.fingerprint),
        (None, Some(spot)) => format!("{}: {}", spot.path, finding.title),
        (None, None) => finding.title.clone(),
    }
}

fn case(xml: &mut Writer, finding: &Finding, name: &str, options: &Options) -> io::Result<()> {
    let class = if finding.incident.is_some() { "whyoom.failures" } else { "whyoom.risks" };
    let spot = finding.spot.as_ref().filter(|spot| spot.is_relative);
    let line = spot.and_then(|spot| spot.line).map(|line| line.to_string());
    let mut attributes = vec![("classname", class), ("name", name)];
    attributes.extend(spot.map(|spot| ("file", &*spot.path)));
    attributes.extend(line.as_deref().map(|line| ("line", line)));
    let body = finding.body(options);
    parent(xml, "testcase", &attributes, |xml| match fails(finding, options) {
        true => leaf(xml, "failure", &[("type", finding.rule_id()), ("message", &finding.title)], &body),
        false => leaf(xml, "system-out", &[], &body),
    })
}

fn leaf(xml: &mut Writer, name: &str, attributes: &[(&str, &str)], text: &str) -> io::Result<()> {
    let text = Event::Text(BytesText::from_escaped(partial_escape(text)));
    parent(xml, name, attributes, |xml| xml.write_event(text))
}

fn parent(
    xml: &mut Writer,
    name: &str,
    attributes: &[(&str, &str)],
    content: impl FnOnce(&mut Writer) -> io::Result<()>,
) -> io::Result<()> {
    // quick-xml leaves a newline as it is, which a reader would take for a space.
    let attributes = attributes.iter().map(|&(name, value)| Attribute {
        key: QName(name.as_bytes()),
        value: escape(value).replace('\n', "&#10;").into_bytes().into(),
    });
    xml.create_element(name).with_attributes(attributes).write_inner_content(content).map(drop)
}
