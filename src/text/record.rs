//! Takes the printed text out of JSON lines: Docker's, Kubernetes', journald's and structured loggers'.

use serde_json::{Map, Value};

use super::Writer;

/// A field that repeats one of a record's first texts is left out.
const COMPARED_TEXTS: usize = 16;

/// Fields that hold printed text, in the order in which it would have been printed.
const TEXT_FIELDS: [&str; 19] = [
    "log",
    "message",
    "msg",
    "MESSAGE",
    "textPayload",
    "text",
    "data",
    "line",
    "event",
    "body",
    "exc_info",
    "exc_text",
    "stack_trace",
    "stacktrace",
    "stack",
    "traceback",
    "exception",
    "error",
    "err",
];
const NESTED_FIELDS: [&str; 5] = ["jsonPayload", "fields", "kubernetes", "extra", "attributes"];
const CLOCK_FIELDS: [&str; 8] =
    ["time", "timestamp", "ts", "created", "level", "levelno", "lineno", "thread"];
/// Parsed JSON takes many times its size, so a longer line is read as text with escapes.
const MAX_RECORD: usize = 256 << 10;
/// Docker cuts lines at this size; all parts but the last lack the newline.
const DOCKER_PART: usize = 16 << 10;

pub enum Read {
    /// Not a record with text in it.
    Plain,
    /// Part of a line whose rest is in the next record.
    Unfinished,
    Message(String, Writer),
}

#[derive(Default)]
pub struct Reader {
    unfinished: String,
}

impl Reader {
    pub fn is_open(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub fn read(&mut self, raw: &str, is_last: bool) -> Read {
        let mut parts = Parts::default();
        if let Some(record) = parse(raw) {
            parts.collect(&record);
        }
        if parts.texts.is_empty() {
            return match std::mem::take(&mut self.unfinished) {
                held if held.is_empty() => Read::Plain,
                held => Read::Message(format!("{held}\n{raw}"), Writer::default()),
            };
        }
        if let [part] = &parts.texts[..]
            && (part.len() >= DOCKER_PART - 4
                && !part.ends_with('\n')
                && !is_last
                && raw.starts_with("{\"log\""))
        {
            self.unfinished.push_str(part);
            return Read::Unfinished;
        }
        let texts: Vec<&str> =
            parts.texts.iter().map(|text| text.strip_suffix('\n').unwrap_or(text)).collect();
        let mut text = std::mem::take(&mut self.unfinished) + &texts.join("\n");
        // A structured logger keeps the step and the loss beside its message.
        if !text.contains('\n') && !crate::scan::mentions_failure(text.as_bytes()) {
            text.push_str(&parts.figures);
        }
        Read::Message(text, parts.writer)
    }
}

/// The object on this line, which may be an element of an array with one element to a line.
fn parse(raw: &str) -> Option<Map<String, Value>> {
    let text = raw.trim_start_matches(['[', ',']).trim_end_matches([']', ',', '\r', ' ']);
    let is_object = text.starts_with("{\"") && text.ends_with('}') && text.len() <= MAX_RECORD;
    serde_json::from_str(Some(text).filter(|_| is_object)?).ok()
}

#[derive(Default)]
struct Parts {
    texts: Vec<String>,
    figures: String,
    writer: Writer,
}

impl Parts {
    fn collect(&mut self, record: &Map<String, Value>) {
        for value in TEXT_FIELDS.iter().filter_map(|field| record.get(*field)) {
            match value {
                Value::String(text) => self.texts.push(text.clone()),
                Value::Object(inner) => self.collect(inner),
                Value::Array(lines) => {
                    self.texts.extend(lines.iter().filter_map(Value::as_str).map(str::to_owned))
                }
                _ => {}
            }
        }
        for (field, value) in record {
            let name = || value.as_str().map(str::to_owned);
            let index =
                || value.as_u64().and_then(|n| n.try_into().ok()).or_else(|| value.as_str()?.parse().ok());
            match (field.as_str(), value) {
                ("rank" | "global_rank", _) => self.writer.rank = index(),
                ("local_rank", _) => self.writer.local_rank = index(),
                ("pid" | "process" | "_PID", _) => self.writer.pid = index(),
                ("host" | "hostname" | "_HOSTNAME", _) => self.writer.host = name(),
                ("pod" | "pod_name" | "CONTAINER_NAME", _) => self.writer.label = name(),
                (field, _) if TEXT_FIELDS.contains(&field) || CLOCK_FIELDS.contains(&field) => {}
                (field, Value::Object(inner)) if NESTED_FIELDS.contains(&field) => self.collect(inner),
                (field, Value::Number(figure)) => self.figures.push_str(&format!(" {field}={figure}")),
                // A failure is worth reading whatever its field is called.
                (_, Value::String(text))
                    if crate::scan::mentions_failure(text.as_bytes())
                        && !self.texts.iter().take(COMPARED_TEXTS).any(|known| known.contains(text)) =>
                {
                    self.texts.push(text.clone());
                }
                (_, Value::Object(_) | Value::Array(_))
                    if crate::scan::mentions_failure(value.to_string().as_bytes()) =>
                {
                    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    for item in items {
                        match item {
                            Value::Object(inner) => self.collect(inner),
                            _ => self.texts.extend(item.as_str().map(str::to_owned)),
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
