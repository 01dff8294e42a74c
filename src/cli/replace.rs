//! Replaces a file at a stroke, so that a failed write leaves the old one whole.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// New content that lies beside its file until it is committed.
pub struct Replacement {
    draft: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// The file keeps its permissions and owner, and a link to it stays a link.
    pub fn prepare(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let target = path.canonicalize()?;
        // Renaming would get round a file's own protection.
        let old = fs::OpenOptions::new().append(true).open(&target)?.metadata()?;
        let mut draft = NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
        draft.write_all(bytes)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and a group's member may still write it.
            _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(draft.as_file(), None, Some(old.gid())));
        }
        draft.as_file().set_permissions(old.permissions())?;
        draft.as_file().sync_all()?;
        Ok(Self { draft, target })
    }

    pub fn commit(self) -> io::Result<()> {
        Ok(self.draft.persist(self.target).map(drop)?)
    }
}
