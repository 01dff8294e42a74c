//! Reads the failures of an earlier JSON result.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::load;
use super::report::SCHEMA_VERSION;
use crate::cli::error::CliError;
use crate::cli::input::read_whole;
use crate::incident::fingerprint;
use crate::report::Incident;

const MAX_BYTES: u64 = 256 << 20;

/// An example of each earlier failure, by fingerprint.
#[derive(Default)]
pub struct Baseline(BTreeMap<String, Incident>);

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, CliError> {
        let bytes = read_whole(path, MAX_BYTES).map_err(CliError::io("read the baseline", path))?;
        // Unlike `scan::decode`, this copies nothing of a file in UTF-8.
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|reason| CliError::Usage(format!("--baseline: {} {reason}", path.display())))
    }

    pub fn knows(&self, fingerprint: &str) -> bool {
        fingerprint::names(fingerprint).iter().any(|name| self.0.contains_key(*name))
    }

    /// The examples of the failures that are not among those `present`.
    pub fn gone<'a>(mut self, present: impl Iterator<Item = &'a str>) -> Vec<Incident> {
        present.flat_map(fingerprint::names).for_each(|name| drop(self.0.remove(name)));
        self.0.into_values().collect()
    }
}

fn parse(text: &str) -> Result<Baseline, String> {
    let foreign = |reason: String| {
        format!("is no result of whyoom ({reason}); write one with `whyoom triage --format json`")
    };
    let earlier: Earlier = serde_json::from_str(text).map_err(|error| foreign(error.to_string()))?;
    if earlier.schema_version != SCHEMA_VERSION {
        let version = earlier.schema_version;
        return Err(foreign(format!("its schema_version is {version}, and ours is {SCHEMA_VERSION}")));
    }
    let kept = earlier.groups.map(|list| list.0).or(earlier.incidents.map(|list| list.0));
    let kept = kept.ok_or_else(|| foreign("it has neither groups nor incidents".to_owned()))?;
    kept.map_err(|excess| format!("holds {excess}, the most for a baseline"))
}

/// A triage, or the report of one job.
#[derive(Deserialize)]
struct Earlier {
    schema_version: u32,
    groups: Option<List<EarlierGroup>>,
    incidents: Option<List<Incident>>,
}

#[derive(Deserialize)]
struct EarlierGroup {
    fingerprint: String,
    status: Option<String>,
    #[serde(default)]
    example: Incident,
}

/// A failure that was gone by then is new if it comes back.
impl From<EarlierGroup> for Option<Incident> {
    fn from(group: EarlierGroup) -> Self {
        let is_present = group.status.as_deref() != Some("gone");
        is_present.then_some(Incident { fingerprint: group.fingerprint, ..group.example })
    }
}

/// The failures in an array of `T`, or what it has too much of. It is weighed as it is read.
struct List<T>(Result<Baseline, String>, PhantomData<T>);

impl<'de, T: Deserialize<'de> + Into<Option<Incident>>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Weigher(PhantomData))
    }
}

struct Weigher<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Into<Option<Incident>>> Visitor<'de> for Weigher<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let (mut examples, mut bytes) = (BTreeMap::new(), 0);
        while let Some(item) = items.next_element::<T>()? {
            let Some(example): Option<Incident> = item.into() else { continue };
            bytes += load::weight(&example);
            examples.insert(example.fingerprint.clone(), example);
            if let Some(excess) = load::excess(examples.len(), bytes) {
                while items.next_element::<IgnoredAny>()?.is_some() {}
                return Ok(List(Err(excess), PhantomData));
            }
        }
        Ok(List(Ok(Baseline(examples)), PhantomData))
    }
}
