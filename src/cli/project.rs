//! Offers a folder's configurations and scripts to the library, which opens only those that the run used.

use walkdir::DirEntry;

use super::error::reason;
use super::input::read_whole;
use super::sources::display;
use crate::config::{File, MAX_BYTES};

/// An entry of a folder that the user gave, if it is of a kind that a run may use.
pub fn file(entry: &DirEntry) -> Option<File> {
    let path = entry.file_type().is_file().then(|| entry.path().to_owned())?;
    let open = move || read_whole(&path, MAX_BYTES as u64).map_err(|error| reason(&error));
    File::unopened(&display(entry.path()), entry.depth(), open)
}
