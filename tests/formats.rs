//! Every format, on a fixed report that owes nothing to the rules.
//!
//! `.ci/formats` also puts the formats before their readers' own parsers and schemas.

use serde_json::{Value, json};
use whyoom::Report;
use whyoom::render::{Format, Options, render};

const FORMATS: [Format; 6] =
    [Format::Text, Format::Json, Format::Markdown, Format::Github, Format::Sarif, Format::Junit];
/// The fields that can hold words from a log or from code.
const FREE_TEXT: [&str; 15] = [
    "text",
    "file",
    "message",
    "code",
    "changed",
    "headline",
    "title",
    "function",
    "operation",
    "host",
    "label",
    "name",
    "notes",
    "reading",
    "quantity",
];

fn sample() -> Value {
    serde_json::from_str(include_str!("formats/sample.json")).unwrap()
}

fn written(report: &Value, format: Format, choose: impl FnOnce(&mut Options)) -> String {
    let mut options = Options::default();
    choose(&mut options);
    render(&serde_json::from_value(report.clone()).unwrap(), format, &options)
}

fn plain(report: &Value, format: Format) -> String {
    written(report, format, |_| {})
}

/// The sample and its incident-free part, with `text` in every free field, at both lengths.
fn filled(text: &str, format: Format) -> Vec<String> {
    fn fill(name: &str, tree: &mut Value, text: &str) {
        match tree {
            Value::String(old) if FREE_TEXT.contains(&name) => *old = text.to_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| fill(name, item, text)),
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| fill(name, field, text)),
            _ => {}
        }
    }
    let mut failed = sample();
    fill("", &mut failed, text);
    let mut passed = failed.clone();
    passed["incidents"] = json!([]);
    let both =
        |report| [false, true].map(|verbose| written(report, format, |options| options.verbose = verbose));
    [&failed, &passed].into_iter().flat_map(both).collect()
}

#[test]
fn each_format_is_as_recorded() {
    for format in FORMATS.into_iter().filter(|format| *format != Format::Json) {
        let text = plain(&sample(), format).replace(env!("CARGO_PKG_VERSION"), "VERSION");
        insta::assert_snapshot!(format!("{format:?}").to_lowercase(), text);
    }
    insta::assert_snapshot!("verbose", written(&sample(), Format::Text, |options| options.verbose = true));
    insta::assert_snapshot!("narrow", written(&sample(), Format::Text, |options| options.width = 60));
}

#[test]
fn json_holds_the_whole_report_with_explicit_nulls() {
    let text = plain(&sample(), Format::Json);
    assert_eq!(serde_json::from_str::<Report>(&text).unwrap(), serde_json::from_value(sample()).unwrap());
    let tree: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(tree["incidents"][0]["events"][0].get("free"), Some(&Value::Null));
}

#[test]
fn text_keeps_within_its_width_except_for_code_to_paste() {
    for (width, verbose) in (40..=120).flat_map(|width| [(width, false), (width, true)]) {
        let text =
            written(&sample(), Format::Text, |options| (options.width, options.verbose) = (width, verbose));
        let is_code =
            |line: &str| ["DataLoader(", "print(", "python ", "append("].iter().any(|c| line.contains(c));
        let long: Vec<_> =
            text.lines().filter(|line| line.chars().count() > width && !is_code(line)).collect();
        assert!(long.is_empty(), "at {width} columns: {long:#?}");
    }
}

#[test]
fn colour_changes_nothing_but_colour() {
    colored::control::set_override(true);
    let escapes = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    for (width, verbose) in [(50, false), (80, false), (80, true)] {
        let [with, without] = [true, false].map(|color| {
            written(&sample(), Format::Text, |o| (o.color, o.width, o.verbose) = (color, width, verbose))
        });
        assert_ne!(with, without);
        assert_eq!(escapes.replace_all(&with, ""), without);
    }
}

#[test]
fn no_format_passes_on_control_or_direction_codes() {
    for text in
        FORMATS.into_iter().flat_map(|format| filled("a\x1b[2J\x07\x00\r\u{9b}\u{202e}\u{2066}b", format))
    {
        assert!(text.contains("a[2Jb") || text.contains(r"a\[2Jb"), "{text}");
        let is_hidden = |c: char| (c.is_control() && c != '\n') || ['\u{202e}', '\u{2066}'].contains(&c);
        assert!(!text.contains(is_hidden) && !text.contains("\\u00"), "{text:?}");
    }
}

#[test]
fn no_format_shows_a_secret() {
    let token = format!("hf_{}", "aB3dE6gH9".repeat(4));
    for text in
        FORMATS.into_iter().flat_map(|format| filled(&format!("{token} password=hunter2 kept"), format))
    {
        assert!(text.contains("kept") && !text.contains("aB3dE6") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn no_format_lets_a_log_command_a_runner() {
    for format in FORMATS {
        for text in filled("::add-mask::x\n  ::add-mask::y ##[error]z ##vso[task]", format) {
            assert!(text.contains("add-mask") && !text.contains("##[") && !text.contains("##vso["), "{text}");
            assert!(!text.lines().any(|line| line.trim_start().starts_with("::add-mask")), "{text}");
        }
    }
}

#[test]
fn json_keeps_the_text_that_it_disarms() {
    let text = plain(&json!({ "notes": ["##[group]"] }), Format::Json);
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["notes"][0], "##[group]");
}

#[test]
fn an_annotation_cannot_gain_properties() {
    let mut report = sample();
    report["incidents"][0]["location"]["file"] = json!("a,title=b::c%0A\n.py");
    assert!(
        plain(&report, Format::Github).starts_with("::error file=a%2Ctitle=b%3A%3Ac%250A%0A.py,line=41,")
    );
}

#[test]
fn a_crash_outside_the_repository_is_annotated_at_the_faulty_line() {
    let mut report = sample();
    report["incidents"][0]["location"]["file"] = json!("/opt/elsewhere/net.py");
    let text = plain(&report, Format::Github);
    assert!(text.starts_with("::error file=train.py,line=18,col=43,endColumn=51,"), "{text}");
    assert_eq!(text.matches("file=train.py,line=18").count(), 1);
}

#[test]
fn junit_keeps_markup_as_text() {
    use quick_xml::events::Event;

    for xml in filled("</failure>]]><x a=\"&\">", Format::Junit) {
        let mut reader = quick_xml::Reader::from_str(&xml);
        let mut names = Vec::new();
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) => {
                    assert!(tag.attributes().all(|attribute| attribute.is_ok()), "{xml}");
                    names.push(String::from_utf8_lossy(tag.name().as_ref()).into_owned());
                }
                Event::Eof => break,
                _ => {}
            }
        }
        assert!(names.contains(&"testcase".to_owned()) && !names.contains(&"x".to_owned()), "{xml}");
    }
}

#[test]
fn markdown_fits_a_github_comment_and_says_when_it_is_cut() {
    let mut report = sample();
    report["risks"] = vec![report["risks"][0].clone(); 2000].into();
    let mut texts = filled(&"very long ".repeat(5000), Format::Markdown);
    texts.push(plain(&report, Format::Markdown));
    for text in &texts {
        assert!(text.len() <= 65_536, "{} bytes", text.len());
        assert_eq!(text.lines().filter(|line| line.trim_start().starts_with("```")).count() % 2, 0);
    }
    assert!(texts.last().unwrap().ends_with("the JSON report has everything.*\n"));
}

#[test]
fn anonymizing_masks_users_and_hosts_in_every_format() {
    let mut report = sample();
    report["incidents"][0]["location"]["file"] = json!("/home/lovelace/net.py");
    for format in FORMATS {
        let [open, masked] =
            [false, true].map(|on| written(&report, format, |options| options.anonymize = on));
        for name in ["lovelace", "gpu07"] {
            assert!(open.contains(name) && !masked.contains(name), "{name} in {format:?}");
        }
    }
}

#[test]
fn a_report_without_a_failure_is_one_line_that_names_the_last_exception() {
    let report = json!({ "last_exception": sample()["last_exception"] });
    assert_eq!(
        written(&report, Format::Text, |options| options.width = 40),
        "No out-of-memory failure found; the log ends with KeyError: 'label' (job.log:300).\n"
    );
    assert!(plain(&report, Format::Junit).contains(r#"tests="1" failures="0""#));
    assert!(!plain(&report, Format::Github).contains("::"));
}

#[test]
fn a_report_of_empty_parts_is_written_without_a_panic() {
    let cause = json!({ "evidence": [{ "snippet": { "start": 9, "end": 3 } }], "fixes": [{ "code": "" }] });
    let incident =
        json!({ "primary_event": 7, "memory": {}, "trend": {}, "location": {}, "causes": [cause] });
    let report = json!({ "incidents": [incident, {}], "summaries": [{}], "risks": [cause] });
    for (format, verbose) in FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let text = written(&report, format, |options| (options.width, options.verbose) = (0, verbose));
        assert!(text.ends_with('\n'), "{format:?}");
    }
}

#[cfg(feature = "schema")]
#[test]
fn the_published_schema_is_current() {
    let generator = schemars::generate::SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<Report>();
    // Defaults only let older reports load; a written report has every field.
    schemars::transform::Transform::transform(
        &mut schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
            drop(schema.remove("default"))
        }),
        &mut schema,
    );
    let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schema/report.schema.json");
    if std::env::var_os("WHYOOM_UPDATE").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let published = std::fs::read_to_string(path).unwrap_or_default();
    assert!(published == current, "the schema is stale: run `WHYOOM_UPDATE=1 cargo test --test formats`");
}
