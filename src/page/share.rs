//! The report as a visitor posts it.

use crate::render::{Format, Options, render};
use crate::report::Report;

/// Markdown for someone without the command line. `message` rewords what may name a flag, and `command` gives a
/// line of advice as a visitor can run it, if there is such a form.
pub fn markdown_for_visitor(
    mut report: Report,
    message: &dyn Fn(&str) -> String,
    command: &dyn Fn(&str) -> Option<String>,
) -> String {
    let causes = report.incidents.iter_mut().flat_map(|incident| &mut incident.causes);
    let fixes = causes.chain(&mut report.risks).flat_map(|cause| &mut cause.fixes);
    for text in fixes.flat_map(|fix| &mut fix.obstacle).chain(&mut report.notes) {
        *text = message(text);
    }
    let steps = report.incidents.iter_mut().flat_map(|incident| &mut incident.next_step);
    for step in steps.chain(report.unconfirmed.iter_mut().flat_map(|crash| &mut crash.next_step)) {
        step.code = step.code.as_deref().and_then(command);
    }
    render(&report, Format::Markdown, &Options { anonymize: true, has_flags: false, ..Options::default() })
}
