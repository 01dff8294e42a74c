//! Finds the place that gave this run a setting's value, and puts another there.

use std::fmt;

use super::splice::Splice;
use super::{Editor, Obstacle, config, unusual};
use crate::config::{Format, Node};
use crate::parse::words::{boolean, integers};
use crate::place::file_name;
use crate::settings::{Origin, Setting, names};
use crate::site::Site;
use crate::source::record::{self, Stated};
use crate::source::{Span, names_in};

pub(super) const BATCH_KEYS: &[&str] = &["batch_per_gpu", "batch"];

/// The facts that are not named like the one key that sets them: their keys, and their position from a list's end.
const FACTS: [(&str, &[&str], usize); 5] = [
    ("batch", BATCH_KEYS, 0),
    ("length", &["length", "block"], 0),
    ("input.width", &["width", "shape", "size", "doubtful_size"], 0),
    ("input.height", &["height", "shape", "size", "doubtful_size"], 1),
    ("input.depth", &["frames", "shape", "size", "doubtful_size"], 2),
];

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Count(u64),
    Flag(bool),
    /// A flag that takes no value.
    Bare,
    Fraction(String),
    Word(String),
}

impl Literal {
    pub fn read(text: &str) -> Self {
        match (text.parse(), text.to_lowercase().parse()) {
            (Ok(count), _) => Self::Count(count),
            (_, Ok(on)) => Self::Flag(on),
            _ if text.parse::<f64>().is_ok() => Self::Fraction(text.to_owned()),
            _ => Self::Word(text.trim_matches('"').to_owned()),
        }
    }

    pub(super) fn written(&self, format: Format) -> String {
        match (self, format) {
            (Self::Flag(on), Format::Python | Format::Shell) => if *on { "True" } else { "False" }.to_owned(),
            (Self::Word(word), Format::Python | Format::Json | Format::Toml) => format!("\"{word}\""),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(formatter),
            Self::Flag(on) => on.fmt(formatter),
            Self::Bare => true.fmt(formatter),
            Self::Fraction(word) | Self::Word(word) => word.fmt(formatter),
        }
    }
}

/// Whether a rule may set this.
pub fn is_settable(name: &str) -> bool {
    FACTS.iter().any(|(fact, ..)| *fact == name) || names::is_key(name)
}

/// A setting that is to get a value.
pub(super) struct Target<'t> {
    pub name: &'t str,
    pub option: Option<&'t str>,
    pub keys: Vec<&'t str>,
    pub value: &'t Literal,
    from_end: usize,
    /// What the run had, if it is a number and known.
    current: Option<u64>,
}

impl Target<'_> {
    pub fn noun(&self) -> String {
        self.name.replace("eval_", "evaluation ").replace(['.', '_'], " ")
    }

    /// Which of `numbers` is this setting. One number is every side of a square.
    fn position(&self, numbers: &[u64]) -> Option<usize> {
        let at = if numbers.len() == 1 { 0 } else { numbers.len().checked_sub(1 + self.from_end)? };
        Some(at).filter(|&at| self.current.is_none_or(|current| numbers[at] == current))
    }

    fn had(&self, value: &str) -> bool {
        !matches!(self.value, Literal::Count(_)) || self.position(&integers(value)).is_some()
    }

    /// Puts the value in place of the one at `site`, if that is written out there as `old`.
    pub fn splice(&self, site: &Site, old: &str, format: Format) -> Option<Splice> {
        let written = site.written();
        let bare = written.trim_matches(['"', '\'']);
        let Literal::Count(count) = self.value else {
            let new = match self.value {
                Literal::Flag(on) if boolean(old).is_some() && old == old.to_lowercase() && bare == old => {
                    on.to_string()
                }
                Literal::Flag(_) => boolean(old).map(|_| self.value.written(Format::Python))?,
                Literal::Bare => return None,
                _ if bare != written => self.value.to_string(),
                _ => self.value.written(format),
            };
            let start = site.range.start + (written.len() - bare.len()) / 2;
            let within_quotes = site.text.site(start..start + bare.len());
            return bare.eq_ignore_ascii_case(old).then(|| Splice::replace(&within_quotes, &new));
        };
        let is_literal =
            bare.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "[](),-x".contains(c));
        // YAML may write a list with a dash on each line.
        (is_literal && integers(&bare.replace("- ", "").replace('\n', " ")) == integers(old)).then_some(())?;
        let mut runs = written.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
        let digits = runs.nth(self.position(&integers(old))?)?;
        let start = site.range.start + (digits.as_ptr() as usize - written.as_ptr() as usize);
        Some(Splice { text: site.text.clone(), range: start..start + digits.len(), new: count.to_string() })
    }
}

impl Editor<'_> {
    pub(super) fn set(
        &self,
        name: &str,
        option: Option<&str>,
        value: &Literal,
    ) -> Result<Vec<Splice>, Obstacle> {
        let listed = FACTS.iter().find(|(fact, ..)| *fact == name);
        let (keys, from_end) =
            listed.map_or((vec![name], 0), |(_, keys, from_end)| (keys.to_vec(), *from_end));
        let current = self.known.facts.number(name).map(|number| number as u64);
        let target = Target { name, option, keys, value, from_end, current };
        // Without the option, every library steps after each batch.
        if *value == Literal::Count(current.unwrap_or(u64::from(name == "accumulation"))) {
            return Ok(Vec::new());
        }
        if let ("eval_batch", None, Literal::Count(size)) = (name, current, value)
            && let Some(splices) = self.in_batches(*size)
        {
            return splices;
        }
        if let Some(splices) = self.in_setup(&target).or_else(|| self.in_code(&target, false)) {
            return splices;
        }
        if target.keys.iter().any(|key| self.known.settings.is_disputed(key)) {
            return Err(format!("which script or configuration set the {} is unknown", target.noun()));
        }
        if let Some(splice) = self.in_list_of_sides(&target) {
            return Ok(vec![splice]);
        }
        // A flag beside the batch's own leaves the default to other runs.
        let flag = (name != "batch").then(|| self.own_flag(&target)).flatten();
        flag.map(Ok).or_else(|| self.in_code(&target, true)).unwrap_or_else(|| self.add(&target))
    }

    /// The values that the run's command and configurations give the keys.
    pub(super) fn configured(&self, keys: &[&str]) -> Vec<&Setting> {
        let mut all: Vec<_> = keys.iter().flat_map(|key| self.known.settings.candidates(key)).collect();
        all.retain(|it| matches!(it.origin, Origin::Configured | Origin::Presumed));
        all
    }

    fn in_setup(&self, target: &Target<'_>) -> Option<Result<Vec<Splice>, Obstacle>> {
        let all = self.configured(&target.keys);
        let first = all.first()?.cites.first()?;
        let own: Vec<_> = all.iter().filter(|it| target.had(&it.value)).collect();
        if own.is_empty() {
            let noun = target.noun();
            let obstacle = format!("the run had another {noun} than {} gives", first.spot);
            return self.in_code(target, false).or(Some(Err(obstacle)));
        }
        let of_training = self.configured(BATCH_KEYS);
        let replace = |setting: &Setting, site: &Site| {
            let is_shared = of_training.iter().flat_map(|it| &it.sites).any(|other| other == site);
            if is_shared && target.name != "batch" {
                return Err(format!("{} sets the training batch too", site.place()));
            }
            let splice = target.splice(site, &setting.value, config::format_of(&site.text));
            splice.ok_or_else(|| format!("the {} is computed at {}", target.noun(), site.place()))
        };
        let sites = own.iter().flat_map(|setting| setting.sites.iter().map(|site| replace(setting, site)));
        Some(sites.collect::<Result<Vec<_>, _>>().and_then(|splices| match splices.is_empty() {
            true => {
                Err(format!("more than one place may have set the {}, as {} does", target.noun(), first.spot))
            }
            false => Ok(splices),
        }))
    }

    /// Whatever its key is called, the one list that holds just the input's sides is what sets them.
    fn in_list_of_sides(&self, target: &Target<'_>) -> Option<Splice> {
        let names = FACTS.iter().rev().map(|(name, ..)| *name).filter(|name| name.starts_with("input."));
        let sides = Vec::from_iter(names.filter_map(|name| Some(self.known.facts.number(name)? as u64)));
        let is_it = |_: &str, node: &Node| {
            let numbers = node.items().iter().map(|item| item.text()?.parse().ok());
            sides.len() > 1 && numbers.collect::<Option<Vec<u64>>>().as_ref() == Some(&sides)
        };
        let list = self.known.used.tree.as_ref().filter(|_| target.name.starts_with("input."));
        let side = &config::only(list?, is_it)?.items()[sides.len().checked_sub(1 + target.from_end)?];
        target.splice(&side.site, side.text()?, config::format_of(&side.site.text))
    }

    /// Changes what the code fixes or, with `is_default`, what it falls back on.
    fn in_code(&self, target: &Target<'_>, is_default: bool) -> Option<Result<Vec<Splice>, Obstacle>> {
        let is_it = |it: &&record::Setting| {
            target.keys.contains(&it.key)
                && self.has_run(it.span.listing)
                && match &it.value {
                    Stated::Amount(amount) if amount.unknown.is_none() => {
                        it.is_default == is_default && target.had(&amount.factor.to_string())
                    }
                    // Where evaluation takes the size from elsewhere, its own line can still overrule that.
                    Stated::Amount(_) => is_default && it.is_used && it.key == "eval_batch",
                    // A library's default is not written anywhere.
                    Stated::Text(text) => {
                        it.is_default == is_default
                            && self.program.text(it.span).trim_matches(['"', '\'']).eq_ignore_ascii_case(text)
                    }
                }
        };
        let mut own: Vec<_> = self.program.record.settings.iter().filter(is_it).collect();
        let is_used = own.iter().any(|it| it.is_used);
        own.retain(|it| it.is_used == is_used);
        let splices = own.iter().map(|setting| self.in_statement(target, setting));
        (!own.is_empty()).then(|| splices.collect())
    }

    /// A script that the failing one neither is nor names belongs to another job.
    fn has_run(&self, listing: usize) -> bool {
        let (listings, traced) = (&self.program.listings, &self.known.traced_listings);
        let module = file_name(&listings[listing].name).trim_end_matches(".py");
        let is_beside = |at: &usize| {
            listings[*at].name == listings[listing].name
                || names_in(&listings[*at].text).any(|name| name == module)
        };
        traced.is_empty() || listings[listing].is_imported || traced.iter().any(is_beside)
    }

    fn in_statement(&self, target: &Target<'_>, setting: &record::Setting) -> Result<Splice, Obstacle> {
        let site = self.modules.site(setting.span)?;
        let (origin, old) = match &setting.value {
            Stated::Amount(amount) => (amount.origin, amount.factor.to_string()),
            Stated::Text(text) => (Some(setting.span), text.clone()),
        };
        let is_evaluation = setting.key == "eval_batch";
        let origin = origin
            .filter(|&origin| !is_evaluation || !self.training_batches().any(|it| comes_from(it, origin)));
        let literal = origin.and_then(|origin| {
            let site = self.modules.site(origin).ok()?;
            target.splice(&site, &old, Format::Python).or_else(|| self.in_share(target, origin, &old))
        });
        let is_seen = self.known.settings.candidates(setting.key).iter().any(|it| it.origin == Origin::Log);
        let is_expression = (setting.is_used || is_seen)
            && matches!(target.value, Literal::Count(_))
            && !site.written().contains('=');
        match literal {
            Some(splice) if !setting.is_default || self.had_default(target) => Ok(splice),
            _ if is_expression && (is_evaluation || !setting.is_default) => {
                let of_training = self
                    .training_expression(target)
                    .filter(|it| is_evaluation && site.written().contains(it));
                Ok(Splice::replace(&site, of_training.unwrap_or(&target.value.to_string())))
            }
            Some(splice) => Err(format!(
                "{} is only the default of the {}; name the launch script, or start the job with `whyoom run`",
                splice.place(),
                target.noun()
            )),
            None => Err(unusual(&site.place())),
        }
    }

    /// Changes the literal behind `PER_GPU * len(GPUS)`, so that the batch still follows the GPUs.
    fn in_share(&self, target: &Target<'_>, literal: Span, old: &str) -> Option<Splice> {
        let Literal::Count(new) = *target.value else { return None };
        let gpus = self.known.facts.number("gpus")? as u64;
        let share = |whole: u64| whole.checked_div(gpus).filter(|share| share * gpus == whole);
        let is_product = |it: &record::Setting| {
            comes_from(it, literal)
                && ["*", "len("].iter().all(|part| self.program.text(it.span).contains(part))
        };
        let (site, old) = (self.modules.site(literal).ok()?, share(old.parse().ok()?)?);
        (site.written() == old.to_string() && self.program.record.settings.iter().any(is_product))
            .then_some(())?;
        Some(Splice::replace(&site, &share(new)?.to_string()))
    }

    /// How the code writes the training batch, if that is the value wanted. Unlike a number, it follows the options.
    fn training_expression(&self, target: &Target<'_>) -> Option<&str> {
        let is_wanted = *target.value == Literal::Count(self.known.facts.number("batch")? as u64);
        self.training_batches().next().filter(|_| is_wanted).map(|it| self.program.text(it.span))
    }

    fn training_batches(&self) -> impl Iterator<Item = &record::Setting> {
        self.program.record.settings.iter().filter(|it| BATCH_KEYS.contains(&it.key) && it.is_used)
    }

    /// Whether the run is known to have left a setting at its default.
    fn had_default(&self, target: &Target<'_>) -> bool {
        self.known.used.is_complete || self.known.facts.get(target.name).is_some_and(|fact| fact.is_firm())
    }
}

fn comes_from(setting: &record::Setting, literal: Span) -> bool {
    matches!(&setting.value, Stated::Amount(amount) if amount.origin == Some(literal))
}
