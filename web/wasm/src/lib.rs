//! The library for JavaScript. Each class wraps the Rust type of the same name.

mod excerpt;
mod folder;
mod form;
mod patch;
mod share;
mod window;
mod wording;

use wasm_bindgen::prelude::*;
use whyoom::render::{Format, Options, render};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
import type { Report, Verdict } from "./report.js";
export type * from "./report.js";

/** What a rule says about itself. */
export interface RuleInfo {
    id: string;
    title: string;
    verdict: Verdict;
    /** Other words by which people look for it. */
    keywords: string[];
    /** Its documentation, in Markdown. */
    explain: string;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = JSON, js_name = parse)]
    fn parse_json(text: &str) -> JsValue;

    /// The class of a trap, which tells callers that the instance is spent and their input is not at fault.
    #[wasm_bindgen(js_namespace = WebAssembly)]
    type RuntimeError;

    #[wasm_bindgen(constructor, js_namespace = WebAssembly)]
    fn new(message: &str) -> RuntimeError;
}

/// Throws a panic's message, where JavaScript would see only "unreachable".
#[wasm_bindgen(start, private)]
pub fn start() {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_val(RuntimeError::new(&panic.to_string()).into())
    }));
}

/// Diagnoses a log with the built-in rules. Throws if it is empty or is not text.
#[wasm_bindgen(unchecked_return_type = "Report")]
pub fn analyze(text: &str) -> Result<JsValue, JsError> {
    let rules = Rules::new();
    let mut reader = LogReader::new("log", &rules);
    reader.feed(text.as_bytes())?;
    Ok(reader.finish()?.diagnose(&rules).report())
}

/// A set of rules.
#[wasm_bindgen]
pub struct Rules(whyoom::Rules);

impl Default for Rules {
    fn default() -> Self {
        Self::new()
    }
}

#[wasm_bindgen]
impl Rules {
    /// The built-in rules.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self(whyoom::Rules::builtin())
    }

    /// Adds the rule in a TOML file's bytes, replacing any with the same id. Throws if it is invalid.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), JsError> {
        Ok(self.0.add(name, bytes)?)
    }

    /// Describes every rule.
    #[wasm_bindgen(unchecked_return_type = "RuleInfo[]")]
    pub fn list(&self) -> Result<JsValue, JsError> {
        let rules: Vec<_> = self.0.ids().filter_map(|id| self.0.describe(id)).collect();
        Ok(parse_json(&serde_json::to_string(&rules)?))
    }
}

/// Reads one log from chunks of any size, in bounded memory.
#[wasm_bindgen]
pub struct LogReader(whyoom::LogReader);

#[wasm_bindgen]
impl LogReader {
    /// Starts on a log that reports will call `name`.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, rules: &Rules) -> Self {
        Self(whyoom::LogReader::new(name, &rules.0))
    }

    /// Takes the next bytes. Throws if they cannot be read as a log.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), JsError> {
        Ok(self.0.feed(bytes)?)
    }

    /// Ends the log and frees the reader. Throws if the log was empty or unreadable.
    pub fn finish(self) -> Result<Evidence, JsError> {
        Ok(Evidence(self.0.finish()?))
    }
}

/// What is known about one job: its logs, its code, and facts that the user supplied.
#[wasm_bindgen]
#[derive(Default)]
pub struct Evidence(whyoom::Evidence);

#[wasm_bindgen]
impl Evidence {
    /// Starts with nothing.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a copy of more evidence of the same job.
    pub fn merge(&mut self, other: &Evidence) {
        self.0.merge(other.0.clone());
    }

    /// The paths of the user's own files in the failures' tracebacks, as printed, innermost first.
    #[wasm_bindgen(js_name = namedFiles)]
    pub fn named_files(&self) -> Vec<String> {
        self.0.named_files()
    }

    /// Adds a Python file, a notebook, a configuration or a launch script. It is parsed, never run.
    #[wasm_bindgen(js_name = addSource)]
    pub fn add_source(&mut self, path: &str, bytes: &[u8]) {
        self.0.add_source(path, bytes);
    }

    /// Supplies a fact that the logs lack, such as `batch` = `8`. Throws on an unknown name or a bad value.
    #[wasm_bindgen(js_name = addFact)]
    pub fn add_fact(&mut self, name: &str, value: &str) -> Result<(), JsError> {
        Ok(self.0.add_fact(name, value)?)
    }

    /// Adds a copy of the evidence of a run that worked, to compare with.
    #[wasm_bindgen(js_name = addGoodRun)]
    pub fn add_good_run(&mut self, good: &Evidence) {
        self.0.add_good_run(good.0.clone());
    }

    /// Finds the failures and their causes, and any risks.
    pub fn diagnose(&self, rules: &Rules) -> Diagnosis {
        Diagnosis(self.0.diagnose(&rules.0))
    }
}

/// A report, ready to be read or written out.
#[wasm_bindgen]
pub struct Diagnosis(whyoom::Report);

#[wasm_bindgen]
impl Diagnosis {
    /// The report as plain objects.
    #[wasm_bindgen(unchecked_return_type = "Report")]
    pub fn report(&self) -> JsValue {
        parse_json(&self.json())
    }

    /// The report as `--format json` writes it.
    pub fn json(&self) -> String {
        render(&self.0, Format::Json, &Options::default())
    }

    /// The report as Markdown for a public post, with home folders and host names masked.
    pub fn markdown(&self) -> String {
        let mut options = Options::default();
        options.anonymize = true;
        render(&self.0, Format::Markdown, &options)
    }
}
