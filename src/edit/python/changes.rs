//! Makes the mechanical changes that the code reader found for a fault.

use ruff_text_size::Ranged;

use super::Modules;
use crate::edit::splice::Splice;
use crate::edit::{Editor, Obstacle, unusual};
use crate::source::record::Change;
use crate::source::{Span, names_in};

impl Editor<'_> {
    /// The first place decides, since that is the one that the fix names. The others are mended where they can be.
    pub(in crate::edit) fn correct(&self, fact: &str) -> Result<Vec<Splice>, Obstacle> {
        let is_silenced = |span: Span| {
            let listing = &self.program.listings[span.listing];
            !listing.ignores(listing.rows_of(span.range)).is_empty()
        };
        let sites = self.known.sites.iter().filter(|(name, site)| *name == fact && !is_silenced(site.span));
        let mut made = sites.map(|(_, site)| match &site.change {
            Some(change) => self.modules.make(change),
            None => {
                Err(format!("there is no mechanical change for {}", self.modules.site(site.span)?.place()))
            }
        });
        let mut splices =
            made.next().unwrap_or_else(|| Err("the code was not given; name it with --source".to_owned()))?;
        splices.extend(made.flatten().flatten());
        Ok(splices)
    }
}

impl Modules<'_> {
    fn make(&self, change: &Change) -> Result<Vec<Splice>, Obstacle> {
        let (span, new) = match change {
            Change::All(changes) => {
                return Ok(changes.iter().map(|it| self.make(it)).collect::<Result<Vec<_>, _>>()?.concat());
            }
            Change::Unsure(_, reason) => return Err((*reason).to_owned()),
            Change::Replace(span, new) => return Ok(vec![Splice::replace(&self.site(*span)?, new)]),
            Change::Before(span, new) | Change::Wrap(span, new) => (*span, new),
        };
        let (site, module) = (self.site(span)?, self.get(span.listing)?);
        let statement = module.statement_at(site.range.start);
        let splices = statement.and_then(|statement| match change {
            // A generator that pauses in the block would leave its mode on for the caller.
            Change::Wrap(..) if names_in(module.source(statement)).any(|name| name == "yield") => None,
            Change::Wrap(..) => {
                module.wrap(&[statement], new).filter(|_| usize::from(statement.end()) == site.range.end)
            }
            _ => Some(vec![Splice::above(&module.text, site.range.start, new)?]),
        });
        let splices = splices.ok_or_else(|| unusual(&site.place()))?;
        let needs_torch = new.contains("torch.") && !new.contains("import torch");
        let import = if needs_torch { module.import("torch", site.range.start)? } else { None };
        Ok(import.into_iter().chain(splices).collect())
    }
}
