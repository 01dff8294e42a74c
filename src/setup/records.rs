//! What a run wrote about itself: its settings, its packages and its command.

use super::files::Files;
use crate::config::{Format, Node, extract, interpolated};
use crate::script::{Launch, Word};
use crate::settings::{Origin, Setting, Settings, versions};

/// Adds the settings, and gives the command if a tracker noted it.
pub fn record(files: &Files<'_>, settings: &mut Settings) -> Option<Launch> {
    let (mut entries, mut launch) = (Vec::new(), None);
    for file in files.configs.iter().filter(|file| file.is_record()) {
        if file.format != Format::Packages {
            let Some(tree) = files.tree(file) else { continue };
            entries.extend(extract::entries(&interpolated(tree), Origin::Log, &[]));
            launch = launch.or_else(|| command(tree));
        } else if let Some(text) = files.text(file) {
            for (start, line) in text.lines() {
                let cite = || text.site(start..start + line.len()).cite();
                versions::stated(line)
                    .for_each(|(key, release)| settings.add(Setting::new(key, release, Origin::Log, cite())));
            }
        }
    }
    let agreed = extract::choose(entries).into_iter().filter(|values| values.len() == 1);
    agreed.flatten().for_each(|setting| settings.add(setting));
    launch
}

/// The `program` and `args` of wandb's metadata.
fn command(tree: &Node) -> Option<Launch> {
    let word = |node: &Node| Some(Word::new(node.text()?, node.site.clone()));
    let program = word(tree.child("program")?)?;
    let arguments = tree.child("args").map_or(&[][..], Node::items).iter().filter_map(word);
    Launch::of_program(&program, arguments.collect())
}
